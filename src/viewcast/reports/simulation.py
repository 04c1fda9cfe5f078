"""The HTML report of a streaming simulation."""

from collections.abc import Mapping, Sequence

import numpy as np

from viewcast.files import StrPath
from viewcast.reports.glossary import describe_policy
from viewcast.reports.names import short_name, short_names
from viewcast.reports.page import write_page
from viewcast.reports.plots import Plot, line_styles, new_panel
from viewcast.reports.simulation_tables import result_tables
from viewcast.reports.simulation_verdict import cautions, describe, explanation, headline
from viewcast.simulation.results import Simulation
from viewcast.simulation.scores import STALL_WEIGHT_S
from viewcast.simulation.stream_replays import SINGLE

_SPEED_GROUPS = 6


def write_report(
    simulation: Simulation, path: StrPath, options: Sequence[tuple[str, str]] = ()
) -> None:
    """Write a simulation as one self-contained page.

    Args:
        simulation: What `simulate` returned.
        path: The HTML file.
        options: Each option that was given, and what it means.
    """
    names = short_names(simulation.scores)
    video, viewer, _, _ = simulation.keys.row(0)
    write_page(
        path,
        "simulation.html",
        headline=headline(simulation, names),
        explanation=explanation(simulation, names),
        cautions=cautions(simulation),
        description=describe(simulation),
        policies=[(names[name], describe_policy(name)) for name in names],
        options=options,
        unit=simulation.quality_unit,
        is_steered=SINGLE in names,
        stall_weight_s=STALL_WEIGHT_S,
        tables=result_tables(simulation, names),
        by_network=_by_network(simulation, names),
        replay=f"{video}, viewer {viewer}, on {short_name(simulation.networks[0].name)}.",
        timelines=_timelines(simulation, names),
    )


def _by_network(simulation: Simulation, names: Mapping[str, str]) -> list[Plot]:
    network, styles = simulation.keys["network"].to_numpy(), line_styles(list(names))
    by_speed = np.argsort([trace.mean_mbps for trace in simulation.networks])
    groups = np.array_split(by_speed, min(_SPEED_GROUPS, len(by_speed)))
    in_group = [np.isin(network, group) for group in groups]
    plots = []
    for key, label, title, caption in (
        ("viewport_quality", _quality_label(simulation), "Quality.", "Up and left is better."),
        ("stall_s", "time stalled (s a replay)", "Stalls.", "Down and left is better."),
    ):
        figure, axes = new_panel("downloaded (Mbit for each second of video)", label)
        legend = {}
        for name, scores in simulation.scores.items():
            mbps = scores["megabits"] / scores["video_s"]
            means = np.array([(mbps[rows].mean(), scores[key][rows].mean()) for rows in in_group])
            [legend[names[name]]] = axes.plot(*means.T, marker="o", markersize=4, **styles[name])
        if key == "stall_s":
            axes.set_ylim(-0.05 * axes.get_ylim()[1], None)
        plots.append(Plot(figure, title, caption, legend))
    return plots


def _timelines(simulation: Simulation, names: Mapping[str, str]) -> list[Plot]:
    shown = [simulation.models[0], simulation.baseline, SINGLE if SINGLE in names else "plan"]
    styles, plots = line_styles(list(names)), []
    for key, label, title in (
        ("quality", _quality_label(simulation), "The quality of each segment."),
        ("buffer_s", "video in the buffer (s)", "The buffer when it was asked for."),
    ):
        figure, axes = new_panel("time in the video (s)", label)
        legend = {}
        for name in shown:
            timeline = simulation.timelines[name]
            values = getattr(timeline, key)
            [legend[names[name]]] = axes.step(timeline.time_s, values, where="post", **styles[name])
        plots.append(Plot(figure, title, legend=legend))
    return plots


def _quality_label(simulation: Simulation) -> str:
    return f"quality in view ({simulation.quality_unit})"
