"""How a player writes poses, and their conversion to unit vectors and seconds."""

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from viewcast.errors import ViewcastError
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

UNITS_PER_S = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}

_OPENXR = ((0, 0, -1), (-1, 0, 0), (0, 1, 0))
# Front, left and up, in each system's own coordinates.
_AXES = {
    "viewcast": ((1, 0, 0), (0, 1, 0), (0, 0, 1)),
    "openxr": _OPENXR,
    "webxr": _OPENXR,
    "unity": ((0, 0, 1), (-1, 0, 0), (0, 1, 0)),
}
# Euler angles that grow the other way from ours: OpenXR's to the left, Unity's pitch downward.
_REVERSED = {"openxr": ("yaw", "roll"), "webxr": ("yaw", "roll"), "unity": ("pitch", "roll")}
_ROUNDING_DEG = 0.05
_MAX_YAW_DEG = 1e6


def how_to_pass(option: str) -> str:
    """Only some commands take a log's options, so a cure names one of them."""
    return f"Pass {option} (an option of `viewcast import`)."


def check_choice(option: str, value: str | None, choices: Collection[str]) -> None:
    if value is not None and value not in choices:
        raise ViewcastError(f"{option} {value!r} is unknown. Choose from: {', '.join(choices)}.")


@dataclass(frozen=True)
class Convention:
    """The meaning of a pose's numbers. What is left at None is read as viewcast's own form:
    yaw and pitch, in degrees, at times in seconds. Quaternions have no default `axes`.

    `flip` names any of yaw, pitch and roll, and applies before `yaw_offset_deg` is added.
    `time_unit` is s, ms, us, ns, or a frame rate such as `30fps`.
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
        check_choice("--form", self.form, FORMS)
        check_choice("--angles", self.angles, ("degrees", "radians"))
        check_choice("--axes", self.axes, _AXES)
        for axis in flips:
            check_choice("--flip", axis, ("yaw", "pitch", "roll"))
        if not math.isfinite(self.yaw_offset_deg):
            raise ViewcastError(f"--yaw-offset {self.yaw_offset_deg} is not a number of degrees.")
        if not re.fullmatch(r"[1-9]\d{0,3}(\.\d+)?fps", self.time_unit or ""):
            check_choice("--time-unit", self.time_unit, [*UNITS_PER_S, "30fps"])
        if self.form == "quaternion" and self.axes is None:
            raise ViewcastError(
                "a quaternion does not say which way is front or up. "
                + how_to_pass("--axes openxr, --axes webxr or --axes unity")
            )

    @property
    def fields(self) -> tuple[str, ...]:
        """The names of a pose's numbers, in the order that `directions` takes them."""
        return FORMS[self.form or "yaw-pitch"]

    def seconds(self, times: ArrayLike) -> Floats:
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
        else:
            yaw, pitch = (self._euler_deg(values[..., i], n) for i, n in enumerate(self.fields))
            directions = from_yaw_pitch(yaw, pitch)
        if self.flip:
            directions = directions * np.array([1, self._sign("yaw"), self._sign("pitch")])
        return turn(directions, self.yaw_offset_deg) if self.yaw_offset_deg else directions

    def roll_deg(self, rolls: ArrayLike) -> Floats:
        """Logged rolls as degrees towards the right shoulder."""
        return wrap_deg(self._euler_deg(np.asarray(rolls, np.float64), "roll") * self._sign("roll"))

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
            return np.asarray(
                (np.abs(self._euler_deg(across, "yaw")) <= _MAX_YAW_DEG)
                & (np.abs(self._euler_deg(upward, "pitch")) <= 90 + _ROUNDING_DEG)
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
        if self.angles == "radians":
            return f"pitch {pitch} is outside -1.571..1.571. Are the angles in degrees, or swapped?"
        if 270 <= pitch <= 360:
            return f"pitch {pitch} is outside -90..90. For Unity's eulerAngles, pass --axes unity."
        return f"pitch {pitch} is outside -90..90. Are yaw and pitch swapped?"

    @property
    def _basis(self) -> Floats:
        return np.array(_AXES[self.axes or "viewcast"], np.float64)

    def _turned_axis(self, poses: Floats, axis: int) -> Directions:
        return quaternions.rotate(poses, self._basis[axis]) @ self._basis.T

    def _sign(self, name: str) -> int:
        return -1 if name in self.flip else 1

    def _euler_deg(self, angles: Floats, name: str) -> Floats:
        degrees: Floats = np.degrees(angles) if self.angles == "radians" else angles
        if self.axes == "unity":
            degrees = wrap_deg(degrees)
        return -degrees if name in _REVERSED.get(self.axes or "", ()) else degrees
