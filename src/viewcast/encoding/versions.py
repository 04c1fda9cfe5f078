"""Splitting a segment's viewers into groups, for each of which a version is encoded."""

from functools import cache

import numpy as np

from viewcast.encoding.attention import HEADING_YAWS_DEG, YAWS, attention_of
from viewcast.sphere.directions import Floats, Ints, wrap_deg

MAX_VERSIONS = 12

_FORECAST_SPREAD_DEG = 40.0
"""The scale of a Laplace law for how far viewers turn between the choice and the segment.

It is wider than the real turns, because a view that falls on a coarse part loses more than a view
on a sharp part gains.
"""
_STRAY_SHARE = 0.03
"""The share of viewers who turn anywhere at all."""
_ROUNDS = 8
_STARTS = 4


def version_densities(density: Floats, versions: int) -> Floats:
    """Group one segment's viewers by the yaw that will be forecast for them.

    The grouping is k-means, with cross-entropy as the distance, since that is what a viewer pays
    for a version that was made for others.

    Args:
        density: (bands, yaws), the segment's heading density.
        versions: How many groups to make.

    Returns:
        (versions, bands, yaws): each group's heading density, in order of yaw.
    """
    # joint[y] is where those viewers really face for whom yaw y was forecast.
    joint = density[None] * _turns()[:, None, :]
    attention = attention_of(joint).reshape(YAWS, -1)
    viewers = joint.sum(axis=(1, 2))
    fits = [
        _refine(attention, _equal_arcs(viewers, versions, start / _STARTS), versions)
        for start in range(_STARTS)
    ]
    groups, _ = min(fits, key=lambda fit: fit[1])
    grouped = np.tensordot(np.eye(versions)[groups].T, joint, 1)
    normalised: Floats = grouped / grouped.sum(axis=(1, 2), keepdims=True)
    return normalised


@cache
def _turns() -> Floats:
    """(forecast yaws, real yaws): the chance of each forecast, given the real yaw."""
    apart_deg = np.abs(wrap_deg(HEADING_YAWS_DEG[:, None] - HEADING_YAWS_DEG))
    chances = np.exp(-apart_deg / _FORECAST_SPREAD_DEG)
    turns: Floats = (1 - _STRAY_SHARE) * chances / chances.sum(axis=0) + _STRAY_SHARE / YAWS
    return turns


def _equal_arcs(viewers: Floats, versions: int, shift: float) -> Ints:
    """Cut the circle into arcs, with wide ones where few look. `shift` is a share of an arc."""
    # Half of the measure is plain angle, so that even a tight crowd leaves each arc a yaw.
    measure = viewers / viewers.sum() + 1 / YAWS
    places = (np.cumsum(measure) - measure / 2) / measure.sum()
    groups: Ints = np.floor(places * versions + shift).astype(np.int64) % versions
    return groups


def _refine(attention: Floats, groups: Ints, versions: int) -> tuple[Ints, float]:
    """Improve a grouping by Lloyd's rounds, and give its total cross-entropy."""
    for _ in range(_ROUNDS):
        centres = np.eye(versions)[groups].T @ attention
        centres /= centres.sum(axis=1, keepdims=True)
        cross_entropy = -attention @ np.log(centres + 1e-9).T
        total = float(cross_entropy[np.arange(YAWS), groups].sum())
        nearest = cross_entropy.argmin(axis=1)
        if np.array_equal(nearest, groups) or len(set(nearest)) < versions:
            break
        groups = nearest
    return groups, total
