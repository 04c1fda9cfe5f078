from typing import Annotated, Any

import typer

from viewcast.cli.log_options import VideosOption, with_log_options
from viewcast.cli.options import TracesArgument
from viewcast.cli.output import echo


def audience(
    source: TracesArgument,
    output: Annotated[
        str, typer.Option("--output", "-o", help="The folder to add to: a path, or s3://...")
    ],
    replace: Annotated[
        bool, typer.Option("--replace", help="Forget the viewers that the folder held.")
    ] = False,
    videos: VideosOption = None,
    *,
    options: dict[str, Any],
) -> None:
    """Add a log's viewers to a folder of audiences, for --audience.

    The folder keeps its earlier viewers, and a viewing that is given again counts once.
    """
    from viewcast.audience.growth import grow_catalogue
    from viewcast.datasets.reading import read_in_batches
    from viewcast.storage import check_outside

    check_outside([output], source)
    update = grow_catalogue(read_in_batches(source, videos=videos, **options), output, replace)
    echo(
        f"Wrote the audiences of {len(update.changed_videos):,} videos to {output}, which now has "
        f"{update.videos:,} (new viewings: {update.new_viewings:,}, there already: "
        f"{update.known_viewings:,}, headsets that lay still: {update.unworn_viewers:,})."
    )


def register(app: typer.Typer) -> None:
    example = "Example: viewcast audience s3://logs/dt=2025-05-01 -o s3://video/audiences"
    app.command("audience", epilog=example)(with_log_options(audience))
