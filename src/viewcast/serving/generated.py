"""The scene that the page plays when it is given no video. No person was recorded."""

import subprocess
import sys
from functools import cache
from importlib.metadata import version
from pathlib import Path
from threading import Lock

import numpy as np

from viewcast.adaptation import encodes
from viewcast.audience.sums import Audience
from viewcast.datasets.registry import cache_folder
from viewcast.errors import ViewcastError
from viewcast.serving.page_media import EncodeFolder, MediaFacts
from viewcast.serving.settings import GENERATED_ID
from viewcast.sphere.directions import to_yaw_pitch
from viewcast.synthetic.scene import Scene, generate_scenes
from viewcast.synthetic.viewers import generate_traces, simulate_viewers
from viewcast.traces.clock import RATE_HZ

_SECONDS, _VIEWERS, _SEED = 16, 40, 0
_ENCODER_MODULE = "viewcast.serving.generated_encode"


def generated_scene() -> Scene:
    """Where its targets are, and how they sound."""
    return next(iter(generate_scenes(1, _SECONDS, _SEED).values()))


@cache
def generated_audience() -> Audience:
    """Its simulated viewers."""
    traces = generate_traces(1, _VIEWERS, _SECONDS, _SEED)
    return Audience(GENERATED_ID).add(traces.viewings(traces.videos[0]))


class GeneratedScene:
    """The scene's encode, which is made when a page first asks for it, and then kept in the cache.

    Another process makes it, so that viewers are not held up and the service can stop at once.
    """

    def __init__(self) -> None:
        self._encoder: subprocess.Popen[bytes] | None = None
        self._starting = Lock()

    def describe(self) -> MediaFacts:
        if (_folder() / encodes.INDEX).is_file():
            fields, duration_s = EncodeFolder(_folder()).describe()
            return MediaFacts(fields | {"tour": _tour()}, duration_s)
        with self._starting:
            if self._encoder is None or self._encoder.poll() == 0:
                command = [sys.executable, "-m", _ENCODER_MODULE, str(_folder())]
                # In its own session, Ctrl+C does not reach it. `close` stops it.
                self._encoder = subprocess.Popen(command, start_new_session=True)
            elif self._encoder.returncode is not None:
                raise ViewcastError(
                    f"The generated scene could not be encoded into {_folder()}. "
                    "Set VIEWCAST_CACHE to a folder that can be written."
                )
        return MediaFacts({"kind": "preparing"})

    def find(self, name: str) -> Path | None:
        return EncodeFolder(_folder()).find(name)

    def close(self) -> None:
        if self._encoder is not None:
            self._encoder.terminate()
            self._encoder.wait()


def _folder() -> Path:
    return cache_folder() / f"{GENERATED_ID}-{_release()}"


@cache
def _release() -> str:
    return version("viewcast")


@cache
def _tour() -> dict[str, object]:
    """A simulated viewer from outside the audience, whom the view follows until it is dragged."""
    directions = simulate_viewers(generated_scene(), 1, np.random.default_rng(1))[0]
    yaw, pitch = to_yaw_pitch(directions)
    path = np.transpose([np.unwrap(yaw, period=360), pitch]).astype(float)
    return {"rate_hz": RATE_HZ, "path": path.round(2).tolist()}
