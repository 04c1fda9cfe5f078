"""Steering: choosing, from a viewer's forecast, which version of a segment to fetch."""

import numpy as np

from viewcast.adaptation.encodes import COST_GRID
from viewcast.forecasting.forecast import Forecasts
from viewcast.sphere.directions import Floats, Ints
from viewcast.sphere.projections import resize

STEERING_FOV = (100.0, 100.0)
"""The view, in degrees, for which a player works out its shares."""

_PRICE_OF_BITS = 1.5
"""Twice the bits are taken to be worth 4.5 dB, which divides the error by 2 to this power."""
_LEAST_ERROR = 1e-6
"""60 dB. A flat region is coded without loss, and that must not decide the choice."""


def version_costs(errors: Floats, sizes: Ints) -> Floats:
    """What each version of one segment costs a viewer who looks at each region.

    A version that is smaller may have as much more error as those bits would have removed. The
    rungs are averaged, so that a player's choice need not wait for its choice of rung.

    Args:
        errors: (rungs, versions, rows, cols) mean squared errors, with full scale as 1.
        sizes: (rungs, versions) bytes.

    Returns:
        (versions, rows, cols) on `COST_GRID`, of which the least is 1.
    """
    regional = np.maximum(resize(errors, *COST_GRID), _LEAST_ERROR)
    priced = np.log(regional) + _PRICE_OF_BITS * np.log(sizes)[..., None, None]
    log_costs = priced.mean(axis=0)
    costs: Floats = np.exp(log_costs - log_costs.min())
    return costs


def shares_during(forecasts: Forecasts, start_s: Floats, end_s: Floats) -> Floats:
    """(n, rows, cols): each forecast's mean shares over a segment, as a player works them out.

    A forecast that ends before its segment starts gives the shares of its last step.

    Args:
        forecasts: n forecasts.
        start_s, end_s: (n,) media seconds between which each one's segment plays.
    """
    inside = (forecasts.times >= start_s[:, None] - 1e-6) & (
        forecasts.times < end_s[:, None] - 1e-6
    )
    inside[:, -1] |= ~inside.any(axis=1)
    weights = (inside / inside.sum(axis=1, keepdims=True)).astype(np.float32)
    shares: Floats = np.einsum(
        "ns,nsrc->nrc", weights, forecasts.tile_shares(*COST_GRID, STEERING_FOV)
    )
    return shares


def choose_version(shares: Floats, costs: Floats) -> Ints:
    """The version with the least expected cost. Version 0 is the audience's.

    Args:
        shares: (..., rows, cols) on `COST_GRID`: each region's expected share of the viewer's
            pixels during the segment.
        costs: (versions, rows, cols), from `version_costs`.

    >>> costs = np.array([[[2.0, 2.0]], [[1.0, 9.0]], [[9.0, 1.0]]])
    >>> choose_version(np.array([[[0.5, 0.5]], [[0.05, 0.95]]]), costs).tolist()
    [0, 2]
    """
    chosen: Ints = np.einsum("...rc,vrc->...v", shares, costs).argmin(axis=-1)
    return chosen
