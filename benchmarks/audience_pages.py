"""Measure what `crowd` loses by reading an audience's public pages, and fill audience_pages.md.

python benchmarks/audience_pages.py DATA
"""

import gzip
import math
from pathlib import Path

import numpy as np
from pages import fill_table
from public_data import data_argument, open_dataset

import viewcast
from viewcast.evaluation.metrics import LONG
from viewcast.evaluation.windows import part_windows
from viewcast.forecasting.audience_pages import audience_page, read_audience_pages
from viewcast.models.observations import VideoContext, futures, observe
from viewcast.sphere.directions import great_circle_rad
from viewcast.traces.clock import STEP_S

PAGE = Path(__file__).with_suffix(".md").name


def measure(data: Path | None, name: str) -> list[str]:
    dataset, predictor = open_dataset(data, name), viewcast.load()
    errors, sizes = [], []
    for video, moments in part_windows(dataset, "val", most=6000).items():
        exact = dataset.audience(video)
        seconds = math.ceil(exact.steps.stop * STEP_S)
        page = audience_page(exact, 0, seconds)
        sizes.append([seconds, len(page), len(gzip.compress(page))])
        audiences = (exact, read_audience_pages([page]), None)
        made = [predictor.forecast_recorded(observe(moments, VideoContext(a))) for a in audiences]
        errors.append([great_circle_rad(f.directions, futures(moments))[:, LONG] for f in made])
    seconds, *total_bytes = np.sum(sizes, axis=0)
    long_od = np.concatenate(errors, axis=1).mean(axis=(1, 2))
    return [name, *(f"{od:.4f}" for od in long_od), *(f"{b / seconds:.0f}" for b in total_bytes)]


if __name__ == "__main__":
    header = ["Dataset", "Exact audience", "Its pages", "No audience", "Bytes a second", "Gzipped"]
    rows = [measure(data_argument(), name) for name in ("david", "wu", "xu_cvpr")]
    fill_table(PAGE, "pages", header, rows)
