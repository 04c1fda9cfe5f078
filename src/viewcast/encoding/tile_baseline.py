"""The ordinary encode that tiles are measured against, and what tiling costs beside it."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from itertools import islice, repeat
from typing import NamedTuple

import av
import numpy as np

from viewcast.adaptation.manifest import Manifest, UntiledEncode
from viewcast.encoding.bits_ratio import RateCurve, bits_ratio
from viewcast.encoding.tile_pictures import TileGrid, planes_of, row_errors, weighted_psnr_db
from viewcast.media.fragments import SegmentEncoder, StreamFormat
from viewcast.sphere.directions import Floats, grid_areas

KEYFRAME_INTERVAL_S = 4

Frames = Iterator[av.VideoFrame]


def measure_untiled(
    open_frames: Callable[[], Frames],
    frame_count: int,
    formats: Sequence[StreamFormat],
    grid: TileGrid,
    pool: Executor,
    on_frames: Callable[[int], None],
) -> UntiledEncode:
    """Encode the whole picture at each rung, and keep only the sizes and each tile's PSNR.

    Args:
        open_frames: Gives the converted frames from the start. They are read twice, to encode and
            to compare, since four seconds of 8K would take 5 GB to hold.
        frame_count: How many frames that gives.
        formats: The tiles' own formats, one for each rung.
        grid: The tiles.
        pool: Threads that share the rungs.
        on_frames: Is told how many more frames are done.
    """
    frame_rate = formats[0].frame_rate
    segment_frames = max(round(KEYFRAME_INTERVAL_S * frame_rate), 1)
    # At a high frame rate, x264 would add a keyframe of its own after 250 frames.
    formats = [replace(one, options={**one.options, "g": str(segment_frames)}) for one in formats]
    to_encode, to_compare = open_frames(), open_frames()
    bits, psnr_db = [], []
    for number, first_frame in enumerate(range(0, frame_count, segment_frames)):
        encoders = [SegmentEncoder(each, number, first_frame) for each in formats]
        for frame in islice(to_encode, segment_frames):
            list(pool.map(SegmentEncoder.encode, encoders, repeat(frame)))
        fragments = list(pool.map(SegmentEncoder.finish, encoders))
        decoders = [fragment.decode() for fragment in fragments]
        errors = [
            _errors_of_next(original, decoders, grid, pool)
            for original in islice(to_compare, segment_frames)
        ]
        by_rung = weighted_psnr_db(errors, grid.row_areas()[:, None])
        psnr_db.append(by_rung.reshape(len(formats), -1).T)
        bits.append([8 * len(fragment.media) for fragment in fragments])
        on_frames(len(errors))
    return UntiledEncode(
        float(segment_frames / frame_rate), np.array(bits, float), np.array(psnr_db, float)
    )


def _errors_of_next(
    original: av.VideoFrame, decoders: Sequence[Frames], grid: TileGrid, pool: Executor
) -> Floats:
    """(rungs, rows, cols, a tile's height): the errors of each decoder's next frame."""
    luma = grid.as_tiles(planes_of(original)[0])

    def compare(decoder: Frames) -> Floats:
        return row_errors(luma, grid.as_tiles(planes_of(next(decoder))[0]))

    return np.array(list(pool.map(compare, decoders)))


class TilingCost(NamedTuple):
    """The bits of all tiles at one rung, over the bits of the ordinary encode."""

    bits_ratio: float
    at_equal_quality: bool
    """Whether that is at equal PSNR over the sphere. With one rung, it is at the same CRF."""


def tiling_cost(tiled: Manifest) -> TilingCost | None:
    """What cutting into tiles and short segments costs, or None with no ordinary encode."""
    untiled = tiled.untiled_manifest()
    if untiled is None:
        return None
    ours, ordinary = _rate_curve(tiled), _rate_curve(untiled)
    ratio = bits_ratio(ours, ordinary)
    if ratio is None:
        return TilingCost(float(ours.bits.sum() / ordinary.bits.sum()), at_equal_quality=False)
    return TilingCost(ratio, at_equal_quality=True)


def _rate_curve(manifest: Manifest) -> RateCurve:
    """Errors are averaged before they become decibels, so that no segment length is favoured."""
    assert manifest.duration_s is not None
    starts_s = manifest.segment_s * np.arange(len(manifest.bits))
    lengths_s = np.diff(starts_s, append=manifest.duration_s)
    errors = np.average(10 ** (-manifest.quality / 10), axis=0, weights=lengths_s)
    psnr_db = -10 * np.log10(grid_areas(manifest.rows, manifest.cols).ravel() @ errors)
    return RateCurve(manifest.bits.sum(axis=(0, 1)), psnr_db[:, None])
