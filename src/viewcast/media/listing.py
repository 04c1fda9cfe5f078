"""Finding the videos among the files and folders that a user names."""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePath

from viewcast.errors import ViewcastError
from viewcast.files import StrPath, as_list

VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".ts", ".mts", ".m2ts", ".mpg", ".mpeg"),
    *(".mxf", ".flv", ".wmv", ".ogv", ".3gp", ".y4m"),
)
SOUND_SUFFIXES = (".wav", ".amb", ".w64", ".flac", ".caf", ".opus", ".ogg", ".m4a", ".mka")

_MOST_NAMED = 10

logger = logging.getLogger(__name__)


def media_files(media: StrPath | Iterable[StrPath]) -> list[Path]:
    """The named files and the videos in the named folders, without sounds that go with a video.

    Raises:
        ViewcastError: There is none.
    """
    paths: list[Path] = []
    for path in map(Path, as_list(media)):
        if path.is_dir():
            entries = [entry for entry in sorted(path.iterdir()) if not _goes_with_video(entry)]
            names = [entry.name + "/" * entry.is_dir() for entry in entries]
            paths += [(path / name).absolute() for name in videos_among(names, path)]
        else:
            paths.append(path.absolute())
    if not paths:
        raise no_video_found()
    sounds = {path for path in paths if path.suffix.lower() in SOUND_SUFFIXES}
    videos = {path.with_suffix("") for path in paths if path not in sounds}
    accompanying = {sound for sound in sounds if sound.with_suffix("") in videos}
    return [path for path in dict.fromkeys(paths) if path not in accompanying]


def videos_among(names: Sequence[str], folder: object) -> list[str]:
    """The videos in a folder's listing, in which subfolders end in "/". It warns of the rest."""
    visible = [name for name in names if not name.startswith(".")]
    if others := [name for name in visible if not _is_video(name)]:
        unnamed = len(others) - _MOST_NAMED
        logger.warning(
            "Left out of %s, as they are not video files by their names: %s%s. To include one, "
            "name it.",
            *(folder, ", ".join(others[:_MOST_NAMED]), f" and {unnamed} more" * (unnamed > 0)),
        )
    return list(filter(_is_video, visible))


def no_video_found() -> ViewcastError:
    return ViewcastError(
        f"No video was found. Name files, or a folder of {', '.join(VIDEO_SUFFIXES)}."
    )


def sounds_beside(video: Path) -> list[Path]:
    """Sound files with the video's stem, such as the .wav that an ambisonic recorder wrote."""
    return _files_beside(video, SOUND_SUFFIXES)


def _is_video(name: str) -> bool:
    return not name.endswith("/") and PurePath(name).suffix.lower() in VIDEO_SUFFIXES


def _goes_with_video(path: Path) -> bool:
    return path.suffix.lower() in SOUND_SUFFIXES and bool(_files_beside(path, VIDEO_SUFFIXES))


def _files_beside(path: Path, suffixes: Sequence[str]) -> list[Path]:
    either_case = (case for suffix in suffixes for case in (suffix, suffix.upper()))
    return [file for file in map(path.with_suffix, either_case) if file != path and file.is_file()]
