"""Forecasts in eager PyTorch, for a network that is too slow to score on one processor core."""

import copy

import torch

from viewcast.errors import ViewcastError, first_problem, option
from viewcast.forecasting.loading import locate
from viewcast.forecasting.predictor import Predictor
from viewcast.forecasting.runs import RunConfig
from viewcast.forecasting.torch_runner import TorchRunner, load_network
from viewcast.models.network import Network
from viewcast.models.runner import NetworkModel


def torch_predictor(
    name: str, network: Network, config: RunConfig, device: str | torch.device
) -> Predictor:
    """Move `network` to `device`, and forecast with it there."""
    try:
        network.to(device)
    # PyTorch asserts when it was built without the device's back end.
    except (RuntimeError, AssertionError) as error:
        raise ViewcastError(
            f"{option('device', str(device))} cannot be used ({first_problem(error)}). "
            "Name one that this machine has, such as 'cpu'."
        ) from None
    model = NetworkModel(network.signature, config.maps, TorchRunner(network))
    return Predictor(name, model, config)


def moved_to(device: str, predictor: Predictor) -> Predictor:
    """A run's network on `device`. A formula, such as `last-pose`, stays as it is."""
    if not isinstance(predictor.model, NetworkModel):
        return predictor
    runner = predictor.model.runner
    if isinstance(runner, TorchRunner):
        # A copy, since moving a network changes it in place.
        network = copy.deepcopy(runner.network)
    else:
        folder = locate(predictor.name)
        network = load_network(folder, RunConfig.read(folder))
    moved = torch_predictor(predictor.name, network, predictor.config, device)
    moved.allow_other_maps = predictor.allow_other_maps
    return moved
