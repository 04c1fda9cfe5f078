from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import viewcast as vc
from viewcast.evaluation.dataset import Dataset
from viewcast.evaluation.splits import Part, Split
from viewcast.forecasting.runs import RunConfig
from viewcast.media.content import ContentLibrary
from viewcast.sphere.directions import great_circle_rad
from viewcast.synthetic.viewers import generate_traces
from viewcast.training import saving
from viewcast.training.distillation import distill, save_with_sampler, with_sampler
from viewcast.training.objective import validation_windows

TINY = {
    "channels": 8,
    "harmonics": 2,
    "head_width": 32,
    "head_layers": 2,
    "map_cols": 8,
    "samples": 4,
    "sample_steps": 5,
    "encoder": "transformer",
    "fusion": "concat",
    "dtw": "none",
    "batch_size": 32,
    "optimizer": "adamw",
    "mixed_precision": False,
    "validation_windows": 20,
}


@pytest.fixture(scope="module")
def dataset():
    traces = generate_traces(videos=2, viewers=10, seconds=20, seed=3)
    return Dataset(traces, Split.by_viewer(traces.viewers))


@pytest.fixture(scope="module")
def without_export():
    """Exporting takes seconds a run, and most of these tests only need PyTorch."""
    patch = pytest.MonkeyPatch()
    export = saving.export_onnx
    patch.setattr(saving, "export_onnx", lambda *_: None)
    yield export
    patch.undo()


@pytest.fixture(scope="module")
def teacher(dataset, tmp_path_factory, without_export):
    folder = tmp_path_factory.mktemp("teacher")
    return vc.train("diffvp", dataset, folder, preset="small", settings=TINY, steps=80)


@pytest.fixture(scope="module")
def student(teacher, dataset, tmp_path_factory):
    return distill(teacher, [dataset], tmp_path_factory.mktemp("student"), sample_steps=1, steps=40)


def samples_of(predictor, dataset):
    seen, _ = validation_windows(dataset, 40)[0]
    return predictor.model(seen).paths


def test_a_student_ends_nearer_its_teacher_than_as_many_steps_of_ddim(teacher, student, dataset):
    taught = samples_of(with_sampler(teacher), dataset)
    untaught, distilled = (
        great_circle_rad(samples_of(predictor, dataset), taught).mean()
        for predictor in (with_sampler(teacher, steps=1), vc.load(student, runtime="torch"))
    )
    assert distilled < 0.8 * untaught
    card = (student / "README.md").read_text(encoding="utf-8")
    assert "`audience`" in card
    assert "4 paths in 1 step(s) of a distilled student" in card


def test_a_distilled_run_still_holds_its_teacher(teacher, student, dataset):
    np.testing.assert_array_equal(
        samples_of(with_sampler(student), dataset), samples_of(with_sampler(teacher), dataset)
    )


def test_fine_tuning_a_distilled_run_moves_teacher_and_student(
    student, dataset, tmp_path, monkeypatch
):
    scores = iter(range(100, 0, -1))
    monkeypatch.setattr("viewcast.training.job.long_od", lambda *_: next(scores))
    settings = {"batch_size": 16, "validation_windows": 20, "weight_decay": 0}
    tuned = vc.train(student, dataset, tmp_path, steps=2, settings=settings)
    before, after = (load_file(run / "model.safetensors") for run in (student, tuned))
    moved = {name.split(".")[0] for name in before if not torch.equal(before[name], after[name])}
    assert moved == {"saliency", "conditioner", "denoiser", "student"}
    assert RunConfig.read(tuned).network["sampler"] == "distilled"


def test_the_command_stores_ddpm_as_a_loop_that_onnx_runs_like_pytorch(
    cli, teacher, dataset, tmp_path, without_export, monkeypatch
):
    monkeypatch.setattr(saving, "export_onnx", without_export)
    table, run = tmp_path / "views.parquet", tmp_path / "run"
    dataset.traces.frame.write_parquet(table)
    done = cli("sampler", teacher, table, "--method", "ddpm", "--sample-steps", 20, "-o", run)
    assert done.code == 0, done.err
    assert b"Scan" in (run / "model.onnx").read_bytes()
    expected = samples_of(with_sampler(teacher, "ddpm", 20), dataset)
    np.testing.assert_allclose(samples_of(vc.load(run), dataset), expected, atol=1e-4)
    assert not np.allclose(expected, samples_of(with_sampler(teacher, "ddim", 20), dataset))


def test_distilling_refuses_leaks_other_maps_and_used_folders(teacher, student, dataset, tmp_path):
    split = dataset.split
    swapped = Split(train=split.test, val=split.val, test=Part(viewers=split.train.viewers))
    with pytest.raises(vc.ViewcastError, match="holds out"):
        distill(teacher, [replace(dataset, split=swapped)], tmp_path / "a")
    for video in dataset.traces.videos:
        vc.Content(np.zeros((100, 96, 192)), kind="motion").save(tmp_path / "maps" / video)
    with pytest.raises(vc.ViewcastError, match=r"'audience' maps.*'motion'"):
        distill(
            teacher, [replace(dataset, content=ContentLibrary(tmp_path / "maps"))], tmp_path / "a"
        )
    with pytest.raises(vc.ViewcastError, match="finished run"):
        distill(teacher, [dataset], student)
    with pytest.raises(vc.ViewcastError, match="distilled_steps"):
        distill(teacher, [dataset], tmp_path / "a", sample_steps=5)
    with pytest.raises(vc.ViewcastError, match="viewcast distill"):
        save_with_sampler(teacher, [dataset], tmp_path / "a", "distilled")
    with pytest.raises(vc.ViewcastError, match="does not sample by diffusion"):
        distill("last-pose", [dataset], tmp_path / "a")
    assert not (tmp_path / "a").exists()
