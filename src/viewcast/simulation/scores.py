"""What each replay was like for its viewer."""

from typing import NamedTuple

import numpy as np

from viewcast.adaptation.allocation import bits_for_quality
from viewcast.simulation.playback import Playback
from viewcast.simulation.viewed_tiles import ViewedTiles
from viewcast.sphere.directions import Floats

STALL_WEIGHT_S = 4.0
"""A second of stall costs as much as this many seconds at the top rung give."""


class Yardstick(NamedTuple):
    """The scale on which every policy's replays of some viewings are judged."""

    rung_quality: Floats
    """(rungs,): the mean quality of each rung, which anchors the QoE."""
    baseline_quality: Floats
    """(viewings, rungs): what each viewer would see with the baseline at one rung throughout."""
    baseline_bits: Floats
    """(viewings, rungs): what that would cost."""


class ReplayTimeline(NamedTuple):
    """One replay, segment by segment."""

    time_s: Floats
    quality: Floats
    buffer_s: Floats


class PolicyScores(NamedTuple):
    """One policy's replays of a batch of viewings."""

    policy: str
    max_buffer_s: float
    measures: dict[str, Floats]
    """One value a player."""
    timeline: ReplayTimeline
    """The first player's."""


def score(playback: Playback, viewed: ViewedTiles, yardstick: Yardstick) -> dict[str, Floats]:
    """Each measure, for each player. `steady_megabits` is the baseline's cost at its quality."""
    links = len(playback.bits) // len(viewed)
    quality = np.nanmean(playback.quality, axis=1)
    changes = np.abs(np.diff(playback.quality, axis=1))
    change = np.nansum(changes, axis=1) / np.maximum(np.isfinite(changes).sum(axis=1), 1)
    video_s = np.repeat(viewed.video_s(), links)
    lowest, top = yardstick.rung_quality[[0, -1]]
    stall_cost = STALL_WEIGHT_S * (top - lowest) * playback.stall_s / video_s
    steady_bits = bits_for_quality(
        quality,
        np.repeat(yardstick.baseline_quality, links, axis=0),
        np.repeat(yardstick.baseline_bits, links, axis=0),
    )
    return {
        "qoe": quality - lowest - change - stall_cost,
        "viewport_quality": quality,
        "quality_change": change,
        "stall_s": playback.stall_s,
        "stalls": playback.stalls.astype(float),
        "startup_s": playback.startup_s,
        "megabits": playback.bits / 1e6,
        "replaced_megabits": playback.replaced_bits / 1e6,
        "steady_megabits": steady_bits / 1e6,
        "video_s": video_s,
    }


def first_timeline(playback: Playback, viewed: ViewedTiles) -> ReplayTimeline:
    """The first viewing on the first link."""
    segments = viewed.first[0] + np.arange(playback.quality.shape[1])
    time_s = segments * float(viewed.grid.segment_s)
    return ReplayTimeline(time_s, playback.quality[0].copy(), playback.buffer_s[0].copy())
