"""Sources as editors and cameras write them: each part is kept, or refused by name."""

import shlex

import numpy as np
import pytest
from encoding.encode_inputs import ffmpeg, grainy_pictures, grainy_video, joined, lumas, probed
from media.media_files import RATE, add_boxes, box, write_media

import viewcast as vc
from viewcast.media.video import Video

SMALL = {"rungs": ["32:20"], "segment_s": 1, "workers": 1}
SIZE = {"rows": 32, "cols": 64}


@pytest.fixture
def clip(tmp_path):
    return grainy_video(tmp_path / "clip.mp4", seconds=1, **SIZE)


def with_a_tone(path, picture_s, sound_s):
    tone = 0.5 * np.sin(2 * np.pi * 440 * np.arange(round(sound_s * RATE)) / RATE)
    pictures = grainy_pictures(round(10 * picture_s), **SIZE)
    return write_media(path, pictures, 10, sound=tone[:, None], layout="mono")


@pytest.mark.parametrize(
    ("name", "encoder"), [("master.mov", "prores_ks"), ("master.mkv", "libx265")]
)
def test_colour_tags_that_only_the_container_has_are_kept(clip, tmp_path, name, encoder):
    untagged, master, out = tmp_path / f"untagged-{name}", tmp_path / name, tmp_path / "out"
    ffmpeg("-i", clip, "-pix_fmt", "yuv422p10le", "-c:v", encoder, untagged)
    pq = ("-colorspace", "bt2020nc", "-color_primaries", "bt2020", "-color_trc", "smpte2084")
    ffmpeg("-i", untagged, "-c", "copy", *pq, master)

    with pytest.raises(vc.ViewcastError, match="is HDR"):
        vc.encode(master, out, **SMALL)
    result = vc.encode(master, out, codec="hevc", **SMALL)
    (stream,) = probed(joined(out, result, result.rungs[0].name))
    tags = (stream["color_space"], stream["color_primaries"], stream["color_transfer"])
    assert tags == ("bt2020nc", "bt2020", "smpte2084")
    assert "VIDEO-RANGE=PQ" in (out / "master.m3u8").read_text()


@pytest.mark.parametrize("name", ["credits.mp4", "credits.mkv"])
def test_sound_after_the_last_picture_plays_over_that_picture(tmp_path, name):
    source, out = with_a_tone(tmp_path / name, picture_s=1.5, sound_s=4), tmp_path / "out"
    result = vc.encode(source, out, **SMALL)

    assert result.duration_s == pytest.approx(4, abs=0.11)
    shown = lumas(joined(out, result, result.rungs[0].name), **SIZE)
    assert len(shown) == round(10 * result.duration_s)
    nearest = [np.abs(lumas(source, **SIZE) - shown[n]).mean((1, 2)).argmin() for n in (7, 17, -1)]
    assert nearest == [7, 14, 14]
    heard = np.frombuffer(ffmpeg("-i", joined(out, result, "audio0"), "-f", "f32le", "-"), "f4")
    assert heard[int(3.7 * RATE) : int(3.9 * RATE)].std() == pytest.approx(0.5**1.5, rel=0.1)


def test_padding_after_the_last_picture_adds_no_frames(tmp_path):
    source = with_a_tone(tmp_path / "padded.mp4", picture_s=1, sound_s=1.3)
    assert vc.encode(source, tmp_path / "out", **SMALL).duration_s == 1


def test_any_stretch_of_a_held_video_has_its_frames(clip):
    held = Video(clip).held_until(1.4)
    whole = [frame.pts for frame in held.steady_frames()]
    assert whole == [*sorted(set(whole)), *[max(whole)] * 4]
    for first, stop in [(0, 9), (8, 10), (9, 11), (10, 12), (12, 99), (12, 12), (14, 20)]:
        assert [frame.pts for frame in held.steady_frames(first, stop)] == whole[first:stop]


@pytest.mark.parametrize("cause", ["subtitle track", "second video track"])
def test_the_command_in_a_refusal_cures_it(clip, tmp_path, cause):
    (words := tmp_path / "words.srt").write_text("1\n00:00:00,000 --> 00:00:01,000\nHello\n")
    source, cured = tmp_path / "source.mp4", tmp_path / "cured.mp4"
    both = ("-i", clip, "-i", words if "subtitle" in cause else clip, "-map", 0, "-map", 1)
    ffmpeg(*both, "-c", "copy", "-c:s", "mov_text", "-timecode", "01:00:00:00", source)
    with pytest.raises(vc.ViewcastError, match=cause) as refusal:
        vc.encode(source, tmp_path / "out", **SMALL)

    cure = shlex.split(str(refusal.value).partition(": ffmpeg ")[2])
    ffmpeg(*({"IN": source, "OUT": cured}.get(word, word) for word in cure))
    assert vc.encode(cured, tmp_path / "out", **SMALL).duration_s == 1


def test_a_small_preview_track_is_passed_over(clip, tmp_path):
    source = tmp_path / "source.mp4"
    ffmpeg("-i", clip, "-map", 0, "-map", 0, "-c:v:0", "copy", "-s:v:1", "32x16", source)
    assert vc.encode(source, tmp_path / "out", **SMALL).duration_s == 1


def test_an_eye_in_a_second_layer_is_refused(clip, tmp_path):
    # Only the box that announces the layer is made here, as FFmpeg cannot encode MV-HEVC.
    ffmpeg("-i", clip, "-c:v", "libx265", "-tag:v", "hvc1", source := tmp_path / "spatial.mp4")
    one_unit_of_filler = bytes.fromhex("01 f000 fc cb 01   26 0001 0005 4c09ffff80")
    add_boxes(source, b"hvc1", box(b"lhvC", one_unit_of_filler))
    with pytest.raises(vc.ViewcastError, match="MV-HEVC"):
        vc.encode(source, tmp_path / "out", **SMALL)
