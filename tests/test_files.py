"""No output costs the user an input, or a file of their own."""

import json
from pathlib import Path

import pytest
from builders import wandering

import viewcast as vc
from viewcast.files import atomic_file, atomic_folder
from viewcast.logs.writing import write_traces

SIMULATE = "simulate logs --manifest ladder.json --network networks"


def write(folder, text):
    with atomic_folder(folder, "marker") as staged:
        (staged / "marker").write_text(text)
        (staged / "parts").mkdir()
        (staged / "parts" / text).touch()


@pytest.fixture
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_traces(wandering(("a",), viewers=4, steps=60), "logs/views.csv")
    Path("link.csv").symlink_to("logs/views.csv")
    Path("split.json").write_text(json.dumps({"test": {"viewers": ["00"]}}))
    Path("ladder.json").write_text(json.dumps({"bitrates_kbps": [2000, 6000]}))
    Path("networks").mkdir()
    Path("networks/cable.csv").write_text("0,5\n1,9\n")
    Path("theirs.csv").write_text("video,viewer,origin,time,yaw,pitch\n")
    return lambda: {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("evaluate logs/views.csv --errors logs/views.csv", "would be lost"),
        ("evaluate logs/*.csv --errors link.csv", "would be lost"),
        ("evaluate logs --split split.json --errors split.json", "would be lost"),
        ("evaluate logs --forecasts theirs.csv --errors theirs.csv", "would be lost"),
        ("evaluate logs --report logs/views.csv", "in .html"),
        (f"{SIMULATE} --replays logs/views.csv", "would be lost"),
        (f"{SIMULATE} --replays networks/cable.csv", "would be lost"),
        (f"{SIMULATE} --replays ladder.json", "would be lost"),
        (f"{SIMULATE} --report ladder.json", "in .html"),
        ("predict logs -o logs/views.csv", "would be lost"),
        ("predict logs -o logs/forecasts.csv", "read as part of logs"),
        ("import logs -o logs/all.parquet", "read as part of logs"),
        ("audience logs -o logs/audiences", "read as part of logs"),
        ("split logs -o logs/split.json", "read as part of logs"),
        ("evaluate logs --errors logs/errors.csv", "read as part of logs"),
        ("plan logs --manifest ladder.json -o logs/plans", "read as part of logs"),
        ("train crowd logs -o logs/run", "read as part of logs"),
        ("import logs -o a.csv --dropped ./a.csv", "two outputs"),
        ("audience logs/views.csv -o logs/views.csv", "is a file"),
        ("plan logs --manifest ladder.json -o theirs.csv", "it is a file"),
        ("predict ~views.csv", "no such file"),
    ],
)
def test_a_slip_gets_one_line_and_changes_no_file(cli, inputs, command, words):
    before = inputs()
    result = cli(*command.split())
    assert (result.code, result.err.count("\n")) == (1, 1)
    assert words in result.err
    assert inputs() == before


def test_an_output_of_an_earlier_run_is_replaced(cli, inputs):
    Path("errors.csv").write_text("old")
    assert cli("evaluate", "logs", "--model", "linear", "--errors", "errors.csv").code == 0
    assert Path("errors.csv").read_text().startswith("model,video,viewer")


def test_the_current_folder_is_filled_where_it_stands(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path(".gitkeep").touch()
    write(".", "first")
    write(".", "second")
    assert sorted(map(str, Path().rglob("*"))) == [".gitkeep", "marker", "parts", "parts/second"]
    assert Path("marker").read_text() == "second"


def test_a_users_open_file_and_links_survive_a_rewrite(tmp_path):
    folder = tmp_path / "out"
    write(folder, "first")
    (folder / "link").symlink_to("nowhere")
    with (folder / "notes.log").open("w") as log:
        write(folder, "second")
        log.write("written afterwards")
    assert (folder / "notes.log").read_text() == "written afterwards"
    assert (folder / "link").readlink() == Path("nowhere")
    assert [path.name for path in (folder / "parts").iterdir()] == ["second"]


def test_a_rebuilt_catalogue_drops_the_sums_of_videos_that_left(tmp_path):
    vc.Catalogue.write(wandering(("a", "b")), tmp_path / "audiences")
    vc.Audience("mine").save(tmp_path / "audiences/mine.npz")
    vc.Catalogue.write(wandering(("a",)), tmp_path / "audiences")
    held = [vc.Audience.load(path).video for path in tmp_path.glob("audiences/*.npz")]
    assert sorted(held) == ["a", "mine"]


@pytest.mark.parametrize("suffix", ["csv", "json", "jsonl", "parquet"])
def test_brackets_in_a_name_are_no_pattern(tmp_path, suffix):
    write_traces(wandering(("meant",), 1), tmp_path / f"day[1]/log[1].{suffix}")
    write_traces(wandering(("other",), 1), tmp_path / f"day1/log1.{suffix}")
    assert vc.read_traces(tmp_path / f"day[1]/log[1].{suffix}").videos == ["meant"]


def test_a_private_file_stays_private(tmp_path):
    (path := tmp_path / "views.csv").touch(0o600)
    private = path.stat().st_mode
    with atomic_file(path) as staged:
        staged.write_text("new")
    assert (path.read_text(), path.stat().st_mode) == ("new", private)


def test_an_export_spares_a_runs_graph(cli, tmp_path):
    for name in ("config.json", "model.onnx"):
        (tmp_path / name).write_text("mine")
    assert "part of a run" in cli("export", "crowd", "-o", tmp_path / "model.onnx").err
    assert (tmp_path / "model.onnx").read_text() == "mine"


def test_a_used_folder_is_refused_before_the_saliency_head_trains(cli, tmp_path):
    (tmp_path / "notes.txt").touch()
    assert "other files" in cli("train-saliency", "unread.mp4", "-o", tmp_path).err
