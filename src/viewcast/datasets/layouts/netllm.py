"""NetLLM's copies of Wu 2017 and Jin 2022: `<dataset>/video<n>/5Hz/simple_5Hz_user<m>.csv`."""

import re
from collections.abc import Iterator

import numpy as np

from viewcast.datasets.layouts.rows import count_numbers, make_part, pose_columns, read_numbers
from viewcast.errors import ViewcastError
from viewcast.logs.conventions import Convention
from viewcast.logs.gathering import LogPart
from viewcast.sphere.quaternions import from_intrinsic_zxy
from viewcast.storage import Location

_PLAYERS = {
    "Wu2017": Convention("quaternion", axes="unity", yaw_offset_deg=90),
    "Jin2022": Convention("quaternion", axes="unity", yaw_offset_deg=-90),
}
_NAME = re.compile(r"/video(\d+)/\d+Hz/simple_\d+Hz_user(\d+)\.csv$")


def fits(path: Location) -> object:
    return _NAME.search(path.as_posix())


def confirms(line: str) -> bool:
    return count_numbers(line) == 4


def read(files: list[Location], time_unit: str | None, notes: list[str]) -> Iterator[LogPart]:
    if len(folders := {file.absolute().parents[2] for file in files}) > 1:
        notes.append(f"{len(folders)} datasets were read as one, so their viewers share ids")
    for file in files:
        dataset = file.absolute().parents[2].name
        if dataset not in _PLAYERS:
            raise ViewcastError(
                f"{file}: Wu's and Jin's players face opposite ways, so the folder that holds "
                "video1, video2, ... must be named Wu2017 or Jin2022."
            )
        number, viewer = _NAME.findall(file.absolute().as_posix())[0]
        rows = read_numbers(file, file, range(4))
        if dataset == "Wu2017":
            experiment, index = divmod(int(number) - 1, 9)
            video, times = f"exp{experiment + 1}_{index}", rows[:, 0]
        else:
            video, times = number.zfill(2), rows[:, 0] - np.fmin.reduce(rows[:, 0], initial=np.inf)
        # Its "roll, pitch, yaw" are a rotation's Euler angles, not latitude and longitude.
        poses = pose_columns(_PLAYERS[dataset], from_intrinsic_zxy(rows[:, 1:]))
        yield make_part(file, video, viewer, 1, time=times, **poses)
