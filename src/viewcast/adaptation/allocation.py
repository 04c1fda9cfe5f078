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
"""Decisions that are refined together. More would only outgrow the processor's cache."""


class Choice(NamedTuple):
    """One decision, or with one more axis in front a batch of them.

    Attributes:
        rungs: (rows, cols), from 0 for the lowest.
        bits: Their size, which is over the budget only where the cheapest rungs already are.
        quality: What is expected in the view, in the manifest's `quality_unit`.
        uniform_bits: What that quality costs with every tile at one rung, between rungs if need
            be. That is still tiled: an ordinary encode of the whole picture usually needs fewer.
    """

    rungs: Ints
    bits: Floats
    quality: Floats
    uniform_bits: Floats


def choose_rungs(
    forecast: Forecast | Forecasts,
    manifest: Manifest,
    segment: ArrayLike,
    budget_bits: ArrayLike,
    fov: FieldOfView = DEFAULT_FOV,
) -> Choice:
    """Choose each tile's quality level (its rung) for one segment.

    Args:
        forecast: One viewer's forecast, or a batch from `Predictor.forecast_many`.
        manifest: The video's tiles.
        segment: The segment's index, from 0. A batch takes one, or one for each forecast.
        budget_bits: Bits for all tiles together, not per second. A batch takes one, or one each.
        fov: The view's width and height in degrees, or one number for a circle.

    Returns:
        A `Choice`, whose `rungs` has the shape (rows, cols). Rung 0 is the lowest.

    Raises:
        ViewcastError: There is no such segment, or a budget is below 0.

    Example:
        >>> import viewcast as vc
        >>> tracker = vc.load("last-pose").track()
        >>> _ = tracker.observe(time=0.0, yaw=90.0, pitch=0.0)
        >>> manifest = vc.load_manifest("1000,4000", tiles=(1, 2))
        >>> vc.choose_rungs(tracker.forecast(), manifest, segment=1, budget_bits=3e6).rungs.tolist()
        [[0, 1]]
    """
    manifest.index(segment)
    start_s = np.asarray(segment) * manifest.segment_s
    shares = forecast.segment_shares(start_s, manifest.segment_s, manifest.rows, manifest.cols, fov)
    return appraise(allocate(shares, manifest, segment, budget_bits), shares, manifest, segment)


def allocate(
    shares: ArrayLike, manifest: Manifest, segment: ArrayLike, budget_bits: ArrayLike
) -> Ints:
    """Choose each tile's rung from your own shares of the view. No tile is ever left out.

    Where the manifest has PSNR, the choice has the least expected squared error in the view.
    Otherwise it has the greatest expected log bitrate. Either way, the gain over the cheapest
    rungs is within 1% of the most that the budget can buy.

    Args:
        shares: (..., rows, cols): each tile's expected share of the view's pixels.
        manifest: The video's tiles.
        segment: The segment's index from 0, or one for each grid of shares.
        budget_bits: Bits for all tiles together, or one budget for each grid of shares.

    Returns:
        Rungs in the shape of `shares`, from 0 for the lowest.

    Raises:
        ViewcastError: The shares do not fit the grid, there is no such segment, or a share or
            a budget is below 0.

    Example:
        >>> manifest = Manifest.from_ladder([1000, 4000], rows=1, cols=2)
        >>> allocate([[0.9, 0.1]], manifest, segment=0, budget_bits=3e6).tolist()
        [[1, 0]]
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
    quality = manifest.view_quality(np.vecdot(weights, manifest.utility[chosen]))
    uniform_utility = (weights[..., None, :] @ manifest.utility[index])[..., 0, :]
    uniform_quality = manifest.view_quality(uniform_utility)
    uniform = bits_for_quality(quality, uniform_quality, manifest.bits[index].sum(axis=-2))
    return Choice(rungs, manifest.bits[chosen].sum(axis=-1), quality, uniform)


def bits_for_quality(quality: Floats, curve_quality: Floats, curve_bits: Floats) -> Floats:
    """Read bits off (..., points) curves, on which log bits are linear between the points.

    Another encode's end rungs may lie just outside a curve, so each end runs on for one step.
    """
    levels = np.maximum.accumulate(curve_quality, axis=-1)
    climbed = (quality[..., None] - levels[..., :-1]) / np.maximum(np.diff(levels), 1e-6)
    least, most = np.zeros(climbed.shape[-1]), np.ones(climbed.shape[-1])
    least[:1], most[-1:] = -1, 2
    growth = np.vecdot(climbed.clip(least, most), np.diff(np.log(curve_bits)))
    bits: Floats = curve_bits[..., 0] * np.exp(growth)
    return bits


def climb(
    shares: Floats, manifest: Manifest, index: Ints, budget: Floats, price: Floats | float = 0.0
) -> tuple[Ints, Floats]:
    """Take the best steps for (n, tiles) shares while they fit and beat `price` in utility a bit.

    Gives the rungs, which no others beat for the bits that they use, and the utility a bit of the
    first step not taken.
    """
    hull = manifest.upgrades
    viewers, tiles = np.arange(len(shares))[:, None], np.arange(manifest.tiles)
    cheapest = hull.rungs[index, :, 0]
    if manifest.rungs == 1:
        return cheapest, np.zeros(len(shares))
    room = budget - manifest.bits[index[:, None], tiles, cheapest].sum(axis=1)
    worth = (shares[..., None] * hull.utility_per_bit[index]).reshape(len(shares), -1)
    order = np.argsort(-worth, axis=1, kind="stable") + viewers * worth.shape[1]
    ranked = worth.take(order)
    taken = hull.extra_bits[index].take(order).cumsum(axis=1) <= room[:, None]
    taken &= ranked > np.reshape(price, (-1, 1))
    steps = np.bincount(order[taken] // (manifest.rungs - 1), minlength=shares.size)
    rungs = hull.rungs[index[:, None], tiles, steps.reshape(shares.shape)]
    return rungs, (ranked * ~taken).max(axis=1)
