"""Decoding an encoded segment again, to compare it with the pictures that went in."""

import io
from collections.abc import Container, Iterator

import av
import numpy as np

from viewcast.encoding.viewed_quality import ERROR_GRID, cell_errors
from viewcast.media.conversion import bit_depth, plane_rows
from viewcast.media.fragments import Fragment
from viewcast.media.geometry import EYES_ACROSS_AND_DOWN, Geometry
from viewcast.sphere.directions import Floats


def decoded_frames(fragment: Fragment) -> Iterator[av.VideoFrame]:
    """A segment's frames, as a player would show them."""
    with av.open(io.BytesIO(fragment.init + fragment.media), "r", "mp4") as container:
        stream = container.streams.video[0]
        stream.codec_context.thread_count = 1
        yield from container.decode(stream)


def decoded_at(fragment: Fragment, places: Container[int]) -> dict[int, av.VideoFrame]:
    """The frames at some places of a segment."""
    frames = enumerate(decoded_frames(fragment))
    return {place: frame for place, frame in frames if place in places}


def luma(frame: av.VideoFrame) -> np.ndarray:
    """A YUV frame's luma plane, without a copy."""
    plane = frame.planes[0]
    sample = np.uint8 if bit_depth(frame.format.name) == 8 else np.uint16
    return plane_rows(plane).view(sample)[:, : plane.width]


def sphere_errors(
    original: av.VideoFrame,
    decoded: av.VideoFrame,
    geometry: Geometry,
    grid: tuple[int, int] = ERROR_GRID,
) -> Floats:
    """Mean squared errors of luma on a grid of the whole sphere, averaged over the eyes.

    They are 0 behind a half sphere.
    """
    across, down = EYES_ACROSS_AND_DOWN[geometry.layout]
    rows, cols = grid[0], grid[1] // 2 if geometry.half_sphere else grid[1]
    bits = bit_depth(original.format.name)
    errors = cell_errors(luma(original), luma(decoded), (down * rows, across * cols), bits)
    one_eye = errors.reshape(down, rows, across, cols).mean(axis=(0, 2))
    return np.pad(one_eye, ((0, 0), ((grid[1] - cols) // 2,) * 2))
