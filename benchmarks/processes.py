"""Times fresh processes, so that start-up counts and the peak memory is their own.

A child's peak is at least its parent's, so scripts that report it import nothing large.
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from pages import duration

PYTHON = (sys.executable, "-c")
VIEWCAST = (sys.executable, "-m", "viewcast")
FFMPEG = ("ffmpeg", "-v", "error", "-y")


class Cost(NamedTuple):
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{duration(self.seconds)}, {self.megabytes:,.0f} MB"


def run(*command: object, folder: Path | None = None) -> Cost:
    words, began = list(map(str, command)), time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(words, cwd=folder, **quiet) as process:
        complaints = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"Failed: {' '.join(words)}\n{complaints}")
    return Cost(time.perf_counter() - began, usage.ru_maxrss * 1024 / 1e6)


def run_parts(parts, usage: str) -> None:
    """For `script DATA WORK [PART ...]`: call the named parts, or all, with the two folders."""
    by_name = {part.__name__: part for part in parts}
    if len(sys.argv) < 3 or not by_name.keys() >= set(sys.argv[3:]):
        sys.exit(f"{usage}\nParts: {', '.join(by_name)}")
    for name in sys.argv[3:] or by_name:
        by_name[name](*(Path(folder).resolve() for folder in sys.argv[1:3]))
