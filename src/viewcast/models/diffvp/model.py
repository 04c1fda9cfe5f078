"""DiffVP as a `Network`: its presets, its sampling and its losses."""

import inspect
from typing import Any, ClassVar

import torch
from pydantic import ValidationError
from torch import Tensor

from viewcast.errors import ViewcastError, first_problem
from viewcast.models.diffvp.config import LENGTH, NOISE_LEVELS, DiffVPConfig
from viewcast.models.diffvp.denoisers import Condition, Conditioner, PathDenoiser, SequenceDenoiser
from viewcast.models.diffvp.diffusion import (
    Sampler,
    add_noise,
    noise_in,
    remove_noise,
    signal_shares,
    spread_noises,
)
from viewcast.models.diffvp.median import median_path, unit
from viewcast.models.diffvp.saliency import SaliencyEncoder
from viewcast.models.diffvp.soft_dtw import arc_costs, soft_dtw
from viewcast.models.network import Network, Preset, Tensors
from viewcast.models.signature import MapWindow, Signature
from viewcast.traces.clock import HISTORY_STEPS, HORIZON_STEPS

Denoiser = PathDenoiser | SequenceDenoiser

TEACHER_STEPS = 50
"""The paper's steps of DDIM, which a distilled student learns to skip."""

_MOST_WEIGHT = 4.0
"""Of a noise level in the loss. Uncapped, the nearly clean levels would outweigh all others."""
_DTW_WINDOWS = 32
_FINE_TUNING_STRIDE = 4
"""In fine-tuning the student sees one window in so many, as each costs its teacher 50 steps."""

_SMALL = {
    "frame": "viewer",
    "target": "path",
    "condition_once": True,
    "patch": 5,
    "channels": 32,
    "heads": 1,
    "feedforward": 32,
    "head_width": 96,
    "head_layers": 3,
    "map_rows": 4,
    "map_cols": 16,
    "harmonics": 4,
    "past_maps": True,
    "noise_draws": 4,
    "sample_steps": 10,
    "samples": 32,
}


class DiffVP(Network):
    """Its keyword arguments are the fields of `DiffVPConfig`."""

    __signature__ = inspect.signature(DiffVPConfig)
    presets: ClassVar[dict[str, Preset]] = {
        "small": Preset(
            config=_SMALL,
            steps=1000,
            batch_size=256,
            viewers_per_moment=4,
            moments_per_draw=32,
            learning_rate=4e-3,
            weight_decay=0.1,
            optimizer="muon",
            mixed_precision=True,
            validation_windows=600,
        ),
        "paper": Preset(
            # 400 epochs of the 44,042 windows that David's training viewers give.
            steps=2_200_000,
            batch_size=8,
            learning_rate=1e-5,
            weight_decay=0.0,
            schedule="constant",
            averaging=0.0,
            mixed_precision=True,
            mirror=False,
            validation_windows=200,
        ),
        # The paper's layers, weight for weight. Eq. 8 keeps only the coarsest pattern of a map, so
        # cells of 30° will do. The clean path in the viewer's frame is learned far sooner
        # than the noise, and can be sampled in a few steps.
        "paper-fast": Preset(
            config={
                "map_rows": 6,
                "map_cols": 12,
                "frame": "viewer",
                "target": "path",
                "sample_steps": 10,
            },
            steps=5000,
            batch_size=64,
            viewers_per_moment=4,
            moments_per_draw=8,
            learning_rate=4e-3,
            weight_decay=0.1,
            optimizer="muon",
            mixed_precision=True,
            validation_windows=300,
        ),
    }
    shares: Tensor
    noises: Tensor
    reach: Tensor

    def __init__(self, **settings: Any) -> None:
        super().__init__()
        try:
            config = self.config = DiffVPConfig(**settings)
        except ValidationError as error:
            problem = first_problem(error).removeprefix("Value error, ")
            raise ViewcastError(f"Bad setting for diffvp: {problem}.") from None
        reads_maps = config.fusion != "none"
        window = MapWindow(
            first=1 - HISTORY_STEPS, steps=LENGTH, rows=config.map_rows, cols=config.map_cols
        )
        turns_maps = reads_maps and config.frame == "viewer"
        self.signature = Signature(
            inputs=("history", "heading") if turns_maps else ("history",),
            frame=config.frame,
            maps={"saliency": window} if reads_maps else {},
        )

        kind = PathDenoiser if config.condition_once else SequenceDenoiser
        self.saliency = SaliencyEncoder(config) if reads_maps else None
        self.conditioner = Conditioner(config) if config.condition_once else None
        self.denoiser: Denoiser = kind(config)
        self.student: Denoiser | None = kind(config) if config.distilled_steps else None

        steps = config.distilled_steps if config.sampler == "distilled" else config.sample_steps
        ddpm_samples = config.samples if config.sampler == "ddpm" else 0
        self.sampler = Sampler(steps if config.diffusion else 1, config.target, ddpm_samples)
        if config.distilled_steps:
            self.teacher_sampler = Sampler(TEACHER_STEPS, config.target)
            self.student_sampler = Sampler(config.distilled_steps, config.target)

        steps_away = (torch.arange(LENGTH) + 1 - HISTORY_STEPS).abs().clamp(min=1)
        constants = {
            "shares": signal_shares().float(),
            "noises": spread_noises(config.samples),
            # About how far a head moves in so many steps.
            "reach": 0.6 * (steps_away[:, None] / 15).tanh() ** 0.8,
        }
        for name, constant in constants.items():
            self.register_buffer(name, constant, persistent=False)

    def encode(self, **maps: Tensor) -> Tensor:
        assert self.saliency is not None
        features: Tensor = self.saliency(maps["saliency"])
        return features

    def forward(
        self, history: Tensor, heading: Tensor | None = None, scene: Tensor | None = None
    ) -> Tensors:
        condition = self.condition(history, heading, scene)
        if not self.config.diffusion:
            blank = history.new_zeros(history.shape[0], 1, HORIZON_STEPS, 3)
            estimate = self.denoiser(blank, self.denoiser.embed(self.sampler.levels), condition)
            return {"path": self._to_directions(estimate, history)[:, 0]}
        denoiser = self.student if self.config.sampler == "distilled" else self.denoiser
        assert denoiser is not None
        noise = self.noises[None]
        # In a single step, all viewers can share the layers that only the noise has reached.
        if len(self.sampler.levels) > 1 or self.conditioner is None:
            noise = noise.repeat(history.shape[0], 1, 1, 1)
        paths = unit(
            self._to_directions(_sample(self.sampler, denoiser, condition, noise), history)
        )
        return {"path": median_path(paths), "paths": paths}

    def condition(
        self, history: Tensor, heading: Tensor | None = None, scene: Tensor | None = None
    ) -> Condition:
        """What stays the same through the sampling loop."""
        if self.saliency is not None and scene is not None and heading is not None:
            scene = self.saliency.turned(scene, heading)
        if self.config.target == "path":
            offsets = (history[:, :-1] - history[:, -1:]) / self.reach[: HISTORY_STEPS - 1]
            history = torch.cat([offsets, 2 * history[:, -1:]], dim=1)
        biases = () if self.conditioner is None else self.conditioner(history, scene)
        return Condition(history, scene, biases)

    def loss(self, inputs: Tensors, future: Tensor) -> Tensor:
        """Eq. 17. A distilled network's student goes on following its teacher, which learns."""
        if not self.config.diffusion:
            return super().loss(inputs, future)
        condition = self.condition(**inputs)
        loss = self._denoising_loss(condition, inputs["history"], future)
        if self.student is None:
            return loss
        return loss + self.student_loss(condition.rows(slice(None, None, _FINE_TUNING_STRIDE)), 1)

    def student_loss(self, condition: Condition, draws: int) -> Tensor:
        """How far the student's few steps end from its teacher's 50, from the same noise."""
        assert self.student is not None
        history = condition.history
        noise = torch.randn(history.shape[0], draws, HORIZON_STEPS, 3, device=history.device)
        with torch.no_grad():
            taught = _sample(self.teacher_sampler, self.denoiser, condition, noise)
        # Squared distances would pull a sample that lies between two modes to their middle.
        misses = _sample(self.student_sampler, self.student, condition, noise) - taught
        return (misses.square().sum(-1) + 1e-4).sqrt().mean()

    def _denoising_loss(self, condition: Condition, history: Tensor, future: Tensor) -> Tensor:
        config, device = self.config, future.device
        clean = self._from_directions(future[:, None], history)
        levels = torch.randint(NOISE_LEVELS, (len(future), config.noise_draws), device=device)
        share = self.shares[levels, None, None]
        noise = torch.randn(*levels.shape, HORIZON_STEPS, 3, device=device)
        noisy = add_noise(clean, noise, share)
        estimate: Tensor = self.denoiser(noisy, self.denoiser.embed(levels), condition).float()
        if config.target == "noise":
            loss = (estimate - noise).square().mean()
        else:
            # Eq. 18 is this error times the signal-to-noise ratio, which all but ignores the
            # high levels. That is where the history and the maps decide which way a path goes.
            weight = (1 - share).reciprocal().clamp(max=_MOST_WEIGHT)
            loss = (weight * (estimate - clean).square()).mean()
        if config.dtw == "none":
            return loss

        # Soft-DTW costs more than a small network, so a large batch gives it an even share.
        some = slice(None, None, -(-len(future) // _DTW_WINDOWS))
        estimate, noisy, noise, share = (x[some, :1] for x in (estimate, noisy, noise, share))
        if config.dtw == "noise":
            truth = noise[:, 0]
            guess = estimate if config.target == "noise" else noise_in(noisy, estimate, share)
        else:
            truth = future[some]
            guess = remove_noise(noisy, estimate, share) if config.target == "noise" else estimate
            guess = unit(self._to_directions(guess, history[some]))
        warping = soft_dtw(arc_costs(truth, guess[:, 0]), config.dtw_smoothing).mean()
        # Eq. 18 sums over a path's values, where `loss` is their mean.
        return loss + config.dtw_weight * warping / (3 * HORIZON_STEPS)

    def _from_directions(self, paths: Tensor, history: Tensor) -> Tensor:
        """(n, samples, 25, 3) directions as the values that are diffused."""
        if self.config.target == "noise":
            return paths
        return (paths - history[:, None, -1:]) / self.reach[HISTORY_STEPS:]

    def _to_directions(self, values: Tensor, history: Tensor) -> Tensor:
        if self.config.target == "noise":
            return values
        return history[:, None, -1:] + values * self.reach[HISTORY_STEPS:]


def _sample(sampler: Sampler, denoiser: Denoiser, condition: Condition, noise: Tensor) -> Tensor:
    def denoise(noisy: Tensor, level: Tensor) -> Tensor:
        estimate: Tensor = denoiser(noisy, level, condition)
        return estimate

    paths: Tensor = sampler(denoise, denoiser.embed(sampler.levels), noise)
    return paths
