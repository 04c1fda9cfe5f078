import numpy as np
import polars as pl
import pytest
from builders import rows, wandering

import viewcast as vc
from viewcast.evaluation.dataset import Dataset
from viewcast.evaluation.splits import Split
from viewcast.models.crowd.model import Crowd
from viewcast.models.network import Preset
from viewcast.models.signature import MapWindow, Signature
from viewcast.sphere.directions import to_yaw_pitch, wrap_deg
from viewcast.training.sampling import WindowSampler

WITH_MAPS = Signature(
    frame="video", maps={"saliency": MapWindow(first=0, steps=2, rows=1, cols=36)}
)


def batches(datasets, signature, preset, maps="none", first_step=0, count=6):
    stream = WindowSampler(datasets, signature, preset, maps, seed=0)(first_step, 0)
    return [next(stream) for _ in range(count)]


def same(some, others):
    return all(
        np.array_equal(a[key], b[key]) for a, b in zip(some, others, strict=True) for key in a
    )


def test_held_out_viewers_never_reach_training_and_batches_resume():
    traces, preset = wandering(), Preset(batch_size=32, thin_audience=0.5)
    split = Split.by_viewer(traces.viewers)
    trained = pl.col("viewer").is_in(split.train.viewers)

    def drawn(condition, **options):
        frame = traces.frame.with_columns(v=pl.when(condition).then(0.9).otherwise("v"))
        return batches([Dataset(vc.Traces(frame), split)], Crowd.signature, preset, **options)

    expected = drawn(False)
    assert same(drawn(~trained), expected)
    assert not same(drawn(trained), expected)
    assert same(drawn(False, first_step=5, count=1), expected[5:])


@pytest.mark.parametrize(("group", "thin"), [(1, 0), (2, 0), (1, 1)])
def test_an_audience_holds_neither_its_target_nor_another_datasets_viewers(group, thin):
    time, ids = np.arange(700) / 5, ["0", "1", "2", "3"]

    def dataset(pitch, yaws):
        nodding = pitch + 5 * np.sin(time)  # A headset that lies still is no viewer.
        table = pl.concat(
            rows("v", id_, time, yaw, nodding) for id_, yaw in zip(ids, yaws, strict=True)
        )
        return Dataset(vc.Traces(table), Split.model_validate({"train": {"viewers": ids}}))

    # The two datasets share every id, and their viewers stare at different yaws.
    datasets = [dataset(10, [-175, -85, 5, 95]), dataset(-10, [-130, -40, 50, 140])]
    pitches = set()
    preset = Preset(batch_size=16, viewers_per_moment=group, thin_audience=thin)
    for batch in batches(datasets, WITH_MAPS, preset, "audience"):
        yaw, pitch = to_yaw_pitch(batch["history"][:, -1])
        heat = batch["saliency"][:, 0, 0].repeat(group, axis=0)
        apart = np.abs(wrap_deg(np.arange(-175, 180, 10) - yaw[:, None]))
        assert heat[apart < 10].max() < 0.1
        assert heat[np.abs(apart % 90 - 45) < 1].max(initial=0) < 0.3
        peaks = heat.max(axis=1)
        assert (peaks.max() if thin else peaks) == pytest.approx(1)
        pitches |= set(np.sign(pitch).tolist())
    assert pitches == {1, -1}


def test_content_is_mirrored_with_the_viewers(tmp_path):
    saliency = np.zeros((100, 96, 192))
    saliency[:, :, 146] = 1
    vc.Content(saliency).save(tmp_path / "v")
    table = vc.Traces(rows("v", "0", np.arange(100) / 5, 95, 0))
    dataset = Dataset.open(table, Split.model_validate({"train": {"viewers": ["0"]}}), tmp_path)
    drawn = batches([dataset], WITH_MAPS, Preset(batch_size=16), "imported:arrays")
    yaws = np.concatenate([to_yaw_pitch(batch["future"][:, 0])[0] for batch in drawn])
    peaks = np.concatenate([batch["saliency"][:, 1, 0].argmax(axis=1) for batch in drawn])
    assert yaws == pytest.approx(peaks * 10 - 175, abs=0.01)
    assert set(peaks) == {8, 27}


@pytest.mark.parametrize("frame", ["video", "viewer"])
def test_maps_are_turned_with_the_viewers(tmp_path, frame):
    saliency = np.zeros((100, 96, 192))
    saliency[:, :, 146] = 1
    vc.Content(saliency).save(tmp_path / "v")
    table = vc.Traces(rows("v", "0", np.arange(100) / 5, 95, 0))
    dataset = Dataset.open(table, Split.model_validate({"train": {"viewers": ["0"]}}), tmp_path)
    signature = Signature(inputs=("history", "heading"), frame=frame, maps=WITH_MAPS.maps)
    (batch,) = batches([dataset], signature, Preset(turn=True), "imported:arrays", count=1)
    peaks = batch["saliency"][:, 1, 0].argmax(axis=1) * 10 - 175
    cos, sin = batch["heading"].T
    assert np.degrees(np.arctan2(sin, cos)) == pytest.approx(peaks, abs=0.01)
    for name in ("history", "future"):
        expected = peaks if frame == "video" else 0
        assert to_yaw_pitch(batch[name][:, 0])[0] == pytest.approx(expected, abs=0.01)
    assert len(set(peaks)) > 10


def test_stored_maps_of_an_audience_are_refused_for_its_members(cli, tmp_path):
    wandering(["a"], steps=60).frame.write_parquet(table := tmp_path / "views.parquet")
    assert cli("maps", "audience", table, "-o", tmp_path / "maps").code == 0
    dataset = Dataset.open(table, content=tmp_path / "maps")
    assert dataset.content_of(dataset.viewings("test")["a"]).kind == "audience"
    with pytest.raises(vc.ViewcastError, match="shows their future"):
        batches([dataset], WITH_MAPS, Preset(batch_size=16), "audience")
