import json
import shutil
import subprocess
import sys
import time

import polars as pl
import pytest
import torch
from builders import wandering
from torch import nn

import viewcast as vc
from viewcast.evaluation.dataset import Dataset
from viewcast.evaluation.splits import Split
from viewcast.forecasting.loading import locate
from viewcast.forecasting.runs import RunConfig
from viewcast.models.network import Network
from viewcast.training import job
from viewcast.training.initialization import choose_start


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    path = tmp_path_factory.mktemp("logs") / "views.parquet"
    wandering(viewers=14, steps=150).frame.write_parquet(path)
    return path


def test_fine_tuning_survives_a_kill_and_is_then_guarded(cli, table, tmp_path):
    run = tmp_path / "run"
    quick = ["--steps", 48, "--set", "batch_size=64", "--set", "learning_rate=0.002"]
    arguments = ["train", "crowd", table, *quick, "-o", run]
    with subprocess.Popen([sys.executable, "-m", "viewcast", *map(str, arguments)]) as first:
        while first.poll() is None and not (run / "checkpoint.safetensors").exists():
            time.sleep(0.01)
        first.kill()
    assert "no finished run" in cli("evaluate", table, "--model", run).err

    assert "Resuming at step" in cli(*arguments).err
    files = {"config.json", "model.safetensors", "model.onnx", "README.md", "curves.csv"}
    assert {path.name for path in run.iterdir()} >= files
    assert not (run / "checkpoint.safetensors").exists()
    assert RunConfig.read(run).training.started_from == "the bundled crowd"
    scores = json.loads(
        cli("evaluate", table, "--part", "val", "--model", "crowd", "--model", run, "--json").out
    )
    assert scores[str(run)]["long_od"] < scores["crowd"]["long_od"]
    assert scores[str(run)]["long_od"] == pytest.approx(
        RunConfig.read(run).training.val_long_od, abs=1e-3
    )
    assert "finished run" in cli(*arguments).err

    other = tmp_path / "other.json"
    other.write_text(Split.by_viewer(vc.read_traces(table).viewers, seed=3).model_dump_json())
    renamed = tmp_path / "renamed.csv"
    pl.read_parquet(table).with_columns(
        viewer="x" + pl.col("viewer"), video="y" + pl.col("video")
    ).write_csv(renamed)
    for leaky in ([table, "--split", other], [renamed]):
        assert "was trained on" in cli("evaluate", *leaky, "--model", run).err
    assert cli("evaluate", table, "--split", other, "--model", run, "--allow-seen").code == 0
    assert (
        "was trained on" in cli("train", run, table, "--split", other, "-o", tmp_path / "next").err
    )

    wandering(viewers=14, steps=150, seed=1).frame.write_parquet(tmp_path / "same_ids.parquet")
    assert (
        cli("evaluate", tmp_path / "same_ids.parquet", "--split", other, "--model", run).code == 0
    )


def test_bundled_weights_that_know_the_held_out_viewers_are_not_the_start(real_data):
    def start(split):
        dataset = Dataset.open(
            real_data / "traces/david.parquet", real_data / f"splits/{split}.json"
        )
        return choose_start(
            "crowd", [dataset], None, None, {}, None, 0
        ).config.training.started_from

    assert start("david") == "the bundled crowd"
    assert start("david_new_videos") is None


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["last-pose"], "no trainable model"),
        (["crowd", "--preset", "huge"], "no preset 'huge'"),
        (["crowd", "--set", "colour=red"], "no setting 'colour'"),
        (["crowd", "--set", "batch_size=0"], "batch_size"),
        (["crowd", "--minutes", "0"], "above 0"),
        (["crowd", "--split", "a", "--split", "b"], "1 tables and 2 splits"),
    ],
)
def test_bad_requests_leave_no_folder(cli, table, tmp_path, arguments, words):
    result = cli("train", arguments[0], table, *arguments[1:], "-o", tmp_path / "run")
    assert result.code == 1
    assert words in result.err
    assert not (tmp_path / "run").exists()


def test_one_table_may_not_train_on_what_another_holds_out(table):
    def start(*datasets):
        return choose_start("crowd", datasets, None, None, {}, None, 0)

    whole = Dataset.open(table)
    other_split = Split.by_viewer(whole.traces.viewers, seed=3)
    with pytest.raises(vc.ViewcastError, match="Give each viewing once"):
        start(whole, Dataset(whole.traces.select(videos="a"), other_split))
    strangers = Dataset(wandering(viewers=14, steps=150, seed=1), other_split)
    assert start(whole, strangers).config.training.started_from == "the bundled crowd"


def test_slips_in_a_model_of_ones_own_get_one_line(table, tmp_path):
    class Bare(Network):
        def __init__(self, width=8):
            super().__init__()
            self.layer = nn.Linear(45, width)

        def forward(self, history):
            return self.layer(history.flatten(1))

    with pytest.raises(vc.ViewcastError, match="cannot be built with"):
        vc.train(Bare, table, tmp_path, settings={"width": "wide"})
    with pytest.raises(vc.ViewcastError, match="must return a dict"):
        vc.train(Bare, table, tmp_path)


def test_a_checkpoint_is_not_resumed_on_longer_traces_or_with_other_teachers(tmp_path, monkeypatch):
    traces = wandering(viewers=6, steps=150)
    shorter = vc.Traces(traces.frame.filter(pl.col("time") < 20))
    options = {"steps": 1, "settings": {"batch_size": 16}, "teachers": ["crowd"]}
    monkeypatch.setattr(job, "save_run", lambda *_: None)  # As if it was killed there.
    vc.train("crowd", shorter, tmp_path / "run", **options)
    with pytest.raises(vc.ViewcastError, match="other data"):
        vc.train("crowd", traces, tmp_path / "run", **options)
    other = shutil.copytree(locate("crowd"), tmp_path / "teacher")
    config = RunConfig.read(other)
    config.training.seed += 1
    (other / "config.json").write_text(config.model_dump_json())
    with pytest.raises(vc.ViewcastError, match="other data"):
        vc.train("crowd", shorter, tmp_path / "run", **options | {"teachers": [other]})


class Mistaken(Network):
    def __init__(self, mistake=""):
        super().__init__()
        self.mistake, self.layer = mistake, nn.Linear(3, 3)

    def forward(self, history):
        step = self.layer(history[:, -1:])
        if self.mistake == "branch" and history.sum() > 0:
            step = -step
        path = step.expand(-1, 1 if self.mistake == "shape" else 25, -1)
        return {"paths": torch.stack([path, -path], 1)}


@pytest.mark.parametrize(
    ("mistake", "words"),
    [("shape", r"not \(3, samples, 25, 3\)"), ("branch", "cannot be exported")],
)
def test_a_network_that_could_not_be_saved_is_refused_before_training(tmp_path, mistake, words):
    with pytest.raises(vc.ViewcastError, match=words):
        vc.train(Mistaken, wandering(), tmp_path / "run", settings={"mistake": mistake}, steps=1)
    assert not (tmp_path / "run").exists()


def test_the_default_loss_of_several_paths_is_the_nearest_ones():
    network, history = Mistaken(), torch.ones(2, 15, 3)
    future = -network(history)["paths"][:, 0].detach()
    assert network.loss({"history": history}, future).item() == pytest.approx(0, abs=1e-4)
