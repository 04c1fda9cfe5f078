"""The conversions of `directions` and `harmonics`, as operators in an ONNX graph.

Every node costs time, so the angles of one step share a product with a matrix and one cosine.
"""

import math

import numpy as np

from viewcast.onnx_graphs import Value
from viewcast.sphere.harmonics import PAIRED_DELAYS, PAIRED_ORDERS, ring_waves

_DEGREES_PER_RADIAN = 180 / math.pi
_TINY = 1e-12
"""Keeps a divisor from being zero."""


def from_yaw_pitch(poses_deg: Value) -> Value:
    """(..., 3) unit vectors from (..., 2) yaws and pitches."""
    # The vector is (cos yaw, -sin yaw, 1) times (cos pitch, cos pitch, sin pitch).
    rates = np.radians([[1, 1, 0, 0, 0, 0], [0, 0, 0, 1, 1, 1]])
    delays = np.radians([0, -90, 0, 0, 0, 90])
    of_yaw, of_pitch = (poses_deg @ rates - delays).op("Cos").split(3, 3)
    return of_yaw * of_pitch


def to_yaw_pitch(vectors: Value) -> tuple[Value, Value]:
    """(..., 1) yaws in -90..270 and pitches, in degrees, from (..., 3) vectors of any length."""
    x, y, z = vectors.split(1, 1, 1)
    # ONNX has no `atan2`, so what lies behind is turned by hand.
    backward = -_TINY - x
    yaw = (y / backward).op("Atan") * _DEGREES_PER_RADIAN + (backward < 0).where(0, 180)
    level = (backward * backward + y * y).sqrt()
    return yaw, (z / level).op("Atan") * _DEGREES_PER_RADIAN


def wrap_deg(angle_deg: Value) -> Value:
    """The same angle in -180..180."""
    return angle_deg - (angle_deg / 360).op("Round") * 360


def harmonics(yaw_deg: Value) -> Value:
    """(..., 18): the cosine and sine of 0 to 8 times each of (..., 1) yaws."""
    return (yaw_deg @ np.radians(PAIRED_ORDERS)[None] - PAIRED_DELAYS).op("Cos")


def on_ring(sums: Value, first_deg: Value, points: int) -> Value:
    """(n, rows, points): (n, rows, 18) sums of harmonics, smoothed and read at even yaws.

    Each viewer's ring starts at their own `first_deg`, (n, 1), and goes to the right.
    """
    orders, phases, gains = ring_waves(points)
    basis = (first_deg @ np.radians(orders)[None] + phases).op("Cos") * gains
    return sums @ basis.reshape(-1, len(PAIRED_ORDERS), points)
