from pathlib import Path
from typing import Annotated

import typer

from viewcast.errors import ViewcastError


def export(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A name or a run's folder.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The .onnx file to write.")],
) -> None:
    """Write a model as ONNX, for a browser, Unity or Android.

    A run of crowd becomes one graph from poses to tile shares. The file also works as --model.
    """
    from viewcast.cli.output import echo
    from viewcast.forecasting.loading import export_graphs
    from viewcast.forecasting.runs import CONFIG, ENCODER_GRAPH, GRAPH

    is_graph_of_a_run = output.name in (GRAPH, ENCODER_GRAPH) and output.with_name(CONFIG).exists()
    if is_graph_of_a_run and output.is_file():
        raise ViewcastError(f"{output} is part of a run, which would be lost. Name another file.")
    for written in export_graphs(model, output):
        echo(f"Wrote {written}")


def register(app: typer.Typer) -> None:
    app.command(epilog="Example: viewcast export crowd -o crowd.onnx")(export)
