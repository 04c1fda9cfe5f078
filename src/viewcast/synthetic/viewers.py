"""Simulated viewers, who turn to each of a scene's targets after a delay, or explore instead."""

import numpy as np
import polars as pl

from viewcast.errors import ViewcastError
from viewcast.sphere.directions import Directions, Floats, from_yaw_pitch, to_uv, wrap_deg
from viewcast.synthetic.scene import Scene, generate_scenes
from viewcast.traces.clock import RATE_HZ, STEP_S
from viewcast.traces.table import Traces

DELAY_S = (1.0, 2.5)
_SUBSTEPS = 2
_GLANCE_S = 2.5
_NECK_RESPONSE = 0.45
"""The share of the way to the wanted speed that the head makes up in a substep."""


def _goals(scene: Scene, times_s: Floats, viewers: int, random: np.random.Generator) -> Floats:
    """Where each viewer wants to look: (time, viewer, yaw and pitch)."""
    usual_delay = random.uniform(*DELAY_S, viewers)
    curiosity = random.beta(1.3, 9, viewers)
    bias = random.normal(0, (4, 4), (viewers, 2))

    # Exploring is a glance every few seconds, mostly towards the viewer's favourite side.
    glances = int(scene.seconds / (0.7 * _GLANCE_S)) + 2
    sweep = random.choice([-1, 1], viewers) * random.uniform(10, 45, viewers)
    glance_yaw = np.cumsum(random.normal(sweep, 35, (glances, viewers)), axis=0)
    glance_pitch = random.normal(0, 12, (glances, viewers))
    pace = random.uniform(0.7, 1.3, viewers) * _GLANCE_S
    glance = (times_s[:, None] / pace + random.random(viewers)).astype(np.intp)
    wander_yaw = np.take_along_axis(glance_yaw, glance, axis=0)
    wander_pitch = np.take_along_axis(glance_pitch, glance, axis=0)

    goals = np.zeros((len(times_s), viewers, 2))
    for target in scene.targets:
        # Later targets overwrite this one from the moment that each viewer notices them.
        first, last = np.searchsorted(times_s, (target.start_s, target.end_s + DELAY_S[1] + STEP_S))
        if first == last:
            continue
        span = slice(first, last)
        delay = np.clip(random.normal(usual_delay, 0.2), *DELAY_S)
        noticed = times_s[span, None] >= target.start_s + delay
        followed = np.stack(target.yaw_pitch(times_s[span]), axis=-1)[:, None]
        followed = followed + random.normal(bias, (6, 4))
        explored_yaw = goals[first, :, 0] + wander_yaw[span] - wander_yaw[first]
        explored = np.stack([explored_yaw, wander_pitch[span]], axis=-1)
        chosen = np.where((random.random(viewers) < curiosity)[:, None], explored, followed)
        goals[span] = np.where(noticed[..., None], chosen, goals[span])
    return goals


def simulate_viewers(scene: Scene, viewers: int, random: np.random.Generator) -> Directions:
    """Head directions on the 0.2 s grid, (viewer, step, 3). All start near the front."""
    tick_s = STEP_S / _SUBSTEPS
    times_s = np.arange(round(scene.seconds * RATE_HZ) * _SUBSTEPS) * tick_s
    goals = _goals(scene, times_s, viewers, random)
    top_speed_deg_s = random.uniform(90, 170, (viewers, 1))
    urgency_hz = random.uniform(2.0, 3.0, (viewers, 1))
    tremor = random.normal(0, (1.6, 1.0), goals.shape)

    head, speed = random.normal(0, (8, 4), (viewers, 2)), np.zeros((viewers, 2))
    path = np.empty_like(goals)
    for tick, goal in enumerate(goals):
        path[tick] = head
        wanted = top_speed_deg_s * np.tanh(urgency_hz * wrap_deg(goal - head) / top_speed_deg_s)
        # The neck reaches the wanted speed gradually, which gives a turn its bell-shaped speed.
        speed += _NECK_RESPONSE * (wanted - speed) + tremor[tick]
        head = head + speed * tick_s
    yaw, pitch = path[::_SUBSTEPS].T
    return from_yaw_pitch(yaw, np.clip(pitch, -85, 85))


def generate_traces(videos: int, viewers: int, seconds: float, seed: int = 0) -> Traces:
    """Simulate viewers of `generate_scenes(videos, seconds, seed)`.

    Args:
        videos: How many scenes.
        viewers: How many viewers watch each.
        seconds: The length of each scene.
        seed: Decides every random choice.

    Returns:
        Their head directions at 5 Hz.

    Raises:
        ViewcastError: An argument is out of range.

    Example:
        >>> generate_traces(videos=1, viewers=2, seconds=10).viewers
        ['viewer-000', 'viewer-001']
    """
    if viewers < 1:
        raise ViewcastError(f"Cannot simulate {viewers} viewers. Ask for at least one.")
    ids = pl.Series([f"viewer-{index:03d}" for index in range(viewers)])
    tables = []
    for index, (video, scene) in enumerate(generate_scenes(videos, seconds, seed).items()):
        u, v = to_uv(simulate_viewers(scene, viewers, np.random.default_rng([seed, index, 1])))
        viewer, step = np.indices(u.shape).reshape(2, -1)
        columns = {"viewer": ids[viewer], "time": step / RATE_HZ, "u": u.ravel(), "v": v.ravel()}
        tables.append(pl.DataFrame(columns).with_columns(video=pl.lit(video)))
    return Traces(pl.concat(tables), "generated scenes")
