"""`package`: cuts a video into tiles and rungs, as MPEG-DASH with measured sizes and quality."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from functools import partial
from itertools import count, islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from viewcast.adaptation.formats.dash import segment_path, write_mpd
from viewcast.adaptation.formats.sabre import write_movie
from viewcast.adaptation.loading import PACKAGE_JSON, PACKAGE_MPD
from viewcast.adaptation.manifest import MAX_RUNGS, Manifest, check_layout
from viewcast.errors import ViewcastError, require_extra
from viewcast.files import StrPath, atomic_folder
from viewcast.sphere.directions import grid_areas

if TYPE_CHECKING:
    from av import VideoFrame

    from viewcast.encoding.tile_encoder import Encoded, Segment
    from viewcast.media.video import Video

DEFAULT_TILES = (4, 8)
DEFAULT_CRFS = (38, 33, 28, 23, 18)
PRESETS = ("ultrafast", "superfast", "veryfast", "faster", "fast", "medium", "slow", "veryslow")

_MARKER = ".viewcast-package"
_MIN_TILE_PIXELS = 16
_MAX_FRAME_RATE = 120
_MAX_SEGMENT_BYTES = 8 << 30


def package(
    source: StrPath,
    output: StrPath,
    *,
    tiles: tuple[int, int] = DEFAULT_TILES,
    segment_s: float = 1.0,
    crfs: Sequence[float] = DEFAULT_CRFS,
    height: int | None = None,
    preset: str = "veryfast",
    projection: str | None = None,
    workers: int | None = None,
    on_progress: Callable[[float], None] | None = None,
) -> Manifest:
    """Write `manifest.mpd`, `manifest.json` and `tiles/` into the folder `output`.

    Each rung is one of x264's constant rate factors. `height` scales the picture first. One
    segment's pictures are held at a time, and `workers` threads share its tiles.
    """
    require_extra("media", "Packaging video")
    from viewcast.media.video import Video

    rows, cols = tiles
    check_layout(str(source), rows, cols, segment_s, [1])
    ladder = sorted(set(crfs), reverse=True)
    if not (1 <= len(ladder) <= MAX_RUNGS and all(1 <= crf <= 51 for crf in ladder)):
        raise ViewcastError(f"Give 1 to {MAX_RUNGS} rate factors, each from 1 (best) to 51.")
    if preset not in PRESETS:
        raise ViewcastError(f"preset is {preset!r}. Choose one of: {', '.join(PRESETS)}.")
    if Path(output, "tiles").resolve() in Path(source).resolve().parents:
        raise ViewcastError(f"{source} would be lost when the tiles are replaced. Move it first.")
    video = Video(source, projection)
    rate = min(video.frame_rate.limit_denominator(1001), Fraction(_MAX_FRAME_RATE))
    segment_frames = max(round(segment_s * rate), 1)
    size = (video.width, video.height) if height is None else (2 * height, height)
    # 4:2:0 colour needs even sides.
    tile_size = (2 * round(size[0] / cols / 2), 2 * round(size[1] / rows / 2))
    if min(tile_size) < _MIN_TILE_PIXELS:
        raise ViewcastError(
            f"{source} would have tiles of {tile_size[0]} × {tile_size[1]} pixels, under "
            f"{_MIN_TILE_PIXELS}. Use fewer tiles, or a larger picture."
        )
    size = (cols * tile_size[0], rows * tile_size[1])
    if 1.5 * size[0] * size[1] * segment_frames > _MAX_SEGMENT_BYTES:
        raise ViewcastError(
            f"One segment of {source} would take over {_MAX_SEGMENT_BYTES >> 30} GB of memory. "
            "Use a shorter --segment, or a lower --height."
        )

    measured, frames = [], 0
    with (
        atomic_folder(output, _MARKER) as staged,
        ThreadPoolExecutor(workers or os.cpu_count()) as pool,
    ):
        for segment in _segments(video, size, rate, segment_frames):
            write = partial(_write_tile, staged, segment, tile_size, ladder, preset, rows)
            encoded = list(pool.map(write, np.ndindex(rows, cols)))
            measured.append([[(8 * len(e.media), e.psnr_db) for e in tile] for tile in encoded])
            frames += len(segment.pictures)
            if on_progress and video.duration_s:
                on_progress(min(float(frames / rate) / video.duration_s, 1))
        bits, psnr_db = np.moveaxis(np.array(measured, float), -1, 0)
        duration_s = float(frames / rate)
        # A blank video costs the same at every rung, but a ladder must rise.
        kbps = np.maximum.accumulate(bits.sum(axis=(0, 1)) / duration_s / 1000)
        bitrates = tuple((kbps + 1e-3 * np.arange(len(ladder))).round(4).tolist())
        length_s = float(segment_frames / rate)
        manifest = Manifest(
            rows, cols, length_s, bitrates, bits, duration_s, psnr_db, name=str(output)
        )
        write_movie(manifest, staged / PACKAGE_JSON)
        codecs = [rung.codec for rung in encoded[0]]
        write_mpd(manifest, staged / PACKAGE_MPD, tile_size, rate, codecs, PACKAGE_JSON)
        (staged / _MARKER).touch()
    return manifest


def _segments(
    video: "Video", size: tuple[int, int], rate: Fraction, segment_frames: int
) -> Iterator["Segment"]:
    from av.video.reformatter import Colorspace, VideoReformatter

    from viewcast.encoding.tile_encoder import Planes, Segment, colour_of, planes_of

    scaler, colour = VideoReformatter(), {}

    def scaled(frame: "VideoFrame") -> Planes:
        # The eye is the top left of the frame, so tiles are cut without cropping it first.
        converted = scaler.reformat(
            frame,
            size[0] * (2 if video.projection == "side-by-side" else 1),
            size[1] * (2 if video.projection == "top-bottom" else 1),
            "yuv420p",
            interpolation="BICUBIC",
            dst_color_range="MPEG",
            dst_colorspace=Colorspace.ITU709 if frame.format.is_rgb else None,
        )
        colour.update(colour_of(converted))
        return planes_of(converted)

    pictures = map(scaled, video.steady_frames())
    for number in count():
        if not (held := list(islice(pictures, segment_frames))):
            return
        yield Segment(number, number * segment_frames, rate, colour, held)
        held.clear()  # Or two segments' pictures would be held at once.


def _at_steady_rate(video: "Video", rate: Fraction) -> Iterator["VideoFrame"]:
    """Repeat or drop frames, so that segments stay in step with media time."""
    shown, done = None, 0
    for time_s, frame in video.frames():
        while shown is not None and done < round(time_s * rate):
            yield shown
            done += 1
        shown = frame
    if shown is not None:
        yield shown


def _write_tile(
    folder: Path,
    segment: "Segment",
    tile_size: tuple[int, int],
    crfs: Sequence[float],
    preset: str,
    rows: int,
    place: tuple[int, ...],
) -> list["Encoded"]:
    from viewcast.encoding.tile_encoder import encode_tile

    (width, height), (row, col) = tile_size, place
    windows = [
        np.s_[row * h : (row + 1) * h, col * w : (col + 1) * w]
        for w, h in [(width, height), *2 * [(width // 2, height // 2)]]
    ]
    pictures = [
        tuple(plane[window] for plane, window in zip(planes, windows, strict=True))
        for planes in segment.pictures
    ]
    weights = grid_areas(rows * height, 1)[windows[0][0], 0]
    encoded = encode_tile(segment._replace(pictures=pictures), crfs, preset, weights)
    for rung, (init, media, _, _) in enumerate(encoded):
        path = folder / segment_path(row, col, rung, segment.number)
        if segment.number == 0:
            path.parent.mkdir(parents=True)
            (folder / segment_path(row, col, rung, None)).write_bytes(init)
        path.write_bytes(media)
    return encoded
