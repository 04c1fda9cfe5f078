import typer

from viewcast.cli.options import Direction, DirectionOption, FolderOption, TracesArgument


def audience(
    source: TracesArgument,
    output: FolderOption,
    direction: DirectionOption = Direction.HEAD,
) -> None:
    """Build a catalogue's audiences once, for --audience."""
    from viewcast.audience.catalogue import Catalogue
    from viewcast.datasets.reading import read_traces
    from viewcast.files import check_outside

    check_outside([output], source)
    traces = read_traces(source, direction=direction.value)
    Catalogue.write(traces, output)
    typer.echo(f"Wrote the audiences of {len(traces.videos)} videos to {output}")


def register(app: typer.Typer) -> None:
    app.command()(audience)
