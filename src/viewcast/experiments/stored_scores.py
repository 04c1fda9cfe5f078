"""One trial's score, as it is kept in the experiment's folder."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from pydantic import BaseModel

from viewcast.errors import ViewcastError, check_format_version
from viewcast.evaluation.dataset import Dataset
from viewcast.evaluation.results import TILE_SECONDS, Evaluation, Example
from viewcast.files import atomic_file
from viewcast.forecasting.runs import RunConfig
from viewcast.sphere.directions import Directions, to_yaw_pitch

FORMAT_VERSION = 1
WINDOW_KEYS = ("video", "viewer", "viewing", "origin")
WINDOW_MEASURES = ("long_od", "long_iou", "short_od", "short_iou")

_DECIMALS = 5
_TILE_MEASURES = ("coverage_area_3s", "calibration_error_3s", "calibration_error")

Angles = list[tuple[float, float]]
"""Yaw and pitch in degrees, 0.2 s apart."""


class SamplePath(BaseModel):
    """One window to draw. Every variant that is scored on the same windows has the same ones."""

    video: str
    origin: float
    history: Angles
    future: Angles
    forecast: Angles


class StoredScore(BaseModel):
    """What the tables and figures need of one evaluation. Viewers are numbered, not named."""

    format_version: int = FORMAT_VERSION
    facts: dict[str, str | None]
    """Words that are the same for every seed."""
    measures: dict[str, int | float | None]
    """Figures of the whole run, which are averaged over the seeds."""
    windows: dict[str, list[Any]]
    """Columns with one row for each window: its keys and its errors."""
    od_by_step: list[float]
    iou_by_step: list[float]
    paths: list[SamplePath] = []

    @classmethod
    def of(cls, evaluation: Evaluation, dataset: Dataset, config: RunConfig) -> "StoredScore":
        """From the evaluation of a single model."""
        (summary,), (score,) = evaluation.summary().values(), evaluation.scores.values()
        training, sampled = config.training, summary.get("samples", {})
        numbers = {viewer: number for number, viewer in enumerate(sorted(dataset.traces.viewers))}
        windows = evaluation.errors().select(
            pl.col("viewer").replace_strict(numbers),
            pl.col("video", "viewing", "origin"),
            pl.col(WINDOW_MEASURES).round(_DECIMALS),
        )
        return cls(
            facts={
                "part": evaluation.part,
                "model": config.model,
                "preset": training.preset or None,
                "maps": config.maps,
                "trained_on": " + ".join(training.datasets) if config.parameters else None,
                "hardware": training.hardware or None,
            },
            measures={
                "coverage_area_3s": summary["coverage_area_3s"],
                "calibration_error_3s": summary["calibration_error_3s"],
                "calibration_error": max(summary[f"calibration_error_{s}s"] for s in TILE_SECONDS),
                "best_of": sampled.get("best_long_od"),
                "best_of_candidates": sampled.get("best_candidate_long_od"),
                "one_sample_od": sampled.get("mean_long_od"),
                "energy_score": sampled.get("energy_score"),
                "speed_deg_s": sampled.get("speed_deg_s", {}).get("mean"),
                "true_speed_deg_s": sampled.get("true_speed_deg_s", {}).get("mean"),
                "val_long_od": training.val_long_od,
                "steps": training.steps or None,
                "kept_step": training.kept_step,
                "training_s": training.seconds or None,
                "parameters": config.parameters,
                "viewer_flops": None,
                "moment_flops": None,
            },
            windows=windows.to_dict(as_series=False),
            od_by_step=summary["od_by_step"],
            iou_by_step=summary["iou_by_step"],
            paths=[_sample_path(example, evaluation.windows) for example in score.examples],
        )

    def drop_tile_measures(self) -> None:
        """For a model whose tile probabilities are not calibrated."""
        self.measures |= dict.fromkeys(_TILE_MEASURES)

    def write(self, path: Path) -> None:
        """Write it privately, as the sample paths are real viewers'."""
        with atomic_file(path, private=True) as staged:
            staged.write_text(self.model_dump_json(), encoding="utf-8")

    @classmethod
    def read(cls, path: Path) -> "StoredScore":
        """Open what `write` wrote, or raise `ViewcastError`."""
        try:
            fields = json.loads(path.read_bytes())
            check_format_version(path, fields["format_version"], FORMAT_VERSION)
            return cls.model_validate(fields)
        except ViewcastError:
            raise
        except (ValueError, KeyError, TypeError):
            raise ViewcastError(f"{path} is damaged. Delete it to score the run again.") from None


def _sample_path(example: Example, windows: pl.DataFrame) -> SamplePath:
    def listed(yaw: Any, pitch: Any) -> Angles:
        return [(y, p) for y, p in np.column_stack([yaw, pitch]).astype(float).round(1).tolist()]

    def angles(directions: Directions) -> Angles:
        return listed(*to_yaw_pitch(directions))

    return SamplePath(
        video=windows["video"][example.window],
        origin=windows["origin"][example.window],
        history=angles(example.history),
        future=angles(example.future),
        forecast=listed(example.forecast.yaw, example.forecast.pitch),
    )
