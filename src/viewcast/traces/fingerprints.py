"""Short hashes that recognise a viewing again without its ids, and reveal nothing of its path."""

from dataclasses import replace
from hashlib import blake2b

import numpy as np

from viewcast.traces.viewing import Viewing

_OPENING_POSES = 12
_PASSAGE_STEPS = 8


def _digests(passages: np.ndarray) -> list[int]:
    hashes = b"".join([blake2b(poses.tobytes(), digest_size=8).digest() for poses in passages])
    numbers: list[int] = np.frombuffer(hashes, "<i8").tolist()
    return numbers


def _digest(poses: np.ndarray) -> int:
    return _digests(poses[None])[0]


def _poses(viewing: Viewing, levels: int = 61) -> np.ndarray:
    # Coarse enough to survive a change of file format, and fine enough to tell viewers apart.
    poses = np.empty((len(viewing.steps), 4), "<i4")
    poses[:, 0], poses[:, 1:] = viewing.steps, np.rint(viewing.directions * levels)
    return poses


def _moved(poses: np.ndarray) -> np.ndarray:
    """Whether each pose after the first differs from the one before it."""
    changed = poses[1:] != poses[:-1]
    return np.asarray(changed[:, 1] | changed[:, 2] | changed[:, 3])


def whole_fingerprint(viewing: Viewing) -> int:
    return _digest(_poses(viewing))


def opening_fingerprint(viewing: Viewing) -> int | None:
    """The same for a viewing and for a copy cut short. None if it barely moves."""
    poses = _poses(viewing)
    moves = np.flatnonzero(_moved(poses))[:_OPENING_POSES] + 1
    return _digest(poses[moves]) if len(moves) == _OPENING_POSES else None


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
    # Passages are short, so they are told apart by finer poses than an opening is.
    poses = _poses(viewing, levels=1021)
    starts = np.flatnonzero(viewing.steps[: 1 - _PASSAGE_STEPS] % _PASSAGE_STEPS == 0)
    passages = starts[:, None] + np.arange(_PASSAGE_STEPS)
    moving = _moved(poses)[passages[:, :-1]].sum(axis=1) > _PASSAGE_STEPS / 2
    return set(_digests(poses.take(passages[moving], axis=0))) | opening_fingerprints(viewing)
