"""What saliency and sound give `crowd`, on generated scenes and on the real cues.

python benchmarks/crowd_content.py DATA SCENES RUNS

The bundled model is fine-tuned with content, and scored on test viewers of videos whose maps it
never saw. SCENES is the folder of generated_scenes.py. Repeat the command to resume it.
"""

import math
import sys
from dataclasses import replace
from pathlib import Path

from generated_scenes import open_scenes
from pages import fill_page
from public_data import open_with_cues

import viewcast as vc
from viewcast.evaluation.splits import Dataset
from viewcast.forecasting.runs import CONFIG
from viewcast.reports.scores import TextTable, with_interval
from viewcast.training.content_trust import judged_videos

STEPS = 400
AUDIENCES = {"0": 0, "1": 1, "5": 5, "all": None}


def on_unseen_maps(dataset: Dataset) -> Dataset:
    videos = dataset.split.test.videos
    if not videos or set(videos) & set(dataset.split.train.videos):
        videos = sorted(judged_videos(dataset))
    test = dataset.split.test.model_copy(update={"videos": videos})
    return replace(dataset, split=dataset.split.model_copy(update={"test": test}))


def table(name: str, dataset: Dataset, run: Path) -> TextTable:
    if not (run / CONFIG).exists():
        vc.train("crowd", dataset, run, steps=STEPS)
    # The same weights, with content counted never and always.
    models = {"never": limited(run, -1), "default": vc.load(run), "always": limited(run, math.inf)}
    rows = []
    for label, size in AUDIENCES.items():
        scores = vc.evaluate(on_unseen_maps(dataset), models, audience_size=size).summary()
        gaps = [
            with_interval(scores[m], "long_od_difference", "+z.3f") for m in ("default", "always")
        ]
        rows.append([label, *(f"{scores[m]['long_od']:.3f}" for m in ("never", "default")), *gaps])
    heads = ["earlier viewers", "no content", "by default", "difference", "if it always counted"]
    counts = models["default"].config.training.content_counts
    return TextTable(f"{name}: content counts {counts}", heads, rows)


def limited(run: Path, most_viewers: float) -> vc.Predictor:
    predictor = vc.load(run, runtime="torch")
    predictor.model.runner.network.cues.most_viewers.fill_(most_viewers)
    return predictor


def main(data: Path, scenes: Path, runs: Path) -> None:
    tables = [table("Generated scenes", open_scenes(scenes), runs / "scenes")]
    for name, title in {"david": "David, tracked corners", "wu": "Wu, detected objects"}.items():
        tables.append(table(title, open_with_cues(data, name, runs), runs / name))
    fill_page("accuracy.md", "content", tables)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
