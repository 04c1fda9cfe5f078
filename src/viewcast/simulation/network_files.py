"""Reads network traces: Sabre's JSON, Mahimahi's format, and tables of throughput over time."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from viewcast.errors import ViewcastError, option
from viewcast.files import StrPath
from viewcast.logs.table_files import (
    OVERFLOWING,
    Table,
    check_once,
    normalize_header,
    overflowing,
    reading_errors,
    scan_table,
)
from viewcast.simulation.bandwidth import NetworkTrace
from viewcast.simulation.network_columns import NetworkColumn, find_columns, is_known_header
from viewcast.sphere.directions import Floats

DEFAULT_LATENCY_S = 0.04

_MOST_MBPS = 100_000
_LONGEST_PERIOD_S = 86_400
# Past these, numbers with no stated unit are more likely kbit/s and milliseconds.
_USUAL_MBPS, _USUAL_PERIOD_S, _LATEST_EPOCH_S = 500, 90, 1e11
# Below these, a number such as 1.000 or 33.809 is more likely in thousands than a decimal.
_SHORTEST_PERIOD_S, _SLOWEST_BPS = 0.01, 100_000
_SPREADSHEET_DAYS = (30_000, 60_000)
"""The years 1982 to 2064, as a spreadsheet stores a date."""
_SMALL_UNITS = ("ms", "us", "ns", "bps", "kbps", "bytes_s", "kbytes_s", "bytes")

_MAHIMAHI_PACKET_BITS = 1500 * 8
_MAHIMAHI_PERIOD_MS = 50
"""Packets are summed over periods that are short beside any segment's download."""

_COMMENT = r"#($|[^A-Z]|[A-Z][a-z]).*"  # But not a spreadsheet's #N/A.
_NOT_A_TRACE = re.compile(r"readme|licen[sc]e|thumbs\.db|desktop\.ini|.*\.md$")
_DATE_FORMATS = (
    None,  # Polars recognises ISO 8601 and its usual relatives.
    "%Y.%m.%d_%H.%M.%S%.f",  # G-NetTrack's.
    "%m/%d/%Y %H:%M:%S%.f",
    "%m/%d/%Y %I:%M:%S %p",
)


def read_networks(source: StrPath, columns: Mapping[str, str] | None = None) -> list[NetworkTrace]:
    """Read one trace, or every trace in a folder and its subfolders.

    Args:
        source: A file or a folder.
        columns: As for `read_network`, and the same for every file.

    Returns:
        The traces, in the order of their paths.

    Raises:
        ViewcastError: There is no trace, or one cannot be read.
    """
    path = Path(source)
    if path.is_file():
        return [read_network(path, columns)]
    if not path.is_dir():
        raise ViewcastError(f"{source}: no such network trace or folder.")
    files = [
        file
        for file in sorted(path.rglob("*"))
        if file.is_file()
        and not any(part.startswith((".", "__")) for part in file.relative_to(path).parts)
        and not _NOT_A_TRACE.match(file.name.lower())
    ]
    if not files:
        raise ViewcastError(f"{source} holds no network traces.")
    return [read_network(file, columns) for file in files]


def read_network(path: StrPath, columns: Mapping[str, str] | None = None) -> NetworkTrace:
    """Read one network trace.

    Args:
        path: Sabre's JSON, a table with a header, two bare columns of seconds and Mbit/s, or
            Mahimahi's one column, which gives the millisecond of each 1,500-byte packet.
        columns: For other headers or units: from a role to a header or a column's number, as in
            `{"bandwidth_kbps": "DL_bitrate"}`. The roles are `time` (a number or a date) or
            `duration`; `bandwidth` or `bytes` (received since the row before); and `latency`.

    Returns:
        The trace. A rate holds from its time to the next, and the last for as long as the one
        before it. Latency is 40 ms where the file gives none.

    Raises:
        ViewcastError: The file is no trace, or its columns or units are unclear.
    """
    named = dict(columns or {})
    named_headers = {normalize_header(h) for h in named.values() if not h.strip().isdecimal()}
    table = scan_table(Path(path), lambda name: is_known_header(name) or name in named_headers)
    with reading_errors(path):
        frame = table.rows.collect()
    has_header = any(is_known_header(name) or name in named_headers for name in frame.columns)
    if table.first_line is not None and not has_header:
        frame = _split_cells(frame)
        if not named and frame.width == 1:
            return _mahimahi(_Rows(table, frame, frame.columns))
        if not named:
            named = _bare_columns(table, frame)
    found = find_columns(path, [name for name in frame.columns if "#" not in name], named)
    headers = [column.header for column in found.values()]
    check_once(path, frame.columns, headers)
    return _tabled(_Rows(table, frame, headers), found)


class _Rows:
    """A table's rows that are not blank, and errors that point at them."""

    def __init__(self, table: Table, frame: pl.DataFrame, headers: list[str]) -> None:
        text = pl.col(headers).cast(pl.String).str.strip_chars()
        self.table = table
        self.frame = frame.with_row_index("#row").filter(pl.any_horizontal(text != ""))
        if self.frame.is_empty():
            raise ViewcastError(f"{table.place} has no rows.")
        beyond = self.frame.with_columns(overflowing(frame.schema).alias("#beyond"))["#beyond"]
        self.refuse(beyond.to_numpy(), OVERFLOWING)

    def refuse(self, bad: NDArray[np.bool_], cause: str) -> None:
        if bad.any():
            row = self.frame["#row"][int(bad.argmax())]
            raise ViewcastError(f"{self.table.locate(row)}: {cause}")

    def text(self, header: str) -> pl.Series:
        return self.frame[header].cast(pl.String).str.strip_chars()

    def numbers(self, header: str) -> Floats:
        """NaN where a cell holds anything else."""
        number = self.table.number(header, self.frame.schema[header])
        return self.frame.select(number).to_series().to_numpy()

    def values(self, column: NetworkColumn) -> Floats:
        """In seconds, bits or bits a second."""
        values = self.numbers(column.header)
        if column.role == "time" and np.isnan(values).all():
            values = _seconds_of_dates(self.text(column.header))
            self.refuse(np.isnan(values), "time is neither a number nor a date and time.")
            return values
        is_valid = np.isfinite(values) & (values >= 0)
        self.refuse(~is_valid, f"{column.role} is not a number of 0 or more.")
        return values * column.scale(self.table.place)

    def could_be_in_thousands(self, column: NetworkColumn, mark: str) -> bool:
        """Whether the column has this mark, and only where it would group a number's digits."""
        if self.frame.schema[column.header] != pl.String or column.unit not in _SMALL_UNITS:
            return False
        cells = self.text(column.header)
        is_whole = cells.str.contains(rf"^(0|[1-9]\d{{0,2}}([{mark}]\d{{3}})*)$")
        return is_whole.all() and cells.str.contains(mark, literal=True).any()

    def read_in_thousands(self, columns: list[NetworkColumn], mark: str) -> None:
        marks = {**self.table.thousands, **{column.header: mark for column in columns}}
        self.table = replace(self.table, thousands=marks)


def _tabled(rows: _Rows, found: dict[str, NetworkColumn]) -> NetworkTrace:
    place = rows.table.place
    clock = found.get("duration") or found["time"]
    rate = found.get("bandwidth") or found["bytes"]
    for mark in ".,":
        _settle_thousands(rows, list(found.values()), clock, rate, mark)
    periods_s, rates = _periods_s(rows, clock), rows.values(rate)
    if rate.role == "bytes":
        if clock.role == "time":
            periods_s = np.r_[periods_s[0], periods_s[:-1]]
        rates = np.divide(rates, periods_s, out=np.zeros(len(rates)), where=periods_s > 0)
    elif not rate.stated_unit:
        _check_assumed_unit(place, rate, rates)
    if not clock.stated_unit and np.median(periods_s) > _USUAL_PERIOD_S:
        raise ViewcastError(
            f"{place} would have rows {np.median(periods_s):g} s apart. Name its units, as in "
            f"{clock.naming('ms')}"
        )
    rows.refuse(
        rates > _MOST_MBPS * 1e6, f"bandwidth is over {_MOST_MBPS:,} Mbit/s. Check its unit."
    )
    rows.refuse(periods_s > _LONGEST_PERIOD_S, "one period lasts over a day. Check its unit.")
    if "latency" in found:
        return NetworkTrace(place, periods_s, rates, rows.values(found["latency"]))
    return NetworkTrace(place, periods_s, rates, np.full(len(rates), DEFAULT_LATENCY_S))


def _check_assumed_unit(place: str, rate: NetworkColumn, rates: Floats) -> None:
    is_too_fast = rates.any() and np.median(rates[rates > 0]) > _USUAL_MBPS * 1e6
    is_too_slow = rate.unit == "kbps" and rates.mean() < _SLOWEST_BPS
    if is_too_fast or is_too_slow:
        raise ViewcastError(
            f"{place} would run at {rates.mean() / 1e6:,.3g} Mbit/s. Name its units, as in "
            f"{rate.naming('kbps' if is_too_fast else 'mbps')}"
        )


def _settle_thousands(
    rows: _Rows, columns: list[NetworkColumn], clock: NetworkColumn, rate: NetworkColumn, mark: str
) -> None:
    """`33.809` kbit/s could be a decimal, but a file groups digits in all columns or in none."""
    doubtful = [column for column in columns if rows.could_be_in_thousands(column, mark)]
    is_grouping = mark in rows.table.thousands.values()
    if clock in doubtful and not is_grouping:
        # Only the first group of digits counts here, which is the reading as a decimal.
        leading = rows.text(clock.header).str.extract(r"^(\d+)").cast(pl.Float64).to_numpy()
        steps = leading if clock.role == "duration" else np.diff(leading, prepend=leading[0])
        is_marked = rows.text(clock.header).str.contains(mark, literal=True).to_numpy()
        is_grouping = (
            np.median(steps[is_marked]) * clock.scale(rows.table.place) < _SHORTEST_PERIOD_S
        )
    if is_grouping:
        rows.read_in_thousands(doubtful, mark)
    elif rate in doubtful and rate.role == "bandwidth" and rows.values(rate).mean() < _SLOWEST_BPS:
        cells = rows.text(rate.header)
        is_marked = cells.str.contains(mark, literal=True).to_numpy()
        rows.refuse(
            is_marked,
            f"{cells.filter(is_marked)[0]} under {rate.header} could be a decimal or in thousands. "
            "Save the file with no thousands separators.",
        )


def _periods_s(rows: _Rows, clock: NetworkColumn) -> Floats:
    seconds = rows.values(clock)
    if clock.role == "duration":
        return seconds
    rows.refuse(np.diff(seconds, prepend=0) < 0, "time runs backwards. Keep one trace a file.")
    rows.refuse(
        seconds > _LATEST_EPOCH_S,
        f"time is not in seconds. Name its unit, as in {clock.naming('ms')}",
    )
    # A coarse clock gives several rows one time. They share what passes until the next.
    times_s, moment, rows_then = np.unique(seconds, return_inverse=True, return_counts=True)
    gaps_s = np.diff(times_s)
    if len(seconds) > 1 and not len(gaps_s):
        raise ViewcastError(f"{rows.table.place}: every row has the same time. Save it in seconds.")
    in_days = _SPREADSHEET_DAYS[0] < times_s[0] < _SPREADSHEET_DAYS[1] and len(gaps_s) > 0
    if in_days and not clock.stated_unit and np.median(gaps_s) < _SHORTEST_PERIOD_S:
        raise ViewcastError(
            f"{rows.table.place}: time looks like a spreadsheet's days. Name its unit, as in "
            f"{clock.naming('days')}"
        )
    gaps_s = np.append(gaps_s, gaps_s[-1] if len(gaps_s) else 1.0)
    periods_s: Floats = (gaps_s / rows_then)[moment]
    return periods_s


def _seconds_of_dates(text: pl.Series) -> Floats:
    """From the earliest, and NaN where a cell is no date.

    Only the gaps matter, so where day and month could swap, the shorter trace is the true one.
    """
    is_time_of_day = text.str.contains(r"^\d\d?:\d\d:\d\d([.,]\d+)?$").all()
    dated = "2000-01-01 " + text.str.replace(",", ".") if is_time_of_day else text
    readings = [np.full(len(text), np.nan)]
    for date_format in _DATE_FORMATS:
        try:
            dates = dated.str.to_datetime(
                date_format, time_unit="us", time_zone="UTC", strict=False
            )
        except pl.exceptions.PolarsError:
            continue
        microseconds = dates.dt.epoch("us").cast(pl.Float64)
        readings.append((microseconds - (microseconds.min() or 0)).to_numpy() / 1e6)
    return min(
        readings, key=lambda seconds: (np.isnan(seconds).sum(), np.nan_to_num(seconds).max())
    )


def _mahimahi(rows: _Rows) -> NetworkTrace:
    """The trace loops at its last packet's time."""
    packet_ms = rows.numbers(rows.frame.columns[-1])
    is_in_order = (packet_ms == np.floor(packet_ms)) & (np.diff(packet_ms, prepend=0) >= 0)
    rows.refuse(
        ~is_in_order | (packet_ms > 1000 * _LONGEST_PERIOD_S),
        "a single column must be Mahimahi's whole milliseconds from the start, in order. "
        "Otherwise give two columns: seconds and Mbit/s.",
    )
    loop_ms = max(packet_ms[-1], 1)
    ends_ms = np.append(np.arange(_MAHIMAHI_PERIOD_MS, loop_ms, _MAHIMAHI_PERIOD_MS), loop_ms)
    packets = np.diff(packet_ms.searchsorted(ends_ms, side="right"), prepend=0)
    periods_s = np.diff(ends_ms, prepend=0) / 1000
    rates = packets * _MAHIMAHI_PACKET_BITS / periods_s
    return NetworkTrace(rows.table.place, periods_s, rates, np.full(len(rates), DEFAULT_LATENCY_S))


def _split_cells(frame: pl.DataFrame) -> pl.DataFrame:
    """The cells of a table with no header, whatever spaces and comments lie between them."""
    line = pl.concat_str(pl.all(), separator=" ", ignore_nulls=True).str.replace(_COMMENT, "")
    cells = frame.select(line.str.extract_all(r"[^\s;]+")).to_series()
    width = int(cells.list.len().to_numpy().max(initial=1))
    return pl.DataFrame(
        {f"column_{n + 1}": cells.list.get(n, null_on_oob=True) for n in range(width)}
    )


def _bare_columns(table: Table, frame: pl.DataFrame) -> dict[str, str]:
    if frame.width > 2:
        first_long_row = frame["column_3"].is_not_null().arg_max() or 0
        example = option("columns", {"duration_ms": "1", "bandwidth_kbps": "2"})
        raise ViewcastError(
            f"{table.locate(first_long_row)} has more than two columns, under no known header. "
            f"Name them by header or number, as in {example}"
        )
    return {"time": "1", "bandwidth": "2"}
