"""Where a video's pictures hold detail, which is where an encoder leaves error."""

import io
import math
import zlib
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from zipfile import BadZipFile

import numpy as np

from viewcast.adaptation.encodes import MAP_GRID
from viewcast.encoding.ladder import Ladder
from viewcast.encoding.threads import share_cores
from viewcast.sphere.directions import Floats

DETAIL_FILE = "measurements/detail.npz"
"""An encode keeps its `relative_errors`, so that checking a new audience decodes no video."""

_ROWS = 384
_SAMPLE_EVERY_S, _MOST_SAMPLES = 8, 100
_ERROR_EXPONENT = 0.6
"""A region's squared error grows with about this power of its mean squared gradient."""


def relative_errors(ladder: Ladder) -> Floats:
    """(segments, rows, cols): each region's expected error in an ordinary encode, in any unit.

    It comes from a few keyframes, so it costs a small part of one pass of the decoder. Behind a
    half sphere it is 0.
    """
    duration_s = float(ladder.duration_s)
    samples = min(math.ceil(duration_s / _SAMPLE_EVERY_S), _MOST_SAMPLES, ladder.segments)

    def errors_near(time_s: float) -> Floats:
        video = copy(ladder.video)
        video.threads = 1
        return _errors_of(video.picture_near(time_s, _ROWS))

    times_s = (np.arange(samples) + 0.5) * duration_s / samples
    with ThreadPoolExecutor(share_cores(ladder, samples).workers) as pool:
        errors = np.array(list(pool.map(errors_near, times_s.tolist())))
    if ladder.video.half_sphere:
        quarter = MAP_GRID[1] // 4
        errors[..., :quarter] = errors[..., -quarter:] = 0
    return errors[((np.arange(ladder.segments) + 0.5) * samples / ladder.segments).astype(np.intp)]


def pack_detail(errors: Floats) -> bytes:
    file = io.BytesIO()
    np.savez_compressed(file, errors=errors)
    return file.getvalue()


def unpack_detail(stored: bytes | None) -> Floats | None:
    """None if the file is missing or damaged, as it can be worked out again."""
    try:
        errors: Floats = np.load(io.BytesIO(stored or b""))["errors"]
    except (BadZipFile, EOFError, KeyError, ValueError, zlib.error):
        return None
    return errors


def _errors_of(rgb: np.ndarray) -> Floats:
    green = rgb[..., 1].astype(np.float32)  # Most of luma, and enough for this.
    squares = np.diff(green, axis=0, append=green[-1:]) ** 2
    squares += np.diff(green, axis=1, append=green[:, -1:]) ** 2
    rows, cols = MAP_GRID
    gradients = squares.reshape(rows, _ROWS // rows, cols, -1).mean(axis=(1, 3))
    errors: Floats = (gradients + 1) ** _ERROR_EXPONENT
    return errors
