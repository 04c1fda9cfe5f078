"""Reads MPEG-DASH manifests whose tiles carry spatial relationship descriptions (SRD).

The `mpegdash` library would replace only the call to ElementTree. It leaves inheritance,
timelines, templates, durations and SRD to its caller, which is all the work here. It also refuses
an AdaptationSet whose id is no integer, and opens as an address any text that lacks "<MPD".
"""

import logging
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from viewcast.adaptation.formats.dash_segments import read_segments
from viewcast.adaptation.formats.sabre import KNOWN_FORMATS, from_movie, read_movie
from viewcast.adaptation.manifest import MAX_ENTRIES, Manifest, count_segments
from viewcast.errors import ViewcastError, option
from viewcast.sphere.directions import Floats, grid_areas

SRD = "urn:mpeg:dash:srd:2014"
MEASUREMENTS = "urn:viewcast:measurements"
"""Names a JSON file beside the MPD that holds every segment's size and PSNR."""

_EDGE_SLACK = 0.25
"""The share of a tile by which an encoder may move a border, to reach a whole block."""
_HEVC_BLOCKS = (16, 32, 64)
_USUAL_BITS_A_PIXEL = (0.008, 0.25)
"""The range of a ladder's middle rung. At 4K and 30 frames a second it is 1.8 to 55 Mbit/s."""
_FEWEST_PIXELS_ACROSS = 256
"""SRD may count in any unit. A picture narrower than this is counted in tiles, not in pixels."""
_USUAL_PIXELS, _USUAL_FRAME_RATE = 3840 * 1920, 30


class _Box(NamedTuple):
    """An AdaptationSet's place in the picture. Boxes sort row by row."""

    y: int
    x: int
    size: tuple[int, int]
    """Width and height."""
    whole_size: tuple[int, ...]
    """The picture's width and height, or nothing where another set gives them."""
    tile_set: Element


class _TileGrid(NamedTuple):
    rows: int
    cols: int
    whole_size: tuple[int, ...]
    tile_sets: list[Element]


def read_mpd(path: Path) -> Manifest:
    """Read a static MPD with one period and an even grid of tiles. Nothing is downloaded.

    Args:
        path: The MPD.

    Returns:
        Its manifest. Sizes come from `package`'s measurements, from byte ranges or from local
        segment files. Failing those, they come from the stated bandwidths.

    Raises:
        ViewcastError: It is no such MPD, or its bandwidths could mean two things.
    """
    try:
        root = ElementTree.fromstring(path.read_bytes().lstrip())
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise ViewcastError(f"{path} is not an MPD ({error}). {KNOWN_FORMATS}") from None
    periods = root.findall("{*}Period")
    if len(periods) != 1 or root.get("type") == "dynamic":
        raise ViewcastError(f"{path} is live, or has not exactly one Period. Give a static MPD.")
    measured = _property(periods[0], MEASUREMENTS)
    if measured and (beside := path.parent / Path(measured).name).is_file():
        return from_movie(beside, read_movie(beside))
    try:
        return _read_period(path, root, periods[0])
    except ViewcastError:
        raise
    except KeyError as error:
        raise ViewcastError(f"{path} lacks the attribute {error}.") from None
    except (ValueError, ArithmeticError) as error:
        raise ViewcastError(f"{path} has a malformed value ({error}).") from None


def _read_period(path: Path, root: Element, period: Element) -> Manifest:
    grid = _tile_grid(path, period)
    ladders = [_rungs(tile_set) for tile_set in grid.tile_sets]
    if len({len(ladder) for ladder in ladders}) != 1 or not ladders[0]:
        raise ViewcastError(f"{path}: every tile needs the same number of Representations.")
    most_segments = MAX_ENTRIES // (len(ladders) * len(ladders[0]))
    streams = [
        read_segments(path, [root, period, tile_set, rung], most_segments)
        for tile_set, ladder in zip(grid.tile_sets, ladders, strict=True)
        for rung in ladder
    ]
    measured = [stream.bits for stream in streams if stream.bits is not None]
    is_measured = len(measured) == len(streams)
    timings = {stream.measured if is_measured else stream.stated for stream in streams}
    if len(timings) != 1:
        raise ViewcastError(f"{path}: the tiles' segments differ in length. Align them.")
    segment_s, duration_s = timings.pop()
    segments = count_segments(duration_s, segment_s)
    if is_measured:
        bits = np.stack(measured, axis=1).reshape(segments, len(ladders), -1)
    else:
        bits = np.tile(_tile_bandwidths(path, grid, ladders) * segment_s, (segments, 1, 1))
    ladder_kbps = bits.sum(axis=1).mean(axis=0) / segment_s / 1000
    return Manifest(
        grid.rows,
        grid.cols,
        segment_s,
        tuple(ladder_kbps.tolist()),
        bits,
        duration_s,
        sizes="measured" if is_measured else "nominal",
        name=str(path),
    )


def _tile_bandwidths(path: Path, grid: _TileGrid, ladders: list[list[Element]]) -> Floats:
    """(tiles, rungs) in bit/s. Some packagers repeat the whole stream's rate on each tile."""
    stated = np.array([[float(rung.attrib["bandwidth"]) for rung in rungs] for rungs in ladders])
    if len(stated) == 1 or (stated != stated[0]).any():
        return stated
    middle_bps = np.sqrt(stated[0].min() * stated[0].max())
    bits_a_pixel_if_whole = middle_bps / _pixels_a_second(grid, ladders[0][-1])
    fewest, most = _USUAL_BITS_A_PIXEL
    if bits_a_pixel_if_whole < fewest:
        return stated
    if bits_a_pixel_if_whole * len(stated) > most:
        note = "%s repeats the whole stream's bandwidth on each tile. The tiles share it by area."
        logging.getLogger(__name__).warning(note, path)
        by_area: Floats = grid_areas(grid.rows, grid.cols).reshape(-1, 1) * stated
        return by_area
    raise ViewcastError(
        f"{path} gives every tile the same bandwidth, which could be its own or the whole "
        f"stream's. Put the segment files beside it, or give a ladder on {grid.rows}x{grid.cols} "
        f"tiles: {_as_ladder(stated.sum(axis=0))} if it is each tile's own, and "
        f"{_as_ladder(stated[0])} if not."
    )


def _as_ladder(rungs_bps: Floats) -> str:
    return option("manifest", ",".join(f"{bps / 1000:.0f}" for bps in rungs_bps))


def _pixels_a_second(grid: _TileGrid, rung: Element) -> float:
    settings = grid.tile_sets[0].attrib | rung.attrib
    width, height = grid.whole_size
    if width >= _FEWEST_PIXELS_ACROSS:
        pixels = width * height
    else:
        tile_pixels = int(settings.get("width", 0)) * int(settings.get("height", 0))
        pixels = tile_pixels * len(grid.tile_sets) or _USUAL_PIXELS
    return pixels * float(Fraction(settings.get("frameRate", _USUAL_FRAME_RATE)))


def _tile_grid(path: Path, period: Element) -> _TileGrid:
    boxes = []
    for tile_set in period.findall("{*}AdaptationSet"):
        if value := _property(tile_set, SRD):
            _, x, y, width, height, *whole = map(int, value.split(","))
            boxes.append(_Box(y, x, (width, height), tuple(whole[:2]), tile_set))
    stated_size = next((box.whole_size for box in boxes if box.whole_size), None)
    # HEVC's base track has no area, and a stream of the whole picture may stand by as a fallback.
    boxes = [box for box in boxes if all(box.size)]
    boxes = [box for box in boxes if box.size != stated_size] or boxes
    if not boxes:
        raise ViewcastError(
            f"{path} has no tiles: no AdaptationSet has the property {SRD}. {KNOWN_FORMATS}"
        )
    boxes.sort(key=lambda box: (box.y, box.x))
    last = boxes[-1]
    x_edges = [*sorted({box.x for box in boxes}), last.x + last.size[0]]
    y_edges = [*sorted({box.y for box in boxes}), last.y + last.size[1]]
    width, height = stated_size or (x_edges[-1], y_edges[-1])
    rows, cols = len(y_edges) - 1, len(x_edges) - 1
    has_each_place_once = len({(box.y, box.x) for box in boxes}) == len(boxes) == rows * cols
    if not (has_each_place_once and _is_even(x_edges, width) and _is_even(y_edges, height)):
        raise ViewcastError(
            f"{path}: the tiles do not form one even grid over the picture. Give such a grid, "
            "with one AdaptationSet a tile."
        )
    return _TileGrid(rows, cols, (width, height), [box.tile_set for box in boxes])


def _is_even(edges: list[int], size: int) -> bool:
    """Whether borders divide a side about equally, or as HEVC's uniform spacing does."""
    tiles, numbers = len(edges) - 1, np.arange(len(edges))
    if np.abs(np.array(edges) / size * tiles - numbers).max() < _EDGE_SLACK:
        return True
    for block in _HEVC_BLOCKS:
        blocks = -(-size // block)
        uniform = numbers * blocks // tiles * block
        if np.array_equal(np.minimum(edges, size), np.minimum(uniform, size)):
            return True
    return False


def _rungs(tile_set: Element) -> list[Element]:
    return sorted(
        tile_set.findall("{*}Representation"),
        key=lambda rung: (-int(rung.get("qualityRanking", 0)), float(rung.attrib["bandwidth"])),
    )


def _property(owner: Element, scheme: str) -> str | None:
    values = (child.get("value") for child in owner if child.get("schemeIdUri") == scheme)
    return next(values, None)
