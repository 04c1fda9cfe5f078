"""Logs that could be read in two ways stop, and the option that is named then gives the truth."""

import json

import numpy as np
import polars as pl
import pytest
from made_logs import degrees_from
from scipy.io import savemat
from scipy.spatial.transform import Rotation

from viewcast import ViewcastError, read_traces
from viewcast.logs.conventions import Convention
from viewcast.traces.motion import MotionFault, motion_fault

TIMES = np.arange(601) / 30
TIME, YAW, PITCH = pl.col("time"), pl.col("yaw"), pl.col("pitch")


def path(times):
    times = np.asarray(times)
    return 70 * np.sin(0.7 * times), 15 + 20 * np.sin(times)


LOG = pl.DataFrame({"time": TIMES, "yaw": path(TIMES)[0], "pitch": path(TIMES)[1]})
HEADS = Rotation.from_euler("YX", np.c_[-LOG["yaw"], LOG["pitch"]], degrees=True)
"""On WebXR's axes."""


def assert_true_path(source, **options):
    frame = read_traces(source, **options).frame
    assert frame["time"].max() == pytest.approx(20, abs=0.21)
    assert degrees_from(frame, *path(frame["time"])).max() < 0.05
    return frame


def assert_stops(source, named, **options):
    with pytest.raises(ViewcastError, match=named):
        read_traces(source, **options)


@pytest.mark.parametrize("rows", [30, 601])
def test_radians_up_to_two_pi(rows):
    log = LOG.with_columns(YAW.radians() % (2 * np.pi), -PITCH.radians() % (2 * np.pi))
    assert_stops(log[:rows], "angles='radians' with axes='unity'")
    assert_stops(log[:rows], "axes='unity'", angles="radians")
    assert_true_path(log, angles="radians", axes="unity")


def test_radians_under_a_stated_unit_are_noted(caplog):
    read_traces(LOG.with_columns(YAW.radians(), PITCH.radians()), angles="degrees")
    assert "as radians read as degrees do" in caplog.text


def test_one_player_in_radians_among_others_in_degrees():
    degrees = [LOG.with_columns(YAW + n, viewer=pl.lit(str(n))) for n in range(5)]
    radians = LOG.with_columns(YAW.radians(), PITCH.radians(), viewer=pl.lit("web"))
    assert_stops(pl.concat([*degrees, radians]), "for 'web'.*radians")


@pytest.mark.parametrize("every", [1, 2])
def test_frame_numbers_are_not_seconds(every):
    log = LOG.with_columns(time=pl.int_range(pl.len())).gather_every(every)
    assert_stops(log, "frame numbers.*time_unit='30fps'")
    assert_true_path(log, time_unit="30fps")
    assert read_traces(read_traces(log, time_unit="s").frame).frame["time"].max() == 600


def test_a_calm_viewers_frame_numbers_are_not_seconds():
    glances = LOG.with_columns(time=pl.int_range(pl.len()), yaw=40 + 4 * TIME.sin() ** 15, pitch=20)
    assert_stops(glances, "frame numbers")


def test_a_true_log_of_one_row_a_second_and_a_slow_pan_are_read():
    assert len(read_traces(LOG.gather_every(30))) == 101
    assert len(read_traces(LOG.with_columns(yaw=3 * TIME, pitch=10))) == 101


def test_viewers_who_share_one_id_are_not_one_head():
    mixed = LOG.gather_every(6).with_columns(YAW + 180 * (pl.int_range(pl.len()) % 2))
    assert_stops(mixed, "as no head does")


@pytest.mark.parametrize("first", [638_500_000_000_000_000, 133_600_000_000_000_000])
def test_ticks_of_dotnet_and_windows(first):
    log = LOG.with_columns(time=first + (TIME * 1e7).round().cast(pl.Int64))
    for unit in (None, "us", "ns"):
        assert_stops(log, "time_unit='ticks'", time_unit=unit, zero_time=True)
    assert_true_path(log, time_unit="ticks", zero_time=True)


def test_a_stopwatchs_ticks_read_as_microseconds_are_noted(caplog):
    log = LOG.with_columns(time=(TIME * 1e7).round()).head(150)
    assert_stops(log, "time_unit")
    read_traces(log, time_unit="us")
    assert "in slow motion" in caplog.text


def euler_log(heads, order):
    angles = dict(zip(order, heads.as_euler(order, degrees=True).T, strict=True))
    return pl.DataFrame(
        {"time": TIMES, "pitch": angles["X"], "yaw": angles["Y"], "roll": angles["Z"]}
    )


def test_three_js_default_euler_order():
    log = euler_log(HEADS, "XYZ")
    for axes in (None, "webxr"):
        assert_stops(log, "axes='three-xyz'", axes=axes)
    assert assert_true_path(log, axes="three-xyz")["roll"].abs().max() < 0.01
    for axes in ("webxr", "three-yxz"):
        assert_true_path(euler_log(HEADS, "YXZ"), axes=axes)


def test_the_xyz_order_agrees_with_scipy_all_round():
    heads = Rotation.random(200, random_state=0)
    pitch, yaw, roll = heads.as_euler("XYZ", degrees=True).T
    poses, quaternions = np.c_[yaw, pitch], heads.as_quat()
    xyz, whole = Convention(axes="three-xyz"), Convention("quaternion", axes="webxr")
    assert xyz.directions(poses) == pytest.approx(whole.directions(quaternions))
    assert xyz.roll_deg(roll, poses) == pytest.approx(whole.quaternion_roll_deg(quaternions))


def save_json(tmp_path, **columns):
    rows = zip(TIMES.tolist(), *(values.tolist() for values in columns.values()), strict=True)
    records = [dict(zip(["time", *columns], row, strict=True)) for row in rows]
    (tmp_path / "views.json").write_text(json.dumps(records))
    return tmp_path / "views.json"


@pytest.mark.parametrize("name", ["quaternion", "orientation", "headRotation"])
def test_a_quaternion_as_an_array(tmp_path, name):
    file = save_json(tmp_path, position=np.ones((601, 3)), **{name: HEADS.as_quat()})
    assert_stops(file, "axes='webxr'.*axes='viewcast'")
    assert_true_path(file, axes="webxr")


def test_an_array_with_w_first_or_of_euler_angles_is_not_misread(tmp_path):
    file = save_json(tmp_path, q=HEADS.as_quat(scalar_first=True))
    assert_stops(file, "Does w come first.*'qw': 'q_0'", axes="webxr")
    assert_true_path(file, axes="webxr", columns={f"q{a}": f"q_{n}" for n, a in enumerate("wxyz")})
    file = save_json(tmp_path, rotation=HEADS.as_euler("XYZ"), forward=HEADS.apply([0, 0, -1]))
    assert_true_path(file, axes="webxr")


def test_a_quaternion_with_z_up():
    heads = Rotation.from_euler("ZY", -np.c_[LOG["yaw"], LOG["pitch"]], degrees=True)
    log = pl.DataFrame(heads.as_quat(), ["x", "y", "z", "w"]).with_columns(time=TIMES)
    assert_stops(log, "axes='viewcast'")
    assert_stops(log, "Is another axis up.*axes='viewcast'", axes="unity")
    assert_true_path(log, axes="viewcast")


def save_across(file, times, *viewers, separator=" "):
    lines = [times, *(np.radians(angles) for yaw, pitch in viewers for angles in (pitch, yaw))]
    file.write_text("".join(separator.join(map(str, line)) + "\n" for line in lines))
    return file


@pytest.mark.parametrize("times", [TIMES, 1.6e12 + 1000 * TIMES])
@pytest.mark.parametrize("separator", [" ", ",", ", ", "\t", ";"])
def test_samples_across_the_line(tmp_path, times, separator):
    save_across(tmp_path / "7.txt", times, path(TIMES), path(TIMES[:301]), separator=separator)
    (tmp_path / "readMe.txt").write_text("1. All at 30 Hz")
    counts = assert_true_path(tmp_path).group_by("video", "viewer", maintain_order=True).len()
    assert counts.rows() == [("7", "1", 101), ("7", "2", 51)]


def test_samples_across_with_a_line_missing_or_swapped(tmp_path):
    file = save_across(tmp_path / "7.txt", TIMES, path(TIMES))
    file.write_text(file.read_text()[:-200])
    assert_stops(file, "line 2: 601 pitches")
    file.write_text(file.read_text().rpartition("\n")[0])
    assert_stops(file, "has 2 lines")
    assert_stops(save_across(file, TIMES, (LOG["pitch"], 2 * LOG["yaw"])), "swapped")


def test_a_matlab_file_is_not_xu_pami_by_its_suffix(tmp_path):
    savemat(tmp_path / "marks.mat", {"marks": np.ones((400, 2))})
    for source in (tmp_path, tmp_path / "marks.mat"):
        assert_stops(source, "format='xu_pami'", time_unit="30fps")
    assert len(read_traces(tmp_path, format="xu_pami", time_unit="25fps")) == 40
    LOG.write_csv(tmp_path / "views.csv")
    assert_true_path(tmp_path)


def test_real_heads_pass_and_their_misreadings_do_not(real_data):
    known = pl.read_parquet(real_data / "traces" / "david.parquet").filter(video="10_Cows")
    assert not any(map(motion_fault, read_traces(known).viewings("10_Cows")))
    radians = known.select("video", "viewer", "time", yaw=pl.col("u") * 2 * np.pi)
    radians = radians.with_columns(pitch=(known["v"] - 0.5) * np.pi % (2 * np.pi))
    assert_stops(radians, "radians")
    misread = read_traces(radians, angles="degrees").viewings("10_Cows")
    assert {motion_fault(viewing) for viewing in misread} == {MotionFault.LIKE_RADIANS}
