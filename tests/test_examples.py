"""The walkthroughs, run as a user runs them, on generated inputs."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import httpx
import numpy as np
import polars as pl
import pytest
from made_logs import degrees_from

import viewcast as vc
from viewcast.synthetic.scene import generate_scenes
from viewcast.synthetic.viewers import generate_traces
from viewcast.synthetic.writing import write_scene

EXAMPLES = Path(__file__).parents[1] / "examples"
SECONDS, VIEWERS = 14, 8
TRUTH = generate_traces(1, VIEWERS, SECONDS, seed=0).frame.with_columns(
    yaw=pl.col("u") * 360 - 180, pitch=90 - pl.col("v") * 180
)

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the examples are shell scripts")


def start(script, *arguments, folder, **variables):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return subprocess.Popen(
        ["bash", EXAMPLES / script, *arguments],
        cwd=folder,
        env=os.environ | {"PATH": path, "OMP_NUM_THREADS": "1"} | variables,
        stdout=subprocess.PIPE,
        text=True,
    )


def write_messy_log(path):
    """Unity's angles and milliseconds, interleaved, as a German spreadsheet saves them.

    The last row is repeated, and a broken one follows it.
    """
    rows = TRUTH.sort("time").select(
        pl.lit("007").alias("Film"),
        pl.col("viewer").rank("dense").cast(pl.String).str.zfill(3).alias(" User ID"),
        (pl.col("time") * 1000).round().alias("Playback Time (ms)"),
        (pl.col("yaw") % 360).alias("Yaw"),
        (-pl.col("pitch") % 360).alias("Pitch"),
    )
    rows = pl.concat([rows, rows.tail(1)])
    table = rows.write_csv(separator=";", decimal_comma=True)
    text = f"Viewing export\n\n{table}007;001;13900;NaN;NaN\n"
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")


def test_from_a_messy_log_to_a_service(tmp_path):
    write_messy_log(tmp_path / "my log.csv")
    write_scene(*generate_scenes(1, SECONDS, seed=0).values(), tmp_path / "my film.mp4", rows=32)
    arguments = ("my log.csv", "my film.mp4", "my results", "--axes", "unity", "--drop-invalid")
    arguments += ("--column", "video=Film")
    variables = {"STEPS": "2", "TILES": "1x4", "PORT": "0", "VIDEO_ID": "007"}
    samples = [{"time": 3.0, "yaw": 12.0, "pitch": -3.0}]
    question = {"video": "007", "samples": samples, "segment": {"index": 4, "budget_bits": 0}}
    with start("from_log_to_service.sh", *arguments, folder=tmp_path, **variables) as script:
        try:
            printed = (re.search(r"http://127\.0\.0\.1:\d+", line) for line in script.stdout)
            url = next(filter(None, printed))[0]
            answer = httpx.post(f"{url}/v1/forecast", json=question, timeout=30, trust_env=False)
        finally:
            script.terminate()
    assert script.returncode == 0

    out = tmp_path / "my results"
    traces = vc.read_traces(out / "views.parquet")
    assert traces.viewers == [f"00{number + 1}" for number in range(VIEWERS)]
    assert degrees_from(traces.frame, *TRUTH.select("yaw", "pitch").cast(float)).max() < 0.01
    assert pl.read_csv(out / "dropped.csv")["line"].sort().to_list() == [
        len(TRUTH) + 4,
        len(TRUTH) + 5,
    ]
    training = json.loads((out / "run/config.json").read_text())["training"]
    assert (training["started_from"], training["steps"]) == ("the bundled crowd", 2)
    assert "tiles by my results/run needs" in (page := (out / "bandwidth.html").read_text("utf-8"))
    assert "than an ordinary, untiled encode" in page
    assert "minus that of crowd" in (out / "accuracy.html").read_text(encoding="utf-8")

    tracker = vc.load(out / "run").track(vc.Audience.from_traces(traces))
    tracker.observe(**samples[0])
    served = answer.json()
    np.testing.assert_allclose(served["yaw"], tracker.forecast().yaw, atol=0.01)
    assert served["audience_viewers"] == VIEWERS
    lowest = vc.load_manifest(out / "manifests/007").bits[4].min(axis=1).sum()
    assert served["segment"]["bits"] == lowest

    imported = (out / "views.parquet").read_bytes()
    with start("from_log_to_service.sh", *arguments, "--flip", "yaw", folder=tmp_path) as again:
        assert again.wait() == 1
    assert (out / "views.parquet").read_bytes() == imported


def test_from_a_raw_dataset_to_a_leaderboard(tmp_path):
    scanpaths = tmp_path / "raw/H/Scanpaths"
    scanpaths.mkdir(parents=True)
    rows = TRUTH.select((pl.col("time") * 5).round().alias("index"), "u", "v", pl.col("time") * 1e3)
    header = "# Idx, longitude, latitude, start timestamp\n"
    (scanpaths / "1_Scene_fixations.csv").write_text(header + rows.write_csv(include_header=False))
    arguments = ("raw", "out", "--cpu-minutes", "0.005")
    with start("from_dataset_to_leaderboard.sh", *arguments, folder=tmp_path) as script:
        script.communicate()
    assert script.returncode == 0

    board = pl.read_csv(tmp_path / "out/board/leaderboard.csv")
    names = ["last-pose", "audience", "crowd", *tmp_path.glob("out/board/*/runs/TurnNet-*")]
    alone = vc.evaluate(tmp_path / "out/traces.parquet", names).summary()
    assert board["model"][-1] == "own_model.py:TurnNet"
    expected = [figures["long_od"] for figures in alone.values()]
    assert board["long_od"].to_list() == pytest.approx(expected, abs=1e-4)
