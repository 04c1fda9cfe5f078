"""An ordinary encode of a given size, to set beside ours at equal bits."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from viewcast.encoding.ladder import MAX_CRF, MIN_CRF, Ladder
from viewcast.encoding.segments import EncodedSegment, encode_segments

_CRF_PER_DOUBLING = 5.5
_FIRST_GUESS = 0.7
"""Our usual share of an ordinary encode's bits at the same CRF."""
_TOLERANCE = 0.03
_MOST_TRIES = 3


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
    wanted_shares = np.full(len(crfs), _FIRST_GUESS)
    for attempt in range(_MOST_TRIES):
        crfs = (crfs - _CRF_PER_DOUBLING * np.log2(wanted_shares)).clip(MIN_CRF, MAX_CRF)
        rungs = (replace(rung, crf=crf) for rung, crf in zip(ladder.rungs, crfs, strict=True))
        tried = replace(ladder, rungs=tuple(rungs))
        report = on_frame if attempt == 0 else lambda: None
        encoded = next(encode_segments(tried, {segment: None}, threads, keep, report))
        wanted_shares = np.divide(sizes, [len(fragment.media) for fragment in encoded.fragments])
        if np.abs(wanted_shares - 1).max() < _TOLERANCE:
            break
    return encoded
