"""Draws and encodes the generated scene: python -m viewcast.serving.generated_encode FOLDER"""

import signal
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from viewcast.encoding.encoder import encode
from viewcast.errors import ViewcastError
from viewcast.files import locked
from viewcast.serving.generated import generated_audience, generated_scene
from viewcast.serving.settings import GENERATED_ID
from viewcast.synthetic.writing import write_scene

_ROWS, _RATE_HZ = 384, 15
"""Small enough to be ready in some seconds on one core."""
_CRF, _VERSIONS = 26, 3
_CORES = 2
"""A service may have viewers to answer meanwhile."""


def write_generated_encode(folder: Path) -> None:
    """Encode the scene with versions and an ordinary encode, so that the page shows all it can."""
    # Each worker of a service may start one of these. The later ones find the work done.
    with locked(folder, wait=True), TemporaryDirectory(prefix="viewcast-scene-") as scratch:
        source = Path(scratch, f"{GENERATED_ID}.mp4")
        write_scene(generated_scene(), source, _ROWS, _RATE_HZ, textured=True)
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


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # So that the scratch files go too.
    try:
        write_generated_encode(Path(sys.argv[1]))
    except (ViewcastError, OSError) as error:
        sys.exit(f"viewcast: {error}")
