"""Rendering what a viewer sees: a flat picture of one direction of a frame's left eye."""

import math

import numpy as np

from viewcast.encoding.viewed_quality import VIEW_FOV
from viewcast.media.geometry import EYES_ACROSS_AND_DOWN, Geometry
from viewcast.sphere.directions import Directions, from_yaw_pitch, to_yaw_pitch
from viewcast.sphere.projections import bilinear_taps

_HALF_WIDTH = math.tan(math.radians(VIEW_FOV[0] / 2))
_MIN_SIDE, _MAX_SIDE = 64, 1440


class FlatView:
    """The protocol's view in one direction, with as much detail at its centre as the video has.

    Args:
        direction: Where the viewer faces.
        geometry: How the frames hold the sphere.
        eye_height: One eye's rows in those frames.
    """

    def __init__(self, direction: Directions, geometry: Geometry, eye_height: int) -> None:
        side = 2 * round(_HALF_WIDTH * eye_height / math.pi)
        self.side = min(max(side, _MIN_SIDE), _MAX_SIDE)
        self._geometry = geometry
        right = from_yaw_pitch(to_yaw_pitch(direction)[0] + 90, 0)
        down = np.cross(direction, right)
        across = _HALF_WIDTH * ((2 * np.arange(self.side) + 1) / self.side - 1)
        rays = direction + across[:, None, None] * down + across[:, None] * right
        self._taps, self._weights = bilinear_taps(
            rays.astype(np.float32), eye_height, 2 * eye_height
        )

    def render(self, frame: np.ndarray) -> np.ndarray:
        """(side, side, ...) floats, from a frame's (rows, cols, ...) samples."""
        across, down = EYES_ACROSS_AND_DOWN[self._geometry.layout]
        eye = frame[: frame.shape[0] // down, : frame.shape[1] // across]
        if self._geometry.half_sphere:
            behind = eye.shape[1] // 2
            eye = np.pad(eye, [(0, 0), (behind, behind), *[(0, 0)] * (eye.ndim - 2)])
        samples = eye.reshape(-1, *eye.shape[2:]).take(self._taps, axis=0)
        weights = self._weights.reshape(*self._weights.shape, *[1] * (eye.ndim - 2))
        view: np.ndarray = (weights * samples).sum(axis=0)
        return view
