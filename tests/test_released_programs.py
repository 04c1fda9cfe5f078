"""Programs that follow the first release's manual still run. See released/make.py."""

import re
import shutil
from pathlib import Path

import polars as pl
import pytest
from released import interface
from released.readings import FILES

import viewcast as vc
from viewcast.synthetic.scene import Scene, Target
from viewcast.synthetic.viewers import generate_traces
from viewcast.synthetic.writing import write_scene

INTENDED_CHANGES = [
    # Removed, with an upgrade step in CHANGELOG.md.
    r"\.bola360\.",
    # The limit is now higher.
    r"max.connections(=| is )2000",
    # The default now depends on the manifest. For tiles it is the same, as a test below shows.
    r"simulate (--fov is 110x90|fov=)",
]


@pytest.fixture(autouse=True)
def _in_a_copy(tmp_path, monkeypatch):
    shutil.copytree(FILES, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", interface.ALL)
def test_nothing_of_the_released_interface_is_lost(name):
    lost = interface.recorded(name) - set(interface.ALL[name]())
    assert sorted(fact for fact in lost if not re.search("|".join(INTENDED_CHANGES), fact)) == []


def test_tiles_are_still_simulated_with_a_view_of_110_by_90():
    Path("link.txt").write_text("0 3\n5 2\n10 3\n")

    def replays(**options):
        return vc.simulate(
            "traces.parquet", "1000,4000", "link.txt", ["linear"], **options
        ).replays()

    assert replays().equals(replays(fov=(110, 90)))
    assert not replays().equals(replays(fov=(100, 100)))


def run_examples(page, **names):
    """Run a page's code blocks, given the `names` that they assume. Gives the names they leave."""
    sections = FILES.with_name("snippets.md").read_text(encoding="utf-8").split("\n## ")
    (section,) = [text for text in sections if text.startswith(page)]
    for block in re.findall(r"```python\n(.*?)```", section, re.DOTALL):
        exec(compile(block, page, "exec"), names)
    return names


def views_of(video, seed=0):
    frame = generate_traces(videos=1, viewers=5, seconds=8, seed=seed).frame
    return frame.with_columns(video=pl.lit(video), viewer=pl.format(f"{seed}-{{}}", "viewer"))


def test_the_readme_example():
    Path("viewcast-demo").mkdir()
    views_of("scene-000").write_csv("viewcast-demo/generated-viewers.csv")
    forecast = run_examples("README.md")["forecast"]
    assert forecast.yaw.shape == forecast.pitch.shape == (25,)


def test_the_forecasting_examples():
    views_of("10_Cows").write_parquet("views.parquet")
    names = run_examples(
        "docs/forecasting.md",
        more_traces=vc.read_traces(views_of("10_Cows", seed=1)),
        another_shard=vc.Audience.from_traces(views_of("10_Cows", seed=2), video="10_Cows"),
    )
    assert (names["audience"].viewers, names["both"].viewers) == (5, 15)
    forecast = names["forecast"]
    assert forecast.sample(5, seed=0).shape == forecast.candidates().shape == (5, 25, 2)
    assert forecast.tile_probabilities(6, 12, (110, 90), rule="center").shape == (25, 6, 12)
    segment = forecast.segment(start=2.0, duration=4.0, rows=6, cols=12, fov=(110, 90))
    assert segment.share.shape == segment.seen.shape == (6, 12)

    batch = names["predictor"].forecast_many([names["tracker"]] * 2)
    assert batch.times.shape == batch.yaw.shape == batch.pitch.shape == (2, 25)
    assert len(list(batch)) == 2


def test_the_log_example():
    rows = [f"{100 * row},{row * (1 + row / 50)},{row % 7 / 4}" for row in range(40)]
    Path("views.csv").write_text("\n".join(["time,yaw,pitch", *rows]))
    frame = run_examples("docs/logs.md", vc=vc)["traces"].frame
    # In OpenXR, yaw grows to the left.
    assert frame.select("time", "u").row(5) == pytest.approx((1.0, 0.5 - 12 / 360))


def test_the_media_example():
    Path("videos").mkdir()
    target = Target(start_s=0, end_s=11, yaw_deg=60, pitch_deg=0, yaw_speed_deg_s=5, hidden_s=0)
    write_scene(Scene(seconds=10.2, targets=(target,)), "videos/concert.mp4", rows=16)
    names = run_examples("docs/media.md")
    assert names["content"].saliency.shape == (51, 96, 192)
    assert names["outcome"].content.kind == "motion"


def test_the_streaming_example():
    choice = run_examples("docs/streaming.md")["choice"]
    assert choice.rungs.shape == (6, 12)
    assert choice.bits <= 5e6 < choice.uniform_bits
    assert choice.quality > 0


def test_the_generated_scenes_example(monkeypatch):
    # Drawing its 480 rows at 30 Hz would take long, so only the call's two sizes are changed.
    def write_small(scene, path, rows, rate_hz):
        write_scene(scene, path, rows=16, rate_hz=5)

    monkeypatch.setattr("viewcast.synthetic.writing.write_scene", write_small)
    names = run_examples("docs/synthetic.md")
    assert list(names["scenes"]) == names["traces"].videos
    assert Path("behind.mp4").stat().st_size > 0
