"""Paths as users give them, and outputs that appear whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Set
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import Any

from viewcast.errors import ViewcastError

StrPath = str | os.PathLike[str]


def as_list(sources: Any) -> list[Any]:
    """Where several paths or sources are taken, one will do, and is never read as its letters."""
    return list(sources) if isinstance(sources, list | tuple | Set | Iterator) else [sources]


def check_outputs(outputs: Iterable[StrPath | None], inputs: Iterable[StrPath | None]) -> None:
    """Refuse files to write that are also read, or named twice. Call it before long work."""
    targets = [Path(path) for path in outputs if path is not None]
    if len({target.resolve() for target in targets}) < len(targets):
        raise ViewcastError(f"{targets[-1]} is named for two outputs. Name two files.")
    if existing := [target for target in targets if target.is_file()]:
        for source in (Path(path) for path in inputs if path is not None):
            for target in existing:
                if source.is_file() and source.samefile(target):
                    raise ViewcastError(
                        f"{target} is also an input, and would be lost. Name another file."
                    )


def check_outside(outputs: Iterable[StrPath | None], *sources: StrPath) -> None:
    """Refuse to write inside a folder of logs, where it would be taken for one."""
    for output, source in product(filter(None, outputs), sources):
        if Path(output).resolve().is_relative_to(Path(source).resolve()) and Path(source).is_dir():
            raise ViewcastError(
                f"{output} would be read as part of {source} next time. Write it elsewhere."
            )


def check_page_path(path: StrPath | None) -> None:
    """A report's name ends in .html, so that a slip cannot put it over a log or a manifest."""
    if path is not None and Path(path).suffix.lower() not in (".html", ".htm"):
        raise ViewcastError(f"{path}: end the report's name in .html.")


@contextmanager
def _staging(folder: Path, name: str) -> Iterator[Path]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(prefix=".partial-", dir=folder)
    except OSError as error:
        cause = "it is a file" if folder.is_file() else error.strerror
        raise ViewcastError(f"Cannot write in {folder}: {cause}. Choose another place.") from None
    with scratch:
        yield Path(scratch.name, name)


@contextmanager
def atomic_file(path: StrPath) -> Iterator[Path]:
    """Yield a path to write, with the same name; on success it replaces `path`."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise ViewcastError(f"{path} is not a plain file. Name a file to write.")
    with _staging(target.parent, target.name) as staged:
        yield staged
        with staged.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            # Traces can identify people, so a file that was made private stays so.
            shutil.copymode(target, staged)
        staged.replace(target)


def check_folder(path: StrPath, marker: str) -> None:
    """Refuse a place that `atomic_folder` would. Call it before long work."""
    if Path(path).is_file():
        raise ViewcastError(f"{path} is a file. Name a folder to write.")
    if not Path(path, marker).exists() and any(Path(path).glob("[!.]*")):
        raise ViewcastError(f"{path} already holds other files. Choose a new or empty folder.")


@contextmanager
def atomic_folder(path: StrPath, marker: str) -> Iterator[Path]:
    """Yield an empty folder to fill; on success it replaces `path`.

    Only a folder with no visible entry, or one of ours (it holds the file `marker`), is ever
    replaced. Its entries that the new folder lacks are kept, since they may be the user's own.
    """
    check_folder(path, marker)
    target = Path(path).resolve()
    # A volume cannot be renamed, and a shell would be left standing in the old folder.
    fixed = target.is_dir() and (
        os.path.ismount(target)
        or Path.cwd().is_relative_to(target)
        or not os.access(target.parent, os.W_OK)
    )
    with _staging(target if fixed else target.parent, "new") as staged:
        staged.mkdir()
        yield staged
        if fixed:
            for entry in sorted(staged.iterdir(), key=lambda entry: entry.name == marker):
                if (target / entry.name).is_dir():
                    (target / entry.name).rename(staged.with_name(f"old-{entry.name}"))
                entry.replace(target / entry.name)
            return
        if target.exists():
            replaced = {entry.name for entry in staged.iterdir()}
            shutil.copytree(
                target,
                staged,
                symlinks=True,
                ignore=lambda folder, _: replaced if Path(folder) == target else (),
                copy_function=_keep,
                dirs_exist_ok=True,
            )
            target.rename(staged.with_name("old"))
        staged.rename(target)


def _keep(source: str, target: str) -> None:
    """A link takes no time or room, and a program that has the file open loses no writes."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)
