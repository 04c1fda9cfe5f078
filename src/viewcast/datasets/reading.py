"""Any log, dataset or data frame to `Traces`."""

import logging
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import polars as pl

from viewcast.datasets import layouts
from viewcast.datasets.registry import cached_table, dataset_of
from viewcast.errors import ViewcastError, option
from viewcast.logs.conventions import AmbiguousLogError, check_choice
from viewcast.logs.findings import Findings
from viewcast.logs.gathering import Log, LogPart, NoRowsError, gather_log
from viewcast.logs.gridding import grid_log
from viewcast.logs.log_files import BYTES_PER_ROW, LogFiles
from viewcast.logs.motion_check import check_motion
from viewcast.logs.options import LogOptions
from viewcast.logs.selection import Selection, VideoIndex, Videos, plan_batches, share_of
from viewcast.logs.sources import list_files
from viewcast.logs.table_files import frame_table, scan_table
from viewcast.logs.unnamed_ids import note_alike_videos, note_guessed_ids, refuse_hidden_ids
from viewcast.storage import is_remote
from viewcast.traces.table import Traces

BATCH_ROWS = 2_000_000
"""About as many rows as `read_in_batches` holds at once."""

_logger = logging.getLogger("viewcast")


def read_traces(
    source: Any,
    *,
    direction: str = "head",
    videos: Iterable[str] | None = None,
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
) -> Traces:
    """Check a log and resample it, on the sphere, to the 0.2 s grid of media time.

    Most logs need no option. One that could be read in two ways is refused, and the message names
    the option that settles it. Dropped rows are reported as warnings of the `viewcast` logger.

    Args:
        source: A file, a folder, a glob, an address such as `s3://bucket/logs`, a dataset's name,
            a Polars or pandas frame, or `Traces`.
        direction: "head", or "gaze" to put the recorded gaze in `u, v`.
        videos: The ids of the only videos to read. Other videos' partitions are not opened.
        format: "log", or a public dataset's layout, where the files' names mislead.
        columns: The header of each role that is not found by itself, such as `{"time": "pts"}`.
        ids: Where ids stand in file names, such as `"{viewer}/{video}"`.
        form: The form of direction to read: "yaw-pitch", "uv", "vector" or "quaternion".
        angles: "degrees" or "radians".
        axes: Whose axes the poses use: "viewcast", "openxr", "webxr", "unity", or three.js's
            with their Euler order, "three-xyz" (its default) or "three-yxz".
        flip: Any of "yaw", "pitch" and "roll", to reverse.
        yaw_offset: Degrees to add to every yaw after any flip, or the header of a column of them.
        time_unit: "s", "ms", "us", "ns", "ticks" (100 ns), or for frame numbers a rate such as
            "30fps".
        zero_time: Count time from each viewing's earliest row.
        drop_invalid: Drop rows with a missing or impossible value, instead of stopping.

    Returns:
        The viewings, sorted by video, viewer and time.

    Raises:
        ViewcastError: The log cannot be read, is ambiguous, holds an impossible row, or does not
            move as people's heads do.

    Example:
        >>> log = pl.DataFrame({"video": "hall", "user": "7", "time_ms": [0, 400], "yaw": [0, 36]})
        >>> read_traces(log.with_columns(pitch=0)).frame["u"].round(2).cast(str).to_list()
        ['0.5', '0.55', '0.6']
    """
    options = LogOptions.from_keywords(
        direction=direction,
        videos=videos,
        format=format,
        columns=columns,
        ids=ids,
        form=form,
        angles=angles,
        axes=axes,
        flip=flip,
        yaw_offset=yaw_offset,
        time_unit=time_unit,
        zero_time=zero_time,
        drop_invalid=drop_invalid,
    )
    if isinstance(source, Traces) and options == _AS_IT_IS:
        return source
    try:
        traces, findings = _Reader(source, options).read(Selection(options.videos))
    except AmbiguousLogError as error:
        # Most callers take no such option themselves.
        where = "It is an option of `viewcast import` and of `read_traces`."
        raise AmbiguousLogError(f"{error} {where}") from None
    for message in findings.messages():
        _logger.warning("%s: %s", traces.name, message)
    return traces


def read_with_findings(
    source: Any, *, name: str | None = None, **options: Any
) -> tuple[Traces, Findings]:
    """`read_traces`, with its options, handing back what it found instead of logging it.

    `name` is what messages call a data frame.
    """
    checked = LogOptions.from_keywords(**options)
    return _Reader(source, checked, name).read(Selection(checked.videos))


def read_in_batches(source: Any, **options: Any) -> Iterator[Traces]:
    """`read_traces`, with its options, for a log that may not fit in memory.

    All of one viewer's rows of one video come in the same batch. Parquet is read in this way, and
    so is any log whose paths give the videos. Other logs come as one batch.
    """
    checked = LogOptions.from_keywords(**options)
    if isinstance(source, Traces) and checked == _AS_IT_IS:
        yield source
        return
    reader, reported = _Reader(source, checked), set()
    for selection in reader.batches():
        try:
            traces, findings = reader.read(selection)
        except NoRowsError:
            if selection.shares == 1:
                raise
            continue  # A few very long viewings may all fall in other shares.
        for message in findings.messages():
            if message not in reported:
                _logger.warning("%s: %s", traces.name, message)
                reported.add(message)
        del findings
        yield traces
        del traces


_AS_IT_IS = LogOptions.from_keywords()


class _Reader:
    """A source whose kind is known and whose files are listed, so it can be read in parts."""

    def __init__(self, source: Any, options: LogOptions, name: str | None = None) -> None:
        check_choice(option("format"), options.format, ("log", *layouts.FORMATS))
        self._options = options
        self._layout: layouts.DatasetLayout | None = None
        self._files: LogFiles | None = None
        self._only_part: LogPart | None = None
        if not (isinstance(source, str | os.PathLike) or is_remote(source)):
            self._name = source.name if isinstance(source, Traces) else name or "the data frame"
            table = frame_table(_as_polars(source).lazy(), self._name)
            self._only_part = LogPart(table, "video", "viewer")
        elif dataset := dataset_of(source):
            self._name = str(source)
            self._only_part = LogPart(
                scan_table(cached_table(dataset), bool), self._name, self._name
            )
        else:
            self._name = os.fspath(source) if isinstance(source, os.PathLike) else str(source)
            self._sizes = list_files(self._name)
            if options.format is None:
                self._layout = layouts.recognise(list(self._sizes))
            else:
                self._layout = layouts.FORMATS.get(options.format)
            if self._layout is None:
                self._files = LogFiles(self._name, self._sizes, options)

    def batches(self) -> list[Selection]:
        wanted = self._options.videos
        if self._files is None or sum(self._sizes.values()) < BATCH_ROWS * BYTES_PER_ROW / 2:
            return [Selection(wanted)]
        counts = self._files.rows_by_video() or Counter()
        rows = {video: n for video, n in counts.items() if wanted is None or video in wanted}
        batches = plan_batches(rows, BATCH_ROWS)
        return batches if len(batches) > 1 else [Selection(wanted)]

    def read(self, selection: Selection) -> tuple[Traces, Findings]:
        options, layout, findings = self._options, self._layout, Findings()
        if layout is not None:
            options = layout.options_for_parts(self._name, options)
        videos = selection.videos
        parts = (
            share_of(p, selection, options.columns) for p in self._parts(videos, findings.notes)
        )
        log = gather_log(self._name, parts, options, findings)
        frame, viewing_rows = grid_log(log, options)
        findings.read_as = f"the {layout.name} layout" if layout else _describe(log)
        if not (layout or options.ids):
            refuse_hidden_ids(log)
            note_guessed_ids(log, frame)
        check_motion(log, frame, viewing_rows)
        if options.gaze:
            frame = frame.drop("roll", strict=False).with_columns(gaze_u="u", gaze_v="v")
        traces = Traces(frame, self._name)
        note_alike_videos(traces.videos, findings)
        if absent := sorted(filter(None, set(videos or ()) - set(traces.videos))):
            findings.note(f"videos with no samples: {len(absent):,} (first: {absent[0]!r})")
        return traces, findings

    def _parts(self, videos: Videos | None, notes: list[str]) -> Iterable[LogPart]:
        if self._files is not None:
            notes += self._files.notes
            return self._files.parts(videos)
        if self._layout is not None:
            time_unit = self._options.convention.time_unit
            parts = self._layout.parts(self._name, list(self._sizes), time_unit, notes)
        else:
            parts = filter(None, [self._only_part])
        if videos is None:
            return parts
        return filter(None, (VideoIndex.of(p, self._options.columns).only(videos) for p in parts))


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
