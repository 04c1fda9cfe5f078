"""Faster or other ways to sample from a trained DiffVP: a student of few steps, DDIM or DDPM."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from viewcast.errors import ViewcastError, option
from viewcast.evaluation.dataset import Dataset
from viewcast.files import StrPath
from viewcast.forecasting.loading import locate
from viewcast.forecasting.predictor import Predictor
from viewcast.forecasting.runs import CARD, RunConfig
from viewcast.forecasting.torch_runner import TorchRunner, load_network
from viewcast.models.diffvp.config import NOISE_LEVELS
from viewcast.models.diffvp.model import TEACHER_STEPS, DiffVP
from viewcast.models.maps import NO_MAPS
from viewcast.models.network import Tensors
from viewcast.models.registry import NETWORKS, network_class
from viewcast.models.runner import NetworkModel
from viewcast.training.budget import Budget
from viewcast.training.initialization import Start, choose_start
from viewcast.training.job import claim_run_folder, job_id
from viewcast.training.loop import accelerator, fit
from viewcast.training.objective import long_od, network_inputs, validation_windows
from viewcast.training.records import RunRecorder, training_record
from viewcast.training.sampling import WindowSampler
from viewcast.training.saving import CHECKPOINT, save_run

_RECIPE = {
    "steps": 1000,
    "learning_rate": 8e-3,
    "weight_decay": 0.0,
    "averaging": 0.99,
    # The student must meet all that its teacher may be asked, a missing audience included.
    "thin_audience": 0.25,
}


def distill(
    run: StrPath,
    datasets: Sequence[Dataset],
    output: StrPath,
    *,
    sample_steps: int = 1,
    samples: int | None = None,
    steps: int | None = None,
    minutes: float | None = None,
    seed: int = 0,
) -> Path:
    """Teach a copy of a run's denoiser to end, in a few steps, where 50 steps of DDIM end.

    The new run samples with this student. It keeps the teacher too, unchanged, so that it can
    still be fine-tuned or sampled in other ways. Repeat the call to resume after a kill.

    Args:
        run: A DiffVP run's folder, or "diffvp" for the bundled one.
        datasets: The student learns on their training viewers, with the run's kind of maps.
        output: A new or empty folder.
        sample_steps: The student's steps of sampling, 1 to 4.
        samples: Paths drawn for each forecast. By default, as many as the run draws.
        steps: Stop after this many updates. With no budget, 1,000.
        minutes: Stop after this time.
        seed: Decides the batches and the noise.

    Returns:
        The new run's folder.

    Raises:
        ViewcastError: The run does not sample by diffusion, has seen a held-out viewing or reads
            other maps, or the folder is in use.
    """
    budget, folder = Budget(steps, minutes), Path(output)
    changes = {"sampler": "distilled", "distilled_steps": sample_steps, "samples": samples}
    with claim_run_folder(folder):
        start, network = _start(run, datasets, changes, seed)
        _teach_student(start, network, datasets, folder, budget, seed)
    return folder


def _teach_student(
    start: Start,
    network: DiffVP,
    datasets: Sequence[Dataset],
    folder: Path,
    budget: Budget,
    seed: int,
) -> None:
    assert network.student is not None
    network.student.load_state_dict(network.denoiser.state_dict())
    network.requires_grad_(False)
    network.student.requires_grad_(True)

    recipe = start.preset.model_copy(update=_RECIPE)
    batches = WindowSampler(datasets, network.signature, recipe, start.config.maps, seed)
    trained = [viewing for dataset in datasets for viewing in dataset.training_viewings()]
    config = start.config.having_seen(trained)
    # The batch of a process that does not exist, so that no step trains on it.
    unseen = next(batches(0, accelerator().num_processes))

    def distance_from_teacher(candidate: DiffVP) -> float:
        # Long OD would favour an untaught student, whose samples huddle around their mean.
        with torch.random.fork_rng():
            torch.manual_seed(seed)
            device = candidate.noises.device
            batch = {name: torch.as_tensor(rows, device=device) for name, rows in unseen.items()}
            return float(_student_loss(candidate, batch))

    record = training_record(config, recipe, budget, datasets, seed)
    with RunRecorder(folder, record, datasets) as recorder:
        state = fit(
            network,
            batches,
            _student_loss,
            distance_from_teacher,
            recipe,
            budget=budget,
            seed=seed,
            checkpoint=folder / CHECKPOINT,
            job=job_id([config], datasets),
            on_checkpoint=recorder,
        )
        if not accelerator().is_main_process:
            return
        recorder(state)
    names = [data.name for data in datasets]
    seen = list(dict.fromkeys(config.training.datasets + names))
    config.training = config.training.model_copy(update={"datasets": seen})
    note = (
        f"The training above is the teacher's, which is kept in the weights. The student "
        f"learned from its {TEACHER_STEPS} steps of DDIM, for {state.step:,} steps in "
        f"{state.seconds / 60:.1f} minutes.\n"
    )
    _save(replace(start, config=config), network, datasets, folder, note)


def with_sampler(
    run: StrPath, method: str = "ddim", steps: int | None = None, samples: int | None = None
) -> Predictor:
    """Open a DiffVP run with another sampler, in eager PyTorch.

    Args:
        run: A DiffVP run's folder, or "diffvp" for the bundled one.
        method: "ddim", "ddpm", or "distilled" if the run has a student.
        steps: Steps of sampling. By default, 50 for DDIM and 500 for DDPM.
        samples: Paths drawn for each forecast. By default, as many as the run draws.

    Returns:
        A predictor. Its tile probabilities stay calibrated for the run's own sampler.

    Raises:
        ViewcastError: The run does not sample by diffusion, or a value is out of range.
    """
    network, config = rebuild_with_sampler(run, method, steps, samples)
    model = NetworkModel(network.signature, config.maps, TorchRunner(network))
    return Predictor(f"{run} by {method}", model, config)


def save_with_sampler(
    run: StrPath,
    datasets: Sequence[Dataset],
    output: StrPath,
    method: str = "ddim",
    steps: int | None = None,
    samples: int | None = None,
) -> Path:
    """Write what `with_sampler` opens as a run's folder. No weight changes.

    Args:
        run: A DiffVP run's folder, or "diffvp" for the bundled one.
        datasets: The spread behind tile probabilities is fitted again on their `val` viewers.
        output: A new or empty folder.
        method: "ddim", "ddpm", or "distilled" if the run has a student.
        steps: Steps of sampling. By default, 50 for DDIM and 500 for DDPM.
        samples: Paths drawn for each forecast. By default, as many as the run draws.

    Returns:
        The new run's folder.

    Raises:
        ViewcastError: As `distill` does.
    """
    folder = Path(output)
    with claim_run_folder(folder):
        start, network = _start(run, datasets, _sampler_changes(method, steps, samples))
        _save(start, network.to(accelerator().device), datasets, folder)
    return folder


def rebuild_with_sampler(
    run: StrPath, method: str, steps: int | None, samples: int | None
) -> tuple[DiffVP, RunConfig]:
    """The network and the config behind `with_sampler`."""
    return _rebuilt(run, _sampler_changes(method, steps, samples))


def check_sampler(config: RunConfig, method: str, steps: int | None, samples: int | None) -> None:
    """Refuse what `with_sampler` would, for a run that is yet to be trained."""
    _changed_network("It", config, _sampler_changes(method, steps, samples))


def _sampler_changes(method: str, steps: int | None, samples: int | None) -> dict[str, Any]:
    if method == "distilled" and steps is not None:
        raise ViewcastError("A student's steps are fixed. For another number, distill again.")
    usual = {"ddim": TEACHER_STEPS, "ddpm": NOISE_LEVELS}.get(method)
    return {
        "sampler": method,
        "sample_steps": usual if steps is None else steps,
        "samples": samples,
    }


def _changed_network(
    name: StrPath, config: RunConfig, changes: dict[str, Any]
) -> tuple[DiffVP, RunConfig]:
    """A network of random weights with other settings. None keeps a setting as it is."""
    is_diffvp = config.model in NETWORKS and network_class(config.model) is DiffVP
    if not is_diffvp or not config.network.get("diffusion"):
        raise ViewcastError(f"{name} does not sample by diffusion. Give a run of diffvp that does.")
    settings = config.network | {key: value for key, value in changes.items() if value is not None}
    return DiffVP(**settings), config.model_copy(update={"network": settings})


def _rebuilt(run: StrPath, changes: dict[str, Any]) -> tuple[DiffVP, RunConfig]:
    """The run's weights in a network with other settings."""
    folder = locate(run)
    stored = RunConfig.read(folder)
    network, config = _changed_network(run, stored, changes)
    # Only a new student's weights can be missing.
    network.load_state_dict(load_network(folder, stored).state_dict(), strict=False)
    return network.eval(), config


def _start(
    run: StrPath, datasets: Sequence[Dataset], changes: dict[str, Any], seed: int = 0
) -> tuple[Start, DiffVP]:
    """Refuses what training refuses: held-out traces that the run has seen, and other maps."""
    network, config = _rebuilt(run, changes)
    maps = NO_MAPS if config.maps == NO_MAPS else None
    start = choose_start(config.model, datasets, None, run, {}, maps, seed)
    if start.config.maps != config.maps:
        raise ViewcastError(
            f"{run} was trained on {config.maps!r} maps, and these traces come with "
            f"{start.config.maps!r}. Give the same kind of {option('content')}, "
            "or fine-tune it first."
        )
    return Start(network, start.preset, config), network


def _student_loss(network: DiffVP, batch: Tensors) -> Tensor:
    inputs = network_inputs(network, batch)
    return network.student_loss(network.condition(**inputs), network.config.noise_draws)


def _save(
    start: Start, network: DiffVP, datasets: Sequence[Dataset], folder: Path, note: str = ""
) -> None:
    config, preset, sampling = start.config, start.preset, network.config
    windows = [validation_windows(data, preset.validation_windows) for data in datasets]
    score = round(long_od(network, config.maps, windows), 4)
    config.training = config.training.model_copy(update={"val_long_od": score})
    example = next(WindowSampler(datasets, network.signature, preset, config.maps, 0)(0, 0))
    save_run(network, config, [window for each in windows for window in each], example, folder)
    method = "a distilled student" if sampling.sampler == "distilled" else sampling.sampler.upper()
    with (folder / CARD).open("a", encoding="utf-8") as card:
        card.write(
            f"\nIt draws {sampling.samples} paths in {len(network.sampler.levels)} step(s) of "
            f"{method}, and forecasts their geometric median. The figure on `val` is from "
            f"{', '.join(data.name for data in datasets)}.\n{note}"
        )
