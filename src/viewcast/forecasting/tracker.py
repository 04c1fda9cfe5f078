"""Follows one viewer through a video."""

import math
from collections.abc import Iterable, Sequence
from typing import Protocol

import numpy as np

from viewcast.errors import ViewcastError
from viewcast.forecasting.forecast import Forecast, Forecasts
from viewcast.forecasting.poses import PoseBuffer, recent
from viewcast.forecasting.runs import RunConfig
from viewcast.models.observations import Observations, VideoContext
from viewcast.sphere.directions import Floats, Ints
from viewcast.traces.clock import MAX_MEDIA_TIME_S, RATE_HZ, REPLAY_JUMP_S

_STATE_VERSION = 2
_STATE_HEAD = 8
"""The numbers of a state that come before its pose buffer's."""
_STALL_S = 0.1
"""Media time that stands still for longer is a pause, and not a coarse clock."""
_LONG_WAIT_S = 2.5
_SLOWEST, _FASTEST = 0.25, 4.0
"""The playback speeds that are followed."""
_NO_GAZE = (0.0, 0.0)


class Forecaster(Protocol):
    """What a tracker knows of the `Predictor` that made it."""

    config: RunConfig

    def forecast_many(self, trackers: Iterable["Tracker"]) -> Forecasts: ...


class Tracker:
    """Follows one viewer through a video. `Predictor.track` makes one.

    Its size and its time per forecast stay flat for hours. Use it from one thread at a time.

    Attributes:
        predictor: The model that forecasts for it.
        scene: What is known of the video. Set it to another `Predictor.scene` at any time.

    Example:
        >>> import viewcast as vc
        >>> tracker = vc.load("linear").track()
        >>> tracker.observe(time=0.0, yaw=10.0, pitch=0.0)
        >>> tracker.observe(time=0.2, yaw=12.0, pitch=0.0)
        >>> tracker.forecast().yaw[:3].round().tolist()
        [14.0, 16.0, 18.0]
    """

    def __init__(self, predictor: Forecaster, scene: VideoContext) -> None:
        self.predictor, self.scene = predictor, scene
        self.reset()

    def reset(self) -> None:
        """Forget this viewer's past, as after a recentring."""
        self._poses = PoseBuffer()
        self._time = self._clock = self._steady_time = self._steady_clock = self._advanced_at = 0.0
        self._speed = 1.0
        self._clocked = False

    @property
    def time(self) -> float | None:
        """The media time of the newest sample in seconds, if there is one."""
        return self._time if self._poses.rows else None

    def observe(
        self,
        time: float,
        yaw: float,
        pitch: float,
        *,
        roll: float | None = None,
        gaze: tuple[float, float] | None = None,
        clock: float | None = None,
    ) -> None:
        """Take the viewer's newest pose. Poses may come at any rate.

        Args:
            time: The video's own time in seconds, up to 48 hours.
            yaw: Degrees to the right of the frame's centre.
            pitch: Degrees above the horizon, from -90 to 90.
            roll: The head's tilt in degrees, for the models that read it.
            gaze: The eyes' yaw and pitch in degrees, in the same frame as the head's.
            clock: Wall time in seconds, from any origin. With it, the head's motion is followed
                through pauses and changes of speed. Without it, a pause starts the motion afresh.

        Raises:
            ViewcastError: If a value is not finite or is out of range, or if `clock` seems to
                count milliseconds. A pose that is out of range changes nothing.
        """
        roll = roll or 0.0
        eye_yaw, eye_pitch = (yaw, pitch) if gaze is None else gaze
        # One comparison chain, since this runs for every sample of every viewer. NaN fails it.
        if not (
            0 <= time <= MAX_MEDIA_TIME_S
            and -90 <= pitch <= 90
            and -90 <= eye_pitch <= 90
            and abs(yaw) + abs(eye_yaw) + abs(roll) < 1e9
            and (clock is None or abs(clock) < 1e11)
        ):
            raise _bad_sample(time, yaw, pitch, roll, (eye_yaw, eye_pitch), clock)
        time = float(time)
        if time < self._time - REPLAY_JUMP_S:
            self.reset()
        if self._clocked != (clock is not None):
            self._poses.interrupt()
            self._clocked, self._speed = clock is not None, 1.0
        if clock is not None:
            self._follow_speed(time, float(clock))
        eyes = _NO_GAZE if gaze is None else (math.remainder(eye_yaw - yaw, 360), eye_pitch - pitch)
        self._poses.add(time if clock is None else self._clock, yaw, pitch, roll, eyes)
        self._time = time

    def forecast(self) -> Forecast:
        """Forecast the next five seconds, from the newest pose.

        Returns:
            The best path, with the methods for samples and tiles.

        Raises:
            ViewcastError: If no pose has been observed yet.
        """
        return Forecast(self.predictor.forecast_many([self]), 0)

    def state(self) -> bytes:
        """Save all that this tracker knows of its viewer.

        Returns:
            Bytes for `Predictor.track(state=...)`, in any process. They hold the viewer's last
            poses, so guard them as you would a trace.
        """
        playback = [self._time, self._clock, self._steady_time, self._steady_clock]
        head = [_STATE_VERSION, *playback, self._advanced_at, self._speed, self._clocked]
        return np.concatenate([head, self._poses.pack()]).astype("<f8").tobytes()

    def restore(self, state: bytes) -> None:
        """Go on from a saved state, in place of what this tracker holds.

        Args:
            state: What `state()` gave.

        Raises:
            ViewcastError: If the state is damaged, or is from a later release.
        """
        try:
            numbers = np.frombuffer(state, "<f8")
            version, *playback, speed, clocked = numbers[:_STATE_HEAD].tolist()
            time, clock, steady_time, steady_clock, advanced_at = playback
            plausible = 0 <= time <= MAX_MEDIA_TIME_S and _SLOWEST <= speed <= _FASTEST
            if version not in (1, _STATE_VERSION) or not (
                plausible and (abs(numbers) < 1e12).all()
            ):
                raise ValueError
            self._poses = PoseBuffer.unpack(numbers[_STATE_HEAD:], holds_vectors=version == 1)
        except ValueError:
            raise ViewcastError(
                "The state is damaged, or from another version. Start again without it."
            ) from None
        self._time, self._clock, self._advanced_at = time, clock, advanced_at
        self._steady_time, self._steady_clock = steady_time, steady_clock
        self._speed, self._clocked = speed, bool(clocked)

    def _follow_speed(self, time: float, clock: float) -> None:
        """Measure the playback speed over each second in which playback is steady."""
        played, waited = time - self._time, clock - self._clock
        # Two long waits in a row, the second hundreds of times what was played, are no pause.
        two_long_waits = min(waited, self._poses.interval) > _LONG_WAIT_S
        clock_looks_like_ms = 50 * played < waited < 5000 * played
        if two_long_waits and clock_looks_like_ms:
            raise ViewcastError("clock runs far faster than time. Give it in seconds.")
        stalled = played == 0 and clock - self._advanced_at > _STALL_S
        sought = not -_STALL_S < played < _FASTEST * waited + 0.25
        broken = not self._poses.rows or waited < 0 or sought
        span = clock - self._steady_clock
        if not (stalled or broken) and span >= 1:
            # Players offer quarters, and rounding to them hides the jitter of both clocks.
            measured = min(
                max(round(4 * (time - self._steady_time) / span) / 4, _SLOWEST), _FASTEST
            )
            # A short seek or stall inside the second would mimic a speed that this step lacks.
            if abs(played - measured * waited) <= abs(played - self._speed * waited) + 0.02:
                self._speed = measured
        if stalled or broken or span >= 1:
            self._steady_time, self._steady_clock = time, clock
        if played:
            self._advanced_at = clock
        self._clock = clock


def gather(
    trackers: Sequence[Tracker], with_gaze: bool, with_roll: bool
) -> tuple[Observations, Floats]:
    """What the trackers have seen, as one batch, and their media times."""
    buffers, times, steps, speeds = [], [], [], []
    groups: dict[VideoContext, list[int]] = {}
    for row, tracker in enumerate(trackers):
        if not tracker._poses.rows:
            raise ViewcastError("A tracker has no samples yet. Call observe() before forecasting.")
        buffers.append(tracker._poses)
        times.append(tracker._time)
        steps.append(int(tracker._time * RATE_HZ + 0.5))
        speeds.append(tracker._speed)
        groups.setdefault(tracker.scene, []).append(row)
    scenes: list[tuple[VideoContext, Ints | slice]] = [
        (scene, np.array(rows) if len(groups) > 1 else slice(None))
        for scene, rows in groups.items()
    ]
    speed = None if speeds.count(1.0) == len(speeds) else np.array(speeds)
    fields = recent(buffers, with_gaze, with_roll)
    seen = Observations(step=np.array(steps), scenes=scenes, speed=speed, **fields)
    return seen, np.array(times)


def keep_memories(trackers: Sequence[Tracker], memories: Floats) -> None:
    """Hand back the memories that a forecast from `gather` has brought up to date."""
    for row, tracker in enumerate(trackers):
        tracker._poses.keep(memories[row])


def _bad_sample(
    time: float,
    yaw: float,
    pitch: float,
    roll: float,
    gaze: tuple[float, float],
    clock: float | None,
) -> ViewcastError:
    angles = {"yaw": yaw, "pitch": pitch, "roll": roll, "gaze yaw": gaze[0], "gaze pitch": gaze[1]}
    for name, value in ({"time": time, "clock": clock or 0.0} | angles).items():
        if not math.isfinite(value):
            return ViewcastError(f"{name} is {value}. Skip samples in which tracking was lost.")
        if name.endswith("pitch") and abs(value) > 90:
            return ViewcastError(f"{name} {value} is outside -90..90. Are yaw and pitch swapped?")
    if not 0 <= time <= MAX_MEDIA_TIME_S:
        return ViewcastError(
            f"time {time} is outside 0..{MAX_MEDIA_TIME_S:.0f}. Give seconds from the video's "
            "start, and wall time as clock=."
        )
    return ViewcastError("An angle or the clock is far too large. Give degrees and seconds.")
