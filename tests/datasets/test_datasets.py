import io
import json
import threading
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

from viewcast import ViewcastError, read_traces
from viewcast.datasets.registry import DATASETS, VARIANTS, cache_path, published_split, videos_path
from viewcast.sphere.directions import from_uv


def archive(u=0.5, viewers=3, folder=DATASETS["david"].folder, videos=None):
    """A commit's archive in which viewers hold still, in Rondón's form."""
    x, y = np.cos(2 * np.pi * u), np.sin(2 * np.pi * u)
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as packed:
        packed.writestr("repository-commit/README.md", "Not data")
        for name, video in (videos or {}).items():
            packed.writestr(f"repository-commit/David_MMSys_18/Stimuli/{name}", video)
        for viewer in range(viewers):
            rows = "".join(f"{step / 5},{x},{y},0\n" for step in range(10))
            packed.writestr(f"repository-commit/{folder}/10_Cows/{viewer}", rows)
    return content.getvalue()


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A local server that gives `replies` in turn: a body, and the length that it claims."""
    state = SimpleNamespace(replies=[], paths=[], cache=tmp_path / "cache")

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state.paths.append(self.path)
            body, length = state.replies.pop(0)
            self.send_response(200 if body else 404)
            if length:
                self.send_header("Content-Length", str(length))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    server = HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setenv("VIEWCAST_MIRROR", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setenv("VIEWCAST_CACHE", str(state.cache))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(
        DATASETS, "david", replace(DATASETS["david"], steps=30, mean_direction=(1, 0, 0))
    )
    yield state
    server.shutdown()
    server.server_close()


def test_get_survives_cut_connections_and_then_the_name_works(cli, mirror):
    with pytest.raises(ViewcastError, match="viewcast data get david"):
        read_traces("david")
    whole = archive()
    mirror.replies = [(whole[:300], len(whole)), (whole[:300], None), (whole, len(whole))]
    got = cli("data", "get", "david")
    assert got.code == 0
    assert all(fact in got.out for fact in ("MMSys 2018", "Apache-2.0", DATASETS["david"].source))
    assert (
        mirror.paths[0] == f"/{DATASETS['david'].repository}/archive/{DATASETS['david'].commit}.zip"
    )
    assert cli("data", "get", "david_new_videos").code == 0
    assert len(mirror.paths) == 3
    traces = read_traces("david_new_videos")
    assert (traces.name, traces.viewers, len(traces)) == ("david_new_videos", ["0", "1", "2"], 30)
    assert "(downloaded)" in cli("data", "list").out.splitlines()[0]
    assert [file.suffix for file in mirror.cache.iterdir()] == [".parquet"]


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ((archive()[:300], len(archive())), "could not be downloaded in 3 attempts"),
        ((b"", None), "404"),
        ((b"<html>Sign in</html>", None), "not a zip file"),
        ((archive(folder="elsewhere"), None), "does not hold"),
        ((archive(viewers=2), None), "20 samples, not 30"),
        ((archive(u=0.75), None), "other directions"),
    ],
    ids=["cut", "absent", "a page", "moved", "incomplete", "turned"],
)
def test_a_failed_download_keeps_nothing(cli, mirror, reply, cause):
    mirror.replies = [reply] * 3
    got = cli("data", "get", "david")
    assert got.code == 1
    assert cause in got.err
    assert len(got.err.splitlines()) == 1
    assert not list(mirror.cache.iterdir())


VIDEOS = {
    f"{id}.mp4": b"\0\0\0\x18ftyp" + id.encode().ljust(992) for id in DATASETS["david"].videos
}


@pytest.mark.parametrize("length_is_told", [True, False])
def test_videos_come_with_sizes_and_progress(cli, mirror, length_is_told):
    whole = archive(videos=VIDEOS | {"Extract_flow.py": b"", "../../../up.mp4": b""})
    mirror.replies = [(archive(), None), (whole[:300], None), (whole, len(whole) * length_is_told)]
    assert cli("data", "get", "david").code == 0
    got = cli("data", "get", "david", "--videos")
    assert got.code == 0
    folder = videos_path("david")
    assert {file.name: file.read_bytes() for file in folder.glob("[!.]*")} == VIDEOS
    size = f"{len(whole) / 1000:.1f}"
    for shown in (f"{size}/{size} kB", "19.0/19.0 kB", f"19 videos are in {folder} (19.0 kB)"):
        assert shown in got.out
    assert sorted(mirror.cache.iterdir()) == sorted([folder, cache_path("david")])
    assert cli("data", "get", "david_new_videos", "--videos").code == 0
    assert len(mirror.paths) == 3
    (folder / "10_Cows.mp4").unlink()
    mirror.replies = [(whole, None)]
    assert cli("data", "get", "david", "--videos").code == 0
    assert (folder / "10_Cows.mp4").is_file()


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (archive(videos=dict(list(VIDEOS.items())[1:])), "Stimuli/1_PortoRiverside.mp4"),
        (archive(videos=VIDEOS | {"8_Sofa.mp4": b"version https://git-lfs"}), "8_Sofa.mp4"),
        (archive(viewers=2, videos=VIDEOS), "20 samples"),
    ],
    ids=["missing", "a pointer", "wrong traces"],
)
def test_wrong_videos_keep_nothing(cli, mirror, reply, cause):
    mirror.replies = [(reply, None)]
    assert cause in cli("data", "get", "david", "--videos").err
    assert not list(mirror.cache.iterdir())


def test_unknown_names_and_xu_pami_say_what_to_do(cli, mirror):
    assert "authors on request" in cli("data", "get", "xu_pami").err
    assert "Choose from: david, wu" in cli("data", "get", "dave").err
    assert "Those that do: david" in cli("data", "get", "wu", "--videos").err
    assert not mirror.paths


def test_a_path_wins_over_a_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert len(published_split("wu")["test"]["videos"]) == 9
    (tmp_path / "wu").mkdir()
    assert published_split("wu") is published_split("views.csv") is None


@pytest.mark.parametrize("name", [*DATASETS, *VARIANTS])
def test_splits_and_checks_match_the_reference_files(real_data, name):
    assert published_split(name) == json.loads((real_data / "splits" / f"{name}.json").read_text())
    if name in DATASETS:
        known = pl.read_parquet(real_data / "traces" / f"{name}.parquet")
        mean = from_uv(known["u"], known["v"]).mean(axis=0, dtype=float)
        assert DATASETS[name].steps == known.height
        assert DATASETS[name].mean_direction == pytest.approx(mean, abs=1e-4)
