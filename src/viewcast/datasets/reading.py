"""Any log, dataset or data frame to `Traces`."""

import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from viewcast.datasets import layouts
from viewcast.datasets.registry import cached_table, dataset_of
from viewcast.errors import ViewcastError
from viewcast.logs.conventions import Convention, check_choice
from viewcast.logs.findings import Findings
from viewcast.logs.gathering import Log, LogOptions, Part, gather_log
from viewcast.logs.gridding import grid_log
from viewcast.logs.sources import list_files, log_parts
from viewcast.logs.table_files import frame_table, scan_table
from viewcast.logs.unnamed_ids import note_guessed_ids, refuse_hidden_ids
from viewcast.traces.table import Traces

_logger = logging.getLogger("viewcast")


def read_traces(source: Any, *, direction: str = "head", **options: Any) -> Traces:
    """Check a log and resample it, on the sphere, to the 0.2 s grid of media time.

    `source` is a file, a folder, a glob, a dataset's name, a Polars or pandas frame, or `Traces`.
    `direction="gaze"` puts the recorded gaze in `u, v`. Dropped rows are reported as warnings of
    the `viewcast` logger. What a log's headers and numbers leave open is settled by:

    - `format`: "log", or a public dataset's layout, where the files' names mislead.
    - `columns`: roles to headers, such as `{"time": "pts"}`.
    - `ids`: where ids stand in file names, such as `"{viewer}/{video}"`.
    - `form`, `angles`, `axes`, `flip`, `time_unit`: as in `Convention`.
    - `yaw_offset`: degrees to add to every yaw, or the header of a column of them.
    - `zero_time`: count time from each viewing's earliest row.
    - `drop_invalid`: drop rows with a missing or impossible value, instead of stopping.
    """
    if isinstance(source, Traces) and direction == "head" and not any(options.values()):
        return source
    traces, findings = read_with_findings(source, direction=direction, **options)
    for message in findings.messages():
        _logger.warning("%s: %s", traces.name, message)
    return traces


def read_with_findings(
    source: Any,
    *,
    direction: str = "head",
    format: str | None = None,
    columns: Mapping[str, str] | None = None,
    ids: str | None = None,
    form: str | None = None,
    angles: str | None = None,
    axes: str | None = None,
    flip: Sequence[str] = (),
    yaw_offset: float | str | None = None,
    time_unit: str | None = None,
    zero_time: bool = False,
    drop_invalid: bool = False,
) -> tuple[Traces, Findings]:
    """`read_traces`, handing back what it found instead of logging it."""
    check_choice("--direction", direction, ("head", "gaze"))
    check_choice("--format", format, ("log", *layouts.FORMATS))
    columns = dict(columns or {})
    try:
        offset_deg = float(yaw_offset or 0)
    except ValueError:
        offset_deg, columns["yaw_offset"] = 0.0, str(yaw_offset)
    convention = Convention(form, angles, axes, flip, offset_deg, time_unit)
    options = LogOptions(convention, columns, direction == "gaze", zero_time, drop_invalid)
    findings = Findings()
    parts: Iterable[Part]
    layout = None
    if not isinstance(source, str | os.PathLike):
        name = source.name if isinstance(source, Traces) else "the data frame"
        parts = [Part(frame_table(_as_polars(source).lazy(), name), "video", "viewer")]
    elif dataset := dataset_of(source):
        name = str(source)
        parts = [Part(scan_table(cached_table(dataset), bool), name, name)]
    else:
        files = list_files(name := os.fspath(source))
        if layout := layouts.recognise(files) if format is None else layouts.FORMATS.get(format):
            if columns or ids or form or angles or axes:
                raise ViewcastError(
                    f"{name} is read as {layout.name}, whose columns and axes are fixed. "
                    "To describe them yourself, add --format log."
                )
            parts = layout.parts(name, files, time_unit, findings.notes)
            options = replace(options, convention=replace(convention, time_unit="s"))
        else:
            parts = log_parts(name, files, ids, list(columns.values()), findings.notes)
    log = gather_log(name, parts, options, findings)
    frame = grid_log(log, options)
    findings.read_as = f"the {layout.name} layout" if layout else _describe(log)
    if not (layout or ids):
        refuse_hidden_ids(log)
        note_guessed_ids(log, frame)
    if options.gaze:
        frame = frame.drop("roll", strict=False).with_columns(gaze_u="u", gaze_v="v")
    return Traces(frame, name), findings


def _as_polars(source: Any) -> pl.DataFrame | pl.LazyFrame:
    if isinstance(source, Traces):
        return source.frame
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        return source
    if type(source).__module__.partition(".")[0] != "pandas" or not hasattr(source, "columns"):
        raise ViewcastError(
            f"Cannot read traces from a {type(source).__name__}. Pass a path or a data frame."
        )
    if any(name is not None and name not in source.columns for name in source.index.names):
        source = source.reset_index()
    if not source.columns.is_unique:
        raise ViewcastError("the data frame has two columns of one name. Rename or remove one.")
    return pl.DataFrame([_from_pandas(values).alias(str(name)) for name, values in source.items()])


def _from_pandas(column: Any) -> pl.Series:
    """Unlike `pl.from_pandas`, this needs no PyArrow and takes ids that mix numbers and text."""
    if column.dtype.kind in "biufmM" and (values := column.to_numpy()).dtype != object:
        return pl.Series(values)
    codes, distinct = column.factorize()
    texts = pl.Series([None, *map(str, distinct)], dtype=pl.String)
    return texts.gather(codes + 1)


def _describe(log: Log) -> str:
    convention, headers = log.convention, log.layouts[0].headers
    meaning = {"yaw-pitch": convention.angles or "degrees", "uv": "frame fractions"}.get(
        convention.form or "", f"a {convention.form} in {convention.axes or 'viewcast'} axes"
    )
    fields = ", ".join(headers[field] for field in convention.fields)
    return f"{fields} as {meaning}, and {headers['time']} in {convention.time_unit or 's'}"
