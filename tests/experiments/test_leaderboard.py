import json
import shutil
from pathlib import Path

import polars as pl
import pytest
from builders import wandering

import viewcast as vc
from viewcast.evaluation.dataset import Dataset
from viewcast.evaluation.splits import Part, Split
from viewcast.experiments.leaderboard import Rules, run_leaderboard
from viewcast.reports.leaderboard import leaderboard_tables
from viewcast.reports.text_formats import as_markdown

EXAMPLE = Path(__file__).parents[2] / "examples" / "own_model.py"
OWN_MODEL = f"{EXAMPLE}:TurnNet"


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    path = tmp_path_factory.mktemp("logs") / "=a|b.parquet"
    wandering(videos="abcdef", viewers=10, steps=200).frame.write_parquet(path)
    return path


def test_the_example_beats_the_last_pose_and_its_run_joins_a_leaderboard(cli, table, tmp_path):
    assert len(EXAMPLE.read_text(encoding="utf-8").splitlines()) < 40
    assert not cli("train", OWN_MODEL, table, "--steps", 100, "-o", tmp_path / "run").code
    scored = cli("evaluate", table, "--model", "last-pose", "--model", tmp_path / "run", "--json")
    held, own = json.loads(scored.out).values()
    assert own["short_od"] < 0.8 * held["short_od"]

    shutil.copytree(tmp_path / "run", tmp_path / "crowd")
    shutil.copytree(tmp_path / "run", tmp_path / "other/run")
    runs = [str(tmp_path / name) for name in ("crowd", "run", "other/run")]
    board = run_leaderboard([dataset := Dataset.open(table)], tmp_path / "board", runs)
    assert board["model"].to_list() == ["last-pose", "run:crowd", *(f"run:{r}" for r in runs[1:])]
    assert board["long_od"][1] == pytest.approx(own["long_od"], abs=1e-4)
    assert board["budget_cpu_s"][1] is None
    assert "run:crowd" in as_markdown(leaderboard_tables(board))

    leaky = Dataset(dataset.traces, Split(test=dataset.split.train))
    assert run_leaderboard([leaky], tmp_path / "board", runs[:1])["model"].to_list() == [
        "last-pose"
    ]


def test_the_command_trains_once_and_agrees_with_evaluate(cli, table, tmp_path):
    arguments = ["leaderboard", table, "--model", OWN_MODEL, "--cpu-minutes", 0.004, "-o", tmp_path]
    assert not cli(*arguments).code
    (run,) = tmp_path.glob("*/runs/*")
    written = (run / "model.safetensors").stat().st_mtime_ns
    assert not cli(*arguments, "--seeds", 2, "--no-train").code
    assert list(tmp_path.glob("*/runs/*")) == [run]
    assert (run / "model.safetensors").stat().st_mtime_ns == written

    row = pl.read_csv(tmp_path / "leaderboard.csv").row(1, named=True)
    scored = cli("evaluate", table, "--model", "last-pose", "--model", run, "--json")
    expected = json.loads(scored.out)[str(run)]
    assert row["long_od"] == pytest.approx(expected["long_od"], abs=1e-4)
    assert row["less_last_pose"] == pytest.approx(expected["long_od_difference"], abs=1e-4)
    interval = [row["less_last_pose_low"], row["less_last_pose_high"]]
    assert interval == pytest.approx(expected["long_od_difference_interval"], abs=1e-4)
    assert row["viewer_flops"] == 2 * 128 * (45 + 128 + 75)
    assert (row["dataset"], row["seeds"], row["inputs"]) == ("'=a|b", 1, "head")
    assert r"### =a\|b" in (tmp_path / "leaderboard.md").read_text(encoding="utf-8")
    assert (tmp_path / "leaderboard.png").read_bytes().startswith(b"\x89PNG")


def test_new_videos_are_scored_by_audience_size_and_other_traces_afresh(tmp_path):
    viewers = [f"{number:02}" for number in range(10)]
    split = Split(
        train=Part(viewers=viewers[:8], videos=["a"]), test=Part(viewers=viewers[8:], videos=["b"])
    )
    results, others = (
        run_leaderboard([Dataset(wandering(seed=seed), split)], tmp_path, ["audience"], Rules())
        for seed in (0, 1)
    )
    by_size = dict(results.filter(model="audience").select("audience", "long_od").iter_rows())
    assert list(by_size) == ["0", "1", "5", "all"]
    assert by_size["all"] < by_size["0"]
    assert results["long_od"][0] != others["long_od"][0]
    assert "audience of 5" in as_markdown(leaderboard_tables(results))


@pytest.mark.parametrize("mended", [pl.col("v") / 2, pl.col("time") + 0.4])
def test_a_log_with_the_same_yaws_gets_no_stale_score(tmp_path, mended):
    first = wandering()
    for traces in (first, vc.Traces(first.frame.with_columns(mended)), first):
        board = run_leaderboard([Dataset.open(traces)], tmp_path, ["last-pose"])
        expected = vc.evaluate(traces, "last-pose").summary()["last-pose"]["long_od"]
        assert board["long_od"][0] == pytest.approx(expected, abs=1e-4)
    assert len(list(tmp_path.glob("*/scores"))) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--model", "vpt360", "--model", "vpt36"], "no trainable model"),
        (["--model", "bundled:mftr"], "no bundled weights"),
        (["--cpu-minutes", "nan"], "budget above 0"),
        (["--preset", "huge"], "no preset"),
        (["--split", "a.json", "--split", "b.json"], "1 tables and 2 splits"),
    ],
)
def test_bad_options_are_refused_before_any_training(cli, table, tmp_path, options, message):
    assert message in cli("leaderboard", table, *options, "-o", tmp_path / "out").err
    assert not (tmp_path / "out").exists()
