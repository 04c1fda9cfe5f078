"""Where a video's earlier viewers looked, as sums that hold no single viewer's path or id."""

import copy
import zipfile
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np

from viewcast.datasets.reading import read_traces
from viewcast.errors import ViewcastError
from viewcast.files import StrPath, atomic_file
from viewcast.sphere.directions import Floats, Ints, to_yaw_pitch
from viewcast.sphere.harmonics import ORDERS, Complexes, harmonics, on_ring, yaw_rad
from viewcast.sphere.mixture import Mixture, logistic_pdf
from viewcast.traces.clock import RATE_HZ
from viewcast.traces.ids import as_ids, check_spelling
from viewcast.traces.table import Traces
from viewcast.traces.viewing import Viewing

FORMAT_VERSION = 1
MAX_SPAN_STEPS = 12 * 3600 * RATE_HZ

BAND_PITCHES = np.array([-90.0, -60, -35, -15, 0, 15, 35, 60, 90])
"""A sample is shared between the two nearest of these pitches."""
_BANDS = len(BAND_PITCHES)

COUNT, PITCH, PITCH_SQUARED = range(3)
"""Channels of `window_sums`, with pitch in right angles."""

_RING = 24
_PRIOR_PITCH_SPREAD = 10.0


class Revision:
    """Stands for one state of an audience, for caches to hold weakly."""


class Audience:
    """One video's earlier viewers. Its size depends on the video's length alone."""

    def __init__(self, video: str = "") -> None:
        """An audience of nobody, to `add` to."""
        self.video = video
        self.viewers = 0
        self.first_step = 0
        self.sums: Complexes = np.zeros((0, _BANDS, len(ORDERS)), np.complex64)
        self.revision = Revision()

    def __repr__(self) -> str:
        return f"<Audience of {self.video!r}: {self.viewers} viewers, {len(self.sums) / RATE_HZ} s>"

    @classmethod
    def from_traces(
        cls, traces: Any, video: str | None = None, exclude: Iterable[str] = ()
    ) -> "Audience":
        """Sum the viewers of `video`, less those in `exclude`. One-video tables need no id.

        `traces` is anything that `read_traces` takes.
        """
        traces = read_traces(traces)
        if video is None and len(traces.videos) != 1:
            raise ViewcastError(f"{traces.name} has {len(traces.videos)} videos. Pass video=...")
        audience = cls(traces.videos[0] if video is None else str(video))
        if left_out := set(as_ids(exclude)):
            check_spelling("exclude", left_out, traces.viewers, traces.name)
        return audience.add(v for v in traces.viewings(audience.video) if v.viewer not in left_out)

    def add(self, viewings: Traces | Iterable[Viewing]) -> "Audience":
        """Add viewings, or a table's viewings of this video. Trackers see them at once."""
        if isinstance(viewings, Traces):
            viewings = viewings.viewings(self.video)
        self._accumulate(joining := list(viewings), 1)
        self.viewers += len(joining)
        return self

    def without(self, viewings: Iterable[Viewing], steps: range | None = None) -> "Audience":
        """A copy less these viewings, which must have been added. It may keep only some `steps`."""
        remaining, leaving = copy.copy(self), list(viewings)
        remaining.viewers -= len(leaving)
        if steps is not None:
            remaining.first_step = max(steps.start, self.first_step)
            rows = (max(step - self.first_step, 0) for step in (steps.start, steps.stop))
            remaining.sums = self.sums[slice(*rows)]
            cuts = (v.cut(slice(*v.steps.searchsorted([steps.start, steps.stop]))) for v in leaving)
            leaving = [viewing for viewing in cuts if len(viewing.steps)]
        remaining.sums = remaining.sums.copy()
        remaining._accumulate(leaving, -1)
        # Rounding leaves a faint trace of a viewer where nobody else was.
        remaining.sums[remaining.sums[..., 0].real.sum(axis=1) < 0.5] = 0
        return remaining

    def merge(self, *others: "Audience") -> "Audience":
        """A new audience holding this one's viewers and the others', such as another shard's."""
        merged = Audience(self.video)
        for part in (self, *others):
            if part.video != self.video:
                raise ViewcastError(f"Cannot merge audiences of {self.video!r} and {part.video!r}.")
            merged.viewers += part.viewers
            if len(part.sums):
                merged._reach(part.first_step, part.first_step + len(part.sums))
                start = part.first_step - merged.first_step
                merged.sums[start : start + len(part.sums)] += part.sums
        return merged

    def save(self, path: StrPath) -> None:
        with atomic_file(path) as staged, staged.open("wb") as file:
            header = [FORMAT_VERSION, self.viewers, self.first_step]
            np.savez(file, header=header, video=self.video, sums=self.sums)

    @classmethod
    def load(cls, path: StrPath) -> "Audience":
        """Open what `save` wrote. For a folder of many videos, use `Catalogue`."""
        try:
            with np.load(path, allow_pickle=False) as stored:
                version, *header = stored["header"].tolist()
                if version == FORMAT_VERSION:
                    audience = cls(str(stored["video"]))
                    audience.viewers, audience.first_step = header
                    audience.sums = stored["sums"].reshape(-1, _BANDS, len(ORDERS))
                    return audience
        except (ValueError, KeyError, EOFError, TypeError, zipfile.BadZipFile):
            raise ViewcastError(f"{path} is damaged, or is no audience. Build it again.") from None
        raise ViewcastError(f"{path} has the newer format {version}. Upgrade viewcast to open it.")

    def window_sums(self, after: Ints, until: Ints, channels: Ints) -> Complexes:
        """(..., 9): each channel summed over the steps in (after, until], in constant time."""
        sums = self.totals_until(until, channels) - self.totals_until(after, channels)
        return sums.astype(np.float32).view(np.complex64)

    def totals_until(self, steps: Ints, channels: Ints) -> Floats:
        """(..., 18): each channel summed up to and with each step, as pairs of doubles."""
        totals, rows = self._running_totals
        return totals.take(rows.take(steps - (self.first_step - 1), mode="clip") + channels, 0)

    def mixture(self, after: Ints, until: Ints) -> Mixture:
        """Where viewers looked during each (after, until]; near the equator where none did."""
        channels = np.array([COUNT, PITCH, PITCH_SQUARED])
        ring = on_ring(self.window_sums(after[..., None], until[..., None], channels), _RING)
        # One imagined viewer, who looks anywhere, keeps a thin audience from seeming certain.
        prior = np.maximum(until - after, 1)[..., None]
        count = np.maximum(ring[..., COUNT, :], 0) + prior
        pitch = 90 * ring[..., PITCH, :] / count
        prior_square = prior * (_PRIOR_PITCH_SPREAD * np.pi) ** 2 / 3
        variance = (90**2 * ring[..., PITCH_SQUARED, :] + prior_square) / count - pitch**2
        return Mixture(
            weight=count / count.sum(axis=-1, keepdims=True),
            yaw=np.broadcast_to(np.arange(_RING) * 360 / _RING, count.shape),
            pitch=pitch,
            yaw_spread=np.full(count.shape, 3.0),
            pitch_spread=np.sqrt(3 * np.maximum(variance, 25)) / np.pi,
        )

    def maps(self, first_step: int, steps: int, rows: int, cols: int) -> Floats:
        """(steps, rows, cols) heat maps, each peaking at 1; zero where nobody was watching."""
        wanted = np.arange(first_step, first_step + steps) - self.first_step
        held = (wanted >= 0) & (wanted < len(self.sums))
        ring = on_ring(self.sums[wanted[held]], cols, first_deg=-180 + 180 / cols)
        pitches = 90 - (np.arange(rows)[:, None] + 0.5) * 180 / rows
        heat = logistic_pdf(pitches - BAND_PITCHES, np.array(7.0)).astype(np.float32) @ ring
        maps = np.zeros((steps, rows, cols), np.float32)
        maps[held] = np.maximum(heat, 0) / np.maximum(heat.max(axis=(1, 2), keepdims=True), 1e-3)
        return maps

    @cached_property
    def _running_totals(self) -> tuple[Floats, Ints]:
        """A row for each step and channel, and each step's first row."""
        moments = ((BAND_PITCHES / 90) ** np.arange(3)[:, None]).astype(np.float32)
        totals = np.zeros((len(self.sums) + 1, len(moments), 2 * len(ORDERS)))
        totals[1:] = moments @ self.sums.view(np.float32)
        pairs = totals.view(np.complex128)
        np.cumsum(pairs, axis=0, out=pairs)
        return totals.reshape(-1, totals.shape[-1]), np.arange(len(totals)) * len(moments)

    def _accumulate(self, viewings: list[Viewing], sign: int) -> None:
        if viewings:
            self._reach(min(v.steps[0] for v in viewings), max(v.steps[-1] for v in viewings) + 1)
        for viewing in viewings:
            rows = viewing.steps - self.first_step
            unbroken = rows[-1] - rows[0] == len(rows) - 1
            self.sums[slice(rows[0], rows[-1] + 1) if unbroken else rows] += _terms(viewing, sign)
        self.revision = Revision()
        self.__dict__.pop("_running_totals", None)

    def _reach(self, start: int, stop: int) -> None:
        """Grow to hold the steps from `start` to before `stop`."""
        first = self.first_step if len(self.sums) else start
        last = first + len(self.sums)
        start, stop = min(start, first), max(stop, last)
        if stop - start > MAX_SPAN_STEPS:
            raise ViewcastError(
                f"The viewings of {self.video!r} span {(stop - start) / RATE_HZ / 3600:.1f} hours, "
                "over the limit of 12. Is their time the video's own?"
            )
        if stop - start > len(self.sums):
            self.sums = np.pad(self.sums, ((first - start, stop - last), (0, 0), (0, 0)))
            self.first_step = int(start)


def _terms(viewing: Viewing, sign: int) -> Complexes:
    """What one viewing adds at each of its steps."""
    band = np.interp(to_yaw_pitch(viewing.directions)[1], BAND_PITCHES, np.arange(_BANDS))
    shares = sign * np.maximum(1 - np.abs(np.arange(_BANDS)[:, None] - band), 0)
    waves = harmonics(yaw_rad(viewing.directions)).view(np.float32)
    terms: Floats = np.einsum("bn,nk->nbk", shares.astype(np.float32), waves, order="C")
    return terms.view(np.complex64)
