"""Copy a finished experiment's results into results/, and its tables into a page of this folder.

python benchmarks/publish.py FOLDER PAGE NAME

FOLDER is the output of `viewcast experiment`. The tables go between `<!-- NAME -->` and
`<!-- /NAME -->` in benchmarks/PAGE, and the files to results/NAME/.
"""

import shutil
import sys
from pathlib import Path

from pages import BENCHMARKS, fill_text

RESULTS = BENCHMARKS / "results"

# The figure of sample paths stays out, since it holds real viewers' traces.
_KEPT = ("results.csv", "runs.csv", "curves.svg", "horizon.svg")


def main(folder: Path, page: str, name: str) -> None:
    _, heading, tables = (folder / "results.md").read_text("utf-8").partition("### ")
    fill_text(BENCHMARKS / page, name, heading + tables)
    (RESULTS / name).mkdir(exist_ok=True)
    for file in _KEPT:
        if (folder / file).exists():
            shutil.copyfile(folder / file, RESULTS / name / file)


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
