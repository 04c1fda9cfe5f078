"""From a mixture to what it implies for each tile.

The mixture is binned into cells, and each cell's effect on each tile is tabled once. Tiles in a row
differ only by a turn, so the sum over yaw is a circular convolution, done in a Fourier basis.
"""

from functools import lru_cache
from typing import Literal

import numpy as np

from viewcast.sphere.directions import Floats, Ints, from_yaw_pitch, wrap_deg
from viewcast.sphere.mixture import Mixture, pitch_cdf, yaw_cdf
from viewcast.sphere.viewport import MAX_COLS, MAX_ROWS, FieldOfView, Rule, Tiling

Measure = Rule | Literal["share"]

_MIN_BANDS, _MIN_SECTORS = 16, 32
_LEVELS_PER_OCTAVE = 4
_SPREADS = 2 ** (np.arange(25) / _LEVELS_PER_OCTAVE)
_ANGLES = wrap_deg(np.arange(360.0))[:, None, None]
"""The tables have a row for each whole degree and spread. An index wraps as its angle does."""
# These four act on a blob's yaw, pitch, and the octaves of its two spreads.
_SCALES = np.array([1, 1, _LEVELS_PER_OCTAVE, _LEVELS_PER_OCTAVE], np.float32)[:, None]
_LOWEST = np.array([-3600, -90, 0, 0], np.float32)[:, None]
_HIGHEST = np.array([3600, 90, len(_SPREADS) - 1, len(_SPREADS) - 1], np.float32)[:, None]
_STRIDES = np.array([[len(_SPREADS), 0, 1, 0], [0, len(_SPREADS), 0, 1]], np.float32)
_NEVER, _ALWAYS = np.array(0, np.float32), np.array(1, np.float32)
_UNHASHABLE = (list, np.ndarray)
_CHUNK_MIXTURES, _CHUNK_BLOBS = 200, 3200
"""The most at a time, whose working arrays stay in the processor's cache."""


class TileProjector:
    """Gives each tile's chance of being in view, or its expected share of the viewport."""

    def __init__(self, tiling: Tiling, measure: Measure) -> None:
        self.rows, self.cols = tiling.rows, tiling.cols
        # Cells are about half a tile across, and never over 11.25°.
        bands = min(max(_MIN_BANDS, tiling.rows * 16 // 9), MAX_ROWS)
        per_tile = -(-min(max(_MIN_SECTORS, 2 * tiling.cols), MAX_COLS) // tiling.cols)
        sectors = per_tile * tiling.cols
        first_centre = -180 + 180 / tiling.cols

        orders = np.r_[0 : sectors // 2 + 1, 1 : (sectors + 1) // 2]
        angles = 2 * np.pi * np.outer(orders, np.arange(sectors)) / sectors
        fourier = np.where(
            np.arange(sectors)[:, None] <= sectors // 2, np.cos(angles), np.sin(angles)
        )
        effects = _cell_effects(tiling, measure, bands, per_tile, first_centre)
        self._effects = _single(np.einsum("ka,bar->kbr", np.cos(angles), effects))
        self._to_columns = _single(fourier[:, ::per_tile] / (fourier**2).sum(1, keepdims=True))

        edges = first_centre + (np.arange(sectors + 1) - 0.5) * 360 / sectors
        spreads = _less_binning(360 / sectors)
        by_sector = np.diff(yaw_cdf(edges, _ANGLES, spreads))
        self._by_yaw = _single((by_sector @ fourier.T).reshape(-1, sectors))
        by_band = np.diff(
            pitch_cdf(np.linspace(-90, 90, bands + 1), _ANGLES, _less_binning(180 / bands))
        )
        self._by_pitch = _single(by_band.reshape(-1, bands))

    def __call__(self, mixture: Mixture) -> Floats:
        """(..., rows, cols) for a mixture of shape (..., blobs)."""
        shape = mixture.weight.shape
        weight = mixture.weight.reshape(-1, shape[-1], 1)
        table_rows = _table_rows(mixture).reshape(2, -1, shape[-1])
        sectors, bands, _ = self._effects.shape
        tiles = np.empty((len(weight) * self.rows, self.cols), np.float32)
        chunk = min(_CHUNK_BLOBS // shape[-1] or 1, _CHUNK_MIXTURES)
        for start in range(0, len(weight), chunk):
            stop = start + chunk
            by_yaw = self._by_yaw.take(table_rows[0, start:stop], 0, mode="wrap")
            by_pitch = self._by_pitch.take(table_rows[1, start:stop], 0, mode="wrap")
            by_pitch *= weight[start:stop]
            cells = np.empty((sectors, len(by_yaw), bands), np.float32)
            np.matmul(by_yaw.mT, by_pitch, out=cells.swapaxes(0, 1))
            by_row = (cells @ self._effects).reshape(sectors, -1)
            part = by_row.T.dot(self._to_columns, tiles[start * self.rows : stop * self.rows])
            part.clip(_NEVER, _ALWAYS, part)
        return tiles.reshape(*shape[:-1], self.rows, self.cols)


def tile_projector(rows: int, cols: int, fov: FieldOfView, measure: Measure) -> TileProjector:
    """The projector for a grid, built on first use and then shared."""
    return _cached(rows, cols, tuple(fov) if isinstance(fov, _UNHASHABLE) else fov, measure)


@lru_cache(maxsize=32)
def _cached(rows: int, cols: int, fov: FieldOfView, measure: Measure) -> TileProjector:
    return TileProjector(Tiling(rows, cols, fov), measure)


def _cell_effects(
    tiling: Tiling, measure: Measure, bands: int, per_tile: int, first_centre: float
) -> Floats:
    """(bands, sectors, rows): the measure for the first column, averaged over each cell."""
    fine = 4 if tiling.cols <= 64 else 2
    pitches = ((np.arange(bands * fine) + 0.5) / (bands * fine) - 0.5) * 180
    within = (np.arange(per_tile * fine) + 0.5) / fine - 0.5
    views = from_yaw_pitch(first_centre + within * 360 / (per_tile * tiling.cols), pitches[:, None])
    if measure == "share":
        exact = tiling.shares(views, pixels=max(32, tiling.cols))
    else:
        exact = tiling.in_view(views, measure).astype(np.float32)
    cells = exact.reshape(bands, fine, per_tile, fine, tiling.rows, tiling.cols).mean(axis=(1, 3))
    # Looking c tiles further right is the same as asking about the tile c to the left.
    turned = cells[..., -np.arange(tiling.cols)].transpose(0, 3, 1, 2)
    effects: Floats = turned.reshape(bands, -1, tiling.rows)
    return effects


def _less_binning(cell_deg: float) -> Floats:
    """The tabled spreads, less the blur that binning and averaging over cells add."""
    spreads: Floats = np.sqrt(np.maximum(_SPREADS**2 - cell_deg**2 / (2 * np.pi**2), 0.75**2))
    return spreads[:, None]


def _table_rows(mixture: Mixture) -> Ints:
    """Each blob's row in the yaw table, and in the pitch table."""
    values = np.concatenate(mixture[1:], dtype=np.float32).reshape(4, -1)
    spreads = values[2:]
    np.log2(spreads, spreads)
    values *= _SCALES
    # Unlike `clip`, these bound NaN too, whose index would take an age to wrap.
    np.fmin(np.fmax(values, _LOWEST, values), _HIGHEST, values)
    rows: Ints = _STRIDES.dot(np.rint(values, values)).astype(np.intp)
    return rows


def _single(values: Floats) -> Floats:
    # Subnormal numbers would slow every later multiplication many times over.
    return np.ascontiguousarray(np.where(np.abs(values) < 1e-9, 0, values), dtype=np.float32)
