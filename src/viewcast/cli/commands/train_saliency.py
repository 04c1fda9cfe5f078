from typing import Annotated

import typer

from viewcast.cli.media_options import BackboneOption, MediaArgument, ProjectionOption
from viewcast.cli.options import FolderOption, SeedOption
from viewcast.cli.output import echo
from viewcast.errors import require_extra


def train_saliency(
    media: MediaArgument,
    output: FolderOption,
    backbone: BackboneOption = None,
    projection: ProjectionOption = None,
    steps: Annotated[
        int | None, typer.Option(min=1, help="Stop after this many. Default: 300.")
    ] = None,
    minutes: Annotated[float | None, typer.Option(min=0.01, help="Stop after this long.")] = None,
    seed: SeedOption = 0,
) -> None:
    """Train the ViT's saliency head on your videos, without labels."""
    for extra in ("media", "train"):
        require_extra(extra, "Training the saliency head")
    from viewcast.training.saliency_head import train_saliency_head

    state = train_saliency_head(
        media,
        output,
        backbone=backbone,
        projection=projection.value if projection else None,
        steps=steps,
        minutes=minutes,
        seed=seed,
    )
    echo(
        f"Wrote {output}: held-out loss {state.scores[0]:.4f} before, {state.best_score:.4f} "
        "after. Use it with: viewcast analyze --saliency vit --head"
    )


def register(app: typer.Typer) -> None:
    app.command(epilog="Example: viewcast train-saliency videos/ -o head")(train_saliency)
