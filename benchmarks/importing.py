"""How closely the raw samples import.

python benchmarks/importing.py DATA
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl

from viewcast.datasets.reading import read_with_findings
from viewcast.sphere.directions import from_uv, great_circle_rad

RAW_SAMPLES = {
    "david": "david",
    "rondon": "david",
    "wu": "wu",
    "netllm/Wu2017": "wu",
    "netllm/Jin2022": "jin",
    "xu_cvpr": "xu_cvpr",
    "nasrabadi": "nasrabadi",
}


def accuracy(data: Path) -> None:
    print("| Raw sample | Rows matched | Median | Largest |\n| --- | --- | --- | --- |")
    for sample, dataset in RAW_SAMPLES.items():
        ours = read_with_findings(data / "raw" / sample)[0].frame
        known = pl.read_parquet(data / "traces" / f"{dataset}.parquet")
        known = known.join(ours, on=["video", "viewer"], how="semi")
        both = ours.join(known, on=["video", "viewer", "time"])
        sides = from_uv(both["u"], both["v"]), from_uv(both["u_right"], both["v_right"])
        errors = np.degrees(great_circle_rad(*sides))
        matched = f"{both.height:,} of {known.height:,}"
        print(f"| `{sample}` | {matched} | {np.median(errors):.3f}° | {errors.max():.2f}° |")


if __name__ == "__main__":
    accuracy(Path(sys.argv[1])) if len(sys.argv) == 2 else sys.exit(__doc__)
