"""Ambisonics: its conventions, panning a sound, stereo, and the energy from each direction."""

from functools import cache

import numpy as np

from viewcast.media.content import AUDIO_SHAPE
from viewcast.sphere.directions import Directions, Floats, grid_directions

CONVENTIONS = ("ambix", "fuma", "n3d")
"""AmbiX has the ACN channel order and SN3D gains. "n3d" has the same order, with N3D gains."""

FIRST_ORDER_CHANNELS = 4
SILENT_DB, LOUD_DB = -80.0, -20.0

_W, _Y = 0, 1
_SILENT_POWER = 1e-20


def to_ambix(convention: str, channels: int = FIRST_ORDER_CHANNELS) -> Floats:
    """The matrix that turns a column of samples into AmbiX. FuMa is known to the first order."""
    matrix = np.eye(channels)
    if convention == "fuma":  # W, X, Y, Z, with W 3 dB down.
        matrix = np.diag([np.sqrt(2), 1, 1, 1])[[0, 2, 3, 1]]
    elif convention == "n3d":
        orders = np.floor(np.sqrt(np.arange(channels)))
        matrix = np.diag(1 / np.sqrt(2 * orders + 1))
    return matrix.astype(np.float32)


def panning_gains(directions: Directions) -> Floats:
    """(..., 4): the AmbiX channels' gains for a sound from each direction."""
    x, y, z = np.moveaxis(directions, -1, 0)
    return np.stack([np.ones_like(x), y, z, x], axis=-1)


def stereo_gains(ambisonic_channels: int, head_locked: bool) -> Floats:
    """(2, channels): cardioids aimed left and right, plus the head-locked pair that follows."""
    gains = np.zeros((2, ambisonic_channels), np.float32)
    gains[:, _W], gains[:, _Y] = 0.5, (0.5, -0.5)
    return np.hstack([gains, np.eye(2, dtype=np.float32)]) if head_locked else gains


@cache
def _beam_products(convention: str) -> Floats:
    """(16, cells): a cardioid's power is linear in the channels' covariance."""
    aims = grid_directions(*AUDIO_SHAPE).reshape(-1, 3)
    beams = 0.5 * panning_gains(aims) @ to_ambix(convention)
    products: Floats = np.einsum("ci,cj->ijc", beams, beams).reshape(-1, len(aims))
    return products.astype(np.float32)


def energy_maps(covariances: Floats, convention: str) -> Floats:
    """(n, 48, 96) maps from (n, 4, 4) channel covariances.

    A map is the power of a cardioid beam aimed at each cell. Its peak is the loudness: 0 at
    −80 dB of full scale and below, 1 at −20 dB and above. So silence points nowhere.
    """
    flat = covariances.reshape(len(covariances), -1).astype(np.float32)
    power = flat @ _beam_products(convention)
    peak = np.maximum(power.max(axis=1, keepdims=True), _SILENT_POWER)
    loudness = np.clip((10 * np.log10(peak) - SILENT_DB) / (LOUD_DB - SILENT_DB), 0, 1)
    maps: Floats = np.clip(power * (loudness / peak), 0, 1)
    return maps.reshape(-1, *AUDIO_SHAPE)
