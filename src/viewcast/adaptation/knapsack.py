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
# Together they make the 1%.
_TOLERANCE, _ROUNDING = 0.009, 0.001
_UP_AND_DOWN = np.array([[1.0], [-1.0]])


class _Gaps(NamedTuple):
    """The cases whose answers are not yet known to be near enough to the best."""

    cost: Floats
    gain: Floats
    nearest: Floats
    """(n, tiles): the least that a tile's moves waste for each bit."""
    room: Floats
    price: Floats
    slack: Floats
    """The most that an answer may waste, and still be worth finding."""
    worth: Floats


def refine(rungs: Ints, values: Floats, bits: Floats, budget: Floats, price: Floats) -> Ints:
    """`values` and `bits` are (n, tiles, rungs); `rungs` and `price` come from `climb`."""
    cases = np.arange(len(rungs))[:, None]
    held = (cases, np.arange(rungs.shape[1]), rungs)
    held_bits, held_values = bits[held], values[held]
    room = np.minimum(budget, 1e18) - held_bits.sum(axis=1)
    cost, gain = bits - held_bits[..., None], values - held_values[..., None]

    distance = np.abs(gain / (cost + 1e-9) - price[:, None, None])
    distance[cost * gain <= 0] = np.inf
    nearest = np.minimum.reduce(list(distance.T)).T
    core = nearest.argsort(axis=1)[:, :_CORE_TILES]
    allowed = cost[cases, core, None] * _UP_AND_DOWN > 0
    moves = np.where(allowed, distance[cases, core, None], np.inf).argmin(axis=-1)
    chosen = (cases[..., None], core[..., None], moves)
    plans, choices = _combinations(core.shape[1])
    gained = gain[chosen].reshape(len(rungs), -1) @ plans
    gained *= cost[chosen].reshape(len(rungs), -1) @ plans <= room[:, None]
    best = gained.argmax(axis=1)
    options = np.concatenate([rungs[cases, core][..., None], moves], axis=-1)
    refined = rungs.copy()
    refined[cases, core] = options[cases, np.arange(core.shape[1]), choices[best]]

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
