"""The few operations on files that an encode's folder needs, on a disk and in a store."""

import os
import shutil
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from viewcast.errors import ViewcastError
from viewcast.storage import MAY_CHANGE, NEVER_CHANGES, reaching, upload

if TYPE_CHECKING:
    from upath import UPath

_DELETIONS_AT_ONCE = 16


class LocalFiles:
    """The files under a folder on a disk. `OutputFolder` describes the methods."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.absolute()  # A worker may run in another folder.

    def is_a_file(self) -> bool:
        return self._folder.is_file()

    def names(self, subfolder: str = "") -> list[str]:
        """The names of the files and folders directly in a subfolder."""
        return [entry.name for entry in (self._folder / subfolder).glob("*")]

    def sizes(self, subfolder: str) -> dict[str, int]:
        top = self._folder / subfolder
        files = (path for path in top.rglob("*") if path.is_file())
        return {path.relative_to(top).as_posix(): path.stat().st_size for path in files}

    def read(self, path: str) -> bytes | None:
        try:
            return (self._folder / path).read_bytes()
        except FileNotFoundError:
            return None

    def write(self, path: str, contents: bytes) -> None:
        target = self._folder / path
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            _write_to_disk(target, contents)
        except OSError as error:
            raise ViewcastError(
                f"Cannot write {target}: {error.strerror}. What was published is unchanged. "
                "Put that right and run the same job again, which then resumes."
            ) from None

    def replace_in_order(self, files: Mapping[str, bytes]) -> None:
        """All are written before any is moved in, so a full disk replaces none."""
        staged = {name: f".next-{name}" for name in files}
        try:
            for name, contents in files.items():
                self.write(staged[name], contents)
            for name in files:
                (self._folder / staged[name]).replace(self._folder / name)
        finally:
            for name in staged.values():
                (self._folder / name).unlink(missing_ok=True)

    def remove(self, subfolder: str) -> None:
        shutil.rmtree(self._folder / subfolder, ignore_errors=True)


def _write_to_disk(path: Path, contents: bytes) -> None:
    with path.open("wb") as file:
        file.write(contents)
        file.flush()
        os.fsync(file.fileno())


class BucketFiles:
    """The objects under a prefix in a store, with the headers that a CDN needs.

    Args:
        folder: The prefix.
        records: The name of the subfolders whose small files are all read after a listing. They
            are fetched together, as a request for each in turn would leave the workers idle.
    """

    def __init__(self, folder: "UPath", records: str) -> None:
        self._folder, self._records = folder, records
        self._fetched: dict[str, bytes] = {}

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_fetched": {}}

    def is_a_file(self) -> bool:
        with reaching(self._folder):
            return self._folder.is_file()

    def names(self, subfolder: str = "") -> list[str]:
        key = self._key(subfolder)
        with reaching(self._folder), suppress(FileNotFoundError):
            found = (name.strip("/") for name in self._folder.fs.ls(key, detail=False))
            return [PurePosixPath(name).name for name in found if name != key.strip("/")]
        return []

    def sizes(self, subfolder: str) -> dict[str, int]:
        store, top = self._folder.fs, self._key(subfolder)
        with reaching(self._folder):
            found = store.find(top, detail=True)
            records = [key for key in found if key.startswith(f"{top}/{self._records}/")]
            # Unlike `cat`, this takes no bracket in a video's name for a pattern.
            contents = store.cat_ranges(records, None, None, on_error="raise") if records else []
        fetched = zip(records, contents, strict=True)
        self._fetched = {key: data for key, data in fetched if isinstance(data, bytes)}
        return {key.removeprefix(f"{top}/"): entry["size"] for key, entry in found.items()}

    def read(self, path: str) -> bytes | None:
        key = self._key(path)
        with reaching(self._folder / path), suppress(FileNotFoundError):
            return self._fetched.get(key) or bytes(self._folder.fs.cat_file(key))
        return None

    def write(self, path: str, contents: bytes) -> None:
        self._upload(path, contents, NEVER_CHANGES)

    def replace_in_order(self, files: Mapping[str, bytes]) -> None:
        for name, contents in files.items():
            self._upload(name, contents, MAY_CHANGE)

    def remove(self, subfolder: str) -> None:
        store = self._folder.fs
        with reaching(self._folder), ThreadPoolExecutor(_DELETIONS_AT_ONCE) as pool:
            # `rm` would take a bracket in a video's name for a pattern, and match another video.
            list(pool.map(store.rm_file, store.find(self._key(subfolder))))

    def _key(self, path: str) -> str:
        return f"{self._folder.path.rstrip('/')}/{path}".rstrip("/")

    def _upload(self, path: str, contents: bytes, cache_control: str) -> None:
        self._fetched.pop(self._key(path), None)
        with TemporaryDirectory(prefix="viewcast-") as scratch:
            file = Path(scratch, "upload")
            file.write_bytes(contents)
            upload(file, self._folder / path, cache_control)
