import base64
import io
import json
import shutil

import polars as pl
import pytest
from builders import degrees_apart, replay, wandering

import viewcast as vc
from viewcast.forecasting.loading import export_graphs
from viewcast.forecasting.runs import BUNDLED, RunConfig

TRACES = wandering(viewers=4)


def forecast_of(predictor):
    audience = vc.Audience.from_traces(TRACES, "a", exclude=["00"])
    return replay(predictor.track(audience), TRACES.viewings("a")[0]).forecast()


@pytest.fixture
def table(tmp_path):
    TRACES.frame.write_csv(tmp_path / "views.csv")
    return tmp_path / "views.csv"


def assert_one_line(result, words):
    assert result.code == 1
    assert words in result.err
    assert result.err.count("\n") == 1


def test_pytorch_onnx_and_an_exported_file_agree(cli, tmp_path):
    assert cli("export", "crowd", "-o", tmp_path / "m.onnx").code == 0
    assert [path.name for path in tmp_path.iterdir()] == ["m.onnx"]
    onnx = forecast_of(vc.load())
    for other in map(forecast_of, (vc.load(runtime="torch"), vc.load(tmp_path / "m.onnx"))):
        assert degrees_apart(onnx, other) < 0.01
        assert onnx.tile_probabilities(9, 16) == pytest.approx(
            other.tile_probabilities(9, 16), abs=0.01
        )


def test_a_training_viewing_is_refused_by_a_run_of_either_format_and_by_its_export(tmp_path):
    trained, unseen = TRACES.viewings("a")[:2]
    new, old = (shutil.copytree(BUNDLED / "crowd", tmp_path / name) for name in ("new", "old"))
    RunConfig.read(new).having_seen([trained]).write(new)
    assert len((new / "config.json").read_text()) < 1500

    config = json.loads((old / "config.json").read_text()) | {"format_version": 1}
    del config["checksums"]["fingerprints.bin"], config["signature"]["features"]
    config["fingerprints"] = base64.b64encode((new / "fingerprints.bin").read_bytes()).decode()
    (old / "fingerprints.bin").unlink()
    (old / "config.json").write_text(json.dumps(config))

    for model in (new, old, *export_graphs(old, tmp_path / "m.onnx")):
        vc.load(model).check_unseen([unseen])
        with pytest.raises(vc.ViewcastError, match="was trained on viewer"):
            vc.load(model).check_unseen([trained.cut(slice(0, 60))])


def test_the_bundled_crowd_is_small_and_names_no_machines_paths():
    files = list((BUNDLED / "crowd").iterdir())
    assert sum(file.stat().st_size for file in files) < 5e6
    assert not any(
        b"site-packages" in file.read_bytes() or b".py" in file.read_bytes()[-2000:]
        for file in BUNDLED.glob("*/*.onnx")
    )


@pytest.mark.parametrize(
    ("file", "change", "words"),
    [
        ("config.json", lambda data: data[:200], "damaged"),
        (
            "config.json",
            lambda data: json.dumps(json.loads(data) | {"format_version": 9}).encode(),
            "newer format 9",
        ),
        ("model.onnx", lambda data: data[:500_000] + b"\x7f" * 8 + data[500_008:], "damaged"),
        ("model.onnx", None, "missing"),
        ("fingerprints.bin", None, "missing"),
        ("fingerprints.bin", lambda data: b"", "damaged"),
        ("config.json", None, "no finished run"),
    ],
)
def test_a_damaged_or_newer_run_gets_one_line(cli, table, tmp_path, file, change, words):
    path = shutil.copytree(BUNDLED / "crowd", tmp_path / "run") / file
    path.write_bytes(change(path.read_bytes())) if change else path.unlink()
    assert_one_line(
        cli("predict", table, "--model", path.parent, "-o", tmp_path / "out.csv"), words
    )
    assert not (tmp_path / "out.csv").exists()


def test_predict_matches_a_tracker_with_the_viewer_left_out(cli, table, tmp_path):
    assert cli("audience", table, "-o", tmp_path / "audiences").code == 0
    expected = forecast_of(vc.load())
    for audience in (table, tmp_path / "audiences"):
        text = cli("predict", table, "--audience", audience).out
        written = pl.read_csv(io.StringIO(text), schema_overrides={"viewer": pl.String})
        assert written.columns == ["video", "viewer", "time", "yaw", "pitch"]
        assert len(written) == 2 * 4 * 25
        own = written.filter(video="a", viewer="00")
        assert own["time"].to_numpy() == pytest.approx(expected.times)
        assert own["yaw"].to_numpy() == pytest.approx(expected.yaw, abs=0.05)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a,1,0,10,5\na,1,0.2,nan,5\n", "line 3"),
        ("a,1,0,10,5\na,1,0.2,20,131\n", "pitch 131"),
        ("", "no rows"),
        ("zoo,1,0,10,5\nzoo,1,0.2,20,5\n", "no video 'zoo'"),
    ],
)
def test_bad_traces_get_one_line_and_leave_the_output_alone(cli, table, tmp_path, text, words):
    bad, output = tmp_path / "bad.csv", tmp_path / "out.csv"
    bad.write_text("video,viewer,time,yaw,pitch\n" + text)
    output.write_text("earlier")
    assert_one_line(cli("predict", bad, "--audience", table, "-o", output), words)
    assert output.read_text() == "earlier"


def test_wrong_names_get_one_line(cli, table, tmp_path):
    assert_one_line(cli("predict", table, "--model", "crwod"), "Bundled: audience, crowd")
    assert_one_line(cli("predict", table, "-o", table), "would be lost")
    assert_one_line(cli("export", "linear", "-o", tmp_path / "m.onnx"), "no network")


def test_bench_times_every_job(cli):
    timings = json.loads(cli("bench", "--batch", 4, "--seconds", 0.01, "--json").out)["crowd"]
    assert len(timings) == 4
    assert min(timings.values()) > 0


def test_an_encoder_is_not_taken_for_its_model(cli, tmp_path):
    assert cli("export", "diffvp", "-o", tmp_path / "m.onnx").code == 0
    with pytest.raises(vc.ViewcastError, match="only encodes maps"):
        vc.load(tmp_path / "m.encoder.onnx")
