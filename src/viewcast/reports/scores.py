"""An evaluation's figures as tables of text, for the terminal and for the HTML report."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from viewcast.evaluation.results import TILE_SECONDS, Evaluation


class TextTable(NamedTuple):
    """A table whose cells are already text. Each row starts with its name."""

    title: str
    header: list[str]
    rows: list[list[str]]


def score_tables(evaluation: Evaluation, names: Mapping[str, str]) -> list[TextTable]:
    """The tables that have rows. `names` says what to call each model."""
    summary = {names[name]: figures for name, figures in evaluation.summary().items()}
    tables = (_paths(summary), _tiles(summary), _samples(summary, evaluation.best_of))
    return [table for table in tables if table.rows]


def with_interval(figures: dict[str, Any], key: str, style: str) -> str:
    """A figure, and in brackets its `<key>_interval` if it has one, both in a format `style`."""
    interval = figures[f"{key}_interval"]
    around = "" if interval is None else f" ({interval[0]:{style}} to {interval[1]:{style}})"
    return f"{figures[key]:{style}}{around}"


def _paths(summary: dict[str, dict[str, Any]]) -> TextTable:
    first = next(iter(summary))
    header = [
        "model",
        "long error",
        "long OD (rad)",
        "long IoU (%)",
        "short error",
        "short OD (rad)",
    ]
    rows = [
        [
            name,
            f"{math.degrees(figures['long_od']):.1f}°",
            with_interval(figures, "long_od", ".3f"),
            f"{figures['long_iou']:.2f}",
            f"{math.degrees(figures['short_od']):.1f}°",
            f"{figures['short_od']:.3f}",
        ]
        for name, figures in summary.items()
    ]
    if len(summary) > 1:
        header.append(f"long OD minus that of {first}")
        for row, (name, figures) in zip(rows, summary.items(), strict=True):
            row.append(
                "" if name == first else with_interval(figures, "long_od_difference", "+z.3f")
            )
    return TextTable(
        "Errors (lower is better, but for IoU; 95% intervals over viewers)", header, rows
    )


def _tiles(summary: dict[str, dict[str, Any]]) -> TextTable:
    def by_horizon(figures: dict[str, Any], key: str) -> str:
        return " / ".join(f"{figures[f'{key}_{seconds}s']:.3f}" for seconds in TILE_SECONDS)

    horizons = " / ".join(map(str, TILE_SECONDS))
    return TextTable(
        "Tile probabilities (lower is better)",
        ["model", f"coverage area, {horizons} s", f"calibration error, {horizons} s"],
        [
            [name, by_horizon(figures, "coverage_area"), by_horizon(figures, "calibration_error")]
            for name, figures in summary.items()
            if f"coverage_area_{TILE_SECONDS[0]}s" in figures
        ],
    )


def _samples(summary: dict[str, dict[str, Any]], count: int) -> TextTable:
    speeds = "{median:.1f} / {p90:.1f}"
    return TextTable(
        f"{count} sampled paths (the best is picked with the answer in hand)",
        [
            "model",
            "best long OD (rad)",
            "of its own candidates",
            "energy score",
            "median / p90 speed (°/s)",
            "real viewers' speed",
        ],
        [
            [
                name,
                f"{drawn['best_long_od']:.3f}",
                f"{own:.3f}" if (own := drawn.get("best_candidate_long_od")) else "",
                f"{drawn['energy_score']:.3f}",
                speeds.format(**drawn["speed_deg_s"]),
                speeds.format(**drawn["true_speed_deg_s"]),
            ]
            for name, figures in summary.items()
            if (drawn := figures.get("samples"))
        ],
    )
