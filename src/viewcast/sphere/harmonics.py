"""Sets of yaws as sums of e^(ik·yaw): they add, subtract, and turn by a phase shift."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from viewcast.sphere.directions import Directions, Floats

Complexes = NDArray[np.complexfloating[Any, Any]]

ORDERS = np.arange(9)
PAIRED_ORDERS = ORDERS.repeat(2).astype(np.float32)
PAIRED_DELAYS = np.tile(np.array([0, np.pi / 2], np.float32), len(ORDERS))
"""Harmonics as floats are cos(order × yaw − delay): each order's cosine, then its sine."""


def yaw_rad(directions: Directions) -> Floats:
    angle: Floats = np.arctan2(-directions[..., 1], directions[..., 0])
    return angle


def harmonics(yaw_rad: Floats) -> Complexes:
    """(..., 9): e^(ik·yaw) for k = 0..8."""
    angles = yaw_rad.astype(np.float32, copy=False)[..., None] * PAIRED_ORDERS
    # A sine is a late cosine, so one call gives both parts, already interleaved.
    waves: Complexes = np.cos(angles - PAIRED_DELAYS).view(np.complex64)
    return waves


def on_ring(sums: Complexes, points: int, first_deg: float = 0.0) -> Floats:
    """Smooth the summed yaws and evaluate them at evenly spaced yaws. The mean is the count."""
    pairs = np.ascontiguousarray(sums, np.complex64).view(np.float32)
    ring: Floats = pairs.reshape(-1, pairs.shape[-1]) @ ring_basis(points, first_deg)
    return ring.reshape(*sums.shape[:-1], points)


@cache
def ring_basis(points: int, first_deg: float = 0.0) -> Floats:
    """(18, points): takes harmonics, as pairs of floats, to `on_ring`."""
    # The Fejér-Korovkin kernel: the narrowest of this order that is nowhere negative (σ = 18°).
    window = np.sin(np.pi * (ORDERS + 1) / (len(ORDERS) + 1))
    gains = np.correlate(window, window, "full")[len(ORDERS) - 1 :] / (window @ window)
    gains[1:] *= 2
    yaws = np.radians(first_deg + np.arange(points) * 360 / points)
    waves = np.cos(np.outer(PAIRED_ORDERS, yaws) - PAIRED_DELAYS[:, None])
    basis: Floats = (gains.repeat(2)[:, None] * waves).astype(np.float32)
    return basis
