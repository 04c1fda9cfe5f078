import numpy as np
import polars as pl
import pytest
from builders import wandering

import viewcast as vc
from viewcast.evaluation.dataset import Dataset
from viewcast.evaluation.splits import Split

TRACES = wandering(viewers=6)
PARTS = {"train": ["00", "01", "02", "again"], "val": ["03"], "test": ["04", "05"]}
SPLIT = Split.read({name: {"viewers": ids} for name, ids in PARTS.items()})


def with_copy(viewer, change=lambda rows: rows):
    copy = change(TRACES.frame.filter(viewer=viewer, video="a")).with_columns(
        viewer=pl.lit("again")
    )
    return Dataset(vc.Traces(pl.concat([TRACES.frame, copy])), SPLIT)


def moved(earlier, later):
    parts = ("train", "val", "test")
    return {
        v for n in parts for v in set(getattr(earlier, n).viewers) - set(getattr(later, n).viewers)
    }


@pytest.mark.parametrize(("viewer", "samples"), [("03", 100), ("04", 100), ("04", 60)])
def test_a_held_out_viewing_under_another_id_is_not_learned_from(caplog, viewer, samples):
    dataset = with_copy(viewer, lambda rows: rows.head(samples))
    assert [viewing.viewer for viewing in dataset.viewings("train")["a"]] == ["00", "01", "02"]
    assert f"which repeats '{viewer}'" in caplog.text
    scored, clean = (vc.evaluate(d, "audience") for d in (dataset, Dataset(TRACES, SPLIT)))
    assert np.array_equal(scored.scores["audience"].od, clean.scores["audience"].od)


def test_viewers_who_only_open_alike_are_kept():
    turn = pl.when(pl.col("time") > 8).then((pl.col("u") + 0.1) % 1).otherwise("u")
    assert with_copy("04", lambda rows: rows.with_columns(u=turn)).audience("a").viewers == 4


def test_a_large_log_grows_without_moving_a_viewer():
    ids = [f"user{number}" for number in range(10_000)]
    whole = Split.by_viewer(ids)
    for size in (100, 137, 2500):
        assert not moved(Split.by_viewer(ids[:size]), whole)
    shares = [len(part.viewers) / len(ids) for part in (whole.train, whole.val, whole.test)]
    assert shares == pytest.approx([0.7, 0.15, 0.15], abs=0.015)


def test_a_small_logs_split_can_be_kept(cli, tmp_path):
    grown, path = wandering(("a",), viewers=20, steps=5), tmp_path / "split.json"
    old, new = tmp_path / "old.parquet", tmp_path / "new.parquet"
    grown.frame.head(5 * 5).write_parquet(old)
    grown.frame.write_parquet(new)

    assert not cli("split", old, "-o", path).code
    assert (first := Split.read(path)) == Dataset.open(old).split
    assert moved(first, Dataset.open(new).split)
    assert "would be lost" in cli("split", new, "-o", path).err
    assert not cli("split", new, "--keep", path, "-o", path).code
    kept = Split.read(path)
    assert not moved(first, kept)
    assert sorted(kept.train.viewers + kept.val.viewers + kept.test.viewers) == grown.viewers
    assert cli("split", new, "-o", new).code


def test_a_held_out_viewing_is_recognised_when_rounded_and_cut_at_its_start():
    rounded = [(pl.col("u") * 360).round() / 360, (pl.col("v") * 180).round() / 180]
    assert (
        with_copy("04", lambda rows: rows.tail(60).with_columns(rounded)).audience("a").viewers == 3
    )


def test_the_checksum_follows_traces_and_split():
    longer = wandering(viewers=6, steps=101)
    flipped = vc.Traces(TRACES.frame.with_columns(v=1 - pl.col("v")))
    datasets = [Dataset(traces, SPLIT) for traces in (TRACES, longer, flipped)]
    datasets.append(Dataset(TRACES, Split.by_viewer(TRACES.viewers)))
    assert len({dataset.checksum for dataset in datasets}) == 4
    assert Dataset(wandering(viewers=6), SPLIT).checksum == datasets[0].checksum


def test_an_exact_copy_of_a_head_that_only_trembles_is_recognised():
    trembling = TRACES.frame.with_columns(u=0.5 + pl.col("u") * 1e4 % 1 / 150, v=0.5)
    again = trembling.filter(viewer="04", video="a").with_columns(viewer=pl.lit("again"))
    assert Dataset(vc.Traces(pl.concat([trembling, again])), SPLIT).audience("a").viewers == 3


def test_an_accent_stored_apart_from_its_letter_names_the_same_id():
    split = Split.read({"test": {"viewers": ["Zoe\u0308"], "videos": ["cafe\u0301"]}})
    assert (split.test.viewers, split.test.videos) == (["Zo\u00eb"], ["caf\u00e9"])
