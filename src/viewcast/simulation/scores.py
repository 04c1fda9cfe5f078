"""What each replay was like for its viewer, and how sure a mean over replays is."""

import math

import numpy as np

from viewcast.adaptation.allocation import bits_for_quality
from viewcast.evaluation.metrics import STUDENTS_T, interval_of
from viewcast.simulation.player import Playback
from viewcast.simulation.viewed_tiles import ViewedTiles
from viewcast.sphere.directions import Floats, Ints

STALL_WEIGHT_S = 4.0
"""A second of stall costs as much as this many seconds at the top rung give."""

_RESAMPLES = 2000


def score(playback: Playback, watched: ViewedTiles) -> dict[str, Floats]:
    """Each measure, for each player."""
    manifest, links = watched.manifest, len(playback.bits) // len(watched)
    quality = np.nanmean(playback.quality, axis=1)
    changes = np.abs(np.diff(playback.quality, axis=1))
    change = np.nansum(changes, axis=1) / np.maximum(np.isfinite(changes).sum(axis=1), 1)
    video_s = np.repeat(watched.stop - watched.first, links) * manifest.segment_s
    lowest, top = manifest.rung_quality[[0, -1]]
    stall_cost = STALL_WEIGHT_S * (top - lowest) * playback.stall_s / video_s
    curves = (np.repeat(curve, links, axis=0) for curve in watched.uniform_curves())
    return {
        "qoe": quality - lowest - change - stall_cost,
        "viewport_quality": quality,
        "quality_change": change,
        "stall_s": playback.stall_s,
        "stalls": playback.stalls.astype(float),
        "startup_s": playback.startup_s,
        "megabits": playback.bits / 1e6,
        "replaced_megabits": playback.replaced_bits / 1e6,
        "steady_megabits": bits_for_quality(quality, *curves) / 1e6,
        "video_s": video_s,
    }


class CrossedBootstrap:
    """Resamples both whole viewers and whole network traces.

    Stalls depend on the network far more than on the viewer, so an interval over viewers alone
    would be much too narrow.
    """

    def __init__(self, viewer: Ints, network: Ints, seed: int = 0) -> None:
        """Each replay's viewer and network, both numbered from 0."""
        self._shape = (int(viewer.max()) + 1, int(network.max()) + 1)
        self._cell = viewer * self._shape[1] + network
        rng = np.random.default_rng(seed)
        self._viewers, self._networks = (
            rng.multinomial(n, np.full(n, 1 / n), _RESAMPLES).astype(float) for n in self._shape
        )

    def interval(self, values: Floats) -> tuple[float, float] | None:
        """95% interval of the mean. None for one viewer on one network."""
        if self._shape == (1, 1):
            return None
        mean, (viewers, networks) = float(values.mean()), self._shape
        if not any(count in STUDENTS_T for count in self._shape):
            return interval_of(self._means(values, self._viewers, self._networks), mean, viewers)
        # A few networks widen only the networks' part of the doubt, and likewise a few viewers.
        parts = [
            interval_of(self._means(values, self._viewers, np.ones(networks)), mean, viewers),
            interval_of(self._means(values, np.ones(viewers), self._networks), mean, networks),
        ]
        below, above = np.hypot(*(np.array(parts) - mean))
        return mean - float(below), mean + float(above)

    def _means(self, values: Floats, viewers: Floats, networks: Floats) -> Floats:
        """With each viewer and each network counted so many times."""

        def total(weights: Floats | None) -> Floats:
            cells = np.bincount(self._cell, weights, math.prod(self._shape)).reshape(self._shape)
            summed: Floats = np.vecdot(viewers @ cells, networks)
            return summed

        return total(values) / total(None)
