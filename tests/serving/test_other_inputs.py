"""What only some models read: roll, gaze and a video's content."""

import asyncio
from types import SimpleNamespace

import numpy as np
import pytest

import viewcast as vc
from viewcast.logs.conventions import Convention
from viewcast.media.content import Description, write_content
from viewcast.models.maps import kind_of
from viewcast.models.signature import Signature
from viewcast.serving.limits import RefusalError
from viewcast.serving.metrics import Metrics
from viewcast.serving.settings import Settings
from viewcast.serving.videos import VideoCache
from viewcast.serving.viewers import Viewer


def test_roll_and_gaze_reach_the_tracker_in_viewcasts_angles():
    seen = []
    config = SimpleNamespace(signature=Signature(inputs=["roll", "gaze"]))
    tracker = SimpleNamespace(observe=lambda *pose, **extras: seen.append((pose, extras)))
    tracker.time = None
    tracker.predictor = SimpleNamespace(config=config, track=lambda state: tracker)
    video = SimpleNamespace(scene_at=lambda _: None)
    viewer = Viewer(tracker.predictor, video, Convention(axes="openxr"))
    pose = {"time": 1, "yaw": 30, "pitch": 10}
    blink = pose | {"gaze_yaw": None, "gaze_pitch": None}
    asyncio.run(viewer.take([pose | {"roll": 5, "gaze_yaw": 40, "gaze_pitch": -2}, blink]))
    viewer.catch_up()
    (angles, extras), (_, blinking) = seen
    assert (*angles, extras["roll"], *extras["gaze"]) == pytest.approx((1, -30, 10, -5, -40, -2))
    assert (blinking["roll"], blinking["gaze"]) == (0, None)


def test_a_model_that_reads_maps_gets_its_videos_or_a_refusal(tmp_path):
    with write_content(tmp_path / "known", Description(kind="motion")) as writer:
        writer.append("saliency", np.zeros((7, 96, 192)))
    predictor = vc.load("last-pose")
    maps = kind_of(vc.Content.load(tmp_path / "known"))
    predictor.config = predictor.config.model_copy(update={"maps": maps})
    videos = VideoCache(Settings(content=tmp_path), predictor, Metrics())
    assert len(asyncio.run(videos.get("known")).scene_at(0).content) == 7
    with pytest.raises(RefusalError, match="no video 'other'"):
        asyncio.run(videos.get("other"))
