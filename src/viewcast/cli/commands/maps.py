from pathlib import Path
from typing import Annotated

import typer

from viewcast.cli.media_options import ProjectionOption, SurfaceOption
from viewcast.cli.options import (
    Direction,
    DirectionOption,
    FolderOption,
    SplitOption,
    TracesArgument,
)
from viewcast.cli.output import echo
from viewcast.errors import ViewcastError

maps = typer.Typer(
    no_args_is_help=True,
    help="Make saliency for --content from other sources, or preview it.",
    epilog="Example: viewcast maps import paver/ --name paver --rate 30 -o content",
)


@maps.command(
    "import", epilog="Example: viewcast maps import paver/ --name paver --rate 30 -o content"
)
def import_(
    files: Annotated[
        list[Path],
        typer.Argument(
            help="Arrays (.npy, .npz), folders of numbered pictures or grey videos, each named "
            "as its video, or a folder of these."
        ),
    ],
    output: FolderOption,
    name: Annotated[str, typer.Option(help="What made the maps, such as paver.")],
    rate: Annotated[
        float | None, typer.Option(help="Maps a second in an array or a folder of pictures.")
    ] = None,
    array: Annotated[
        str | None, typer.Option(metavar="NAME", help="Which array of a .npz file holds the maps.")
    ] = None,
) -> None:
    """Bring in maps that another tool made."""
    from viewcast.media.imported_maps import import_maps, map_sources

    for source in map_sources(files):
        echo(f"Wrote {import_maps(source, output, name, rate, array)}")


@maps.command(epilog="Example: viewcast maps points objects.csv -o content")
def points(
    table: Annotated[Path, typer.Argument(help="A table of video, time, u, v.")],
    output: FolderOption,
    traces: Annotated[
        str | None, typer.Option(help="Add blank maps to the end of these traces.")
    ] = None,
) -> None:
    """Spread points of interest, such as detected objects, into maps."""
    from viewcast.datasets.reading import read_traces
    from viewcast.media.point_maps import point_maps

    folders = point_maps(table, output, read_traces(traces) if traces else None)
    echo(f"Wrote the maps of {len(folders)} videos to {output}")


@maps.command(epilog="Example: viewcast maps audience views.parquet --split split.json -o content")
def audience(
    source: TracesArgument,
    output: FolderOption,
    split: SplitOption = None,
    direction: DirectionOption = Direction.HEAD,
) -> None:
    """Map where a split's training viewers looked."""
    from viewcast.evaluation.dataset import Dataset
    from viewcast.files import check_outside
    from viewcast.media.audience_maps import audience_maps

    check_outside([output], source)
    dataset = Dataset.open(source, split, direction=direction.value)
    earlier = dataset.training_viewers
    if not len(earlier):
        raise ViewcastError(
            f"{source} has none of the split's train viewers. Is it the right split?"
        )
    folders = audience_maps(earlier, output)
    echo(f"Wrote {len(folders)} videos' maps of {len(earlier.viewers)} viewers to {output}")


@maps.command(epilog="Example: viewcast maps preview content/concert -o concert.png")
def preview(
    folder: Annotated[Path, typer.Argument(help="One video's folder of maps.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="A .png, .jpg or .mp4 to write.")],
    video: Annotated[
        Path | None, typer.Option(help="The video itself, for sharper frames.")
    ] = None,
    projection: ProjectionOption = None,
    surface: SurfaceOption = None,
) -> None:
    """Lay a video's maps over its frames."""
    from viewcast.media.content import Content
    from viewcast.reports.preview import write_preview

    write_preview(
        Content.load(folder),
        output,
        video,
        projection and projection.value,
        surface and surface.value,
    )
    echo(f"Wrote {output}")


def register(app: typer.Typer) -> None:
    app.add_typer(maps, name="maps")
