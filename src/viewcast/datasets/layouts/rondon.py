"""Rondón et al.'s form of five datasets: `sampled_dataset/<video>/<viewer>`, time and x, y, z."""

from collections.abc import Iterator

from viewcast.datasets.layouts.rows import count_numbers, make_part, pose_columns, read_numbers
from viewcast.logs.conventions import Convention
from viewcast.logs.gathering import LogPart
from viewcast.storage import Location

# x points at the frame's left edge, and y a quarter of the way across.
_VECTORS = Convention("vector", flip=("yaw",), yaw_offset_deg=180)


def fits(path: Location) -> bool:
    return not path.suffix and not path.name.isupper()


def confirms(line: str) -> bool:
    return count_numbers(line) == 4


def read(files: list[Location], time_unit: str | None, notes: list[str]) -> Iterator[LogPart]:
    for file in files:
        rows = read_numbers(file, file, range(4))
        poses = pose_columns(_VECTORS, rows[:, 1:])
        yield make_part(file, file.absolute().parent.name, file.name, 1, time=rows[:, 0], **poses)
