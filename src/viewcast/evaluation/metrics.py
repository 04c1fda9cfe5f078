"""The benchmark's measures, and their intervals."""

import numpy as np
from numpy.typing import NDArray

from viewcast.sphere.directions import Floats, Ints, grid_areas
from viewcast.sphere.viewport import Tiling

SHORT, LONG = slice(0, 5), slice(10, 25)
"""Steps 1 to 5, and 11 to 25."""
BENCHMARK_TILING = Tiling(rows=9, cols=16, fov=100)

_COVERAGE = 0.95
_BINS = 10
_RESAMPLES = 2000
_MOST_DRAWS_AT_ONCE = 100_000
STUDENTS_T = {2: 12.706, 3: 4.303, 4: 3.182, 5: 2.776}
"""The 97.5% point, by the number of groups."""


def iou(a: NDArray[np.bool_], b: NDArray[np.bool_]) -> Floats:
    """Intersection over union of two sets of tiles, (..., rows, cols) each."""
    ratio: Floats = (a & b).sum(axis=(-2, -1)) / (a | b).sum(axis=(-2, -1))
    return ratio


class TileTally:
    """Counts (window, tile) pairs by their probability, in memory that does not grow."""

    # Even steps in the root resolve the small probabilities, where the coverage cut falls.
    _LEVELS = 1 << 14

    def __init__(self) -> None:
        self._area_by_level = np.zeros(self._LEVELS)
        self._seen_area_by_level = np.zeros(self._LEVELS)
        self._pairs_by_bin = np.zeros(_BINS)
        self._expected_by_bin = np.zeros(_BINS)
        self._seen_by_bin = np.zeros(_BINS)

    def add(self, probabilities: Floats, seen: NDArray[np.bool_]) -> None:
        """Both are (windows, rows, cols)."""
        areas = np.broadcast_to(grid_areas(*seen.shape[1:]), seen.shape).ravel()
        chances, hits = probabilities.ravel(), seen.ravel()
        levels = (np.sqrt(chances) * (self._LEVELS - 1)).astype(np.intp)
        self._area_by_level += np.bincount(levels, areas, self._LEVELS)
        self._seen_area_by_level += np.bincount(levels, areas * hits, self._LEVELS)
        bins = np.minimum((chances * _BINS).astype(np.intp), _BINS - 1)
        self._pairs_by_bin += np.bincount(bins, minlength=_BINS)
        self._expected_by_bin += np.bincount(bins, chances, _BINS)
        self._seen_by_bin += np.bincount(bins, hits, _BINS)

    def coverage_area(self) -> float:
        """The share of the sphere taken, likeliest tiles first, to hold 95% of what was seen."""
        taken = np.cumulative_sum(self._area_by_level[::-1], include_initial=True)
        held = np.cumulative_sum(self._seen_area_by_level[::-1], include_initial=True)
        return float(np.interp(_COVERAGE * held[-1], held, taken) / taken[-1])

    def calibration_error(self) -> float:
        """The mean gap between probability and frequency, in bins weighted by their counts."""
        gaps = np.abs(self._expected_by_bin - self._seen_by_bin)
        return float(gaps.sum() / self._pairs_by_bin.sum())

    def reliability(self) -> tuple[Floats, Floats]:
        """Mean probability and observed frequency of each bin that was used."""
        used = self._pairs_by_bin > 0
        pairs = self._pairs_by_bin[used]
        return self._expected_by_bin[used] / pairs, self._seen_by_bin[used] / pairs


def bootstrap_interval(values: Floats, groups: Ints, seed: int = 0) -> tuple[float, float] | None:
    """95% interval of the mean, resampling whole groups (viewers). None for a single group."""
    totals, counts = np.bincount(groups, values), np.bincount(groups)
    totals, counts = totals[counts > 0], counts[counts > 0]
    if len(counts) < 2:
        return None
    rng = np.random.default_rng(seed)
    at_once = max(_MOST_DRAWS_AT_ONCE // len(counts), 1)
    means = []
    for done in range(0, _RESAMPLES, at_once):
        drawn = rng.integers(len(counts), size=(min(at_once, _RESAMPLES - done), len(counts)))
        means.append(totals[drawn].sum(axis=1) / counts[drawn].sum(axis=1))
    return interval_of(np.concatenate(means), float(values.mean()), len(counts))


def interval_of(resampled: Floats, mean: float, groups: int) -> tuple[float, float]:
    """The middle 95% of resampled means. That is far too narrow for a few groups, which get t's."""
    if groups in STUDENTS_T:
        # The bootstrap's spread divides by the number of groups, where t's divides by one less.
        standard_error = float(resampled.std()) * (groups / (groups - 1)) ** 0.5
        reach = STUDENTS_T[groups] * standard_error
        return mean - reach, mean + reach
    low, high = np.quantile(resampled, [0.025, 0.975])
    return float(low), float(high)
