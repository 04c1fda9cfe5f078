"""The HTML report of an evaluation."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from viewcast.evaluation.results import Evaluation, Example
from viewcast.files import StrPath
from viewcast.reports.evaluation_verdict import describe, ranking, verdict
from viewcast.reports.glossary import BASELINE_MODELS, describe_model
from viewcast.reports.names import short_names
from viewcast.reports.page import write_page
from viewcast.reports.plots import Plot, line_styles, new_panel, new_sphere_panel
from viewcast.reports.scores import TextTable, score_tables
from viewcast.sphere.directions import Floats, to_yaw_pitch
from viewcast.sphere.tiles import tile_projector
from viewcast.traces.clock import RATE_HZ

_WORST_VIDEOS = 10
_MAP_SECONDS = 3
_MAP_GRID = (45, 90)
_SAMPLED_PATHS = 5


def write_report(
    evaluation: Evaluation, path: StrPath, note: str = "", options: Sequence[tuple[str, str]] = ()
) -> None:
    """Write an evaluation as one self-contained page.

    Args:
        evaluation: What `evaluate` returned.
        path: The HTML file.
        note: A warning to show under the verdict.
        options: Each option that was given, and what it means.
    """
    names = short_names(evaluation.scores)
    drawn = drawn_model(evaluation)
    write_page(
        path,
        "evaluation.html",
        verdict=verdict(evaluation, names),
        note=note,
        description=describe(evaluation),
        models=[
            (names[name], describe_model(name, score.parameters))
            for name, score in evaluation.scores.items()
        ],
        options=options,
        tiling=evaluation.tiling,
        tables=score_tables(evaluation, names),
        horizon=_horizon(evaluation, names),
        reliability=_reliability(evaluation, names),
        worst=_worst_videos(evaluation, names),
        drawn=drawn and names[drawn],
        map_seconds=_MAP_SECONDS,
        examples=_examples(evaluation, drawn) if drawn else [],
    )


def drawn_model(evaluation: Evaluation) -> str | None:
    """The model whose forecasts are shown: the best one, and a baseline only if all are."""
    drawable = [name for name in ranking(evaluation) if evaluation.scores[name].examples]
    return min(drawable, key=lambda name: name in BASELINE_MODELS, default=None)


def _horizon(evaluation: Evaluation, names: Mapping[str, str]) -> list[Plot]:
    styles, plots = line_styles(list(names)), []
    for key, scale, label, title, caption in (
        ("od_by_step", 180 / np.pi, "mean error (°)", "Error.", "Lower is better."),
        ("iou_by_step", 1, "overlap of the views (%)", "Overlap.", "Higher is better."),
    ):
        figure, axes = new_panel("time ahead (s)", label)
        legend = {}
        for name, figures in evaluation.summary().items():
            values = np.multiply(figures[key], scale)
            [legend[names[name]]] = axes.plot(figures["horizon_s"], values, **styles[name])
        axes.set(xlim=(0, None), ylim=(0, None))
        plots.append(Plot(figure, title, caption, legend))
    return plots


def _reliability(evaluation: Evaluation, names: Mapping[str, str]) -> list[Plot]:
    tallies = {name: score.tiles for name, score in evaluation.scores.items() if score.tiles}
    styles, plots = line_styles(list(names)), []
    for seconds in next(iter(tallies.values()), ()):
        figure, axes = new_panel("forecast chance of being in view (%)", "really in view (%)")
        legend = {}
        for name, by_horizon in tallies.items():
            percent = np.multiply(by_horizon[seconds].reliability(), 100)
            [legend[names[name]]] = axes.plot(*percent, marker=".", **styles[name])
        [legend["perfect"]] = axes.plot([0, 100], [0, 100], color="0.7", linewidth=1, zorder=1)
        plots.append(Plot(figure, f"{seconds} s ahead.", legend=legend))
    return plots


def _worst_videos(evaluation: Evaluation, names: Mapping[str, str]) -> TextTable:
    best = ranking(evaluation)[0]
    columns = {name: f"error {number}" for number, name in enumerate(names)}
    errors_deg = [
        pl.Series(columns[name], np.degrees(score.by_window()["long_od"]))
        for name, score in evaluation.scores.items()
    ]
    videos = (
        evaluation.windows.with_columns(errors_deg)
        .group_by("video")
        .agg(pl.len(), pl.col(*columns.values()).mean())
    )
    worst = videos.sort(columns[best], "video", descending=True).head(_WORST_VIDEOS).rows()
    return TextTable(
        f"The hardest videos for {names[best]}",
        ["video", "windows", *names.values()],
        [
            [video, f"{count:,}", *(f"{deg:.1f}°" for deg in errors)]
            for video, count, *errors in worst
        ],
    )


def _examples(evaluation: Evaluation, name: str) -> list[Plot]:
    plots = []
    for example in evaluation.scores[name].examples:
        figure, axes = new_sphere_panel()
        legend = _draw_example(axes, example)
        figure.colorbar(axes.images[0], label="chance in view (%)", pad=0.02)
        video, viewer, _, origin_s = evaluation.windows.row(example.window)
        plots.append(Plot(figure, f"{video},", f"viewer {viewer}, at {origin_s:.1f} s.", legend))
    return plots


def _draw_example(axes: Axes, example: Example) -> dict[str, Line2D]:
    forecast = example.forecast
    project = tile_projector(*_MAP_GRID, 100, "center")
    percent = 100 * project(forecast.mixture.at(_MAP_SECONDS * RATE_HZ - 1))
    axes.imshow(percent, "YlOrBr", extent=(-180, 180, -90, 90), vmin=0, vmax=100, aspect="auto")
    legend = {}
    for drawn in forecast.sample(_SAMPLED_PATHS, seed=0):
        [legend["likely paths"]] = axes.plot(
            *_cut_at_seam(*drawn.T), color="#56b4e9", linewidth=0.7
        )
    paths = {
        "the last 3 s": (to_yaw_pitch(example.history), "#000000"),
        "the forecast": ((forecast.yaw, forecast.pitch), "#0050c8"),
        "where they looked": (to_yaw_pitch(example.future), "#00b873"),
    }
    for label, (angles, colour) in paths.items():
        path = _cut_at_seam(*angles)
        [legend[label]] = axes.plot(*path, color=colour, linewidth=2, marker="o", markevery=[-1])
    return legend


def _cut_at_seam(yaw: Floats, pitch: Floats) -> tuple[Floats, Floats]:
    crossings = np.flatnonzero(np.abs(np.diff(yaw)) > 180) + 1
    return np.insert(yaw, crossings, np.nan), np.insert(pitch, crossings, np.nan)
