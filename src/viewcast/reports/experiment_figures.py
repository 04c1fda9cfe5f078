"""An experiment's figures, sized for a paper. Draw and save them inside `FIGURE_STYLE`."""

from collections.abc import Callable
from typing import Any

import matplotlib as mpl
import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from viewcast.experiments.definition import FigureName
from viewcast.experiments.stored_scores import Angles, SamplePath
from viewcast.experiments.summary import ExperimentResults
from viewcast.reports.experiment_tables import board_title
from viewcast.reports.page import PLOT_STYLE, new_figure
from viewcast.reports.plots import line_styles

FIGURE_STYLE = mpl.RcParams(
    {
        **PLOT_STYLE,
        "font.size": 8,
        "pdf.fonttype": 42,  # Publishers refuse Matplotlib's usual Type 3 fonts.
        "svg.fonttype": "none",
        "svg.hashsalt": "viewcast",
    }
)

_WIDTH_IN = 7.0
_PANEL_HEIGHT_IN = 2.3
_LINE_HEIGHT_IN = 0.2
_LEGEND_COLUMNS = 3
_PATHS_SHOWN = 2
_COLOUR = "#0072b2"


def draw_differences(results: ExperimentResults) -> Figure | None:
    """Each variant's long OD minus its reference's, with the interval over viewers."""
    boards = _boards(results.summary.drop_nulls("long_od_difference"))
    if not boards:
        return None
    heights = [0.8 + _LINE_HEIGHT_IN * len(board) for board in boards.values()]
    figure = new_figure(_WIDTH_IN, sum(heights))
    panels = figure.subplots(len(boards), squeeze=False, height_ratios=heights)[:, 0]
    for axes, (title, board) in zip(panels, boards.items(), strict=True):
        places = np.arange(len(board))
        low, high = (
            board[f"long_od_difference_{end}"].cast(pl.Float64).to_numpy()
            for end in ("low", "high")
        )
        axes.hlines(places, low, high, colors=_COLOUR)
        axes.plot(board["long_od_difference"], places, "o", color=_COLOUR, markersize=4)
        axes.axvline(0, color="black", linewidth=0.6)
        pairs = board.select("variant", "against").iter_rows()
        axes.set_yticks(places, [f"{variant} − {against}" for variant, against in pairs])
        axes.set(title=title, ylim=(len(board) - 0.5, -0.5))
    panels[-1].set_xlabel("difference in long OD (rad), with its 95% interval")
    return figure


def draw_horizon(results: ExperimentResults) -> Figure:
    """OD and IoU by how far ahead the forecast lies."""
    boards = _boards(results.by_horizon())
    canvas = _Canvas(results, rows=len(boards), cols=2)
    for (left, right), (title, board) in zip(canvas.panels, boards.items(), strict=True):
        for (variant,), line in board.group_by("variant", maintain_order=True):
            canvas.plot(left, variant, line["horizon_s"], line["od"])
            canvas.plot(right, variant, line["horizon_s"], line["iou"])
        left.set(title=title, xlabel="time ahead (s)", ylabel="OD (rad)")
        right.set(title=title, xlabel="time ahead (s)", ylabel="IoU (%)")
    return canvas.finish()


def draw_curves(results: ExperimentResults) -> Figure | None:
    """The training loss and the validation score, with a line for each seed and fold."""
    curves = results.curves()
    if curves.is_empty():
        return None
    datasets = curves.partition_by("dataset")
    canvas = _Canvas(results, rows=len(datasets), cols=2)
    for (left, right), points in zip(canvas.panels, datasets, strict=True):
        for run in points.partition_by("variant", "seed", "held_out_video"):
            losses, scores = run.drop_nulls("loss"), run.drop_nulls("validation")
            variant = run["variant"][0]
            canvas.plot(left, variant, losses["step"], losses["loss"], linewidth=0.7)
            canvas.plot(right, variant, scores["step"], scores["validation"], marker=".")
        title = points["dataset"][0]
        left.set(title=title, xlabel="step", ylabel="training loss (each model's own)")
        right.set(title=title, xlabel="step", ylabel="long OD on val (rad)")
    return canvas.finish()


def draw_paths(results: ExperimentResults) -> Figure:
    """Every variant's forecast of the same windows, which are drawn at random, with seed 0."""
    windows: dict[str, dict[tuple[object, ...], dict[str, SamplePath]]] = {}
    for row, trials in results.rows.items():
        of_board = windows.setdefault(board_title(row.dataset, row.audience), {})
        for path in trials[0].score.paths:
            of_board.setdefault((path.video, path.origin, *path.future), {})[row.variant] = path
    canvas = _Canvas(results, rows=len(windows), cols=_PATHS_SHOWN)
    for panels, (title, of_board) in zip(canvas.panels, windows.items(), strict=True):
        most_shared = sorted(of_board.values(), key=len, reverse=True)
        for axes, paths in zip(panels, most_shared, strict=False):
            truth = next(iter(paths.values()))
            present = truth.history[-1]
            past = _unwrapped(present, truth.history[-2::-1])
            canvas.plot(axes, "the last 3 s", *past, color="0.65", linewidth=2.5)
            future = _unwrapped(present, truth.future)
            canvas.plot(axes, "the next 5 s", *future, color="0.25", linewidth=2.5)
            for variant, path in paths.items():
                forecast = _unwrapped(present, path.forecast)
                canvas.plot(axes, variant, *forecast, marker="o", markevery=[-1], markersize=3)
            axes.set(xlabel="yaw (°)", ylabel="pitch (°)")
            axes.set_title(f"{title}: {truth.video} at {truth.origin:g} s", wrap=False)
            axes.set_aspect("equal", adjustable="datalim")
    return canvas.finish()


def draw_parameters(results: ExperimentResults) -> Figure:
    """Each variant's count of parameters."""
    variants = results.summary.unique("variant", keep="first", maintain_order=True)
    figure = new_figure(_WIDTH_IN / 2, 0.8 + _LINE_HEIGHT_IN * len(variants))
    axes, places = figure.subplots(), np.arange(len(variants))
    bars = axes.barh(places, variants["parameters"] / 1e6, color=_COLOUR)
    axes.bar_label(bars, fmt="%.2f", padding=2)
    axes.set_yticks(places, variants["variant"].to_list())
    axes.set(xlabel="parameters (millions)", ylim=(len(variants) - 0.5, -0.5))
    return figure


FIGURES: dict[FigureName, Callable[[ExperimentResults], Figure | None]] = {
    "differences": draw_differences,
    "horizon": draw_horizon,
    "paths": draw_paths,
    "curves": draw_curves,
    "parameters": draw_parameters,
}
"""Each gives None if the results hold nothing for it."""


class _Canvas:
    """Panels in which a variant always has the same line, over one legend."""

    def __init__(self, results: ExperimentResults, rows: int, cols: int) -> None:
        self._styles = line_styles(list(results.experiment.variants))
        legend_in = _LINE_HEIGHT_IN * (1 + len(self._styles) / _LEGEND_COLUMNS)
        self._figure = new_figure(_WIDTH_IN, rows * _PANEL_HEIGHT_IN + legend_in)
        self.panels = self._figure.subplots(rows, cols, squeeze=False)
        self._lines: dict[str, Any] = {}

    def plot(self, axes: Axes, label: str, x: Any, y: Any, **style: Any) -> None:
        (self._lines[label],) = axes.plot(x, y, **self._styles.get(label, {}) | style)

    def finish(self) -> Figure:
        self._figure.legend(
            list(self._lines.values()),
            list(self._lines),
            loc="outside lower center",
            ncols=_LEGEND_COLUMNS,
            frameon=False,
        )
        return self._figure


def _boards(table: pl.DataFrame) -> dict[str, pl.DataFrame]:
    groups = table.group_by("dataset", "audience", maintain_order=True)
    return {board_title(dataset, audience): board for (dataset, audience), board in groups}


def _unwrapped(present: tuple[float, float], path: Angles) -> tuple[Any, Any]:
    """Yaw and pitch from the present on. Yaw may pass ±180°, so that no line jumps the frame."""
    yaw, pitch = np.array([present, *path]).T
    return np.unwrap(yaw, period=360), pitch
