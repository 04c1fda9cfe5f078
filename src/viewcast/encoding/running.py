"""Doing what is left of one video's job, on this machine's cores or on a Dask cluster."""

from collections.abc import Callable
from functools import partial
from itertools import takewhile

import av

from viewcast.adaptation.encodes import Encode
from viewcast.encoding.job import EncodeJob
from viewcast.encoding.output_folder import PROGRESS, OutputFolder
from viewcast.encoding.tasks import EncodeTask
from viewcast.encoding.threads import OnFrame, run_in_threads, share_cores
from viewcast.errors import ViewcastError
from viewcast.media.workers import Cluster, Failure

OnProgress = Callable[[float], None]
"""Is told the share that is done, from 0 to 1."""

_STARTED = f"{PROGRESS}/started-with.txt"
"""Holds PyAV's version. By it, a worker knows that it shares the job's folder and encoder."""


def run_on_cores(job: EncodeJob, cores: int | None, on_progress: OnProgress) -> Encode:
    """Do what is left of a job in this process, and publish it."""
    ladder = job.plan.ladder
    frames_left = job.frames_left()
    share = share_cores(ladder, tasks=round(frames_left / ladder.segment_frames), cores=cores)

    def work(task: EncodeTask, on_frame: OnFrame) -> None:
        for files in task.run(share.threads, on_frame):
            job.store(files)
            on_frame(0)  # A sound track has no frames, and must stop when told to as well.

    def count(frames: int) -> None:
        nonlocal frames_left
        frames_left -= frames
        on_progress(1 - frames_left / job.frames)

    while tasks := job.tasks(share.workers):
        run_in_threads(work, tasks, share.workers, count)
    return job.finish()


def run_on_cluster(
    job: EncodeJob, output: OutputFolder, cluster: Cluster, on_progress: OnProgress
) -> Encode:
    """Have a cluster's workers do what is left of a job, and publish it.

    Workers read the source and write their segments themselves, so no video passes through here.
    """
    job.store({_STARTED: av.__version__.encode()})
    work = partial(_run_and_store, output, job.plan.folder)
    frames_left = job.frames_left()
    failures: list[Failure] = []
    while tasks := job.tasks(cluster.threads()):
        # After a failure, running tasks are awaited, so that none writes once the lock is gone.
        for task, result in cluster.run(work, takewhile(lambda _: not failures, tasks)):
            if isinstance(result, Failure):
                failures.append(result)
            frames_left -= task.frames
            on_progress(1 - max(frames_left, 0) / job.frames)
        if failures:
            raise ViewcastError(failures[0].message(job.plan.ladder.video.path))
    return job.finish()


def _run_and_store(output: OutputFolder, subfolder: str, task: EncodeTask) -> None:
    started_with = output.read(f"{subfolder}/{_STARTED}")
    if started_with is None:
        raise ViewcastError(
            f"A worker does not see {output}. Write to a folder or a bucket that all workers share."
        )
    if started_with.decode() != av.__version__:
        raise ViewcastError(
            f"A worker for {output} has PyAV {av.__version__}, and its segments might not fit "
            f"those of PyAV {started_with.decode()}. Install the same version everywhere."
        )
    for files in task.run():
        for path, contents in files.items():
            output.write(f"{subfolder}/{path}", contents)
