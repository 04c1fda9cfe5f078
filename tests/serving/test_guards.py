"""The safe defaults. Other addresses are only ever named: all traffic stays on 127.0.0.1."""

import socket as sockets

import pytest
from websockets.exceptions import InvalidStatus

from viewcast.errors import ViewcastError
from viewcast.serving import guard
from viewcast.serving.settings import Settings

TOKEN, WRITE_TOKEN = "read+token/0123456789=", "write-token-0123456789"
STILL = [{"time": 0, "yaw": 0, "pitch": 0}]


def handshake(served, **options):
    try:
        with served.socket("video=a", **options) as socket:
            return len(socket.ask(id=0, samples=STILL)["yaw"]) and 101
    except InvalidStatus as refusal:
        return refusal.response.status_code


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "localhost.example.com", "0"])
def test_any_address_but_loopback_needs_a_token(host):
    with pytest.raises(ViewcastError, match="needs a token"):
        Settings(host=host)
    assert TOKEN not in repr(Settings(host=host, token=TOKEN))


def test_the_default_is_loopback():
    assert Settings().host == "127.0.0.1"
    assert all(Settings(host=host).token is None for host in ("localhost", "::1", "127.0.0.2"))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"token": ""}, "16 to 512"),
        ({"write_token": "secret"}, "16 to 512"),
        ({"token": TOKEN, "write_token": TOKEN}, "browsers hold"),
        ({"allow_origins": ["example.com"]}, "not an origin"),
        ({"allow_origins": ["https://*.example.com"]}, "not an origin"),
        ({"allow_origins": ["null"]}, "not an origin"),
    ],
)
def test_weak_settings_are_refused(options, words):
    with pytest.raises(ViewcastError, match=words):
        Settings(**options)


def test_a_token_guards_all_but_health_and_the_pages_code(serve):
    served = serve(model="last-pose", token=TOKEN)
    right, wrong = ({"Authorization": f"Bearer {t}"} for t in (TOKEN, TOKEN[:-1]))
    statuses = [served.forecast("a", STILL, h).status_code for h in (None, wrong, right)]
    assert statuses == [401, 401, 200]
    assert "is missing" in served.forecast("a", STILL).json()["detail"]
    assert "is wrong" in served.forecast("a", STILL, wrong).json()["detail"]
    for path in ("/metrics", "/v1/page", "/v1/video?video=a"):
        assert [served.http.get(path, headers=h).status_code for h in (None, right)] == [401, 200]
    for path in ("/healthz", "/", "/static/viewcast.js"):
        assert served.http.get(path).status_code == 200
    assert served.http.get("/healthz", headers={"Host": "forecasts.example.com"}).status_code == 200
    assert handshake(served) == handshake(served, additional_headers=wrong) == 401
    assert handshake(served, additional_headers=right) == 101
    offers = [["viewcast.v1", f"bearer.{t.encode().hex()}"] for t in (TOKEN, WRITE_TOKEN)]
    assert [handshake(served, subprotocols=offer) for offer in offers] == [101, 401]


def test_other_origins_and_other_names_for_loopback_are_refused(service):
    for origin in ("https://example.com", "null", "http://127.0.0.1:1"):
        assert service.forecast("a", STILL, {"Origin": origin}).status_code == 403
        assert handshake(service, origin=origin) == 403
    assert handshake(service, origin=service.url) == 101
    for host, status in [("example.com", 403), ("localhost:80", 200), ("[::1]:80", 200)]:
        headers = {"Host": host, "Origin": f"http://{host}"}
        assert service.forecast("a", STILL, headers).status_code == status


def test_an_allowed_origin_gets_cors_headers(serve):
    served = serve(model="last-pose", token=TOKEN, allow_origins=["https://Player.example.com/"])
    origin = {"Origin": "https://player.example.com"}
    asked = {"Access-Control-Request-Method": "POST"}
    asked["Access-Control-Request-Headers"] = "authorization,content-type"
    assert served.http.options("/v1/forecast", headers=origin | asked).status_code == 200
    bearer = {"Authorization": f"Bearer {TOKEN}"}
    for headers, status in [(origin, 401), (origin | bearer, 200)]:
        answer = served.forecast("a", STILL, headers)
        assert answer.status_code == status
        assert answer.headers["access-control-allow-origin"] == origin["Origin"]
    assert (
        served.forecast("a", STILL, bearer | {"Origin": "https://example.com"}).status_code == 403
    )


def test_only_a_backend_with_the_write_token_may_post(serve, service, world, tmp_path):
    served = serve(model="last-pose", token=TOKEN, write_token=WRITE_TOKEN, store=tmp_path / "s.db")

    def status(target, token, **headers):
        body = {"video": "a", "samples": world.samples["scene-000"][0]}
        headers["Authorization"] = f"Bearer {token}"
        return target.http.post("/v1/viewings", json=body, headers=headers).status_code

    assert status(service, WRITE_TOKEN) == 403
    assert status(served, TOKEN) == 401
    assert status(served, WRITE_TOKEN, Origin=served.url) == 403
    assert status(served, WRITE_TOKEN) == 200


def test_connections_are_limited_and_health_still_answers(serve):
    served = serve(model="last-pose", max_connections=2)
    with served.socket("video=a"), served.socket("video=a"):
        assert handshake(served) == served.forecast("a", STILL).status_code == 429
        assert served.http.get("/healthz").status_code == 200
    while served.metric("viewcast_websockets"):
        pass
    assert handshake(served) == 101


@pytest.mark.parametrize(
    ("rest", "status"),
    [
        (b"Content-Length: 99999999999\r\n\r\n", b"413"),
        (b"Transfer-Encoding: chunked\r\n\r\n200000\r\n" + b" " * (2**20 + 1), b"413"),
        (b"Content-Length: 10\r\n\r\n{", b"408"),
    ],
    ids=["stated", "chunked", "stalled"],
)
def test_an_unfinished_body_is_answered(service, monkeypatch, rest, status):
    monkeypatch.setattr(guard, "BODY_TIMEOUT_S", 0.05 if status == b"408" else 30)
    with sockets.create_connection(("127.0.0.1", service.port), timeout=30) as connection:
        connection.sendall(b"POST /v1/forecast HTTP/1.1\r\nHost: localhost\r\n" + rest)
        assert connection.recv(1000).split()[1] == status


def test_only_the_pages_own_files_are_served(service):
    for path in ("/static/..%2Fapp.py", "/static/app.py", "/media/0/video", "/docs"):
        assert service.http.get(path).status_code == 404
