"""The audiences, manifests and analyses on the disk, opened anew when their files change."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Generic, NamedTuple, TypeVar, cast

from viewcast import storage
from viewcast.adaptation import encodes
from viewcast.adaptation.loading import (
    PACKAGE_JSON,
    PACKAGE_MPD,
    ManifestLibrary,
    is_library,
    load_manifest,
)
from viewcast.adaptation.manifest import Manifest
from viewcast.audience.catalogue import INDEX, Catalogue
from viewcast.audience.sums import Audience
from viewcast.forecasting.audience_pages import read_audience_pages
from viewcast.logs.sources import files_of
from viewcast.media.content import DESCRIPTION_FILE, ContentLibrary, folder_name
from viewcast.serving.settings import Settings

if TYPE_CHECKING:
    from upath import UPath

_Opened = TypeVar("_Opened")
_Stamps = dict[str, list[Hashable]]
"""For each watched file, something that changes with it, by the video that it is named after."""
_EVERY_VIDEO = ""


class WatchedSource(Generic[_Opened]):
    """What one option names. `current` is replaced whole, so any thread may read it."""

    def __init__(self, open_source: Callable[[], _Opened], scan: Callable[[], _Stamps]) -> None:
        self._open, self._scan = open_source, scan
        self._reopening = Lock()
        self._stamps = scan()
        self.current = open_source()

    def reopen_if_changed(self) -> None:
        """Look at the files. If they have changed and cannot be opened, `current` stays."""
        with self._reopening:
            # Scanned first, so that a change during the opening is noticed next time.
            if (stamps := self._scan()) != self._stamps:
                self.current = self._open()
                self._stamps = stamps

    def version(self, video_id: str) -> Hashable:
        """Changes when this video's files do. Ask for it before reading them."""
        names = (_EVERY_VIDEO, video_id, folder_name(video_id))
        return tuple(stamp for name in names for stamp in self._stamps.get(name, ()))


class Manifests(NamedTuple):
    """The manifests that the service was given."""

    by_video: Mapping[str, Manifest]
    ladder: Manifest | None = None
    """For every other video."""


def watch_audiences(settings: Settings) -> WatchedSource[Catalogue | None]:
    """A folder of audiences is followed by its index, and traces by all their files."""
    if (source := settings.audience) is None:
        return WatchedSource(lambda: None, dict)
    scan = partial(_scan_bucket if storage.is_remote(source) else _scan_audiences, source)
    return WatchedSource(partial(Catalogue, source, settings.direction), scan)


def watch_content(settings: Settings) -> WatchedSource[ContentLibrary | None]:
    """Analyses are followed by their descriptions, which are written last."""
    if (folder := settings.content) is None:
        return WatchedSource(lambda: None, dict)
    return WatchedSource(
        partial(ContentLibrary, folder),
        lambda: (
            _scan_files(Path(folder, DESCRIPTION_FILE)) | _scan_library(folder, [DESCRIPTION_FILE])
        ),
    )


def watch_manifests(settings: Settings) -> WatchedSource[Manifests]:
    """Each manifest is followed by its own file."""
    if (source := settings.manifests) is None:
        return WatchedSource(lambda: Manifests({}), dict)
    packaged = (PACKAGE_JSON, PACKAGE_MPD)
    if is_library(source):
        return WatchedSource(
            lambda: Manifests(ManifestLibrary(source, settings.tiles)),
            partial(_scan_library, Path(source), packaged),
        )
    files = [Path(source), *(Path(source, name) for name in packaged)]
    return WatchedSource(partial(_one_manifest, source, settings), partial(_scan_files, *files))


def watch_published_audience(settings: Settings) -> WatchedSource[Audience | None]:
    """The coarse audience in the page's encode: all that a player without a service would know."""
    if settings.video is None or not (folder := Path(settings.video)).is_dir():
        return WatchedSource(lambda: None, dict)
    scan = partial(_scan_files, folder / encodes.INDEX)
    return WatchedSource(partial(_published_audience, folder), scan)


def _published_audience(folder: Path) -> Audience | None:
    encode = encodes.Encode.load(folder)
    if not encode.has_audience_pages:
        return None
    pages = (folder / encode.folder / encodes.audience_path(page) for page in range(encode.pages))
    return read_audience_pages([page.read_bytes() for page in pages])


def _one_manifest(source: str, settings: Settings) -> Manifests:
    manifest = load_manifest(source, settings.tiles)
    if manifest.duration_s is None:
        return Manifests({}, ladder=manifest)
    # Real sizes belong to one video: the one that the file or the package is named after.
    path = Path(source).resolve()
    if path.is_dir():
        ids = [path.name]
    else:
        ids = [path.parent.name if path.stem == "manifest" else path.stem]
    if settings.video is not None:
        ids.append(settings.page_video)
    return Manifests(dict.fromkeys(ids, manifest))


def _scan_audiences(source: str) -> _Stamps:
    index = Path(source, INDEX)
    return _scan_files(index) if index.is_file() else _scan_files(*files_of(source))


def _scan_bucket(address: str) -> _Stamps:
    index = cast("UPath", storage.locate(address)) / INDEX
    with storage.reaching(address):
        if index.is_file():
            return {_EVERY_VIDEO: [index.fs.ukey(index.path)]}
    return {_EVERY_VIDEO: list(storage.find_files(address).items())}


def _scan_files(*paths: Path) -> _Stamps:
    return {_EVERY_VIDEO: _stamps_of(paths)}


def _scan_library(folder: Path, files_inside: Sequence[str]) -> _Stamps:
    """For a folder that holds a file or a subfolder for each video."""
    stamps: _Stamps = {}
    for entry in sorted(Path(folder).glob("[!.]*")):
        if entry.is_dir():
            video, files = entry.name, [entry / name for name in files_inside]
        else:
            video, files = entry.stem, [entry]
        stamps.setdefault(video, []).extend(_stamps_of(files))
    return stamps


def _stamps_of(paths: Sequence[Path]) -> list[Hashable]:
    stamps: list[Hashable] = []
    for path in paths:
        with suppress(OSError):
            found = path.stat()
            stamps.append((found.st_ino, found.st_size, found.st_mtime_ns))
    return stamps
