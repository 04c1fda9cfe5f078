"""What `encode` writes, as FFmpeg's programs read it."""

from fractions import Fraction

import m3u8
import numpy as np
import pytest
from encoding.encode_inputs import (
    ROWS,
    audience_at,
    ffmpeg,
    grainy_pictures,
    grainy_video,
    joined,
    lumas,
    probed,
    viewers_table,
)
from media.media_files import add_boxes, panned, v2_tags, write_hdr, write_media

import viewcast as vc
from viewcast.adaptation.encodes import SteeredEncode
from viewcast.adaptation.steering import choose_version
from viewcast.media.video import Video
from viewcast.sphere.directions import from_yaw_pitch
from viewcast.sphere.viewport import Tiling

RUNG = f"{ROWS}:26"


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return grainy_video(tmp_path_factory.mktemp("source") / "clip.mp4")


def error_near(squares, yaw_deg):
    """The mean within 30° of a yaw on the horizon, from (frames, rows, cols) of a whole sphere."""
    rows, cols = squares.shape[1:]
    centre = round((yaw_deg + 180) / 360 * cols)
    columns = np.arange(centre - cols // 12, centre + cols // 12) % cols
    return squares[:, rows // 3 : 2 * rows // 3, columns].mean()


def test_ffmpeg_reads_both_manifests_with_every_frame_and_the_sound(tmp_path):
    rate, frames = Fraction(30000, 1001), 70
    sound = panned(0, 0, float(frames / rate))[:, :2]
    source = write_media(
        tmp_path / "clip.mp4", grainy_pictures(frames), rate, sound=sound, layout="stereo"
    )
    result = vc.encode(source, tmp_path / "out", rungs=[RUNG, "48:30", (ROWS, 34)], segment_s=1)
    assert (result.segments, result.segment_s) == (3, 1.001)
    for manifest in ("manifest.mpd", "master.m3u8"):
        streams = probed(tmp_path / "out" / manifest)
        assert sorted(s.get("height", 0) for s in streams) == [0, 48, ROWS, ROWS]
        top = lumas(tmp_path / "out" / manifest, stream="v:2")
        assert len(top) == frames
        in_step, late = (np.abs(top[k:] - lumas(source)[: frames - k]).mean() for k in (0, 1))
        assert in_step < late / 2
        heard = ffmpeg("-i", tmp_path / "out" / manifest, "-map", "0:a:0", "-f", "f32le", "-")
        assert len(heard) / 8 / 48_000 == pytest.approx(frames / rate, abs=0.05)


def test_the_stated_peak_is_the_largest_segment(clip, tmp_path):
    result = vc.encode(clip, tmp_path / "out", rungs=[RUNG], segment_s=1)
    sizes = [p.stat().st_size for p in (tmp_path / "out").glob("*/video-*/*.m4s")]
    stated = m3u8.load(str(tmp_path / "out" / "master.m3u8")).playlists[0].stream_info
    assert stated.bandwidth == result.rungs[0].peak_bps == 8 * max(sizes)
    assert stated.average_bandwidth == pytest.approx(8 * sum(sizes) / 3, abs=1)


@pytest.mark.parametrize(
    ("codec", "preset"),
    [("h264", "veryfast"), ("h264", "ultrafast"), ("hevc", "veryfast"), ("hevc", "ultrafast")],
)
def test_quality_follows_the_audience(clip, tmp_path, codec, preset):
    out = tmp_path / "out"
    result = vc.encode(clip, out, audience_at(90), rungs=[RUNG], codec=codec, preset=preset)
    squares = (lumas(joined(out, result, result.rungs[0].name)) - lumas(clip)) ** 2
    assert error_near(squares, 90) < error_near(squares, -90) / 2


def test_viewers_see_ffmpegs_quality_at_that_crf_from_fewer_bytes(tmp_path):
    rows = 192
    source = grainy_video(tmp_path / "clip.mp4", seconds=2, rows=rows, cols=2 * rows)
    result = vc.encode(source, tmp_path / "out", audience_at(60, 100, 2), rungs=[(rows, 26)])
    ours, ordinary = joined(tmp_path / "out", result, result.rungs[0].name), tmp_path / "plain.mp4"
    ffmpeg("-i", source, "-c:v", "libx264", "-preset", "veryfast", "-crf", 26, ordinary)

    def viewed(path):
        flat = "v360=e:flat:yaw=60:h_fov=100:v_fov=100:w=128:h=128:interp=near"
        raw = ffmpeg("-i", path, "-vf", flat, "-f", "rawvideo", "-pix_fmt", "gray", "-")
        return np.frombuffer(raw, np.uint8).astype(float)

    our_error, their_error = (np.mean((viewed(p) - viewed(source)) ** 2) for p in (ours, ordinary))
    assert abs(10 * np.log10(their_error / our_error)) < 1
    assert ours.stat().st_size < 0.7 * ordinary.stat().st_size


def test_a_cap_holds_in_every_segment(clip, tmp_path):
    result = vc.encode(clip, tmp_path / "out", rungs=[(ROWS, 10), (ROWS, 10, 60)], segment_s=1)
    capped, free = result.rungs
    assert capped.peak_bps <= 1.05 * 60_000 < free.mean_bps


def test_both_eyes_get_the_map_and_keep_their_tags(tmp_path):
    source = grainy_video(tmp_path / "clip.mp4", seconds=1, rows=2 * ROWS)
    add_boxes(source, b"avc1", v2_tags(stereo=1))
    result = vc.encode(source, tmp_path / "out", audience_at(-90, seconds=1), rungs=[RUNG])
    path = joined(tmp_path / "out", result, result.rungs[0].name)
    tags = {tag["side_data_type"]: tag for tag in probed(path)[0]["side_data_list"]}
    assert tags["Stereo 3D"]["type"] == "top and bottom"
    assert tags["Spherical Mapping"]["projection"] == "equirectangular"
    squares = (lumas(path, 2 * ROWS) - lumas(source, 2 * ROWS)) ** 2
    for eye in (squares[:, :ROWS], squares[:, ROWS:]):
        assert error_near(eye, -90) < error_near(eye, 90) / 2


def test_vr180_stays_half_a_sphere_with_the_map_on_that_half(tmp_path):
    source = grainy_video(tmp_path / "clip.mp4", seconds=1, rows=128, cols=256)
    options = {"rungs": ["128:26"], "projection": "side-by-side", "surface": "vr180"}
    result = vc.encode(source, tmp_path / "out", audience_at(70, 100, 1), **options)
    path = joined(tmp_path / "out", result, result.rungs[0].name)
    assert Video(path).geometry.describe() == "side-by-side vr180"
    squares = ((lumas(path, 128, 256) - lumas(source, 128, 256)) ** 2)[:, 40:88]
    for eye in (squares[..., :128], squares[..., 128:]):
        assert eye[..., -32:].mean() < eye[..., :32].mean() / 2


@pytest.mark.parametrize(("surface", "layout"), [("eac", "eac"), ("cubemap", "c3x2")])
def test_a_cube_is_unwrapped_at_every_rung(tmp_path, surface, layout):
    ramp = np.abs(np.linspace(-200, 200, 2 * ROWS)) * np.sin(np.linspace(0, np.pi, ROWS))[:, None]
    flat = write_media(tmp_path / "flat.mp4", [(20 + ramp)[..., None].repeat(3, 2).astype("u1")])
    ffmpeg("-i", flat, "-vf", f"v360=e:{layout}:w=192:h=128", "-crf", 5, tmp_path / "cube.mp4")
    out = tmp_path / "out"
    result = vc.encode(tmp_path / "cube.mp4", out, rungs=[(ROWS, 10), (48, 10)], surface=surface)
    for rung in result.rungs:
        got = lumas(joined(out, result, rung.name), rung.height, rung.frame_width)
        step = ROWS // rung.height
        assert np.abs(got - lumas(flat)[:, ::step, ::step]).mean() < 3


def test_ambisonics_gets_a_default_stereo_track_beside_it(tmp_path):
    source = write_media(tmp_path / "clip.mp4", grainy_pictures(5), sound=panned(90, 0))
    vc.encode(source, tmp_path / "out", rungs=[RUNG], ambisonics="ambix")
    tracks = m3u8.load(str(tmp_path / "out" / "master.m3u8")).media
    assert [(track.channels, track.default) for track in tracks] == [("2", "YES"), ("4", "NO")]
    streams = probed(tmp_path / "out" / "manifest.mpd")
    assert [s["channels"] for s in streams if s["codec_type"] == "audio"] == [2, 4]


def test_hdr_keeps_ten_bits_in_hevc_and_is_refused_in_h264(tmp_path):
    source = write_hdr(tmp_path / "clip.mkv", np.arange(300, 428)[None], rows=64)
    with pytest.raises(vc.ViewcastError, match=r"HDR.*codec='hevc'"):
        vc.encode(source, tmp_path / "out")
    result = vc.encode(source, tmp_path / "out", codec="hevc")
    stream = probed(joined(tmp_path / "out", result, result.rungs[0].name))[0]
    assert (stream["pix_fmt"], stream["color_transfer"]) == ("yuv420p10le", "smpte2084")
    assert "VIDEO-RANGE=PQ" in (tmp_path / "out" / "master.m3u8").read_text()


def test_subtitles_are_refused_by_name(clip, tmp_path):
    (tmp_path / "words.srt").write_text("1\n00:00:00,000 --> 00:00:01,000\nHello\n")
    ffmpeg("-i", clip, "-i", tmp_path / "words.srt", "-c", "copy", tmp_path / "clip.mkv")
    with pytest.raises(vc.ViewcastError, match="subtitle"):
        vc.encode(tmp_path / "clip.mkv", tmp_path / "out")


@pytest.mark.parametrize("codec", ["h264", "hevc"])
def test_any_mix_of_versions_decodes_with_one_init_file(clip, tmp_path, codec):
    out = tmp_path / "out"
    result = vc.encode(clip, out, rungs=[RUNG], segment_s=1, versions=3, codec=codec)
    names = ["0.v2.m4s", "1.m4s", "2.v1.m4s"]
    mixed = lumas(joined(out, result, result.rungs[0].name, names))
    assert len(mixed) == 30
    for number, name in enumerate(names):
        alone = lumas(joined(out, result, result.rungs[0].name, [name]))
        np.testing.assert_array_equal(mixed[10 * number : 10 * number + 10], alone)


def test_steering_picks_a_version_that_is_sharper_where_the_viewer_looks(clip, tmp_path):
    out = tmp_path / "out"
    result = vc.encode(clip, out, rungs=[RUNG], versions=4)
    steered = SteeredEncode.load(out)
    shares = Tiling(12, 24, (100, 100)).shares(from_yaw_pitch(180, 0))
    version = int(choose_version(shares, steered.costs[0]))
    squares = {
        name: (lumas(joined(out, result, result.rungs[0].name, [name])) - lumas(clip)) ** 2
        for name in ("0.m4s", f"0.v{version}.m4s")
    }
    single, chosen = (error_near(each, 180) for each in squares.values())
    assert chosen < 0.8 * single
    stored = error_near(steered.errors[0, 0, version][None], 180) * 255**2
    assert stored == pytest.approx(chosen, rel=0.1)


def test_the_kept_ordinary_encode_is_about_as_large(clip, tmp_path):
    result = vc.encode(clip, tmp_path / "out", audience_at(0), rungs=[RUNG], keep_ordinary=True)
    rung = result.rungs[0]
    assert rung.mean_bps < 0.8 * rung.ordinary_mean_bps
    kept = joined(tmp_path / "out", result, rung.matched_name)
    ours = joined(tmp_path / "out", result, rung.name)
    assert kept.stat().st_size == pytest.approx(ours.stat().st_size, rel=0.05)


def test_the_command_takes_the_id_from_the_files_name(cli, clip, tmp_path):
    viewers_table(90).write_csv(tmp_path / "views.csv")
    done = cli("encode", clip, "--audience", tmp_path / "views.csv", "-o", tmp_path / "out")
    assert done.code == 0, done.err
    assert "clip, encoded to follow 30 earlier viewers" in done.out
    assert vc.Encode.load(tmp_path / "out").rungs[-1].height == ROWS


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--rung", "96"], "HEIGHT:CRF"),
        (["--rung", "97:23"], "even"),
        (["--rung", "96:60"], "CRF is 60"),
        (["--rung", "96:23:8000000"], "kbit/s"),
        (["--rung", "96:23", "--rung", "96:23.0"], "twice"),
        (["--segment", "nan"], "out of range"),
        (["--preset", "quick"], "--preset quick is unknown"),
        (["--versions", "100"], "--versions 100"),
    ],
)
def test_a_wrong_setting_is_named_and_nothing_is_written(cli, clip, tmp_path, options, cause):
    done = cli("encode", clip, *options, "-o", tmp_path / "out")
    assert done.code == 1
    assert cause in done.err
    assert not list(tmp_path.iterdir())
