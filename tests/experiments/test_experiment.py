"""Experiment files, from reading them to their tables and figures."""

import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from builders import wandering

import viewcast as vc
from viewcast.evaluation.dataset import Dataset
from viewcast.evaluation.splits import Split
from viewcast.experiments.definition import Experiment
from viewcast.experiments.engine import run_experiment
from viewcast.experiments.toml_files import shipped_experiments
from viewcast.experiments.trials import RowKey
from viewcast.models.registry import network_class
from viewcast.training import job
from viewcast.training.initialization import resolve_preset

BENCHMARKS = Path(__file__).parents[2] / "benchmarks" / "experiments"
AWKWARD = "wide_$x$ & 50%|"
FILE = f"""
seeds = 2
export = false
budget = {{ steps = 6 }}
figures = ["horizon", "paths"]

[datasets.views]
traces = "views.parquet"

[defaults]
model = "vpt360"
settings = {{ batch_size = 8, validate_every = 6, width = 8, heads = 1 }}

[variants.held]
run = "last-pose"

[variants.narrow]

[variants."{AWKWARD}"]
settings = {{ width = 16 }}
against = "narrow"
"""


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """Traces of two videos, and two kinds of content for them."""
    folder, rng = tmp_path_factory.mktemp("inputs"), np.random.default_rng(0)
    wandering(viewers=14, steps=70).frame.write_parquet(folder / "views.parquet")
    for kind in ("motion", "vit"):
        for video in "ab":
            maps = rng.random((70, 6, 12)).repeat(16, axis=1).repeat(16, axis=2)
            vc.Content(maps, kind=kind).save(folder / "content" / kind / video)
    return folder


def written(inputs, folder, text=FILE):
    shutil.copy(inputs / "views.parquet", folder)
    (folder / "trial.toml").write_text(text, encoding="utf-8")
    return folder / "trial.toml"


def run_file(inputs, folder, text=FILE, **options):
    experiment = Experiment.read(written(inputs, folder, text))
    return run_experiment(experiment, folder / "out", base=folder, **options)


def weights_written(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("model.safetensors")}


def test_the_tables_agree_with_evaluate_and_a_second_call_trains_nothing(cli, inputs, tmp_path):
    command = ["experiment", written(inputs, tmp_path), "-o", out := tmp_path / "out"]
    assert not cli(*command).code

    runs = pl.read_csv(out / "runs.csv").filter(pl.col("variant") != "held")
    models = {run: vc.load(out / run, runtime="torch") for run in runs["run"]}
    scores = vc.evaluate(inputs / "views.parquet", models).summary()
    narrow, wide = np.reshape([scores[run]["long_od"] for run in runs["run"]], (2, 2))
    assert len({*narrow, *wide}) == 4
    line = pl.read_csv(out / "results.csv").row(2, named=True)
    expected = [wide.mean(), wide.std(ddof=1), (wide - narrow).mean(), (wide - narrow).std(ddof=1)]
    names = ["long_od", "long_od_seed_sd", "long_od_difference", "long_od_difference_seed_sd"]
    assert [line[name] for name in names] == pytest.approx(expected, abs=2e-5)
    assert (line["variant"], line["against"], line["seeds"]) == (AWKWARD, "narrow", 2)

    cell = f"{wide.mean():.3f} ± {wide.std(ddof=1):.3f}"
    assert rf"| wide\_$x$ \& 50%\| | {cell} |" in (out / "results.md").read_text("utf-8")
    latex = (out / "results.tex").read_text("utf-8")
    assert r"wide\_\$x\$ \& 50\%\textbar{} & " + cell.replace("±", r"$\pm$") in latex
    assert (out / "paths.pdf").read_bytes().startswith(b"%PDF")
    labels = set(ElementTree.parse(out / "paths.svg").getroot().itertext())
    assert {"held", "narrow", AWKWARD, "the next 5 s"} <= labels

    before = weights_written(out)
    assert not cli(*command, "--against", AWKWARD, "--figures", "svg").code
    assert weights_written(out) == before
    reversed_line = pl.read_csv(out / "results.csv").row(1, named=True)
    assert reversed_line["long_od_difference"] == pytest.approx(-line["long_od_difference"])
    assert reversed_line["long_od_difference_low"] == pytest.approx(
        -line["long_od_difference_high"]
    )


def test_only_what_changed_is_trained_again(inputs, tmp_path):
    one_seed = FILE.replace("seeds = 2", "seeds = 1")
    run_file(inputs, tmp_path, one_seed)
    before = weights_written(tmp_path)
    edited = one_seed.replace("width = 16", "width = 12").replace("narrow", "renamed")
    unfinished = run_file(inputs, tmp_path, edited, train=False)
    assert [row.variant for row in unfinished.rows] == ["held", "renamed"]
    assert len(run_file(inputs, tmp_path, edited).rows) == 3
    assert len(weights_written(tmp_path).items() - before.items()) == 1


def test_a_killed_experiment_ends_like_an_unbroken_one(inputs, tmp_path, monkeypatch):
    text = FILE.replace("validate_every = 6", "validate_every = 2").replace("seeds = 2", "")
    (tmp_path / "unbroken").mkdir()
    expected = run_file(inputs, tmp_path / "unbroken", text).summary["long_od"]
    calls, batch_loss = [], job.batch_loss

    def dying_loss(network, batch):
        calls.append(1)
        if len(calls) == 6 + 4:
            raise KeyboardInterrupt
        return batch_loss(network, batch)

    monkeypatch.setattr(job, "batch_loss", dying_loss)
    with pytest.raises(KeyboardInterrupt):
        run_file(inputs, tmp_path, text)
    assert run_file(inputs, tmp_path, text).summary["long_od"].equals(expected)
    assert len(calls) == 6 + 4 + 4


def test_a_run_that_diverges_leaves_the_others_their_table(cli, inputs, tmp_path):
    text = FILE.replace("[variants.narrow]", "[variants.narrow]\nsettings.learning_rate = 1e30")
    file = written(inputs, tmp_path, text.replace('"horizon", "paths"', ""))
    result = cli("experiment", file, "--seeds", 1, "-o", tmp_path / "out")
    assert result.code == 1
    assert "narrow on views, seed 0: Training diverged" in result.err
    assert pl.read_csv(tmp_path / "out/results.csv")["variant"].to_list() == ["held", AWKWARD]


def test_a_cluster_gives_the_same_scores(inputs, tmp_path):
    from distributed import LocalCluster

    (tmp_path / "here").mkdir()
    local = run_file(inputs, tmp_path / "here")
    options = {
        "processes": False,
        "protocol": "tcp",
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with LocalCluster(n_workers=1, threads_per_worker=2, **options) as cluster:
        remote = run_file(inputs, tmp_path, scheduler=cluster.scheduler_address)
        assert cluster.workers[0].state.executed_count == 5
    assert not remote.failures
    assert remote.by_run()["long_od"].equals(local.by_run()["long_od"])


FOLDS = """
export = false
budget = { steps = 2 }
columns = ["long_od", "latency_ms"]
[datasets.views]
traces = "views.parquet"
content = "CONTENT"
hold_out_each_video = true
[variants.seeing]
model = "mda"
content = "vit"
settings = { batch_size = 4, width = 8, audio = false, validate_every = 2, modality_dropout = 0 }
[variants.blind]
like = "seeing"
blank = ["saliency"]
"""


def test_each_video_is_scored_by_a_run_that_never_saw_it(inputs, tmp_path, caplog, monkeypatch):
    scores = iter(range(0, -9, -1))
    monkeypatch.setattr(job, "long_od", lambda *_: next(scores))  # The last weights are kept.
    results = run_file(inputs, tmp_path, FOLDS.replace("CONTENT", str(inputs / "content")))
    traces = vc.read_traces(inputs / "views.parquet")
    for trial in results.trials:
        config = vc.load(trial.run, runtime="torch").config
        seen = [video for video in "ab" if config.first_trained_on(traces.viewings(video))]
        assert {*seen, trial.held_out_video} == {"a", "b"}
        assert len(seen) == 1
        assert Split.read(trial.run / "split.json").val.videos == seen
        assert set(trial.score.windows["video"]) == {trial.held_out_video}
        assert config.maps == "vit"
    assert len(weights_written(tmp_path)) == 2
    assert results.summary["windows"].to_list() == [len(vc.evaluate(traces, "linear").windows)] * 2
    assert results.difference(RowKey("views", "all", "blind"), "seeing").mean != 0
    assert results.latency_ms["seeing"] > 0
    assert "forecasts without them" not in caplog.text


def test_one_run_on_several_datasets_is_scored_on_each(tmp_path):
    datasets = {name: Dataset.open(wandering("a", 7, 60, seed)) for seed, name in enumerate("xy")}
    variant = {"model": "vpt360", "train_on": ["x", "y"], "settings": {"batch_size": 4}}
    fields = {"datasets": {"x": {}, "y": {}}, "variants": {"both": variant}}
    experiment = Experiment(budget={"steps": 1}, export=False, **fields)
    results = run_experiment(experiment, tmp_path, datasets=datasets)
    (run,) = {trial.run for trial in results.trials}
    checksums = [
        d["checksum"] for d in json.loads((run / "training.json").read_bytes())["datasets"]
    ]
    assert checksums == [dataset.checksum for dataset in datasets.values()]
    assert results.summary["dataset"].to_list() == ["x", "y"]

    only_x = experiment.on_datasets(["x"])
    assert list(only_x.datasets) == ["x", "y"]
    assert [t.run for t in run_experiment(only_x, tmp_path, datasets=datasets).trials] == [run]


def test_published_figures_stand_only_beside_the_published_split(real_data, tmp_path):
    published = {"david": {"long_od": 1.0, "long_iou": 2.0}}
    variants = {"held": {"run": "last-pose", "published": published}}

    def line(split, **scoring):
        david = Dataset.open(real_data / "traces/david.parquet", split)
        experiment = Experiment(datasets={"david": {}}, variants=variants, scoring=scoring)
        return run_experiment(experiment, tmp_path, datasets={"david": david}).summary.to_dicts()[0]

    usual = line(real_data / "splits/david.json")
    assert (round(usual["long_od"], 3), usual["published_long_od"]) == (1.245, 1.0)
    assert line(None, max_windows=50)["published_long_od"] is None
    assert line(real_data / "splits/david.json", part="val")["published_long_od"] is None


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("seeds = 2", "seeds = ", "is not TOML"),
        ("seeds = 2", "seed = 2", "seed: Extra inputs"),
        ("seeds = 2", "seeds = true", "seeds: Input should be"),
        ("seeds = 2", "format_version = 2", "newer format"),
        ("steps = 6", "step = 6", "budget.step: Unexpected"),
        ("steps = 6", "steps = 0", "budget above 0"),
        ("seeds = 2", "scoring.tiles = [0, 4]", "rows is 0"),
        ("seeds = 2", "scoring.best_of = 1", "give 2 to 100"),
        ('"views.parquet"', '"gone.parquet"', "gone.parquet"),
        ('against = "narrow"', 'against = "narow"', "names 'narow'"),
        ('against = "narrow"', 'like = "later"', "Name a variant above it"),
        ('against = "narrow"', 'content = "vit"', "Give --content"),
        ('against = "narrow"', 'blank = ["audio"]', "does not read"),
        ('against = "narrow"', "buffers.x = 1", "does not have"),
        ('against = "narrow"', 'sampler.method = "ddpm"', "does not sample by diffusion"),
        ("width = 16", "widht = 16", "on views: There is no setting 'widht'"),
        ('run = "last-pose"', 'run = "last-pose"\npreset = "small"', "takes no preset"),
        ('model = "vpt360"', "", "either a model to train or a run"),
    ],
)
def test_a_bad_file_is_refused_before_any_training(cli, inputs, tmp_path, old, new, words):
    file = written(inputs, tmp_path, FILE.replace(old, new))
    result = cli("experiment", file, "-o", tmp_path / "out")
    assert result.code == 1
    assert words in result.err
    assert not (tmp_path / "out").exists()


def test_a_folder_of_other_files_is_left_alone(cli, inputs, tmp_path):
    (tmp_path / "results.csv").write_text("mine")
    assert "other files" in cli("experiment", written(inputs, tmp_path), "-o", tmp_path).err
    assert (tmp_path / "results.csv").read_text() == "mine"


@pytest.mark.parametrize("name", shipped_experiments())
def test_each_shipped_file_runs_in_quick_mode(cli, inputs, tmp_path, name):
    content = inputs / "content" / ("" if name == "diffvp-table4" else "motion")
    options = ["--content", content, "--quick", "--figures", "svg", "-o", tmp_path]
    result = cli("experiment", name, inputs / "views.parquet", *options)
    assert not result.code, result.err
    experiment, table = Experiment.read(name), pl.read_csv(tmp_path / "quick/results.csv")
    assert table["variant"].to_list() == list(experiment.variants)
    assert all(table[column].drop_nulls().is_finite().any() for column in experiment.columns)
    assert {path.stem for path in tmp_path.glob("quick/*.svg")} == set(experiment.figures)
    assert "mean nothing" in (tmp_path / "quick/results.md").read_text("utf-8")


@pytest.mark.parametrize(
    "file",
    [*shipped_experiments(), *sorted(BENCHMARKS.glob("*.toml"))],
    ids=lambda file: Path(file).stem,
)
def test_every_file_names_real_presets_and_settings(file):
    for variant in Experiment.read(file).variants.values():
        if variant.model:
            kind = network_class(variant.model)
            preset = resolve_preset(
                kind, variant.preset or next(iter(kind.presets)), None, variant.settings
            )
            assert (preset.model_dump() | preset.config).items() >= variant.settings.items()
