"""The HTML report of an evaluation."""

import matplotlib as mpl
import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from viewcast.evaluation.results import Evaluation, Example
from viewcast.files import StrPath
from viewcast.reports.page import PLOT_STYLE, new_figure, write_page
from viewcast.reports.scores import TextTable, describe, score_tables
from viewcast.sphere.directions import Floats, to_yaw_pitch
from viewcast.sphere.tiles import tile_projector
from viewcast.traces.clock import RATE_HZ

_WORST_VIDEOS = 10
_MAP_SECONDS = 3


def write_report(evaluation: Evaluation, path: StrPath, note: str = "") -> None:
    with mpl.rc_context(PLOT_STYLE):
        write_page(
            path,
            "evaluation.html",
            note=note,
            description=describe(evaluation),
            tables=score_tables(evaluation),
            horizon=_horizon(evaluation),
            reliability=_reliability(evaluation),
            worst=_worst_videos(evaluation),
            examples=examples_figure(evaluation),
        )


def _horizon(evaluation: Evaluation) -> Figure:
    figure = new_figure(10, 3.6)
    labels = {"od_by_step": "OD (radians)", "iou_by_step": "IoU (%)"}
    for axes, (key, label) in zip(figure.subplots(1, 2), labels.items(), strict=True):
        lines = [axes.plot(f["horizon_s"], f[key])[0] for f in evaluation.summary().values()]
        axes.set(xlabel="seconds ahead", ylabel=label, ylim=(0, None))
    figure.legend(lines, list(evaluation.scores), loc="outside right upper")
    return figure


def _reliability(evaluation: Evaluation) -> Figure | None:
    scored = {name: score.tiles for name, score in evaluation.scores.items() if score.tiles}
    if not scored:
        return None
    figure = new_figure(10, 3.2)
    horizons = list(next(iter(scored.values())))
    for axes, seconds in zip(figure.subplots(1, len(horizons)), horizons, strict=True):
        axes.plot([0, 1], [0, 1], color="0.7", linestyle=":")
        lines = [axes.plot(*t[seconds].reliability(), marker=".")[0] for t in scored.values()]
        axes.set(title=f"{seconds} s ahead", xlabel="forecast probability", ylabel="share in view")
    figure.legend(lines, list(scored), loc="outside right upper")
    return figure


def _best(evaluation: Evaluation, names: list[str]) -> str:
    """The first model is only what the others are paired against, and often a baseline."""
    return min(names, key=lambda name: evaluation.summary()[name]["long_od"])


def _worst_videos(evaluation: Evaluation) -> TextTable:
    names = list(evaluation.scores)
    best = _best(evaluation, names)
    errors = [
        pl.Series(f"od{number}", score.by_window()["long_od"])
        for number, score in enumerate(evaluation.scores.values())
    ]
    videos = (
        evaluation.windows.with_columns(errors)
        .group_by("video")
        .agg(pl.len(), pl.col("^od.*$").mean())
    )
    worst = videos.sort(f"od{names.index(best)}", descending=True).head(_WORST_VIDEOS).rows()
    return TextTable(
        f"The worst videos for {best} (long OD)",
        ["video", "windows", *evaluation.scores],
        [[video, f"{count:,}", *(f"{od:.3f}" for od in ods)] for video, count, *ods in worst],
    )


def examples_figure(evaluation: Evaluation) -> Figure | None:
    """Randomly chosen forecasts of the best model, over its probability map."""
    if not (drawn := [name for name, score in evaluation.scores.items() if score.examples]):
        return None
    score = evaluation.scores[name := _best(evaluation, drawn)]
    rows = (len(score.examples) + 1) // 2
    figure = new_figure(10, 0.7 + 2.5 * rows)
    for number, example in enumerate(score.examples):
        axes = figure.add_subplot(rows, 2, number + 1)
        video, viewer, _, origin = evaluation.windows.row(example.window)
        axes.set_title(f"{video[:24]}, viewer {viewer[:16]}, at {origin:.1f} s", fontsize=9)
        _draw_example(axes, example)
    label = f"{name}: chance of being in view {_MAP_SECONDS} s ahead"
    figure.colorbar(axes.images[0], ax=figure.axes, label=label, shrink=0.9, pad=0.02)
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside lower center", ncols=4, facecolor="0.6"
    )
    return figure


def _draw_example(axes: Axes, example: Example) -> None:
    forecast = example.forecast
    chances = tile_projector(45, 90, 100, "center")(forecast.mixture.at(_MAP_SECONDS * RATE_HZ - 1))
    axes.imshow(
        chances, extent=(-180, 180, -90, 90), vmin=0, vmax=1, cmap="magma", interpolation="bilinear"
    )
    for number, drawn in enumerate(forecast.sample(5, seed=0)):
        label = "_" * bool(number) + "sampled paths"
        axes.plot(*_cut_at_seam(*drawn.T), color="#4cc9f0", linewidth=0.7, label=label)
    paths = {
        "last 3 s": (to_yaw_pitch(example.history), "white"),
        "best path": ((forecast.yaw, forecast.pitch), "#0077ff"),
        "where they looked": (to_yaw_pitch(example.future), "#2bd96b"),
    }
    for label, ((yaw, pitch), colour) in paths.items():
        axes.plot(
            *_cut_at_seam(yaw, pitch),
            color=colour,
            linewidth=2,
            label=label,
            marker="o",
            markevery=[-1],
        )
    axes.set(xlim=(-180, 180), ylim=(-90, 90), xticks=range(-180, 181, 90), yticks=(-90, 0, 90))


def _cut_at_seam(yaw: Floats, pitch: Floats) -> tuple[Floats, Floats]:
    crossings = np.flatnonzero(np.abs(np.diff(yaw)) > 180) + 1
    return np.insert(yaw, crossings, np.nan), np.insert(pitch, crossings, np.nan)
