"""The aggregated layout of 360VidStr's collection: `<video>.txt`, with samples across the line.

The first line holds the times. Each viewer then has a line of pitches and a line of yaws, in
radians. The lines of a viewer who left early are shorter.
"""

import re
from collections.abc import Iterator

import numpy as np
import polars as pl

from viewcast.datasets.layouts.rows import make_part
from viewcast.errors import ViewcastError
from viewcast.logs.conventions import Convention, unit_of_date
from viewcast.logs.gathering import LogPart
from viewcast.logs.table_files import reading_errors
from viewcast.sphere.directions import Floats
from viewcast.storage import Location

_FEWEST_TIMES = 10
_RARE = 0.05


def fits(path: Location) -> bool:
    return path.suffix.lower() in (".txt", ".csv", ".tsv") and not re.match("(?i)readme", path.name)


def confirms(line: str) -> bool:
    try:
        times = [float(cell) for cell in _cells(line)[:-1]]  # The last may be cut short.
    except ValueError:
        return False
    return len(times) >= _FEWEST_TIMES and bool((np.diff(times) > 0).all())


def read(files: list[Location], time_unit: str | None, notes: list[str]) -> Iterator[LogPart]:
    for file in files:
        lines = _numbered_lines(file)
        if len(lines) < 3 or len(lines) % 2 == 0:
            raise ViewcastError(
                f"{file} has {len(lines)} lines of numbers. It needs one of times, and then one "
                "of pitch and one of yaw for each viewer."
            )
        (_, times), *angles = lines
        clock = _clock(times, time_unit, notes)
        pairs = zip(angles[::2], angles[1::2], strict=True)
        for viewer, ((number, pitch), (_, yaw)) in enumerate(pairs, start=1):
            if len(pitch) != len(yaw):
                raise ViewcastError(
                    f"{file}, line {number}: {len(pitch):,} pitches, but {len(yaw):,} yaws on the "
                    "next line. Is a line cut short, or missing?"
                )
            if len(pitch) > len(times):
                notes.append(f"{file}, line {number}: samples past the last time were left out")
            yaw, pitch = _over_the_poles(yaw[: len(times)], pitch[: len(times)])
            columns = {header: values[: len(yaw)] for header, values in clock.items()}
            place = f"{file}, viewer {viewer}"
            columns |= {"yaw_rad": yaw, "pitch_rad": pitch}
            yield make_part(place, file.stem, str(viewer), None, **columns)


def _cells(line: str) -> list[str]:
    """Beside another separator, a comma is a decimal comma."""
    line = line.replace('"', "").strip(" \t\r\n,;|")
    if re.search(r"[^,\s]\s+[^,\s]|[;|]", line):
        return re.split(r"\s*[;|\t]\s*|\s+", line.replace(",", "."))
    return re.split(r"\s*,\s*", line) if line else []


def _numbered_lines(file: Location) -> list[tuple[int, Floats]]:
    with reading_errors(file):
        lines = file.read_bytes().decode("utf-8-sig").splitlines()
    cells = (pl.Series(_cells(line), dtype=pl.String) for line in lines)
    numbers = (own.cast(pl.Float64, strict=False).to_numpy() for own in cells)
    return [(number, own) for number, own in enumerate(numbers, start=1) if len(own)]


def _clock(times: Floats, time_unit: str | None, notes: list[str]) -> dict[str, Floats]:
    """All viewers share the line of times, so if it holds dates, the first is the video's start."""
    date_unit = unit_of_date(times[0])
    if date_unit is None:
        return {"time": times}
    note = f"the times are dates in {time_unit or date_unit}, so they count from the first"
    notes += [] if note in notes else [note]
    if time_unit:
        return {"time": times - times[0]}
    return {"time": Convention(time_unit=date_unit).seconds(times - times[0])}


def _over_the_poles(yaw: Floats, pitch: Floats) -> tuple[Floats, Floats]:
    """A few pitches past a right angle are heads tipped right back. Many are a wrong reading."""
    past = (np.abs(pitch) > np.pi / 2) & (np.abs(pitch) <= np.pi)
    if past.mean() > _RARE:
        return yaw, pitch
    return yaw + np.pi * past, np.where(past, np.copysign(np.pi, pitch) - pitch, pitch)
