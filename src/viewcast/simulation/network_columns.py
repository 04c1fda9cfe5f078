"""Which columns of a network log hold its clock, its throughput and its latency, in what units."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from viewcast.errors import ViewcastError, option
from viewcast.logs.table_files import normalize_header

_SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "days": 86_400.0}
_PREFIXES = {"": 1.0, "k": 1e3, "m": 1e6, "g": 1e9}
_BITS_PER_S = {f"{prefix}bps": size for prefix, size in _PREFIXES.items()} | {
    f"{prefix}bytes_s": 8 * size for prefix, size in _PREFIXES.items()
}
_UNITS = {
    "time": _SECONDS,
    "duration": _SECONDS,
    "bandwidth": _BITS_PER_S,
    "bytes": {"bytes": 8.0},
    "latency": _SECONDS,
}
"""Each role's units, as factors to seconds, bits or bits a second."""
_USUAL_UNITS = {
    "time": "s",
    "duration": "s",
    "bandwidth": "mbps",
    "bytes": "bytes",
    "latency": "ms",
}

_HEADER_UNITS = {"dl_bitrate": "kbps"}
"""As G-NetTrack writes it, with which most public mobile traces were logged."""

_RATE_UNIT = r"[kmg]?(?:bps|(?:bits?|bytes?)_(?:per_)?s(?:ec|econd)?)"
_RATE_WORD = r"(?:bandwidth|throughput|bitrate|rate|bw|downlink|download)(?:_down|_dl|_speed)?"
# In each pattern, the group is the unit, if the header goes on to state one.
_HEADERS = {
    "time": re.compile(r"(?:timestamp|date_?time|time|date|t|(?=seconds$))_?((?<![a-z]).+)?"),
    "duration": re.compile(r"duration(?:_(.*))?"),
    "bandwidth": re.compile(
        rf"(?:(?:(?:dl|ul|rx|tx|down|up)_)?{_RATE_WORD}|(?:.+_)?(?={_RATE_UNIT}$))_?((?<![a-z]).+)?"
    ),
    "latency": re.compile(r"(?:latency|rtt)(?:_(.*))?"),
}
_DOWNLINK = re.compile(r"bandwidth|throughput|down|(^|_)(bw|dl|rx)(_|$)")
_UPLINK = re.compile(r"(^|_)(up|ul(_|$)|tx(_|$))")


class NetworkColumn(NamedTuple):
    """One column that is read."""

    role: str
    header: str
    stated_unit: str | None
    """None if neither the header nor the user gave one."""

    @property
    def unit(self) -> str:
        """The stated unit in its short spelling, or else the role's usual one."""
        unit = self.stated_unit or _HEADER_UNITS.get(self.header) or _USUAL_UNITS[self.role]
        unit = re.sub(r"bits?_(per_)?s(ec|econd)?$", "bps", unit)
        unit = re.sub(r"bytes?_(per_)?s(ec|econd)?$", "bytes_s", unit)
        return re.sub(r"sec(ond)?s?$", "s", unit).replace("millis", "ms")

    def scale(self, place: object) -> float:
        """The factor to seconds, bits or bits a second.

        Raises:
            ViewcastError: The unit is unknown. `place` names the file.
        """
        units = _UNITS[self.role]
        if self.unit not in units:
            raise ViewcastError(
                f"{place}: {self.header} has an unknown unit. Name one of {', '.join(units)}, as "
                f"in {self.naming(_USUAL_UNITS[self.role])}"
            )
        return units[self.unit]

    def naming(self, unit: str) -> str:
        """The option that gives this column a unit."""
        return option("columns", {f"{self.role}_{unit}": self.header.removeprefix("column_")})


def is_known_header(header: str) -> bool:
    """Whether a normalised header is a usual one in network logs."""
    return any(pattern.fullmatch(header) for pattern in _HEADERS.values())


def find_columns(
    place: object, headers: Sequence[str], named: Mapping[str, str]
) -> dict[str, NetworkColumn]:
    """The column of each role, as the user named it or else by its header.

    Args:
        place: Names the file in errors.
        headers: The table's normalised headers.
        named: From a role, with or without a unit, to a header or a column's number from 1.

    Returns:
        Either `time` or `duration`, either `bandwidth` or `bytes`, and `latency` if there is one.

    Raises:
        ViewcastError: A role is missing, or could be any of several columns.
    """
    chosen = [_named_column(place, headers, key, header) for key, header in named.items()]
    found = {column.role: column for column in chosen}
    free = [header for header in headers if header not in {column.header for column in chosen}]
    for alternatives in (("duration", "time"), ("bandwidth", "bytes"), ("latency",)):
        for role in alternatives:
            if found.keys().isdisjoint(alternatives) and (best := _likeliest(place, role, free)):
                found[role] = best
    if found.keys().isdisjoint(("time", "duration")) or found.keys().isdisjoint(
        ("bandwidth", "bytes")
    ):
        example = option("columns", {"time_ms": "HEADER", "bandwidth_kbps": "HEADER"})
        raise ViewcastError(
            f"{place} is not a network trace that can be read unaided: Sabre's JSON, Mahimahi's "
            f"format, or seconds and Mbit/s. Name its columns and their units, as in {example}"
        )
    return found


def _named_column(place: object, headers: Sequence[str], key: str, given: str) -> NetworkColumn:
    role, _, unit = normalize_header(key).partition("_")
    if role not in _UNITS:
        raise ViewcastError(
            f"{option('columns', {key: given})} names no role. Use {', '.join(_UNITS)}, with a "
            "unit if need be, as in bandwidth_kbps."
        )
    header = normalize_header(given)
    if header not in headers and header.isdecimal() and 1 <= int(header) <= len(headers):
        header = headers[int(header) - 1]
    if header not in headers:
        raise ViewcastError(f"{place} has no column {given!r}. It has: {', '.join(headers)}.")
    own = re.search(rf"(?:^|_)({_RATE_UNIT}|[kmg]b_s|[mun]?s)$", header)
    return NetworkColumn(role, header, unit or (own[1] if own and role != "bytes" else None))


def _likeliest(place: object, role: str, headers: Sequence[str]) -> NetworkColumn | None:
    """A player's log may also hold the uplink, or the bitrate of the rung that it played."""
    if role not in _HEADERS:
        return None
    matches = {header: _HEADERS[role].fullmatch(header) for header in headers}
    columns = [NetworkColumn(role, header, match[1]) for header, match in matches.items() if match]
    columns = [column for column in columns if column.unit in _UNITS[role]] or columns
    if role == "time":
        # Beside a column of times, one of dates says only the day.
        columns = [column for column in columns if column.header != "date"] or columns
    if role == "bandwidth":
        columns = [column for column in columns if not _UPLINK.search(column.header)]
        columns = [column for column in columns if _DOWNLINK.search(column.header)] or columns
        if len(columns) > 1:
            raise ViewcastError(
                f"{place}: any of {', '.join(column.header for column in columns)} could be the "
                f"bandwidth. Name one, as in {option('columns', {role: columns[0].header})}"
            )
    return columns[0] if columns else None
