"""Running many jobs here, on local processes or on a Dask cluster, so that one fault ends one job.

Each way takes jobs lazily, a few at a time, and yields `(job, result)` as they end. The
result of a job that raised an error, or that kept killing its worker, is a `Failure`.
"""

import _thread
import os
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any, TypeAlias, TypeVar

from viewcast.errors import (
    ViewcastError,
    Wording,
    current_wording,
    option,
    require_extra,
    worded_by,
)

Job = TypeVar("Job")
Result = TypeVar("Result")

_CONNECT_TIMEOUT_S = 10
_JOBS_PER_THREAD = 2
"""One runs and one waits, so that a worker never idles while its last result is stored."""
_LOOK_AGAIN_S = 1.0
"""While no job ends, this is how soon new workers get jobs, and a lost scheduler is noticed."""
_CLEAN_UP_S = 2.0

_orphaned = threading.Event()


@dataclass(frozen=True)
class Failure:
    """Why a job gave no result. Unless `names_its_place`, the cause does not say which job."""

    cause: str
    names_its_place: bool = False

    def message(self, place: object) -> str:
        """One line for the user, about the job at `place`."""
        return self.cause if self.names_its_place else f"{place}: {self.cause}"


Results: TypeAlias = Generator[tuple[Job, Result | Failure], None, None]


def core_count() -> int:
    """The cores that this process may use, within a container's limit."""
    import loky

    return int(loky.cpu_count())


def check_workers(workers: int | None) -> None:
    """Refuse a count under 1. None stands for one on each core."""
    if workers is not None and workers < 1:
        raise ViewcastError(f"{option('workers', workers)} is too few. Give 1 or more.")


def attempt(function: Callable[[Job], Result], job: Job) -> Result | Failure:
    """Run one job in this thread. Whatever it raises, the other jobs can go on."""
    try:
        return function(job)
    except ViewcastError as error:
        return Failure(str(error), names_its_place=True)
    except Exception as error:
        return Failure(f"{type(error).__name__}: {error}")


def run_here(function: Callable[[Job], Result], jobs: Iterable[Job]) -> Results[Job, Result]:
    """Run the jobs one after the other in this thread."""
    return ((job, attempt(function, job)) for job in jobs)


def run_on_processes(
    function: Callable[[Job], Result], jobs: Iterable[Job], processes: int
) -> Results[Job, Result]:
    """Run the jobs on local processes, which end when this one does, even if it is killed."""
    remaining = iter(jobs)
    while True:
        interrupted = []
        with _local_pool(processes) as pool:
            for job, future in _submit_lazily(pool, function, remaining, lambda: processes):
                if isinstance(future.exception(), BrokenExecutor):
                    interrupted.append(job)
                else:
                    yield job, _result_of(future)
        if not interrupted:
            return
        # One crash breaks the whole pool. Running each job alone finds the one that caused it.
        for suspect in interrupted:
            with _local_pool(1) as pool:
                yield suspect, _result_of(_submit(pool, function, suspect))


class Cluster:
    """A connection to a Dask cluster, which several threads may share. Close it after use.

    The cluster gives a lost worker's jobs to another worker.

    Raises:
        ViewcastError: No scheduler answers at the address, or later it goes away.
    """

    def __init__(self, scheduler: str) -> None:
        require_extra("cluster", option("scheduler"))
        from distributed import Client

        self._address = scheduler
        try:
            self._client: Any = Client(scheduler, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)  # type: ignore[no-untyped-call]
        except (OSError, ValueError) as error:
            raise ViewcastError(
                f"No Dask scheduler answers at {scheduler}. Check the address, as in "
                "tcp://host:8786."
            ) from error

    def close(self) -> None:
        """Disconnect, which drops the jobs that have not started and ends every `run`."""
        self._client.close()

    def threads(self) -> int:
        """How many jobs can run at once, as workers come and go. It is at least 1."""
        try:
            if self._client.status == "running":
                return max(sum(self._client.nthreads().values()), 1)
        except OSError:
            pass
        raise ViewcastError(
            f"The Dask scheduler at {self._address} went away. Run the job again to resume it."
        )

    def run(self, function: Callable[[Job], Result], jobs: Iterable[Job]) -> Results[Job, Result]:
        """Run the jobs on the cluster's workers."""
        executor = self._client.get_executor(pure=False)
        for job, future in _submit_lazily(executor, function, iter(jobs), self.threads):
            yield job, _result_of(future)


def _submit_lazily(
    executor: Executor,
    function: Callable[[Job], Result],
    jobs: Iterator[Job],
    threads: Callable[[], int],
) -> Iterator[tuple[Job, Future[Result | Failure]]]:
    """Jobs with their finished futures. Once the executor breaks, it takes no more of `jobs`."""
    running: dict[Future[Result | Failure], Job] = {}
    is_broken = False
    while True:
        room = 0 if is_broken else max(_JOBS_PER_THREAD * threads() - len(running), 0)
        for job in islice(jobs, room):
            running[_submit(executor, function, job)] = job
        if not running:
            return
        for future in wait(running, _LOOK_AGAIN_S, FIRST_COMPLETED).done:
            is_broken |= not future.cancelled() and isinstance(future.exception(), BrokenExecutor)
            yield running.pop(future), future


def _submit(
    executor: Executor, function: Callable[[Job], Result], job: Job
) -> Future[Result | Failure]:
    try:
        return executor.submit(_work, function, job, current_wording())
    except BrokenExecutor as error:
        refused: Future[Result | Failure] = Future()
        refused.set_exception(error)
        return refused


def _work(function: Callable[[Job], Result], job: Job, wording: Wording) -> Result | Failure:
    try:
        with worded_by(wording):
            return attempt(function, job)
    finally:
        if _orphaned.is_set():
            os._exit(1)


def _result_of(future: Future[Result | Failure]) -> Result | Failure:
    try:
        return future.result()
    except Exception as error:
        return Failure(f"its worker was lost ({type(error).__name__}). Was it out of memory?")


@contextmanager
def _local_pool(processes: int) -> Iterator[Executor]:
    # Unlike multiprocessing's workers, loky's do not run the caller's script again.
    import loky

    # Only this process holds the writing end, and the system closes it however the process ends.
    lifeline, held_end = Pipe(duplex=False)
    threads = str(max(core_count() // processes, 1))
    pool = loky.ProcessPoolExecutor(
        processes,
        initializer=_end_with_parent,
        initargs=(lifeline,),
        env={"OMP_NUM_THREADS": threads},
    )
    with lifeline, held_end:
        try:
            yield pool
        finally:
            pool.shutdown(kill_workers=True)


def _end_with_parent(lifeline: Connection) -> None:
    def watch() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv()
        _orphaned.set()
        _thread.interrupt_main()  # The job then removes what it has half written.
        time.sleep(_CLEAN_UP_S)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
