from pathlib import Path
from typing import Annotated

import typer

from viewcast.errors import ViewcastError


def export(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A name or a run's folder.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The .onnx file to write.")],
) -> None:
    """Write a model as ONNX, which also works as --model."""
    from viewcast.forecasting.loading import export_graphs
    from viewcast.forecasting.runs import CONFIG, ENCODER_GRAPH, GRAPH

    if (
        output.name in (GRAPH, ENCODER_GRAPH)
        and output.is_file()
        and output.with_name(CONFIG).exists()
    ):
        raise ViewcastError(f"{output} is part of a run, which would be lost. Name another file.")
    for written in export_graphs(model, output):
        typer.echo(f"Wrote {written}")


def register(app: typer.Typer) -> None:
    app.command()(export)
