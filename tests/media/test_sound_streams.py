import io
import struct
from fractions import Fraction

import av
import numpy as np
import pytest
from media.media_files import RATE, add_boxes, box, grey_pictures, panned, write_media

from viewcast.errors import ViewcastError
from viewcast.media.sound_streams import sound_segments, sound_tracks
from viewcast.media.video import Video

SECONDS = 1.6
BURST_S = 1.0


def clip(path, sound, codec, layout, **options):
    pictures = grey_pictures([90] * round(10 * SECONDS))
    return write_media(path, pictures, 10, sound=sound, sound_codec=codec, layout=layout, **options)


def burst(gains, seconds=SECONDS, start_s=0.0):
    """A short chirp at media time `BURST_S`, in sound that begins at `start_s`."""
    time = start_s - BURST_S + np.arange(round(seconds * RATE)) / RATE
    wave = 0.3 * np.sin(2 * np.pi * (500 + 4000 * time) * time) * np.exp(-((time / 0.02) ** 2))
    return np.outer(wave, gains)


def streamed(video, track, segment_s=0.5):
    """The segments, and their sound as FFmpeg plays it from time 0."""
    segments = list(sound_segments(video, track, segment_s))
    data = segments[0].init + b"".join(segment.media for segment in segments)
    played = np.zeros((3 * RATE, track.channels))
    with av.open(io.BytesIO(data)) as container:
        to_floats = av.AudioResampler("flt")
        for frame in container.decode(audio=0):
            samples = to_floats.resample(frame)[0].to_ndarray().reshape(-1, track.channels)
            if (start := round(frame.time * RATE)) >= 0:
                played[start : start + len(samples)] = samples
    return segments, played[: round(SECONDS * RATE)]


def gains_of(played):
    """Each channel's share of the burst. It is near 0 if the burst is a millisecond out."""
    wave = burst([1])[:, 0]
    return wave @ played / (wave @ wave)


@pytest.mark.parametrize(
    ("suffix", "codec", "start_s", "seconds"),
    [
        ("mp4", "aac", 0, SECONDS),
        ("mp4", "aac", 0, 1.2),
        ("mp4", "aac", 0, 2.5),
        ("mp4", "ac3", 0, SECONDS),
        ("mkv", "flac", 0.3, 1),
        ("mkv", "flac", 0.01, 1.5),
        ("mov", "pcm_s16le", 0, SECONDS),
    ],
)
def test_sound_stays_in_step_and_lasts_as_the_pictures(tmp_path, suffix, codec, start_s, seconds):
    sound = burst([1, -0.5], seconds, start_s)
    video = Video(clip(tmp_path / f"v.{suffix}", sound, codec, "stereo", sound_start_s=start_s))
    (track,) = sound_tracks(video)
    assert (track.codec, track.channels, track.is_default) == ("mp4a.40.2", 2, True)
    segments, played = streamed(video, track)
    assert gains_of(played) == pytest.approx([1, -0.5], abs=0.05)
    edges = np.cumsum([0] + [segment.duration for segment in segments])
    assert [segment.start for segment in segments] == list(edges[:-1])
    assert edges / RATE == pytest.approx([0, 0.5, 1, 1.5, SECONDS], abs=0.022)


def test_playable_aac_is_copied(tmp_path):
    path = clip(tmp_path / "v.mp4", burst([1, 1]), "aac", "stereo")
    video = Video(path)
    segments, _ = streamed(video, sound_tracks(video)[0], Fraction(3, 2))
    with av.open(path) as container:
        stored = b"".join(map(bytes, container.demux(audio=0)))
    assert b"".join(each.media.partition(b"mdat")[2] for each in segments) == stored


@pytest.mark.parametrize(
    ("convention", "stored"),
    [
        ("ambix", [1, 0.6, -0.48, 0.64]),
        ("fuma", [0.5**0.5, 0.64, 0.6, -0.48]),
        ("n3d", [1, *(3**0.5 * np.array([0.6, -0.48, 0.64]))]),
    ],
)
def test_ambisonics_is_kept_as_ambix_with_stereo_as_the_default(tmp_path, convention, stored):
    video = Video(clip(tmp_path / "v.mkv", burst(stored), "flac", "quad"))
    stereo, field = sound_tracks(video, convention)
    assert (stereo.is_default, field.is_default, field.is_ambisonic) == (True, False, True)
    assert gains_of(streamed(video, stereo)[1]) == pytest.approx([0.8, 0.2], abs=0.05)
    segments, played = streamed(video, field)
    assert gains_of(played) == pytest.approx([1, 0.6, -0.48, 0.64], abs=0.05)
    assert b"SA3D" + struct.pack(">BBIBBI4I", 0, 0, 1, 0, 0, 4, 0, 1, 2, 3) in segments[0].init


def test_head_locked_stereo_is_kept_and_heard(tmp_path):
    left_right_wyzx = [0.4, -0.3, 1, 0.6, -0.48, 0.64]
    path = clip(
        tmp_path / "v.mp4",
        burst(left_right_wyzx),
        "libopus",
        "hexagonal",
        sound_options={"mapping_family": "255", "b": "512k"},
    )
    tag = box(b"SA3D", struct.pack(">BBIBBI6I", 0, 0x80, 1, 0, 0, 6, 4, 5, 0, 1, 2, 3))
    video = Video(add_boxes(path, b"Opus", tag, last_track=True))
    stereo, field = sound_tracks(video)
    assert gains_of(streamed(video, stereo)[1]) == pytest.approx([1.2, -0.1], abs=0.05)
    segments, played = streamed(video, field)
    assert gains_of(played) == pytest.approx([1, 0.6, -0.48, 0.64, 0.4, -0.3], abs=0.05)
    assert b"SA3D" + struct.pack(">BBIBBI6I", 0, 0x80, 1, 0, 0, 6, *range(6)) in segments[0].init


def test_surround_is_kept_beside_a_downmix(tmp_path):
    video = Video(clip(tmp_path / "v.mkv", burst([0, 0, 1, 0, 1, 0]), "flac", "5.1"))
    stereo, surround = sound_tracks(video)
    assert gains_of(streamed(video, surround)[1]) == pytest.approx([0, 0, 1, 0, 1, 0], abs=0.05)
    left, right = gains_of(streamed(video, stereo)[1])
    assert left == pytest.approx(2 * right, abs=0.03)
    assert 0.4 < left < 1


def test_every_track_is_kept_with_its_language(tmp_path):
    with av.open(tmp_path / "v.mp4", "w") as container:
        pictures = container.add_stream("libx264", 5, width=64, height=32)
        voices = [container.add_stream("aac", 16_000, layout="mono") for _ in range(2)]
        voices[0].metadata["language"], voices[1].metadata["language"] = "eng", "deu"
        voices[1].disposition = av.stream.Disposition.default
        frame = av.VideoFrame.from_ndarray(grey_pictures([0])[0], "rgb24")
        container.mux(pictures.encode(frame) + pictures.encode(None))
        for voice in voices:
            block = av.AudioFrame.from_ndarray(np.zeros((1, 3200), np.float32), "flt", "mono")
            block.sample_rate, block.pts = 16_000, 0
            container.mux(voice.encode(block) + voice.encode(None))
    video = Video(tmp_path / "v.mp4")
    tracks = sound_tracks(video)
    assert [(each.language, each.is_default) for each in tracks] == [("deu", True), ("eng", False)]
    assert len({each.name for each in tracks}) == len({each.label for each in tracks}) == 2
    (segment,) = sound_segments(video, tracks[0], 4)
    assert segment.duration / tracks[0].timescale == pytest.approx(0.2, abs=0.022)


def test_channels_of_unknown_meaning_are_refused_by_name(tmp_path):
    options = {"sound_options": {"mapping_family": "255"}}
    video = Video(clip(tmp_path / "v.mkv", panned(0, 0), "libopus", "quad", **options))
    with pytest.raises(ViewcastError, match=r"audio track 1: its 4 channels .* ambisonics='ambix'"):
        sound_tracks(video)
    assert [track.channels for track in sound_tracks(video, "ambix")] == [2, 4]
