"""What new headsets and content get: `crowd` trained without one dataset, and scored on it.

python benchmarks/unseen_datasets.py DATA RUNS [--only RUN ...]

Each run is compared with one that trained on all five in the same way. Repeat it to resume.
"""

import argparse
from pathlib import Path

from pages import fill_table
from public_data import TRAINING_SETS, open_dataset

import viewcast as vc
from viewcast.forecasting.runs import CONFIG
from viewcast.reports.scores import with_interval

SETTINGS = {"steps": 1000, "validation_windows": 1000}
LEFT_OUT = {"david": "david", "wu_all": "wu", "xu_cvpr_new_videos": "xu_cvpr"}
"""Each training set that is left out, and the dataset that is then scored."""
RUNS = {"all": TRAINING_SETS} | {
    f"without-{name}": [other for other in TRAINING_SETS if other != name] for name in LEFT_OUT
}


def row(data: Path, runs: Path, name: str) -> list[str]:
    dataset = open_dataset(data, LEFT_OUT[name])
    models = {"seen": runs / "all", "unseen": runs / f"without-{name}", "held": "last-pose"}
    full, alone = (vc.evaluate(dataset, models, audience_size=n).summary() for n in (None, 0))
    unseen = full["unseen"]
    return [
        dataset.name,
        f"{full['held']['long_od']:.3f}",
        *(f"{full[model]['long_od']:.3f}" for model in ("seen", "unseen")),
        with_interval(unseen, "long_od_difference", "+z.3f"),
        f"{alone['seen']['long_od']:.3f} / {alone['unseen']['long_od']:.3f}",
        f"{full['seen']['coverage_area_3s']:.3f} / {unseen['coverage_area_3s']:.3f}",
        f"{max(unseen[f'calibration_error_{seconds}s'] for seconds in (1, 3, 5)):.3f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("runs", type=Path)
    parser.add_argument("--only", nargs="+", choices=RUNS, help="train these, and stop")
    arguments = parser.parse_args()
    for run in arguments.only or RUNS:
        if not (arguments.runs / run / CONFIG).exists():
            datasets = [open_dataset(arguments.data, name) for name in RUNS[run]]
            vc.train("crowd", datasets, arguments.runs / run, preset="base", settings=SETTINGS)
    if not arguments.only:
        heads = ["dataset", "last-pose", "seen", "unseen", "unseen less seen"]
        heads += ["no audience: seen / unseen", "coverage area: seen / unseen", "calibration error"]
        rows = [row(arguments.data, arguments.runs, name) for name in LEFT_OUT]
        fill_table("accuracy.md", "unseen", heads, rows)


if __name__ == "__main__":
    main()
