import json
import re
from fractions import Fraction
from itertools import pairwise

import av
import numpy as np
import pytest

from viewcast import ViewcastError
from viewcast.adaptation.loading import ManifestLibrary, load_manifest, match_manifests

MOVIE = {
    "segment_duration_ms": 1000,
    "bitrates_kbps": [100, 200],
    "segment_sizes_bits": [[[tile + 1, 10 * (tile + 1)] for tile in range(4)]] * 3,
}


def write(path, content):
    path.parent.mkdir(exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return path


def mpd(segments, places=((0, 0), (100, 0)), extra=""):
    """As other packagers write it: tiles and rungs in any order, beside sound."""
    sets = "".join(
        f"""<AdaptationSet>
        <EssentialProperty schemeIdUri="urn:mpeg:dash:srd:2014" value="0, {x},{y},100,100,200,100"/>
        <Representation id="{x}hi" bandwidth="{8000 + x}">{segments}</Representation>
        <Representation id="{x}lo" bandwidth="{2000 + x}">{segments.replace("999", "99")}
        </Representation></AdaptationSet>"""
        for x, y in reversed(places)
    )
    return f"""<MPD xmlns="urn:mpeg:dash:schema:mpd:2011" mediaPresentationDuration="PT0H0M3.5S">
    <Period><AdaptationSet contentType="audio"/>{extra}{sets}</Period></MPD>"""


TEMPLATE = '<SegmentTemplate media="$RepresentationID$_$Number%03d$.m4s" duration="2"/>'


def test_sabre_tiles_run_down_the_columns_unless_the_headset_says_otherwise(tmp_path):
    path = write(tmp_path / "movie.json", MOVIE)
    assert load_manifest(path).bits[0, :, 0].tolist() == [1, 3, 2, 4]
    headset = {"tiles_x": 4, "tiles_y": 1, "tile_0": {"x": 3, "y": 0}, "tile_1": {"x": 2, "y": 0}}
    write(tmp_path / "headset_config.json", headset)
    manifest = load_manifest(path)
    assert (manifest.rows, manifest.cols) == (1, 4)
    assert manifest.bits[0, :, 0].tolist() == [4, 3, 2, 1]


def test_the_real_sabre_movie(real_data):
    manifest = load_manifest(real_data / "tiles/sabre360/movie360.json")
    assert manifest.bits.sum(axis=1).mean(axis=0) / 1000 == pytest.approx(
        manifest.bitrates_kbps, rel=1e-3
    )
    # The video opens on a title, with nothing at the poles.
    first = manifest.bits[0, :, -1].reshape(4, 4)
    assert first[[0, 3]].max() < first[1:3].min() / 10


def test_joined_segments_keep_every_bit(tmp_path):
    manifest = load_manifest(write(tmp_path / "movie.json", MOVIE), segment_s=2)
    assert (manifest.segments, manifest.bits[:, 0, 0].tolist()) == (2, [2, 1])
    assert match_manifests(manifest, ["v"], segment_s=4)[1]("v").bits[:, 0, 0].tolist() == [3]
    with pytest.raises(ViewcastError, match="multiple"):
        load_manifest(tmp_path / "movie.json", segment_s=1.5)


def test_a_ladder_is_shared_by_spherical_area(tmp_path):
    typed = load_manifest("4000, 1000", tiles=(3, 2), segment_s=2)
    assert typed.bits[0, :, 0] == pytest.approx(2e6 * np.array([1, 1, 2, 2, 1, 1]) / 8)
    stored = {"bitrates_kbps": [1000, 4000], "tiles_y": 3, "tiles_x": 2, "segment_duration_ms": 2e3}
    assert (load_manifest(write(tmp_path / "ladder.json", stored)).bits == typed.bits).all()


def test_an_mpd_gives_bandwidths_until_its_segments_are_at_hand(tmp_path):
    whole = '<AdaptationSet><SupplementalProperty schemeIdUri="urn:mpeg:dash:srd:2014" '
    whole += 'value="0,0,0,200,100,200,100"/></AdaptationSet>'
    path = write(tmp_path / "a.mpd", mpd(TEMPLATE, extra=whole))
    manifest = load_manifest(path)
    assert (manifest.sizes, manifest.rows, manifest.cols, manifest.segments) == ("nominal", 1, 2, 2)
    assert manifest.bits[0].tolist() == [[4000, 16000], [4200, 16200]]
    for size, name in enumerate(["0lo", "0hi", "100lo", "100hi"], 1):
        for number in (1, 2):
            (tmp_path / f"{name}_00{number}.m4s").write_bytes(bytes(size * number))
    manifest = load_manifest(path)
    assert (manifest.sizes, manifest.bits[1].tolist()) == ("measured", [[16, 32], [48, 64]])


def test_an_mpd_with_a_timeline_and_byte_ranges(tmp_path):
    listed = """<SegmentList timescale="10">
    <SegmentTimeline><S d="20"/><S d="15"/></SegmentTimeline>
    <SegmentURL mediaRange="0-999"/><SegmentURL mediaRange="1000-1999"/></SegmentList>"""
    listed = listed.replace('"1000-1999"', '"50-999"')
    manifest = load_manifest(write(tmp_path / "a.mpd", mpd(listed)))
    assert (manifest.segment_s, manifest.duration_s) == (2, 3.5)
    assert manifest.bits[:, 0].tolist() == [[800, 8000], [400, 7600]]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.json", "{", "not a manifest"),
        ("a.json", {"Chunks": {}}, "formats that are read are Sabre360's JSON.*an MPD"),
        ("a.m3u8", "#EXTM3U", "formats that are read"),
        ("a.json", MOVIE | {"format_version": 2, "bitrates_kbps": {}}, "newer format"),
        ("a.json", MOVIE | {"segment_sizes_bits": [[[1, 2], [1]]]}, "ragged"),
        ("a.json", MOVIE | {"segment_sizes_bits": [[[1, 2]] * 3]}, "tiles_x"),
        ("a.json", MOVIE | {"segment_sizes_bits": [[[1, -2]]]}, "above 0"),
        ("a.json", MOVIE | {"segment_duration_ms": 1}, "segments of 0.001 s"),
        ("a.json", MOVIE | {"duration_ms": float("inf")}, "duration_ms"),
        ("a.json", MOVIE | {"bitrates_kbps": [200, 100]}, "rising"),
        ("a.mpd", "<MPD>", "not an MPD"),
        ("a.mpd", mpd(TEMPLATE, places=[]), "no tiles"),
        ("a.mpd", mpd(TEMPLATE, places=[(0, 0), (30, 0)]), "even grid"),
        ("a.mpd", mpd(TEMPLATE, places=[(0, 0)]), "even grid"),
        ("a.mpd", mpd(""), "segments' length"),
        ("a.mpd", mpd(TEMPLATE).replace("0H0M", "99999999H0M"), "Split the video"),
        ("a.mpd", mpd(TEMPLATE).replace("bandwidth=", "rate="), "lacks the attribute"),
    ],
)
def test_bad_manifests_are_refused_by_name(tmp_path, name, content, cause):
    with pytest.raises(ViewcastError, match=f"{name}.*{cause}"):
        load_manifest(write(tmp_path / name, content))


def test_a_folder_by_video_id(tmp_path):
    write(tmp_path / "001.json", MOVIE)
    write(tmp_path / "a.b.mpd", mpd(TEMPLATE))
    write(tmp_path / "packaged/manifest.json", MOVIE)
    library = ManifestLibrary(tmp_path)
    assert {video: m.tiles for video, m in library.items()} == {"001": 4, "a.b": 2, "packaged": 4}
    assert library.get("1") is library.get("../001") is None


def tiled_mpd(x_edges, y_edges, rates_bps):
    """HEVC tiles beside their base track, which alone states the picture's size."""

    def placed(*place):
        value = ",".join(map(str, (1, *place)))
        return f'<AdaptationSet><Property schemeIdUri="urn:mpeg:dash:srd:2014" value="{value}"/>'

    rungs = "".join(f'<Representation bandwidth="{bps}"/>' for bps in rates_bps)
    sets = [placed(0, 0, 0, 0, x_edges[-1], y_edges[-1])] + [
        placed(left, top, right - left, bottom - top) + rungs
        for top, bottom in pairwise(y_edges)
        for left, right in pairwise(x_edges)
    ]
    body = "".join(f"{one}</AdaptationSet>" for one in sets)
    return f'<MPD mediaPresentationDuration="PT8S"><Period>{TEMPLATE}{body}</Period></MPD>'


def test_hevcs_uniform_spacing_is_an_even_grid(tmp_path):
    # 1080 rows are 17 blocks of 64, which H.265's formula divides as 2, 2, 2, 2, 2, 2, 2, 3.
    y_edges = [0, 128, 256, 384, 512, 640, 768, 896, 1080]
    x_edges = [0, 448, 960, 1408, 1920]
    manifest = load_manifest(write(tmp_path / "a.mpd", tiled_mpd(x_edges, y_edges, [50_000])))
    assert (manifest.rows, manifest.cols, manifest.bitrates_kbps) == (8, 4, (1600,))
    y_edges[1] = 64
    with pytest.raises(ViewcastError, match="even grid"):
        load_manifest(write(tmp_path / "a.mpd", tiled_mpd(x_edges, y_edges, [50_000])))


def test_one_rate_on_every_tile_is_the_whole_streams_or_its_own_or_unclear(tmp_path):
    def ladder(*rates_bps):
        text = tiled_mpd(range(0, 3841, 960), range(0, 1921, 480), rates_bps)
        return load_manifest(write(tmp_path / "a.mpd", text)).bitrates_kbps

    assert ladder(5_000_000, 20_000_000) == pytest.approx((5000, 20_000))
    assert ladder(250_000, 1_000_000) == pytest.approx((4000, 16_000))
    with pytest.raises(ViewcastError, match=r"same bandwidth.*'16000,64000'.*'1000,4000'"):
        ladder(1_000_000, 4_000_000)


@pytest.mark.parametrize("frames", [182, 3600])
@pytest.mark.parametrize("layout", [{"single_file": "1"}, {"use_timeline": "0"}, {}])
def test_ffmpegs_mpds_keep_their_sizes_at_29_97_frames_a_second(tmp_path, layout, frames):
    path = tmp_path / "a.mpd"
    with av.open(str(path), "w", "dash", options={"seg_duration": "1", **layout}) as muxer:
        options = {"g": "30", "sc_threshold": "0", "preset": "ultrafast"}
        stream = muxer.add_stream("libx264", Fraction(30000, 1001), options, width=16, height=16)
        frame = av.VideoFrame.from_ndarray(np.zeros((24, 16), np.uint8), "yuv420p")
        for frame.pts in range(frames):
            muxer.mux(stream.encode(frame))
        muxer.mux(stream.encode())
    place = '<Property schemeIdUri="urn:mpeg:dash:srd:2014" value="0,0,0,16,16,16,16"/>'
    text = path.read_text().replace("<Representation ", place + "<Representation ")
    manifest = load_manifest(write(path, text))
    init_bytes = sum(int(last) + 1 for last in re.findall(r'range="0-(\d+)"', text))
    media = [*tmp_path.glob("chunk*"), *tmp_path.glob("*.mp4")]
    assert (manifest.sizes, manifest.segments) == ("measured", -(-frames // 30))
    assert manifest.bits.sum() / 8 == sum(file.stat().st_size for file in media) - init_bytes
    assert manifest.duration_s == pytest.approx(frames * 1.001 / 30, abs=0.1)


def test_segments_that_are_partly_there_give_no_sizes(tmp_path):
    for name in ("0lo", "0hi", "100lo", "100hi"):
        (tmp_path / f"{name}_001.m4s").write_bytes(bytes(9))
    assert load_manifest(write(tmp_path / "a.mpd", mpd(TEMPLATE))).sizes == "nominal"
