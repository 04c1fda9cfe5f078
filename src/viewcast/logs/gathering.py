"""A log's tables gathered into arrays, each column in its role."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import polars as pl

from viewcast.errors import ViewcastError, option
from viewcast.logs.columns import Layout, find_layout
from viewcast.logs.conventions import FORMS, AmbiguousLogError, Convention
from viewcast.logs.findings import Findings
from viewcast.logs.options import LogOptions
from viewcast.logs.table_files import Table, as_text, clean_ids, overflowing, reading_errors
from viewcast.sphere.directions import Floats
from viewcast.traces.table import KEYS

MAX_ROWS = 500_000_000

_TABLES_AT_ONCE = 256
_EXTRAS = ("clock", "roll", "yaw_offset", "between_rows")
_CLOCK_TEXT = r"^\s*(?:(\d+):)?(\d+):(\d+(?:[.,]\d+)?)\s*$"


class NoRowsError(ViewcastError):
    """A log, or the share of it that was asked for, is empty."""


@dataclass(frozen=True)
class LogPart:
    """One table of a log, with the ids that its rows take if it has no such columns."""

    table: Table
    video: str
    viewer: str
    unwanted: tuple[str, int] = ("", 0)
    """Why some rows at the top are to be dropped, and how many."""


@dataclass
class Log:
    """Every row of a log in the order written, not yet checked. Times are in seconds."""

    name: str
    ids: pl.DataFrame
    times: Floats
    poses: Floats
    convention: Convention
    gaze: Floats | None
    gaze_convention: Convention | None
    extras: dict[str, Floats]
    """Any of `clock`, `roll`, `yaw_offset` and `between_rows`."""
    faults: pl.DataFrame
    """Flags: `empty` rows, and rows with cells `beyond` the header's."""
    layouts: list[Layout]
    findings: Findings


def _seconds_if_typed(table: Table, header: str, dtype: pl.DataType) -> pl.Expr | None:
    """Dates, durations and text such as `01:02.5` carry their own unit; plain numbers do not."""
    column = pl.col(header)
    if dtype == pl.String:
        examples = table.examples(header)
        if not any(re.search(r"\d:\d", cell) for cell in examples):
            return None
        if any(re.search(_CLOCK_TEXT, cell) for cell in examples):
            parts = column.str.replace(",", ".").str.extract_groups(_CLOCK_TEXT).struct
            hours, minutes, seconds = (parts[index].cast(pl.Float64) for index in range(3))
            return hours.fill_null(0) * 3600 + minutes * 60 + seconds
        column = column.str.strip_chars().str.to_datetime(time_zone="UTC", strict=False)
        try:
            pl.DataFrame({header: [cell for cell in examples if cell.strip()]}).select(column)
        except pl.exceptions.ComputeError:
            return None
        return column.dt.epoch("us") / 1e6
    if dtype == pl.Datetime:
        return column.dt.epoch("us") / 1e6
    if dtype == pl.Duration:
        return column.dt.total_microseconds() / 1e6
    return column.cast(pl.Int64) / 1e9 if dtype == pl.Time else None


def _select_roles(part: LogPart, options: LogOptions) -> tuple[pl.LazyFrame, Layout]:
    table = part.table
    schema = table.rows.collect_schema()
    if not schema:
        raise ViewcastError(f"{table.place} has no rows.")
    form = options.convention.form
    layout = find_layout(table.place, schema.names(), options.columns, form, options.gaze)
    roles = {"video": pl.lit(part.video), "viewer": pl.lit(part.viewer)}
    for role, header in layout.headers.items():
        if role in KEYS:
            roles[role] = as_text(header, schema[header])
        elif role in ("time", "clock"):
            typed = _seconds_if_typed(table, header, schema[header])
            roles[role] = table.number(header, schema[header]) if typed is None else typed
            if role == "time" and typed is not None:
                layout = replace(layout, time_unit="s", time_is_typed=True)
        else:
            roles[role] = table.number(header, schema[header]).cast(pl.Float32)
    # Short codes in place of text keep a long log small, and make grouping it quick.
    roles |= {key: roles[key].cast(pl.Categorical) for key in KEYS if key in roles}
    roles["empty"] = pl.all_horizontal(pl.col(h).is_null() for h in layout.headers.values())
    roles["beyond"] = overflowing(schema)
    return table.rows.select(**roles), layout


def _collect(plans: list[pl.LazyFrame], parts: list[LogPart]) -> list[pl.DataFrame]:
    try:
        return pl.collect_all(plans, engine="streaming")
    except pl.exceptions.PolarsError:
        # Read them singly, to name the one at fault.
        for plan, part in zip(plans, parts, strict=True):
            with reading_errors(part.table.place):
                plan.collect(engine="streaming")
        raise


def _shared_convention(layouts: list[Layout], tables: list[Table], given: Convention) -> Convention:
    def meaning(layout: Layout) -> tuple[str | None, ...]:
        return layout.form, given.angles or layout.angles, given.time_unit or layout.time_unit

    gaze_forms = {layout.gaze_form for layout in layouts} - {None}
    for layout, table in zip(layouts, tables, strict=True):
        other_gaze = layout.gaze_form and gaze_forms != {layout.gaze_form}
        if other_gaze or meaning(layout) != meaning(layouts[0]):
            raise ViewcastError(
                f"{table.place} and {tables[0].place} differ in their units or their form of "
                "direction. Import them separately."
            )
    form, angles, time_unit = meaning(layouts[0])
    try:
        return replace(given, form=form, angles=angles, time_unit=time_unit)
    except AmbiguousLogError as error:
        raise AmbiguousLogError(f"{tables[0].place}: {error}") from None


def _tidy_ids(ids: pl.Series, from_spreadsheet: bool) -> pl.Series:
    """Clean each distinct id once, instead of each row's."""
    written = ids.unique().drop_nulls().cast(pl.String)
    tidy = written.to_frame().select(clean_ids(pl.first(), from_spreadsheet)).to_series()
    if tidy.equals(written):
        return ids
    return ids.replace_strict(written, tidy, return_dtype=pl.Categorical)


def _check_length(name: str, rows: int) -> None:
    if rows > MAX_ROWS:
        raise ViewcastError(f"{name} has over {MAX_ROWS:,} rows. Import it in parts.")


def gather_log(name: str, parts: Iterable[LogPart], options: LogOptions, findings: Findings) -> Log:
    """Read the columns that have roles from all of a log's parts, and record them in `findings`."""
    frames: list[pl.DataFrame] = []
    layouts: list[Layout] = []
    remaining, count = iter(parts), 0
    while batch := list(islice(remaining, _TABLES_AT_ONCE)):
        plans = []
        for part in batch:
            with reading_errors(part.table.place):
                plan, layout = _select_roles(part, options)
            plans.append(plan.head(MAX_ROWS + 1))
            layouts.append(layout)
            findings.tables.append(part.table)
        # What the headers alone can settle or refuse should not wait for the rows.
        convention = _shared_convention(layouts, findings.tables, options.convention)
        _check_length(name, count + sum(part.table.known_rows for part in batch))
        frames += _collect(plans, batch)
        for part, frame in zip(batch, frames[-len(batch) :], strict=True):
            findings.drop(part.unwanted[0], count + np.arange(part.unwanted[1]))
            findings.ends.append(count := count + frame.height)
        _check_length(name, count)
    if count == 0:
        of_videos = "" if options.videos is None else " of the videos that were named"
        raise NoRowsError(f"{name} has no rows{of_videos}.")
    rows = pl.concat(frames, how="diagonal")
    del frames

    def take(columns: Iterable[str]) -> Floats:
        # Each column is let go as it is copied, so that the log is never in memory twice.
        taken = pl.DataFrame([rows.drop_in_place(column) for column in columns])
        return taken.to_numpy(writable=True)

    gaze_form = next((layout.gaze_form for layout in layouts if layout.gaze_form), None)
    if gaze_form == "quaternion" and convention.axes is None:
        gaze_form = None
        findings.notes.append(f"the gaze was left out: its quaternions need {option('axes')}")
    times = take(["time"])[:, 0]
    escaped = any(table.from_spreadsheet for table in findings.tables)
    return Log(
        name,
        pl.DataFrame([_tidy_ids(rows[key], escaped) for key in KEYS if key in rows.columns]),
        times if convention.time_unit in (None, "s") else convention.seconds(times),
        take(convention.fields),
        convention,
        take(f"gaze_{name}" for name in FORMS[gaze_form]) if gaze_form else None,
        replace(convention, form=gaze_form) if gaze_form else None,
        {n: np.ravel(take([n])) for n in _EXTRAS if n in rows.columns},
        rows.select("empty", "beyond"),
        layouts,
        findings,
    )
