"""What a run keeps of its training: the curves, every setting, the split and the code's version.

None of these files is needed to open the run.
"""

import csv
import json
import platform
from collections.abc import Sequence
from dataclasses import asdict
from functools import cache
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from types import TracebackType
from typing import Any, Self

from accelerate.tracking import TensorBoardTracker

from viewcast.evaluation.dataset import Dataset
from viewcast.files import atomic_file
from viewcast.forecasting.runs import RunConfig
from viewcast.models.network import Recipe
from viewcast.training.budget import Budget, CurvePoint, TrainingState

CURVES, RECORD, TENSORBOARD = "curves.csv", "training.json", "tensorboard"
FORMAT_VERSION = 1

_LIBRARIES = ("viewcast", "torch", "accelerate", "numpy")
_LOGGED = {"loss", "learning_rate", "validation"}


def training_record(
    config: RunConfig, recipe: Recipe, budget: Budget, datasets: Sequence[Dataset], seed: int
) -> dict[str, Any]:
    """All that it takes to repeat a run, as it is stored in `training.json`."""
    return {
        "format_version": FORMAT_VERSION,
        "model": config.model,
        "preset": config.training.preset,
        "started_from": config.training.started_from,
        "seed": seed,
        "budget": {name: limit for name, limit in asdict(budget).items() if limit is not None},
        "recipe": recipe.model_dump(mode="json", exclude={"config"}),
        "network": config.model_dump(mode="json")["network"],
        "maps": config.maps,
        "datasets": [
            {"name": dataset.name, "checksum": dataset.checksum, "split": _split_file(number)}
            for number, dataset in enumerate(datasets)
        ],
        "code": code_version(),
    }


@cache
def code_version() -> dict[str, str]:
    """The versions of the libraries, and a hash that tells edited copies of viewcast apart."""
    digest = sha256()
    for source in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(source.read_bytes())
    versions = {name: version(name) for name in _LIBRARIES}
    return versions | {"python": platform.python_version(), "source_sha256": digest.hexdigest()}


class RunRecorder:
    """Writes the records into a run's folder while it trains, so that TensorBoard can follow."""

    def __init__(self, folder: Path, record: dict[str, Any], datasets: Sequence[Dataset]) -> None:
        self._folder, self._record, self._datasets = folder, record, datasets
        self._tracker: TensorBoardTracker | None = None
        self._points_logged = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if self._tracker is not None:
            self._tracker.finish()

    def __call__(self, state: TrainingState) -> None:
        """Bring the files up to `state`, which the checkpoint already holds."""
        if self._tracker is None:
            self._tracker = self._start()
        for point in state.curve[self._points_logged :]:
            self._tracker.log(point.model_dump(include=_LOGGED, exclude_none=True), point.step)
        self._points_logged = len(state.curve)
        with atomic_file(self._folder / CURVES) as staged, staged.open("w", newline="") as file:
            table = csv.DictWriter(file, list(CurvePoint.model_fields))
            table.writeheader()
            table.writerows(point.model_dump() for point in state.curve)

    def _start(self) -> TensorBoardTracker:
        text = json.dumps(self._record, indent=1)
        with atomic_file(self._folder / RECORD) as staged:
            staged.write_text(text, encoding="utf-8")
        for number, dataset in enumerate(self._datasets):
            # Private, since these are the only files of a run that name viewers.
            with atomic_file(self._folder / _split_file(number), private=True) as staged:
                split = dataset.split.model_dump_json(indent=1, exclude_none=True)
                staged.write_text(split, encoding="utf-8")
        # A resumed run logs its whole curve again, so that no step is missing or there twice.
        for events in (self._folder / TENSORBOARD).glob("events.out.tfevents.*"):
            events.unlink()
        tracker = TensorBoardTracker(TENSORBOARD, self._folder)
        tracker.start()
        tracker.writer.add_text("settings", f"```\n{text}\n```")
        return tracker


def read_curves(folder: Path) -> list[CurvePoint]:
    """A run's curves. Runs of the first release have none."""
    if not (folder / CURVES).is_file():
        return []
    with (folder / CURVES).open(newline="") as file:
        return [
            CurvePoint.model_validate({name: cell for name, cell in row.items() if cell})
            for row in csv.DictReader(file)
        ]


def _split_file(number: int) -> str:
    return "split.json" if number == 0 else f"split-{number + 1}.json"
