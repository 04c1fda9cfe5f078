import numpy as np
import polars as pl
import pytest

import viewcast as vc
from viewcast.sphere.directions import great_circle_rad
from viewcast.sphere.smoothing import peak_directions
from viewcast.synthetic.rendering import render_pictures
from viewcast.synthetic.scene import Scene, Target, generate_scenes
from viewcast.synthetic.viewers import generate_traces, simulate_viewers


def apart_deg(a, b):
    return np.degrees(great_circle_rad(a, b))


def test_a_seed_decides_everything():
    traces = generate_traces(2, 3, 10, seed=4)
    assert (len(traces), traces.videos) == (2 * 3 * 50, ["scene-000", "scene-001"])
    assert traces.frame.equals(generate_traces(3, 3, 10, seed=4).select(traces.videos).frame)
    assert not traces.frame.equals(generate_traces(2, 3, 10, seed=5).frame)


def test_viewers_turn_to_a_target_after_their_delay():
    scene = Scene(14, (Target(0, 8, 0, 0), Target(8, 14, -140, 20)))
    paths = simulate_viewers(scene, 200, np.random.default_rng(0))
    miss = apart_deg(paths, scene.targets[1].directions(np.zeros(1)))
    assert np.median(miss[:, 45]) > 125
    arrived = miss[:, -1] < 25
    assert 0.75 < arrived.mean() < 0.97  # The others explore.
    assert np.ptp((miss[arrived, 45:] < 70).argmax(axis=1)) >= 5


def test_heads_dwell_and_turn_at_human_speeds():
    traces = generate_traces(1, 30, 120)
    paths = np.stack([viewing.directions for viewing in traces.viewings("scene-000")])
    speeds = apart_deg(paths[:, 1:], paths[:, :-1]) * 5
    assert 3 < np.median(speeds) < 20
    assert 100 < speeds.max() < 200


def test_written_scenes_show_and_sound_their_targets(tmp_path, cli):
    assert cli("generate", "-o", tmp_path, "--videos", 1, "--seconds", 30, "--viewers", 2).code == 0
    assert pl.read_parquet(tmp_path / "traces.parquet").equals(
        generate_traces(1, 2, 30).frame.drop("viewing")
    )
    content = vc.analyze(tmp_path / "videos", tmp_path / "content")[0].content
    assert len(content) == 150
    times = np.arange(150) / 5
    seen, heard = peak_directions(content.saliency), peak_directions(content.audio)
    targets = generate_scenes(1, 30)["scene-000"].targets
    assert {(t.hidden_s > 0, t.tone_hz is None) for t in targets} >= {(True, False), (False, True)}
    for target in targets:
        during = (times > target.start_s + 0.2) & (times < target.end_s - 0.2)
        visible = during & (times > target.start_s + target.hidden_s + 0.2)
        truth = target.directions(times)
        assert (apart_deg(seen, truth)[visible] < 15).all()
        if target.hidden_s:
            assert np.median(apart_deg(seen, truth)[during & ~visible]) > 15
        if target.tone_hz:
            assert (apart_deg(heard, truth)[during] < 5).all()
        else:
            assert content.audio[during].max() < 0.2


def test_generating_again_loses_no_file_of_the_users(tmp_path, cli):
    small = ("generate", "-o", tmp_path, "--seconds", 1, "--videos")
    assert cli(*small, 2).code == 0
    assert cli(*small, 1).code == 0
    assert [path.name for path in (tmp_path / "videos").iterdir()] == ["scene-000.mp4"]
    (tmp_path / "videos/mine.mp4").touch()
    assert "would be lost" in cli(*small, 1).err


@pytest.mark.parametrize("sizes", [(0, 1, 5), (1, 0, 5), (1, 1, 0), (1, 1, float("nan"))])
def test_impossible_sizes_are_refused(sizes):
    with pytest.raises(vc.ViewcastError, match="at least"):
        generate_traces(*sizes)


def test_a_textured_scene_has_moving_detail_in_every_direction():
    def detail_and_motion(textured):
        first, second = np.array(list(render_pictures(Scene(0.4, ()), 96, 5, textured)), float)
        by_region = [np.abs(first - other)[24:72] for other in (np.roll(first, 1, 1), second)]
        return [each.reshape(2, 24, 8, -1).mean(axis=(1, 3)) for each in by_region]

    (plain_detail, plain_motion), (detail, motion) = map(detail_and_motion, (False, True))
    assert (detail > 1.5 * plain_detail).all()
    assert (plain_motion.max(), motion.min() > 0.2) == (0, True)
