"""How much each sample counts, so that no viewer can outweigh the others."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from viewcast.sphere.directions import Directions, Floats, Ints
from viewcast.traces.motion import unworn_samples
from viewcast.traces.viewing import Viewing


class WeightedPath(NamedTuple):
    """One viewer's samples, in order of step. The weights at each step sum to 1.

    `weights` is None where no step comes twice, so that every weight is 1.
    """

    steps: Ints
    directions: Directions
    weights: Floats | None

    def within(self, steps: range) -> "WeightedPath":
        """Only the samples at these steps."""
        kept = slice(*self.steps.searchsorted([steps.start, steps.stop]))
        weights = None if self.weights is None else self.weights[kept]
        return WeightedPath(self.steps[kept], self.directions[kept], weights)


def by_viewer(viewings: Iterable[Viewing]) -> list[list[Viewing]]:
    """Each viewer's viewings of a video, in the order played."""
    groups: dict[tuple[str, str], list[Viewing]] = {}
    for viewing in viewings:
        groups.setdefault((viewing.video, viewing.viewer), []).append(viewing)
    return [sorted(own, key=lambda viewing: viewing.number) for own in groups.values()]


def weighted_paths(viewings: Iterable[Viewing]) -> list[WeightedPath]:
    """One path for each viewer in a log or a post, but for headsets that nobody wore."""
    paths = map(_weighted_path, by_viewer(viewings))
    return [path for path in paths if len(path.steps)]


def _weighted_path(own: list[Viewing]) -> WeightedPath:
    steps = np.concatenate([viewing.steps for viewing in own])
    directions = np.concatenate([viewing.directions for viewing in own])
    if (unworn := unworn_samples(directions)).any():
        steps, directions = steps[~unworn], directions[~unworn]
    if len(own) == 1:
        return WeightedPath(steps, directions, None)
    order = np.argsort(steps, kind="stable")
    passes = np.unique_counts(steps).counts
    return WeightedPath(steps[order], directions[order], np.repeat(1 / passes, passes))
