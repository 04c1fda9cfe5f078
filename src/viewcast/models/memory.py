"""A fixed-size summary of a whole viewing so far: fading sums, so hours look like minutes.

It is the `state` of the forecast's graph. Each step of 0.2 s adds 23 numbers to three memories.
"""

from functools import cache

import numpy as np

from viewcast.onnx_graphs import GraphBuilder, Session, Value, concat
from viewcast.sphere.directions import Floats, Ints
from viewcast.sphere.graph_directions import (
    DIRECTION_WAVES,
    direction_from_waves,
    direction_phases,
    harmonic_phases,
)
from viewcast.sphere.harmonics import ORDERS

DECAYS = np.array([0.95, 0.99, 0.998], np.float32)
"""Per step: memories of about 4, 20 and 100 seconds."""

YAW_NUMBERS = 2 * len(ORDERS)
"""The harmonics of the yaw. The first is 1 at every step, so its sum counts the steps."""
HABITS = ("height", "height squared", "turn to the right", "speed", "root of speed")
MEMORY_SHAPE = (len(DECAYS), YAW_NUMBERS + len(HABITS))

_WAVE_COUNTS = (YAW_NUMBERS, 2 * DIRECTION_WAVES, 4, 1)
"""Of the parts of `_phases`."""
_BLOCK_STEPS = 32
_LAGS = np.arange(_BLOCK_STEPS)[:, None, None] - np.arange(_BLOCK_STEPS)
_WITHIN_BLOCK = (DECAYS[:, None] ** _LAGS * (_LAGS >= 0)).astype(np.float32)
"""(step, decay, earlier step): what a block's steps add to the memory after each of them."""
_FADES = DECAYS[:, None] ** np.arange(_BLOCK_STEPS + 1, dtype=np.float32)[:, None, None]
"""(steps, decay, 1): what is left of a memory after so many steps."""


def step_numbers(poses: Value) -> Value:
    """(n, k, 23): what steps add, from (n, k, 4) yaws and pitches, then those a step earlier."""
    waves = poses.linear(_phases, 2, 2).op("Cos")
    of_pose, move = waves.linear(_from_waves, sum(_WAVE_COUNTS)).split(MEMORY_SHAPE[1] - 2, 3)
    speed = move.length()
    return concat([of_pose, speed, speed.sqrt()], axis=2)


def _phases(poses: Floats) -> Floats:
    """Of the waves of which all but the speed are sums, from a pose and the one before it."""
    (yaw, pitch), (earlier_yaw, earlier_pitch) = poses
    # The turn is sin(yaw - earlier yaw) × cos(pitch) × cos(earlier pitch).
    turn = [
        yaw - earlier_yaw - 90 + a + b
        for a in (pitch, -pitch)
        for b in (earlier_pitch, -earlier_pitch)
    ]
    return np.concatenate(
        [harmonic_phases(yaw), direction_phases(poses).ravel(), np.radians([*turn, 2 * pitch])]
    )


def _from_waves(waves: Floats) -> Floats:
    """The harmonics, the height, its square and the turn; and then the move as a vector."""
    harmonics, of_directions, of_turn, of_twice_pitch = np.split(
        waves, np.cumsum(_WAVE_COUNTS[:-1])
    )
    direction, earlier = direction_from_waves(of_directions.reshape(2, -1))
    # The first harmonic is 1, and stands in for a constant, which would take a node of its own.
    height_squared = (harmonics[0] - of_twice_pitch[0]) / 2
    return np.array(
        [*harmonics, direction[2], height_squared, of_turn.mean(), *(direction - earlier)]
    )


def remember(graph: GraphBuilder) -> Value:
    """Add the inputs `state`, `new_poses` and `new_mask` and the output `new_state` to a graph.

    Returns:
        The new state: the memories, with the new poses taken in.
    """
    state = graph.input("state", "n", *MEMORY_SHAPE)
    poses = graph.input("new_poses", "n", "k", 4)
    mask = graph.input("new_mask", "n", "k", 1).transpose(0, 2, 1)
    log_decays = graph.constant(np.log(DECAYS.astype(float))[:, None])
    weights = (log_decays * mask.sum_of_later(axis=2)).op("Exp") * mask
    left_of_state = (log_decays * mask.sum(axis=2)).op("Exp")
    new_state = state * left_of_state + weights @ step_numbers(poses)
    graph.output("new_state", new_state, "n", *MEMORY_SHAPE)
    return new_state


@cache
def memory_session() -> Session:
    """`remember` alone, for a tracker that is given poses and asked for no forecast."""
    graph = GraphBuilder()
    remember(graph)
    return Session(graph.model())


def recorded_memories(poses: Floats, at: Ints) -> Floats:
    """The memory after each of the steps `at`, of one viewing's (steps, 4) poses."""
    return fading_sums(_step_session()({"poses": poses[None]})["numbers"][0], at)


def fading_sums(added: Floats, at: Ints) -> Floats:
    """What `remember` would hold after each of the steps `at`, but in one pass over them all."""
    blocks = np.zeros((-(-len(added) // _BLOCK_STEPS), _BLOCK_STEPS, added.shape[1]), np.float32)
    blocks.reshape(-1, added.shape[1])[: len(added)] = added
    within = _WITHIN_BLOCK.reshape(-1, _BLOCK_STEPS) @ blocks
    within = within.reshape(len(blocks), _BLOCK_STEPS, *MEMORY_SHAPE)
    # Each block starts from all the blocks before it, gathered in rounds that double their reach.
    carried = np.zeros((len(blocks), *MEMORY_SHAPE), np.float32)
    carried[1:] = within[:-1, -1]
    reach, fade = 1, _FADES[_BLOCK_STEPS]
    while reach < len(blocks) - 1:
        carried[reach:] += fade * carried[:-reach]
        reach, fade = 2 * reach, fade * fade
    block, step = np.divmod(at, _BLOCK_STEPS)
    after: Floats = within[block, step] + _FADES[step + 1] * carried[block]
    return after


@cache
def _step_session() -> Session:
    graph = GraphBuilder()
    return Session(graph.model(numbers=step_numbers(graph.input("poses", "n", "k", 4))))
