"""A simulation's upshot in words, for the terminal and for the HTML report."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from viewcast.reports.names import counted, short_name
from viewcast.simulation.bandwidth import Links
from viewcast.simulation.results import Simulation
from viewcast.simulation.stream_replays import ORDINARY, SINGLE
from viewcast.simulation.tile_replays import UNIFORM, UNTILED

_BASELINES = {
    ORDINARY: "an ordinary encode",
    UNTILED: "an ordinary, untiled encode",
    UNIFORM: "the same tiles all at one rung",
    SINGLE: "the same encode without steering",
}
_IDLE_SHARE = _STALLED_SHARE = 0.5
_NOTICEABLE_STALL_S, _NOTICEABLE_STALL_SHARE = 0.005, 0.02
_LEAST_STEERED_SHARE = 0.05


def describe(simulation: Simulation) -> str:
    """What was replayed."""
    keys, networks = simulation.keys, simulation.networks
    videos = keys["video"].unique()
    mean_mbps = np.mean([trace.mean_mbps for trace in networks])
    return (
        f"{short_name(simulation.name)}: {counted(len(keys) // len(networks), 'viewing')} of "
        f"{videos[0] if len(videos) == 1 else counted(len(videos), 'video')} by "
        f"{counted(keys['viewer'].n_unique(), f'{simulation.part} viewer')}, each on "
        f"{counted(len(networks), 'network trace')} of {mean_mbps:.3g} Mbit/s on average. "
        f"{'The video' if len(videos) == 1 else 'The first video'} has {simulation.layout}."
    )


def interval_scope(simulation: Simulation) -> str:
    """What the intervals were resampled over, or nothing if there are none."""
    return " and ".join(simulation.summary()[simulation.baseline]["intervals_cover"])


def headline(simulation: Simulation, names: Mapping[str, str]) -> str:
    """What the first model saves or costs, how surely, and whether it stalls more for it."""
    first, baseline = simulation.models[0], simulation.baseline
    way = "steering by" if baseline == ORDINARY else "choosing tiles by"
    sentence = (
        f"For the same quality in the viewer's view of 360° video, {way} {names[first]} "
        f"{_saving(simulation, baseline)}"
    )
    if _stalls_more(simulation, baseline):
        ours, theirs = (simulation.summary()[name]["stall_s"] for name in (first, baseline))
        word = "but" if simulation.summary()[first]["bits_saved"] > 0 else "and"
        return f"{sentence}, {word} it stalls more: for {ours:.2f} s a replay, not {theirs:.2f} s."
    return f"{sentence}."


def explanation(simulation: Simulation, names: Mapping[str, str]) -> list[str]:
    """Paragraphs that say how the headline follows from the table, and what lies beside it."""
    summary, baseline = simulation.summary(), simulation.baseline
    ours, theirs = summary[simulation.models[0]], summary[baseline]
    quality_gap = ours["viewport_quality"] - theirs["viewport_quality"]
    bits_gap = _fewer_or_more(1 - ours["megabits"] / theirs["megabits"])
    reconciled = (
        f"{names[simulation.models[0]]} downloaded {bits_gap} megabits than {baseline}, and its "
        f"quality was {'higher' if quality_gap >= 0 else 'lower'} by {abs(quality_gap):.2f} "
        f"{simulation.quality_unit}. The headline joins the two, by counting the bits that "
        f"{baseline} would need for that same quality."
    )
    if baseline == ORDINARY:
        return [reconciled, _whether_steering_pays(simulation)]
    needs = {name: _fewer_or_more(figures["bits_saved"]) for name, figures in summary.items()}
    others = (
        f"Against the same baseline, a static plan needs {needs['plan']} bits, and knowing the "
        f"future {needs['oracle']}."
    )
    if baseline == UNTILED:
        others += f" With all the tiles at one rung, it takes {needs[UNIFORM]}."
    return [reconciled, others]


def cautions(simulation: Simulation) -> list[str]:
    """What a reader must know before trusting the headline."""
    notes = []
    if simulation.baseline == UNIFORM:
        notes.append(
            "The baseline is tiled, since no ordinary encode of this video was measured. Tiles "
            "cost bits of their own, so an ordinary encode may need fewer than any policy here. "
            "The command viewcast package measures one."
        )
    if videos := simulation.videos_with_larger_audience:
        notes.append(
            f"The encode of {videos[0]} was made from more viewers than the split trains on. If "
            "they include those replayed here, the saving is overstated. Encode from the training "
            "viewers alone."
        )
    if len(simulation.networks) == 1:
        notes.append("There is one network trace, so nothing here says how other networks differ.")
    if simulation.keys["viewer"].n_unique() == 1:
        notes.append("There is one viewer, so nothing here says how other viewers differ.")
    return notes + _network_cautions(simulation)


def _saving(simulation: Simulation, other: str) -> str:
    figures = _versus(simulation, other)
    saved, interval = figures["bits_saved"], figures["bits_saved_interval"]
    if interval is None:
        return f"needs {_fewer_or_more(saved)} bits than {_BASELINES[other]}"
    scope = f"95% interval over {interval_scope(simulation)}"
    if interval[0] <= 0 <= interval[1]:
        return (
            f"ties in bits with {_BASELINES[other]} ({scope}: from {abs(interval[0]):.0%} more to "
            f"{abs(interval[1]):.0%} fewer)"
        )
    least, most = sorted(map(abs, interval))
    return (
        f"needs {_fewer_or_more(saved)} bits than {_BASELINES[other]} "
        f"({scope}: {least:.0%} to {most:.0%})"
    )


def _whether_steering_pays(simulation: Simulation) -> str:
    summary, versus = simulation.summary(), _versus(simulation, SINGLE)
    ours, single = summary[simulation.models[0]], summary[SINGLE]
    without = f"Unsteered, it needs {_fewer_or_more(single['bits_saved'])} bits than {ORDINARY}."
    if ours["steered_share"] < _LEAST_STEERED_SHARE:
        return (
            f"{without} Steering does not pay here: only {ours['steered_share']:.0%} of the "
            "segments were steered, as it needs a network many times as fast as the top rung."
        )
    found = f"{without} Steering {_saving(simulation, SINGLE)}"
    if (versus["bits_saved_interval"] or [versus["bits_saved"]])[0] <= 0:
        return f"{found}, so it does not pay here."
    if _stalls_more(simulation, SINGLE):
        return (
            f"{found}, at the price of a short buffer: {ours['stall_s']:.2f} s of stalls a replay "
            f"against {single['stall_s']:.2f} s."
        )
    return f"{found}."


def _network_cautions(simulation: Simulation) -> list[str]:
    """Nothing, unless the networks are so fast or slow for the ladder that little is to choose."""
    baseline, scores = simulation.baseline, simulation.scores[simulation.baseline]
    network, video_s = simulation.keys["network"].to_numpy(), scores["video_s"]
    # Every replay starts at its trace's beginning, which may be unlike the rest of it.
    met_mbps = Links(simulation.networks).carried_bits(network, video_s).sum() / video_s.sum() / 1e6
    whole_mbps = np.mean([trace.mean_mbps for trace in simulation.networks])
    played_mbps = scores["megabits"].sum() / video_s.sum()
    if (stalled := scores["stall_s"].sum() / video_s.sum()) > _STALLED_SHARE:
        cause = "These networks cannot carry even the lowest rung. Check all the units."
        if whole_mbps > played_mbps > met_mbps:
            cause = (
                f"These networks start slowly: they carry {met_mbps:.3g} Mbit/s for the video's "
                f"length, against {whole_mbps:.3g} in all. Every replay starts at the beginning."
            )
        elif whole_mbps > played_mbps:
            cause = "These networks are fast enough on average, but some are slow or have outages."
        return [f"{baseline} stalls for {stalled:.0%} of the video's length. {cause}"]
    most_mbps = max(each["megabits"].sum() for each in simulation.scores.values()) / video_s.sum()
    if baseline != ORDINARY and most_mbps < _IDLE_SHARE * met_mbps:
        return [
            f"No policy uses more than {most_mbps / met_mbps:.0%} of these networks, so most can "
            "afford high rungs everywhere. Try slower networks, or a ladder with higher rungs."
        ]
    return []


def _versus(simulation: Simulation, other: str) -> dict[str, Any]:
    figures: dict[str, Any] = simulation.summary()[simulation.models[0]]["versus"][other]
    return figures


def _stalls_more(simulation: Simulation, other: str) -> bool:
    least_s = max(
        _NOTICEABLE_STALL_S, _NOTICEABLE_STALL_SHARE * simulation.summary()[other]["stall_s"]
    )
    return bool(_versus(simulation, other)["stall_s"] > least_s)


def _fewer_or_more(saved: float) -> str:
    return f"{abs(saved):.0%} {'fewer' if saved >= 0 else 'more'}"
