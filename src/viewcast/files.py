"""Paths as users give them, and outputs that have one writer and appear whole or not at all.

While an output is written, a hidden folder `.partial-<hash of its name>` and a lock file of that
name stand beside it. Both go when the job ends. If the job is killed, the system releases the
lock, and the next writer in that folder clears what is left.
"""

import errno
import os
import shutil
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from fnmatch import fnmatch
from functools import lru_cache
from hashlib import sha256
from itertools import product, takewhile
from pathlib import Path
from typing import Any

from viewcast.errors import ViewcastError

StrPath = str | os.PathLike[str]

_HASH_DIGITS = 16
_SCRATCH_PATTERN = ".partial-" + "[0-9a-f]" * _HASH_DIGITS
_LOCK_WAIT_S = 0.2
"""Long enough for a neighbouring job to finish clearing a killed job's lock."""
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_PROBE_BYTES = 4096
_TABLES_IN_FOLDERS = ("any.json", "any.parquet")
"""Stand for the files in our output folders that a reader of logs would try to read."""

_held_locks: ContextVar[frozenset[Path]] = ContextVar("held_locks", default=frozenset())


class OutputInUseError(ViewcastError):
    """Another job is writing the same file or folder."""


class DiskFullError(ViewcastError):
    """An output did not fit. The earlier one is untouched."""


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
    """Refuse an output that one of these folders or globs of logs would take for a log."""
    for output, source in product(filter(None, outputs), sources):
        if _would_read(Path(os.path.expanduser(source)), Path(output)):  # noqa: PTH111
            raise ViewcastError(
                f"{output} would be read as part of {source} next time. Write it elsewhere."
            )


def _would_read(source: Path, output: Path) -> bool:
    if source.exists():
        return source.is_dir() and output.resolve().is_relative_to(source.resolve())
    literal = list(takewhile(set("*?[").isdisjoint, source.parts))
    pattern = source.parts[len(literal) :]
    written = [output]
    if output.is_dir() or not output.suffix:
        written += [output / name for name in _TABLES_IN_FOLDERS]
    # A link may lead into the glob's folder, or out of it.
    locators: list[Callable[[Path], str]] = [os.path.realpath, os.path.abspath]
    for path, locate in product(written, locators):
        path, root = Path(locate(path)), Path(locate(Path(*literal)))
        if (
            pattern
            and path.is_relative_to(root)
            and _matches(path.relative_to(root).parts, pattern)
        ):
            return True
    return False


def _matches(names: Sequence[str], pattern: Sequence[str]) -> bool:
    """Whether a glob matches a path, which need not exist yet, or a folder above it."""
    if not pattern:
        return True
    if pattern[0] == "**":
        return any(_matches(names[depth:], pattern[1:]) for depth in range(len(names) + 1))
    return bool(names) and fnmatch(names[0], pattern[0]) and _matches(names[1:], pattern[1:])


def check_page_path(path: StrPath | None) -> None:
    """A report's name ends in .html, so that a slip cannot put it over a log or a manifest."""
    if path is not None and Path(path).suffix.lower() not in (".html", ".htm"):
        raise ViewcastError(f"{path}: end the report's name in .html.")


def check_folder(path: StrPath, marker: str) -> None:
    """Refuse a place that `atomic_folder` would. Call it before long work."""
    if Path(path).is_file():
        raise ViewcastError(f"{path} is a file. Name a folder to write.")
    if not Path(path, marker).exists() and any(Path(path).glob("[!.]*")):
        raise ViewcastError(f"{path} already holds other files. Choose a new or empty folder.")


@contextmanager
def locked(path: StrPath, wait: bool = False) -> Iterator[None]:
    """Be the only writer of a file or folder, which need not exist yet, for a whole job.

    Inside the block, this thread may lock the path again, as `atomic_file` and `atomic_folder` do.

    Args:
        path: The output.
        wait: Wait for another writer to finish. This suits a cache, which any job may fill.

    Raises:
        OutputInUseError: Another process or thread is writing it.
    """
    target = Path(path).resolve()
    with _lock(_scratch_for(target, inside=_is_immovable(target)), path, wait):
        yield


@contextmanager
def atomic_file(path: StrPath, private: bool = False) -> Iterator[Path]:
    """Yield a path to write, with the same name; on success it replaces `path`.

    Args:
        path: The file. If it exists, it keeps its permissions.
        private: Keep it from the machine's other users, as traces can identify people.

    Raises:
        OutputInUseError: Another job is writing it.
        DiskFullError: It did not fit.
    """
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise ViewcastError(f"{path} is not a plain file. Name a file to write.")
    with _staging(_scratch_for(target), path) as folder:
        staged = folder / target.name
        yield staged
        _sync_if_whole(staged)
        if private:
            staged.chmod(_private_mode(target) & 0o666)
        elif target.exists():
            shutil.copymode(target, staged)
        staged.replace(target)


@contextmanager
def atomic_folder(path: StrPath, marker: str, private: bool = False) -> Iterator[Path]:
    """Yield an empty folder to fill; on success it replaces `path`.

    The old folder's entries that the new one lacks are kept, since they may be the user's own.

    Args:
        path: The folder. It must be new, have no visible entry, or hold `marker`.
        marker: The name of the file that shows a folder to be one of ours.
        private: Keep the folder and the new files from the machine's other users.

    Raises:
        OutputInUseError: Another job is writing it.
        DiskFullError: It did not fit.
    """
    target = Path(path).resolve()
    # If the folder were swapped, a shell in it would be left standing in the old one.
    in_place = _is_immovable(target) or Path.cwd().is_relative_to(target)
    with locked(path), _staging(_scratch_for(target, inside=in_place), path) as staged:
        check_folder(path, marker)
        yield staged
        _probe_for_room(staged.parent)
        if private:
            _restrict_entries(staged, _private_mode(target))
        if in_place:
            for entry in sorted(staged.iterdir(), key=lambda entry: entry.name == marker):
                _swap_in(entry, target / entry.name, staged.parent)
            return
        if target.exists():
            _keep_other_entries(target, staged)
        if private:
            staged.chmod(_private_mode(target))
        _swap_in(staged, target, staged.parent)


def _is_immovable(target: Path) -> bool:
    """Whether this is a folder that cannot be renamed, such as a container's volume."""
    return target.is_dir() and (os.path.ismount(target) or not os.access(target.parent, os.W_OK))


def _scratch_for(target: Path, inside: bool = False) -> Path:
    folder, name = (target, ".") if inside else (target.parent, target.name)
    return folder / f".partial-{sha256(os.fsencode(name)).hexdigest()[:_HASH_DIGITS]}"


@contextmanager
def _lock(scratch: Path, output: StrPath, wait: bool = False) -> Iterator[None]:
    """Own a scratch folder's name, with all that killed jobs left beside it cleared."""
    if scratch in _held_locks.get():
        yield
        return
    with ExitStack() as stack:
        try:
            scratch.parent.mkdir(parents=True, exist_ok=True)
            _clear_abandoned(scratch.parent)
            stack.enter_context(_lock_file(scratch, -1 if wait else _LOCK_WAIT_S))
        except TimeoutError:
            raise OutputInUseError(
                f"Another job is writing {output}. Wait for it to end, or choose another name."
            ) from None
        except OSError as error:
            raise _cannot_write(scratch.parent, error) from None
        stack.callback(_held_locks.reset, _held_locks.set(_held_locks.get() | {scratch}))
        _clear(scratch)
        yield


@contextmanager
def _lock_file(scratch: Path, timeout_s: float) -> Iterator[None]:
    from filelock import FileLock  # It imports asyncio, which a mere forecast should not pay for.

    path = scratch.with_suffix(".lock")
    with FileLock(path, timeout_s):
        try:
            yield
        finally:
            # Removed while it is held: filelock starts again if it has locked a removed file.
            with suppress(OSError):
                path.unlink()


@lru_cache(maxsize=64)
def _clear_abandoned(folder: Path) -> None:
    """Cached, so that writing many files into one folder lists it only once."""
    for lock_file in folder.glob(f"{_SCRATCH_PATTERN}.lock"):
        scratch = lock_file.with_suffix("")
        with suppress(OSError), _lock_file(scratch, 0):  # Its job may be alive, or another user's.
            _clear(scratch)


def _clear(scratch: Path) -> None:
    """Remove a scratch folder. If its job stopped between two renames, undo the first."""
    for old in scratch.glob("old/*"):
        if not os.path.lexists(home := scratch.with_name(old.name)):
            old.rename(home)
    shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def _staging(scratch: Path, output: StrPath) -> Iterator[Path]:
    """Yield an empty folder that no other job or user can reach."""
    with _lock(scratch, output):
        try:
            try:
                scratch.mkdir(0o700)
                (scratch / "new").mkdir()
            except OSError as error:
                raise _cannot_write(scratch.parent, error) from None
            yield scratch / "new"
        except Exception as error:
            if cause := _lack_of_room(error, scratch):
                raise DiskFullError(
                    f"Cannot write {output}: {cause}. What was there is unchanged. "
                    "Free some space, or choose another place."
                ) from None
            raise
        finally:
            _clear(scratch)


def _cannot_write(folder: Path, error: OSError) -> ViewcastError:
    cause = "it is a file" if folder.is_file() else error.strerror
    return ViewcastError(f"Cannot write in {folder}: {cause}. Choose another place.")


def _lack_of_room(error: Exception, scratch: Path) -> str | None:
    """The system's words for it, if that is why a writer failed. Each library has its own error."""
    said = str(error)
    if not isinstance(error, ViewcastError):
        try:
            _probe_for_room(scratch)
        except OSError as probe_error:
            said += str(probe_error)
    return next((cause for cause in map(os.strerror, _NO_ROOM) if cause in said), None)


def _probe_for_room(scratch: Path) -> None:
    (scratch / "probe").write_bytes(bytes(_PROBE_BYTES))


def _sync_if_whole(staged: Path) -> None:
    """Some writers hide a failed last write. A file that can still grow was not cut short."""
    size = staged.stat().st_size
    with staged.open("ab") as file:
        file.write(bytes(_PROBE_BYTES))
        file.truncate(size)
        os.fsync(file.fileno())


def _private_mode(target: Path) -> int:
    """For the owner alone, unless they have shut the world out and let a group in."""
    mode = stat.S_IMODE(target.stat().st_mode) if target.exists() else 0o700
    return 0o700 if mode & stat.S_IRWXO else mode


def _restrict_entries(folder: Path, mode: int) -> None:
    for entry in folder.rglob("*"):
        if not entry.is_symlink():
            entry.chmod(mode if entry.is_dir() else mode & 0o666)


def _keep_other_entries(old: Path, new: Path) -> None:
    replaced = {entry.name for entry in new.iterdir()}
    shutil.copytree(
        old,
        new,
        symlinks=True,
        ignore=lambda folder, _: replaced if Path(folder) == old else (),
        copy_function=_link_or_copy,
        dirs_exist_ok=True,
    )


def _link_or_copy(source: str, target: str) -> None:
    """A link takes no time or room, and a program that has the file open loses no writes."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


def _swap_in(new: Path, target: Path, scratch: Path) -> None:
    """A folder cannot be renamed over another, so the old one is first moved aside."""
    if target.is_dir():
        (scratch / "old").mkdir(exist_ok=True)
        target.rename(scratch / "old" / target.name)
    new.replace(target)
