import gzip
import json
import tracemalloc
from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from made_logs import error_deg, make_log, steps, two_viewers
from polars.testing import assert_frame_equal

from viewcast import ViewcastError, read_traces
from viewcast.logs import gathering
from viewcast.logs.table_files import read_table
from viewcast.logs.writing import write_table, write_traces

LOG = two_viewers()
CSV = LOG.write_csv()
HEADER, BODY = CSV.split("\n", 1)
SAMPLES = LOG.select("time", "yaw", "pitch").to_dicts()
NESTED = LOG.select("video", "viewer", "time", head=pl.struct("yaw", "pitch"))
SAVED = {
    "bom_crlf.csv": "\ufeff" + CSV.replace("\n", "\r\n"),
    "cr.csv": CSV.replace("\n", "\r"),
    "european.csv": CSV.replace(",", ";").replace(".", ","),
    "tabs.tsv": CSV.replace(",", "\t"),
    "spaces.txt": CSV.replace(",", " "),
    "padded.csv": CSV.replace(",", " , "),
    "titled.csv": f'Export of video, "May\nsep=,\n\n{CSV}',
    "blanks.csv": CSV.replace("\n", "\n\n,,,,\n  \n", 3),
    "trailing.csv": CSV.replace("\n", ",\n"),
    "joined.csv": LOG[:121].write_csv() + LOG[121:].write_csv(),
    "synonyms.csv": f"ClipName, USER ID ,PlaybackTime (s),Longitude [°],head.lat\n{BODY}",
    "[1] zipped.csv.gz": gzip.compress(CSV.encode()),
    "rows.json": LOG.write_json(),
    "lines.json": LOG.write_ndjson(),
    "bom.jsonl": "\ufeff" + LOG.write_ndjson(),
    "nested.jsonl": NESTED.write_ndjson(),
    "requests.json": json.dumps(
        [
            {"video": "001", "viewer": "a", "samples": SAMPLES[:121]},
            {"video": "001", "viewer": "b", "samples": SAMPLES[121:]},
        ]
    ),
}


def assert_as_clean(source, **options):
    assert_frame_equal(read_traces(source, **options).frame, read_traces(LOG).frame, abs_tol=1e-5)


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_reads_as_a_clean_one(tmp_path, name):
    assert_as_clean(save(tmp_path / name, SAVED[name]))


def test_data_frames():
    frame = pd.DataFrame(LOG.to_dict(as_series=False))
    assert_as_clean(frame.set_index(["video", "viewer"]))
    assert_as_clean(frame.astype({"viewer": "category", "yaw": "Float64"}))
    assert_as_clean(frame.assign(time=pd.to_timedelta(frame["time"], "s")))
    assert_as_clean(LOG.lazy())
    assert read_traces(frame.assign(viewer=7.0)[:121]).viewers == ["7"]


def changed(**columns):
    return LOG.with_columns(**columns)


TIME, YAW, PITCH = pl.col("time"), pl.col("yaw"), pl.col("pitch")
RADIANS = changed(yaw=YAW.radians(), pitch=PITCH.radians())
Y_UP = changed(
    x=PITCH.radians().cos() * YAW.radians().sin(),
    y=PITCH.radians().sin(),
    z=PITCH.radians().cos() * YAW.radians().cos(),
).drop("yaw", "pitch")
STARTED = pl.lit(datetime(2024, 5, 1, 12)) + pl.duration(microseconds=(TIME * 1e6).round())


@pytest.mark.parametrize(
    ("log", "named", "options"),
    [
        (RADIANS, "angles='radians'", {"angles": "radians"}),
        (changed(time=TIME * 1e3), "time_unit='ms'", {"time_unit": "ms"}),
        (changed(time=TIME * 1e9), "time_unit=", {"time_unit": "ns"}),
        (changed(time=TIME + 1.7e9), "zero_time=True", {"zero_time": True}),
        (changed(time=TIME * 1e3 + 1.7e12), "epoch", {"zero_time": True, "time_unit": "ms"}),
        (changed(time=STARTED.dt.to_string("iso")), "zero_time=True", {"zero_time": True}),
        (Y_UP, "Is y up", {"axes": "unity"}),
        (
            Y_UP.with_columns(pl.col("x", "y", "z") * 9),
            "position",
            {"axes": "unity", "form": "vector"},
        ),
        (LOG.rename({"time": "when"}), "columns={'time'", {"columns": {"time": "When"}}),
        (
            changed(time=TIME * 30).rename({"time": "frame"}),
            "no time column",
            {"columns": {"time": "frame"}, "time_unit": "30fps"},
        ),
    ],
)
def test_an_ambiguous_log_names_the_option_that_settles_it(log, named, options):
    with pytest.raises(ViewcastError, match=named):
        read_traces(log)
    assert_as_clean(log, **options)


def test_a_kilohertz_log_in_milliseconds_is_not_taken_for_one_hertz():
    log = make_log(np.arange(10_000) / 1000).with_columns(time=pl.int_range(10_000))
    with pytest.raises(ViewcastError, match="time_unit='ms'"):
        read_traces(log)
    assert error_deg(read_traces(log, time_unit="ms").frame) < 0.01


def test_units_in_headers_and_clock_times_need_no_option():
    assert_as_clean(RADIANS.rename({"yaw": "yaw_rad", "pitch": "Pitch (radians)"}))
    assert_as_clean(changed(time=TIME * 1e3).rename({"time": "timeMs"}))
    late = read_traces(changed(time=pl.format("01:00:{}", TIME.round(6)))).frame
    assert steps(late)[:2] == [18000, 18001]


@pytest.mark.parametrize("clock", [STARTED.dt.to_string("%FT%T%.fZ"), pl.lit("at 12:00"), TIME])
def test_a_wall_clock_beside_media_time_changes_nothing(tmp_path, clock):
    text = changed(timestamp=clock).write_csv().replace("\n", "\n\n", 1)
    assert_as_clean(save(tmp_path / "views.csv", text))


def test_a_quaternion_needs_its_axes():
    log = pl.DataFrame({"t": [0.0, 0.2], "x": 0.0, "y": 0.5**0.5, "z": 0.0, "w": 0.5**0.5})
    with pytest.raises(ViewcastError, match="axes='openxr'"):
        read_traces(log)
    assert read_traces(log, axes="unity").frame["u"].to_list() == pytest.approx([0.75, 0.75])


def test_flips_and_offsets():
    assert_as_clean(changed(yaw=30 - YAW, pitch=-PITCH), flip=["yaw", "pitch"], yaw_offset=30)
    turned = changed(Start=pl.when(viewer="a").then(40).otherwise(-70))
    assert_as_clean(turned.with_columns(YAW - pl.col("Start")), yaw_offset="Start")


def test_a_file_without_a_header(tmp_path):
    roles = {role: f"column_{index + 1}" for index, role in enumerate(LOG.columns)}
    assert_as_clean(save(tmp_path / "bare.csv", BODY), columns=roles)


def test_ids_from_file_names(tmp_path, caplog):
    for (viewer,), rows in LOG.group_by("viewer"):
        text = rows.drop("video", "viewer").write_csv()
        save(tmp_path / "by_video" / "001" / f"{viewer}.csv", text)
        save(tmp_path / "flat" / f"user_{viewer}-001.csv", text)
    save(tmp_path / "by_video" / "README.txt", "About these logs")
    assert_as_clean(tmp_path / "by_video")
    assert "the viewer ids are 'a', 'b'" in caplog.text
    assert_as_clean(f"{tmp_path}/flat/*.csv", ids="user_{viewer}-{video}")
    with pytest.raises(ViewcastError, match="does not fit ids="):
        read_traces(tmp_path / "flat", ids="p{viewer}_{video}")


def test_a_log_rotated_into_files_is_one_log(tmp_path):
    for number, rows in enumerate(LOG.iter_slices(20)):
        save(tmp_path / f"part{number}.csv", rows.write_csv())
    assert_as_clean(tmp_path)
    save(tmp_path / "part20.csv", "video,viewer,time,u,v\n001,c,0,0.5,0.5\n")
    with pytest.raises(ViewcastError, match="differ in their units or their form"):
        read_traces(tmp_path)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("001,a,2,10,131", "pitch 131.0 is outside -90..90. Are yaw and pitch swapped?"),
        ("001,a,2,NaN,3", "yaw is 'NaN', not a finite number"),
        ("001,a,2,10", "pitch is blank"),
        ("001, ,2,10,3", "viewer is blank"),
        ("001,a,soon,10,3", "time is 'soon'"),
        ("001,a,1e12,10,3", "time 1e+12 s is outside 0..48 hours"),
        ("001,a,-50,10,3", "time -50 s is outside"),
        ("001,a,2,0,10,5,3,5", "it has more cells than the header"),
    ],
)
def test_a_bad_row_is_refused_by_its_line_or_dropped_on_request(tmp_path, caplog, row, cause):
    lines = ["A title", HEADER, "", *BODY.splitlines()]
    path = save(tmp_path / "views.csv", "\n".join([*lines[:40], row, *lines[40:]]))
    with pytest.raises(ViewcastError) as refused:
        read_traces(path)
    assert str(refused.value).startswith(f"{path}, line 41: {cause}")
    assert_as_clean(path, drop_invalid=True)
    assert f"dropped 1 row: blank ({path}, line 3)" in caplog.text
    assert f"({path}, line 41)" in caplog.text


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "", "is empty"),
        ("a.csv", HEADER, "has no rows"),
        ("a.csv", f"{HEADER}\n,,,,\n", "no usable rows"),
        ("a.csv", CSV.encode("utf-16"), "not UTF-8"),
        ("a.csv", CSV.encode() * 9 + b"001,Zo\xeb,9,9,9\n", "not UTF-8"),
        ("a.csv", "time,yaw,Yaw,pitch\n0,50,60,9\n", "two columns named 'yaw'"),
        ("a.csv", "time,x,y\n0,1,2\n", "lacks a direction"),
        ("a.tsv", "time\tyaw\tpitch\n0.5\t50.5\t9\n1,000\t51\t9\n", "time is '1,000'"),
        ("a.json", "[]", "has no rows"),
        ("a.jsonl", '{"time": 0}\n{"time": NaN}\n', "line 2: NaN is not JSON"),
        ("a.json", '[{"time": 0},\n{"time": 1},]', "line 2 is not JSON"),
        ("a.parquet", "PAR1 and no more", "cannot be read"),
        ("a.xlsx", "PK", "as CSV"),
    ],
    ids=range(13),
)
def test_a_bad_file_gets_one_line(tmp_path, name, content, cause):
    with pytest.raises(ViewcastError, match=cause) as refused:
        read_traces(save(tmp_path / name, content))
    assert str(refused.value).startswith(str(tmp_path / name))
    assert "\n" not in str(refused.value)


def test_far_apart_times_allocate_nothing_between_them():
    log = make_log([*np.arange(60) / 30, 170_000, 170_000.1])
    tracemalloc.start()
    frame = read_traces(log).frame
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert steps(frame) == [*range(10), 850_000]
    assert error_deg(frame) < 0.01
    assert peak < 2_000_000


def test_the_row_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(gathering, "MAX_ROWS", 100)
    LOG.write_parquet(tmp_path / "a.parquet")
    for path in (tmp_path / "a.parquet", save(tmp_path / "a.csv", CSV)):
        with pytest.raises(ViewcastError, match="over 100 rows"):
            read_traces(path)


@pytest.mark.parametrize("suffix", ["csv", "tsv", "json", "jsonl", "parquet"])
def test_ids_and_values_survive_writing(tmp_path, suffix):
    ids = ["001", "1e5", "=SUM(A1)", "'=x", "-3", "@a", 'say "hi", 2;\t3', "NA", "null", "é\n$1"]
    traces = read_traces(pl.concat([make_log(viewer=viewer) for viewer in [*ids, "001"]]))
    path = tmp_path / f"table.{suffix}"
    write_traces(traces, path)
    assert traces.viewers == sorted(ids)
    assert_frame_equal(read_traces(path).frame, traces.frame, check_exact=True)
    assert read_table(path, ["viewer", "time"]).equals(traces.frame.select("viewer", "time"))
    if suffix == "csv":
        cells = pd.read_csv(path, dtype=str, keep_default_na=False)["viewer"]
        assert not cells.str.startswith(tuple("=+-@")).any()


def test_plain_tables_are_checked(tmp_path):
    path = save(tmp_path / "f.csv", "Video;Time\n001;0,5\n\n002;x\n")
    with pytest.raises(ViewcastError, match="line 4: time is not a finite number"):
        read_table(path, ["video", "time"])
    with pytest.raises(ViewcastError, match="no column 'yaw'"):
        read_table(path, ["video", "yaw"])
    with pytest.raises(ViewcastError, match="end the name in"):
        write_table(LOG, tmp_path / "f.xlsx")


@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize("role", ["video", "viewer"])
def test_an_id_under_an_unknown_header_is_not_merged_as_replays(role, interleaved):
    parts = [LOG.with_columns(pl.lit(name).alias(role)) for name in ("first", "second")]
    parts[1] = parts[1].with_columns(-pl.col("pitch"))
    kept = pl.col("viewer") == LOG["viewer"][0] if role == "video" else pl.lit(True)
    log = pl.concat(part.filter(kept).unique("time", maintain_order=True) for part in parts)
    log = log.rename({role: "Film"}).with_row_index("event").with_columns(app=pl.lit("player"))
    with pytest.raises(ViewcastError, match=f"'{role}': 'film'"):
        read_traces(log.sort("time") if interleaved else log)
    assert read_traces(log, columns={role: "Film"}).frame[role].n_unique() == 2
    assert read_traces(log.drop("Film")).frame["viewing"].n_unique() == 2


def test_a_viewers_place_on_earth_is_not_taken_for_their_view():
    log, place = make_log(np.arange(200) / 5), {"latitude": 40.7, "longitude": -74.0}
    for yaw, pitch in (("head_yaw", "head_pitch"), ("heading", "pitch"), ("azimuth", "elevation")):
        beside = log.rename({"yaw": yaw, "pitch": pitch}).with_columns(**place)
        assert_frame_equal(read_traces(beside).frame, read_traces(log).frame)
    dragged = log.with_columns(lon=10 + 60 * (pl.col("time") > 30), lat=0).drop("yaw", "pitch")
    assert len(read_traces(dragged)) == 200
    turned = log.select("video", "viewer", "time", qx=0.0, qy=0.6, qz=0.0, qw=0.8, **place)
    with pytest.raises(ViewcastError, match="where viewers are"):
        read_traces(turned, axes="webxr")
    assert error_deg(read_traces(log.rename({"yaw": "lon", "pitch": "lat"})).frame) < 0.01


def test_clocks_of_the_day_and_in_days_are_refused():
    of_day = LOG.with_columns(time=pl.format("14:10:{}", pl.col("time").round(6)))
    with pytest.raises(ViewcastError, match="time of day"):
        read_traces(of_day)
    assert error_deg(read_traces(of_day, zero_time=True).frame.filter(viewer="a")) < 0.01
    assert read_traces(of_day, time_unit="s").frame["time"].min() == 51_000
    with pytest.raises(ViewcastError, match="in days"):
        read_traces(LOG.with_columns(pl.col("time") / 86_400))


def test_points_beside_decimal_commas_mark_thousands(tmp_path):
    log = make_log(np.arange(121) / 25)
    lines = [f"{1000 * t:,.0f};{yaw:.2f};{pitch:.2f}" for _, _, t, yaw, pitch in log.rows()]
    text = "\n".join(["time_ms;yaw;pitch", *lines]).translate(str.maketrans(",.", ".,"))
    (path := tmp_path / "views.csv").write_text(text)
    frame = read_traces(path).frame
    assert frame["time"].max() == 4.8
    assert error_deg(frame) < 0.02


@pytest.mark.parametrize("mark", ".,")
def test_whole_numbers_with_marked_thousands_are_read_beside_a_version(tmp_path, mark):
    times = [f"{ms:,}".replace(",", mark) for ms in range(0, 5000, 200)]
    lines = [f"{time};{10 + n};20;2.1" for n, time in enumerate(times)]
    (path := tmp_path / "views.csv").write_text("\n".join(["time_ms;yaw;pitch;app", *lines]))
    assert steps(read_traces(path).frame) == list(range(25))


def test_a_log_that_is_given_twice_counts_once(tmp_path, caplog):
    (tmp_path / "views.csv").write_text(CSV)
    (tmp_path / "views.csv.gz").write_bytes(gzip.compress(CSV.encode()))
    assert_frame_equal(read_traces(tmp_path).frame, read_traces(LOG).frame)
    assert "count once: 2" in caplog.text
    still = make_log().with_columns(yaw=30.0, pitch=10.0)
    assert read_traces(pl.concat([still, still])).frame["viewing"].n_unique() == 2


def test_an_id_that_is_typed_in_two_ways(caplog):
    first = pl.int_range(pl.len()) == 0
    accents = changed(video=pl.when(first).then(pl.lit("cafe\u0301")).otherwise(pl.lit("café")))
    assert read_traces(accents, videos="cafe\u0301").frame["video"].to_list() == ["café"] * 42
    read_traces(changed(video=pl.when(first).then(pl.lit("Hall.")).otherwise(pl.lit("hall"))))
    assert "'Hall.' and 'hall' are read as two videos" in caplog.text
