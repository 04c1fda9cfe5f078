"""From a log's own times to the grid: which rows count, and which two each step lies between."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from viewcast.sphere.directions import Floats, Ints
from viewcast.traces.clock import MAX_GAP_S, MAX_MEDIA_TIME_S, RATE_HZ, REPLAY_JUMP_S, STEP_S

Flags = NDArray[np.bool_]

MAX_INTERVAL_S = 2.0
"""The longest usual interval of a log. Slower ones say too little about a head's path."""

_SNAP_STEPS = 5e-4
_SLOW_LOG_SLACK = 1.5
_SLOWEST_WHOLE_S = 0.24
"""A log that is usually quicker counts as having a row for every step."""
_ROWS_FOR_OWN_INTERVAL = 5


@dataclass(frozen=True)
class RowTimeline:
    """The rows that move media time forward. All but `viewing_starts` have an entry for each."""

    rows: Ints
    times: Floats
    viewing: Ints
    starts: Flags
    intervals_s: Floats
    """Media time since the entry before; NaN at the start of a viewing."""
    viewing_starts: Ints
    """Each viewing's first row."""


@dataclass(frozen=True)
class Grid:
    """Each step lies `fraction` of the way from row `before` to row `after`."""

    viewing: Ints
    steps: Ints
    before: Ints
    after: Ints
    fraction: Floats


def find_timeline(times: Floats, trace_starts: Ints) -> RowTimeline:
    """Split traces, given one after another, at replays, and skip rows that add no new time."""
    starts = np.zeros(len(times), bool)
    intervals = np.diff(times, prepend=np.nan)
    starts[trace_starts] = True
    starts |= intervals < -REPLAY_JUMP_S - 1e-9
    viewing_starts = np.flatnonzero(starts)
    viewing = np.repeat(np.arange(len(viewing_starts)), np.diff(viewing_starts, append=len(times)))
    intervals[viewing_starts] = np.nan
    rows = np.arange(len(times))
    if (intervals <= 0).any():
        # Whole microseconds, with each viewing above the last, so one running maximum serves all.
        ticks = np.rint(times * 1e6).astype(np.int64) + viewing * int(2e6 * MAX_MEDIA_TIME_S)
        rows = np.flatnonzero(np.diff(np.maximum.accumulate(ticks), prepend=ticks[0] - 1))
        times, viewing, starts = times[rows], viewing[rows], starts[rows]
        intervals = np.where(starts, np.nan, np.diff(times, prepend=np.nan))
    return RowTimeline(rows, times, viewing, starts, intervals, viewing_starts)


def _medians(timeline: RowTimeline, values: Floats) -> Floats:
    """Each viewing's median, leaving out its first entry; NaN where there are too few to say."""
    value = pl.col("value").slice(1)
    median = pl.when(pl.len() > _ROWS_FOR_OWN_INTERVAL).then(value.quantile(0.5, "lower"))
    frame = pl.DataFrame({"viewing": timeline.viewing, "value": values}).set_sorted("viewing")
    return frame.group_by("viewing", maintain_order=True).agg(m=median)["m"].to_numpy()


def usual_intervals_s(timeline: RowTimeline, whole_log_s: float) -> Floats:
    """Each viewing's usual interval. Devices differ, so only short viewings take the log's."""
    own = _medians(timeline, timeline.intervals_s)
    return np.where(own <= MAX_INTERVAL_S, own, whole_log_s)


def find_pauses(timeline: RowTimeline, usual_s: Floats, clock: Floats | None) -> Ints:
    """The entries before which media time stood still for longer than a step."""
    paused = np.zeros(len(timeline.rows), bool)
    if timeline.rows[-1] >= len(timeline.rows):
        # A player that logs faster than its media clock ticks repeats every time a little.
        repeats = np.diff(timeline.rows, prepend=-1).astype(np.float64)
        usual = np.nan_to_num(_medians(timeline, repeats), nan=1.0)
        paused |= repeats > (usual * (1 + STEP_S / usual_s) + 1e-3)[timeline.viewing]
    if clock is not None:
        # The clock's unit is whatever makes it keep pace with ordinary playback.
        waited = np.diff(clock[timeline.rows], prepend=np.nan)
        pace = _medians(timeline, waited / timeline.intervals_s)[timeline.viewing]
        paused |= (pace > 0) & (waited > pace * (timeline.intervals_s + MAX_GAP_S))
    return np.flatnonzero(paused & ~timeline.starts)


def find_gaps(timeline: RowTimeline, usual_s: Floats) -> Flags:
    """The entries that are too long after the one before to be joined to it."""
    longest = np.maximum(MAX_GAP_S, _SLOW_LOG_SLACK * usual_s)
    # A step that is absent from a table already on the grid was left out for a reason.
    off_grid = np.logical_or.reduceat(~_on_grid(timeline.times), np.flatnonzero(timeline.starts))
    longest[~off_grid & (usual_s < _SLOW_LOG_SLACK * STEP_S)] = _SLOW_LOG_SLACK * STEP_S
    return np.asarray(timeline.intervals_s > (longest + 1e-6)[timeline.viewing])


def leans_ahead(grid: Grid, times: Floats, usual_s: Floats) -> Flags:
    """The steps of slow viewings whose next row comes a whole step later, or more."""
    is_slow = usual_s > _SLOWEST_WHOLE_S
    waits_s = times[grid.after] - grid.steps * STEP_S
    return np.asarray(is_slow[grid.viewing] & (waits_s > (1 - _SNAP_STEPS) * STEP_S))


def _on_grid(times: Floats) -> Flags:
    position = times * RATE_HZ
    return np.asarray(np.abs(position - np.rint(position)) < _SNAP_STEPS)


def snap_to_grid(timeline: RowTimeline, entries: Ints) -> RowTimeline:
    """Move these entries to their nearest steps, joined to nothing before them."""
    times, starts = timeline.times.copy(), timeline.starts.copy()
    times[entries], starts[entries] = np.rint(times[entries] * RATE_HZ) / RATE_HZ, True
    return replace(timeline, times=times, starts=starts)


def lay_grid(timeline: RowTimeline, gaps: Flags, pauses: Ints) -> Grid:
    """Every step that the timeline covers. The last step before each of `pauses` is left out, so
    that no two neighbouring steps have a pause between them."""
    cells = np.floor(timeline.times * RATE_HZ + _SNAP_STEPS).astype(np.int64)
    advance = np.diff(cells, prepend=0)
    joined = ~(timeline.starts | gaps)
    joined[pauses] = False
    ends = np.flatnonzero(timeline.starts | (advance > 0))
    exact = _on_grid(timeline.times[ends])
    counts = np.where(joined[ends], advance[ends], exact)
    after = np.repeat(ends, counts)
    steps_short = np.repeat(np.cumsum(counts), counts) - np.arange(len(after)) - 1
    steps = cells[after] - steps_short
    before = np.where(np.repeat(exact, counts) & (steps_short == 0), after, after - 1)
    fraction = np.divide(
        steps / RATE_HZ - timeline.times[before],
        timeline.intervals_s[after],
        out=np.zeros(len(steps)),
        where=before != after,
    )
    viewing = timeline.viewing[after]
    kept = steps >= 0
    if len(pauses):
        paused_at = (timeline.viewing[pauses] << 32) + cells[pauses - 1]
        kept &= ~np.isin((viewing << 32) + steps, paused_at)
    rows = timeline.rows
    return Grid(viewing[kept], steps[kept], rows[before[kept]], rows[after[kept]], fraction[kept])
