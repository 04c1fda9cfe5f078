"""Time the bundled DiffVP against its teacher, through trackers, into results/diffvp_speed.csv.

python benchmarks/diffvp_speed.py [MODEL]

All draw the same number of samples, on one thread. A video's maps are encoded once for each
moment, whoever watches it, so that is timed apart and the forecasts find it done.
"""

import sys
import time
from pathlib import Path

import numpy as np
import polars as pl
import torch

import viewcast as vc
from viewcast.forecasting.timing import median_seconds
from viewcast.models.diffvp.model import DiffVP
from viewcast.sphere.directions import to_yaw_pitch
from viewcast.synthetic.viewers import generate_traces
from viewcast.training.distillation import with_sampler

RESULTS = Path(__file__).parent / "results" / "diffvp_speed.csv"
TEACHER = "DDIM 50, eager PyTorch"


def trackers_of(predictor, viewings, audience):
    trackers = [predictor.track(audience) for _ in viewings]
    for number, (tracker, viewing) in enumerate(zip(trackers, viewings, strict=True)):
        for step in range(number, number + 20):
            tracker.observe(step / 5, *map(float, to_yaw_pitch(viewing.directions[step])))
    return trackers


def paper_preset_seconds(samples: int) -> tuple[float, float]:
    """One encoding and one forecast. Time does not depend on the weights, which are random."""
    network = DiffVP(samples=samples).eval()
    with torch.inference_mode():
        began = time.perf_counter()
        scene = network.encode(saliency=torch.rand(1, 40, 96, 192))
        encoded = time.perf_counter()
        network(torch.randn(1, 15, 3), scene=scene)
    return encoded - began, time.perf_counter() - encoded


def main(model: str) -> None:
    torch.set_num_threads(1)
    traces = generate_traces(videos=1, viewers=84, seconds=30, seed=1)
    viewings = traces.viewings(traces.videos[0])
    audience = vc.Audience().add(viewings[64:])
    distilled = vc.load(model)
    predictors = {
        TEACHER: with_sampler(model, "ddim", 50),
        "distilled, eager PyTorch": vc.load(model, runtime="torch"),
        "distilled, ONNX Runtime": distilled,
    }
    rows = []
    for viewers in (1, 64):
        jobs = {}
        for name, predictor in predictors.items():
            trackers = trackers_of(predictor, viewings[:viewers], audience)
            jobs[name] = lambda p=predictor, t=trackers: p.forecast_many(t).yaw
        seconds = median_seconds(jobs, seconds_each=2, rounds=5)
        rows += [
            (name, viewers, 1e3 * each / viewers, seconds[TEACHER] / each)
            for name, each in seconds.items()
        ]

    window = distilled.config.signature.maps["saliency"]
    maps = np.full((1, window.steps, window.rows, window.cols), 0.5, np.float32)
    encode = {
        "encoding a moment, ONNX Runtime": lambda: distilled.model.runner.encode({"saliency": maps})
    }
    others = median_seconds(encode, seconds_each=0.5)
    paper = paper_preset_seconds(distilled.config.network["samples"])
    others |= {"paper preset: encoding a moment": paper[0], f"paper preset: {TEACHER}": paper[1]}
    rows += [(name, 1, 1e3 * each, None) for name, each in others.items()]
    table = pl.DataFrame(rows, ["what", "viewers", "ms_each", "times_faster"], orient="row")
    table.write_csv(RESULTS, float_precision=3)
    print(table.write_csv(float_precision=3))


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "diffvp")
