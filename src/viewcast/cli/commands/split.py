from pathlib import Path
from typing import Annotated

import typer

from viewcast.cli.options import TracesArgument
from viewcast.cli.output import echo


def split(
    source: TracesArgument,
    output: Annotated[Path, typer.Option("--output", "-o", help="The .json file to write.")],
    keep: Annotated[
        Path | None, typer.Option(help="An earlier split, whose viewers stay in their parts.")
    ] = None,
) -> None:
    """Write a split of viewers, or add new viewers to one.

    It is the split that other commands make when they are given none.
    """
    from viewcast.evaluation.dataset import Dataset
    from viewcast.files import check_outside

    check_outside([output], source)
    dataset = Dataset.open(source, keep)
    parts = dataset.split.extended(dataset.traces.viewers) if keep else dataset.split
    parts.write(output)
    echo(f"Wrote {output}: {parts.describe()}. Use it with --split {output}")


def register(app: typer.Typer) -> None:
    app.command(epilog="Example: viewcast split views.csv -o split.json")(split)
