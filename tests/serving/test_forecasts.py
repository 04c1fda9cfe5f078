"""The service against the library, over HTTP and WebSockets."""

import asyncio
import json
from base64 import urlsafe_b64decode, urlsafe_b64encode
from contextlib import ExitStack
from hashlib import blake2b
from pathlib import Path

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families
from scipy.spatial.transform import Rotation
from websockets.exceptions import ConnectionClosed

import viewcast as vc
from viewcast.adaptation.allocation import choose_rungs
from viewcast.adaptation.loading import ManifestLibrary
from viewcast.logs.conventions import Convention
from viewcast.serving import grids
from viewcast.serving.batching import Batcher
from viewcast.serving.messages import Answer, VideoFacts
from viewcast.serving.metrics import Metrics
from viewcast.serving.service import Service
from viewcast.serving.settings import Settings
from viewcast.sphere import tiles

VIDEO, OTHER = "scene-000", "scene-001"
STILL = [{"time": 0, "yaw": 0, "pitch": 0}]


@pytest.fixture(scope="module")
def library(world):
    predictor, catalogue = vc.load(), vc.Catalogue(world.audience)

    def forecast(video, samples):
        tracker = predictor.track(catalogue.get(video))
        for sample in samples:
            tracker.observe(**sample)
        return tracker.forecast()

    return forecast


def assert_same_path(answer, forecast):
    for name in ("times", "yaw", "pitch"):
        np.testing.assert_allclose(answer[name], getattr(forecast, name), atol=0.02)


def test_a_forecast_its_tiles_and_its_rungs_are_the_librarys(service, world, library):
    samples = world.samples[VIDEO][0][:40]
    span = {"rows": 6, "cols": 12, "start": 9, "duration": 6}
    segment = {"index": 10, "budget_bits": 3e6}
    answer = service.forecast(VIDEO, samples, tiles=span, segment=segment, fov=[98, 83]).json()
    Answer.model_validate(answer)
    expected = library(VIDEO, samples)
    assert_same_path(answer, expected)
    assert answer["audience_viewers"] == 5
    share, seen = expected.segment(9, 6, 6, 12, (100, 80))
    np.testing.assert_allclose(answer["tiles"]["share"], share, atol=1e-4)
    np.testing.assert_allclose(answer["tiles"]["seen"], seen, atol=1e-4)
    choice = choose_rungs(expected, ManifestLibrary(world.manifests)[VIDEO], 10, 3e6, (100, 80))
    assert answer["segment"]["rungs"] == choice.rungs.tolist()
    assert answer["segment"]["bits"] == choice.bits <= 3e6
    movie = json.loads(Path(world.manifests, f"{VIDEO}.json").read_text())
    assert answer["segment"]["rung_bits"] == np.sum(movie["segment_sizes_bits"][10], 0).tolist()


def test_the_rate_controller_sets_a_budget_from_the_network(service):
    def decision(buffer_s, recent_bps=2e6):
        network = {"throughput_bps": 6e6, "recent_bps": recent_bps, "buffer_s": buffer_s}
        segment = {"index": 4, "network": network | {"max_buffer_s": 5}}
        return service.forecast(VIDEO, STILL, segment=segment).json()["segment"]

    full, empty = decision(4), decision(0)
    # A download may use 60% of the buffer at the recent rate, and 85% of the lasting rate.
    assert full["budget_bits"] == 0.6 * 4 * 2e6
    assert decision(4, recent_bps=6e6)["budget_bits"] == 0.85 * 6e6
    assert empty["bits"] < full["bits"] <= full["budget_bits"]


def test_state_carries_a_viewer_between_replicas(service, serve, world, library):
    replicas, samples, state = (
        [service, serve(audience=world.audience)],
        world.samples[VIDEO][1],
        None,
    )
    for turn, start in enumerate(range(0, 70, 7)):
        answer = replicas[turn % 2].forecast(VIDEO, samples[start : start + 7], state=state).json()
        state = answer["state"]
        assert_same_path(answer, library(VIDEO, samples[: start + 7]))
    assert_same_path(service.forecast(VIDEO, [], state=state).json(), library(VIDEO, samples[:70]))


def test_a_state_for_another_video_or_cut_short_is_refused(service):
    state = service.forecast(VIDEO, STILL).json()["state"]
    for video, given in [(OTHER, state), (VIDEO, state[:-8]), (VIDEO, "é!"), (VIDEO, "abcde")]:
        refusal = service.forecast(video, STILL, state=given)
        assert refusal.status_code == 422
        assert "state is damaged" in refusal.json()["detail"]


def test_an_edited_state_is_refused_or_gives_a_finite_forecast(service, world):
    samples, random = world.samples[VIDEO][0], np.random.default_rng(0)
    state = service.forecast(VIDEO, samples[:30]).json()["state"]
    honest, statuses = np.frombuffer(urlsafe_b64decode(state)[8:]), set()
    values = [np.nan, np.inf, 0, -1, 1e-300, 400, 9e11, -9e11]
    edits = [(place, value) for place in range(16) for value in values]
    for place, value in edits + [(random.integers(len(honest)), v) for v in 5 * values]:
        numbers = honest.copy()
        numbers[place] = value
        check = blake2b(numbers.tobytes() + VIDEO.encode(), digest_size=8).digest()
        edited = urlsafe_b64encode(check + numbers.tobytes()).decode()
        answer = service.forecast(VIDEO, samples[30 : 30 + place % 2], state=edited)
        statuses.add(answer.status_code)
        assert answer.status_code == 422 or np.isfinite(answer.json()["yaw"]).all()
    assert statuses == {200, 422}


def test_a_socket_gives_what_one_request_would(service, world, library):
    samples = world.samples[OTHER][0][:50]
    with service.socket(f"video={OTHER}") as socket:
        for sample in samples:
            socket.tell(samples=[sample])
        answer = socket.ask(id=7, segment={"index": 12, "budget_bits": 0})
        assert answer["id"] == 7
        assert_same_path(answer, library(OTHER, samples))
        assert np.shape(answer["segment"]["rungs"]) == (3, 6)
        assert not np.any(answer["segment"]["rungs"])
        afresh = socket.ask(id=8, reset=True, samples=samples[-1:])
        assert_same_path(afresh, library(OTHER, samples[-1:]))


def test_a_socket_outlives_bad_messages(service, library):
    with service.socket(f"video={VIDEO}") as socket:
        assert "no samples" in socket.ask(id=1)["detail"]
        socket.tell(samples=STILL)
        refusal = socket.ask(id=2, samples=[{"time": 0.2, "yaw": 10, "pitch": 131}])
        assert (refusal["id"], refusal["status"]) == (2, 422)
        assert refusal["detail"].startswith("samples.0: pitch 131.0 is outside -90..90")
        assert socket.ask(id=3, tiles={"rows": 0, "cols": 1})["id"] == 3
        for junk in ("{", "[]", b"\xff", "[" * 50_000):
            socket.send(junk)
            assert socket.hear()["status"] == 422
        assert_same_path(socket.ask(id=4), library(VIDEO, STILL))
        with pytest.raises(ConnectionClosed):
            socket.ask(padding=" " * 200_000)


def test_a_socket_needs_a_video(service):
    with service.socket("") as socket:
        assert "?video=ID" in socket.hear()["detail"]


def test_one_batch_of_unlike_questions_answers_each_as_if_alone(world):
    bodies = []
    for number in range(12):
        video = [VIDEO, OTHER, "new"][number % 3]
        body = {"video": video, "samples": world.samples[VIDEO][number % 2][: 10 + 4 * number]}
        if number % 4:
            body["tiles"] = {"rows": 2 + (number == 5), "cols": 4, "start": 2 + number}
        if video != "new" and number:
            body["segment"] = {"index": 3 + number, "budget_bits": 1e6 + 4e5 * number}
        bodies.append(json.dumps(body).encode())

    async def run():
        service = Service(Settings(audience=world.audience, manifests=world.manifests))
        alone = [await service.forecast(body) for body in bodies]
        together = await asyncio.gather(*map(service.forecast, bodies))
        return alone, together, service.metrics.text().decode()

    alone, together, metrics = asyncio.run(run())
    assert "viewcast_batch_size_count 13.0" in metrics
    for one, batched in zip(alone, together, strict=True):
        assert one.keys() == batched.keys()
        np.testing.assert_allclose(batched["yaw"], one["yaw"], atol=0.01)
        if "tiles" in one:
            np.testing.assert_allclose(batched["tiles"]["seen"], one["tiles"]["seen"], atol=2e-3)
        if "segment" in one:
            assert batched["segment"]["rungs"] == one["segment"]["rungs"]


def test_an_error_in_a_batch_reaches_only_its_cause():
    async def run():
        batcher = Batcher(lambda items: [1 / item for item in items], Metrics())
        return await asyncio.gather(*map(batcher.submit, range(-70, 70)), return_exceptions=True)

    results = asyncio.run(run())
    assert isinstance(results.pop(70), ZeroDivisionError)
    assert results == [1 / item for item in range(-70, 70) if item]


def test_many_sockets_each_get_their_own_answer(service):
    with ExitStack() as stack:
        sockets = [stack.enter_context(service.socket(f"video={VIDEO}")) for _ in range(12)]
        for number, socket in enumerate(sockets):
            socket.tell(id=number, samples=[{"time": number, "yaw": 10 * number, "pitch": 0}])
        for number, socket in enumerate(sockets):
            answer = socket.hear()
            assert (answer["id"], answer["times"][0]) == (number, pytest.approx(number + 0.2))
            assert answer["yaw"][0] == pytest.approx(10 * number, abs=8)
        assert service.metric("viewcast_websockets") >= 12


def test_webxr_quaternions_in_milliseconds_give_the_same_forecast(serve, world, library):
    convention = Convention("quaternion", axes="webxr", time_unit="ms")
    served, samples = serve(audience=world.audience, convention=convention), world.samples[VIDEO][0]
    # In WebXR y is up, a turn about y is to the left, and a turn about x is upward.
    turns = Rotation.from_euler("YX", [(-s["yaw"], s["pitch"]) for s in samples], degrees=True)
    posed = [
        dict(zip(("time", "qx", "qy", "qz", "qw"), (1000 * s["time"], *q), strict=True))
        for s, q in zip(samples, turns.as_quat().tolist(), strict=True)
    ]
    expected = library(VIDEO, samples)
    assert_same_path(served.forecast(VIDEO, posed).json(), expected)
    with served.socket(f"video={VIDEO}") as socket:
        for sample in posed:
            socket.tell(samples=[sample])
        assert_same_path(socket.ask(id=0), expected)
    with served.socket(f"video={VIDEO}&convention=viewcast") as socket:
        assert_same_path(socket.ask(id=0, samples=samples), expected)
    assert "qx: Field required" in served.forecast(VIDEO, samples).json()["detail"]
    assert "length 2" in served.forecast(VIDEO, [posed[0] | {"qw": 2}]).json()["detail"]


def test_an_unknown_video_is_forecast_from_poses_and_counted(service, world, library):
    samples, video = world.samples[VIDEO][0][:20], '../"é\n'
    before = service.metric("viewcast_unknown_video_forecasts_total")
    answer = service.forecast(video, samples).json()
    service.forecast(VIDEO, samples)
    assert answer["audience_viewers"] == 0
    assert_same_path(answer, library(video, samples))
    assert service.metric("viewcast_unknown_video_forecasts_total") == before + 1
    service.http.get("/no-such-page")
    text = service.http.get("/metrics").text
    families = {family.name for family in text_string_to_metric_families(text)}
    assert {"viewcast_http_responses", "viewcast_forecast_seconds"} <= families
    assert "no-such-page" not in text


@pytest.mark.parametrize(
    ("fields", "status", "words"),
    [
        ({"samples": []}, 422, "no samples"),
        ({"samples": [{"time": 0, "u": 0.5, "v": 0.5}]}, 422, "--form"),
        ({"samples": [*STILL, {"time": 1, "yaw": 0, "pitch": 91}]}, 422, "samples.1: pitch 91"),
        ({"samples": [{"time": 0, "yaw": float("nan"), "pitch": 0}]}, 422, "samples.0.yaw"),
        ({"samples": [{"time": 0, "yaw": 1e300, "pitch": 0}]}, 422, "more than any head"),
        ({"samples": [{"time": 1.7e9, "yaw": 0, "pitch": 0}]}, 422, "samples.0.time"),
        ({"samples": [{"time": 0, "yaw": True, "pitch": 0}]}, 422, "samples.0.yaw"),
        ({"samples": STILL * 10_001}, 413, "10,000"),
        ({"video": 1}, 422, "video"),
        ({"video": "\ud800"}, 422, "JSON"),
        ({"tiles": {"rows": 10**6, "cols": 10**6}}, 422, "tiles.rows"),
        ({"segment": {"index": 20, "budget_bits": 1}}, 422, "0 to 19"),
        ({"segment": {"index": 10**30, "budget_bits": 1}}, 422, "0 to 19"),
        ({"video": "new", "segment": {"index": 0, "budget_bits": 1}}, 404, "no manifest"),
        ({"segment": {"index": 0}}, 422, "either budget_bits or network"),
        ({"fov": [100, 180]}, 422, "fov.1"),
        ({"state": "A" * 70_000}, 422, "state"),
        ({"budget": 1}, 422, "budget"),
    ],
)
def test_bad_requests_get_one_line(service, fields, status, words):
    body = json.dumps({"video": VIDEO, "samples": STILL} | fields)
    refusal = service.http.post("/v1/forecast", content=body)
    assert refusal.status_code == status
    assert words in refusal.json()["detail"]
    assert len(refusal.text) < 300


def test_json_saved_by_windows_is_read(service):
    body = json.dumps({"video": VIDEO, "samples": STILL}, indent=1).replace("\n", "\r\n")
    assert service.http.post("/v1/forecast", content=body.encode("utf-8-sig")).status_code == 200


def test_players_with_many_screens_all_get_rungs_from_grids_built_once(serve, monkeypatch):
    served, built, build = (
        serve(model="last-pose", manifests="1000,4000", tiles=(2, 5)),
        [],
        tiles.TileProjector,
    )
    monkeypatch.setattr(tiles, "TileProjector", lambda *grid: built.append(grid) or build(*grid))
    screens = [[width, height] for width in range(60, 120, 10) for height in range(50, 90, 10)]
    for fov in 2 * screens:
        answer = served.forecast("a", STILL, segment={"index": 0, "budget_bits": 2e6}, fov=fov)
        assert np.shape(answer.json()["segment"]["rungs"]) == (2, 5)
    assert len(screens) == 24
    assert len(built) == 2 * len(screens)  # One for shares, and one for chances.


def test_the_grids_that_are_kept_are_bounded(monkeypatch):
    monkeypatch.setattr(grids, "_MOST_TILES_KEPT", 1100)
    cache = grids.GridCache()

    async def ask():
        return [await cache.ready(1, cols, (90, 90)) for cols in (1, 2, 1, 3)]

    first, _, _, last = asyncio.run(ask())
    assert list(cache._held) == [first, last]


def test_one_manifest_serves_its_own_video_and_a_ladder_serves_all(serve, world):
    def layout(served, video):
        facts = served.http.get("/v1/video", params={"video": video}).json()
        return VideoFacts.model_validate(facts).manifest

    single = serve(model="last-pose", manifests=f"{world.manifests}/{VIDEO}.json")
    assert (layout(single, VIDEO).segments, layout(single, OTHER)) == (20, None)
    ladder = layout(serve(model="last-pose", manifests="1000,4000", tiles=(2, 4)), "any")
    assert (ladder.rows, ladder.cols, ladder.rung_bits) == (2, 4, [1e6, 4e6])


def test_openapi_describes_every_body(service):
    text = service.http.get("/openapi.json").text
    schemas = json.loads(text)["components"]["schemas"]
    referred = {part.partition('"')[0] for part in text.split("#/components/schemas/")[1:]}
    assert {"ForecastRequest", "Answer", "ViewingPost"} <= referred <= schemas.keys()
    assert schemas["Sample"]["required"] == ["time", "yaw", "pitch"]
