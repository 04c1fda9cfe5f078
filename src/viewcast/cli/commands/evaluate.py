import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from viewcast.cli.given_options import given_options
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
from viewcast.cli.output import echo, print_table
from viewcast.cli.streaming_options import FovOption, parse_fov, parse_tiles

if TYPE_CHECKING:
    from viewcast.evaluation.results import Evaluation


def evaluate(
    context: typer.Context,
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
    tiles: Annotated[
        str, typer.Option(metavar="ROWSxCOLS", help="The grid for IoU and tile probabilities.")
    ] = "9x16",
    fov: FovOption = "100",
    device: Annotated[
        str | None, typer.Option(help="Run trained models in PyTorch on this device, such as cuda.")
    ] = None,
    content: ContentOption = None,
    direction: DirectionOption = Direction.HEAD,
    as_json: JsonOption = False,
    report: ReportOption = None,
    errors: Annotated[Path | None, typer.Option(help="Write each window's errors here.")] = None,
    allow_seen: AllowSeenOption = False,
    allow_other_maps: AllowOtherMapsOption = False,
    seed: SeedOption = 0,
) -> None:
    """Score models' forecasts on held-out viewers.

    Without --model, it compares crowd with last-pose.
    """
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
        tiles=parse_tiles(tiles),
        fov=parse_fov(fov),
        device=device,
        allow_seen=allow_seen,
        allow_other_maps=allow_other_maps,
        seed=seed,
    )
    if errors:
        write_table(evaluation.errors(), errors)
    if report:
        from viewcast.reports.evaluation import write_report

        write_report(evaluation, report, options=given_options(context))
    if as_json:
        echo(json.dumps(evaluation.summary(), indent=2))
    else:
        print_evaluation(evaluation)


def print_evaluation(evaluation: "Evaluation") -> None:
    """Print what was scored, the tables and the verdict."""
    from viewcast.reports.evaluation_verdict import describe, verdict
    from viewcast.reports.scores import score_tables

    names = {name: name for name in evaluation.scores}
    echo(describe(evaluation) + "\n")
    for table in score_tables(evaluation, names):
        print_table(*table)
    echo(verdict(evaluation, names))


def register(app: typer.Typer) -> None:
    app.command(epilog="Example: viewcast evaluate views.csv --report scores.html")(evaluate)
