"""The time and memory that a catalogue's audiences take to build, and to update with one day.

python benchmarks/catalogue.py WORK [--rows 50000000] [--videos 2000] [--days 30]

The logs are generated into WORK, and kept there for the next run.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from multiprocessing import get_context
from pathlib import Path

RATE_HZ = 10
VIDEO_ROWS = 90 * RATE_HZ
ROW_GROUP = 50_000


def generate_day(file: Path, day: int, rows: int, videos: int) -> None:
    """Viewers who pick videos by Zipf's law, watch 30 to 90 s, and turn their heads in bursts."""
    import numpy as np
    import polars as pl

    rng = np.random.default_rng(day)
    lengths = rng.integers(VIDEO_ROWS // 3, VIDEO_ROWS + 1, rows // (VIDEO_ROWS // 3) + 1)
    lengths = lengths[: lengths.cumsum().searchsorted(rows) + 1]
    popularity = 1 / np.random.default_rng(0).permutation(np.arange(1, videos + 1))
    watched = rng.choice(videos, len(lengths), p=popularity / popularity.sum())
    if day == 1:
        watched[:videos] = np.arange(videos)[: len(watched)]  # So that every video has a viewer.
    watched.sort()
    viewing = np.repeat(np.arange(len(lengths)), lengths)
    sample = np.arange(len(viewing)) - np.repeat(lengths.cumsum() - lengths, lengths)

    def wander(step_deg: float):
        turns = rng.laplace(0, step_deg, len(viewing) + RATE_HZ - 1)
        return np.convolve(turns, np.ones(RATE_HZ) / RATE_HZ, "valid").cumsum()

    columns = {
        "video_id": pl.Series([f"video-{video:04}" for video in watched]).gather(viewing),
        "user_id": pl.Series([f"{day}-{user}" for user in range(len(lengths))]).gather(viewing),
        "media_time": (sample + rng.uniform(0, 0.2, len(sample))) / RATE_HZ,
        "yaw": ((wander(6) + 180) % 360 - 180).astype(np.float32),
        "pitch": (30 * np.sin(wander(2) / 30)).astype(np.float32),
        "bitrate_kbps": rng.integers(2_000, 20_000, len(sample), np.int32),
    }
    pl.DataFrame(columns).write_parquet(file, row_group_size=ROW_GROUP, mkdir=True)


def generate(logs: Path, days: int, day_rows: int, videos: int) -> None:
    for day in range(1, days + 2):
        folder = logs / ("past" if day <= days else "today") / f"dt={day:03}"
        generate_day(folder / "part-0.parquet", day, day_rows, videos)
    (logs / "whole").touch()


def measure(label: str, rows: int, source: Path, output: Path) -> tuple[float, float]:
    """Run `viewcast audience` in a fresh process, and print a row. Gives CPU and wall seconds."""
    command = [sys.executable, "-m", "viewcast", "audience", source, "-o", output]
    began = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        said = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"Failed: {label}")
    wall_s, cpu_s = time.perf_counter() - began, usage.ru_utime + usage.ru_stime
    changed = said.split("audiences of ")[1].split()[0]
    held = len(json.loads((output / "audiences.json").read_text())["videos"])
    figures = f"{cpu_s:.1f} s | {wall_s:.1f} s | {usage.ru_maxrss * 1024 / 1e6:,.0f} MB"
    print(f"| {label} | {rows / 1e6:.1f} M | {changed} of {held:,} | {figures} |", flush=True)
    return cpu_s, wall_s


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--rows", type=int, default=50_000_000)
    parser.add_argument("--videos", type=int, default=2000)
    parser.add_argument("--days", type=int, default=30)
    given = parser.parse_args()
    day_rows = given.rows // given.days
    logs = given.work / f"logs-{given.rows}-{given.videos}-{given.days}"
    if not (logs / "whole").exists():
        # In a process of its own, as a child's peak memory is at least its parent's.
        arguments = (logs, given.days, day_rows, given.videos)
        generator = get_context("spawn").Process(target=generate, args=arguments)
        generator.start()
        generator.join()
    folders = given.work / "audiences"
    shutil.rmtree(folders, ignore_errors=True)

    print("| Job | Rows | Videos written | CPU | Wall | Peak memory |\n" + "| --- " * 6 + "|")
    measure("Build 3 days", 3 * day_rows, logs / "past" / "dt=00[1-3]", folders / "few")
    measure("Add a day to 3 days", day_rows, logs / "today", folders / "few")
    build = measure(f"Build {given.days} days", given.rows, logs / "past", folders / "all")
    update = measure(f"Add a day to {given.days} days", day_rows, logs / "today", folders / "all")
    measure("Give that day again", day_rows, logs / "today", folders / "all")
    cpu, wall = (whole / day for whole, day in zip(build, update, strict=True))
    print(
        f"\nA build takes {cpu:.1f} times the CPU of a day's update, and {wall:.1f} times as long."
    )


if __name__ == "__main__":
    main()
