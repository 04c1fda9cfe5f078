"""The experiment that trains every model on every dataset for the same processor time."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from viewcast.errors import ViewcastError
from viewcast.evaluation.dataset import Dataset
from viewcast.experiments.definition import (
    AudienceSize,
    DatasetEntry,
    Experiment,
    ModelVariant,
    Scoring,
)
from viewcast.experiments.engine import run_experiment
from viewcast.experiments.summary import ExperimentResults
from viewcast.experiments.trials import RowKey
from viewcast.forecasting.loading import bundled_models, locate
from viewcast.forecasting.runs import RunConfig
from viewcast.models.baselines import BASELINES
from viewcast.models.registry import NETWORKS, network_class
from viewcast.training.budget import Budget

DATASETS = ("david", "wu", "xu_cvpr", "david_new_videos", "xu_cvpr_new_videos")
BUNDLED_PREFIX = "bundled:"

_RUN_PREFIX = "run:"
_NEW_VIDEO_MODELS = ("crowd", "diffvp", "mda")
_NEW_VIDEO_AUDIENCES: list[AudienceSize] = [0, 1, 5, "all"]
_DRAW_PATHS = ("crowd", "diffvp", "dvms")
_BEST_OF = 5
_VALIDATION_WINDOWS = 2000
_REFERENCES = {"last_pose": "last-pose", "crowd": "crowd"}
"""The rows that every other is paired against, by the name of their columns."""
_SHARED_COLUMNS = (
    "inputs trained_on preset parameters viewer_flops moment_flops seeds windows long_od "
    "long_od_seed_sd long_iou short_od coverage_area_3s calibration_error_3s"
)


@dataclass(frozen=True)
class Rules:
    """What all the runs of one leaderboard share.

    Attributes:
        cpu_minutes: Of one run, summed over its threads. The default is five minutes on two cores.
        preset: "small" or "paper". A model that lacks it uses its own default.
        seeds: Runs of each model.
        max_windows: Score an even sample of about this many windows.

    Raises:
        ViewcastError: A value is out of range.
    """

    cpu_minutes: float = 10.0
    preset: str = "small"
    seeds: int = 1
    max_windows: int | None = None

    def __post_init__(self) -> None:
        if not 0 < self.cpu_minutes < 1e6 or self.seeds < 1:
            raise ViewcastError("A leaderboard needs a budget above 0, and at least one seed.")
        if self.preset not in ("small", "paper"):
            raise ViewcastError(f"There is no preset {self.preset!r}. Choose 'small' or 'paper'.")


def run_leaderboard(
    datasets: Sequence[Dataset],
    folder: Path,
    models: Sequence[str] = (),
    rules: Rules = Rules(),
    train: bool = True,
    scheduler: str | None = None,
) -> pl.DataFrame:
    """Train and score models at one budget. Repeat the call to resume it.

    Args:
        datasets: Each gets its own runs. One whose split holds videos out is scored with
            audiences of 0, 1, 5 and all training viewers.
        folder: For the runs and their scores.
        models: Names or "file.py:Class", to train, and "bundled:NAME" or runs' folders, to score
            as they are. By default, all of viewcast's.
        rules: The budget, preset and seeds.
        train: If false, runs that are not finished are left out.
        scheduler: The address of a Dask scheduler that shares `folder`.

    Returns:
        The `test` scores, with a row for each dataset, audience and model.

    Raises:
        ViewcastError: A model is unknown, two datasets have one name, or a run failed.
    """
    names = [dataset.name for dataset in datasets]
    if twice := [name for name in names if names.count(name) > 1]:
        raise ViewcastError(f"Two datasets are called {twice[0]!r}. Rename one, or run them apart.")
    results = run_experiment(
        _as_experiment(datasets, models, rules),
        folder,
        datasets=dict(zip(names, datasets, strict=True)),
        scheduler=scheduler,
        train=train,
    )
    results.raise_failures()
    return pl.DataFrame(
        [_board_line(results, line, rules) for line in results.summary.iter_rows(named=True)],
        infer_schema_length=None,
    ).with_columns(pl.col(pl.Float64).round(6))


def _as_experiment(datasets: Sequence[Dataset], models: Sequence[str], rules: Rules) -> Experiment:
    chosen = {data.name: ["last-pose", *(models or _usual_models(data))] for data in datasets}
    every_model = list(dict.fromkeys(model for each in chosen.values() for model in each))
    variants = {
        label: _variant(model, [name for name in chosen if model in chosen[name]], rules)
        for model, label in _labels(every_model).items()
    }
    new_videos = DatasetEntry(scoring=Scoring(audiences=_NEW_VIDEO_AUDIENCES, best_of=0))
    return Experiment(
        title="Leaderboard",
        seeds=rules.seeds,
        budget=Budget(cpu_minutes=rules.cpu_minutes),
        scoring=Scoring(max_windows=rules.max_windows),
        columns=["long_od", "viewer_flops", "latency_ms"],
        datasets={d.name: new_videos if _has_new_videos(d) else DatasetEntry() for d in datasets},
        variants=variants,
    )


def _variant(model: str, datasets: list[str], rules: Rules) -> ModelVariant:
    source: dict[str, Any]
    if run := _finished_run(model):
        name, source = RunConfig.read(locate(run)).model, {"run": run}
    else:
        presets = network_class(model).presets
        preset = rules.preset if rules.preset in presets else next(iter(presets))
        windows = min(_VALIDATION_WINDOWS, presets[preset].validation_windows)
        name = model
        source = {"model": model, "preset": preset, "settings": {"validation_windows": windows}}
    published = [v for v in Experiment.read("diffvp-table1").variants.values() if v.model == model]
    return ModelVariant.model_validate(
        source
        | {
            "datasets": datasets,
            "scoring": Scoring(best_of=_BEST_OF if name in _DRAW_PATHS else 0),
            "published": published[0].published if published else {},
        }
    )


def _has_new_videos(dataset: Dataset) -> bool:
    trained, tested = dataset.split.train.videos, dataset.split.test.videos
    return bool(trained and tested and set(trained).isdisjoint(tested))


def _usual_models(dataset: Dataset) -> list[str]:
    trained = _NEW_VIDEO_MODELS if _has_new_videos(dataset) else NETWORKS
    # Bundled weights have not seen the kind of maps that content brings.
    bundled = [] if dataset.content else sorted(NETWORKS.keys() & bundled_models())
    return ["audience", *trained, *(BUNDLED_PREFIX + name for name in bundled)]


def _finished_run(model: str) -> str | None:
    """The name or folder of a model that is scored as it is. None for one that is trained."""
    if model in BASELINES or model.startswith(BUNDLED_PREFIX):
        return model.removeprefix(BUNDLED_PREFIX)
    return str(Path(model).resolve()) if _is_run_folder(model) else None


def _is_run_folder(model: str) -> bool:
    return model not in NETWORKS and model not in BASELINES and Path(model).is_dir()


def _labels(models: Sequence[str]) -> dict[str, str]:
    """Each model's row. A path is cut to its last part, unless two rows would then be alike."""
    whole, short = {}, {}
    for model in models:
        is_run = _is_run_folder(model)
        whole[model] = _RUN_PREFIX + model if is_run else model
        short[model] = _RUN_PREFIX + Path(model).resolve().name if is_run else Path(model).name
    uses = Counter(short.values())
    return {model: label if uses[label] == 1 else whole[model] for model, label in short.items()}


def _board_line(results: ExperimentResults, line: dict[str, Any], rules: Rules) -> dict[str, Any]:
    """A line of the experiment's summary, in the columns of `leaderboard.csv`."""
    row = RowKey(line["dataset"], line["audience"], line["variant"])
    was_trained = results.experiment.variants[row.variant].model is not None
    board: dict[str, Any] = {"dataset": row.dataset, "audience": row.audience, "model": row.variant}
    board |= {name: line[name] for name in _SHARED_COLUMNS.split()}
    board |= {
        "best_of_5": line["best_of"],
        "best_of_5_candidates": line["best_of_candidates"],
        "budget_cpu_s": 60 * rules.cpu_minutes if was_trained else None,
        "training_wall_s": line["training_s"],
        "steps": line["steps"],
        "latency_ms": line["latency_ms"],
    }
    for column, reference in _REFERENCES.items():
        gap = results.difference(row, reference)
        name = f"less_{column}"
        board |= {name: gap.mean, f"{name}_low": gap.low, f"{name}_high": gap.high}
    return board | {name: line[name] for name in ("published_long_od", "published_long_iou")}
