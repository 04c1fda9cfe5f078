"""What to encode: a video's rungs, segments and codec, checked before any work starts."""

import logging
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from typing import Self

import av
import numpy as np
from av.stream import Disposition

from viewcast.errors import ViewcastError, check_choice, option
from viewcast.media.container import open_media
from viewcast.media.conversion import Converter
from viewcast.media.fragments import CODECS, StreamFormat
from viewcast.media.sound_tracks import as_long_as_its_sound
from viewcast.media.video import Video, moving_streams
from viewcast.sphere.directions import Ints
from viewcast.traces.clock import RATE_HZ

logger = logging.getLogger(__name__)

PRESETS = (
    *("ultrafast", "superfast", "veryfast", "faster", "fast"),
    *("medium", "slow", "slower", "veryslow", "placebo"),
)
MAX_RUNGS = 16
MIN_HEIGHT, MAX_HEIGHT = 32, 8192
MIN_SEGMENT_S, MAX_SEGMENT_S = 0.5, 30.0

MIN_CRF, MAX_CRF = 1, 51
_MIN_KBPS, _MAX_KBPS = 20, 1_000_000
_DEFAULT_STEPS = ((1, 23), (3 / 4, 25), (1 / 2, 27), (1 / 3, 29))
"""Each default rung's share of the top height, and its CRF. Each has about half the bits."""
_LOWEST_DEFAULT_HEIGHT = 240
_HEVC_CRF_SHIFT = 3
"""x265 reaches x264's quality at a CRF that is about this much higher."""
_MOST_PLAYABLE_PIXELS = {"h264": 4096 * 2304, "hevc": 8192 * 4320}
"""The largest frames that common hardware decodes."""
_ADAPTIVE_QUANTISATION = {"h264": "1", "hevc": "2"}
"""Each encoder's usual mode. The fastest presets switch it off, and would then ignore the map."""
# Each segment starts with a full buffer, so the rate and the buffer share the cap between them.
_RATE_SHARE_OF_CAP, _BUFFER_SHARE_OF_CAP = 0.8, 0.22
_KEEP_PICTURES_AND_SOUND = 'ffmpeg -i IN -map 0:v:0 -map "0:a?" -c copy -strict unofficial OUT'
"""Without `-strict unofficial`, FFmpeg leaves the spherical tags out."""


@dataclass(frozen=True)
class Rung:
    """One quality level of a stream.

    Args:
        height: One eye's rows of pixels, an even number.
        crf: The encoder's rate factor, from 1 to 51. Lower is better and larger.
        max_kbps: A cap on any segment's bit rate, in kbit/s.

    Raises:
        ViewcastError: A value is out of range.

    >>> Rung.parse("1080:23:8000")
    Rung(height=1080, crf=23.0, max_kbps=8000)
    """

    height: int
    crf: float
    max_kbps: int | None = None

    def __post_init__(self) -> None:
        if not MIN_HEIGHT <= self.height <= MAX_HEIGHT or self.height % 2:
            raise ViewcastError(
                f"A rung's height is {self.height}. Give an even number of rows, from "
                f"{MIN_HEIGHT} to {MAX_HEIGHT}."
            )
        if not MIN_CRF <= self.crf <= MAX_CRF:
            raise ViewcastError(
                f"A rung's CRF is {self.crf:g}. Give {MIN_CRF} to {MAX_CRF}; 23 is usual."
            )
        if self.max_kbps is not None and not _MIN_KBPS <= self.max_kbps <= _MAX_KBPS:
            raise ViewcastError(
                f"A rung's cap is {self.max_kbps}. Give kbit/s, from {_MIN_KBPS} to {_MAX_KBPS:,}."
            )

    @classmethod
    def parse(cls, given: "RungLike") -> "Rung":
        """Read `given`, which is "HEIGHT:CRF[:MAX_KBPS]", a tuple of those numbers, or a rung."""
        if isinstance(given, Rung):
            return given
        text = given if isinstance(given, str) else ":".join(str(v) for v in given if v is not None)
        parts = re.fullmatch(r"(\d{1,9})p?:(\d{1,9}(?:\.\d{1,2})?)(?::(\d{1,12})k?)?", text.strip())
        if parts is None:
            raise ViewcastError(
                f"The rung {given!r} is not HEIGHT:CRF or HEIGHT:CRF:MAX_KBPS, as in 1080:23:8000."
            )
        return cls(int(parts[1]), float(parts[2]), int(parts[3]) if parts[3] else None)

    @property
    def name(self) -> str:
        """Unique within a ladder, and safe in an address."""
        return f"{self.height}-crf{self.crf:g}" + (f"-max{self.max_kbps}" if self.max_kbps else "")


RungLike = Rung | str | tuple[float | None, ...]


@dataclass(frozen=True)
class Ladder:
    """A video, and how it is cut and encoded. `Ladder.checked` makes one."""

    video: Video
    rungs: tuple[Rung, ...]
    segment_frames: int
    codec: str
    preset: str

    @classmethod
    def checked(
        cls,
        video: Video,
        rungs: Iterable[RungLike] | None = None,
        segment_s: float = 4.0,
        codec: str = "h264",
        preset: str = "veryfast",
    ) -> Self:
        """Check a user's settings against a video. The arguments are those of `encode`."""
        check_settings(segment_s, codec, preset)
        chosen = tuple(map(Rung.parse, rungs or ())) or default_rungs(video, codec)
        _check_rungs(video, chosen)
        _check_tracks_are_kept(video)
        _check_colour_is_kept(video, codec)
        segment_frames = max(round(segment_s * video.frame_rate), 1)
        return cls(as_long_as_its_sound(video), chosen, segment_frames, codec, preset)

    @property
    def segment_s(self) -> Fraction:
        """A whole number of frames: 4.004 s at 29.97 frames a second."""
        return self.segment_frames / self.video.frame_rate

    @property
    def duration_s(self) -> Fraction:
        return self.video.frame_count / self.video.frame_rate

    @property
    def segments(self) -> int:
        return math.ceil(self.video.frame_count / self.segment_frames)

    @property
    def bit_depth(self) -> int:
        return 10 if self.codec == "hevc" and self.video.bit_depth > 8 else 8

    def frames_of(self, segment: int) -> range:
        first = segment * self.segment_frames
        return range(first, min(first + self.segment_frames, self.video.frame_count))

    def frames_at(self, steps: Ints) -> Ints:
        """The number of the frame that is on screen at each 0.2 s step of media time."""
        rate = self.video.frame_rate
        return steps.astype(np.int64) * rate.numerator // (rate.denominator * RATE_HZ)

    def converter(self, height: int, threads: int = 1) -> Converter:
        """Makes the frames of the rungs of one height from the source's."""
        pixel_format = "yuv420p10le" if self.bit_depth == 10 else "yuv420p"
        return Converter(self.video.geometry, height, pixel_format, threads=threads)

    def stream_format(self, rung: Rung) -> StreamFormat:
        """The encoder's settings, which are the same with a quality map and without one."""
        params = {"aq-mode": _ADAPTIVE_QUANTISATION[self.codec]}
        if rung.max_kbps:
            params["vbv-maxrate"] = str(round(_RATE_SHARE_OF_CAP * rung.max_kbps))
            buffer_kbits = _BUFFER_SHARE_OF_CAP * rung.max_kbps * float(self.segment_s)
            params["vbv-bufsize"] = str(round(buffer_kbits))
        return StreamFormat(
            self.codec,
            self.video.frame_rate,
            options={"crf": f"{rung.crf:g}", "preset": self.preset, "g": str(self.segment_frames)},
            params=params,
            geometry=self.converter(rung.height).geometry,
            hdr10=self.video.hdr10,
        )


def check_settings(segment_s: float, codec: str, preset: str) -> None:
    """Refuse settings that fit no video."""
    check_choice("codec", codec, CODECS)
    check_choice("preset", preset, PRESETS)
    if not MIN_SEGMENT_S <= segment_s <= MAX_SEGMENT_S:
        raise ViewcastError(
            f"A segment of {segment_s:g} s is out of range. Give {MIN_SEGMENT_S:g} to "
            f"{MAX_SEGMENT_S:g} seconds; 4 is usual."
        )


def top_height(video: Video, codec: str) -> int:
    """The source's own height, or the most that common decoders of this codec take."""
    frame = Converter(video.geometry, video.height)
    shrink = math.sqrt(_MOST_PLAYABLE_PIXELS[codec] / (frame.width * frame.height))
    if codec == "h264":
        shrink = min(shrink, 4096 / max(frame.width, frame.height))
    return max(min(video.height, 8 * int(video.height * shrink / 8)), MIN_HEIGHT)


def default_rungs(video: Video, codec: str) -> tuple[Rung, ...]:
    """Up to four rungs, from the source's height down to a third of it."""
    top = top_height(video, codec)
    crf_shift = _HEVC_CRF_SHIFT if codec == "hevc" else 0
    rungs = []
    for share, crf in _DEFAULT_STEPS:
        height = top if share == 1 else 8 * round(top * share / 8)
        if share == 1 or height >= _LOWEST_DEFAULT_HEIGHT:
            rungs.append(Rung(height, float(crf + crf_shift)))
    return tuple(rungs)


def _check_rungs(video: Video, rungs: tuple[Rung, ...]) -> None:
    if len(rungs) > MAX_RUNGS:
        raise ViewcastError(f"There are {len(rungs)} rungs, over the limit of {MAX_RUNGS}.")
    names = [rung.name for rung in rungs]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise ViewcastError(f"The rung {repeated[0]} is given twice. Give each rung once.")
    tallest = max(rung.height for rung in rungs)
    if tallest > max(video.height, MIN_HEIGHT):
        logger.warning(
            "%s has %d rows an eye, so a rung of %d rows adds bits but no detail.",
            *(video.path, video.height, tallest),
        )


def _check_tracks_are_kept(video: Video) -> None:
    """Timecode, chapters, cameras' data and small previews are no part of what a viewer sees."""
    with open_media(video.path, pictures=False) as container:
        first, *others = moving_streams(container)
        if container.streams.subtitles:
            raise ViewcastError(
                f"{video.path} has a subtitle track, which cannot be kept. Serve it as a WebVTT "
                f"file, and remove it from the source: {_KEEP_PICTURES_AND_SOUND}"
            )
        if any(_pixels(other) >= _pixels(first) for other in others):
            raise ViewcastError(
                f"{video.path} has a second video track, which cannot be kept. If it is another "
                "eye or lens, export both in one picture. Otherwise remove it: "
                f"{_KEEP_PICTURES_AND_SOUND}"
            )
        if first.disposition & Disposition.multilayer:
            raise ViewcastError(
                f"{video.path} has a second layer, such as the other eye of MV-HEVC, which cannot "
                "be kept. Export it with the eyes top-bottom or side-by-side."
            )


def _pixels(stream: av.VideoStream) -> int:
    """A frame's pixels, or 0 if FFmpeg cannot decode the stream."""
    decoder = stream.codec_context
    return decoder.width * decoder.height if decoder else 0


def _check_colour_is_kept(video: Video, codec: str) -> None:
    if video.is_hdr and codec == "h264":
        raise ViewcastError(
            f"{video.path} is HDR, which browsers do not play in H.264. "
            f"Give {option('codec', 'hevc')} to keep it."
        )
    if video.is_hdr and video.bit_depth <= 8:
        raise ViewcastError(
            f"{video.path} is tagged as HDR but has only 8 bits. Encode from its 10-bit master, "
            "or correct its colour tags."
        )
    if video.bit_depth > 8 and codec == "h264":
        logger.warning(
            "%s has %d bits a sample, and H.264 for browsers has 8. %s keeps 10.",
            *(video.path, video.bit_depth, option("codec", "hevc")),
        )
