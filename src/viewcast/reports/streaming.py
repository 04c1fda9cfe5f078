"""The HTML report of a streaming simulation."""

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure

from viewcast.files import StrPath
from viewcast.reports.page import PLOT_STYLE, new_figure, write_page
from viewcast.reports.simulation_tables import result_tables
from viewcast.reports.simulation_verdict import caution, headline
from viewcast.simulation.results import Simulation
from viewcast.simulation.scores import STALL_WEIGHT_S

_GROUPS = 6


def write_report(simulation: Simulation, path: StrPath) -> None:
    with mpl.rc_context(PLOT_STYLE):
        write_page(
            path,
            "streaming.html",
            headline=headline(simulation),
            caution=caution(simulation),
            description=simulation.description,
            unit=simulation.quality_unit,
            stall_weight_s=STALL_WEIGHT_S,
            tables=result_tables(simulation),
            trade_off=_trade_off(simulation),
            timeline=_timeline(simulation),
        )


def _trade_off(simulation: Simulation) -> Figure:
    figure = new_figure(10, 4.8)
    axes = figure.subplots()
    network = simulation.keys["network"].to_numpy()
    by_speed = np.argsort([trace.mean_mbps for trace in simulation.networks])
    groups = np.array_split(by_speed, min(_GROUPS, len(by_speed)))
    lines = []
    for scores in simulation.scores.values():
        mbps, quality = (
            np.bincount(network, values) / np.bincount(network)
            for values in (scores["megabits"] / scores["video_s"], scores["viewport_quality"])
        )
        means = np.array([(mbps[group].mean(), quality[group].mean()) for group in groups])
        lines += axes.plot(*means.T, marker="o")
        axes.scatter(mbps, quality, s=6, color=lines[-1].get_color(), alpha=0.25, linewidths=0)
    axes.set(xlabel="Mbit/s downloaded", ylabel=f"viewport quality ({simulation.quality_unit})")
    figure.legend(lines, list(simulation.scores), loc="outside right upper")
    return figure


def _timeline(simulation: Simulation) -> Figure:
    figure = new_figure(10, 4.8)
    quality_axes, buffer_axes = figure.subplots(2, sharex=True)
    names = [simulation.models[0], "uniform", "plan"]
    for name in names:
        timeline = simulation.timelines[name]
        style = {"color": f"C{list(simulation.scores).index(name) % 10}", "linewidth": 1}
        quality_axes.step(timeline.time_s, timeline.quality, where="post", **style)
        buffer_axes.step(timeline.time_s, timeline.buffer_s, where="post", **style)
    video, viewer, _, _ = simulation.keys.row(0)
    title = f"{video[:30]}, viewer {viewer[:20]}, on {simulation.networks[0].name[-40:]}"
    quality_axes.set(title=title, ylabel=f"quality ({simulation.quality_unit})")
    buffer_axes.set(xlabel="the segment's media time (s)", ylabel="buffer at request (s)")
    figure.legend(quality_axes.get_lines(), names, loc="outside right upper")
    return figure
