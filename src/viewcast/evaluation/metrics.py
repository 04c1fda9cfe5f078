"""The benchmark's measures, and their intervals."""

import numpy as np
from numpy.typing import NDArray

from viewcast.sphere.directions import Directions, Floats, Ints, grid_areas
from viewcast.sphere.viewport import Tiling

SHORT, LONG = slice(0, 5), slice(10, 25)
"""Steps 1 to 5, and 11 to 25."""
BENCHMARK_TILING = Tiling(rows=9, cols=16, fov=100)

_COVERAGE = 0.95
_BINS = 10
_RESAMPLES = 2000
STUDENTS_T = {2: 12.706, 3: 4.303, 4: 3.182, 5: 2.776}
"""The 97.5% point, by the number of groups."""


def tiles_in_view(directions: Directions) -> NDArray[np.bool_]:
    return BENCHMARK_TILING.in_view(directions, "center")


def iou(a: NDArray[np.bool_], b: NDArray[np.bool_]) -> Floats:
    """Intersection over union of two sets of tiles, (..., rows, cols) each."""
    ratio: Floats = (a & b).sum(axis=(-2, -1)) / (a | b).sum(axis=(-2, -1))
    return ratio


class TileTally:
    """Counts (window, tile) pairs by their probability, in memory that does not grow."""

    # Even steps in the root resolve the small probabilities, where the coverage cut falls.
    _LEVELS = 1 << 14

    def __init__(self) -> None:
        self._by_level = np.zeros((2, self._LEVELS))
        self._by_bin = np.zeros((3, _BINS))

    def add(self, probabilities: Floats, seen: NDArray[np.bool_]) -> None:
        """Both are (windows, rows, cols)."""
        areas = np.broadcast_to(grid_areas(*seen.shape[1:]), seen.shape).ravel()
        chances, hits = probabilities.ravel(), seen.ravel()
        levels = (np.sqrt(chances) * (self._LEVELS - 1)).astype(np.intp)
        self._by_level += [np.bincount(levels, w, self._LEVELS) for w in (areas, areas * hits)]
        bins = np.minimum((chances * _BINS).astype(np.intp), _BINS - 1)
        self._by_bin += [np.bincount(bins, weights, _BINS) for weights in (None, chances, hits)]

    def coverage_area(self) -> float:
        """The share of the sphere taken, likeliest tiles first, to hold 95% of what was seen."""
        taken, held = np.cumsum(np.pad(self._by_level[:, ::-1], ((0, 0), (1, 0))), axis=1)
        return float(np.interp(_COVERAGE * held[-1], held, taken) / taken[-1])

    def calibration_error(self) -> float:
        counts, expected, happened = self._by_bin
        return float(np.abs(expected - happened).sum() / counts.sum())

    def reliability(self) -> tuple[Floats, Floats]:
        """Mean probability and observed frequency of each bin that was used."""
        counts, expected, happened = self._by_bin[:, self._by_bin[0] > 0]
        return expected / counts, happened / counts


def bootstrap_interval(values: Floats, groups: Ints, seed: int = 0) -> tuple[float, float] | None:
    """95% interval of the mean, resampling whole groups (viewers). None for a single group."""
    totals, counts = np.bincount(groups, values), np.bincount(groups)
    totals, counts = totals[counts > 0], counts[counts > 0]
    if len(counts) < 2:
        return None
    rng = np.random.default_rng(seed)
    draws = (rng.integers(len(counts), size=len(counts)) for _ in range(_RESAMPLES))
    means = np.array([totals[d].sum() / counts[d].sum() for d in draws])
    return interval_of(means, float(values.mean()), len(counts))


def interval_of(resampled: Floats, mean: float, groups: int) -> tuple[float, float]:
    """The middle 95% of resampled means. That is far too narrow for a few groups, which get t's."""
    if groups in STUDENTS_T:
        reach = STUDENTS_T[groups] * float(resampled.std()) * (groups / (groups - 1)) ** 0.5
        return mean - reach, mean + reach
    low, high = np.quantile(resampled, [0.025, 0.975])
    return float(low), float(high)
