"""The conversions of `directions` and `harmonics`, for ONNX graphs.

A graph's time goes by its count of nodes more than by their sizes. So a direction is written as a
sum of cosines, with linear steps before and after, into which `Value.linear` folds other work.
"""

import math

import numpy as np

from viewcast.onnx_graphs import Value
from viewcast.sphere.directions import Floats
from viewcast.sphere.harmonics import PAIRED_DELAYS, PAIRED_ORDERS, ring_basis

DIRECTION_WAVES = 5

_DEGREES_PER_RADIAN = 180 / math.pi
_TINY = 1e-12
"""Keeps a divisor from being zero."""


def direction_phases(poses_deg: Floats) -> Floats:
    """(..., 5) angles from (..., 2) yaws and pitches, whose cosines give `direction_from_waves`."""
    yaw, pitch = poses_deg[..., 0], poses_deg[..., 1]
    phases = [yaw + pitch, yaw - pitch, yaw + pitch + 90, yaw - pitch + 90, pitch - 90]
    return np.radians(np.stack(phases, axis=-1))


def direction_from_waves(waves: Floats) -> Floats:
    """(..., 3) unit vectors. cos(yaw) × cos(pitch) is the mean of cos(yaw ± pitch)."""
    x, y, z = waves[..., 0:2].mean(axis=-1), waves[..., 2:4].mean(axis=-1), waves[..., 4]
    return np.stack([x, y, z], axis=-1)


def harmonic_phases(yaw_deg: Floats) -> Floats:
    """(..., 18) angles whose cosines are the cosine and sine of 0 to 8 times each yaw."""
    phases: Floats = np.radians(yaw_deg)[..., None] * PAIRED_ORDERS - PAIRED_DELAYS
    return phases


def on_ring(sums: Value, first_harmonics: Value, points: int) -> Value:
    """(n, rows, points): (n, rows, 18) sums of harmonics, smoothed and read at even yaws.

    Each viewer's ring goes to the right from a yaw of their own, given by its (n, 18) harmonics.
    """

    def turned_basis(harmonics: Floats) -> Floats:
        cosine_rows, sine_rows = ring_basis(points)[0::2], ring_basis(points)[1::2]
        waves = (harmonics[0::2] + 1j * harmonics[1::2])[:, None] * (cosine_rows + 1j * sine_rows)
        return np.stack([waves.real, waves.imag], axis=1)

    basis = first_harmonics.linear(turned_basis, len(PAIRED_ORDERS))
    return sums @ basis.reshape(-1, len(PAIRED_ORDERS), points)


def to_yaw_pitch(x: Value, y: Value, z: Value) -> tuple[Value, Value]:
    """Yaws in -90..270 and pitches, in degrees, from vectors of any length."""
    # ONNX has no `atan2`, so what lies behind is turned by hand.
    backward = -_TINY - x
    yaw = (y / backward).op("Atan") * _DEGREES_PER_RADIAN + (backward < 0).where(0, 180)
    level = (backward * backward + y * y).sqrt()
    return yaw, (z / level).op("Atan") * _DEGREES_PER_RADIAN


def wrap_deg(angle_deg: Value) -> Value:
    """The same angle in -180..180."""
    return angle_deg - (angle_deg / 360).op("Round") * 360
