"""How often the test of head motion faults real viewings, and how often it catches misread ones.

python benchmarks/head_motion.py DATA
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from viewcast import ViewcastError, read_traces
from viewcast.sphere.directions import from_yaw_pitch, to_yaw_pitch
from viewcast.traces.clock import RATE_HZ
from viewcast.traces.motion import motion_fault, unworn_samples
from viewcast.traces.viewing import Viewing

DATASETS = ("david", "wu", "jin", "xu_cvpr", "nasrabadi")
LOGS_PER_DATASET = 100
FRAME_RATE = 30


def in_radians(viewing: Viewing) -> Viewing:
    """The viewing that its radians give when they are read as degrees."""
    return replace(
        viewing, directions=from_yaw_pitch(*np.radians(to_yaw_pitch(viewing.directions)))
    )


def is_refused(viewing: Viewing, rows_per_s: int, units_per_s: int) -> bool:
    """Whether a log of only this viewing, with that rate and unit of time, is refused."""
    times_s = viewing.steps / RATE_HZ
    logged_s = np.arange(np.ceil(times_s[0]) * rows_per_s, times_s[-1] * rows_per_s) / rows_per_s
    directions = [np.interp(logged_s, times_s, axis) for axis in viewing.directions.T]
    log = pl.DataFrame(
        {"time": logged_s * units_per_s, **dict(zip("xyz", directions, strict=True))}
    )
    try:
        read_traces(log.with_columns(video=0, viewer=0), form="vector", axes="viewcast")
    except ViewcastError:
        return True
    return False


def main(data: Path) -> None:
    print(
        "| Dataset | Viewings | Faulted | Unworn | Radians caught | True 1 Hz refused "
        "| 30 fps frames caught | 10 Hz counter caught |\n" + "| --- " * 8 + "|"
    )
    for name in DATASETS:
        traces = read_traces(data / "traces" / f"{name}.parquet")
        viewings = [viewing for video in traces.videos for viewing in traces.viewings(video)]
        faulted = sum(motion_fault(viewing) is not None for viewing in viewings)
        unworn = sum(unworn_samples(viewing.directions).any() for viewing in viewings)
        some = [viewings[i] for i in np.linspace(0, len(viewings) - 1, LOGS_PER_DATASET, dtype=int)]
        shares = [
            np.mean([motion_fault(in_radians(viewing)) is not None for viewing in some]),
            *(
                np.mean([is_refused(viewing, *clock) for viewing in some])
                for clock in ((1, 1), (FRAME_RATE, FRAME_RATE), (10, 10))
            ),
        ]
        cells = [name, f"{len(viewings):,}", faulted, unworn, *(f"{s:.0%}" for s in shares)]
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1])) if len(sys.argv) == 2 else sys.exit(__doc__)
