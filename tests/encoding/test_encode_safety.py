"""An encode that goes wrong stops early, loses nothing, and gives nobody's path away."""

import errno
import json
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
from encoding.encode_inputs import ROWS, audience_at, grainy_video, lumas, snapshot, viewers_table

import viewcast as vc
from viewcast.encoding import segments
from viewcast.encoding.job import EncodeJob

SMALL = {"rungs": [(ROWS, 30)], "segment_s": 1, "workers": 1}
KILLED_AT_THE_THIRD_SEGMENT = """
import os, signal, sys
import viewcast as vc
from viewcast.media.fragments import SegmentEncoder
finish, finished = SegmentEncoder.finish, []
def counted(self):
    if len(finished) == 2:
        os.kill(os.getpid(), signal.SIGKILL)
    finished.append(self)
    return finish(self)
SegmentEncoder.finish = counted
vc.encode(sys.argv[1], sys.argv[2], rungs=["96:24"], segment_s=1, workers=1)
"""


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return grainy_video(tmp_path_factory.mktemp("source") / "clip.mp4")


@pytest.fixture
def encoded_segments(monkeypatch):
    """The numbers of the segments that are encoded from now on."""
    numbers, original = [], segments.SegmentEncoder

    def counted(stream_format, number, *others):
        numbers.append(number)
        return original(stream_format, number, *others)

    monkeypatch.setattr(segments, "SegmentEncoder", counted)
    return numbers


def maps_of(directory):
    page = directory / vc.Encode.load(directory).folder / "maps" / "0.json"
    return [segment["maps"] for segment in json.loads(page.read_text())["segments"]]


def test_an_unknown_id_stops_before_any_encoding(clip, tmp_path, encoded_segments):
    with pytest.raises(vc.ViewcastError, match=r"no video 'clip'.*'hall'.*video="):
        vc.encode(clip, tmp_path / "out", viewers_table(0, video="hall"))
    assert not encoded_segments


def test_viewers_who_outlast_the_video_stop_it(clip, tmp_path, encoded_segments):
    with pytest.raises(vc.ViewcastError, match=r"lasts 3\.0 s.*until 19\.8 s"):
        vc.encode(clip, tmp_path / "out", audience_at(0, seconds=20))
    assert not encoded_segments


def test_one_broken_clock_among_many_viewers_does_not_stop_it(clip, tmp_path):
    table = pl.concat([viewers_table(0), viewers_table(0, 1, seconds=20, first=99)])
    assert vc.encode(clip, tmp_path / "out", table, **SMALL).audience_viewers == 31


def test_a_folder_of_other_files_is_left_alone(clip, tmp_path):
    (tmp_path / "manifest.mpd").write_text("mine")
    with pytest.raises(vc.ViewcastError, match="other files"):
        vc.encode(clip, tmp_path)
    assert (tmp_path / "manifest.mpd").read_text() == "mine"


def test_a_damaged_source_leaves_the_earlier_encode_whole(clip, tmp_path):
    vc.encode(clip, tmp_path / "out", **SMALL)
    before = snapshot(tmp_path / "out")
    whole = grainy_video(tmp_path / "whole.mp4", muxer={"movflags": "faststart"}).read_bytes()
    (tmp_path / "clip.mp4").write_bytes(whole[: len(whole) * 3 // 4])
    with pytest.raises(vc.ViewcastError, match=r"truncated|damaged"):
        vc.encode(tmp_path / "clip.mp4", tmp_path / "out", **SMALL)
    assert before.items() <= snapshot(tmp_path / "out").items()


def test_a_full_disk_at_any_write_leaves_the_earlier_encode_whole(clip, tmp_path, monkeypatch):
    vc.encode(clip, tmp_path / "out", **SMALL)
    before, sync, failures = snapshot(tmp_path / "out"), os.fsync, 0
    while True:

        def sync_if_room(descriptor, room=failures, files=set()):  # noqa: B006
            files.add(os.fstat(descriptor).st_ino)
            if len(files) > room:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            sync(descriptor)

        monkeypatch.setattr(os, "fsync", sync_if_room)
        try:
            vc.encode(clip, tmp_path / "out", audience_at(90), **SMALL)
            break
        except vc.ViewcastError as error:
            assert "No space left" in str(error)  # noqa: PT017
        assert before.items() <= snapshot(tmp_path / "out").items()
        failures += 1
    assert failures > 5


def test_a_killed_job_leaves_the_earlier_encode_and_resumes(clip, tmp_path, encoded_segments):
    out = tmp_path / "out"
    vc.encode(clip, out, **SMALL)
    before = snapshot(out)
    killed = subprocess.run([sys.executable, "-c", KILLED_AT_THE_THIRD_SEGMENT, clip, out])
    assert killed.returncode == -9
    assert before.items() <= snapshot(out).items()

    encoded_segments.clear()
    options = SMALL | {"rungs": ["96:24"]}
    vc.encode(clip, out, **options)
    assert encoded_segments == [2]
    vc.encode(clip, tmp_path / "clean", **options)
    resumed, clean = (lumas(each / "master.m3u8") for each in (out, tmp_path / "clean"))
    source = lumas(clip)
    assert np.mean((resumed - source) ** 2) == pytest.approx(np.mean((clean - source) ** 2), 0.05)
    assert not list(tmp_path.glob(".partial*")) + list(out.glob("*/progress"))


def test_the_same_job_again_does_nothing_unless_a_file_is_gone(clip, tmp_path, encoded_segments):
    first = vc.encode(clip, tmp_path / "out", **SMALL)
    encoded_segments.clear()
    assert vc.encode(clip, tmp_path / "out", **SMALL) == first
    assert not encoded_segments
    lost = next((tmp_path / "out").glob("*/*/1.m4s"))
    lost.unlink()
    vc.encode(clip, tmp_path / "out", **SMALL)
    assert lost.exists()


def test_a_replaced_encode_is_kept_for_a_day(clip, tmp_path, monkeypatch):
    out, now = tmp_path / "out", time.time()
    folders = [
        vc.encode(clip, out, **SMALL | {"rungs": [(48, crf)]}).folder for crf in (30, 31, 30)
    ]
    assert len(set(folders)) == 3
    assert all((out / folder).is_dir() for folder in folders)
    monkeypatch.setattr(time, "time", lambda: now + 25 * 3600)
    vc.encode(clip, out, **SMALL)
    assert [(out / folder).is_dir() for folder in folders] == [False, False, True]


def test_four_viewers_leave_no_trace(clip, tmp_path):
    vc.encode(clip, tmp_path / "four", audience_at(120, 4), versions=2, **SMALL)
    vc.encode(clip, tmp_path / "none", versions=2, **SMALL)
    four, none = (tmp_path / name for name in ("four", "none"))
    assert maps_of(four) == maps_of(none)
    assert vc.Encode.load(four).audience_viewers == 0
    assert not list(four.glob("*/audience"))


def test_maps_change_only_after_five_more_viewers(clip, tmp_path):
    out, table = tmp_path / "out", viewers_table(0, 20)
    first = vc.encode(clip, out, table, **SMALL)
    maps = maps_of(out)
    four_more = pl.concat([table, viewers_table(150, 4, first=20)])
    assert vc.encode(clip, out, four_more, **SMALL) == first
    vc.encode(clip, out, four_more, **SMALL | {"rungs": ["48:30"]})
    assert maps_of(out) == maps
    vc.encode(clip, out, pl.concat([table, viewers_table(150, 5, first=20)]), **SMALL)
    assert maps_of(out) != maps


def test_corrected_logs_of_as_many_viewers_replace_the_maps(clip, tmp_path):
    vc.encode(clip, tmp_path / "out", audience_at(-90), **SMALL)
    vc.encode(clip, tmp_path / "out", audience_at(90), **SMALL)
    vc.encode(clip, tmp_path / "fresh", audience_at(90), **SMALL)
    assert maps_of(tmp_path / "out") == maps_of(tmp_path / "fresh")


def test_an_encode_of_a_later_release_is_refused(clip, tmp_path):
    (tmp_path / "encode.json").write_text('{"format_version": 2}')
    with pytest.raises(vc.ViewcastError, match="Upgrade"):
        vc.encode(clip, tmp_path)


def test_ctrl_c_does_not_wait_for_the_rest_of_the_sound(tmp_path, monkeypatch):
    sound = {"sound": np.zeros((6 * 48_000, 1)), "layout": "mono"}
    source = grainy_video(tmp_path / "talk.mp4", seconds=6, rate=1, **sound)
    is_storing, has_stopped = threading.Event(), threading.Event()
    store, shutdown = EncodeJob.store, ThreadPoolExecutor.shutdown

    def store_once_stopped(job, files):
        is_storing.set()
        has_stopped.wait()
        store(job, files)

    def shutdown_and_release(pool, *arguments, **options):
        if is_storing.is_set():
            has_stopped.set()
        shutdown(pool, *arguments, **options)

    def interrupt(share):
        is_storing.wait()
        raise KeyboardInterrupt

    monkeypatch.setattr(EncodeJob, "store", store_once_stopped)
    monkeypatch.setattr(ThreadPoolExecutor, "shutdown", shutdown_and_release)
    with pytest.raises(KeyboardInterrupt):
        vc.encode(source, tmp_path / "out", on_progress=interrupt, **SMALL)
    assert [path.name for path in (tmp_path / "out").rglob("*.m4s")] == ["0.m4s"]
    assert vc.encode(source, tmp_path / "out", **SMALL).segments == 6


def test_the_command_says_how_to_resume_after_ctrl_c(cli, clip, tmp_path, monkeypatch):
    def interrupt(job):
        raise KeyboardInterrupt

    monkeypatch.setattr(EncodeJob, "finish", interrupt)
    result = cli("encode", clip, "--rung", "32:30", "-o", tmp_path / "out")
    assert "same command" in result.err
