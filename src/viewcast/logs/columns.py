"""Which column of a log plays which role."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from viewcast.errors import ViewcastError
from viewcast.logs.conventions import FORMS, check_choice, how_to_pass
from viewcast.logs.table_files import check_once, normalize_header

_FIELDS = [field for fields in FORMS.values() for field in fields]
_GAZE_FIELDS = [f"gaze_{field}" for field in _FIELDS]
ROLES = (
    *("video", "viewer", "viewing", "time", "clock", "roll", "yaw_offset", "between_rows"),
    *_FIELDS,
    *_GAZE_FIELDS,
)


def _joined(*parts: str) -> list[str]:
    """Every name made of one word from each part; `-` stands for no word."""
    tails = _joined(*parts[1:]) if parts[1:] else [""]
    return [word.strip("-") + tail for word in parts[0].split() for tail in tails]


_HEAD = "- head hmd headset pose camera view viewport transform headpose posetransform"
_QUATERNION = "q quat quaternion unitquaternion orientation rotation rot"
_ROTATION = "- orientation rotation euler"
_ON_EARTH = {"yaw": "heading longitude lon lng long", "pitch": "elevation latitude lat"}
"""Analytics give a viewer's whereabouts under these names too, so any other name comes first."""
_DIRECTIONS = {
    "u": ["u"],
    "v": ["v"],
    "yaw": _joined(_ROTATION, f"yaw azimuth {_ON_EARTH['yaw']}", "- angle"),
    "pitch": _joined(_ROTATION, f"pitch {_ON_EARTH['pitch']}", "- angle"),
    **{f"q{axis}": _joined(_QUATERNION, axis) for axis in "xyzw"},
    **{axis: _joined("forward fwd direction dir vector v -", axis) for axis in "xyz"},
}
_EARTH_NAMES = frozenset(" ".join(_ON_EARTH.values()).split())
_SESSION = _joined("session", "- id")
# Without underscores, and best first. Roles choose in this order.
_SYNONYMS = {
    "video": _joined("video clip content movie asset vid media", "- id name"),
    "viewer": _joined("viewer user participant subject observer person client uid", "- id name")
    + _SESSION,
    "viewing": _joined("viewing replay playback", "- id") + _SESSION,
    "time": _joined("media playback video current", "time timestamp")
    + _joined("playhead pts time t timestamp ts seconds elapsed elapsedtime"),
    "clock": _joined("clock wallclock walltime timestamp datetime time ts"),
    **{
        field: sorted(_joined(_HEAD, " ".join(names)), key=_EARTH_NAMES.__contains__)
        for field, names in _DIRECTIONS.items()
    },
    **{f"gaze_{f}": _joined("gaze eye", " ".join(names)) for f, names in _DIRECTIONS.items()},
    "roll": _joined(_HEAD, _ROTATION, "roll", "- angle"),
    "between_rows": ["betweenrows"],
}
_KNOWN = frozenset(name for names in _SYNONYMS.values() for name in names) | {"w"}
_UNITS = {
    **dict.fromkeys(("deg", "degree", "degrees"), "degrees"),
    **dict.fromkeys(("rad", "radian", "radians"), "radians"),
    **dict.fromkeys(("s", "sec", "secs", "seconds"), "s"),
    **dict.fromkeys(("ms", "msec", "millis", "milliseconds"), "ms"),
    **dict.fromkeys(("us", "micros", "microseconds"), "us"),
    **dict.fromkeys(("ns", "nanos", "nanoseconds"), "ns"),
}


@dataclass(frozen=True)
class Layout:
    """The header of each role that is filled, and what the headers say about the numbers."""

    headers: dict[str, str]
    form: str
    gaze_form: str | None
    angles: str | None
    time_unit: str | None
    time_is_typed: bool = False
    """Times are text such as `01:02.5`, dates or durations, and not plain numbers."""


@cache
def _name_and_unit(header: str) -> tuple[str, str | None]:
    name, _, unit = re.sub("_in_", "_", header).rpartition("_")
    if name and unit in _UNITS:
        return name.replace("_", ""), _UNITS[unit]
    return header.replace("_", ""), None


def is_known(header: str) -> bool:
    return _name_and_unit(header)[0] in _KNOWN


def fields_like_a_place(layout: Layout) -> list[str]:
    headers = ((field, layout.headers[field]) for field in FORMS[layout.form])
    return [field for field, header in headers if _name_and_unit(header)[0] in _EARTH_NAMES]


def _assign(place: str, headers: Sequence[str], named: Mapping[str, str]) -> dict[str, str]:
    roles = {role: normalize_header(header) for role, header in named.items()}
    for role, header in roles.items():
        check_choice("--column", role, ROLES)
        if header not in headers:
            raise ViewcastError(f"{place} has no column {named[role]!r}. {_listed(headers)}")
    free = {_name_and_unit(h)[0]: h for h in reversed(headers) if h not in roles.values()}
    if "w" in free and "qw" not in roles:
        free = {f"q{name}" if name in ("x", "y", "z", "w") else name: h for name, h in free.items()}
    for role, names in _SYNONYMS.items():
        if role not in roles and (name := next(filter(free.__contains__, names), None)):
            roles[role] = free.pop(name)
    return roles


def _listed(headers: Sequence[str]) -> str:
    shown = [header[:40] for header in headers if "#" not in header]
    return f"Its columns are: {', '.join(shown[:16])}{', ...' if shown[16:] else ''}."


def _find_form(roles: Mapping[str, str], named: Mapping[str, str], prefix: str) -> str | None:
    whole = [form for form, fields in FORMS.items() if all(prefix + f in roles for f in fields)]
    asked = [form for form, fields in FORMS.items() if any(prefix + f in named for f in fields)]
    return next((form for form in whole if form in asked or not asked), None)


def find_layout(
    place: str, headers: Sequence[str], named: Mapping[str, str], form: str | None, gaze: bool
) -> Layout:
    """`named` maps roles to headers. With `gaze`, the gaze's columns stand in for the head's."""
    roles = _assign(place, headers, named)
    gaze_form = _find_form(roles, named, "gaze_")
    if "time" not in roles:
        # Said at once, so that a log with headers of its own takes one more try and not several.
        lacking = [role for role in ("time", "video", "viewer") if role not in roles]
        lacking += [] if gaze_form or _find_form(roles, named, "") else ["yaw", "pitch"]
        others = f", and none for {', '.join(lacking[1:])}" * (len(lacking) > 1)
        cure = how_to_pass("--column time=HEADER" + ", and likewise the others" * bool(others))
        raise ViewcastError(f"{place} has no time column{others}. {_listed(headers)} {cure}")
    if gaze:
        if gaze_form is None:
            raise ViewcastError(
                f"{place} holds no gaze (such as gaze_u, gaze_v, or gaze_yaw, gaze_pitch). "
                "Use --direction head."
            )
        form, gaze_form = gaze_form, None
        roles |= {field: roles[f"gaze_{field}"] for field in FORMS[form]}
        roles.pop("roll", None)
    form = form or _find_form(roles, named, "")
    if form is None or not all(field in roles for field in FORMS[form]):
        wanted = ", ".join(FORMS[form]) if form else "yaw, pitch; u, v; x, y, z; or qx, qy, qz, qw"
        cure = how_to_pass("--direction gaze" if gaze_form else "--column ROLE=HEADER")
        raise ViewcastError(f"{place} lacks a direction ({wanted}). {_listed(headers)} {cure}")
    if form == "quaternion" and "roll" not in named:
        roles.pop("roll", None)
    used = {*FORMS[form], *(f"gaze_{field}" for field in FORMS.get(gaze_form or "", ()))}
    roles = {r: h for r, h in roles.items() if r in used or r not in (*_FIELDS, *_GAZE_FIELDS)}
    check_once(place, headers, roles.values())
    units = {_name_and_unit(header)[1] for header in roles.values()} & {"degrees", "radians"}
    if len(units) > 1:
        raise ViewcastError(f"{place} has both degrees and radians. Convert one to the other.")
    time_unit = _name_and_unit(roles["time"])[1]
    time_unit = None if time_unit in units else time_unit
    return Layout(roles, form, gaze_form, next(iter(units), None), time_unit)
