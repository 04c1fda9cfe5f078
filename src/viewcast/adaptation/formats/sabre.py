"""Sabre360's JSON, to which `viewcast package` adds the grid and each tile's PSNR."""

import json
import math
from pathlib import Path

import numpy as np
from pydantic import BaseModel, Field

from viewcast.adaptation.formats.json_file import read_json
from viewcast.adaptation.manifest import Manifest, UntiledEncode, check_layout
from viewcast.errors import ViewcastError, option
from viewcast.sphere.directions import Floats, Ints

FORMAT_VERSION = 1
HEADSET = "headset_config.json"

KNOWN_FORMATS = (
    "The formats that are read are Sabre360's JSON (segment_sizes_bits), an MPD with SRD tiles, "
    "a folder from `viewcast package`, and a ladder in kbit/s such as 2000,6000,18000."
)

_Table = list[list[list[float]]]


class _Place(BaseModel):
    x: int
    y: int


class _Grid(BaseModel):
    """Where the first two tiles lie sets the order of all; by default, down the columns."""

    tiles_x: int | None = None
    tiles_y: int | None = None
    tile_0: _Place = _Place(x=0, y=0)
    tile_1: _Place = _Place(x=0, y=1)


class _Untiled(BaseModel):
    segment_duration_ms: float
    segment_sizes_bits: list[list[float]]
    segment_psnr_db: _Table


class Movie(_Grid):
    """With no sizes, it is a plain ladder."""

    format_version: int = FORMAT_VERSION
    bitrates_kbps: list[float]
    segment_duration_ms: float | None = None
    duration_ms: float | None = Field(default=None, gt=0, lt=1e12)
    segment_sizes_bits: _Table | None = None
    segment_psnr_db: _Table | None = None
    untiled: _Untiled | None = None
    audience_viewers: int | None = None
    """Only a plan has it, which would otherwise pass for a ladder."""


def read_movie(path: Path) -> Movie:
    """Read a JSON manifest or ladder. A plan, or any other file, is refused."""
    movie = read_json(path, Movie, "a manifest", FORMAT_VERSION, KNOWN_FORMATS)
    if movie.audience_viewers is not None:
        raise ViewcastError(f"{path} is a plan. Name the manifest that it was made from.")
    return movie


def from_movie(path: Path, movie: Movie, tiles: tuple[int, int] | None = None) -> Manifest:
    """The manifest of a movie with sizes. `tiles` is its rows and columns, if it states none."""
    if movie.segment_duration_ms is None:
        raise ViewcastError(f"{path} does not say how long a segment is. Add segment_duration_ms.")
    segment_s = movie.segment_duration_ms / 1000
    bits = _array(path, "segment_sizes_bits", movie.segment_sizes_bits)
    grid: _Grid = movie
    if movie.tiles_x is None and (headset := path.with_name(HEADSET)).is_file():
        grid = read_json(headset, _Grid, "a headset file")
    side = math.isqrt(bits.shape[1])
    rows, cols = tiles or (side, side)
    rows, cols = grid.tiles_y or rows, grid.tiles_x or cols
    check_layout(str(path), rows, cols, segment_s, movie.bitrates_kbps)
    if rows * cols != bits.shape[1]:
        raise ViewcastError(
            f"{path} has {bits.shape[1]} tiles, which is not {rows} × {cols}. "
            f"Give its grid as {option('tiles')}, or as tiles_x and tiles_y in it or in a "
            f"{HEADSET}."
        )
    order = _row_major(grid, rows, cols)

    def in_row_order(key: str, table: _Table) -> Floats:
        values = _array(path, key, table)
        # `Manifest` refuses a table with another number of tiles.
        return values[:, order] if values.shape[1] == len(order) else values

    psnr_db = untiled = None
    if movie.segment_psnr_db is not None:
        psnr_db = in_row_order("segment_psnr_db", movie.segment_psnr_db)
    if movie.untiled is not None:
        untiled = UntiledEncode(
            segment_s=movie.untiled.segment_duration_ms / 1000,
            bits=_array(path, "untiled.segment_sizes_bits", [movie.untiled.segment_sizes_bits])[0],
            psnr_db=in_row_order("untiled.segment_psnr_db", movie.untiled.segment_psnr_db),
        )
    return Manifest(
        rows,
        cols,
        segment_s,
        bitrates_kbps=tuple(movie.bitrates_kbps),
        bits=bits[:, order],
        duration_s=(movie.duration_ms or len(bits) * movie.segment_duration_ms) / 1000,
        psnr_db=psnr_db,
        name=str(path),
        untiled=untiled,
    )


def write_movie(manifest: Manifest, path: Path) -> None:
    """Write a manifest with measured sizes, its tiles down the columns as in Sabre360."""
    file_order = np.argsort(_row_major(_Grid(), manifest.rows, manifest.cols))
    movie: dict[str, object] = {
        "format_version": FORMAT_VERSION,
        "segment_duration_ms": manifest.segment_s * 1000,
        "duration_ms": manifest.duration_s and manifest.duration_s * 1000,
        "tiles": manifest.tiles,
        "tiles_x": manifest.cols,
        "tiles_y": manifest.rows,
        "bitrates_kbps": manifest.bitrates_kbps,
        "segment_sizes_bits": np.rint(manifest.bits[:, file_order]).astype(int).tolist(),
    }
    if manifest.psnr_db is not None:
        movie["segment_psnr_db"] = manifest.psnr_db[:, file_order].round(3).tolist()
    if manifest.untiled is not None:
        movie["untiled"] = {
            "segment_duration_ms": manifest.untiled.segment_s * 1000,
            "segment_sizes_bits": np.rint(manifest.untiled.bits).astype(int).tolist(),
            "segment_psnr_db": manifest.untiled.psnr_db[:, file_order].round(3).tolist(),
        }
    path.write_text(json.dumps(movie, separators=(",", ":")), encoding="utf-8")


def _row_major(grid: _Grid, rows: int, cols: int) -> Ints:
    """The file's number of each tile."""
    numbers = np.arange(rows * cols)
    down_columns = grid.tile_0.x == grid.tile_1.x
    placed = numbers.reshape(cols, rows).T if down_columns else numbers.reshape(rows, cols)
    return placed[:: -1 if grid.tile_0.y else 1, :: -1 if grid.tile_0.x else 1].ravel()


def _array(path: Path, key: str, table: _Table | None) -> Floats:
    try:
        values = np.array(table, float)
    except ValueError:
        values = np.zeros(0)
    if values.ndim != 3 or not values.size:
        raise ViewcastError(
            f"{path}: {key} is empty or ragged. Every segment needs every tile at every rung."
        )
    return values
