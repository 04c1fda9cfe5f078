"""Which column of a log plays which role."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from viewcast.errors import ViewcastError, option
from viewcast.logs.conventions import FORMS, ambiguous, check_choice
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
_ARRAYS = {
    "quaternion": _QUATERNION,
    "vector": "forward fwd direction dir vector",
}
"""The names of arrays that hold a whole direction. Quaternions end in w, as in WebXR."""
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
_ARRAY_FIELDS = {
    name: [prefix + field for field in FORMS[form]]
    for form, names in _ARRAYS.items()
    for prefix, owner in (("", _HEAD), ("gaze_", "gaze eye"))
    for name in _joined(owner, names)
}
_ID_NAMES = frozenset(name for role in ("video", "viewer", "viewing") for name in _SYNONYMS[role])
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
    """Whether a normalised header is one of the usual names of a role."""
    return _name_and_unit(header)[0] in _KNOWN


def may_be_id(header: str) -> bool:
    """Whether a normalised header names an id, or else no role at all."""
    return _name_and_unit(header)[0] in _ID_NAMES or not is_known(header)


def fields_like_a_place(layout: Layout) -> list[str]:
    """The direction's fields whose headers could as well give a place on Earth."""
    headers = ((field, layout.headers[field]) for field in FORMS[layout.form])
    return [field for field, header in headers if _name_and_unit(header)[0] in _EARTH_NAMES]


def assign_roles(place: str, headers: Sequence[str], named: Mapping[str, str]) -> dict[str, str]:
    """The header of each role: as `named` by the user, or else by its usual names."""
    roles = {role: normalize_header(header) for role, header in named.items()}
    for role, header in roles.items():
        check_choice("The role", role, ROLES)
        if header not in headers:
            raise ViewcastError(f"{place} has no column {named[role]!r}. {_listed(headers)}")
    free = {_name_and_unit(h)[0]: h for h in reversed(headers) if h not in roles.values()}
    if "w" in free and "qw" not in roles:
        free = {f"q{name}" if name in ("x", "y", "z", "w") else name: h for name, h in free.items()}
    for role, names in _SYNONYMS.items():
        if role not in roles and (name := next(filter(free.__contains__, names), None)):
            roles[role] = free.pop(name)
    return _roles_in_arrays(list(free.values())) | roles


def _roles_in_arrays(headers: Sequence[str]) -> dict[str, str]:
    """An array's items have the headers `quaternion_0`, `quaternion_1` and so on."""
    roles: dict[str, str] = {}
    for stem in (header.removesuffix("_0") for header in headers if header.endswith("_0")):
        fields = _ARRAY_FIELDS.get(stem.replace("_", ""), [])
        *items, beyond = (f"{stem}_{index}" for index in range(len(fields) + 1))
        if set(items) <= set(headers) and beyond not in headers:
            roles |= dict(zip(fields, items, strict=True))
    return roles


def _listed(headers: Sequence[str]) -> str:
    shown = [header[:40] for header in headers if "#" not in header]
    return f"Its columns are: {', '.join(shown[:16])}{', ...' if shown[16:] else ''}."


def _find_form(roles: Mapping[str, str], named: Mapping[str, str], prefix: str) -> str | None:
    whole = [form for form, fields in FORMS.items() if all(prefix + f in roles for f in fields)]
    asked = [form for form, fields in FORMS.items() if any(prefix + f in named for f in fields)]
    return next((form for form in whole if form in asked or not asked), None)


def _naming_cure(roles: Mapping[str, str]) -> str:
    if "qw" in roles or not {"qx", "qy", "qz"} <= roles.keys():
        return option("columns", {"ROLE": "HEADER"})
    euler = {"pitch": roles["qx"], "yaw": roles["qy"], "roll": roles["qz"]}
    return f"{option('columns', euler)} and {option('axes')} if those are Euler angles"


def find_layout(
    place: str, headers: Sequence[str], named: Mapping[str, str], form: str | None, gaze: bool
) -> Layout:
    """Find which of a table's headers plays which role.

    Args:
        place: The table's name, for messages.
        headers: Its normalised headers.
        named: The headers that the user gave roles, by role.
        form: The form of direction to read, or None for the first that is there.
        gaze: Let the gaze's columns stand in for the head's.

    Raises:
        ViewcastError: The time or the direction is missing, or a column is there twice.
    """
    roles = assign_roles(place, headers, named)
    gaze_form = _find_form(roles, named, "gaze_")
    if "time" not in roles:
        # Said at once, so that a log with headers of its own takes one more try and not several.
        lacking = [role for role in ("time", "video", "viewer") if role not in roles]
        lacking += [] if gaze_form or _find_form(roles, named, "") else ["yaw", "pitch"]
        others = f", and none for {', '.join(lacking[1:])}" * (len(lacking) > 1)
        raise ambiguous(
            f"{place} has no time column{others}. {_listed(headers)}",
            option("columns", {"time": "HEADER"}) + ", and likewise the others" * bool(others),
        )
    if gaze:
        if gaze_form is None:
            raise ViewcastError(
                f"{place} holds no gaze (such as gaze_u, gaze_v, or gaze_yaw, gaze_pitch). "
                f"Use {option('direction', 'head')}."
            )
        form, gaze_form = gaze_form, None
        roles |= {field: roles[f"gaze_{field}"] for field in FORMS[form]}
        roles.pop("roll", None)
    form = form or _find_form(roles, named, "")
    if form is None or not all(field in roles for field in FORMS[form]):
        wanted = ", ".join(FORMS[form]) if form else "yaw, pitch; u, v; x, y, z; or qx, qy, qz, qw"
        cause = f"{place} lacks a direction ({wanted}). {_listed(headers)}"
        raise ambiguous(cause, option("direction", "gaze") if gaze_form else _naming_cure(roles))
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
