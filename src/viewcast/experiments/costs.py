"""What a model costs to train and to run, measured alike for all of them."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from viewcast.models.network import Network, Tensors
from viewcast.training.checkpoints import TrainingState
from viewcast.training.loop import Budget


@dataclass(frozen=True)
class CpuBudget(Budget):
    """Processor time, summed over threads, so that a busy machine shortens nobody's training.

    Validation is not charged, as it would cost a model that is slow to sample its steps.
    """

    cpu_minutes: float = 10.0
    _readings: dict[int, float] = field(default_factory=dict)
    """The clock at the last step, by the number of validations that came before it."""

    def used(self, state: TrainingState) -> float:
        now, validations = time.process_time(), len(state.scores)
        spent = now - self._readings.get(validations, now)
        self._readings[validations] = now
        return state.used + spent / (60 * self.cpu_minutes)


def count_flops(network: Network, batch: Tensors) -> tuple[int, int]:
    """Of one viewer's forecast, and of one moment's `encode`, from a training batch's first row.

    Matrix products and convolutions count, at two operations for a multiply and add.
    """
    inputs: Tensors = {name: batch[name][:1] for name in network.signature.inputs}
    maps = {str(name): batch[name][:1] for name in network.signature.maps}
    network.eval()
    encoding = _flops(lambda: inputs.update({"scene": network.encode(**maps)})) if maps else 0
    return _flops(lambda: network(**inputs)), encoding


def _flops(job: Callable[[], object]) -> int:
    counter = FlopCounterMode(display=False)
    # The counter cannot see inside the fused kernels for LSTMs and attention.
    unfused = torch.backends.mkldnn.flags(enabled=False, allow_tf32=None)
    with torch.no_grad(), unfused, sdpa_kernel(SDPBackend.MATH), counter:
        job()
    return counter.get_total_flops()
