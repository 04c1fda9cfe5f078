"""How sure a mean over replays is."""

import math
from collections.abc import Callable

import numpy as np

from viewcast.evaluation.metrics import STUDENTS_T, interval_of
from viewcast.sphere.directions import Floats, Ints

_RESAMPLES = 2000


class CrossedBootstrap:
    """Resamples both whole viewers and whole network traces.

    Stalls depend on the network far more than on the viewer, so an interval over viewers alone
    would be much too narrow.

    Args:
        viewer: Each replay's viewer, numbered from 0.
        network: Each replay's network trace, numbered from 0.
        seed: Seeds the resampling.
    """

    def __init__(self, viewer: Ints, network: Ints, seed: int = 0) -> None:
        self._shape = (int(viewer.max()) + 1, int(network.max()) + 1)
        self._cell = viewer * self._shape[1] + network
        rng = np.random.default_rng(seed)
        self._viewers, self._networks = (
            rng.multinomial(n, np.full(n, 1 / n), _RESAMPLES).astype(float) for n in self._shape
        )

    @property
    def covers(self) -> list[str]:
        """What the intervals speak for. One network says nothing of how networks differ."""
        counts = zip(("viewers", "networks"), self._shape, strict=True)
        return [name for name, count in counts if count > 1]

    def interval(
        self, *values: Floats, statistic: Callable[..., Floats] = np.asarray
    ) -> tuple[float, float] | None:
        """The 95% interval of a mean, or None for one viewer on one network.

        Args:
            *values: One value for each replay, of each measure that `statistic` takes.
            statistic: A function of the measures' means, such as their ratio.
        """
        if not self.covers:
            return None
        viewers, networks = self._shape
        found = float(statistic(*(measure.mean() for measure in values)))

        def resampled(viewer_counts: Floats, network_counts: Floats) -> Floats:
            return statistic(*(self._means(v, viewer_counts, network_counts) for v in values))

        if not any(count in STUDENTS_T for count in self._shape):
            return interval_of(resampled(self._viewers, self._networks), found, viewers)
        # A few networks widen only the networks' part of the doubt, and likewise a few viewers.
        parts = [
            interval_of(resampled(self._viewers, np.ones(networks)), found, viewers),
            interval_of(resampled(np.ones(viewers), self._networks), found, networks),
        ]
        below, above = np.hypot(*(np.array(parts) - found))
        return found - float(below), found + float(above)

    def _means(self, values: Floats, viewers: Floats, networks: Floats) -> Floats:
        """With each viewer and each network counted so many times."""

        def total(weights: Floats | None) -> Floats:
            cells = np.bincount(self._cell, weights, math.prod(self._shape)).reshape(self._shape)
            summed: Floats = np.vecdot(viewers @ cells, networks)
            return summed

        return total(values) / total(None)
