import socket
import subprocess
import sys
import tracemalloc

import av
import numpy as np
import pytest
from matplotlib.image import imread
from media.media_files import ball_picture, grey_pictures, miss_deg, panned, write_media, write_wav

import viewcast as vc
from viewcast.media import analysis, workers
from viewcast.reports.preview import overlay


@pytest.fixture
def videos(tmp_path):
    folder = tmp_path / "videos"
    folder.mkdir()
    for name, yaw in (("a", -90), ("c 100% [é]", 90)):
        write_media(folder / f"{name}.mp4", [ball_picture(yaw + step, 0) for step in range(3)])
    (folder / "b.mp4").write_bytes((folder / "a.mp4").read_bytes()[:900])
    return folder


def statuses(*arguments, **options):
    with pytest.raises(analysis.AnalysisError, match=r"1 of 3 .*b\.mp4 is truncated") as raised:
        vc.analyze(*arguments, **options)
    return [outcome.status for outcome in raised.value.outcomes]


def assert_both_written(output):
    assert sorted(entry.name for entry in output.iterdir()) == ["a", "c 100% [é]"]
    for name, yaw in (("a", -90), ("c 100% [é]", 90)):
        assert miss_deg(np.load(output / name / "saliency.npy")[1], yaw, 0) < 15


def test_a_bad_file_does_not_stop_local_processes(videos, tmp_path):
    assert statuses(videos, tmp_path / "out", workers=2) == ["done", "failed", "done"]
    assert_both_written(tmp_path / "out")


def test_a_dask_cluster_runs_the_same_catalogue(videos, tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    local = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
    }
    with distributed.LocalCluster(
        n_workers=1, threads_per_worker=2, processes=True, **local
    ) as cluster:
        monkeypatch.chdir(tmp_path)
        assert statuses("videos", "out", scheduler=cluster.scheduler_address) == [
            "done",
            "failed",
            "done",
        ]
        assert cluster.scheduler.n_tasks == 3
    assert_both_written(tmp_path / "out")


def test_no_scheduler_at_the_address(videos, tmp_path, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(workers, "_CONNECT_TIMEOUT_S", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(vc.ViewcastError, match="No Dask scheduler"):
            vc.analyze(
                videos, tmp_path / "out", scheduler=f"tcp://127.0.0.1:{closed.getsockname()[1]}"
            )


def test_a_folder_gives_all_its_videos_and_names_what_is_left_out(tmp_path, caplog):
    folder = tmp_path / "videos"
    (folder / "day2").mkdir(parents=True)
    for name in ("a.MTS", "b.mp4", "day2/c.mp4"):
        write_media(folder / name, grey_pictures([0, 0]))
    for name in ("b.wav", "alone.wav"):
        write_wav(folder / name, panned(0, 0, 0.4))
    (folder / "camera.insv").touch()
    outcomes = vc.analyze(folder, tmp_path / "out", workers=1)
    assert [outcome.folder.name for outcome in outcomes] == ["a", "b"]
    assert ": alone.wav, camera.insv, day2/." in caplog.text


def test_finished_files_are_skipped_until_something_changes(videos, tmp_path):
    def run(**options):
        return statuses(videos, tmp_path / "out", workers=1, **options)[::2]

    assert run() == ["done", "done"]
    assert run() == ["skipped", "skipped"]
    write_media(videos / "a.mp4", grey_pictures([0, 0]))
    assert run() == ["done", "skipped"]
    write_wav(videos / "a.amb", panned(30, 0, 0.4, "fuma"))
    assert run() == ["done", "skipped"]
    assert miss_deg(vc.Content.load(tmp_path / "out/a").audio[1], 30, 0) < 5
    (tmp_path / "out/a/saliency.npy").unlink()
    assert run() == ["done", "skipped"]
    assert run(force=True) == ["done", "done"]
    assert run(frame_rows=0) == ["done", "done"]
    assert not (tmp_path / "out/a/frames.npy").exists()


def test_a_failure_leaves_the_earlier_result(tmp_path):
    noise = np.random.default_rng(0).integers(0, 255, (25, 32, 64, 3), np.uint8)
    path = write_media(tmp_path / "v.mkv", noise)
    vc.analyze(path, tmp_path / "out")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(vc.ViewcastError, match="truncated"):
        vc.analyze(path, tmp_path / "out")
    assert [len(vc.Content.load(folder)) for folder in (tmp_path / "out").iterdir()] == [25]


def test_two_files_of_one_name_never_share_a_folder(videos, tmp_path):
    other = write_media(tmp_path / "a.mkv", grey_pictures([0]))
    with pytest.raises(vc.ViewcastError, match="same name"):
        vc.analyze([videos / "a.mp4", other], tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_memory_does_not_grow_with_length(tmp_path):
    def peak(steps):
        sound = panned(0, 0, steps / 5)
        path = write_media(
            tmp_path / f"{steps}.mov",
            grey_pictures([0] * steps),
            sound=sound,
            sound_codec="pcm_s16le",
        )
        tracemalloc.start()
        vc.analyze(path, tmp_path / "out", ambisonics="ambix")
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    assert peak(220) < peak(110) + 1e6


def test_the_command_reports_each_file(videos, tmp_path, cli):
    write_wav(videos / "a.wav", panned(-90, 0, 0.6))
    run = cli(
        "analyze",
        *videos.iterdir(),
        "--ambisonics",
        "ambix",
        "--workers",
        1,
        "-o",
        tmp_path / "out",
    )
    assert run.code == 1
    assert "a: done (mono video; ambix audio from a.wav)" in run.out
    assert "no direction known" in run.out
    (line,) = run.err.splitlines()
    assert "b.mp4 is truncated" in line

    for name in ("sheet.png", "moving.mp4"):
        preview = ("maps", "preview", tmp_path / "out/a", "--video", videos / "a.mp4")
        assert cli(*preview, "-o", tmp_path / name).code == 0
    assert imread(tmp_path / "sheet.png").std() > 0.1
    with av.open(tmp_path / "moving.mp4") as container:
        assert len(list(container.decode(video=0))) == 3
    assert "would be lost" in cli(*preview, "-o", videos / "a.mp4").err
    assert "would be lost" in cli(*preview[:3], "-o", videos / "a.mp4").err
    assert cli(*preview[:3], "-o", tmp_path / "moving.mp4").code == 0


def test_the_overlay_marks_what_is_seen_and_heard():
    def spot(rows, row, col):
        maps = np.zeros((1, rows, 2 * rows))
        maps[0, row, col] = 1
        return maps

    red, _, blue = overlay(vc.Content(spot(96, 48, 144), spot(48, 24, 24)), 0).transpose(2, 0, 1)
    assert miss_deg(red, 90, 0) < 3
    assert 10 < miss_deg(blue, -90, 0) < 18


def test_video_work_needs_no_pytorch(tmp_path):
    code = """
import sys
sys.modules["torch"] = sys.modules["transformers"] = None
import viewcast as vc
from viewcast.synthetic.writing import write_scenes

videos = write_scenes("scenes", 1, 1, 1, rows=32)
vc.analyze(videos, "content")
vc.package(videos / "scene-000.mp4", "tiles", tiles=(1, 2), crfs=[30])
"""
    subprocess.run([sys.executable, "-c", code], check=True, cwd=tmp_path)
    assert (tmp_path / "tiles/manifest.mpd").is_file()
