"""Finds what is to be streamed for each video: tiles, or an encode with versions."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from viewcast.adaptation.encodes import INDEX, Encode
from viewcast.adaptation.loading import match_manifests
from viewcast.adaptation.manifest import Manifest
from viewcast.errors import ViewcastError, option
from viewcast.files import StrPath
from viewcast.simulation.stream_replays import StoredStream
from viewcast.traces.ids import unknown_video

Streamed = Manifest | StoredStream


def match_sources(
    source: StrPath | Manifest,
    videos: Sequence[str],
    tiles: tuple[int, int] | None,
    segment_s: float | None,
) -> tuple[list[str], Callable[[str], Streamed]]:
    """Those of `videos` that `source` has, and a function from an id to what is streamed.

    Raises:
        ViewcastError: It has none of them, or `tiles` or `segment_s` does not fit it.
    """
    folders = [] if isinstance(source, Manifest) else _encode_folders(Path(source))
    if not folders:
        return _match_tiled(source, videos, tiles, segment_s)
    if tiles is not None or segment_s is not None:
        raise ViewcastError(
            f"{source} is an encode, which has no tiles and its own segments. Leave out "
            f"{option('tiles')} and {option('segment_s')}."
        )
    folder_of = {Encode.load(folder).video: folder for folder in folders}
    if len(folders) == len(videos) == 1:
        folder_of = {videos[0]: folders[0]}  # Its id may be only the name of the video's file.
    held = [video for video in videos if video in folder_of]
    if not held:
        raise unknown_video(source, videos[0], list(folder_of))
    if len(held) < len(videos) and len(folders) > 1:
        note = "%s has encodes of %d of %d videos. The others are left out."
        logging.getLogger(__name__).warning(note, source, len(held), len(videos))
    return held, lambda video: StoredStream.load(folder_of[video])


def _encode_folders(path: Path) -> list[Path]:
    """An encode's folder, named by itself or by a file of its own, or the encodes in a folder."""
    folder = path.parent if path.is_file() and path.suffix in (".mpd", ".m3u8") else path
    if path.name == INDEX or (folder / INDEX).is_file():
        return [path if path.is_dir() else path.parent]
    return sorted(index.parent for index in path.glob(f"[!.]*/{INDEX}")) if path.is_dir() else []


def _match_tiled(
    source: StrPath | Manifest,
    videos: Sequence[str],
    tiles: tuple[int, int] | None,
    segment_s: float | None,
) -> tuple[list[str], Callable[[str], Manifest]]:
    held, manifest_of = match_manifests(source, videos, tiles, segment_s)
    measured = sum(manifest_of(video).untiled is not None for video in held)
    if measured in (0, len(held)):
        return held, manifest_of
    note = "Only %d of %d manifests have an ordinary encode, so the baseline is tiled for all."
    logging.getLogger(__name__).warning(note, measured, len(held))
    return held, lambda video: replace(manifest_of(video), untiled=None)
