"""A finished simulation: every replay's measures, their means, and paired comparisons."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from viewcast.simulation.bandwidth import NetworkTrace
from viewcast.simulation.intervals import CrossedBootstrap
from viewcast.simulation.scores import ReplayTimeline
from viewcast.sphere.directions import Floats

_COMPARED = ("qoe", "viewport_quality", "worst_5_quality", "stall_s", "stalls", "megabits")
_NOT_SUMMARISED = ("steady_megabits", "video_s")


@dataclass(eq=False)
class Simulation:
    """What `simulate` found.

    Attributes:
        name: The name of the traces.
        part: "val" or "test".
        layout: In words, the segments and rungs of the first video.
        quality_unit: "dB", or "log bitrate" where no picture quality was measured.
        models: The policies that are a model's.
        baseline: The policy against which bits are saved: "ordinary" for an encode, "untiled" for
            tiles whose ordinary encode was measured, and otherwise "uniform", which is tiled too.
        networks: The network traces.
        keys: One row a replay: `video, viewer, viewing`, and `network`, a place in `networks`.
        scores: By policy and measure, in the order of `keys`.
        buffers_s: The most seconds of video that each policy held.
        timelines: By policy, for the first viewing on the first network.
        videos_with_larger_audience: Encodes that were made from more viewers than the split trains
            on, and so perhaps from those who were replayed.
        seed: Seeds the intervals.
    """

    name: str
    part: str
    layout: str
    quality_unit: str
    models: list[str]
    baseline: str
    networks: list[NetworkTrace]
    keys: pl.DataFrame
    scores: dict[str, dict[str, Floats]]
    buffers_s: dict[str, float]
    timelines: dict[str, ReplayTimeline]
    videos_with_larger_audience: list[str]
    seed: int = 0

    def summary(self) -> dict[str, dict[str, Any]]:
        """Give every figure, ready for JSON.

        Returns:
            For each policy, the means over its replays: `qoe`, `viewport_quality` and
            `quality_change` in `quality_unit`, `stall_s`, `stalls`, `startup_s` and `megabits`.
            `bits_saved` is the share of the `baseline`'s bits that it saves at equal quality.
            Intervals are of 95%, over what `intervals_cover` lists. A model's `versus` holds its
            own figures minus each other policy's, and the bits that it saves against that policy.
        """
        return self._summary

    def replays(self) -> pl.DataFrame:
        """List every replay.

        Returns:
            One row for each policy, viewing and network, with the measures of `summary`.
        """
        names = pl.Series("network", [trace.name for trace in self.networks])
        keys = self.keys.with_columns(names.gather(self.keys["network"]))
        return pl.concat(
            keys.with_columns(policy=pl.lit(name)).hstack(pl.DataFrame(scores))
            for name, scores in self.scores.items()
        )

    @cached_property
    def _bootstrap(self) -> CrossedBootstrap:
        viewer = np.unique(self.keys["viewer"].to_numpy(), return_inverse=True)[1]
        return CrossedBootstrap(viewer, self.keys["network"].to_numpy(), self.seed)

    @cached_property
    def _summary(self) -> dict[str, dict[str, Any]]:
        return {name: self._figures(name) for name in self.scores}

    def _figures(self, name: str) -> dict[str, Any]:
        scores = self.scores[name]
        figures: dict[str, Any] = {
            key: float(values.mean())
            for key, values in scores.items()
            if key not in _NOT_SUMMARISED
        }
        figures |= self._with_intervals(scores) | self._saving(name, self.baseline)
        figures |= {
            "baseline": self.baseline,
            "buffer_s": self.buffers_s[name],
            "quality_unit": self.quality_unit,
            "replays": len(self.keys),
            "intervals_cover": self._bootstrap.covers,
        }
        if name in self.models:
            figures["versus"] = {
                other: self._with_intervals({key: scores[key] - theirs[key] for key in scores})
                | self._saving(name, other)
                for other, theirs in self.scores.items()
                if other != name
            }
        return figures

    def _with_intervals(self, measures: dict[str, Floats]) -> dict[str, Any]:
        figures: dict[str, Any] = {}
        for key in _COMPARED:
            if key in measures:
                figures[key] = float(measures[key].mean())
                figures[f"{key}_interval"] = self._bootstrap.interval(measures[key])
        return figures

    def _saving(self, name: str, other: str) -> dict[str, Any]:
        """Each policy's bits are set against what its quality would cost at one steady rung."""

        def saved(bits: Floats, steady: Floats, their_bits: Floats, their_steady: Floats) -> Floats:
            return 1 - (bits / steady) / (their_bits / their_steady)

        keys = ("megabits", "steady_megabits")
        values = [self.scores[policy][key] for policy in (name, other) for key in keys]
        return {
            "bits_saved": float(saved(*(measure.mean() for measure in values))),
            "bits_saved_interval": self._bootstrap.interval(*values, statistic=saved),
        }
