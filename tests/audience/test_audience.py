import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from builders import replay, rows, wandering

import viewcast as vc
from viewcast.audience.sums import COUNT, PITCH
from viewcast.forecasting.from_traces import forecast_ends
from viewcast.sphere.directions import from_yaw_pitch, to_yaw_pitch

TRACES = wandering(viewers=6)


def test_shards_merge_to_the_whole_and_subtract_again():
    viewings = TRACES.viewings("a")
    viewings[0] = viewings[0].cut(slice(40, None))
    whole = vc.Audience("a").add(viewings)
    first, rest = vc.Audience("a").add(viewings[:1]), vc.Audience("a").add(viewings[1:])
    assert first.merge(rest).sums == pytest.approx(whole.sums, abs=1e-5)
    assert whole.without(viewings[:1]).sums == pytest.approx(rest.sums, abs=1e-5)
    assert (whole.viewers, first.merge(rest).viewers, whole.without(viewings).viewers) == (6, 6, 0)
    assert vc.Audience.from_traces(TRACES, "a", exclude=["00"]).sums == pytest.approx(rest.sums)


def test_window_sums_are_the_plain_sums():
    audience = vc.Audience.from_traces(TRACES, "b")
    window = TRACES.frame.filter(pl.col("video") == "b", pl.col("time").is_between(2.1, 4.1))
    yaw, pitch = (window["u"].to_numpy() - 0.5) * 2 * np.pi, 1 - 2 * window["v"].to_numpy()
    waves = np.exp(1j * yaw[:, None] * np.arange(9))
    found = audience.window_sums(np.array([10, 10]), np.array([20, 20]), np.array([COUNT, PITCH]))
    assert found == pytest.approx(np.stack([waves.sum(0), pitch @ waves]), abs=1e-3)
    assert not audience.window_sums(np.array(500), np.array(600), np.array(COUNT)).any()


def test_maps_peak_where_viewers_looked():
    audience = vc.Audience.from_traces(vc.Traces(rows("v", "1", np.arange(5, 9) / 5, 172.5, 36)))
    maps = audience.maps(4, 3, 12, 24)
    assert not maps[0].any()
    assert np.unravel_index(maps[1].argmax(), (12, 24)) == (3, 23)


def test_saved_audience_opens_whole_and_does_not_grow(tmp_path):
    few, many = (vc.Audience.from_traces(wandering(["a"], viewers)) for viewers in (1, 20))
    few.save(tmp_path / "few")
    many.save(tmp_path / "many")
    opened = vc.Audience.load(tmp_path / "many")
    assert (opened.video, opened.viewers) == ("a", 20)
    assert np.array_equal(opened.sums, many.sums)
    assert (tmp_path / "few").stat().st_size == (tmp_path / "many").stat().st_size
    (tmp_path / "few").write_bytes((tmp_path / "few").read_bytes()[:900])
    with pytest.raises(vc.ViewcastError, match="damaged"):
        vc.Audience.load(tmp_path / "few")


def test_other_videos_and_endless_spans_are_refused():
    with pytest.raises(vc.ViewcastError, match="Cannot merge"):
        vc.Audience("a").merge(vc.Audience("b"))
    with pytest.raises(vc.ViewcastError, match="no video 'c'"):
        vc.Audience.from_traces(TRACES, "c")
    with pytest.raises(vc.ViewcastError, match="limit of 12"):
        vc.Audience.from_traces(vc.Traces(rows("v", "1", np.array([0, 1e5]), 0, 0)))


def test_catalogue_takes_any_id_and_opens_lazily(tmp_path):
    ids = ["../up", "A", "a", "001"]
    traces = wandering(ids, viewers=2)
    vc.Catalogue.write(traces, tmp_path / "c")
    catalogue = vc.Catalogue(tmp_path / "c")
    assert sorted(catalogue) == sorted(ids)
    assert catalogue.get("nothing") is None
    for video in ids[:2]:
        assert np.array_equal(catalogue[video].sums, vc.Audience.from_traces(traces, video).sums)
    for file in (tmp_path / "c").glob("*.npz"):
        file.unlink()
    with pytest.raises(FileNotFoundError):
        catalogue["001"]
    (tmp_path / "c" / "audiences.json").write_text(json.dumps({"format_version": 3}))
    with pytest.raises(vc.ViewcastError, match="newer format"):
        vc.Catalogue(tmp_path / "c")


def test_a_viewer_is_left_out_of_their_own_audience(tmp_path):
    vc.Catalogue.write(TRACES, tmp_path / "c")
    own = TRACES.viewings("a")[2]
    expected = vc.Audience.from_traces(TRACES, "a", exclude=[own.viewer]).sums
    renamed = vc.Traces(TRACES.frame.with_columns(viewer="x" + pl.col("viewer")))
    cases = [(tmp_path / "c", own), (TRACES, own.cut(slice(3))), (renamed, own.cut(slice(60)))]
    for source, viewing in cases:
        assert vc.Catalogue(source).for_viewer([viewing]).sums == pytest.approx(expected, abs=1e-5)
    for excerpt in (slice(60), slice(33, 48), slice(70, None)):
        with pytest.raises(vc.ViewcastError, match="another cut"):
            vc.Catalogue(tmp_path / "c").for_viewer([own.cut(excerpt)])
    stranger = wandering(seed=1).viewings("a")[2]
    assert vc.Catalogue(tmp_path / "c").for_viewer([stranger.cut(slice(3))]).viewers == 6
    assert vc.Catalogue(tmp_path / "c").for_viewer([stranger]).viewers == 6


def test_a_folder_of_other_files_is_never_replaced(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(vc.ViewcastError, match="other files"):
        vc.Catalogue.write(TRACES, tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


@pytest.mark.parametrize("decimals", [0, 1])
@pytest.mark.parametrize("part", [slice(None), slice(25, 50)])
def test_a_rounded_copy_under_another_id_is_left_out(decimals, part):
    catalogue = vc.Catalogue(TRACES)
    for own in TRACES.viewings("a"):
        rounded = from_yaw_pitch(*np.round(to_yaw_pitch(own.directions), decimals))
        copy = replace(own, viewer="new", directions=rounded).cut(part)
        expected = vc.Audience.from_traces(TRACES, "a", exclude=[own.viewer]).sums
        assert catalogue.for_viewer([copy]).sums == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("steps", [range(-50, 30), range(40, 60), range(90, 500), range(200, 300)])
def test_an_audience_less_a_viewer_can_keep_only_some_steps(steps):
    late = TRACES.viewings("a")[0].cut(slice(35, 80))
    others = vc.Audience("a").add(TRACES.viewings("a")[1:])
    part = others.merge(vc.Audience("a").add([late])).without([late], steps)
    span = (np.array([steps.start - 1]), np.array([steps.stop - 1]), np.array([0]))
    assert part.window_sums(*span) == pytest.approx(others.window_sums(*span), abs=1e-3)
    assert part.viewers == others.viewers
    assert len(part.sums) <= len(steps)


@pytest.mark.parametrize("model", ["crowd", "diffvp", "audience"])
def test_predict_reads_all_of_the_audience_that_a_tracker_would(model, caplog):
    traces, predictor = wandering(viewers=3, steps=900), vc.load(model)
    cut = vc.Traces(traces.frame.filter(pl.col("time") < 90, viewer="01"))
    table = forecast_ends(predictor, cut, vc.Catalogue(traces.select(videos="a")))
    assert "poses alone: 1 (first: 'b')" in caplog.text
    for video, audience in (("a", vc.Audience.from_traces(traces, "a", ["01"])), ("b", None)):
        expected = replay(predictor.track(audience), cut.viewings(video)[0]).forecast()
        assert table.filter(video=video)["yaw"].to_numpy() == pytest.approx(expected.yaw, abs=0.05)
    with pytest.raises(vc.ViewcastError, match="has no video 'b'"):
        forecast_ends(predictor, cut.select(videos="b"), vc.Catalogue(traces.select(videos="a")))


def test_a_pan_that_everyone_shares_marks_nobody(tmp_path):
    pan = pl.when(pl.col("time") < 6)
    frame = TRACES.frame.with_columns(
        u=pan.then(0.1 + pl.col("time") / 20).otherwise("u"), v=pan.then(0.5).otherwise("v")
    )
    vc.Catalogue.write(traces := vc.Traces(frame), tmp_path / "c")
    own = replace(traces.viewings("a")[0], viewer="new")
    for catalogue in (vc.Catalogue(traces), vc.Catalogue(tmp_path / "c")):
        assert catalogue.for_viewer([own.cut(slice(25))]).viewers == 6
        assert catalogue.for_viewer([own]).viewers == 5
