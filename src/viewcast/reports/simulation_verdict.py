"""A simulation's upshot in words, for the terminal and for the HTML report."""

import numpy as np

from viewcast.simulation.results import Simulation

_IDLE_SHARE = _STALLED_SHARE = 0.5


def headline(simulation: Simulation) -> str:
    first, summary = simulation.models[0], simulation.summary()
    model, plan, oracle = (summary[name]["bits_saved"] for name in (first, "plan", "oracle"))
    return (
        f"At equal viewport quality, {first} saves {model:z.0%} of the bits of uniform streaming. "
        f"A static plan saves {plan:z.0%}, and knowing the future {oracle:z.0%}."
    )


def caution(simulation: Simulation) -> str:
    """Empty, unless the networks are so fast or slow for the ladder that little is to choose."""
    uniform = simulation.scores["uniform"]
    if (stalled := uniform["stall_s"].sum() / uniform["video_s"].sum()) > _STALLED_SHARE:
        return (
            f"uniform stalls for {stalled:.0%} of the video's length, so these networks cannot "
            "carry even the lowest rung. Check their units, and that the ladder is in kbit/s."
        )
    link_mbps = np.array([trace.mean_mbps for trace in simulation.networks])
    offered = link_mbps[simulation.keys["network"].to_numpy()] * uniform["video_s"]
    used = uniform["megabits"].sum() / offered.sum()
    if used >= _IDLE_SHARE:
        return ""
    return (
        f"uniform uses only {used:.0%} of these networks, so most policies can afford high rungs "
        "everywhere and save little. Try slower networks, or a ladder with higher rungs."
    )
