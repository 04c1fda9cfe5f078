"""`viewcast serve` as real processes: signals, workers and `kill -9`."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress

import httpx
import numpy as np
import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

import viewcast as vc
from viewcast.media.writing import write_video
from viewcast.serving import running
from viewcast.serving.store import AudienceStore

WRITE_TOKEN = "write-token-0123456789"
pytestmark = pytest.mark.skipif(os.name != "posix", reason="uses POSIX signals")


@contextmanager
def command(*options, name="serve"):
    server = subprocess.Popen(
        [sys.executable, "-m", "viewcast", name, "--port", "0", *map(str, options)],
        env=os.environ | {"VIEWCAST_WRITE_TOKEN": WRITE_TOKEN},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )
    try:
        url = server.stdout.readline().split()[-1]
        headers = {"Authorization": f"Bearer {WRITE_TOKEN}", "Connection": "close"}
        with httpx.Client(base_url=url, headers=headers, trust_env=False, timeout=120) as http:
            yield server, http
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.communicate()


def post(http, samples, key):
    body, headers = {"video": "a", "samples": samples}, {"Idempotency-Key": str(key)}
    return http.post("/v1/viewings", json=body, headers=headers).raise_for_status().json()


def test_no_acknowledged_post_is_lost_to_kill_9(world, tmp_path):
    samples, acknowledged = world.samples["scene-000"][0], 0
    with command("--store", tmp_path / "s.db") as (server, http), suppress(httpx.TransportError):
        while True:
            post(http, samples, acknowledged)
            if (acknowledged := acknowledged + 1) == 5:
                threading.Timer(0.03, server.kill).start()
    (audience,) = AudienceStore(tmp_path / "s.db", writable=True).stretches("a")
    assert 5 <= acknowledged <= audience.viewers <= acknowledged + 1
    assert audience.sums[..., 0].real.sum(axis=1) == pytest.approx(audience.viewers, abs=1e-3)


def test_shutdown_finishes_requests_and_tells_sockets():
    body = json.dumps({"video": "a", "samples": [{"time": 0, "yaw": 0, "pitch": 0}]}).encode()
    head = f"POST /v1/forecast HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
    with (
        command() as (server, http),
        socket.create_connection(("127.0.0.1", http.base_url.port), timeout=60) as request,
    ):
        request.sendall(head.encode() + body[:5])
        address = f"ws://127.0.0.1:{http.base_url.port}/v1/stream?video=a"
        with connect(address, proxy=None, open_timeout=60) as viewer:
            http.get("/healthz")
            server.terminate()
            with pytest.raises(ConnectionClosed) as closed:
                viewer.recv(60)
        assert closed.value.rcvd.code == 1012
        request.sendall(body[5:])
        assert request.recv(100).startswith(b"HTTP/1.1 200")
        assert (server.communicate(timeout=60)[1], server.returncode) == ("", 0)


def test_it_stops_cleanly_while_a_browser_holds_a_video_open(tmp_path):
    write_video(path := tmp_path / "long.mp4", [np.zeros((32, 64, 3), np.uint8)] * 5, 5)
    padding = 200 << 20
    with path.open("ab") as file:
        file.write(padding.to_bytes(4) + b"free")
        file.truncate(file.tell() + padding - 8)
    with (
        command("--video", path, "--model", "last-pose") as (server, http),
        socket.create_connection(("127.0.0.1", http.base_url.port), timeout=60) as browser,
    ):
        page = http.get("/v1/page").json()
        address = f"/{page['media_folder']}{page['media']['name']}"
        browser.sendall(f"GET {address} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
        assert browser.recv(100).startswith(b"HTTP/1.1 200")
        server.terminate()
        assert (server.communicate(timeout=9)[1], server.returncode) == ("", 0)


def test_play_serves_an_encode_and_says_how_to_reach_it_from_a_headset(tmp_path):
    write_video(path := tmp_path / "intro.mp4", [np.zeros((32, 64, 3), np.uint8)] * 5, 5)
    encode = vc.encode(path, tmp_path / "out", rungs=["32:30"], workers=1)
    with command(tmp_path / "out", name="play") as (server, http):
        page, port = http.get("/v1/page").json(), http.base_url.port
        assert page["video"] == "intro"
        assert http.get(page["media_folder"] + "encode.json").json()["folder"] == encode.folder
        server.send_signal(signal.SIGINT)
        assert f"adb reverse tcp:{port} tcp:{port}" in server.stdout.read()
        assert (server.stderr.read(), server.wait(60)) == ("", 0)


def test_play_makes_a_token_for_any_address_but_loopback(cli, tmp_path, monkeypatch):
    """Nothing listens here: the service is replaced by a note of its settings."""
    monkeypatch.delenv("VIEWCAST_TOKEN", raising=False)
    started = []
    monkeypatch.setattr(running, "serve", lambda s, say: started.append(s) or say("http://name:1"))
    said = [cli("play", tmp_path / "a.mp4", "--host", "192.0.2.1").out for _ in range(2)]
    assert started[0].token != started[1].token
    assert f"/#token={started[0].token}" in said[0]
    cli("play", tmp_path / "a.mp4")
    assert (started[2].host, started[2].token) == ("127.0.0.1", None)


def test_workers_share_posts_and_metrics_and_stop_with_their_parent(world, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))  # A killed parent leaves its metrics behind.
    samples = world.samples["scene-000"][0]
    with command("--workers", 2, "--store", tmp_path / "s.db", "--max-connections", 1) as started:
        server, http = started

        def viewer():
            """With room for one connection each, two viewers must be on different workers."""
            address = f"ws://127.0.0.1:{http.base_url.port}/v1/stream?video=a"
            for _ in range(2000):
                with suppress(Exception):
                    return connect(address, proxy=None, open_timeout=60).__enter__()
                time.sleep(0.03)
            raise AssertionError("no worker took the viewer")

        def audience_at(connection):
            connection.send(json.dumps({"id": 0, "samples": samples[:1]}))
            return json.loads(connection.recv(60))["audience_viewers"]

        first, second = viewer(), viewer()
        assert audience_at(first) == audience_at(second) == 0
        metrics = http.get("/metrics").text
        assert "viewcast_forecasts_total 2.0" in metrics
        assert "viewcast_websockets 2.0" in metrics
        second.close()
        for _ in range(2000):
            with suppress(httpx.HTTPError):
                assert post(http, samples, "once")["audience_viewers"] == 1
                break
        assert any(audience_at(first) == 1 or time.sleep(0.05) for _ in range(600))
        server.kill()
        with pytest.raises(ConnectionClosed):
            first.recv(60)


def test_bad_options_get_one_line(cli, tmp_path, monkeypatch):
    monkeypatch.delenv("VIEWCAST_TOKEN", raising=False)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for options, words in [
            (["--port", taken.getsockname()[1]], "Change --host or --port"),
            # Were the address allowed, the missing model would still stop it from listening.
            (["--host", "192.0.2.1", "--model", "missing"], "needs a token"),
            (["--form", "quaternion"], "--axes"),
            (["--store", tmp_path / "none.db"], "VIEWCAST_WRITE_TOKEN"),
            (["--manifests", tmp_path], "no manifests"),
            (["--video", tmp_path / "none.mp4"], "not a file"),
            (["--video", tmp_path], "has no encode.json"),
            (["--tls-key", tmp_path / "key.pem"], "--tls-cert"),
            (["--tls-cert", tmp_path / "none.pem"], "cannot be used for HTTPS"),
        ]:
            result = cli("serve", *options)
            assert (result.code, result.err.count("\n")) == (1, 1)
            assert words in result.err
