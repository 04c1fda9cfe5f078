"""How many bits one way of encoding needs for another's quality, and how sure that is."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from viewcast.evaluation.metrics import interval_of
from viewcast.sphere.directions import Floats, Ints

Summary = Callable[[Floats], Floats]
"""From the (encodes, views) quality of every view to one figure for each encode."""

_WORST_SHARE = 0.05
_QUALITY_POINTS = 101
_RESAMPLES = 500


@dataclass(frozen=True, eq=False)
class RateCurve:
    """One way of encoding at several rate factors, as the same views saw it."""

    bits: Floats
    """(encodes,), or (encodes, views) where viewers fetch different bits."""
    quality: Floats
    """(encodes, views), in any unit in which more is better."""

    @property
    def mean_bits(self) -> Floats:
        return self.bits if self.bits.ndim == 1 else self.bits.mean(axis=1)

    def of_views(self, views: Ints) -> "RateCurve":
        bits = self.bits if self.bits.ndim == 1 else self.bits[:, views]
        return RateCurve(bits, self.quality[:, views])


def mean_view(quality: Floats) -> Floats:
    means: Floats = quality.mean(axis=1)
    return means


def worst_views(quality: Floats) -> Floats:
    """The quality that all but the worst 5% of views reach."""
    percentiles: Floats = np.quantile(quality, _WORST_SHARE, axis=1)
    return percentiles


def bits_ratio(ours: RateCurve, baseline: RateCurve, summary: Summary = mean_view) -> float | None:
    """Our bits over the baseline's at equal quality, or None if no quality is common to both.

    Log bits are interpolated against quality, and their difference is averaged over the qualities
    that both curves reach.
    """
    our_quality, baseline_quality = summary(ours.quality), summary(baseline.quality)
    lowest = max(our_quality.min(), baseline_quality.min())
    highest = min(our_quality.max(), baseline_quality.max())
    if not lowest < highest:
        return None
    common = np.linspace(lowest, highest, _QUALITY_POINTS)
    our_log_bits = _log_bits_at(common, our_quality, ours.mean_bits)
    baseline_log_bits = _log_bits_at(common, baseline_quality, baseline.mean_bits)
    return float(np.exp(np.mean(our_log_bits - baseline_log_bits)))


def ratio_interval(
    ours: RateCurve, baseline: RateCurve, viewers: Ints, summary: Summary = mean_view
) -> tuple[float, float] | None:
    """The 95% interval of `bits_ratio`, from resampling whole viewers. None for a single viewer.

    `viewers` numbers the viewer of each view.
    """
    views_of = [np.flatnonzero(viewers == viewer) for viewer in np.unique(viewers)]
    ratio = bits_ratio(ours, baseline, summary)
    if ratio is None or len(views_of) < 2:
        return None
    rng = np.random.default_rng(0)
    resampled = []
    for drawn in rng.integers(len(views_of), size=(_RESAMPLES, len(views_of))):
        views = np.concatenate([views_of[viewer] for viewer in drawn])
        resampled.append(bits_ratio(ours.of_views(views), baseline.of_views(views), summary))
    log_ratios = np.log([found for found in resampled if found is not None])
    low, high = np.exp(interval_of(log_ratios, np.log(ratio), len(views_of)))
    return float(low), float(high)


def _log_bits_at(wanted: Floats, quality: Floats, bits: Floats) -> Floats:
    order = np.argsort(quality)
    return np.asarray(np.interp(wanted, quality[order], np.log(bits[order])))
