"""Files that the first release stored give today what they gave then. See released/make.py."""

import json
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from released import readings
from released.readings import FILES, POSTED_YAWS_DEG, VIDEO, WRITE_TOKEN

import viewcast as vc
from viewcast.synthetic.viewers import generate_traces

WITHOUT_EXTRAS = """
import json, sys
sys.modules.update(dict.fromkeys(["torch", "onnx", "onnxscript", "safetensors", "scipy"]))
sys.path.append(sys.argv[1])
from released import readings
print(json.dumps({name: readings.ALL[name]() for name in sys.argv[2:]}))
"""


@pytest.fixture(autouse=True)
def _in_a_copy(tmp_path, monkeypatch):
    shutil.copytree(FILES, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def assert_holds(today, then, place):
    """All that was there is unchanged, but for rounding. New keys are welcome."""
    if isinstance(then, dict):
        for key, value in then.items():
            assert key in today, f"{place} has lost {key}"
            assert_holds(today[key], value, f"{place}.{key}")
    elif isinstance(then, list):
        assert len(today) == len(then), place
        for index, value in enumerate(then):
            assert_holds(today[index], value, f"{place}[{index}]")
    elif isinstance(then, float):
        assert today == pytest.approx(then, rel=1e-5, abs=2e-3), place
    else:
        assert today == then, place


@pytest.mark.parametrize("name", readings.ALL)
def test_a_stored_file_gives_the_released_values(name):
    assert_holds(readings.ALL[name](), readings.recorded(name), name)


def test_runs_and_graphs_open_in_the_base_install():
    names = ["crowd_run", "run_that_reads_maps", "exported_graph", "run_exported_again"]
    command = [sys.executable, "-c", WITHOUT_EXTRAS, Path(__file__).parent, *names]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    recorded = {name: readings.recorded(name) for name in names}
    assert_holds(json.loads(result.stdout), recorded, "base install")


@pytest.mark.parametrize("model", ["crowd-run", "exported.onnx", "again.onnx"])
def test_a_released_model_is_not_scored_on_viewers_that_it_trained_on(cli, model):
    assert cli("export", "crowd-run", "-o", "again.onnx").code == 0
    split = json.loads(Path("split.json").read_text())
    split["train"], split["test"] = split["test"], split["train"]
    Path("swapped.json").write_text(json.dumps(split))
    arguments = ["evaluate", "traces.parquet", "--split", "swapped.json", "--model", model]
    refused = cli(*arguments)
    assert refused.code == 1
    assert "--allow-seen" in refused.err
    assert cli(*arguments, "--allow-seen").code == 0


@pytest.mark.parametrize(
    "start",
    ["crowd-run", "crowd --preset base --set width=2 --set hidden=2 --teacher crowd-run"],
    ids=["fine-tuned", "teacher"],
)
def test_a_released_run_is_trained_from(cli, start):
    model, *options = start.split()
    options += ["--steps", 2, "--set", "batch_size=16", "-o", "next-run"]
    trained = cli("train", model, "traces.parquet", *options)
    assert trained.code == 0, trained.err
    assert np.isfinite(readings.forecast_of("next-run")["yaw"]).all()


def test_a_released_plan_is_brought_up_to_date_in_place(cli):
    then = json.loads(Path("plan.json").read_text())
    made = cli("plan", "audiences", "--manifest", "1000,4000", "--tiles", "2x4", "-o", "plan.json")
    assert made.code == 0, made.err
    today = json.loads(Path("plan.json").read_text())
    assert today["segment_viewers"] == [then["audience_viewers"]] * 12
    old_rungs, new_rungs = ([level.pop("rungs") for level in p["levels"]] for p in (then, today))
    assert_holds(today, then, "plan")
    # A plan is now made from rounded sums, for privacy, so tiles that nearly tie can swap.
    assert np.equal(old_rungs, new_rungs).mean() > 0.98


def test_the_bundled_model_goes_on_from_a_released_trackers_state():
    predictor = vc.load()
    resumed = predictor.track(state=Path("tracker.state").read_bytes()).forecast()
    np.testing.assert_allclose(resumed.yaw, readings.follow(predictor).forecast().yaw, atol=0.01)


def test_the_default_split_holds_out_the_same_viewers(cli):
    assert cli("split", "traces.parquet", "-o", "today.json").code == 0
    today, then = (json.loads(Path(name).read_text()) for name in ("today.json", "split.json"))
    assert_holds(today, then, "split")


def test_a_retry_of_a_post_from_before_the_upgrade_counts_once():
    # Receipts last a week, so these are dated today.
    with closing(sqlite3.connect("store.db")) as store, store:
        store.execute("UPDATE receipts SET day = ?", [time.time() // 86400])
    with readings.service(store=Path("store.db"), write_token=WRITE_TOKEN) as client:
        receipt = readings.post_viewing(client, POSTED_YAWS_DEG[0]).json()
    assert receipt == {"counted": False, "audience_viewers": len(POSTED_YAWS_DEG)}


def test_a_released_store_can_forget_a_video(cli):
    assert cli("forget", "store.db", "--video", VIDEO).code == 0
    with readings.service(store=Path("store.db")) as client:
        assert readings.served_audience(client)["audience_viewers"] == 0


def test_a_released_audience_folder_does_not_count_its_own_traces_twice(cli):
    assert cli("audience", "traces.parquet", "-o", "audiences").code == 0
    assert_holds(readings.audience_folder(), readings.recorded("audience_folder"), "audiences")


def test_a_released_audience_takes_more_viewers():
    newcomers = generate_traces(videos=1, viewers=2, seconds=3, seed=2)
    audience = vc.Audience.load("audience.npz")
    expected = audience.sums + vc.Audience.from_traces(newcomers, video=VIDEO).sums
    audience.add(newcomers)
    audience.save("audience.npz")
    grown = vc.Audience.load("audience.npz")
    assert grown.viewers == readings.recorded("audience_file")["viewers"] + 2
    np.testing.assert_allclose(grown.sums, expected, atol=1e-4)
