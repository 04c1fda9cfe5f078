"""Converted frames as arrays, cutting tiles from them, and the error of each tile."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import av
import numpy as np
from numpy.typing import NDArray

from viewcast.encoding.viewed_quality import psnr_db
from viewcast.media.colour import ColourTags
from viewcast.media.geometry import EYES_ACROSS_AND_DOWN
from viewcast.sphere.directions import Floats, grid_areas

Plane = NDArray[np.uint8]

_FULL_SCALE = 255


class TileGrid(NamedTuple):
    """Equal tiles over each eye of a frame. `tile_width` and `tile_height` are one eye's pixels."""

    rows: int
    cols: int
    tile_width: int
    tile_height: int
    layout: str
    """How a whole frame holds the eyes. A tile always has its left eye above its right one."""

    @property
    def eyes(self) -> int:
        return 1 if self.layout == "mono" else 2

    def row_areas(self) -> Floats:
        """(rows, tile_height): the sphere's area at each row of pixels."""
        return grid_areas(self.rows * self.tile_height, 1).reshape(self.rows, self.tile_height)

    def as_tiles(self, plane: Plane) -> Plane:
        """A view of a frame's plane as (rows, cols, eyes, a tile's height, a tile's width)."""
        across, down = EYES_ACROSS_AND_DOWN[self.layout]
        height = len(plane) // (down * self.rows)
        blocks = plane.reshape(down, self.rows, height, across, self.cols, -1)
        by_tile = blocks.transpose(1, 4, 0, 3, 2, 5)
        return by_tile.reshape(self.rows, self.cols, self.eyes, height, -1)


def planes_of(frame: av.VideoFrame) -> list[Plane]:
    """Views of a yuv420p frame's Y, U and V."""
    return [
        np.asarray(plane, np.uint8).reshape(-1, plane.line_size)[: plane.height, : plane.width]
        for plane in frame.planes
    ]


def frame_of(planes: Sequence[Plane], colour: ColourTags) -> av.VideoFrame:
    """A yuv420p frame from one tile's Y, U and V, each of the shape (eyes, height, width)."""
    samples = np.concatenate([plane.ravel() for plane in planes])
    frame = av.VideoFrame.from_ndarray(samples.reshape(-1, planes[0].shape[-1]), "yuv420p")
    colour.apply_to(frame)
    return frame


def row_errors(original: Plane, decoded: Plane) -> Floats:
    """Each row's mean squared error in (..., eyes, height, width) lumas. Full scale is 1."""
    error = np.subtract(original, decoded, dtype=np.float32)
    mean_squares: Floats = np.vecdot(error, error).mean(axis=-2) / error.shape[-1]
    return mean_squares / _FULL_SCALE**2


def weighted_psnr_db(frames_row_errors: Iterable[Floats], row_areas: Floats) -> Floats:
    """The PSNR over some frames' `row_errors`, in which a row counts by its area on the sphere."""
    errors = np.mean(list(frames_row_errors), axis=0)
    return psnr_db(np.vecdot(errors, row_areas) / row_areas.sum(axis=-1))
