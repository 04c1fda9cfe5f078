"""Write the inputs of the speed benchmarks into WORK, once. It needs FFmpeg and 2 GB of disk.

python benchmarks/speed_inputs.py DATA WORK [PART ...]
"""

import compileall
from pathlib import Path

import numpy as np
import polars as pl
from processes import FFMPEG, run, run_parts
from speed_sizes import LOGS, NETWORKS, SCENE_SECONDS, TABLES

import viewcast
from viewcast.logs.writing import write_traces
from viewcast.sphere.directions import wrap_deg
from viewcast.synthetic.viewers import generate_traces
from viewcast.synthetic.writing import write_scenes

LOG_RATE_HZ = 90
VIEWING_ROWS = 5_000
VIEWINGS_A_VIDEO = 5


def bytecode(data, work):
    """Compile the package, as installing it does. A checkout may not have been."""
    compileall.compile_dir(Path(viewcast.__file__).parent, quiet=1)


def tables(data, work):
    random = np.random.default_rng(7)
    for name, size in TABLES.items():
        (work / name).mkdir(parents=True, exist_ok=True)
        write_traces(generate_traces(*size, seed=7), work / name / "views.parquet")
    for count in NETWORKS:
        (folder := work / "usual" / f"networks-{count}").mkdir(exist_ok=True)
        for number, megabits in enumerate(random.lognormal(2, 0.5, (count, 300))):
            np.savetxt(folder / f"{number}.txt", np.column_stack([np.arange(300), megabits]))


def scenes(data, work):
    """A video with its viewers, and points and maps as another tool would give them."""
    random = np.random.default_rng(7)
    for seconds in SCENE_SECONDS:
        folder = work / f"scene-{seconds}"
        write_scenes(folder, videos=1, viewers=20, seconds=seconds, seed=7, rows=192)
        np.save(folder / "maps.npy", random.integers(0, 256, (5 * seconds, 64, 128), np.uint8))
        u, v = random.random((2, 50 * seconds))
        points = {"video": "scene", "time": np.arange(5 * seconds).repeat(10) / 5, "u": u, "v": v}
        pl.DataFrame(points).write_csv(folder / "points.csv")


def clips(data, work):
    folder, meeting = work / "clips", data / "media" / "meeting_ambix.mp4"
    folder.mkdir(parents=True, exist_ok=True)

    def copy(source, loops, seconds, name, *streams):
        looped = ("-stream_loop", loops, "-i", source, "-t", seconds)
        run(*FFMPEG, *looped, *streams, "-c", "copy", folder / name)

    for name, b_frames in (("4k-3.mp4", 3), ("4k-3-plain.mp4", 0)):
        # The meeting, enlarged and given grain so that it has a real 4K stream's bitrate.
        enlarge = ("-t", 3, "-an", "-vf", "scale=3840:1920,noise=alls=4:allf=t")
        coding = ("-c:v", "libx264", "-preset", "superfast", "-b:v", "25M", "-bf", b_frames)
        run(*FFMPEG, "-i", meeting, *enlarge, *coding, folder / name)
    copy(folder / "4k-3.mp4", 9, 30, "4k-30.mp4")
    copy(meeting, 61, 600, "aac.m4a", "-vn")
    for seconds in (1, 10):
        copy(meeting, 1, seconds, f"meeting-{seconds}.mp4", "-an")


def logs(data, work):
    (work / "logs").mkdir(parents=True, exist_ok=True)
    for name, rows in LOGS.values():
        path, log = work / "logs" / name, random_walks(rows, name.startswith("interleaved"))
        {".csv": log.write_csv, ".jsonl": log.write_ndjson}.get(path.suffix, log.write_parquet)(
            path
        )


def random_walks(rows: int, interleaved: bool) -> pl.DataFrame:
    """At 90 Hz with clock jitter. Interleaved, 200 viewers are logged at once."""
    random, batches, count = np.random.default_rng(0), [], rows // VIEWING_ROWS
    for first in range(0, count, 200):
        viewings = np.arange(first, min(first + 200, count))
        shape = len(viewings), VIEWING_ROWS
        steps = random.uniform(-0.5, 0.5, (3, *shape))
        columns = {
            "viewing": np.broadcast_to(viewings[:, None], shape),
            "time": ((np.arange(VIEWING_ROWS) + 0.5 + 0.3 * steps[0]) / LOG_RATE_HZ).round(4),
            "yaw": wrap_deg(3 * steps[1].cumsum(axis=1)).round(3),
            "pitch": steps[2].cumsum(axis=1).clip(-89, 89).round(3),
        }
        batch = pl.DataFrame({n: c.ravel("F" if interleaved else "C") for n, c in columns.items()})
        videos = viewings % (count // VIEWINGS_A_VIDEO)
        ids = pl.DataFrame({"video": [f"video-{n:04}" for n in videos]})
        ids = ids.with_columns(viewer=pl.Series([f"viewer-{n:09}" for n in viewings]))
        batches.append(ids[batch["viewing"] - first].hstack(batch.drop("viewing")))
    return pl.concat(batches)


if __name__ == "__main__":
    run_parts([bytecode, tables, scenes, clips, logs], __doc__)
