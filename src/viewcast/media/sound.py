"""Finding a video's ambisonic track, and reading it at 5 Hz. Needs PyAV."""

import math
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import av
import numpy as np
from numpy.typing import NDArray

from viewcast.errors import ViewcastError
from viewcast.media.container import open_media, read_header, read_packets, start_s
from viewcast.sphere.directions import Floats
from viewcast.traces.clock import MAX_MEDIA_TIME_S, RATE_HZ

SOUND_SUFFIXES = (".wav", ".amb", ".w64", ".flac", ".caf", ".opus", ".ogg", ".m4a", ".mka")

# Version 0, full-sphere (with head-locked stereo or without), ACN and SN3D; then the channel map.
_SA3D = re.compile(rb"SA3D\x00[\x00\x80]\x00{3}[^\x00]\x00{5}[^\x00](.{16})", re.DOTALL)
_SAME_ORDER = (0, 1, 2, 3)
_BLOCK_S = 2.0
_GAP_S = 0.05


@dataclass(frozen=True)
class Track:
    """An ambisonic stream. `channels` says where its first four components are."""

    path: Path
    index: int
    convention: str
    channels: tuple[int, ...] = _SAME_ORDER


def _why_not_ambisonic(stream: av.AudioStream, convention: str | None) -> str | None:
    count, layout = stream.channels, stream.layout.name
    if count < 4:
        return "its audio is " + {1: "mono", 2: "stereo"}.get(count, f"in {count} channels")
    if convention is None:
        return (
            f"its {count} channels are not tagged as ambisonics (give --ambisonics ambix or fuma)"
        )
    # These codecs reorder a surround mix, and low-pass the channel that would hold X.
    if count > 4 and re.match(r"[5-7]\.", layout) and not stream.codec_context.codec.lossless:
        return f"its audio is coded as {layout} surround"
    return None


def find_track(path: Path, convention: str | None) -> Track | str:
    """The file's first ambisonic track, or else the reason why it has none."""
    box = _SA3D.search(read_header(path))
    with open_media(path, pictures=False) as container:
        streams = [stream for stream in container.streams.audio if stream.codec_context]
        if not streams:
            return "it has no audio"
        stream = max(streams, key=lambda s: (s.layout.name.startswith("ambisonic"), s.channels))
        if box or stream.layout.name.startswith("ambisonic"):
            convention = convention or "ambix"
        elif path.suffix.lower() == ".amb":
            convention = convention or "fuma"
        if reason := _why_not_ambisonic(stream, convention):
            return reason
        channels = struct.unpack(">4I", box[1]) if box else _SAME_ORDER
        if len(set(channels)) < 4 or max(channels) >= stream.channels:
            return "its ambisonic tag names channels that it lacks"
        assert convention is not None
        return Track(path, stream.index, convention, channels)


def sound_beside(video: Path) -> list[Path]:
    """Sound files with the video's name."""
    names = chain.from_iterable((suffix, suffix.upper()) for suffix in SOUND_SUFFIXES)
    return [path for path in map(video.with_suffix, names) if path != video and path.is_file()]


def _blocks(track: Track) -> Iterator[tuple[float, int, Floats]]:
    """Unbroken runs of (samples, 4) values in -1..1, with their start time and sample rate."""
    with open_media(track.path) as container:
        stream = container.streams[track.index]
        assert isinstance(stream, av.AudioStream)
        origin_s, rate, count = start_s(container), stream.rate, stream.channels
        # Only the sample format changes here, so no channel is moved or mixed.
        to_floats = av.AudioResampler("flt")
        parts: list[NDArray[Any]] = []
        begin_s = end_s = 0.0
        packets = read_packets(track.path, container, stream)
        for frame in chain.from_iterable(map(stream.decode, packets)):
            time_s = end_s if frame.time is None else frame.time - origin_s
            if (frame.rate, frame.layout.nb_channels) != (rate, count) or time_s > MAX_MEDIA_TIME_S:
                raise ViewcastError(
                    f"{track.path}: the audio changes form at {end_s:.1f} s. Re-encode it."
                )
            broken = abs(time_s - end_s) > _GAP_S
            if parts and (broken or end_s - begin_s > _BLOCK_S):
                yield begin_s, rate, np.concatenate(parts)[:, track.channels]
                parts = []
            if not parts:
                begin_s = end_s = time_s if broken else end_s
            parts += [
                packed.to_ndarray().reshape(-1, count) for packed in to_floats.resample(frame)
            ]
            end_s += frame.samples / rate
        if parts:
            yield begin_s, rate, np.concatenate(parts)[:, track.channels]


def step_covariances(track: Track) -> Iterator[Floats]:
    """The four channels' (4, 4) covariance over the 0.2 s around media time 0, 0.2, 0.4, ..."""
    step, samples, total, end_s = 0, 0, np.zeros((4, 4)), 0.0
    for begin_s, rate, block in _blocks(track):
        if not np.isfinite(block).all():
            raise ViewcastError(
                f"{track.path} has damaged samples near {begin_s:.1f} s. Export it again."
            )
        end_s, taken = begin_s + len(block) / rate, 0
        while True:
            edge = max(round(((step + 0.5) / RATE_HZ - begin_s) * rate), taken)
            window = block[taken:edge].T.astype(np.float64, order="C")
            if window.size:
                window -= window.mean(axis=1, keepdims=True)  # An offset is no sound.
                total, samples = total + window @ window.T, samples + window.shape[1]
            if edge > len(block):
                break
            yield total / max(samples, 1)
            step, samples, total, taken = step + 1, 0, np.zeros((4, 4)), edge
    if step < math.ceil(end_s * RATE_HZ - 0.01):
        yield total / max(samples, 1)
