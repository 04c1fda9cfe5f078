from pathlib import Path
from typing import Annotated

import typer

from viewcast.cli.media_options import SchedulerOption
from viewcast.cli.options import (
    ContentOption,
    Direction,
    DirectionOption,
    MaxWindowsOption,
    SplitsOption,
    TrainOption,
)
from viewcast.cli.output import echo, print_table
from viewcast.errors import require_extra


def leaderboard(
    output: Annotated[Path, typer.Option("--output", "-o", help="For the runs and the results.")],
    sources: Annotated[
        list[str] | None,
        typer.Argument(metavar="TRACES", help="Logs or datasets. Default: the public ones."),
    ] = None,
    split: SplitsOption = None,
    models: Annotated[
        list[str] | None,
        typer.Option(
            "--model",
            metavar="MODEL",
            help="A name or file.py:Class to train, or bundled:NAME or a run's folder to score as "
            "it is. Repeatable. Default: all.",
        ),
    ] = None,
    cpu_minutes: Annotated[
        float, typer.Option(help="Processor time for each run, summed over the cores.")
    ] = 10.0,
    preset: Annotated[str, typer.Option(help="'small' or 'paper'.")] = "small",
    seeds: Annotated[int, typer.Option(min=1, help="Runs of each model to average.")] = 1,
    max_windows: MaxWindowsOption = None,
    content: ContentOption = None,
    direction: DirectionOption = Direction.HEAD,
    scheduler: SchedulerOption = None,
    train: TrainOption = True,
) -> None:
    """Train and score every model at one budget.

    Repeat the command to resume it.
    """
    require_extra("train", "The leaderboard")
    from viewcast.evaluation.dataset import Dataset
    from viewcast.experiments.leaderboard import DATASETS, Rules, run_leaderboard
    from viewcast.files import atomic_file, check_outside
    from viewcast.logs.writing import write_table
    from viewcast.reports.leaderboard import leaderboard_tables, plot_leaderboard
    from viewcast.reports.text_formats import as_latex, as_markdown

    check_outside([output], *sources or ())
    rules = Rules(cpu_minutes, preset, seeds, max_windows)
    datasets = Dataset.open_many(sources or list(DATASETS), split or (), content, direction.value)
    results = run_leaderboard(datasets, output, models or (), rules, train, scheduler)

    tables = leaderboard_tables(results)
    write_table(results, output / "leaderboard.csv")
    plot_leaderboard(results, output / "leaderboard.png")
    for suffix, as_text in (("md", as_markdown), ("tex", as_latex)):
        with atomic_file(output / f"leaderboard.{suffix}") as staged:
            staged.write_text(as_text(tables), encoding="utf-8")
    for table in tables:
        print_table(*table)
    echo(f"The table and its plot are in {output}")


def register(app: typer.Typer) -> None:
    example = "Example: viewcast leaderboard david --model crowd --model vpt360 -o board"
    app.command(epilog=example)(leaderboard)
