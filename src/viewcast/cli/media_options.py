"""Arguments and options of the commands that read video."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class Projection(StrEnum):
    MONO = "mono"
    TOP_BOTTOM = "top-bottom"
    SIDE_BY_SIDE = "side-by-side"
    BOTTOM_TOP = "bottom-top"
    RIGHT_LEFT = "right-left"
    EQUIRECTANGULAR = "equirectangular"
    CUBEMAP = "cubemap"
    EAC = "eac"
    VR180 = "vr180"


class Surface(StrEnum):
    EQUIRECTANGULAR = "equirectangular"
    CUBEMAP = "cubemap"
    EAC = "eac"
    VR180 = "vr180"


class AmbisonicConvention(StrEnum):
    AMBIX = "ambix"
    FUMA = "fuma"
    N3D = "n3d"


MediaArgument = Annotated[
    list[Path], typer.Argument(metavar="MEDIA", help="Videos, or folders of them.")
]
ProjectionOption = Annotated[
    Projection | None,
    typer.Option(
        metavar="LAYOUT",
        help="How the eyes are laid out: mono, top-bottom or side-by-side, or with the right eye "
        "first, bottom-top or right-left. It also takes --surface's values. "
        "Default: by tags, or by shape.",
    ),
]
SurfaceOption = Annotated[
    Surface | None,
    typer.Option(
        metavar="NAME",
        help="How an eye covers the sphere: equirectangular, cubemap (3 × 2), eac (YouTube's) or "
        "vr180. Default: by tags, or equirectangular.",
    ),
]
AmbisonicsOption = Annotated[
    AmbisonicConvention | None,
    typer.Option(help="Read a track of four or more channels as this. Default: by tags."),
]
BackboneOption = Annotated[
    str | None, typer.Option(help="The ViT's hub name or folder. Default: facebook/dinov2-small.")
]
SchedulerOption = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")
]
