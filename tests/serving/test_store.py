import asyncio
import os
import sqlite3
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

import viewcast as vc
from viewcast.audience.sums import Audience
from viewcast.errors import ViewcastError
from viewcast.logs.conventions import Convention
from viewcast.serving import store as storing
from viewcast.serving import videos
from viewcast.serving.metrics import Metrics
from viewcast.serving.settings import Settings
from viewcast.serving.store import AudienceStore

VIDEO, WRITE_TOKEN = "scene-000", "write-token-0123456789"


@pytest.fixture
def store(tmp_path):
    return AudienceStore(tmp_path / "a b?#%.db", writable=True)


@pytest.fixture
def writer(serve, world, tmp_path):
    return serve(audience=world.audience, store=tmp_path / "posts.db", write_token=WRITE_TOKEN)


def post(served, video, samples, key="", **fields):
    headers = {"Authorization": f"Bearer {WRITE_TOKEN}", "Idempotency-Key": key}
    body = {"video": video, "samples": samples, **fields}
    return served.http.post("/v1/viewings", json=body, headers=headers)


def held_in(store, video=VIDEO):
    (audience,) = store.stretches(video) or [Audience(video)]
    return audience


def assert_same_audience(found, expected):
    assert (found.viewers, found.first_step) == (expected.viewers, expected.first_step)
    np.testing.assert_allclose(found.sums, expected.sums, atol=1e-3)


def test_concurrent_posts_sum_as_an_audience_does_and_retries_count_once(store, world):
    random, whole = np.random.default_rng(0), world.viewings[VIDEO][0]
    cuts = [whole.cut(slice(random.integers(49), random.integers(50, 101))) for _ in range(8)]
    cuts = [
        replace(cut, viewer=str(number), steps=cut.steps + random.integers(300))
        for number, cut in enumerate(cuts)
    ]

    def add(number):
        return store.add([Audience(VIDEO).add([cuts[number]])], bytes([number]))

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(add, sorted(2 * list(range(8))))) == 8
    assert_same_audience(held_in(store), Audience(VIDEO).add(cuts))
    assert list(store.stamps([VIDEO, "other"])) == [VIDEO]


def test_no_file_keeps_a_path_or_an_earlier_sum(store, world):
    earlier = []
    for number, viewing in enumerate(world.viewings[VIDEO]):
        earlier += [held_in(store).sums, Audience(VIDEO).add([viewing]).sums]
        store.add([Audience(VIDEO).add([viewing])], bytes([number]))
    assert list(store.path.parent.iterdir()) == [store.path]
    held = store.path.read_bytes()

    def steps_found(sums):
        return sum(step[step[:, 0].real.argmax()].tobytes() in held for step in sums)

    assert steps_found(held_in(store).sums) > 90
    # Where viewers were in different bands of pitch, one's terms are the whole of that band's sum.
    final = held_in(store).sums
    for sums in earlier[1:]:
        bands = (np.arange(len(sums)), sums[..., 0].real.argmax(axis=1))
        changed = sums[(sums[bands] != final[bands]).any(axis=1)]
        assert len(changed) > 50
        assert steps_found(changed) == 0
    assert os.name != "posix" or store.path.stat().st_mode & 0o077 == 0


def test_receipts_are_forgotten_after_a_week(store, world, monkeypatch):
    posted, today = Audience(VIDEO).add(world.viewings[VIDEO][:1]), storing._today()
    for days, counted in [(0, True), (7, False), (8, True)]:
        monkeypatch.setattr(storing, "_today", lambda days=days: today + days)
        store.forget_old_receipts()
        assert store.add([posted], b"receipt") is counted


def test_a_writer_killed_halfway_leaves_the_store_as_it_was(store, world):
    posted = Audience(VIDEO).add(world.viewings[VIDEO][:1])
    store.add([posted], b"1")
    before = store.path.read_bytes()
    script = (
        "import os, sqlite3, sys; db = sqlite3.connect(sys.argv[1]); "
        "db.execute('PRAGMA cache_size = 1'); "
        "db.execute('UPDATE blocks SET sums = zeroblob(length(sums))'); os._exit(9)"
    )
    subprocess.run([sys.executable, "-c", script, store.path], check=False)
    assert store.path.read_bytes() != before
    assert_same_audience(held_in(AudienceStore(store.path)), posted)


def test_files_that_are_not_this_store_are_refused_and_left_alone(store, tmp_path):
    notes, foreign = tmp_path / "notes.txt", tmp_path / "other.db"
    notes.write_text("Not a database, though long enough to be read as one. " * 9)
    with closing(sqlite3.connect(foreign)) as db:
        db.execute("CREATE TABLE mine (x)")
    with closing(sqlite3.connect(store.path)) as db:
        db.execute("PRAGMA user_version = 2")
    for path, words in [
        (notes, "not a database"),
        (foreign, "not an audience"),
        (store.path, "newer"),
    ]:
        before = path.read_bytes()
        with pytest.raises(ViewcastError, match=words):
            AudienceStore(path, writable=True)
        assert path.read_bytes() == before
    with pytest.raises(ViewcastError, match="VIEWCAST_WRITE_TOKEN"):
        AudienceStore(tmp_path / "missing.db")


def test_a_post_joins_the_catalogues_audience_at_once(writer, world, tmp_path):
    earlier, newcomer = world.samples[VIDEO][0], world.samples[VIDEO][1][:30]
    with writer.socket(f"video={VIDEO}") as socket:
        before = socket.ask(id=0, samples=newcomer)
        receipts = [post(writer, VIDEO, earlier, "session-7f3", viewer="alice") for _ in range(2)]
        after = socket.ask(id=1)
    assert [r.json() for r in receipts] == [
        {"counted": counted, "audience_viewers": 6} for counted in (True, False)
    ]
    tracker = vc.load().track(vc.Catalogue(world.audience)[VIDEO].add(world.viewings[VIDEO][:1]))
    for sample in newcomer:
        tracker.observe(**sample)
    assert (before["audience_viewers"], after["audience_viewers"]) == (5, 6)
    assert after["yaw"] != before["yaw"]
    np.testing.assert_allclose(after["yaw"], tracker.forecast().yaw, atol=0.02)
    held = (tmp_path / "posts.db").read_bytes()
    assert b"alice" not in held
    assert b"session-7f3" not in held


def test_keys_tell_equal_viewings_apart_and_small_angles_are_degrees(writer):
    still = [{"time": step / 5, "yaw": 1, "pitch": 0.5} for step in range(20)]
    counted = [post(writer, "new", still, key).json()["counted"] for key in ("", "", "a", "b", "a")]
    assert counted == [True, False, True, True, False]


@pytest.mark.parametrize(
    "convention",
    [
        Convention(angles="radians", flip="yaw", yaw_offset_deg=90, time_unit="ms"),
        Convention("uv", time_unit="ms"),
        Convention("vector", time_unit="ms"),
    ],
)
def test_posts_follow_the_convention(serve, world, tmp_path, convention):
    path, viewing = tmp_path / "s.db", world.viewings[VIDEO][0]
    served = serve(model="last-pose", store=path, write_token=WRITE_TOKEN, convention=convention)
    samples = [
        {
            "time": 1000 * s["time"],
            "yaw": np.radians(90 - s["yaw"]),
            "pitch": np.radians(s["pitch"]),
        }
        | {"u": 0.5 + s["yaw"] / 360, "v": 0.5 - s["pitch"] / 180, "clock": 5 + s["time"]}
        | dict(zip("xyz", direction, strict=True))
        for s, direction in zip(world.samples[VIDEO][0], viewing.directions.tolist(), strict=True)
    ]
    assert post(served, VIDEO, samples).status_code == 200
    assert_same_audience(held_in(AudienceStore(path)), Audience(VIDEO).add([viewing]))


def test_a_bad_post_changes_nothing(writer, world, tmp_path):
    good, before = world.samples[VIDEO][0], (tmp_path / "posts.db").read_bytes()
    for samples, words in [
        ([], "empty"),
        ([*good, {"time": 21, "yaw": 0, "pitch": 120}], "samples.100: pitch 120"),
        ([s | {"time": 1000 * s["time"]} for s in good], "--time-unit"),
        ([s | {"time": 13 * 3600 + s["time"]} for s in good], "12 hours"),
    ]:
        refusal = post(writer, VIDEO, samples)
        assert refusal.status_code == 422
        assert words in refusal.json()["detail"]
    assert (tmp_path / "posts.db").read_bytes() == before


def test_a_broken_store_fails_posts_and_not_forecasts(writer, world, tmp_path):
    samples = world.samples[VIDEO][0]
    (tmp_path / "posts.db").unlink()
    assert post(writer, VIDEO, samples).status_code == 503
    assert writer.forecast(VIDEO, samples).json()["audience_viewers"] == 5
    assert writer.metric("viewcast_store_errors_total") >= 1


def test_a_replica_follows_snapshots(writer, serve, world, tmp_path, cli, monkeypatch):
    monkeypatch.setattr(videos, "REFRESH_S", 0.02)
    live, snapshot, samples = tmp_path / "posts.db", tmp_path / "copy.db", world.samples[VIDEO]
    post(writer, VIDEO, samples[0])
    assert cli("snapshot", live, "-o", snapshot).code == 0
    replica = serve(audience=world.audience, store=snapshot)
    assert replica.forecast(VIDEO, samples[2]).json() == writer.forecast(VIDEO, samples[2]).json()
    assert post(replica, VIDEO, samples[1]).status_code == 403

    post(writer, VIDEO, samples[1])
    assert cli("snapshot", live, "-o", snapshot).code == 0
    assert any(
        replica.forecast(VIDEO, samples[2]).json()["audience_viewers"] == 7 for _ in range(999)
    )
    with pytest.raises(ViewcastError, match="read-only snapshot"):
        AudienceStore(snapshot, writable=True)
    for source in (live, snapshot):
        assert "is no snapshot" in cli("snapshot", source, "-o", live).err


def test_a_post_past_the_manifests_end_is_refused_and_posts_can_be_forgotten(
    serve, world, tmp_path, cli
):
    path, samples = tmp_path / "posts.db", world.samples[VIDEO][0]
    served = serve(manifests=world.manifests, store=path, write_token=WRITE_TOKEN)
    late = [sample | {"time": sample["time"] + 50_000} for sample in samples]
    assert "ends at 20 s" in post(served, VIDEO, late).json()["detail"]
    assert post(served, VIDEO, samples).json()["audience_viewers"] == 1

    assert post(served, "no manifest", late).status_code == 200
    assert "the 1 posted viewings" in cli("forget", path, "--video", "no manifest").out
    assert post(served, "no manifest", samples).json() == {"counted": True, "audience_viewers": 1}
    assert held_in(AudienceStore(path)).viewers == 1
    assert "no posts" in cli("forget", path, "--video", "typo").err
    assert cli("forget", tmp_path / "typo.db", "--video", VIDEO).code == 1
    assert not (tmp_path / "typo.db").exists()


def test_a_service_of_gaze_follows_and_stores_the_gaze(serve, service, world, tmp_path):
    eyes = world.samples[VIDEO][0]
    samples = [
        {"time": s["time"], "yaw": 0, "pitch": 0, "gaze_yaw": s["yaw"], "gaze_pitch": s["pitch"]}
        for s in eyes
    ]
    samples.append(samples[-1] | {"time": 20.0, "gaze_yaw": None, "gaze_pitch": None})
    served = serve(direction="gaze", store=tmp_path / "posts.db", write_token=WRITE_TOKEN)
    expected = service.forecast("new", eyes).json()["yaw"]
    assert served.forecast("new", samples).json()["yaw"] == pytest.approx(expected, abs=0.01)
    with served.socket("video=new") as socket:
        assert socket.ask(id=1, samples=samples)["yaw"] == pytest.approx(expected, abs=0.01)
    assert "follows the gaze" in served.forecast("new", eyes).json()["detail"]
    assert post(served, VIDEO, samples).status_code == 200
    stored = held_in(AudienceStore(tmp_path / "posts.db"))
    assert_same_audience(stored, Audience(VIDEO).add(world.viewings[VIDEO][:1]))


def test_a_reader_notices_other_posts_of_the_same_count(store, world, tmp_path):
    first, second = (Audience(VIDEO).add([viewing]) for viewing in world.viewings[VIDEO][:2])
    store.add([first], b"1")
    store.snapshot(snapshot := tmp_path / "snapshot.db")
    reader = videos.VideoCache(Settings(store=snapshot), vc.load(), Metrics())

    async def follow():
        video = await reader.get(VIDEO)
        store.forget(VIDEO)
        store.add([second], b"2")
        store.snapshot(snapshot)
        await reader.refresh()
        return video.scene_at(0).audience

    assert_same_audience(asyncio.run(follow()), second)


@pytest.mark.parametrize("stray_s", [40_000, 100_000])
def test_a_stray_sample_costs_no_memory_and_blocks_no_post(serve, world, tmp_path, stray_s):
    served = serve(store=tmp_path / "posts.db", write_token=WRITE_TOKEN)
    real, newcomer = world.samples[VIDEO][0], world.samples[VIDEO][1][:30]
    stray = {"time": stray_s, "yaw": 90, "pitch": 0}
    post(served, "clean", real)
    expected = served.forecast("clean", newcomer).json()["yaw"]
    tracemalloc.start()
    try:
        assert post(served, "apart", [stray]).status_code == 200
        assert post(served, "apart", real).json() == {"counted": True, "audience_viewers": 2}
        assert post(served, "together", [*real, stray]).status_code == 200
        answers = [served.forecast(video, newcomer).json() for video in ("apart", "together")]
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()
    for answer in answers:
        assert answer["yaw"] == pytest.approx(expected, abs=0.01)


def test_each_viewer_gets_the_stretch_that_they_are_watching(serve, world, tmp_path):
    served = serve(model="audience", store=tmp_path / "posts.db", write_token=WRITE_TOKEN)
    yaws = {0: -100, 20_000: 30, 90_000: 140}
    for start_s, yaw in yaws.items():
        post(served, VIDEO, [{"time": start_s + t / 5, "yaw": yaw, "pitch": 0} for t in range(60)])
    for start_s, yaw in yaws.items():
        answer = served.forecast(VIDEO, [{"time": start_s + 1, "yaw": 0, "pitch": 0}]).json()
        assert answer["yaw"][-1] == pytest.approx(yaw, abs=10)


def test_a_looping_headset_weighs_as_one_viewer(writer, world, tmp_path):
    loops = [s | {"yaw": s["yaw"] + loop} for loop in range(15) for s in world.samples[VIDEO][0]]
    assert post(writer, "looped", loops).json() == {"counted": True, "audience_viewers": 1}
    held = held_in(AudienceStore(tmp_path / "posts.db"), "looped")
    assert held.sums[..., 0].real.sum(axis=1) == pytest.approx(1, abs=1e-3)


def test_a_headset_that_lies_still_is_no_viewer(writer):
    noise = np.random.default_rng(0).normal(0, 0.02, (1500, 2)).tolist()
    still = [{"time": t / 5, "yaw": 40 + a, "pitch": -60 + b} for t, (a, b) in enumerate(noise)]
    assert post(writer, VIDEO, still).json() == {"counted": False, "audience_viewers": 5}
    assert writer.metric('viewcast_posted_viewings_total{outcome="unworn"}') == 1


def test_a_post_that_moves_as_no_head_does_is_refused(writer, world):
    good = world.samples[VIDEO][0]
    radians = [s | {"yaw": np.radians(s["yaw"]), "pitch": np.radians(s["pitch"])} for s in good]
    frames = [s | {"time": number} for number, s in enumerate(good)]
    frames = [s | {"time": s["time"] * 6} for s in frames]
    for samples, cure in [(radians, "serve --angles radians"), (frames, "serve --time-unit")]:
        refusal = post(writer, "new", samples)
        assert refusal.status_code == 422
        assert refusal.json()["detail"].startswith("samples")
        assert cure in refusal.json()["detail"]
        assert "viewcast import" not in refusal.json()["detail"]


def test_a_store_cut_to_nothing_is_refused_and_left_alone(writer, world, tmp_path):
    path, samples = tmp_path / "posts.db", world.samples[VIDEO]
    post(writer, VIDEO, samples[0])
    assert writer.forecast(VIDEO, samples[2]).json()["audience_viewers"] == 6
    path.write_bytes(b"")
    assert post(writer, VIDEO, samples[1]).status_code == 503
    assert writer.forecast(VIDEO, samples[2]).json()["audience_viewers"] == 6
    with pytest.raises(ViewcastError, match=r"is empty.*backup"):
        AudienceStore(path, writable=True)
    assert path.read_bytes() == b""


@pytest.mark.skipif(os.name != "posix", reason="uses POSIX modes")
def test_a_snapshot_is_private_whatever_its_store_is(store, tmp_path):
    store.path.chmod(0o644)
    store.snapshot(tmp_path / "copy.db")
    assert (tmp_path / "copy.db").stat().st_mode & 0o077 == 0
