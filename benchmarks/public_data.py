"""Opens public datasets from DATA, a folder of `traces/NAME.parquet` and `splits/NAME.json`."""

import sys
from pathlib import Path

from viewcast.datasets.downloading import get_dataset
from viewcast.evaluation.dataset import Dataset

TRAINING_SETS = ("david", "wu_all", "xu_cvpr_new_videos", "jin", "nasrabadi")
"""What bundled weights may be trained on."""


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
