"""One forecasting network, from its start to its run's folder."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path

import torch
from pydantic import BaseModel

from viewcast.errors import ViewcastError
from viewcast.evaluation.dataset import Dataset
from viewcast.files import locked
from viewcast.forecasting.runs import CONFIG
from viewcast.models.registry import NETWORKS
from viewcast.training.budget import Budget
from viewcast.training.content_trust import ContentTrust
from viewcast.training.export import try_export
from viewcast.training.initialization import Start
from viewcast.training.loop import accelerator, fit
from viewcast.training.objective import batch_loss, long_od, validation_windows
from viewcast.training.records import RunRecorder, training_record
from viewcast.training.sampling import WindowSampler, count_windows
from viewcast.training.saving import CHECKPOINT, save_run
from viewcast.training.teaching import Teachers


@contextmanager
def claim_run_folder(folder: Path) -> Iterator[None]:
    """Be the only job in a folder that is new, empty, or holds a run that was cut short.

    Of several processes that train together, only the first writes, and it holds the lock.
    """
    with locked(folder) if accelerator().is_main_process else nullcontext():
        entries = {entry.name for entry in folder.glob("[!.]*")}
        if CONFIG in entries and CHECKPOINT not in entries:
            raise ViewcastError(f"{folder} already holds a finished run. Choose another folder.")
        if folder.is_file() or (entries and CHECKPOINT not in entries):
            raise ViewcastError(
                f"{folder} already holds other files. Choose a new or empty folder."
            )
        yield
        accelerator().wait_for_everyone()


def job_id(settings: Iterable[BaseModel], datasets: Sequence[Dataset]) -> str:
    """A checkpoint is resumed only by the job that wrote it."""
    parts = [part.model_dump_json() for part in settings] + [data.checksum for data in datasets]
    return hashlib.sha256("".join(parts).encode()).hexdigest()


def train_run(
    start: Start,
    datasets: Sequence[Dataset],
    folder: Path,
    budget: Budget,
    teachers: Teachers | None = None,
    export: bool = True,
) -> None:
    """Train into a folder that the caller has claimed. Without `export`, write no ONNX."""
    network, preset, config = start.network, start.preset, start.config
    runtime, seed = accelerator(), config.training.seed
    windows = [validation_windows(data, preset.validation_windows) for data in datasets]
    trust = ContentTrust.of(network, config.maps, datasets, preset.validation_windows)
    judged = windows + (trust.first_viewers if trust else [])
    withheld = trust.withheld if trust else None
    sampler = WindowSampler(datasets, network.signature, preset, config.maps, seed, withheld)
    trained = [viewing for dataset in datasets for viewing in dataset.training_viewings()]
    example = next(sampler(0, 0))
    if export and config.model not in NETWORKS and runtime.is_main_process:
        try_export(network, example)

    steps_per_epoch = count_windows(trained) / (len(example["future"]) * runtime.num_processes)
    settings = [config, preset, *(teachers.configs.values() if teachers else ())]
    record = training_record(config, preset, budget, datasets, seed)
    with RunRecorder(folder, record, datasets) as recorder:
        state = fit(
            network,
            sampler,
            teachers or batch_loss,
            lambda candidate: long_od(candidate, config.maps, judged),
            preset,
            budget=budget.in_steps(steps_per_epoch),
            seed=seed,
            checkpoint=folder / CHECKPOINT,
            job=job_id(settings, datasets),
            on_checkpoint=recorder,
        )
        if not runtime.is_main_process:
            return
        recorder(state)  # A run that was resumed at its last step has saved no checkpoint.

    outcome = {
        "datasets": [data.name for data in datasets],
        "steps": state.step,
        "kept_step": state.best_step,
        "seconds": round(state.seconds, 1),
        "processes": runtime.num_processes,
        "hardware": describe_hardware(runtime.device, runtime.num_processes),
        "val_long_od": round(state.best_score, 4),
    }
    if trust:
        outcome["content_counts"] = trust.settle()
        outcome["val_long_od"] = round(long_od(network, config.maps, windows), 4)
    training = config.training.model_copy(update=outcome)
    config = config.model_copy(update={"training": training}).having_seen(trained)
    every_window = [window for dataset in windows for window in dataset]
    save_run(network, config, every_window, example, folder, export)


def describe_hardware(device: torch.device, processes: int = 1) -> str:
    """Such as "2 CPU threads" or "1 × NVIDIA H100"."""
    if device.type == "cpu":
        threads = torch.get_num_threads() * processes
        return f"{threads} CPU thread{'s' * (threads > 1)}"
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
    return f"{processes} × {name}"
