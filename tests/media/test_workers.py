import os
import subprocess
import sys
import time

import psutil
import pytest
from media.media_files import grey_pictures, write_media

from viewcast.errors import ViewcastError
from viewcast.media.workers import Failure, run_here, run_on_processes


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_an_error_ends_only_its_own_job():
    def work(number):
        if number == 2:
            raise ViewcastError("two.mp4 is bad.")
        return 6 // number

    zero, one, two = (result for _, result in run_here(work, range(3)))
    assert zero.message("zero.mp4").startswith("zero.mp4: ZeroDivisionError")
    assert (one, two.message("two.mp4")) == (6, "two.mp4 is bad.")


def test_only_the_job_that_keeps_killing_its_worker_is_lost():
    def work(number):
        return os._exit(1) if number == 1 else 10 * number

    results = dict(run_on_processes(work, range(6), 1))
    lost = results.pop(1)
    assert isinstance(lost, Failure)
    assert "worker was lost" in lost.cause
    assert results == {0: 0, 2: 20, 3: 30, 4: 40, 5: 50}


def test_jobs_are_taken_a_few_at_a_time():
    jobs = iter(range(1000))
    next(run_on_processes(abs, jobs, 1))
    assert next(jobs) < 5


@pytest.mark.parametrize("stop", ["kill", "terminate"])
def test_a_killed_job_leaves_no_worker_and_no_partial_folder(tmp_path, stop):
    for name in "ab":  # Two pictures, ten hours apart.
        write_media(tmp_path / f"{name}.mkv", grey_pictures([0, 9]), times=[0, 36_000])
    output = tmp_path / "out"
    command = ["analyze", tmp_path / "a.mkv", tmp_path / "b.mkv", "--workers", "2", "-o", output]
    job = subprocess.Popen([sys.executable, "-m", "viewcast", *command], stderr=subprocess.DEVNULL)
    try:
        wait_until(lambda: len(list(output.glob(".partial-*/**/saliency.npy"))) == 2)
    finally:
        workers = psutil.Process(job.pid).children(recursive=True)
        getattr(job, stop)()
        job.wait()

    def survivors():
        _, alive = psutil.wait_procs(workers, timeout=0)
        return [each for each in alive if each.status() != psutil.STATUS_ZOMBIE]

    try:
        wait_until(lambda: not survivors(), 20)
    finally:
        for worker in survivors():
            worker.kill()
    assert len(workers) >= 2
    assert list(output.iterdir()) == []
