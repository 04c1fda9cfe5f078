"""A finished simulation: every replay's measures, their means, and paired comparisons."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from viewcast.simulation.bandwidth import NetworkTrace
from viewcast.simulation.scores import CrossedBootstrap
from viewcast.sphere.directions import Floats

COMPARED = ("qoe", "viewport_quality", "stall_s", "megabits")
_AVERAGED = ("quality_change", "stalls", "startup_s", "replaced_megabits")


class Timeline(NamedTuple):
    """One replay, segment by segment."""

    time_s: Floats
    quality: Floats
    buffer_s: Floats


@dataclass(eq=False)
class Simulation:
    """Made by `simulate`."""

    description: str
    quality_unit: str
    models: list[str]
    networks: list[NetworkTrace]
    keys: pl.DataFrame
    """One row a replay: `video, viewer, viewing`, and `network`, a place in `networks`."""
    scores: dict[str, dict[str, Floats]]
    """By policy and measure, in the order of `keys`."""
    timelines: dict[str, Timeline]
    """By policy, for the first viewing on the first network."""
    seed: int = 0

    def summary(self) -> dict[str, dict[str, Any]]:
        """Each policy's means over the replays. A model's `versus` holds it less each other one."""
        return self._summary

    def replays(self) -> pl.DataFrame:
        """One row for each policy and replay."""
        names = pl.Series("network", [trace.name for trace in self.networks])
        keys = self.keys.with_columns(names.gather(self.keys["network"]))
        return pl.concat(
            keys.with_columns(policy=pl.lit(name)).hstack(pl.DataFrame(scores))
            for name, scores in self.scores.items()
        )

    @cached_property
    def _summary(self) -> dict[str, dict[str, Any]]:
        viewer = np.unique(self.keys["viewer"].to_numpy(), return_inverse=True)[1]
        bootstrap = CrossedBootstrap(viewer, self.keys["network"].to_numpy(), self.seed)

        def with_intervals(values: dict[str, Floats]) -> dict[str, Any]:
            means = {key: float(values[key].mean()) for key in COMPARED}
            return means | {f"{key}_interval": bootstrap.interval(values[key]) for key in COMPARED}

        def cost(name: str) -> float:
            scores = self.scores[name]
            return float(scores["megabits"].sum() / scores["steady_megabits"].sum())

        summary = {}
        for name, scores in self.scores.items():
            summary[name] = figures = with_intervals(scores)
            figures |= {key: float(scores[key].mean()) for key in _AVERAGED}
            figures["bits_saved"] = 1 - cost(name) / cost("uniform")
            figures |= {"quality_unit": self.quality_unit, "replays": len(self.keys)}
            if name in self.models:
                figures["versus"] = {
                    other: with_intervals({key: scores[key] - theirs[key] for key in COMPARED})
                    for other, theirs in self.scores.items()
                    if other != name
                }
        return summary
