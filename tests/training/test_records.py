"""What a run keeps of its training, and that it has one writer."""

import json
import stat
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.metadata import version

import polars as pl
import pytest
from builders import wandering
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import viewcast as vc
from viewcast.evaluation.dataset import Dataset
from viewcast.evaluation.splits import Split
from viewcast.forecasting.runs import RunConfig
from viewcast.models.registry import network_class
from viewcast.training import job
from viewcast.training.objective import batch_loss

SETTINGS = {"batch_size": 4, "validate_every": 3}


@pytest.fixture(autouse=True)
def no_export(monkeypatch):
    """Export is slow, and tested elsewhere."""
    monkeypatch.setattr(job, "train_run", partial(job.train_run, export=False))


@pytest.fixture(scope="module")
def dataset():
    return Dataset.open(wandering(videos="a", viewers=7, steps=60))


def test_a_run_keeps_its_settings_split_and_version(cli, dataset, tmp_path):
    dataset.traces.frame.write_parquet(log := tmp_path / "views.parquet")
    run = tmp_path / "run"
    options = ["--preset", "paper", "--set", "batch_size=4", "--set", "width=16", "--epochs", 0.25]
    assert not cli("train", "vpt360", log, *options, "--seed", 5, "-o", run).code

    # Five training viewers with 60 - 39 whole windows each, and a quarter of those in fours.
    assert RunConfig.read(run).training.steps == 7
    assert "| paper, with batch_size=4, width=16 |" in (run / "README.md").read_text("utf-8")
    record = json.loads((run / "training.json").read_bytes())
    assert (record["recipe"]["batch_size"], record["recipe"]["learning_rate"]) == (4, 5e-4)
    assert (record["network"]["width"], record["network"]["heads"]) == (16, 8)
    assert (record["budget"], record["seed"]) == ({"epochs": 0.25}, 5)
    assert record["code"]["torch"] == version("torch")
    split = run / record["datasets"][0]["split"]
    assert Split.read(split) == dataset.split
    assert not split.stat().st_mode & stat.S_IRWXO


def test_a_resumed_run_has_each_step_once_in_its_table_and_in_tensorboard(
    dataset, tmp_path, monkeypatch
):
    losses = []

    def recorded_loss(network, batch, most=None):
        if len(losses) == most:
            raise KeyboardInterrupt
        losses.append(batch_loss(network, batch))
        return losses[-1]

    train = partial(vc.train, "vpt360", dataset, tmp_path, steps=7, settings=SETTINGS)
    monkeypatch.setattr(job, "batch_loss", partial(recorded_loss, most=4))
    with pytest.raises(KeyboardInterrupt):
        train()
    del losses[3:]  # The checkpoint is of step 3.
    monkeypatch.setattr(job, "batch_loss", recorded_loss)
    train()

    curves = pl.read_csv(tmp_path / "curves.csv")
    assert curves["step"].to_list() == list(range(8))
    assert curves["loss"][1:].to_list() == pytest.approx([loss.item() for loss in losses])
    validated = curves.drop_nulls("validation")
    assert validated["step"].to_list() == [0, 3, 6, 7]
    kept = RunConfig.read(tmp_path).training.val_long_od
    assert validated["validation"].min() == pytest.approx(kept, abs=1e-4)
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    for name in ("loss", "learning_rate", "validation"):
        logged, table = events.Scalars(name), curves.drop_nulls(name)
        assert [event.step for event in logged] == table["step"].to_list()
        assert [event.value for event in logged] == pytest.approx(table[name].to_list())


@pytest.mark.parametrize("second", ["train", "distill", "sampler"])
def test_a_second_job_in_the_same_folder_is_refused(dataset, tmp_path, monkeypatch, second):
    from viewcast.training.distillation import distill, save_with_sampler

    run, refusals = tmp_path / "run", []
    intruder = {
        "train": partial(vc.train, "vpt360", dataset, run, steps=1, seed=1),
        "distill": partial(distill, "diffvp", [dataset], run, steps=1),
        "sampler": partial(save_with_sampler, "diffvp", [dataset], run),
    }[second]

    def interrupted_loss(network, batch):
        # Before the first checkpoint, nothing in the folder shows that it is taken.
        monkeypatch.setattr(job, "batch_loss", batch_loss)
        with ThreadPoolExecutor() as pool:
            refusals.append(pool.submit(intruder).exception())
        return batch_loss(network, batch)

    monkeypatch.setattr(job, "batch_loss", interrupted_loss)
    vc.train("vpt360", dataset, run, steps=1)
    assert "Another job is writing" in str(refusals[0])
    config = RunConfig.read(run)
    assert (config.model, config.training.seed) == ("vpt360", 0)
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


@pytest.mark.parametrize("name", ["diffvp", "mda"])
def test_the_fast_recipe_has_the_papers_weights(name):
    kind = network_class(name)
    paper, fast = (kind(**kind.presets[preset].config) for preset in ("paper", "paper-fast"))
    assert not any(fast.load_state_dict(paper.state_dict()))
