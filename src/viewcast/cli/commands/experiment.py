from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from viewcast.cli.media_options import SchedulerOption
from viewcast.cli.options import (
    EpochsOption,
    MaxWindowsOption,
    MinutesOption,
    ScoredPart,
    SettingsOption,
    SplitsOption,
    StepsOption,
    TrainOption,
    parse_settings,
)
from viewcast.cli.output import echo, print_table
from viewcast.errors import ViewcastError, require_extra


class FigureKind(StrEnum):
    PDF = "pdf"
    SVG = "svg"
    PNG = "png"


def experiment(
    file: Annotated[
        str,
        typer.Argument(
            metavar="FILE",
            help="A TOML file, or a shipped one: diffvp-table1 to diffvp-table4, or mda-figures.",
        ),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="For the runs and the results.")],
    sources: Annotated[
        list[str] | None,
        typer.Argument(metavar="TRACES", help="Some of the file's datasets, or other traces."),
    ] = None,
    split: SplitsOption = None,
    content: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="DIR", help="What `analyze` wrote: one for all datasets, or for each."
        ),
    ] = None,
    data: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Where the file's paths start. Default: its own folder."),
    ] = None,
    quick: Annotated[
        bool, typer.Option("--quick", help="Only check that it runs, into OUTPUT/quick.")
    ] = False,
    variants: Annotated[
        list[str] | None,
        typer.Option("--variant", metavar="NAME", help="Run only this one. Repeatable."),
    ] = None,
    against: Annotated[
        str | None, typer.Option(metavar="NAME", help="Take every difference from this variant.")
    ] = None,
    seeds: Annotated[
        int | None, typer.Option(min=1, max=1000, help="Runs of each variant.")
    ] = None,
    steps: StepsOption = None,
    epochs: EpochsOption = None,
    minutes: MinutesOption = None,
    preset: Annotated[str | None, typer.Option(help="Of every variant that is trained.")] = None,
    settings: SettingsOption = None,
    part: Annotated[
        ScoredPart | None, typer.Option(help="Choose settings on val; report on test.")
    ] = None,
    max_windows: MaxWindowsOption = None,
    figures: Annotated[
        list[FigureKind] | None, typer.Option(help="Repeatable. Default: pdf and svg.")
    ] = None,
    scheduler: SchedulerOption = None,
    train: TrainOption = True,
) -> None:
    """Train and compare variants over seeds and datasets.

    It writes tables as CSV, Markdown and LaTeX, and figures. Repeat the command to resume it.
    Options override the file.
    """
    require_extra("train", "An experiment")
    from viewcast.experiments.definition import Experiment, Scoring
    from viewcast.experiments.engine import DEFINITION_FILE, run_experiment
    from viewcast.experiments.toml_files import experiment_file
    from viewcast.files import check_folder, check_outside, locked
    from viewcast.reports.experiment import write_experiment
    from viewcast.reports.experiment_tables import experiment_tables, reading_note
    from viewcast.training.budget import Budget

    budget = Budget(steps, minutes, epochs)
    scoring = {"part": part and part.value, "max_windows": max_windows}
    chosen = (
        Experiment.read(file, quick)
        .on_datasets(sources or (), split or (), content or ())
        .with_changes(
            seeds=seeds,
            budget=None if budget == Budget() else budget,
            preset=preset,
            settings=parse_settings(settings),
            scoring=Scoring.model_validate({k: v for k, v in scoring.items() if v is not None}),
            against=against,
            variants=variants or (),
        )
    )
    base = data or experiment_file(file).parent
    # A trial's tables must never replace those of the real runs.
    folder = output / "quick" if quick else output
    check_outside([folder], *(base / d.traces for d in chosen.datasets.values() if d.traces))
    if {entry.name for entry in folder.glob("[!.]*")} != {"quick"}:
        check_folder(folder, DEFINITION_FILE)
    with locked(folder):
        results = run_experiment(chosen, folder, base=base, scheduler=scheduler, train=train)
        if not results.trials:
            results.raise_failures()
            raise ViewcastError(f"{folder} holds no finished run yet. Leave out --no-train.")
        kinds = figures or [FigureKind.PDF, FigureKind.SVG]
        write_experiment(results, folder, [kind.value for kind in kinds])
    for table in experiment_tables(results):
        print_table(*table)
    echo(reading_note(results))
    echo(f"The tables and figures are in {folder}")
    results.raise_failures()


def register(app: typer.Typer) -> None:
    app.command(epilog="Example: viewcast experiment diffvp-table3 david -o table3")(experiment)
