"""The units of an encode's work. A task holds only plain data, and writes no file itself."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from viewcast.adaptation.encodes import MAP_GRID, init_path, pack_errors, segment_path
from viewcast.encoding.ladder import Ladder
from viewcast.encoding.measuring import decoded_at, sphere_errors
from viewcast.encoding.output_folder import PROGRESS
from viewcast.encoding.segments import EncodedSegment, encode_segments, measured_frames
from viewcast.encoding.size_matching import ordinary_of_size
from viewcast.media.sound_streams import sound_segments
from viewcast.media.sound_tracks import SoundTrack
from viewcast.sphere.directions import Ints


class SegmentRecord(BaseModel):
    """What is known of a finished segment. Each list has an entry for each rung."""

    bytes: list[int]
    codecs: list[str]
    errors: list[str]


class SoundRecord(BaseModel):
    """A finished sound track: each segment's bytes, and its start and duration in samples."""

    bytes: list[int]
    starts: list[int]
    durations: list[int]


Files = dict[str, bytes]
"""Contents by path within the encode's subfolder, to be written in this order."""


class Variant(NamedTuple):
    """One way of encoding every segment and rung, such as a version or the ordinary encode.

    Attributes:
        name: Unique within the encode.
        streams: Each rung's folder, or None if only measurements are kept.
        version: The number in its segments' names.
        is_measured: Whether its errors are recorded.
    """

    name: str
    streams: tuple[str, ...] | None
    version: int
    is_measured: bool

    def record_path(self, segment: int) -> str:
        return f"{PROGRESS}/{self.name}-{segment}.json"

    def media_paths(self, segment: int) -> list[str]:
        return [segment_path(stream, segment, self.version) for stream in self.streams or ()]


@dataclass(frozen=True, eq=False)
class VideoTask:
    """Some segments of one variant.

    Attributes:
        ladder: The video and the encoder's settings.
        variant: What to store of them.
        maps: Each segment's quality map, or None for no map.
        sizes: If given, each segment's bytes at each rung, which an ordinary encode is to match.
    """

    ladder: Ladder
    variant: Variant
    maps: dict[int, Ints | None]
    sizes: dict[int, list[int]] | None = None

    @property
    def frames(self) -> int:
        return sum(len(self.ladder.frames_of(segment)) for segment in self.maps)

    def run(self, threads: int = 1, on_frame: Callable[[], None] = lambda: None) -> Iterator[Files]:
        """Yield each segment's files, with its record last."""
        ladder, variant = self.ladder, self.variant

        def frames_to_measure(segment: int) -> set[int]:
            if not variant.is_measured:
                return set()
            # A last segment may be too short to hold a step.
            return set(measured_frames(ladder, segment).values()) or {0}

        options = (threads, frames_to_measure, on_frame)
        encoded: Iterator[EncodedSegment]
        if self.sizes:
            encoded = (
                ordinary_of_size(ladder, n, sizes, *options) for n, sizes in self.sizes.items()
            )
        else:
            encoded = encode_segments(ladder, self.maps, *options)
        for segment in encoded:
            files: Files = {}
            for stream, fragment in zip(variant.streams or (), segment.fragments, strict=False):
                files[segment_path(stream, segment.number, variant.version)] = fragment.media
                if segment.number == 0 and variant.version == 0:
                    files[init_path(stream)] = fragment.init
            record = SegmentRecord(
                bytes=[len(fragment.media) for fragment in segment.fragments],
                codecs=[fragment.codec for fragment in segment.fragments],
                errors=self._errors(segment) if variant.is_measured else [],
            )
            yield files | {variant.record_path(segment.number): record.model_dump_json().encode()}

    def _errors(self, segment: EncodedSegment) -> list[str]:
        packed = []
        for rung, fragment in zip(self.ladder.rungs, segment.fragments, strict=True):
            originals = segment.originals[rung.height]
            geometry = self.ladder.converter(rung.height).geometry
            errors = [
                sphere_errors(originals[place], frame, geometry, MAP_GRID)
                for place, frame in decoded_at(fragment, originals).items()
            ]
            packed.append(pack_errors(np.mean(errors, axis=0)))
        return packed


@dataclass(frozen=True, eq=False)
class SoundTask:
    """One whole sound track, which is encoded in a single pass so that its joins are silent."""

    ladder: Ladder
    track: SoundTrack
    frames = 0

    def run(self, threads: int = 1, on_frame: Callable[[], None] = lambda: None) -> Iterator[Files]:
        """Yield each segment's file, and then the track's record."""
        record, name = SoundRecord(bytes=[], starts=[], durations=[]), self.track.name
        segments = sound_segments(self.ladder.video, self.track, self.ladder.segment_s)
        for number, segment in enumerate(segments):
            record.bytes.append(len(segment.media))
            record.starts.append(segment.start)
            record.durations.append(segment.duration)
            init = {init_path(name): segment.init} if number == 0 else {}
            yield init | {segment_path(name, number): segment.media}
        yield {sound_record_path(self.track): record.model_dump_json().encode()}


EncodeTask = VideoTask | SoundTask


def sound_record_path(track: SoundTrack) -> str:
    return f"{PROGRESS}/{track.name}.json"
