"""Finding a file's ambisonic tracks, and decoding sound by media time."""

import math
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import av
import numpy as np

from viewcast.errors import ViewcastError, option
from viewcast.media.ambisonics import FIRST_ORDER_CHANNELS
from viewcast.media.boxes import HEADER_BYTES, box, boxes_in
from viewcast.media.container import open_media, read_header, read_packets, start_s
from viewcast.sphere.directions import Floats
from viewcast.storage import Location
from viewcast.traces.clock import MAX_MEDIA_TIME_S, RATE_HZ

# Google's Spatial Audio box: version, type, order, channel order, normalisation, channel count.
_SA3D = struct.Struct(">BBIBBI")
_HEAD_LOCKED_FLAG = 0x80
_BLOCK_S = 2.0
_GAP_S = 0.02
"""Timestamps that differ from the count of samples by less are only rounded."""


@dataclass(frozen=True)
class SoundField:
    """An ambisonic stream of a file.

    `channels` says which channel holds each component, and then any head-locked left and right.
    """

    path: Location
    index: int
    convention: str
    channels: tuple[int, ...]

    @property
    def order(self) -> int:
        """The ambisonic order: 1 for four components, 2 for nine."""
        return math.isqrt(len(self.channels)) - 1

    @property
    def components(self) -> int:
        return (self.order + 1) ** 2

    @property
    def head_locked(self) -> bool:
        """Whether a stereo pair that does not turn with the head follows the components."""
        return len(self.channels) == self.components + 2


def sa3d_box(field: SoundField) -> bytes:
    """The tag for the field, once it is AmbiX with its channels in order."""
    count = len(field.channels)
    fields = _SA3D.pack(0, _HEAD_LOCKED_FLAG * field.head_locked, field.order, 0, 0, count)
    return box(b"SA3D", fields, struct.pack(f">{count}I", *range(count)))


def _sa3d_payload(header: bytes, index: int) -> bytes | None:
    """FFmpeg numbers an MP4 file's streams in the order of its tracks."""
    if header[4:8] != b"moov":
        return None
    tracks = [span for name, *span in boxes_in(header, HEADER_BYTES) if name == b"trak"]
    at = header.find(b"SA3D\0", *tracks[index]) if index < len(tracks) else -1
    if at < 0:
        return None
    return header[at + 4 : at - 4 + int.from_bytes(header[at - 4 : at])]


def _tagged_channels(payload: bytes, count: int) -> tuple[int, ...] | None:
    """Where each component is, or None if the tag does not fit a track of `count` channels."""
    if len(payload) < _SA3D.size + 4 * count:
        return None
    channel_map = struct.unpack_from(f">{count}I", payload, _SA3D.size)
    if sorted(channel_map) != list(range(count)):
        return None
    # The specification's two examples disagree. One gives each component's channel. The other,
    # in which head-locked stereo comes first (4, 5, 0, 1, 2, 3), gives each channel's component.
    head_locked_first = channel_map[0] >= math.isqrt(count) ** 2
    return tuple(map(channel_map.index, range(count))) if head_locked_first else channel_map


def is_tagged_ambisonic(header: bytes, stream: av.AudioStream) -> bool:
    """Whether the stream's layout or its SA3D box says that it is ambisonics."""
    layout = stream.codec_context.layout.name
    return layout.startswith("ambisonic") or _sa3d_payload(header, stream.index) is not None


def sound_field_of(
    path: Location, header: bytes, stream: av.AudioStream, convention: str | None
) -> SoundField | str:
    """The stream as ambisonics, or else the reason why it is not. `convention` overrides tags."""
    count, layout = stream.codec_context.channels, stream.codec_context.layout.name
    if count < FIRST_ORDER_CHANNELS:
        return "its audio is " + {1: "mono", 2: "stereo"}.get(count, f"in {count} channels")
    channels: tuple[int, ...] | None = tuple(range(count))
    if tag := _sa3d_payload(header, stream.index):
        channels = _tagged_channels(tag, count)
    if channels is None:
        return "its ambisonic tag names other channels than it has"
    if convention is None:
        choices = f"give {option('ambisonics', 'ambix')}, fuma or n3d"
        if tag:
            _, kind, _, ordering, normalisation, _ = _SA3D.unpack_from(tag)
            if kind & ~_HEAD_LOCKED_FLAG or ordering or normalisation:
                return f"its ambisonic tag names an unknown convention ({choices})"
        if is_tagged_ambisonic(header, stream):
            convention = "ambix"
        elif path.suffix.lower() == ".amb":
            convention = "fuma"
        else:
            return f"its {count} channels are not tagged as ambisonics ({choices})"
    # These codecs reorder a surround mix, and low-pass the channel that would hold X.
    if re.match(r"[5-7]\.", layout) and not stream.codec_context.codec.lossless:
        return f"its audio is coded as {layout} surround"
    return SoundField(path, stream.index, convention, channels)


def find_sound_field(path: Location, convention: str | None) -> SoundField | str:
    """The file's best ambisonic track, or else the reason why it has none."""
    header = read_header(path)
    with open_media(path, pictures=False) as container:
        streams = [stream for stream in container.streams.audio if stream.codec_context]
        if not streams:
            return "it has no audio"
        stream = max(
            streams,
            key=lambda each: (is_tagged_ambisonic(header, each), each.codec_context.channels),
        )
        return sound_field_of(path, header, stream, convention)


def sample_blocks(path: Location, index: int) -> Iterator[tuple[float, int, Floats]]:
    """Unbroken runs of a stream's sound: media time, sample rate and (samples, channels) values."""
    with open_media(path) as container:
        stream = container.streams[index]
        assert isinstance(stream, av.AudioStream)
        rate, count = stream.codec_context.sample_rate, stream.codec_context.channels
        # Only the sample format changes here, so no channel is moved or mixed.
        to_floats = av.AudioResampler("flt")
        parts: list[Floats] = []
        origin_s, begin_s, end_s = start_s(container), 0.0, 0.0
        frames = chain.from_iterable(map(stream.decode, read_packets(path, container, stream)))
        for number, frame in enumerate(frames):
            time_s = end_s if frame.time is None else frame.time - origin_s
            if (frame.rate, frame.layout.nb_channels) != (rate, count) or time_s > MAX_MEDIA_TIME_S:
                raise ViewcastError(
                    f"{path}: the audio changes form at {end_s:.1f} s. Re-encode it."
                )
            starts_run = number == 0 or abs(time_s - end_s) > _GAP_S
            if parts and (starts_run or end_s - begin_s > _BLOCK_S):
                yield begin_s, rate, _joined(path, parts, begin_s)
                parts = []
            if not parts:
                begin_s = end_s = time_s if starts_run else end_s
            for packed in to_floats.resample(frame):
                parts.append(np.asarray(packed.to_ndarray(), np.float32).reshape(-1, count))
            end_s += frame.samples / rate
        if parts:
            yield begin_s, rate, _joined(path, parts, begin_s)


def _joined(path: Location, parts: list[Floats], begin_s: float) -> Floats:
    block = np.concatenate(parts)
    if not np.isfinite(block).all():
        raise ViewcastError(f"{path} has damaged samples near {begin_s:.1f} s. Export it again.")
    return block


def step_covariances(field: SoundField) -> Iterator[Floats]:
    """The four channels' (4, 4) covariance over the 0.2 s around media time 0, 0.2, 0.4, ..."""
    first_order = field.channels[:FIRST_ORDER_CHANNELS]
    step, samples, total, end_s = 0, 0, np.zeros((4, 4)), 0.0
    for begin_s, rate, block in sample_blocks(field.path, field.index):
        end_s, taken = begin_s + len(block) / rate, 0
        while True:
            edge = max(round(((step + 0.5) / RATE_HZ - begin_s) * rate), taken)
            window = block[taken:edge, first_order].T.astype(np.float64, order="C")
            if window.size:
                window -= window.mean(axis=1, keepdims=True)  # An offset is no sound.
                total, samples = total + window @ window.T, samples + window.shape[1]
            if edge > len(block):
                break
            yield total / max(samples, 1)
            step, samples, total, taken = step + 1, 0, np.zeros((4, 4)), edge
    if step < math.ceil(end_s * RATE_HZ - 0.01):
        yield total / max(samples, 1)
