"""Encoding one segment of video on its own, as a CMAF fragment that fits a shared init file."""

import io
import re
import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import NamedTuple

import av

from viewcast.media.boxes import (
    SAMPLE_DESCRIPTIONS,
    append_inside,
    box,
    payload_of,
    split_init,
)
from viewcast.media.colour import ColourTags, Hdr10
from viewcast.media.container import Packet
from viewcast.media.geometry import Geometry
from viewcast.media.tags import with_tags

FRAGMENTED_MP4 = {
    "movflags": "delay_moov+default_base_moof+frag_custom+frag_discont+skip_trailer",
    "use_editlist": "1",
    "avoid_negative_ts": "disabled",
    "fflags": "bitexact",
}
"""Options with which FFmpeg's MP4 muxer writes one fragment, from any point of a stream."""

# The same in every segment, however short, since all share one init file's edit list. Neither
# encoder delays a picture by more.
_REORDER_FRAMES = 2
# x264 opens with a 700-byte note of its settings: an SEI unit of unregistered user data.
_X264_NOTE = re.compile(rb"\x00?\x00\x00\x01\x06\x05.*?(?=\x00?\x00\x00\x01)", re.DOTALL)


class _Codec(NamedTuple):
    encoder: str
    sample_entry: bytes
    params_option: str
    params: dict[str, str]


# `stitchable` keeps x264's headers alike whatever the pictures, and `info=0` drops x265's note.
# Without `cpu-independent`, x264 on AVX-512 gives other bytes from run to run at some sizes.
_CODECS = {
    "h264": _Codec(
        "libx264",
        b"avc1",
        "x264-params",
        {"stitchable": "1", "scenecut": "0", "cpu-independent": "1"},
    ),
    "hevc": _Codec(
        "libx265",
        b"hvc1",
        "x265-params",
        {"info": "0", "scenecut": "0", "open-gop": "0", "log-level": "error"},
    ),
}
CODECS = tuple(_CODECS)


@dataclass(frozen=True)
class StreamFormat:
    """What all segments of one video stream have in common.

    Attributes:
        codec: "h264" or "hevc".
        frame_rate: Frames a second. Its numerator is the track's timescale.
        options: FFmpeg's options for the encoder, such as `crf` and `preset`.
        params: x264's or x265's own parameters.
        geometry: The spherical tags to write, as `Converter.geometry`. None writes none.
        hdr10: Static metadata, which is written if the frames are HDR.
    """

    codec: str
    frame_rate: Fraction
    options: Mapping[str, str] = field(default_factory=dict)
    params: Mapping[str, str] = field(default_factory=dict)
    geometry: Geometry | None = None
    hdr10: Hdr10 = field(default_factory=Hdr10)


class Fragment(NamedTuple):
    """The stream's init file, one media segment, and the stream's RFC 6381 codec string."""

    init: bytes
    media: bytes
    codec: str

    def decode(self) -> Iterator[av.VideoFrame]:
        """The segment's frames as a player shows them, decoded on one thread."""
        # Without this option, FFmpeg would decode a picture just to describe the stream.
        describing = {"skip_frame": "all"}
        with av.open(io.BytesIO(self.init + self.media), "r", "mp4", describing) as container:
            stream = container.streams.video[0]
            stream.codec_context.options, stream.codec_context.thread_count = {}, 1
            yield from container.decode(stream)


class SegmentEncoder:
    """Encodes one segment, which starts with a keyframe and needs no other segment.

    The size, pixel format and colour tags are those of the first frame.

    Args:
        stream_format: What the stream's segments have in common.
        number: The segment's index, from 0.
        first_frame: The index of its first frame in the whole video.
        threads: The encoder's threads; 0 lets it choose.
    """

    def __init__(
        self, stream_format: StreamFormat, number: int, first_frame: int, threads: int = 1
    ) -> None:
        self._format, self._codec = stream_format, _CODECS[stream_format.codec]
        self._first_frame = self._next_frame = first_frame
        self._threads = threads
        self._file = io.BytesIO()
        muxing = FRAGMENTED_MP4 | {
            "fragment_index": str(number + 1),
            "video_track_timescale": str(stream_format.frame_rate.numerator),
        }
        self._container = av.open(self._file, "w", "mp4", container_options=muxing)
        self._stream: av.VideoStream | None = None
        self._hdr10 = Hdr10()
        self._packets: list[Packet] = []

    def encode(self, frame: av.VideoFrame) -> None:
        """Add the next frame. Its timestamp is overwritten."""
        if self._stream is None:
            self._stream = self._open_stream(frame)
        frame.pts, frame.time_base = self._next_frame, 1 / self._format.frame_rate
        self._next_frame += 1
        self._packets += self._stream.encode(frame)

    def finish(self) -> Fragment:
        """Flush the encoder, which has had at least one frame, and mux its packets."""
        stream = self._stream
        assert stream is not None
        packets = self._packets + stream.encode(None)
        if self._format.codec == "h264":
            packets[0] = _without_note(packets[0])
        for dts, packet in enumerate(packets, self._first_frame - _REORDER_FRAMES):
            packet.dts, packet.duration = dts, 1
        size = (stream.codec_context.width, stream.codec_context.height)
        with self._container:
            self._container.mux(packets)
        # The encoder's pictures are freed now, and not when the garbage collector next runs.
        self._stream, self._packets = None, []

        init, media = split_init(self._file.getvalue())
        entry = (*SAMPLE_DESCRIPTIONS, self._codec.sample_entry)
        init = append_inside(init, entry, _hdr10_boxes(self._hdr10))
        if self._format.geometry:
            init = with_tags(init, self._codec.sample_entry, self._format.geometry, size)
        if self._format.codec == "h264":
            profile_and_level = payload_of(init, (*entry, b"avcC"))[1:4]
            return Fragment(init, media, f"avc1.{profile_and_level.hex()}")
        return Fragment(init, media, _hevc_codec_string(payload_of(init, (*entry, b"hvcC"))))

    def _open_stream(self, frame: av.VideoFrame) -> av.VideoStream:
        colour = ColourTags.of(frame)
        if colour.is_hdr:
            self._hdr10 = self._format.hdr10
        params = self._codec.params | self._hdr10.encoder_params(self._format.codec)
        if self._format.codec == "hevc" and self._threads:
            params["pools"] = str(self._threads)  # x265 would start a thread for each core.
        params |= self._format.params
        joined = ":".join(f"{name}={value}" for name, value in params.items())
        options = {**self._format.options, self._codec.params_option: joined}
        stream = self._container.add_stream(self._codec.encoder, self._format.frame_rate, options)
        assert isinstance(stream, av.VideoStream)
        encoder = stream.codec_context
        encoder.width, encoder.height, encoder.pix_fmt = (
            frame.width,
            frame.height,
            frame.format.name,
        )
        # PyAV's default, threads by slice, costs bits.
        encoder.thread_type, encoder.thread_count = "FRAME", self._threads
        encoder.codec_tag = self._codec.sample_entry.decode()
        colour.apply_to(encoder)
        self._container.start_encoding()
        return stream


def _without_note(packet: Packet) -> Packet:
    """The note can outweigh a small tile. Other SEI units, such as HDR's, stay."""
    shorter = av.Packet(_X264_NOTE.sub(b"", bytes(packet), count=1))
    shorter.stream, shorter.time_base = packet.stream, packet.time_base
    shorter.pts, shorter.is_keyframe = packet.pts, packet.is_keyframe
    return shorter


def _hdr10_boxes(hdr10: Hdr10) -> bytes:
    boxes = b""
    if hdr10.mastering_display:
        boxes += box(b"mdcv", struct.pack(">8H2I", *hdr10.mastering_display))
    if hdr10.content_light:
        boxes += box(b"clli", struct.pack(">2H", *hdr10.content_light))
    return boxes


def _hevc_codec_string(configuration: bytes) -> str:
    """By ISO/IEC 14496-15, annex E, from the payload of an `hvcC` box."""
    profile_byte, compatibility, constraints, level = struct.unpack_from(">xBI6sB", configuration)
    tier = "H" if profile_byte & 0x20 else "L"
    reversed_compatibility = int(f"{compatibility:032b}"[::-1], 2)
    parts = ["hvc1", str(profile_byte & 0x1F), f"{reversed_compatibility:X}", f"{tier}{level}"]
    return ".".join(parts + [f"{byte:02X}" for byte in constraints.rstrip(b"\0")])
