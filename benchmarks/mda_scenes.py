"""What video, audio and each module give MDA, on generated scenes that it has not seen.

python benchmarks/mda_scenes.py SCENES RUNS [--only VARIANT ...]

SCENES is the folder of generated_scenes.py. Repeat the command to resume it.
"""

import argparse
from pathlib import Path

import numpy as np
import polars as pl
from generated_scenes import SCENES, SECONDS, SEED, open_scenes
from leaderboard import RESULTS
from pages import fill_page

import viewcast as vc
from viewcast.evaluation.metrics import bootstrap_interval
from viewcast.forecasting.runs import CONFIG
from viewcast.logs.writing import write_table
from viewcast.reports.scores import TextTable
from viewcast.synthetic.scene import generate_scenes

STEPS = 1600
VARIANTS = {
    "trajectory": {"visual": "none", "audio": False},
    "trajectory-longer": {"visual": "none", "audio": False, "steps": 10_000},
    "video": {"audio": False},
    "video-audio": {},
    "no-refinement": {"refinement": False},
    "no-cross-attention": {"cross_attention": False},
    "rgb-frames": {"visual": "frames"},
}
"""`trajectory-longer` gets the processor time of `video`, where `trajectory` gets its steps."""
COMPARED_WITH = {
    "last-pose": [None],
    "trajectory": ["last-pose"],
    "trajectory-longer": ["last-pose"],
    "video": ["trajectory", "trajectory-longer"],
    "video-audio": ["video"],
}
"""Every other row is compared with `video-audio`."""


def without(run: Path, source: str) -> vc.Predictor:
    """The run, given zeros for one kind of map, as it is when a video lacks that kind."""
    predictor = vc.load(run)
    runner = predictor.model.runner
    encode = runner.encode
    runner.encode = lambda maps: encode(maps | {source: np.zeros_like(maps[source])})
    return predictor


def heard_first(windows: pl.DataFrame) -> np.ndarray:
    """Whether each forecast starts while a target can be heard and not yet seen."""
    scenes = generate_scenes(sum(SCENES.values()), SECONDS, SEED)
    return np.array(
        [
            any(
                time < target.start_s + target.hidden_s
                for target in scenes[video].active(time, time)
            )
            for video, time in windows.select("video", "origin").iter_rows()
        ]
    )


def compare(evaluation) -> pl.DataFrame:
    errors = {name: score.by_window()["long_od"] for name, score in evaluation.scores.items()}
    scenes = evaluation.windows["video"].rank("dense").to_numpy().astype(np.intp)
    subsets = {"all": np.ones(len(scenes), bool), "heard first": heard_first(evaluation.windows)}
    rows = []
    for subset, kept in subsets.items():
        for name, error in errors.items():
            row = {"windows_of": subset, "windows": int(kept.sum()), "variant": name}
            row |= {"parameters": evaluation.scores[name].parameters, "long_od": error[kept].mean()}
            for other in COMPARED_WITH.get(name, ["video-audio"]):
                if other is not None:
                    change = 100 * (error - errors[other])[kept] / errors[other][kept].mean()
                    row |= {"against": other, "change_percent": change.mean()}
                    row["low"], row["high"] = bootstrap_interval(change, scenes[kept])
                rows.append(dict(row))
    return pl.DataFrame(rows).with_columns(pl.col(pl.Float64).round(4))


def text_tables(results: pl.DataFrame) -> list[TextTable]:
    def cells(row):
        change = "{change_percent:+.1f}% ({low:+.1f} to {high:+.1f})"
        compared = [row["against"], change.format(**row)] if row["against"] else ["", ""]
        return [row["variant"], f"{row['parameters']:,}", f"{row['long_od']:.3f}", *compared]

    return [
        TextTable(
            f"Generated scenes, {subset}: {part['windows'][0]:,} windows",
            ["variant", "parameters", "long OD", "against", "change"],
            [cells(row) for row in part.iter_rows(named=True)],
        )
        for (subset,), part in results.group_by("windows_of", maintain_order=True)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", type=Path)
    parser.add_argument("runs", type=Path)
    parser.add_argument("--only", nargs="+", choices=VARIANTS, help="train these, and stop")
    arguments = parser.parse_args()
    dataset = open_scenes(arguments.scenes)
    for name in arguments.only or VARIANTS:
        if not (arguments.runs / name / CONFIG).exists():
            settings = {"steps": STEPS} | VARIANTS[name]
            vc.train("mda", dataset, arguments.runs / name, preset="small", settings=settings)
    if arguments.only:
        return
    models = {"last-pose": vc.load("last-pose")}
    models |= {name: vc.load(arguments.runs / name) for name in VARIANTS}
    models["video-audio, given no audio"] = without(arguments.runs / "video-audio", "audio")
    models["video-audio, given no video"] = without(arguments.runs / "video-audio", "saliency")
    results = compare(vc.evaluate(dataset, models))
    write_table(results, RESULTS / "mda_scenes.csv")
    fill_page("mda.md", "scenes", text_tables(results))


if __name__ == "__main__":
    main()
