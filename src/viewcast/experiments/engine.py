"""Runs an experiment's trials, here or on a Dask cluster, and gathers their scores."""

import json
import logging
import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path

from viewcast.errors import ViewcastError
from viewcast.evaluation.dataset import Dataset
from viewcast.experiments.costs import latencies_ms
from viewcast.experiments.definition import Experiment
from viewcast.experiments.planning import Planner
from viewcast.experiments.stored_scores import StoredScore
from viewcast.experiments.summary import ExperimentResults, TrialResult
from viewcast.experiments.trials import ExperimentTrial
from viewcast.files import DiskFullError, StrPath, atomic_file, locked
from viewcast.forecasting.timing import Workload
from viewcast.media.workers import Cluster, Failure
from viewcast.training.loop import accelerator
from viewcast.training.records import code_version, read_curves

DEFINITION_FILE = "experiment.json"

_log = logging.getLogger(__name__)
_one_run_at_a_time = threading.Lock()


def run_experiment(
    experiment: Experiment,
    output: StrPath,
    *,
    base: StrPath = ".",
    datasets: Mapping[str, Dataset] | None = None,
    scheduler: str | None = None,
    train: bool = True,
) -> ExperimentResults:
    """Train and score every variant. Repeat the call to resume it, or to add seeds or variants.

    Runs and scores are kept in `output`, each under a hash of all that decides it. A run that
    fails does not stop the others.

    Args:
        experiment: From `Experiment.read`.
        output: The folder for the runs and their scores.
        base: The folder that the experiment's relative paths start from.
        datasets: Use these for the experiment's datasets of the same names.
        scheduler: The address of a Dask scheduler, such as "tcp://host:8786". Its workers need
            viewcast, and `output` and the content at the same paths.
        train: If false, runs that are not finished are left out.

    Returns:
        The scores, with a message in `failures` for each run that failed.

    Raises:
        ViewcastError: A dataset, model or setting is wrong, which is found before any training;
            or another job is writing `output`.
    """
    if accelerator().num_processes > 1:
        raise ViewcastError("An experiment gives each run one process. Start it without torchrun.")
    folder = Path(output)
    with locked(folder):
        trials = Planner(experiment, folder, Path(base), datasets or {}).trials()
        with atomic_file(folder / DEFINITION_FILE) as staged:
            fields = json.loads(experiment.model_dump_json()) | {"code": code_version()}
            staged.write_text(json.dumps(fields, indent=1), encoding="utf-8")
        pending = [t for t in trials if not t.is_done and (train or t.is_trained)]
        groups = _by_run(pending)
        outcomes = _on_cluster(groups, scheduler) if scheduler else map(_finish, groups)
        failures = [failure for failure in outcomes if failure]
        done = [trial for trial in trials if trial.is_done]
        latency_ms = _latencies(done) if "latency_ms" in experiment.columns else {}
        return ExperimentResults(experiment, _results(trials), latency_ms, failures)


def _by_run(trials: Sequence[ExperimentTrial]) -> list[list[ExperimentTrial]]:
    """Every variant's first seed comes before any second, so that a table is soon whole."""
    groups: dict[Path, list[ExperimentTrial]] = defaultdict(list)
    for trial in sorted(trials, key=lambda trial: trial.seed):
        groups[trial.run].append(trial)
    return list(groups.values())


def _finish(trials: Sequence[ExperimentTrial]) -> str | None:
    """Train one run and take its scores. Gives the reason if any of that fails."""
    failure = None
    for trial in trials:
        try:
            if not trial.is_trained:
                _log.warning("Training %s", trial.describe())
                trial.train()
            if not trial.is_done:
                trial.score()
        except DiskFullError:
            raise
        except ViewcastError as error:
            failure = failure or f"{trial.describe()}: {error}"
            if not trial.is_trained:
                break
    return failure


def _finish_on_worker(trials: Sequence[ExperimentTrial]) -> str | None:
    # A worker's threads would share PyTorch's random numbers and the processor's clock.
    with _one_run_at_a_time:
        return _finish(trials)


def _on_cluster(groups: list[list[ExperimentTrial]], scheduler: str) -> Iterator[str | None]:
    with closing(Cluster(scheduler)) as cluster:
        for trials, outcome in cluster.run(_finish_on_worker, groups):
            first = trials[0]
            if isinstance(outcome, Failure):
                yield outcome.message(first.describe())
            elif outcome is None and not all(trial.is_done for trial in trials):
                yield f"{first.describe()}: its worker does not share {first.run.parent}."
            else:
                yield outcome


def _results(trials: Sequence[ExperimentTrial]) -> list[TrialResult]:
    """Of the seeds whose folds are all scored, as part of one would be other windows."""
    unfinished = {(trial.row, trial.seed) for trial in trials if not trial.is_done}
    return [
        TrialResult(
            row=trial.row,
            seed=trial.seed,
            held_out_video=trial.held_out_video,
            run=trial.run,
            score=StoredScore.read(trial.score_file),
            curve=read_curves(trial.run) if trial.plan else [],
            compares_with_published=trial.dataset.has_published_split
            and trial.scoring.is_benchmark,
        )
        for trial in trials
        if (trial.row, trial.seed) not in unfinished
    ]


def _latencies(trials: Sequence[ExperimentTrial]) -> dict[str, float]:
    """A lone viewer's forecast, by each variant's first run."""
    jobs = {}
    for trial in trials:
        if trial.row.variant not in jobs:
            viewings = next(iter(trial.dataset.viewings(trial.scoring.part).values()))
            content = trial.dataset.content_of(viewings)
            workload = Workload(trial.predictor(prefer_onnx=True), content=content)
            jobs[trial.row.variant] = workload.job(1, tiles=False)
    return latencies_ms(jobs)
