"""An experiment's scores as tables: means and deviations over seeds, and paired differences."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from viewcast.errors import ViewcastError
from viewcast.evaluation.metrics import bootstrap_interval
from viewcast.experiments.definition import Experiment
from viewcast.experiments.stored_scores import WINDOW_KEYS, WINDOW_MEASURES, StoredScore
from viewcast.experiments.trials import RowKey
from viewcast.traces.clock import RATE_HZ
from viewcast.training.budget import CurvePoint

Fields = dict[str, Any]


@dataclass(frozen=True)
class TrialResult:
    """A finished trial."""

    row: RowKey
    seed: int
    held_out_video: str | None
    run: Path
    score: StoredScore
    curve: list[CurvePoint] = field(default_factory=list)
    compares_with_published: bool = False

    @property
    def windows(self) -> int:
        return len(self.score.windows["origin"])


class PairedDifference(NamedTuple):
    """One row's error minus another's, on the windows that both were scored on.

    The intervals hold 95%, for the mean over the seeds. They leave out the luck of the seeds,
    which `seed_sd` shows.
    """

    mean: float | None = None
    low: float | None = None
    high: float | None = None
    """From resampling the viewers."""
    videos_low: float | None = None
    videos_high: float | None = None
    """From resampling the videos."""
    seed_sd: float | None = None


def paired_difference(
    these: pl.DataFrame, those: pl.DataFrame, measure: str = "long_od"
) -> PairedDifference:
    """Compare two rows of `ExperimentResults.errors`, or any subsets of their windows.

    Args:
        these: One row's errors.
        those: The errors to subtract.
        measure: The column to compare.

    Returns:
        The difference in that column's unit. It is empty if the rows share no window.
    """
    pairs = _seed_means(these, measure).join(_seed_means(those, measure), on=WINDOW_KEYS)
    if pairs.is_empty():
        return PairedDifference()
    pairs = pairs.sort(WINDOW_KEYS).with_columns(gap=pl.col(measure) - pl.col(f"{measure}_right"))
    own, other = (_by_seed(errors, pairs, measure) for errors in (these, those))
    # A finished run has one score, which stands against each seed of the other row.
    if len(own) == 1 or len(other) == 1:
        by_seed = [a - b for a in own.values() for b in other.values()]
    else:
        by_seed = [own[seed] - other[seed] for seed in own.keys() & other.keys()]
    return PairedDifference(
        fmean(pairs["gap"]),
        *_interval(pairs, "gap", over="viewer"),
        *_interval(pairs, "gap", over="video"),
        _deviation(by_seed),
    )


@dataclass(frozen=True)
class ExperimentResults:
    """What `run_experiment` found. OD is in radians, and IoU in percent.

    Attributes:
        experiment: What was run.
        trials: Each finished trial.
        latency_ms: Of one viewer's forecast by each variant, if the experiment asks for it.
        failures: Why each run that failed did so.
    """

    experiment: Experiment
    trials: list[TrialResult]
    latency_ms: Mapping[str, float] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)

    @cached_property
    def rows(self) -> dict[RowKey, list[TrialResult]]:
        """The trials of each row of the tables."""
        rows = defaultdict(list)
        for trial in self.trials:
            rows[trial.row].append(trial)
        return dict(rows)

    def raise_failures(self) -> None:
        """Raise `ViewcastError` if any run failed."""
        if self.failures:
            others = f" ({len(self.failures) - 1} more runs failed.)" * (len(self.failures) > 1)
            raise ViewcastError(f"{self.failures[0]}{others} The finished runs are kept.")

    def errors(self, row: RowKey) -> pl.DataFrame:
        """One row's errors in each window, with each seed. Viewers are numbered."""
        return pl.concat(
            pl.DataFrame(trial.score.windows).with_columns(seed=trial.seed)
            for trial in self.rows[row]
        )

    def difference(self, row: RowKey, against: str, measure: str = "long_od") -> PairedDifference:
        """From the variant `against`, on the same dataset. Empty if that was not scored there."""
        other = row._replace(variant=against)
        if other == row or other not in self.rows:
            return PairedDifference()
        return paired_difference(self.errors(row), self.errors(other), measure)

    @cached_property
    def summary(self) -> pl.DataFrame:
        """A line for each dataset, audience and variant, with every measure."""
        return _frame([self._summarise(row) for row in self.rows])

    def by_run(self) -> pl.DataFrame:
        """A line for each seed and fold, with its run's folder."""
        return _frame(
            [
                _keys(trial)
                | {"windows": trial.windows}
                | {name: fmean(trial.score.windows[name]) for name in WINDOW_MEASURES}
                | trial.score.measures
                | {"run": "/".join(trial.run.parts[-3:]) if trial.curve else trial.run.name}
                for trial in self.trials
            ]
        )

    def by_horizon(self) -> pl.DataFrame:
        """A line for each row and step ahead, with the mean OD and IoU over seeds and windows."""
        lines = []
        for row, trials in self.rows.items():
            weights = [trial.windows for trial in trials]
            od = np.average([trial.score.od_by_step for trial in trials], 0, weights)
            iou = np.average([trial.score.iou_by_step for trial in trials], 0, weights)
            lines += [
                row._asdict()
                | {"horizon_s": (step + 1) / RATE_HZ, "od": od[step], "iou": iou[step]}
                for step in range(len(od))
            ]
        return _frame(lines)

    def curves(self) -> pl.DataFrame:
        """The loss and validation curves of each run, under the first row that uses it."""
        first_uses = {trial.run: trial for trial in reversed(self.trials)}
        trials = [trial for trial in self.trials if first_uses[trial.run] is trial]
        points = [_keys(trial) | point.model_dump() for trial in trials for point in trial.curve]
        return _frame(points).drop("audience", strict=False)

    def _summarise(self, row: RowKey) -> Fields:
        trials, errors = self.rows[row], self.errors(row)
        seeds = errors["seed"].n_unique()
        line = row._asdict() | trials[0].score.facts
        line |= {"seeds": seeds, "windows": len(errors) // seeds}
        for name in WINDOW_MEASURES:
            by_seed = list(_by_seed(errors, errors, name).values())
            line |= {name: fmean(by_seed), f"{name}_seed_sd": _deviation(by_seed)}
        line["long_od_low"], line["long_od_high"] = _interval(
            _seed_means(errors, "long_od"), "long_od", over="viewer"
        )
        reference = self.experiment.reference_of(row.variant)
        for name in ("long_od", "long_iou"):
            difference = self.difference(row, reference, name)
            line["against"] = None if difference.mean is None else reference
            for part, value in difference._asdict().items():
                line[f"{name}_difference_{part}".removesuffix("_mean")] = value
        for name in trials[0].score.measures:
            line[name] = _mean_measure(trials, name)
        line["latency_ms"] = self.latency_ms.get(row.variant)
        published = self.experiment.variants[row.variant].published.get(row.dataset)
        shown = published if trials[0].compares_with_published else None
        line["published_long_od"] = shown.long_od if shown else None
        line["published_long_iou"] = shown.long_iou if shown else None
        return line


def _keys(trial: TrialResult) -> Fields:
    return trial.row._asdict() | {"seed": trial.seed, "held_out_video": trial.held_out_video}


def _frame(lines: list[Fields]) -> pl.DataFrame:
    # Tables show three decimals, and rounding to four first could change the third.
    frame = pl.DataFrame(lines, infer_schema_length=None)
    return frame.with_columns(pl.col(pl.Float64).exclude("learning_rate").round(6))


def _seed_means(errors: pl.DataFrame, measure: str) -> pl.DataFrame:
    return errors.group_by(WINDOW_KEYS, maintain_order=True).agg(pl.col(measure).mean())


def _by_seed(errors: pl.DataFrame, windows: pl.DataFrame, measure: str) -> dict[int, float]:
    shared = errors.join(windows, on=WINDOW_KEYS, how="semi")
    return dict(shared.group_by("seed").agg(pl.col(measure).mean()).sort("seed").iter_rows())


def _interval(windows: pl.DataFrame, column: str, over: str) -> tuple[float | None, float | None]:
    groups = windows[over].rank("dense").to_numpy().astype(np.intp)
    return bootstrap_interval(windows[column].to_numpy(), groups) or (None, None)


def _deviation(by_seed: Sequence[float]) -> float | None:
    return stdev(by_seed) if len(by_seed) > 1 else None


def _mean_measure(trials: Sequence[TrialResult], name: str) -> float | None:
    """Over seeds and folds. A fold weighs as many windows as it has."""
    values = [(t.score.measures[name], t.windows) for t in trials]
    known = [(value, windows) for value, windows in values if value is not None]
    distinct = {value for value, _ in known}
    if len(distinct) < 2:
        return next(iter(distinct), None)  # A count stays a whole number.
    return fmean([value for value, _ in known], [windows for _, windows in known])
