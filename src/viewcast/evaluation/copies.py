"""Finds held-out viewings that a table also holds under a training viewer's id."""

from collections import defaultdict
from collections.abc import Iterator, Set

import numpy as np

from viewcast.traces.fingerprints import opening_fingerprint
from viewcast.traces.table import Traces, Viewing

_SAME_DIRECTION = 0.01


def training_copies(
    traces: Traces, training: Set[str], held_out: Set[str]
) -> Iterator[tuple[Viewing, Viewing]]:
    """Each viewing of the `training` viewers that repeats a `held_out` viewer's, with that one."""
    for video in traces.videos:
        by_opening = defaultdict(list)
        for viewing in traces.viewings(video):
            by_opening[opening_fingerprint(viewing)].append(viewing)
        by_opening.pop(None, None)
        for alike in by_opening.values():
            originals = [viewing for viewing in alike if viewing.viewer in held_out]
            for viewing in (viewing for viewing in alike if viewing.viewer in training):
                if original := next((v for v in originals if _same_path(viewing, v)), None):
                    yield viewing, original


def _same_path(a: Viewing, b: Viewing) -> bool:
    """An equal opening is not enough: a player may pan for everyone until they take over."""
    _, in_a, in_b = np.intersect1d(a.steps, b.steps, assume_unique=True, return_indices=True)
    return 4 * len(in_a) >= max(len(a.steps), len(b.steps)) and np.allclose(
        a.directions[in_a], b.directions[in_b], atol=_SAME_DIRECTION
    )
