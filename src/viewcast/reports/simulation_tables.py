"""A simulation's figures as tables of text, for the terminal and for the HTML report."""

from collections.abc import Mapping

from viewcast.reports.scores import TextTable, with_interval
from viewcast.reports.simulation_verdict import interval_scope
from viewcast.simulation.results import Simulation


def result_tables(simulation: Simulation, names: Mapping[str, str]) -> list[TextTable]:
    """Each policy's means, and the first model's differences. `names` says what to call each."""
    summary, first = simulation.summary(), simulation.models[0]
    unit = simulation.quality_unit
    columns = {
        "qoe": ("QoE", ".3f"),
        "viewport_quality": (f"quality ({unit})", ".3f"),
        "worst_5_quality": (f"worst 5% ({unit})", ".2f"),
        "quality_change": ("change", ".3f"),
        "stall_s": ("stalled (s)", ".2f"),
        "megabits": ("Mbit", ",.1f"),
        "steered_share": ("steered", ".0%"),
        "buffer_s": ("buffer (s)", ".3g"),
    }
    shown = {key: column for key, column in columns.items() if key in summary[first]}
    saved = f"bits saved against {simulation.baseline}"
    means = [
        [
            names[name],
            *(f"{figures[key]:{style}}" for key, (_, style) in shown.items()),
            "" if name == simulation.baseline else with_interval(figures, "bits_saved", "z.0%"),
        ]
        for name, figures in summary.items()
    ]
    paired = {key: shown[key] for key in ("qoe", "viewport_quality", "stall_s", "megabits")}
    differences = [
        [
            names[name],
            *(with_interval(gaps, key, f"+z{style}") for key, (_, style) in paired.items()),
        ]
        for name, gaps in summary[first]["versus"].items()
    ]
    scope = interval_scope(simulation)
    intervals = f" (95% intervals over {scope})" if scope else ""
    return [
        TextTable(
            f"The mean replay{intervals}",
            ["policy", *(label for label, _ in shown.values()), saved],
            means,
        ),
        TextTable(
            f"{names[first]} minus each other policy{intervals}",
            ["policy", *(label for label, _ in paired.values())],
            differences,
        ),
    ]
