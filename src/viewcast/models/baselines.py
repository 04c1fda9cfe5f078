"""The models with nothing to train."""

import numpy as np

from viewcast.audience.sums import Audience
from viewcast.models.observations import Observations
from viewcast.models.runner import Model, Prediction
from viewcast.sphere.directions import great_circle_rad, normalize, to_yaw_pitch, wrap_deg
from viewcast.sphere.mixture import Mixture
from viewcast.traces.clock import HORIZON_STEPS

_STEPS = np.arange(1, HORIZON_STEPS + 1)
_BLUR_STEPS = 3
_CANDIDATE_YAWS = np.arange(0, 360, 3, dtype=np.float32)


def last_pose(observations: Observations) -> Prediction:
    """No movement."""
    present = observations.poses[:, -1:].copy()
    present[..., 0] = wrap_deg(present[..., 0])
    return Prediction(present.repeat(HORIZON_STEPS, axis=1))


def linear(observations: Observations) -> Prediction:
    """Go on along the great circle of the last 0.4 s, at the same rate."""
    earlier, present = observations.history[:, -3], observations.history[:, -1]
    rate = great_circle_rad(earlier, present) / np.clip(observations.known[:, 0] - 1, 1, 2)
    onward = normalize(np.cross(np.cross(earlier, present), present))
    angles = (rate[:, None] * _STEPS)[..., None].astype(np.float32)
    path = present[:, None] * np.cos(angles) + onward[:, None] * np.sin(angles)
    return Prediction(np.stack(to_yaw_pitch(path), axis=-1))


def earlier_viewers(observations: Observations) -> Prediction:
    """The audience alone. The path has the least expected error in yaw, at their mean pitch."""
    fields = None
    for scene, rows, until in observations.media_steps(_STEPS + _BLUR_STEPS - 1):
        # Viewers of the same moment get the same forecast, so each step is worked out once.
        steps, places = np.unique(until, return_inverse=True)
        blobs = (scene.audience or Audience()).mixture(steps - 2 * _BLUR_STEPS + 1, steps)
        if fields is None:
            fields = np.empty(
                (len(blobs), len(observations), HORIZON_STEPS, blobs.weight.shape[-1]), np.float32
            )
        fields[:, rows] = np.array(blobs, np.float32)[:, places]
    assert fields is not None
    mixture = Mixture(*fields)
    apart = np.abs(wrap_deg(mixture.yaw[0, 0][:, None] - _CANDIDATE_YAWS))
    # The small second term settles ties towards the video's front.
    cost = mixture.weight @ np.hypot(apart, 10) + 1e-3 * np.abs(wrap_deg(_CANDIDATE_YAWS))
    pitch = (mixture.weight * mixture.pitch).sum(axis=-1)
    # Where nobody watched, only the ring's ripple and rounding would choose.
    yaw = _CANDIDATE_YAWS[cost.argmin(axis=-1)] * (np.ptp(mixture.weight, axis=-1) > 1e-6)
    return Prediction(np.stack([wrap_deg(yaw), pitch], axis=-1), blobs=fields.swapaxes(0, 1))


BASELINES: dict[str, Model] = {
    "last-pose": last_pose,
    "linear": linear,
    "audience": earlier_viewers,
}
