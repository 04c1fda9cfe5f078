"""Teaches one run of `crowd` what several agree on, which is less noisy than any viewer's truth."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from viewcast.errors import ViewcastError
from viewcast.files import StrPath
from viewcast.forecasting.loading import locate
from viewcast.forecasting.runs import RunConfig
from viewcast.forecasting.torch_runner import load_network
from viewcast.models.crowd.model import Crowd
from viewcast.models.network import Network, Tensors
from viewcast.models.registry import NETWORKS, network_class
from viewcast.training.objective import network_inputs


class Teachers:
    """Called as a loss, in place of `batch_loss`."""

    def __init__(self, runs: Sequence[StrPath]) -> None:
        self.configs = {str(run): RunConfig.read(locate(run)) for run in runs}
        for run, config in self.configs.items():
            can_teach = config.model in NETWORKS and network_class(config.model).takes_teachers
            if not can_teach or config.signature.maps:
                raise ViewcastError(f"{run} cannot teach. Give runs of crowd that read no content.")
        networks = (load_network(locate(run), config) for run, config in self.configs.items())
        self._networks = nn.ModuleList(networks).requires_grad_(False)
        self._device = torch.device("cpu")

    def __call__(self, student: Network, batch: Tensors) -> Tensor:
        assert isinstance(student, Crowd)
        for run, config in self.configs.items():
            if config.signature.features != student.signature.features:
                raise ViewcastError(
                    f"{run} cannot teach, as it reads version {config.signature.features} of the "
                    f"features, and the student version {student.signature.features}."
                )
        inputs = network_inputs(student, batch)
        return student.loss(inputs, batch["future"], lambda steps: self._mixture(inputs, steps))

    def _mixture(self, inputs: Tensors, steps: slice) -> Tensor:
        """Every teacher's blobs side by side, with equal shares of the weight."""
        if inputs["own"].device != self._device:
            self._device = inputs["own"].device
            self._networks.to(self._device)
        mixtures = [net(inputs["ring"], inputs["own"], steps=steps) for net in self._networks]
        pooled = torch.cat([outputs["mixture"] for outputs in mixtures], dim=-1)
        pooled[:, 0] /= len(mixtures)
        return pooled
