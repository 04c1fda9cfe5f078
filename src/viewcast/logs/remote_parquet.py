"""Parquet in a store, of which only the needed columns and row groups are fetched.

Polars has a client of its own for stores, but it would need its own keys and endpoints, and knows
fewer kinds of address than `storage` does.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, cast

import polars as pl

from viewcast.errors import first_problem
from viewcast.storage import reaching

if TYPE_CHECKING:
    from upath import UPath

_WHOLE_BYTES = 1 << 20
"""A smaller file is fetched in one request, which is quicker than one for each column."""


def scan_remote_parquet(file: "UPath") -> tuple[pl.LazyFrame, int]:
    """The file's rows, not yet read, and how many there are."""
    from polars.io.plugins import register_io_source

    if (size := file.stat().st_size) <= _WHOLE_BYTES:
        rows = pl.scan_parquet(file.read_bytes())
        return rows, rows.select(pl.len()).collect().item()
    with _open(file, size) as parquet:
        footer, schema = parquet.metadata, _frame(parquet.schema_arrow.empty_table()).schema

    def read(
        columns: list[str] | None, predicate: pl.Expr | None, most_rows: int | None, _: int | None
    ) -> Iterator[pl.DataFrame]:
        wanted = columns or schema.names()
        with reaching(file), _open(file, size, footer) as parquet:
            count = 0
            for group in range(footer.num_row_groups):
                rows = _read_group(parquet, group, wanted, predicate)
                if rows is not None:
                    yield rows if most_rows is None else rows.head(most_rows - count)
                    count += rows.height
                if most_rows is not None and count >= most_rows:
                    return

    return register_io_source(read, schema=schema), footer.num_rows


@contextmanager
def _open(file: "UPath", size: int, footer: Any = None) -> Iterator[Any]:
    import pyarrow
    import pyarrow.parquet

    # By default, a store's file reads tens of megabytes ahead.
    with file.fs.open(file.path, "rb", cache_type="none", size=size) as opened:
        try:
            yield pyarrow.parquet.ParquetFile(opened, metadata=footer, pre_buffer=False)
        except pyarrow.ArrowInvalid as error:
            raise pl.exceptions.ComputeError(first_problem(error)) from None


def _read_group(
    parquet: Any, group: int, columns: list[str], predicate: pl.Expr | None
) -> pl.DataFrame | None:
    """The rows of a group that pass. If none does, only the predicate's columns were fetched."""

    def fetch(names: list[str]) -> pl.DataFrame:
        return _frame(parquet.read_row_group(group, names, use_threads=False))

    if predicate is None:
        return fetch(columns).select(columns)
    tested = fetch(list(dict.fromkeys(predicate.meta.root_names())))
    if tested.filter(predicate).is_empty():
        return None
    others = fetch([name for name in columns if name not in tested.columns])
    return tested.hstack(others.get_columns()).filter(predicate).select(columns)


def _frame(table: Any) -> pl.DataFrame:
    return cast(pl.DataFrame, pl.from_arrow(table))
