"""What an evaluation found."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from viewcast.evaluation.metrics import (
    BENCHMARK_TILING,
    LONG,
    SHORT,
    TileTally,
    bootstrap_interval,
)
from viewcast.forecasting.forecast import Forecast
from viewcast.sphere.directions import Directions, Floats, Ints
from viewcast.sphere.viewport import Tiling
from viewcast.traces.clock import RATE_HZ

TILE_SECONDS = (1, 3, 5)
"""The horizons at which tile probabilities are judged."""


@dataclass(frozen=True)
class Example:
    """One window to draw: its row in the table of windows, the truth and a forecast."""

    window: int
    history: Directions
    future: Directions
    forecast: Forecast


@dataclass
class Score:
    """One model's errors: `od` in radians and `iou` in percent are (windows, 25)."""

    od: Floats
    iou: Floats
    parameters: int | None = None
    tiles: dict[int, TileTally] = field(default_factory=dict)
    sampled: list[tuple[float, float, float]] = field(default_factory=list)
    """The best and the mean long OD of K paths, and their energy score, in each sampled window."""
    nearest_candidates: list[float] = field(default_factory=list)
    """Long OD in the same windows, for a model that has K candidates of its own."""
    speeds: list[tuple[Floats, Floats]] = field(default_factory=list)
    """Degrees a second along those paths, and along the truth."""
    examples: list[Example] = field(default_factory=list)

    def by_window(self) -> dict[str, Floats]:
        """Each window's mean error 2.2 to 5 s ahead (long), and up to 1 s ahead (short)."""
        return {
            "long_od": self.od[:, LONG].mean(axis=1, dtype=float),
            "long_iou": self.iou[:, LONG].mean(axis=1, dtype=float),
            "short_od": self.od[:, SHORT].mean(axis=1, dtype=float),
            "short_iou": self.iou[:, SHORT].mean(axis=1, dtype=float),
        }


@dataclass
class Evaluation:
    """What `evaluate` found. Differences are paired, window by window, with the first model.

    Attributes:
        name: The name of the traces.
        part: "val" or "test".
        windows: One row for each window: `video, viewer, viewing`, and `origin`, the time in
            seconds of its last observed sample.
        scores: Each model's errors at every step of every window, under its name as given.
        audience: In words, whose traces the models could read.
        best_of: How many sampled paths were judged, or 0.
        tiling: The grid and the field of view behind IoU and the tile probabilities.
    """

    name: str
    part: str
    windows: pl.DataFrame
    scores: dict[str, Score]
    audience: str
    best_of: int = 0
    tiling: Tiling = BENCHMARK_TILING

    def summary(self) -> dict[str, dict[str, Any]]:
        """Give every figure, ready for JSON.

        Returns:
            For each model, `long_od` and `short_od` (the great-circle error in radians, 2.2 to
            5 s ahead and up to 1 s ahead), `long_iou` and `short_iou` (in percent), their 95%
            intervals from a bootstrap over viewers, their differences from the first model, the
            measures of the tile probabilities, and the errors at each step.
        """
        return self._summary

    def errors(self) -> pl.DataFrame:
        """List the errors of every window.

        Returns:
            One row for each model and window: `model`, the columns of `windows`, `long_od` and
            `short_od` in radians, and `long_iou` and `short_iou` in percent.
        """
        return pl.concat(
            self.windows.select(pl.lit(name).alias("model"), pl.all()).with_columns(
                **score.by_window()
            )
            for name, score in self.scores.items()
        )

    @cached_property
    def _viewers(self) -> Ints:
        return self.windows["viewer"].rank("dense").to_numpy().astype(np.intp)

    @cached_property
    def _summary(self) -> dict[str, dict[str, Any]]:
        first = next(iter(self.scores))
        return {name: self._figures(name, first) for name in self.scores}

    def _figures(self, name: str, first: str) -> dict[str, Any]:
        score = self.scores[name]
        figures = self._path_figures(name, first)
        figures |= {"windows": len(score.od), "viewers": int(self._viewers.max())}
        figures["parameters"] = score.parameters
        for seconds, tally in score.tiles.items():
            figures[f"coverage_area_{seconds}s"] = tally.coverage_area()
            figures[f"calibration_error_{seconds}s"] = tally.calibration_error()
        if score.sampled:
            figures["samples"] = self._sample_figures(score)
        figures["horizon_s"] = (np.arange(1, score.od.shape[1] + 1) / RATE_HZ).tolist()
        figures["od_by_step"] = score.od.mean(axis=0, dtype=float).tolist()
        figures["iou_by_step"] = score.iou.mean(axis=0, dtype=float).tolist()
        return figures

    def _path_figures(self, name: str, first: str) -> dict[str, Any]:
        of_first = self.scores[first].by_window()
        figures: dict[str, Any] = {}
        for measure, values in self.scores[name].by_window().items():
            figures[measure] = float(values.mean())
            interval = bootstrap_interval(values, self._viewers)
            if interval is not None:
                highest = math.pi if measure.endswith("od") else 100.0
                interval = max(interval[0], 0.0), min(interval[1], highest)
            figures[f"{measure}_interval"] = interval
            if name != first and measure != "short_iou":
                gap = values - of_first[measure]
                figures[f"{measure}_difference"] = float(gap.mean())
                figures[f"{measure}_difference_interval"] = bootstrap_interval(gap, self._viewers)
        if name != first:
            figures["difference_from"] = first
        return figures

    def _sample_figures(self, score: Score) -> dict[str, Any]:
        best, mean, energy = np.mean(score.sampled, axis=0).tolist()
        drawn_speeds, true_speeds = zip(*score.speeds, strict=True)
        figures = {
            "count": self.best_of,
            "windows": len(score.sampled),
            "best_long_od": best,
            "mean_long_od": mean,
            "energy_score": energy,
            "speed_deg_s": _speed_figures(np.concatenate(drawn_speeds, axis=None)),
            "true_speed_deg_s": _speed_figures(np.concatenate(true_speeds, axis=None)),
        }
        if score.nearest_candidates:
            figures["best_candidate_long_od"] = float(np.mean(score.nearest_candidates))
        return figures


def _speed_figures(speeds: Floats) -> dict[str, float]:
    median, fast = np.quantile(speeds, [0.5, 0.9]).tolist()
    return {"mean": float(speeds.mean()), "median": median, "p90": fast}
