import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from media.media_files import (
    add_boxes,
    box,
    cells,
    grey_pictures,
    miss_deg,
    panned,
    unit,
    write_media,
    write_wav,
)

import viewcast as vc
from viewcast.media.ambisonics import energy_maps


def heard(path, **options):
    (outcome,) = vc.analyze(path, path.parent / "out", **options)
    return outcome.content.audio


@given(st.floats(-180, 180), st.floats(-90, 90), st.sampled_from(["ambix", "fuma"]))
def test_a_plane_wave_gives_a_squared_cardioid(yaw, pitch, convention):
    samples = panned(yaw, pitch, 0.05, convention)
    (found,) = energy_maps(np.cov(samples.T)[None], convention)
    assert found == pytest.approx(((1 + cells(48, 96) @ unit(yaw, pitch)) / 2) ** 2, abs=2e-3)
    assert miss_deg(found.astype(np.float16), yaw, pitch) < 5


@pytest.mark.parametrize(
    ("suffix", "codec", "layout", "options"),
    [
        ("mp4", "aac", "4.0", None),
        ("mp4", "aac", "quad", None),
        ("mp4", "ac3", "4.0", None),
        ("mov", "alac", "4.0", None),
        ("mov", "pcm_s24le", "quad", None),
        ("mkv", "flac", "quad", None),
        ("mkv", "libopus", "quad", {"mapping_family": "1"}),
        ("mkv", "libopus", "quad", {"mapping_family": "255"}),
    ],
)
@pytest.mark.parametrize("convention", ["ambix", "fuma"])
def test_each_codec_keeps_the_channel_order(tmp_path, suffix, codec, layout, options, convention):
    # No two components are alike here, so any swap moves the peak by over 20°.
    sound = panned(-160, 50, 0.6, convention)
    path = tmp_path / f"v.{suffix}"
    write_media(
        path,
        grey_pictures([0] * 3),
        sound=sound,
        sound_codec=codec,
        layout=layout,
        sound_options=options,
    )
    assert miss_deg(heard(path, ambisonics=convention)[1], -160, 50) < 5


@pytest.mark.parametrize(("yaw", "pitch"), [(180, 0), (-179, 10), (40, 80), (100, -70)])
@pytest.mark.parametrize("channels", [4, 9, 16])
def test_sound_beside_the_video_of_any_order(tmp_path, yaw, pitch, channels):
    higher = np.random.default_rng(0).uniform(-0.3, 0.3, (19200, channels - 4))
    write_wav(tmp_path / "v.wav", np.hstack([panned(yaw, pitch, 0.4), higher]))
    maps = heard(write_media(tmp_path / "v.mp4", grey_pictures([0, 0])), ambisonics="ambix")
    assert max(miss_deg(each, yaw, pitch) for each in maps) < 5


def test_second_order_opus_is_known_by_its_tag(tmp_path):
    sound = np.hstack([panned(120, -30), np.zeros((48000, 5))])
    path = write_media(
        tmp_path / "v.mkv",
        grey_pictures([0] * 5),
        sound=sound,
        sound_codec="libopus",
        layout="ambisonic 2",
        sound_options={"mapping_family": "2"},
    )
    assert miss_deg(heard(path)[2], 120, -30) < 5


def test_the_tags_channel_map_is_followed(tmp_path):
    wxyz = panned(-160, 50, 0.6)[:, [0, 3, 1, 2]]
    tag = box(b"SA3D", struct.pack(">BBIBBI4I", 0, 0, 1, 0, 0, 4, 0, 2, 3, 1))
    path = add_boxes(write_media(tmp_path / "s.m4a", sound=wxyz), b"mp4a", tag)
    video = write_media(tmp_path / "v.mp4", grey_pictures([0] * 3))
    assert miss_deg(heard(video, audio=path)[1], -160, 50) < 5


def test_head_locked_stereo_before_the_field_is_passed_over(tmp_path):
    left_right = panned(0, 0, 0.6)[:, :1] * [2, -2]
    sound = np.hstack([left_right, panned(-60, 0, 0.6)])
    path = write_media(
        tmp_path / "s.mp4",
        sound=sound,
        sound_codec="libopus",
        layout="hexagonal",
        sound_options={"mapping_family": "255"},
    )
    tag = box(b"SA3D", struct.pack(">BBIBBI6I", 0, 0x80, 1, 0, 0, 6, 4, 5, 0, 1, 2, 3))
    video = write_media(tmp_path / "v.mp4", grey_pictures([0] * 3))
    assert miss_deg(heard(video, audio=add_boxes(path, b"Opus", tag))[1], -60, 0) < 5


def test_n3d_gives_nothing_from_behind(tmp_path):
    sound = panned(0, 0, 0.6) * np.sqrt([1, 3, 3, 3])
    found = heard(write_wav(tmp_path / "s.wav", sound), ambisonics="n3d")[1]
    assert found == pytest.approx(((1 + cells(48, 96) @ unit(0, 0)) / 2) ** 2, abs=2e-3)


def test_turning_the_sound_turns_the_map(tmp_path):
    def field(turn):
        mixed = panned(10 + turn, 20) + 0.5 * panned(-120 + turn, -30)[::-1]
        return heard(write_wav(tmp_path / f"{turn}.wav", mixed), ambisonics="ambix")

    assert field(75) == pytest.approx(np.roll(field(0), 20, axis=2), abs=2e-3)


def test_maps_keep_time_and_silence_points_nowhere(tmp_path):
    sound = np.concatenate([panned(-90, 0, 2.0), panned(90, 0, 0.6)])
    path = write_media(
        tmp_path / "v.mkv",
        grey_pictures([0] * 20),
        sound=sound,
        sound_codec="flac",
        layout="quad",
        sound_start_s=0.5,
    )
    maps = heard(path, ambisonics="ambix")
    sides = ["-" if not m.any() else "L" if miss_deg(m, -90, 0) < 5 else "R" for m in maps]
    assert "".join(sides) == "---" + "L" * 10 + "RRR" + "----"


@pytest.mark.parametrize(
    ("layout", "channels", "convention", "reason"),
    [
        (None, 0, "ambix", "no audio"),
        ("mono", 1, "ambix", "mono"),
        ("stereo", 2, "ambix", "stereo"),
        ("5.1", 6, "ambix", "surround"),
        ("4.0", 4, None, "ambisonics='ambix'"),
    ],
)
def test_no_map_is_invented(tmp_path, layout, channels, convention, reason):
    sound = np.tile(panned(0, 0, 0.2)[:, :1], channels) if layout else None
    path = write_media(tmp_path / "v.mp4", grey_pictures([0]), sound=sound, layout=layout)
    (outcome,) = vc.analyze(path, tmp_path / "out", ambisonics=convention)
    assert outcome.content.audio is None
    assert not (outcome.folder / "audio.npy").exists()
    assert reason in outcome.message.partition("no direction known")[2]


@pytest.mark.parametrize(("suffix", "codec"), [("flac", "flac"), ("ogg", "libopus")])
def test_a_truncated_sound_is_an_error(tmp_path, suffix, codec):
    path = write_media(
        tmp_path / f"s.{suffix}", sound=panned(0, 0, 3), sound_codec=codec, layout="quad"
    )
    assert len(heard(path, ambisonics="ambix")) == 15
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(vc.ViewcastError, match="truncated"):
        heard(path, ambisonics="ambix")


def test_a_sound_file_that_does_not_fit_is_an_error(tmp_path):
    video = write_media(tmp_path / "v.mp4", grey_pictures([0] * 10))
    short = write_wav(tmp_path / "short.wav", panned(0, 0, 0.4))
    with pytest.raises(vc.ViewcastError, match=r"lasts 0\.4 s, but .* lasts 2\.0 s"):
        heard(video, audio=short, ambisonics="ambix")
    with pytest.raises(vc.ViewcastError, match="ambisonics='ambix'"):
        heard(video, audio=short)
    short.write_bytes(short.read_bytes()[:-5000])
    with pytest.raises(vc.ViewcastError, match="truncated"):
        heard(short, ambisonics="ambix")
    assert list((tmp_path / "out").iterdir()) == []


@pytest.mark.parametrize(
    ("name", "convention", "yaw", "within"),
    [
        ("meeting_ambix.mp4", None, 75, 10),
        ("choir_fuma.ogg", "fuma", 0, 30),
        ("front_ambix_8ch.wav", "ambix", 0, 5),
    ],
)
def test_real_recordings(real_data, tmp_path, name, convention, yaw, within):
    (outcome,) = vc.analyze(real_data / "media" / name, tmp_path, ambisonics=convention)
    assert miss_deg(outcome.content.audio.mean(axis=0, dtype=float), yaw, 0) < within
