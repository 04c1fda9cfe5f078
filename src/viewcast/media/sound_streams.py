"""A video's sound as CMAF segments, in step with its pictures."""

import io
import math
from collections.abc import Iterator
from fractions import Fraction
from itertools import chain, groupby
from typing import NamedTuple

import av
import numpy as np

from viewcast.media.ambisonics import stereo_gains, to_ambix
from viewcast.media.boxes import SAMPLE_DESCRIPTIONS, append_inside, split_init
from viewcast.media.container import open_media, read_packets
from viewcast.media.fragments import FRAGMENTED_MP4
from viewcast.media.sound import sa3d_box, sample_blocks
from viewcast.media.sound_tracks import AAC, SoundTrack, sound_tracks
from viewcast.media.video import Video
from viewcast.sphere.directions import Floats

__all__ = ["SoundSegment", "SoundTrack", "sound_segments", "sound_tracks"]

_BITS_PER_CHANNEL_S = 64_000
_AAC_PACKET_SAMPLES = 1024
_MAX_DRIFT_S = 0.02
_MAX_SHORTFALL_S = 0.25
"""Players bridge a track that ends this much before the pictures."""

# Intensity stereo and noise substitution would change the phases that carry a direction.
_AMBISONIC_AAC = {"aac_is": "0", "aac_pns": "0"}
_AMBISONIC_OPUS = {"mapping_family": "2"}


class SoundSegment(NamedTuple):
    """The track's init file, and one media segment with its start and duration in samples."""

    init: bytes
    media: bytes
    start: int
    duration: int


class _Coded(NamedTuple):
    """A packet. Its start is in samples of media time, and is negative in the codec's lead-in."""

    start: int
    duration: int
    data: bytes


def sound_segments(
    video: Video, track: SoundTrack, segment_s: float | Fraction
) -> Iterator[SoundSegment]:
    """One segment of sound for each segment of video, in flat memory.

    AAC-LC that already fits is copied. All else is encoded, with silence where the source has no
    sound, up to the end of the pictures.

    Args:
        video: The source.
        track: One of `sound_tracks(video)`.
        segment_s: The length of the video's segments, in seconds.

    Raises:
        ViewcastError: The sound is truncated or damaged.
    """
    duration_s = video.frame_count / video.frame_rate
    last_segment = max(math.ceil(round(float(duration_s / segment_s), 6)) - 1, 0)
    needed_s = max(last_segment * segment_s, duration_s - _MAX_SHORTFALL_S)

    def segment_of(packet: _Coded) -> int:
        # By the packet's end, so that even a last segment of one frame gets a packet.
        last_sample = packet.start + packet.duration - 1
        return min(max(math.floor(last_sample / (segment_s * track.sample_rate)), 0), last_segment)

    with (
        open_media(video.path, pictures=False) as source,
        av.open(io.BytesIO(), "w", "mp4") as idle,
    ):
        stored = source.streams[track.source_index]
        assert isinstance(stored, av.AudioStream)
        if _is_playable_aac(stored, track) and _runs_unbroken(video, track, float(needed_s)):
            template, packets = stored, _copied(video, track)
        else:
            template = _add_encoder(idle, track)
            packets = _encoded(video, track, template, stored)
        packets = (each for each in packets if each.start < duration_s * track.sample_rate)
        init, lead_in = b"", 0
        for number, (_, group) in enumerate(groupby(packets, segment_of)):
            held = list(group)
            written_init, media = _mux(template, track, held, number, lead_in)
            if number == 0:
                init, lead_in = _tagged(written_init, track), -held[0].start
            start = max(held[0].start, 0)
            yield SoundSegment(init, media, start, held[-1].start + held[-1].duration - start)


def _is_playable_aac(stream: av.AudioStream, track: SoundTrack) -> bool:
    source = stream.codec_context
    if field := track.field:
        in_order = field.channels == tuple(sorted(field.channels))
        if not (track.is_ambisonic and field.convention == "ambix" and in_order):
            return False
    return (
        (source.name, source.profile, track.codec) == ("aac", "LC", AAC)
        and (source.sample_rate, source.layout.name) == (track.sample_rate, track.layout)
        and bool(source.extradata)  # Broadcast streams repeat it in each packet instead.
    )


def _stored(video: Video, track: SoundTrack) -> Iterator[_Coded]:
    """The source's AAC packets at their stated times, from those that lead in to media time 0."""
    with open_media(video.path, pictures=False) as container:
        stream = container.streams[track.source_index]
        for packet in read_packets(video.path, container, stream):
            if packet.size and packet.pts is not None and packet.time_base:
                time_s = packet.pts * float(packet.time_base) - video.origin_s
                start = round(time_s * track.sample_rate)
                if start > -2 * _AAC_PACKET_SAMPLES:
                    yield _Coded(start, _AAC_PACKET_SAMPLES, bytes(packet))


def _copied(video: Video, track: SoundTrack) -> Iterator[_Coded]:
    """The stored packets end to end, without the rounding of the source's timestamps."""
    start = None
    for packet in _stored(video, track):
        start = packet.start if start is None else start + packet.duration
        yield packet._replace(start=start)


def _runs_unbroken(video: Video, track: SoundTrack, until_s: float) -> bool:
    """Whether the stored packets, laid end to end, stay in step from 0 to past `until_s`."""
    end = None
    for packet in _stored(video, track):
        if end is None:
            if packet.start > 0:
                return False
            end = packet.start
        if abs(packet.start - end) > _MAX_DRIFT_S * track.sample_rate:
            return False
        end += packet.duration
    return end is not None and end - 1 > until_s * track.sample_rate


def _add_encoder(container: av.container.OutputContainer, track: SoundTrack) -> av.AudioStream:
    """An encoder belongs to a container, though this one is never written to."""
    name, options = "libopus", _AMBISONIC_OPUS
    if track.codec == AAC:
        name, options = "aac", _AMBISONIC_AAC if track.is_ambisonic else {}
    stream = container.add_stream(name, track.sample_rate, dict(options))
    assert isinstance(stream, av.AudioStream)
    stream.codec_context.layout = av.AudioLayout(track.layout)
    stream.codec_context.bit_rate = _BITS_PER_CHANNEL_S * track.channels
    container.start_encoding()
    return stream


def _encoded(
    video: Video, track: SoundTrack, encoder: av.AudioStream, source: av.AudioStream
) -> Iterator[_Coded]:
    for frame in chain(_mixed_frames(video, track, source.codec_context), [None]):
        for packet in encoder.encode(frame):
            assert packet.pts is not None
            assert packet.time_base is not None
            start = round(packet.pts * float(packet.time_base) * track.sample_rate)
            yield _Coded(start, encoder.codec_context.frame_size, bytes(packet))


def _mixed_frames(
    video: Video, track: SoundTrack, source: av.AudioCodecContext
) -> Iterator[av.AudioFrame]:
    """The track's channels at the source's rate, from media time 0 to the end of the pictures."""
    is_surround = track.field is None and source.channels > 2
    layout = source.layout.name if is_surround else track.layout
    # With whole numbers as its output, FFmpeg scales a downmix so that it cannot clip.
    remixer = av.AudioResampler("s32", track.layout)
    gains, position = _mixing_gains(track, source.channels), 0
    for block in _gapless_blocks(video, track, source.sample_rate, source.channels):
        samples = np.ascontiguousarray(block @ gains.T, np.float32).reshape(1, -1)
        frame = av.AudioFrame.from_ndarray(samples, "flt", layout)
        frame.sample_rate, frame.time_base = source.sample_rate, Fraction(1, source.sample_rate)
        frame.pts, position = position, position + len(block)
        yield from remixer.resample(frame) if is_surround else [frame]


def _mixing_gains(track: SoundTrack, source_channels: int) -> Floats:
    """The matrix that puts an ambisonic source in order as AmbiX, or decodes it to stereo."""
    gains = np.eye(source_channels, dtype=np.float32)
    field = track.field
    if field is None:
        return gains
    gains = gains[list(field.channels)]
    components = slice(field.components)
    gains[components] = to_ambix(field.convention, field.components) @ gains[components]
    return (
        gains if track.is_ambisonic else stereo_gains(field.components, field.head_locked) @ gains
    )


def _gapless_blocks(video: Video, track: SoundTrack, rate: int, channels: int) -> Iterator[Floats]:
    """Decoded sound with gaps filled by silence, and overlaps and the excess at the end cut."""
    total, done = math.ceil(video.frame_count / video.frame_rate * rate), 0

    def silence_until(stop: int) -> Iterator[Floats]:
        for start in range(done, stop, rate):
            yield np.zeros((min(rate, stop - start), channels), np.float32)

    for begin_s, _, block in sample_blocks(video.path, track.source_index):
        start = min(round(begin_s * rate), total)
        yield from silence_until(start)
        done = max(done, start)
        kept = block[done - start : total - start]
        if len(kept):
            yield kept
        done += len(kept)
    yield from silence_until(total)


def _mux(
    template: av.AudioStream, track: SoundTrack, packets: list[_Coded], number: int, lead_in: int
) -> tuple[bytes, bytes]:
    """The first segment's init file gets an edit list, which takes the lead-in off all of them."""
    file, muxing = io.BytesIO(), FRAGMENTED_MP4 | {"fragment_index": str(number + 1)}
    if number == 0:
        muxing["movflags"] = muxing["movflags"].replace("+frag_discont", "")
    with av.open(file, "w", "mp4", container_options=muxing) as container:
        stream = container.add_stream_from_template(template, opaque=True)
        stream.metadata["language"] = track.language
        for start, duration, data in packets:
            packet = av.Packet(data)
            packet.stream, packet.time_base = stream, Fraction(1, track.sample_rate)
            packet.pts = packet.dts = start + lead_in
            packet.duration, packet.is_keyframe = duration, True
            container.mux(packet)
    return split_init(file.getvalue())


def _tagged(init: bytes, track: SoundTrack) -> bytes:
    """Newer versions of FFmpeg write the tag themselves."""
    if not (track.is_ambisonic and track.field) or b"SA3D" in init:
        return init
    entry = b"mp4a" if track.codec == AAC else b"Opus"
    return append_inside(init, (*SAMPLE_DESCRIPTIONS, entry), sa3d_box(track.field))
