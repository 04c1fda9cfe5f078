"""Xu et al., TPAMI 2018 (PVS-HM): `FULLdata_per_video_frame.mat`, as its README describes it."""

from collections.abc import Iterator
from importlib import import_module
from importlib.util import find_spec

import numpy as np

from viewcast.datasets.layouts.rows import frame_seconds, make_part, pose_columns, seconds_of
from viewcast.errors import ViewcastError
from viewcast.logs.conventions import Convention
from viewcast.logs.gathering import LogPart
from viewcast.storage import Location

_LEFT_IS_POSITIVE = Convention("yaw-pitch", "degrees", flip=("yaw",))
_SAMPLES_PER_FRAME = 2
PUBLISHED_NAME = "FULLdata_per_video_frame"
"""Nothing inside a MATLAB file says what it holds, so only this name is recognised unasked."""


def fits(path: Location) -> bool:
    return path.suffix.lower() == ".mat"


def confirms(line: str) -> bool:
    return line.startswith("MATLAB")


def _holds_paths(matrix: np.ndarray) -> bool:
    """Whether it has two columns for each viewer, and more samples than columns."""
    if matrix.ndim != 2 or matrix.dtype.kind not in "fiu":
        return False
    samples, columns = matrix.shape
    return bool(columns % 2 == 0 and samples > columns)


def read(files: list[Location], time_unit: str | None, notes: list[str]) -> Iterator[LogPart]:
    if find_spec("scipy") is None:
        raise ViewcastError("Reading a .mat file needs SciPy. Run: pip install scipy")
    matlab = import_module("scipy.io.matlab")
    for file in files:
        try:
            with file.open("rb") as opened:
                matrices = matlab.loadmat(opened)
        except (ValueError, OSError, NotImplementedError, matlab.MatReadError) as error:
            raise ViewcastError(f"{file} cannot be read: {error}") from None
        durations = frame_seconds(file, time_unit)
        for video, matrix in matrices.items():
            if video.startswith("__"):
                continue
            if not _holds_paths(matrix):
                raise ViewcastError(
                    f"{file}: {video} is not a matrix of latitude and longitude for each viewer."
                )
            times = np.arange(len(matrix)) * seconds_of(durations, video, file) / _SAMPLES_PER_FRAME
            for viewer in range(matrix.shape[1] // 2):
                angles = matrix[:, [2 * viewer + 1, 2 * viewer]].astype(np.float64)
                place = f"{file}, {video}, viewer {viewer}"
                poses = pose_columns(_LEFT_IS_POSITIVE, angles)
                yield make_part(place, video, str(viewer), None, time=times, **poses)
