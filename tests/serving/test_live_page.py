"""The live page and the JavaScript client, in headless Chromium."""

import io
import json
import os
import re
import shutil

import numpy as np
import pytest
from matplotlib.image import imread
from playwright.sync_api import expect, sync_playwright

import viewcast as vc
from viewcast.logs.conventions import Convention
from viewcast.media.writing import write_video
from viewcast.sphere.directions import from_yaw_pitch
from viewcast.sphere.viewport import Tiling

TOKEN = "read+token/0123456789="
RED, GREEN, BLUE, WHITE = (255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 255)
# Frames come only when a test asks, as drawing without a GPU would take a whole core.
BY_HAND = """
    let waiting = [], now = 0;
    window.requestAnimationFrame = (callback) => waiting.push(callback);
    window.frames_ = async (count) => {
      for (let i = 0; i < count; i++) {
        while (waiting.length < (now ? 2 : 1)) await new Promise((r) => setTimeout(r, 5));
        now += 400;
        waiting.splice(0).forEach((callback) => callback(now));
      }
    };"""


@pytest.fixture(scope="module")
def browser():
    if (chromium := shutil.which("chromium")) is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        flags = ["--enable-unsafe-swiftshader", "--disable-accelerated-2d-canvas"]
        flags += ["--disable-gpu-compositing", "--no-proxy-server"]
        flags += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def page(browser):
    page, errors = browser.new_page(viewport={"width": 900, "height": 600}), []
    page.set_default_timeout(60_000)
    page.on("pageerror", errors.append)
    page.add_init_script(BY_HAND)
    yield page
    page.close()
    assert not errors


def play(page, frames):
    limit = "new Promise((_, fail) => setTimeout(fail, 60000, document.body.innerText))"
    page.evaluate(f"Promise.race([frames_({frames}), {limit}])")


def drag(page, yaw, pitch):
    box = page.locator("#stage").bounding_box()
    x, y, per_degree = box["x"] + box["width"] / 2, box["y"] + 100, box["width"] / 100
    for _ in range(3):
        page.mouse.move(x, y)
        page.mouse.down()
        page.mouse.move(x - yaw * per_degree / 3, y + pitch * per_degree / 3)
        page.mouse.up()


def test_the_page_plays_a_generated_scene_and_follows_a_drag(page, serve):
    # The page must not depend on how the service's own players write their poses.
    served = serve(convention=Convention("uv", time_unit="ms"))
    requests, answers, sent = [], [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("websocket", lambda socket: socket.on("framereceived", answers.append))
    page.on("websocket", lambda socket: socket.on("framesent", sent.append))
    # The next test checks the picture.
    page.add_init_script("WebGL2RenderingContext.prototype.drawArrays = () => {}")
    page.goto(served.url)
    expect(page.locator("#about")).to_contain_text("A generated scene · 40 simulated viewers")
    play(page, 5)
    before = json.loads(sent[-1])["samples"][-1]
    drag(page, 120, 0)
    play(page, 4)
    after, answer = json.loads(sent[-1])["samples"][-1], json.loads(answers[-1])
    assert after["yaw"] - before["yaw"] == pytest.approx(120, abs=25)
    assert (answer["yaw"][0] - after["yaw"] + 180) % 360 == pytest.approx(180, abs=20)
    expect(page.locator("#saved")).to_have_text(re.compile(r"^-?\d+%$"))
    assert 7 < float(page.inner_text("#sent")) <= 8
    expect(page.locator("#problem")).to_be_hidden()
    assert all(url.startswith(served.url) for url in requests)


def test_the_page_shows_a_users_stereo_video_the_right_way_round(page, serve, tmp_path):
    picture = np.zeros((128, 128, 3), np.uint8)
    picture[:64], picture[:64, 80:112], picture[:16] = RED, GREEN, BLUE
    picture[64:] = WHITE
    write_video(path := tmp_path / "<img src=x>.mp4", [picture] * 100, 5)
    served = serve(video=path, projection="top-bottom", token=TOKEN, model="last-pose")
    page.goto(served.url)
    expect(page.locator("#problem")).to_contain_text("token")
    page.goto(f"{served.url}/#token={TOKEN}")
    expect(page.locator("#about")).to_contain_text("<img src=x> · no audience yet")

    def colour_ahead():
        play(page, 1)
        box = page.locator("#stage").bounding_box()
        spot = {"x": box["x"] + 0.42 * box["width"], "y": box["y"] + 0.4 * box["height"]}
        pixels = imread(io.BytesIO(page.screenshot(clip=spot | {"width": 2, "height": 2})))
        return tuple(255 * pixels[0, 0, :3].round())

    assert colour_ahead() == RED
    drag(page, 90, 0)
    assert colour_ahead() == GREEN
    drag(page, 0, 65)
    assert colour_ahead() == BLUE


def test_the_pages_shares_and_savings_match_the_library(page, service):
    page.goto(f"{service.url}/healthz")
    shares, rates = page.evaluate("""async () => {
      const { Camera } = await import("/static/camera.js");
      const { Ledger } = await import("/static/ledger.js");
      const ledger = new Ledger({ rung_bits: [2e6, 8e6], segment_s: 2 });
      const lightSegment = { rungs: [[0, 1]], bits: 5e5, rung_bits: [2e5, 8e5] };
      ledger.play(1, lightSegment, [0, 1]);
      ledger.play(1, lightSegment, [1, 0]);
      return [[...new Camera(160, 35).shares(6, 12, 48)], ledger.rates()];
    }""")
    expected = Tiling(6, 12, (100, 80)).shares(from_yaw_pitch(160, 35))
    np.testing.assert_allclose(np.reshape(shares, (6, 12)), expected, atol=2e-3)
    # Half the time at each rung is the quality of their geometric mean, 4e5 bits in 2 s.
    assert rates == pytest.approx({"sent": 2.5e5, "uniform": 2e5})


def test_the_client_works_from_another_origin_and_across_a_restart(page, service, serve, world):
    options = {"audience": world.audience, "token": TOKEN, "allow_origins": [service.url]}
    served, samples = serve(**options), world.samples["scene-000"][0][:60]
    page.goto(f"{service.url}/healthz")
    first, viewers, refusal = page.evaluate(
        """async ([url, token, samples]) => {
          const { Viewcast } = await import(`${url}/static/viewcast.js`);
          window.client = new Viewcast({ url, token, video: "scene-000", timeoutMs: 60000 });
          for (const sample of samples) client.observe({ ...sample, clock: null });
          client.observe({ ...samples.at(-1), yaw: NaN, clock: null });
          return Promise.all([
            client.forecast(),
            client.describe().then((facts) => facts.audience_viewers),
            client.forecast({ segment: { index: 0, budget_bits: 1 } }).catch((e) => e.status),
          ]);
        }""",
        [served.url, TOKEN, samples],
    )
    tracker = vc.load().track(vc.Catalogue(world.audience)["scene-000"])
    for sample in samples:
        tracker.observe(**sample)
    np.testing.assert_allclose(first["yaw"], tracker.forecast().yaw, atol=0.02)
    assert (viewers, refusal) == (5, 404)

    served.close()
    assert page.evaluate("client.forecast().catch((error) => error.status)") == 0
    serve(port=served.port, **options)
    again = page.evaluate("""async () => {
      for (let tries = 0; tries < 600; tries++) {
        try { return await client.forecast(); }
        catch { await new Promise((resolve) => setTimeout(resolve, 50)); }
      }
    }""")
    assert again["yaw"] == first["yaw"]
