"""The distribution over directions that every model's forecast is expressed in."""

from functools import cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from viewcast.sphere.directions import Floats, wrap_deg

TURNS_DEG = (0, -720, -360, 360, 720)
"""A blob's yaw is wrapped by adding up its tails this far round."""


class Mixture(NamedTuple):
    """Weighted blobs, logistic in yaw (wrapped) and in pitch (held at the poles).

    Every field is (..., blobs). Angles are degrees, and spreads are logistic scales.
    """

    weight: Floats
    yaw: Floats
    pitch: Floats
    yaw_spread: Floats
    pitch_spread: Floats

    def at(self, index: int | slice | tuple[int | slice, ...]) -> "Mixture":
        return Mixture(*[field[index] for field in self])


def logistic_cdf(z: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(z / 2)


def logistic_pdf(offset: Floats, spread: Floats) -> Floats:
    tail = np.exp(-np.abs(offset) / spread)
    density: Floats = tail / (spread * (1 + tail) ** 2)
    return density


def yaw_cdf(edges: Floats, yaw: Floats, spread: Floats) -> Floats:
    """Mass between the first of `edges` (last axis, one turn long) and each of them."""
    # The logistic's cdf is a tanh, less a shift and a scale that the last line removes.
    scale = 0.5 / spread
    offsets = (edges - yaw) * scale
    below = np.tanh(offsets)
    for turn in TURNS_DEG[1:]:
        below += np.tanh(offsets + turn * scale)
    mass: Floats = (below - below[..., :1]) / (below[..., -1:] - below[..., :1])
    return mass


def pitch_cdf(edges: Floats, pitch: Floats, spread: Floats) -> Floats:
    """Mass below each of `edges` (last axis, from pole to pole)."""
    below = logistic_cdf((edges - pitch) / spread)
    below[..., 0], below[..., -1] = 0, 1
    return below


# Offsets in -1..1, packed closely near 0, where the narrow blobs of the first steps lie.
_OFFSETS = (np.sinh(np.linspace(-4, 4, 129)) / np.sinh(4)).astype(np.float32)


def sample_paths(
    mixture: Mixture, yaw: Floats, pitch: Floats, count: int, rng: np.random.Generator
) -> Floats:
    """(count, steps, 2) paths of yaw and pitch through a (steps, blobs) mixture.

    Each path follows slowly changing quantiles, counted around the central path `yaw, pitch`.
    So every step has exactly the mixture's distribution, and the steps join up smoothly.
    """
    steps, yaw, pitch = len(yaw), yaw.astype(np.float32), pitch.astype(np.float32)
    relative = wrap_deg(mixture.yaw - yaw[:, None])
    yaw_edges = np.broadcast_to(180 * _OFFSETS, (steps, len(_OFFSETS)))
    below = yaw_cdf(yaw_edges[:, None], relative[..., None], mixture.yaw_spread[..., None])
    offsets = _invert(mixture.weight[:, None] @ below, yaw_edges, _quantiles(steps, count, rng))

    apart = wrap_deg(offsets[..., None] - relative[:, None])
    responsibility = (
        mixture.weight[:, None] * logistic_pdf(apart, mixture.yaw_spread[:, None]) + 1e-30
    )
    pitch_edges = pitch[:, None] + _OFFSETS * (90 - np.sign(_OFFSETS) * pitch[:, None])
    below = pitch_cdf(
        pitch_edges[:, None], mixture.pitch[..., None], mixture.pitch_spread[..., None]
    )
    given_yaw = (responsibility / responsibility.sum(axis=-1, keepdims=True)) @ below
    pitches = _invert(given_yaw, pitch_edges, _quantiles(steps, count, rng))
    return np.stack([wrap_deg(offsets + yaw[:, None]).T, pitches.T], axis=-1)


def _invert(cdf: Floats, edges: Floats, quantiles: Floats) -> Floats:
    """Where (steps, 1 or count, edges) distributions reach (steps, count) quantiles."""
    upper = np.clip((cdf < quantiles[..., None]).sum(axis=-1), 1, edges.shape[-1] - 1)
    around = upper[..., None] + np.array([-1, 0])
    low, high = np.moveaxis(np.take_along_axis(cdf, around, -1), -1, 0)
    left, right = np.moveaxis(np.take_along_axis(edges[:, None], around, -1), -1, 0)
    found: Floats = left + (right - left) * np.clip((quantiles - low) / (high - low + 1e-30), 0, 1)
    return found


def _quantiles(steps: int, count: int, rng: np.random.Generator) -> Floats:
    """(steps, count) uniform numbers that drift over the steps: a Gaussian copula."""
    scores, levels = _normal_table()
    # One draw from each slice of every mode makes a handful of paths cover the possibilities.
    slices = rng.permuted(np.tile(np.arange(count), (steps, 1)), axis=1)
    modes = np.interp((slices + rng.random((steps, count))) / count, levels, scores)
    return np.asarray(np.interp(_drift_modes(steps) @ modes, scores, levels))


@cache
def _normal_table() -> tuple[Floats, Floats]:
    scores = np.linspace(-5, 5, 1001)
    return scores, np.array([NormalDist().cdf(score) for score in scores])


@cache
def _drift_modes(steps: int) -> Floats:
    """A square root of the quantiles' correlation, which falls with the ratio of two horizons."""
    warped = np.log(np.arange(1, steps + 1) + 2.0)
    apart = np.sqrt(3) * np.abs(warped[:, None] - warped) / 0.9
    variances, modes = np.linalg.eigh((1 + apart) * np.exp(-apart))
    root: Floats = modes * np.sqrt(np.maximum(variances, 0))
    return root
