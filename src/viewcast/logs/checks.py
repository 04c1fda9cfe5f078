"""Refuse or drop the rows of a log that are impossible."""

from itertools import chain

import numpy as np
import polars as pl

from viewcast.errors import ViewcastError, option
from viewcast.logs.gathering import Log
from viewcast.logs.options import LogOptions
from viewcast.logs.resampling import Flags
from viewcast.logs.table_files import OVERFLOWING, normalize_header
from viewcast.sphere.directions import Ints
from viewcast.traces.clock import MAX_MEDIA_TIME_S, REPLAY_JUMP_S

_BLOCK_ROWS = 1 << 18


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
    or_drop = f"or import with {option('drop_invalid', True)}."
    for role in ("video", "viewer", *numbers):
        if cells.get(role) == "":
            return f"{role} is blank. Fill it in, {or_drop}"
        if not np.isfinite(numbers.get(role, 0)):
            return f"{role} is {cells[role][:40]!r}, not a finite number. Correct it, {or_drop}"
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
        or_drop = f"or import with {option('drop_invalid', True)}"
        cure = f"Correct it, check {option('time_unit')}, {or_drop}."
        cause = f"time {log.times[stray[0]]:g} s is {limits}. {cure}"
        _refuse_or_drop(log, stray, f"a time {limits}", cause, options)
        usable[stray] = False
