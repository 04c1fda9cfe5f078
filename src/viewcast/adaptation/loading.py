"""Opens a manifest of any kind, or a folder of them by video id."""

import logging
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path

from viewcast.adaptation.formats.dash import read_mpd
from viewcast.adaptation.formats.sabre import HEADSET, KNOWN_FORMATS, from_movie, read_movie
from viewcast.adaptation.manifest import Manifest
from viewcast.audience.catalogue import UnknownVideoError
from viewcast.errors import ViewcastError, option
from viewcast.files import StrPath
from viewcast.media.content import folder_name
from viewcast.traces.ids import unknown_video

PACKAGE_JSON, PACKAGE_MPD = "manifest.json", "manifest.mpd"
DEFAULT_TILES = (6, 12)

_LADDER = re.compile(r"\s*\d+(\.\d+)?(\s*,\s*\d+(\.\d+)?)+\s*")


def load_manifest(
    source: StrPath, tiles: tuple[int, int] | None = None, segment_s: float | None = None
) -> Manifest:
    """Open the description of a video's tiles and their quality levels (rungs).

    Args:
        source: Sabre360's JSON, an MPD with SRD tiles, a folder from `viewcast package`, or a
            ladder. A ladder is the whole sphere's kbit/s at each rung, as text such as
            "2000,6000,18000", or as JSON with `bitrates_kbps` and no sizes.
        tiles: A ladder's rows and columns, by default (6, 12). Real sizes cannot be tiled anew.
        segment_s: A ladder's segment length in seconds, by default 1. Real segments can be joined
            into a multiple of theirs.

    Returns:
        The manifest.

    Raises:
        ViewcastError: The source is in none of these formats, or does not fit the other arguments.

    Example:
        >>> load_manifest("2000,6000", tiles=(2, 4)).describe()
        '2 × 4 tiles, 1 s segments, 2 rungs of 2 to 6 Mbit/s, sizes by area'
    """
    path = Path(source)
    if isinstance(source, str) and _LADDER.fullmatch(source):
        ladder = [float(kbps) for kbps in source.split(",")]
        length_s = 1.0 if segment_s is None else segment_s
        return Manifest.from_ladder(ladder, *(tiles or DEFAULT_TILES), length_s)
    if path.is_dir() and (inside := _packaged(path)):
        path = inside
    if not path.is_file():
        raise ViewcastError(f"{source} is not a manifest. {KNOWN_FORMATS}")
    if path.suffix.lower() in (".mpd", ".xml"):
        manifest = read_mpd(path)
    elif (movie := read_movie(path)).segment_sizes_bits is not None:
        manifest = from_movie(path, movie, tiles)
    else:
        rows, cols = tiles or (movie.tiles_y or DEFAULT_TILES[0], movie.tiles_x or DEFAULT_TILES[1])
        length_s = (movie.segment_duration_ms or 1000) / 1000 if segment_s is None else segment_s
        return Manifest.from_ladder(movie.bitrates_kbps, rows, cols, length_s, str(path))
    return _as_asked(manifest, tiles, segment_s)


class ManifestLibrary(Mapping[str, Manifest]):
    """Video id to `Manifest`. Each is read when it is first asked for.

    Args:
        folder: Holds `<id>.json`, `<id>.mpd` or packages `<id>/`.
        tiles: As for `load_manifest`.
        segment_s: As for `load_manifest`.
        keep_open: How many manifests stay in memory.

    Raises:
        ViewcastError: It is no folder, or holds no manifest.
    """

    def __init__(
        self,
        folder: StrPath,
        tiles: tuple[int, int] | None = None,
        segment_s: float | None = None,
        keep_open: int = 64,
    ) -> None:
        self.name = str(folder)
        if not Path(folder).is_dir():
            raise ViewcastError(f"{folder} is not a folder of manifests.")
        self._paths: dict[str, Path] = {}
        # Backwards, so that a video's JSON, with its real sizes, wins over its MPD.
        for entry in sorted(Path(folder).iterdir(), reverse=True):
            if entry.name.startswith(".") or entry.name == HEADSET:
                continue
            if entry.is_dir() and _packaged(entry):
                self._paths[entry.name] = entry
            elif entry.suffix.lower() in (".json", ".mpd"):
                self._paths[entry.stem] = entry
        if not self._paths:
            raise ViewcastError(f"{folder} holds no manifests. Name each <video>.json or .mpd.")
        self._open = lru_cache(maxsize=keep_open)(
            lambda video: load_manifest(self._paths[video], tiles, segment_s)
        )

    def __len__(self) -> int:
        return len(self._paths)

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(self._paths))

    def __contains__(self, video: object) -> bool:
        return isinstance(video, str) and not {video, folder_name(video)}.isdisjoint(self._paths)

    def __getitem__(self, video: str) -> Manifest:
        if video not in self:
            raise UnknownVideoError(unknown_video(self.name, video, list(self)))
        return self._open(video if video in self._paths else folder_name(video))


def is_library(source: StrPath) -> bool:
    """Whether this is a folder of many videos' manifests, and not one video's package."""
    return Path(source).is_dir() and not _packaged(Path(source))


def match_manifests(
    source: StrPath | Manifest,
    videos: Sequence[str],
    tiles: tuple[int, int] | None = None,
    segment_s: float | None = None,
) -> tuple[list[str], Callable[[str], Manifest]]:
    """Find the manifest of each video.

    Args:
        source: A manifest, anything that `load_manifest` takes, or a folder of them by video id.
        videos: The ids that are wanted.
        tiles: As for `load_manifest`.
        segment_s: As for `load_manifest`.

    Returns:
        Those of `videos` that `source` describes, and a function from an id to its manifest.

    Raises:
        ViewcastError: It describes none of them, or one video's manifest is given for several.
    """
    if not isinstance(source, Manifest) and is_library(source):
        library = ManifestLibrary(source, tiles, segment_s)
        held = [video for video in videos if video in library]
        if not held:
            raise unknown_video(source, videos[0], list(library))
        if len(held) < len(videos):
            note = "%s has manifests for %d of %d videos. The others are left out."
            logging.getLogger(__name__).warning(note, source, len(held), len(videos))
        return held, library.__getitem__
    if isinstance(source, Manifest):
        manifest = _as_asked(source, tiles, segment_s)
    else:
        manifest = load_manifest(source, tiles, segment_s)
    if manifest.duration_s is not None and len(videos) > 1:
        raise ViewcastError(
            f"{manifest.name} is one video's manifest, and there are {len(videos)} videos. Name it "
            f"with {option('video', videos[0])}, or give a folder of manifests named by video."
        )
    return list(videos), lambda _: manifest


def _as_asked(
    manifest: Manifest, tiles: tuple[int, int] | None, segment_s: float | None
) -> Manifest:
    if tiles is not None and tuple(tiles) != (manifest.rows, manifest.cols):
        raise ViewcastError(
            f"{manifest.name} is cut into {manifest.rows} × {manifest.cols} tiles. Leave out "
            f"{option('tiles')}, or try another grid with a ladder."
        )
    return manifest if segment_s is None else manifest.joined(segment_s)


def _packaged(folder: Path) -> Path | None:
    return next((folder / n for n in (PACKAGE_JSON, PACKAGE_MPD) if (folder / n).is_file()), None)
