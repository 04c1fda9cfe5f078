"""David et al. 2018, as published: `Scanpaths/<video>_fixations.csv`, viewers one after another."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from viewcast.datasets.layouts.rows import make_part, read_numbers
from viewcast.errors import ViewcastError
from viewcast.logs.gathering import LogPart
from viewcast.storage import Location

_ENDING = "_fixations.csv"


def fits(path: Location) -> bool:
    return path.name.endswith(_ENDING)


def confirms(line: str) -> bool:
    return line.replace(" ", "").lower().startswith("#idx,longitude,latitude,start")


def read(files: list[Location], time_unit: str | None, notes: list[str]) -> Iterator[LogPart]:
    if len({file.name for file in files}) < len(files):
        raise ViewcastError(f"{files[0].name} is in several folders. Name H/Scanpaths alone.")
    for file in files:
        index, u, v, start_ms = read_numbers(file, file, range(4), skip_lines=1).T
        starts = np.union1d(0, np.flatnonzero(index == 0)).tolist()
        video = file.name.removesuffix(_ENDING)
        whole = make_part(file, video, "", time=start_ms / 1000, u=u, v=v)
        for viewer, (start, end) in enumerate(zip(starts, [*starts[1:], len(u)], strict=True)):
            table = replace(whole.table, rows=whole.table.rows[start:end], first_line=start + 2)
            yield LogPart(table, video, str(viewer))
