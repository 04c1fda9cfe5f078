from typing import Annotated

import typer

from viewcast.cli.options import FolderOption, SeedOption
from viewcast.cli.output import echo


def generate(
    output: FolderOption,
    videos: Annotated[int, typer.Option(min=1, max=10_000, help="How many scenes.")] = 3,
    viewers: Annotated[int, typer.Option(min=1, max=10_000, help="Viewers of each.")] = 30,
    seconds: Annotated[float, typer.Option(min=1, help="The length of each.")] = 30,
    rows: Annotated[int, typer.Option(help="The pictures' height in pixels.")] = 96,
    rate: Annotated[int, typer.Option(help="Pictures a second.")] = 5,
    textured: Annotated[
        bool, typer.Option("--textured", help="Add moving clouds and grass, which cost bits.")
    ] = False,
    seed: SeedOption = 0,
) -> None:
    """Generate 360° scenes with ambisonic sound, and simulated viewers."""
    from viewcast.synthetic.writing import TRACES_FILE, write_scenes

    folder = write_scenes(output, videos, viewers, seconds, seed, rows, rate, textured)
    echo(f"Wrote {videos} scenes to {folder}, and their viewers to {output / TRACES_FILE}")


def register(app: typer.Typer) -> None:
    app.command(epilog="Example: viewcast generate --videos 3 --seconds 30 -o scenes")(generate)
