"""Brings a greedy answer to the multiple-choice knapsack within 1% of the best.

The greedy answer, plus its unspent bits at the price where it stopped, bounds the optimum. Every
combination of moves on the few tiles nearest to that price usually comes close to the bound. Where
it does not, as with a few large tiles, a pruned dynamic programme settles the matter.
"""

from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from viewcast.sphere.directions import Floats, Ints

_CORE_TILES = 6
"""Each may stay, go up or go down, which makes 729 combinations to try at once."""
# The gap that may be left to the bound, and what rounding may lose. Together they make the 1%.
_TOLERANCE, _ROUNDING = 0.009, 0.001
_ENDLESS_BITS = 1e18
"""Stands for an infinite budget, which could not be multiplied by a price of 0."""
_UP_AND_DOWN = np.array([[1.0], [-1.0]])


class _Gaps(NamedTuple):
    """The cases whose answers are not yet known to be near enough to the best."""

    cost: Floats
    """(n, tiles, rungs): the extra bits of moving a tile from its greedy rung to another."""
    gain: Floats
    """The same shape: the value that the move adds."""
    nearest: Floats
    """(n, tiles): the least that a tile's moves waste for each bit."""
    room: Floats
    """(n,): the bits that the greedy answer left unspent."""
    price: Floats
    """(n,): the value a bit of the first step that it did not take."""
    slack: Floats
    """The most that an answer may waste, and still be worth finding."""
    worth: Floats
    """(n,): the value of the best answer so far."""


def refine(rungs: Ints, values: Floats, bits: Floats, budget: Floats, price: Floats) -> Ints:
    """Improve n greedy answers.

    Args:
        rungs: (n, tiles), from `climb`.
        values: (n, tiles, rungs): what each rung is worth.
        bits: (n, tiles, rungs): what each rung costs.
        budget: (n,) bits.
        price: (n,), from `climb`.

    Returns:
        (n, tiles) rungs that fit the budget.
    """
    cases = np.arange(len(rungs))[:, None]
    held = (cases, np.arange(rungs.shape[1]), rungs)
    held_bits, held_values = bits[held], values[held]
    room = np.minimum(budget, _ENDLESS_BITS) - held_bits.sum(axis=1)
    cost, gain = bits - held_bits[..., None], values - held_values[..., None]

    # The core is the tiles with a move whose value a bit is nearest to the price.
    distance = np.abs(gain / (cost + 1e-9) - price[:, None, None])
    distance[cost * gain <= 0] = np.inf
    nearest = np.minimum.reduce(list(distance.T)).T  # Faster than `min` along so short an axis.
    core = nearest.argsort(axis=1)[:, :_CORE_TILES]

    # Try every combination of each core tile's nearest move up and nearest move down.
    allowed = cost[cases, core, None] * _UP_AND_DOWN > 0
    moves = np.where(allowed, distance[cases, core, None], np.inf).argmin(axis=-1)
    chosen = (cases[..., None], core[..., None], moves)
    makes_move, choices = _combinations(core.shape[1])
    fits = cost[chosen].reshape(len(rungs), -1) @ makes_move <= room[:, None]
    gained = gain[chosen].reshape(len(rungs), -1) @ makes_move
    gained *= fits
    best = gained.argmax(axis=1)
    options = np.concatenate([rungs[cases, core][..., None], moves], axis=-1)
    refined = rungs.copy()
    refined[cases, core] = options[cases, np.arange(core.shape[1]), choices[best]]

    # No answer gains more than the unspent bits at the price. Search where that leaves room.
    found = gained[cases[:, 0], best]
    worth = held_values.sum(axis=1) + found
    slack = price * room - found - _TOLERANCE * worth
    if len(hard := np.flatnonzero(slack > 0)):
        gaps = _Gaps(*(part[hard] for part in (cost, gain, nearest, room, price, slack, worth)))
        searched, gained = _search(rungs[hard], gaps)
        better = gained > found[hard]
        refined[hard[better]] = searched[better]
    return refined


def _search(rungs: Ints, gaps: _Gaps) -> tuple[Ints, Floats]:
    """Each case's best rungs and their gain, which is 0 if none waste less than its slack.

    The cases take their next tile together, so many cost few more calls than one.
    """
    cost, gain, nearest, room, price, slack, worth = gaps
    # No move gains more than its bits' price, and what it wastes comes off the bound.
    waste = price[:, None, None] * cost - gain
    useful = ((waste < slack[:, None, None]) & ((cost < 0) | (gain > 0))).any(axis=2)
    counts, cases = useful.sum(axis=1), np.arange(len(rungs))
    nearest = np.where(useful, nearest, np.inf)
    tiles = nearest.argsort(axis=1)[:, : counts.max()].T
    # Each bit that is still to be spent or saved after a tile will waste at least this much.
    rates = np.minimum(np.vstack([nearest[cases, tiles[1:]], price]), price) / slack
    width = np.maximum(_ROUNDING * worth, 1e-12) / np.maximum(counts, 1)

    # A state is its case, bits over the budget, gain in widths, and waste as a share of the slack.
    moves = np.array([0 * cost, cost, gain / width[:, None, None], waste / slack[:, None, None]])
    states = np.array([cases, -room, 0 * room, 0 * room])
    owners, parents = cases, []
    for move, rate in zip(moves[:, cases, tiles].transpose(1, 0, 3, 2), rates, strict=False):
        grown = move.take(owners, axis=2) + states[:, None]
        kept = np.flatnonzero(grown[3] + rate.take(owners) * np.abs(grown[1]) < 1)
        grown = grown.reshape(4, -1)
        kept = kept[_frontier(grown.take(kept, axis=1))]
        parents.append((kept, len(owners)))
        states = grown.take(kept, axis=1)
        owners = states[0].astype(np.intp)
        if not len(kept):
            break

    # Each case's last state within the budget is its best. Follow that back through the tiles.
    fitting = np.flatnonzero(states[1] <= 0)
    state = fitting[np.diff(owners[fitting], append=-1) != 0]
    solved, searched, gained = owners[state], rungs.copy(), np.zeros(len(rungs))
    gained[solved] = states[2, state] * width[solved]
    for tile, (kept, count) in reversed(list(zip(tiles, parents, strict=False))):
        searched[solved, tile[solved]], state = np.divmod(kept[state], count)
    return searched, gained


def _frontier(states: Floats) -> Ints:
    """By case and then by bits, the states that gain a whole width more than any cheaper one."""
    # Complex numbers compare by their real parts first, so with the case there, cases never mix.
    keys = np.empty(states.shape[1], complex)
    keys.real, keys.imag = states[0], states[1]
    order = keys.argsort(kind="stable")
    keys.real, keys.imag = states[0].take(order), np.floor(states[2].take(order))
    best = np.maximum.accumulate(keys)
    improves = np.ones(len(order), bool)
    improves[1:] = best[1:] != best[:-1]
    return order[improves]


@cache
def _combinations(tiles: int) -> tuple[Floats, Ints]:
    """Every way for each tile to stay, go up or go down: as (2·tiles, ways) and (ways, tiles)."""
    choices = np.array(list(product(range(3), repeat=tiles)))
    made = np.eye(3)[choices, 1:].reshape(len(choices), -1)
    return np.ascontiguousarray(made.T), choices
