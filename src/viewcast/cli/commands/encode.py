from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from viewcast.cli.encode_options import (
    Codec,
    CodecOption,
    CoresOption,
    PresetOption,
    RungsOption,
    SegmentLengthOption,
    VersionsOption,
    VideoIdOption,
)
from viewcast.cli.media_options import AmbisonicsOption, ProjectionOption, SurfaceOption
from viewcast.cli.options import AudienceOption, FolderOption
from viewcast.cli.output import echo, print_table
from viewcast.cli.progress import progress_shown

if TYPE_CHECKING:
    from viewcast.adaptation.encodes import Encode


def encode(
    source: Annotated[Path, typer.Argument(metavar="VIDEO", help="A 360° or VR180 video.")],
    output: FolderOption,
    audience: AudienceOption = None,
    video: VideoIdOption = None,
    rung: RungsOption = None,
    segment: SegmentLengthOption = 4.0,
    codec: CodecOption = Codec.H264,
    preset: PresetOption = "veryfast",
    versions: VersionsOption = 0,
    keep_ordinary: Annotated[
        bool,
        typer.Option(
            "--keep-ordinary", help="Keep an ordinary encode of the same size, for `play` to show."
        ),
    ] = False,
    projection: ProjectionOption = None,
    surface: SurfaceOption = None,
    ambisonics: AmbisonicsOption = None,
    workers: CoresOption = None,
) -> None:
    """Encode a video for where people look, as DASH and HLS."""
    from viewcast.encoding import encoder

    with progress_shown("Encoding") as show:
        result = encoder.encode(
            source,
            output,
            audience,
            video=video,
            rungs=rung,
            segment_s=segment,
            codec=codec.value,
            preset=preset,
            versions=versions,
            keep_ordinary=keep_ordinary,
            projection=projection and projection.value,
            surface=surface and surface.value,
            ambisonics=ambisonics and ambisonics.value,
            workers=workers,
            on_progress=show,
        )
    print_encode(result, output)


def print_encode(result: "Encode", output: Path) -> None:
    from viewcast.adaptation.encodes import DASH_MANIFEST, HLS_MANIFEST

    viewers = result.audience_viewers
    guide = f"{viewers} earlier viewers" if viewers else "the habit of facing the horizon and front"
    header = ["rung", "frame", "mean kbit/s", "peak kbit/s"]
    rows = [
        [r.name, f"{r.frame_width}×{r.frame_height}", _kbps(r.mean_bps), _kbps(r.peak_bps)]
        for r in reversed(result.rungs)
    ]
    if result.rungs[0].ordinary_mean_bps:
        header.append("ordinary encode's mean")
        for row, rung in zip(rows, reversed(result.rungs), strict=True):
            row.append(_kbps(rung.ordinary_mean_bps or 0))
    print_table(f"{result.video}, encoded by {guide}", header, rows)
    echo("Sound: " + (", ".join(track.label for track in result.sound) or "none in the source"))
    if result.versions:
        echo(f"Each segment has {result.versions} more versions, for players that steer.")
    echo(f"Wrote {output / DASH_MANIFEST} and {output / HLS_MANIFEST}")
    echo(f"To watch it: viewcast play {output}")


def _kbps(bits_per_s: int) -> str:
    return f"{bits_per_s / 1000:,.0f}"


def register(app: typer.Typer) -> None:
    app.command(epilog="Example: viewcast encode hall.mp4 --audience views.parquet -o hall")(encode)
