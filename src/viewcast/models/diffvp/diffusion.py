"""The forward process (Eq. 3-5), and sampling by DDIM (Eq. 14-16) or DDPM (Eq. 2)."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch._higher_order_ops import scan

from viewcast.models.diffvp.config import MOST_DISTILLED_STEPS, NOISE_LEVELS
from viewcast.traces.clock import HORIZON_STEPS

Denoise = Callable[[Tensor, Tensor], Tensor]
"""From noisy paths and the embedding of their noise level to the network's estimate."""

FIRST_BETA, LAST_BETA = 1e-4, 0.05
"""The paper gives neither. These leave 0.015% of the path's variance at the last level."""


def signal_shares() -> Tensor:
    """(T,): Eq. 5's running product of 1 − beta, for the quadratic schedule."""
    roots = torch.linspace(FIRST_BETA**0.5, LAST_BETA**0.5, NOISE_LEVELS, dtype=torch.float64)
    return (1 - roots.square()).cumprod(0)


def add_noise(clean: Tensor, noise: Tensor, share: Tensor) -> Tensor:
    """Eq. 5, with the square root that its noise factor lacks in print."""
    return share.sqrt() * clean + (1 - share).sqrt() * noise


def remove_noise(noisy: Tensor, noise: Tensor, share: Tensor) -> Tensor:
    return (noisy - (1 - share).sqrt() * noise) / share.sqrt()


def noise_in(noisy: Tensor, clean: Tensor, share: Tensor) -> Tensor:
    return (noisy - share.sqrt() * clean) / (1 - share).sqrt()


def spread_noises(samples: int) -> Tensor:
    """(samples, 25, 3) standard normal noises that cover their distribution evenly.

    The median of a few independent samples is noisy enough to cost several percent of OD. A path
    is decided by the slowest waves in its noise, so those get the first axes of a Sobol sequence,
    and every noise is followed by its opposite.
    """
    sobol = torch.quasirandom.SobolEngine(3 * HORIZON_STEPS, scramble=True, seed=0)  # type: ignore[no-untyped-call]
    amounts = torch.special.ndtri(sobol.draw(math.ceil(samples / 2)).clamp(1e-3, 1 - 1e-3))
    steps = torch.arange(HORIZON_STEPS)
    waves = (torch.pi * (steps[:, None] + 0.5) * steps / HORIZON_STEPS).cos()
    noises = nn.functional.normalize(waves, dim=0) @ amounts.view(-1, HORIZON_STEPS, 3)
    return _with_opposites(noises, samples)


def _with_opposites(noises: Tensor, samples: int) -> Tensor:
    """(..., samples, 25, 3), from half as many."""
    return torch.stack([noises, -noises], dim=-3).flatten(-4, -3)[..., :samples, :, :]


class Sampler(nn.Module):
    """Walks from pure noise to a path, over evenly spaced noise levels.

    Each step is linear in the noisy path, the network's estimate and (for DDPM) fresh noise, so
    its three factors are worked out beforehand. DDPM's noise is seeded, so forecasts repeat
    exactly, and comes in opposite pairs as the starting noises do.
    """

    levels: Tensor
    factors: Tensor
    kicks: Tensor

    def __init__(self, steps: int, target: str, ddpm_samples: int = 0) -> None:
        """With `ddpm_samples`, this is DDPM for that many samples. Otherwise it is DDIM."""
        super().__init__()
        levels = (torch.arange(steps, 0, -1) * NOISE_LEVELS / steps).round().long() - 1
        now = signal_shares()[levels, None]
        then = torch.cat([now[1:], torch.ones(1, 1)])
        ddpm_variance = (1 - then) / (1 - now) * (1 - now / then)
        fresh = ddpm_variance if ddpm_samples else torch.zeros_like(now)
        # Run on two unit vectors, the update gives its own factors for the two inputs.
        noisy, estimate = torch.eye(2, dtype=torch.float64)
        clean = remove_noise(noisy, estimate, now) if target == "noise" else estimate
        factors = then.sqrt() * clean + (1 - then - fresh).sqrt() * noise_in(noisy, clean, now)
        kicks = torch.zeros(steps, 1, 1, 1)
        if ddpm_samples:
            shape = (steps, math.ceil(ddpm_samples / 2), HORIZON_STEPS, 3)
            drawn = torch.randn(shape, generator=torch.Generator().manual_seed(0))
            kicks = _with_opposites(drawn, ddpm_samples)
        self.stochastic = bool(ddpm_samples)
        self.register_buffer("levels", levels, persistent=False)
        self.register_buffer("factors", factors.float(), persistent=False)
        self.register_buffer("kicks", kicks * fresh.sqrt().float()[..., None, None], False)

    def forward(self, denoise: Denoise, embeddings: Tensor, noise: Tensor) -> Tensor:
        """`embeddings` are those of `levels`, and `noise` is (n, samples, 25, 3)."""

        def step(noisy: Tensor, row: tuple[Tensor, ...]) -> Tensor:
            embedding, kept, taken, kick = row
            moved = kept * noisy + taken * denoise(noisy, embedding)
            return moved + kick if self.stochastic else moved

        rows = (embeddings, self.factors[:, 0].clone(), self.factors[:, 1].clone(), self.kicks)
        if torch.compiler.is_exporting() and len(self.levels) > MOST_DISTILLED_STEPS:
            # As a loop in the graph: written out, 500 steps would take many minutes to export.
            path: Tensor = scan(lambda x, row: (step(x, row), row[1].clone()), noise, rows)[0]
            return path
        for row in zip(*rows, strict=True):
            noise = step(noise, row)
        return noise
