"""Refuse a log that is ambiguous, and rows that are impossible."""

from itertools import chain

import numpy as np
import polars as pl

from viewcast.errors import ViewcastError
from viewcast.logs.columns import fields_like_a_place
from viewcast.logs.conventions import how_to_pass
from viewcast.logs.gathering import Log, LogOptions
from viewcast.logs.resampling import MAX_INTERVAL_S, Flags
from viewcast.logs.table_files import OVERFLOWING, normalize_header
from viewcast.sphere.directions import Floats, Ints, normalize
from viewcast.traces.clock import MAX_MEDIA_TIME_S, REPLAY_JUMP_S
from viewcast.traces.table import KEYS

_SAMPLE_ROWS = 100_000
_ROWS_TO_JUDGE_PITCH = 100
_LONG_VIEWING_S = 2 * 3600
_SHORTEST_INTERVAL_S = 5e-5
_LATEST_USUAL_S = 4 * 3600
_STEPS_TO_JUDGE_PLACE = 10
_STANDING_SHARE = 1e-4
"""Of the frame: 0.04°, or some kilometres."""
_BLOCK_ROWS = 1 << 18


def _sample(values: Floats) -> Floats:
    return values[:: max(1, len(values) // _SAMPLE_ROWS)]


def _could_be_radians(poses: Floats) -> bool:
    sizes = np.abs(_sample(poses))
    sizes = sizes[np.isfinite(sizes).all(axis=-1)]
    if not sizes.any():
        return False
    # A stray row must not settle it, and nor must a yaw that counts whole turns.
    yaw, pitch = np.quantile(sizes, 0.99, axis=0, method="higher")
    within_a_turn = yaw < 2 * np.pi + 0.01
    level = 0 < pitch < np.pi / 2 + 0.01 and len(sizes) >= _ROWS_TO_JUDGE_PITCH
    return bool((within_a_turn and pitch < np.pi + 0.01) or (level and yaw < 10 * np.pi))


def check_units(log: Log, options: LogOptions) -> None:
    """Stop where the numbers would be as plausible under another convention."""
    convention = log.convention
    for poses, meaning in ((log.poses, convention), (log.gaze, log.gaze_convention)):
        in_doubt = meaning and meaning.form == "yaw-pitch" and meaning.angles is None
        if in_doubt and poses is not None and _could_be_radians(poses):
            raise ViewcastError(
                f"{log.name}: yaw and pitch are so small that they could be radians. Put the unit "
                "in their headers (yaw_deg, yaw_rad), or pass --angles degrees or --angles radians "
                "to `viewcast import`."
            )
    if convention.form == "vector":
        sample = _sample(log.poses)
        _check_vectors(log, sample[convention.valid(sample)], options)
    times = _sample(log.times)
    times = times[np.isfinite(times)]
    if options.zero_time or not len(times):
        return
    if np.quantile(times, 0.25) > MAX_MEDIA_TIME_S:
        raise ViewcastError(
            f"{log.name}: times such as {times[len(times) // 2]:.6g} s are not media time. Is the "
            "clock in milliseconds, or since the epoch? "
            + how_to_pass("--time-unit ms, or --zero-time to count from each viewing's start")
        )
    in_doubt = log.layouts[0].time_is_typed and options.convention.time_unit is None
    if in_doubt and np.median(times) > _LATEST_USUAL_S:
        raise ViewcastError(
            f"{log.name}: its times are about {np.median(times) / 3600:.1f} hours into the video. "
            "Are they the time of day? "
            + how_to_pass("--zero-time to count from each viewing's start, or else --time-unit s")
        )


def check_not_places(log: Log, frame: pl.DataFrame, options: LogOptions) -> None:
    """Stop if a longitude or latitude stands still, as a viewer's place on Earth does."""
    layout = log.layouts[0]
    fields = [field for field in fields_like_a_place(layout) if field not in options.columns]
    if options.convention.form or not fields:
        return
    angles = pl.col({"yaw": "u", "pitch": "v"}[field] for field in fields)
    stands = pl.all_horizontal(angles.max() - angles.min() < _STANDING_SHARE)
    viewings = frame.head(_SAMPLE_ROWS).group_by(KEYS).agg(pl.len(), stands=stands)
    judged = viewings.filter(pl.col("len") >= _STEPS_TO_JUDGE_PLACE)["stands"].to_numpy()
    if len(judged) and judged.mean() > 0.9:
        raise ViewcastError(
            f"{log.name}: nobody moves in {' and '.join(layout.headers[f] for f in fields)}, so "
            "that may be where viewers are, not where they look. "
            + how_to_pass("--form with the form of the head's direction, or --column yaw=HEADER")
        )


def _check_vectors(log: Log, vectors: Floats, options: LogOptions) -> None:
    if not len(vectors):
        return
    length = float(np.median(np.linalg.norm(vectors, axis=-1)))
    if options.convention.form is None and abs(length - 1) > 0.02:
        raise ViewcastError(
            f"{log.name}: x, y, z have length {length:.3g}, so they may be a position. If they "
            f"are a direction: {how_to_pass('--form vector')}"
        )
    _, across, upward = np.mean(normalize(vectors) ** 2, axis=0)
    if options.convention.axes is None and upward > max(0.25, 2 * across):
        raise ViewcastError(
            f"{log.name}: if z is up, these viewers look mostly at the poles. Is y up? "
            + how_to_pass("--axes openxr, --axes unity or --axes viewcast")
        )


def usual_interval_s(log: Log, order: Ints, trace_starts: Ints) -> float:
    """The log's usual interval, from its first rows. Stop if it is too long to be in seconds."""
    rows = order[:_SAMPLE_ROWS]
    lengths = np.diff(trace_starts[trace_starts < len(rows)], append=len(rows))
    trace = np.repeat(np.arange(len(lengths)), lengths)
    times = log.times[rows]
    same_trace, intervals = np.diff(trace) == 0, np.diff(times)
    if np.mean(intervals[same_trace] < 0 if same_trace.any() else 0) > 0.25:
        intervals = np.diff(times[np.lexsort((times, trace))])
    intervals = intervals[same_trace & (intervals > 0)]
    usual = float(np.quantile(intervals, 0.5, method="lower")) if len(intervals) else 0.2
    if usual < _SHORTEST_INTERVAL_S:
        raise ViewcastError(
            f"{log.name}: samples are usually {usual:.2g} s apart, which no tracker reaches. "
            "Are the times in days, as in a spreadsheet? Give seconds, or check --time-unit."
        )
    # An eye tracker's milliseconds look like a 1 Hz log, but for lasting hours.
    for_hours = usual > 0.8 and usual * np.median(lengths) > _LONG_VIEWING_S
    if usual <= MAX_INTERVAL_S + 1e-6 and not (for_hours and log.convention.time_unit is None):
        return usual
    if log.convention.time_unit is None:
        cure = "Is the clock in milliseconds? " + how_to_pass("--time-unit ms, us, ns or s")
    else:
        cure = f"viewcast needs one at least every {MAX_INTERVAL_S:g} s. Check --time-unit."
    raise ViewcastError(f"{log.name}: samples are usually {usual:.4g} s apart. {cure}")


def usable_rows(log: Log, options: LogOptions) -> Flags:
    """The rows with ids, a time and a direction. The others are dropped or refused."""
    usable = np.isfinite(log.times)
    for start in range(0, len(usable), _BLOCK_ROWS):
        block = slice(start, start + _BLOCK_ROWS)
        usable[block] &= log.convention.valid(log.poses[block])
    if "yaw_offset" in log.extras:
        usable &= np.isfinite(log.extras["yaw_offset"])
    named = log.ids["video"].is_not_null() & log.ids["viewer"].is_not_null()
    usable &= (named & ~log.faults["beyond"]).to_numpy()
    unwanted = np.concatenate([np.zeros(0, int), *chain(*log.findings.dropped.values())])
    bad = np.setdiff1d(np.flatnonzero(~usable), unwanted, assume_unique=True)
    usable[unwanted] = False
    empty = log.faults["empty"].gather(bad).to_numpy()
    log.findings.drop("blank", bad[empty])
    bad = bad[~empty]
    if options.gaze:
        # Eye trackers lose the gaze at every blink, so that is no fault of the log's.
        blink = np.isnan(log.poses[bad]).any(axis=-1) & np.isfinite(log.times[bad])
        log.findings.drop("no gaze", bad[blink])
        bad = bad[~blink]
    bounds = np.searchsorted(bad, log.findings.ends[:-1])
    for rows in filter(len, np.split(bad, bounds)):
        _settle_bad_rows(log, rows, options)
    return usable


def _settle_bad_rows(log: Log, rows: Ints, options: LogOptions) -> None:
    """Look again at the cells of one table's bad rows: some are not data at all."""
    index, first = log.findings.table_row(int(rows[0]))
    headers = log.layouts[index].headers
    cells = (
        log.findings.tables[index]
        .rows.slice(first, int(rows[-1] - rows[0]) + 1)
        .select(pl.col(h).cast(pl.String).str.strip_chars().alias(r) for r, h in headers.items())
        .filter(pl.int_range(pl.len()).is_in(pl.Series(rows - rows[0]).implode()))
        .collect()
        .fill_null("")
    )
    blank = cells.select(pl.all_horizontal(pl.all() == "")).to_series().to_numpy()
    wordy = cells["time"].filter(cells["time"].str.contains(r"^[^\d-]")).unique()
    titles = [text for text in wordy if normalize_header(text) == headers["time"]]
    header = cells["time"].is_in(titles).to_numpy()
    log.findings.drop("blank", rows[blank])
    log.findings.drop("the header again", rows[header])
    invalid = np.flatnonzero(~(blank | header))
    if len(invalid):
        cause = _explain(log, int(rows[invalid[0]]), cells.row(int(invalid[0]), named=True))
        _refuse_or_drop(log, rows[invalid], "a missing or impossible value", cause, options)


def _explain(log: Log, row: int, cells: dict[str, str]) -> str:
    if log.faults["beyond"][row]:
        return OVERFLOWING
    numbers = {
        "time": log.times[row],
        **dict(zip(log.convention.fields, log.poses[row], strict=True)),
    }
    if "yaw_offset" in log.extras:
        numbers["yaw_offset"] = log.extras["yaw_offset"][row]
    for role in ("video", "viewer", *numbers):
        if cells.get(role) == "":
            return f"{role} is blank. Fill it in, or import with --drop-invalid."
        if not np.isfinite(numbers.get(role, 0)):
            return (
                f"{role} is {cells[role][:40]!r}, not a finite number. "
                "Correct it, or import with --drop-invalid."
            )
    return log.convention.explain(log.poses[row])


def _refuse_or_drop(log: Log, rows: Ints, reason: str, cause: str, options: LogOptions) -> None:
    if not options.drop_invalid:
        raise ViewcastError(f"{log.findings.locate(int(rows[0]))}: {cause}")
    log.findings.drop(reason, rows)


def drop_stray_times(log: Log, usable: Flags, options: LogOptions) -> None:
    """Take rows whose time is no media time out of `usable`, or refuse them."""
    stray = np.flatnonzero(usable & ((log.times < -REPLAY_JUMP_S) | (log.times > MAX_MEDIA_TIME_S)))
    if len(stray):
        limits = f"outside 0..{MAX_MEDIA_TIME_S / 3600:g} hours"
        cure = "Correct it, check --time-unit, or import with --drop-invalid."
        cause = f"time {log.times[stray[0]]:g} s is {limits}. {cure}"
        _refuse_or_drop(log, stray, f"a time {limits}", cause, options)
        usable[stray] = False
