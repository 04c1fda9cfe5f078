"""Trial encodes of a video, scored by what held-out viewers would have seen."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from viewcast.adaptation.encodes import MAP_GRID
from viewcast.encoding.bits_ratio import RateCurve
from viewcast.encoding.flat_views import FlatView
from viewcast.encoding.ladder import Ladder
from viewcast.encoding.measuring import decoded_at, luma, sphere_errors
from viewcast.encoding.segments import EncodedSegment, encode_segments, measured_frames
from viewcast.encoding.threads import run_in_threads, share_cores
from viewcast.encoding.viewed_quality import ERROR_GRID, psnr_db, view_weights
from viewcast.encoding.vmaf import ViewPair, vmaf_scores
from viewcast.errors import ViewcastError
from viewcast.sphere.directions import Directions, Floats, Ints
from viewcast.sphere.projections import resize
from viewcast.traces.viewing import Viewing

MAX_SEGMENTS = 15
"""A longer video is sampled: a minute of 4 s segments, spread evenly."""

_VMAF_VIEWS = 100
_LEAST_FORWARD = -0.2
"""A viewer of a half sphere who faces further back than this sees next to no picture."""


class Views(NamedTuple):
    """Each held-out viewer's view at each 0.2 s of the trial's segments, segment by segment."""

    viewing: Ints
    viewer: Ints
    step: Ints
    segment: Ints
    """An index into `Trial.segments`."""
    direction: Directions


@dataclass(frozen=True, eq=False)
class TrialEncode:
    """One way of encoding, at every rung.

    Attributes:
        sizes: (segments, rungs) bytes.
        psnr: (rungs, views) in dB.
        vmaf: (rungs, sampled views), or no views if it was not asked for.
        errors: (segments, rungs, rows, cols) mean squared errors on `MAP_GRID`.
    """

    sizes: Ints
    psnr: Floats
    vmaf: Floats
    errors: Floats

    def curve(self, rungs: Sequence[int], by_vmaf: bool = False) -> RateCurve:
        """The total bits and the views' quality at some of the rungs."""
        quality = self.vmaf if by_vmaf else self.psnr
        return RateCurve(8.0 * self.sizes.sum(axis=0)[list(rungs)], quality[list(rungs)])


class _SegmentScores(NamedTuple):
    sizes: list[int]
    psnr: Floats
    vmaf: Floats
    errors: Floats


class Trial:
    """A video, a ladder and held-out viewers, on which ways of encoding are compared.

    Args:
        ladder: The video and the encoder's settings.
        viewings: The held-out viewers' viewings.
        max_segments: The most segments to encode.

    Raises:
        ViewcastError: The viewers watched none of the video.
    """

    def __init__(
        self, ladder: Ladder, viewings: list[Viewing], max_segments: int = MAX_SEGMENTS
    ) -> None:
        self.ladder, self.viewings = ladder, viewings
        self._geometry = ladder.converter(ladder.rungs[0].height).geometry
        self.segments, self.views = _choose_views(ladder, viewings, max_segments)
        count = len(self.views.step)
        self._vmaf_views = np.random.default_rng(0).permutation(count)[:_VMAF_VIEWS]

    @property
    def frames(self) -> int:
        return sum(len(self.ladder.frames_of(segment)) for segment in self.segments)

    @property
    def seconds(self) -> float:
        return float(self.frames / self.ladder.video.frame_rate)

    def encode(
        self,
        maps: Ints | None,
        with_vmaf: bool = False,
        cores: int | None = None,
        on_frames: Callable[[int], None] = lambda _: None,
    ) -> TrialEncode:
        """Encode with (all segments, rows, cols) quality maps, or with None in the ordinary way."""
        share = share_cores(self.ladder, len(self.segments), cores)

        def work(indices: Ints, on_frame: Callable[[], None]) -> list[_SegmentScores]:
            numbers = [self.segments[index] for index in indices]
            chosen = {number: None if maps is None else maps[number] for number in numbers}

            def frames_to_keep(number: int) -> set[int]:
                places = set(measured_frames(self.ladder, number).values())
                return places | {self._neighbour(number, place) for place in places if with_vmaf}

            encoded = encode_segments(self.ladder, chosen, share.threads, frames_to_keep, on_frame)
            return [self._score(segment, with_vmaf) for segment in encoded]

        parts = np.array_split(np.arange(len(self.segments)), share.workers)
        scores = [
            each for part in run_in_threads(work, parts, share.workers, on_frames) for each in part
        ]
        return TrialEncode(
            sizes=np.array([each.sizes for each in scores]),
            psnr=np.concatenate([each.psnr for each in scores], axis=1),
            vmaf=np.concatenate([each.vmaf for each in scores], axis=1),
            errors=np.array([each.errors for each in scores]),
        )

    def psnr_of(self, segment: int, errors: Floats) -> Floats:
        """(rungs, views) for one segment's views, from its (rungs, steps, rows, cols) errors."""
        first_step = min(measured_frames(self.ladder, segment))
        in_segment = self.views.segment == self.segments.index(segment)
        steps, directions = self.views.step[in_segment], self.views.direction[in_segment]
        mean_squares = np.empty((len(errors), len(steps)), np.float32)
        for step in np.unique(steps):
            weights = self._weights(directions[steps == step])
            cells = errors[:, step - first_step].reshape(len(errors), -1)
            mean_squares[:, steps == step] = cells @ weights.T
        return psnr_db(mean_squares)

    def _score(self, segment: EncodedSegment, with_vmaf: bool) -> _SegmentScores:
        places = measured_frames(self.ladder, segment.number)
        in_segment = self.views.segment[self._vmaf_views] == self.segments.index(segment.number)
        sampled = np.sort(self._vmaf_views[in_segment & with_vmaf])
        errors, vmaf = [], []
        flat_views: dict[int, list[FlatView]] = {}
        for rung, fragment in zip(self.ladder.rungs, segment.fragments, strict=True):
            originals = segment.originals[rung.height]
            decoded = decoded_at(fragment, set(places.values()))
            errors.append(
                [sphere_errors(originals[p], decoded[p], self._geometry) for p in places.values()]
            )
            if rung.height not in flat_views:
                directions = self.views.direction[sampled]
                flat_views = {
                    rung.height: [FlatView(d, self._geometry, rung.height) for d in directions]
                }
            pairs = []
            for view, step in zip(flat_views[rung.height], self.views.step[sampled], strict=True):
                place = places[step]
                following = originals[self._neighbour(segment.number, place)]
                frames = (originals[place], following, decoded[place])
                pairs.append(ViewPair(*(self._eight_bits(view.render(luma(f))) for f in frames)))
            vmaf.append(vmaf_scores(pairs))
        by_step = np.array(errors)
        return _SegmentScores(
            sizes=[len(fragment.media) for fragment in segment.fragments],
            psnr=self.psnr_of(segment.number, by_step),
            vmaf=np.array(vmaf),
            errors=resize(by_step.mean(axis=1), *MAP_GRID),
        )

    def _weights(self, directions: Directions) -> Floats:
        """Behind a half sphere there is no picture, and the black counts for nothing."""
        weights = view_weights(directions)
        if self._geometry.half_sphere:
            rows, cols = ERROR_GRID
            weights *= np.tile(np.abs(np.arange(cols) - (cols - 1) / 2) < cols / 4, rows)
            weights /= weights.sum(axis=1, keepdims=True)
        return weights

    def _neighbour(self, segment: int, place: int) -> int:
        """The next frame of the segment or, for its last, the one before."""
        last = len(self.ladder.frames_of(segment)) - 1
        return place + 1 if place < last else max(place - 1, 0)

    def _eight_bits(self, samples: np.ndarray) -> np.ndarray:
        scaled = samples / 2 ** (self.ladder.bit_depth - 8)
        rounded: np.ndarray = np.rint(scaled).clip(0, 255).astype(np.uint8)
        return rounded


def _choose_views(
    ladder: Ladder, viewings: list[Viewing], max_segments: int
) -> tuple[list[int], Views]:
    """Up to `max_segments` of the watched segments, and every view of them."""
    numbers = {viewer: n for n, viewer in enumerate(dict.fromkeys(v.viewer for v in viewings))}
    lengths = [len(viewing.steps) for viewing in viewings]
    viewing = np.repeat(np.arange(len(viewings)), lengths)
    viewer = np.repeat([numbers[each.viewer] for each in viewings], lengths)
    step = np.concatenate([each.steps for each in viewings])
    direction = np.concatenate([each.directions for each in viewings])

    frame = ladder.frames_at(step)
    sees_picture = (frame >= 0) & (frame < ladder.video.frame_count)
    if ladder.video.half_sphere:
        sees_picture &= direction[:, 0] > _LEAST_FORWARD
    segment = frame // ladder.segment_frames
    watched = np.unique(segment[sees_picture])
    if not len(watched):
        raise ViewcastError(
            f"The held-out viewers watched no part of {ladder.video.path}. Check that their time "
            "is media time, and that their yaw of 0 is the picture's centre."
        )
    count = min(len(watched), max_segments)
    chosen = watched[((np.arange(count) + 0.5) * len(watched) / count).astype(np.intp)]

    kept = np.flatnonzero(sees_picture & np.isin(segment, chosen))
    kept = kept[np.argsort(segment[kept], kind="stable")]
    index = chosen.searchsorted(segment[kept])
    return chosen.tolist(), Views(viewing[kept], viewer[kept], step[kept], index, direction[kept])
