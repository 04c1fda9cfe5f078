"""Retrain the bundled `crowd`, within the benchmark's rules: two teachers, then their student.

torchrun --standalone --nproc-per-node 2 benchmarks/train_crowd.py DATA RUNS

Repeat the command to resume it. Each of the two processes takes batches of 512 windows.
"""

import shutil
import sys
from pathlib import Path

from public_data import TRAINING_SETS, open_dataset

import viewcast
from viewcast.forecasting.runs import BUNDLED, CONFIG, FINGERPRINTS, GRAPH, WEIGHTS

TEACHER = {"steps": 9000, "learning_rate": 4e-3}
STUDENT = {"steps": 4000, "learning_rate": 1.5e-3, "dropout": 0.05, "weight_decay": 0.08}


def main(data: Path, runs: Path) -> None:
    datasets = [open_dataset(data, name) for name in TRAINING_SETS]
    teachers = [runs / f"teacher-{seed}" for seed in range(2)]
    jobs = {run: {"settings": TEACHER} for run in teachers}
    jobs[runs / "student"] = {"settings": STUDENT, "teachers": teachers, "init": teachers[0]}
    for seed, (run, options) in enumerate(jobs.items()):
        if not (run / CONFIG).exists():
            viewcast.train("crowd", datasets, run, preset="base", seed=seed, **options)
    # The bundled card says more than the one that a run writes, so it stays.
    for name in (CONFIG, FINGERPRINTS, GRAPH, WEIGHTS):
        shutil.copyfile(runs / "student" / name, BUNDLED / "crowd" / name)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
