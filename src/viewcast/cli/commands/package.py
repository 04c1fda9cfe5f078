from pathlib import Path
from typing import Annotated

import typer

from viewcast.cli.media_options import ProjectionOption
from viewcast.cli.options import FolderOption
from viewcast.cli.streaming_options import (
    parse_numbers,
    parse_tiles,
)


def package(
    video: Annotated[Path, typer.Argument(metavar="VIDEO", help="An equirectangular video.")],
    output: FolderOption,
    tiles: Annotated[str, typer.Option(metavar="ROWSxCOLS", help="The grid.")] = "4x8",
    segment: Annotated[float, typer.Option(help="Seconds a segment.")] = 1.0,
    crf: Annotated[str, typer.Option(help="x264's rate factor for each rung.")] = "38,33,28,23,18",
    height: Annotated[int | None, typer.Option(help="Scale to this many rows of pixels.")] = None,
    preset: Annotated[str, typer.Option(help="x264's preset.")] = "veryfast",
    projection: ProjectionOption = None,
    workers: Annotated[
        int | None, typer.Option(min=1, help="Threads. Default: one a core.")
    ] = None,
) -> None:
    """Encode a video as tiled MPEG-DASH, measuring each segment's size and PSNR."""
    from rich.console import Console
    from rich.progress import Progress

    from viewcast.encoding import tile_package

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Encoding", total=1)
        manifest = tile_package.package(
            video,
            output,
            tiles=parse_tiles(tiles),
            segment_s=segment,
            crfs=parse_numbers(crf, "--crf", "38,28,18"),
            height=height,
            preset=preset,
            projection=projection.value if projection else None,
            workers=workers,
            on_progress=lambda share: bar.update(task, completed=share),
        )
    lowest, top = manifest.rung_quality[[0, -1]]
    typer.echo(f"Wrote {output}: {manifest.describe()}, PSNR {lowest:.1f} to {top:.1f} dB")


def register(app: typer.Typer) -> None:
    app.command()(package)
