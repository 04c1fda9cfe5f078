"""The steps between a video's packets and its frames: seeking, skipping and deinterlacing."""

import math
from collections import deque
from collections.abc import Iterator

import av
from av.container import InputContainer
from av.filter import Graph

from viewcast.media.container import Packet
from viewcast.media.conversion import add_chain, add_source
from viewcast.traces.clock import RATE_HZ

ROUNDING_S = 0.00055  # Matroska rounds timestamps to the nearest millisecond.

_LOOKAHEAD_PACKETS = 8
_FIRST_RETREAT_S = 1.0

TimedFrames = Iterator[tuple[float, av.VideoFrame]]
"""Frames with their media times in seconds."""


def first_step_from(time_s: float) -> int:
    """The first 0.2 s step at or after a media time."""
    return max(math.ceil((time_s - ROUNDING_S) * RATE_HZ), 0)


def retreating_from(time_s: float) -> Iterator[float]:
    """Ever earlier places to seek to, ending at 0. A seek may land past the keyframe it needs."""
    retreat_s = _FIRST_RETREAT_S
    while time_s > 0:
        yield time_s
        time_s, retreat_s = time_s - retreat_s, 2 * retreat_s
    yield 0.0


def from_keyframe(packets: Iterator[Packet]) -> Iterator[Packet]:
    """Pass over what cannot be decoded after a seek: pictures shown before the first keyframe."""
    keyframe_pts = None
    for packet in packets:
        if keyframe_pts is None and packet.is_keyframe:
            keyframe_pts = packet.pts or 0
        if keyframe_pts is not None and (packet.pts is None or packet.pts >= keyframe_pts):
            yield packet


def deinterlaced(frames: TimedFrames) -> TimedFrames:
    """One whole picture for each frame. The filter answers a frame late."""
    graph, earlier_s = Graph(), None
    for time_s, frame in frames:
        if earlier_s is None:
            filters = [("bwdif", "mode=send_frame"), ("buffersink", "")]
            add_chain(graph, add_source(graph, frame), filters)
            graph.configure()
        graph.vpush(frame)
        if earlier_s is not None:
            yield earlier_s, graph.vpull()
        earlier_s = time_s
    if earlier_s is not None:
        graph.vpush(None)
        yield earlier_s, graph.vpull()


def can_skip(container: InputContainer, stream: av.VideoStream) -> bool:
    """Whether `skip_unseen` is safe for this stream."""
    # HEVC's "non-reference" pictures may still be referred to by a higher temporal layer.
    indexed = container.format.name.startswith(("mov", "matroska"))
    return indexed and stream.codec_context.name == "h264"


def skip_unseen(
    packets: Iterator[Packet], stream: av.VideoStream, origin_s: float
) -> Iterator[Packet]:
    """Have the decoder pass over frames that no step shows and no other frame refers to."""
    ahead: deque[tuple[Packet, int, float]] = deque()
    latest_s: dict[int, float] = {}

    def release() -> Packet:
        packet, step, time_s = ahead.popleft()
        replaced = time_s < latest_s.get(step, -math.inf)
        stream.codec_context.skip_frame = "NONREF" if replaced else "DEFAULT"
        latest_s.pop(step - 2 * RATE_HZ, None)
        return packet

    for packet in packets:
        step, time_s = -1, math.inf
        if packet.pts is not None and packet.time_base and not packet.is_discard:
            time_s = packet.pts * float(packet.time_base) - origin_s
            step = first_step_from(time_s)
            latest_s[step] = max(latest_s.get(step, time_s), time_s)
        ahead.append((packet, step, time_s))
        if len(ahead) > _LOOKAHEAD_PACKETS:
            yield release()
    while ahead:
        yield release()
