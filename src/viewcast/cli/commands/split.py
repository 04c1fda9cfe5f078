from pathlib import Path
from typing import Annotated

import typer

from viewcast.cli.options import TracesArgument


def split(
    source: TracesArgument,
    output: Annotated[Path, typer.Option("--output", "-o", help="The .json file to write.")],
    keep: Annotated[
        Path | None, typer.Option(help="An earlier split, whose viewers stay in their parts.")
    ] = None,
) -> None:
    """Write the split of viewers that other commands make, or add new viewers to one."""
    from viewcast.evaluation.splits import Dataset
    from viewcast.files import check_outside

    check_outside([output], source)
    dataset = Dataset.open(source, keep)
    parts = dataset.split.extended(dataset.traces.viewers) if keep else dataset.split
    parts.write(output)
    typer.echo(f"Wrote {output}: {parts.describe()}. Use it with --split {output}")


def register(app: typer.Typer) -> None:
    app.command()(split)
