"""Reading only some of a log's rows: those of some videos, or of a share of their viewers."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, replace
from math import ceil
from typing import NamedTuple

import polars as pl

from viewcast.logs.columns import assign_roles
from viewcast.logs.gathering import LogPart
from viewcast.logs.table_files import as_text, clean_ids, reading_errors

Videos = Set[str | None]
"""Ids of videos. None stands for the rows that have no such id."""


class Selection(NamedTuple):
    """The rows of some `videos`, or of all for None, whose viewers are in one of `shares`."""

    videos: Videos | None
    share: int = 0
    shares: int = 1


def plan_batches(rows_by_video: Mapping[str | None, int], batch_rows: int) -> list[Selection]:
    """Part a log into batches of about `batch_rows`, each with all of its viewers' rows."""
    groups: list[set[str | None]] = []
    large: list[Selection] = []
    room = 0
    # Neighbouring ids go together, as sorted files keep them in the same row groups.
    for video in sorted(rows_by_video, key=lambda video: video or ""):
        rows = rows_by_video[video]
        if rows > batch_rows and video is not None:
            shares = ceil(rows / batch_rows)
            large += [Selection({video}, share, shares) for share in range(shares)]
            continue
        # Rows with no video are refused or dropped like any bad row, so they need company.
        if not groups or (rows > room and groups[-1] != {None}):
            groups.append(set())
            room = batch_rows
        groups[-1].add(video)
        room -= rows
    return [*map(Selection, groups), *large]


def share_of(part: LogPart, selection: Selection, columns: Mapping[str, str]) -> LogPart:
    """The part with only the rows of the selection's share of the viewers."""
    if selection.shares == 1:
        return part
    table = part.table
    schema = table.rows.collect_schema()
    header = assign_roles(table.place, schema.names(), columns).get("viewer")
    viewer = pl.lit(part.viewer) if header is None else as_text(header, schema[header])
    hashed = clean_ids(viewer, table.from_spreadsheet).hash()
    return replace(part, table=table.where(hashed % selection.shares == selection.share))


@dataclass(frozen=True)
class VideoIndex:
    """The videos in one part of a log. `counts` has each `video`, as `written`, and its `rows`."""

    part: LogPart
    header: str | None
    counts: pl.DataFrame

    @classmethod
    def of(cls, part: LogPart, columns: Mapping[str, str]) -> "VideoIndex":
        """Read the part's video column, and no other."""
        table = part.table
        with reading_errors(table.place):
            schema = table.rows.collect_schema()
            header = assign_roles(table.place, schema.names(), columns).get("video")
            if header is None:
                return cls(
                    part, None, pl.DataFrame({"video": part.video, "rows": table.known_rows})
                )
            counts = table.rows.group_by(written=header).len("rows")
            video = clean_ids(as_text("written", schema[header]), table.from_spreadsheet)
            return cls(part, header, counts.with_columns(video=video).collect(engine="streaming"))

    def only(self, videos: Videos) -> LogPart | None:
        """The part with just the rows of these videos, or None if it has none."""
        named = pl.Series(list(videos), dtype=pl.String).implode()
        kept = self.counts.filter(pl.col("video").is_in(named, nulls_equal=True))
        if kept.is_empty():
            return None
        if self.header is None or kept.height == self.counts.height:
            return self.part
        table, written = self.part.table, kept["written"]
        wanted = pl.col(self.header).is_in(written.implode(), nulls_equal=written.has_nulls())
        return replace(self.part, table=table.where(wanted))
