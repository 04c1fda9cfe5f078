"""What every tile of a video costs and gives, at each rung and in each segment."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from viewcast.errors import ViewcastError
from viewcast.sphere.directions import Floats, Ints, grid_areas
from viewcast.sphere.viewport import Tiling

MAX_RUNGS = 16
MAX_ENTRIES = 50_000_000
"""Segments × tiles × rungs: nine hours of 1 s segments with 12 × 24 tiles and five rungs."""
MIN_SEGMENT_S, MAX_SEGMENT_S = 0.2, 30.0

_PEAK_SQUARED = 255.0**2
"""Squared errors are counted in steps of 8-bit luma."""

Sizes = Literal["measured", "nominal", "by area"]


class SegmentGrid(Protocol):
    """How a video is cut up in space and time. A `Manifest` is one."""

    @property
    def rows(self) -> int: ...
    @property
    def cols(self) -> int: ...
    @property
    def segment_s(self) -> float: ...
    @property
    def duration_s(self) -> float | None: ...
    @property
    def name(self) -> str: ...


class Upgrades(NamedTuple):
    """Each tile's worthwhile rungs: the upper convex hull of its utility against its bits."""

    rungs: Ints
    """(segments, tiles, rungs), from the cheapest. The best is repeated to fill the row."""
    extra_bits: Floats
    """(segments, tiles, rungs − 1): the cost of each step up."""
    utility_per_bit: Floats
    """The same shape, falling along each row; 0 where there is no further step."""
    gain: Floats
    """(segments, tiles, rungs): each of the manifest's rungs' utility above the cheapest's."""


class UntiledEncode(NamedTuple):
    """Measurements of an ordinary encode of the same video: the whole picture as one stream.

    This is what a service would stream without tiles, so it is the baseline of any saving.
    """

    segment_s: float
    """Its own segment length, which is also the time between its keyframes."""
    bits: Floats
    """(its segments, its rungs), from the lowest rung, with the segments' headers."""
    psnr_db: Floats
    """(its segments, tiles, its rungs): the PSNR of the region that each tile covers."""


@dataclass(frozen=True, eq=False)
class Manifest:
    """A video's tiles, row-major from the top left, at each quality level (rung).

    `load_manifest` reads one from a file, and `from_ladder` makes one up from bitrates.

    Attributes:
        rows: Rows of tiles.
        cols: Columns of tiles.
        segment_s: The length in seconds of each segment but the last.
        bitrates_kbps: The whole sphere's at each rung, rising.
        bits: (segments, tiles, rungs). With no `duration_s`, one segment that stands for all.
        duration_s: The video's length in seconds. None for a ladder, which fits any video.
        psnr_db: Sphere-weighted, in the shape of `bits`, where it was measured.
        sizes: Where `bits` comes from: real files, stated bandwidths, or the tiles' areas.
        name: What errors call it.
        untiled: An ordinary encode of the same video, where one was measured.

    Raises:
        ViewcastError: The tables do not fit the layout, or hold a value that is not above 0.
    """

    rows: int
    cols: int
    segment_s: float
    bitrates_kbps: tuple[float, ...]
    bits: Floats
    duration_s: float | None = None
    psnr_db: Floats | None = None
    sizes: Sizes = "measured"
    name: str = "the manifest"
    untiled: UntiledEncode | None = None

    def __post_init__(self) -> None:
        check_layout(self.name, self.rows, self.cols, self.segment_s, self.bitrates_kbps)
        shape = (self.segments or 1, self.tiles, self.rungs)
        for what, table in (("sizes", self.bits), ("PSNR values", self.psnr_db)):
            if table is not None and table.shape != shape:
                raise ViewcastError(
                    f"{self.name} has {what} of shape {table.shape}, where its segments, tiles "
                    f"and rungs make {shape}."
                )
            if table is not None and not (good := np.isfinite(table) & (table > 0)).all():
                segment, tile, rung = np.argwhere(~good)[0]
                raise ViewcastError(
                    f"{self.name}, segment {segment}, rung {rung}: {what} must be above 0, "
                    f"and one is {table[segment, tile, rung]:g}."
                )
        if self.untiled is not None:
            self.untiled_manifest()

    def __repr__(self) -> str:
        return f"<Manifest {self.name}: {self.describe()}>"

    @classmethod
    def from_ladder(
        cls,
        bitrates_kbps: Sequence[float],
        rows: int = 6,
        cols: int = 12,
        segment_s: float = 1.0,
        name: str = "the ladder",
    ) -> "Manifest":
        """Make a manifest for a video of any length, from its bitrates alone.

        Args:
            bitrates_kbps: The whole sphere's at each rung. Tiles share them by spherical area.
            rows: Rows of tiles.
            cols: Columns of tiles.
            segment_s: Seconds a segment.
            name: What errors call it.

        Example:
            >>> Manifest.from_ladder([1000, 4000], rows=1, cols=2).bits.tolist()
            [[[500000.0, 2000000.0], [500000.0, 2000000.0]]]
        """
        ladder = tuple(sorted(map(float, bitrates_kbps)))
        check_layout(name, rows, cols, segment_s, ladder)
        bits = grid_areas(rows, cols).reshape(1, -1, 1) * np.array(ladder) * 1000 * segment_s
        return cls(rows, cols, segment_s, ladder, bits, sizes="by area", name=name)

    @property
    def tiles(self) -> int:
        """How many tiles there are."""
        return self.rows * self.cols

    @property
    def rungs(self) -> int:
        """How many quality levels there are."""
        return len(self.bitrates_kbps)

    @property
    def segments(self) -> int | None:
        """None for a ladder, which has no end."""
        return None if self.duration_s is None else count_segments(self.duration_s, self.segment_s)

    @property
    def quality_unit(self) -> str:
        """The unit of `quality`: "dB" where PSNR was measured, and otherwise "log bitrate"."""
        return "log bitrate" if self.psnr_db is None else "dB"

    @cached_property
    def quality(self) -> Floats:
        """In the shape of `bits`: the PSNR, or else ln(the rung's bitrate / the lowest's)."""
        if self.psnr_db is not None:
            return self.psnr_db
        ladder = np.array(self.bitrates_kbps)
        return np.tile(np.log(ladder / ladder[0]), (*self.bits.shape[:2], 1))

    @cached_property
    def utility(self) -> Floats:
        """In the shape of `bits`: what adds up over a view's pixels, and allocation maximises.

        A view's PSNR is that of its mean squared error, so one poor tile costs it more than a mean
        of decibels would say. With PSNR, the utility is therefore minus the squared error.
        """
        if self.psnr_db is None:
            return self.quality
        squared_errors: Floats = _PEAK_SQUARED * 10 ** (-self.psnr_db / 10)
        return -squared_errors

    def view_quality(self, mean_utility: Floats) -> Floats:
        """The quality of a view, in `quality_unit`, from the `mean_utility` of its pixels."""
        if self.psnr_db is None:
            return mean_utility
        psnr_db: Floats = 10 * np.log10(_PEAK_SQUARED / np.maximum(-mean_utility, 1e-12))
        return psnr_db

    def quality_per_utility(self, mean_utility: Floats) -> Floats:
        """The slope of `view_quality` at `mean_utility`."""
        if self.psnr_db is None:
            return np.ones_like(mean_utility)
        slope: Floats = 10 / np.log(10) / np.maximum(-mean_utility, 1e-12)
        return slope

    @cached_property
    def rung_quality(self) -> Floats:
        """(rungs,): the mean over the sphere and the video."""
        by_segment = self.view_quality(grid_areas(self.rows, self.cols).ravel() @ self.utility)
        mean: Floats = by_segment.mean(axis=0)
        return mean

    def untiled_manifest(self) -> "Manifest | None":
        """The ordinary encode in the form of a manifest, to be played at one rung everywhere.

        Its tiles only say where on the sphere each PSNR holds. They share its bits equally.
        """
        if self.untiled is None:
            return None
        name = f"{self.name} (untiled)"
        segment_s, bits, psnr_db = self.untiled
        if self.duration_s is None or self.psnr_db is None or bits.ndim != 2:
            raise ViewcastError(
                f"{name} needs a size for each segment and rung, and tiles with measured PSNR."
            )
        tile_bits = np.repeat(bits[:, None] / self.tiles, self.tiles, axis=1)
        ladder = rising_ladder(bits.sum(axis=0) / self.duration_s / 1000)
        return Manifest(
            self.rows, self.cols, segment_s, ladder, tile_bits, self.duration_s, psnr_db, name=name
        )

    def describe(self) -> str:
        """The grid, the segments and the ladder, in one line."""
        return (
            f"{self.rows} × {self.cols} tiles, {self.segment_s:g} s segments, {self.rungs} rungs "
            f"of {self.bitrates_kbps[0] / 1000:.3g} to {self.bitrates_kbps[-1] / 1000:.3g} Mbit/s, "
            f"sizes {self.sizes}"
        )

    def index(self, segment: ArrayLike) -> Ints:
        """Find segments in `bits` and `quality`, where a ladder has one that stands for all.

        Args:
            segment: One or more segments' numbers, from 0.

        Raises:
            ViewcastError: There is no such segment.
        """
        number = np.asarray(segment)
        count = self.segments
        if number.dtype.kind not in "iu" or ((number < 0) | (number >= (count or 2**31))).any():
            held = "from 0 up" if count is None else f"from 0 to {count - 1}"
            raise ViewcastError(f"{self.name} has no such segment. Give a whole number {held}.")
        index: Ints = number * (count is not None)
        return index

    def joined(self, segment_s: float) -> "Manifest":
        """A copy with longer segments, each the sum of several. An encoder would need fewer bits.

        Args:
            segment_s: Their length in seconds.

        Raises:
            ViewcastError: That is no multiple of the present length.
        """
        count = round(segment_s / self.segment_s) if 0 < segment_s <= MAX_SEGMENT_S else 0
        # 30000/1001 frames a second make segments of 1.001 s.
        if not count or abs(count * self.segment_s / segment_s - 1) > 0.01:
            raise ViewcastError(
                f"{self.name} has segments of {self.segment_s:g} s, which cannot be joined into "
                f"{segment_s:g} s. Give a multiple, up to {MAX_SEGMENT_S:g} s."
            )
        if self.duration_s is None:
            return replace(self, segment_s=count * self.segment_s, bits=count * self.bits)
        starts = np.arange(0, len(self.bits), count)
        psnr = self.psnr_db
        if psnr is not None:
            parts = np.diff(starts, append=len(psnr))[:, None, None]
            psnr = self.view_quality(np.add.reduceat(self.utility, starts) / parts)
        bits = np.add.reduceat(self.bits, starts)
        return replace(self, segment_s=count * self.segment_s, bits=bits, psnr_db=psnr)

    @cached_property
    def upgrades(self) -> Upgrades:
        """The steps up that are worth taking, for the allocator."""
        bits, utility = self.bits, self.utility
        cheapest = bits == bits.min(axis=-1, keepdims=True)
        here = np.where(cheapest, utility, -np.inf).argmax(axis=-1, keepdims=True)
        rungs = np.repeat(here, self.rungs, axis=-1)
        extra_bits, slopes = np.zeros((2, *bits.shape[:2], self.rungs - 1))
        for step in range(self.rungs - 1):
            cost = bits - np.take_along_axis(bits, here, -1)
            gain = utility - np.take_along_axis(utility, here, -1)
            slope = np.divide(gain, cost, out=np.zeros(bits.shape), where=(cost > 0) & (gain > 0))
            steepest = slope.max(axis=-1, keepdims=True)
            here = np.where(steepest > 0, slope.argmax(axis=-1, keepdims=True), here)
            rungs[..., step + 1 :] = here
            extra_bits[..., step] = np.take_along_axis(cost, here, -1)[..., 0]
            slopes[..., step] = steepest[..., 0]
        # Rounding must not put a step of a straight stretch ahead of the one before it.
        slopes = np.minimum.accumulate(slopes, axis=-1)
        floor = np.take_along_axis(utility, rungs[..., :1], -1)
        return Upgrades(rungs, extra_bits, slopes, utility - floor)


def rising_ladder(measured_kbps: Floats) -> tuple[float, ...]:
    """Bitrates that rise strictly, although a blank video costs the same at every rung."""
    one_bit_a_rung = 1e-3 * np.arange(len(measured_kbps))
    return tuple((np.maximum.accumulate(measured_kbps) + one_bit_a_rung).round(4).tolist())


def count_segments(duration_s: float, segment_s: float) -> int:
    """How many segments cover a video. A rounding error makes no further one."""
    return max(math.ceil(duration_s / segment_s - 1e-3), 1)


def check_layout(
    name: str, rows: int, cols: int, segment_s: float, bitrates_kbps: Sequence[float]
) -> None:
    """Refuse a grid, a segment length or a ladder that is out of range, naming the manifest."""
    try:
        Tiling(rows, cols, 90)
    except ViewcastError as error:
        raise ViewcastError(f"{name}: {error}") from None
    if not MIN_SEGMENT_S <= segment_s <= MAX_SEGMENT_S:
        raise ViewcastError(
            f"{name} has segments of {segment_s:g} s. Give {MIN_SEGMENT_S} to {MAX_SEGMENT_S:g} s."
        )
    ladder = np.array([0, *bitrates_kbps], float)
    if not (2 <= len(ladder) <= MAX_RUNGS + 1 and ladder[-1] < 1e8 and (np.diff(ladder) > 0).all()):
        raise ViewcastError(
            f"{name} needs 1 to {MAX_RUNGS} different bitrates in kbit/s, rising from above 0."
        )
