"""Stop where a log's numbers would be as plausible under another convention.

Each stop names the option that settles it. These tests read the numbers as they were logged;
`motion_check` then tests the result.
"""

from dataclasses import replace

import numpy as np
import polars as pl

from viewcast.errors import ViewcastError, option
from viewcast.logs.columns import fields_like_a_place
from viewcast.logs.conventions import (
    UNITS_PER_S,
    XYZ_AXES,
    ambiguous,
    one_of,
    unit_of_date,
)
from viewcast.logs.gathering import Log
from viewcast.logs.options import LogOptions
from viewcast.logs.resampling import MAX_INTERVAL_S
from viewcast.sphere.directions import Floats, Ints, normalize
from viewcast.traces.clock import MAX_MEDIA_TIME_S, STEP_S
from viewcast.traces.table import KEYS

_SAMPLE_ROWS = 100_000
_POSTURE_ROWS = 2_000
_ROWS_TO_JUDGE_PITCH = 100
_ROWS_TO_JUDGE_POSTURE = 20
_TURN = 2 * np.pi
_RADIAN_SLACK = 0.01
_MOST_TURNS = 5
"""A yaw that is not wrapped may count this many whole turns, and still pass for radians."""
_UPRIGHT, _TOPPLED = 0.9, 0.8
"""The mean height of the top of the head, where 1 is straight up."""
_ROCKING = 0.1
"""Its deviation. Someone may lie down to watch, but does not roll over at every turn."""
_PLAIN_LEAN = np.sin(np.radians(2))
_MUCH_STRAIGHTER = 0.7
_LONG_VIEWING_S = 2 * 3600
_SHORTEST_INTERVAL_S = 5e-5
_ABOUT_A_SECOND = 0.8
_LATEST_USUAL_S = 4 * 3600
_STEPS_TO_JUDGE_PLACE = 10
_STANDING_SHARE = 1e-4
"""Of the frame: 0.04°, or some kilometres."""


def check_units(log: Log, options: LogOptions) -> None:
    """Stop if the unit of the angles or of the clock, or the axes, are in doubt."""
    for poses, meaning in ((log.poses, log.convention), (log.gaze, log.gaze_convention)):
        if poses is not None and meaning and meaning.form == "yaw-pitch" and not meaning.angles:
            _check_not_radians(log, _sample(poses))
    if log.convention.form == "vector":
        _check_vectors(log, _valid_sample(log, _SAMPLE_ROWS), options)
    elif log.convention.form == "quaternion":
        _check_upright(log, _valid_sample(log, _POSTURE_ROWS))
    elif log.convention.form == "yaw-pitch" and "roll" in log.extras:
        _check_euler_order(log)
    times = _sample(log.times)
    if len(times := times[np.isfinite(times)]):
        _check_clock(log, times, options)


def _sample(values: Floats, rows: int = _SAMPLE_ROWS) -> Floats:
    return values[:: max(1, len(values) // rows)]


def _valid_sample(log: Log, rows: int) -> Floats:
    poses = _sample(log.poses, rows)
    return poses[log.convention.valid(poses)]


def _check_not_radians(log: Log, poses: Floats) -> None:
    sizes = np.abs(poses)
    sizes = sizes[np.isfinite(sizes).all(axis=-1)]
    if not sizes.any():
        return
    # Unity writes a pitch just above the horizon as nearly a whole turn.
    wrapped = (sizes[:, 1] > 0.75 * _TURN) & (sizes[:, 1] < _TURN + _RADIAN_SLACK)
    if is_unitys := bool(wrapped.any() and np.ptp(sizes[:, 1]) and np.nanmin(poses[:, 1]) >= 0):
        sizes[wrapped, 1] = np.abs(_TURN - sizes[wrapped, 1])
    # A stray row must not settle it.
    yaw, pitch = np.quantile(sizes, 0.99, axis=0, method="higher")
    within_a_turn = yaw < _TURN + _RADIAN_SLACK and pitch < _TURN / 2 + _RADIAN_SLACK
    level = 0 < pitch < _TURN / 4 + _RADIAN_SLACK and len(sizes) >= _ROWS_TO_JUDGE_PITCH
    if within_a_turn or (level and yaw < _MOST_TURNS * _TURN):
        axes = f" with {option('axes', 'unity')}" if is_unitys and not log.convention.axes else ""
        raise ambiguous(
            f"{log.name}: yaw and pitch are so small that they could be radians, and their headers "
            "name no unit, as yaw_deg or yaw_rad would.",
            f"{option('angles', 'radians')}{axes}, or {option('angles', 'degrees')}",
        )


def _check_vectors(log: Log, vectors: Floats, options: LogOptions) -> None:
    if not len(vectors):
        return
    length = float(np.median(np.linalg.norm(vectors, axis=-1)))
    if options.convention.form is None and abs(length - 1) > 0.02:
        raise ambiguous(
            f"{log.name}: x, y, z have length {length:.3g}, so they may be a position.",
            f"{option('form', 'vector')} if they are a direction",
        )
    _, across, upward = np.mean(normalize(vectors) ** 2, axis=0)
    if options.convention.axes is None and upward > max(0.25, 2 * across):
        raise ambiguous(
            f"{log.name}: if z is up, these viewers look mostly at the poles. Is y up?",
            one_of("axes", "openxr", "unity", "viewcast"),
        )


def _check_upright(log: Log, quaternions: Floats) -> None:
    """People hold their heads up. With w in the wrong place, or the wrong axis up, they do not."""
    convention = log.convention
    if len(quaternions) < _ROWS_TO_JUDGE_POSTURE:
        return
    heights = convention.uprightness(quaternions)
    if heights.mean() > _TOPPLED or "pitch" in convention.flip:
        return
    cause = f"{log.name}: read in this way, its viewers lie on their sides or stand on their heads."
    other_axes = ("openxr", "unity") if convention.axes == "viewcast" else ("viewcast",)
    otherwise = replace(convention, axes=other_axes[0]).uprightness(quaternions)
    if otherwise.mean() > _UPRIGHT and heights.std() > _ROCKING:
        raise ambiguous(f"{cause} Is another axis up?", one_of("axes", *other_axes))
    if convention.uprightness(np.roll(quaternions, -1, axis=1)).mean() > _UPRIGHT:
        headers = [log.layouts[0].headers[field] for field in convention.fields]
        w_first = dict(zip(("qw", "qx", "qy", "qz"), headers, strict=True))
        raise ambiguous(f"{cause} Does w come first?", option("columns", w_first))


def _check_euler_order(log: Log) -> None:
    """People keep their eyes level. Under the wrong Euler order, they lean as they turn."""
    convention = log.convention
    if convention.axes not in (None, "openxr", "webxr"):
        return
    angles = np.c_[_sample(log.poses, _POSTURE_ROWS), _sample(log.extras["roll"], _POSTURE_ROWS)]
    angles = angles[np.isfinite(angles).all(axis=1)]
    yaw, pitch, roll = (angles if convention.angles == "radians" else np.radians(angles)).T
    # The middle angle of an order stays within a right angle, and in XYZ that is the yaw.
    if len(yaw) < _ROWS_TO_JUDGE_POSTURE or np.abs(yaw).max() > _TURN / 4 + _RADIAN_SLACK:
        return
    # How much higher one ear is than the other, under each order.
    lean_yxz = _rms(np.cos(pitch) * np.sin(roll))
    lean_xyz = _rms(np.cos(pitch) * np.sin(roll) + np.sin(pitch) * np.sin(yaw) * np.cos(roll))
    if lean_yxz > _PLAIN_LEAN and lean_xyz < _MUCH_STRAIGHTER * lean_yxz:
        usual = option("axes", "three-yxz" if convention.axes else "viewcast")
        raise ambiguous(
            f"{log.name}: its viewers lean as they turn, as happens when three.js's default Euler "
            "order, XYZ, is read as yaw and pitch.",
            f"{option('axes', XYZ_AXES)}, or {usual} if yaw does come first",
        )


def _rms(values: Floats) -> float:
    return float(np.sqrt(np.mean(values**2)))


def _check_clock(log: Log, times: Floats, options: LogOptions) -> None:
    convention, middle = log.convention, times[len(times) // 2]
    date_unit = unit_of_date(middle / float(convention.seconds(1)))
    # Only ticks can be told for certain: a machine's uptime can look like a date in other units.
    if date_unit == "ticks" != convention.time_unit:
        raise ambiguous(
            f"{log.name}: its times are dates in the ticks of .NET or Windows, which last 100 ns.",
            f"{option('time_unit', 'ticks')} and {option('zero_time', True)}",
        )
    if options.zero_time:
        return
    from_start = f"{option('zero_time', True)} to count from each viewing's start"
    if np.quantile(times, 0.25) > MAX_MEDIA_TIME_S:
        unit = option("time_unit", date_unit or "ms")
        raise ambiguous(
            f"{log.name}: times such as {middle:.6g} s are not media time. Is the clock in a finer "
            "unit, or since the epoch?",
            f"{unit}{' and' if date_unit else ', or'} {from_start}",
        )
    in_doubt = log.layouts[0].time_is_typed and options.convention.time_unit is None
    if in_doubt and np.median(times) > _LATEST_USUAL_S:
        raise ambiguous(
            f"{log.name}: its times are about {np.median(times) / 3600:.1f} hours into the video. "
            "Are they the time of day?",
            f"{from_start}, or else {option('time_unit', 's')}",
        )


def check_not_places(log: Log, frame: pl.DataFrame, options: LogOptions) -> None:
    """Stop if a longitude or latitude stands still, as a viewer's place on Earth does."""
    layout = log.layouts[0]
    fields = [field for field in fields_like_a_place(layout) if field not in options.columns]
    if options.convention.form or not fields:
        return
    angles = pl.col({"yaw": "u", "pitch": "v"}[field] for field in fields)
    stands = pl.all_horizontal(angles.max() - angles.min() < _STANDING_SHARE)
    viewings = frame.head(_SAMPLE_ROWS).group_by(KEYS).agg(pl.len(), stands=stands)
    judged = viewings.filter(pl.col("len") >= _STEPS_TO_JUDGE_PLACE)["stands"].to_numpy()
    if len(judged) and judged.mean() > 0.9:
        raise ambiguous(
            f"{log.name}: nobody moves in {' and '.join(layout.headers[f] for f in fields)}, so "
            "that may be where viewers are, not where they look.",
            f"{option('form')} with the form of the head's direction, "
            f"or {option('columns', {'yaw': 'HEADER'})}",
        )


def usual_interval_s(log: Log, order: Ints, trace_starts: Ints) -> float:
    """The log's usual interval, from its first rows. Stop if it is too long to be in seconds."""
    rows = order[:_SAMPLE_ROWS]
    lengths = np.diff(trace_starts[trace_starts < len(rows)], append=len(rows))
    trace = np.repeat(np.arange(len(lengths)), lengths)
    times = log.times[rows]
    same_trace, intervals = np.diff(trace) == 0, np.diff(times)
    is_shuffled = same_trace.any() and np.mean(intervals[same_trace] < 0) > 0.25
    if is_shuffled:
        intervals = np.diff(times[np.lexsort((times, trace))])
    intervals = intervals[same_trace & (intervals > 0)]
    usual = float(np.quantile(intervals, 0.5, method="lower")) if len(intervals) else STEP_S
    if usual < _SHORTEST_INTERVAL_S:
        raise ViewcastError(
            f"{log.name}: samples are usually {usual:.2g} s apart, which no tracker reaches. "
            f"Are the times in days, as in a spreadsheet? Give seconds, "
            f"or check {option('time_unit')}."
        )
    # An eye tracker's milliseconds look like a 1 Hz log, but for lasting hours.
    for_hours = usual > _ABOUT_A_SECOND and usual * np.median(lengths) > _LONG_VIEWING_S
    if usual <= MAX_INTERVAL_S + 1e-6 and not (for_hours and log.convention.time_unit is None):
        return usual
    cause = f"{log.name}: samples are usually {usual:.4g} s apart."
    if log.convention.time_unit is None:
        raise ambiguous(
            f"{cause} Is the clock in milliseconds, or in frames?", time_unit_cure("ms")
        )
    raise ViewcastError(
        f"{cause} viewcast needs one at least every {MAX_INTERVAL_S:g} s. "
        f"Check {option('time_unit')}."
    )


def time_unit_cure(likeliest: str) -> str:
    """The option for a clock's unit, with all that it takes."""
    units = ", ".join(UNITS_PER_S)
    return f"{option('time_unit', likeliest)}, or what fits: a frame rate, or one of {units}"
