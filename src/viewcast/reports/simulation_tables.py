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
        "megabits": ("Mbit", ",.1f"),
        "steered_share": ("steered", ".0%"),
        "buffer_s": ("buffer (s)", ".3g"),
        "viewport_quality": (f"quality ({unit})", ".3f"),
        "worst_5_quality": (f"worst 5% ({unit})", ".2f"),
        "quality_change": ("change", ".3f"),
        "stall_s": ("stalled (s)", ".2f"),
        "qoe": ("QoE", ".3f"),
    }

    def means(title: str, *keys: str) -> TextTable:
        shown = {key: columns[key] for key in keys if key in summary[first]}
        rows = [
            [names[name], *(f"{figures[key]:{style}}" for key, (_, style) in shown.items())]
            for name, figures in summary.items()
        ]
        return TextTable(title, ["policy", *(label for label, _ in shown.values())], rows)

    scope = interval_scope(simulation)
    intervals = f" (95% intervals over {scope})" if scope else ""
    fetched = means(f"What a replay fetched{intervals}", "megabits", "steered_share", "buffer_s")
    fetched.header.append(f"bits saved against {simulation.baseline}")
    for row, (name, figures) in zip(fetched.rows, summary.items(), strict=True):
        is_baseline = name == simulation.baseline
        row.append("" if is_baseline else with_interval(figures, "bits_saved", "z.0%"))
    seen_keys = ("viewport_quality", "worst_5_quality", "quality_change", "stall_s", "qoe")
    paired = {key: columns[key] for key in ("megabits", "viewport_quality", "stall_s", "qoe")}
    differences = TextTable(
        f"{names[first]} minus each other policy{intervals}",
        ["policy", *(label for label, _ in paired.values())],
        [
            [names[name], *(with_interval(gaps, key, f"+z{paired[key][1]}") for key in paired)]
            for name, gaps in summary[first]["versus"].items()
        ],
    )
    return [fetched, means("What its viewer saw", *seen_keys), differences]
