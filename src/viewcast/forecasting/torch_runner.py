"""Runs a network in eager PyTorch, on whichever device holds it."""

from pathlib import Path

import torch
from safetensors.torch import load_file

from viewcast.errors import ViewcastError, first_problem, option
from viewcast.forecasting.runs import WEIGHTS, RunConfig
from viewcast.models.network import Network, Tensors
from viewcast.models.registry import NETWORKS, network_class
from viewcast.models.runner import Arrays
from viewcast.sphere.directions import Floats


class TorchRunner:
    """A network as a `Runner`."""

    def __init__(self, network: Network) -> None:
        self.network = network.eval()
        self._device = next(network.parameters()).device

    def forward(self, inputs: Arrays) -> Arrays:
        with torch.inference_mode():
            outputs = self.network(**self._tensors(inputs))
        return {name: value.cpu().numpy() for name, value in outputs.items()}

    def encode(self, maps: Arrays) -> Floats:
        with torch.inference_mode():
            return self.network.encode(**self._tensors(maps)).cpu().numpy()

    def _tensors(self, arrays: Arrays) -> Tensors:
        return {name: torch.as_tensor(array, device=self._device) for name, array in arrays.items()}


def load_network(folder: Path, config: RunConfig, kind: type[Network] | None = None) -> Network:
    """A run's network with its weights. Code from outside viewcast must be passed as `kind`."""
    if kind is None and config.model not in NETWORKS:
        raise ViewcastError(
            f"{folder} holds a {config.model}, whose code is not part of viewcast. "
            "It runs in ONNX Runtime. To train it further, name its class and pass "
            f"{option('init', str(folder))}."
        )
    weights = config.checked(folder / WEIGHTS)
    try:
        network = (kind or network_class(config.model))(**config.network)
        network.load_state_dict(load_file(weights))
    except (TypeError, RuntimeError) as error:
        raise ViewcastError(f"{folder} does not fit this network: {first_problem(error)}") from None
    if network.signature.features != config.signature.features:
        raise ViewcastError(
            f"{folder} was trained on version {config.signature.features} of the features, and "
            f"this network reads version {network.signature.features}. Train it from a preset."
        )
    return network.eval()
