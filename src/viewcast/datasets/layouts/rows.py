"""What the readers share: numbered rows in, a part of a log out."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from viewcast.errors import ViewcastError, option
from viewcast.logs.conventions import Convention
from viewcast.logs.gathering import LogPart
from viewcast.logs.table_files import Table, read_table, reading_errors
from viewcast.sphere.directions import Floats, to_uv
from viewcast.storage import Location


def count_numbers(line: str) -> int:
    """How many cells a line has if all are numbers; otherwise 0."""
    cells = line.split(",")
    return (
        len(cells) if all(re.fullmatch(r"\s*[-+]?[\d.]+([eE].?\d+)?\s*", c) for c in cells) else 0
    )


def read_numbers(
    source: "Location | bytes", place: object, columns: Sequence[int], skip_lines: int = 0
) -> Floats:
    """Comma-separated columns, by position. Whatever is not a number becomes NaN."""
    with reading_errors(place):
        cells = pl.read_csv(
            source if isinstance(source, Path | bytes) else source.read_bytes(),
            has_header=False,
            schema={str(index): pl.String for index in range(max(columns) + 1)},
            skip_lines=skip_lines,
            truncate_ragged_lines=True,
            missing_columns="insert",
            extra_columns="ignore",
            raise_if_empty=False,
            glob=False,
        )
    numbers = pl.nth(columns).str.strip_chars().cast(pl.Float64, strict=False)
    return cells.select(numbers).to_numpy(writable=True)


def pose_columns(convention: Convention, poses: Floats) -> dict[str, Floats]:
    """`u, v`, and a quaternion's `roll`. They are NaN for a pose that is no direction."""
    valid = convention.valid(poses)
    columns = dict(zip("uv", to_uv(convention.directions(poses[valid])), strict=True))
    if convention.form == "quaternion":
        columns["roll"] = convention.quaternion_roll_deg(poses[valid])
    for name, values in columns.items():
        columns[name] = np.full(len(poses), np.nan, np.float32)
        columns[name][valid] = values
    return columns


def make_part(
    place: object, video: str, viewer: str, first_line: int | None = 1, **columns: Floats
) -> LogPart:
    """One viewer's rows of one video, from a column for each role."""
    rows = pl.DataFrame(columns, nan_to_null=True).lazy()
    return LogPart(Table(rows, str(place), first_line), video, viewer)


def frame_seconds(beside: Location, time_unit: str | None) -> dict[str, float] | float:
    """A frame's duration: one for all videos from `time_unit`, or each video's from the nearest
    `frame_duration.csv` up to two folders above the file."""
    if time_unit:
        return float(Convention(time_unit=time_unit).seconds(1))
    for folder in beside.absolute().parents[:3]:
        if (table := folder / "frame_duration.csv").is_file():
            return dict(read_table(table, ["video", "seconds_per_frame"]).rows())
    return {}


def seconds_of(durations: dict[str, float] | float, video: str, place: object) -> float:
    """The duration of one video's frames, from what `frame_seconds` gave."""
    if not isinstance(durations, dict):
        return durations
    if video not in durations:
        raise ViewcastError(
            f"{place}: the frame rate of video {video!r} is unknown. "
            f"Pass {option('time_unit', '30fps')}, or "
            "put frame_duration.csv (video, seconds_per_frame) beside the data."
        )
    return durations[video]
