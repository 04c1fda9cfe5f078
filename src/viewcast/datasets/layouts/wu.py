"""Wu et al. 2017, as published: `Experiment_<n>/<viewer>/video_<k>.csv`, Unity quaternions."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from viewcast.datasets.layouts.rows import make_part, pose_columns, read_numbers
from viewcast.logs.conventions import Convention
from viewcast.logs.gathering import LogPart
from viewcast.storage import Location
from viewcast.traces.clock import REPLAY_JUMP_S

_PLAYER = Convention("quaternion", axes="unity", yaw_offset_deg=90)
_MOST_STALE_ROWS = 90


def fits(path: Location) -> object:
    return re.fullmatch(r"video_\d+\.csv", path.name)


def confirms(line: str) -> bool:
    return line.startswith("Timestamp,PlaybackTime,UnitQuaternion.x,")


def read(files: list[Location], time_unit: str | None, notes: list[str]) -> Iterator[LogPart]:
    for file in files:
        rows = read_numbers(file, file, range(1, 6), skip_lines=1)
        # The first rows can still carry the playback time of whatever was shown before.
        restarts = np.flatnonzero(np.diff(rows[:_MOST_STALE_ROWS, 0]) < -REPLAY_JUMP_S)
        stale = int(restarts[-1]) + 1 if len(restarts) else 0
        folder = file.absolute().parent
        experiment = re.fullmatch(r"(?i)experiment_(\d+)", folder.parent.name)
        video = file.stem.replace("video", f"exp{experiment[1]}") if experiment else file.stem
        poses = pose_columns(_PLAYER, rows[:, 1:])
        part = make_part(file, video, folder.name, 2, time=rows[:, 0], **poses)
        yield replace(part, unwanted=("stale, from before playback started", stale))
