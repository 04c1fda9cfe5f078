"""The measures of `savings`, against closed forms and FFmpeg's own views."""

import json

import numpy as np
import polars as pl
import pytest
from encoding.encode_inputs import (
    ROWS,
    ffmpeg,
    grainy_pictures,
    grainy_video,
    joined,
    viewers_table,
)

import viewcast as vc
from viewcast.encoding.bits_ratio import RateCurve, bits_ratio, ratio_interval, worst_views
from viewcast.encoding.flat_views import FlatView
from viewcast.encoding.vmaf import ViewPair, vmaf_scores
from viewcast.media.geometry import Geometry
from viewcast.reports import savings_words
from viewcast.sphere.directions import from_yaw_pitch, to_yaw_pitch

NAMES = [f"viewer-{number}" for number in range(30)]
SPLIT = {"train": {"viewers": NAMES[:24]}, "test": {"viewers": NAMES[24:]}}


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return grainy_video(tmp_path_factory.mktemp("source") / "clip.mp4", seconds=4, rate=5)


@pytest.fixture(scope="module")
def measured(clip):
    return vc.savings(clip, viewers_table(70, seconds=4), SPLIT, segment_s=2, workers=1)


def flat_view(path, yaw, pitch, side=128):
    flat = f"v360=e:flat:yaw={yaw}:pitch={pitch}:h_fov=100:v_fov=100:w={side}:h={side}:interp=near"
    raw = ffmpeg("-i", path, "-vf", flat, "-f", "rawvideo", "-pix_fmt", "yuv420p", "-")
    return np.frombuffer(raw, np.uint8).reshape(-1, side * 3 // 2, side)[:, :side].astype(float)


def test_a_gain_of_half_a_doublings_quality_is_a_ratio_of_the_root_of_a_half():
    bits = np.array([4e6, 2e6, 1e6])
    quality = 4 * np.log2(bits)[:, None] + np.random.default_rng(0).normal(size=200)
    ours, baseline = RateCurve(bits, quality + 2), RateCurve(bits, quality)
    assert bits_ratio(ours, baseline) == pytest.approx(0.5**0.5)
    assert bits_ratio(ours, baseline, worst_views) == pytest.approx(0.5**0.5)
    assert bits_ratio(RateCurve(bits, quality + 9), baseline) is None


def test_the_interval_is_as_wide_as_the_viewers_differ():
    rng, bits, viewers = np.random.default_rng(0), np.array([8.0, 4, 2, 1]), np.arange(400) // 10
    quality, gains = 4 * np.log2(bits)[:, None] + np.zeros(400), rng.normal(2, 1, 40)
    low, high = ratio_interval(
        RateCurve(bits, quality + gains[viewers]), RateCurve(bits, quality), viewers
    )
    expected = 2 * 2.02 * gains.std(ddof=1) / 40**0.5 / 4
    assert np.log2(high / low) == pytest.approx(expected, rel=0.15)


def test_it_scores_the_bytes_and_the_views_of_what_encode_writes(clip, measured, tmp_path):
    audience = viewers_table(70, seconds=4).filter(pl.col("viewer").is_in(NAMES[:24]))
    result = vc.encode(clip, tmp_path / "out", audience, rungs=[(ROWS, 26)], segment_s=2, workers=1)
    assert measured.figures.rungs[1].kbps == pytest.approx(
        result.rungs[0].mean_bps / 1000, rel=0.01
    )
    ours, views = joined(tmp_path / "out", result, result.rungs[0].name), measured.trial.views
    for view in (3, len(views.step) - 1):
        seen, meant = (flat_view(p, *to_yaw_pitch(views.direction[view])) for p in (ours, clip))
        psnr = 10 * np.log10(255**2 / np.mean((seen - meant)[views.step[view]] ** 2))
        assert measured.ours.psnr[1, view] == pytest.approx(psnr, abs=0.25)


def test_an_audience_that_agrees_with_the_held_out_viewers_saves_more_than_none(measured):
    figures = measured.figures
    assert figures.bits_ratio_interval[0] < figures.bits_ratio < figures.bits_ratio_interval[1]
    assert figures.bits_ratio < figures.bits_ratio_no_audience < 1
    assert (figures.audience_viewers, figures.held_out_viewers) == (24, 6)


def test_held_out_viewers_who_look_elsewhere_show_a_loss(clip):
    table = pl.concat([viewers_table(70, 24, 4), viewers_table(-110, 6, 4, first=24)])
    rungs = [(ROWS, crf) for crf in (14, 26, 38)]
    assert vc.savings(clip, table, SPLIT, rungs=rungs, workers=1).figures.bits_ratio > 1


def test_an_audience_that_holds_a_held_out_viewer_is_refused(clip):
    table = viewers_table(70, seconds=4)
    with pytest.raises(vc.ViewcastError, match="who is held out"):
        vc.savings(clip, table, SPLIT, audience=vc.read_traces(table))


def test_a_flat_view_is_ffmpegs(tmp_path):
    yaw, pitch = np.meshgrid(np.linspace(0, 2 * np.pi, 512), np.linspace(0, np.pi, 256))
    picture = (128 + 90 * np.sin(3 * yaw) * np.sin(2 * pitch)).astype(np.uint8)
    (tmp_path / "sphere.pgm").write_bytes(b"P5 512 256 255\n" + picture.tobytes())
    view = FlatView(from_yaw_pitch(130, 35), Geometry(), 256)
    flat = f"v360=e:flat:yaw=130:pitch=35:h_fov=100:v_fov=100:w={view.side}:h={view.side}"
    raw = ffmpeg(
        "-i", tmp_path / "sphere.pgm", "-vf", flat, "-f", "rawvideo", "-pix_fmt", "gray", "-"
    )
    assert np.abs(view.render(picture).ravel() - np.frombuffer(raw, np.uint8)).mean() < 1.5


def test_a_views_vmaf_does_not_depend_on_the_views_around_it():
    views = []
    for seed, step in enumerate((1, 16, 64)):
        original, following = (p[..., 0] for p in grainy_pictures(2, 64, 64, seed))
        views.append(ViewPair(original, following, original // step * step + step // 2))
    scores = vmaf_scores(views)
    assert 100 >= scores[0] >= scores[1] > scores[2]
    assert scores[0] > 97
    np.testing.assert_allclose(vmaf_scores(views[::-1])[::-1], scores, atol=0.01)


def test_the_command_gives_json_and_a_report_that_says_it_sampled(cli, clip, tmp_path):
    viewers_table(70, seconds=4).write_parquet(tmp_path / "views.parquet")
    (tmp_path / "split.json").write_text(json.dumps(SPLIT))
    done = cli(
        *("savings", clip, tmp_path / "views.parquet", "--split", tmp_path / "split.json"),
        *("--rung", "96:26", "--rung", "48:49", "--segment", 1, "--max-segments", 2),
        *("--versions", 2, "--json", "--report", tmp_path / "report.html"),
    )
    assert done.code == 0, done.err
    figures = json.loads(done.out)
    assert 0.2 < figures["bits_ratio_vmaf"] < 1
    assert list(figures["steered_bits_ratio"]) == ["1", "2", "3"]
    crfs = {at["height"]: [rung["crf"] for rung in at["rungs"]] for at in figures["heights"]}
    assert crfs == {96: [20, 26, 32], 48: [37, 43, 49]}
    page = (tmp_path / "report.html").read_text()
    assert f"{1 - figures['bits_ratio']:.0%} fewer bits than an ordinary encode" in page
    assert "2 s of its 4 s" in page
    assert page.count("<img") == 4
    assert str(tmp_path) not in page


def test_the_command_reads_a_video_in_a_store(cli, clip, tmp_path):
    stored = pytest.importorskip("upath").UPath("memory://savings/clip.mp4")
    stored.write_bytes(clip.read_bytes())
    viewers_table(70, seconds=4).write_parquet(views := tmp_path / "views.parquet")
    done = cli("savings", stored, views, "--rung", "32:26", "--json")
    assert done.code == 0, done.err
    assert json.loads(done.out)["video"] == "clip"


def test_a_change_that_rounds_to_nothing_is_called_none(measured):
    even = measured.figures.model_copy(update={"bits_ratio": 0.998, "bits_ratio_worst_5": 1.002})
    assert "needs as many bits as an ordinary encode" in savings_words.verdict(even)
    assert savings_words.notes(even) == []
