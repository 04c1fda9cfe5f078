"""Saliency maps that another tool made: arrays, folders of pictures, or grey videos."""

import math
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray
from PIL import Image

from viewcast.errors import ViewcastError, option
from viewcast.files import StrPath, as_list
from viewcast.media.content import SALIENCY_SHAPE, Description
from viewcast.media.listing import VIDEO_SUFFIXES
from viewcast.media.saliency_writing import write_saliency
from viewcast.media.video import Video
from viewcast.sphere.directions import Floats
from viewcast.sphere.projections import resize
from viewcast.sphere.smoothing import to_unit_range
from viewcast.traces.clock import MAX_MEDIA_TIME_S, RATE_HZ

_PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".pgm", ".webp")
_FILE_SUFFIXES = (".npy", ".npz", *VIDEO_SUFFIXES, ".gif", ".h264", ".hevc")
_FORMATS = (
    "The formats that are read are .npy and .npz arrays, grey videos such as .mp4, and folders of "
    f"numbered pictures ({', '.join(_PICTURE_SUFFIXES)})."
)
_MAX_RATE_HZ = 1000
_MAX_GREY_SPREAD = 8
"""Of 255. Compression tints a grey picture by less."""
_ROUNDING = 1e-6


def map_sources(paths: StrPath | Iterable[StrPath]) -> list[Path]:
    """One file or folder of pictures for each video, from those or from folders that hold them.

    Raises:
        ViewcastError: One is in no known format, or two have the same name.
    """
    sources: list[Path] = []
    for path in map(Path, as_list(paths)):
        holds_videos = path.is_dir() and not _is_picture_folder(path)
        sources += (_visible_in(path) or [path]) if holds_videos else [path]
    for source in sources:
        _check_format(source)
    if len({_video_id(source).casefold() for source in sources}) < len(sources):
        raise ViewcastError("Two of the maps have the same name. Name each as its video.")
    return sources


def import_maps(
    path: StrPath,
    output: StrPath,
    name: str,
    rate_hz: float | None = None,
    array: str | None = None,
) -> Path:
    """Write one video's saliency, of the kind "imported:<name>". Each map is stretched to 0..1.

    Args:
        path: A `.npy` or `.npz` array of (time, rows, columns), a folder of numbered pictures, or
            a grey video. Maps may have any size and range. Its name is the video's id.
        output: The folder in which each video has its content folder.
        name: What made the maps.
        rate_hz: Maps a second, for an array or for pictures.
        array: Which array of a `.npz` file holds the maps, if several could.

    Returns:
        The video's folder. Frames and audio that it held are kept.

    Raises:
        ViewcastError: The maps cannot be read, or their order or rate is unclear.
    """
    path = Path(path)
    if not name.strip():
        raise ViewcastError(f"The maps need their maker's name, as in {option('name', 'paver')}.")
    _check_format(path)
    if path.is_dir():
        maps = _picture_maps(path, rate_hz)
    elif path.suffix.lower() == ".npy":
        maps = _array_maps(path, _open_array(path, path), rate_hz)
    elif path.suffix.lower() == ".npz":
        maps = _archive_maps(path, rate_hz, array)
    else:
        maps = (_grey(path, each) for each in Video(path, "mono").pictures(SALIENCY_SHAPE[0]))
    chunks = (to_unit_range(each[None]) for each in maps)
    return write_saliency(output, _video_id(path), chunks, Description(kind=f"imported:{name}"))


def _video_id(path: Path) -> str:
    return path.resolve().name if path.is_dir() else path.stem


def _visible_in(folder: Path) -> list[Path]:
    return sorted(folder.glob("[!.]*"))


def _pictures_in(folder: Path) -> list[Path]:
    return [file for file in _visible_in(folder) if file.suffix.lower() in _PICTURE_SUFFIXES]


def _is_picture_folder(folder: Path) -> bool:
    """A stray preview does not make one of a folder of arrays, nor a stray note unmake one."""
    return 2 * len(_pictures_in(folder)) > len(_visible_in(folder))


def _check_format(path: Path) -> None:
    if not path.exists():
        raise ViewcastError(f"{path} is not a file or a folder. Check the path.")
    if not (_is_picture_folder(path) if path.is_dir() else path.suffix.lower() in _FILE_SUFFIXES):
        raise ViewcastError(f"{path} is not one video's maps in a known format. {_FORMATS}")


def _at_steps(
    path: Path, count: int, read_map: Callable[[int], NDArray[Any]], rate_hz: float | None
) -> Iterator[Floats]:
    """Of `count` maps at `rate_hz`, the one that is on screen at each 0.2 s step."""
    if rate_hz is None or not 0 < rate_hz < _MAX_RATE_HZ:
        raise ViewcastError(
            f"{path} does not say how many maps it has a second. Give {option('rate_hz')}."
        )
    seconds = count / rate_hz
    if seconds > MAX_MEDIA_TIME_S:
        raise ViewcastError(
            f"{path} would last {seconds / 3600:.0f} hours. Is {option('rate_hz', rate_hz)} right?"
        )
    for step in range(max(math.ceil(seconds * RATE_HZ - _ROUNDING), 1)):
        index = min(int(step * rate_hz / RATE_HZ + _ROUNDING), count - 1)
        shown = read_map(index).astype(np.float32)
        if not np.isfinite(shown).all():
            raise ViewcastError(f"{path}: map {index} holds NaN or infinity. Replace those values.")
        yield resize(shown, *SALIENCY_SHAPE)


def _open_array(file: Path, place: object) -> NDArray[Any]:
    try:
        return npy.open_memmap(file, mode="r")
    except (ValueError, EOFError) as error:
        raise ViewcastError(f"{place} is not a whole array of numbers. {_FORMATS}") from error


def _without_channel_axes(array: NDArray[Any]) -> NDArray[Any]:
    return array.reshape((*array.shape[:1], *(size for size in array.shape[1:] if size != 1)))


def _array_maps(path: Path, array: NDArray[Any], rate_hz: float | None) -> Iterator[Floats]:
    maps = _without_channel_axes(array)
    is_numbers = maps.dtype.kind in "fiub"
    if not (is_numbers and maps.ndim == 3 and maps.size and maps.shape[1] <= maps.shape[2]):
        raise ViewcastError(
            f"{path} holds {array.dtype} of shape {array.shape}. It must be numbers of shape "
            "(time, rows, columns), with no more rows than columns."
        )
    return _at_steps(path, len(maps), maps.__getitem__, rate_hz)


def _archive_maps(path: Path, rate_hz: float | None, wanted: str | None) -> Iterator[Floats]:
    """Arrays are unpacked to disk, as `numpy.load` would hold a whole one in memory."""
    with TemporaryDirectory(prefix="viewcast-") as unpacked:
        try:
            with ZipFile(path) as archive:
                members = {member.removesuffix(".npy"): member for member in archive.namelist()}
                arrays = {
                    key: _open_array(Path(archive.extract(member, unpacked)), f"{path}, {key!r},")
                    for key, member in members.items()
                    if wanted in (None, key)
                }
        except (BadZipFile, zlib.error, EOFError) as error:
            raise ViewcastError(f"{path} is not a whole .npz file. {_FORMATS}") from error
        stacks = [each for each in arrays.values() if _without_channel_axes(each).ndim == 3]
        candidates = stacks or list(arrays.values())
        if len(candidates) != 1:
            raise ViewcastError(
                f"{path} holds the arrays {', '.join(list(members)[:10]) or '(none)'}. Give "
                f"{option('array')} with the name of the one that is (time, rows, columns)."
            )
        yield from _array_maps(path, candidates[0], rate_hz)


def _picture_maps(folder: Path, rate_hz: float | None) -> Iterator[Floats]:
    files = _in_numbered_order(folder, _pictures_in(folder))
    return _at_steps(folder, len(files), lambda index: _read_picture(files[index]), rate_hz)


def _in_numbered_order(folder: Path, files: Sequence[Path]) -> list[Path]:
    """A missing picture would shift all later maps in time, so the numbers must run evenly."""
    if len(files) == 1:
        return list(files)
    numbers_in_names = [list(map(int, re.findall("[0-9]+", file.stem))) for file in files]
    varying = [column for column in zip(*numbers_in_names, strict=False) if len(set(column)) > 1]
    if len(varying) != 1 or len(set(varying[0])) < len(files):
        raise ViewcastError(
            f"{folder}: the pictures' order is unclear. Give each video a folder of its own, in "
            "which the names differ in one number, as in 0001.png and 0002.png."
        )
    numbers, ordered = zip(*sorted(zip(varying[0], files, strict=True)), strict=True)
    gaps = np.diff(numbers)
    if numbers[0] > gaps.min():
        raise ViewcastError(
            f"{folder}: the first picture is {ordered[0].name}, but the maps must start with the "
            "video. Add the earlier ones, or number them from 0 or 1."
        )
    if gaps.max() > gaps.min():
        before = ordered[np.argmax(gaps > gaps.min())]
        raise ViewcastError(f"{folder}: a picture is missing after {before.name}. Add it.")
    return list(ordered)


def _read_picture(file: Path) -> NDArray[Any]:
    try:
        with Image.open(file) as image:
            is_grey = image.mode != "P" and len(image.getbands()) == 1
            pixels = np.asarray(image if is_grey else image.convert("RGB"))
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise ViewcastError(f"{file} is not a whole picture. Export it again.") from error
    return pixels if is_grey else _grey(file, pixels)


def _grey(place: Path, rgb: NDArray[Any]) -> Floats:
    if np.ptp(rgb, axis=-1).mean() > _MAX_GREY_SPREAD:
        raise ViewcastError(
            f"{place} is in colour. Export the maps in grey, with no frames under them."
        )
    grey: Floats = rgb.mean(axis=-1, dtype=np.float32)
    return grey
