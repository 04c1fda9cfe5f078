"""Chooses a rung for every tile, to give the most expected viewport quality within a budget."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from viewcast.adaptation.knapsack import refine
from viewcast.adaptation.manifest import Manifest
from viewcast.errors import ViewcastError
from viewcast.forecasting.forecast import DEFAULT_FOV, Forecast, Forecasts
from viewcast.sphere.directions import Floats, Ints
from viewcast.sphere.viewport import FieldOfView

_CHUNK = 64


class Choice(NamedTuple):
    """One decision, or with one more axis in front a batch of them."""

    rungs: Ints
    """(rows, cols), from 0 for the lowest."""
    bits: Floats
    """Over the budget only where the cheapest rungs already are."""
    quality: Floats
    """Expected in the viewport, in the manifest's `quality_unit`."""
    uniform_bits: Floats
    """What the same expected quality costs with one rung everywhere, between rungs if need be."""


def choose_rungs(
    forecast: Forecast | Forecasts,
    manifest: Manifest,
    segment: ArrayLike,
    budget_bits: ArrayLike,
    fov: FieldOfView = DEFAULT_FOV,
) -> Choice:
    """Decide one segment. A batch takes one `segment` and budget, or one for each forecast."""
    manifest.index(segment)
    start_s = np.asarray(segment) * manifest.segment_s
    shares = forecast.segment_shares(start_s, manifest.segment_s, manifest.rows, manifest.cols, fov)
    return appraise(allocate(shares, manifest, segment, budget_bits), shares, manifest, segment)


def allocate(
    shares: ArrayLike, manifest: Manifest, segment: ArrayLike, budget_bits: ArrayLike
) -> Ints:
    """Rungs for (..., rows, cols) expected shares of the viewport. No tile is ever left out.

    The quality gained over the cheapest rungs is within 1% of the most that the budget can buy.
    """
    grid = np.asarray(shares, float)
    if grid.shape[-2:] != (manifest.rows, manifest.cols) or not (grid >= 0).all():
        raise ViewcastError(
            f"{manifest.name} needs shares of 0 or more for {manifest.rows} × {manifest.cols} "
            f"tiles. These have the shape {grid.shape}."
        )
    weights = grid.reshape(-1, manifest.tiles)
    index = (manifest.index(segment) + np.zeros(grid.shape[:-2], np.intp)).ravel()
    budget = (np.asarray(budget_bits, float) + np.zeros(grid.shape[:-2])).ravel()
    if not (budget >= 0).all():
        raise ViewcastError("A budget is a number of bits, 0 or more.")
    rungs = np.empty(weights.shape, np.intp)
    for start in range(0, len(weights), _CHUNK):
        part = slice(start, start + _CHUNK)
        climbed, price = climb(weights[part], manifest, index[part], budget[part])
        values = weights[part, :, None] * manifest.upgrades.gain[index[part]]
        rungs[part] = refine(climbed, values, manifest.bits[index[part]], budget[part], price)
    return rungs.reshape(grid.shape)


def appraise(rungs: Ints, shares: Floats, manifest: Manifest, segment: ArrayLike) -> Choice:
    """What (..., rows, cols) rungs cost, and give to a viewport with these shares."""
    index = manifest.index(segment) + np.zeros(rungs.shape[:-2], np.intp)
    flat = (*rungs.shape[:-2], manifest.tiles)
    chosen = (index[..., None], np.arange(manifest.tiles), rungs.reshape(flat))
    weights = shares.reshape(flat)
    quality = np.vecdot(weights, manifest.quality[chosen])
    uniform_quality = (weights[..., None, :] @ manifest.quality[index])[..., 0, :]
    uniform = bits_for_quality(quality, uniform_quality, manifest.bits[index].sum(axis=-2))
    return Choice(rungs, manifest.bits[chosen].sum(axis=-1), quality, uniform)


def bits_for_quality(quality: Floats, curve_quality: Floats, curve_bits: Floats) -> Floats:
    """Read bits off (..., points) curves, on which log bits are linear between the points."""
    levels = np.maximum.accumulate(curve_quality, axis=-1)
    climbed = (quality[..., None] - levels[..., :-1]) / np.maximum(np.diff(levels), 1e-6)
    growth = np.vecdot(climbed.clip(0, 1), np.diff(np.log(curve_bits)))
    bits: Floats = curve_bits[..., 0] * np.exp(growth)
    return bits


def climb(
    shares: Floats, manifest: Manifest, index: Ints, budget: Floats, price: Floats | float = 0.0
) -> tuple[Ints, Floats]:
    """Take the best steps for (n, tiles) shares while they fit and beat `price` in quality a bit.

    Gives the rungs, which no others beat for the bits that they use, and the quality a bit of the
    first step not taken.
    """
    hull = manifest.upgrades
    viewers, tiles = np.arange(len(shares))[:, None], np.arange(manifest.tiles)
    cheapest = hull.rungs[index, :, 0]
    if manifest.rungs == 1:
        return cheapest, np.zeros(len(shares))
    room = budget - manifest.bits[index[:, None], tiles, cheapest].sum(axis=1)
    worth = (shares[..., None] * hull.quality_per_bit[index]).reshape(len(shares), -1)
    order = np.argsort(-worth, axis=1, kind="stable") + viewers * worth.shape[1]
    ranked = worth.take(order)
    taken = hull.extra_bits[index].take(order).cumsum(axis=1) <= room[:, None]
    taken &= ranked > np.reshape(price, (-1, 1))
    steps = np.bincount(order[taken] // (manifest.rungs - 1), minlength=shares.size)
    rungs = hull.rungs[index[:, None], tiles, steps.reshape(shares.shape)]
    return rungs, (ranked * ~taken).max(axis=1)
