"""Encodes one tile of one segment as H.264 in a fragment of MP4, and measures it. Needs PyAV."""

import io
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import av
import numpy as np
from av.bitstream import BitStreamFilterContext
from numpy.typing import NDArray

from viewcast.sphere.directions import Floats

MAX_PSNR_DB = 60.0
"""A flat tile is coded without loss, and must not seem infinitely good."""

Planes = tuple[NDArray[np.uint8], ...]
"""A picture's Y, U and V, the last two at half size."""

_COLOUR_TAGS = ("color_range", "colorspace", "color_primaries", "color_trc")
# The same in every segment, however short, since all share one init file's edit list.
_REORDER_FRAMES = 2
_FRAGMENTED = {
    "movflags": "delay_moov+default_base_moof+frag_custom+frag_discont+skip_trailer",
    "use_editlist": "1",
    "avoid_negative_ts": "disabled",
}


class Segment(NamedTuple):
    """One segment's pictures, of the whole sphere or of one tile."""

    number: int
    first_frame: int
    frame_rate: Fraction
    colour: dict[str, int]
    pictures: Sequence[Planes]


class Encoded(NamedTuple):
    init: bytes
    media: bytes
    codec: str
    psnr_db: float


def planes_of(frame: av.VideoFrame) -> Planes:
    """Views of a yuv420p frame."""
    return tuple(
        np.asarray(plane, np.uint8).reshape(-1, plane.line_size)[: plane.height, : plane.width]
        for plane in frame.planes
    )


def colour_of(frame: av.VideoFrame) -> dict[str, int]:
    return {tag: getattr(frame, tag) for tag in _COLOUR_TAGS}


def encode_tile(
    tile: Segment, crfs: Sequence[float], preset: str, row_weights: Floats
) -> list[Encoded]:
    """The tile at each rung. `row_weights` is the sphere's area at each of its rows."""
    frames = []
    for number, planes in enumerate(tile.pictures, tile.first_frame):
        stacked = np.concatenate([plane.ravel() for plane in planes])
        frame = av.VideoFrame.from_ndarray(stacked.reshape(-1, planes[0].shape[1]), "yuv420p")
        frame.pts, frame.time_base = number, 1 / tile.frame_rate
        frames.append(frame)
    return [_encode(tile, frames, crf, preset, row_weights) for crf in crfs]


def _encode(
    tile: Segment, frames: list[av.VideoFrame], crf: float, preset: str, row_weights: Floats
) -> Encoded:
    file = io.BytesIO()
    muxing = _FRAGMENTED | {
        "fragment_index": str(tile.number + 1),
        "video_track_timescale": str(tile.frame_rate.numerator),
    }
    # `stitchable` keeps the headers alike, so that every segment fits the first one's init file.
    coding = {"crf": str(crf), "preset": preset, "x264-params": "stitchable=1:scenecut=0"}
    decoder = av.CodecContext.create("h264", "r")
    with av.open(file, "w", "mp4", container_options=muxing) as container:
        stream = container.add_stream("libx264", tile.frame_rate, coding)
        assert isinstance(stream, av.VideoStream)
        stream.width, stream.height, stream.pix_fmt = frames[0].width, frames[0].height, "yuv420p"
        stream.codec_context.thread_count = decoder.thread_count = 1
        for tag, value in tile.colour.items():
            setattr(stream.codec_context, tag, value)
        container.start_encoding()
        decoder.extradata = stream.codec_context.extradata
        # x264 opens with a 700-byte note of its settings, which can outweigh a small tile.
        without_notes = BitStreamFilterContext("filter_units=remove_types=6", stream)
        packets = [packet for frame in [*frames, None] for packet in stream.encode(frame)]
        time_base = packets[0].time_base
        packets[:1] = without_notes.filter(packets[0])
        packets[0].stream, packets[0].time_base = stream, time_base
        for number, packet in enumerate(packets, tile.first_frame - _REORDER_FRAMES):
            packet.dts, packet.duration = number, 1
        decoded = [frame for packet in [*packets, None] for frame in decoder.decode(packet)]
        container.mux(packets)

    squares = np.zeros(len(row_weights))
    for original, frame in zip(tile.pictures, decoded, strict=True):
        error = np.subtract(original[0], planes_of(frame)[0], dtype=np.float32)
        squares += np.vecdot(error, error)
    mean_square = np.average(squares, weights=row_weights) / (len(frames) * frames[0].width)
    psnr_db = min(10 * np.log10(255**2 / max(mean_square, 1e-9)), MAX_PSNR_DB)

    data, start = file.getvalue(), 0
    while data[start + 4 : start + 8] not in (b"moof", b""):
        start += int.from_bytes(data[start : start + 4])
    profile = data[data.index(b"avcC") + 5 :][:3]
    return Encoded(data[:start], data[start:], f"avc1.{profile.hex()}", float(psnr_db))
