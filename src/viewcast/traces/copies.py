"""Finds a viewing again under another id, even if it was cut or saved with fewer decimals.

This needs both paths at hand. Where only a hash of one may be stored, see `fingerprints`.
"""

from collections.abc import Iterator, Sequence, Set
from typing import TYPE_CHECKING

import numpy as np

from viewcast.sphere.directions import Ints
from viewcast.traces.fingerprints import opening_fingerprint
from viewcast.traces.viewing import Viewing

if TYPE_CHECKING:
    from viewcast.traces.table import Traces

_SAME_DIRECTION = 0.015
"""In each coordinate. Rounding to whole degrees stays within it."""
_FEWEST_SHARED_STEPS = 15
_FEWEST_MARKS = 4
_LEAST_SHARE = 0.25
"""Of their passages, for two viewings to be compared; of their steps, for one to be a copy."""
_LEAST_MOVE = 0.05
"""Still heads may agree by chance, though not to the last digit."""
_EXACT = 1e-4
_CELLS_PER_UNIT = 10
_CELL_DIGITS = (2 * _CELLS_PER_UNIT + 1) ** np.arange(4)
_PASSAGE = np.array([0, 3, 6])


def most_sharing(viewings: int) -> int:
    """A passage that more viewings share is the player's own pan, and marks none of them."""
    return max(3, viewings // 20)


class CopyFinder:
    """Copies share most of their coarse passages, so only a few viewings are compared whole."""

    def __init__(self, viewings: Sequence[Viewing]) -> None:
        self._viewings = viewings
        marks = [_passages(viewing) for viewing in viewings]
        self._counts = np.array([len(own) for own in marks], np.intp)
        joined = np.concatenate([np.zeros(0, np.int64), *marks])
        order = joined.argsort()
        self._marks, self._owners = joined[order], np.arange(len(marks)).repeat(self._counts)[order]

    def copies_of(self, viewing: Viewing) -> list[int]:
        """The places of the viewings that follow this one's path wherever both have one."""
        marks = _passages(viewing)
        starts = self._marks.searchsorted(marks)
        counts = self._marks.searchsorted(marks, "right") - starts
        own = counts <= most_sharing(len(self._viewings))
        starts, counts = starts[own], counts[own]
        # The places from each start up to its count, all joined.
        within_run = np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts)
        hits = starts.repeat(counts) + within_run
        rows, shared = np.unique(self._owners[hits], return_counts=True)
        likely = rows[shared >= _LEAST_SHARE * np.minimum(self._counts[rows], len(counts))]
        return [row for row in likely.tolist() if _same_path(viewing, self._viewings[row])]


def training_copies(
    traces: "Traces", training: Set[str], held_out: Set[str]
) -> Iterator[tuple[Viewing, Viewing]]:
    """Each viewing of the `training` viewers that repeats a `held_out` viewer's, with that one."""
    for video in traces.videos:
        viewings = traces.viewings(video)
        originals = [viewing for viewing in viewings if viewing.viewer in held_out]
        finder = CopyFinder(originals)
        for viewing in (viewing for viewing in viewings if viewing.viewer in training):
            alike = (originals[row] for row in finder.copies_of(viewing))
            if original := next((v for v in alike if _share_much(viewing, v)), None):
                yield viewing, original


def _passages(viewing: Viewing) -> Ints:
    """A number for each 1.2 s in which the head moves: its step, and three cells on its way."""
    steps, span = viewing.steps, _PASSAGE[-1]
    starts = np.flatnonzero((steps[:-span] % 2 == 0) & (steps[span:] == steps[:-span] + span))
    cells = np.rint(viewing.directions * _CELLS_PER_UNIT).astype(np.int64) @ _CELL_DIGITS[:3]
    crossed = np.column_stack([cells[starts[:, None] + _PASSAGE], steps[starts]])
    marks: Ints = crossed[crossed[:, 0] != crossed[:, 2]] @ _CELL_DIGITS[3] ** np.arange(4)
    if len(marks) < _FEWEST_MARKS and (opening := opening_fingerprint(viewing)) is not None:
        # A head that only trembles crosses few cells, but an exact copy trembles alike.
        return np.append(marks, opening)
    return marks


def _shared(a: Viewing, b: Viewing) -> tuple[Ints, Ints]:
    return np.intersect1d(a.steps, b.steps, assume_unique=True, return_indices=True)[1:]


def _same_path(a: Viewing, b: Viewing) -> bool:
    in_a, in_b = _shared(a, b)
    if len(path := a.directions[in_a]) < _FEWEST_SHARED_STEPS:
        return False
    moves = np.ptp(path, axis=0).max() >= _LEAST_MOVE
    return bool(np.abs(path - b.directions[in_b]).max() <= (_SAME_DIRECTION if moves else _EXACT))


def _share_much(a: Viewing, b: Viewing) -> bool:
    """A player may pan for everyone until they take over, and one viewer may leave before then."""
    return len(_shared(a, b)[0]) >= _LEAST_SHARE * max(len(a.steps), len(b.steps))
