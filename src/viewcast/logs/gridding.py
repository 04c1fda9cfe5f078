"""A gathered log to the trace table: check it, put each trace in order, and resample it."""

from dataclasses import replace

import numpy as np
import polars as pl

from viewcast.errors import ViewcastError, option
from viewcast.logs import ambiguity, checks, resampling
from viewcast.logs.conventions import Convention, ambiguous
from viewcast.logs.findings import Findings
from viewcast.logs.gathering import Log
from viewcast.logs.options import LogOptions
from viewcast.logs.resampling import Flags, Grid
from viewcast.sphere.directions import (
    Directions,
    Floats,
    Ints,
    great_circle_rad,
    slerp,
    to_uv,
    turn,
    wrap_deg,
)
from viewcast.traces.clock import MAX_MEDIA_TIME_S, RATE_HZ, REPLAY_JUMP_S

_BLOCK_ROWS = 1 << 19
_STILL_DEG = 2.0
"""A head that moved less during a pause may as well not have paused."""


def grid_log(log: Log, options: LogOptions) -> tuple[pl.DataFrame, Ints]:
    """Resample a log. What is dropped or noted on the way goes to `log.findings`.

    Returns:
        The rows of a `Traces`; and the row at which each viewing starts, then their number.
    """
    ambiguity.check_units(log, options)
    usable = checks.usable_rows(log, options)
    if options.zero_time:
        _, order, starts = _group_traces(log, usable)
        earliest = np.minimum.reduceat(log.times[order], starts)
        log.times[order] -= np.repeat(earliest, np.diff(starts, append=len(order)))
    if np.mean(log.times > MAX_MEDIA_TIME_S) > 0.01:
        # So many late times are likelier in a finer unit than stray, so ask about that first.
        ambiguity.usual_interval_s(log, *_group_traces(log, usable)[1:])
    checks.drop_stray_times(log, usable, options)
    traces, order, starts = _group_traces(log, usable)
    interval_s = ambiguity.usual_interval_s(log, order, starts)
    # Whole traces a block at a time, so that the working arrays stay small and in the cache.
    firsts = np.flatnonzero(np.diff(starts // _BLOCK_ROWS, prepend=-1))
    bounds = np.append(starts, len(order))
    blocks = []
    for first, end in zip(firsts, [*firsts[1:], len(starts)], strict=True):
        rows = order[bounds[first] : bounds[end]]
        block = _grid_block(log, rows, starts[first:end] - starts[first], interval_s)
        blocks.append(block.with_columns(pl.col("trace") + int(first)))
    steps = pl.concat(blocks, how="diagonal")
    steps = steps.with_columns(pl.col("^between_rows$").fill_null(0))
    if steps.is_empty():
        raise ViewcastError(
            f"{log.name}: no viewing spans a step of the 0.2 s grid. Are the ids and times right?"
        )
    frame, lengths = _name_viewings(_without_repeats(steps, log.findings), traces)
    ambiguity.check_not_places(log, frame, options)
    viewing_rows = np.append(0, np.cumsum(lengths, dtype=np.int64))
    log.findings.viewers = frame["viewer"].gather(viewing_rows[:-1]).n_unique()
    return frame, viewing_rows


def _group_traces(log: Log, usable: Flags) -> tuple[pl.DataFrame, Ints, Ints]:
    """The traces' ids, sorted; the rows of one trace after another; and where each starts."""
    if not usable.any():
        causes = "; ".join(log.findings.messages())
        raise ViewcastError(f"{log.name} has no usable rows: {causes}.")
    # Most logs hold long runs of one trace's rows, and runs are far fewer to group than rows.
    changed = pl.any_horizontal(pl.all().ne_missing(pl.all().shift()))
    new_run = log.ids.select(pl.all().to_physical()).select(changed).to_series().to_numpy()
    new_run[0] = True
    new_run[1:] |= usable[1:] != usable[:-1]
    firsts = np.flatnonzero(new_run).astype(np.int32)
    run_lengths = np.diff(firsts, append=np.int32(len(usable)))
    traces = (
        log.ids[firsts]
        .with_row_index("run")
        .filter(pl.Series(usable[firsts]))
        .group_by(log.ids.columns)
        .agg("run")
        .with_columns(pl.col(log.ids.columns).cast(pl.String), first=pl.col("run").list.first())
        .sort("video", "viewer", "first")
    )
    runs = traces["run"].explode().to_numpy()
    lengths = run_lengths[runs]
    places = np.cumsum(lengths, dtype=np.int32) - lengths
    order = np.repeat(firsts[runs] - places, lengths)
    order += np.arange(len(order), dtype=np.int32)
    run_counts = traces["run"].list.len().to_numpy()
    starts = places[np.cumsum(run_counts) - run_counts].astype(np.int64)
    return traces.select(log.ids.columns), order, starts


def _without_repeats(steps: pl.DataFrame, findings: Findings) -> pl.DataFrame:
    """A replay that moves exactly as an earlier one did is the same rows, given twice."""
    if not findings.replays:
        return steps
    content = pl.struct("time", "u", "v").hash().bitwise_xor().alias("content")
    viewings = steps.group_by("trace", "viewing", maintain_order=True).agg(
        content, moves=pl.col("u").min() < pl.col("u").max()
    )
    repeats = viewings.filter("moves", ~pl.struct("trace", "content").is_first_distinct())
    if repeats.is_empty():
        return steps
    findings.replays -= len(repeats)
    findings.note(f"viewings that the log holds again, row for row, count once: {len(repeats):,}")
    return steps.join(repeats, on=("trace", "viewing"), how="anti", maintain_order="left")


def _name_viewings(steps: pl.DataFrame, traces: pl.DataFrame) -> tuple[pl.DataFrame, Ints]:
    """Number each viewer's viewings from 0, unless the log's own whole numbers still serve.

    Each viewing's length in steps comes with the result.
    """
    runs = steps.group_by("trace", "viewing", maintain_order=True).len()
    viewings = traces[runs["trace"]]
    own = viewings.get_column("viewing", default=pl.Series([None] * len(runs), dtype=pl.String))
    viewings = viewings.with_columns(viewing=own.cast(pl.Int32, strict=False))
    if viewings["viewing"].has_nulls() or viewings.is_duplicated().any():
        counted = pl.int_range(pl.len(), dtype=pl.Int32).over("video", "viewer")
        viewings = viewings.with_columns(viewing=counted)
    lengths = runs["len"].to_numpy()
    each_step = np.repeat(np.arange(len(runs), dtype=np.uint32), lengths)
    return viewings[each_step].hstack(steps.drop("trace", "viewing")), lengths


def _count_steps(times: Floats, starts: Ints) -> tuple[Ints, Ints, Ints]:
    """How often each trace's time goes forward, back, and far back."""
    steps = np.diff(times, prepend=np.nan)
    steps[starts] = 0
    forth, back, far_back = (
        np.add.reduceat(way, starts, dtype=np.int64)
        for way in (steps > 0, steps < 0, steps < -REPLAY_JUMP_S)
    )
    return forth, back, far_back


def _in_order(log: Log, rows: Ints, starts: Ints) -> Ints:
    """Rows as they happened: as written, unless a trace's times keep running backwards."""
    forth, back, far_back = _count_steps(log.times[rows], starts)
    if not back.any():
        return rows
    trace = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(rows)))
    if (newest_first := back > 4 * forth + 1).any():
        position = np.arange(len(rows))
        rows = rows[np.lexsort((np.where(newest_first[trace], -position, position), trace))]
        log.findings.note("rows that ran from newest to oldest were read from the end")
    if "clock" in log.extras and np.isfinite(clock := log.extras["clock"][rows]).all():
        rows = rows[np.lexsort((clock, trace))]
    forth, back, far_back = _count_steps(log.times[rows], starts)
    # A jittery clock also steps back often, but then its few long jumps are real replays.
    replayed = (far_back > 0) & (far_back < 0.05 * back)
    shuffled = ((back > 0.4 * forth) & (back > 1) & ~replayed)[trace]
    if not shuffled.any():
        return rows
    rows = rows[np.lexsort((np.where(shuffled, log.times[rows], 0), trace))]
    directions = _directions(log, log.convention, log.poses, rows[shuffled])
    turns = great_circle_rad(directions[1:], directions[:-1])[np.diff(trace[shuffled]) == 0]
    if np.mean(turns > np.radians(45)) > 0.25:
        raise ambiguous(
            f"{log.findings.locate(int(rows[shuffled].min()))}: this viewer's times are out of "
            "order, and in time order they are not one head's path. Are several viewings mixed?",
            f"{option('columns', {'viewer': 'HEADER'})}, or likewise a viewing or a clock",
        )
    log.findings.note("rows that were not in time order were sorted by time")
    return rows


def _grid_block(log: Log, rows: Ints, starts: Ints, interval_s: float) -> pl.DataFrame:
    rows = _in_order(log, rows, starts)
    times = log.times[rows]
    timeline = resampling.find_timeline(times, starts)
    usual_s = resampling.usual_intervals_s(timeline, interval_s)
    clock = log.extras["clock"][rows] if "clock" in log.extras else None
    pauses = resampling.find_pauses(timeline, usual_s, clock)
    paused, resumed = timeline.rows[pauses - 1], timeline.rows[pauses]
    # Where the pause's own rows were logged, the last of them shows how far the head went.
    waited = np.where(resumed - 1 > paused, resumed - 1, resumed)
    sides = (_directions(log, log.convention, log.poses, rows[side]) for side in (paused, waited))
    moved = great_circle_rad(*sides) > np.radians(_STILL_DEG)
    gaps = resampling.find_gaps(timeline, usual_s)
    grid = resampling.lay_grid(timeline, gaps, pauses[moved])
    trace = np.searchsorted(starts, timeline.viewing_starts, side="right") - 1
    # A viewer who has only just joined may have reached no step, and still needs a forecast.
    if len(missed := np.flatnonzero(np.bincount(trace[grid.viewing], minlength=len(starts)) == 0)):
        newest = np.searchsorted(trace[timeline.viewing], missed, side="right") - 1
        log.findings.note("viewers who reached no 0.2 s step keep their last pose, at the nearest")
        snapped = resampling.snap_to_grid(timeline, newest)
        grid = resampling.lay_grid(snapped, gaps, pauses[moved & ~np.isin(pauses, newest)])

    found = log.findings
    found.rates_hz += (1 / usual_s).tolist()
    found.gaps += int(gaps.sum())
    found.pauses += len(pauses)
    found.replays += len(timeline.viewing_starts) - len(starts)
    if len(timeline.rows) < len(rows):
        skipped = np.delete(np.arange(len(rows)), timeline.rows)
        repeated = np.abs(times[skipped] - times[skipped - 1]) < 1e-6
        found.drop("a repeated time", rows[skipped[repeated]])
        found.drop("a small step back in time", rows[skipped[~repeated]])
    stepless = np.bincount(grid.viewing, minlength=len(usual_s)) == 0
    if stepless.any():
        lost = timeline.rows[stepless[timeline.viewing]]
        found.drop("a viewing too short to reach a 0.2 s step", rows[lost])

    columns = _resample(log, replace(grid, before=rows[grid.before], after=rows[grid.after]))
    between = resampling.leans_ahead(grid, times, usual_s)
    if "between_rows" in log.extras:
        between |= log.extras["between_rows"][rows[grid.before]] > 0
    if between.any():
        columns["between_rows"] = between.astype(np.float32)
    frame = pl.DataFrame(columns, nan_to_null=True).cast(pl.Float32)
    keys = {"trace": trace[grid.viewing], "viewing": grid.viewing, "time": grid.steps / RATE_HZ}
    return pl.DataFrame(keys).hstack(frame)


def _directions(log: Log, convention: Convention, poses: Floats, rows: Ints) -> Directions:
    directions = convention.directions(poses[rows])
    offsets = log.extras.get("yaw_offset")
    return directions if offsets is None else turn(directions, offsets[rows])


def _resample(log: Log, grid: Grid) -> dict[str, Floats]:
    columns = dict(zip("uv", _positions(log, log.convention, log.poses, grid), strict=True))
    if log.gaze is not None and log.gaze_convention is not None:
        columns["gaze_u"], columns["gaze_v"] = _positions(log, log.gaze_convention, log.gaze, grid)
    if "roll" in log.extras:
        with np.errstate(invalid="ignore"):
            rolls = [
                log.convention.roll_deg(log.extras["roll"][r], log.poses[r])
                for r in (grid.before, grid.after)
            ]
    elif log.convention.form == "quaternion":
        rolls = [
            log.convention.quaternion_roll_deg(log.poses[r]) for r in (grid.before, grid.after)
        ]
    else:
        return columns
    return columns | {"roll": wrap_deg(rolls[0] + grid.fraction * wrap_deg(rolls[1] - rolls[0]))}


def _positions(log: Log, convention: Convention, poses: Floats, grid: Grid) -> Floats:
    """u and v at each step; NaN where a pose on either side is missing, as gaze can be."""
    positions = np.full((2, len(grid.steps)), np.nan, np.float32)
    if poses is log.poses:
        wanted = np.ones(len(grid.steps), bool)  # The rows without a head's pose are gone.
    else:
        wanted = convention.valid(poses[grid.before]) & convention.valid(poses[grid.after])
    turned = convention.flip or convention.yaw_offset_deg or "yaw_offset" in log.extras
    if convention.form == "uv" and not turned:
        # Rows that are already in the table's form keep their values to the last bit.
        kept = wanted & (grid.before == grid.after)
        np.copyto(positions, np.clip(poses[grid.before].T, 0, 1), where=kept)
        wanted &= ~kept
    steps = slice(None) if wanted.all() else wanted  # A slice spares several copies.
    sides = (_directions(log, convention, poses, r[steps]) for r in (grid.before, grid.after))
    positions[:, steps] = to_uv(slerp(next(sides), next(sides), grid.fraction[steps]))
    positions[0, positions[0] == 1] = 0
    return positions
