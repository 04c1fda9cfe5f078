"""Makes `files/`, `values.json` and `interface.json` with the code of the first release.

    git worktree add ../first-release e8375aa
    PYTHONPATH=tests python tests/released/make.py ../first-release

All inputs are generated. The release cannot open a video with PyAV 19, so make the files
with PyAV 18. With `--keep-files` they stay as they are, and only the two records are made again,
as is needed after a change to readings.py or interface.py.
"""

import argparse
import json
import shutil
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from released import interface, readings
from released.readings import FILES, VALUES, VIDEO, command

SMALL_TRAINING = {"batch_size": 32, "learning_rate": 0.004, "averaging": 0.5}


def make_traces_and_audiences():
    import viewcast as vc
    from viewcast.synthetic.viewers import generate_traces

    generate_traces(videos=1, viewers=10, seconds=12, seed=0).frame.write_csv("log.csv")
    command("import log.csv -o files/traces.parquet")
    command("split files/traces.parquet -o files/split.json")
    command("audience files/traces.parquet -o files/audiences")
    opening = generate_traces(videos=1, viewers=6, seconds=3, seed=1)
    vc.Audience.from_traces(opening, video=VIDEO).save("files/audience.npz")


def make_runs():
    import viewcast as vc

    networks = {
        "crowd": {"width": 2, "hidden": 2, "own_blobs": 1},
        "track": {"width": 2, "rows": 2},
    }
    for model, sizes in networks.items():
        vc.train(
            model,
            "files/traces.parquet",
            f"files/{model}-run",
            preset="base" if model == "crowd" else "small",
            settings=SMALL_TRAINING | sizes,
            steps=160,
        )
        config = json.loads(Path(f"files/{model}-run/config.json").read_bytes())
        if not config["training"]["kept_step"]:
            sys.exit(f"{model} kept its first weights, which ignore their inputs. Train it longer.")
    command("export files/crowd-run -o files/exported.onnx")
    Path("files/tracker.state").write_bytes(readings.follow(vc.load()).state())


def make_media():
    from viewcast.synthetic.scene import Scene, Target
    from viewcast.synthetic.writing import write_scene

    target = Target(start_s=0, end_s=12, yaw_deg=60, pitch_deg=20, yaw_speed_deg_s=10, hidden_s=0)
    # A map takes 37 kB, so the analysis is of a single step.
    write_scene(Scene(seconds=0.2, targets=(target,)), "glimpse.mp4")
    command("analyze glimpse.mp4 --frame-rows 8 --workers 1 -o files/content")
    write_scene(Scene(seconds=12, targets=(target,)), "scene.mp4", rows=32)
    command("package scene.mp4 --tiles 1x2 --crf 40,25 --segment 4 -o files/package")
    command("plan files/audiences --manifest 1000,4000 --tiles 2x4 -o files/plan.json")


def make_store():
    with readings.service(store=Path("files/store.db"), write_token=readings.WRITE_TOKEN) as client:
        for yaw_deg in readings.POSTED_YAWS_DEG:
            readings.post_viewing(client, yaw_deg).raise_for_status()


def on_a_copy(read):
    with TemporaryDirectory() as scratch, chdir(scratch):
        shutil.copytree(FILES, ".", dirs_exist_ok=True)
        return read()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help="a checkout of the released commit")
    parser.add_argument("--keep-files", action="store_true", help="only record the values")
    arguments = parser.parse_args()
    source = arguments.checkout.resolve() / "src"
    sys.path.insert(0, str(source))
    import viewcast

    if not Path(viewcast.__file__).is_relative_to(source):
        sys.exit(f"{arguments.checkout} is no checkout of viewcast.")

    if not arguments.keep_files:
        # All paths are relative, so that no file records where it was made.
        with TemporaryDirectory() as scratch, chdir(scratch):
            Path("files").mkdir()
            make_traces_and_audiences()
            make_media()
            make_store()
            make_runs()
            shutil.rmtree(FILES, ignore_errors=True)
            shutil.copytree("files", FILES)

    values = {name: on_a_copy(read) for name, read in readings.ALL.items()}
    lines = [f"{json.dumps(name)}: {json.dumps(value)}" for name, value in values.items()]
    VALUES.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
    facts = {name: on_a_copy(list_facts) for name, list_facts in interface.ALL.items()}
    interface.INTERFACE.write_text(json.dumps(facts, indent=0) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
