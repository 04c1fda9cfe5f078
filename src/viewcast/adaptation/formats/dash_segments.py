"""The segments of one Representation of an MPD: how long they are, and how large."""

import re
from collections.abc import Iterator, Mapping
from itertools import count, islice, takewhile
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urljoin
from xml.etree.ElementTree import Element

import numpy as np

from viewcast.adaptation.manifest import MAX_ENTRIES, check_layout, count_segments
from viewcast.errors import ViewcastError
from viewcast.sphere.directions import Floats

_ISO_DURATION = re.compile(
    r"P(?:0+Y)?(?:0+M)?(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:\.\d*)?)S)?)?"
)
_SECONDS_IN_EACH = (86400, 3600, 60, 1)
_LENGTH_SLACK = 0.1
"""The share by which segments may differ, as when a timeline makes up for a frame."""
_NTSC_STRETCH = 1.001
"""At 29.97 frames a second, a segment that an MPD calls 1 s long lasts this long."""
_DURATION_STEP_S = 0.1
"""FFmpeg rounds an MPD's duration down to this."""


class Timing(NamedTuple):
    """A stream's length, and that of each of its segments but the last, in seconds."""

    segment_s: float
    duration_s: float


class StreamSegments(NamedTuple):
    """One tile at one rung."""

    stated: Timing
    measured: Timing
    """The stated timing, set right by the number of segments that there really are."""
    bits: Floats | None
    """None unless every segment's size is known."""


def read_segments(path: Path, levels: list[Element], most_segments: int) -> StreamSegments:
    """Find a Representation's segments.

    Args:
        path: The MPD, beside which segment files are looked for.
        levels: The MPD, Period, AdaptationSet and Representation. Each inherits from those above.
        most_segments: More than these are refused.

    Raises:
        ViewcastError: The segments have no length, or differing ones, or are too many.
        KeyError: An attribute is missing.
        ValueError: An attribute is malformed.
    """
    stream = _Representation(path, levels)
    stated = stream.timing()
    expected = count_segments(stated.duration_s, stated.segment_s)
    if expected > most_segments:
        raise ViewcastError(f"{path} lists over {MAX_ENTRIES:,} tile segments. Split the video.")
    bits = list(islice(stream.sizes_bits(), expected + 1))
    # A segment beyond the end counts only if the duration's rounding could have hidden it.
    if stated.duration_s + _DURATION_STEP_S <= expected * stated.segment_s:
        bits = bits[:expected]
    reach_s = len(bits) * stated.segment_s * _NTSC_STRETCH + _DURATION_STEP_S
    if not bits or (len(bits) < expected and reach_s < stated.duration_s):
        return StreamSegments(stated, stated, None)
    measured = stated
    if len(bits) < expected:
        measured = stated._replace(segment_s=stated.duration_s / len(bits))
    elif len(bits) > expected:
        measured = stated._replace(duration_s=expected * stated.segment_s + _DURATION_STEP_S / 2)
    return StreamSegments(stated, measured, np.array(bits))


class _Representation:
    def __init__(self, path: Path, levels: list[Element]) -> None:
        self.path, self.levels = path, levels
        tags = ("{*}SegmentTemplate", "{*}SegmentList")
        sources = [found for level in levels for tag in tags for found in level.findall(tag)]
        self.settings = {key: value for source in sources for key, value in source.attrib.items()}
        self.entries = [entry for source in sources for entry in source.findall("{*}SegmentURL")]
        timelines = [source.findall("{*}SegmentTimeline/{*}S") for source in sources]
        self.timeline = next(filter(None, reversed(timelines)), [])
        self.runs = [(int(run.attrib["d"]), int(run.get("r", 0)) + 1) for run in self.timeline]
        """Ticks a segment, and how many are that long. No count means: until the end."""

    def timing(self) -> Timing:
        root, period, *_ = self.levels
        if not self.runs and "duration" not in self.settings:
            raise ViewcastError(
                f"{self.path} does not give its segments' length. Use a SegmentTemplate or "
                "SegmentList."
            )
        ticks_a_second = int(self.settings.get("timescale", 1))
        first_ticks = self.runs[0][0] if self.runs else int(self.settings["duration"])
        check_layout(str(self.path), 1, 1, first_ticks / ticks_a_second, [1])
        if not self.runs or self.runs[-1][1] <= 0:
            duration = period.get("duration") or root.attrib["mediaPresentationDuration"]
            return Timing(first_ticks / ticks_a_second, _seconds(duration))
        ticks, counts = np.array(self.runs, float).T
        duration_s = float(ticks @ counts) / ticks_a_second
        counts[-1] -= 1  # The last segment may have any length.
        if (np.abs(ticks[counts > 0] / first_ticks - 1) > _LENGTH_SLACK).any():
            raise ViewcastError(f"{self.path}: the segments differ in length. Only the last may.")
        mean_ticks = np.average(ticks, weights=counts) if counts.any() else first_ticks
        return Timing(float(mean_ticks) / ticks_a_second, duration_s)

    def sizes_bits(self) -> Iterator[float]:
        """Each segment's, until one is not known."""
        ranges = [entry.get("mediaRange", "") for entry in self.entries]
        if ranges and all(ranges):
            ends = (byte_range.split("-") for byte_range in ranges)
            return (8.0 * (int(last) - int(first) + 1) for first, last in ends)
        base = ""
        for level in self.levels:
            base = urljoin(base, level.findtext("{*}BaseURL", "").strip())
        files = (self.path.parent / unquote(urljoin(base, name)) for name in self._names())
        return (8.0 * file.stat().st_size for file in takewhile(Path.is_file, files))

    def _names(self) -> Iterator[str]:
        if self.entries:
            yield from (entry.get("media", "") for entry in self.entries)
        elif "media" in self.settings:
            rung = self.levels[-1]
            fields = {"RepresentationID": rung.get("id", ""), "Bandwidth": rung.attrib["bandwidth"]}
            numbers = count(int(self.settings.get("startNumber", 1)))
            for number, time in zip(numbers, self._start_ticks(), strict=False):
                yield _fill(self.settings["media"], {**fields, "Number": number, "Time": time})

    def _start_ticks(self) -> Iterator[int]:
        time = int(self.timeline[0].get("t", 0)) if self.timeline else 0
        for ticks, segments in self.runs or [(int(self.settings["duration"]), 0)]:
            yield from islice(count(time, ticks), segments if segments > 0 else None)
            time += ticks * segments


def _fill(template: str, fields: Mapping[str, object]) -> str:
    """`$Number%05d$` becomes the field, padded with zeros, and `$$` a dollar sign."""
    return re.sub(
        r"\$(\w*)(?:%0(\d\d?)d)?\$",
        lambda match: str(fields.get(match[1], "$")).zfill(int(match[2] or 0)),
        template,
    )


def _seconds(duration: str) -> float:
    if not (match := _ISO_DURATION.fullmatch(duration.strip())):
        raise ValueError(f"{duration!r} is not a duration such as PT1M30S")
    return float(np.dot([float(part or 0) for part in match.groups()], _SECONDS_IN_EACH))
