"""Opens public datasets from DATA, a folder of `traces/NAME.parquet` and `splits/NAME.json`."""

import sys
from pathlib import Path

from viewcast.datasets.downloading import get_dataset
from viewcast.evaluation.splits import Dataset
from viewcast.media.point_maps import point_maps

TRAINING_SETS = ("david", "wu_all", "xu_cvpr_new_videos", "jin", "nasrabadi")
"""What bundled weights may be trained on."""
_CUES = {"david": "david_motion.parquet", "wu": "wu_objects.parquet"}


def data_argument() -> Path | None:
    return Path(sys.argv[1]) if len(sys.argv) > 1 else None


def open_dataset(data: Path | None, name: str, content: Path | None = None) -> Dataset:
    """With no DATA, the copy that `viewcast data get` keeps, which is fetched if need be."""
    if data is None:
        get_dataset(name)
        return Dataset.open(name, content=content)
    table = name.removesuffix("_all").removesuffix("_new_videos")
    traces, split = data / "traces" / f"{table}.parquet", data / "splits" / f"{name}.json"
    dataset = Dataset.open(traces, split, content)
    dataset.traces.name = name
    return dataset


def open_with_cues(data: Path, name: str, work: Path) -> Dataset:
    """With maps of the points in its `cues/` file, which are made in `work` on first use."""
    folder = work / f"{name}-cue-maps"
    if not (folder / "done").exists():
        point_maps(data / "cues" / _CUES[name], folder, open_dataset(data, name).traces)
        (folder / "done").touch()
    return open_dataset(data, name, folder)
