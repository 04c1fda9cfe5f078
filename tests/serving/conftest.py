import json
import os
import shutil
import threading
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import httpx
import numpy as np
import pytest
import uvicorn
from playwright.sync_api import expect, sync_playwright
from websockets.sync.client import connect

from viewcast.audience.catalogue import Catalogue
from viewcast.serving import running
from viewcast.serving.app import create_app
from viewcast.serving.settings import Settings
from viewcast.sphere.directions import to_yaw_pitch
from viewcast.synthetic.viewers import generate_traces


class Served:
    """A real Uvicorn on a free loopback port, in a thread."""

    def __init__(self, **options):
        settings = Settings(**{"port": 0} | options)
        listener = running.listen(settings)
        self.port = listener.getsockname()[1]
        self.url = f"{'https' if settings.tls_cert else 'http'}://127.0.0.1:{self.port}"
        config = running.configure(create_app(settings), settings, log_config=None)
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([listener],))
        self._thread.start()
        self.http = httpx.Client(base_url=self.url, trust_env=False, timeout=60, verify=False)
        self.http.get("/healthz")

    def close(self):
        self.http.close()
        self._server.should_exit = True
        self._thread.join()

    def forecast(self, video, samples, headers=None, **fields):
        body = {"video": video, "samples": samples, **fields}
        return self.http.post("/v1/forecast", json=body, headers=headers)

    @contextmanager
    def socket(self, query, **options):
        address = f"ws://127.0.0.1:{self.port}/v1/stream?{query}"
        with connect(address, proxy=None, **options) as socket:
            socket.tell = lambda **message: socket.send(json.dumps(message))
            socket.hear = lambda: json.loads(socket.recv(30))
            socket.ask = lambda **message: socket.tell(**message) or socket.hear()
            yield socket

    def metric(self, name):
        lines = self.http.get("/metrics").text.splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(name))


@pytest.fixture
def serve():
    with ExitStack() as stack:

        def start(**options):
            served = Served(**options)
            stack.callback(served.close)
            return served

        yield start


@pytest.fixture(scope="session")
def world(tmp_path_factory):
    """Two generated videos: five viewers in their audiences, and three newcomers' samples."""
    folder = tmp_path_factory.mktemp("world")
    traces = generate_traces(2, 8, 20)
    Catalogue.write(traces.select(viewers=traces.viewers[:5]), folder / "audiences")
    (folder / "manifests").mkdir()
    for video, grid in zip(traces.videos, [(4, 8), (3, 6)], strict=True):
        sizes = np.random.default_rng(0).uniform(0.8, 1.2, (20, grid[0] * grid[1], 1)) * [1, 3, 9]
        movie = {"bitrates_kbps": [1000, 3000, 9000], "segment_duration_ms": 1000}
        movie |= {"tiles_y": grid[0], "tiles_x": grid[1]}
        movie["segment_sizes_bits"] = (1e6 * sizes / sizes.shape[1]).round().tolist()
        (folder / "manifests" / f"{video}.json").write_text(json.dumps(movie))

    def samples(viewing):
        rows = np.column_stack([viewing.steps / 5, *to_yaw_pitch(viewing.directions)]).tolist()
        return [dict(zip(("time", "yaw", "pitch"), row, strict=True)) for row in rows]

    return SimpleNamespace(
        audience=str(folder / "audiences"),
        manifests=str(folder / "manifests"),
        viewings={video: traces.viewings(video)[5:] for video in traces.videos},
        samples={video: list(map(samples, traces.viewings(video)[5:])) for video in traces.videos},
    )


@pytest.fixture(scope="session")
def service(world):
    served = Served(audience=world.audience, manifests=world.manifests)
    yield served
    served.close()


# Drawing without a GPU would take a whole core at the usual rate.
SLOW_FRAMES = """
    window.requestAnimationFrame = (draw) => setTimeout(() => draw(performance.now()), 100);
    window.cancelAnimationFrame = clearTimeout;"""


@pytest.fixture(scope="module")
def chromium():
    if (program := shutil.which("chromium")) is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        flags = ["--enable-unsafe-swiftshader", "--disable-accelerated-2d-canvas"]
        flags += ["--disable-gpu-compositing", "--no-proxy-server"]
        flags += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        yield playwright.chromium.launch(executable_path=program, args=flags)


@pytest.fixture
def new_page(chromium):
    """Opens pages, in none of which a script may fail."""
    pages, errors = [], []

    def open_page(**options):
        page = chromium.new_page(**{"viewport": {"width": 480, "height": 720}} | options)
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: errors.append(error))
        page.add_init_script(SLOW_FRAMES)
        pages.append(page)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not errors


@pytest.fixture
def page(new_page):
    return new_page()
