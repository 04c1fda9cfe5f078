import subprocess
import sys

import numpy as np
import polars as pl
import pytest

import viewcast as vc
from viewcast.evaluation.dataset import Dataset
from viewcast.forecasting.runs import BUNDLED
from viewcast.sphere.directions import wrap_deg
from viewcast.training.distillation import with_sampler


@pytest.fixture(scope="module")
def predictor():
    return vc.load("diffvp")


def audience_that_turns(from_deg, to_deg):
    """Twenty viewers who all turn between 10 s and 11 s."""
    times, offsets = np.arange(100) / 5, np.random.default_rng(0).normal(0, 8, 20)
    yaw = np.interp(times, [10, 11], [from_deg, to_deg])
    tables = [
        pl.DataFrame({"time": times, "yaw": wrap_deg(yaw + offset)}).with_columns(
            video=pl.lit("clip"), viewer=pl.lit(str(viewer)), pitch=offset / 2
        )
        for viewer, offset in enumerate(offsets)
    ]
    return vc.Audience.from_traces(vc.read_traces(pl.concat(tables)))


def still_viewer(predictor, yaw, audience=None):
    tracker = predictor.track(audience)
    for step in range(30, 46):
        tracker.observe(step / 5, yaw + 2 * np.sin(step / 3), 0.0)
    return tracker.forecast()


def test_it_is_small_distilled_and_says_which_maps_it_read(predictor):
    folder = BUNDLED / "diffvp"
    assert sum(path.stat().st_size for path in folder.iterdir()) < 10e6
    assert predictor.config.network["sampler"] == "distilled"
    assert "| Maps | `audience`" in (folder / "README.md").read_text(encoding="utf-8")


def test_it_forecasts_without_pytorch():
    script = (
        "import sys, viewcast; tracker = viewcast.load('diffvp').track(); tracker.observe(0, 9, 0);"
        "tracker.forecast().tile_probabilities(6, 12); assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(("start", "turn"), [(0, 80), (0, -80), (150, 80), (-100, -80)])
def test_it_follows_an_audience_wherever_the_viewer_faces(predictor, start, turn):
    led = still_viewer(predictor, start, audience_that_turns(start, start + turn))
    assert abs(wrap_deg(led.yaw[-1] - start - turn)) < 25
    assert abs(wrap_deg(still_viewer(predictor, start).yaw[-1] - start)) < 15


def test_its_samples_differ_and_fill_the_tiles(predictor):
    forecast = still_viewer(predictor, 0, audience_that_turns(0, 90))
    assert forecast.sample(16, seed=0)[:, -1, 0].std() > 10
    chances = forecast.tile_probabilities(rows=1, cols=4, fov=30)
    assert chances[-1, 0, 2:].min() > chances[-1, 0, :2].max()


def test_onnx_pytorch_and_the_teacher_agree(predictor):
    audience = audience_that_turns(0, 80)
    served = still_viewer(predictor, 0, audience).yaw
    eager = still_viewer(vc.load("diffvp", runtime="torch"), 0, audience).yaw
    np.testing.assert_allclose(served, eager, atol=0.05)
    assert np.abs(served - still_viewer(with_sampler("diffvp"), 0, audience).yaw).mean() < 5


def test_it_beats_the_last_pose_on_viewers_that_it_has_not_seen(real_data):
    dataset = Dataset.open(real_data / "traces/david.parquet", real_data / "splits/david.json")
    figures = vc.evaluate(dataset, ["last-pose", "diffvp"], part="val").summary()
    assert figures["diffvp"]["long_od"] < 0.86 * figures["last-pose"]["long_od"]
