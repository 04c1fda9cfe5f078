"""Keeps a GPU supplied with batches, which one processor core cannot do alone."""

import multiprocessing
import os
import shutil
import sys
from collections.abc import Callable, Iterator, Mapping

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

Batch = Mapping[str, np.ndarray | Tensor]
Batches = Callable[[int, int], Iterator[Batch]]
"""From (first step, stream number) to endless batches, the same whenever it is called again."""

_MOST_WORKERS = 6
_LEAST_SHARED_BYTES = 1e9
"""Workers hand batches over in shared memory, of which a container may have very little."""
_STREAMS_APART = 100_000
"""Between the stream numbers of one process's workers: more than there can be processes."""


def spare_workers(device: torch.device, processes: int) -> int:
    """None on a CPU, whose cores are busy training, or where a process cannot be forked."""
    if device.type == "cpu" or sys.platform != "linux":
        return 0
    if multiprocessing.current_process().daemon:  # As a Dask worker is. It may have no children.
        return 0
    if shutil.disk_usage("/dev/shm").free < _LEAST_SHARED_BYTES:
        return 0
    cores_each = len(os.sched_getaffinity(0)) // processes
    return min(max(cores_each - 1, 0), _MOST_WORKERS)


def load_batches(batches: Batches, first_step: int, process: int, workers: int) -> Iterator[Batch]:
    """Batches from `first_step` on. Workers each draw a stream of their own, and take turns."""
    if not workers:
        return batches(first_step, process)
    streams = _WorkerStreams(batches, first_step, process)
    return iter(DataLoader(streams, None, num_workers=workers, multiprocessing_context="fork"))


class _WorkerStreams(IterableDataset[Batch]):
    def __init__(self, batches: Batches, first_step: int, process: int) -> None:
        self.batches, self.first_step, self.process = batches, first_step, process

    def __iter__(self) -> Iterator[Batch]:
        worker = get_worker_info()
        assert worker is not None
        taken, stream = divmod(self.first_step + worker.id, worker.num_workers)
        return self.batches(taken, self.process + stream * _STREAMS_APART)
