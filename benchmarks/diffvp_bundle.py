"""Train the bundled DiffVP on the training viewers of the five datasets, distil it and install it.

python benchmarks/diffvp_bundle.py DATA WORK [teacher|student|install]...

Runs are kept in WORK. Repeat the command to resume it.
"""

import shutil
import sys
from pathlib import Path

from public_data import TRAINING_SETS, open_dataset

import viewcast as vc
from viewcast.forecasting.runs import BUNDLED, CONFIG
from viewcast.training.distillation import distill
from viewcast.training.records import CURVES, RECORD, TENSORBOARD

TEACHER = {
    "steps": 2400,
    "batch_size": 512,
    "averaging": 0.997,
    "thin_audience": 0.2,
    "moments_per_draw": 48,
    # The teacher is stored with a quick sampler, which only its validation uses.
    "samples": 8,
    "sample_steps": 3,
    "validation_windows": 2000,
}
STUDENT = {"sample_steps": 1, "samples": 32, "steps": 700}


def main(data: Path, work: Path, stages: list[str]) -> None:
    teacher, student = work / "teacher", work / "student"
    datasets = [open_dataset(data, name) for name in TRAINING_SETS]
    if "teacher" in stages and not (teacher / CONFIG).exists():
        vc.train("diffvp", datasets, teacher, preset="small", maps="audience", settings=TEACHER)
    if "student" in stages and not (student / CONFIG).exists():
        distill(teacher, datasets, student, **STUDENT)
    if "install" in stages:
        records = shutil.ignore_patterns(CURVES, RECORD, TENSORBOARD, "split*.json")
        shutil.copytree(student, BUNDLED / "diffvp", ignore=records, dirs_exist_ok=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:] or ["teacher", "student", "install"])
