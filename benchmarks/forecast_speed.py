"""Time `crowd` beside DVMS in PyTorch and in ONNX Runtime, on one core, taking turns in one run.

python benchmarks/forecast_speed.py WORK

WORK is a folder for the inputs, which are made on the first run and then kept.
"""

import sys
from pathlib import Path

import torch
from pages import fill_table
from threadpoolctl import threadpool_limits

import viewcast
from viewcast.forecasting.onnx_runner import OnnxRunner
from viewcast.forecasting.runs import RunConfig
from viewcast.forecasting.timing import Workload, median_seconds
from viewcast.models.comparison.dvms import Dvms
from viewcast.training.export import export_onnx

BATCH = 128
PAGE = Path(__file__).with_suffix(".md").name


def exported(peer: Dvms, history: torch.Tensor, graph: Path) -> Path:
    """The peer as `viewcast export` would write it. Its spread's values cannot change its time."""
    if not graph.exists():
        graph.parent.mkdir(parents=True, exist_ok=True)
        spread = viewcast.load("linear").config.spread
        # A model that draws several paths is given two widths around each.
        spread = spread.model_copy(update={k: [row[:2] for row in rows] for k, rows in spread})
        config = RunConfig(model="dvms", signature=peer.signature, spread=spread)
        export_onnx(peer, {"history": history}, graph, config.model_dump_json())
    return graph


def main(work: Path) -> None:
    torch.set_num_threads(1)
    peer = Dvms().eval()
    history = torch.nn.functional.normalize(torch.randn(1, 15, 3), dim=-1)
    graph = exported(peer, history, work / "dvms.onnx")
    runner, inputs = OnnxRunner(graph, threads=1), {"history": history.numpy()}
    tracked = Workload(viewcast.load(graph))
    crowd = viewcast.load()
    usual, large = Workload(crowd), Workload(crowd, audience_copies=1000)
    jobs = {
        "DVMS in eager PyTorch, the network alone": (lambda: peer(history), 1),
        "DVMS in ONNX Runtime, the graph alone": (lambda: runner.forward(inputs), 1),
        "DVMS in ONNX Runtime: observe + forecast + tiles": (tracked.job(1, tiles=True), 1),
        "`crowd`: observe + forecast": (usual.job(1, tiles=False), 1),
        "`crowd`: observe + forecast + tiles": (usual.job(1, tiles=True), 1),
        "the same with 19,000 earlier viewers, not 19": (large.job(1, tiles=True), 1),
        "the same in the viewing's third hour": (usual.job(1, tiles=True, watched_s=9000), 1),
        f"batch of {BATCH}: observe + forecast": (usual.job(BATCH, tiles=False), BATCH),
        f"batch of {BATCH}: observe + forecast + tiles": (usual.job(BATCH, tiles=True), BATCH),
    }
    with torch.inference_mode(), threadpool_limits(1):
        timed = median_seconds({name: job for name, (job, _) in jobs.items()}, seconds_each=0.7)
    each = {name: seconds / jobs[name][1] for name, seconds in timed.items()}
    peers = list(each.values())[:3]
    fill_table(
        PAGE,
        "forecasts",
        ["Job", "µs a viewer", "× DVMS in PyTorch", "× its graph", "× its whole job"],
        [
            [name, f"{seconds * 1e6:,.0f}", *(f"{theirs / seconds:.2f}" for theirs in peers)]
            for name, seconds in each.items()
        ],
    )


if __name__ == "__main__":
    main(Path(sys.argv[1])) if len(sys.argv) == 2 else sys.exit(__doc__)
