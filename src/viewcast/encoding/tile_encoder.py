"""Encoding one segment of one tile at every rung, and measuring it."""

from collections.abc import Sequence
from typing import NamedTuple

from viewcast.encoding.tile_pictures import (
    Plane,
    TileGrid,
    frame_of,
    planes_of,
    row_errors,
    weighted_psnr_db,
)
from viewcast.media.colour import ColourTags
from viewcast.media.fragments import Fragment, SegmentEncoder, StreamFormat


class SegmentPictures(NamedTuple):
    """One segment of the whole sphere. A picture is its Y, U and V, by `TileGrid.as_tiles`."""

    number: int
    first_frame: int
    colour: ColourTags
    pictures: Sequence[Sequence[Plane]]


class EncodedTile(NamedTuple):
    """One segment of one tile at one rung, and its sphere-weighted luma PSNR."""

    fragment: Fragment
    psnr_db: float


def encode_tile(
    segment: SegmentPictures, grid: TileGrid, formats: Sequence[StreamFormat], row: int, col: int
) -> list[EncodedTile]:
    """The tile in `row` and `col`, in each rung's format."""
    pictures = [[plane[row, col] for plane in picture] for picture in segment.pictures]
    frames = [frame_of(picture, segment.colour) for picture in pictures]
    row_areas, encoded = grid.row_areas()[row], []
    for stream_format in formats:
        encoder = SegmentEncoder(stream_format, segment.number, segment.first_frame)
        for frame in frames:
            encoder.encode(frame)
        fragment = encoder.finish()
        errors = (
            row_errors(luma, planes_of(decoded)[0].reshape(luma.shape))
            for (luma, _, _), decoded in zip(pictures, fragment.decode(), strict=True)
        )
        encoded.append(EncodedTile(fragment, float(weighted_psnr_db(errors, row_areas))))
    return encoded
