"""Hold every log, once it is on the grid, to the test of whether it moves as people do."""

import numpy as np
import polars as pl

from viewcast.errors import option
from viewcast.logs.ambiguity import time_unit_cure
from viewcast.logs.conventions import ambiguous, one_of
from viewcast.logs.gathering import Log
from viewcast.sphere.directions import Ints, from_uv
from viewcast.traces.clock import RATE_HZ
from viewcast.traces.motion import MotionFault, motion_fault
from viewcast.traces.table import KEYS
from viewcast.traces.viewing import Viewing

_MOST_VIEWINGS = 24
_MOST_STEPS = 3000
"""Only so much is judged, spread evenly over the log, so that a long log costs no more."""
_MOST_SPARSE_STEPS = 10 * _MOST_STEPS
"""If rows a second apart are really frames, this is only some minutes."""
_TELLING_SHARE = 0.05
"""A few people keep as still as radians seem to. This share of a log's viewings is too many."""
_RADIANS_REACH = 6.3 / 360
"""A whole turn in radians, read as degrees, as a fraction of the frame's width."""
_FINE_UNITS = ("us", "ns")
"""Ticks that are read as one of these still give many rows a second."""


def check_motion(log: Log, frame: pl.DataFrame, viewing_rows: Ints) -> None:
    """Stop if the viewers move as no people do, or only note it if the user stated the unit.

    Args:
        log: The log as it was gathered.
        frame: Its result.
        viewing_rows: The row of `frame` at which each viewing starts, and then their number.
    """
    convention = log.convention
    has_angles = convention.form == "yaw-pitch"
    judged = _some_viewings(frame, viewing_rows, np.arange(len(viewing_rows) - 1))
    fault = motion_fault(judged, clock_in_doubt=convention.time_unit in _FINE_UNITS)
    place = ""
    if fault is None and has_angles and (odd := _first_of_many_in_radians(frame, viewing_rows)):
        fault, place = MotionFault.LIKE_RADIANS, f"for {odd.viewer!r} in {odd.video!r} and others, "
    if fault is MotionFault.LIKE_RADIANS and has_angles:
        is_settled = convention.angles is not None
        name, cure = "angles", one_of("angles", "radians", "degrees")
    elif fault is MotionFault.TOO_FAST or fault is MotionFault.TOO_SLOW:
        # A table that was imported before has no options left to give.
        was_imported = convention.form == "uv" and abs(log.findings.rates_hz[0] - RATE_HZ) < 1e-3
        is_settled = convention.time_unit is not None or was_imported
        name, cure = "time_unit", time_unit_cure("30fps" if fault is MotionFault.TOO_SLOW else "s")
    else:
        return
    if not is_settled:
        question = {
            MotionFault.LIKE_RADIANS: "Are they radians? If only some are, import those apart.",
            MotionFault.TOO_SLOW: "Are the times frame numbers, or a counter?",
            MotionFault.TOO_FAST: "Are several viewers mixed, or the times not seconds?",
        }[fault]
        raise ambiguous(f"{log.name}: {place}{fault.value}. {question}", cure)
    log.findings.odd_motion = f"{place}{fault.value}. Check {option(name)} and the columns."
    log.findings.note(log.findings.odd_motion)


def _first_of_many_in_radians(frame: pl.DataFrame, viewing_rows: Ints) -> Viewing | None:
    """A log may join players that write degrees with others that write radians."""
    off_centre = np.abs(frame["u"].to_numpy() - np.float32(0.5))
    narrow = np.flatnonzero(np.maximum.reduceat(off_centre, viewing_rows[:-1]) < _RADIANS_REACH)
    judged = _some_viewings(frame, viewing_rows, narrow)
    odd = [viewing for viewing in judged if motion_fault(viewing) is MotionFault.LIKE_RADIANS]
    if odd and len(odd) / len(judged) * len(narrow) >= _TELLING_SHARE * (len(viewing_rows) - 1):
        return odd[0]
    return None


def _some_viewings(frame: pl.DataFrame, viewing_rows: Ints, among: Ints) -> list[Viewing]:
    viewings = []
    is_sparse = "between_rows" in frame.columns
    most_steps = _MOST_SPARSE_STEPS if is_sparse else _MOST_STEPS
    for index in among[:: len(among) // _MOST_VIEWINGS + 1]:
        start, stop = viewing_rows[index : index + 2].tolist()
        rows = frame.slice(start, min(stop - start, most_steps))
        steps = np.rint(rows["time"].to_numpy() * RATE_HZ).astype(np.int64)
        directions = from_uv(*(rows[name].to_numpy().astype(np.float64) for name in "uv"))
        between = rows["between_rows"].to_numpy() > 0 if is_sparse else None
        video, viewer, number = (rows[key][0] for key in KEYS)
        viewings.append(Viewing(video, viewer, number, steps, directions, between_rows=between))
    return viewings
