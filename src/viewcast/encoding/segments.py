"""Encoding segments of a video at every rung, from one pass of the decoder."""

import math
from collections.abc import Callable, Iterator, Mapping
from copy import copy
from dataclasses import dataclass
from itertools import groupby, islice

import av

from viewcast.encoding.ladder import Ladder
from viewcast.encoding.regions import MapCarrier
from viewcast.media.conversion import Converter
from viewcast.media.fragments import Fragment, SegmentEncoder
from viewcast.sphere.directions import Ints
from viewcast.traces.clock import RATE_HZ


@dataclass(frozen=True, eq=False)
class EncodedSegment:
    """One segment at every rung of a ladder.

    Attributes:
        number: Its index, from 0.
        fragments: One for each rung.
        originals: If they were kept: for each height, the frames of `measured_frames` as the
            encoder got them, by their place in the segment.
    """

    number: int
    fragments: list[Fragment]
    originals: dict[int, dict[int, av.VideoFrame]]


def measured_frames(ladder: Ladder, segment: int) -> dict[int, int]:
    """For each 0.2 s step of a segment, the place in that segment of the frame that it shows."""
    frames, frames_per_step = ladder.frames_of(segment), ladder.video.frame_rate / RATE_HZ
    steps = range(*(math.ceil(edge / frames_per_step) for edge in (frames.start, frames.stop)))
    return {step: math.floor(step * frames_per_step) - frames.start for step in steps}


def encode_segments(
    ladder: Ladder,
    maps: Mapping[int, Ints | None],
    threads: int = 1,
    keep: Callable[[int], set[int]] = lambda _: set(),
    on_frame: Callable[[], None] = lambda: None,
) -> Iterator[EncodedSegment]:
    """Encode some segments, in order, holding one at a time.

    Args:
        ladder: The video and its settings.
        maps: The quality map of each segment to encode, or None for an ordinary encode.
        threads: Threads for the decoder, the scalers and each encoder.
        keep: Given a segment's number, the places of the frames to keep as `originals`.
        on_frame: Called after each frame. It may raise, to stop the work.
    """
    video = copy(ladder.video)
    video.threads = threads
    scale = _Scaler(ladder, threads)
    for run in consecutive_runs(sorted(maps)):
        first, stop = ladder.frames_of(run[0]).start, ladder.frames_of(run[-1]).stop
        decoded = video.steady_frames(first, stop)
        for number in run:
            frames = ladder.frames_of(number)
            encoders = [
                SegmentEncoder(ladder.stream_format(rung), number, frames.start, threads)
                for rung in ladder.rungs
            ]
            offsets, kept = maps[number], keep(number)
            carriers: dict[int, MapCarrier] = {}
            originals: dict[int, dict[int, av.VideoFrame]] = {h: {} for h in scale.heights}
            for place, source in enumerate(islice(decoded, len(frames))):
                pictures = scale(source)
                for height, picture in pictures.items():
                    if place in kept:
                        originals[height][place] = picture
                    if offsets is not None:
                        if height not in carriers:
                            carriers[height] = MapCarrier(offsets, scale.geometry, picture)
                        pictures[height] = carriers[height].carry(picture)
                for rung, encoder in zip(ladder.rungs, encoders, strict=True):
                    encoder.encode(pictures[rung.height])
                on_frame()
            yield EncodedSegment(number, [encoder.finish() for encoder in encoders], originals)


def consecutive_runs(numbers: list[int]) -> list[list[int]]:
    """Cut rising numbers wherever one is skipped."""
    by_gaps_so_far = groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])
    return [[number for _, number in run] for _, run in by_gaps_so_far]


class _Scaler:
    """Makes a decoded frame's picture at each height of a ladder."""

    def __init__(self, ladder: Ladder, threads: int) -> None:
        self.heights = sorted({rung.height for rung in ladder.rungs}, reverse=True)
        self._top = ladder.converter(self.heights[0], threads)
        self.geometry = self._top.geometry
        # Unwrapping a cube costs more than encoding it, so the lower rungs start from the top one.
        self._from_top = ladder.video.geometry.is_cube
        start = self.geometry if self._from_top else ladder.video.geometry
        self._lower = {
            height: Converter(start, height, self._top.pixel_format, threads=threads)
            for height in self.heights[1:]
        }

    def __call__(self, frame: av.VideoFrame) -> dict[int, av.VideoFrame]:
        top = self._top(frame)
        start = top if self._from_top else frame
        return {self.heights[0]: top} | {h: scale(start) for h, scale in self._lower.items()}
