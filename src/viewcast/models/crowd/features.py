"""What `crowd` reads: the audience and the viewer's past, on a ring of yaws around the viewer."""

from itertools import pairwise

import numpy as np

from viewcast.audience.sums import COUNT, PITCH, PITCH_SQUARED
from viewcast.models.memory import COVERAGE, DECAYS, HABITS
from viewcast.models.observations import Observations
from viewcast.sphere.directions import Directions, Floats
from viewcast.sphere.harmonics import ORDERS, turned_ring
from viewcast.traces.clock import HISTORY_STEPS

RING = 24

# Windows are (after, until], in steps from the present.
_EDGES = (-300, -50, -15, -5, 0, 5, 10, 15, 20, 25, 35, 75, 300)
REACH_STEPS = _EDGES[-1]
"""How far from the present the audience is read, either way."""
_DENSITIES = [(after, until, COUNT) for after, until in pairwise(_EDGES)]
_PITCH_WINDOWS = ((-10, 0), (0, 10), (10, 25), (-300, 300))
_MEANS = [(*window, PITCH) for window in _PITCH_WINDOWS]
_MEANS += [(*window, PITCH_SQUARED) for window in _PITCH_WINDOWS]
_SUMS = np.array(_DENSITIES + [(*window, COUNT) for window in _PITCH_WINDOWS] + _MEANS)
_ENDS, _CHANNELS = _SUMS[:, :2].T.ravel(), np.tile(_SUMS[:, 2], 2)
_FRONT, _AUDIENCE = len(DECAYS), slice(len(DECAYS) + 1, None)
"""The rows of the sums, after the viewer's own memories."""
_LOGS = _AUDIENCE.start + len(_DENSITIES)
_COUNTS = slice(_LOGS, -len(_MEANS))
_HABIT_SCALE = np.array([3, 5, 15, 8, 4], np.float32)
_HALF_SIZES = np.array([1, 8], np.float32)

# A full memory weighs as much as ten viewers, so that one prior suits it and the audience.
_SCALES = np.r_[10 * (1 - DECAYS), 1, 1 / (_SUMS[:, 1] - _SUMS[:, 0])].astype(np.float32)[:, None]
_SCALES[-len(_MEANS) :] *= 6
_SCALES = _SCALES.repeat(2 * len(ORDERS), axis=1)
# Imagined viewers, spread evenly, shrink a thin audience towards knowing nothing.
# Every feature then levels off, so a million viewers look like a smoother fifty.
_PRIOR = np.zeros_like(_SCALES)
_PRIOR[:_LOGS, 0], _PRIOR[_COUNTS, 0] = 0.5, 2
_DIVISORS = np.tile(np.arange(len(_SCALES))[_COUNTS], 2)
# With no audience, imagined viewers lean to the front, where most videos put their action.
_LEANING = np.zeros(2 * len(ORDERS), np.float32)
_LEANING[[0, 2]] = 8, 4
_GAZE_STEPS = 4
_KNOWN = (np.arange(HISTORY_STEPS + 1, dtype=np.float32) / HISTORY_STEPS)[:, None]
# As arrays, since NumPy converts a plain number on every call.
_FLOOR, _ONE, _TWO, _MOVE_GAIN = (np.array(number, np.float32) for number in (0.03, 1, 2, 20))

RING_CHANNELS = _LOGS + len(_MEANS)
_MOTION_FEATURES = 3 * (2 * HISTORY_STEPS - 1) + 1 + 2 * _GAZE_STEPS
OWN_FEATURES = _MOTION_FEATURES + len(DECAYS) * len(_HABIT_SCALE) + 2 * _LOGS
VIEWERS_NOW = OWN_FEATURES - 2 * (len(_DENSITIES) - _EDGES.index(-5)) + 1
"""Where `own` holds viewers / (viewers + 8), of those who watched the last second."""


def crowd_inputs(observations: Observations, history: Directions) -> dict[str, Floats]:
    """`ring` (n, channels, 24) and `own` (n, features). `history` is in the viewer's frame."""
    count = len(observations)
    sums = np.zeros((count, *_SCALES.shape), np.float32)
    sums[:, : len(DECAYS)] = observations.memory[..., COVERAGE]
    for scene, rows, steps in observations.media_steps(_ENDS):
        if scene.audience is not None and scene.audience.viewers:
            totals = scene.audience.totals_until(steps, _CHANNELS)
            sums[rows, _AUDIENCE] = totals[:, len(_SUMS) :] - totals[:, : len(_SUMS)]
        else:
            sums[rows, _FRONT] = _LEANING
    sums *= _SCALES
    viewers = sums[:, :_LOGS, :1].copy()
    sums += _PRIOR
    values = sums @ turned_ring(observations.heading_rad, RING)
    # Only rounding, or a forged state, makes a count negative.
    densities = np.log(np.abs(values[:, :_LOGS]) / sums[:, :_LOGS, :1] + _FLOOR)
    means = values[:, -len(_MEANS) :] / np.maximum(values.take(_DIVISORS, 1), _ONE)

    memory, flat = observations.memory, history.reshape(count, -1)
    habits = memory[..., HABITS] / (memory[..., :1] + _TWO) * _HABIT_SCALE
    own = [
        flat,
        np.arcsinh((flat[:, 3:] - flat[:, :-3]) * _MOVE_GAIN),
        _KNOWN.take(observations.known, 0),
        _glances(observations),
        habits.reshape(count, -1),
        (viewers / (viewers + _HALF_SIZES)).reshape(count, -1),
    ]
    return {"ring": np.concatenate([densities, means], 1), "own": np.concatenate(own, 1)}


def _glances(observations: Observations) -> Floats:
    """How far the eyes lead the head, sideways and upward. Zeros unless the present has gaze."""
    if observations.gaze is None:
        return np.zeros((len(observations), 2 * _GAZE_STEPS), np.float32)
    lead = np.nan_to_num(
        observations.gaze[:, -_GAZE_STEPS:] - observations.history[:, -_GAZE_STEPS:]
    )
    lead *= 3 * lead[:, -1:].any(axis=-1, keepdims=True)
    turned: Floats = lead @ observations.to_video_frame.mT[..., 1:]
    return turned.reshape(len(turned), -1)
