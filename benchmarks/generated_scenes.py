"""Render a seeded set of generated scenes, with simulated viewers, and run `analyze` on it.

python benchmarks/generated_scenes.py FOLDER

No scene and no viewer is in two of train, val and test. Repeat the command to resume it.
"""

import sys
from pathlib import Path

import viewcast as vc
from viewcast.evaluation.splits import Part, Split
from viewcast.synthetic.writing import TRACES_FILE, VIDEOS_FOLDER, write_scenes

SCENES = {"train": 32, "val": 6, "test": 10}
VIEWERS = {"train": 24, "val": 6, "test": 6}
SECONDS = 40
SEED = 0


def make_scenes(folder: Path) -> Split:
    """Write the traces, split and content into `folder`, unless they are there."""
    traces, split, content = folder / TRACES_FILE, folder / "split.json", folder / "content"
    if not traces.exists():
        write_scenes(folder, sum(SCENES.values()), sum(VIEWERS.values()), SECONDS, SEED)
    if not split.exists():
        vc.analyze(folder / VIDEOS_FOLDER, content, workers=1)
        split.write_text(_split(vc.read_traces(traces)).model_dump_json(), encoding="utf-8")
    return Split.read(split)


def _split(traces: vc.Traces) -> Split:
    videos, viewers = iter(sorted(traces.videos)), iter(sorted(traces.viewers))
    parts = {
        name: Part(
            videos=[next(videos) for _ in range(SCENES[name])],
            viewers=[next(viewers) for _ in range(VIEWERS[name])],
        )
        for name in SCENES
    }
    return Split(**parts)


if __name__ == "__main__":
    print(make_scenes(Path(sys.argv[1])).describe())
