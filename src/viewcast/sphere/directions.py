"""Unit vectors (x front, y left, z up) and their public forms.

Yaw is 0 at the frame's centre and grows to the right; pitch grows upward. `u, v` are fractions of
the equirectangular frame from its top-left corner.
"""

import math
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Directions = Floats
"""Unit vectors of shape (..., 3)."""

_SUM_OF_THREE = np.ones((3, 1), np.float32)
_CACHED_POINTS = 16_384
_SHORTEST = np.array(1e-12, np.float32)
# Every entry of a turn's matrix is a cosine: of the yaw or of nothing, late by some right angles.
_TURN_RATES = np.array([[1, 1, 0], [1, 1, 0], [0, 0, 0]], float)
_TURN_DELAYS = np.array([[0, -1, 1], [1, 0, 1], [1, 1, 0]]) * np.pi / 2


def from_yaw_pitch(yaw_deg: ArrayLike, pitch_deg: ArrayLike) -> Directions:
    yaw, pitch = np.broadcast_arrays(np.radians(yaw_deg), np.radians(pitch_deg))
    level = np.cos(pitch)
    return np.stack([level * np.cos(yaw), -level * np.sin(yaw), np.sin(pitch)], axis=-1)


def to_yaw_pitch(directions: Directions) -> tuple[Floats, Floats]:
    """Yaw in -180..180 and pitch in -90..90, in degrees. The vectors may have any length."""
    x, y, z = directions[..., 0], directions[..., 1], directions[..., 2]
    return np.degrees(np.arctan2(-y, x)), np.degrees(np.arctan2(z, np.sqrt(x * x + y * y)))


def from_uv(u: ArrayLike, v: ArrayLike) -> Directions:
    return from_yaw_pitch((np.asarray(u) - 0.5) * 360, (0.5 - np.asarray(v)) * 180)


def to_uv(directions: Directions) -> tuple[Floats, Floats]:
    yaw, pitch = to_yaw_pitch(directions)
    return (0.5 + yaw / 360) % 1, 0.5 - pitch / 180


def wrap_deg(angle_deg: Floats) -> Floats:
    """The same angle in -180..180."""
    wrapped: Floats = angle_deg - 360 * np.rint(angle_deg / 360)
    return wrapped


def normalize(vectors: Floats) -> Directions:
    lengths = np.sqrt((vectors * vectors) @ _SUM_OF_THREE)
    unit: Directions = vectors / np.maximum(lengths, _SHORTEST)
    return unit


def great_circle_rad(a: Directions, b: Directions) -> Floats:
    """Angle between unit vectors."""
    # arccos of the dot product loses all precision near 0, where most short-term errors lie.
    angle: Floats = 2 * np.arctan2(np.linalg.norm(a - b, axis=-1), np.linalg.norm(a + b, axis=-1))
    return angle


def turn(directions: Directions, yaw_deg: ArrayLike) -> Directions:
    """Add `yaw_deg` to each direction's yaw."""
    angle = np.radians(yaw_deg)
    cos, sin = np.cos(angle), np.sin(angle)
    x, y = directions[..., 0], directions[..., 1]
    turned = np.empty((*np.broadcast_shapes(x.shape, cos.shape), 3), directions.dtype)
    turned[..., 0], turned[..., 1] = x * cos + y * sin, y * cos - x * sin
    turned[..., 2] = directions[..., 2]
    return turned


def turn_matrices(yaw_rad: Floats) -> Floats:
    """(n, 3, 3), such that `directions @ matrices` is `turn`. Quicker when used more than once."""
    angles = yaw_rad[:, None, None] * _TURN_RATES - _TURN_DELAYS
    matrices: Floats = np.cos(angles).astype(np.float32)
    return matrices


def slerp(a: Directions, b: Directions, fraction: Floats) -> Directions:
    """The point `fraction` of the way from `a` to `b` along their great circle."""
    # The weights only need to be in proportion, so the angle's lost precision near 0 is harmless.
    angle = np.arccos(
        np.minimum(np.maximum(np.einsum("...i,...i->...", a, b), -1 + 1e-7), 1 - 1e-7)
    )
    done = fraction * angle
    return normalize(np.sin(angle - done)[..., None] * a + np.sin(done)[..., None] * b)


def geometric_median(directions: Directions, axis: int, rounds: int = 12) -> Directions:
    """The direction with the least summed great-circle distance to those along `axis`."""
    sets = np.moveaxis(directions, axis, -2)
    flat = sets.reshape(-1, *sets.shape[-2:])
    medians = np.empty_like(flat[:, 0], order="C")
    chunk = max(_CACHED_POINTS // flat.shape[1], 1)
    for start in range(0, len(flat), chunk):
        # As (3, points, sets), every step runs along the long last axis.
        points = np.ascontiguousarray(flat[start : start + chunk].T)
        median = _unit_columns(points.sum(axis=1))
        for _ in range(rounds):
            cos = np.einsum("iks,is->ks", points, median)
            nearness = 1 / np.maximum(np.arccos(cos.clip(-1, 1)), 1e-3)
            # Weiszfeld's step, taken in the tangent plane.
            towards = _unit_columns(points - cos * median[:, None]).sum(axis=1)
            median = _unit_columns(median + towards / nearness.sum(axis=0))
        medians[start : start + chunk] = median.T
    return medians.reshape(*sets.shape[:-2], 3)


def _unit_columns(vectors: Floats) -> Floats:
    """`normalize` along the first axis, in place."""
    vectors /= np.maximum(np.sqrt(np.einsum("i...,i...->...", vectors, vectors)), _SHORTEST)
    return vectors


@cache
def grid_directions(rows: int, cols: int) -> Directions:
    """Centres of an equirectangular grid's cells, (rows, cols, 3), read-only."""
    centres = from_uv((np.arange(cols) + 0.5) / cols, (np.arange(rows)[:, None] + 0.5) / rows)
    centres.flags.writeable = False
    return centres


@cache
def grid_areas(rows: int, cols: int) -> Floats:
    """Each cell's share of the sphere, (rows, cols), read-only."""
    heights = -np.diff(np.cos(np.linspace(0, np.pi, rows + 1))) / 2
    return np.broadcast_to(heights[:, None] / cols, (rows, cols))


def one_direction(yaw_deg: float, pitch_deg: float) -> tuple[float, float, float]:
    """`from_yaw_pitch` for a single pose, for which NumPy would take twenty times as long."""
    yaw, pitch = math.radians(yaw_deg), math.radians(pitch_deg)
    level = math.cos(pitch)
    return level * math.cos(yaw), -level * math.sin(yaw), math.sin(pitch)
