"""Ids that a log lacks, keeps under a header that is not known, or spells in two ways."""

from itertools import pairwise

import polars as pl

from viewcast.errors import option
from viewcast.logs.columns import Layout
from viewcast.logs.conventions import ambiguous, one_of
from viewcast.logs.findings import Findings
from viewcast.logs.gathering import Log
from viewcast.logs.table_files import Table, reading_errors
from viewcast.traces.clock import REPLAY_JUMP_S
from viewcast.traces.ids import loosely

_IDS = ("video", "viewer")
_FEWEST_ROWS = 20
"""Of a trace, on average. A column that parts the rows more finely is no id."""


def note_guessed_ids(log: Log, frame: pl.DataFrame) -> None:
    """Show the ids that were taken from the names of files and folders."""
    for key in _IDS:
        if any(key not in layout.headers for layout in log.layouts):
            ids = frame[key].unique(maintain_order=True)
            shown = ", ".join(map(repr, ids[:3])) + (", ..." if len(ids) > 3 else "")
            log.findings.notes.append(
                f"no {key} column, so the {key} ids are {shown} "
                f"(see {option('ids')} and {option('columns')})"
            )


def note_alike_videos(videos: list[str], findings: Findings) -> None:
    """Ids are exact, so one that was typed in two ways gives two videos."""
    first_spellings: dict[str, str] = {}
    for video in videos:
        if (first := first_spellings.setdefault(loosely(video), video)) != video:
            findings.note(f"{first!r} and {video!r} are read as two videos, as ids are exact")
            return


def refuse_hidden_ids(log: Log) -> None:
    """Seeming replays or repeats may be other videos or viewers, named in an unused column."""
    found = log.findings
    if not (found.replays or found.dropped):
        return
    spans = pairwise([0, *found.ends])
    for table, layout, (start, end) in zip(found.tables, log.layouts, spans, strict=True):
        missing = [key for key in _IDS if key not in layout.headers]
        if not missing or "viewing" in layout.headers:
            continue
        rows = log.ids[start:end].with_columns(time=log.times[start:end])
        with reading_errors(table.place):
            header = _column_that_parts(table, layout, rows)
        if header is not None:
            raise ambiguous(
                f"{table.place} has no {' or '.join(missing)} column, and holds the same times "
                f"again for each value of {header!r}. What does that column hold?",
                one_of("columns", *({role: header} for role in (*missing, "viewing"))),
            )


def _column_that_parts(table: Table, layout: Layout, rows: pl.DataFrame) -> str | None:
    """An unused column which, taken as an id, clears up most restarts or most repeated times."""
    unused = [
        header
        for header, dtype in table.rows.collect_schema().items()
        if header not in layout.headers.values() and "#" not in header and not dtype.is_nested()
    ]
    if not unused:
        return None
    traces, restarts, repeats = _clashes(rows)
    interleaved = repeats > len(rows) / 3
    for header in unused if restarts or interleaved else ():
        values = table.rows.select(header).collect(engine="streaming").to_series()
        parts, restarts_left, repeats_left = _clashes(rows.with_columns(unused=values))
        if restarts and parts <= traces + restarts and restarts_left <= restarts / 2:
            return header
        if interleaved and parts * _FEWEST_ROWS <= len(rows) and repeats_left <= repeats / 20:
            return header
    return None


def _clashes(rows: pl.DataFrame) -> tuple[int, int, int]:
    """Traces, restarts and repeated times, with every column but `time` taken as an id."""
    step = pl.col("time").diff()
    by_trace = (
        rows.filter(pl.col("time").is_finite())
        .group_by(pl.exclude("time"))
        .agg(restarts=(step < -REPLAY_JUMP_S).sum(), repeats=(step == 0).sum())
    )
    return len(by_trace), int(by_trace["restarts"].sum()), int(by_trace["repeats"].sum())
