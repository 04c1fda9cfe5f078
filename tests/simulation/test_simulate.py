import json

import numpy as np
import polars as pl
import pytest

import viewcast as vc
from viewcast.adaptation.formats.sabre import write_movie
from viewcast.adaptation.manifest import Manifest, UntiledEncode
from viewcast.simulation.expected_shares import ForecastShares
from viewcast.simulation.intervals import CrossedBootstrap
from viewcast.simulation.simulator import simulate
from viewcast.simulation.viewed_tiles import ViewedTiles
from viewcast.sphere.directions import from_yaw_pitch, to_yaw_pitch
from viewcast.traces.viewing import Viewing

LADDER = "1000,2000,4000,8000"
FOV = (100, 100)


def table(test_yaw=90.0, videos=("v",)):
    """Eight viewers look near yaw 90 for a minute; p4 and p5 are held out."""
    time = np.arange(300) / 5
    return pl.concat(
        pl.DataFrame(
            {"time": time, "yaw": (test_yaw if n in (4, 5) else 90) + 20 * np.sin(time / 3 + n)}
        ).with_columns(video=pl.lit(video), viewer=pl.lit(f"p{n}"), pitch=float(n))
        for video in videos
        for n in range(8)
    )


@pytest.fixture
def files(tmp_path):
    table(videos=["<b>$v$", "w"]).write_csv(tmp_path / "views.csv")
    split = {
        "train": {"viewers": ["p0", "p1", "p2", "p3", "p6", "p7"]},
        "test": {"viewers": ["p4", "p5"]},
    }
    (tmp_path / "split.json").write_text(json.dumps(split))
    (tmp_path / "net").mkdir()
    (tmp_path / "net/slow.txt").write_text("0 3\n20 0\n22 2\n")
    (tmp_path / "net/fast.txt").write_text("0 5\n")
    (tmp_path / "net/README.md").write_text("Two traces.")
    return tmp_path


def run(cli, files, *more, manifest=LADDER):
    options = ("--split", files / "split.json", "--network", files / "net", "--manifest", manifest)
    return cli("simulate", files / "views.csv", *options, *more)


@pytest.mark.parametrize("segment_s", [1, 1.001, 4])
def test_the_simulator_expects_what_a_live_tracker_would(segment_s):
    traces, predictor = vc.read_traces(table()), vc.load()
    audience, viewing = vc.Audience.from_traces(traces, exclude=["p5"]), traces.viewings("v")[5]
    viewed = ViewedTiles([viewing], Manifest.from_ladder([1, 2], 3, 4, segment_s), FOV)
    expected = ForecastShares(viewed, predictor, predictor.scene(audience))
    tracker = predictor.track(audience)
    for step in range(63):
        yaw, pitch = to_yaw_pitch(viewing.directions[step])
        tracker.observe(time=step / 5, yaw=yaw, pitch=pitch)
    for segment in range(int(13 / segment_s) + 1, int(40 / segment_s)):
        live = tracker.forecast().segment(segment * segment_s, segment_s, 3, 4, FOV).share
        tabled = expected(np.array([0]), np.array([12.5]), np.array([segment]))
        assert tabled[0] == pytest.approx(live.ravel(), abs=2e-3)


def test_the_forecaster_sees_only_what_has_been_played():
    steps, predictor = np.arange(100), vc.load()
    viewings = [
        Viewing("v", str(yaw), 0, steps, from_yaw_pitch(np.where(steps < 50, 0.0, yaw), 0))
        for yaw in (0, 150)
    ]
    viewed = ViewedTiles(viewings, Manifest.from_ladder([1, 2], 3, 4), FOV)
    expected = ForecastShares(viewed, predictor, predictor.scene())
    before, after = (expected(np.arange(2), np.full(2, s), np.full(2, 11)) for s in (9.99, 10))
    assert before[0] == pytest.approx(before[1], abs=1e-6)
    assert np.abs(after[0] - after[1]).sum() > 0.5


def test_held_out_viewers_never_reach_the_plan(files):
    def plan_scores(test_yaw):
        options = {"split": files / "split.json", "tiles": (2, 4)}
        return simulate(table(test_yaw), LADDER, files / "net", "audience", **options).summary()

    alike, contrary = plan_scores(90), plan_scores(-90)
    for name in ("plan", "audience"):
        assert alike[name]["megabits"] == pytest.approx(contrary[name]["megabits"])
        assert alike[name]["bits_saved"] > 0.2 > 0 > contrary[name]["bits_saved"]


def test_json_report_and_replays(cli, files):
    outputs = ("--report", files / "report.html", "--replays", files / "replays.csv")
    done = run(cli, files, "--tiles", "3x4", "--video", "<b>$v$", "--json", *outputs)
    summary = json.loads(done.out)
    assert {"crowd", "last-pose", "uniform", "plan", "oracle"} < set(summary)
    assert summary["oracle"]["qoe"] > summary["crowd"]["qoe"] > summary["uniform"]["qoe"]
    assert summary["uniform"]["bits_saved"] == 0
    replays = pl.read_csv(files / "replays.csv")
    for key in ("qoe", "viewport_quality", "stall_s", "megabits"):
        means = dict(replays.group_by("policy").agg(pl.mean(key)).rows())
        assert means == pytest.approx({name: figures[key] for name, figures in summary.items()})
        gap = summary["crowd"]["versus"]["uniform"][key]
        assert gap == pytest.approx(means["crowd"] - means["uniform"])
    page = (files / "report.html").read_text()
    assert ("<b>" in page, "sizes by area" in page) == (False, True)


def test_every_policy_keeps_the_buffer_that_is_asked_for(cli, files):
    options = ("--model", "linear", "--tiles", "2x4", "--json", "--buffer")
    (files / "net/slow.txt").write_text("0 3\n20 0\n26 3\n")
    short, long = (json.loads(run(cli, files, *options, seconds).out) for seconds in (3, 40))
    for name in short:
        assert (short[name]["buffer_s"], long[name]["buffer_s"]) == (3, 40)
        assert short[name]["stall_s"] > long[name]["stall_s"] + 1
    assert "bola360" not in short


def test_intervals_cover_networks_only_if_there_are_several(cli, files):
    options = ("--model", "linear", "--tiles", "2x4")
    assert "95% intervals over viewers and networks" in run(cli, files, *options).out
    (files / "net/slow.txt").unlink()
    printed = run(cli, files, *options).out
    assert "95% intervals over viewers)" in printed
    assert "and networks" not in printed


def test_a_networks_columns_can_be_named(cli, files):
    (files / "net/slow.txt").unlink()
    (files / "net/fast.txt").write_text("at,throughput\n0,5000\n1,5000\n")
    options = ("--model", "linear", "--tiles", "2x4", "--column", "time=at")
    assert "--column bandwidth_kbps=throughput" in run(cli, files, *options).err
    assert "5 Mbit/s" in run(cli, files, *options, "--column", "bandwidth_kbps=throughput").out


def measured(tiling_costs):
    """Twice the bits buy 3 dB, and the tiles cost so many times the ordinary encode's bits."""
    kbps, psnr_db = np.array([1000.0, 2000, 4000, 8000]), 30 + 3 * np.arange(4.0)
    bits = np.tile(kbps * 1000 * tiling_costs / 8, (60, 8, 1))
    untiled = UntiledEncode(4.0, np.tile(kbps * 4000, (15, 1)), np.tile(psnr_db, (15, 8, 1)))
    ladder = tuple(kbps * tiling_costs)
    return Manifest(2, 4, 1.0, ladder, bits, 60.0, np.tile(psnr_db, (60, 8, 1)), untiled=untiled)


@pytest.mark.parametrize(("tiling_costs", "words"), [(1, "fewer bits"), (3, "more bits")])
def test_savings_are_against_the_ordinary_encode_where_it_is_known(cli, files, tiling_costs, words):
    write_movie(measured(tiling_costs), path := files / "tiled.json")
    (files / "net/slow.txt").unlink()
    options = ("--video", "w", "--model", "audience")
    summary = json.loads(run(cli, files, *options, "--json", manifest=path).out)
    assert (summary["untiled"]["bits_saved"], summary["uniform"]["baseline"]) == (0, "untiled")
    assert 1 - summary["uniform"]["bits_saved"] == pytest.approx(tiling_costs, rel=0.08)
    printed = run(cli, files, *options, manifest=path).out
    assert f"{words} than an ordinary, untiled encode" in printed
    assert "baseline is tiled" not in printed


def test_a_tiled_baseline_is_called_tiled(cli, files):
    printed = run(cli, files, "--model", "linear", "--tiles", "2x4").out
    assert "The baseline is tiled" in printed
    assert "untiled" not in printed


def test_longer_segments_are_asked_for_as_early_when_the_buffer_is_short(files):
    options = {"split": files / "split.json", "buffer_s": 3}
    result = simulate(table(), measured(1), files / "net", "last-pose", **options)
    assert result.buffers_s["untiled"] == 6
    assert np.nanmax(result.timelines["untiled"].buffer_s) == pytest.approx(2)
    assert np.nanmax(result.timelines["uniform"].buffer_s) == pytest.approx(2)


def movie(path, segments):
    sizes = [[[2.5e5, 1e6]] * 4] * segments
    content = {"segment_duration_ms": 1e3, "bitrates_kbps": [1e3, 4e3], "segment_sizes_bits": sizes}
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(content))
    return path


def test_a_folder_of_manifests_covers_the_videos_that_it_has(cli, files, caplog):
    done = run(cli, files, "--model", "linear", manifest=movie(files / "sizes/w.json", 58).parent)
    assert "2 viewings of w by" in done.out
    assert "1 of 2 videos" in caplog.text + done.err


@pytest.mark.parametrize(
    ("options", "segments", "cause"),
    [
        ((), 60, "Name it with --video"),
        (("--video", "x"), 60, "no video 'x'"),
        (("--video", "w"), 20, "Is it this video's manifest"),
        (("--video", "w", "--buffer", 1), 60, "longer than a segment"),
        (("--video", "w", "--buffer", 41), 60, "at most 40 s"),
        (("--video", "w", "--tiles", "6x12"), 60, "has 4 tiles, which is not 6 × 12"),
        (("--video", "w", "--fov", "wide"), 60, "--fov"),
    ],
)
def test_mistakes_get_one_line(cli, files, options, segments, cause):
    done = run(cli, files, *options, manifest=movie(files / "movie.json", segments))
    assert (done.code, done.err.count("\n")) == (1, 1)
    assert cause in done.err


def test_a_plan_favours_where_the_audience_looked(cli, files):
    options = ("--manifest", LADDER, "--tiles", "2x4", "--budgets", "0,3000", "-o", files / "plans")
    assert cli("plan", files / "views.csv", *options).code == 0
    assert len(list((files / "plans").iterdir())) == 2
    text = (files / "plans/w.json").read_text()
    lowest, level = json.loads(text)["levels"]
    rungs = np.array(level["rungs"]).reshape(60, 2, 4)
    assert not np.any(lowest["rungs"])
    assert rungs[..., 2:].min() > rungs[..., :2].max()
    assert level["bits"] == (1.25e5 * 2.0**rungs).sum(axis=(1, 2)).tolist()
    assert max(level["bits"]) <= 3e6
    assert "p0" not in text
    again = cli("plan", files / "views.csv", "--manifest", files / "plans", "-o", files / "again")
    assert "is a plan" in again.err


def test_a_plan_never_replaces_a_manifest(cli, files):
    path = movie(files / "sizes/w.json", 60)
    before = path.read_bytes()
    done = cli("plan", files / "views.csv", "--manifest", path.parent, "-o", path.parent)
    assert (done.code, path.read_bytes()) == (1, before)


def test_real_viewers_on_real_networks(real_data):
    summary = simulate(
        real_data / "traces/wu.parquet",
        real_data / "tiles/sabre360/movie360.json",
        real_data / "network/fcc_sd/trace0000.json",
        "crowd",
        video="exp1_2",
        split=real_data / "splits/wu.json",
        part="val",
    ).summary()
    assert summary["crowd"]["versus"]["uniform"]["qoe_interval"][0] > 0
    assert summary["oracle"]["bits_saved"] > summary["crowd"]["bits_saved"] > 0.2


def test_a_second_network_like_the_first_adds_no_doubt():
    values = np.random.default_rng(0).normal(size=9)
    one = CrossedBootstrap(np.arange(9), np.zeros(9, int)).interval(values)
    two = CrossedBootstrap(np.arange(9).repeat(2), np.tile([0, 1], 9)).interval(values.repeat(2))
    assert two == pytest.approx(one, abs=0.02)
