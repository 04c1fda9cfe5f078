"""One viewer's recent poses, kept so that a seek, a pause or a gap never looks like a turn."""

import math
from array import array
from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from viewcast.models.memory import MEMORY_SHAPE, memory_session
from viewcast.sphere.directions import Floats, Ints, one_direction, to_yaw_pitch, wrap_deg
from viewcast.traces.clock import HISTORY_STEPS, MAX_GAP_S, RATE_HZ, REPLAY_JUMP_S, STEP_S

WIDTH = 6
CLOCK, ROLL, YAW, PITCH, GAZE_YAW, GAZE_PITCH = range(WIDTH)
"""A stored pose. Gaze is counted from the head, and yaw runs on past ±180° with no jump."""

_FINEST_S = 0.03
"""Poses that come faster are thinned."""
_LONGEST_INTERVAL_S = 2.1
"""A slow log's samples are joined up to this far apart."""
_JITTER_S = 0.2
_MOST_BUFFERED_S = 8.0
_MOST_YAW_DEG = 720
"""A stored yaw stays within this, where single precision is still fine enough."""
_FASTEST_RAD_S = math.radians(1000)
_SMALLEST_JUMP_RAD = math.radians(10)
_STILL_RAD = math.radians(3)
_SLACK = 1e-3
"""In steps: a sample that is meant to lie on the grid may miss it by a rounding error."""
_HISTORY_S = (HISTORY_STEPS - 1) * STEP_S
_APART_S = 100.0
"""Between two viewers on their batch's time line."""
_BLANK_MEMORY = np.zeros(MEMORY_SHAPE, np.float32)
_BLANK_MEMORY.flags.writeable = False


class PoseBuffer:
    """The unbroken motion of the last seconds, and a memory of all before it."""

    __slots__ = ("anchor", "began", "interval", "memory", "moved", "next_step", "now", "rows")

    def __init__(self) -> None:
        self.rows = array("d")
        self.memory: Floats = _BLANK_MEMORY
        self.now = self.began = 0.0
        """The clock at the newest pose, and when the motion began."""
        self.interval = self.moved = 0.0
        """The seconds and radians of the clock's last advance."""
        self.next_step = 0
        """The first step of the grid that the memory has yet to take in."""
        self.anchor: tuple[float, ...] = (1.0, 0.0, 0.0)
        """The direction when the clock last advanced."""

    def add(
        self, clock: float, yaw: float, pitch: float, roll: float, gaze: tuple[float, float]
    ) -> None:
        """Take a pose in degrees. `gaze` is the eyes' yaw and pitch less the head's."""
        rows, elapsed, direction = self.rows, clock - self.now, one_direction(yaw, pitch)
        moved = 2 * math.asin(min(math.dist(direction, self.anchor) / 2, 1.0))
        if not rows:
            self._begin(clock, direction)
        elif elapsed > 0:
            usual, self.interval = self.interval, elapsed
            gap = elapsed > MAX_GAP_S + 1e-6 and elapsed > min(1.5 * usual, _LONGEST_INTERVAL_S)
            jump = moved > _SMALLEST_JUMP_RAD and moved > _FASTEST_RAD_S * elapsed
            if gap or jump:
                self._begin(clock, direction)
            else:
                if clock - rows[0] > _MOST_BUFFERED_S:
                    self.catch_up()
                if len(rows) > WIDTH and self.now - rows[-2 * WIDTH] < _FINEST_S:
                    del rows[-WIDTH:]
                self.now, self.anchor, self.moved = clock, direction, moved
        elif elapsed < -_JITTER_S or moved > _STILL_RAD + min(1.5 * self.moved, _SMALLEST_JUMP_RAD):
            # The head went on moving while the clock stood still: playback was paused.
            self._begin(clock, direction)
        else:
            del rows[-WIDTH:]
        last_yaw = rows[YAW - WIDTH] if rows else 0.0
        yaw = last_yaw + math.remainder(yaw - last_yaw, 360)
        rows.extend((self.now, roll, yaw, pitch, *gaze))
        if abs(yaw) > _MOST_YAW_DEG:
            whole_turns = math.copysign(_MOST_YAW_DEG, yaw)
            rows[YAW::WIDTH] = array("d", [stored - whole_turns for stored in rows[YAW::WIDTH]])

    def interrupt(self) -> None:
        """End the motion so far, and keep the memory of it."""
        self.catch_up()
        del self.rows[:]

    def catch_up(self) -> None:
        """Bring the memory up to date without a forecast."""
        if self.rows and self.next_step <= self.now * RATE_HZ + _SLACK:
            seen = recent([self])
            inputs = {"state": seen["memory"]} | {
                name: seen[name] for name in ("new_poses", "new_mask")
            }
            self.keep(memory_session()(inputs)["new_state"][0])

    def keep(self, memory: Floats) -> None:
        """Keep a memory that is up to date, and drop the poses that only it needed."""
        # A copy, as a view would keep its whole batch alive.
        self.memory = memory.copy()
        self.next_step = max(self.next_step, math.floor(self.now * RATE_HZ + _SLACK) + 1)
        rows, needed_from = self.rows, self.now - _HISTORY_S + 1e-7
        kept, last = 0, len(rows) - WIDTH
        while kept < last and rows[kept + WIDTH] <= needed_from:
            kept += WIDTH
        del rows[:kept]

    def plan(self, shift_s: float) -> tuple[int, int, tuple[float, float, float, float]]:
        """What to read.

        Returns:
            The counts of known steps and of steps that the memory has yet to take in. Then, moved
            by `shift_s`, the last times of the history and of the grid, and their first times.
        """
        now, began, oldest = self.now, self.began, self.rows[0]
        known = min(int((now - began) * RATE_HZ + _SLACK) + 1, HISTORY_STEPS)
        newest_step = math.floor(now * RATE_HZ + _SLACK)
        bounds = (
            now + shift_s,
            min(newest_step * STEP_S, now) + shift_s,
            max(now + (1 - known) * STEP_S, oldest) + shift_s,
            max(math.ceil(began * RATE_HZ - _SLACK) * STEP_S, oldest) + shift_s,
        )
        return known, newest_step - self.next_step + 1, bounds

    def _begin(self, clock: float, direction: tuple[float, ...]) -> None:
        paused = bool(self.rows) and -REPLAY_JUMP_S <= clock - self.now <= 0
        self.interrupt()
        first_step = math.ceil(clock * RATE_HZ - _SLACK)
        self.next_step = max(self.next_step, first_step) if paused else first_step
        self.now = self.began = clock
        self.anchor, self.moved = direction, 0.0

    def pack(self) -> Floats:
        """All that the buffer holds, as one row of numbers."""
        self.catch_up()
        scalars = [self.now, self.began, self.interval, self.moved, self.next_step, *self.anchor]
        return np.concatenate([scalars, self.memory.ravel(), self.rows])

    @classmethod
    def unpack(cls, packed: Floats, holds_vectors: bool) -> "PoseBuffer":
        """The inverse of `pack`, for finite numbers that may have been tampered with.

        Args:
            packed: What `pack` gave.
            holds_vectors: Whether its poses are those of a state of version 1.

        Raises:
            ValueError: If no viewing could have left these numbers.
        """
        buffer = cls()
        scalars, memory, rows = np.split(packed, [8, 8 + _BLANK_MEMORY.size])
        buffer.now, buffer.began, buffer.interval, buffer.moved, step, *anchor = scalars.tolist()
        buffer.next_step, buffer.anchor = int(step), tuple(anchor)
        buffer.memory = memory.reshape(MEMORY_SHAPE).astype(np.float32)
        if holds_vectors:
            rows = _from_vectors(rows).ravel()
        buffer.rows.frombytes(rows.tobytes())
        # No step adds more than 2 to a memory's number, and the longest memory holds 500 steps.
        remembered_steps = buffer.memory[:, :1].clip(max=501)
        memory_is_bounded = (np.abs(buffer.memory) <= 2.01 * remembered_steps).all()
        if not memory_is_bounded or (len(rows) and not buffer._fits(rows.reshape(-1, WIDTH))):
            raise ValueError("The poses do not fit together.")
        return buffer

    def _fits(self, poses: Floats) -> bool:
        clocks, intervals = poses[:, CLOCK], np.diff(poses[:, CLOCK])
        return bool(
            clocks[0] >= max(self.began, self.now - _MOST_BUFFERED_S)
            and clocks[-1] == self.now
            and abs(self.next_step - self.now * RATE_HZ) < 10
            and ((intervals > 0) & (intervals <= _LONGEST_INTERVAL_S + _FINEST_S)).all()
            and abs(poses[-1, YAW]) <= _MOST_YAW_DEG
            and (np.abs(np.diff(poses[:, YAW])) <= 180.001).all()
            and (np.abs(poses[:, PITCH]) <= 90).all()
            and (np.abs(poses[:, GAZE_YAW:]) <= 180).all()
        )


def recent(
    buffers: Sequence[PoseBuffer], with_gaze: bool = False, with_roll: bool = False
) -> dict[str, Floats]:
    """Each buffer's last 3 s at 5 Hz, ending on its newest pose, and what its memory lacks.

    Returns:
        Fields of `Observations`. Gaze is left out, even if asked for, when no buffer holds any.
    """
    # A lone forecast's time goes mostly by its count of NumPy calls. So two angles are interpolated
    # at once as a complex number, and each buffer's own sums are plain Python.
    stored = np.frombuffer(b"".join([buffer.rows for buffer in buffers]), np.complex128)
    clock_and_roll, angles = stored[0::3], stored[1::3]
    if len(buffers) == 1:
        line, plans = clock_and_roll.real, [buffers[0].plan(0.0)]
    else:
        # Laid end to end on one time line, all viewers are searched and interpolated at once.
        shifts = [row * _APART_S - buffer.now for row, buffer in enumerate(buffers)]
        line = clock_and_roll.real + np.repeat(shifts, [len(b.rows) // WIDTH for b in buffers])
        plans = list(map(PoseBuffer.plan, buffers, shifts))
    known, new_steps, bounds = zip(*plans, strict=True)
    most_new_steps = max(*new_steps, 1)
    columns, ago_s, masks = _layout(most_new_steps)
    last_and_first = np.array(bounds).take(columns, 1)
    times = np.maximum(last_and_first[:, 0] - ago_s, last_and_first[:, 1])
    poses = _pairs(np.interp(times, line, angles))

    fields = {
        "poses": poses[:, :HISTORY_STEPS],
        "known": np.array(known, np.float32)[:, None],
        "memory": np.array([buffer.memory for buffer in buffers]),
        "new_poses": poses[:, HISTORY_STEPS:].reshape(-1, most_new_steps, 4),
        "new_mask": masks.take(new_steps, 0, mode="clip"),
    }
    if with_gaze and len((gaze := stored[2::3]).nonzero()[0]):
        fields["gaze_offsets"] = _pairs(np.interp(times[:, :HISTORY_STEPS], line, gaze))
    if with_roll:
        rolls = np.interp(
            times[:, :HISTORY_STEPS], line, np.unwrap(clock_and_roll.imag, period=360)
        )
        fields["roll_deg"] = wrap_deg(rolls).astype(np.float32)
    return fields


@cache
def _layout(new_steps: int) -> tuple[Ints, Floats, Floats]:
    """The times to read: the history's, then each new step and the one before it.

    Returns:
        For each time, the places of its last and first bounds in a plan, (2, times), and its
        seconds before the last. Then the mask for each count of real steps, which come last.
    """
    age = np.arange(new_steps)[::-1, None]
    steps_ago = np.concatenate([np.arange(HISTORY_STEPS)[::-1], (age + np.arange(2)).ravel()])
    columns = np.repeat([[0, 1], [2, 3]], [HISTORY_STEPS, 2 * new_steps], axis=1)
    masks = age < np.arange(new_steps + 1)[:, None, None]
    return columns, steps_ago[None] * STEP_S, masks.astype(np.float32)


def _from_vectors(rows: Floats) -> Floats:
    """Poses as they are stored now, from rows of clock, direction, roll and the eyes' direction."""
    clock, head, roll, eyes = np.split(rows.reshape(-1, 8), [1, 4, 5], axis=1)
    (yaw, pitch), (eye_yaw, eye_pitch) = to_yaw_pitch(head), to_yaw_pitch(eyes)
    # Unwrapped from the newest pose back, which so stays within half a turn.
    unbroken_yaw = np.unwrap(yaw[::-1], period=360)[::-1]
    gaze = (wrap_deg(eye_yaw - yaw), eye_pitch - pitch)
    return np.column_stack([clock, roll, unbroken_yaw, pitch, *gaze])


def _pairs(angles: NDArray[np.complex128]) -> Floats:
    return angles.astype(np.complex64)[..., None].view(np.float32)
