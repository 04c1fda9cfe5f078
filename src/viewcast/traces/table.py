"""The one form that every log and dataset is read into."""

from collections.abc import Iterable
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from viewcast.sphere.directions import Floats, from_uv
from viewcast.traces.clock import RATE_HZ
from viewcast.traces.ids import as_ids, unknown_video
from viewcast.traces.viewing import Viewing

KEYS = ("video", "viewer", "viewing")
_NUMBERS = ("viewing", "time", "u", "v", "gaze_u", "gaze_v", "roll", "between_rows")


class Traces:
    """Directions on the 0.2 s grid of media time. `read_traces` makes one from any source.

    Args:
        frame: Rows that are already checked and on the grid.
        name: What messages call them.

    Attributes:
        frame: Has `video, viewer` (text), `viewing` (an integer), `time` (seconds) and `u, v`
            (fractions of the frame, from its top left), sorted by the first four. It also has
            `gaze_u, gaze_v` and `roll` (degrees) where they were recorded. A slow log's has
            `between_rows`, which is 1 at the steps that lie between its rows.

    Example:
        >>> from viewcast.synthetic.viewers import generate_traces
        >>> traces = generate_traces(videos=2, viewers=3, seconds=5)
        >>> traces.select(videos=traces.videos[:1]).viewers
        ['viewer-000', 'viewer-001', 'viewer-002']
    """

    def __init__(self, frame: pl.DataFrame, name: str = "traces") -> None:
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

    @cached_property
    def _numbers(self) -> dict[str, np.ndarray]:
        """Mostly views of the frame's memory. They are far quicker to slice than the frame."""
        return {
            name: self.frame[name].to_numpy() for name in _NUMBERS if name in self.frame.columns
        }

    @property
    def videos(self) -> list[str]:
        """The videos' ids, sorted."""
        return list(self._rows_by_video)

    @cached_property
    def viewers(self) -> list[str]:
        """The viewers' ids, sorted."""
        return self.frame["viewer"].unique().sort().to_list()

    def select(
        self, videos: Iterable[str] | None = None, viewers: Iterable[str] | None = None
    ) -> "Traces":
        """The traces of only some videos and viewers.

        Args:
            videos: The ids of the videos to keep. None keeps all.
            viewers: The ids of the viewers to keep. None keeps all.
        """
        wanted = {"video": videos, "viewer": viewers}
        kept = [pl.col(key).is_in(as_ids(ids)) for key, ids in wanted.items() if ids is not None]
        return Traces(self.frame.filter(kept), self.name) if kept else self

    def viewings(self, video: str) -> list[Viewing]:
        """One video's viewings, as arrays, in order of viewer.

        Args:
            video: The video's id.

        Raises:
            ViewcastError: The traces lack it.
        """
        if video not in self._rows_by_video:
            raise unknown_video(self.name, video, self.videos)
        first, count = self._rows_by_video[video]
        rows = {name: values[first : first + count] for name, values in self._numbers.items()}

        def column(name: str) -> Floats:
            return rows[name].astype(np.float64)

        steps = np.rint(column("time") * RATE_HZ).astype(np.int64)
        directions = from_uv(column("u"), column("v"))
        gaze = from_uv(column("gaze_u"), column("gaze_v")) if "gaze_u" in rows else None
        roll = column("roll") if "roll" in rows else None
        between = column("between_rows") > 0 if "between_rows" in rows else None
        viewers, numbers = self.frame["viewer"].slice(first, count), rows["viewing"]
        next_viewer = (viewers.slice(1) != viewers.slice(0, count - 1)).to_numpy()
        starts = np.flatnonzero(next_viewer | (numbers[1:] != numbers[:-1])) + 1
        viewings = []
        for start, stop in pairwise([0, *starts.tolist(), count]):
            span, viewer, number = slice(start, stop), viewers[start], int(numbers[start])
            extras: list[Any] = [None if t is None else t[span] for t in (gaze, roll, between)]
            viewings.append(Viewing(video, viewer, number, steps[span], directions[span], *extras))
        return viewings


def _in_order(frame: pl.DataFrame) -> bool:
    """Most frames come sorted, and this takes a fraction of the time that sorting would."""
    begins = pl.any_horizontal(pl.col(KEYS).ne_missing(pl.col(KEYS).shift()))
    turns = frame.select(*KEYS, "time").filter(begins | (pl.col("time").diff() < 0)).select(KEYS)
    return turns.equals(turns.unique().sort(KEYS))
