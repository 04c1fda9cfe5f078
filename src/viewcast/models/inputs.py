"""From observations to a network's arrays. Training and serving both come through here."""

import numpy as np

from viewcast.models.graph import FEATURE_INPUTS, features_session, graph_inputs
from viewcast.models.observations import Observations
from viewcast.models.signature import Signature
from viewcast.onnx_graphs import Arrays
from viewcast.sphere.directions import Directions, Floats, from_yaw_pitch


def into_frame(signature: Signature, observations: Observations, paths: Directions) -> Directions:
    """Express (n, steps, 3) directions of the video's frame in the network's."""
    if signature.frame == "video":
        return paths
    turned: Directions = paths @ observations.to_video_frame.mT
    return turned


def viewer_inputs(signature: Signature, observations: Observations) -> Arrays:
    """The arrays that a network's `forward` takes, by the names in its signature."""
    arrays: Arrays = {}
    if FEATURE_INPUTS.intersection(signature.inputs):
        arrays |= features_session(signature.features)(graph_inputs(observations))
    if "history" in signature.inputs:
        arrays["history"] = into_frame(signature, observations, observations.history)
    if "gaze" in signature.inputs:
        offsets = observations.gaze_offsets
        eyes = observations.poses if offsets is None else observations.poses + offsets
        gaze = from_yaw_pitch(eyes[..., 0], eyes[..., 1])
        arrays["gaze"] = into_frame(signature, observations, gaze)
    if "roll" in signature.inputs:
        roll = observations.roll_deg
        roll = np.zeros(observations.poses.shape[:2]) if roll is None else np.nan_to_num(roll)
        arrays["roll"] = np.radians(roll, dtype=np.float32)
    if "heading" in signature.inputs:
        arrays["heading"] = heading_input(observations)
    return {name: arrays[name] for name in signature.inputs}


def heading_input(observations: Observations) -> Floats:
    """(n, 2): the cosine and sine of the present yaw."""
    return np.stack([np.cos(observations.heading_rad), np.sin(observations.heading_rad)], axis=-1)
