"""`simulate` on a real encode of generated footage, with viewers who face one of two ways."""

import json
import shutil

import av
import numpy as np
import polars as pl
import pytest
from builders import rows

import viewcast as vc
from viewcast.adaptation.encodes import Encode, audience_path, init_path, segment_path
from viewcast.simulation.network_files import read_network
from viewcast.simulation.stream_replays import replay_one

SECONDS = 20
SPLIT = {
    "train": {"viewers": [f"p{n}" for n in range(12)]},
    "test": {"viewers": [f"p{n}" for n in range(12, 18)]},
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, time = tmp_path_factory.mktemp("steered"), np.arange(5 * SECONDS) / 5
    yaws = [(-90, 90)[n % 2] + 10 * np.sin(time + n) for n in range(18)]
    traces = pl.concat(rows("noise", f"p{n}", time, yaw, 0.0) for n, yaw in enumerate(yaws))
    traces.write_csv(folder / "views.csv")
    (folder / "split.json").write_text(json.dumps(SPLIT))
    (folder / "fast.txt").write_text("0 40\n")
    (folder / "slow.txt").write_text("0 0.3\n")
    rng = np.random.default_rng(0)
    with av.open(str(folder / "noise.mp4"), "w") as muxer:
        stream = muxer.add_stream("libx264", 5, {"crf": "5", "preset": "ultrafast"})
        stream.codec_context.width, stream.codec_context.height = 256, 128
        for _ in range(5 * SECONDS):
            planes = rng.normal(128, 14, (192, 256)).clip(0, 255).astype(np.uint8)
            muxer.mux(stream.encode(av.VideoFrame.from_ndarray(planes, "yuv420p")))
        muxer.mux(stream.encode())
    audience = traces.filter(pl.col("viewer").is_in(SPLIT["train"]["viewers"]))
    options = {"rungs": ["128:22", "128:30"], "versions": 2, "workers": 1}
    vc.encode(folder / "noise.mp4", folder / "encodes/noise", vc.read_traces(audience), **options)
    return folder


def run(cli, folder, network, *more, manifest="encodes/noise"):
    files = ("--split", folder / "split.json", "--network", folder / network)
    return cli("simulate", folder / "views.csv", "--manifest", folder / manifest, *files, *more)


def test_on_a_fast_link_steering_beats_the_single_stream_and_that_the_ordinary(cli, folder):
    summary = json.loads(run(cli, folder, "fast.txt", "--json").out)
    assert list(summary) == ["crowd", "last-pose", "single", "ordinary", "oracle"]
    assert summary["crowd"]["bits_saved"] > summary["single"]["bits_saved"] > 0
    assert summary["crowd"]["steered_share"] == pytest.approx(4 / 5)
    assert summary["crowd"]["steering_megabits"] > 0 == summary["single"]["steering_megabits"]
    assert summary["crowd"]["stall_s"] == 0


def test_on_a_slow_link_it_says_that_steering_does_not_pay(cli, folder):
    done = run(cli, folder, "slow.txt", "--report", folder / "report.html", manifest="encodes")
    for text in (done.out, (folder / "report.html").read_text()):
        assert "Steering does not pay here" in text
        assert "more viewers than the split trains on" not in text


def test_the_bytes_are_those_of_the_files_that_a_player_would_ask_for(cli, folder):
    encode, traces = Encode.load(folder / "encodes/noise"), vc.read_traces(folder / "views.csv")
    viewing = next(v for v in traces.viewings("noise") if v.viewer == "p12")
    audience = vc.Audience.from_traces(traces, exclude=SPLIT["test"]["viewers"])
    link = read_network(folder / "fast.txt")
    fetched = replay_one(folder / "encodes/noise", viewing, link, audience=audience)
    names = {"pages/0.json", audience_path(0), "../encode.json"}
    for segment, rung, version in fetched.select("segment", "rung", "version").rows():
        stream = encode.rungs[rung].name
        names |= {init_path(stream), segment_path(stream, segment, version)}
    on_disk = sum((folder / "encodes/noise" / encode.folder / n).stat().st_size for n in names)
    assert fetched["bytes"].sum() + fetched["steering_bytes"].sum() == on_disk

    run(cli, folder, "fast.txt", "--model", "crowd", "--replays", folder / "replays.csv")
    replay = pl.read_csv(folder / "replays.csv").filter(viewer="p12", policy="crowd")
    assert replay["megabits"].item() == pytest.approx(8 * on_disk / 1e6)


def test_an_audience_that_may_hold_the_replayed_viewers_is_pointed_out(cli, folder):
    index = shutil.copytree(folder / "encodes/noise", folder / "leaky") / "encode.json"
    index.write_text(json.dumps(json.loads(index.read_text()) | {"audience_viewers": 18}))
    done = run(cli, folder, "fast.txt", "--model", "last-pose", manifest="leaky/manifest.mpd")
    assert "the saving is overstated" in done.out


def test_an_encode_has_no_tiles_to_choose(cli, folder):
    assert "Leave out --tiles" in run(cli, folder, "fast.txt", "--tiles", "2x4").err
