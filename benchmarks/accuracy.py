"""Score the bundled models on the test viewers, and write the tables of accuracy.md.

python benchmarks/accuracy.py [DATA]
"""

from pathlib import Path

import numpy as np
from pages import fill_table
from public_data import data_argument, open_dataset

import viewcast
from viewcast.evaluation.dataset import Dataset
from viewcast.evaluation.metrics import TileTally
from viewcast.evaluation.windows import part_windows
from viewcast.models.observations import VideoContext, futures, observe
from viewcast.sphere.viewport import Tiling

DATASETS = ("david", "wu", "xu_cvpr", "wu_all", "xu_cvpr_new_videos", "jin", "nasrabadi")
MODELS = ("last-pose", "linear", "audience", "crowd")
AUDIENCES = {str(size): {"audience_size": size} for size in (0, 1, 2, 5, 10)}
AUDIENCES["all, live"] = {"live": True}
PLACES = ("path", "tiles", "audiences", "paths")
"""Where each of `measure`'s tables stands in the page."""


def worst_calibration(figures: dict) -> str:
    return f"{max(figures[f'calibration_error_{seconds}s'] for seconds in (1, 3, 5)):.3f}"


def segment_calibration(dataset: Dataset, part: str = "test") -> float:
    """Of the chance that a tile is seen at all from 1.1 to 5.1 s ahead."""
    predictor, tally, tiling = viewcast.load(), TileTally(), Tiling(6, 12, (110, 90))
    for video, moments in part_windows(dataset, part, most=500).items():
        made = predictor.forecast_recorded(observe(moments, VideoContext(dataset.audience(video))))
        segment = made.segment(made.times[:, 5] - 0.1, 4, tiling.rows, tiling.cols, tiling.fov)
        tally.add(segment.seen, np.any(tiling.in_view(futures(moments)[:, 5:]), axis=1))
    return tally.calibration_error()


def measure(dataset: Dataset) -> dict[str, dict[str, str]]:
    summary = viewcast.evaluate(dataset, MODELS).summary()
    crowd = summary["crowd"]
    thin = {
        name: viewcast.evaluate(dataset, "crowd", **how).summary()["crowd"]
        for name, how in AUDIENCES.items()
    }
    drawn = viewcast.evaluate(dataset, "crowd", best_of=5, max_windows=1600).summary()["crowd"][
        "samples"
    ]
    gain = "{:.3f} ({:.3f} to {:.3f})".format(
        crowd["long_od_difference"], *crowd["long_od_difference_interval"]
    )
    speeds = [
        f"{drawn[key]['median']:.0f} / {drawn[key]['p90']:.0f}"
        for key in ("speed_deg_s", "true_speed_deg_s")
    ]
    return {
        "Long OD / long IoU %": {"windows": f"{crowd['windows']:,}"}
        | {f"`{name}`": f"{f['long_od']:.3f} / {f['long_iou']:.2f}" for name, f in summary.items()}
        | {"`crowd` less `last-pose`": gain},
        "`crowd`": {
            "short OD": f"{crowd['short_od']:.3f}",
            "coverage area at 3 s": f"{crowd['coverage_area_3s']:.3f}",
            "calibration error": worst_calibration(crowd),
            "the same with no audience": worst_calibration(thin["0"]),
            "the same for a 4 s segment": f"{segment_calibration(dataset):.3f}",
        },
        "Long OD by earlier viewers": {name: f"{f['long_od']:.3f}" for name, f in thin.items()}
        | {"all": f"{crowd['long_od']:.3f}"},
        "Five paths": {
            "best of the candidates": f"{drawn['best_candidate_long_od']:.3f}",
            "best of the samples": f"{drawn['best_long_od']:.3f}",
            "energy score": f"{drawn['energy_score']:.3f}",
            "median / p90 speed, °/s": speeds[0],
            "the same for real viewers": speeds[1],
        },
    }


def without_gaze(dataset: Dataset) -> Dataset:
    heads = viewcast.Traces(dataset.traces.frame.drop("gaze_u", "gaze_v"), dataset.traces.name)
    return Dataset(heads, dataset.split)


def main(data: Path | None) -> None:
    results = {}
    for name in DATASETS:
        results[name] = measure(dataset := open_dataset(data, name))
        if name == "xu_cvpr":
            results["xu_cvpr, gaze withheld"] = measure(without_gaze(dataset))
    for place, (title, first) in zip(PLACES, results[DATASETS[0]].items(), strict=True):
        rows = [[name, *tables[title].values()] for name, tables in results.items()]
        fill_table("accuracy.md", place, [title, *first], rows)


if __name__ == "__main__":
    main(data_argument())
