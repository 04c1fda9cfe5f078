"""What reading a log found: where its rows came from, and which were dropped and why."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from viewcast.logs.table_files import Table
from viewcast.sphere.directions import Ints


@dataclass
class Findings:
    """Rows are numbered from 0 through all of `tables`; `ends` is where each table's rows end."""

    tables: list[Table] = field(default_factory=list)
    ends: list[int] = field(default_factory=list)
    dropped: dict[str, list[Ints]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    """Choices made for the user, and anything else that they should check."""
    odd_motion: str = ""
    """The note, if there is one, that the viewers do not move as people do."""
    read_as: str = ""
    rates_hz: list[float] = field(default_factory=list)
    """Each viewing's usual rate in the source."""
    viewers: int = 0
    gaps: int = 0
    pauses: int = 0
    replays: int = 0

    @property
    def rows_read(self) -> int:
        """How many rows the tables hold."""
        return self.ends[-1]

    def drop(self, reason: str, rows: Ints) -> None:
        """Record that these rows were left out."""
        if len(rows):
            self.dropped.setdefault(reason, []).append(rows)

    def note(self, text: str) -> None:
        """Add a note, unless it is there already."""
        if text not in self.notes:
            self.notes.append(text)

    def table_row(self, row: int) -> tuple[int, int]:
        """The index of the row's table, and the row's number within it."""
        index = int(np.searchsorted(self.ends, row, side="right"))
        return index, int(row) - (self.ends[index - 1] if index else 0)

    def locate(self, row: int) -> str:
        """A row's file and line, for a message."""
        index, within = self.table_row(row)
        return self.tables[index].locate(within)

    def messages(self) -> list[str]:
        """A line for each reason for dropping rows, then the notes."""
        lines = []
        for reason, parts in self.dropped.items():
            count, first = sum(map(len, parts)), self.locate(min(part.min() for part in parts))
            rows = f"{count:,} rows: {reason} (first: " if count > 1 else f"1 row: {reason} ("
            lines.append(f"dropped {rows}{first})")
        return lines + self.notes

    def dropped_rows(self) -> pl.DataFrame:
        """Every dropped row: its `file`, its `line` (or row, where there are no lines) and why."""
        parts = [(reason, part) for reason, parts in self.dropped.items() for part in parts]
        rows = np.concatenate([np.zeros(0, np.int64), *(part for _, part in parts)])
        reasons = np.repeat(np.arange(len(parts)), [len(part) for _, part in parts])
        order = np.argsort(rows)
        index = np.searchsorted(self.ends, rows[order], side="right")
        parts_by_table = np.split(rows[order], rows[order].searchsorted(self.ends[:-1]))
        starts = [0, *self.ends[:-1]]
        lines = [
            table.line_numbers(own - start)
            for table, own, start in zip(self.tables, parts_by_table, starts, strict=True)
        ]
        return pl.DataFrame(
            {
                "file": pl.Series([table.place for table in self.tables]).gather(index),
                "line": np.concatenate(lines),
                "reason": pl.Series([r for r, _ in parts], dtype=pl.String).gather(reasons[order]),
            }
        )
