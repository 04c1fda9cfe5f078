"""Forecasts that another program made, read from a table."""

import numpy as np
import polars as pl

from viewcast.errors import ViewcastError
from viewcast.files import StrPath
from viewcast.logs.table_files import read_table
from viewcast.sphere.directions import Directions, from_yaw_pitch
from viewcast.traces.clock import HORIZON_STEPS, RATE_HZ

_ROUNDING_RAD = 0.01


def read_forecasts(path: StrPath, windows: pl.DataFrame) -> Directions:
    """(windows, 25, 3) from rows of `video, viewer, origin, time, yaw, pitch`.

    `viewing` is needed too where a viewer replays. Every step of every window must be there, once.
    """
    ids = ["video", "viewer", "viewing"] if windows["viewing"].max() else ["video", "viewer"]
    rows = read_table(path, [*ids, "origin", "time", "yaw", "pitch"])
    if (steep := rows.filter(pl.col("pitch").abs() > 90)).height:
        raise ViewcastError(
            f"{path}: pitch {steep['pitch'][0]} is outside -90..90. Are yaw and pitch swapped?"
        )
    as_steps = (pl.col("origin", "time") * RATE_HZ).round()
    ahead = pl.DataFrame({"ahead": np.arange(1, HORIZON_STEPS + 1) / RATE_HZ})
    wanted = windows.join(ahead, how="cross", maintain_order="left_right").select(
        *ids, "origin", time=pl.col("origin") + pl.col("ahead")
    )
    keys = [*ids, "origin", "time"]
    given = rows.with_columns(as_steps).cast({key: wanted.schema[key] for key in ids})
    found = wanted.with_columns(as_steps).join(given, on=keys, how="left", maintain_order="left")
    for wrong, cause in (
        (pl.col("yaw").is_null(), "no"),
        (pl.struct(keys).is_duplicated(), "more than one"),
    ):
        if (bad := found.filter(wrong)).height:
            row = bad.row(0, named=True)
            raise ViewcastError(
                f"{path} has {cause} forecast of viewer {row['viewer']!r} in {row['video']!r} "
                f"from origin {row['origin'] / RATE_HZ} for time {row['time'] / RATE_HZ}. "
                "The table of errors from scoring last-pose lists the windows."
            )
    yaw, pitch = found["yaw"].to_numpy(), found["pitch"].to_numpy()
    yaw_fits_radians = 0 < np.abs(yaw).max() <= 2 * np.pi + _ROUNDING_RAD
    if yaw_fits_radians and np.abs(pitch).max() <= np.pi + _ROUNDING_RAD:
        raise ViewcastError(
            f"{path}: every angle is so small that it may be radians. Give degrees."
        )
    return from_yaw_pitch(yaw, pitch).reshape(-1, HORIZON_STEPS, 3)
