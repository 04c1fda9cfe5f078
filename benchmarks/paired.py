"""The three real videos with their real viewers, on which every saving is measured.

Run as a script, it encodes them with four versions for steering, at the protocol's rungs:

    python benchmarks/paired.py DATA/paired OUT
"""

import argparse
from pathlib import Path

import viewcast as vc
from viewcast.evaluation.dataset import Dataset

VIDEOS = ("rhino", "elephant", "drive")
RUNGS = ("768:20", "768:26", "768:32")
VERSIONS = 4


def open_paired(folder: Path) -> Dataset:
    return Dataset.open(folder / "traces.parquet", folder / "split.json")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paired", type=Path)
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()
    dataset = open_paired(arguments.paired)
    for video in VIDEOS:
        source, output = arguments.paired / f"{video}.mp4", arguments.output / video
        vc.encode(source, output, dataset.audience(video), rungs=RUNGS, versions=VERSIONS)
        print(f"Wrote {output}", flush=True)


if __name__ == "__main__":
    main()
