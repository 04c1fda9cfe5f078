"""How a player writes poses, and their conversion to unit vectors and seconds."""

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from viewcast.errors import ViewcastError, option
from viewcast.sphere import quaternions
from viewcast.sphere.directions import (
    Directions,
    Floats,
    from_uv,
    from_yaw_pitch,
    normalize,
    turn,
    wrap_deg,
)

FORMS = {
    "uv": ("u", "v"),
    "yaw-pitch": ("yaw", "pitch"),
    "quaternion": ("qx", "qy", "qz", "qw"),
    "vector": ("x", "y", "z"),
}
"""The fields of each form of direction. A log that has several forms is read by the first."""

UNITS_PER_S = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9, "ticks": 1e7}
"""Ticks are those of .NET and Windows: 100 ns."""

XYZ_AXES = "three-xyz"
"""WebXR's axes with three.js's default Euler order. All others turn by yaw, pitch, then roll."""

_DATES = {
    "s": [(1e9, 4e9)],
    "ms": [(1e12, 4e12)],
    "us": [(1e15, 4e15)],
    "ns": [(1e18, 4e18)],
    "ticks": [(6.3e17, 6.6e17), (1.26e17, 1.56e17)],
}
"""This century's dates in each unit: since 1970, or for ticks since the years 1 and 1601."""

_OPENXR = ((0, 0, -1), (-1, 0, 0), (0, 1, 0))
# Front, left and up, in each system's own coordinates.
_AXES = {
    "viewcast": ((1, 0, 0), (0, 1, 0), (0, 0, 1)),
    "openxr": _OPENXR,
    "webxr": _OPENXR,
    "three-yxz": _OPENXR,
    XYZ_AXES: _OPENXR,
    "unity": ((0, 0, 1), (-1, 0, 0), (0, 1, 0)),
}
# Euler angles that grow the other way from ours: OpenXR's to the left, Unity's pitch downward.
_REVERSED = {name: ("yaw", "roll") for name, axes in _AXES.items() if axes == _OPENXR}
_REVERSED["unity"] = ("pitch", "roll")
_ROUNDING_DEG = 0.05
_MAX_YAW_DEG = 1e6


class AmbiguousLogError(ViewcastError):
    """A log could be read in several ways. The message names the option that settles it."""


def ambiguous(cause: str, cure: str) -> AmbiguousLogError:
    """The error for a log whose `cure` is to pass an option."""
    return AmbiguousLogError(f"{cause} Pass {cure}.")


def one_of(name: str, *values: object) -> str:
    """An option with each of its likely values, for a message."""
    *others, last = (option(name, value) for value in values)
    return f"{', '.join(others)} or {last}" if others else last


def check_choice(what: str, value: str | None, choices: Collection[str]) -> None:
    """Refuse a value that is not among the choices. `what` names it in the message."""
    if value is not None and value not in choices:
        named = what.removesuffix("=...")
        raise ViewcastError(f"{named} {value!r} is unknown. Choose from: {', '.join(choices)}.")


def unit_of_date(number: float) -> str | None:
    """The time unit in which a number is a date of this century, if there is one."""
    for unit, spans in _DATES.items():
        if any(first <= number < last for first, last in spans):
            return unit
    return None


@dataclass(frozen=True)
class Convention:
    """The meaning of a pose's numbers. Whatever is None is read as viewcast's own form.

    Attributes:
        form: "yaw-pitch" (the default), "uv", "vector" or "quaternion".
        angles: "degrees" (the default) or "radians".
        axes: "viewcast", "openxr", "webxr", "unity", "three-xyz" or "three-yxz". Quaternions have
            no default.
        flip: Any of "yaw", "pitch" and "roll", to reverse.
        yaw_offset_deg: Degrees to add to every yaw, after any flip.
        time_unit: "s" (the default), "ms", "us", "ns", "ticks", or a frame rate such as "30fps".

    Raises:
        ViewcastError: A value is unknown, or a quaternion has no axes.

    Example:
        >>> Convention(angles="radians", time_unit="ms").seconds([1500]).tolist()
        [1.5]
    """

    form: str | None = None
    angles: str | None = None
    axes: str | None = None
    flip: Sequence[str] = ()
    yaw_offset_deg: float = 0.0
    time_unit: str | None = None

    def __post_init__(self) -> None:
        flips = (self.flip,) if isinstance(self.flip, str) else tuple(self.flip)
        object.__setattr__(self, "flip", flips)
        check_choice(option("form"), self.form, FORMS)
        check_choice(option("angles"), self.angles, ("degrees", "radians"))
        check_choice(option("axes"), self.axes, _AXES)
        for axis in flips:
            check_choice(option("flip"), axis, ("yaw", "pitch", "roll"))
        if not math.isfinite(self.yaw_offset_deg):
            raise ViewcastError(
                f"{option('yaw_offset', self.yaw_offset_deg)} is not a number of degrees."
            )
        if not re.fullmatch(r"[1-9]\d{0,3}(\.\d+)?fps", self.time_unit or ""):
            check_choice(option("time_unit"), self.time_unit, [*UNITS_PER_S, "30fps"])
        if self.form == "quaternion" and self.axes is None:
            raise ambiguous(
                "a quaternion does not say which way is front or up.",
                f"{one_of('axes', 'openxr', 'webxr', 'unity')} where y is up, "
                f"or {option('axes', 'viewcast')} where z is",
            )

    @property
    def fields(self) -> tuple[str, ...]:
        """The names of a pose's numbers, in the order that `directions` takes them."""
        return FORMS[self.form or "yaw-pitch"]

    def seconds(self, times: ArrayLike) -> Floats:
        """Logged times as seconds."""
        unit = self.time_unit or "s"
        per_s = UNITS_PER_S.get(unit) or float(unit.removesuffix("fps"))
        return np.asarray(times, np.float64) / per_s

    def directions(self, poses: ArrayLike) -> Directions:
        """Unit vectors from poses of shape (..., len(fields)). An impossible pose is refused."""
        values = np.asarray(poses, np.float64)
        if values.shape[-1:] != (len(self.fields),):
            raise ViewcastError(f"a pose needs these numbers: {', '.join(self.fields)}.")
        valid = self.valid(values)
        if not valid.all():
            raise ViewcastError(self.explain(values[~valid][0]))
        if self.form == "uv":
            directions = from_uv(values[..., 0], values[..., 1])
        elif self.form == "vector":
            directions = normalize(values @ self._basis.T)
        elif self.form == "quaternion":
            directions = self._turned_axis(values, 0)
        elif self.axes == XYZ_AXES:
            directions = self._xyz_front(values)
        else:
            yaw, pitch = (self._euler_deg(values[..., i], n) for i, n in enumerate(self.fields))
            directions = from_yaw_pitch(yaw, pitch)
        if self.flip:
            directions = directions * np.array([1, self._sign("yaw"), self._sign("pitch")])
        return turn(directions, self.yaw_offset_deg) if self.yaw_offset_deg else directions

    def roll_deg(self, rolls: ArrayLike, poses: ArrayLike | None = None) -> Floats:
        """Logged rolls as degrees towards the right shoulder. The XYZ order needs their `poses`."""
        degrees = self._euler_deg(np.asarray(rolls, np.float64), "roll")
        if self.axes != XYZ_AXES or self.fields != FORMS["yaw-pitch"]:
            return wrap_deg(degrees * self._sign("roll"))
        values = np.asarray(poses, np.float64)
        up = self._xyz_up(values, np.radians(degrees))
        return quaternions.roll_deg(self._xyz_front(values), up) * self._sign("roll")

    def uprightness(self, poses: Floats) -> Floats:
        """The height of the top of the head, for quaternions: 1 upright, and -1 upside down."""
        return self._turned_axis(poses, 2)[..., 2] * self._sign("pitch")

    def quaternion_roll_deg(self, poses: ArrayLike) -> Floats:
        """The roll that quaternions hold. A mirror image leans the other way."""
        values = np.asarray(poses, np.float64)
        roll = quaternions.roll_deg(self._turned_axis(values, 0), self._turned_axis(values, 2))
        return roll * (self._sign("yaw") * self._sign("pitch") * self._sign("roll"))

    def valid(self, poses: Floats) -> NDArray[np.bool_]:
        """Which poses are directions at all. NaN fails every comparison, so it is not."""
        with np.errstate(over="ignore", invalid="ignore"):
            if self.form in ("vector", "quaternion"):
                squared = np.einsum("...i,...i->...", poses, poses)
                least, most = (0.8, 1.2) if self.form == "quaternion" else (1e-12, 1e12)
                return np.asarray((squared > least) & (squared < most))
            across, upward = poses[..., 0], poses[..., 1]
            if self.form == "uv":
                reach = 0.5 + _ROUNDING_DEG / 180
                return np.asarray((np.abs(across - 0.5) <= reach) & (np.abs(upward - 0.5) <= reach))
            steepest = _MAX_YAW_DEG if self.axes == XYZ_AXES else 90 + _ROUNDING_DEG
            return np.asarray(
                (np.abs(self._euler_deg(across, "yaw")) <= _MAX_YAW_DEG)
                & (np.abs(self._euler_deg(upward, "pitch")) <= steepest)
            )

    def explain(self, pose: Floats) -> str:
        """The cause and the cure, for one pose that is not valid."""
        shown = {name: round(float(v), 4) for name, v in zip(self.fields, pose, strict=True)}
        for name, value in shown.items():
            if not math.isfinite(value):
                return f"{name} is {value}, not a finite number."
        if self.form == "uv":
            name = max(shown, key=lambda name: abs(shown[name] - 0.5))
            return f"{name} {shown[name]} is outside 0..1. Is it in pixels or degrees?"
        if self.form in ("vector", "quaternion"):
            length = math.hypot(*shown.values())
            return f"the {self.form} has length {length:.3g}, not 1. Are these the right columns?"
        yaw, pitch = shown.values()
        if self.valid(np.array([0, pose[1]])):
            return f"yaw {yaw} is more than any head turns. Is this the right column?"
        in_radians = self.angles == "radians"
        fault = f"pitch {pitch} is outside {'-1.571..1.571' if in_radians else '-90..90'}."
        if 270 <= (math.degrees(pitch) if in_radians else pitch) <= 360 + _ROUNDING_DEG:
            return f"{fault} For Unity's eulerAngles, pass {option('axes', 'unity')}."
        if _AXES.get(self.axes or "") == _OPENXR:
            return f"{fault} For three.js's default Euler order, pass {option('axes', XYZ_AXES)}."
        if in_radians:
            return f"{fault} Are the angles in degrees, or swapped?"
        return f"{fault} Are yaw and pitch swapped?"

    @property
    def _basis(self) -> Floats:
        return np.array(_AXES[self.axes or "viewcast"], np.float64)

    def _turned_axis(self, poses: Floats, axis: int) -> Directions:
        return quaternions.rotate(poses, self._basis[axis]) @ self._basis.T

    def _xyz_radians(self, poses: Floats) -> tuple[Floats, Floats]:
        yaw, pitch = (self._euler_deg(poses[..., i], n) for i, n in enumerate(self.fields))
        return np.radians(yaw), np.radians(pitch)

    def _xyz_front(self, poses: Floats) -> Directions:
        """In the XYZ order, pitch tips the horizon first, and yaw then turns along it."""
        yaw, pitch = self._xyz_radians(poses)
        ahead, left = np.cos(yaw), -np.sin(yaw)
        return np.stack([ahead * np.cos(pitch), left, ahead * np.sin(pitch)], axis=-1)

    def _xyz_up(self, poses: Floats, roll_rad: Floats) -> Directions:
        _, pitch = self._xyz_radians(poses)
        unrolled = np.stack([-np.sin(pitch), np.zeros_like(pitch), np.cos(pitch)], axis=-1)
        right = np.cross(self._xyz_front(poses), unrolled)
        up: Directions = (
            np.cos(roll_rad)[..., None] * unrolled + np.sin(roll_rad)[..., None] * right
        )
        return up

    def _sign(self, name: str) -> int:
        return -1 if name in self.flip else 1

    def _euler_deg(self, angles: Floats, name: str) -> Floats:
        degrees: Floats = np.degrees(angles) if self.angles == "radians" else angles
        if self.axes == "unity":
            degrees = wrap_deg(degrees)
        return -degrees if name in _REVERSED.get(self.axes or "", ()) else degrees
