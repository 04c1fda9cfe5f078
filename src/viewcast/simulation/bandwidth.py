"""Recorded network throughput, and how long a download takes on it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from viewcast.errors import ViewcastError
from viewcast.files import StrPath
from viewcast.logs.table_files import Table, reading_errors, scan_table
from viewcast.sphere.directions import Floats, Ints

DEFAULT_LATENCY_S = 0.04

_MOST_MBPS = 100_000
# Past these, numbers with no stated unit are more likely kbit/s and milliseconds.
_USUAL_MBPS, _USUAL_PERIOD_S, _LATEST_EPOCH_S = 500, 90, 1e11
_COMMENT = r"#($|[^A-Z]|[A-Z][a-z]).*"  # But not a spreadsheet's #N/A.
_SECONDS = {"s": 1, "sec": 1, "seconds": 1, "ms": 1e-3}
_BITS_PER_S = {"bps": 1, "kbps": 1e3, "mbps": 1e6, "gbps": 1e9}
_HEADERS = {
    "time": re.compile(r"(?:time|timestamp|t|(?=seconds$))_?((?<![a-z]).+)?"),
    "duration": re.compile(r"duration(?:_(.*))?"),
    "bandwidth": re.compile(
        r"(?:(?:bandwidth|throughput|bitrate|rate|bw|downlink|download)(?:_down|_dl|_speed)?"
        r"|(?:.+_)?(?=[kmg]?bps$))_?((?<![a-z]).+)?"
    ),
    "latency": re.compile(r"(?:latency|rtt)(?:_(.*))?"),
}
_DOWNLINK = re.compile(r"bandwidth|throughput|down|(^|_)(bw|dl|rx)(_|$)")
_UPLINK = re.compile(r"(^|_)(up|ul(_|$)|tx(_|$))")


@dataclass(frozen=True, eq=False)
class NetworkTrace:
    """Periods of steady throughput, one after another. It loops when it ends."""

    name: str
    duration_s: Floats
    bits_per_s: Floats
    latency_s: Floats

    def __post_init__(self) -> None:
        if not self.duration_s @ self.bits_per_s > 0:
            raise ViewcastError(f"{self.name} never carries a bit, so no video could play on it.")

    @property
    def mean_mbps(self) -> float:
        return float(np.average(self.bits_per_s, weights=self.duration_s)) / 1e6


class Links:
    """Many traces laid end to end, so that one array operation serves a download on each."""

    def __init__(self, traces: Sequence[NetworkTrace]) -> None:
        durations = np.concatenate([trace.duration_s for trace in traces])
        self._rates = np.concatenate([trace.bits_per_s for trace in traces])
        self._latencies = np.concatenate([trace.latency_s for trace in traces])
        self._times = np.r_[0, durations.cumsum()]
        self._bits = np.r_[0, (durations * self._rates).cumsum()]
        edges = np.cumsum([0] + [len(trace.duration_s) for trace in traces])
        self._start_s, self._loop_s = self._times[edges[:-1]], np.diff(self._times[edges])
        self._start_bits, self._loop_bits = self._bits[edges[:-1]], np.diff(self._bits[edges])
        self._last_period = edges[1:] - 1

    def __len__(self) -> int:
        return len(self._loop_s)

    def latency_s(self, link: Ints, clock_s: Floats) -> Floats:
        place = self._start_s[link] + clock_s % self._loop_s[link]
        period = self._times.searchsorted(place, side="right") - 1
        latency: Floats = self._latencies[np.minimum(period, self._last_period[link])]
        return latency

    def carried_bits(self, link: Ints, clock_s: Floats) -> Floats:
        """All that each link could have carried from its start."""
        loops, within_s = np.divmod(clock_s, self._loop_s[link])
        within = np.interp(self._start_s[link] + within_s, self._times, self._bits)
        carried: Floats = loops * self._loop_bits[link] + (within - self._start_bits[link])
        return carried

    def clock_when(self, link: Ints, carried_bits: Floats) -> Floats:
        """The earliest time by which each link has carried this much."""
        # A download that ends just as an outage begins must not wait through it for a rounding.
        loops, within = np.divmod(np.maximum(carried_bits - 0.01, 0.01), self._loop_bits[link])
        target = self._start_bits[link] + within
        period = np.minimum(self._bits.searchsorted(target, "right") - 1, self._last_period[link])
        inside_s = (target - self._bits[period]) / np.maximum(self._rates[period], 1e-3)
        within_s = self._times[period] - self._start_s[link] + inside_s
        clock: Floats = loops * self._loop_s[link] + within_s
        return clock


def read_networks(source: StrPath) -> list[NetworkTrace]:
    """One trace, or every trace in a folder and its subfolders."""
    path = Path(source)
    if path.is_file():
        return [read_network(path)]
    if not path.is_dir():
        raise ViewcastError(f"{source}: no such network trace or folder.")
    files = [
        file
        for file in sorted(path.rglob("*"))
        if file.is_file()
        and not any(part.startswith((".", "__")) for part in file.relative_to(path).parts)
        and not re.match(r"readme|licen[sc]e|thumbs\.db|desktop\.ini|.*\.md$", file.name.lower())
    ]
    if not files:
        raise ViewcastError(f"{source} holds no network traces.")
    return [read_network(file) for file in files]


def read_network(path: StrPath) -> NetworkTrace:
    """Sabre's JSON, a table with the same columns, or two columns: seconds and Mbit/s.

    A header may name other units. A rate holds from its time to the next; the last, for as long
    as the one before it.
    """
    table = scan_table(Path(path), _is_known)
    with reading_errors(path):
        frame = table.rows.collect()
    if table.first_line is not None and not any(map(_is_known, frame.columns)):
        frame = _two_columns(table, frame)
    others = _other_rates(path, frame.columns)
    found = {
        role: (name, match[1])
        for role, header in _HEADERS.items()
        for name in reversed(frame.columns)
        if (match := header.fullmatch(name)) and name not in others
    }
    clock = "duration" if "duration" in found else "time"
    if clock not in found or "bandwidth" not in found:
        raise ViewcastError(
            f"{path} is not a network trace. It needs two columns, seconds and Mbit/s, or "
            "duration_ms and bandwidth_kbps."
        )
    text = pl.col(found[clock][0], found["bandwidth"][0]).cast(pl.String).str.strip_chars()
    frame = frame.with_row_index("#row").filter(pl.any_horizontal(text != ""))

    def column(role: str, units: dict[str, float], usual: str) -> Floats:
        name, unit = found[role]
        if (unit := _short_unit(unit or usual)) not in units:
            raise ViewcastError(f"{path}: {name} has an unknown unit. Use {', '.join(units)}.")
        values = frame.select(table.number(name, frame.schema[name])).to_series().to_numpy()
        refuse(~(np.isfinite(values) & (values >= 0)), f"{role} is not a number of 0 or more")
        scaled: Floats = values * units[unit]
        return scaled

    def refuse(bad: np.ndarray, cause: str) -> None:
        if bad.any():
            raise ViewcastError(f"{table.locate(frame['#row'][int(bad.argmax())])}: {cause}.")

    if frame.is_empty():
        raise ViewcastError(f"{path} has no rows.")
    seconds, rates = column(clock, _SECONDS, "s"), column("bandwidth", _BITS_PER_S, "mbps")
    if clock == "time":
        refuse(np.diff(seconds, prepend=0) < 0, "time runs backwards. Keep one trace a file")
        refuse(seconds > _LATEST_EPOCH_S, "time is not in seconds. Name its unit, as in time_ms")
        gaps = np.diff(seconds)
        seconds = np.append(gaps, gaps[gaps > 0][-1] if gaps.any() else 1.0)
    if not found["bandwidth"][1] and np.median(rates) > _USUAL_MBPS * 1e6:
        raise ViewcastError(
            f"{path} would run at over {_USUAL_MBPS} Mbit/s. Name its units in a header, such as: "
            "time_s,bandwidth_kbps"
        )
    if not found[clock][1] and np.median(seconds) > _USUAL_PERIOD_S:
        raise ViewcastError(
            f"{path} would have rows {np.median(seconds):g} s apart. Name its units in a header, "
            "such as: time_ms,bandwidth_mbps"
        )
    refuse(rates > _MOST_MBPS * 1e6, f"bandwidth is over {_MOST_MBPS:,} Mbit/s. Check its unit")
    refuse(seconds > 86_400, "one period lasts over a day. Check its unit")
    latency = np.full(len(rates), DEFAULT_LATENCY_S)
    if "latency" in found:
        latency = column("latency", _SECONDS, "ms")
    return NetworkTrace(str(path), seconds, rates, latency)


def _short_unit(unit: str) -> str:
    return re.sub(r"_?bits?_(per_)?s(ec)?$", "bps", unit)


def _other_rates(path: StrPath, headers: list[str]) -> set[str]:
    """A player's log may also hold the uplink, or the bitrate of the rung that it played."""
    units = {h: match[1] for h in headers if (match := _HEADERS["bandwidth"].fullmatch(h))}
    rates = list(units)
    for is_likelier in (
        lambda rate: _short_unit(units[rate] or "mbps") in _BITS_PER_S,
        lambda rate: not _UPLINK.search(rate),
        _DOWNLINK.search,
    ):
        rates = list(filter(is_likelier, rates)) or rates
    if len(rates) > 1:
        raise ViewcastError(
            f"{path}: any of {', '.join(rates)} could be the bandwidth. Keep the downlink's alone."
        )
    return units.keys() - rates


def _is_known(header: str) -> bool:
    return any(pattern.fullmatch(header) for pattern in _HEADERS.values())


def _two_columns(table: Table, frame: pl.DataFrame) -> pl.DataFrame:
    """Name the cells of a table with no header, whatever spaces and comments lie between them."""
    line = pl.concat_str(pl.all(), separator=" ", ignore_nulls=True).str.replace(_COMMENT, "")
    rows = frame.select(line.str.extract_all(r"[^\s;]+")).to_series()
    if (extra := rows.list.len() > 2).any():
        raise ViewcastError(
            f"{table.locate(extra.arg_max() or 0)} has more than two columns. Keep seconds and "
            "Mbit/s, or add a header such as: duration_ms,bandwidth_kbps,latency_ms"
        )
    time, bandwidth = (rows.list.get(place, null_on_oob=True) for place in (0, 1))
    return pl.DataFrame({"time": time, "bandwidth": bandwidth})
