"""The CUDA path. These skip on a machine without a GPU."""

import numpy as np
import pytest
import torch

import viewcast as vc
from viewcast.evaluation.dataset import Dataset
from viewcast.experiments.definition import Experiment
from viewcast.experiments.engine import run_experiment
from viewcast.forecasting.runs import RunConfig
from viewcast.models.registry import NETWORKS
from viewcast.synthetic.viewers import generate_traces
from viewcast.training import objective
from viewcast.training.distillation import distill

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture
def dataset():
    return Dataset.open(generate_traces(videos=2, viewers=12, seconds=30, seed=0))


def assert_trained_on_the_gpu_and_served_without(run, dataset):
    models = {runtime: vc.load(run, runtime=runtime) for runtime in ("onnx", "torch")}
    scores = vc.evaluate(dataset, models, max_windows=40).scores
    assert np.abs(scores["onnx"].od - scores["torch"].od).mean() < 1e-3
    assert torch.cuda.max_memory_allocated() > 0


@pytest.mark.parametrize("name", NETWORKS)
def test_every_model_trains(name, dataset, tmp_path):
    preset = "base" if name == "crowd" else "small"
    settings = {"validation_windows": 40}
    run = vc.train(name, dataset, tmp_path / "run", preset=preset, steps=24, settings=settings)
    assert torch.cuda.get_device_name() in RunConfig.read(run).training.hardware
    assert_trained_on_the_gpu_and_served_without(run, dataset)


@pytest.mark.parametrize("name", ["diffvp", "mda"])
def test_an_experiment_trains_and_scores_the_papers_sizes(name, dataset, tmp_path):
    variant = {"model": name, "preset": "paper-fast", "settings": {"validation_windows": 40}}
    fields = {"datasets": {"generated": {}}, "variants": {name: variant}}
    experiment = Experiment(budget={"steps": 24}, export=False, **fields)
    results = run_experiment(experiment, tmp_path, datasets={"generated": dataset})
    assert torch.cuda.get_device_name() in results.summary["hardware"].item()
    assert results.summary["long_od"].is_finite().all()


def test_diffvp_is_distilled(dataset, tmp_path):
    run = distill("diffvp", [dataset], tmp_path / "run", steps=8)
    assert_trained_on_the_gpu_and_served_without(run, dataset)


def test_a_killed_run_resumes(dataset, tmp_path, monkeypatch, capfd):
    losses = iter([objective.batch_loss] * 20)
    with monkeypatch.context() as patch:
        patch.setattr("viewcast.training.job.batch_loss", lambda *given: next(losses)(*given))
        with pytest.raises(StopIteration):
            vc.train("crowd", dataset, tmp_path / "run", preset="base", steps=32)
    run = vc.train("crowd", dataset, tmp_path / "run", preset="base", steps=32)
    assert "Resuming at step 20" in capfd.readouterr().err
    assert RunConfig.read(run).training.steps == 32
