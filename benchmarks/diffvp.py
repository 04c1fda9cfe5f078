"""Train and score every row of docs/diffvp.md, into results/diffvp.csv.

python benchmarks/diffvp.py DATA WORK [ROW]... [--scenes FOLDER]

Runs, maps and each window's error are kept in WORK, and finished rows are skipped, so repeating
the command resumes it. Differences are paired, against the row named in `against`.
"""

import argparse
import json
import time
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
from generated_scenes import open_scenes
from public_data import open_dataset, open_with_cues

import viewcast as vc
from viewcast.evaluation.metrics import LONG, bootstrap_interval
from viewcast.evaluation.windows import part_windows
from viewcast.files import atomic_file
from viewcast.forecasting.runs import CONFIG
from viewcast.models.observations import futures, observe
from viewcast.sphere.directions import great_circle_rad
from viewcast.training.distillation import with_sampler

RESULTS = Path(__file__).parent / "results" / "diffvp.csv"
STEPS = {"david": 450, "wu": 700, "scenes": 300}
QUICK_VALIDATION = {"samples": 8, "sample_steps": 3, "validation_windows": 2000}
FINE_TUNING = {"learning_rate": 1.5e-3, "validation_windows": 2000}


@dataclass(frozen=True)
class Row:
    dataset: str
    maps: str = "audience"
    settings: dict = field(default_factory=dict)
    """Changes to the `small` preset."""
    run: str | None = None
    """Score this row's run, or a bundled model, and train none."""
    fine_tune: bool = False
    """Start from the bundled weights."""
    sampler: tuple | None = ("ddim", 50, 32)
    """Method, steps and samples. None scores the run as it is stored, in ONNX Runtime."""
    windows: int | None = None
    against: str | None = None


TEN_STEPS = ("ddim", 10, 32)
PLAIN, BLIND = {"encoder": "transformer"}, {"fusion": "none"}
# The paper's design at a small size. Its whole network runs at every sampling step,
# so it is validated with few samples, and scored with 16 on a third of the windows.
LITERAL = {
    "frame": "video",
    "target": "noise",
    "condition_once": False,
    "harmonics": 1,
    "past_maps": False,
    "channels": 16,
    "head_width": 32,
    "noise_draws": 1,
    "samples": 4,
    "validation_windows": 600,
}
LADDER = {"sampler": ("ddim", 50, 16), "windows": 520, "against": "david-audience-third"}

ROWS = {
    "david-last-pose": Row("david", run="last-pose", sampler=None),
    "wu-last-pose": Row("wu", run="last-pose", sampler=None),
    "wu_all-last-pose": Row("wu_all", run="last-pose", sampler=None),
    "xu-last-pose": Row("xu_cvpr_new_videos", run="last-pose", sampler=None, windows=3000),
    "scenes-last-pose": Row("scenes", run="last-pose", sampler=None),
    # Three kinds of map.
    # Three steps cannot tell this run's half-trained checkpoints from its last.
    "david-none": Row("david", "none", BLIND | {"sample_steps": 20}, against="baseline"),
    "david-cues": Row("david", "cues", against="baseline"),
    "david-audience": Row("david", against="baseline"),
    "wu-none": Row("wu", "none", BLIND, sampler=TEN_STEPS),
    "wu-cues": Row("wu", "cues", sampler=TEN_STEPS, against="wu-none"),
    "wu-audience": Row("wu", sampler=TEN_STEPS, against="wu-none"),
    "scenes-none": Row("scenes", "none"),
    "scenes-saliency": Row("scenes", "analyze", against="scenes-none"),
    # The rest of Table 3.
    "baseline": Row("david", "none", PLAIN | BLIND | {"diffusion": False}, sampler=None),
    "plain": Row("david", "none", PLAIN | BLIND, against="baseline"),
    "plain-concat": Row("david", settings=PLAIN | {"fusion": "concat"}, against="david-audience"),
    "plain-casf": Row("david", settings=PLAIN, against="david-audience"),
    "ddpm": Row("david", run="david-audience", sampler=("ddpm", 500, 32), against="david-audience"),
    "ddim-10": Row("david", run="david-audience", sampler=TEN_STEPS, against="david-audience"),
    "dtw-noise": Row("david", settings={"dtw": "noise"}, against="david-audience"),
    # From the literal design to `small`.
    "david-audience-third": Row("david", run="david-audience", **LADDER | {"against": None}),
    "literal": Row("david", settings=LITERAL, **LADDER),
    "literal-viewer": Row("david", settings=LITERAL | {"frame": "viewer"}, **LADDER),
    "literal-viewer-path": Row(
        "david", settings=LITERAL | {"frame": "viewer", "target": "path"}, **LADDER
    ),
    # The bundled model, whose weights also hold its teacher.
    "david-teacher": Row("david", run="diffvp"),
    "wu-teacher": Row("wu", run="diffvp", windows=5100),
    "xu-teacher": Row("xu_cvpr_new_videos", run="diffvp", windows=3000),
    "david-bundled": Row("david", run="diffvp", sampler=None, against="david-teacher"),
    "wu-bundled": Row("wu", run="diffvp", sampler=None),
    "wu-bundled-quarter": Row("wu", run="diffvp", sampler=None, windows=5100, against="wu-teacher"),
    "xu-bundled": Row(
        "xu_cvpr_new_videos", run="diffvp", sampler=None, windows=3000, against="xu-teacher"
    ),
    "david-tuned": Row("david", fine_tune=True, sampler=None, against="david-bundled"),
    "wu_all-bundled": Row("wu_all", run="diffvp", sampler=None),
}


class Bench:
    def __init__(self, data: Path, work: Path, scenes: Path) -> None:
        self.data, self.work, self.scenes = data, work, scenes
        self.dataset = cache(self._dataset)

    def _dataset(self, name: str, with_cues: bool):
        if name == "scenes":
            return open_scenes(self.scenes)
        if not with_cues:
            return open_dataset(self.data, name)
        return open_with_cues(self.data, name, self.work)

    def run_of(self, name: str) -> Path | str:
        if name not in ROWS:
            return name
        row, folder = ROWS[name], self.work / name
        if row.run:
            return self.run_of(row.run)
        if not (folder / CONFIG).exists():
            vc.train(
                "diffvp",
                self.dataset(row.dataset, row.maps == "cues"),
                folder,
                preset=None if row.fine_tune else "small",
                maps=row.maps if row.maps in ("none", "audience") else None,
                settings=(FINE_TUNING if row.fine_tune else QUICK_VALIDATION) | row.settings,
                steps=STEPS[row.dataset],
            )
        return folder

    def score(self, name: str) -> None:
        row, run = ROWS[name], self.run_of(name)
        dataset = self.dataset(row.dataset, row.maps == "cues")
        predictor = vc.load(run) if row.sampler is None else with_sampler(run, *row.sampler)
        network, training = predictor.config.network, predictor.config.training
        draws, began = network.get("diffusion", False), time.process_time()
        found = vc.evaluate(dataset, {name: predictor}, best_of=5 * draws, max_windows=row.windows)
        figures = found.summary()[name]
        result = {"row": name, "dataset": row.dataset, "maps": row.maps if network else "none"}
        result |= {key: figures[key] for key in ("windows", "long_od", "long_iou", "short_od")}
        result |= dict(zip(("od_low", "od_high"), figures["long_od_interval"], strict=True))
        if row.sampler is None:
            # A run's spread is fitted for the sampler that it is stored with.
            result |= {key: figures[key] for key in ("coverage_area_3s", "calibration_error_3s")}
        result |= {
            "parameters": figures["parameters"],
            "training_steps": training.steps,
            "training_s": training.seconds,
            "val_long_od": training.val_long_od,
            "scoring_cpu_s": time.process_time() - began,
        }
        if draws:
            sampled, method = figures["samples"], network["sampler"]
            result |= {
                "sampler": method,
                "sample_steps": network[
                    "distilled_steps" if method == "distilled" else "sample_steps"
                ],
                "samples": network["samples"],
                "best_of_5": sampled["best_long_od"],
                "energy_score": sampled["energy_score"],
            }
            for speeds in ("speed_deg_s", "true_speed_deg_s"):
                result |= {f"{speeds}_{key}": value for key, value in sampled[speeds].items()}
        if row.run == "diffvp" and row.dataset == "david":
            result["one_sample_od"] = one_sample_od(predictor, dataset)
        (self.work / "scores").mkdir(exist_ok=True, parents=True)
        found.errors().select("viewer", "long_od").write_parquet(self.errors(name))
        self.errors(name).with_suffix(".json").write_text(json.dumps(result), encoding="utf-8")

    def errors(self, name: str) -> Path:
        return self.work / "scores" / f"{name}.parquet"

    def is_done(self, name: str) -> bool:
        return self.errors(name).with_suffix(".json").exists()

    def table(self) -> pl.DataFrame:
        results = []
        for name in filter(self.is_done, ROWS):
            result = json.loads(self.errors(name).with_suffix(".json").read_bytes())
            if (other := ROWS[name].against) and self.is_done(other):
                own, others = (pl.read_parquet(self.errors(each)) for each in (name, other))
                gap = (own["long_od"] - others["long_od"]).to_numpy()
                low, high = bootstrap_interval(gap, own["viewer"].rank("dense").to_numpy())
                result |= {"against": other, "gap": gap.mean(), "gap_low": low, "gap_high": high}
            results.append(result)
        return pl.DataFrame(results, infer_schema_length=None)


def one_sample_od(predictor, dataset) -> float:
    """The long OD of a single sample, averaged over all that the model draws."""
    errors = []
    for video, moments in part_windows(dataset, "test").items():
        paths = predictor.model(observe(moments, predictor.scene(dataset.audience(video)))).paths
        errors.append(great_circle_rad(paths, futures(moments)[:, None])[..., LONG])
    return float(np.concatenate(errors).mean())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(ROWS))
    parser.add_argument("--scenes", type=Path, help="The folder of generated_scenes.py.")
    arguments = parser.parse_args()
    bench = Bench(arguments.data, arguments.work, arguments.scenes or arguments.work / "scenes")
    for name in arguments.rows or ROWS:
        if not bench.is_done(name):
            bench.score(name)
    table = bench.table()
    if RESULTS.exists():
        # Rows that this folder lacks keep their earlier figures.
        earlier = pl.read_csv(RESULTS).filter(~pl.col("row").is_in(table["row"].to_list()))
        table = pl.concat([table, earlier], how="diagonal_relaxed")
    with atomic_file(RESULTS) as staged:
        table.write_csv(staged, float_precision=4)
    for row, long_od in table.select("row", "long_od").iter_rows():
        if row in (arguments.rows or ROWS):
            print(f"{row}: long OD {long_od:.4f}")
