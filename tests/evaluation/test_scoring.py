import json

import numpy as np
import polars as pl
import pytest
from builders import replay, rows, wandering
from scipy import stats

import viewcast as vc
from viewcast.evaluation.dataset import Dataset
from viewcast.evaluation.metrics import TileTally, bootstrap_interval
from viewcast.evaluation.splits import Split
from viewcast.evaluation.windows import benchmark_presents, part_windows
from viewcast.models.network import Preset
from viewcast.models.signature import Signature
from viewcast.simulation.viewed_tiles import ViewedTiles
from viewcast.sphere.directions import from_yaw_pitch, great_circle_rad, grid_areas
from viewcast.training.sampling import WindowSampler

TRACES = wandering()
SPLIT = Split.model_validate(
    {
        "train": {"viewers": [f"0{n}" for n in range(6)]},
        "val": {"viewers": ["06"]},
        "test": {"viewers": ["07", "08", "09"]},
    }
)


def paths_of(traces, viewer, until):
    """What each model forecast, told by its errors against a fixed truth, up to an origin."""
    dataset = Dataset(traces, SPLIT)
    forecasts = []
    for name in ("crowd", "audience"):
        predictor = vc.load(name)
        model = predictor.model
        predictor.model = lambda seen, model=model: forecasts.append(model(seen)) or forecasts[-1]
        windows = vc.evaluate(dataset, [predictor]).windows
    kept = windows.select((pl.col("viewer") == viewer) & (pl.col("origin") <= until)).to_series()
    assert kept.any()
    return np.concatenate([made.path for made in forecasts])[np.tile(kept.to_numpy(), 2)]


def moved(condition):
    return vc.Traces(
        TRACES.frame.with_columns(u=pl.when(condition).then((pl.col("u") + 0.3) % 1).otherwise("u"))
    )


def test_no_future_and_no_held_out_viewer_reaches_a_forecast():
    viewer, expected = pl.col("viewer"), paths_of(TRACES, "07", 10)
    for hidden in ((viewer == "07") & (pl.col("time") > 9.9), viewer.is_in(["06", "08", "09"])):
        assert np.array_equal(paths_of(moved(hidden), "07", 10), expected)
    for shown in ((viewer == "07") & (pl.col("time") > 9.7), viewer == "00"):
        assert not np.array_equal(paths_of(moved(shown), "07", 10), expected)


def test_scores_are_those_of_a_tracker():
    evaluation = vc.evaluate(TRACES, ["crowd"], split=SPLIT)
    viewing = TRACES.viewings("a")[7]
    audience = vc.Audience.from_traces(TRACES, "a", exclude=["06", "07", "08", "09"])
    forecast = replay(vc.load().track(audience), viewing, 35).forecast()
    errors = great_circle_rad(
        from_yaw_pitch(forecast.yaw, forecast.pitch), viewing.directions[35:60]
    )
    row = evaluation.errors().row(1, named=True)
    assert (row["video"], row["viewer"], row["origin"]) == ("a", "07", 6.8)
    assert (row["short_od"], row["long_od"]) == pytest.approx(
        (errors[:5].mean(), errors[10:].mean()), abs=1e-3
    )


def test_a_steady_turn_has_closed_form_errors():
    time = np.arange(100) / 5
    traces = vc.Traces(
        pl.concat(rows("v", viewer, time, 10 * time, 0) for viewer in ("00", "07", "08"))
    )
    summary = vc.evaluate(traces, ["last-pose", "linear"], split=SPLIT).summary()
    assert summary["last-pose"]["long_od"] == pytest.approx(np.radians(36), abs=1e-5)
    assert summary["last-pose"]["short_od"] == pytest.approx(np.radians(6), abs=1e-5)
    assert summary["linear"]["long_od_difference"] == pytest.approx(-np.radians(36), abs=1e-3)
    assert summary["linear"]["long_iou"] > 99.5
    assert summary["linear"]["windows"] == 2 * 9


@pytest.mark.parametrize("length", [55, 56, 60, 61, 200])
def test_windows_follow_the_protocol(length):
    present = set(range(length)) - {77, 78, 141}
    viewing = wandering(["a"], 1, length).viewings("a")[0].cut(sorted(present))
    expected = [t for t in range(30, length - 25, 5) if present >= set(range(t - 15, t + 25))]
    assert (viewing.steps[benchmark_presents(viewing)] + 1).tolist() == expected


def test_a_sample_of_windows_is_spread_over_the_videos():
    videos = part_windows(Dataset(TRACES, SPLIT), "test", most=20)
    assert [sum(len(at) for _, at in moments) for moments in videos.values()] == [9, 9]


def test_tile_measures_agree_with_sorting_and_binning():
    rng = np.random.default_rng(0)
    chances = rng.random((400, 9, 16)) ** 3
    seen = rng.random(chances.shape) < 0.7 * chances + 0.01
    tally = TileTally()
    tally.add(chances[:100], seen[:100])
    tally.add(chances[100:], seen[100:])
    order = np.argsort(-chances, axis=None)
    areas = np.broadcast_to(grid_areas(9, 16), chances.shape).ravel()[order]
    held = np.cumsum(areas * seen.ravel()[order])
    assert tally.coverage_area() == pytest.approx(
        areas[held < 0.95 * held[-1]].sum() / 400, abs=1e-3
    )
    gaps = stats.binned_statistic(chances.ravel(), (chances - seen).ravel(), "sum", 10, (0, 1))
    assert tally.calibration_error() == pytest.approx(np.abs(gaps.statistic).sum() / chances.size)


def test_intervals_resample_whole_viewers():
    means = np.random.default_rng(0).normal(size=30)
    expected = stats.bootstrap([means], np.mean, method="percentile", rng=0).confidence_interval
    assert bootstrap_interval(means.repeat(50), np.arange(30).repeat(50)) == pytest.approx(
        expected, abs=0.04
    )
    assert bootstrap_interval(means, np.zeros(30, int)) is None


@pytest.fixture
def files(tmp_path):
    TRACES.frame.write_parquet(tmp_path / "views.parquet")
    (tmp_path / "split.json").write_text(SPLIT.model_dump_json())
    return tmp_path / "views.parquet", "--split", tmp_path / "split.json"


def test_forecasts_made_elsewhere_score_like_the_same_model(cli, files, tmp_path):
    cli("evaluate", *files, "--model", "last-pose", "--errors", tmp_path / "errors.parquet")
    poses = TRACES.frame.select(
        "video", "viewer", origin="time", yaw=pl.col("u") * 360 - 180, pitch=90 - pl.col("v") * 180
    )
    held = (
        pl.read_parquet(tmp_path / "errors.parquet")
        .join(poses, on=["video", "viewer", "origin"])
        .join(pl.DataFrame({"ahead": np.arange(1, 26) / 5}), how="cross")
        .with_columns(time=pl.col("origin") + pl.col("ahead"))
        .sample(fraction=1, shuffle=True, seed=0)
    )
    theirs = tmp_path / "theirs.csv"
    held.write_csv(theirs)
    summary = json.loads(
        cli("evaluate", *files, "--model", "last-pose", "--forecasts", theirs, "--json").out
    )
    assert summary[str(theirs)]["long_od"] == pytest.approx(summary["last-pose"]["long_od"])
    assert summary[str(theirs)]["long_iou"] == pytest.approx(summary["last-pose"]["long_iou"])
    for broken, words in (
        (held[1:], "has no forecast"),
        (pl.concat([held, held[:1]]), "more than one"),
    ):
        broken.write_csv(theirs)
        assert words in cli("evaluate", *files, "--forecasts", theirs).err
    header = "video,viewer,origin,time,yaw,pitch"
    for text, words in (
        (f"{header}\na,07,5.8,6.0,12,5,3,1\n", "line 2: it has more cells"),
        (f"{header},yaw\na,07,5.8,6.0,12,5,3\n", "two columns named 'yaw'"),
    ):
        theirs.write_text(text)
        assert words in cli("evaluate", *files, "--forecasts", theirs).err


def test_sampled_paths_are_judged_apart():
    figures = vc.evaluate(TRACES, ["crowd"], split=SPLIT, best_of=5).summary()["crowd"]
    assert 0 < figures["samples"]["best_candidate_long_od"] < figures["long_od"]
    assert 0 < figures["samples"]["best_long_od"] < figures["long_od"]
    assert 0 < figures["samples"]["energy_score"] < figures["long_od"]


def test_the_report_is_self_contained_and_ids_stay_text(cli, tmp_path):
    wandering(["<script>$\\oops$[/red]"]).frame.write_parquet(tmp_path / "v.parquet")
    result = cli("evaluate", tmp_path / "v.parquet", "--report", tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    assert "last-pose" in result.out
    assert "&lt;script&gt;" in page
    assert "<script" not in page
    assert page.count("<figure") > 3
    assert "src=" not in page


def test_a_made_split_is_seeded_shown_and_disjoint(caplog):
    split = Dataset.open(TRACES).split
    assert split == Split.by_viewer(TRACES.viewers[::-1]) != Split.by_viewer(TRACES.viewers, seed=1)
    assert sorted(split.train.viewers + split.val.viewers + split.test.viewers) == TRACES.viewers
    assert ", ".join(split.test.viewers) in caplog.text


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"train": {"viewers": ["00"]}, "test": {"viewers": ["00"]}}', "in both train and test"),
        ('{"train": {"viewers": ["00"]}, "test": {"viewers": [77]}}', "none of the split's test"),
        ('{"train": {"viewers": ["00"]}, "test": {"viewers": ["08", 7]}}', "has '07'"),
        ('{"test": {"viewers": ["07"], "videos": ["a", "B"]}}', "has 'b'"),
        ('{"Train": {"viewers": ["00"]}, "test": {"viewers": ["07"]}}', "'Train' is not train"),
        ('{"train": {"viewers": [99]}, "test": {"viewers": ["07"]}}', "none of the split's train"),
        ('{"test": {"viewer": ["07"]}}', "not a split file"),
        ("[1,", "not a split file"),
    ],
)
def test_a_bad_split_gets_one_line(cli, files, text, words):
    files[2].write_text(text)
    result = cli("evaluate", *files)
    assert (result.code, result.err.count("\n")) == (1, 1)
    assert words in result.err


def test_a_live_forecast_reads_nothing_of_the_audiences_future():
    later = moved(pl.col("viewer").is_in(SPLIT.train.viewers) & (pl.col("time") > 10))
    for live in (True, False):
        before, after = (
            vc.evaluate(Dataset(traces, SPLIT), ["crowd", "diffvp"], live=live)
            for traces in (TRACES, later)
        )
        early = before.windows["origin"].to_numpy() < 10
        for name, score in before.scores.items():
            assert np.allclose(score.od[early], after.scores[name].od[early], atol=1e-4) == live


@pytest.mark.parametrize("phase", [0, 3])
def test_on_a_slow_log_no_forecast_starts_between_rows(cli, tmp_path, phase):
    slow = TRACES.frame.filter((pl.col("time") * 5).round() % 5 == phase)
    slow.write_csv(tmp_path / "slow.csv")
    assert cli("import", tmp_path / "slow.csv", "-o", tmp_path / "table.csv").code == 0
    for source in (slow, tmp_path / "table.csv"):
        dataset = Dataset.open(source, SPLIT)
        origins = vc.evaluate(dataset, "linear").windows["origin"].to_numpy()
        assert set(np.rint(origins * 5) % 5) == {phase}
        # Between rows, the next step would only carry on the last one.
        batch = next(WindowSampler([dataset], Signature(), Preset(), "none", 0)(0, 0))
        path = np.concatenate([batch["history"][:, -2:], batch["future"][:, :1]], axis=1)
        assert np.mean(np.abs(np.diff(path, n=2, axis=1)[..., 1]) < 1e-4) < 0.05
        watched = ViewedTiles(dataset.viewings("test")["a"], vc.load_manifest("1,2"), 100)
        played = np.arange(10, 90)
        latest = watched.latest_sample(np.zeros_like(played), played / 5)
        assert np.rint(watched.times_s[latest] * 5) == pytest.approx(played - (played - phase) % 5)


def test_a_sample_of_short_videos_covers_all_their_seconds():
    traces = wandering(videos=[f"v{n}" for n in range(18)])
    sampled = part_windows(Dataset(traces, SPLIT), "test", most=54)
    steps = [viewing.steps[at] for moments in sampled.values() for viewing, at in moments]
    seconds, counts = np.unique(np.concatenate(steps), return_counts=True)
    assert len(seconds) >= 8
    assert counts.sum() == 54


@pytest.mark.parametrize("viewers", [2, 3, 5])
def test_intervals_over_few_viewers_are_students(viewers):
    means = np.random.default_rng(viewers).normal(size=viewers)
    found = bootstrap_interval(means.repeat(10), np.arange(viewers).repeat(10))
    low, high = stats.ttest_1samp(means, 0).confidence_interval()
    assert found == pytest.approx((low, high), abs=0.03 * (high - low))


def test_the_audience_is_reported_as_it_was():
    assert vc.evaluate(Dataset(TRACES, SPLIT), "linear", audience_size=500).audience.startswith(
        "6 "
    )
    alone = Split.read({"test": {"viewers": ["07"]}})
    assert vc.evaluate(Dataset(TRACES, alone), "linear").audience.startswith("0 ")


@pytest.mark.parametrize("pitch", [0.0, 0.3, 2.0])
def test_forecasts_in_radians_are_refused(tmp_path, pitch):
    dataset = Dataset(TRACES, SPLIT)
    ahead = pl.DataFrame({"ahead": np.arange(1, 26) / 5})
    table = vc.evaluate(dataset, "linear").windows.join(ahead, how="cross")
    table = table.with_columns(time=pl.col("origin") + pl.col("ahead"), yaw="ahead", pitch=pitch)
    table.write_csv(tmp_path / "theirs.csv")
    with pytest.raises(vc.ViewcastError, match="radians"):
        vc.evaluate(dataset, [], forecasts=tmp_path / "theirs.csv")
