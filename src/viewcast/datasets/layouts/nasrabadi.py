"""Nasrabadi et al. 2019: `Traces/<viewer>/<viewer>_<video>.csv`, a quaternion and a vector."""

import re
from collections.abc import Iterator

from viewcast.datasets.layouts.rows import count_numbers, make_part, pose_columns, read_numbers
from viewcast.logs.conventions import Convention
from viewcast.logs.gathering import LogPart
from viewcast.storage import Location

_VECTORS = Convention("vector", axes="unity")
_QUATERNIONS = Convention("quaternion", axes="unity", flip=("pitch",))
_NAME = re.compile(r"([0-9A-Z]{6})_(\d+) *\.csv")


def fits(path: Location) -> object:
    return _NAME.fullmatch(path.name)


def confirms(line: str) -> bool:
    return count_numbers(line) == 8


def read(files: list[Location], time_unit: str | None, notes: list[str]) -> Iterator[LogPart]:
    for file in files:
        viewer, video = _NAME.findall(file.name)[0]
        rows = read_numbers(file, file, range(8))
        # The vector is the dataset's own statement of the direction; only roll needs the rest.
        roll = pose_columns(_QUATERNIONS, rows[:, 1:5])["roll"]
        poses = pose_columns(_VECTORS, rows[:, 5:])
        yield make_part(file, video.zfill(2), viewer, 1, time=rows[:, 0], **poses, roll=roll)
