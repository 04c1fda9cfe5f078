"""A trained model as it is stored: a folder with `config.json`, weights, ONNX and a card."""

import base64
import hashlib
import json
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from viewcast.errors import ViewcastError, first_problem
from viewcast.forecasting.spread import Spread
from viewcast.models.maps import NO_MAPS
from viewcast.models.signature import Signature
from viewcast.traces.fingerprints import opening_fingerprints
from viewcast.traces.viewing import Viewing

FORMAT_VERSION = 1
CONFIG, WEIGHTS, CARD = "config.json", "model.safetensors", "README.md"
GRAPH, ENCODER_GRAPH = "model.onnx", "model.encoder.onnx"
BUNDLED = Path(__file__).parent / "weights"


class TrainingRecord(BaseModel):
    datasets: list[str] = []
    preset: str = ""
    settings: dict[str, Any] = {}
    """Those that differ from the preset's."""
    started_from: str | None = None
    teachers: int = 0
    seed: int = 0
    steps: int = 0
    kept_step: int | None = None
    """That of the checkpoint which won on `val`."""
    seconds: float = 0.0
    processes: int = 1
    hardware: str = ""
    val_long_od: float | None = None
    content_counts: str | None = None
    """In words, for a run of `crowd` that reads content."""


class RunConfig(BaseModel):
    format_version: int = FORMAT_VERSION
    model: str
    network: dict[str, Any] = {}
    """The network's keyword arguments."""
    parameters: int = 0
    signature: Signature = Signature()
    maps: str = NO_MAPS
    """The kind of maps that it was trained on."""
    training: TrainingRecord = TrainingRecord()
    checksums: dict[str, str] = {}
    spread: Spread | None = None
    fingerprints: str = ""
    """Of the viewings that it was trained on: 64-bit hashes, in base 64."""

    @classmethod
    def parse(cls, text: str | bytes, place: Path) -> "RunConfig":
        try:
            fields = json.loads(text)
            if fields["format_version"] <= FORMAT_VERSION:
                config = cls.model_validate(fields)
                config.trained_on  # noqa: B018 - decoded now, so that damage is found now
                return config
        except (ValueError, KeyError, TypeError) as error:
            raise ViewcastError(
                f"{place} is damaged ({first_problem(error)}). Restore the run, or train it again."
            ) from None
        raise ViewcastError(
            f"{place} has the newer format {fields['format_version']}. Upgrade viewcast to open it."
        )

    @classmethod
    def read(cls, folder: Path) -> "RunConfig":
        if folder.is_file():
            raise ViewcastError(f"{folder} is a file. This needs a run's folder.")
        if not (folder / CONFIG).is_file():
            raise ViewcastError(
                f"{folder} has no {CONFIG}, so it is no finished run. "
                "If training was cut short, repeat its command to resume."
            )
        return cls.parse((folder / CONFIG).read_bytes(), folder / CONFIG)

    def checked(self, path: Path) -> Path:
        """`path`, a file of this run, once it is known to be as it was written."""
        if not path.is_file() or checksum(path) != self.checksums.get(path.name):
            raise ViewcastError(
                f"{path} is missing or damaged. Restore the run, or train it again."
            )
        return path

    @cached_property
    def trained_on(self) -> frozenset[int]:
        return frozenset(np.frombuffer(base64.b64decode(self.fingerprints), "<i8").tolist())

    def first_trained_on(self, viewings: Iterable[Viewing]) -> Viewing | None:
        if not self.trained_on:
            return None
        return next((v for v in viewings if opening_fingerprints(v) & self.trained_on), None)


def pack_fingerprints(viewings: Iterable[Viewing], earlier: Iterable[int] = ()) -> str:
    found = {mark for viewing in viewings for mark in opening_fingerprints(viewing)}
    return base64.b64encode(np.array(sorted(found.union(earlier)), "<i8").tobytes()).decode()


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def encoder_beside(graph: Path) -> Path:
    return graph.with_suffix(".encoder.onnx")
