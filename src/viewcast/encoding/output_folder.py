"""The folder that `encode` writes: its files, its one writer, and the order of publishing."""

import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from viewcast.adaptation.encodes import INDEX, Encode, ReplacedEncode
from viewcast.encoding.output_files import BucketFiles, LocalFiles
from viewcast.errors import ViewcastError
from viewcast.storage import Address, locate, locked

NAME_DIGITS = 12
PROGRESS = "progress"
"""Inside an encode's subfolder until it is published: a record of each finished piece."""

_SUBFOLDER = re.compile(f"[0-9a-f]{{{NAME_DIGITS}}}")
_KEEP_REPLACED_S = 24 * 3600
"""Longer than anyone goes on watching from a manifest that has been replaced."""


class OutputFolder:
    """A folder of encodes of one video, here or in a store. It can be pickled for a worker.

    Paths inside it are relative, with forward slashes.
    """

    def __init__(self, address: Address) -> None:
        self._location = location = locate(address)
        self._files = (
            LocalFiles(location) if isinstance(location, Path) else BucketFiles(location, PROGRESS)
        )

    def __str__(self) -> str:
        return str(self._location)

    @contextmanager
    def as_only_writer(self) -> Iterator[None]:
        """Hold the folder's lock for a whole job."""
        with locked(self._location):
            yield

    def current(self) -> Encode | None:
        """The published encode, or None if the folder is new.

        Raises:
            ViewcastError: The folder holds something else, which an encode might overwrite.
        """
        if self._files.is_a_file():
            raise ViewcastError(f"{self} is a file. Name a folder to write.")
        if (text := self.read(INDEX)) is not None:
            return Encode.parse(text, f"{self}/{INDEX}")
        visible = [name for name in self._files.names() if not name.startswith(".")]
        if not all(map(_SUBFOLDER.fullmatch, visible)):
            raise ViewcastError(f"{self} already holds other files. Choose a new or empty folder.")
        return None

    def read(self, path: str) -> bytes | None:
        """A file's contents, or None if it is not there."""
        return self._files.read(path)

    def sizes(self, subfolder: str) -> dict[str, int]:
        """The bytes of every file under a subfolder, by its path from there."""
        return self._files.sizes(subfolder)

    def write(self, path: str, contents: bytes) -> None:
        """Write a file that nothing published points to yet."""
        self._files.write(path, contents)

    def publish(self, encode: Encode, manifests: Mapping[str, str]) -> Encode:
        """Point the top files to a finished encode, and clear what nobody can be watching."""
        now, earlier = int(time.time()), self.current()
        replaced = list(earlier.replaced) if earlier else []
        if earlier and earlier.folder != encode.folder:
            replaced.append(ReplacedEncode(folder=earlier.folder, at=now))
        expired = [each for each in replaced if now - each.at > _KEEP_REPLACED_S]
        kept = [each for each in replaced if each not in expired]
        encode = encode.model_copy(update={"replaced": kept})

        # The index goes first, as it marks the folder as ours.
        top_files = {INDEX: encode.model_dump_json(indent=1), **manifests}
        self._files.replace_in_order({name: text.encode() for name, text in top_files.items()})

        self._files.remove(f"{encode.folder}/{PROGRESS}")
        in_use = {encode.folder, *(each.folder for each in kept)}
        for name in filter(_SUBFOLDER.fullmatch, set(self._files.names()) - in_use):
            has_expired = any(each.folder == name for each in expired)
            if has_expired or PROGRESS in self._files.names(name):
                self._files.remove(name)
        return encode
