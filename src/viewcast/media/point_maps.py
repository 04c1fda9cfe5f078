"""Saliency from a table of points of interest, such as detected objects or tracked corners."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from viewcast.errors import ViewcastError
from viewcast.files import StrPath
from viewcast.logs.table_files import read_table, reading_errors, scan_table
from viewcast.media.content import SALIENCY_SHAPE, Description
from viewcast.media.saliency_writing import CHUNK_STEPS, write_saliency
from viewcast.sphere.directions import Floats, from_uv, great_circle_rad, grid_areas
from viewcast.sphere.smoothing import blur, to_unit_range
from viewcast.traces.clock import MAX_MEDIA_TIME_S, RATE_HZ
from viewcast.traces.table import Traces

_SPREAD_KAPPA = 40.0
_MAX_USUAL_GAP_S = 10
_LIMITS = {
    "time": (0, MAX_MEDIA_TIME_S),
    "second": (1, MAX_MEDIA_TIME_S),
    # Trackers follow a point a little past the frame's edge.
    **dict.fromkeys(("u", "v", "next_u", "next_v"), (-0.05, 1.05)),
    "weight": (0, 1e15),
}


def _read_points(path: Path) -> pl.DataFrame:
    """The columns `video, step, cell, weight`."""
    if not path.is_file():
        raise ViewcastError(f"{path} is not a file. Check the path.")
    with reading_errors(path):
        found = scan_table(path, _LIMITS.__contains__).rows.collect_schema()
    clock = "second" if "second" in found and "time" not in found else "time"
    columns = [clock, "u", "v"]
    if "weight" in found:
        columns += ["weight"]
    elif "next_u" in found:
        columns += ["next_u", "next_v"]
    table = read_table(path, ["video", *columns])
    values = {name: table[name].to_numpy() for name in columns}
    for name, column in values.items():
        low, high = _LIMITS[name]
        if (outside := column[(column < low) | (column > high)]).size:
            raise ViewcastError(
                f"{path}: {name} {outside[0]:g} is outside {low:g}..{high:g}. Give times in "
                "seconds, and positions as fractions of the frame."
            )
    if len(gaps := np.diff(np.unique(values[clock]))) > 1 and np.median(gaps) > _MAX_USUAL_GAP_S:
        raise ViewcastError(
            f"{path}: its times are usually {np.median(gaps):g} apart. Are they milliseconds? "
            "Give seconds."
        )
    weight = values.get("weight", np.ones(table.height))
    if "next_u" in values:
        ends = (from_uv(values[f"{end}u"], values[f"{end}v"]) for end in ("", "next_"))
        weight = great_circle_rad(*ends)
    rows, cols = SALIENCY_SHAPE
    row = np.clip(values["v"] * rows, 0, rows - 1).astype(np.intp)
    return table.select(
        "video",
        # Halves go up, as rounding them to the even step would leave every other one empty.
        step=np.floor((values[clock] - _LIMITS[clock][0]) * RATE_HZ + 0.501).astype(np.intp),
        cell=row * cols + np.floor(values["u"] * cols).astype(np.intp) % cols,
        weight=weight,
    )


def _maps(points: pl.DataFrame, least_steps: int) -> Iterator[Floats]:
    step, cell, weight = points.sort("step").select("step", "cell", "weight")
    sampled, starts = np.unique(step.to_numpy(), return_index=True)
    cells, weights = (np.split(column.to_numpy(), starts[1:]) for column in (cell, weight))
    # Points stay until the next sample is due. A steady rate off the grid has gaps of two lengths.
    gaps = np.diff(sampled) if len(sampled) > 1 else [RATE_HZ]
    usual, longer = np.quantile(gaps, [0.5, 0.9], method="higher")
    hold = int(min(longer, usual + 1, RATE_HZ))
    steps = max(int(sampled[-1]) + hold, least_steps)
    areas = grid_areas(*SALIENCY_SHAPE)
    for first in range(0, steps, CHUNK_STEPS):
        wanted = np.arange(first, min(first + CHUNK_STEPS, steps))
        latest = np.searchsorted(sampled, wanted, side="right") - 1
        mass = np.zeros((len(wanted), areas.size), np.float32)
        for index in np.flatnonzero((latest >= 0) & (wanted < sampled[latest] + hold)):
            mass[index] = np.bincount(cells[latest[index]], weights[latest[index]], areas.size)
        density = np.divide(mass.reshape(-1, *SALIENCY_SHAPE), areas, dtype=np.float32)
        yield to_unit_range(blur(density, _SPREAD_KAPPA))


def point_maps(table: StrPath, output: StrPath, traces: Traces | None = None) -> list[Path]:
    """Write each video's saliency from a table of points.

    Args:
        table: A file with the columns `video, time, u, v`: seconds, and fractions of the frame.
            `second`, counted from 1, may stand for `time`. A point weighs its `weight`, or else
            how far it moves to `next_u, next_v`.
        output: The folder in which each video has its content folder.
        traces: If given, blank maps follow to the end of each video's traces.

    Returns:
        The videos' folders.

    Raises:
        ViewcastError: The table cannot be read, or a value is out of range.
    """
    ends = {} if traces is None else dict(traces.frame.group_by("video").agg(pl.max("time")).rows())
    folders = []
    for (video,), points in _read_points(Path(table)).group_by("video", maintain_order=True):
        chunks = _maps(points, round(ends.get(video, 0) * RATE_HZ) + 1)
        folders.append(write_saliency(output, video, chunks, Description(kind="points")))
    return folders
