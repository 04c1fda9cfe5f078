"""Quality maps: how much coarser or finer than an ordinary encode each region is quantised."""

import numpy as np

from viewcast.adaptation.encodes import MAP_GRID
from viewcast.audience.publishing import publishable
from viewcast.audience.sums import Audience
from viewcast.encoding.attention import attention_of, heading_densities
from viewcast.encoding.versions import version_densities
from viewcast.sphere.directions import Floats, Ints

MAX_OFFSET = 18
"""The quality floor: no region's quantiser is raised by more. Six steps double its step size."""
MAX_STEP_BETWEEN_REGIONS = 4
MAX_STEP_BETWEEN_SEGMENTS = 6

_OFFSET_PER_HALVING = 3.0
"""Squared error doubles with three steps, so this spends bits where they remove the most of it."""
_VIEWED_OFFSET = 0.3
"""The mean offset over viewed pixels at which viewers see an ordinary encode's mean PSNR."""
_CENTRING_ROUNDS = 4


def quality_maps(
    audience: Audience | None,
    segment_s: float,
    segments: int,
    versions: int = 0,
    half_sphere: bool = False,
) -> Ints:
    """Make every segment's maps. Moments that fewer than five viewers watched count as unwatched.

    Args:
        audience: The video's earlier viewers, or None to go by people's habits alone.
        segment_s: A segment's length in seconds.
        segments: How many segments there are.
        versions: How many versions to make besides the audience's.
        half_sphere: Whether only the front half holds a picture.

    Returns:
        (segments, versions + 1, rows, cols) quantiser offsets, with the audience's version first.
    """
    densities = heading_densities(audience and publishable(audience), segment_s, segments)
    maps = np.empty((segments, versions + 1, *MAP_GRID), np.int8)
    maps[:, 0] = _offsets(attention_of(densities), half_sphere, in_sequence=True)
    if versions:
        for segment, density in enumerate(densities):
            attention = attention_of(version_densities(density, versions))
            maps[segment, 1:] = _offsets(attention, half_sphere, in_sequence=False)
    return maps


def expected_cost(maps: Ints, attention: Floats) -> Floats:
    """Each map's expected bits for one viewed quality, as a share of an ordinary encode's.

    This is a model, with no picture in it: error doubles with three steps of the quantiser, and
    bits halve with six. It serves to compare two maps without encoding.

    Args:
        maps: (..., rows, cols) quantiser offsets.
        attention: (..., rows, cols) shares of viewers' pixels.
    """
    bits = np.exp2(-maps / (2 * _OFFSET_PER_HALVING)).mean(axis=(-2, -1))
    error = (attention * np.exp2(maps / _OFFSET_PER_HALVING)).sum(axis=(-2, -1))
    cost: Floats = bits * np.sqrt(error)
    return cost


def _offsets(attention: Floats, half_sphere: bool, in_sequence: bool) -> Ints:
    """Offsets for (maps, rows, cols) attention. Maps `in_sequence` follow each other in time."""
    if half_sphere:
        cols = MAP_GRID[1]
        attention = attention * (np.abs(np.arange(cols) - (cols - 1) / 2) < cols / 4)
        attention /= attention.sum(axis=(1, 2), keepdims=True)
    ideal = -_OFFSET_PER_HALVING * np.log2(np.maximum(attention, 1e-12))
    offsets = ideal
    # The limits lower some offsets, which moves the mean, which moves what the limits touch.
    for _ in range(_CENTRING_ROUNDS):
        ideal = ideal + _VIEWED_OFFSET - (attention * offsets).sum(axis=(1, 2), keepdims=True)
        offsets = _smoothed(np.minimum(ideal, MAX_OFFSET), in_sequence)
    return np.floor(offsets + 0.5).astype(np.int8)


def _smoothed(offsets: Floats, in_sequence: bool) -> Floats:
    """Lower the offsets that stand too far above a neighbour's. No quality is taken away."""
    cols = offsets.shape[2]
    around = np.concatenate([offsets] * 3, axis=2)  # The picture's sides meet.
    offsets = _limit_steps(around, 2, MAX_STEP_BETWEEN_REGIONS)[:, :, cols : 2 * cols]
    offsets = _limit_steps(offsets, 1, MAX_STEP_BETWEEN_REGIONS)
    return _limit_steps(offsets, 0, MAX_STEP_BETWEEN_SEGMENTS) if in_sequence else offsets


def _limit_steps(values: Floats, axis: int, step: float) -> Floats:
    """The highest values, none above these, that change by at most `step` along an axis."""
    values = np.moveaxis(values, axis, -1)
    ramp = step * np.arange(values.shape[-1])
    from_before = np.minimum.accumulate(values - ramp, axis=-1) + ramp
    from_after = np.minimum.accumulate((values + ramp)[..., ::-1], axis=-1)[..., ::-1] - ramp
    return np.moveaxis(np.minimum(from_before, from_after), -1, axis)
