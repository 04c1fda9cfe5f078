"""Finding the videos among the files and folders that a user names."""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePath

from viewcast.errors import ViewcastError
from viewcast.files import StrPath, as_list
from viewcast.storage import Location, reaching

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
            paths += [(path / name).absolute() for name in videos_in(path)]
        else:
            paths.append(path.absolute())
    if not paths:
        raise no_video_found()
    sounds = {path for path in paths if path.suffix.lower() in SOUND_SUFFIXES}
    videos = {path.with_suffix("") for path in paths if path not in sounds}
    accompanying = {sound for sound in sounds if sound.with_suffix("") in videos}
    return [path for path in dict.fromkeys(paths) if path not in accompanying]


def videos_in(folder: Location) -> list[str]:
    """The names of a folder's video files. A warning names what else it holds."""
    names = sorted(name for name in _listing(folder) if not name.startswith("."))
    videos = [name for name in names if _has_suffix(name, VIDEO_SUFFIXES)]
    stems = {PurePath(name).stem for name in videos}
    sounds = [n for n in names if _has_suffix(n, SOUND_SUFFIXES) and PurePath(n).stem in stems]
    if others := sorted(set(names).difference(videos, sounds)):
        unnamed = len(others) - _MOST_NAMED
        logger.warning(
            "Left out of %s, as they are not video files by their names: %s%s. To include one, "
            "name it.",
            *(
                folder,
                ", ".join(others[:_MOST_NAMED]),
                f" and {unnamed} more" if unnamed > 0 else "",
            ),
        )
    return videos


def no_video_found() -> ViewcastError:
    return ViewcastError(
        f"No video was found. Name files, or a folder of {', '.join(VIDEO_SUFFIXES)}."
    )


def sounds_beside(video: Path) -> list[Path]:
    """Sound files with the video's stem, such as the .wav that an ambisonic recorder wrote."""
    either_case = (case for suffix in SOUND_SUFFIXES for case in (suffix, suffix.upper()))
    files = map(video.with_suffix, either_case)
    return [file for file in files if file != video and file.is_file()]


def _listing(folder: Location) -> list[str]:
    """The names in a folder. Those of subfolders end in a slash."""
    if isinstance(folder, Path):
        return [f"{entry.name}/" if entry.is_dir() else entry.name for entry in folder.iterdir()]
    with reaching(folder):
        entries = folder.fs.ls(folder.path, detail=True)
    # A console marks a folder with an empty object of the folder's own name.
    inside = [entry for entry in entries if entry["name"].strip("/") != folder.path.strip("/")]
    return [PurePath(e["name"]).name + ("/" if e["type"] == "directory" else "") for e in inside]


def _has_suffix(name: str, suffixes: Sequence[str]) -> bool:
    return not name.endswith("/") and PurePath(name).suffix.lower() in suffixes
