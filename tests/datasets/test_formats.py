import shutil
import zipfile

import numpy as np
import polars as pl
import pytest
from made_logs import error_deg, make_log, path_deg
from polars.testing import assert_frame_equal
from scipy.io import savemat

from viewcast import ViewcastError, read_traces
from viewcast.datasets.layouts.xu_cvpr import FRAME_SECONDS
from viewcast.sphere.directions import from_uv, great_circle_rad


@pytest.mark.parametrize(
    ("folder", "dataset", "direction", "extras"),
    [
        ("david", "david", "head", []),
        ("rondon", "david", "head", []),
        ("wu", "wu", "head", ["roll"]),
        ("netllm/Wu2017", "wu", "head", ["roll"]),
        ("netllm/Jin2022", "jin", "head", ["roll"]),
        ("nasrabadi", "nasrabadi", "head", ["roll"]),
        ("xu_cvpr", "xu_cvpr", "head", ["gaze_u", "gaze_v"]),
        ("xu_cvpr", "xu_cvpr", "gaze", ["gaze_u", "gaze_v"]),
    ],
)
def test_raw_samples_match_the_reference_tables(real_data, folder, dataset, direction, extras):
    ours = read_traces(real_data / "raw" / folder, direction=direction).frame
    known = pl.read_parquet(real_data / "traces" / f"{dataset}.parquet")
    if direction == "gaze":
        known = known.with_columns(u="gaze_u", v="gaze_v")
    known = known.join(ours, on=["video", "viewer"], how="semi")
    both = ours.join(known, on=["video", "viewer", "time"])
    errors = great_circle_rad(
        from_uv(both["u"], both["v"]), from_uv(both["u_right"], both["v_right"])
    )
    assert np.degrees(np.median(errors)) < 0.1
    assert ours.height == both.height >= known.height - 1
    assert ours.columns[6:] == extras
    assert (ours["viewing"] == 0).all()


def test_two_copies_of_wu_agree_on_roll(real_data):
    raw, copy = (read_traces(real_data / "raw" / name).frame for name in ("wu", "netllm/Wu2017"))
    both = raw.join(copy, on=["video", "viewer", "time"])
    assert (both["roll"] - both["roll_right"]).abs().median() < 0.05 < both["roll"].std()


@pytest.mark.parametrize("dataset", ["david", "xu_cvpr"])
def test_tables_on_the_grid_pass_through_unchanged(real_data, dataset, caplog):
    path = real_data / "traces" / f"{dataset}.parquet"
    known = pl.read_parquet(path).sort("video", "viewer", "time")
    assert_frame_equal(read_traces(path).frame.drop("viewing"), known, check_exact=True)
    assert not caplog.text


def test_xu_cvpr_reads_from_zips_and_knows_its_frame_rates(real_data, tmp_path):
    raw = real_data / "raw" / "xu_cvpr"
    for viewer in (raw / "Gaze_txt_files").iterdir():
        shutil.make_archive(tmp_path / viewer.name, "zip", viewer.parent, viewer.name)
    assert_frame_equal(read_traces(tmp_path).frame, read_traces(raw).frame, abs_tol=1e-3)
    stated = pl.read_csv(raw / "frame_duration.csv", schema_overrides={"video": pl.String})
    assert pytest.approx(dict(stated.rows()), rel=3e-5) == FRAME_SECONDS


def test_a_cut_zip_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "p001.zip", "w") as archive:
        archive.writestr("001._2017_ori_0.txt", "frame,1,forward,0.5,0.5,eye,0.5,0.5\n")
    (tmp_path / "p001.zip").write_bytes((tmp_path / "p001.zip").read_bytes()[:50])
    with pytest.raises(ViewcastError, match="Is it whole"):
        read_traces(tmp_path)


def test_xu_pami_from_a_generated_file(tmp_path):
    yaw, pitch = path_deg(np.arange(200) / 50)
    savemat(tmp_path / "FULLdata_per_video_frame.mat", {"Dubai": np.c_[pitch, -yaw, pitch, -yaw]})
    with pytest.raises(ViewcastError, match="frame rate of video 'Dubai' is unknown"):
        read_traces(tmp_path)
    traces = read_traces(tmp_path, time_unit="25fps")
    assert (traces.videos, traces.viewers, len(traces)) == (["Dubai"], ["0", "1"], 40)
    assert error_deg(traces.frame) < 0.01
    (tmp_path / "frame_duration.csv").write_text("video,seconds_per_frame\nDubai,0.04\n")
    assert_frame_equal(read_traces(tmp_path).frame, traces.frame)


def test_a_name_alone_does_not_make_a_log_a_dataset(tmp_path):
    for name in ("video_1.csv", "ABC123_01.csv", "cows_fixations.csv"):
        make_log(viewer=name).write_csv(tmp_path / name)
    assert error_deg(read_traces(tmp_path).frame) < 0.01
    with pytest.raises(ViewcastError, match="no file named as the xu_cvpr layout"):
        read_traces(tmp_path, format="xu_cvpr")


def test_mixed_layouts_and_options_that_cannot_apply_are_refused(real_data):
    with pytest.raises(ViewcastError, match="several layouts"):
        read_traces(real_data / "raw")
    with pytest.raises(ViewcastError, match="format='log'"):
        read_traces(real_data / "raw" / "wu", axes="openxr")
    as_log = read_traces(real_data / "raw" / "wu", format="log", axes="unity", yaw_offset=90)
    assert as_log.viewers == ["video_0"]
