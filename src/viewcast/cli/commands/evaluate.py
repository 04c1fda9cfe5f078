import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from viewcast.cli.options import (
    AllowOtherMapsOption,
    AllowSeenOption,
    ContentOption,
    Direction,
    DirectionOption,
    JsonOption,
    MaxWindowsOption,
    ModelsOption,
    PartOption,
    ReportOption,
    ScoredPart,
    SeedOption,
    SplitOption,
    TracesArgument,
)

if TYPE_CHECKING:
    from viewcast.evaluation.results import Evaluation


def evaluate(
    source: TracesArgument,
    split: SplitOption = None,
    models: ModelsOption = None,
    forecasts: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="A table of forecasts made elsewhere. Repeatable."),
    ] = None,
    part: PartOption = ScoredPart.TEST,
    audience_size: Annotated[
        int | None, typer.Option(min=0, help="Give models only this many earlier viewers.")
    ] = None,
    live: Annotated[
        bool, typer.Option("--live", help="The audience is known only up to the present.")
    ] = False,
    best_of: Annotated[int, typer.Option(help="Also judge this many sampled paths.")] = 0,
    max_windows: MaxWindowsOption = None,
    content: ContentOption = None,
    direction: DirectionOption = Direction.HEAD,
    as_json: JsonOption = False,
    report: ReportOption = None,
    errors: Annotated[Path | None, typer.Option(help="Write each window's errors here.")] = None,
    allow_seen: AllowSeenOption = False,
    allow_other_maps: AllowOtherMapsOption = False,
    seed: SeedOption = 0,
) -> None:
    """Score models on held-out viewers. Default: crowd and last-pose."""
    from viewcast.evaluation import scoring
    from viewcast.files import check_outputs, check_outside, check_page_path
    from viewcast.logs.sources import files_of
    from viewcast.logs.writing import check_table_path, write_table

    if errors:
        check_table_path(errors)
    check_page_path(report)
    check_outputs([errors], files_of(source, split, content, *(forecasts or ()), *(models or ())))
    check_outside([errors], source)
    evaluation = scoring.evaluate(
        source,
        models or ([] if forecasts else ["crowd", "last-pose"]),
        split=split,
        part="val" if part is ScoredPart.VAL else "test",
        forecasts=forecasts or (),
        content=content,
        direction=direction.value,
        audience_size=audience_size,
        live=live,
        best_of=best_of,
        max_windows=max_windows,
        allow_seen=allow_seen,
        allow_other_maps=allow_other_maps,
        seed=seed,
    )
    if errors:
        write_table(evaluation.errors(), errors)
    if report:
        from viewcast.reports.evaluation import write_report

        write_report(evaluation, report)
    if as_json:
        typer.echo(json.dumps(evaluation.summary(), indent=2))
    else:
        print_evaluation(evaluation)


def print_evaluation(evaluation: "Evaluation") -> None:
    from viewcast.cli.output import print_table
    from viewcast.reports.scores import describe, score_tables

    typer.echo(describe(evaluation) + "\n")
    for table in score_tables(evaluation):
        print_table(*table)


def register(app: typer.Typer) -> None:
    app.command()(evaluate)
