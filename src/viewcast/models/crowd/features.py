"""What `crowd` reads, in named blocks. Training, Python and players all run this one definition.

The network has two inputs. `own` is a row of numbers on the viewer. `ring` says, for each of 24
yaws, who looked there and how high. Both are in the viewer's frame, which is turned so that the
present yaw is 0. A step is 0.2 s, and directions are unit vectors (x front, y left, z up).

A *source* is one opinion on which yaws draw the eye. There are 16: the viewer's three fading
memories, a lean to the video's front for when there is no audience, and the audience in twelve
windows from a minute before the present to a minute after it. Version 1 holds, in this order:

    own   directions  15 × 3  the head's direction at each step of the last 3 s
          moves       14 × 3  the differences between those
          known       1       the share of those steps that is real
          glances     4 × 2   the eyes' lead on the head in y and z, or 0 without gaze
          habits      3 × 5   each memory's mean of each of `memory.HABITS`
          sizes       16 × 2  how many viewers each source stands for, squeezed into 0..1
    ring  densities   16      how much each source looked at the yaw
          pitches     2 × 4   the audience's mean pitch there, and its mean square, in four windows

The functions here compute nothing when called. They write ONNX nodes, through `onnx_graphs.Value`.

Stored weights name only the number of the version that they were trained on. So a version never
changes, and neither do the functions and constants that it uses. To add an input:

1. Write a function from a `ViewerValues` to its (n, size) values, or (n, size, 24) for the ring.
   `_moves` is one to copy. Data that `ViewerValues` lacks also needs a port in `models.graph`.
2. Add a version above `NEWEST_VERSION`, with the new block after the earlier ones:

       block = FeatureBlock("accelerations", 3 * (HISTORY_STEPS - 2), _accelerations)
       VERSIONS[2] = VERSIONS[1]._replace(own=(*VERSIONS[1].own, block))

3. Train from random weights: `viewcast train crowd TRACES --preset base -o RUN`. The preset takes
   the newest version, and earlier runs go on reading their own. Without `--preset`, the bundled
   weights are fine-tuned on their own version, and the new input goes unread.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from viewcast.audience.sums import COUNT, PITCH, PITCH_SQUARED
from viewcast.errors import ViewcastError
from viewcast.models.crowd.audience_slice import CHANNELS, EDGES
from viewcast.models.memory import DECAYS, HABITS, MEMORY_SHAPE, YAW_NUMBERS
from viewcast.onnx_graphs import Value, concat
from viewcast.sphere.directions import Floats
from viewcast.sphere.graph_directions import (
    DIRECTION_WAVES,
    direction_from_waves,
    direction_phases,
    harmonic_phases,
    on_ring,
)
from viewcast.traces.clock import HISTORY_STEPS

RING_POINTS = 24
"""The ring's yaws are 15° apart. The first is the present yaw, and the rest go to the right."""
GAZE_STEPS = 4

# A window of the audience runs from after one step up to and with another. The present is 0.
# Its ends must be among `EDGES`, as it is made of the slice's whole spans.
_DENSITY_WINDOWS = list(pairwise((-300, -50, -15, -5, 0, 5, 10, 15, 20, 25, 35, 75, 300)))
_PITCH_WINDOWS = [(-10, 0), (0, 10), (10, 25), (-300, 300)]
_SOURCES = [*(f"memory {number}" for number in range(len(DECAYS))), "front", *_DENSITY_WINDOWS]
"""Each has a density of yaws on the ring, and a size in viewers."""
_PITCH_ROWS = 2 * len(_PITCH_WINDOWS)

_MEMORY_VIEWERS = 10
"""A full memory weighs as much as so many viewers, so that one prior suits it and the audience."""
_FRONT_VIEWERS = np.array([8, 0, 4] + [0] * (YAW_NUMBERS - 3))
"""With no audience, eight imagined viewers lean to the front, where most videos have action.

These are harmonics of yaw: the count, the sine of 0, and the sum of cos(yaw).
"""
# Imagined viewers, spread evenly, shrink a thin audience towards knowing nothing.
# Every feature then levels off, so a million viewers look like a smoother fifty.
_DENSITY_PRIOR_VIEWERS, _PITCH_PRIOR_VIEWERS, _HABIT_PRIOR_STEPS = 0.5, 2, 2
_LEAST_DENSITY = 0.03
"""Keeps the logarithm finite where nobody looked."""
_HALF_SIZES = (1, 8)
"""A size in viewers is read twice: as size / (size + 1) and as size / (size + 8)."""
# The gains bring each block's usual values near to 1.
_MOVE_GAIN, _GLANCE_GAIN, _PITCH_GAIN = 20, 3, 6
_HABIT_GAINS = (3, 5, 15, 8, 4)


class RingSums(NamedTuple):
    """Sums at each yaw of the ring, each (n, rows, 24). Counts include the imagined viewers."""

    source_viewers: Value
    """A row for each source."""
    pitch_sums: Value
    """A row of pitches for each of `_PITCH_WINDOWS`, and then a row of their squares for each."""
    pitch_viewers: Value
    """The counts that turn `pitch_sums` into means."""


@dataclass(frozen=True)
class ViewerValues:
    """The graph's inputs for n viewers, and the values that several blocks make from them.

    Each `from_` method takes a NumPy function of one viewer's arrays, and gives its results as
    (n, size), flattened. The function becomes a matrix, so it may only pick, scale, add and
    subtract. Anything else, such as a length, is done to the `Value` that comes back.
    """

    history: Value
    """(n, 15, 2): the last 3 s of yaw and pitch, in degrees in the video's frame, newest last."""
    known: Value
    """(n, 1): how many of those are real. Before the first real one, that one is repeated."""
    gaze: Value
    """(n, 4, 2): the eyes' yaw and pitch less the head's, over the last 0.8 s."""
    memory: Value
    """(n, 3, 23): see `models.memory`."""
    audience: Value
    """(n, 13, 54): see `audience_slice`."""

    def from_history(self, function: Callable[[Floats], ArrayLike]) -> Value:
        """A linear function of one viewer's (15, 2) yaws and pitches in the video's frame.

        A yaw may jump by 360° from one step to the next, so take differences `from_directions`.
        """
        return self._flat_history.linear(function, HISTORY_STEPS, 2)

    def from_directions(self, function: Callable[[Floats, Floats], ArrayLike]) -> Value:
        """A linear function of the head's (15, 3) and eyes' (4, 3) turned unit vectors.

        They are in the viewer's frame, with the newest last.
        """

        def from_waves(waves: Floats) -> ArrayLike:
            return function(*np.split(direction_from_waves(waves), [HISTORY_STEPS]))

        return self._waves.linear(from_waves, HISTORY_STEPS + GAZE_STEPS, DIRECTION_WAVES)

    def from_memory(self, function: Callable[[Floats], ArrayLike]) -> Value:
        """A linear function of one viewer's (3, 23) memories."""
        return self._flat_memory.linear(function, *MEMORY_SHAPE)

    @cached_property
    def heading_harmonics(self) -> Value:
        """(n, 18): the cosine and sine of 0 to 8 times the present yaw, in the video's frame."""
        return self.from_history(lambda poses: harmonic_phases(poses[-1, 0])).op("Cos")

    @cached_property
    def is_alone(self) -> Value:
        """(n, 1, 1): whether nobody else watched within a minute of the present."""
        return self.audience.op("ReduceMax", self.audience.graph.integers([1, 2])) < 0.5

    @cached_property
    def sums(self) -> Value:
        """(n, rows, 18): harmonics of yaw, counted in viewers, with the rows of `RingSums`."""
        parts = [
            self.memory[:, :, :YAW_NUMBERS],
            self.is_alone.where(_FRONT_VIEWERS, 0),
            self.audience.reshape(0, -1, YAW_NUMBERS),
        ]
        return self.memory.graph.constant(_sums_matrix()) @ concat(parts, axis=1)

    @cached_property
    def sizes(self) -> Value:
        """(n, 16, 1): how many viewers each source stands for."""
        return self.sums[:, : len(_SOURCES), :1]

    @cached_property
    def rings(self) -> RingSums:
        """`sums`, smoothed and read at the yaws of each viewer's ring."""
        rows = (len(_SOURCES), _PITCH_ROWS, _PITCH_ROWS)
        priors = np.repeat([_DENSITY_PRIOR_VIEWERS, 0, _PITCH_PRIOR_VIEWERS], rows)
        by_yaw = on_ring(self.sums, self.heading_harmonics, RING_POINTS) + np.outer(
            priors, np.ones(RING_POINTS)
        )
        return RingSums(*by_yaw.split(*rows, axis=1))

    @cached_property
    def _flat_history(self) -> Value:
        return self.history.flat()

    @cached_property
    def _flat_memory(self) -> Value:
        return self.memory.flat()

    @cached_property
    def _waves(self) -> Value:
        def phases(angles: Floats) -> Floats:
            head, gaze = np.split(angles, [HISTORY_STEPS])
            turned = head - [head[-1, 0], 0]
            return direction_phases(np.concatenate([turned, turned[-GAZE_STEPS:] + gaze]))

        angles = concat([self.history, self.gaze], axis=1).flat()
        return angles.linear(phases, HISTORY_STEPS + GAZE_STEPS, 2).op("Cos")


def _sums_matrix() -> Floats:
    """From the memories, the front and the audience to the rows of `ViewerValues.rings`."""

    def mean_over(window: tuple[int, int], channel: int) -> Floats:
        after, until = window
        weights = np.zeros((len(EDGES) - 1, CHANNELS))
        weights[(EDGES[:-1] >= after) & (EDGES[1:] <= until), channel] = 1 / (until - after)
        return np.concatenate([np.zeros(len(memories_and_front)), weights.ravel()])

    memories_and_front = [*(_MEMORY_VIEWERS * (1 - DECAYS)), 1]
    densities = [mean_over(window, COUNT) for window in _DENSITY_WINDOWS]
    scaled = np.eye(len(memories_and_front), len(densities[0]))
    scaled *= np.array(memories_and_front)[:, None]
    pitch_sums = [
        _PITCH_GAIN * mean_over(window, channel)
        for channel in (PITCH, PITCH_SQUARED)
        for window in _PITCH_WINDOWS
    ]
    pitch_viewers = [mean_over(window, COUNT) for window in _PITCH_WINDOWS] * 2
    return np.array([*scaled, *densities, *pitch_sums, *pitch_viewers])


def _directions(viewer: ViewerValues) -> Value:
    """Where the head pointed at each step of the last 3 s."""
    return viewer.from_directions(lambda head, eyes: head)


def _moves(viewer: ViewerValues) -> Value:
    """How it moved from each of those steps to the next. Fast moves are compressed."""
    return viewer.from_directions(lambda head, eyes: _MOVE_GAIN * np.diff(head, axis=0)).op("Asinh")


def _known(viewer: ViewerValues) -> Value:
    """The share of the history that is real."""
    return viewer.known / HISTORY_STEPS


def _glances(viewer: ViewerValues) -> Value:
    """How far the eyes led the head, to the left and upward."""
    return viewer.from_directions(
        lambda head, eyes: _GLANCE_GAIN * (eyes - head[-GAZE_STEPS:])[:, 1:]
    )


def _habits(viewer: ViewerValues) -> Value:
    """Each memory's mean height, turn and speed."""
    sums = viewer.from_memory(lambda memory: memory[:, YAW_NUMBERS:] * _HABIT_GAINS)
    steps = viewer.from_memory(lambda memory: memory[:, 0].repeat(len(HABITS)) + _HABIT_PRIOR_STEPS)
    return sums / steps


def _sizes(viewer: ViewerValues) -> Value:
    """How much stands behind each density, from 0 to 1."""
    return (viewer.sizes / (viewer.sizes + _HALF_SIZES)).flat()


def _densities(viewer: ViewerValues) -> Value:
    """The logarithm of how much more than evenly each source looked at each yaw."""
    # Only a coarse audience or a forged state makes a count negative.
    viewers = viewer.rings.source_viewers.op("Abs")
    return (viewers / (viewer.sizes + _DENSITY_PRIOR_VIEWERS) + _LEAST_DENSITY).op("Log")


def _pitches(viewer: ViewerValues) -> Value:
    """The audience's mean pitch at each yaw in four windows, and then its mean square."""
    return viewer.rings.pitch_sums / viewer.rings.pitch_viewers.clip(1)


class FeatureBlock(NamedTuple):
    """A named run of numbers in `own`, or of channels in `ring`."""

    name: str
    size: int
    """What `make` gives per viewer. A wrong one shows as a mismatch in the network's layers."""
    make: Callable[[ViewerValues], Value]


class FeatureSet(NamedTuple):
    """One version of the features. The network needs `directions` and `sizes` in every one."""

    own: tuple[FeatureBlock, ...]
    ring: tuple[FeatureBlock, ...]

    def size(self, network_input: str) -> int:
        """The numbers in "own", or the channels in "ring"."""
        return sum(block.size for block in getattr(self, network_input))

    def place(self, name: str) -> range:
        """Where `own` holds the block of this name."""
        index = [block.name for block in self.own].index(name)
        start = sum(block.size for block in self.own[:index])
        return range(start, start + self.own[index].size)

    def present_direction(self) -> slice:
        """Where `own` holds the newest direction."""
        end = self.place("directions").stop
        return slice(end - 3, end)

    def viewers_now(self) -> int:
        """Where `own` holds viewers / (viewers + 8), of those who watched the last second."""
        places = np.reshape(self.place("sizes"), (len(_SOURCES), len(_HALF_SIZES)))
        return int(places[_SOURCES.index((-5, 0)), _HALF_SIZES.index(8)])

    def build(self, viewer: ViewerValues) -> dict[str, Value]:
        """The network's inputs: `own` (n, numbers) and `ring` (n, channels, 24)."""
        return {
            "own": concat([block.make(viewer) for block in self.own], axis=1),
            "ring": concat([block.make(viewer) for block in self.ring], axis=1),
        }


VERSIONS = {
    1: FeatureSet(
        own=(
            FeatureBlock("directions", 3 * HISTORY_STEPS, _directions),
            FeatureBlock("moves", 3 * (HISTORY_STEPS - 1), _moves),
            FeatureBlock("known", 1, _known),
            FeatureBlock("glances", 2 * GAZE_STEPS, _glances),
            FeatureBlock("habits", len(DECAYS) * len(HABITS), _habits),
            FeatureBlock("sizes", len(_SOURCES) * len(_HALF_SIZES), _sizes),
        ),
        ring=(
            FeatureBlock("densities", len(_SOURCES), _densities),
            FeatureBlock("pitches", _PITCH_ROWS, _pitches),
        ),
    ),
}
NEWEST_VERSION = max(VERSIONS)


def feature_set(version: int) -> FeatureSet:
    """The features of one version.

    Raises:
        ViewcastError: If this release does not have that version.
    """
    if version not in VERSIONS:
        raise ViewcastError(
            f"The model reads version {version} of crowd's features, and this release has "
            f"{', '.join(map(str, VERSIONS))}. Upgrade viewcast to open it."
        )
    return VERSIONS[version]
