"""The scene that the live page shows when it is given no video. No person was recorded."""

import io
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from viewcast.audience.sums import Audience
from viewcast.serving.settings import GENERATED_ID
from viewcast.sphere.directions import to_yaw_pitch
from viewcast.synthetic.rendering import render_pictures
from viewcast.synthetic.scene import Scene, generate_scenes
from viewcast.synthetic.viewers import generate_traces, simulate_viewers
from viewcast.traces.clock import RATE_HZ, STEP_S

_SECONDS, _VIEWERS, _SEED = 120, 40, 0


def _scene() -> Scene:
    return next(iter(generate_scenes(1, _SECONDS, _SEED).values()))


@cache
def generated_audience() -> Audience:
    traces = generate_traces(1, _VIEWERS, _SECONDS, _SEED)
    return Audience(GENERATED_ID).add(traces.viewings(traces.videos[0]))


@cache
def landscape_png() -> bytes:
    from matplotlib.image import imsave

    picture = io.BytesIO()
    imsave(picture, next(render_pictures(replace(_scene(), targets=()), 384, 1)), format="png")
    return picture.getvalue()


@cache
def script() -> dict[str, Any]:
    """What the page draws over the landscape, which spares the service a video encoder.

    `tour` is one more simulated viewer, who is not in the audience.
    """
    scene, targets = _scene(), []
    for target in scene.targets:
        start_s = target.start_s + target.hidden_s
        path = np.transpose(target.yaw_pitch(np.arange(start_s, target.end_s, STEP_S)))
        looks = {"radius": target.radius_deg, "hue": 360 * target.hue}
        targets.append({"start": start_s, "path": path.round(2).tolist(), **looks})
    yaw, pitch = to_yaw_pitch(simulate_viewers(scene, 1, np.random.default_rng(1))[0])
    tour = np.transpose([np.unwrap(yaw, period=360), pitch]).round(2).tolist()
    return {"duration": scene.seconds, "rate": RATE_HZ, "targets": targets, "tour": tour}
