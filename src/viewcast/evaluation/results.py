"""What an evaluation found."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from viewcast.evaluation.metrics import LONG, SHORT, TileTally, bootstrap_interval
from viewcast.forecasting.forecast import Forecast
from viewcast.sphere.directions import Directions, Floats, Ints
from viewcast.traces.clock import RATE_HZ

TILE_SECONDS = (1, 3, 5)
"""The horizons at which tile probabilities are judged."""


@dataclass(frozen=True)
class Example:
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
    sampled: list[tuple[float, float]] = field(default_factory=list)
    """Best-of-K long OD and energy score, of each window that paths were sampled for."""
    nearest_candidates: list[float] = field(default_factory=list)
    """Long OD in the same windows, for a model that has K candidates of its own."""
    speeds: list[tuple[Floats, Floats]] = field(default_factory=list)
    """Degrees a second along those paths, and along the truth."""
    examples: list[Example] = field(default_factory=list)

    def by_window(self) -> dict[str, Floats]:
        return {
            f"{span}_{measure}": values[:, steps].mean(axis=1, dtype=float)
            for span, steps in (("long", LONG), ("short", SHORT))
            for measure, values in (("od", self.od), ("iou", self.iou))
        }


@dataclass
class Evaluation:
    """Scores by model, as it was named. Differences are paired against the first."""

    name: str
    part: str
    windows: pl.DataFrame
    scores: dict[str, Score]
    audience: str
    """In words: whose traces the models could read."""
    best_of: int = 0

    def summary(self) -> dict[str, dict[str, Any]]:
        """Every figure, ready for JSON. Intervals are 95%, from a bootstrap over viewers."""
        return self._summary

    def errors(self) -> pl.DataFrame:
        """One row for each model and window."""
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
        score, others = self.scores[name], self.scores[first].by_window()
        figures: dict[str, Any] = {}
        for measure, values in score.by_window().items():
            figures[measure] = float(values.mean())
            found = bootstrap_interval(values, self._viewers)
            most = math.pi if measure.endswith("od") else 100.0
            figures[f"{measure}_interval"] = found and (max(found[0], 0.0), min(found[1], most))
            if name != first and measure != "short_iou":
                gap = values - others[measure]
                figures[f"{measure}_difference"] = float(gap.mean())
                figures[f"{measure}_difference_interval"] = bootstrap_interval(gap, self._viewers)
        if name != first:
            figures["difference_from"] = first
        figures |= {"windows": len(score.od), "viewers": int(self._viewers.max())}
        figures["parameters"] = score.parameters
        for seconds, tally in score.tiles.items():
            figures[f"coverage_area_{seconds}s"] = tally.coverage_area()
            figures[f"calibration_error_{seconds}s"] = tally.calibration_error()
        if score.sampled:
            best, energy = np.mean(score.sampled, axis=0).tolist()
            drawn, real = (
                np.concatenate(part, axis=None) for part in zip(*score.speeds, strict=True)
            )
            figures["samples"] = {
                "count": self.best_of,
                "windows": len(score.sampled),
                "best_long_od": best,
                "energy_score": energy,
                "speed_deg_s": _speed_figures(drawn),
                "true_speed_deg_s": _speed_figures(real),
            }
        if score.nearest_candidates:
            figures["samples"]["best_candidate_long_od"] = float(np.mean(score.nearest_candidates))
        figures["horizon_s"] = (np.arange(1, score.od.shape[1] + 1) / RATE_HZ).tolist()
        figures["od_by_step"] = score.od.mean(axis=0, dtype=float).tolist()
        figures["iou_by_step"] = score.iou.mean(axis=0, dtype=float).tolist()
        return figures


def _speed_figures(speeds: Floats) -> dict[str, float]:
    median, fast = np.quantile(speeds, [0.5, 0.9]).tolist()
    return {"mean": float(speeds.mean()), "median": median, "p90": fast}
