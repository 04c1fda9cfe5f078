"""Trains every model on every dataset at one budget, and scores them on the same windows."""

import inspect
import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl
import torch

from viewcast.datasets.registry import published_split
from viewcast.errors import ViewcastError
from viewcast.evaluation.scoring import evaluate
from viewcast.evaluation.splits import Dataset, Split
from viewcast.experiments.costs import CpuBudget, count_flops
from viewcast.experiments.leaderboard_table import Entry, tabulate
from viewcast.forecasting.loading import bundled_models, load, locate
from viewcast.forecasting.runs import CONFIG, RunConfig, checksum
from viewcast.forecasting.timing import Workload, median_seconds
from viewcast.forecasting.torch_runner import load_network
from viewcast.media.content import folder_name
from viewcast.models.baselines import BASELINES
from viewcast.models.maps import FROM_AUDIENCE, NO_MAPS
from viewcast.models.network import Preset
from viewcast.models.registry import NETWORKS, network_class
from viewcast.training.initialization import choose_start
from viewcast.training.job import Job
from viewcast.training.loop import accelerator
from viewcast.training.sampling import WindowSampler

DATASETS = ("david", "wu", "xu_cvpr", "david_new_videos", "xu_cvpr_new_videos")
BUNDLED_PREFIX = "bundled:"

_RUN_PREFIX = "run:"
_NEW_VIDEO_MODELS = ("crowd", "diffvp", "mda")
_NEW_VIDEO_AUDIENCES = (0, 1, 5, None)
_DRAW_PATHS = ("crowd", "diffvp", "dvms")
_BEST_OF = 5
_VALIDATION_WINDOWS = 2000
_FIGURES = ("long_iou", "short_od", "coverage_area_3s", "calibration_error_3s")

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Rules:
    """What all the runs of one leaderboard share."""

    cpu_minutes: float = 10.0
    """Of one run: five minutes on two cores."""
    preset: str = "small"
    """A model that lacks it uses its own default."""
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
) -> pl.DataFrame:
    """The table of `test` scores. Runs and scores are kept in `folder`, so a second call resumes.

    `models` are names or `file.py:Class`, to train, and `bundled:NAME` or runs' folders, to score
    as they are; by default, all of viewcast's. Without `train`, unfinished runs are left out.
    """
    if accelerator().num_processes > 1:
        raise ViewcastError("A leaderboard times one process. Run it without torchrun.")
    for model in models:
        if run := _finished_run(model):
            RunConfig.read(run)
        else:
            network_class(model)
    names = [dataset.name for dataset in datasets]
    if twice := [name for name in names if names.count(name) > 1]:
        raise ViewcastError(f"Two datasets are called {twice[0]!r}. Rename one, or run them apart.")

    entries: list[Entry] = []
    timed: dict[str, Path] = {}
    for board in (_Board(dataset, folder, rules) for dataset in datasets):
        for model, label in _labels(["last-pose", *(models or board.usual_models())]).items():
            for run in board.runs(model, train):
                entries += (e.model_copy(update={"model": label}) for e in board.scores(model, run))
                timed.setdefault(label, run)
    jobs = {model: Workload(load(run)).job(1, tiles=False) for model, run in timed.items()}
    latency_ms = {model: 1e3 * s for model, s in median_seconds(jobs, 0.1).items()}
    return tabulate(entries, latency_ms, set(names) - set(map(_published_name, datasets)))


def _published_name(dataset: Dataset) -> str | None:
    """Its name, if that is a public dataset's and it is split as that one is."""

    def members(split: Split) -> list[set[str]]:
        parts = (split.train, split.val, split.test)
        return [set(ids or ()) for part in parts for ids in (part.viewers, part.videos)]

    usual = published_split(dataset.name)
    is_usual = usual is not None and members(Split.read(usual)) == members(dataset.split)
    return dataset.name if is_usual else None


def _finished_run(model: str) -> Path | None:
    """The folder of a model that is scored as it is. None for one that is trained at the budget."""
    if model in BASELINES or model.startswith(BUNDLED_PREFIX):
        return locate(model.removeprefix(BUNDLED_PREFIX))
    return Path(model) if model not in NETWORKS and Path(model).is_dir() else None


def _labels(models: Sequence[str]) -> dict[str, str]:
    """Each model's row. A path is cut to its last part, unless two rows would then be alike."""
    whole, short = {}, {}
    for model in models:
        is_run = _finished_run(model) == Path(model)
        whole[model] = _RUN_PREFIX + model if is_run else model
        short[model] = _RUN_PREFIX + Path(model).resolve().name if is_run else Path(model).name
    uses = Counter(short.values())
    return {model: label if uses[label] == 1 else whole[model] for model, label in short.items()}


class _Board:
    """One dataset's runs and scores."""

    def __init__(self, dataset: Dataset, folder: Path, rules: Rules) -> None:
        self._dataset, self._rules = dataset, rules
        self.name = dataset.name
        # No other traces, split or content can share it, so no score in it is stale.
        self._folder = folder / f"{folder_name(dataset.name)}-{dataset.checksum[:8]}"
        trained, tested = dataset.split.train.videos, dataset.split.test.videos
        self._new_videos = bool(trained and tested and not set(trained) & set(tested))

    def usual_models(self) -> list[str]:
        trained = _NEW_VIDEO_MODELS if self._new_videos else NETWORKS
        # Bundled weights have not seen the kind of maps that content brings.
        bundled = [] if self._dataset.content else sorted(NETWORKS.keys() & bundled_models())
        return ["audience", *trained, *(BUNDLED_PREFIX + name for name in bundled)]

    def runs(self, model: str, train: bool) -> Iterator[Path]:
        """The model's finished folders, one for each seed."""
        if run := _finished_run(model):
            if RunConfig.read(run).first_trained_on(self._dataset.held_out("test")):
                _log.warning("%s has seen what %s holds out, so it is left out.", model, self.name)
            else:
                yield run
            return
        name, rules = model, self._rules
        if model not in NETWORKS:
            # An edited file is a new model.
            place, _, name = model.rpartition(":")
            source = place if place.endswith(".py") else inspect.getfile(network_class(model))
            name += f"-{checksum(Path(source))[:8]}"
        for seed in range(rules.seeds):
            label = f"{name}-{rules.preset}-{rules.cpu_minutes:g}min-seed{seed}"
            run = self._folder / "runs" / folder_name(label)
            if train and not (run / CONFIG).exists():
                _log.warning("Training %s on %s, seed %d", model, self.name, seed)
                self._train(model, seed, run)
            if (run / CONFIG).exists():
                yield run

    def scores(self, model: str, run: Path) -> Iterator[Entry]:
        weights = checksum(run / CONFIG)[:8]
        for size in _NEW_VIDEO_AUDIENCES if self._new_videos else (None,):
            audience, windows = ("all" if n is None else n for n in (size, self._rules.max_windows))
            name = f"{run.resolve().name}-{weights}-audience-{audience}-windows-{windows}.json"
            path = self._folder / "scores" / name
            if not path.exists():
                self._score(model, run, size).write(path)
            yield Entry.read(path)

    def _train(self, model: str, seed: int, run: Path) -> None:
        presets, datasets = network_class(model).presets, [self._dataset]
        preset = self._rules.preset if self._rules.preset in presets else next(iter(presets))
        windows = min(_VALIDATION_WINDOWS, presets[preset].validation_windows)
        settings: dict[str, object] = {"validation_windows": windows}
        if model == "mda" and self._dataset.content is None:
            settings["audio"] = False
        start = choose_start(model, datasets, preset, None, settings, None, seed)
        Job(start, datasets, run, seed).run(CpuBudget(cpu_minutes=self._rules.cpu_minutes))

    def _score(self, model: str, run: Path, size: int | None) -> Entry:
        predictor = load(run)
        config, training = predictor.config, predictor.config.training
        evaluation = evaluate(
            self._dataset,
            {model: predictor},
            audience_size=size,
            best_of=_BEST_OF if config.model in _DRAW_PATHS and not self._new_videos else 0,
            max_windows=self._rules.max_windows,
        )
        summary = evaluation.summary()[model]
        at_budget = _finished_run(model) is None
        # Counting needs the network's class, which a run of someone else's model does not bring.
        source = model if at_budget else config.model
        flops = (
            self._flops(source, run, config) if at_budget or source in NETWORKS else (None, None)
        )
        return Entry(
            dataset=self.name,
            audience="all" if size is None else str(size),
            model=model,
            facts={
                "inputs": _inputs(config, has_gaze="gaze_u" in self._dataset.traces.frame.columns),
                "trained_on": " + ".join(training.datasets) if config.parameters else None,
                "preset": training.preset or None,
                "parameters": config.parameters,
                "viewer_flops": flops[0],
                "moment_flops": flops[1],
            },
            figures={name: summary[name] for name in _FIGURES}
            | {
                "best_of_5": summary.get("samples", {}).get("best_long_od"),
                "best_of_5_candidates": summary.get("samples", {}).get("best_candidate_long_od"),
                "budget_cpu_s": 60 * self._rules.cpu_minutes if at_budget else None,
                "training_wall_s": training.seconds or None,
                "steps": training.steps or None,
            },
            viewers=evaluation.windows["viewer"].rank("dense").to_list(),
            long_od=evaluation.scores[model].by_window()["long_od"].round(5).tolist(),
        )

    def _flops(self, model: str, run: Path, config: RunConfig) -> tuple[int, int]:
        kind = network_class(model)
        one_window = Preset(batch_size=1, mirror=False)
        batch = next(WindowSampler([self._dataset], config.signature, one_window, NO_MAPS, 0)(0, 0))
        tensors = {name: torch.as_tensor(values) for name, values in batch.items()}
        return count_flops(load_network(run, config, kind), tensors)


def _inputs(config: RunConfig, has_gaze: bool) -> str:
    if config.model == "audience":
        return "audience"
    read = {"head": True, "gaze": has_gaze and config.signature.reads_gaze}
    read["audience"] = "ring" in config.signature.inputs
    sees_ahead = any(window.first + window.steps > 1 for window in config.signature.maps.values())
    read["audience maps" if sees_ahead else "past audience maps"] = config.maps == FROM_AUDIENCE
    if config.maps not in (FROM_AUDIENCE, NO_MAPS):
        read |= dict.fromkeys(config.signature.maps, True)
    return " + ".join(name for name, used in read.items() if used)
