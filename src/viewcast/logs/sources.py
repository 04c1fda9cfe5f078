"""The files that a path, a folder or a glob names, and the ids that their names hold."""

import glob
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from viewcast.errors import ViewcastError
from viewcast.files import StrPath
from viewcast.logs.columns import is_known
from viewcast.logs.gathering import Part
from viewcast.logs.table_files import SUFFIXES, normalize_header, scan_table, table_suffix

MAX_FILES = 1_000_000

_ID_FIELD = r"\{(video|viewer)\}"


def _walk(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith((".", "__MACOSX"))]
        yield from (Path(parent, name) for name in names if not name.startswith((".", "~$")))


def _natural_order(path: Path) -> list[str]:
    """`part2` comes before `part10`, so a log that was rotated into files stays in order."""
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(24), part) for part in path.parts]


def _expanded(source: str) -> Path:
    # Path.expanduser raises for a name such as ~views.csv, which is no user's.
    return Path(os.path.expanduser(source))  # noqa: PTH111


def files_of(*sources: StrPath | None) -> Iterator[Path]:
    """The files behind any of these paths, folders or globs, found only when they are asked for."""
    for source in filter(None, sources):
        with suppress(ViewcastError):  # A dataset's name, a ladder, or a fault that reading names.
            yield from list_files(os.fspath(source))


def list_files(source: str) -> list[Path]:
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
            if len(files) > MAX_FILES:
                raise ViewcastError(f"{source} holds over {MAX_FILES:,} files. Import it in parts.")
    if not files:
        cause = "the folder is empty" if path.is_dir() else "no such file, folder or dataset"
        raise ViewcastError(f"{source}: {cause}.")
    return sorted(filter(Path.is_file, files), key=_natural_order)


def _stem(path: Path) -> str:
    name = re.sub(r"(?i)\.gz$", "", path.name)
    return (Path(name).stem if table_suffix(path) in SUFFIXES else name).strip()


def _ids_by_pattern(pattern: str) -> Callable[[Path], dict[str, str]]:
    pieces = re.split(_ID_FIELD, pattern)
    if len(set(pieces[1::2])) != len(pieces[1::2]) or not pieces[1::2] or pattern.count("*") > 3:
        raise ViewcastError(
            f"--ids {pattern!r} must hold {{video}}, {{viewer}} or both, once each, and few stars."
        )
    pieces[::2] = [re.escape(text).replace(r"\*", "[^/]*") for text in pieces[::2]]
    pieces[1::2] = [f"(?P<{name}>[^/]+)" for name in pieces[1::2]]
    expression = re.compile(f"/{''.join(pieces)}$")

    def ids_of(path: Path) -> dict[str, str]:
        whole = Path(os.path.abspath(path))  # noqa: PTH100 (a link keeps its own name)
        for candidate in (whole.with_name(_stem(whole)), whole):
            if match := expression.search(candidate.as_posix()):
                return match.groupdict()
        raise ViewcastError(f"{path} does not fit --ids {pattern!r}.")

    return ids_of


def log_parts(
    source: str, files: list[Path], pattern: str | None, named: list[str], notes: list[str]
) -> Iterator[Part]:
    """The tables among `files`. `named` are headers that the user gave roles."""
    alone = _expanded(source).is_file()
    tables = files if alone else [file for file in files if table_suffix(file) in SUFFIXES]
    tables = [file for file in tables if alone or not re.match("(?i)readme|licen[cs]e", file.name)]
    if not tables:
        raise ViewcastError(f"{source} holds no logs: no file ends in {', '.join(SUFFIXES)}.")
    if others := sorted(set(files) - set(tables)):
        notes.append(f"skipped files that are not logs: {len(others):,} (first: {others[0]})")
    ids_of = None if pattern is None else _ids_by_pattern(pattern)
    extra = {normalize_header(header) for header in named}
    for file in tables:
        ids = {
            "video": _stem(file) if alone else file.absolute().parent.name,
            "viewer": _stem(file),
        }
        table = scan_table(file, lambda header: is_known(header) or header in extra)
        ids |= ids_of(file) if ids_of else {}
        yield Part(table, ids["video"], ids["viewer"])
