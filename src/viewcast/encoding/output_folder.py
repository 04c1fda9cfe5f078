"""The folder that `encode` writes: its files, its one writer, and the order of publishing."""

import os
import re
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from viewcast.adaptation.encodes import INDEX, Encode, ReplacedEncode
from viewcast.errors import ViewcastError
from viewcast.files import StrPath, atomic_file, locked

NAME_DIGITS = 12
PROGRESS = "progress"
"""Inside an encode's subfolder until it is published: a record of each finished piece."""

_SUBFOLDER = re.compile(f"[0-9a-f]{{{NAME_DIGITS}}}")
_KEEP_REPLACED_S = 24 * 3600
"""Longer than anyone goes on watching from a manifest that has been replaced."""


class OutputFolder:
    """A folder of encodes of one video. Paths inside it are relative, with forward slashes."""

    def __init__(self, directory: StrPath) -> None:
        self.directory = Path(directory)

    def __str__(self) -> str:
        return str(self.directory)

    @contextmanager
    def as_only_writer(self) -> Iterator[None]:
        with locked(self.directory):
            yield

    def current(self) -> Encode | None:
        """The published encode, or None if the folder is new.

        Raises:
            ViewcastError: The folder holds something else, which an encode might overwrite.
        """
        if self.directory.is_file():
            raise ViewcastError(f"{self} is a file. Name a folder to write.")
        if (text := self.read(INDEX)) is not None:
            return Encode.parse(text, f"{self}/{INDEX}")
        visible = [entry.name for entry in self.directory.glob("[!.]*")]
        if not all(map(_SUBFOLDER.fullmatch, visible)):
            raise ViewcastError(f"{self} already holds other files. Choose a new or empty folder.")
        return None

    def read(self, path: str) -> bytes | None:
        try:
            return (self.directory / path).read_bytes()
        except FileNotFoundError:
            return None

    def sizes(self, subfolder: str) -> dict[str, int]:
        """The bytes of every file under a subfolder, by its path from there."""
        top = self.directory / subfolder
        files = (path for path in top.rglob("*") if path.is_file())
        return {path.relative_to(top).as_posix(): path.stat().st_size for path in files}

    def write(self, path: str, contents: bytes) -> None:
        """Write a file that nothing published points to yet."""
        target = self.directory / path
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            with target.open("wb") as file:
                file.write(contents)
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise ViewcastError(
                f"Cannot write {target}: {error.strerror}. What was published is unchanged. "
                "Put that right and run the same job again, which then resumes."
            ) from None

    def publish(self, encode: Encode, manifests: Mapping[str, str]) -> Encode:
        """Point the top files to a finished encode, and clear what nobody can be watching."""
        now, earlier = int(time.time()), self.current()
        replaced = list(earlier.replaced) if earlier else []
        if earlier and earlier.folder != encode.folder:
            replaced.append(ReplacedEncode(folder=earlier.folder, at=now))
        expired = [each for each in replaced if now - each.at > _KEEP_REPLACED_S]
        kept = [each for each in replaced if each not in expired]
        encode = encode.model_copy(update={"replaced": kept})

        # All are written before any is moved in. The index, which marks the folder, goes in first.
        with ExitStack() as stack:
            for name, text in {**manifests, INDEX: encode.model_dump_json(indent=1)}.items():
                stack.enter_context(atomic_file(self.directory / name)).write_bytes(text.encode())

        self._remove(f"{encode.folder}/{PROGRESS}")
        unfinished = [path.parent.name for path in self.directory.glob(f"*/{PROGRESS}")]
        for name in {*unfinished, *(each.folder for each in expired)}:
            if _SUBFOLDER.fullmatch(name) and name not in (each.folder for each in kept):
                self._remove(name)
        return encode

    def _remove(self, subfolder: str) -> None:
        shutil.rmtree(self.directory / subfolder, ignore_errors=True)
