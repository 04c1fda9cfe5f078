"""What the page plays: an encode, a plain video file, or the generated scene."""

import re
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from viewcast.adaptation import encodes
from viewcast.errors import ViewcastError, option

_NAME = r"[0-9a-z][0-9a-z.-]*"
_SEGMENT_OR_PAGE = re.compile(rf"{_NAME}/{_NAME}/{_NAME}\.(m4s|mp4|m3u8|json|bin)")
_TOP_FILES = (encodes.INDEX, encodes.DASH_MANIFEST, encodes.HLS_MANIFEST)
_FILE_NAME = "video"


class MediaFacts(NamedTuple):
    """What the page is told of its media.

    Attributes:
        fields: For the page's script. `kind` is "encode", "file" or "preparing", `name` is the
            file to open first, and any change in them makes an open page start afresh.
        duration_s: The video's length, or 0 if it is unknown.
    """

    fields: dict[str, Any]
    duration_s: float = 0.0


class PageMedia(Protocol):
    """One kind of thing that the page can play."""

    def describe(self) -> MediaFacts:
        """The media as it is now. It may block."""

    def find(self, name: str) -> Path | None:
        """The file behind a name that a client gave, if that is one of the media's own."""

    def close(self) -> None:
        """Stop any work in the background."""


class EncodeFolder:
    """A folder that `viewcast encode` wrote. It may be encoded again while it is served."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def describe(self) -> MediaFacts:
        encode = encodes.Encode.load(self._folder)
        fields = {"kind": "encode", "name": encodes.INDEX, "edition": encode.folder}
        return MediaFacts(fields, encode.duration_s)

    def find(self, name: str) -> Path | None:
        # The folder may hold its owner's other files too, such as the logs.
        is_media = _SEGMENT_OR_PAGE.fullmatch(name) and name.partition("/")[0] in self._editions()
        return self._folder / name if is_media or name in _TOP_FILES else None

    def close(self) -> None:
        """It has no work in the background."""

    def _editions(self) -> list[str]:
        encode = encodes.Encode.load(self._folder)
        return [encode.folder, *(earlier.folder for earlier in encode.replaced)]


class VideoFile:
    """An MP4 or WebM file, which the browser plays as it is."""

    def __init__(self, path: Path, projection: str | None, surface: str | None) -> None:
        from viewcast.media.video import Video  # A service with no file is spared FFmpeg's memory.

        video = Video(path, projection, surface)
        if video.geometry.is_cube:
            raise ViewcastError(
                f"{path} is laid out as a {video.geometry.surface}, which the page cannot show. "
                "Convert it with `viewcast encode`, and play that folder."
            )
        self._path, self._geometry, self._duration_s = path, video.geometry, video.duration_s

    def describe(self) -> MediaFacts:
        fields = {
            "kind": "file",
            "name": _FILE_NAME,
            "edition": str(self._path.stat().st_mtime_ns),
            "layout": self._geometry.layout,
            "half_sphere": self._geometry.half_sphere,
            "right_eye_first": self._geometry.right_eye_first,
        }
        return MediaFacts(fields, self._duration_s)

    def find(self, name: str) -> Path | None:
        return self._path if name == _FILE_NAME else None

    def close(self) -> None:
        """It has no work in the background."""


def open_page_media(path: Path, projection: str | None, surface: str | None) -> PageMedia:
    """Open an encode's folder or a video file. Only a file takes a projection or a surface."""
    if path.is_file():
        return VideoFile(path, projection, surface)
    if not path.is_dir():
        raise ViewcastError(
            f"{path} is not a file or a folder. Name a folder that `viewcast encode` wrote, or an "
            "MP4 or WebM file."
        )
    if projection or surface:
        given = option("projection" if projection else "surface")
        raise ViewcastError(f"{path} is an encode, which states its own layout. Leave out {given}.")
    folder = EncodeFolder(path)
    folder.describe()  # A faulty one is refused now, and not in the browser.
    return folder


def video_id_of(path: Path) -> str:
    """An encode's own id, or a file's name without its extension."""
    return encodes.Encode.load(path).video if path.is_dir() else path.stem
