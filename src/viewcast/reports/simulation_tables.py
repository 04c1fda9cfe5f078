"""A simulation's figures as tables of text, for the terminal and for the HTML report."""

from viewcast.reports.scores import with_interval
from viewcast.simulation.results import COMPARED, Simulation

_DIGITS = {"qoe": 3, "viewport_quality": 3, "stall_s": 1, "megabits": 1}


def result_tables(simulation: Simulation) -> list[tuple[str, list[str], list[list[str]]]]:
    """Each table's title, header and rows."""
    summary, first = simulation.summary(), simulation.models[0]
    means = [
        [
            name,
            f"{figures['qoe']:.3f}",
            f"{figures['viewport_quality']:.3f}",
            f"{figures['quality_change']:.3f}",
            f"{figures['stall_s']:.1f}",
            f"{figures['megabits']:,.1f}",
            f"{figures['bits_saved']:z.0%}",
        ]
        for name, figures in summary.items()
    ]
    pairs = [
        [name, *(with_interval(figures, key, f"+z,.{_DIGITS[key]}f") for key in COMPARED)]
        for name, figures in summary[first]["versus"].items()
    ]
    return [
        (
            f"Means a replay (quality in {simulation.quality_unit}; "
            f"start-up {summary[first]['startup_s']:.2f} s for all)",
            ["policy", "QoE", "quality", "change", "stall s", "Mbit", "bits saved"],
            means,
        ),
        (
            f"{first} less each other (95% intervals over viewers and networks)",
            ["policy", "QoE", "quality", "stall s", "Mbit"],
            pairs,
        ),
    ]
