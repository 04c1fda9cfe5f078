"""The benchmark's windows: a forecast every second from 6 s on, with 3 s before and 5 s after."""

import math
from collections.abc import Iterator

import numpy as np
import polars as pl

from viewcast.errors import ViewcastError
from viewcast.evaluation.dataset import Dataset
from viewcast.evaluation.splits import PartName
from viewcast.models.observations import unbroken_runs
from viewcast.sphere.directions import Ints
from viewcast.traces.clock import HISTORY_STEPS, HORIZON_STEPS, RATE_HZ
from viewcast.traces.viewing import Viewing

Moments = list[tuple[Viewing, Ints]]
"""Viewings, each with the indices of the samples that forecasts start from."""

_FIRST_FORECAST_STEP = 30
_FEWEST_KEPT_MOMENTS = 3
"""A video that would keep fewer moments than this in a sample counts as short."""
_GOLDEN_RATIO = (1 + 5**0.5) / 2


def benchmark_presents(viewing: Viewing) -> Ints:
    """Index of each window's last observed sample."""
    behind, ahead = unbroken_runs(viewing.steps)
    first = viewing.steps + 1
    due = (first >= _FIRST_FORECAST_STEP) & (first % RATE_HZ == 0)
    whole = (behind >= HISTORY_STEPS) & (ahead >= HORIZON_STEPS)
    presents = np.flatnonzero(due & (first + HORIZON_STEPS <= viewing.steps[-1]))
    if viewing.between_rows is not None:
        presents = np.unique(viewing.last_logged(presents))
    return presents[whole[presents]]


def part_windows(dataset: Dataset, part: PartName, most: int | None = None) -> dict[str, Moments]:
    """A part's windows by video: all of them, or about `most`, spread evenly."""
    videos = {
        video: [(viewing, benchmark_presents(viewing)) for viewing in viewings]
        for video, viewings in dataset.viewings(part).items()
    }
    total = sum(len(at) for moments in videos.values() for _, at in moments)
    if not total:
        raise ViewcastError(
            f"{dataset.traces.name} has no window to score: its {part} viewers need 8.2 s without "
            "a gap, ending 11 s or more into the video."
        )
    return _thinned(videos, every=math.ceil(total / (most or total)))


def _thinned(videos: dict[str, Moments], every: int) -> dict[str, Moments]:
    """Keep one moment in `every`, with all its viewers, who then share the encoding of its maps."""
    thinned = {}
    moments_before = 0
    for number, (video, moments) in enumerate(videos.items()):
        steps = np.unique(np.concatenate([viewing.steps[at] for viewing, at in moments]))
        if len(steps) < _FEWEST_KEPT_MOMENTS * every:
            # Short videos of one length would otherwise all be sampled at the same second.
            first = int(number * _GOLDEN_RATIO % 1 * every)
        else:
            first = -moments_before % every  # The count runs on from the video before.
        moments_before += len(steps)
        kept_steps = steps[first::every]
        chosen = [(viewing, at[np.isin(viewing.steps[at], kept_steps)]) for viewing, at in moments]
        if len(kept_steps):
            thinned[video] = [(viewing, at) for viewing, at in chosen if len(at)]
    return thinned


def in_groups(moments: Moments, most: int = 1024) -> Iterator[Moments]:
    """The same windows in the same order, about `most` at a time, to bound memory."""
    group: Moments = []
    size = 0
    for viewing, presents in moments:
        for start in range(0, len(presents), most):
            group.append((viewing, presents[start : start + most]))
            size += len(group[-1][1])
            if size >= most:
                yield group
                group, size = [], 0
    if group:
        yield group


def window_table(moments: Moments) -> pl.DataFrame:
    """One row a window: `video, viewer, viewing` and `origin`, the last observed sample's time."""
    keys = pl.DataFrame(
        [(viewing.video, viewing.viewer, viewing.number) for viewing, _ in moments],
        schema={"video": pl.String, "viewer": pl.String, "viewing": pl.Int32},
        orient="row",
    )
    rows = np.repeat(np.arange(len(moments)), [len(at) for _, at in moments])
    origins = np.concatenate([viewing.steps[at] for viewing, at in moments]) / RATE_HZ
    return keys[rows].with_columns(origin=origins)
