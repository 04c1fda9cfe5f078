"""Where viewers' pixels fall during each segment: the audience's record, and people's habits.

A *heading density* is the share of viewing time spent facing each direction, on the audience's
pitch bands by `YAWS` yaws. *Attention* is what follows from it: each region's expected share of
a viewer's pixels, on `MAP_GRID`.
"""

from functools import cache

import numpy as np

from viewcast.adaptation.encodes import MAP_GRID
from viewcast.audience.sums import BAND_PITCHES, Audience
from viewcast.encoding.viewed_quality import VIEW_FOV
from viewcast.sphere.directions import Floats, from_yaw_pitch
from viewcast.sphere.harmonics import on_ring
from viewcast.sphere.viewport import Tiling
from viewcast.traces.clock import RATE_HZ

YAWS = MAP_GRID[1]
HEADING_YAWS_DEG = -180 + 360 / YAWS * (np.arange(YAWS) + 0.5)

# The habit, from the five public datasets by `benchmarks/viewing_habit.py`: the share of
# time in each pitch band, and how much more often than average people face each 15° from the front.
_HABIT_BY_BAND = np.array([0.002, 0.0187, 0.0554, 0.2099, 0.4451, 0.2181, 0.0413, 0.0086, 0.0008])
_HABIT_BY_YAW = np.array([2.87, 2.16, 1.39, 0.97, 0.78, 0.67, 0.6, 0.54, 0.5, 0.48, 0.5, 0.53])
_TRUST_IN_FRONT = 0.5
"""A video's action need not be at its front, so half of the habit faces any way."""

# What else counts besides a segment's own viewers, as a number of viewers. So a thin audience
# is trusted less, and a large one stands alone.
_NEIGHBOURS_WORTH = 4.0
_SURROUNDINGS_WORTH = 4.0
_HABIT_WORTH = 8.0
_NEIGHBOURS_S, _SURROUNDINGS_S = 4.0, 20.0
"""The standard deviations of the stretches of time that those two cover."""
_RAYS_ACROSS = 96


def heading_densities(audience: Audience | None, segment_s: float, segments: int) -> Floats:
    """(segments, bands, yaws): where a new viewer is expected to face. Each sums to 1."""
    own: Floats = np.zeros((segments, len(BAND_PITCHES), YAWS))
    if audience is not None:
        own = _viewers_by_heading(audience, segment_s, segments)
    density = own + _HABIT_WORTH * habit()
    for spread_s, worth in (
        (_NEIGHBOURS_S, _NEIGHBOURS_WORTH),
        (_SURROUNDINGS_S, _SURROUNDINGS_WORTH),
    ):
        nearby = _blurred_in_time(own, spread_s / segment_s)
        nearby_viewers = nearby.sum(axis=(1, 2), keepdims=True)
        # Where nobody watched nearby either, this adds nothing and leaves the habit.
        density += nearby * np.minimum(worth / np.maximum(nearby_viewers, 1e-9), 1)
    normalised: Floats = density / density.sum(axis=(1, 2), keepdims=True)
    return normalised


def attention_of(densities: Floats) -> Floats:
    """(..., rows, cols): each region's expected share of a viewer's pixels."""
    flat = densities.reshape(*densities.shape[:-2], -1).astype(np.float32)
    return (flat @ view_shares()).reshape(*densities.shape[:-2], *MAP_GRID)


@cache
def habit() -> Floats:
    """(bands, yaws): where people face in any video, which is near the horizon and the front."""
    from_front_deg = 15 * (np.arange(len(_HABIT_BY_YAW)) + 0.5)
    by_yaw = np.interp(np.abs(HEADING_YAWS_DEG), from_front_deg, _HABIT_BY_YAW)
    by_yaw = _TRUST_IN_FRONT * by_yaw / by_yaw.mean() + (1 - _TRUST_IN_FRONT)
    density: Floats = np.outer(_HABIT_BY_BAND, by_yaw)
    density /= density.sum()
    return density


@cache
def view_shares() -> Floats:
    """(headings, regions): each region's share of the pixels of the view in each heading."""
    headings = from_yaw_pitch(HEADING_YAWS_DEG[0], BAND_PITCHES)
    first_yaw = Tiling(*MAP_GRID, VIEW_FOV).shares(headings, _RAYS_ACROSS)
    # Headings are a column apart, so each view is the one before, moved by a column.
    turned = np.stack([np.roll(first_yaw, yaw, axis=-1) for yaw in range(YAWS)], axis=1)
    return turned.reshape(len(BAND_PITCHES) * YAWS, -1).astype(np.float32)


def _viewers_by_heading(audience: Audience, segment_s: float, segments: int) -> Floats:
    """(segments, bands, yaws): the mean number of viewers who face each way."""
    times_s = (audience.first_step + np.arange(len(audience.sums))) / RATE_HZ
    segment_of_step = np.floor(times_s / segment_s + 1e-9).astype(np.int64)
    inside = (segment_of_step >= 0) & (segment_of_step < segments)
    sums = np.zeros((segments, *audience.sums.shape[1:]), np.complex64)
    np.add.at(sums, segment_of_step[inside], audience.sums[inside])
    ring = np.maximum(on_ring(sums, YAWS, HEADING_YAWS_DEG[0]), 0)
    viewers: Floats = ring / (YAWS * segment_s * RATE_HZ)
    return viewers


def _blurred_in_time(by_segment: Floats, spread_segments: float) -> Floats:
    """A Gaussian mean of the other segments around each one."""
    reach = min(int(np.ceil(3 * spread_segments)), len(by_segment) - 1)
    total, weights = np.zeros_like(by_segment), np.zeros((len(by_segment), 1, 1))
    for apart in range(1, reach + 1):
        weight = np.exp(-0.5 * (apart / spread_segments) ** 2)
        total[apart:] += weight * by_segment[:-apart]
        total[:-apart] += weight * by_segment[apart:]
        weights[apart:] += weight
        weights[:-apart] += weight
    means: Floats = total / np.maximum(weights, 1e-30)
    return means
