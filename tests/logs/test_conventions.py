import numpy as np
import polars as pl
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from made_logs import degrees_from
from scipy.spatial.transform import Rotation

from viewcast import ViewcastError, read_traces
from viewcast.logs.conventions import Convention
from viewcast.sphere.directions import from_yaw_pitch, to_yaw_pitch
from viewcast.sphere.quaternions import from_intrinsic_zxy

yaws = st.floats(-180, 180) | st.sampled_from([-180.0, 180.0, 179.9999])
pitches = st.floats(-90, 90) | st.sampled_from([-90.0, 90.0, 89.9999])
HALF = np.sqrt(0.5)


def representations(yaw, pitch, roll):
    """Each convention with its numbers for one pose, by SciPy or by the definition."""
    openxr = Rotation.from_euler("YXZ", [-yaw, pitch, -roll], degrees=True)
    unity = Rotation.from_euler("zxy", [-roll, -pitch, yaw], degrees=True)
    own = Rotation.from_euler("ZYX", [-yaw, -pitch, roll], degrees=True)
    return [
        (Convention("yaw-pitch", "degrees"), [yaw, pitch]),
        (Convention("yaw-pitch", "radians"), np.radians([yaw, pitch])),
        (Convention("yaw-pitch", "degrees", "unity"), [yaw % 360, -pitch % 360]),
        (Convention("yaw-pitch", "degrees", "webxr"), [-yaw, pitch]),
        (Convention("yaw-pitch", "degrees", None, ["yaw", "pitch"], 90), [90 - yaw, -pitch]),
        (Convention("uv"), [0.5 + yaw / 360, 0.5 - pitch / 180]),
        (Convention("vector", axes="viewcast"), 3 * own.apply([1, 0, 0])),
        (Convention("vector", axes="openxr"), openxr.apply([0, 0, -1])),
        (Convention("vector", axes="unity"), unity.apply([0, 0, 1])),
        (Convention("quaternion", axes="viewcast"), own.as_quat()),
        (Convention("quaternion", axes="openxr"), openxr.as_quat()),
        (Convention("quaternion", axes="webxr"), -openxr.as_quat()),
        (Convention("quaternion", axes="unity"), unity.as_quat()),
    ]


@given(yaws, pitches, st.floats(-179, 179))
def test_every_representation_gives_the_same_direction_and_roll(yaw, pitch, roll):
    for convention, pose in representations(yaw, pitch, roll):
        assert convention.directions(pose) == pytest.approx(from_yaw_pitch(yaw, pitch), abs=1e-9)
        if convention.form == "quaternion" and abs(pitch) < 89:
            assert convention.quaternion_roll_deg(pose) == pytest.approx(roll, abs=1e-6)


@given(yaws, pitches, st.integers(0, 12))
@example(180.0, 90.0, 10)
@example(-180.0, -90.0, 5)
def test_every_representation_round_trips_through_a_log(yaw, pitch, which):
    convention, pose = representations(yaw, pitch, 10)[which]
    columns = dict(zip(convention.fields, map(float, pose), strict=True))
    options = {key: getattr(convention, key) for key in ("form", "angles", "axes", "flip")}
    log = pl.DataFrame({"video": "v", "viewer": "a", "time": [0.0, 0.15, 0.3], **columns})
    frame = read_traces(log, yaw_offset=convention.yaw_offset_deg, **options).frame
    assert frame.height == 2
    assert degrees_from(frame, yaw, pitch).max() < 1e-3
    assert frame["u"].is_between(0, 1, closed="left").all()


@pytest.mark.parametrize(
    ("axes", "quaternion", "expected"),
    [
        # Right-handed, y up, -z forward: a positive turn about y is to the left, about x upward.
        ("openxr", [0, HALF, 0, HALF], (-90, 0)),
        ("openxr", [0.258819, 0, 0, 0.965926], (0, 30)),
        # Left-handed, y up, z forward: to the right, and downward.
        ("unity", [0, HALF, 0, HALF], (90, 0)),
        ("unity", [0.258819, 0, 0, 0.965926], (0, -30)),
    ],
)
def test_named_axes_follow_their_specifications(axes, quaternion, expected):
    direction = Convention("quaternion", axes=axes).directions(quaternion)
    assert to_yaw_pitch(direction) == pytest.approx(expected, abs=1e-3)


def test_euler_angles_match_scipy():
    angles = np.random.default_rng(0).uniform(-180, 180, (50, 3))
    expected = Rotation.from_euler("ZXY", angles, degrees=True)
    assert Rotation.from_quat(from_intrinsic_zxy(angles)).approx_equal(expected).all()


@pytest.mark.parametrize(
    ("options", "pose", "cause"),
    [
        ({}, [10, 131], "pitch 131.0 is outside -90..90. Are yaw and pitch swapped?"),
        ({}, [np.nan, 0], "yaw is nan"),
        ({}, [1e30, 0], "more than any head turns"),
        ({}, [10, 350], "axes='unity'"),
        ({}, [1, 2, 3], "yaw, pitch"),
        ({"angles": "radians"}, [10, 40], "in degrees"),
        ({"form": "uv"}, [0.5, 960], "pixels"),
        ({"form": "vector"}, [0, 0, 0], "length 0"),
        ({"form": "quaternion", "axes": "unity"}, [0, 0, 0, 0], "length 0"),
        ({"form": "quaternion"}, [0, 0, 0, 1], "axes='openxr'"),
        ({"flip": ["sideways"]}, [0, 0], "yaw, pitch, roll"),
        ({"time_unit": "0fps"}, [0, 0], "time_unit"),
        ({"yaw_offset_deg": np.inf}, [0, 0], "yaw_offset"),
    ],
)
def test_impossible_poses_and_conventions_are_refused(options, pose, cause):
    with pytest.raises(ViewcastError) as refused:
        Convention(**options).directions(pose)
    assert cause in str(refused.value)
