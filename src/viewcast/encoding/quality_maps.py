"""Quality maps: how much coarser or finer than an ordinary encode each region is quantised."""

import numpy as np

from viewcast.adaptation.encodes import MAP_GRID
from viewcast.audience.publishing import publishable
from viewcast.audience.sums import Audience
from viewcast.encoding.attention import attention_of, heading_densities, view_shares
from viewcast.encoding.versions import version_densities
from viewcast.sphere.directions import Floats, Ints

MAX_OFFSET = 15
"""The quality floor: no region's quantiser is raised by more. Six steps double its step size."""
MAX_STEP_BETWEEN_REGIONS = 4
MAX_STEP_BETWEEN_SEGMENTS = 6

_OFFSET_PER_HALVING = 3.0
"""For each halving of a region's share of viewers' pixels. It is the optimum for squared error."""
_STEPS_PER_DOUBLING = 4.5
"""Steps that double a real picture's error. Fine detail is lost early, so it is more than 3."""
_CAUTION_STEPS = 0.2
"""Real viewers stray less than the cautious densities do, and so see this much better."""
_CENTRING_ROUNDS = 3


def quality_maps(
    audience: Audience | None, errors: Floats, segment_s: float, versions: int = 0
) -> Ints:
    """Make every segment's maps. Moments that fewer than five viewers watched count as unwatched.

    Each map is shifted so that its viewers can expect an ordinary encode's mean PSNR.

    Args:
        audience: The video's earlier viewers, or None to go by people's habits alone.
        errors: (segments, rows, cols), from `relative_errors`.
        segment_s: A segment's length in seconds.
        versions: How many versions to make besides the audience's.

    Returns:
        (segments, versions + 1, rows, cols) quantiser offsets, with the audience's version first.
    """
    densities = heading_densities(audience and publishable(audience), segment_s, len(errors))
    maps = np.empty((len(errors), versions + 1, *MAP_GRID), np.int8)
    maps[:, 0] = _offsets(densities, errors, _CAUTION_STEPS, in_sequence=True)
    for segment, density in enumerate(densities if versions else ()):
        grouped = version_densities(density, versions)
        maps[segment, 1:] = _offsets(grouped, errors[segment][None], 0.0, in_sequence=False)
    return maps


def implied_attention(maps: Ints) -> Floats:
    """The attention for which (..., rows, cols) maps would be the ideal ones."""
    weights = np.exp2(-maps / _OFFSET_PER_HALVING)
    attention: Floats = weights / weights.sum(axis=(-2, -1), keepdims=True)
    return attention


def expected_cost(maps: Ints, attention: Floats) -> Floats:
    """Each map's expected bits for one viewed quality, as a share of an ordinary encode's.

    This is a model with no picture in it, for which our maps are the best ones: six steps of the
    quantiser halve the bits and double the error. It serves to compare maps without encoding.

    Args:
        maps: (..., rows, cols) quantiser offsets.
        attention: (..., rows, cols) shares of viewers' pixels.
    """
    coarseness = np.exp2(maps / (2 * _OFFSET_PER_HALVING))
    bits, error = (1 / coarseness).mean(axis=(-2, -1)), (attention * coarseness).sum(axis=(-2, -1))
    cost: Floats = bits * error
    return cost


def _offsets(densities: Floats, errors: Floats, loss: float, in_sequence: bool) -> Ints:
    """A map for each density, with this `_viewed_loss`. Maps `in_sequence` follow in time."""
    ideal = -_OFFSET_PER_HALVING * np.log2(np.maximum(attention_of(densities), 1e-12))
    ideal -= ideal.min(axis=(1, 2), keepdims=True)
    offsets = np.minimum(ideal, MAX_OFFSET)
    # The limits lower some offsets, which moves the quality, which moves what the limits touch.
    for _ in range(_CENTRING_ROUNDS):
        ideal += loss - _viewed_loss(offsets, densities, errors)[:, None, None]
        offsets = _smoothed(np.minimum(ideal, MAX_OFFSET), in_sequence)
    whole_steps: Ints = np.floor(offsets + 0.5).astype(np.int8)
    return whole_steps


def _viewed_loss(offsets: Floats, densities: Floats, errors: Floats) -> Floats:
    """For each map, the one offset everywhere that would give its viewers the same mean PSNR."""

    def by_heading(by_region: Floats) -> Floats:
        return by_region.reshape(len(by_region), -1).astype(np.float32) @ view_shares().T

    tiny = 1e-12  # Behind a half sphere, a view may hold no picture at all.
    raised = by_heading(errors * np.exp2(offsets / _STEPS_PER_DOUBLING))
    doublings = np.log2((raised + tiny) / (by_heading(errors) + tiny))
    weights = densities.reshape(len(densities), -1) * by_heading(np.sign(errors))
    loss: Floats = _STEPS_PER_DOUBLING * (weights * doublings).sum(axis=1) / weights.sum(axis=1)
    return loss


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
    limited: Floats = np.minimum(from_before, from_after)
    return np.moveaxis(limited, -1, axis)
