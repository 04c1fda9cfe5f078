"""One viewer's recent poses, kept so that a seek, a pause or a gap never looks like a turn."""

import math
from array import array
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from viewcast.errors import ViewcastError
from viewcast.models.memory import MEMORY_SHAPE, MOST_AT_ONCE, impressions, remember
from viewcast.sphere.directions import Directions, Floats, Ints, normalize, wrap_deg
from viewcast.traces.clock import HISTORY_STEPS, MAX_GAP_S, RATE_HZ, REPLAY_JUMP_S, STEP_S

Vector = tuple[float, float, float]

_WIDTH = 8
"""A stored pose is its clock, direction, roll and gaze."""
_FINEST_S = 0.03
_LONGEST_INTERVAL_S = 2.1
_JITTER_S = 0.2
_MOST_BUFFERED_S = 8.0
_FASTEST_RAD_S = math.radians(1000)
_SMALLEST_JUMP_RAD = math.radians(10)
_STILL_RAD = math.radians(3)
_SLACK = 1e-3
"""In steps: a sample that is meant to lie on the grid may miss it by a rounding error."""
_HISTORY_S = (HISTORY_STEPS - 1) * STEP_S
_APART_S = 100.0
"""Between two viewers on their batch's time line."""
_AGO_S = np.arange(-MOST_AT_ONCE, 1) * STEP_S
_BLANK_MEMORY = np.zeros(MEMORY_SHAPE, np.float32)
_BLANK_MEMORY.flags.writeable = False


class Recent(NamedTuple):
    history: Directions
    known: Ints
    memory: Floats
    gaze: Directions | None
    roll_deg: Floats | None


class PoseBuffer:
    """The unbroken motion of the last seconds, and a memory of all before it."""

    __slots__ = ("anchor", "began", "interval", "memory", "moved", "next_step", "now", "rows")

    def __init__(self) -> None:
        self.rows = array("d")
        self.memory: Floats = _BLANK_MEMORY
        self.now = self.began = self.interval = self.moved = 0.0
        self.next_step = 0
        """The first step of the grid that the memory has yet to take in."""
        self.anchor: Vector = (1.0, 0.0, 0.0)
        """The direction when the clock last advanced."""

    def add(self, clock: float, direction: Vector, roll_deg: float, gaze: Vector) -> None:
        rows, elapsed = self.rows, clock - self.now
        moved = 2 * math.asin(min(math.dist(direction, self.anchor) / 2, 1.0))
        if not rows:
            self._begin(clock, direction)
        elif elapsed > 0:
            usual, self.interval = self.interval, elapsed
            gap = elapsed > MAX_GAP_S + 1e-6 and elapsed > min(1.5 * usual, _LONGEST_INTERVAL_S)
            if gap or (moved > _SMALLEST_JUMP_RAD and moved > _FASTEST_RAD_S * elapsed):
                self._begin(clock, direction)
            else:
                if clock - rows[0] > _MOST_BUFFERED_S:
                    recent([self])
                if len(rows) > _WIDTH and self.now - rows[-2 * _WIDTH] < _FINEST_S:
                    del rows[-_WIDTH:]
                self.now, self.anchor, self.moved = clock, direction, moved
        elif elapsed < -_JITTER_S or moved > _STILL_RAD + min(1.5 * self.moved, _SMALLEST_JUMP_RAD):
            # The head went on moving while the clock stood still: playback was paused.
            self._begin(clock, direction)
        else:
            del rows[-_WIDTH:]
        rows.extend((self.now, *direction, roll_deg, *gaze))

    @property
    def has_gaze(self) -> bool:
        """A pose without gaze is stored with the head's direction in its place."""
        rows = self.rows
        return rows[5::_WIDTH] != rows[1::_WIDTH] or rows[6::_WIDTH] != rows[2::_WIDTH]

    def interrupt(self) -> None:
        """End the motion so far, and keep the memory of it."""
        if self.rows and self.next_step <= self.now * RATE_HZ + _SLACK:
            recent([self])
        del self.rows[:]

    def plan(self, end_s: float) -> tuple[int, int, int, tuple[float, ...]]:
        """What to read, on a time line that has the newest pose at `end_s`.

        The counts of poses, of known steps and of steps that the memory has yet to take in; then
        the last and first times of the history, those of the grid, and the clock's shift.
        """
        now, began = self.now, self.began
        shift = end_s - now
        oldest_s = self.rows[0] + shift
        known = min(int((now - began) * RATE_HZ + _SLACK) + 1, HISTORY_STEPS)
        newest = math.floor(now * RATE_HZ + _SLACK)
        history_from = max(end_s + (1 - known) * STEP_S, oldest_s)
        grid_from = max(math.ceil(began * RATE_HZ - _SLACK) * STEP_S + shift, oldest_s)
        times = (end_s, history_from, newest * STEP_S + shift, grid_from, shift)
        return len(self.rows) // _WIDTH, known, max(newest - self.next_step + 1, 0), times

    def took_in(self, steps: int, memory: Floats) -> None:
        """Keep the memory of these further steps, and drop the poses that only it needed."""
        self.memory = memory
        self.next_step += steps
        rows, needed_from = self.rows, self.now - _HISTORY_S + 1e-7
        kept, last = 0, len(rows) - _WIDTH
        while kept < last and rows[kept + _WIDTH] <= needed_from:
            kept += _WIDTH
        del rows[:kept]

    def _begin(self, clock: float, direction: Vector) -> None:
        paused = bool(self.rows) and -REPLAY_JUMP_S <= clock - self.now <= 0
        self.interrupt()
        first_step = math.ceil(clock * RATE_HZ - _SLACK)
        self.next_step = max(self.next_step, first_step) if paused else first_step
        self.now = self.began = clock
        self.anchor, self.moved = direction, 0.0

    def pack(self) -> Floats:
        if self.rows:
            recent([self])
        scalars = [self.now, self.began, self.interval, self.moved, self.next_step, *self.anchor]
        return np.concatenate([scalars, self.memory.ravel(), self.rows])

    @classmethod
    def unpack(cls, packed: Floats) -> "PoseBuffer":
        """The inverse of `pack`, for finite numbers that may have been tampered with."""
        buffer = cls()
        scalars, memory, poses = np.split(packed, [8, 8 + _BLANK_MEMORY.size])
        buffer.now, buffer.began, buffer.interval, buffer.moved, step, *anchor = scalars.tolist()
        buffer.next_step, buffer.anchor = int(step), tuple(anchor)
        buffer.memory = memory.reshape(MEMORY_SHAPE).astype(np.float32)
        buffer.rows.frombytes(poses.tobytes())
        clocks = poses[::_WIDTH]
        vectors = poses.reshape(-1, _WIDTH)[:, [1, 2, 3, 5, 6, 7]].reshape(-1, 3)
        in_order = not len(clocks) or (
            buffer.began <= clocks[0] >= buffer.now - _MOST_BUFFERED_S
            and clocks[-1] == buffer.now
            and (np.diff(clocks) > 0).all()
            and abs(buffer.next_step - buffer.now * RATE_HZ) < 10
            and (np.diff(clocks) <= _LONGEST_INTERVAL_S + _FINEST_S).all()
        )
        bounded = np.abs(buffer.memory) <= 2.01 * buffer.memory[:, :1].clip(max=501)
        if not (in_order and bounded.all() and np.allclose(vectors, normalize(vectors))):
            raise ViewcastError("The poses do not fit together.")
        return buffer


def recent(
    buffers: Sequence[PoseBuffer], with_gaze: bool = False, with_roll: bool = False
) -> Recent:
    """Each buffer's last 3 s at 5 Hz, ending on its newest pose. Brings the memories up to date.

    Gaze is None, even if asked for, when no buffer holds any.
    """
    poses = np.frombuffer(b"".join([buffer.rows for buffer in buffers])).reshape(-1, _WIDTH)
    # NumPy's cost per call outweighs its speed here, so each buffer's own sums are plain Python.
    plans = [buffer.plan(row * _APART_S) for row, buffer in enumerate(buffers)]
    counts, known, waiting, planned = zip(*plans, strict=True)
    times, most_waiting = np.array(planned), max(waiting)

    # Laid end to end on one time line, all viewers are searched and interpolated at once.
    line = poses[:, 0] + times[:, 4].repeat(counts)
    wanted = _wanted_times(times, most_waiting)
    directions = _directions_at(wanted, line, poses[:, 1:4])

    memory = np.array([buffer.memory for buffer in buffers])
    if most_waiting:
        on_grid = directions[:, HISTORY_STEPS:]
        added = impressions(on_grid[:, 1:].reshape(-1, 3), on_grid[:, :-1].reshape(-1, 3))
        memory = remember(memory, added.reshape(len(buffers), most_waiting, -1), waiting)
    for row, buffer in enumerate(buffers):
        # A copy, as a view would keep the whole batch alive.
        buffer.took_in(waiting[row], memory[row].copy())

    gaze = roll = None
    if with_gaze and any(buffer.has_gaze for buffer in buffers):
        gaze = _directions_at(wanted[:, :HISTORY_STEPS], line, poses[:, 5:])
    if with_roll:
        turns = np.interp(wanted[:, :HISTORY_STEPS], line, np.unwrap(poses[:, 4], period=360))
        roll = wrap_deg(turns).astype(np.float32)
    return Recent(directions[:, :HISTORY_STEPS], np.array(known), memory, gaze, roll)


def _wanted_times(times: Floats, most_waiting: int) -> Floats:
    """For each plan's times: the history's steps, then the grid's waiting ones and one before."""
    columns, ago_s = _layout(most_waiting)
    bounds = times.take(columns, 1)
    wanted: Floats = np.minimum(np.maximum(bounds[:, 0] + ago_s, bounds[:, 1]), bounds[:, 2])
    return wanted


@cache
def _layout(most_waiting: int) -> tuple[Ints, Floats]:
    lengths = [HISTORY_STEPS, most_waiting + 1]
    columns = np.repeat([[0, 2], [1, 3], [0, 0]], lengths, axis=1)
    return columns, np.concatenate([_AGO_S[-length:] for length in lengths])[None]


def _directions_at(times: Floats, line: Floats, directions: Directions) -> Directions:
    blended = np.empty((*times.shape, 3), np.float32)
    for axis in range(3):
        blended[..., axis] = np.interp(times, line, directions[:, axis])
    return normalize(blended)
