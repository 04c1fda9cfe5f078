"""A running service takes up new audiences and manifests."""

import json
import shutil
import time
from pathlib import Path

import pytest

import viewcast as vc
from viewcast.logs.writing import write_traces
from viewcast.serving import videos
from viewcast.synthetic.viewers import generate_traces

VIDEO, OTHER = "scene-000", "scene-001"


@pytest.fixture(autouse=True)
def quick_looks(monkeypatch):
    monkeypatch.setattr(videos, "REFRESH_S", 0.02)
    monkeypatch.setattr(videos, "_REST_PER_SCAN", 0)


@pytest.fixture(scope="module")
def traces():
    return generate_traces(2, 8, 20)


def soon(condition):
    return any(condition() or time.sleep(0.02) for _ in range(1000))


def facts(served, video):
    return served.http.get("/v1/video", params={"video": video}).raise_for_status().json()


def write_anew(traces, place):
    if place.suffix:
        write_traces(traces, place)
    else:
        shutil.rmtree(place, ignore_errors=True)
        vc.Catalogue.write(traces, place)


@pytest.mark.parametrize("name", ["audiences", "views.parquet"])
def test_new_audiences_reach_open_sockets(serve, world, traces, tmp_path, name):
    write_anew(traces.select([VIDEO], traces.viewers[:2]), tmp_path / name)
    served, samples = serve(audience=str(tmp_path / name)), world.samples[VIDEO][0][:30]
    assert facts(served, OTHER)["audience_viewers"] == 0
    with served.socket(f"video={VIDEO}") as socket:
        assert socket.ask(id=0, samples=samples)["audience_viewers"] == 2
        write_anew(traces.select(viewers=traces.viewers[:5]), tmp_path / name)
        assert soon(lambda: socket.ask(id=1)["audience_viewers"] == 5)
        answer = socket.ask(id=2)
    tracker = vc.load().track(vc.Catalogue(world.audience)[VIDEO])
    for sample in samples:
        tracker.observe(**sample)
    assert answer["yaw"] == pytest.approx(tracker.forecast().yaw, abs=0.05)
    assert soon(lambda: facts(served, OTHER)["audience_viewers"] == 5)


def test_a_video_that_was_just_removed_is_unknown_and_no_error(
    serve, traces, tmp_path, monkeypatch
):
    monkeypatch.setattr(videos, "REFRESH_S", 1000)
    write_anew(traces, tmp_path / "audiences")
    served = serve(model="last-pose", audience=str(tmp_path / "audiences"))
    write_anew(traces.select([OTHER]), tmp_path / "audiences")
    assert facts(served, VIDEO)["audience_viewers"] == 0


def test_manifests_are_added_replaced_and_removed(serve, world, tmp_path):
    first, second = (Path(world.manifests, f"{video}.json") for video in (VIDEO, OTHER))
    shutil.copy(first, tmp_path)
    served = serve(model="last-pose", manifests=str(tmp_path))

    def rows(video):
        return (facts(served, video)["manifest"] or {}).get("rows")

    assert (rows(VIDEO), rows(OTHER)) == (4, None)
    shutil.copy(second, tmp_path)
    assert soon(lambda: rows(OTHER) == 3)
    shutil.copy(second, tmp_path / first.name)
    assert soon(lambda: rows(VIDEO) == 3)
    (tmp_path / first.name).unlink()
    assert soon(lambda: rows(VIDEO) is None)


def test_a_half_copied_file_changes_nothing_until_it_is_whole(serve, world, tmp_path, caplog):
    path = Path(shutil.copy(Path(world.manifests, f"{VIDEO}.json"), tmp_path))
    served, movie = serve(model="last-pose", manifests=str(tmp_path)), json.loads(path.read_text())
    before = facts(served, VIDEO)
    shorter = json.dumps(movie | {"segment_sizes_bits": movie["segment_sizes_bits"][:7]})
    path.write_text(shorter[:100])
    assert soon(lambda: served.metric("viewcast_reload_errors_total") >= 3)
    assert facts(served, VIDEO) == before
    assert 1 <= caplog.text.count("goes on with what it had") <= 2  # It may be read while empty.
    path.write_text(shorter)
    assert soon(lambda: facts(served, VIDEO)["manifest"]["segments"] == 7)


def test_a_days_audiences_in_a_bucket_are_taken_up(serve, traces, bucket):
    vc.Catalogue.write(traces.select(viewers=traces.viewers[:2]), f"{bucket}/audiences")
    served = serve(model="last-pose", audience=f"{bucket}/audiences")
    assert facts(served, VIDEO)["audience_viewers"] == 2
    vc.Catalogue.write(traces.select(viewers=traces.viewers[2:]), f"{bucket}/audiences")
    assert soon(lambda: facts(served, VIDEO)["audience_viewers"] == 8)
