"""A log's files as parts to gather: all of them, or only what some videos need."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import replace
from functools import cached_property

import polars as pl

from viewcast.errors import ViewcastError, option
from viewcast.logs import path_ids
from viewcast.logs.columns import assign_roles, is_known
from viewcast.logs.conventions import ambiguous, one_of
from viewcast.logs.gathering import LogPart
from viewcast.logs.options import LogOptions
from viewcast.logs.selection import VideoIndex, Videos
from viewcast.logs.sources import names_one_file
from viewcast.logs.table_files import (
    PARQUET_SUFFIXES,
    SUFFIXES,
    normalize_header,
    scan_table,
    table_suffix,
)
from viewcast.storage import Location, is_remote
from viewcast.traces.ids import composed

_NOT_LOGS = re.compile("(?i)readme|licen[cs]e")
_OPENED_AT_ONCE = 16
"""In a store, where opening a file is mostly waiting."""
BYTES_PER_ROW = 10
"""To judge a file's rows without opening it. Packed Parquet takes about this much."""


class LogFiles:
    """The tables among a source's files.

    Args:
        source: The source as the user named it.
        sizes: Its files, with their sizes in bytes.
        options: What the user said about it.

    Raises:
        ViewcastError: None of the files is a table.
    """

    def __init__(self, source: str, sizes: Mapping[Location, int], options: LogOptions) -> None:
        self._source, self._sizes, self._options = source, sizes, options
        self._is_alone = names_one_file(source, list(sizes))
        self._files = [file for file in sizes if self._is_alone or _is_log(file)]
        if not self._files:
            first = next(iter(sizes))
            if table_suffix(first) == ".mat":
                scan_table(first, is_known)  # It says which MATLAB files are read.
            raise ViewcastError(f"{source} holds no logs: no file ends in {', '.join(SUFFIXES)}.")
        self._ids_of = None if options.ids is None else path_ids.ids_by_pattern(options.ids)
        self._named = {normalize_header(header) for header in options.columns.values()}
        self.notes = []
        if others := sorted(map(str, sizes.keys() - set(self._files))):
            self.notes = [f"skipped files that are not logs: {len(others):,} (first: {others[0]})"]

    def parts(self, videos: Videos | None) -> Iterator[LogPart]:
        """The parts that hold these videos, or all of them for None. Few others are opened."""
        if videos is None:
            return self._open_all(self._files)
        if self._videos_by_path is not None:
            return self._open_all([f for f, v in self._videos_by_path.items() if v in videos])
        return filter(None, (index.only(videos) for index in self._indexes))

    def rows_by_video(self) -> Counter[str | None] | None:
        """About how many rows each video has. None if finding that out would mean parsing text."""
        rows: Counter[str | None] = Counter()
        if self._videos_by_path is not None:
            for file, video in self._videos_by_path.items():
                rows[video] += self._sizes[file] // BYTES_PER_ROW
        elif all(table_suffix(file) in PARQUET_SUFFIXES for file in self._files):
            for index in self._indexes:
                for video, count in index.counts.select("video", "rows").rows():
                    rows[video] += count
        return rows or None

    @cached_property
    def _videos_by_path(self) -> dict[Location, str | None] | None:
        """Each file's video, if the first file shows that the paths hold them."""
        first = self._files[0]
        headers = self._open(first, with_partitions=False).table.rows.collect_schema().names()
        keys = [key for key in path_ids.partitions(first) if key not in headers]
        header = assign_roles(str(first), headers + keys, self._options.columns).get("video")
        if header is None:
            return {file: self._ids(file)["video"] for file in self._files}
        found = {file: path_ids.partitions(file) for file in self._files if header in keys}
        if found and all(header in own for own in found.values()):
            return {file: own[header] for file, own in found.items()}
        return None

    @cached_property
    def _indexes(self) -> list[VideoIndex]:
        return [VideoIndex.of(part, self._options.columns) for part in self._open_all(self._files)]

    def _open_all(self, files: list[Location]) -> Iterator[LogPart]:
        if not is_remote(self._source):
            yield from map(self._open, files)
            return
        with ThreadPoolExecutor(_OPENED_AT_ONCE) as pool:
            for start in range(0, len(files), _OPENED_AT_ONCE):
                some = files[start : start + _OPENED_AT_ONCE]
                opening = [pool.submit(copy_context().run, self._open, file) for file in some]
                yield from (future.result() for future in opening)

    def _open(self, file: Location, with_partitions: bool = True) -> LogPart:
        table = scan_table(file, lambda header: is_known(header) or header in self._named)
        if with_partitions and "=" in str(file.absolute()):
            headers = table.rows.collect_schema().names()
            own = {k: v for k, v in path_ids.partitions(file).items() if k not in headers}
            self._check_partitions(table.place, headers, own)
            values = {key: pl.lit(value, pl.String) for key, value in own.items()}
            table = replace(table, rows=table.rows.with_columns(**values))
        ids = self._ids(file)
        return LogPart(table, ids["video"], ids["viewer"])

    def _ids(self, file: Location) -> dict[str, str]:
        name = path_ids.stem(file)
        ids = {"video": name if self._is_alone else path_ids.folder_name(file), "viewer": name}
        ids |= self._ids_of(file) if self._ids_of else {}
        return {role: composed(text.strip()) for role, text in ids.items()}

    def _check_partitions(self, place: str, headers: list[str], keys: Iterable[str]) -> None:
        """An id may stand in a partition whose key is not one of the usual names."""
        roles = assign_roles(place, [*headers, *keys], self._options.columns)
        missing = [role for role in ("video", "viewer") if role not in roles]
        unused = [key for key in keys if key not in roles.values() and key in self._varying_keys]
        if missing and unused and self._ids_of is None:
            raise ambiguous(
                f"{place} has no {' or '.join(missing)} column, and is partitioned by "
                f"{unused[0]!r}. What does that hold?",
                one_of("columns", *({role: unused[0]} for role in (*missing, "viewing")))
                + f", or {option('ids')}",
            )

    @cached_property
    def _varying_keys(self) -> set[str]:
        pairs = {pair for file in self._files for pair in path_ids.partitions(file).items()}
        return {key for key, values in Counter(key for key, _ in pairs).items() if values > 1}


def _is_log(file: Location) -> bool:
    return table_suffix(file) in SUFFIXES and not _NOT_LOGS.match(file.name)
