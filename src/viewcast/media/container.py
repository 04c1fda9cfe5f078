"""Opening media files, and telling a whole one from one that was cut short."""

import io
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from pathlib import Path
from typing import IO, Any, TypeAlias

import av
from av.container import InputContainer
from av.stream import Discard, Stream

from viewcast.errors import ViewcastError
from viewcast.media.boxes import boxes_in_file
from viewcast.storage import Location, reaching

Packet: TypeAlias = "av.Packet[Any]"

_MATROSKA_MAGIC = b"\x1a\x45\xdf\xa3"
_MATROSKA_CLUSTER = b"\x1f\x43\xb6\x75"
_MATROSKA_SEGMENT = b"\x18\x53\x80\x67"
_OGG_LAST_PAGE = 4
_OGG_PAGE_BYTES = 1 << 16
_OPENING_BYTES = 256
_MAX_MATROSKA_HEADER_BYTES = 2 << 20
_REMOTE_BLOCK_BYTES = 2 << 20
"""A store is read in ranges, so that a worker fetches little but its own part of a video."""
_MISSING_END_S = 0.1


def _truncated(path: Location, evidence: str) -> ViewcastError:
    return ViewcastError(f"{path} is truncated: {evidence}. Copy or download it again.")


def _read_at(file: IO[bytes], start: int, size: int) -> bytes:
    file.seek(start)
    return file.read(size)


def _stated_size(file: IO[bytes], opening: bytes, real_size: int) -> int:
    """The least size that a Matroska, RIFF or Ogg file's own structure implies, or else 0."""
    if opening[:4] == _MATROSKA_MAGIC and _MATROSKA_SEGMENT in opening:
        at = opening.index(_MATROSKA_SEGMENT) + len(_MATROSKA_SEGMENT)
        # The leading zeros of an EBML number give its width, and all ones mean "unknown".
        width = 9 - int.from_bytes(opening[at : at + 1]).bit_length()
        unknown = 2 ** (7 * width) - 1
        size = int.from_bytes(opening[at : at + width]) & unknown
        return 0 if size == unknown else at + width + size
    if opening[:4] == b"RIFF":
        # A file that was written to a pipe states the largest size instead of its own.
        size = int.from_bytes(opening[4:8], "little")
        return size if size < 0x7FFF0000 else 0
    if opening[:4] == b"OggS":
        ending = _read_at(file, max(real_size - _OGG_PAGE_BYTES, 0), _OGG_PAGE_BYTES)
        _, _, last_page = ending.rpartition(b"OggS\x00")
        if not int.from_bytes(last_page[:1]) & _OGG_LAST_PAGE:
            return real_size + 1
    return 0


def read_header(path: Location) -> bytes:
    """Check that a file is whole. For MP4 and Matroska, give its description of the tracks."""
    if isinstance(path, Path) and not path.is_file():
        raise ViewcastError(f"{path} is not a file. Check the path.")
    with reaching(path), _open_file(path, block_bytes=_OPENING_BYTES) as file:
        return _checked_header(path, file)


def _checked_header(path: Location, file: IO[bytes]) -> bytes:
    size = file.seek(0, io.SEEK_END)
    if size == 0:
        raise _truncated(path, "it is empty")
    opening = _read_at(file, 0, _OPENING_BYTES)
    is_mp4 = opening[4:8] == b"ftyp"
    boxes = {name: span for name, *span in boxes_in_file(file, 0, size)} if is_mp4 else {}
    ends = [end for name, (_, end) in boxes.items() if name in (b"moov", b"moof", b"mdat")]
    if max(ends, default=_stated_size(file, opening, size)) > size:
        raise _truncated(path, f"it breaks off after {size:,} bytes")
    if opening[:4] == _MATROSKA_MAGIC:
        return _read_at(file, 0, _MAX_MATROSKA_HEADER_BYTES).partition(_MATROSKA_CLUSTER)[0]
    start, end = boxes.get(b"moov", (0, 0))
    return _read_at(file, start, end - start)


def _open_file(path: Location, block_bytes: int) -> IO[bytes]:
    if isinstance(path, Path):
        return path.open("rb")
    file: IO[bytes] = path.fs.open(path.path, "rb", block_size=block_bytes)
    return file


@contextmanager
def open_media(path: Location, pictures: bool = True) -> Iterator[InputContainer]:
    """Open a file, here or in a store. FFmpeg's errors, while it is open, become one clear line.

    Without `pictures`, FFmpeg is spared decoding one in order to describe the video.
    """
    options = {} if pictures else {"skip_frame": "all"}
    with reaching(path), ExitStack() as stack:
        # An absolute path cannot be taken for one of FFmpeg's protocols.
        source: str | IO[bytes] = str(path.absolute())
        if not isinstance(path, Path):
            source = stack.enter_context(_open_file(path, _REMOTE_BLOCK_BYTES))
        try:
            with av.open(source, "r", options=options) as container:
                yield container
        except av.FFmpegError as error:
            raise ViewcastError(
                f"{path} cannot be decoded ({error.strerror}). It is truncated, damaged or not a "
                "media file: check that it plays to its end."
            ) from error


def as_fraction(ratio: Any) -> Fraction:
    """One of PyAV's ratios, which have a class of their own. An unknown one is 0."""
    return Fraction(ratio.numerator, ratio.denominator) if ratio else Fraction(0)


def start_s(container: InputContainer) -> float:
    """The timestamp of media time 0. Broadcast streams start at any value."""
    return max(container.start_time or 0, 0) / av.time_base


def read_packets(path: Location, container: InputContainer, stream: Stream) -> Iterator[Packet]:
    """The stream's packets, the last of which flushes its decoder. A missing end is an error."""
    for other in container.streams:
        if other.index != stream.index:
            other.discard = Discard.all  # Its bytes are then not read at all.
    reached_s = 0.0
    for packet in container.demux(stream):
        if packet.pts is not None and packet.time_base:
            reached_s = (packet.pts + (packet.duration or 0)) * float(packet.time_base)
        yield packet
    # FLAC states its length in time, and not in bytes.
    stated_s = (container.duration or 0) / av.time_base
    if container.format.name == "flac" and reached_s < stated_s - _MISSING_END_S:
        raise _truncated(path, f"it ends at {reached_s:.1f} of {stated_s:.1f} s")
