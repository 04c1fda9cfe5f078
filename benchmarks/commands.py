"""Time whole commands, start-up included, each beside its floor or its peer.

python benchmarks/commands.py DATA WORK [PART ...]

WORK holds the inputs from speed_inputs.py.
"""

import tempfile
from pathlib import Path

from pages import fill_speed
from processes import FFMPEG, PYTHON, VIEWCAST, run, run_parts
from speed_sizes import LADDER, LOGS, NETWORKS, SCENE_SECONDS, TABLES

TABLE_FLOOR = "import numpy, onnxruntime, polars; polars.read_parquet('views.parquet')"
TRAINING_FLOOR = f"{TABLE_FLOOR}; import accelerate, onnxscript, torch"
MAPS_FLOOR = "import numpy; numpy.ones(({steps}, 96, 192), 'float16').tofile('{out}/floor')"
BARE_IMPORT = """
import sys, polars as pl
source, target = sys.argv[1:]
ids = {"video": pl.String, "viewer": pl.String}
if source.endswith(".csv"):
    rows = pl.read_csv(source, schema_overrides=ids)
else:
    rows = (pl.read_ndjson if source.endswith(".jsonl") else pl.read_parquet)(source)
rows.sort("video", "viewer", "time").write_parquet(target)
"""


def viewcast(line):
    return (*VIEWCAST, *line.split())


def column(jobs, folder, **values):
    """Each job's cost, run in order in `folder`. `{out}` stands for a new, empty folder."""
    with tempfile.TemporaryDirectory() as out:
        filled = ([word.format(out=out, **values) for word in words] for words in jobs.values())
        return [str(run(*words, folder=folder)) for words in filled]


def by_table(name, jobs, work):
    heads = ["{} × {} × {} s".format(*size) for size in TABLES.values()]
    columns = [column(jobs, work / size) for size in TABLES]
    fill_speed(name, ["Videos × viewers × length", *heads], zip(jobs, *columns, strict=True))


def tables(data, work):
    predict = "predict views.parquet -o {out}/forecasts.parquet"
    jobs = {
        "floor: load the libraries and the table": (*PYTHON, TABLE_FLOOR),
        "`import`": viewcast("import views.parquet -o {out}/table.parquet"),
        "`inspect`": viewcast("inspect views.parquet"),
        "`split`": viewcast("split views.parquet -o {out}/split.json"),
        "`audience`": viewcast("audience views.parquet -o {out}/audiences"),
        "`predict`": viewcast(predict),
        "`predict --audience`": viewcast(predict + " --audience {out}/audiences"),
        "`evaluate`": viewcast("evaluate views.parquet --model crowd"),
        "`plan`": viewcast("plan {out}/audiences -o {out}/plans --manifest " + LADDER),
    }
    by_table("tables", jobs, work)


def training(data, work):
    jobs = {
        "floor: load PyTorch, the exporter and the table": (*PYTHON, TRAINING_FLOOR),
        "`train crowd --steps 5`": viewcast("train crowd views.parquet --steps 5 -o {out}/run"),
        "`distill diffvp --steps 5`": viewcast("distill diffvp views.parquet --steps 5 -o {out}/a"),
        "`sampler diffvp`, 50 steps of DDIM": viewcast("sampler diffvp views.parquet -o {out}/b"),
        "`leaderboard` of `crowd`, with 0.6 s to train": viewcast(
            "leaderboard views.parquet --model crowd --cpu-minutes 0.01 -o {out}/board"
        ),
    }
    by_table("training", jobs, work)


def replays(data, work):
    command = viewcast(
        f"simulate views.parquet --video scene-000 --manifest {LADDER} --network networks-{{count}}"
    )
    jobs = {
        "floor: load the libraries and the table": (*PYTHON, TABLE_FLOOR),
        "`simulate`": command,
    }
    columns = [column(jobs, work / "usual", count=count) for count in NETWORKS]
    fill_speed("replays", ["Networks", *map(str, NETWORKS)], zip(jobs, *columns, strict=True))


def scenes(data, work):
    source, recoded = "videos/scene-000.mp4", "-c:a pcm_s16le -preset ultrafast {out}/again.mov"
    jobs = {
        "peer: FFmpeg codes it again": (*FFMPEG, "-i", source, *recoded.split()),
        "`generate`": viewcast("generate --videos 1 --rows 192 --seconds {seconds} -o {out}/new"),
        "floor: FFmpeg decodes it": (*FFMPEG, "-i", source, "-f", "null", "-"),
        "`analyze`": viewcast("analyze videos -o {out}/content"),
        "`maps preview`, as a picture": viewcast(
            "maps preview {out}/content/scene-000 -o {out}/a.png"
        ),
        "floor: NumPy writes blank maps": (*PYTHON, MAPS_FLOOR),
        "`maps import`": viewcast("maps import maps.npy --name other --rate 5 -o {out}/imported"),
        "`maps points`": viewcast("maps points points.csv -o {out}/points"),
        "`maps audience`": viewcast("maps audience traces.parquet -o {out}/audience"),
    }
    columns = [column(jobs, work / f"scene-{s}", seconds=s, steps=5 * s) for s in SCENE_SECONDS]
    heads = [f"{seconds} s" for seconds in SCENE_SECONDS]
    fill_speed("scenes", ["Length", *heads], zip(jobs, *columns, strict=True))


def logs(data, work):
    rows, fewest = [], min(count for _, count in LOGS.values())
    for label, (name, count) in LOGS.items():
        with tempfile.TemporaryDirectory() as folder:
            log, table = work / "logs" / name, Path(folder, "table.parquet")
            ours = run(*VIEWCAST, "import", log, "-o", table)
            peer = ["not run: it holds the whole log", ""]
            if count == fewest:
                theirs = run(*PYTHON, BARE_IMPORT, log, table)
                peer = [str(theirs), f"{ours.seconds / theirs.seconds:.2f}"]
        rows.append([label, f"{count:,}", str(ours), *peer])
    fill_speed("logs", ["Log", "Rows", "`import`", "Polars", "Ratio"], rows)


def others(data, work):
    table, split = data / "traces/xu_cvpr.parquet", data / "splits/xu_cvpr.json"
    jobs = {
        "floor: start Python": (*PYTHON, "pass"),
        "`--help`": viewcast("--help"),
        "floor: load NumPy, ONNX Runtime and Polars": (
            *PYTHON,
            "import numpy, onnxruntime, polars",
        ),
        "`data list`": viewcast("data list"),
        "`export crowd`": viewcast("export crowd -o {out}/crowd.onnx"),
        "`bench`, of which 2 s are its timings": viewcast("bench"),
        "`demo`": viewcast("demo -o {out}/demo"),
        "`evaluate` of `crowd` on `xu_cvpr`": (
            *viewcast("evaluate --model crowd --split"),
            *(str(path).replace("{", "{{").replace("}", "}}") for path in (split, table)),
        ),
    }
    fill_speed("others", ["Command", "Time and memory"], zip(jobs, column(jobs, work), strict=True))


if __name__ == "__main__":
    run_parts([tables, training, replays, scenes, logs, others], __doc__)
