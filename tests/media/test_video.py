import struct
from fractions import Fraction

import av
import numpy as np
import pytest
from media.media_files import (
    add_boxes,
    cells,
    grey_pictures,
    panned,
    v1_tags,
    v2_tags,
    write_hdr,
    write_media,
)

from viewcast.errors import ViewcastError
from viewcast.media.conversion import Converter
from viewcast.media.video import Video


def numbered(count):
    """Pictures that show their own index, in binary stripes."""
    bits = np.arange(count)[:, None] >> np.arange(8) & 1
    return np.broadcast_to(
        np.repeat(bits * 255, 8, axis=1)[:, None, :, None], (count, 32, 64, 3)
    ).astype(np.uint8)


def number_of(picture):
    return int((picture[16, 4::8, 0] > 127) @ 2 ** np.arange(8))


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts", "avi", "h264"])
@pytest.mark.parametrize("rate", [2, Fraction(24000, 1001), 60])
def test_each_step_shows_the_frame_on_screen(tmp_path, rate, suffix):
    count = round(2 * rate)
    video = Video(write_media(tmp_path / f"v.{suffix}", numbered(count), rate))
    steps = -(-count * 5 // rate)
    expected = [step * rate // 5 for step in range(steps)]
    assert list(map(number_of, video.pictures(32))) == expected


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
@pytest.mark.parametrize("seed", range(3))
def test_variable_frame_rate(tmp_path, seed, suffix):
    gaps = np.random.default_rng(seed).choice([10, 20, 20, 40, 450], 59)
    times_ms = np.concatenate([[0], np.cumsum(gaps)])
    video = Video(write_media(tmp_path / f"v.{suffix}", numbered(60), 30, times_ms / 1000))
    expected = np.searchsorted(times_ms, np.arange(0, times_ms[-1], 200), side="right") - 1
    assert list(map(number_of, video.pictures(32)))[: len(expected)] == list(expected)
    assert [number_of(video.picture_at(step / 5, 32)) for step in (0, 7, 11)] == list(
        expected[[0, 7, 11]]
    )
    assert number_of(video.picture_at(1e4, 32)) == 59


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts", "avi"])
def test_any_stretch_of_steady_frames_is_that_of_a_pass_from_the_start(tmp_path, suffix):
    options = {"crf": "12", "g": "7", "x264-params": "open-gop=1"}
    video = Video(write_media(tmp_path / f"v.{suffix}", numbered(40), 10, options=options))
    assert video.frame_count == 40
    for first, stop in np.sort(np.random.default_rng(0).integers(0, 44, (8, 2))).tolist():
        shown = [number_of(video.to_picture(each, 32)) for each in video.steady_frames(first, stop)]
        assert shown == list(range(first, min(stop, 40)))


def test_a_stray_picture_past_the_stated_end_is_left_out(tmp_path):
    path = write_media(tmp_path / "v.mp4", numbered(12), 10, options={"crf": "12", "bf": "0"})
    video = Video(path)
    video.duration_s = 1.0  # As a cut made without re-encoding states it.
    assert len(list(video.steady_frames())) == video.frame_count == 10


def test_the_picture_near_a_time_is_the_keyframe_before_it(tmp_path):
    options = {"crf": "12", "g": "10", "sc_threshold": "0"}
    video = Video(write_media(tmp_path / "v.mp4", numbered(30), 10, options=options))
    assert [number_of(video.picture_near(time_s, 32)) for time_s in (0, 1.5, 99)] == [0, 10, 20]


def test_skipping_unseen_frames_changes_no_picture(real_data):
    video = Video(real_data / "media/meeting_ambix.mp4")
    shown = {0, 6, 12, 17, 23, 29, 35}  # At 29.97 Hz, frames fall behind the steps.
    with av.open(real_data / "media/meeting_ambix.mp4") as container:
        every = zip(range(37), container.decode(video=0), strict=False)
        expected = [video.to_picture(frame, 48) for index, frame in every if index in shown]
    pictures = video.pictures(48)
    assert all(np.array_equal(next(pictures), picture) for picture in expected)


def two_eyes(axis):
    return [np.concatenate(grey_pictures([200, 30]), axis=axis)]


@pytest.mark.parametrize(
    ("axis", "parent", "tags", "projection"),
    [
        (0, b"avc1", v2_tags(stereo=1), "top-bottom"),
        (1, b"avc1", v2_tags(stereo=2), "side-by-side"),
        (
            0,
            b"trak",
            v1_tags(ProjectionType="equirectangular", StereoMode="top-bottom"),
            "top-bottom",
        ),
        (
            1,
            b"trak",
            v1_tags(ProjectionType="equirectangular", StereoMode="left-right"),
            "side-by-side",
        ),
    ],
)
def test_stereo_gives_its_first_eye(tmp_path, axis, parent, tags, projection):
    path = write_media(tmp_path / "v.mp4", two_eyes(axis))
    with pytest.raises(ViewcastError, match="projection='mono'"):
        Video(path)
    asked = Video(path, projection).picture_at(0, 16)
    tagged = Video(add_boxes(path, parent, tags))
    assert (tagged.projection, tagged.width, tagged.height) == (projection, 64, 32)
    assert np.array_equal(tagged.picture_at(0, 16), asked)
    assert asked == pytest.approx(np.full((16, 32, 3), 200), abs=4)


def test_a_right_eye_that_comes_first_is_put_second(tmp_path):
    path = add_boxes(write_media(tmp_path / "v.mp4", two_eyes(1)), b"avc1", v2_tags(stereo=4))
    video = Video(path)
    assert video.picture_at(0, 16) == pytest.approx(np.full((16, 32, 3), 30), abs=4)
    both = Converter(video.geometry, 16, "rgb24")(next(video.steady_frames())).to_ndarray()
    assert both[8, [16, 48], 0] == pytest.approx([30, 200], abs=4)


def test_a_custom_stereo_layout_is_not_taken_for_one_eye(tmp_path):
    path = add_boxes(write_media(tmp_path / "v.mp4", two_eyes(1)), b"avc1", v2_tags(stereo=3))
    with pytest.raises(ViewcastError, match="custom stereo layout"):
        Video(path)
    assert Video(path, "side-by-side").picture_at(0, 16).mean() == pytest.approx(200, abs=4)


@pytest.mark.parametrize(
    ("parent", "tags"),
    [
        (b"avc1", v2_tags(fields=struct.pack(">5I", 0, 0, 0, 2**30, 2**30))),
        (
            b"trak",
            v1_tags(
                ProjectionType="equirectangular",
                CroppedAreaImageWidthPixels=64,
                FullPanoWidthPixels=128,
            ),
        ),
    ],
)
@pytest.mark.parametrize("projection", [None, "mono"])
def test_vr180_fills_only_the_front(tmp_path, parent, tags, projection):
    path = add_boxes(write_media(tmp_path / "v.mp4", grey_pictures([200], 64)), parent, tags)
    picture = Video(path, projection).picture_at(0, 16)
    assert picture[8, [4, 12, 20, 28], 0] == pytest.approx([0, 200, 200, 0], abs=4)


# Each face's centre, and the directions of its right and of its top, as (front, left, up).
FRONT, LEFT, UP = np.eye(3)
CUBEMAP_FACES = [
    [(-LEFT, -FRONT, UP), (LEFT, FRONT, UP), (UP, -LEFT, -FRONT)],
    [(-UP, -LEFT, FRONT), (FRONT, -LEFT, UP), (-FRONT, LEFT, UP)],
]
EAC_FACES = [
    [(LEFT, FRONT, UP), (FRONT, -LEFT, UP), (-LEFT, -FRONT, UP)],
    [(-UP, -FRONT, -LEFT), (-FRONT, UP, -LEFT), (UP, FRONT, -LEFT)],
]


@pytest.mark.parametrize(("surface", "faces"), [("cubemap", CUBEMAP_FACES), ("eac", EAC_FACES)])
def test_a_cube_painted_with_its_directions_unwraps_to_those_directions(tmp_path, surface, faces):
    places = (np.arange(256) + 0.5) / 128 - 1
    offsets = np.tan(places * np.pi / 4) if surface == "eac" else places
    across, down = offsets[None, :, None], offsets[:, None, None]
    rays = np.vstack(
        [np.hstack([mid + across * right - down * top for mid, right, top in row]) for row in faces]
    )
    painted = (128 + 100 * rays / np.linalg.norm(rays, axis=-1, keepdims=True)).astype(np.uint8)
    picture = Video(write_media(tmp_path / "v.mp4", [painted]), surface=surface).picture_at(0, 48)
    assert np.abs(picture - (128 + 100 * cells(48, 96))).mean() < 2.5


@pytest.mark.parametrize(("transfer", "code"), [(16, 450), (18, 510)])
def test_hdr_pictures_are_tone_mapped(tmp_path, transfer, code):
    # By BT.2100 these codes are 50 cd/m² in PQ, and 53 in HLG on a display of 1,000.
    path = write_hdr(tmp_path / "v.mkv", np.full((1, 64), code), transfer=transfer)
    light = {16: 50, 18: 53}[transfer]
    assert Video(path).picture_at(0, 16).mean() == pytest.approx(
        255 * (light / 203) ** (1 / 2.4), abs=2
    )


@pytest.mark.parametrize(
    ("tags", "name"),
    [
        (v2_tags(b"mshp"), "mesh"),
        (v2_tags(b"what"), "what"),
        (v2_tags(fields=struct.pack(">5I", 0, 0, 0, 2**29, 2**29)), "270°"),
    ],
)
def test_what_cannot_be_converted_is_refused_by_name_even_if_asked(tmp_path, tags, name):
    path = add_boxes(write_media(tmp_path / "v.mp4", grey_pictures([9])), b"avc1", tags)
    for projection in (None, "mono"):
        with pytest.raises(ViewcastError, match=f"tagged with a .*{name}"):
            Video(path, projection)


def test_matroska_tags(tmp_path):
    tags = v2_tags(b"cbmp", bytes(12))
    source = add_boxes(write_media(tmp_path / "v.mp4", grey_pictures([9])), b"avc1", tags)
    with av.open(source) as read, av.open(tmp_path / "v.mkv", "w") as written:
        stream = written.add_stream_from_template(read.streams.video[0])
        packet = next(read.demux())
        packet.stream = stream
        written.mux(packet)
    assert Video(tmp_path / "v.mkv").geometry.surface == "cubemap"
    cubemap = (tmp_path / "v.mkv").read_bytes()
    (tmp_path / "v.mkv").write_bytes(cubemap.replace(b"\x76\x71\x81\x02", b"\x76\x71\x81\x03"))
    with pytest.raises(ViewcastError, match="mesh"):
        Video(tmp_path / "v.mkv")


def test_real_files(real_data):
    media = real_data / "media"
    read = {"congo_top_bottom": "top-bottom", "hall_mono": "mono", "meeting_ambix": "mono"}
    assert {name: Video(media / f"{name}.mp4").projection for name in read} == read
    assert Video(media / "vr180_side_by_side.mp4").geometry.describe() == "side-by-side vr180"
    refused = {"mesh_v2": "mesh", "chart_cubemap_3x2": "surface='cubemap'"}
    for name, cause in refused.items():
        with pytest.raises(ViewcastError, match=f"mp4 .*{cause}"):
            Video(media / f"{name}.mp4")
    mono, stereo = (
        Video(media / f"room_{name}.mp4").picture_at(0, 48) for name in ("mono", "top_bottom")
    )
    assert np.corrcoef(mono.ravel(), stereo.ravel())[0, 1] > 0.9


@pytest.mark.parametrize("share", [0, 0.02, 0.5, 0.95])
@pytest.mark.parametrize(
    ("suffix", "flags"),
    [
        ("mp4", None),
        ("mp4", "faststart"),
        ("mp4", "frag_keyframe+empty_moov"),
        ("mkv", None),
        ("avi", None),
    ],
)
def test_a_truncated_file_is_an_error(tmp_path, suffix, flags, share):
    noise = np.random.default_rng(0).integers(0, 255, (25, 32, 64, 3), np.uint8)
    path = write_media(tmp_path / f"v.{suffix}", noise, muxer=flags and {"movflags": flags})
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(ViewcastError, match=r"v\.\w+ .*truncated"):
        list(Video(path).pictures(16))


def test_files_that_are_no_video(tmp_path):
    with pytest.raises(ViewcastError, match="no video stream"):
        Video(write_media(tmp_path / "sound.m4a", sound=panned(0, 0, 0.2)))
    (tmp_path / "notes.mp4").write_text("not a video")
    with pytest.raises(ViewcastError, match="not a media file"):
        Video(tmp_path / "notes.mp4")
    with pytest.raises(ViewcastError, match="not a file"):
        Video(tmp_path / "absent.mp4")
