"""`encode` on a catalogue: two Dask workers against one, and a run with faults against a clean one.

python benchmarks/catalogue_encode.py DATA speed|faults [--seconds 16] [--rung 480:26]

DATA/paired holds the videos and their viewers. It needs the `ffmpeg` command to cut excerpts, and
`faults` needs viewcast[dev] for its S3 server on loopback.
"""

import argparse
import logging
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
import psutil
from distributed import LocalCluster

import viewcast as vc
from viewcast.storage import locate

VIDEOS = ("drive", "elephant", "rhino")
FAILING_SHARE = 0.05


def cut_excerpts(data: Path, folder: Path, seconds: float) -> vc.Catalogue:
    """Copy the start of each video into `folder`, and give the viewers of that part."""
    folder.mkdir()
    for video in VIDEOS:
        source, cut = data / f"paired/{video}.mp4", folder / f"{video}.mp4"
        command = ["ffmpeg", "-v", "error", "-i", source, "-t", str(seconds), "-c", "copy", cut]
        subprocess.run(command, check=True)
    traces = vc.read_traces(data / "paired/traces.parquet").frame
    vc.Catalogue.write(vc.Traces(traces.filter(pl.col("time") < seconds)), folder / ".audiences")
    return vc.Catalogue(folder / ".audiences")


def local_cluster(workers: int) -> LocalCluster:
    """Single-threaded workers that have already imported viewcast, as a standing cluster's have."""
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        preload=["viewcast.encoding.running"],
        silence_logs=logging.CRITICAL,
    )


def speed(videos: Path, audiences: vc.Catalogue, work: Path, rungs: list[str]) -> None:
    seconds = {}
    for workers in (1, 2):
        with local_cluster(workers) as cluster:
            began, address = time.perf_counter(), cluster.scheduler_address
            output = work / f"by-{workers}"
            vc.encode_catalogue(videos, output, audiences, rungs=rungs, scheduler=address)
            seconds[workers] = time.perf_counter() - began
    print(f"One worker: {seconds[1]:.1f} s. Two workers: {seconds[2]:.1f} s.")
    print(f"Two run at {seconds[1] / seconds[2]:.2f} times the speed of one.")


def faults(videos: Path, audiences: vc.Catalogue, work: Path, rungs: list[str]) -> None:
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    from object_store import serving_s3

    clean = vc.encode_catalogue(videos, work / "clean", audiences, rungs=rungs, workers=1)
    with serving_s3() as store:
        for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
            del os.environ[name]
        os.environ.update(store.environment)
        bucket = locate("s3://catalogue")
        bucket.fs.mkdir(bucket.path)
        for file in videos.glob("*.mp4"):
            (bucket / "videos" / file.name).write_bytes(file.read_bytes())
        store.requests.clear()
        rng, killed = np.random.default_rng(0), []
        with local_cluster(2) as cluster:

            def fails(method: str, path: str) -> bool:
                if method == "PUT" and path.endswith("/1.m4s") and "video" in path and not killed:
                    killed.append(psutil.Process(cluster.workers[0].pid))
                    killed[0].kill()
                return rng.random() < FAILING_SHARE

            store.fails, address = fails, cluster.scheduler_address
            places = (bucket / "videos", bucket / "streams")
            faulty = vc.encode_catalogue(*places, audiences, rungs=rungs, scheduler=address)
        failed = sum(status == 503 for _, _, status, _ in store.requests)
        print(f"Workers killed: {len(killed)}. Requests failed: {failed} of {len(store.requests)}.")

        store.fails = lambda method, path: False
        alike = []
        for ours, theirs in zip(clean, faulty, strict=True):
            here = Path(ours.output, ours.encode.folder)
            there = locate(theirs.output) / theirs.encode.folder
            for file in filter(Path.is_file, here.rglob("*")):
                copy = there / file.relative_to(here).as_posix()
                alike.append(copy.is_file() and copy.read_bytes() == file.read_bytes())
        print(f"Files that are byte for byte those of the clean run: {sum(alike)} of {len(alike)}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("part", choices=["speed", "faults"])
    parser.add_argument("--seconds", type=float, default=16)
    parser.add_argument("--rung", action="append")
    arguments = parser.parse_args()
    with TemporaryDirectory() as folder:
        work = Path(folder)
        audiences = cut_excerpts(arguments.data, work / "videos", arguments.seconds)
        part = {"speed": speed, "faults": faults}[arguments.part]
        part(work / "videos", audiences, work, arguments.rung or ["480:26"])


if __name__ == "__main__":
    main()
