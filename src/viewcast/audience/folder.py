"""A catalogue's files, on a disk or in a store.

- `audiences.json` lists the videos, and is written last.
- `<hash of the id>.npz` holds one video's sums and, since format 2, their ledger. So the two are
  always replaced together, and an update that was cut short can simply be run again.
- `members*.parquet` hold fingerprints of passages, one file for each batch that was added. Only
  leaving a viewer out reads them.
"""

import os
import secrets
from fnmatch import fnmatch
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from pydantic import BaseModel, ValidationError

from viewcast.audience.ledger import Entries, format_1_entries
from viewcast.audience.sums import Audience, stored_arrays
from viewcast.errors import ViewcastError, check_format_version
from viewcast.storage import Address, Location, locate, reaching

if TYPE_CHECKING:
    import polars as pl

FORMAT_VERSION = 2
INDEX = "audiences.json"

_NAME_DIGITS = 24
_HEX_NAME = "[0-9a-f]" * _NAME_DIGITS
_MEMBERS_PATTERNS = ("members.parquet", f"members-{_HEX_NAME}.parquet")

Member = tuple[str, int, list[int]]
"""A viewing's video, its whole fingerprint, and those of its excerpts."""


class CatalogueIndex(BaseModel):
    """What `audiences.json` holds. Format 1 has no `viewers`."""

    format_version: int = FORMAT_VERSION
    videos: list[str] = []
    gaze: bool = False
    viewers: dict[str, int] = {}


class CatalogueFolder:
    """Reads a catalogue's files. `index` is None if there is no catalogue at the address."""

    def __init__(self, address: Address) -> None:
        self._folder = locate(address)
        self.index = _read_index(self._folder / INDEX)

    def audience(self, video: str) -> Audience:
        """One video's sums."""
        return Audience.load(self._folder / file_name(video))

    def audience_and_ledger(self, video: str) -> tuple[Audience, Entries]:
        """One video's sums, and the viewings that they hold."""
        with stored_arrays(self._folder / file_name(video)) as arrays:
            audience, ledger = Audience.from_arrays(arrays), arrays.get("ledger")
        if ledger is None:
            ledger = format_1_entries(whole for _, whole, _ in self.members(video))
        return audience, ledger

    def members(self, video: str) -> list[Member]:
        """Every viewing that was ever added to a video. Its ledger says which still count."""
        return self._members.filter(video=video).rows()

    def own_files(self) -> list[Location]:
        """The files that a catalogue writes, but for its index."""
        return self._files(f"{_HEX_NAME}.npz", *_MEMBERS_PATTERNS)

    def _files(self, *patterns: str) -> list[Location]:
        with reaching(self._folder):
            files: list[Location] = list(self._folder.iterdir())
        return [file for file in files if any(fnmatch(file.name, form) for form in patterns)]

    @cached_property
    def _members(self) -> "pl.DataFrame":
        import polars as pl  # A forecast needs no Polars.

        tables = []
        for file in self._files(*_MEMBERS_PATTERNS):
            try:
                with reaching(file):
                    tables.append(pl.read_parquet(file.read_bytes()))
            except pl.exceptions.PolarsError:
                raise ViewcastError(f"{file} is damaged. Build the audiences again.") from None
        if not tables:
            raise ViewcastError(f"{self._folder} lacks its members. Build the audiences again.")
        return pl.concat(tables)


def file_name(video: str) -> str:
    """Ids are users' text: they may hold slashes, or differ only in case."""
    return f"{sha256(video.encode()).hexdigest()[:_NAME_DIGITS]}.npz"


def write_video(staged: Path, audience: Audience, ledger: Entries) -> None:
    """Write one video's file into a folder that is being staged."""
    with (staged / file_name(audience.video)).open("wb") as file:
        # Sorted by hash, so that a row's place does not say whose viewing it is.
        np.savez(file, **audience.to_arrays(), ledger=ledger[ledger["receipt"].argsort()])
        file.flush()
        os.fsync(file.fileno())  # It replaces sums whose logs may be gone.


def write_members(staged: Path, members: list[Member]) -> None:
    """Write the fingerprints of a batch of viewings, under a new name."""
    import polars as pl

    schema = pl.Schema({"video": pl.String(), "whole": pl.Int64(), "excerpts": pl.List(pl.Int64)})
    table = pl.DataFrame(members, schema=schema, orient="row").sort("video", "whole")
    table.write_parquet(staged / f"members-{secrets.token_hex(_NAME_DIGITS // 2)}.parquet")


def _read_index(path: Location) -> CatalogueIndex | None:
    if isinstance(path, Path) and not path.is_file():
        return None
    with reaching(path):
        # A store's `is_file` is also false when it fails, and a writer would then start afresh.
        try:
            text = path.read_bytes()
        except FileNotFoundError:
            return None
    try:
        index = CatalogueIndex.model_validate_json(text)
    except ValidationError:
        index = None
    if index is None or "format_version" not in index.model_fields_set:
        raise ViewcastError(f"{path} is damaged. Build the audiences again, in a new folder.")
    check_format_version(path, index.format_version, FORMAT_VERSION)
    return index
