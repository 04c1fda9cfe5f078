"""Prepares tile grids away from the event loop, and keeps those in use. Nobody is refused one."""

import asyncio
from collections import OrderedDict
from typing import NamedTuple

from viewcast.sphere.tiles import TileProjector, tile_projector

_FOV_STEP_DEG = 10
_MOST_TILES_KEPT = 100_000
_TILES_OVERHEAD = 500
"""What any grid costs, counted in tiles. So about 170 of 6 × 12 are kept, or 40 of the largest."""


class ViewGrid(NamedTuple):
    """A grid of tiles, as seen with one field of view."""

    rows: int
    cols: int
    fov: tuple[float, float]


class GridCache:
    """Holds the projectors of the grids used last, so that `tile_projector` finds them at once."""

    def __init__(self) -> None:
        self._held: OrderedDict[ViewGrid, list[TileProjector]] = OrderedDict()
        self._building = asyncio.Lock()

    async def ready(self, rows: int, cols: int, fov: tuple[float, float]) -> ViewGrid:
        """Give a grid whose projectors are built. `fov` is the view's two sides in degrees."""
        # Every window has its own shape. Rounded, they share grids, and with that batches.
        grid = ViewGrid(rows, cols, (_rounded(fov[0]), _rounded(fov[1])))
        if grid not in self._held:
            async with self._building:
                if grid not in self._held:
                    self._held[grid] = await asyncio.to_thread(_projectors, grid)
                    self._drop_least_used()
        self._held.move_to_end(grid)
        return grid

    def _drop_least_used(self) -> None:
        def cost() -> int:
            return sum(grid.rows * grid.cols + _TILES_OVERHEAD for grid in self._held)

        while len(self._held) > 1 and cost() > _MOST_TILES_KEPT:
            self._held.popitem(last=False)


def _rounded(degrees: float) -> float:
    return (degrees + _FOV_STEP_DEG / 2) // _FOV_STEP_DEG * _FOV_STEP_DEG


def _projectors(grid: ViewGrid) -> list[TileProjector]:
    return [tile_projector(*grid, "share"), tile_projector(*grid, "any")]
