"""`viewcast.train`, importable without PyTorch so that it can name the extra it needs."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from viewcast.errors import require_extra
from viewcast.evaluation.splits import Dataset, SplitSource
from viewcast.files import StrPath, as_list

if TYPE_CHECKING:
    from viewcast.models.network import Network


def train(
    model: "StrPath | type[Network]",
    traces: Any,
    output: StrPath,
    *,
    splits: Sequence[SplitSource] | SplitSource = (),
    content: StrPath | None = None,
    maps: str | None = None,
    direction: str = "head",
    preset: str | None = None,
    init: StrPath | None = None,
    teachers: Sequence[StrPath] = (),
    settings: Mapping[str, Any] | None = None,
    steps: int | None = None,
    minutes: float | None = None,
    seed: int = 0,
) -> Path:
    """Train or fine-tune, and write the run's folder. Repeat the call to resume after a kill.

    `traces` is a source or a `Dataset`, or a list of them; the nth split goes with the nth source.
    A run's folder, or a name with bundled weights, is fine-tuned. A `preset` starts from random
    weights instead, and `init` from another run's. `settings` overrides fields of the preset, or
    arguments of the network. `maps` is "audience" or "none", when there is no `content`.
    `crowd` can learn from the pooled forecasts of other runs of it, its `teachers`.
    """
    require_extra("train", "Training")
    from viewcast.training.initialization import choose_start, taught
    from viewcast.training.job import Job
    from viewcast.training.loop import Budget
    from viewcast.training.teaching import Teachers

    budget = Budget(steps, minutes)
    datasets = Dataset.open_many(traces, splits, content, direction)
    start = choose_start(model, datasets, preset, init, settings or {}, maps, seed)
    ensemble = Teachers(as_list(teachers)) if teachers else None
    if ensemble:
        start = taught(start, ensemble.configs, datasets)
    Job(start, datasets, Path(output), seed).run(budget, ensemble)
    return Path(output)
