"""Draws and encodes the generated scene: python -m viewcast.serving.generated_encode FOLDER"""

import signal
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from viewcast.encoding.encoder import encode
from viewcast.errors import ViewcastError
from viewcast.files import locked
from viewcast.media.content import Pictures
from viewcast.media.writing import SAMPLE_RATE_HZ, write_video
from viewcast.serving.generated import generated_audience, generated_scene
from viewcast.serving.settings import GENERATED_ID
from viewcast.sphere.directions import Floats, grid_directions
from viewcast.synthetic.rendering import render_pictures, render_sound

_ROWS, _RATE_HZ = 384, 15
"""Small enough to be ready in some seconds on one core."""
_CRF, _VERSIONS = 30, 4
_CORES = 2
"""A service may have viewers to answer meanwhile."""
_WAVES = 24
_WAVES_PER_RADIAN = (15, 110)
_RIPPLE_LEVELS = 14
_RIPPLE_PERIOD_S = 3.0


def write_generated_encode(folder: Path) -> None:
    """Encode the scene with versions and an ordinary encode, so that the page shows all it can."""
    # Each worker of a service may start one of these. The later ones find the work done.
    with locked(folder, wait=True), TemporaryDirectory(prefix="viewcast-scene-") as scratch:
        source = Path(scratch, f"{GENERATED_ID}.mp4")
        sound = partial(render_sound, generated_scene(), SAMPLE_RATE_HZ)
        write_video(source, _pictures(), _RATE_HZ, sound)
        encode(
            source,
            folder,
            generated_audience(),
            video=GENERATED_ID,
            rungs=[f"{_ROWS}:{_CRF}"],
            versions=_VERSIONS,
            keep_ordinary=True,
            workers=_CORES,
        )


def _pictures() -> Iterator[Pictures]:
    """The scene under slow ripples. A still, smooth landscape would cost no bits anywhere."""
    now, a_quarter_later = _ripples()
    for index, picture in enumerate(render_pictures(generated_scene(), _ROWS, _RATE_HZ)):
        phase = np.float32(2 * np.pi * index / _RATE_HZ / _RIPPLE_PERIOD_S)
        ripple = (np.cos(phase) * now + np.sin(phase) * a_quarter_later).astype(np.int16)
        yield (picture + ripple[..., None]).clip(0, 255).astype(np.uint8)


def _ripples() -> tuple[Floats, Floats]:
    """Plane waves in random directions, at two moments, in levels of brightness."""
    random = np.random.default_rng(0)
    waves = random.normal(size=(3, _WAVES))
    waves *= np.geomspace(*_WAVES_PER_RADIAN, _WAVES) / np.linalg.norm(waves, axis=0)
    phases = grid_directions(_ROWS, 2 * _ROWS) @ waves + random.uniform(0, 2 * np.pi, _WAVES)
    phases, scale = phases.astype(np.float32), _RIPPLE_LEVELS / _WAVES**0.5
    return scale * np.cos(phases).sum(axis=-1), scale * np.sin(phases).sum(axis=-1)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # So that the scratch files go too.
    try:
        write_generated_encode(Path(sys.argv[1]))
    except (ViewcastError, OSError) as error:
        sys.exit(f"viewcast: {error}")
