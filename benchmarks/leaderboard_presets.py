"""Each preset's size and speed, and a check that it learns and that its ONNX graphs agree.

python benchmarks/leaderboard_presets.py RUNS [--only MODEL ...]

Every network takes a few steps on one batch of generated viewers and maps, and is then saved as a
run in RUNS. All are timed in turn in ONNX Runtime, on one thread, with the bundled models.
"""

import argparse
import json
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import torch
from leaderboard import RESULTS
from pages import fill_page

import viewcast as vc
from viewcast.evaluation.splits import Dataset, Split
from viewcast.experiments.costs import count_flops
from viewcast.forecasting.loading import bundled_models
from viewcast.forecasting.timing import median_seconds
from viewcast.logs.writing import write_table
from viewcast.models.network import Preset
from viewcast.models.registry import NETWORKS
from viewcast.reports.scores import TextTable
from viewcast.sphere.directions import great_circle_rad, normalize
from viewcast.synthetic.viewers import generate_traces
from viewcast.training.initialization import choose_start
from viewcast.training.objective import batch_loss, validation_windows
from viewcast.training.sampling import WindowSampler
from viewcast.training.saving import save_run

MODELS = ("mda", "pos-only", "track", "vpt360", "mftr", "star-vp", "wu-aaai20", "dvms")
_STEPS = 8
_LOSSES = "losses.json"


def one_batch(dataset: Dataset, signature) -> dict[str, np.ndarray]:
    """Four viewers of one moment. Noise is added to the maps, so that none of them is blank."""
    preset = Preset(batch_size=4, viewers_per_moment=4)
    batch = next(WindowSampler([dataset], signature, preset, "audience", seed=0)(0, 0))
    rng = np.random.default_rng(0)
    noise = {name: rng.random(batch[name].shape, np.float32) for name in signature.maps}
    return batch | {name: 0.8 * batch[name] + 0.2 * values for name, values in noise.items()}


def as_tensors(batch):
    return {name: torch.as_tensor(values) for name, values in batch.items()}


def train_briefly(model: str, preset: str, dataset: Dataset, run: Path) -> None:
    start = choose_start(model, [dataset], preset, None, {}, None, seed=0)
    network, batch = start.network, one_batch(dataset, start.network.signature)
    optimizer, losses = torch.optim.Adam(network.parameters(), start.preset.learning_rate / 4), []
    for _ in range(_STEPS):
        optimizer.zero_grad()
        loss = batch_loss(network, as_tensors(batch))
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    config = start.config.model_copy(deep=True)
    config.training.val_long_od = float("nan")
    save_run(network, config, validation_windows(dataset, 1)[:1], batch, run)
    (run / _LOSSES).write_text(json.dumps(losses))


def measure(run: Path | str, dataset: Dataset) -> tuple[dict, dict]:
    """The run's figures, and its jobs to time."""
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
    viewer_flops, moment_flops = count_flops(eager.network, as_tensors(batch))
    figures = {
        "parameters": predictor.config.parameters,
        "viewer_flops": viewer_flops,
        "moment_flops": moment_flops,
        "onnx_gap_deg": float(np.degrees(great_circle_rad(*outputs)).max()),
    }
    jobs = {"viewer": partial(exported.forward, {name: rows[:1] for name, rows in inputs.items()})}
    return figures, jobs | ({"moment": partial(exported.encode, maps)} if maps else {})


def text_table(results: pl.DataFrame) -> TextTable:
    def cells(row):
        has_maps, trained = row["moment_ms"] is not None, row["first_loss"] is not None
        return [
            row["model"],
            row["preset"],
            f"{row['parameters']:,}",
            f"{row['viewer_flops'] / 1e6:,.1f}",
            f"{row['moment_flops'] / 1e6:,.1f}" if has_maps else "",
            f"{row['viewer_ms']:.2f}",
            f"{row['moment_ms']:.2f}" if has_maps else "",
            f"{row['onnx_gap_deg']:.0e}",
            f"{row['first_loss']:.3f} to {row['last_loss']:.3f}" if trained else "",
        ]

    header = ["model", "preset", "parameters", "MFLOP a viewer", "MFLOP a moment", "ms a viewer"]
    header += ["ms a moment", "ONNX gap °", f"loss in {_STEPS} steps"]
    return TextTable("Presets", header, [cells(row) for row in results.iter_rows(named=True)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path)
    parser.add_argument("--only", nargs="+", choices=MODELS, help="prepare these, and stop")
    arguments = parser.parse_args()
    traces = generate_traces(videos=1, viewers=12, seconds=20, seed=0)
    dataset = Dataset(traces, Split.by_viewer(traces.viewers))
    runs = {
        (model, preset): arguments.runs / f"{model}-{preset}"
        for model in arguments.only or MODELS
        for preset in ("paper", "small")
    }
    for (model, preset), run in runs.items():
        if not (run / _LOSSES).exists():
            train_briefly(model, preset, dataset, run)
    if arguments.only:
        return
    runs |= {(model, "bundled"): model for model in bundled_models() if model in NETWORKS}

    rows, jobs = {}, {}
    for key, run in runs.items():
        rows[key], own_jobs = measure(run, dataset)
        jobs |= {(key, part): job for part, job in own_jobs.items()}
        if isinstance(run, Path):
            losses = json.loads((run / _LOSSES).read_text())
            rows[key] |= {"first_loss": losses[0], "last_loss": losses[-1]}
    for (key, part), seconds in median_seconds(jobs, seconds_each=0.3, rounds=5).items():
        rows[key][f"{part}_ms"] = 1e3 * seconds
    results = pl.DataFrame([{"model": m, "preset": p} | row for (m, p), row in rows.items()])
    results = results.with_columns(pl.col(pl.Float64).round_sig_figs(4))
    write_table(results, RESULTS / "leaderboard_presets.csv")
    fill_page("leaderboard.md", "presets", [text_table(results)])


if __name__ == "__main__":
    main()
