"""`viewcast.train`, importable without PyTorch so that it can name the extra it needs."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from viewcast.errors import require_extra
from viewcast.evaluation.dataset import Dataset
from viewcast.evaluation.splits import SplitSource
from viewcast.files import StrPath, as_list
from viewcast.training.budget import Budget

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
    epochs: float | None = None,
    minutes: float | None = None,
    seed: int = 0,
) -> Path:
    """Train or fine-tune a model, and write its run's folder. Repeat the call to resume it.

    Training uses a GPU where there is one. The weights that score best on the `val` viewers are
    kept, with the curves, every setting, the split and the code's version.

    Args:
        model: A model's name, a run's folder, "file.py:Class" or a subclass of `Network`. A run,
            or a name with bundled weights, is fine-tuned at a tenth of the learning rate.
        traces: A `Dataset`, or anything that `read_traces` takes, or a list of these.
        output: A new or empty folder, or one where the same call was cut short.
        splits: One split for each source. By default a public dataset has its own, and other
            traces are split by a hash of the viewers' ids.
        content: The folder that `analyze` wrote for these videos.
        maps: What a model of maps reads without `content`: "audience" (the default), which is
            heat maps of the other training viewers, or "none".
        direction: "head", or "gaze" to forecast the recorded gaze.
        preset: Start this preset of the model from random weights.
        init: Start from this run's weights.
        teachers: Runs of `crowd`, from whose pooled forecasts another run of it learns.
        settings: Other values for fields of the preset, such as `batch_size` or `validate_every`,
            or for arguments of the network.
        steps: Stop after this many updates. With no budget at all, the preset's steps apply.
        epochs: Stop after drawing this many times the windows that the training viewings hold.
        minutes: Stop after this time. Unlike steps and epochs, it does not repeat exactly.
        seed: Decides the first weights and the batches, never the split.

    Returns:
        The run's folder, which `load` opens.

    Raises:
        ViewcastError: A setting is unknown, the starting weights have seen a held-out viewing,
            training diverged, or the folder holds something else or is being written by another
            job.

    Example:
        >>> import viewcast as vc
        >>> from viewcast.synthetic.viewers import generate_traces
        >>> traces = generate_traces(videos=1, viewers=8, seconds=20, seed=0)
        >>> run = vc.train("vpt360", traces, "my-run", steps=4, settings={"batch_size": 8})
        >>> training = vc.load(run).config.training
        >>> training.steps, training.settings
        (4, {'batch_size': 8})
    """
    require_extra("train", "Training")
    from viewcast.training.initialization import choose_start, with_teachers
    from viewcast.training.job import claim_run_folder, train_run
    from viewcast.training.teaching import Teachers

    budget, folder = Budget(steps, minutes, epochs), Path(output)
    with claim_run_folder(folder):
        datasets = Dataset.open_many(traces, splits, content, direction)
        start = choose_start(model, datasets, preset, init, settings or {}, maps, seed)
        ensemble = Teachers(as_list(teachers)) if teachers else None
        if ensemble:
            start = with_teachers(start, ensemble.configs, datasets)
        train_run(start, datasets, folder, budget, ensemble)
    return folder
