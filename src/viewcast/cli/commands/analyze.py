from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from viewcast.cli.media_options import (
    AmbisonicsOption,
    BackboneOption,
    MediaArgument,
    ProjectionOption,
    SchedulerOption,
    SurfaceOption,
)
from viewcast.cli.options import FolderOption
from viewcast.cli.output import echo


class SaliencySource(StrEnum):
    MOTION = "motion"
    VIT = "vit"


def analyze(
    media: MediaArgument,
    output: FolderOption,
    saliency: Annotated[
        SaliencySource, typer.Option(help="Motion and contrast, or a pretrained ViT.")
    ] = SaliencySource.MOTION,
    backbone: BackboneOption = None,
    head: Annotated[
        Path | None, typer.Option(help="A folder from `viewcast train-saliency`.")
    ] = None,
    projection: ProjectionOption = None,
    surface: SurfaceOption = None,
    ambisonics: AmbisonicsOption = None,
    audio: Annotated[
        Path | None, typer.Option(help="The video's ambisonics, in another file.")
    ] = None,
    frame_rows: Annotated[
        int, typer.Option(help="Height of the stored frames; 0 stores none.")
    ] = 96,
    workers: Annotated[
        int | None, typer.Option(min=1, help="Local processes. Default: one for each core.")
    ] = None,
    scheduler: SchedulerOption = None,
    force: Annotated[bool, typer.Option("--force", help="Redo files that are up to date.")] = False,
) -> None:
    """Make saliency, sound maps and frames from videos, for --content."""
    from viewcast.media import analysis

    try:
        outcomes = analysis.analyze(
            media,
            output,
            saliency=saliency.value,
            backbone=backbone,
            head=head,
            projection=projection.value if projection else None,
            surface=surface.value if surface else None,
            ambisonics=ambisonics.value if ambisonics else None,
            audio=audio,
            frame_rows=frame_rows,
            workers=workers,
            scheduler=scheduler,
            force=force,
        )
    except analysis.AnalysisError as error:
        outcomes = error.outcomes
    for outcome in outcomes:
        if outcome.status == "failed":
            echo(f"viewcast: {outcome.message}", err=True)
        else:
            echo(f"{output / outcome.folder.name}: {outcome.status} ({outcome.message})")
    if any(outcome.status == "failed" for outcome in outcomes):
        raise typer.Exit(1)


def register(app: typer.Typer) -> None:
    app.command(epilog="Example: viewcast analyze videos/ -o content")(analyze)
