"""Each preset's size and speed, and a check that its ONNX graphs agree with PyTorch.

python benchmarks/leaderboard_presets.py RUNS [--only MODEL ...]

An experiment trains every network for a few steps on generated viewers, in RUNS. All are then
timed in turn in ONNX Runtime, on one thread, with the bundled DiffVP.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from pages import fill_page
from publish import BENCHMARKS, RESULTS

import viewcast as vc
from viewcast.evaluation.dataset import Dataset
from viewcast.evaluation.splits import Split
from viewcast.experiments.definition import Experiment
from viewcast.experiments.engine import run_experiment
from viewcast.forecasting.timing import median_seconds
from viewcast.logs.writing import write_table
from viewcast.models.network import Preset
from viewcast.reports.scores import TextTable
from viewcast.reports.text_formats import as_markdown
from viewcast.sphere.directions import great_circle_rad, normalize
from viewcast.synthetic.viewers import generate_traces
from viewcast.training.sampling import WindowSampler

MODELS = ("mda", "pos-only", "track", "vpt360", "mftr", "star-vp", "wu-aaai20", "dvms")
BUNDLED = ("diffvp",)
_STEPS = 8
_SETTINGS = {"batch_size": 4, "validation_windows": 4, "validate_every": _STEPS}


def few_steps_of(models) -> Experiment:
    variants = {
        f"{model} {preset}": {"model": model, "preset": preset, "settings": _SETTINGS}
        for model in models
        for preset in ("paper", "small")
    }
    return Experiment(
        budget={"steps": _STEPS},
        scoring={"max_windows": 1},
        columns=["viewer_flops", "moment_flops"],
        datasets={"generated": {}},
        variants=variants | {f"{model} bundled": {"run": model} for model in BUNDLED},
    )


def one_batch(dataset: Dataset, signature) -> dict[str, np.ndarray]:
    """Four viewers of one moment. Noise is added to the maps, so that none of them is blank."""
    preset = Preset(batch_size=4, viewers_per_moment=4)
    batch = next(WindowSampler([dataset], signature, preset, "audience", seed=0)(0, 0))
    rng = np.random.default_rng(0)
    noise = {name: rng.random(batch[name].shape, np.float32) for name in signature.maps}
    return batch | {name: 0.8 * batch[name] + 0.2 * values for name, values in noise.items()}


def measure(run: Path, dataset: Dataset) -> tuple[float, dict]:
    """How far the two runtimes' forecasts lie apart, and the jobs to time."""
    predictor = vc.load(run)
    exported, eager = predictor.model.runner, vc.load(run, runtime="torch").model.runner
    signature = predictor.config.signature
    batch = one_batch(dataset, signature)
    maps = {name: batch[name] for name in signature.maps}
    outputs = []
    for runner in (eager, exported):
        inputs = {name: batch[name] for name in signature.inputs}
        if maps:
            inputs["scene"] = runner.encode(maps).repeat(len(batch["future"]), axis=0)
        made = runner.forward(inputs)
        outputs.append(normalize(made.get("paths", made.get("path"))))
    gap_deg = float(np.degrees(great_circle_rad(*outputs)).max())
    jobs = {"viewer": partial(exported.forward, {name: rows[:1] for name, rows in inputs.items()})}
    return gap_deg, jobs | ({"moment": partial(exported.encode, maps)} if maps else {})


def text_table(results: pl.DataFrame) -> TextTable:
    def cells(row):
        has_maps = row.get("moment_ms") is not None
        return [
            row["model"],
            row["preset"],
            f"{row['parameters']:,}",
            f"{row['viewer_flops'] / 1e6:,.1f}",
            f"{row['moment_flops'] / 1e6:,.1f}" if has_maps else "",
            f"{row['viewer_ms']:.2f}",
            f"{row['moment_ms']:.2f}" if has_maps else "",
            f"{row['onnx_gap_deg']:.0e}",
        ]

    header = ["model", "preset", "parameters", "MFLOP a viewer", "MFLOP a moment", "ms a viewer"]
    header += ["ms a moment", "ONNX gap °"]
    return TextTable("Presets", header, [cells(row) for row in results.iter_rows(named=True)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path)
    parser.add_argument("--only", nargs="+", choices=MODELS, help="run these, and publish none")
    arguments = parser.parse_args()
    traces = generate_traces(videos=1, viewers=12, seconds=20, seed=0)
    dataset = Dataset(traces, Split.by_viewer(traces.viewers))
    experiment = few_steps_of(arguments.only or MODELS)
    trained = run_experiment(experiment, arguments.runs, datasets={"generated": dataset})
    trained.raise_failures()

    rows, jobs = {}, {}
    for trial in trained.trials:
        model, preset = key = tuple(trial.row.variant.split())
        gap_deg, own_jobs = measure(trial.run, dataset)
        sizes = {n: trial.score.measures[n] for n in ("parameters", "viewer_flops", "moment_flops")}
        rows[key] = {"model": model, "preset": preset, **sizes, "onnx_gap_deg": gap_deg}
        jobs |= {(key, part): job for part, job in own_jobs.items()}
    for (key, part), seconds in median_seconds(jobs, seconds_each=0.3, rounds=5).items():
        rows[key][f"{part}_ms"] = 1e3 * seconds
    results = pl.DataFrame(list(rows.values())).with_columns(pl.col(pl.Float64).round_sig_figs(4))
    if arguments.only:
        print(as_markdown([text_table(results)]))
        return
    write_table(results, RESULTS / "leaderboard_presets.csv")
    fill_page(BENCHMARKS / "leaderboard.md", "presets", [text_table(results)])


if __name__ == "__main__":
    main()
