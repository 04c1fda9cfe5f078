"""One run's stored score, and the table that the scores of many runs make."""

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from pydantic import BaseModel, ValidationError

from viewcast.errors import ViewcastError
from viewcast.evaluation.metrics import bootstrap_interval
from viewcast.files import atomic_file

FORMAT_VERSION = 1
REFERENCES = {"last_pose": "last-pose", "crowd": "crowd"}
"""The rows that every other is paired against."""
PUBLISHED = {
    ("david", "track"): (1.123, 25.05),
    ("david", "vpt360"): (1.127, 26.00),
    ("david", "mftr"): (1.064, 27.98),
    ("david", "star-vp"): (0.967, 33.26),
    ("david", "diffvp"): (0.962, 34.55),
    ("wu", "track"): (0.613, 51.12),
    ("wu", "vpt360"): (0.624, 52.04),
    ("wu", "mftr"): (0.599, 52.02),
    ("wu", "star-vp"): (0.531, 56.82),
    ("wu", "diffvp"): (0.503, 59.69),
}
"""Long OD and long IoU, from table 1 of the DiffVP paper."""


class Entry(BaseModel):
    """One model's score on one dataset, with one seed and one size of audience."""

    format_version: int = FORMAT_VERSION
    dataset: str
    audience: str
    model: str
    facts: dict[str, str | int | None]
    """The same for every seed."""
    figures: dict[str, float | None]
    """Averaged over the seeds."""
    viewers: list[int]
    """Of each window, as a rank, for the paired intervals."""
    long_od: list[float]

    def write(self, path: Path) -> None:
        with atomic_file(path) as staged:
            staged.write_text(self.model_dump_json(), encoding="utf-8")

    @classmethod
    def read(cls, path: Path) -> "Entry":
        try:
            entry = cls.model_validate_json(path.read_bytes())
        except ValidationError:
            raise ViewcastError(f"{path} is damaged. Delete it to score the run again.") from None
        if entry.format_version > FORMAT_VERSION:
            raise ViewcastError(f"{path} has a newer format. Upgrade viewcast to open it.")
        return entry


def tabulate(
    entries: Iterable[Entry], latency_ms: Mapping[str, float], unpublished: Container[str] = ()
) -> pl.DataFrame:
    """One row for each dataset, audience and model, in the order of the entries.

    `unpublished` datasets get no published figures, whatever they are called.
    """
    by_row: dict[tuple[str, str, str], list[Entry]] = defaultdict(list)
    for entry in entries:
        by_row[entry.dataset, entry.audience, entry.model].append(entry)
    errors = {key: np.array([entry.long_od for entry in seeds]) for key, seeds in by_row.items()}
    rows = []
    for key, seeds in by_row.items():
        (dataset, audience, model), first, by_seed = key, seeds[0], errors[key].mean(axis=1)
        row: dict[str, Any] = {"dataset": dataset, "audience": audience, "model": model}
        row |= first.facts | {"seeds": len(seeds), "windows": len(first.long_od)}
        row["long_od"] = by_seed.mean()
        row["long_od_seed_sd"] = by_seed.std(ddof=1) if len(seeds) > 1 else None
        for name, value in first.figures.items():
            row[name] = value and np.mean([entry.figures[name] or 0 for entry in seeds])
        row["latency_ms"] = latency_ms.get(model)
        for name, reference in REFERENCES.items():
            gap: tuple[float | None, ...] = (None, None, None)
            if model != reference and (dataset, audience, reference) in errors:
                gaps = errors[key].mean(axis=0) - errors[dataset, audience, reference].mean(axis=0)
                gap = gaps.mean(), *(bootstrap_interval(gaps, np.array(first.viewers)) or gap[1:])
            row |= zip((f"less_{name}{end}" for end in ("", "_low", "_high")), gap, strict=True)
        published = None if dataset in unpublished else PUBLISHED.get((dataset, model))
        row["published_long_od"], row["published_long_iou"] = published or (None, None)
        rows.append(row)
    # Tables show three decimals, and rounding to four first could change the third.
    return pl.DataFrame(rows, infer_schema_length=None).with_columns(pl.col(pl.Float64).round(6))
