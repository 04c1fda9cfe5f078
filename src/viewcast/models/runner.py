"""From observations to a prediction in the video's frame, whichever runtime holds the network."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Protocol
from weakref import WeakKeyDictionary

import numpy as np

from viewcast.models.inputs import viewer_inputs
from viewcast.models.maps import map_inputs
from viewcast.models.observations import Observations, Scene
from viewcast.models.signature import Signature
from viewcast.sphere.directions import (
    Directions,
    Floats,
    Ints,
    from_yaw_pitch,
    geometric_median,
    normalize,
    to_yaw_pitch,
)
from viewcast.sphere.mixture import Mixture

Arrays = dict[str, Floats]

_CHUNK = 128
_ENCODE_CHUNK = 32
_MAX_CACHED_BYTES = 64e6


class Prediction(NamedTuple):
    path: Directions
    """(n, 25, 3): the best single path, as vectors of any length. Read it through the methods."""
    paths: Directions | None = None
    """(n, samples, 25, 3), from a model that samples."""
    mixture: Mixture | None = None
    """(n, 25, blobs), from a model that gives its own."""
    candidates: Callable[[], Directions] | None = None
    """Gives (n, count, 25, 3), from a model trained to have one of a few paths near the truth."""
    pitch_leeway_deg: float | None = None
    """As in `Signature`. It is applied here, which is cheaper than in the graph."""

    def angles(self) -> tuple[Floats, Floats]:
        """The best path's yaw and pitch."""
        yaw, pitch = to_yaw_pitch(self.path)
        if self.pitch_leeway_deg is None or self.mixture is None:
            return yaw, pitch
        expected = np.vecdot(self.mixture.weight, self.mixture.pitch)
        if not np.count_nonzero(np.abs(pitch - expected) > self.pitch_leeway_deg):
            return yaw, pitch
        bounds = (expected + side * self.pitch_leeway_deg for side in (-1, 1))
        return yaw, pitch.clip(*bounds).clip(-90, 90)

    def directions(self) -> Directions:
        """The best path as unit vectors."""
        held = self.pitch_leeway_deg is not None
        return from_yaw_pitch(*self.angles()) if held else normalize(self.path)


Model = Callable[[Observations], Prediction]


class Runner(Protocol):
    def forward(self, inputs: Arrays) -> Arrays: ...

    def encode(self, maps: Arrays) -> Floats: ...


class NetworkModel:
    """Prepares a network's inputs, and remembers its encodings of each video's moments."""

    def __init__(self, signature: Signature, maps: str, runner: Runner) -> None:
        self.signature, self.maps, self.runner = signature, maps, runner
        self._encodings: WeakKeyDictionary[object, dict[object, Floats]] = WeakKeyDictionary()

    def __call__(self, observations: Observations) -> Prediction:
        inputs = viewer_inputs(self.signature, observations)
        if self.signature.maps:
            inputs["scene"] = self._scenes(observations)
        outputs = self._forward(inputs, len(observations))

        paths = self._in_video_frame(outputs["paths"], observations) if "paths" in outputs else None
        turned = self.signature.frame == "viewer"
        if paths is None or "path" in outputs:
            path = outputs["path"] @ observations.to_video_frame if turned else outputs["path"]
        else:
            path = geometric_median(paths, axis=1)
        mixture = None
        if (blobs := outputs.get("mixture")) is not None:
            yaw = blobs[:, 1]
            if turned:
                yaw = yaw + np.degrees(observations.heading_rad).reshape(-1, 1, 1)
            mixture = Mixture(blobs[:, 0], yaw, blobs[:, 2], blobs[:, 3], blobs[:, 4])
        candidates = None
        if "candidates" in outputs:
            candidates = partial(self._in_video_frame, outputs["candidates"], observations)
        return Prediction(path, paths, mixture, candidates, self.signature.pitch_leeway_deg)

    def _in_video_frame(self, paths: Floats, observations: Observations) -> Directions:
        """For several paths a viewer, of any length."""
        if self.signature.frame == "viewer":
            paths = paths @ observations.to_video_frame[:, None]
        return normalize(paths)

    def _forward(self, inputs: Arrays, count: int) -> Arrays:
        if count <= _CHUNK:
            return self.runner.forward(inputs)
        # Chunks keep the activations in the processor's cache.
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

    def _encoded(self, scene: Scene, steps: Ints) -> list[Floats]:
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
