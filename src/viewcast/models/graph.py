"""The forecast as one ONNX graph: memory, features, network, path and tile shares.

`docs/graph.md` describes its ports. A network in PyTorch gets the same first and last parts, as
two graphs of their own.
"""

from collections.abc import Mapping
from functools import cache

import numpy as np

from viewcast.models.crowd.audience_slice import SLICE_SHAPE, audience_slices
from viewcast.models.crowd.features import GAZE_STEPS, ViewerValues, feature_set
from viewcast.models.memory import remember
from viewcast.models.observations import Observations
from viewcast.models.signature import Signature
from viewcast.onnx_graphs import Arrays, GraphBuilder, Session, Value, concat
from viewcast.onnx_schema import Message
from viewcast.sphere.graph_directions import to_yaw_pitch, wrap_deg
from viewcast.sphere.mixture import Mixture
from viewcast.sphere.tiles import project_in_graph
from viewcast.sphere.viewport import Tiling
from viewcast.traces.clock import HISTORY_STEPS, HORIZON_STEPS

FEATURE_INPUTS = frozenset({"ring", "own"})
STEERING_GRID = Tiling(12, 24, (100, 100))
"""That of the output `shares` in an exported graph."""

_YAW_FIELD = np.equal(Mixture._fields, "yaw")


def fits_one_graph(signature: Signature, network: Message) -> bool:
    """Whether a network reads `crowd`'s features, and gives its own path and mixture."""
    outputs = {port.name for port in network.graph.output}
    reads_features = FEATURE_INPUTS <= set(signature.inputs) <= FEATURE_INPUTS | {"heading"}
    return reads_features and outputs >= {"path", "mixture"} and "paths" not in outputs


def forecast_graph(signature: Signature, network: Message, grid: Tiling | None = None) -> Message:
    """Put a network between its features and its forecast.

    Args:
        signature: The network's.
        network: One that `fits_one_graph`, as a run stores it.
        grid: The tiles of the output `shares`. Without one there is no such output.
    """
    graph = GraphBuilder()
    viewer = _viewer(graph)
    outputs = graph.embed(network, feature_set(signature.features).build(viewer))
    heading_deg = viewer.history[:, -1:, :1]
    forecast = _in_video_frame(outputs, heading_deg, signature.frame, signature.pitch_leeway_deg)
    graph.output("path", forecast["path"], "n", HORIZON_STEPS, 2)
    graph.output("mixture", forecast["mixture"], "n", len(Mixture._fields), HORIZON_STEPS, "blobs")
    if "candidates" in outputs:
        graph.output("candidates", outputs["candidates"], "n", "count", HORIZON_STEPS, 3)
    if grid is not None:
        shares = project_in_graph(forecast["mixture"], grid, "share")
        shape = (HORIZON_STEPS, grid.rows, grid.cols)
        graph.output("shares", shares.reshape(-1, *shape), "n", *shape)
    return graph.model()


def graph_inputs(observations: Observations) -> Arrays:
    """The arrays that the graph's first part takes."""
    if observations.gaze_offsets is None:
        gaze = np.zeros((len(observations), GAZE_STEPS, 2), np.float32)
    else:
        # The network has only seen gaze that reaches the present.
        present_has_gaze = observations.gaze_offsets[:, -1:].any(axis=2, keepdims=True)
        gaze = observations.gaze_offsets[:, -GAZE_STEPS:] * present_has_gaze
    return {
        "state": observations.memory,
        "new_poses": observations.new_poses,
        "new_mask": observations.new_mask,
        "history": observations.poses,
        "known": observations.known,
        "gaze": gaze,
        "audience": audience_slices(observations),
    }


@cache
def features_session(version: int) -> Session:
    """The graph's first part: from `graph_inputs` to `new_state`, `own` and `ring`."""
    graph = GraphBuilder()
    return Session(graph.model(**feature_set(version).build(_viewer(graph))))


@cache
def forecast_session(frame: str, pitch_leeway_deg: float | None, has_mixture: bool) -> Session:
    """Its last part: from `heading_deg`, `raw_path` and `raw_mixture` to `path` and `mixture`."""
    graph = GraphBuilder()
    outputs = {"path": graph.input("raw_path", "n", HORIZON_STEPS, 3)}
    if has_mixture:
        shape = ("n", len(Mixture._fields), HORIZON_STEPS, "blobs")
        outputs["mixture"] = graph.input("raw_mixture", *shape)
    heading_deg = graph.input("heading_deg", "n", 1, 1)
    return Session(graph.model(**_in_video_frame(outputs, heading_deg, frame, pitch_leeway_deg)))


def _viewer(graph: GraphBuilder) -> ViewerValues:
    return ViewerValues(
        memory=remember(graph),
        history=graph.input("history", "n", HISTORY_STEPS, 2),
        known=graph.input("known", "n", 1),
        gaze=graph.input("gaze", "n", GAZE_STEPS, 2),
        audience=graph.input("audience", "n", *SLICE_SHAPE),
    )


def _in_video_frame(
    outputs: Mapping[str, Value], heading_deg: Value, frame: str, pitch_leeway_deg: float | None
) -> dict[str, Value]:
    """A network's path as (n, 25, 2) yaws and pitches, and its mixture if it has one."""
    yaw, pitch = to_yaw_pitch(*outputs["path"].transpose(0, 2, 1).split(1, 1, 1, axis=1))
    mixture = outputs.get("mixture")
    if mixture is not None and pitch_leeway_deg is not None:
        weights, pitches = mixture[:, :1], mixture[:, 2:3]
        expected = (weights * pitches).op("ReduceSum", mixture.graph.integers([3]), keepdims=0)
        held = expected + (pitch - expected).clip(-pitch_leeway_deg, pitch_leeway_deg)
        pitch = held.clip(-90, 90)
    if frame == "viewer":
        yaw = yaw + heading_deg
        if mixture is not None:
            mixture = mixture + (heading_deg * _YAW_FIELD).reshape(0, -1, 1, 1)
    path = concat([wrap_deg(yaw), pitch], axis=1).transpose(0, 2, 1)
    return {"path": path} if mixture is None else {"path": path, "mixture": mixture}
