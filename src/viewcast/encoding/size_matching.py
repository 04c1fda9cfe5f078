"""An ordinary encode of a given size, to set beside ours at equal bits."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from viewcast.encoding.ladder import MAX_CRF, MIN_CRF, Ladder
from viewcast.encoding.segments import EncodedSegment, encode_segments

_USUAL_SLOPE, _LEAST_SLOPE, _STEEPEST_SLOPE = 1 / 5.5, 1 / 20, 1 / 3
"""The halvings of a segment's size for each step of the CRF."""
_FIRST_GUESS = 0.7
"""Our usual share of an ordinary encode's bits at the same CRF."""
_TOLERANCE = 0.03
_MOST_TRIES = 5


def ordinary_of_size(
    ladder: Ladder,
    segment: int,
    sizes: Sequence[int],
    threads: int = 1,
    keep: Callable[[int], set[int]] = lambda _: set(),
    on_frame: Callable[[], None] = lambda: None,
) -> EncodedSegment:
    """Encode one segment with no map, moving each rung's CRF until it has about these bytes.

    The other arguments are those of `encode_segments`. Only the first try reports its frames.
    """
    crfs = np.array([rung.crf for rung in ladder.rungs])
    halvings_left = np.full(len(crfs), -np.log2(_FIRST_GUESS))
    slopes = np.full(len(crfs), _USUAL_SLOPE)
    for attempt in range(_MOST_TRIES):
        earlier_crfs, earlier_halvings = crfs, halvings_left
        crfs = (crfs + halvings_left / slopes).clip(MIN_CRF, MAX_CRF)
        rungs = (replace(rung, crf=crf) for rung, crf in zip(ladder.rungs, crfs, strict=True))
        tried = replace(ladder, rungs=tuple(rungs))
        report = on_frame if attempt == 0 else lambda: None
        encoded = next(encode_segments(tried, {segment: None}, threads, keep, report))
        size_ratios = np.divide([len(fragment.media) for fragment in encoded.fragments], sizes)
        if np.abs(size_ratios - 1).max() < _TOLERANCE:
            break
        halvings_left = np.log2(size_ratios)
        if attempt > 0:
            # Two tries show this segment's own slope, which can be half the usual one.
            steps = crfs - earlier_crfs
            np.divide(earlier_halvings - halvings_left, steps, out=slopes, where=steps != 0)
            slopes = slopes.clip(_LEAST_SLOPE, _STEEPEST_SLOPE)
    return encoded
