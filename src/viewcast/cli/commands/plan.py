from pathlib import Path
from typing import Annotated

import typer

from viewcast.cli.options import Direction, DirectionOption
from viewcast.cli.output import echo
from viewcast.cli.streaming_options import (
    FovOption,
    ManifestOption,
    SegmentOption,
    TilesOption,
    VideoOption,
    parse_fov,
    parse_numbers,
    parse_tiles,
)
from viewcast.errors import ViewcastError


def plan(
    source: Annotated[
        str, typer.Argument(metavar="AUDIENCE", help="Traces, or a `viewcast audience` folder.")
    ],
    manifest: ManifestOption,
    output: Annotated[
        Path, typer.Option("--output", "-o", help="A folder, or for one video a .json file.")
    ],
    video: VideoOption = None,
    budgets: Annotated[
        str | None, typer.Option(help="kbit/s of each level. Default: 15% apart, over the ladder.")
    ] = None,
    tiles: TilesOption = None,
    segment: SegmentOption = None,
    fov: FovOption = "110x90",
    direction: DirectionOption = Direction.HEAD,
) -> None:
    """Choose tiles from the audience alone, as static JSON for a CDN.

    A plan is public, so it uses a moment's audience only from five viewers on, and a segment of
    an earlier plan changes only after five more.
    """
    from viewcast.adaptation.loading import match_manifests
    from viewcast.adaptation.plans import make_plan
    from viewcast.audience.catalogue import Catalogue
    from viewcast.audience.folder import INDEX
    from viewcast.files import check_outside
    from viewcast.media.content import folder_name

    if not Path(source, INDEX).is_file():
        check_outside([output], source)
    levels = None if budgets is None else parse_numbers(budgets, "--budgets", "3000,6000,12000")
    catalogue = Catalogue(source, direction.value)
    wanted = list(catalogue) if video is None else [catalogue[video].video]
    grid = None if tiles is None else parse_tiles(tiles)
    videos, manifest_of = match_manifests(manifest, wanted, grid, segment)
    one_file = output.suffix.lower() == ".json"
    if one_file and len(videos) > 1:
        raise ViewcastError(f"{output} can hold one video's plan. Name a folder, or a --video.")
    for name in videos:
        made = make_plan(catalogue[name], manifest_of(name), levels, parse_fov(fov))
        path = output if one_file else output / f"{folder_name(name)}.json"
        kept = made.save(path)
        shape = "{} levels of {} segments".format(*made.bits.shape)
        echo(f"Wrote {path}: {shape}, from {made.audience_viewers} viewers")
        if not made.audience_viewers:
            echo("No moment has five viewers, and fewer could be identified. It favours the front.")
        elif kept:
            echo(f"{kept} segments stay as they were, until they have five more viewers.")


def register(app: typer.Typer) -> None:
    app.command(epilog="Example: viewcast plan views.csv --manifest manifests -o plans")(plan)
