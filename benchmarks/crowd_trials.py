"""Try two ideas on `crowd` in short paired runs, judged on `val`, and fill crowd_trials.md.

python benchmarks/crowd_trials.py DATA bundled   # fine-tunes the bundled weights on their datasets
python benchmarks/crowd_trials.py DATA david     # trains from random weights on David alone

Each idea adds a block to the features, whose weights start at zero. So all runs of a table start
as the same function, and with the same seed.
"""

import copy
import sys
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np
import torch
from pages import fill_table
from public_data import TRAINING_SETS, open_dataset

from viewcast.evaluation.metrics import bootstrap_interval
from viewcast.forecasting.runs import BUNDLED, RunConfig
from viewcast.forecasting.torch_runner import load_network
from viewcast.models.crowd.features import VERSIONS, FeatureBlock, ViewerValues
from viewcast.models.crowd.model import Crowd
from viewcast.models.memory import YAW_NUMBERS
from viewcast.onnx_graphs import Value
from viewcast.training.budget import Budget
from viewcast.training.loop import fit
from viewcast.training.objective import batch_loss, long_errors, validation_windows
from viewcast.training.sampling import WindowSampler

PAGE = Path(__file__).with_suffix(".md").name
STEPS = 1000
BACKWARD_SHARE = 0.3
VAL_WINDOWS = 4000


def played_backward(viewer: ViewerValues) -> Value:
    """Always 0 in a forecast. `BackwardSampler` sets it."""
    return viewer.known * 0


def heading_when_alone(viewer: ViewerValues) -> Value:
    """With no audience, the harmonics of the present yaw, from which any prior can be learned."""
    return viewer.is_alone.flat().where(viewer.heading_harmonics, 0)


BLOCKS = {
    "unchanged": (),
    "30% played backward": (FeatureBlock("backward", 1, played_backward),),
    "a learned prior of the front": (FeatureBlock("front", YAW_NUMBERS, heading_when_alone),),
}


class BackwardSampler(WindowSampler):
    """Plays some draws backward, audience and all, and flags them in the last feature."""

    def __init__(self, *arguments) -> None:
        super().__init__(*arguments)
        self._backward = copy.copy(self)
        self._backward._videos = [reversed_video(video) for video in self._videos]

    def _draw(self, moments, rng):
        if rng.random() >= BACKWARD_SHARE:
            return super()._draw(moments, rng)
        drawn = WindowSampler._draw(self._backward, moments, rng)
        drawn["own"][..., -1] = 1
        return drawn


def reversed_video(video):
    end = max(viewing.steps[-1] for viewing in video.viewings)
    flipped = {
        v: replace(v, steps=end - v.steps).cut(slice(None, None, -1)) for v in video.viewings
    }
    return replace(video, viewings=[*flipped.values()], targets=[flipped[v] for v in video.targets])


def with_blocks(network: Crowd, blocks: tuple[FeatureBlock, ...]) -> Crowd:
    version = max(VERSIONS) + 1
    VERSIONS[version] = VERSIONS[1]._replace(own=VERSIONS[1].own + blocks)
    wider, weights = Crowd(dropout=network.dropout.p, features=version), network.state_dict()
    added = sum(block.size for block in blocks)
    weights["motion.weight"] = torch.nn.functional.pad(weights["motion.weight"], (0, added))
    wider.load_state_dict(weights)
    return wider


def errors_by_video(network: Crowd, datasets: list) -> list[np.ndarray]:
    """Each window's long OD, scaled so that their mean weighs the datasets alike."""
    found = [long_errors(network.eval(), "none", windows) for windows in datasets]
    counts = [sum(map(len, videos)) for videos in found]
    scales = np.mean(counts) / counts
    return [video * scale for videos, scale in zip(found, scales, strict=True) for video in videos]


def compared(errors: list[np.ndarray], control: list[np.ndarray]) -> list[str]:
    gaps = np.concatenate(errors) - np.concatenate(control)
    videos = np.repeat(np.arange(len(errors)), [len(video) for video in errors])
    low, high = bootstrap_interval(gaps, videos)
    difference = f"{gaps.mean():+.4f} ({low:+.4f} to {high:+.4f})" if gaps.any() else ""
    return [f"{np.concatenate(errors).mean():.4f}", difference]


_SCORES = count(0, -1)


def last_wins(_: Crowd) -> float:
    """In place of a validation, so that no run gains by choosing its checkpoint on `val`."""
    return next(_SCORES)


def main(data: Path, start: str) -> None:
    torch.manual_seed(0)
    preset = Crowd.presets["base"].model_copy(update={"validate_every": STEPS})
    if start == "bundled":
        names, first = (
            TRAINING_SETS,
            load_network(BUNDLED / "crowd", RunConfig.read(BUNDLED / "crowd")),
        )
        preset = preset.model_copy(update={"learning_rate": preset.learning_rate / 10})
    else:
        names, first = ("david",), Crowd()
    datasets = [open_dataset(data, name) for name in names]
    val = [[validation_windows(d, VAL_WINDOWS, size) for d in datasets] for size in (None, 0)]
    networks = {"the bundled weights": first} if start == "bundled" else {}
    for name, blocks in BLOCKS.items():
        network = networks[name] = with_blocks(first, blocks)
        kind = BackwardSampler if "backward" in name else WindowSampler
        sampler = kind(datasets, network.signature, preset, "none", 0)
        fit(network, sampler, batch_loss, last_wins, preset, budget=Budget(STEPS), seed=0)
    errors = {name: [errors_by_video(net, part) for part in val] for name, net in networks.items()}
    rows = [
        [
            name,
            *(
                cell
                for pair in zip(own, errors["unchanged"], strict=True)
                for cell in compared(*pair)
            ),
        ]
        for name, own in errors.items()
    ]
    header = ["Run", "Long OD", "minus the unchanged run's", "With no audience", "minus the same"]
    fill_table(PAGE, start, header, rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2]) if len(sys.argv) == 3 else sys.exit(__doc__)
