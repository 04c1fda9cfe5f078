import io
import json

import numpy as np
import polars as pl
import pytest
from made_logs import error_deg, make_log, two_viewers
from PIL import Image

from viewcast import read_traces
from viewcast.reports.inspection import draw_overlay


@pytest.fixture
def log_file(tmp_path):
    def save(log):
        log.write_csv(tmp_path / "views.csv")
        return tmp_path / "views.csv"

    return save


def test_import_applies_options_and_lists_dropped_rows(cli, tmp_path, log_file):
    log = make_log().with_columns(pl.col("time") * 1000, yaw=-90 - pl.col("yaw"))
    source = log_file(pl.concat([log[:10], log[9:]]).rename({"time": "At"}))
    table, dropped = tmp_path / "out.parquet", tmp_path / "dropped.csv"
    options = ["--column", "time=At", "--time-unit", "ms", "--flip", "yaw", "--yaw-offset", "-90"]
    done = cli("import", source, "-o", table, "--dropped", dropped, *options)
    assert "dropped 1 row: a repeated time" in done.err
    assert pl.read_parquet(table).columns == ["video", "viewer", "time", "u", "v"]
    assert error_deg(pl.read_parquet(table)) < 0.01
    assert pl.read_csv(dropped).rows() == [(str(source), 12, "a repeated time")]


def test_import_loses_nothing_when_it_stops(cli, tmp_path, log_file):
    source = log_file(make_log())
    before = source.read_bytes()
    assert "would be lost" in cli("import", source, "-o", source).err
    assert "ROLE=HEADER" in cli("import", source, "-o", tmp_path / "a.csv", "--column", "t").err
    assert cli("import", source, "-o", tmp_path / "a.csv", "--angles", "radians").code == 1
    assert source.read_bytes() == before
    assert list(tmp_path.iterdir()) == [source]


def test_inspect_counts_and_measures(cli, log_file):
    times = [*np.arange(600) / 30, *np.arange(900, 1000) / 30, *np.arange(100) / 30]
    log = make_log(times).with_columns(yaw=10 * pl.col("time"), pitch=0.0)
    figures = json.loads(cli("inspect", log_file(log), "--json").out)
    counts = [figures[key] for key in ("log_rows", "viewings", "log_gaps", "log_replays")]
    assert counts == [800, 2, 1, 1]
    assert figures["log_rate_hz"]["median"] == 30
    expected = {"0.2": 2, "0.6": 6, "1": 10, "2": 20, "5": 50, "15": 150}
    assert figures["median_amplitude_deg"] == pytest.approx(expected, abs=0.01)
    assert figures["warnings"] == []


@pytest.mark.parametrize(
    ("yaw", "pitch", "warning"),
    [
        (pl.col("pitch"), 80 * pl.col("time").sin(), "swapped"),
        (pl.col("pitch") + 90, pl.lit(0), "--yaw-offset -90"),
        (pl.col("yaw"), pl.lit(80), "near a pole"),
    ],
)
def test_inspect_names_symptoms(cli, log_file, yaw, pitch, warning):
    assert warning in cli("inspect", log_file(make_log().with_columns(yaw=yaw, pitch=pitch))).out


def test_dots_land_on_the_pixel_that_is_looked_at():
    picture = np.zeros((90, 180, 3), np.uint8)
    picture[20:40, 125:145] = (0, 0, 255)
    frame = read_traces(make_log().with_columns(yaw=90.0, pitch=30.0)).frame
    figure = draw_overlay(frame, picture, 1.0).figure
    figure.savefig(drawn := io.BytesIO(), format="png")
    pixels = np.asarray(Image.open(drawn).convert("RGB"))
    patch, dot = (np.argwhere((pixels == c).all(axis=-1)) for c in ((0, 0, 255), (255, 212, 0)))
    assert dot.mean(axis=0) == pytest.approx(patch.mean(axis=0), abs=2)


def test_the_report_keeps_ids_as_text(cli, tmp_path, log_file):
    video = "<script>alert(1)</script>$\\x{$"
    source = log_file(pl.concat([two_viewers(), make_log(video=video)]))
    Image.new("RGB", (64, 32)).save(still := tmp_path / "still.png")
    arguments = ["inspect", source, "--report", tmp_path / "r.html", "--picture", still]
    assert "Say which one" in cli(*arguments).err
    assert "no sample at --time 99" in cli(*arguments, "--video", video, "--time", 99).err
    assert cli(*arguments, "--video", video, "--time", 1).code == 0
    page = (tmp_path / "r.html").read_text()
    assert "&lt;script&gt;" in page
    assert "<script" not in page
    assert page.count("<figure") == 5


def test_inspect_draws_over_a_real_video(cli, tmp_path, log_file, real_data):
    video, report = real_data / "media" / "hall_mono.mp4", tmp_path / "r.html"
    arguments = ["-o", report, "--picture", video, "--time", 1, "--time", 3]
    assert cli("inspect", log_file(make_log()), *arguments).code == 0
    assert report.read_text().count("<strong>At ") == 2
