"""A trained model as it is stored: a folder with `config.json`, weights, ONNX and a card.

`fingerprints.bin` beside them holds a 64-bit hash of each training viewing, so that no score can be
taken on one. Format 1 kept those hashes inside `config.json`, and an ONNX file's config still does.
"""

import base64
import hashlib
import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, Field, field_serializer, field_validator

from viewcast.errors import ViewcastError, check_format_version, first_problem
from viewcast.forecasting.spread import Spread
from viewcast.models.maps import NO_MAPS
from viewcast.models.signature import Signature
from viewcast.traces.fingerprints import opening_fingerprints
from viewcast.traces.viewing import Viewing

FORMAT_VERSION = 2
CONFIG, WEIGHTS, CARD = "config.json", "model.safetensors", "README.md"
GRAPH, ENCODER_GRAPH = "model.onnx", "model.encoder.onnx"
FINGERPRINTS = "fingerprints.bin"
BUNDLED = Path(__file__).parent / "weights"

_LIST_OF_NUMBERS = re.compile(r"\[\n[-+\d.e,\s]+\]")


class TrainingRecord(BaseModel):
    """How a run was trained."""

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
    """All that a run's folder says of its model, apart from the weights."""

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
    fingerprints: frozenset[int] = Field(default=frozenset(), repr=False)
    """The `opening_fingerprints` of the viewings that it was trained on."""

    @field_validator("fingerprints", mode="before")
    @classmethod
    def _from_base_64(cls, stored: object) -> object:
        return _unpacked(base64.b64decode(stored)) if isinstance(stored, str) else stored

    @field_serializer("fingerprints")
    def _to_base_64(self, fingerprints: frozenset[int]) -> str:
        return base64.b64encode(_packed(fingerprints)).decode()

    @classmethod
    def parse(cls, text: str | bytes, place: Path) -> "RunConfig":
        """Read a config's JSON, which came from `place`.

        Raises:
            ViewcastError: If it is damaged, or is from a later release.
        """
        try:
            fields = json.loads(text)
            check_format_version(place, fields["format_version"], FORMAT_VERSION)
            return cls.model_validate(fields)
        except ViewcastError:
            raise
        except (ValueError, KeyError, TypeError) as error:
            raise ViewcastError(
                f"{place} is damaged ({first_problem(error)}). Restore the run, or train it again."
            ) from None

    @classmethod
    def read(cls, folder: Path) -> "RunConfig":
        """Read a run's config with its fingerprints.

        Raises:
            ViewcastError: If the folder is no finished run, is damaged, or is from a later release.
        """
        if folder.is_file():
            raise ViewcastError(f"{folder} is a file. This needs a run's folder.")
        if not (folder / CONFIG).is_file():
            raise ViewcastError(
                f"{folder} has no {CONFIG}, so it is no finished run. "
                "If training was cut short, repeat its command to resume."
            )
        config = cls.parse((folder / CONFIG).read_bytes(), folder / CONFIG)
        if FINGERPRINTS in config.checksums:
            config.fingerprints = _unpacked(config.checked(folder / FINGERPRINTS).read_bytes())
        return config

    def write(self, folder: Path) -> None:
        """Write the fingerprints, and then the config with the checksums of the model's files."""
        (folder / FINGERPRINTS).write_bytes(_packed(self.fingerprints))
        files = (folder / name for name in (FINGERPRINTS, ENCODER_GRAPH, GRAPH, WEIGHTS))
        checksums = {path.name: checksum(path) for path in files if path.exists()}
        stored = self.model_copy(update={"format_version": FORMAT_VERSION, "checksums": checksums})
        text = stored.model_dump_json(indent=2, exclude={"fingerprints"})
        text = _LIST_OF_NUMBERS.sub(lambda found: json.dumps(json.loads(found[0])), text)
        (folder / CONFIG).write_text(text + "\n", encoding="utf-8")

    def checked(self, path: Path) -> Path:
        """`path`, a file of this run, once it is known to be as it was written."""
        if path.suffix == ".onnx" and GRAPH not in self.checksums:
            raise ViewcastError(
                f"{path.parent} was saved without ONNX graphs. Open it with "
                "viewcast.load(..., runtime='torch'), or run its experiment with export = true."
            )
        if not path.is_file() or checksum(path) != self.checksums.get(path.name):
            raise ViewcastError(
                f"{path} is missing or damaged. Restore the run, or train it again."
            )
        return path

    def having_seen(self, viewings: Iterable[Viewing]) -> "RunConfig":
        """A copy that counts as trained on these viewings too."""
        fingerprints = self.fingerprints.union(*map(opening_fingerprints, viewings))
        return self.model_copy(update={"fingerprints": fingerprints})

    def first_trained_on(self, viewings: Iterable[Viewing]) -> Viewing | None:
        """The first of these that the run was trained on, under any ids, if there is one."""
        if not self.fingerprints:
            return None
        return next((v for v in viewings if opening_fingerprints(v) & self.fingerprints), None)


def _packed(fingerprints: frozenset[int]) -> bytes:
    return np.array(sorted(fingerprints), "<i8").tobytes()


def _unpacked(data: bytes) -> frozenset[int]:
    return frozenset(np.frombuffer(data, "<i8").tolist())


def checksum(path: Path) -> str:
    """A file's SHA-256."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def encoder_beside(graph: Path) -> Path:
    """Where the encoder of a graph's maps lies."""
    return graph.with_suffix(".encoder.onnx")
