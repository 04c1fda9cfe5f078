"""One forecasting network, from its start to its run's folder."""

import hashlib
from collections.abc import Iterable, Sequence
from pathlib import Path

import torch
from pydantic import BaseModel

from viewcast.errors import ViewcastError
from viewcast.evaluation.splits import Dataset
from viewcast.forecasting.runs import CONFIG, pack_fingerprints
from viewcast.models.registry import NETWORKS
from viewcast.training.content_trust import ContentTrust
from viewcast.training.export import try_export
from viewcast.training.initialization import Start
from viewcast.training.loop import Budget, accelerator, fit
from viewcast.training.objective import batch_loss, long_od, validation_windows
from viewcast.training.sampling import WindowSampler
from viewcast.training.saving import CHECKPOINT, save_run
from viewcast.training.teaching import Teachers


def check_run_folder(folder: Path) -> None:
    """A run goes in a new or empty folder, or in one where it was cut short."""
    entries = {entry.name for entry in folder.glob("[!.]*")}
    if CONFIG in entries and CHECKPOINT not in entries:
        raise ViewcastError(f"{folder} already holds a finished run. Choose another folder.")
    if folder.is_file() or (entries and CHECKPOINT not in entries):
        raise ViewcastError(f"{folder} already holds other files. Choose a new or empty folder.")


def job_id(settings: Iterable[BaseModel], datasets: Sequence[Dataset]) -> str:
    """A checkpoint is resumed only by the job that wrote it."""
    parts = [part.model_dump_json() for part in settings] + [data.checksum for data in datasets]
    return hashlib.sha256("".join(parts).encode()).hexdigest()


class Job:
    def __init__(self, start: Start, datasets: Sequence[Dataset], folder: Path, seed: int) -> None:
        self._start, self._datasets, self._folder, self._seed = start, datasets, folder, seed
        check_run_folder(folder)

    def run(self, budget: Budget, teachers: Teachers | None = None) -> None:
        network, preset, config = self._start.network, self._start.preset, self._start.config
        windows = [validation_windows(data, preset.validation_windows) for data in self._datasets]
        trust = ContentTrust.of(network, config.maps, self._datasets, preset.validation_windows)
        judged = windows + (trust.first_viewers if trust else [])
        withheld = trust.withheld if trust else None
        sampler = WindowSampler(
            self._datasets, network.signature, preset, config.maps, self._seed, withheld
        )
        trained = [
            v for d in self._datasets for video in d.viewings("train").values() for v in video
        ]
        fingerprints = pack_fingerprints(trained, config.trained_on)
        example = next(sampler(0, 0))
        if config.model not in NETWORKS and accelerator().is_main_process:
            try_export(network, example)
        settings = [config, preset, *(teachers.configs.values() if teachers else ())]
        state = fit(
            network,
            sampler,
            teachers or batch_loss,
            lambda candidate: long_od(candidate, config.maps, judged),
            preset,
            budget=budget,
            seed=self._seed,
            checkpoint=self._folder / CHECKPOINT,
            job=job_id(settings, self._datasets),
        )
        runtime = accelerator()
        if runtime.is_main_process:
            record = {
                "datasets": [data.name for data in self._datasets],
                "steps": state.step,
                "kept_step": state.best_step,
                "seconds": round(state.seconds, 1),
                "processes": runtime.num_processes,
                "hardware": _hardware(runtime.device, runtime.num_processes),
                "val_long_od": round(state.best_score, 4),
            }
            if trust:
                record["content_counts"] = trust.settle()
                record["val_long_od"] = round(long_od(network, config.maps, windows), 4)
            training = config.training.model_copy(update=record)
            config = config.model_copy(update={"training": training, "fingerprints": fingerprints})
            every_window = [window for dataset in windows for window in dataset]
            save_run(network, config, every_window, example, self._folder)
        runtime.wait_for_everyone()


def _hardware(device: torch.device, processes: int) -> str:
    if device.type == "cpu":
        threads = torch.get_num_threads() * processes
        return f"{threads} CPU thread{'s' * (threads > 1)}"
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
    return f"{processes} × {name}"
