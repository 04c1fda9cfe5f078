"""The command that forecasts from the end of each trace."""

from typing import Annotated

import typer

from viewcast.cli.options import (
    AllowOtherMapsOption,
    AudienceOption,
    ContentOption,
    Direction,
    DirectionOption,
    ModelOption,
    TracesArgument,
)
from viewcast.cli.output import echo


def predict(
    source: TracesArgument,
    model: ModelOption = "crowd",
    audience: AudienceOption = None,
    output: Annotated[
        str | None, typer.Option("--output", "-o", help="A table to write. Default: print CSV.")
    ] = None,
    content: ContentOption = None,
    direction: DirectionOption = Direction.HEAD,
    allow_other_maps: AllowOtherMapsOption = False,
) -> None:
    """Forecast five seconds from the end of each trace."""
    from viewcast.audience.catalogue import Catalogue
    from viewcast.datasets.reading import read_traces
    from viewcast.files import check_outputs
    from viewcast.forecasting.from_traces import forecast_ends
    from viewcast.forecasting.loading import load
    from viewcast.logs.sources import files_of
    from viewcast.logs.writing import check_table_path, csv_text, write_table
    from viewcast.media.content import ContentLibrary
    from viewcast.storage import check_outside

    if output:
        check_table_path(output)
        check_outputs([output], files_of(source, audience, content, model))
        for logs in filter(None, [source, audience]):
            check_outside([output], logs)
    predictor = load(model)
    predictor.allow_other_maps = allow_other_maps
    table = forecast_ends(
        predictor,
        read_traces(source, direction=direction.value),
        Catalogue(audience, direction.value) if audience else None,
        ContentLibrary(content) if content else None,
    )
    if output:
        # The first step of a forecast is very nearly where that viewer looked.
        write_table(table, output, private=True)
    else:
        echo(csv_text(table), nl=False)


def register(app: typer.Typer) -> None:
    app.command(epilog="Example: viewcast predict views.csv -o forecasts.csv")(predict)
