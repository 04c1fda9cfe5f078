"""From a mixture to what it implies for each tile.

The mixture is binned into cells, and each cell's effect on each tile is tabled once. Tiles in a row
differ only by a turn, so the sum over yaw is a circular convolution, done in a Fourier basis.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Literal, NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from viewcast.onnx_graphs import Arrays, GraphBuilder, Session, Value
from viewcast.sphere.directions import Floats, from_yaw_pitch, wrap_deg
from viewcast.sphere.mixture import TURNS_DEG, Mixture
from viewcast.sphere.viewport import MAX_COLS, MAX_ROWS, FieldOfView, Rule, Tiling

Measure = Rule | Literal["share"]

_MIN_BANDS, _MIN_SECTORS = 16, 32
_LEVELS_PER_OCTAVE = 4
_SPREADS = 2 ** (np.arange(25) / _LEVELS_PER_OCTAVE)
_ANGLES = wrap_deg(np.arange(360.0))[:, None, None]
"""The tables have a row for each whole degree and spread. An index wraps as its angle does."""
_CHUNK_BLOBS = 3200
"""The most at a time, whose working arrays stay in the processor's cache."""


class _Cells(NamedTuple):
    """The sphere in bands of pitch and sectors of yaw, for a grid with `cols` columns."""

    bands: int
    sectors: int
    cols: int

    @classmethod
    def of(cls, tiling: Tiling) -> "_Cells":
        """Cells about half a tile across, and never over 11.25°."""
        bands = min(max(_MIN_BANDS, tiling.rows * 16 // 9), MAX_ROWS)
        sectors = min(max(_MIN_SECTORS, 2 * tiling.cols), MAX_COLS)
        return cls(bands, math.ceil(sectors / tiling.cols) * tiling.cols, tiling.cols)


class TileProjector:
    """Gives each tile's chance of being in view, or its expected share of the viewport."""

    def __init__(self, tiling: Tiling, measure: Measure) -> None:
        self.rows, self.cols = tiling.rows, tiling.cols
        cells = _Cells.of(tiling)
        self._tables = _grid_tables(tiling, measure) | {
            "by_yaw": _computed(_yaw_table, cells.sectors, cells.cols),
            "by_pitch": _computed(_pitch_table, cells.bands),
        }
        self._session = _session(cells.sectors, cells.bands)

    def __call__(self, mixture: Mixture) -> Floats:
        """(..., rows, cols) for a mixture of shape (..., blobs)."""
        *shape, blobs = mixture.weight.shape
        fields = np.array(mixture, np.float32).reshape(len(mixture), -1, 1, blobs)
        return self.stacked(fields.swapaxes(0, 1)).reshape(*shape, self.rows, self.cols)

    def stacked(self, mixtures: Floats) -> Floats:
        """(n, steps, rows, cols) for the (n, 5, steps, blobs) fields of mixtures."""
        count, _, steps, blobs = mixtures.shape
        chunk = max(_CHUNK_BLOBS // (steps * blobs), 1)
        if 0 < count <= chunk:
            tiles = self._session(self._tables | {"mixtures": mixtures})["tiles"]
            return tiles.reshape(count, steps, self.rows, self.cols)
        tiles = np.empty((count, steps, self.rows, self.cols), np.float32)
        for start in range(0, count, chunk):
            tiles[start : start + chunk] = self.stacked(mixtures[start : start + chunk])
        return tiles


def tile_projector(rows: int, cols: int, fov: FieldOfView, measure: Measure) -> TileProjector:
    """The projector for a grid. It is shared while anyone holds it, and for a while after."""
    hashable_fov = tuple(fov) if isinstance(fov, list | np.ndarray) else fov
    return _recently_used(rows, cols, hashable_fov, measure)


def project_in_graph(mixtures: Value, tiling: Tiling, measure: Measure) -> Value:
    """`TileProjector` within another graph: (n × steps × rows, cols) from its mixtures.

    The large tables are left for the runtime to work out as it loads, to keep the file small.
    """
    graph, cells = mixtures.graph, _Cells.of(tiling)
    small = {name: graph.constant(table) for name, table in _grid_tables(tiling, measure).items()}
    by_yaw = _yaw_table(graph, cells.sectors, cells.cols)
    return _project(
        mixtures, (cells.sectors, cells.bands), by_yaw, _pitch_table(graph, cells.bands), **small
    )


_HELD: WeakValueDictionary[tuple[Tiling, Measure], TileProjector] = WeakValueDictionary()


@lru_cache(maxsize=32)
def _recently_used(rows: int, cols: int, fov: FieldOfView, measure: Measure) -> TileProjector:
    key = (Tiling(rows, cols, fov), measure)
    projector = _HELD[key] = _HELD.get(key) or TileProjector(*key)
    return projector


@lru_cache(maxsize=32)
def _session(sectors: int, bands: int) -> Session:
    """Its tables are inputs, so that many grids share it and the large ones."""
    graph = GraphBuilder()
    tiles = _project(
        graph.input("mixtures", "n", len(Mixture._fields), "steps", "blobs"),
        (sectors, bands),
        graph.input("by_yaw", "angles and spreads", sectors),
        graph.input("by_pitch", "angles and spreads", bands),
        graph.input("effects", sectors, bands, "rows"),
        graph.input("to_columns", sectors, "cols"),
    )
    return Session(graph.model(tiles=tiles))


def _project(
    mixtures: Value,
    cells_shape: tuple[int, int],
    by_yaw: Value,
    by_pitch: Value,
    effects: Value,
    to_columns: Value,
) -> Value:
    weight, angles, spreads = mixtures.split(1, 2, 2, axis=1)
    degree = (angles + 0.5).op("Floor")
    degree = degree - ((degree + 0.5) / 360).op("Floor") * 360
    level = spreads.op("Log") * (_LEVELS_PER_OCTAVE / math.log(2)) + 0.5
    row = (degree * len(_SPREADS) + level.clip(0, len(_SPREADS) - 1)).to_index()
    # Only a mixture that is not finite can miss the tables.
    ends = (mixtures.graph.constant(end, np.int32) for end in (0, len(_ANGLES) * len(_SPREADS) - 1))
    yaw_row, pitch_row = row.op("Clip", *ends).split(1, 1, axis=1)

    # Both are (n, 1, steps, blobs, ...), so their product sums over the blobs.
    waves = by_yaw.op("Gather", yaw_row)
    # A product with ones repeats each weight in half the time that broadcasting takes.
    weights = weight.reshape(0, 0, 0, 0, 1) @ np.ones((1, cells_shape[1]))
    bands = by_pitch.op("Gather", pitch_row) * weights
    cells = waves.transpose(0, 1, 2, 4, 3) @ bands
    by_wave = cells.reshape(-1, *cells_shape).transpose(1, 0, 2)
    by_row = (by_wave @ effects).flat()
    return by_row.op("Gemm", to_columns, transA=1).clip(0, 1)


def _fourier_basis(sectors: int) -> tuple[Floats, Floats]:
    """(waves, sectors): the cosines and then the sines; and the cosine of each one's order."""
    cosine_waves = sectors // 2 + 1
    orders = np.concatenate([np.arange(cosine_waves), np.arange(1, sectors - cosine_waves + 1)])
    angles = 2 * np.pi * np.outer(orders, np.arange(sectors)) / sectors
    basis = np.concatenate([np.cos(angles[:cosine_waves]), np.sin(angles[cosine_waves:])])
    return basis, np.cos(angles)


def _yaw_table(graph: GraphBuilder, sectors: int, cols: int) -> Value:
    """(angles × spreads, waves): a blob's mass in each sector, in the Fourier basis."""
    edges = _first_centre(cols) + (np.arange(sectors + 1) - 0.5) * 360 / sectors
    offsets = graph.constant(edges) - _ANGLES
    # The logistic's cdf is a tanh, less a shift and a scale that the division removes.
    scale = 0.5 / _less_binning(360 / sectors)
    first, *others = (((offsets + turn) * scale).op("Tanh") for turn in TURNS_DEG)
    below = sum(others, start=first)
    by_sector = below[:, :, 1:] - below[:, :, :-1]
    waves = (by_sector / by_sector.sum(axis=2)) @ _single(_fourier_basis(sectors)[0].T)
    return waves.reshape(-1, sectors)


def _pitch_table(graph: GraphBuilder, bands: int) -> Value:
    """(angles × spreads, bands): a blob's mass in each band, from the bottom up."""
    edges = np.linspace(-90, 90, bands + 1)
    # What lies past a pole is held at it.
    edges[0], edges[-1] = -1e6, 1e6
    below = ((graph.constant(edges) - _ANGLES) * (0.5 / _less_binning(180 / bands))).op("Tanh")
    return ((below[:, :, 1:] - below[:, :, :-1]) / 2).reshape(-1, bands)


@lru_cache(maxsize=32)
def _computed(table: Callable[..., Value], *sizes: int) -> Floats:
    graph = GraphBuilder()
    return Session(graph.model(table=table(graph, *sizes)))({})["table"].copy()


def _grid_tables(tiling: Tiling, measure: Measure) -> Arrays:
    """`effects` (waves, bands, rows) on the first column, and `to_columns` (waves, cols)."""
    bands, sectors, cols = _Cells.of(tiling)
    basis, cosines = _fourier_basis(sectors)
    effects = _cell_effects(tiling, measure, bands, sectors // cols)
    return {
        "effects": _single(np.einsum("ws,bsr->wbr", cosines, effects)),
        "to_columns": _single(basis[:, :: sectors // cols] / (basis**2).sum(1, keepdims=True)),
    }


def _first_centre(cols: int) -> float:
    return -180 + 180 / cols


def _cell_effects(tiling: Tiling, measure: Measure, bands: int, per_tile: int) -> Floats:
    """(bands, sectors, rows): the measure for the first column, averaged over each cell."""
    fine = 4 if tiling.cols <= 64 else 2
    pitches = ((np.arange(bands * fine) + 0.5) / (bands * fine) - 0.5) * 180
    within = (np.arange(per_tile * fine) + 0.5) / fine - 0.5
    yaws = _first_centre(tiling.cols) + within * 360 / (per_tile * tiling.cols)
    views = from_yaw_pitch(yaws, pitches[:, None])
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


def _single(values: Floats) -> Floats:
    # Subnormal numbers would slow every later multiplication many times over.
    return np.ascontiguousarray(np.where(np.abs(values) < 1e-9, 0, values), dtype=np.float32)
