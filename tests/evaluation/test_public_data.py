"""The benchmark's reference figures, and the bundled model's floors, on real viewers."""

import numpy as np
import pytest

import viewcast as vc
from viewcast.evaluation.dataset import Dataset
from viewcast.training.objective import validation_windows

LAST_POSE = {
    "david": (1539, 1.245, 24.08),
    "wu": (20056, 0.654, 52.02),
    "xu_cvpr": (29817, 0.822, 43.76),
}
# Long OD, long IoU, short OD, coverage area at 3 s, and long OD with no audience.
CROWD = {
    "david": (0.905, 36.0, 0.215, 0.69, 1.086),
    "wu": (0.535, 58.0, 0.124, 0.45, 0.612),
    "xu_cvpr": (0.627, 52.5, 0.189, 0.52, 0.771),
}


def dataset(data, table, split):
    return Dataset.open(data / "traces" / f"{table}.parquet", data / "splits" / f"{split}.json")


@pytest.mark.parametrize("name", LAST_POSE)
def test_reference_figures(real_data, name):
    data = dataset(real_data, name, name)
    held, crowd = vc.evaluate(data, ["last-pose", "crowd"]).summary().values()
    alone = vc.evaluate(data, "crowd", audience_size=0).summary()["crowd"]
    assert (held["windows"], round(held["long_od"], 3), round(held["long_iou"], 2)) == LAST_POSE[
        name
    ]
    long_od, long_iou, short_od, coverage, alone_od = CROWD[name]
    assert crowd["long_od"] <= long_od
    assert crowd["long_iou"] >= long_iou
    assert crowd["short_od"] <= short_od
    assert crowd["coverage_area_3s"] <= coverage
    assert alone["long_od"] <= alone_od
    assert max(f[f"calibration_error_{s}s"] for f in (crowd, alone) for s in (1, 3, 5)) <= 0.02


@pytest.mark.parametrize(
    ("table", "split"),
    [
        ("david", "david"),
        ("wu", "wu_all"),
        ("xu_cvpr", "xu_cvpr_new_videos"),
        ("jin", "jin"),
        ("nasrabadi", "nasrabadi"),
    ],
)
def test_bundled_weights_saw_training_viewers_only(real_data, table, split):
    data, config = dataset(real_data, table, split), vc.load().config
    assert config.first_trained_on([*data.held_out("val"), *data.held_out("test")]) is None
    assert config.first_trained_on(next(iter(data.viewings("train").values())))


def test_bundled_weights_are_not_scored_on_videos_that_they_know(real_data):
    with pytest.raises(vc.ViewcastError, match="was trained on"):
        vc.evaluate(dataset(real_data, "david", "david_new_videos"))


def test_bundled_weights_know_their_training_viewers_by_gaze_too(real_data):
    table, split = real_data / "traces/xu_cvpr.parquet", real_data / "splits/xu_cvpr.json"
    viewings = Dataset.open(table, split, direction="gaze").viewings("train")["001"]
    assert vc.load().config.first_trained_on(viewings)


def test_the_best_path_goes_near_a_pole_no_more_than_viewers_do(real_data):
    predictor, forecast, real = vc.load(), 0, 0
    for seen, future in validation_windows(dataset(real_data, "david", "david"), most=3000):
        paths = predictor.forecast_recorded(seen).directions
        level = np.abs(seen.history[:, -1, 2]) < 0.5
        forecast += (np.abs(paths[level, :, 2]) > 0.87).any(axis=1).sum()
        real += (np.abs(future[level, :, 2]) > 0.87).any(axis=1).sum()
    assert forecast < real / 10


def test_more_earlier_viewers_never_hurt(real_data):
    data = dataset(real_data, "nasrabadi", "nasrabadi")
    scores = (
        vc.evaluate(data, part="val", audience_size=size, max_windows=3000).summary()["crowd"]
        for size in (0, 1, 5, None)
    )
    assert (np.diff([figures["long_od"] for figures in scores]) < 0).all()
