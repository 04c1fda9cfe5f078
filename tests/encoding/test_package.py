import io
import shutil
from fractions import Fraction

import av
import numpy as np
import pytest
from mpegdash.parser import MPEGDASHParser

from viewcast import ViewcastError
from viewcast.adaptation.loading import load_manifest
from viewcast.encoding.tile_package import package

RATE = Fraction(10000, 1001)


def write_video(path, lumas, numbers=None):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("ffv1", RATE)
        stream.height, stream.width = lumas[0].shape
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
    manifest = package(source, tmp_path / "out", tiles=(1, 1), projection="top-bottom")
    stream = tmp_path / "out/tiles/r0c0q4"
    _, decoded = decode(stream / "init.mp4", stream / "0.m4s")
    assert decoded.mean(axis=(1, 2)) == pytest.approx([40, 90, 90, 90, 140], abs=1)
    assert manifest.psnr_db.max() == 60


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
