"""Run experiments/mda_scenes.toml, and also compare the windows in which a target is only heard.

python benchmarks/mda_scenes.py WORK [--quick]

The scenes and the runs are kept in WORK. Repeat the command to resume it.
"""

import argparse
from pathlib import Path

import polars as pl
from generated_scenes import SCENES, SECONDS, SEED, make_scenes
from pages import fill_page
from publish import BENCHMARKS, RESULTS

from viewcast.experiments.definition import Experiment
from viewcast.experiments.engine import run_experiment
from viewcast.experiments.summary import ExperimentResults, paired_difference
from viewcast.logs.writing import write_table
from viewcast.reports.scores import TextTable
from viewcast.reports.text_formats import as_markdown
from viewcast.synthetic.scene import generate_scenes


def heard_first(windows: pl.DataFrame) -> list[bool]:
    """Whether each forecast starts while a target can be heard and not yet seen."""
    scenes = generate_scenes(sum(SCENES.values()), SECONDS, SEED)
    return [
        any(time < target.start_s + target.hidden_s for target in scenes[video].active(time, time))
        for video, time in windows.select("video", "origin").iter_rows()
    ]


def compare(results: ExperimentResults) -> pl.DataFrame:
    """Each variant's change in long OD, in percent, with its interval over the scenes."""
    everywhere = {row.variant: results.errors(row) for row in results.rows}
    heard = {name: errors.filter(heard_first(errors)) for name, errors in everywhere.items()}
    parameters = dict(results.summary.select("variant", "parameters").iter_rows())
    lines = []
    for subset, errors in {"all": everywhere, "heard first": heard}.items():
        for name, own in errors.items():
            line = {"windows_of": subset, "windows": len(own), "variant": name}
            line |= {"parameters": parameters[name], "long_od": own["long_od"].mean()}
            if name != "last-pose":
                other = results.experiment.reference_of(name)
                gap = paired_difference(own, errors[other])
                ends = {"change_percent": gap.mean, "low": gap.videos_low, "high": gap.videos_high}
                one_percent = errors[other]["long_od"].mean() / 100
                line |= {"against": other} | {end: od / one_percent for end, od in ends.items()}
            lines.append(line)
    return pl.DataFrame(lines).with_columns(pl.col(pl.Float64).round(4))


def text_tables(changes: pl.DataFrame) -> list[TextTable]:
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
        for (subset,), part in changes.group_by("windows_of", maintain_order=True)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--quick", action="store_true", help="check that it runs; publish nothing")
    arguments = parser.parse_args()
    make_scenes(arguments.work / "scenes")
    experiment = Experiment.read(BENCHMARKS / "experiments/mda_scenes.toml", arguments.quick)
    results = run_experiment(experiment, arguments.work / "mda_scenes", base=arguments.work)
    results.raise_failures()
    changes = compare(results)
    if arguments.quick:
        print(as_markdown(text_tables(changes)))
        return
    write_table(changes, RESULTS / "mda_scenes.csv")
    fill_page(BENCHMARKS / "mda.md", "scenes", text_tables(changes))


if __name__ == "__main__":
    main()
