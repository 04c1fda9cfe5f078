"""What one connection can take from a service that the test starts on loopback."""

import socket
from contextlib import suppress

import pytest

from viewcast.serving import limits

HEALTH = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"
UPGRADE = (
    b"GET /v1/stream?video=a HTTP/1.1\r\nHost: localhost\r\nUpgrade: websocket\r\n"
    b"Connection: Upgrade\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n"
    b"Sec-WebSocket-Version: 13\r\n\r\n"
)
MIB = 1 << 20


@pytest.fixture
def connection(service):
    with socket.socket() as opened:
        opened.settimeout(20)
        opened.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        yield lambda: opened.connect(("127.0.0.1", service.port)) or opened
    assert service.http.get("/healthz").status_code == 200


def read_to_the_end(connection):
    received = b""
    with suppress(ConnectionResetError):
        while more := connection.recv(MIB):
            received += more
    return received


def send_until_dropped(connection, piece, most_bytes):
    """It is dropped well before the end, whatever the system's own buffers take."""
    with pytest.raises((ConnectionResetError, BrokenPipeError)):  # noqa: PT012
        for _ in range(most_bytes // len(piece)):
            connection.sendall(piece)


@pytest.mark.parametrize(
    ("start", "piece"),
    [
        (b"GET /", b"a"),
        (b"GET / HTTP/1.1\r\nLong: ", b"a"),
        (b"GET / HTTP/1.1\r\n", b"Many: " + b"a" * 100 + b"\r\n"),
        (
            b"POST /v1/forecast HTTP/1.1\r\nHost: localhost\r\n"
            b"Transfer-Encoding: chunked\r\n\r\n0\r\n",
            b"Trailer-Field: " + b"a" * 100 + b"\r\n",
        ),
    ],
    ids=["address", "one header", "many headers", "trailers"],
)
def test_endless_headers_are_cut_off(connection, start, piece):
    (opened := connection()).sendall(start)
    send_until_dropped(opened, piece * (MIB // len(piece)), 32 * MIB)


def test_headers_as_large_as_a_browsers_cookies_are_taken(service):
    assert service.http.get("/healthz", headers={"Cookie": "a" * 30_000}).status_code == 200


def test_a_few_pipelined_requests_are_all_answered(connection):
    (opened := connection()).sendall(9 * HEALTH + HEALTH[:-2] + b"Connection: close\r\n\r\n")
    assert read_to_the_end(opened).count(b"200 OK") == 10


def test_a_flood_of_pipelined_requests_is_not_queued(connection):
    (opened := connection()).sendall(1000 * HEALTH)
    answers = read_to_the_end(opened)
    assert answers.count(b"200 OK") == limits.MAX_PIPELINED_REQUESTS + 1
    assert b"connection: close" in answers.rpartition(b"200 OK")[2]


@pytest.mark.parametrize(
    "sent", [b"", HEALTH[:-10], HEALTH + HEALTH[:-10]], ids=["idle", "half sent", "after an answer"]
)
def test_a_connection_that_sends_no_whole_request_is_dropped(connection, monkeypatch, sent):
    monkeypatch.setattr(limits, "HEADER_TIMEOUT_S", 0.2)
    (opened := connection()).sendall(sent)
    opened.settimeout(4)  # Uvicorn itself closes an idle connection 5 s after an answer.
    assert read_to_the_end(opened).count(b"200 OK") == sent.count(HEALTH)


def test_a_socket_outlives_the_deadline_for_headers(service, monkeypatch):
    monkeypatch.setattr(limits, "HEADER_TIMEOUT_S", 0.5)
    with service.socket("video=a") as viewer:
        with pytest.raises(TimeoutError):
            viewer.recv(1)
        assert viewer.ask(id=1, samples=[{"time": 0, "yaw": 0, "pitch": 0}])["id"] == 1


def frame(kind, payload):
    return bytes([kind, 0x80 | len(payload), 0, 0, 0, 0]) + payload


@pytest.mark.parametrize(
    "message",
    [
        frame(0x89, 125 * b"a"),
        frame(0x81, b'{"samples":[{"time":0,"yaw":0,"pitch":0}],"tiles":{"rows":12,"cols":24}}'),
    ],
    ids=["pings", "questions"],
)
def test_a_socket_that_reads_no_answers_is_dropped(connection, monkeypatch, message):
    monkeypatch.setattr(limits, "UNREAD_TIMEOUT_S", 0.2)
    (opened := connection()).sendall(UPGRADE)
    assert opened.recv(1000).startswith(b"HTTP/1.1 101")
    send_until_dropped(opened, 1000 * message, 64 * MIB)
