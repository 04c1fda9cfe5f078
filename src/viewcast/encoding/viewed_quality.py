"""The quality that viewers see: the luma PSNR of a flat view in each one's direction."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from viewcast.sphere.directions import Directions, Floats
from viewcast.sphere.viewport import Tiling

VIEW_FOV = (100.0, 100.0)
"""The protocol's view, in degrees."""
ERROR_GRID = (48, 96)
"""Errors are averaged in cells of 3.75°, so that a picture is compared once for all its viewers."""
MAX_PSNR_DB = 60.0
"""A flat picture is coded without loss, and must not seem infinitely good."""

_RAYS_ACROSS = 96


def cell_errors(
    original: NDArray[Any], decoded: NDArray[Any], grid: tuple[int, int] = ERROR_GRID, bits: int = 8
) -> Floats:
    """The mean squared error in each cell of two luma planes, with full scale as 1."""
    squares = np.subtract(original, decoded, dtype=np.float32)
    squares *= squares
    for axis, cells in enumerate(grid):
        edges = np.arange(cells + 1) * squares.shape[axis] // cells
        # A picture with fewer pixels than cells gives each cell the pixel that it lies in.
        pixels = np.expand_dims(np.maximum(np.diff(edges), 1), 1 - axis).astype(np.float32)
        squares = np.add.reduceat(squares, edges[:-1], axis=axis) / pixels
    errors: Floats = squares / (2**bits - 1) ** 2
    return errors


def view_weights(directions: Directions) -> Floats:
    """(views, cells): each cell of `ERROR_GRID`'s share of the pixels of each view."""
    shares = Tiling(*ERROR_GRID, VIEW_FOV).shares(directions, _RAYS_ACROSS)
    return shares.reshape(len(directions), -1).astype(np.float32)


def psnr_db(mean_squares: Floats) -> Floats:
    """From mean squared errors with full scale as 1."""
    decibels: Floats = -10 * np.log10(np.maximum(mean_squares, 10 ** (-MAX_PSNR_DB / 10)))
    return decibels
