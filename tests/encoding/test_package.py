import io
import re
import shutil
from fractions import Fraction

import av
import numpy as np
import pytest
from media.media_files import panned, write_hdr, write_media
from mpegdash.parser import MPEGDASHParser

from viewcast import ViewcastError
from viewcast.adaptation.loading import load_manifest
from viewcast.adaptation.manifest import Manifest, UntiledEncode
from viewcast.encoding.tile_baseline import tiling_cost
from viewcast.encoding.tile_package import package

RATE = Fraction(10000, 1001)


def write_video(path, lumas, numbers=None):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("ffv1", RATE)
        stream.codec_context.height, stream.codec_context.width = lumas[0].shape
        for number, luma in zip(numbers or range(len(lumas)), lumas, strict=True):
            planes = np.vstack([luma, np.full((len(luma) // 2, luma.shape[1]), 128, np.uint8)])
            frame = av.VideoFrame.from_ndarray(planes, "yuv420p")
            frame.pts, frame.time_base = number, 1 / RATE
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def decode(*files):
    """Each frame's time and luma."""
    with av.open(io.BytesIO(b"".join(file.read_bytes() for file in files))) as container:
        frames = list(container.decode(video=0))
    return [f.time for f in frames], np.array([f.to_ndarray()[: f.height] for f in frames], float)


@pytest.fixture(scope="module")
def packaged(tmp_path_factory):
    """21 frames of drifting texture, so the last segment has only one."""
    folder = tmp_path_factory.mktemp("package")
    texture = (
        np.random.default_rng(0).integers(30, 220, (16, 32), np.uint8).repeat(4, 0).repeat(4, 1)
    )
    lumas = np.array([np.roll(texture, shift, axis=1) for shift in range(21)])
    package(write_video(folder / "a.mkv", lumas), folder / "out", tiles=(2, 4), crfs=[22, 40])
    return folder / "out", lumas


def test_another_parser_finds_segments_that_decode_to_the_recorded_size_and_psnr(packaged):
    folder, lumas = packaged
    manifest = load_manifest(folder)
    tile_sets = (
        MPEGDASHParser.parse((folder / "manifest.mpd").read_text()).periods[0].adaptation_sets
    )
    assert (len(tile_sets), manifest.segments) == (8, 3)
    for tile_set in tile_sets:
        (srd,), (template,) = tile_set.supplemental_properties, tile_set.segment_templates
        _, x, y, width, height, *whole = map(int, srd.value.split(","))
        assert (whole, template.duration / template.timescale) == ([128, 64], 1.001)
        weights = np.cos(((np.arange(y, y + height) + 0.5) / 64 - 0.5) * np.pi)
        for rung, representation in enumerate(tile_set.representations):
            assert representation.quality_ranking == 2 - rung
            init, media = (
                name.replace("$RepresentationID$", representation.id)
                for name in (template.initialization, template.media)
            )
            for segment in range(3):
                file = folder / media.replace("$Number$", str(template.start_number + segment))
                times, decoded = decode(folder / init, file)
                numbers = np.arange(21)[10 * segment :][:10]
                assert times == pytest.approx(numbers / float(RATE))
                errors = (decoded - lumas[numbers, y : y + height, x : x + width]) ** 2
                psnr = 10 * np.log10(255**2 / np.average(errors.mean((0, 2)), weights=weights))
                place = (segment, y // height * 4 + x // width, rung)
                assert manifest.psnr_db[place] == pytest.approx(psnr, abs=0.002)
                assert manifest.bits[place] == 8 * file.stat().st_size
    assert manifest.rung_quality[1] > manifest.rung_quality[0] + 5
    assert (manifest.quality == manifest.psnr_db).all()


def test_the_mpd_alone_gives_the_same_sizes(packaged):
    folder, _ = packaged
    bare = folder / "bare.mpd"
    bare.write_text((folder / "manifest.mpd").read_text().replace("manifest.json", "absent.json"))
    assert load_manifest(folder / "manifest.mpd").quality_unit == "dB"
    assert load_manifest(bare).quality_unit == "log bitrate"
    assert (load_manifest(bare).bits == load_manifest(folder).bits).all()


def test_one_eye_at_a_steady_rate(tmp_path):
    lumas = [np.repeat(np.uint8([[level], [235]]), 32, 0).repeat(64, 1) for level in (40, 90, 140)]
    source = write_video(tmp_path / "a.mkv", lumas, numbers=[0, 1, 4])
    manifest = package(
        source, tmp_path / "out", tiles=(1, 1), projection="top-bottom", one_eye=True
    )
    stream = tmp_path / "out/tiles/r0c0q4"
    _, decoded = decode(stream / "init.mp4", stream / "0.m4s")
    assert decoded.mean(axis=(1, 2)) == pytest.approx([40, 90, 90, 90, 140], abs=1)
    assert manifest.psnr_db.max() == 60


@pytest.mark.parametrize(
    ("projection", "levels"),
    [
        ("top-bottom", [[40, 80], [160, 200]]),
        ("side-by-side", [[40, 80, 160, 200]]),
        ("right-left", [[160, 200, 40, 80]]),
    ],
)
def test_each_tile_holds_both_eyes(tmp_path, projection, levels):
    source = write_video(tmp_path / "a.mkv", [np.uint8(levels).repeat(32, 0).repeat(32, 1)])
    package(source, tmp_path / "out", tiles=(1, 2), crfs=[20], projection=projection)
    for col, left_and_right in enumerate([(40, 160), (80, 200)]):
        stream = tmp_path / f"out/tiles/r0c{col}q0"
        _, decoded = decode(stream / "init.mp4", stream / "0.m4s")
        assert decoded.reshape(2, -1).mean(axis=1) == pytest.approx(left_and_right, abs=1)
    mpd = (tmp_path / "out/manifest.mpd").read_text()
    assert len(re.findall(r'<FramePacking [^>]*VideoFramePackingType" value="4"', mpd)) == 2


def test_the_mpd_leads_to_the_sound(tmp_path):
    sound = panned(0, 0, 2)[:, :1] * [1, 0.5]
    pictures = np.zeros((10, 32, 64, 3), np.uint8)
    source = write_media(tmp_path / "a.mp4", pictures, sound=sound, layout="stereo")
    package(source, tmp_path / "out", tiles=(1, 1), crfs=[30])
    mpd = MPEGDASHParser.parse((tmp_path / "out/manifest.mpd").read_text())
    _, sound_set = mpd.periods[0].adaptation_sets
    (template,), (track,) = sound_set.segment_templates, sound_set.representations
    names = [template.initialization, *(template.media.replace("$Number$", n) for n in "01")]
    files = [tmp_path / "out" / name.replace("$RepresentationID$", track.id) for name in names]
    with av.open(io.BytesIO(b"".join(file.read_bytes() for file in files))) as container:
        heard = np.hstack([frame.to_ndarray() for frame in container.decode(audio=0)])
    assert heard.shape[1] == pytest.approx(len(sound), abs=2048)
    assert heard.std(axis=1) == pytest.approx(sound.std(axis=0), rel=0.05)
    assert load_manifest(tmp_path / "out/manifest.mpd").tiles == 1


def test_hdr_tiles_are_tone_mapped_and_tagged_so(tmp_path, caplog):
    # By BT.2100, the 10-bit PQ codes 64, 450 and 940 are 0, 50 and 10,000 cd/m².
    source = write_hdr(tmp_path / "a.mkv", np.uint16([[64, 450, 940, 940]]).repeat(16, 1))
    package(source, tmp_path / "out", tiles=(1, 1), crfs=[10])
    stream = tmp_path / "out/tiles/r0c0q0"
    data = (stream / "init.mp4").read_bytes() + (stream / "0.m4s").read_bytes()
    with av.open(io.BytesIO(data)) as container:
        frame = next(container.decode(video=0))
    assert (frame.color_trc, frame.color_primaries, frame.colorspace) == (1, 1, 1)
    mid_grey = 16 + 219 * (50 / 203) ** (1 / 2.4)
    assert frame.to_ndarray()[16, 8:48:16] == pytest.approx([16, mid_grey, 235], abs=2)
    assert "tone-mapped" in caplog.text


def test_vr180_fills_the_front_tiles(tmp_path):
    source = write_video(tmp_path / "a.mkv", [np.full((32, 32), 200, np.uint8)])
    package(source, tmp_path / "out", tiles=(1, 4), crfs=[20], surface="vr180")
    streams = [tmp_path / f"out/tiles/r0c{col}q0" for col in range(4)]
    levels = [decode(each / "init.mp4", each / "0.m4s")[1].mean() for each in streams]
    assert levels == pytest.approx([16, 200, 200, 16], abs=1)


def test_the_ordinary_encode_is_what_x264_alone_makes(packaged, tmp_path):
    lumas = np.concatenate([packaged[1], packaged[1][::-1], packaged[1]])
    source = write_video(tmp_path / "a.mkv", lumas)
    package(source, tmp_path / "out", tiles=(2, 4), crfs=[30, 40])
    untiled = load_manifest(tmp_path / "out").untiled
    assert (untiled.segment_s, untiled.bits.shape) == (4.004, (2, 2))

    options = {"crf": "30", "preset": "veryfast", "g": "40", "sc_threshold": "0"}
    with av.open(source) as read, av.open(tmp_path / "plain.mp4", "w") as written:
        stream = written.add_stream("libx264", RATE, options, width=128, height=64)
        stream.codec_context.thread_count = 1
        for number, frame in enumerate(read.decode(video=0)):
            frame.pts, frame.time_base, frame.pict_type = number, 1 / RATE, 0
            written.mux(stream.encode(frame))
        written.mux(stream.encode())
    plain_bits = 8 * (tmp_path / "plain.mp4").stat().st_size
    assert untiled.bits[:, 1].sum() == pytest.approx(plain_bits - 8 * 1500, rel=0.1)
    errors = ((decode(tmp_path / "plain.mp4")[1] - lumas) ** 2)[:40].reshape(40, 2, 32, 4, 32)
    weights = np.cos(((np.arange(64) + 0.5) / 64 - 0.5) * np.pi).reshape(2, 32, 1)
    by_tile = (errors.mean(axis=(0, 4)) * weights).sum(axis=1) / weights.sum(axis=1)
    # In one run, x264 looks ahead past the keyframe, so the two differ a little.
    assert untiled.psnr_db[0, :, 1] == pytest.approx(
        10 * np.log10(255**2 / by_tile.ravel()), abs=0.5
    )


def test_the_cost_of_tiling_is_taken_at_equal_quality():
    # Both gain 3 dB for twice the bits. The tiles have 1.5 times the bits, and 3 dB less.
    bits, psnr_db = np.array([1e6, 2e6, 4e6]), np.array([30.0, 33, 36])
    untiled = UntiledEncode(4, bits[None], np.tile(psnr_db, (1, 2, 1)))
    tiles = np.tile(1.5 * bits / 8, (4, 2, 1))
    manifest = Manifest(
        1, 2, 1, (1, 2, 3), tiles, 4, np.tile(psnr_db - 3, (4, 2, 1)), untiled=untiled
    )
    assert tiling_cost(manifest) == (pytest.approx(3), True)


def test_the_command_says_what_tiling_costs(cli, packaged, tmp_path):
    run = cli(
        "package", packaged[0].parent / "a.mkv", "-o", tmp_path, "--tiles", "2x4", "--crf", 30
    )
    manifest = load_manifest(tmp_path)
    ratio = manifest.bits.sum() / manifest.untiled.bits.sum()
    assert ratio > 1
    assert f"{ratio:.2f} times the bits of an ordinary encode" in run.out


def test_packaging_again_leaves_no_stale_tiles_and_other_folders_alone(cli, packaged, tmp_path):
    source, output = packaged[0].parent / "a.mkv", tmp_path / "out"
    for grid in ("1x2", "1x1"):
        assert cli("package", source, "-o", output, "--tiles", grid, "--crf", 30).code == 0
    assert [path.name for path in (output / "tiles").iterdir()] == ["r0c0q0"]
    (tmp_path / "manifest.json").write_text("{}")
    assert "other files" in cli("package", source, "-o", tmp_path, "--tiles", "1x1").err


@pytest.mark.parametrize(
    "options", [{"tiles": (8, 16)}, {"crfs": [70]}, {"segment_s": 0}, {"preset": "best"}]
)
def test_bad_options_write_nothing(packaged, tmp_path, options):
    with pytest.raises(ViewcastError):
        package(packaged[0].parent / "a.mkv", tmp_path / "out", **options)
    assert not any(tmp_path.iterdir())


def test_real_stereo_footage(real_data, tmp_path):
    source = real_data / "media/congo_top_bottom.mp4"
    manifest = package(source, tmp_path, tiles=(1, 2), crfs=[35], height=64, segment_s=4)
    stream = tmp_path / "tiles/r0c1q0"
    times, _ = decode(stream / "init.mp4", *(stream / f"{n}.m4s" for n in range(3)))
    assert (len(times), manifest.segments) == (300, 3)
    assert np.diff(times) == pytest.approx(1 / 29.96, rel=0.01)


def test_a_video_among_the_tiles_is_not_replaced_by_them(packaged, tmp_path):
    folder = shutil.copytree(packaged[0], tmp_path / "out")
    source = write_video(folder / "tiles" / "mine.mkv", packaged[1])
    with pytest.raises(ViewcastError, match="would be lost"):
        package(source, folder, tiles=(2, 4))
    assert source.exists()
