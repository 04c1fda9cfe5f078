"""Count the work in a training step at the papers' sizes, and estimate its time on a GPU.

python benchmarks/paper_sizes_profile.py

The step runs on PyTorch's fake tensors, which have shapes and hold no values. The counts
are exact for eager PyTorch without fused kernels. The GPU times are estimates, not measurements.
"""

import time
from collections import Counter
from itertools import islice

import polars as pl
import torch
from pages import fill_table
from publish import BENCHMARKS, RESULTS
from torch._subclasses import FakeTensorMode
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.flop_counter import FlopCounterMode

from viewcast.evaluation.dataset import Dataset
from viewcast.evaluation.splits import Split
from viewcast.logs.writing import write_table
from viewcast.models.registry import network_class
from viewcast.synthetic.viewers import generate_traces
from viewcast.traces.clock import HISTORY_STEPS, HORIZON_STEPS
from viewcast.training.optimizers import build_optimizers, update_average
from viewcast.training.sampling import WindowSampler

# An RTX 4090, as in the DiffVP paper, has 165 TFLOP/s in bfloat16 and 1,008 GB/s by its data sheet.
# The shares of those, and the cost of starting an operation from Python, are assumptions.
FLOPS_PER_S = 0.25 * 165e12
BYTES_PER_S = 0.6 * 1008e9
SECONDS_PER_OPERATION = 12e-6
BYTES_PER_VALUE = 3
"""Mixed precision keeps some values in two bytes and some in four."""
WORKERS = 6
"""The processes that draw batches for a GPU."""
_TIMED_BATCHES = 12


class TrafficCounter(TorchDispatchMode):
    """Counts the operations that would each start a kernel, and the values that they touch."""

    def __init__(self) -> None:
        super().__init__()
        self.counts = Counter()

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        result = operation(*arguments, **keywords or {})
        if operation.namespace == "aten" and not (operation.is_view or "view" in str(operation)):
            tensors = [x for x in tree_leaves([arguments, result]) if isinstance(x, torch.Tensor)]
            self.counts.update(operations=1, values=sum(tensor.numel() for tensor in tensors))
        return result


def count(job) -> Counter:
    with FlopCounterMode(display=False) as flops, TrafficCounter() as traffic:
        job()
    return traffic.counts + Counter(flops=flops.get_total_flops())


def profile(model: str, preset_name: str) -> dict:
    kind = network_class(model)
    preset = kind.presets[preset_name]
    network = kind(**preset.config)
    windows, moments = preset.batch_size, preset.batch_size // preset.viewers_per_moment

    fake = FakeTensorMode(allow_non_fake_inputs=True)

    def empty(*shape):
        return fake.from_tensor(torch.empty(shape))

    maps = {
        name: empty(moments, w.steps, w.rows, w.cols, *([3] if name == "frames" else []))
        for name, w in network.signature.maps.items()
    }
    shapes = {"history": (HISTORY_STEPS, 3), "roll": (HISTORY_STEPS,), "heading": (2,)}
    inputs = {name: empty(windows, *shapes[name]) for name in network.signature.inputs}

    def whole_pass():
        scene = network.encode(**maps).repeat_interleave(preset.viewers_per_moment, dim=0)
        network.loss(inputs | {"scene": scene}, empty(windows, HORIZON_STEPS, 3)).backward()

    # The counters cannot see inside the CPU's fused LSTM and attention.
    with (
        fake,
        torch.backends.mkldnn.flags(enabled=False, allow_tf32=None),
        sdpa_kernel(SDPBackend.MATH),
    ):
        encoding = count(lambda: network.encode(**maps).sum().backward())
        step = count(whole_pass)
    step += count_update(kind, preset)
    # The host starts operations while the GPU works, so at best the slower of the two decides.
    drawing_s = seconds_to_draw(network, preset)
    host_s = max(step["operations"] * SECONDS_PER_OPERATION, drawing_s / WORKERS)
    device_s = step["flops"] / FLOPS_PER_S + step["values"] * BYTES_PER_VALUE / BYTES_PER_S
    return {
        "model": model,
        "preset": preset_name,
        "parameters": sum(weight.numel() for weight in network.parameters()),
        "steps": preset.steps,
        "batch": windows,
        "gflop_a_window": step["flops"] / windows / 1e9,
        "maps_share": encoding["flops"] / step["flops"],
        "operations_a_step": step["operations"],
        "gb_a_step": step["values"] * BYTES_PER_VALUE / 1e9,
        "drawing_cpu_ms": 1e3 * drawing_s,
        "estimated_minutes_low": preset.steps * max(host_s, device_s) / 60,
        "estimated_minutes_high": preset.steps * (host_s + device_s) / 60,
    }


def seconds_to_draw(network, preset) -> float:
    """The processor time of one batch of generated viewers, with audience maps."""
    traces = generate_traces(videos=2, viewers=30, seconds=30, seed=0)
    dataset = Dataset(traces, Split.by_viewer(traces.viewers))
    batches = WindowSampler([dataset], network.signature, preset, "audience", seed=0)(0, 0)
    began = time.process_time()
    for _ in islice(batches, _TIMED_BATCHES):
        pass
    return (time.process_time() - began) / _TIMED_BATCHES


def count_update(kind, preset) -> Counter:
    """The optimisers and the average of the weights, on real tensors."""
    network = kind(**preset.config)
    for weight in network.parameters():
        weight.grad = torch.ones_like(weight)
    optimizers = build_optimizers(network, preset)

    def update():
        for optimizer in optimizers:
            optimizer.step()
        update_average(network, network, preset.averaging, step=1)

    update()  # The first step also makes the optimisers' state.
    return count(update)


def main() -> None:
    rows = [profile(model, p) for model in ("diffvp", "mda") for p in ("paper", "paper-fast")]
    table = pl.DataFrame(rows).with_columns(pl.col(pl.Float64).round_sig_figs(4))
    write_table(table, RESULTS / "paper_sizes_profile.csv")
    columns = {
        "model": "`{model}`",
        "preset": "`{preset}`",
        "parameters": "{parameters:,}",
        "steps × windows": "{steps:,} × {batch}",
        "GFLOP a window": "{gflop_a_window:,.2f}",
        "of which maps": "{maps_share:.0%}",
        "operations a step": "{operations_a_step:,}",
        "GB moved a step": "{gb_a_step:,.1f}",
        "CPU ms to draw a batch": "{drawing_cpu_ms:,.0f}",
        "estimated GPU minutes": "{estimated_minutes_low:,.1f} to {estimated_minutes_high:,.1f}",
    }
    cells = [[style.format(**row) for style in columns.values()] for row in rows]
    fill_table(BENCHMARKS / "paper_sizes.md", "profile", list(columns), cells)


if __name__ == "__main__":
    main()
