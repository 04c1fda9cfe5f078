"""The one form that every log and dataset is read into."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from viewcast.sphere.directions import Floats, from_uv
from viewcast.traces.clock import RATE_HZ
from viewcast.traces.ids import as_ids, unknown_video
from viewcast.traces.viewing import Viewing

KEYS = ("video", "viewer", "viewing")


class Traces:
    """Directions on the 0.2 s grid of media time. `read_traces` makes one from any source.

    `frame` has `video, viewer` (text), `viewing` (an integer), `time, u, v`, and `gaze_u, gaze_v`
    and `roll` (degrees) where they were recorded. It is sorted by the first four. A slow log's also
    has `between_rows`, which is 1 at the steps that lie between its rows.
    """

    def __init__(self, frame: pl.DataFrame, name: str = "traces") -> None:
        """Wrap a frame that is already checked and on the grid. `name` is used in messages."""
        if "viewing" not in frame.columns:
            frame = frame.with_columns(viewing=pl.lit(0, pl.Int32))
        frame = frame.select(*KEYS, pl.exclude(KEYS))
        self.frame = frame.rechunk() if _in_order(frame) else frame.sort(*KEYS, "time")
        self.name = name

    def __len__(self) -> int:
        return self.frame.height

    def __repr__(self) -> str:
        return f"<Traces {self.name}: {len(self.videos)} videos, {len(self.viewers)} viewers>"

    @cached_property
    def _rows_by_video(self) -> dict[str, tuple[int, int]]:
        runs = self.frame["video"].rle().struct.unnest()
        starts = runs["len"].cum_sum() - runs["len"]
        return dict(zip(runs["value"], zip(starts, runs["len"], strict=True), strict=True))

    @property
    def videos(self) -> list[str]:
        return list(self._rows_by_video)

    @cached_property
    def viewers(self) -> list[str]:
        return self.frame["viewer"].unique().sort().to_list()

    def select(
        self, videos: Iterable[str] | None = None, viewers: Iterable[str] | None = None
    ) -> "Traces":
        """Only these videos and viewers; None keeps all."""
        wanted = {"video": videos, "viewer": viewers}
        kept = [pl.col(key).is_in(as_ids(ids)) for key, ids in wanted.items() if ids is not None]
        return Traces(self.frame.filter(kept), self.name) if kept else self

    def viewings(self, video: str) -> list[Viewing]:
        """The video's viewings, by viewer."""
        if video not in self._rows_by_video:
            raise unknown_video(self.name, video, self.videos)
        rows = self.frame.slice(*self._rows_by_video[video])

        def column(name: str) -> Floats:
            return rows[name].cast(pl.Float64).to_numpy()

        steps = np.rint(column("time") * RATE_HZ).astype(np.int64)
        directions = from_uv(column("u"), column("v"))
        gaze = from_uv(column("gaze_u"), column("gaze_v")) if "gaze_u" in rows.columns else None
        roll = column("roll") if "roll" in rows.columns else None
        between = column("between_rows") > 0 if "between_rows" in rows.columns else None
        viewings, start = [], 0
        for viewer, number, count in rows.group_by(KEYS[1:], maintain_order=True).len().rows():
            span = slice(start, start := start + count)
            extras: list[Any] = [None if t is None else t[span] for t in (gaze, roll, between)]
            viewings.append(Viewing(video, viewer, number, steps[span], directions[span], *extras))
        return viewings


def _in_order(frame: pl.DataFrame) -> bool:
    """Most frames come sorted, and this takes a fraction of the time that sorting would."""
    begins = pl.any_horizontal(pl.col(KEYS).ne_missing(pl.col(KEYS).shift()))
    turns = frame.select(*KEYS, "time").filter(begins | (pl.col("time").diff() < 0)).select(KEYS)
    return turns.equals(turns.unique().sort(KEYS))
