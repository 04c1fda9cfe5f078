"""The player's page, in headless Chromium, against services that the tests start on loopback."""

import io
import json
import os
import re
import shutil
import subprocess
import time
from pathlib import Path
from urllib.parse import quote

import av
import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import viewcast as vc
from viewcast.adaptation.encodes import Encode, SteeredEncode, unpack_map
from viewcast.logs.conventions import Convention
from viewcast.media.writing import write_video

RED, GREEN, BLUE = (255, 0, 0), (0, 255, 0), (0, 0, 255)
YELLOW, WHITE, BLACK = (255, 255, 0), (255, 255, 255), (0, 0, 0)
SECONDS, RATE_HZ = 20, 5
IWER = Path(__file__).parents[2] / "web/node_modules/iwer/build/iwer.js"
PHONE = {"is_mobile": True, "has_touch": True}
VIDEO = "document.querySelector('video')"


def stereo_pictures():
    """The left eye is red, green at yaw 90° and blue above. It turns yellow after 15 s."""
    random = np.random.default_rng(0)
    for index in range(SECONDS * RATE_HZ):
        picture = np.full((128, 128, 3), WHITE, np.uint8)
        picture[:64] = RED if index < 15 * RATE_HZ else YELLOW
        picture[:64, 80:112], picture[:16] = GREEN, BLUE
        yield np.clip(picture + random.normal(0, 12, (128, 128, 1)), 0, 255).astype(np.uint8)


def hum(first, count):
    return np.tile(0.1 * np.sin(np.arange(first, first + count)[:, None] / 9), 4)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    path = tmp_path_factory.mktemp("page") / "<img src=x>.mp4"
    write_video(path, stereo_pictures(), RATE_HZ, hum)
    return path


@pytest.fixture(scope="module")
def encoded(source):
    options = {"segment_s": 2, "versions": 4, "keep_ordinary": True, "workers": 1}
    folder = source.with_name("encode")
    vc.encode(source, folder, rungs=["32:32", "64:22"], projection="top-bottom", **options)
    return folder


@pytest.fixture
def playing(page, serve, encoded):
    page.goto(serve(video=encoded).url)
    wait_until(page, f"{VIDEO}.currentTime > 0")
    return page


def soon(condition):
    deadline = time.monotonic() + 60
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.1)
    return True


def wait_until(page, script):
    """Playwright's own waiting needs `eval`, which the page forbids."""
    assert soon(lambda: page.evaluate(script)), page.inner_text("body")


def pause_at(page, time_s):
    page.evaluate(f"{VIDEO}.pause()")
    page.locator("#seek").fill(str(time_s))


def view_box(page):
    page.evaluate("scrollTo(0, 0)")
    return page.locator("#view").bounding_box()


def pixel_at(page, across=0.3, down=0.4):
    box = view_box(page)
    spot = {"x": box["x"] + across * box["width"], "y": box["y"] + down * box["height"]}
    image = Image.open(io.BytesIO(page.screenshot(clip=spot | {"width": 4, "height": 4})))
    return np.asarray(image)[..., :3].mean(axis=(0, 1))


def sees(page, colour, *spot):
    return soon(lambda: tuple(255 * (pixel_at(page, *spot) > 128)) == colour)


def drag(page, yaw, pitch):
    box = view_box(page)
    x, y = box["x"] + box["width"] / 2, box["y"] + 60
    per_degree = max(box["width"], box["height"]) / 100
    for _ in range(4):
        page.mouse.move(x, y)
        page.mouse.down()
        page.mouse.move(x - yaw * per_degree / 4, y + pitch * per_degree / 4)
        page.mouse.up()


def record_poses(page):
    """Gives a function that waits for a pose from after its call, as the service got it."""
    poses = []

    def note(frame):
        poses.extend(json.loads(frame)["samples"])

    page.on("websocket", lambda socket: socket.on("framesent", note))

    def newest():
        now = page.evaluate("performance.now() / 1000")
        assert soon(lambda: page.wait_for_timeout(1) or (poses and poses[-1]["clock"] > now))
        return poses[-1]

    return newest


def record_fetches(page):
    names = []
    page.on("requestfinished", lambda request: names.append(request.url))
    return names


def shown_bytes(page, name):
    number, unit = page.inner_text(name).split()
    return float(number) * {"kB": 1e3, "MB": 1e6}[unit]


def test_it_plays_to_the_end_with_sound_steers_and_counts_the_bytes(page, serve, encoded):
    # The page must not depend on how the service's own players write their poses.
    served = serve(video=encoded, convention=Convention("uv", time_unit="ms"))
    fetched, encode = record_fetches(page), SteeredEncode.load(encoded)
    page.goto(served.url)
    expect(page.locator("#about")).to_contain_text("<img src=x> · no audience yet")
    expect(page.locator("#bar")).to_be_visible()
    drag(page, 180, 0)
    expect(page.locator("#segment")).to_contain_text("chosen by your forecast")
    wait_until(page, f"{VIDEO}.ended")
    assert page.evaluate(f"{VIDEO}.webkitAudioDecodedByteCount") > 0
    expect(page.locator("#big-play")).to_be_visible()
    assert all(url.startswith((served.url, "blob:")) for url in fetched)

    rungs = [rung.name for rung in encode.encode.rungs]
    found = [re.search(r"/(video-[^/]+)/(\d+)(?:\.v(\d))?\.m4s", url) for url in fetched]
    segments = [(int(f[2]), rungs.index(f[1]), int(f[3] or 0)) for f in found if f]
    assert [index for index, _, _ in segments] == list(range(10))
    ours = sum(encode.sizes[segment] for segment in segments)
    ordinary = sum(encode.ordinary_sizes[segment[:2]] for segment in segments)
    assert shown_bytes(page, "#fetched") == pytest.approx(ours, abs=500)
    assert shown_bytes(page, "#ordinary-bytes") == pytest.approx(ordinary, abs=500)
    assert page.inner_text("#difference").startswith(f"{abs(100 * (ours / ordinary - 1)):.0f}%")

    index, _, version = next(segment for segment in reversed(segments) if segment[2])
    maps = json.loads((encoded / encode.encode.folder / f"maps/{index // 8}.json").read_text())
    horizon = unpack_map(maps["segments"][index % 8]["maps"][version])[12]
    assert horizon[0] < horizon[24]  # It is finer behind, where the viewer looked, than in front.


def test_it_shows_the_left_eye_the_right_way_round_and_seeks(playing):
    playing.uncheck("#show-path")
    pause_at(playing, 17)
    assert sees(playing, YELLOW)
    pause_at(playing, 4)
    assert sees(playing, RED)
    drag(playing, 110, 0)
    assert sees(playing, GREEN)
    drag(playing, 0, 65)
    assert sees(playing, BLUE)
    expect(playing.locator("#messages li")).to_have_count(0)


def test_the_switch_shows_the_ordinary_encode_at_the_same_moment(playing, encoded):
    def frame():
        wait_until(playing, f"!{VIDEO}.seeking && {VIDEO}.readyState > 2")
        return playing.evaluate(f"""() => {{
          const pen = new OffscreenCanvas(128, 128).getContext("2d");
          pen.drawImage({VIDEO}, 0, 0);
          return pen.getImageData(0, 0, 128, 128).data.join();
        }}""")

    top, fetched = Encode.load(encoded).rungs[-1], record_fetches(playing)
    playing.select_option("#rung", top.name)
    pause_at(playing, 9)
    expect(playing.locator("#segment")).to_contain_text("Segment 5 of 10, 64 rows")
    ours = frame()
    playing.click("#ordinary")
    expect(playing.locator("#messages")).to_contain_text("The ordinary encode, at")
    assert frame() != ours
    assert any(url.endswith(f"{top.matched_name}/4.m4s") for url in fetched)
    playing.click("#ordinary")
    expect(playing.locator("#messages li")).to_have_count(0)
    assert frame() == ours
    assert playing.evaluate(f"{VIDEO}.currentTime") == 9


def test_a_change_of_quality_compares_like_with_like(playing, encoded):
    encode = SteeredEncode.load(encoded)
    ratios = encode.sizes / encode.ordinary_sizes[..., None]
    pause_at(playing, 1)
    for rung in 2 * encode.encode.rungs:
        playing.select_option("#rung", rung.name)
        expect(playing.locator("#segment")).to_contain_text(f"{rung.height} rows")
        percent, word = re.fullmatch(
            r"(\d+)% (less|more)|None", playing.inner_text("#difference")
        ).groups()
        ratio = 1 + int(percent or 0) / (-100 if word == "less" else 100)
        assert ratios.min() - 0.01 <= ratio <= ratios.max() + 0.01


def test_the_quality_map_has_the_legends_colours_where_the_encode_has_its_offsets(playing, encoded):
    pause_at(playing, 1)
    expect(playing.locator("#segment")).to_contain_text("Segment 1 of 10")
    drag(playing, 0, -80)
    folder = encoded / Encode.load(encoded).folder
    offsets = unpack_map(json.loads((folder / "maps/0.json").read_text())["segments"][0]["maps"][0])
    assert offsets[-1].min() > 6  # With no audience, the floor is coarse.
    blueness = """() => {
      const pen = document.getElementById("quality-map").getContext("2d");
      const [red, , blue] = pen.getImageData(360, 355, 1, 1).data;
      return blue - red > 60;
    }"""
    wait_until(playing, blueness)
    playing.uncheck("#show-path")
    assert sees(playing, RED, 0.5, 0.5)
    playing.check("#show-quality")
    assert soon(lambda: pixel_at(playing, 0.5, 0.5)[2] > 80)


def test_full_screen_keeps_the_controls(playing):
    playing.click("#full-screen")
    wait_until(playing, "document.fullscreenElement?.contains(document.getElementById('play'))")
    playing.click("#full-screen")
    wait_until(playing, "!document.fullscreenElement")


def test_it_goes_on_after_an_outage(page, serve, encoded):
    served = serve(video=encoded)
    page.goto(served.url)
    wait_until(page, f"{VIDEO}.currentTime > 0")
    served.close()
    page.locator("#seek").fill("17")
    expect(page.locator("#messages")).to_contain_text("out of reach")
    page.evaluate("window.isTheSamePage = true")
    assert page.evaluate(f"{VIDEO}.currentTime") == 17
    serve(video=encoded, port=served.port)
    wait_until(page, f"{VIDEO}.ended && window.isTheSamePage")
    expect(page.locator("#messages li")).to_have_count(0)


def test_a_plain_file_goes_on_after_an_outage(page, serve, source):
    options, whole = {"video": source, "projection": "top-bottom"}, source.read_bytes()
    part = len(whole) // 4

    def only_the_start_and_the_index(route):
        start = int(re.search(r"\d+", route.request.headers["range"])[0])
        stop = part if start < part else len(whole) if start > 3 * part else None
        if stop is None:
            return route.abort()
        headers = {"Content-Range": f"bytes {start}-{stop - 1}/{len(whole)}"}
        return route.fulfill(status=206, headers=headers, body=whole[start:stop])

    page.route("**/media/*/video", only_the_start_and_the_index)
    page.goto((served := serve(**options)).url)
    wait_until(page, f"{VIDEO}.currentTime > 0")
    served.close()
    page.locator("#seek").fill("12")
    expect(page.locator("#messages")).to_contain_text("out of reach")
    assert page.evaluate(f"{VIDEO}.currentTime") == 12
    page.unroute("**/media/*/video")
    serve(port=served.port, **options)
    wait_until(
        page, f"{VIDEO}.currentTime > 12.5 && {VIDEO}.played.start({VIDEO}.played.length - 1) > 11"
    )


def test_nothing_stale_outlives_a_restart_with_other_options(page, serve, encoded, source):
    page.goto((served := serve(video=encoded)).url)
    expect(page.locator("#difference")).to_contain_text("%")
    served.close()
    serve(video=source, projection="top-bottom", model="last-pose", port=served.port)
    expect(page.locator("#about")).to_contain_text("forecasts by last-pose")
    expect(page.locator("#meaning")).to_contain_text("no bits are saved")
    expect(page.locator("#bytes")).to_be_hidden()


def test_a_manifest_or_an_audience_of_another_length_and_a_ladder_are_named(
    page, serve, world, tmp_path
):
    write_video(path := tmp_path / "scene-000.mp4", [np.zeros((32, 64, 3), np.uint8)] * 25, 5)
    page.goto(serve(video=path, manifests=world.manifests, audience=world.audience).url)
    expect(page.locator("#notes")).to_contain_text("lasts 5 s, but its manifest lasts 20 s")
    expect(page.locator("#notes")).to_contain_text("its audience watched until 20 s")
    page.goto(serve(video=path, manifests="1000,4000").url)
    expect(page.locator("#notes")).to_contain_text("assumed ladder")
    assert serve(video=path).http.get("/v1/video?video=scene-000").json()["manifest"] is None


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (Path.unlink, "lacks video-64-crf22/0.m4s"),
        (lambda path: shutil.copy(path.with_name("5.m4s"), path), "does not hold the video"),
    ],
    ids=["missing", "misplaced"],
)
def test_a_faulty_segment_is_named(page, serve, encoded, tmp_path, damage, words):
    folder = shutil.copytree(encoded, tmp_path / "copy")
    damage(folder / Encode.load(folder).folder / "video-64-crf22/0.m4s")
    page.goto(serve(video=folder).url)
    expect(page.locator("#messages")).to_contain_text(words)


def test_hevc_with_sound_gets_a_message(page, serve, tmp_path):
    with av.open(path := tmp_path / "hevc.mp4", "w") as file:
        video = file.add_stream(
            "libx265", 5, {"x265-params": "log-level=none"}, width=128, height=64
        )
        sound = file.add_stream("aac", 48_000, layout="mono")
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 96_000), np.float32), "fltp", "mono")
        silence.rate = 48_000
        for frame in [
            av.VideoFrame.from_ndarray(np.zeros((64, 128, 3), np.uint8)) for _ in range(10)
        ]:
            file.mux(video.encode(frame))
        file.mux([*video.encode(None), *sound.encode(silence), *sound.encode(None)])
    if page.evaluate("""MediaSource.isTypeSupported('video/mp4; codecs="hvc1.1.6.L30.90"')"""):
        pytest.skip("this Chromium decodes HEVC")
    vc.encode(path, tmp_path / "encode", rungs=["64:30"], codec="hevc", workers=1)
    for media in (path, tmp_path / "encode"):
        page.goto(serve(video=media, model="last-pose").url)
        expect(page.locator("#messages")).to_contain_text("This browser cannot decode")


@pytest.mark.parametrize("allows_silence", [True, False])
def test_refused_autoplay_leaves_a_way_to_play_with_sound(page, serve, encoded, allows_silence):
    page.add_init_script(f"""
      let clicked = false;
      addEventListener("click", () => (clicked = true), true);
      const play = HTMLMediaElement.prototype.play;
      HTMLMediaElement.prototype.play = function () {{
        const allowed = clicked || (this.muted && {str(allows_silence).lower()});
        return allowed ? play.call(this) : Promise.reject(new DOMException("", "NotAllowedError"));
      }};""")
    page.goto(serve(video=encoded).url)
    if not allows_silence:
        assert sees(page, RED)
    page.get_by_label("Turn the sound on").click() if allows_silence else page.click("#big-play")
    wait_until(page, f"{VIDEO}.currentTime > 0.2 && !{VIDEO}.muted")


def test_tokens_that_are_missing_wrong_or_hold_any_character(page, serve, encoded):
    token = '100%-%41"<`>#&+0123456789'
    served = serve(video=encoded, token=token)
    page.goto(served.url)
    expect(page.locator("#token-problem")).to_contain_text("needs a token")
    for wrong in ("not-the-token-%", "é"):
        page.goto("about:blank")
        page.goto(f"{served.url}/#token={wrong}")
        expect(page.locator("#token-problem")).to_contain_text("token is wrong")
    page.fill("#token", token)
    page.keyboard.press("Enter")
    expect(page.locator("#difference")).to_contain_text("%")
    for written in (token, quote(token)):
        page.goto("about:blank")
        page.goto(f"{served.url}/#token={written}")
        expect(page.locator("#difference")).to_contain_text("%")


@pytest.mark.parametrize("size", [(390, 844), (844, 390)], ids=["upright", "on its side"])
def test_on_a_phone_it_scrolls_takes_two_fingers_and_has_large_controls(
    new_page, serve, encoded, size
):
    page = new_page(viewport={"width": size[0], "height": size[1]}, **PHONE)
    newest_pose, device = record_poses(page), page.context.new_cdp_session(page)

    def touch(kind, *fingers):
        points = [{"id": number, "x": x, "y": y} for number, (x, y) in enumerate(fingers)]
        device.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})

    page.goto(serve(video=encoded).url)
    wait_until(page, f"{VIDEO}.currentTime > 0")
    page.tap("#play")
    assert page.evaluate("document.documentElement.scrollWidth") == size[0]
    view = page.locator("#view").bounding_box()
    assert view["y"] + view["height"] <= size[1]
    controls = [c.bounding_box() for c in page.locator("#bar button:visible, #seek").all()]
    assert len(controls) == 5
    for box in controls:
        assert min(box["width"], box["height"]) >= 44
        assert view["y"] < box["y"] < view["y"] + view["height"]

    touch("Start", (140, 200), (240, 200))
    for spread in range(10, 80, 10):
        touch("Move", (140 - spread, 200), (240 + spread, 200))
    touch("End")
    assert abs(newest_pose()["yaw"]) < 3
    touch("Start", (300, 200))
    for x in range(280, 80, -20):
        touch("Move", (x, 200))
    touch("End")
    turned = newest_pose()["yaw"]
    assert turned == pytest.approx(200 * 100 / view["width"], abs=3)

    # Upright, there is room beside the view. On its side, the view itself must let the page go.
    start = 700 if size[1] > size[0] else 250
    touch("Start", (200, start))
    for y in range(start - 20, start - 200, -20):
        touch("Move", (200, y))
    touch("End")
    wait_until(page, "scrollY > 100")
    assert (newest_pose()["yaw"], newest_pose()["pitch"]) == pytest.approx((turned, 0), abs=1)


@pytest.mark.parametrize(
    ("options", "colour"),
    [
        ({"projection": "vr180"}, RED),
        ({"projection": "right-left", "surface": "vr180"}, WHITE),
    ],
)
def test_vr180_covers_only_the_front(page, serve, tmp_path, options, colour):
    picture = np.full((64, 128, 3), WHITE, np.uint8)
    picture[:, :64], picture[:, 48:64] = RED, GREEN  # Green is from yaw 45° to 90°.
    write_video(path := tmp_path / "half.mp4", [picture] * 300, 5)
    page.goto(serve(video=path, model="last-pose", **options).url)
    page.uncheck("#show-path")
    assert sees(page, colour, 0.5, 0.4)
    drag(page, 67, 0)
    assert sees(page, GREEN if colour == RED else WHITE, 0.5, 0.4)
    drag(page, 40, 0)
    assert sees(page, BLACK, 0.5, 0.4)


def test_a_cubemap_file_is_refused_with_the_cure(serve, tmp_path):
    write_video(path := tmp_path / "cube.mp4", [np.zeros((32, 48, 3), np.uint8)] * 5, 5)
    with pytest.raises(vc.ViewcastError, match=r"cubemap.*viewcast encode"):
        serve(video=path, surface="cubemap", model="last-pose")


def test_a_headset_gets_each_eye_and_its_pose_reaches_the_service(page, serve, encoded):
    if not IWER.is_file():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("run `npm ci` in web/ first")
    page.add_init_script(f"""{IWER.read_text()};
      window.headset = new IWER.XRDevice(IWER.metaQuest3, {{ stereoEnabled: true }});
      headset.installRuntime({{ forceInstall: true }});""")
    poses = []
    page.on(
        "websocket", lambda s: s.on("framesent", lambda f: poses.extend(json.loads(f)["samples"]))
    )
    page.goto(serve(video=encoded).url)
    page.click("#vr")
    wait_until(page, "Boolean(headset.activeSession)")

    def eyes():
        image = np.asarray(Image.open(io.BytesIO(page.screenshot())))[..., :3]
        height, width, _ = image.shape
        return [tuple(255 * (image[height // 2, x] > 128)) for x in (width // 4, 3 * width // 4)]

    assert soon(lambda: eyes() == [RED, WHITE])
    # In WebXR, a turn to the right is negative about y.
    page.evaluate("headset.quaternion.set(0, -Math.SQRT1_2, 0, Math.SQRT1_2)")
    assert soon(lambda: eyes() == [GREEN, WHITE])
    assert soon(lambda: page.wait_for_timeout(1) or abs(poses[-1]["yaw"] - 90) < 0.1)
    page.evaluate("headset.controllers.right.updateButtonValue('trigger', 1)")
    page.wait_for_timeout(500)
    page.evaluate("headset.controllers.right.updateButtonValue('trigger', 0)")
    wait_until(page, f"{VIDEO}.paused && !{VIDEO}.ended")
    page.evaluate("headset.activeSession.end()")
    expect(page.get_by_label("Enter VR")).to_be_visible()
    pause_at(page, 17)
    assert sees(page, YELLOW)


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl makes the certificate")
def test_it_plays_over_https(new_page, serve, encoded, tmp_path):
    files = {"tls_cert": tmp_path / "cert.pem", "tls_key": tmp_path / "key.pem"}
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    outputs = ["-out", files["tls_cert"], "-keyout", files["tls_key"]]
    subprocess.run([*command.split(), *outputs], check=True, capture_output=True)
    page, served = new_page(ignore_https_errors=True), serve(video=encoded, **files)
    newest_pose = record_poses(page)
    page.goto(served.url)
    wait_until(page, f"location.protocol === 'https:' && {VIDEO}.currentTime > 0")
    assert newest_pose()["time"] > 0


def test_with_no_video_it_plays_a_generated_scene(page, serve, tmp_path, monkeypatch):
    monkeypatch.setenv("VIEWCAST_CACHE", str(tmp_path))
    newest_pose = record_poses(page)
    page.goto(serve().url)
    expect(page.locator("#messages")).to_contain_text("Encoding the generated scene")
    about = page.locator("#about")
    expect(about).to_contain_text("A generated 360° scene · 40 simulated viewers", timeout=600_000)
    expect(page.locator("#difference")).to_have_text(re.compile(r"\d+% less"))
    expect(page.locator("#ordinary")).to_be_visible()
    wait_until(page, f"{VIDEO}.currentTime > 0")
    first = newest_pose()["yaw"]
    assert soon(lambda: abs(newest_pose()["yaw"] - first) > 5)  # The simulated viewer looks about.


def test_a_cache_that_cannot_be_written_is_named(serve, tmp_path, monkeypatch, caplog):
    (tmp_path / "file").touch()
    monkeypatch.setenv("VIEWCAST_CACHE", str(tmp_path / "file"))
    served = serve(model="last-pose")
    assert soon(lambda: served.http.get("/v1/page").status_code == 500)
    assert "Set VIEWCAST_CACHE" in caplog.text


def test_only_an_encodes_own_files_are_served_and_only_by_the_tokens_key(serve, encoded, tmp_path):
    folder, token = shutil.copytree(encoded, tmp_path / "copy"), "0123456789abcdef"
    for name in ("views.json", "logs/day/views.json"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("private")
    served, inner = serve(video=folder, token=token), Encode.load(folder).folder
    answer = served.http.get("/v1/page", headers={"Authorization": f"Bearer {token}"})
    media = answer.json()["media_folder"]
    for name in ("encode.json", "manifest.mpd", f"{inner}/video-64-crf22/0.m4s"):
        assert served.http.get(media + name).content == (folder / name).read_bytes()
    for name in ("views.json", "logs/day/views.json", f"{inner}/%2E%2E/views.json", inner):
        assert served.http.get(media + name).status_code == 404
    other = serve(video=folder).http.get("/v1/page").json()["media_folder"]
    assert served.http.get(other + "encode.json").status_code == 404


def test_forecasts_for_an_encode_use_the_audience_that_it_published(serve, source, world, tmp_path):
    audience = vc.Catalogue(world.audience)["scene-000"]
    options = {"rungs": ["32:40"], "versions": 2, "projection": "top-bottom", "workers": 1}
    vc.encode(source, tmp_path, audience, video="scene-000", **options)
    samples = world.samples["scene-000"][0][:30]
    published, exact, alone = (
        served.forecast("scene-000", samples).json()
        for served in (serve(video=tmp_path), serve(audience=world.audience), serve())
    )
    assert published["audience_viewers"] == 5

    def distance(a, b):
        return np.abs((np.subtract(a["yaw"], b["yaw"]) + 180) % 360 - 180).mean()

    assert distance(published, exact) < distance(alone, exact) / 2
