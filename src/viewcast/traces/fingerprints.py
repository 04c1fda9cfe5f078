"""Short hashes that recognise a viewing again without its ids, and reveal nothing of its path.

All are one hash, of some of a viewing's rounded poses. They differ in which poses they take:

- The **opening** survives a cut at the end. Runs store it, and refuse to be scored on it.
- The **whole** viewing tells an audience that it holds exactly this, and can subtract it.
- **Excerpts** tell an audience that it holds another cut, which it cannot subtract.

Stored runs, audiences and maps hold these values, so they must never change.
"""

from dataclasses import replace
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray

from viewcast.sphere.directions import Ints
from viewcast.traces.viewing import Viewing

_OPENING_MOVES = 12
_PASSAGE_STEPS = 8
_LEVELS = 61
"""For each unit of a coordinate: coarse enough to survive a change of file format."""
_PASSAGE_LEVELS = 1021
"""Passages are short, so they need finer poses to tell viewers apart."""


def _hash(poses: Ints) -> int:
    return int.from_bytes(blake2b(poses.tobytes(), digest_size=8).digest(), "little", signed=True)


def _poses(viewing: Viewing, levels: int = _LEVELS) -> Ints:
    poses = np.empty((len(viewing.steps), 4), "<i4")
    poses[:, 0], poses[:, 1:] = viewing.steps, np.rint(viewing.directions * levels)
    return poses


def _moved(poses: Ints) -> NDArray[np.bool_]:
    """Whether each pose after the first differs from the one before it."""
    changed = poses[1:] != poses[:-1]
    return np.asarray(changed[:, 1] | changed[:, 2] | changed[:, 3])


def whole_fingerprint(viewing: Viewing) -> int:
    """The same only for the same samples."""
    return _hash(_poses(viewing))


def opening_fingerprint(viewing: Viewing) -> int | None:
    """The same for a viewing and for a copy cut short. None if it barely moves."""
    poses = _poses(viewing)
    moves = np.flatnonzero(_moved(poses))[:_OPENING_MOVES] + 1
    return _hash(poses[moves]) if len(moves) == _OPENING_MOVES else None


def opening_fingerprints(viewing: Viewing) -> set[int]:
    """Of the head and of the gaze, since either gives the other away."""
    tracks = [viewing]
    if viewing.gaze is not None:
        tracks.append(
            replace(viewing, directions=viewing.gaze).cut(np.isfinite(viewing.gaze[:, 0]))
        )
    return {mark for track in tracks if (mark := opening_fingerprint(track)) is not None}


def excerpt_fingerprints(viewing: Viewing) -> set[int]:
    """Some of these are shared with any excerpt in which the head moves for 3 s."""
    poses = _poses(viewing, _PASSAGE_LEVELS)
    starts = np.flatnonzero(viewing.steps[: 1 - _PASSAGE_STEPS] % _PASSAGE_STEPS == 0)
    passages = starts[:, None] + np.arange(_PASSAGE_STEPS)
    moving = _moved(poses)[passages[:, :-1]].sum(axis=1) > _PASSAGE_STEPS / 2
    return set(map(_hash, poses.take(passages[moving], axis=0))) | opening_fingerprints(viewing)
