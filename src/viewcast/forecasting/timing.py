"""Times a predictor through its public interface, on generated viewers."""

import time
from collections.abc import Callable
from itertools import count

import numpy as np

from viewcast.audience.sums import Audience
from viewcast.forecasting.predictor import Predictor
from viewcast.media.content import Content
from viewcast.sphere.directions import to_yaw_pitch
from viewcast.synthetic.viewers import generate_traces
from viewcast.traces.clock import STEP_S

Job = Callable[[], object]

_VIDEO_S = 600


def median_seconds(jobs: dict[str, Job], seconds_each: float, rounds: int = 10) -> dict[str, float]:
    """Each job's median time. They take turns, so that a busy spell slows all of them alike."""
    timings: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(rounds):
        for name, job in jobs.items():
            job()
            stop = time.perf_counter() + seconds_each / rounds
            while (start := time.perf_counter()) < stop or not timings[name]:
                job()
                timings[name].append(time.perf_counter() - start)
    return {name: float(np.median(values)) for name, values in timings.items()}


class Workload:
    """Viewers at different points of a ten-minute video that has an audience."""

    def __init__(
        self, predictor: Predictor, audience_copies: int = 1, content: Content | None = None
    ) -> None:
        traces = generate_traces(videos=1, viewers=20, seconds=_VIDEO_S, seed=0)
        viewings = traces.viewings(traces.videos[0])
        earlier = Audience().add(viewings[1:])
        self._predictor, self._audience = (
            predictor,
            earlier.merge(*[earlier] * (audience_copies - 1)),
        )
        self._content = content
        self._poses = np.column_stack(to_yaw_pitch(viewings[0].directions)).tolist()

    def job(self, viewers: int, tiles: bool, watched_s: float = 4.0) -> Job:
        """One new pose and one forecast for each viewer, with 9 × 16 tile probabilities or not."""
        trackers = [self._predictor.track(self._audience, self._content) for _ in range(viewers)]
        ticks, poses = count(), self._poses

        def observe() -> None:
            tick = next(ticks)
            for number, tracker in enumerate(trackers):
                step = tick + 7 * number
                yaw, pitch = poses[step % len(poses)]
                tracker.observe(step * STEP_S, yaw, pitch)

        def forecast() -> object:
            observe()
            made = (
                trackers[0].forecast() if viewers == 1 else self._predictor.forecast_many(trackers)
            )
            chances = made.tile_probabilities(9, 16, fov=100, rule="center") if tiles else None
            return made.times, made.yaw, made.pitch, chances

        for _ in range(round(watched_s / STEP_S)):
            observe()
        return forecast
