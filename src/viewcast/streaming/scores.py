"""What each replay was like for its viewer, and how sure a mean over replays is."""

import math

import numpy as np

from viewcast.evaluation.metrics import interval_of
from viewcast.sphere.directions import Floats, Ints
from viewcast.streaming.allocation import bits_for_quality
from viewcast.streaming.player import Playback
from viewcast.streaming.watched import Watched

STALL_WEIGHT_S = 4.0
"""A second of stall costs as much as this many seconds at the top rung give."""

_RESAMPLES = 2000


def score(playback: Playback, watched: Watched) -> dict[str, Floats]:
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
        self._counts = self._totals(np.ones(len(viewer)))

    def interval(self, values: Floats) -> tuple[float, float] | None:
        """95% interval of the mean. None for one viewer on one network."""
        if self._shape == (1, 1):
            return None
        fewest = min(count for count in self._shape if count > 1)
        return interval_of(self._totals(values) / self._counts, float(values.mean()), fewest)

    def _totals(self, values: Floats) -> Floats:
        cells = np.bincount(self._cell, values, math.prod(self._shape)).reshape(self._shape)
        totals: Floats = np.vecdot(self._viewers @ cells, self._networks)
        return totals
