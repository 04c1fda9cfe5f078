"""Handing a quality map to x264 or x265, as FFmpeg's regions of interest."""

from collections.abc import Iterator
from itertools import groupby

import av
import numpy as np
from av.filter import Graph

from viewcast.media.conversion import add_chain, add_source, bit_depth, plane_rows
from viewcast.media.geometry import EYES_ACROSS_AND_DOWN, Geometry
from viewcast.sphere.directions import Ints

_BLOCK = 16
"""Both encoders take an offset for each block of this many pixels a side."""


def block_offsets(offsets: Ints, geometry: Geometry, width: int, height: int) -> Ints:
    """The offset at the centre of each block of a frame, from a map of the whole sphere."""
    across, down = EYES_ACROSS_AND_DOWN[geometry.layout]
    u, v = _places_in_eye(width, across), _places_in_eye(height, down)
    if geometry.half_sphere:
        u = 0.25 + u / 2
    rows, cols = offsets.shape
    blocks: Ints = offsets[np.ix_((v * rows).astype(np.intp), (u * cols).astype(np.intp))]
    return blocks


def _places_in_eye(pixels: int, eyes: int) -> np.ndarray:
    starts = np.arange(0, pixels, _BLOCK)
    centres = (starts + np.minimum(starts + _BLOCK, pixels)) / 2
    places: np.ndarray = centres * eyes / pixels % 1
    return places


class MapCarrier:
    """Puts one quality map on frames of one size.

    PyAV can add regions only through a chain of `addroi` filters, whose cost grows with the square
    of their number. So a single frame goes through the chain, and then carries every picture.
    """

    def __init__(self, offsets: Ints, geometry: Geometry, like: av.VideoFrame) -> None:
        quantiser_range = 51 + 6 * (bit_depth(like.format.name) - 8)
        blocks = block_offsets(offsets, geometry, like.width, like.height)
        filters = [
            ("addroi", f"{x}:{y}:{width}:{height}:{offset}/{quantiser_range}")
            for x, y, width, height, offset in _rectangles(blocks, like.width, like.height)
        ]
        graph = Graph()
        graph.threads = 1
        add_chain(graph, add_source(graph, like), [*filters, ("buffersink", "")])
        graph.configure()
        graph.vpush(like)
        self._carrier = graph.vpull()

    def carry(self, frame: av.VideoFrame) -> av.VideoFrame:
        """The frame's picture with the map on it. The result is valid until the next call."""
        self._carrier.make_writable()
        for source, target in zip(frame.planes, self._carrier.planes, strict=True):
            row_bytes = min(source.line_size, target.line_size)
            plane_rows(target)[:, :row_bytes] = plane_rows(source)[:, :row_bytes]
        return self._carrier


def _rectangles(blocks: Ints, width: int, height: int) -> Iterator[tuple[int, ...]]:
    """Left, top, width, height and offset of rectangles that cover the blocks not at 0."""
    growing: dict[tuple[int, int, int], int] = {}
    rows: list[list[int]] = [*blocks.tolist(), []]  # The empty row ends the last rectangles.
    for row, values in enumerate(rows):
        runs, start = {}, 0
        for offset, run in groupby(values):
            stop = start + len(list(run))
            if offset:
                # A run that is the same as the one above it extends that one's rectangle.
                runs[start, stop, offset] = growing.pop((start, stop, offset), row)
            start = stop
        for (start, stop, offset), first_row in growing.items():
            left, top = start * _BLOCK, first_row * _BLOCK
            right, bottom = min(stop * _BLOCK, width), min(row * _BLOCK, height)
            yield left, top, right - left, bottom - top, offset
        growing = runs
