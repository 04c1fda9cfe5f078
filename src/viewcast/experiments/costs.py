"""What a model costs to run, measured alike for all of them."""

import time
from collections.abc import Callable, Mapping

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from viewcast.forecasting.timing import median_seconds
from viewcast.models.network import Network, Tensors

_TIMING_S = 0.1
_SLOW_S = 0.5
"""A forecast that takes longer is timed once. DiffVP's, at the paper's size, can take minutes."""


def latencies_ms(forecasts: Mapping[str, Callable[[], object]]) -> dict[str, float]:
    """The median time of each job, with the jobs taking turns."""
    seconds = {}
    for name, forecast in forecasts.items():
        began = time.perf_counter()
        forecast()
        seconds[name] = time.perf_counter() - began
    quick = {name: job for name, job in forecasts.items() if seconds[name] < _SLOW_S}
    seconds |= median_seconds(quick, _TIMING_S)
    return {name: 1e3 * each for name, each in seconds.items()}


def count_flops(network: Network, batch: Tensors) -> tuple[int, int]:
    """Of one viewer's forecast, and of one moment's `encode`, from a training batch's first row.

    Matrix products and convolutions count, at two operations for a multiply and add.
    """
    inputs: Tensors = {name: batch[name][:1] for name in network.signature.inputs}
    maps = {str(name): batch[name][:1] for name in network.signature.maps}
    network.eval()

    def encode() -> None:
        inputs["scene"] = network.encode(**maps)

    encoding = _flops(encode) if maps else 0
    return _flops(lambda: network(**inputs)), encoding


def _flops(job: Callable[[], object]) -> int:
    counter = FlopCounterMode(display=False)
    # The counter cannot see inside the fused kernels for LSTMs and attention.
    unfused = torch.backends.mkldnn.flags(enabled=False, allow_tf32=None)
    with torch.no_grad(), unfused, sdpa_kernel(SDPBackend.MATH), counter:
        job()
    return counter.get_total_flops()
