"""Where a video's earlier viewers looked, as sums that hold no single viewer's path or id."""

import copy
import io
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from viewcast.audience.weighting import WeightedPath, weighted_paths
from viewcast.errors import ViewcastError, check_format_version, option
from viewcast.sphere.directions import Floats, Ints, to_yaw_pitch
from viewcast.sphere.harmonics import ORDERS, Complexes, harmonics, on_ring, yaw_rad
from viewcast.sphere.mixture import Mixture, logistic_pdf
from viewcast.storage import Address, locate, output_file, reaching
from viewcast.traces.clock import RATE_HZ
from viewcast.traces.ids import as_ids, check_spelling
from viewcast.traces.viewing import Viewing

if TYPE_CHECKING:
    from viewcast.traces.table import Traces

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
    """One video's earlier viewers. Its size depends on the video's length alone.

    Args:
        video: The video's id. The audience starts with nobody, to `add` to.

    Attributes:
        viewers: How many viewers were added.
        first_step: The 0.2 s step of media time that the first row of `sums` stands for.
        sums: (steps, 9 bands of pitch, 9 orders k): the viewers' e^(ik·yaw), summed.

    Example:
        >>> from viewcast.synthetic.viewers import generate_traces
        >>> traces = generate_traces(videos=1, viewers=6, seconds=5)
        >>> Audience.from_traces(traces).viewers
        6
    """

    def __init__(self, video: str = "") -> None:
        self.video = video
        self.viewers = 0
        self.first_step = 0
        self.sums: Complexes = np.zeros((0, _BANDS, len(ORDERS)), np.complex64)
        self.revision = Revision()

    def __repr__(self) -> str:
        return f"<Audience of {self.video!r}: {self.viewers} viewers, {len(self.sums) / RATE_HZ} s>"

    @property
    def steps(self) -> range:
        """The 0.2 s steps of media time that `sums` covers."""
        return range(self.first_step, self.first_step + len(self.sums))

    def viewers_per_step(self) -> Ints:
        """How many viewers were watching at each of `steps`."""
        viewers: Ints = np.rint(self.sums[..., 0].real.sum(axis=1)).astype(np.int64)
        return viewers

    @classmethod
    def from_traces(
        cls, traces: Any, video: str | None = None, exclude: Iterable[str] = ()
    ) -> "Audience":
        """Sum the viewers of one video.

        Args:
            traces: Anything that `read_traces` takes.
            video: The video's id. Traces of a single video need none.
            exclude: The ids of viewers to leave out.

        Raises:
            ViewcastError: The traces cannot be read, or lack the video.
        """
        from viewcast.datasets.reading import read_traces  # A forecast needs no reader.

        traces = read_traces(traces)
        if video is None and len(traces.videos) != 1:
            raise ViewcastError(
                f"{traces.name} has {len(traces.videos)} videos. Pass {option('video')}"
            )
        audience = cls(traces.videos[0] if video is None else str(video))
        if left_out := set(as_ids(exclude)):
            check_spelling("exclude", left_out, traces.viewers, traces.name)
        return audience.add(v for v in traces.viewings(audience.video) if v.viewer not in left_out)

    def add(self, viewings: "Traces | Iterable[Viewing]") -> "Audience":
        """Add the viewers of one log or post, in place. Trackers see them at once.

        A viewer's replays share one viewer's weight at each moment. Any two minutes or more in
        which the view stood still are left out, as nobody was wearing the headset.

        Args:
            viewings: Viewings, or `Traces`, of which this video's are taken.

        Returns:
            This audience.

        Raises:
            ViewcastError: The audience would span over 12 hours.
        """
        if not isinstance(viewings, Iterable):
            viewings = viewings.viewings(self.video)
        return self.add_paths(weighted_paths(viewings))

    def add_paths(self, paths: Sequence[WeightedPath]) -> "Audience":
        """`add`, for `paths` whose samples have their weights already."""
        self._accumulate(paths, 1)
        self.viewers += len(paths)
        return self

    def without(self, viewings: Iterable[Viewing], steps: range | None = None) -> "Audience":
        """A copy with some viewers taken out.

        Args:
            viewings: All the viewings that were added for those viewers.
            steps: The only 0.2 s steps that the copy needs, to save time. None keeps all.
        """
        return self.without_paths(weighted_paths(viewings), steps)

    def without_paths(
        self, paths: Sequence[WeightedPath], steps: range | None = None
    ) -> "Audience":
        """`without`, with its `steps`, for `paths` whose samples have their weights already."""
        remaining = copy.copy(self)
        remaining.viewers -= len(paths)
        if steps is not None:
            remaining.first_step = max(steps.start, self.first_step)
            rows = (max(step - self.first_step, 0) for step in (steps.start, steps.stop))
            remaining.sums = self.sums[slice(*rows)]
            cuts = (path.within(steps) for path in paths)
            paths = [cut for cut in cuts if len(cut.steps)]
        remaining.sums = remaining.sums.copy()
        remaining._accumulate(paths, -1)
        # Rounding leaves a faint trace of a viewer where nobody else was.
        remaining.sums[remaining.viewers_per_step() < 1] = 0
        return remaining

    def merge(self, *others: "Audience") -> "Audience":
        """A new audience with this one's viewers and the others'.

        Args:
            *others: Audiences of the same video, such as those of other shards.

        Raises:
            ViewcastError: One is of another video.
        """
        merged = Audience(self.video)
        for part in (self, *others):
            if part.video != self.video:
                raise ViewcastError(f"Cannot merge audiences of {self.video!r} and {part.video!r}.")
            merged.viewers += part.viewers
            if len(part.sums):
                merged._reach(part.steps.start, part.steps.stop)
                start = part.first_step - merged.first_step
                merged.sums[start : start + len(part.sums)] += part.sums
        return merged

    def save(self, path: Address) -> None:
        """Write the sums to a file that other users of the machine cannot read.

        Args:
            path: The file, usually named `.npz`, or an address such as `s3://bucket/key`.
        """
        with output_file(path, private=True) as staged, staged.open("wb") as file:
            np.savez(file, **self.to_arrays())

    @classmethod
    def load(cls, path: Address) -> "Audience":
        """Open what `save` wrote. For a folder of many videos, use `Catalogue`.

        Args:
            path: The file.

        Raises:
            ViewcastError: It is damaged, or a later release wrote it.
        """
        with stored_arrays(path) as arrays:
            return cls.from_arrays(arrays)

    def to_arrays(self) -> dict[str, Any]:
        """What an audience's file holds."""
        header = [FORMAT_VERSION, self.viewers, self.first_step]
        return {"header": header, "video": self.video, "sums": self.sums}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> "Audience":
        """The audience whose `to_arrays` gave these `arrays`."""
        audience = cls(str(arrays["video"]))
        _, audience.viewers, audience.first_step = arrays["header"].tolist()
        audience.sums = arrays["sums"].reshape(-1, _BANDS, len(ORDERS))
        return audience

    def window_sums(self, after: Ints, until: Ints, channels: Ints) -> Complexes:
        """Sum over windows of time, each in constant time. The arguments broadcast.

        Args:
            after: The 0.2 s step just before each window.
            until: Each window's last step.
            channels: Which sum to take: `COUNT`, `PITCH` or `PITCH_SQUARED`.

        Returns:
            (..., 9): a complex sum for each order.
        """
        sums = self.totals_until(until, channels) - self.totals_until(after, channels)
        return sums.astype(np.float32).view(np.complex64)

    def totals_until(self, steps: Ints, channels: Ints) -> Floats:
        """(..., 18): each of `channels` summed up to and with each of `steps`, as real pairs."""
        totals, rows = self._running_totals
        return totals.take(rows.take(steps - (self.first_step - 1), mode="clip") + channels, 0)

    def mixture(self, after: Ints, until: Ints) -> Mixture:
        """Where viewers looked during windows of time; near the equator where none did.

        Args:
            after: The 0.2 s step just before each window.
            until: Each window's last step.
        """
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
        """Equirectangular heat maps of where viewers looked.

        Args:
            first_step: The first map's media time, in steps of 0.2 s.
            steps: How many maps to make, one for each step.
            rows: Each map's height in cells.
            cols: Its width.

        Returns:
            (steps, rows, cols), each peaking at 1, or zero where nobody was watching.
        """
        wanted = np.arange(first_step, first_step + steps) - self.first_step
        held = (wanted >= 0) & (wanted < len(self.sums))
        ring = on_ring(self.sums[wanted[held]], cols, first_deg=-180 + 180 / cols)
        pitches = 90 - (np.arange(rows)[:, None] + 0.5) * 180 / rows
        heat = logistic_pdf(pitches - BAND_PITCHES, np.array(7.0)).astype(np.float32) @ ring
        maps = np.zeros((steps, rows, cols), np.float32)
        maps[held] = np.maximum(heat, 0) / np.maximum(heat.max(axis=(1, 2), keepdims=True), 1e-3)
        return maps

    @property
    def running_totals(self) -> Floats:
        """(steps + 1, 54): the three channels of `totals_until`, from before the first step on."""
        totals, rows = self._running_totals
        return totals.reshape(len(rows), -1)

    @cached_property
    def _running_totals(self) -> tuple[Floats, Ints]:
        """A row for each step and channel, and each step's first row."""
        moments = ((BAND_PITCHES / 90) ** np.arange(3)[:, None]).astype(np.float32)
        totals = np.zeros((len(self.sums) + 1, len(moments), 2 * len(ORDERS)))
        totals[1:] = moments @ self.sums.view(np.float32)
        pairs = totals.view(np.complex128)
        np.cumsum(pairs, axis=0, out=pairs)
        return totals.reshape(-1, totals.shape[-1]), np.arange(len(totals)) * len(moments)

    def _accumulate(self, paths: Sequence[WeightedPath], sign: int) -> None:
        if paths:
            self._reach(min(p.steps[0] for p in paths), max(p.steps[-1] for p in paths) + 1)
        for path in paths:
            steps, terms = _terms(path, sign)
            rows = steps - self.first_step
            unbroken = rows[-1] - rows[0] == len(rows) - 1
            self.sums[slice(rows[0], rows[-1] + 1) if unbroken else rows] += terms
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


@contextmanager
def stored_arrays(path: Address) -> Iterator[Mapping[str, Any]]:
    """Open an audience's file. Each array is read when it is asked for, inside the block."""
    file = locate(path)
    with reaching(file):
        contents = file if isinstance(file, Path) else io.BytesIO(file.read_bytes())
    try:
        with np.load(contents, allow_pickle=False) as arrays:
            check_format_version(path, int(arrays["header"][0]), FORMAT_VERSION)
            yield arrays
    except ViewcastError:
        raise
    except (ValueError, LookupError, EOFError, TypeError, zipfile.BadZipFile):
        raise ViewcastError(f"{path} is damaged, or is no audience. Build it again.") from None


def _terms(path: WeightedPath, sign: int) -> tuple[Ints, Complexes]:
    """One viewer's steps, each once, and what the viewer adds at each."""
    band = np.interp(to_yaw_pitch(path.directions)[1], BAND_PITCHES, np.arange(_BANDS))
    weights = sign if path.weights is None else sign * path.weights
    shares = weights * np.maximum(1 - np.abs(np.arange(_BANDS)[:, None] - band), 0)
    waves = harmonics(yaw_rad(path.directions)).view(np.float32)
    terms: Floats = np.einsum("bn,nk->nbk", shares.astype(np.float32), waves, order="C")
    if path.weights is None:
        return path.steps, terms.view(np.complex64)
    steps, firsts = np.unique(path.steps, return_index=True)
    return steps, np.add.reduceat(terms, firsts).view(np.complex64)
