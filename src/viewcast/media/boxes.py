"""MP4 boxes, for the few that FFmpeg's muxer cannot write through PyAV."""

import io
import struct
from collections.abc import Iterator, Sequence
from typing import IO

HEADER_BYTES = 8
TRACK = (b"moov", b"trak")
SAMPLE_DESCRIPTIONS = (*TRACK, b"mdia", b"minf", b"stbl", b"stsd")

# The bytes of a box's own fields, which stand between its header and its children.
_FIELD_BYTES = {b"stsd": 8, b"avc1": 78, b"hvc1": 78, b"mp4a": 28, b"Opus": 28}


def box(name: bytes, *parts: bytes) -> bytes:
    """A box of this four-letter name that holds the parts."""
    payload = b"".join(parts)
    return struct.pack(">I4s", HEADER_BYTES + len(payload), name) + payload


def full_box(name: bytes, *parts: bytes) -> bytes:
    """A box that opens with a version and flags, all 0."""
    return box(name, bytes(4), *parts)


def boxes_in(
    data: bytes, start: int = 0, stop: int | None = None
) -> Iterator[tuple[bytes, int, int]]:
    """The name, start and stated end of each box in a run of them."""
    return boxes_in_file(
        io.BytesIO(data), start, len(data) if stop is None else min(stop, len(data))
    )


def boxes_in_file(file: IO[bytes], start: int, stop: int) -> Iterator[tuple[bytes, int, int]]:
    """As `boxes_in`, reading only the boxes' headers."""
    while start + HEADER_BYTES <= stop:
        file.seek(start)
        size, name = struct.unpack(">I4s", file.read(HEADER_BYTES))
        if size == 1:  # The size follows, in 64 bits.
            size = int.from_bytes(file.read(8))
        end = start + size if size >= HEADER_BYTES else stop
        yield name, start, end
        start = end


def _spans(data: bytes, path: Sequence[bytes]) -> list[tuple[int, int]]:
    """The start and end of each box along a path of nested names."""
    spans, children_start, end = [], 0, len(data)
    for wanted in path:
        found = {name: span for name, *span in boxes_in(data, children_start, end)}
        start, end = found[wanted]
        spans.append((start, end))
        children_start = start + HEADER_BYTES + _FIELD_BYTES.get(wanted, 0)
    return spans


def payload_of(data: bytes, path: Sequence[bytes]) -> bytes:
    """What the box at the end of `path` holds."""
    start, end = _spans(data, path)[-1]
    return data[start + HEADER_BYTES : end]


def append_inside(init: bytes, path: Sequence[bytes], boxes: bytes) -> bytes:
    """Add boxes to the one at the end of `path`, in an init file, which has no offsets to mend."""
    spans, grown = _spans(init, path), bytearray(init)
    for start, end in spans:
        struct.pack_into(">I", grown, start, end - start + len(boxes))
    end = spans[-1][1]
    return bytes(grown[:end] + boxes + grown[end:])


def split_init(data: bytes) -> tuple[bytes, bytes]:
    """A fragmented MP4 file's init part, and its fragments."""
    first = next((start for name, start, _ in boxes_in(data) if name == b"moof"), len(data))
    return data[:first], data[first:]
