"""Sharing this machine's cores among an encode's tasks."""

import math
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextvars import copy_context
from typing import NamedTuple, Protocol, TypeVar

from viewcast.encoding.ladder import Ladder
from viewcast.media.workers import core_count

_MOST_PIXELS_AT_ONCE = 64_000_000
"""Two frames of 8K. An encoder holds dozens of frames, so larger ones get threads, not workers."""
_REPORT_EVERY_S = 0.2

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class CoreShare(NamedTuple):
    """How many tasks run at once, and how many threads each one's decoder and encoders get."""

    workers: int
    threads: int


def share_cores(ladder: Ladder, tasks: int, cores: int | None = None) -> CoreShare:
    """Whole tasks side by side waste the least, so threads take only the cores that are left."""
    cores = cores or core_count()
    frame = ladder.converter(max(ladder.video.height, *(rung.height for rung in ladder.rungs)))
    workers = max(min(cores, tasks, _MOST_PIXELS_AT_ONCE // (frame.width * frame.height)), 1)
    # With a second thread, the last task to end also uses the cores of those that have ended.
    return CoreShare(workers, min(max(math.ceil(cores / workers), 2), cores))


class OnFrame(Protocol):
    """Counts a task's finished frames, and raises if the task is to stop."""

    def __call__(self, count: int = 1) -> None: ...


class _StoppedError(Exception):
    """Ends a task because another one failed, or the user interrupted."""


def run_in_threads(
    work: Callable[[_Item, OnFrame], _Result],
    items: Sequence[_Item],
    workers: int,
    on_frames: Callable[[int], None],
) -> list[_Result]:
    """Call `work(item, on_frame)` for each item. FFmpeg's calls release Python's lock.

    `on_frames` is told, in this thread, how many more frames have been reported. The first error
    stops all tasks at their next frame, and is raised here.
    """
    stopping, frames = threading.Event(), [0] * len(items)

    def run(index: int) -> _Result:
        def on_frame(count: int = 1) -> None:
            if stopping.is_set():
                raise _StoppedError
            frames[index] += count

        return work(items[index], on_frame)

    pool = ThreadPoolExecutor(workers)
    try:
        futures = [pool.submit(copy_context().run, run, index) for index in range(len(items))]
        running, reported = set(futures), 0
        while running:
            ended, running = wait(running, _REPORT_EVERY_S, FIRST_EXCEPTION)
            for future in ended:
                future.result()
            total = sum(frames)
            on_frames(total - reported)
            reported = total
        return [future.result() for future in futures]
    finally:
        stopping.set()
        pool.shutdown(cancel_futures=True)
