"""Opening media files, and telling a whole one from one that was cut short."""

import mmap
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any, TypeAlias

import av
from av.container import InputContainer
from av.stream import Discard, Stream

from viewcast.errors import ViewcastError
from viewcast.media.boxes import boxes_in

Packet: TypeAlias = "av.Packet[Any]"

_MATROSKA_MAGIC = b"\x1a\x45\xdf\xa3"
_MATROSKA_CLUSTER = b"\x1f\x43\xb6\x75"
_MATROSKA_SEGMENT = b"\x18\x53\x80\x67"
_OGG_LAST_PAGE = 4
_MISSING_END_S = 0.1
# Cameras write titles that are not UTF-8. PyAV 18 must be told to bear them, and 19 always does.
_LENIENT_TEXT: dict[str, Any] = (
    {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}
)


def _truncated(path: Path, evidence: str) -> ViewcastError:
    return ViewcastError(f"{path} is truncated: {evidence}. Copy or download it again.")


def _stated_size(data: mmap.mmap) -> int:
    """The least size that a Matroska, RIFF or Ogg file's own structure implies, or else 0."""
    if data[:4] == _MATROSKA_MAGIC and (at := data.find(_MATROSKA_SEGMENT, 0, 256) + 4) > 4:
        width = 9 - int.from_bytes(data[at : at + 1]).bit_length()
        unknown = 2 ** (7 * width) - 1
        size = int.from_bytes(data[at : at + width]) & unknown
        return 0 if size == unknown else at + width + size
    if data[:4] == b"RIFF":
        # A file that was written to a pipe states the largest size instead of its own.
        size = int.from_bytes(data[4:8], "little")
        return size if size < 0x7FFF0000 else 0
    if data[:4] == b"OggS":
        at = data.rfind(b"OggS\x00")
        if not int.from_bytes(data[at + 5 : at + 6]) & _OGG_LAST_PAGE:
            return len(data) + 1
    return 0


def read_header(path: Path) -> bytes:
    """Check that a file is whole. For MP4 and Matroska, give its description of the tracks."""
    if not path.is_file():
        raise ViewcastError(f"{path} is not a file. Check the path.")
    if path.stat().st_size == 0:
        raise _truncated(path, "it is empty")
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        is_mp4 = data[4:8] == b"ftyp"
        boxes = {name: (start, end) for name, start, end in boxes_in(data)} if is_mp4 else {}
        ends = [end for name, (_, end) in boxes.items() if name in (b"moov", b"moof", b"mdat")]
        if max(ends, default=_stated_size(data)) > len(data):
            raise _truncated(path, f"it breaks off after {len(data):,} bytes")
        if data[:4] == _MATROSKA_MAGIC:
            return data[: max(data.find(_MATROSKA_CLUSTER), 0)]
        return data[slice(*boxes.get(b"moov", (0, 0)))]


@contextmanager
def open_media(path: Path, pictures: bool = True) -> Iterator[InputContainer]:
    """Open a local file. FFmpeg's errors, while it is open, become one clear line.

    Without `pictures`, FFmpeg is spared decoding one in order to describe the video.
    """
    options = {} if pictures else {"skip_frame": "all"}
    try:
        # An absolute path cannot be taken for one of FFmpeg's protocols.
        with av.open(str(path.absolute()), options=options, **_LENIENT_TEXT) as container:
            yield container
    except av.FFmpegError as error:
        raise ViewcastError(
            f"{path} cannot be decoded ({error.strerror}). It is truncated, damaged or not a "
            "media file: check that it plays to its end."
        ) from error


def as_fraction(ratio: Any) -> Fraction:
    """One of PyAV's ratios, whose class differs between its versions. An unknown one is 0."""
    return Fraction(ratio.numerator, ratio.denominator) if ratio else Fraction(0)


def start_s(container: InputContainer) -> float:
    """The timestamp of media time 0. Broadcast streams start at any value."""
    return max(container.start_time or 0, 0) / av.time_base


def read_packets(path: Path, container: InputContainer, stream: Stream) -> Iterator[Packet]:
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
