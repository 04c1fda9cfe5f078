"""Writes a trained network as a run's folder."""

from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save

from viewcast.files import atomic_folder
from viewcast.forecasting.runs import CARD, CONFIG, GRAPH, WEIGHTS, RunConfig
from viewcast.forecasting.spread import Spread, centres_of
from viewcast.forecasting.torch_runner import TorchRunner
from viewcast.models.maps import NO_MAPS
from viewcast.models.network import Network
from viewcast.models.runner import Arrays, Model, NetworkModel
from viewcast.training.export import export_onnx
from viewcast.training.objective import ValidationWindows

CHECKPOINT = "checkpoint.safetensors"

_SPREAD_PATHS = 20_000


def save_run(
    network: Network,
    config: RunConfig,
    windows: ValidationWindows,
    batch: Arrays,
    folder: Path,
    export: bool = True,
) -> None:
    """Complete `config` from the network, and write the folder whole or not at all.

    The network ends on the CPU. Without `export` no ONNX is written, and the run opens only in
    PyTorch.
    """
    config = config.model_copy(
        update={
            "signature": network.signature,
            "parameters": sum(weight.numel() for weight in network.parameters()),
            "spread": fit_spread(
                NetworkModel(network.signature, config.maps, TorchRunner(network)), windows
            ),
            "checksums": {},
        }
    )
    network.cpu()
    with atomic_folder(folder, CHECKPOINT if (folder / CHECKPOINT).exists() else CONFIG) as staged:
        weights = {name: value.contiguous().clone() for name, value in network.state_dict().items()}
        (staged / WEIGHTS).write_bytes(save(weights))
        if export:
            tensors = {name: torch.as_tensor(values) for name, values in batch.items()}
            export_onnx(network, tensors, staged / GRAPH, config.model_dump_json())
        config.write(staged)
        (staged / CARD).write_text(_card(config), encoding="utf-8")
    (folder / CHECKPOINT).unlink(missing_ok=True)


def fit_spread(model: Model, windows: ValidationWindows) -> Spread | None:
    """None for a model that gives its own distribution."""
    if model(windows[0][0]).mixture is not None:
        return None
    paths = np.concatenate([centres_of(model(seen)) for seen, _ in windows])
    every = -(-paths.shape[0] * paths.shape[1] // _SPREAD_PATHS)
    return Spread.fit(paths[::every], np.concatenate([future for _, future in windows])[::every])


def _card(config: RunConfig) -> str:
    training = config.training
    changes = ", ".join(f"{name}={value}" for name, value in training.settings.items())
    facts = {
        "Parameters": f"{config.parameters:,}",
        "Preset": f"{training.preset}, with {changes}" if changes else training.preset,
        "Started from": training.started_from or "random weights",
        "Traces": f"training viewers of {', '.join(training.datasets)}",
        "Maps": "none" if config.maps == NO_MAPS else f"`{config.maps}`; other kinds are refused",
        "Training": f"{training.steps:,} steps in {training.seconds / 60:.1f} minutes on "
        f"{training.hardware}, seed {training.seed}",
        "Long OD on `val`": f"{training.val_long_od:.3f} rad (a sample; mean of the datasets)",
    }
    if training.kept_step not in (None, training.steps):
        facts["Weights kept"] = f"those of step {training.kept_step:,}, which no later one beat"
    if training.teachers:
        facts["Taught by"] = f"{training.teachers} other runs"
    if training.content_counts:
        facts["Content counts"] = training.content_counts
    rows = "".join(f"| {name} | {value} |\n" for name, value in facts.items())
    return (
        f"# {config.model}\n\n"
        "Forecasts where a viewer of a 360° video will look over the next five seconds.\n"
        "Open this folder with `viewcast.load`, or pass it as `--model`.\n\n"
        f"| | |\n| --- | --- |\n{rows}\n"
        "The checkpoint was chosen on the `val` viewers, so report figures on `test` ones, with\n"
        "`viewcast evaluate`. Expect other headsets, seating and content to give other figures.\n"
        "The folder holds no traces, only a short hash of each training viewing. Only its split\n"
        "files name viewers, and the run opens without them.\n"
    )
