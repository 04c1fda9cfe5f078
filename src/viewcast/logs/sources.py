"""The files that a path, a folder, a glob or an address names."""

import glob
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from viewcast.errors import ViewcastError
from viewcast.files import StrPath
from viewcast.storage import Location, find_files, is_remote, locate

MAX_FILES = 1_000_000

_HIDDEN_FOLDERS = (".", "__MACOSX", "_temporary", "_spark_metadata")
_HIDDEN_FILES = (".", "~$", "_SUCCESS", "_started_", "_committed_")
"""What archivers, spreadsheets, Spark and Hadoop leave beside their files."""


def files_of(*sources: StrPath | None) -> Iterator[Path]:
    """The local files behind any of these paths, folders or globs, found when asked for."""
    for source in sources:
        if source and not is_remote(source):
            with suppress(ViewcastError):  # A dataset's name, a ladder, or a fault to name later.
                yield from _local_files(os.fspath(source))


def list_files(source: str) -> dict[Location, int]:
    """The files that a source names, in natural order, with their sizes in bytes.

    Raises:
        ViewcastError: There is none, or there are over a million.
    """
    if not is_remote(source):
        return {file: file.stat().st_size for file in _local_files(source)}
    found = find_files(source)
    depth = len(locate(source).parts)
    shown = [
        file
        for file in found
        if not file.name.startswith(_HIDDEN_FILES)
        and not any(folder.startswith(_HIDDEN_FOLDERS) for folder in file.parts[depth:-1])
    ]
    _check_count(source, len(shown))
    if not shown:
        raise ViewcastError(f"{source}: no such file or folder.")
    return {file: found[file] for file in sorted(shown, key=_natural_order)}


def names_one_file(source: str, files: list[Location]) -> bool:
    """Whether the source is itself a file, and not a folder or a glob that holds only one."""
    return files == [locate(source) if is_remote(source) else _expanded(source)]


def _local_files(source: str) -> list[Path]:
    path = _expanded(source)
    if path.is_file():
        return [path]
    if path.exists() and not path.is_dir():
        raise ViewcastError(f"{source} is not a plain file. Save the log to a file first.")
    matches = [path] if path.is_dir() else map(Path, glob.iglob(str(path), recursive=True))  # noqa: PTH207
    files: set[Path] = set()
    for match in matches:
        for file in _walk(match) if match.is_dir() else [match]:
            files.add(file)
            _check_count(source, len(files))
    if not files:
        cause = "the folder is empty" if path.is_dir() else "no such file, folder or dataset"
        raise ViewcastError(f"{source}: {cause}.")
    return sorted(filter(Path.is_file, files), key=_natural_order)


def _check_count(source: str, files: int) -> None:
    if files > MAX_FILES:
        raise ViewcastError(f"{source} holds over {MAX_FILES:,} files. Import it in parts.")


def _walk(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(_HIDDEN_FOLDERS)]
        yield from (Path(parent, name) for name in names if not name.startswith(_HIDDEN_FILES))


def _natural_order(path: Location) -> list[str]:
    """`part2` comes before `part10`, so a log that was rotated into files stays in order."""
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(24), part) for part in path.parts]


def _expanded(source: str) -> Path:
    # Path.expanduser raises for a name such as ~views.csv, which is no user's.
    return Path(os.path.expanduser(str(locate(source))))  # noqa: PTH111
