"""A 360° video's pictures, by media time."""

from collections.abc import Iterator
from copy import copy
from fractions import Fraction
from functools import cached_property
from itertools import chain, repeat
from typing import Any, Self

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition

from viewcast.errors import ViewcastError, option
from viewcast.media.colour import ColourTags, Hdr10
from viewcast.media.container import (
    as_fraction,
    open_media,
    read_header,
    read_packets,
    start_s,
)
from viewcast.media.content import Pictures
from viewcast.media.conversion import Converter, bit_depth
from viewcast.media.decoding import (
    ROUNDING_S,
    TimedFrames,
    can_skip,
    deinterlaced,
    first_step_from,
    from_keyframe,
    retreating_from,
    skip_unseen,
)
from viewcast.media.geometry import choose_geometry
from viewcast.media.tags import read_tags
from viewcast.storage import Address, Location, locate
from viewcast.traces.clock import MAX_MEDIA_TIME_S, REPLAY_JUMP_S

MAX_FRAME_RATE = 120

_MOST_STRAY_FRAMES = 8
_NTSC_DENOMINATOR = 1001
_TIMED_FORMATS = ("mov", "matroska", "mpegts")
"""Formats in which every packet has its display time, so that a seek finds the same frames."""


class NoVideoError(ViewcastError):
    """The file opens, but holds no moving picture."""


def moving_streams(container: InputContainer) -> list[av.VideoStream]:
    """A file's video tracks, without its cover art. The first is the one that `Video` reads."""
    return [s for s in container.streams.video if not s.disposition & Disposition.attached_pic]


def _video_stream(path: Location, container: InputContainer) -> av.VideoStream:
    moving = moving_streams(container)
    if not moving:
        raise NoVideoError(
            f"{path} has no video stream. Name a video. Only `analyze` takes a sound field alone, "
            f"with {option('ambisonics', 'ambix')}, fuma or n3d."
        )
    if moving[0].codec_context is None:
        raise ViewcastError(f"{path} has a video codec that FFmpeg cannot decode. Convert it.")
    return moving[0]


def _steady_rate(stream: av.VideoStream) -> Fraction:
    """With uneven timestamps, FFmpeg may guess the rate of the clock, and not of the frames."""
    rates = [as_fraction(rate) for rate in (stream.guessed_rate, stream.average_rate)]
    usable = [rate for rate in rates if 0 < rate <= MAX_FRAME_RATE]
    if usable:
        return usable[0].limit_denominator(_NTSC_DENOMINATOR)
    return Fraction(MAX_FRAME_RATE if any(rates) else 25)


class Video:
    """A 360° video file. It holds nothing open, and can be pickled.

    Args:
        path: The file, or an address such as `s3://bucket/key`, which is read in ranges.
        projection: How the eyes are laid out: "mono", "top-bottom", "side-by-side", or with the
            right eye first, "bottom-top" or "right-left". A surface's name is taken too. By
            default the file's tags or its shape decide.
        surface: "equirectangular", "cubemap" (3 × 2), "eac" or "vr180". It overrides the tags.
        threads: The decoder's threads; 0 takes one for each core.

    Attributes:
        geometry: How the decoded frames hold the sphere and the eyes.
        width, height: One eye's size in pixels, once converted at the source's resolution.
        frame_rate: The steady rate in frames a second, at most 120.
        duration_s: The length that the file states, or 0.
        bit_depth: Bits for each sample of the source.
        colour: The source's colour tags.
        hdr10: The source's static HDR metadata.

    Raises:
        ViewcastError: The file is damaged, its shape is ambiguous, or it cannot be converted.
    """

    def __init__(
        self,
        path: Address,
        projection: str | None = None,
        surface: str | None = None,
        *,
        threads: int = 0,
    ) -> None:
        self.path = locate(path)
        self.threads = threads
        self._picture_converters: dict[int, Converter] = {}
        self._held_frames = 0
        header = read_header(self.path)
        with open_media(self.path) as container:
            stream = _video_stream(self.path, container)
            # The decoders of ProRes, HEVC and VP9 forget tags that only the container has.
            self._container_colour = ColourTags.of(stream.codec_context)
            frame = next(map(self._container_colour.fill_in, container.decode(stream)), None)
            if frame is None:
                raise self._no_picture()
            if frame.rotation:
                raise ViewcastError(
                    f"{path} is tagged to be shown turned by {frame.rotation}°. Re-encode it "
                    "upright, which FFmpeg does by default."
                )
            tags = read_tags(header, stream, frame)
            shape = frame.width / frame.height * (as_fraction(stream.sample_aspect_ratio) or 1)
            self.geometry = choose_geometry(self.path, tags, shape, projection, surface)
            self._read_clock(container, stream, frame)
        self.height = self.geometry.eye_height(frame.width, frame.height)
        self.width = self.height if self.geometry.half_sphere else 2 * self.height
        self.bit_depth = bit_depth(frame.format.name)
        self.colour, self.hdr10 = ColourTags.of(frame), Hdr10.of(frame)
        self._interlaced = bool(frame.interlaced_frame)

    def _read_clock(
        self, container: InputContainer, stream: av.VideoStream, first: av.VideoFrame
    ) -> None:
        self.origin_s = start_s(container)
        """The file's own timestamp at media time 0."""
        # AVI has no display times, and those that FFmpeg makes up may start a frame late.
        if container.format.name == "avi" and first.time is not None:
            self.origin_s = first.time
        self._first_frame_s = 0.0 if first.time is None else first.time - self.origin_s
        self._timed = container.format.name.startswith(_TIMED_FORMATS)
        self.frame_rate = _steady_rate(stream)
        self.duration_s = (container.duration or 0) / av.time_base
        if stream.duration and stream.time_base:
            end_s = ((stream.start_time or 0) + stream.duration) * float(stream.time_base)
            self.duration_s = end_s - start_s(container)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_picture_converters": {}}

    @property
    def projection(self) -> str:
        """The eyes' layout: "mono", "top-bottom" or "side-by-side"."""
        return self.geometry.layout

    @property
    def half_sphere(self) -> bool:
        return self.geometry.half_sphere

    @property
    def is_hdr(self) -> bool:
        return self.colour.is_hdr

    @property
    def expected_steps(self) -> int:
        """How many 0.2 s steps the stated duration holds."""
        return first_step_from(self.duration_s)

    @property
    def frame_count(self) -> int:
        """Exactly how many frames `steady_frames` gives."""
        return self._own_frame_count + self._held_frames

    def held_until(self, end_s: float) -> Self:
        """This video, with `steady_frames` repeating the last picture up to a media time."""
        missing = round(min(end_s, MAX_MEDIA_TIME_S) * self.frame_rate) - self._own_frame_count
        held = copy(self)
        held._held_frames = max(missing, 0)
        return held

    @cached_property
    def _own_frame_count(self) -> int:
        """It is read from the file's end."""
        if not self._timed:
            return max(self._frame_number(time_s) for time_s, _ in self._decode()) + 1
        for seek_s in retreating_from(self.duration_s):
            with open_media(self.path, pictures=False) as container:
                stream = _video_stream(self.path, container)
                self._seek(container, stream, seek_s)
                last_pts, has_keyframe = None, False
                for packet in container.demux(stream):
                    has_keyframe |= packet.is_keyframe
                    if packet.pts is not None and not packet.is_discard:
                        last_pts = packet.pts if last_pts is None else max(last_pts, packet.pts)
                if last_pts is not None and (has_keyframe or not seek_s):
                    last_s = float(last_pts * as_fraction(stream.time_base)) - self.origin_s
                    count = self._frame_number(min(last_s, MAX_MEDIA_TIME_S)) + 1
                    # A cut made without re-encoding leaves a stray picture past the stated end.
                    stated = round(self.duration_s * self.frame_rate)
                    return stated if stated and 0 < count - stated <= _MOST_STRAY_FRAMES else count
        raise self._no_picture()

    def steady_frames(self, first: int = 0, stop: int | None = None) -> Iterator[av.VideoFrame]:
        """Decoded frames at the steady rate, in which frame n is shown at n / `frame_rate`.

        Frames are repeated or dropped to stay in step with media time, and a repeated one is the
        same object. A late start seeks, and gives the frames that a pass from the start would.

        Args:
            first: The number of the first frame.
            stop: The number after the last frame; by default, and at most, `frame_count`.

        Raises:
            ViewcastError: The file is truncated or damaged.
        """
        if not self._held_frames:
            yield from self._own_frames(first, stop)
            return
        stop = self.frame_count if stop is None else min(stop, self.frame_count)
        last = self._own_frame_count - 1
        for number, frame in enumerate(self._own_frames(min(first, last), stop), min(first, last)):
            showings = 1 if number < last else stop - max(first, last)
            yield from repeat(frame, showings)

    def _own_frames(self, first: int, stop: int | None) -> Iterator[av.VideoFrame]:
        """`steady_frames`, up to the file's last picture."""
        if self._timed or stop is not None:
            stop = self._own_frame_count if stop is None else min(stop, self._own_frame_count)
            if first >= stop:
                return
        shown, shown_number, due = None, -1, first
        for time_s, frame in self._decode_from(first):
            number = self._frame_number(time_s)
            while shown is not None and due < number:
                yield shown
                due += 1
                if due == stop:
                    return
            shown, shown_number = frame, max(number, shown_number)
        if shown is None or (stop is not None and shown_number < stop - 1):
            reached_s = float((shown_number + 1) / self.frame_rate)
            raise ViewcastError(
                f"{self.path} has no whole picture after {reached_s:.1f}"
                " s. It is truncated or damaged: copy it again, or re-encode it."
            )
        if due <= shown_number:
            yield shown

    def to_picture(self, frame: av.VideoFrame, rows: int) -> Pictures:
        """The left eye of a decoded frame, as a whole sphere of (rows, 2·rows, 3) RGB."""
        if rows not in self._picture_converters:
            self._picture_converters[rows] = Converter(
                self.geometry,
                rows,
                "rgb24",
                both_eyes=False,
                full_sphere=True,
                scaling="area+full_chroma_int",
            )
        return np.ascontiguousarray(self._picture_converters[rows](frame).to_ndarray(), np.uint8)

    def step_frames(self) -> Iterator[av.VideoFrame]:
        """The frame on screen at media time 0, 0.2, 0.4, ..., whatever the frame rate."""
        shown, done, end_s = None, 0, 0.0
        for time_s, frame in self._decode(steps_only=True):
            if shown is not None:
                due = max(first_step_from(time_s), done)
                yield from repeat(shown, due - done)
                done = due
            shown = frame
            lasts_s = (frame.duration or 0) * as_fraction(frame.time_base) or 1 / self.frame_rate
            end_s = time_s + float(lasts_s)
        if shown is not None:
            yield from repeat(shown, max(first_step_from(end_s), 1) - done)

    def pictures(self, rows: int) -> Iterator[Pictures]:
        """(rows, 2·rows, 3) RGB at 5 Hz, in constant memory."""
        return (self.to_picture(frame, rows) for frame in self.step_frames())

    def picture_at(self, time_s: float, rows: int) -> Pictures:
        """The picture on screen at one media time; past the end, the last one."""
        for seek_s in retreating_from(min(time_s, self.duration_s)):
            shown = None
            for frame_s, frame in self._decode(seek_s):
                if frame_s > time_s + ROUNDING_S and (shown is not None or seek_s > 0):
                    break
                shown = frame
            if shown is not None:
                return self.to_picture(shown, rows)
        raise self._no_picture()

    def picture_near(self, time_s: float, rows: int) -> Pictures:
        """The picture of a keyframe near a media time, which takes one frame's decoding."""
        for seek_s in retreating_from(time_s if self._timed else 0.0):
            for _, frame in self._decode(seek_s):
                return self.to_picture(frame, rows)
        raise self._no_picture()

    def _no_picture(self) -> ViewcastError:
        return ViewcastError(f"{self.path} holds no whole picture. It is truncated or damaged.")

    def _frame_number(self, time_s: float) -> int:
        """Counting from the first frame keeps one that starts between two numbers from jitter."""
        rate = float(self.frame_rate)
        first_number = round(self._first_frame_s * rate)
        return max(first_number + round((time_s - self._first_frame_s) * rate), 0)

    def _seek(self, container: InputContainer, stream: av.VideoStream, time_s: float) -> None:
        if time_s > 0 and stream.time_base:
            container.seek(int((self.origin_s + time_s) / float(stream.time_base)), stream=stream)

    def _decode_from(self, number: int) -> TimedFrames:
        """Frames from a keyframe that is early enough to give the steady frame `number`."""
        # The deinterlacer also looks at the frame before.
        needed = number - 1 if self._interlaced else number
        needed_s = float((needed + Fraction(1, 4)) / self.frame_rate) if needed > 0 else 0.0
        for seek_s in retreating_from(needed_s if self._timed else 0.0):
            frames = self._decode(seek_s)
            landed = next(frames, None)
            if landed and (not seek_s or self._frame_number(landed[0]) <= needed):
                yield landed
                yield from frames
                return

    def _decode(self, seek_s: float = 0, steps_only: bool = False) -> TimedFrames:
        """Progressive frames with their media times, from a keyframe near `seek_s`."""
        with open_media(self.path) as container:
            stream = _video_stream(self.path, container)
            stream.codec_context.thread_type = "AUTO"
            stream.codec_context.thread_count = self.threads
            self._seek(container, stream, seek_s)
            packets = read_packets(self.path, container, stream)
            if seek_s > 0:
                packets = from_keyframe(packets)
            if steps_only and can_skip(container, stream) and not self._interlaced:
                packets = skip_unseen(packets, stream, self.origin_s)
            decoded = chain.from_iterable(map(stream.decode, packets))
            frames = self._checked(map(self._container_colour.fill_in, decoded))
            yield from deinterlaced(frames) if self._interlaced else frames

    def _checked(self, frames: Iterator[av.VideoFrame]) -> TimedFrames:
        interval_s = 1 / float(self.frame_rate)
        last_s = -interval_s
        for frame in frames:
            # A bare stream, outside any container, has no timestamps.
            time_s = last_s + interval_s if frame.time is None else frame.time - self.origin_s
            if frame.is_corrupt or not last_s - REPLAY_JUMP_S < time_s < MAX_MEDIA_TIME_S:
                fault = "a damaged picture" if frame.is_corrupt else f"a jump to {time_s:.1f} s"
                raise ViewcastError(
                    f"{self.path} has {fault} after {max(last_s, 0):.1f} s. Copy it again, "
                    "or re-encode it."
                )
            yield time_s, frame
            last_s = time_s
