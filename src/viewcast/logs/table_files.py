"""Table files as people save them, opened without a view on what their columns mean."""

import codecs
import csv
import glob
import gzip
import io
import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from viewcast.errors import ViewcastError, option
from viewcast.logs.conventions import ambiguous
from viewcast.logs.digit_marks import GROUPED, digit_marks
from viewcast.logs.remote_parquet import scan_remote_parquet
from viewcast.sphere.directions import Ints
from viewcast.storage import Address, Location, locate, reaching

PARQUET_SUFFIXES = (".parquet", ".pq")
JSON_LINES_SUFFIXES = (".jsonl", ".ndjson")
SUFFIXES = (".csv", ".tsv", ".txt", ".json", *JSON_LINES_SUFFIXES, *PARQUET_SUFFIXES)
FORMULA_START = r"'*[=+\-@\t\r]"
"""Text that a spreadsheet would run. It is written behind an apostrophe, and read without."""
OVERFLOWING = "it has more cells than the header. Are decimal commas mixed with separators?"

_NUMBER = r"[-+]?\d+([.,]\d+)?([eE][-+]?\d+)?"
_HEAD_BYTES = 1 << 16
_MAX_LINES_ABOVE_HEADER = 100
_MAX_LIST_FIELDS = 4
_ROWS_FOR_LENGTHS = 1000
_CACHED_HEADERS = 1024
"""A log of many small files has the same headers in each."""
_EXAMPLE_ROWS = 10
_JSON_LINES_FOR_KEYS = 100_000


@dataclass(frozen=True)
class Table:
    """Rows not yet read, under normalised headers. Only text has a `first_line` of data."""

    rows: pl.LazyFrame
    place: str
    first_line: int | None = None
    decimal_comma: bool = False
    thousands: Mapping[str, str] = field(default_factory=dict)
    """The mark that groups a column's digits, where one does."""
    from_spreadsheet: bool = False
    known_rows: int = 0
    """How many rows there are, where a file says so without being read."""
    top_rows: Sequence[Sequence[str]] = ()
    numbered_rows: pl.LazyFrame | None = None
    """Where `rows` are only some of a file's, the same with each one's index there as `#row`."""

    def examples(self, column: str) -> list[str]:
        """A text column's first cells. Opening each of many small files twice would be slow."""
        if not self.top_rows:
            return self.rows.select(column).head(100).collect().to_series().drop_nulls().to_list()
        index = self.rows.collect_schema().names().index(column)
        return [cell for row in self.top_rows for cell in row[index : index + 1]]

    def where(self, wanted: pl.Expr) -> "Table":
        """Only some rows, which keep their line numbers. How many they are is not known."""
        numbered = self.numbered_rows
        numbered = self.rows.with_row_index("#row") if numbered is None else numbered
        kept = self.rows.filter(wanted)
        return replace(self, rows=kept, numbered_rows=numbered.filter(wanted), known_rows=0)

    def line_numbers(self, rows: Ints) -> Ints:
        """The file's line, or its row from 1 where it has no lines, for each index of `rows`."""
        if self.numbered_rows is not None and len(rows):
            rows = self.numbered_rows.select("#row").collect().to_series().to_numpy()[rows]
        return rows.astype(np.int64) + (self.first_line or 1)

    def locate(self, row: int) -> str:
        """A row's place, for a message."""
        unit = "row" if self.first_line is None else "line"
        return f"{self.place}, {unit} {self.line_numbers(np.array([row]))[0]}"

    def number(self, column: str, dtype: pl.DataType) -> pl.Expr:
        """The column as Float64; null where it holds anything else."""
        if dtype.is_numeric():
            return pl.col(column).cast(pl.Float64)
        return _number_in_text(column, self.thousands.get(column), self.decimal_comma)


@lru_cache(maxsize=_CACHED_HEADERS)
def _number_in_text(column: str, thousands_mark: str | None, decimal_comma: bool) -> pl.Expr:
    text = pl.col(column).cast(pl.String).str.strip_chars()
    if thousands_mark:
        is_grouped = text.str.contains(f"^{GROUPED[thousands_mark]}$")
        plain = text.str.replace_all(thousands_mark, "", literal=True)
        text = pl.when(is_grouped).then(plain).otherwise(text)
    if decimal_comma:
        text = text.str.replace(",", ".", literal=True)
    return text.cast(pl.Float64, strict=False)


def as_text(column: str, dtype: pl.DataType) -> pl.Expr:
    """One blank cell makes pandas turn the id 7 into 7.0, so whole numbers lose their fraction."""
    if dtype.is_float():
        return pl.col(column).fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return pl.col(column).cast(pl.String)


def clean_ids(text: pl.Expr, from_spreadsheet: bool) -> pl.Expr:
    """Ids without their padding, with accents joined to their letters, and null where blank."""
    text = text.str.strip_chars().str.normalize("NFC")
    if from_spreadsheet:
        text = text.str.replace(f"^'({FORMULA_START})", "$1")
    return text.replace("", None)


def overflowing(schema: pl.Schema) -> pl.Expr:
    """Whether a row of text has cells beyond its header's."""
    if "#beyond" not in schema:
        return pl.lit(False)
    return pl.col("#beyond").str.contains(r"\S").fill_null(False)


@lru_cache(maxsize=_CACHED_HEADERS)
def normalize_header(header: str) -> str:
    """`PlaybackTime (ms)` becomes `playback_time_ms`."""
    # Lower case would turn MBps, which is bytes, into Mbps.
    spelled = header.replace("°", " deg").replace("µ", "u").replace("Bps", "bytes/s")
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", "_", spelled)
    return re.sub(r"[\W_]+", "_", spaced.lower()).strip("_")


def table_suffix(path: Location) -> str:
    """The suffix in lower case, behind any `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


@contextmanager
def reading_errors(place: object) -> Iterator[None]:
    """Turn a parser's failure into one line."""
    try:
        with reaching(place):
            yield
    except (
        pl.exceptions.PolarsError,
        UnicodeError,
        csv.Error,
        EOFError,
        gzip.BadGzipFile,
    ) as error:
        cause = str(error).strip().partition("\n")[0][:160]
        if isinstance(error, UnicodeError) or "utf-8" in cause.lower() or "utf8" in cause.lower():
            raise ViewcastError(f"{place} is not UTF-8 text. Save it as CSV UTF-8.") from None
        if " at character " in cause:
            cause = _json_fault(locate(str(place))) or cause
        raise ViewcastError(f"{place} cannot be read: {cause}. Is it whole?") from None


def _contents(path: Location) -> Path | bytes:
    """What Polars can scan. Text cannot be read by column, so a remote file is fetched whole."""
    return path if isinstance(path, Path) else path.read_bytes()


@contextmanager
def _open(path: Location, contents: Path | bytes) -> Iterator[io.BufferedIOBase]:
    with io.BytesIO(contents) if isinstance(contents, bytes) else contents.open("rb") as file:
        yield gzip.GzipFile(fileobj=file) if path.suffix.lower() == ".gz" else file


def _json_fault(path: Location) -> str | None:
    """Polars does not say on which line JSON goes wrong, or how; the standard library does."""

    def refuse(constant: str) -> None:
        raise ValueError(f"{constant} is not JSON, so write null")

    with _open(path, _contents(path)) as file:
        by_line = table_suffix(path) in JSON_LINES_SUFFIXES
        for number, text in enumerate(file if by_line else [file.read()], start=1):
            try:
                json.loads(text.strip() or b"0", parse_constant=refuse)
            except json.JSONDecodeError as error:
                return f"line {number if by_line else error.lineno} is not JSON ({error.msg})"
            except (ValueError, RecursionError) as error:
                return f"line {number}: {error}" if by_line else str(error)
    return None


def frame_table(rows: pl.LazyFrame, place: str) -> Table:
    """A table from typed columns. Nested fields become `orientation_x` or `orientation_0`."""
    schema = rows.collect_schema()
    lists = [n for n, t in schema.items() if isinstance(t, pl.List) and t.inner == pl.Struct]
    if len(lists) == 1:
        inner = pl.col(lists[0]).struct.unnest()
        return frame_table(rows.explode(lists[0]).with_columns(inner).drop(lists[0]), place)
    fields = [
        part
        for index, (name, dtype) in enumerate(schema.items())
        for part in _flatten(rows, pl.nth(index), name, dtype)
    ]
    names = _distinct_headers([name for name, _ in fields])
    flat = (value.alias(name) for name, (_, value) in zip(names, fields, strict=True))
    return Table(rows.select(flat), place)


def _flatten(
    rows: pl.LazyFrame, value: pl.Expr, name: str, dtype: object
) -> Iterator[tuple[str, pl.Expr]]:
    if isinstance(dtype, pl.Struct):
        for index, part in enumerate(dtype.fields):
            yield from _flatten(rows, value.struct[index], f"{name}_{part.name}", part.dtype)
    elif isinstance(dtype, pl.List | pl.Array):
        if dtype.inner.is_numeric() or dtype.inner == pl.String:
            items = value.arr if isinstance(dtype, pl.Array) else value.list
            longest = rows.head(_ROWS_FOR_LENGTHS).select(items.len().max()).collect().item()
            for index in range(min(longest or _MAX_LIST_FIELDS, _MAX_LIST_FIELDS)):
                yield f"{name}_{index}", items.get(index, null_on_oob=True)
    else:
        yield name, value


def _distinct_headers(headers: Sequence[str]) -> list[str]:
    """A repeated header gets a `#`, which no other holds, so that its use can be refused."""
    names: dict[str, None] = {}
    for index, header in enumerate(headers):
        name = normalize_header(header) or f"column_{index + 1}"
        names[f"{name}#{index}" if name in names else name] = None
    return list(names)


def check_once(place: object, headers: Sequence[str], used: Collection[str]) -> None:
    """Refuse a table in which a header that is `used` stands twice."""
    for header in headers:
        if (first := header.partition("#")[0]) != header and first in used:
            raise ViewcastError(f"{place} has two columns named {first!r}. Rename or remove one.")


def scan_table(path: Location, is_known: Callable[[str], bool]) -> Table:
    """Open a file by its suffix. In text, the header is the line with the most known names."""
    suffix = table_suffix(path)
    if suffix in (".xlsx", ".xls", ".ods", ".zip"):
        raise ViewcastError(f"{path} is a workbook or an archive. Save or unpack it as CSV.")
    if suffix in (".npz", ".db") or path.name == "audiences.json":
        raise ViewcastError(
            f"{path} is no log. An audience holds no traces: give its catalogue's folder as the "
            "audience, or a store as the service's store."
        )
    if suffix == ".mat":
        raise ambiguous(
            f"{path} is a MATLAB file, and the only one that is read is Xu_PAMI's. Save it as CSV. "
            "Is it FULLdata_per_video_frame.mat under another name?",
            option("format", "xu_pami"),
        )
    with reading_errors(path):
        if suffix in PARQUET_SUFFIXES:
            if isinstance(path, Path):
                rows = pl.scan_parquet(path, glob=False)
                count = rows.select(pl.len()).collect().item()
            else:
                rows, count = scan_remote_parquet(path)
            return replace(frame_table(rows, str(path)), known_rows=count)
        source = _contents(path)
        with _open(path, source) as file:
            head = file.read(_HEAD_BYTES)
            lines = head.removeprefix(codecs.BOM_UTF8).splitlines()
            lines = lines[:-1] if len(head) == _HEAD_BYTES else lines
            text = [line.decode() for line in lines[:_MAX_LINES_ABOVE_HEADER]]
            if not head.removeprefix(codecs.BOM_UTF8).strip():
                raise ViewcastError(f"{path} is empty. It needs a header and some rows.")
            if suffix != ".json" and suffix not in JSON_LINES_SUFFIXES:
                return _scan_text(source, str(path), text, b"\n" not in head, is_known)
            if head.startswith(codecs.BOM_UTF8):
                source = head.removeprefix(codecs.BOM_UTF8) + file.read()
        outlines = [line[0] + line[-1] for line in map(str.strip, text) if line]
        is_list = head.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"[")
        if is_list or (suffix == ".json" and outlines[:2] != ["{}", "{}"]):
            return frame_table(pl.read_json(source, infer_schema_length=None).lazy(), str(path))
        # This reader takes every path for a pattern, and has no option against it.
        source = source if isinstance(source, bytes) else Path(glob.escape(str(path)))
        found = pl.scan_ndjson(source, infer_schema_length=_JSON_LINES_FOR_KEYS).collect_schema()
        schema = {name: _widened(dtype) for name, dtype in found.items()}
        return frame_table(pl.scan_ndjson(source, schema=schema), str(path))


def _widened(dtype: Any) -> Any:
    """JSON's values may change type further down a file, and text can hold any of them."""
    if isinstance(dtype, pl.Struct):
        return pl.Struct({part.name: _widened(part.dtype) for part in dtype.fields})
    if isinstance(dtype, pl.List):
        return pl.List(pl.Float64 if dtype.inner.is_numeric() else _widened(dtype.inner))
    return pl.String


def _find_header(lines: list[str], is_known: Callable[[str], bool]) -> tuple[int, int, str]:
    """How many known names the likeliest header holds, the lines above it, and its separator."""
    candidates = [(0, 0, 0, ",")]
    for number, line in enumerate(lines):
        if max(candidates)[0] > 2 and re.search(rf"[,;\t| ]\"?{_NUMBER}", line):
            break  # The rows have begun.
        for separator in [mark for mark in ",;\t|" if mark in line] or " ":
            cells = next(csv.reader([line], delimiter=separator), [])
            known = sum(is_known(normalize_header(cell)) for cell in cells)
            # A file without a header is likelier to hold decimal commas than stray semicolons.
            candidates.append((known, -number, len(cells) > 1 and separator != ",", separator))
    known, minus_number, _, separator = max(candidates)
    return known, -minus_number, separator


def _scan_text(
    source: Path | bytes,
    place: str,
    lines: list[str],
    no_line_feed: bool,
    is_known: Callable[[str], bool],
) -> Table:
    most_known, above, separator = _find_header(lines, is_known)
    cells = next(csv.reader(lines[above : above + 1], delimiter=separator), [])
    # With no known name in sight, a first line that holds numbers is data.
    has_header = most_known > 0 or not any(re.fullmatch(_NUMBER, cell.strip()) for cell in cells)
    headers = _distinct_headers(cells if has_header else [""] * len(cells))
    rows = pl.scan_csv(
        source,
        has_header=False,
        schema=dict.fromkeys([*headers, "#beyond"], pl.String),
        separator=separator,
        skip_lines=above + has_header,
        eol_char="\r" if no_line_feed else "\n",
        truncate_ragged_lines=True,
        missing_columns="insert",
        extra_columns="ignore",
        raise_if_empty=False,
        glob=False,
    )
    top_rows = list(csv.reader(lines[above + has_header :], delimiter=separator))
    decimal_comma, thousands = (False, {}) if separator == "," else digit_marks(headers, top_rows)
    return Table(
        rows,
        place,
        above + has_header + 1,
        decimal_comma,
        thousands,
        from_spreadsheet=True,
        top_rows=top_rows[:_EXAMPLE_ROWS],
    )


def read_table(
    path: Address, columns: Sequence[str], ids: Sequence[str] = ("video", "viewer")
) -> pl.DataFrame:
    """These columns of a table file, none missing: `ids` as text and the rest as finite Float64.

    Blank rows are skipped.
    """
    with reaching(path):
        if not (file := locate(path)).is_file():
            raise ViewcastError(f"{path}: no such file.")
    table = scan_table(file, lambda header: header in columns)
    with reading_errors(path):
        schema = table.rows.collect_schema()
        if missing := [column for column in columns if column not in schema]:
            raise ViewcastError(
                f"{path} has no column {missing[0]!r}. It needs: {', '.join(columns)}."
            )
        check_once(path, schema.names(), columns)
        texts = {c: clean_ids(as_text(c, schema[c]), table.from_spreadsheet) for c in columns}
        filled = pl.any_horizontal(text.is_not_null() for text in texts.values())
        values = [(texts[c] if c in ids else table.number(c, schema[c])).alias(c) for c in columns]
        rows = table.rows.with_row_index("#row").filter(filled)
        frame = rows.select("#row", *values, overflowing(schema).alias("#beyond")).collect()
    if frame.is_empty():
        raise ViewcastError(f"{path} has no rows.")
    if (bad := frame.filter("#beyond")).height:
        raise ViewcastError(f"{table.locate(bad['#row'][0])}: {OVERFLOWING}")
    for column in columns:
        good = pl.col(column).is_not_null() if column in ids else pl.col(column).is_finite()
        if (bad := frame.filter(~good.fill_null(False))).height:
            cause = "is blank" if column in ids else "is not a finite number"
            raise ViewcastError(f"{table.locate(bad['#row'][0])}: {column} {cause}.")
    return frame.drop("#row", "#beyond")
