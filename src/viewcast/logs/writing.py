"""Tables written whole or not at all, in the form that the file's suffix names."""

import polars as pl

from viewcast.errors import ViewcastError
from viewcast.logs.table_files import FORMULA_START, JSON_LINES_SUFFIXES, PARQUET_SUFFIXES
from viewcast.storage import Address, locate, output_file
from viewcast.traces.table import Traces


def check_table_path(path: Address) -> str:
    """The suffix of a table that can be written. Call it before long work, to fail early."""
    suffix = locate(path).suffix.lower()
    if suffix not in (".csv", ".tsv", ".json", *JSON_LINES_SUFFIXES, *PARQUET_SUFFIXES):
        raise ViewcastError(f"{path}: end the name in .parquet, .csv, .tsv, .jsonl or .json.")
    return suffix


def write_table(frame: pl.DataFrame, path: Address, private: bool = False) -> None:
    """Write a table. A `private` one, as of viewers' paths, is kept from the machine's others."""
    suffix = check_table_path(path)
    with output_file(path, private) as staged:
        if suffix in PARQUET_SUFFIXES:
            frame.write_parquet(staged)
        elif suffix in JSON_LINES_SUFFIXES:
            frame.write_ndjson(staged)
        elif suffix == ".json":
            frame.write_json(staged)
        else:
            _inert(frame).write_csv(staged, separator="," if suffix == ".csv" else "\t")


def csv_text(frame: pl.DataFrame) -> str:
    """The table as CSV that no spreadsheet would run."""
    return _inert(frame).write_csv()


def _inert(frame: pl.DataFrame) -> pl.DataFrame:
    text = pl.col(pl.String, pl.Categorical, pl.Enum).cast(pl.String)
    return frame.with_columns(text.str.replace(f"^({FORMULA_START})", "'$1"))


def write_traces(traces: Traces, path: Address, private: bool = True) -> None:
    """Write `video, viewer, time, u, v`, with `viewing`, gaze and roll where there are any."""
    frame = traces.frame
    write_table(frame if (frame["viewing"] != 0).any() else frame.drop("viewing"), path, private)
