"""Whether a path moves as a person's view does, and where its headset lay unworn.

`benchmarks/head_motion.py` holds the limits against the public datasets. A view that is steered by
a mouse or a finger rests for long and then jumps, so neither rest nor a single jump is a fault.
"""

from collections.abc import Iterable
from enum import Enum

import numpy as np
from numpy.typing import NDArray

from viewcast.sphere.directions import Directions, Floats, great_circle_rad, to_yaw_pitch
from viewcast.traces.clock import RATE_HZ
from viewcast.traces.viewing import Viewing

_FEWEST_STEPS = 10 * RATE_HZ
"""Anything can happen in less time, so shorter paths are not judged."""
_TOO_FAST_DEG_S = 225.0
"""As a median, which is several times that of a restless head."""
_TOO_SLOW_DEG_S = 10.0
"""For the fastest tenth of the turning. People turn in bursts, typically of over 100.

A player's own pan is as slow, so this is held only against logs with few rows a second. A frame
number or a counter that is read as seconds gives one.
"""
_WIDE_TURN_DEG = 30.0
"""A head that gets this far from where it began has turned, and not merely swayed."""
_LONG_STEPS = 600 * RATE_HZ
_LIMITS_WHEN_LONG = (25.0, 10.0)
"""In place of the two above. Over ten minutes, even a calm viewer makes some quick turns."""
_ROWS_TO_JUDGE_SMOOTHNESS = 60
_SPARSE_ROW_STEPS = 4
_TOO_SMOOTH = 0.94
"""A head that is seen once a second has often changed course between rows, and scores about 0.8."""
_BURSTY = 1.7
"""Quick turns over the mean one. A player's own pan is smooth too, but it is steady."""
_QUICK_DEG_S = 45.0
_AT_REST_DEG_S = 1e-3
_RADIAN_SLACK = 0.01
_LEAST_TURN_RAD = 0.3
"""Below this, 17° in radians, a path is as like a still head's sway in degrees."""

UNWORN_STEPS = 120 * RATE_HZ
_UNWORN_WITHIN = np.radians(2.0)
"""In each coordinate. It allows for a sensor's noise and drift, and for rounding to degrees."""


class MotionFault(Enum):
    """How a path differs from a person's. Each value is a clause for a message."""

    TOO_FAST = f"the view turns at over {_TOO_FAST_DEG_S:g}°/s most of the time, as no head does"
    TOO_SLOW = "the view moves as a head would in slow motion"
    LIKE_RADIANS = "the view keeps moving, but within a few degrees, as radians read as degrees do"


def motion_fault(
    viewings: Viewing | Iterable[Viewing], clock_in_doubt: bool = False
) -> MotionFault | None:
    """Test whether viewings, taken together, move as people's views do.

    Args:
        viewings: One viewing, or those of one log or post.
        clock_in_doubt: Find fault with slow motion even where there are many rows a second.

    Returns:
        The fault, or None if the motion could be a person's or lasts under 10 s in all.
    """
    viewings = [viewings] if isinstance(viewings, Viewing) else list(viewings)
    speeds = np.concatenate([np.zeros(0), *map(_speeds_deg_s, viewings)])
    if len(speeds) < _FEWEST_STEPS:
        return None
    usual_speed = np.median(speeds)
    if usual_speed > _TOO_FAST_DEG_S:
        return MotionFault.TOO_FAST
    directions = np.concatenate([viewing.directions for viewing in viewings])
    if usual_speed > _AT_REST_DEG_S and _stays_within_radians(directions):
        return MotionFault.LIKE_RADIANS
    doubted = [v for v in viewings if clock_in_doubt or v.between_rows is not None]
    return MotionFault.TOO_SLOW if doubted and _is_slow_motion(doubted, speeds) else None


def _is_slow_motion(viewings: list[Viewing], speeds: Floats) -> bool:
    """Whether turns are slower than a head's, or are drawn out over many seconds' rows."""
    burst = _burst_speed(speeds)
    is_long = len(speeds) >= _LONG_STEPS
    too_slow, wide_turn = _LIMITS_WHEN_LONG if is_long else (_TOO_SLOW_DEG_S, _WIDE_TURN_DEG)
    if burst < too_slow and max(map(_reach_deg, viewings)) > wide_turn:
        return True
    return _BURSTY * speeds.mean() < burst < _QUICK_DEG_S and _smoothness(viewings) > _TOO_SMOOTH


def _smoothness(viewings: list[Viewing]) -> float:
    """For rows about a second apart: 1 if the view goes twice as far over two rows as over one."""
    paths = []
    for viewing in viewings:
        if viewing.between_rows is not None:
            rows = viewing.directions[~viewing.between_rows]
            if len(viewing.steps) >= _SPARSE_ROW_STEPS * len(rows):
                paths.append(rows)
    if sum(map(len, paths)) < _ROWS_TO_JUDGE_SMOOTHNESS:
        return 0.0
    over_one, over_two = (
        sum(np.sum(great_circle_rad(rows[apart:], rows[:-apart]) ** 2) for rows in paths)
        for apart in (1, 2)
    )
    return float(np.sqrt(over_two / over_one)) / 2 if over_one else 0.0


def _speeds_deg_s(viewing: Viewing) -> Floats:
    turns = great_circle_rad(viewing.directions[1:], viewing.directions[:-1])
    speeds: Floats = np.degrees(turns[np.diff(viewing.steps) == 1]) * RATE_HZ
    return speeds


def _burst_speed(speeds: Floats) -> float:
    """The speed above which a tenth of the distance is covered. Time at rest does not lower it."""
    ascending = np.sort(speeds)
    covered = ascending.cumsum()
    return float(ascending[covered.searchsorted(0.9 * covered[-1])])


def _reach_deg(viewing: Viewing) -> float:
    return float(np.degrees(great_circle_rad(viewing.directions, viewing.directions[:1]).max()))


def _stays_within_radians(directions: Directions) -> bool:
    """Whether the degrees of yaw and pitch have just the ranges that radians would."""
    yaw, pitch = to_yaw_pitch(directions)
    turn = 2 * np.pi
    # Unity writes a pitch just above the horizon as nearly a whole turn.
    off_level = np.minimum(np.abs(pitch), np.abs(np.abs(pitch) - turn))
    yaw_fits = np.abs(yaw).max() < turn + _RADIAN_SLACK and np.ptp(yaw) > _LEAST_TURN_RAD
    return bool(yaw_fits and off_level.max() < turn / 4 + _RADIAN_SLACK)


def unworn_samples(directions: Directions) -> NDArray[np.bool_]:
    """Which samples belong to two minutes or more in which the view stayed within 2°.

    Args:
        directions: One viewer's samples in the order played, through any replays.
    """
    unworn = np.zeros(len(directions), bool)
    if not _may_hold_a_still_span(directions):
        return unworn
    span_starts = np.flatnonzero(_window_ranges(directions, UNWORN_STEPS) < _UNWORN_WITHIN)
    for run in np.split(span_starts, np.flatnonzero(np.diff(span_starts) > 1) + 1):
        if len(run):
            unworn[run[0] : run[-1] + UNWORN_STEPS] = True
    return unworn


def _may_hold_a_still_span(directions: Directions) -> bool:
    """A quick look: any still span holds four of these evenly spaced samples in a row."""
    if len(directions) < UNWORN_STEPS:
        return False
    spaced = directions[:: UNWORN_STEPS // 4]
    return bool((_window_ranges(spaced, 4) < _UNWORN_WITHIN).any())


def _window_ranges(directions: Directions, length: int) -> Floats:
    """The widest range of a coordinate within each run of `length` samples."""
    highest = lowest = directions
    covered = 1
    while covered < length:
        shift = min(covered, length - covered)
        highest = np.maximum(highest[shift:], highest[:-shift])
        lowest = np.minimum(lowest[shift:], lowest[:-shift])
        covered += shift
    ranges: Floats = (highest - lowest).max(axis=1)
    return ranges
