"""The Python interface, given what people pass when they have not read its types."""

import numpy as np
import polars as pl
import pytest
from builders import rows, wandering

import viewcast as vc
from viewcast.evaluation.dataset import Dataset

TRACES = wandering(("a",), viewers=12, steps=60)
SPLIT = {"train": {"viewers": ["00", "01", "10"]}, "test": {"viewers": ["02", "11"]}}


def test_one_model_network_or_id_will_do_for_a_list(tmp_path):
    predictor = vc.load("linear")
    assert vc.evaluate(TRACES, predictor, split=SPLIT).summary()["linear"]["viewers"] == 2
    (network := tmp_path / "cable.txt").write_text("0 5\n1 9\n")
    replayed = vc.simulate(TRACES, "2000,6000", [network], predictor, split=SPLIT, tiles=(2, 4))
    assert replayed.summary()["linear"]["replays"] == 2
    assert TRACES.select(viewers="10").viewers == TRACES.select(viewers=[10]).viewers == ["10"]
    assert vc.Audience.from_traces(TRACES.frame, exclude=np.int64(10)).viewers == 11
    assert Dataset.open_many(TRACES, SPLIT)[0].split.test.viewers == ["02", "11"]


def test_an_id_that_lost_its_zeros_cannot_stay_in_its_own_audience():
    with pytest.raises(vc.ViewcastError, match="names '7', where traces has '07'"):
        vc.Audience.from_traces(TRACES, exclude=[7, 10])
    assert vc.Audience.from_traces(TRACES, exclude=["07", "newcomer"]).viewers == 11


def test_no_model_and_no_option_is_dropped_in_silence():
    with pytest.raises(vc.ViewcastError, match="same name"):
        vc.evaluate(TRACES, [vc.load("linear"), vc.load("linear")])
    with pytest.raises(vc.ViewcastError, match="its own split"):
        vc.evaluate(Dataset.open(TRACES), "linear", split=SPLIT)
    with pytest.raises(vc.ViewcastError, match=r"Content\.load"):
        vc.load("linear").track(content="content/a")


def test_allowing_other_maps_lasts_for_one_call():
    predictor = vc.load("linear")
    vc.evaluate(TRACES, predictor, allow_other_maps=True)
    assert not predictor.allow_other_maps


def test_a_seed_does_not_change_who_is_held_out(tmp_path):
    (network := tmp_path / "cable.txt").write_text("0 5\n1 9\n")
    replayed = vc.simulate(TRACES, "2000,6000", network, "linear", tiles=(2, 4), seed=5)
    scored = vc.evaluate(TRACES, "linear", seed=5)
    held_out = set(Dataset.open(TRACES).split.test.viewers)
    assert set(replayed.keys["viewer"]) == set(scored.windows["viewer"]) == held_out


def test_a_catalogue_of_heads_is_no_audience_for_gaze(tmp_path):
    eyes = TRACES.frame.with_columns(gaze_u=(pl.col("u") + 0.02) % 1, gaze_v="v")
    for direction in ("head", "gaze"):
        vc.Catalogue.write(vc.read_traces(eyes, direction=direction), tmp_path / direction)
    own = vc.read_traces(eyes, direction="gaze").viewings("a")[:1]
    assert vc.Catalogue(tmp_path / "gaze", "gaze").for_viewer(own).viewers == 11
    with pytest.raises(vc.ViewcastError, match="direction='gaze'"):
        vc.Catalogue(tmp_path / "head", "gaze")


def test_segments_of_an_empty_batch_and_too_many_starts():
    predictor = vc.load("linear")
    assert predictor.forecast_many([]).segment(0, 1, 2, 4).share.shape == (0, 2, 4)
    tracker = predictor.track()
    tracker.observe(0, 0, 0)
    with pytest.raises(vc.ViewcastError, match="2 segments for 1 forecast"):
        tracker.forecast().segment([1, 2], 1, 2, 4)


def test_a_live_audience_ends_at_the_present_at_double_speed_too():
    times = np.arange(200) / 5

    def shares(yaw_later):
        earlier = vc.Traces(rows("a", "x", times, np.where(times > 10, yaw_later, 0.0), 0.0))
        tracker = vc.load("last-pose").track(vc.Audience.from_traces(earlier), live=True)
        for time in times[:51]:
            tracker.observe(time, 0, 0, clock=time / 2)
        assert tracker.forecast().times[-1] == pytest.approx(20)
        return tracker.forecast().segment_shares(30, 1, 2, 4)

    np.testing.assert_allclose(shares(120.0), shares(-120.0), atol=1e-6)
