import json

import numpy as np
import polars as pl
import pytest
from media.media_files import ball_picture, cells, miss_deg, unit, write_media
from PIL import Image

import viewcast as vc
from viewcast.media.content import ContentLibrary
from viewcast.media.imported_maps import import_maps, map_sources
from viewcast.media.point_maps import point_maps
from viewcast.synthetic.viewers import generate_traces

YAWS = np.arange(20) * 15 - 170


def blobs(rows, cols):
    return np.stack([np.exp(30 * (cells(rows, cols) @ unit(yaw, 30) - 1)) for yaw in YAWS])


@pytest.mark.parametrize("form", ["logits", "channel first", "bytes", "grey video"])
def test_maps_from_elsewhere_keep_their_place_and_time(tmp_path, cli, form):
    grey = (255 * blobs(128, 256)).astype(np.uint8)
    if form == "grey video":
        write_media(tmp_path / "v.mp4", np.repeat(grey[..., None], 3, axis=-1), 10)
    else:
        arrays = {
            "logits": blobs(60, 80) - 7,
            "channel first": blobs(224, 448)[:, None],
            "bytes": grey,
        }
        np.save(tmp_path / "v.npy", arrays[form])
    assert (
        cli(
            "maps", "import", tmp_path, "--name", "paver", "--rate", 10, "-o", tmp_path / "out"
        ).code
        == 0
    )
    content = vc.Content.load(tmp_path / "out/v")
    assert (content.kind, content.saliency.min(), content.saliency.max()) == (
        "imported:paver",
        0,
        1,
    )
    assert max(miss_deg(m, yaw, 30) for m, yaw in zip(content.saliency, YAWS[::2], strict=True)) < 5


@pytest.mark.parametrize(
    ("array", "rate", "cause"),
    [
        (np.ones((2, 4, 8)), None, "rate_hz"),
        (np.ones((40, 80, 2)), 5, "time, rows, columns"),
        (np.ones((4, 8)), 5, "time, rows, columns"),
        (np.full((2, 4, 8), np.nan), 5, "NaN"),
        (np.array([{}], object), 5, "array of numbers"),
    ],
)
def test_unclear_arrays_are_refused(tmp_path, array, rate, cause):
    np.save(tmp_path / "v.npy", array)
    with pytest.raises(vc.ViewcastError, match=cause):
        import_maps(tmp_path / "v.npy", tmp_path / "out", "any", rate)
    assert not (tmp_path / "out/v").exists()


def write_pictures(folder, maps, name="{}.png", numbers=None, mode=None):
    folder.mkdir(parents=True)
    for number, each in zip(numbers or range(len(maps)), maps, strict=True):
        image = Image.fromarray(each)
        (image.convert(mode) if mode else image).save(folder / name.format(number))
    return folder


def assert_follows_the_blob(folder):
    maps = vc.Content.load(folder).saliency
    assert max(miss_deg(each, yaw, 30) for each, yaw in zip(maps, YAWS[::2], strict=True)) < 5


@pytest.mark.parametrize(
    ("name", "numbers", "dtype", "mode"),
    [
        ("{}.png", range(20), np.uint8, None),
        ("clip7_frame{}_v2.PNG", range(1, 21), np.uint16, None),
        ("{:04d}.jpg", range(3, 63, 3), np.uint8, "RGB"),
        ("{}.png", range(20), np.uint8, "P"),
        ("{}.png", range(20), np.uint8, "RGBA"),
        ("{}.tif", range(20), np.float32, None),
    ],
)
@pytest.mark.parametrize("named", ["maps", "maps/v1.2"])
def test_pictures_are_taken_in_the_order_of_their_numbers(
    tmp_path, cli, name, numbers, dtype, mode, named
):
    scale = {np.uint8: 255, np.uint16: 65535, np.float32: 1}[dtype]
    maps = (scale * blobs(48, 96)).astype(dtype)
    folder = write_pictures(tmp_path / "maps/v1.2", maps, name, numbers, mode)
    (folder / "Thumbs.db").touch()
    options = ("--name", "dhp", "--rate", 10, "-o", tmp_path / "out")
    assert cli("maps", "import", tmp_path / named, *options).code == 0
    assert_follows_the_blob(tmp_path / "out/v1.2")


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["0", "1", "3"], r"missing after 1\.png"),
        (["30", "31", "32"], "must start with the video"),
        (["a_0", "a_1", "b_0"], "order is unclear"),
        (["0.5", "1.0", "1.5"], "order is unclear"),
        (["first", "second", "third"], "order is unclear"),
    ],
)
def test_pictures_whose_times_are_unclear_are_refused(tmp_path, names, cause):
    folder = write_pictures(tmp_path / "v", np.zeros((3, 4, 8), np.uint8), numbers=names)
    with pytest.raises(vc.ViewcastError, match=cause):
        import_maps(folder, tmp_path / "out", "any", 5)


def test_coloured_or_cut_pictures_are_refused(tmp_path):
    folder = write_pictures(tmp_path / "v", [ball_picture(0, 0)])
    with pytest.raises(vc.ViewcastError, match="in colour"):
        import_maps(folder, tmp_path / "out", "any", 5)
    (folder / "0.png").write_bytes((folder / "0.png").read_bytes()[:200])
    with pytest.raises(vc.ViewcastError, match=r"0\.png is not a whole picture"):
        import_maps(folder, tmp_path / "out", "any", 5)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_an_archive_gives_its_stack_of_maps(tmp_path, cli, save):
    command = ("maps", "import", tmp_path / "v.npz", "--name", "a", "--rate", 10, "-o", tmp_path)
    save(tmp_path / "v.npz", fps=10, times=np.arange(20), maps=np.asfortranarray(blobs(48, 96)))
    assert cli(*command).code == 0
    assert_follows_the_blob(tmp_path / "v")
    save(tmp_path / "v.npz", truth=blobs(48, 96)[::-1], predicted=blobs(48, 96))
    assert "truth, predicted. Give --array" in cli(*command).err
    assert cli(*command, "--array", "predicted").code == 0
    assert_follows_the_blob(tmp_path / "v")


@pytest.mark.parametrize("name", ["v.mat", "v.txt", "v.png", "v.npz", "v.npy"])
def test_an_unknown_format_is_told_which_are_read(tmp_path, name):
    (tmp_path / name).write_text("0 1 2\n" * 1000)
    with pytest.raises(vc.ViewcastError, match=r"\.npy and \.npz arrays, grey videos.*pictures"):
        import_maps(*map_sources(tmp_path / name), tmp_path / "out", "any", 5)


def test_new_saliency_keeps_the_frames_and_audio(tmp_path):
    audio = np.full((21, 2, 4), 0.5)
    vc.Content(np.zeros((21, 96, 192)), audio, kind="motion").save(tmp_path / "out/v")
    np.save(tmp_path / "v.npy", blobs(14, 28))
    with pytest.raises(vc.ViewcastError, match="same cut"):
        import_maps(tmp_path / "v.npy", tmp_path / "out", "dhp", 30)
    content = vc.Content.load(import_maps(tmp_path / "v.npy", tmp_path / "out", "dhp", 5))
    assert (content.kind, len(content)) == ("imported:dhp", 21)
    assert np.array_equal(content.audio, audio)


def test_points_by_the_second_last_a_second(tmp_path, cli):
    (tmp_path / "p.csv").write_text("video,second,u,v\n007,1,1.0,0.5\n007,3,0.25,0.1\n")
    assert cli("maps", "points", tmp_path / "p.csv", "-o", tmp_path / "out").code == 0
    maps = ContentLibrary(tmp_path / "out").get("007").saliency
    assert len(maps) == 15
    assert max(miss_deg(each, 180, 0) for each in maps[:5]) < 3
    assert not maps[5:10].any()
    assert max(miss_deg(each, -90, 72) for each in maps[10:]) < 3


def test_points_weigh_by_their_motion_and_reach_the_end_of_the_traces(tmp_path):
    points = {"video": "scene-000", "time": 0.2, "u": [0.2, 0.21, 0.75], "v": 0.5}
    pl.DataFrame(points | {"next_u": [0.2, 0.21, 0.76], "next_v": 0.5}).write_parquet(
        tmp_path / "p.parquet"
    )
    (folder,) = point_maps(tmp_path / "p.parquet", tmp_path / "out", generate_traces(1, 1, 4))
    maps = vc.Content.load(folder).saliency
    assert (len(maps), maps[0].any()) == (20, False)
    assert miss_deg(maps[1], 90, 0) < 3


def test_points_in_pixels_are_refused(tmp_path):
    (tmp_path / "p.csv").write_text("video,time,u,v\na,0,1920,540\n")
    with pytest.raises(vc.ViewcastError, match=r"u 1920 is outside.*fractions"):
        point_maps(tmp_path / "p.csv", tmp_path / "out")


def test_times_in_milliseconds_are_refused(tmp_path):
    (tmp_path / "p.csv").write_text("video,time,u,v\na,0,0,0\na,33,0,0\na,67,0,0\n")
    with pytest.raises(vc.ViewcastError, match="milliseconds"):
        point_maps(tmp_path / "p.csv", tmp_path / "out")


def test_an_audiences_maps_hold_only_training_viewers(tmp_path, cli):
    traces = generate_traces(1, 3, 10)
    traces.frame.write_parquet(tmp_path / "t.parquet")
    split = {
        part: {"viewers": [who]}
        for part, who in zip(("train", "val", "test"), traces.viewers, strict=True)
    }
    (tmp_path / "s.json").write_text(json.dumps(split))
    run = cli(
        "maps",
        "audience",
        tmp_path / "t.parquet",
        "--split",
        tmp_path / "s.json",
        "-o",
        tmp_path / "out",
    )
    assert run.code == 0
    content, viewings = vc.Content.load(tmp_path / "out/scene-000"), traces.viewings("scene-000")
    assert (content.kind, len(content)) == ("audience", 50)
    assert not (tmp_path / "out/scene-000/saliency.npy").stat().st_mode & 0o077
    assert list(map(content.holds, viewings)) == [True, False, False]
    peaks = cells(96, 192).reshape(-1, 3)[content.saliency.reshape(50, -1).argmax(axis=1)]
    assert np.vecdot(peaks, viewings[0].directions).min() > np.cos(np.radians(15))


@pytest.mark.parametrize(
    "times",
    [
        np.arange(20) / 2,
        np.arange(30) / 3,
        [0, 0.2, *range(1, 10)],
        [0, *np.arange(30) / 5 + 0.1],
        np.arange(10).repeat(3) + [0, 0.001, 0.002] * 10,
    ],
)
def test_points_at_a_steady_rate_leave_no_map_blank(tmp_path, times):
    points = pl.DataFrame({"video": "a", "time": np.array(times, float), "u": 0.75, "v": 0.5})
    points.write_csv(tmp_path / "p.csv")
    (folder,) = point_maps(tmp_path / "p.csv", tmp_path / "out")
    assert vc.Content.load(folder).saliency.max(axis=(1, 2)).min() == 1
