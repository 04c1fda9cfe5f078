from pathlib import Path
from typing import Annotated

import typer

from viewcast.cli.media_options import AmbisonicsOption, ProjectionOption, SurfaceOption
from viewcast.cli.options import FolderOption
from viewcast.cli.output import echo
from viewcast.cli.progress import progress_shown
from viewcast.cli.streaming_options import parse_numbers, parse_tiles


def package(
    video: Annotated[Path, typer.Argument(metavar="VIDEO", help="A 360° video.")],
    output: FolderOption,
    tiles: Annotated[str, typer.Option(metavar="ROWSxCOLS", help="The grid.")] = "4x8",
    segment: Annotated[float, typer.Option(help="Seconds in a segment.")] = 1.0,
    crf: Annotated[str, typer.Option(help="x264's rate factor for each rung.")] = "38,33,28,23,18",
    height: Annotated[
        int | None, typer.Option(help="Scale each eye to this many rows of pixels.")
    ] = None,
    preset: Annotated[str, typer.Option(help="x264's preset.")] = "veryfast",
    projection: ProjectionOption = None,
    surface: SurfaceOption = None,
    ambisonics: AmbisonicsOption = None,
    one_eye: Annotated[
        bool, typer.Option("--one-eye", help="Keep only the left eye of a stereo video.")
    ] = False,
    workers: Annotated[
        int | None, typer.Option(min=1, help="Threads. Default: one for each core.")
    ] = None,
) -> None:
    """Encode a video as tiled MPEG-DASH, and measure what tiling costs."""
    from viewcast.encoding import tile_baseline, tile_package

    with progress_shown("Encoding") as on_progress:
        manifest = tile_package.package(
            video,
            output,
            tiles=parse_tiles(tiles),
            segment_s=segment,
            crfs=parse_numbers(crf, "--crf", "38,28,18"),
            height=height,
            preset=preset,
            projection=projection.value if projection else None,
            surface=surface.value if surface else None,
            ambisonics=ambisonics.value if ambisonics else None,
            one_eye=one_eye,
            workers=workers,
            on_progress=on_progress,
        )
    lowest, top = manifest.rung_quality[[0, -1]]
    echo(f"Wrote {output}: {manifest.describe()}, PSNR {lowest:.1f} to {top:.1f} dB")
    if cost := tile_baseline.tiling_cost(manifest):
        footing = "at equal PSNR over the sphere" if cost.at_equal_quality else "at the same CRF"
        echo(
            f"All tiles together take {cost.bits_ratio:.2f} times the bits of an ordinary encode "
            f"(one stream, with a keyframe every {tile_baseline.KEYFRAME_INTERVAL_S} s) {footing}."
        )


def register(app: typer.Typer) -> None:
    app.command(epilog="Example: viewcast package concert.mp4 -o manifests/concert")(package)
