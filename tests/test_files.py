"""No output costs the user an input, or a file of their own."""

import glob
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from builders import wandering

import viewcast as vc
from viewcast.cli.output import print_table
from viewcast.files import OutputInUseError, atomic_file, atomic_folder, check_outside, locked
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
        ("predict logs/*.csv -o logs/pred.csv", "read as part of logs/*.csv"),
        ("import **/v*.csv -o new/deep/views.csv", "read as part of"),
        ("audience log* -o logs/audiences", "read as part of"),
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
    vc.Catalogue.write(wandering(("a",)), tmp_path / "audiences", replace=True)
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


@pytest.mark.parametrize(
    "pattern", ["logs/*.csv", "logs/*", "*/p*.csv", "logs/**/*.csv", "l[ao]gs/?", "**/a/*", "*.csv"]
)
@pytest.mark.parametrize(
    "output", ["p.csv", "logs/p.csv", "logs/p.json", "logs/a/p.csv", "b/p.csv"]
)
def test_an_output_is_refused_just_if_the_glob_finds_it_later(tmp_path, pattern, output):
    pattern, output = str(tmp_path / pattern), tmp_path / output
    try:
        check_outside([output], pattern)
        refused = False
    except vc.ViewcastError:
        refused = True
    output.parent.mkdir(parents=True, exist_ok=True)
    output.touch()
    found = glob.glob(pattern, recursive=True)  # noqa: PTH207
    assert refused == any(output.is_relative_to(match) for match in found)


def python(code, folder, **options):
    code = f"from viewcast.files import *\n{code}"
    return subprocess.Popen([sys.executable, "-c", code], cwd=folder, text=True, **options)


@pytest.mark.parametrize("next_output", ["out", "other"])
def test_a_second_writer_is_refused_until_the_first_is_killed(tmp_path, next_output):
    code = "with atomic_folder('out', 'm') as s: (s / 'half').touch(); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with python(code, tmp_path, **pipes) as first:
        first.stdout.readline()
        with pytest.raises(OutputInUseError, match="Another job is writing"):
            write(tmp_path / "out", "second")
        first.kill()
    assert list(tmp_path.glob(".partial-*/new/half"))
    assert python(f"with locked({next_output!r}): pass", tmp_path).wait() == 0
    assert not list(tmp_path.iterdir())


def test_a_long_job_writes_under_its_own_lock_and_other_threads_may_not(tmp_path):
    with locked(tmp_path / "out"), ThreadPoolExecutor() as pool:
        write(tmp_path / "out", "first")
        with pytest.raises(OutputInUseError):
            pool.submit(write, tmp_path / "out", "second").result()
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    assert (tmp_path / "out/marker").read_text() == "first"


def test_writers_that_wait_lose_no_update(tmp_path):
    (path := tmp_path / "count").write_text("0")

    def add_one(_):
        with locked(path, wait=True), atomic_file(path) as staged:
            staged.write_text(str(int(path.read_text()) + 1))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add_one, range(100)))
    assert (path.read_text(), list(tmp_path.iterdir())) == ("100", [path])


def test_a_job_killed_between_its_two_renames_costs_no_file(tmp_path):
    write(tmp_path / "out", "first")
    code = "Path.replace = lambda *_: os._exit(9)\nwith atomic_folder('out', 'marker'): pass"
    assert python(code, tmp_path).wait() == 9
    with locked(tmp_path / "out"):
        assert (tmp_path / "out/marker").read_text() == "first"


@pytest.mark.parametrize("suffix", ["csv", "json", "jsonl", "parquet"])
def test_an_output_that_does_not_fit_leaves_the_earlier_one(tmp_path, suffix):
    resource = pytest.importorskip("resource")
    traces, limits = (
        wandering(("a",), viewers=1, steps=30),
        resource.getrlimit(resource.RLIMIT_FSIZE),
    )
    (path := tmp_path / f"out.{suffix}").write_text("earlier")
    resource.setrlimit(resource.RLIMIT_FSIZE, (500, limits[1]))
    try:
        with pytest.raises(vc.ViewcastError, match="Free some space"):
            write_traces(traces, path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (path.read_text(), list(tmp_path.iterdir())) == ("earlier", [path])


@pytest.mark.parametrize(("private", "modes"), [(False, "755 644 644"), (True, "700 600 600")])
def test_private_outputs_are_the_owners_and_others_can_be_served(tmp_path, private, modes):
    umask = os.umask(0o022)
    try:
        for now_private in (False, private):
            with atomic_folder(tmp_path / "out", "marker", now_private) as staged:
                (staged / "marker").touch()
            with atomic_file(tmp_path / "file", now_private) as staged:
                staged.touch()
    finally:
        os.umask(umask)
    found = [(tmp_path / name).stat().st_mode & 0o777 for name in ("out", "out/marker", "file")]
    assert " ".join(f"{mode:o}" for mode in found) == modes


def test_an_ids_terminal_escapes_are_shown_and_not_obeyed(cli, capsys, tmp_path):
    video = "a\x1b]0;title\x07\x9b2J"
    write_traces(wandering((video,), viewers=1), tmp_path / "views.parquet")
    assert r"a\x1b]0;title\x07\x9b2J" in cli("predict", tmp_path / "views.parquet").out
    print_table(video, [video], [[video]])
    assert not set(capsys.readouterr().out) & set("\x1b\x07\x9b")
