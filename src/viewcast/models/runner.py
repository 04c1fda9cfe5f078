"""From observations to a prediction in the video's frame, whichever runtime holds the network."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Protocol
from weakref import WeakKeyDictionary

import numpy as np

from viewcast.models.graph import forecast_session, graph_inputs
from viewcast.models.inputs import heading_input, viewer_inputs
from viewcast.models.maps import map_inputs
from viewcast.models.observations import Observations, VideoContext
from viewcast.models.signature import Signature
from viewcast.onnx_graphs import Arrays as Arrays
from viewcast.sphere.directions import (
    Directions,
    Floats,
    Ints,
    from_yaw_pitch,
    geometric_median,
    normalize,
)
from viewcast.sphere.mixture import Mixture

_CHUNK = 128
"""Viewers at a time, whose activations stay in the processor's cache."""
_ENCODE_CHUNK = 32
_MAX_CACHED_BYTES = 64e6


class Prediction(NamedTuple):
    """What a model says of a batch of viewers, in the video's frame."""

    path: Floats
    """(n, 25, 2): the best single path's yaw and pitch, in degrees."""
    paths: Directions | None = None
    """(n, samples, 25, 3), from a model that samples."""
    blobs: Floats | None = None
    """(n, 5, 25, blobs): the fields of `Mixture`, from a model that gives its own."""
    candidates: Callable[[], Directions] | None = None
    """Gives (n, count, 25, 3), from a model trained to have one of a few paths near the truth."""
    memory: Floats | None = None
    """(n, 3, 23): with the new poses taken in, from a graph that does so."""

    @property
    def mixture(self) -> Mixture | None:
        """The model's own distribution, if it gives one."""
        return None if self.blobs is None else Mixture(*self.blobs.swapaxes(0, 1))

    def directions(self) -> Directions:
        """(n, 25, 3): the best path as unit vectors."""
        return from_yaw_pitch(self.path[..., 0], self.path[..., 1])


Model = Callable[[Observations], Prediction]


class Runner(Protocol):
    """A network in some runtime."""

    def forward(self, inputs: Arrays) -> Arrays: ...

    def encode(self, maps: Arrays) -> Floats: ...


class NetworkModel:
    """Prepares a network's inputs, and remembers its encodings of each video's moments."""

    def __init__(self, signature: Signature, maps: str, runner: Runner) -> None:
        self.signature, self.maps, self.runner = signature, maps, runner
        self._encodings: WeakKeyDictionary[object, dict[object, Floats]] = WeakKeyDictionary()

    def __call__(self, observations: Observations) -> Prediction:
        outputs = self._forward(viewer_inputs(self.signature, observations), observations)
        if "path" not in outputs:
            outputs["path"] = geometric_median(normalize(outputs["paths"]), axis=1)
        raw = {f"raw_{name}": outputs[name] for name in ("path", "mixture") if name in outputs}
        finish = forecast_session(
            self.signature.frame, self.signature.pitch_leeway_deg, "mixture" in outputs
        )
        outputs |= finish(raw | {"heading_deg": observations.poses[:, -1:, :1]})
        return self._prediction(outputs, observations)

    def _prediction(self, outputs: Arrays, observations: Observations) -> Prediction:
        paths = self._in_video_frame(outputs["paths"], observations) if "paths" in outputs else None
        candidates = None
        if "candidates" in outputs:
            candidates = partial(self._in_video_frame, outputs["candidates"], observations)
        mixture, memory = outputs.get("mixture"), outputs.get("new_state")
        return Prediction(outputs["path"], paths, mixture, candidates, memory)

    def _in_video_frame(self, paths: Floats, observations: Observations) -> Directions:
        """For several paths a viewer, of any length."""
        if self.signature.frame == "viewer":
            paths = paths @ observations.to_video_frame[:, None]
        return normalize(paths)

    def _forward(self, inputs: Arrays, observations: Observations) -> Arrays:
        if self.signature.maps:
            inputs["scene"] = self._scenes(observations)
        count = len(observations)
        if count <= _CHUNK:
            return self.runner.forward(inputs)
        parts = [
            self.runner.forward({name: array[at : at + _CHUNK] for name, array in inputs.items()})
            for at in range(0, count, _CHUNK)
        ]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def _scenes(self, observations: Observations) -> Floats:
        rows = np.arange(len(observations))
        encoded: dict[int, Floats] = {}
        for scene, members in observations.scenes:
            found = self._encoded(scene, observations.step[members])
            encoded.update(zip(rows[members].tolist(), found, strict=True))
        return np.stack([encoded[row] for row in range(len(rows))])

    def _encoded(self, scene: VideoContext, steps: Ints) -> list[Floats]:
        # An audience's revision is replaced when it changes, which drops its encodings with it.
        source = scene.content or (scene.audience.revision if scene.audience else self)
        cache = self._encodings.setdefault(source, {})
        if cache and len(cache) * next(iter(cache.values())).nbytes > _MAX_CACHED_BYTES:
            cache.clear()
        missing = sorted({step for step in steps.tolist() if (step, scene.live) not in cache})
        for at in range(0, len(missing), _ENCODE_CHUNK):
            part = missing[at : at + _ENCODE_CHUNK]
            found = self.runner.encode(map_inputs(self.signature, self.maps, scene, np.array(part)))
            cache.update(zip([(step, scene.live) for step in part], found, strict=True))
        return [cache[step, scene.live] for step in steps.tolist()]


class GraphModel(NetworkModel):
    """The same in one call, for a runner that holds the whole of `graph.forecast_graph`."""

    def __call__(self, observations: Observations) -> Prediction:
        inputs = graph_inputs(observations)
        if "heading" in self.signature.inputs:
            inputs["heading"] = heading_input(observations)
        return self._prediction(self._forward(inputs, observations), observations)
