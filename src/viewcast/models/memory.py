"""A fixed-size summary of a whole viewing so far: fading sums, so hours look like minutes."""

from collections.abc import Sequence

import numpy as np

from viewcast.sphere.directions import Directions, Floats, Ints
from viewcast.sphere.harmonics import ORDERS, harmonics, yaw_rad

DECAYS = np.array([0.95, 0.99, 0.998], np.float32)
"""Per step: memories of about 4, 20 and 100 seconds."""

COVERAGE = slice(0, 2 * len(ORDERS))
HABITS = slice(2 * len(ORDERS), None)
"""Height, its square, the net turn, and speed with its root."""
MEMORY_SHAPE = (len(DECAYS), 2 * len(ORDERS) + 5)

MOST_AT_ONCE = 64
_AGES = np.arange(MOST_AT_ONCE, dtype=np.float32)[::-1]
_FADES = DECAYS[:, None] ** _AGES[::-1, None, None]
_WEIGHTS = DECAYS[:, None] ** _AGES * (_AGES[::-1, None, None] > _AGES)
_FOLDING = np.concatenate([_FADES, _WEIGHTS], axis=-1)
"""By the count of new steps and the decay: the old memory's weight, then each step's."""
_BLOCK = 32
_LAGS = np.arange(_BLOCK)[:, None, None] - np.arange(_BLOCK)
_WITHIN_BLOCK = (DECAYS[:, None] ** _LAGS * (_LAGS >= 0)).astype(np.float32).reshape(-1, _BLOCK)
"""What a block's steps add to the memory after each of them, by each decay."""
_SUM_OF_THREE = np.ones(3, np.float32)


def impressions(directions: Directions, previous: Directions) -> Floats:
    """What each of (steps, 3) adds to the memory. A step after a gap is its own `previous`."""
    # NumPy starts twice as fast on arrays of one axis, and a lone forecast is mostly starts.
    x, y, z = directions[:, 0], directions[:, 1], directions[:, 2]
    move = directions - previous
    speed = np.sqrt((move * move).dot(_SUM_OF_THREE))
    turn = x * previous[:, 1] - y * previous[:, 0]
    habits = np.array([z, z * z, turn, speed, np.sqrt(speed)], np.float32)
    return np.concatenate([harmonics(yaw_rad(directions)).view(np.float32), habits.T], 1)


def remember(memory: Floats, added: Floats, counts: Sequence[int]) -> Floats:
    """Fold the last `counts` (n,) of (n, steps, features) impressions into the memories."""
    folding = _FOLDING.take(counts, 0)
    folded: Floats = memory * folding[..., :1] + folding[..., -added.shape[1] :] @ added
    return folded


def memories(added: Floats, at: Ints) -> Floats:
    """The memory after the steps `at` of one viewing's (steps, features) impressions."""
    blocks = np.zeros((-(-len(added) // _BLOCK), _BLOCK, added.shape[1]), np.float32)
    blocks.reshape(-1, added.shape[1])[: len(added)] = added
    within = (_WITHIN_BLOCK @ blocks).reshape(len(blocks), _BLOCK, *MEMORY_SHAPE)
    # Each block starts from all the blocks before it, gathered in rounds that double their reach.
    carried = np.zeros((len(blocks), *MEMORY_SHAPE), np.float32)
    carried[1:] = within[:-1, -1]
    reach, fade = 1, _FADES[_BLOCK]
    while reach < len(blocks) - 1:
        carried[reach:] += fade * carried[:-reach]
        reach, fade = 2 * reach, fade * fade
    block, step = np.divmod(at, _BLOCK)
    after: Floats = within[block, step] + _FADES[step + 1] * carried[block]
    return after
