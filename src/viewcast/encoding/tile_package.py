"""`package`: cuts a video into tiles and rungs, as MPEG-DASH with measured sizes and quality."""

import logging
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from viewcast.adaptation.formats.sabre import write_movie
from viewcast.adaptation.loading import PACKAGE_JSON, PACKAGE_MPD
from viewcast.adaptation.manifest import MAX_RUNGS, Manifest, check_layout, rising_ladder
from viewcast.encoding.ladder import PRESETS
from viewcast.encoding.tile_baseline import Frames, measure_untiled
from viewcast.encoding.tile_encoder import EncodedTile, SegmentPictures, encode_tile
from viewcast.encoding.tile_mpd import (
    STREAMS_FOLDER,
    init_path,
    segment_path,
    tile_stream,
    write_mpd,
)
from viewcast.encoding.tile_pictures import TileGrid, planes_of
from viewcast.errors import ViewcastError, check_choice, option
from viewcast.files import StrPath, atomic_folder
from viewcast.media.colour import ColourTags
from viewcast.media.conversion import Converter
from viewcast.media.fragments import StreamFormat
from viewcast.media.sound_streams import SoundTrack, sound_segments, sound_tracks
from viewcast.media.video import Video
from viewcast.media.workers import core_count
from viewcast.sphere.directions import Floats

DEFAULT_TILES = (4, 8)
DEFAULT_CRFS = (38, 33, 28, 23, 18)

_MARKER = ".viewcast-package"
_MAX_CRF = 51
_MIN_TILE_PIXELS = 16
_BYTES_PER_PIXEL = 1.5
_MAX_SEGMENT_BYTES = 8 << 30

logger = logging.getLogger(__name__)


class _MeasuredTiles(NamedTuple):
    """Sizes and PSNR as (segments, tiles, rungs), and each rung's codec string."""

    bits: Floats
    psnr_db: Floats
    codecs: list[str]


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
    surface: str | None = None,
    ambisonics: str | None = None,
    one_eye: bool = False,
    workers: int | None = None,
    on_progress: Callable[[float], None] | None = None,
) -> Manifest:
    """Encode a video as tiled MPEG-DASH, and measure it beside an ordinary encode.

    Each tile and rung is an 8-bit H.264 stream of its own. A tile of a stereo video has its left
    eye above its right one. The sound is kept. One segment's pictures are held in memory.

    Args:
        source: The video: equirectangular, a cubemap, EAC or VR180.
        output: The folder for `manifest.mpd`, `manifest.json` and `tiles/`.
        tiles: The grid's rows and columns.
        segment_s: Seconds in a segment. It is rounded to whole frames.
        crfs: x264's constant rate factor for each rung, from 1 (best) to 51.
        height: One eye's height in pixels. By default it is the source's.
        preset: x264's preset, from "ultrafast" to "veryslow".
        projection: The eyes' layout, such as "top-bottom". By default tags or shape decide.
        surface: "equirectangular", "cubemap", "eac" or "vr180". By default tags decide.
        ambisonics: "ambix", "fuma" or "n3d", for untagged sound of four or more channels.
        one_eye: Keep only the left eye of a stereo video.
        workers: The number of threads. By default there is one for each core.
        on_progress: Is told the share of the work that is done, from 0 to 1.

    Returns:
        The size and PSNR of every tile. Its `untiled` holds those of the ordinary encode, which
        has the same settings, the whole picture in one stream and a keyframe every 4 s.

    Raises:
        ViewcastError: An option is out of range, the video cannot be read, or the folder cannot
            be written. An earlier package there stays whole.
    """
    check_layout(str(source), *tiles, segment_s, [1])
    ladder = _checked_ladder(crfs, preset)
    if Path(output, STREAMS_FOLDER).resolve() in Path(source).resolve().parents:
        raise ViewcastError(f"{source} would be lost when the tiles are replaced. Move it first.")
    video = Video(source, projection, surface)
    tracks = sound_tracks(video, ambisonics)
    segment_frames = max(round(segment_s * video.frame_rate), 1)
    grid = _choose_grid(video, tiles, height, one_eye, segment_frames)
    formats = [
        StreamFormat("h264", video.frame_rate, {"crf": str(crf), "preset": preset})
        for crf in ladder
    ]
    _warn_of_changes(video)

    frames_done = 0

    def on_frames(count: int) -> None:
        nonlocal frames_done
        frames_done += count
        if on_progress:
            on_progress(frames_done / (2 * video.frame_count))

    open_frames = partial(_converted_frames, video, grid)
    exact_segment_s = segment_frames / video.frame_rate
    duration_s = float(video.frame_count / video.frame_rate)
    with (
        atomic_folder(output, _MARKER) as staged,
        ThreadPoolExecutor(workers or core_count()) as pool,
    ):
        sound_peak_bps = {
            track: _write_sound(staged, video, track, float(exact_segment_s)) for track in tracks
        }
        segments = _segments(open_frames(), video.frame_count, grid, segment_frames)
        measured = _write_tiles(staged, segments, grid, formats, pool, on_frames)
        manifest = Manifest(
            *tiles,
            segment_s=float(exact_segment_s),
            bitrates_kbps=rising_ladder(measured.bits.sum(axis=(0, 1)) / duration_s / 1000),
            bits=measured.bits,
            duration_s=duration_s,
            psnr_db=measured.psnr_db,
            name=str(output),
            untiled=measure_untiled(open_frames, video.frame_count, formats, grid, pool, on_frames),
        )
        write_movie(manifest, staged / PACKAGE_JSON)
        mpd = staged / PACKAGE_MPD
        write_mpd(mpd, manifest, grid, video.frame_rate, measured.codecs, sound_peak_bps)
        (staged / _MARKER).touch()
    return manifest


def _checked_ladder(crfs: Sequence[float], preset: str) -> list[float]:
    """The rate factors from the lowest rung up."""
    ladder = sorted(set(crfs), reverse=True)
    if not (1 <= len(ladder) <= MAX_RUNGS and all(1 <= crf <= _MAX_CRF for crf in ladder)):
        raise ViewcastError(
            f"Give 1 to {MAX_RUNGS} rate factors, each from 1 (best) to {_MAX_CRF}."
        )
    check_choice("preset", preset, PRESETS)
    return ladder


def _choose_grid(
    video: Video, tiles: tuple[int, int], height: int | None, one_eye: bool, segment_frames: int
) -> TileGrid:
    rows, cols = tiles
    height = video.height if height is None else height
    # 4:2:0 colour needs even sides.
    tile_width, tile_height = (2 * round(side / 2) for side in (2 * height / cols, height / rows))
    if min(tile_width, tile_height) < _MIN_TILE_PIXELS:
        raise ViewcastError(
            f"{video.path} would have tiles of {tile_width} × {tile_height} pixels, under "
            f"{_MIN_TILE_PIXELS}. Use fewer tiles, or a larger picture."
        )
    grid = TileGrid(rows, cols, tile_width, tile_height, "mono" if one_eye else video.projection)
    frame_pixels = grid.eyes * rows * cols * tile_width * tile_height
    if _BYTES_PER_PIXEL * frame_pixels * segment_frames > _MAX_SEGMENT_BYTES:
        raise ViewcastError(
            f"One segment of {video.path} would take over {_MAX_SEGMENT_BYTES >> 30} GB of memory. "
            f"Use a shorter {option('segment_s')}, or a lower {option('height')}."
        )
    return grid


def _warn_of_changes(video: Video) -> None:
    if video.is_hdr:
        logger.warning(
            "%s is HDR. Its tiles have 8 bits, and are tone-mapped to BT.709.", video.path
        )
    if video.half_sphere:
        logger.warning("%s is half a sphere. The tiles behind the viewer are black.", video.path)


def _converted_frames(video: Video, grid: TileGrid) -> Frames:
    converter = Converter(
        video.geometry,
        grid.rows * grid.tile_height,
        both_eyes=grid.eyes == 2,
        full_sphere=True,
        eye_width=grid.cols * grid.tile_width,
    )
    return map(converter, video.steady_frames())


def _segments(
    frames: Frames, frame_count: int, grid: TileGrid, segment_frames: int
) -> Iterator[SegmentPictures]:
    for number, first_frame in enumerate(range(0, frame_count, segment_frames)):
        pictures = []
        for frame in islice(frames, segment_frames):
            pictures.append([grid.as_tiles(plane) for plane in planes_of(frame)])
        yield SegmentPictures(number, first_frame, ColourTags.of(frame), pictures)
        pictures.clear()  # Or two segments' pictures would be held at once.


def _write_tiles(
    folder: Path,
    segments: Iterator[SegmentPictures],
    grid: TileGrid,
    formats: Sequence[StreamFormat],
    pool: Executor,
    on_frames: Callable[[int], None],
) -> _MeasuredTiles:
    def write_tile(segment: SegmentPictures, place: tuple[int, ...]) -> list[EncodedTile]:
        row, col = place
        rungs = encode_tile(segment, grid, formats, row, col)
        for rung, ((init, media, _), _) in enumerate(rungs):
            _write_segment(folder, tile_stream(row, col, rung), segment.number, init, media)
        return rungs

    bits, psnr_db = [], []
    for segment in segments:
        tiles = list(pool.map(partial(write_tile, segment), np.ndindex(grid.rows, grid.cols)))
        bits.append([[8 * len(rung.fragment.media) for rung in tile] for tile in tiles])
        psnr_db.append([[rung.psnr_db for rung in tile] for tile in tiles])
        on_frames(len(segment.pictures))
    codecs = [rung.fragment.codec for rung in tiles[0]]
    return _MeasuredTiles(np.array(bits, float), np.array(psnr_db), codecs)


def _write_sound(folder: Path, video: Video, track: SoundTrack, segment_s: float) -> float:
    """Write a track's segments, and give its peak rate in bit/s."""
    largest_bytes = 0
    for number, segment in enumerate(sound_segments(video, track, segment_s)):
        _write_segment(folder, track.name, number, segment.init, segment.media)
        largest_bytes = max(largest_bytes, len(segment.media))
    return 8 * largest_bytes / segment_s


def _write_segment(folder: Path, stream: str, number: int, init: bytes, media: bytes) -> None:
    if number == 0:
        (folder / init_path(stream)).parent.mkdir(parents=True)
        (folder / init_path(stream)).write_bytes(init)
    (folder / segment_path(stream, number)).write_bytes(media)
