import shlex
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer
from rich.filesize import decimal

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
from viewcast.cli.media_options import (
    AmbisonicsOption,
    ProjectionOption,
    SchedulerOption,
    SurfaceOption,
)
from viewcast.cli.options import AudienceOption
from viewcast.cli.output import echo, print_table
from viewcast.cli.progress import progress_shown
from viewcast.errors import ViewcastError

if TYPE_CHECKING:
    from viewcast.adaptation.encodes import Encode
    from viewcast.encoding.updating import EncodeOutcome


def encode(
    source: Annotated[
        str,
        typer.Argument(
            metavar="VIDEO", help="A 360° or VR180 video, or a folder of them. It may be on s3://."
        ),
    ],
    output: Annotated[
        str,
        typer.Option(
            "--output", "-o", metavar="PATH", help="The folder to write. It may be on s3://."
        ),
    ],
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
    scheduler: SchedulerOption = None,
    min_saving: Annotated[
        float | None,
        typer.Option(
            metavar="SHARE",
            help="Encode again for a changed audience only to save this share of the bits. "
            "Default: 0.02 for a folder, and 0 for one video.",
        ),
    ] = None,
    dry_run: Annotated[
        bool,
        typer.Option(
            "--dry-run", help="Write nothing. List what is due, by the bytes to be saved."
        ),
    ] = False,
) -> None:
    """Encode a video for where people look, as DASH and HLS."""
    from viewcast.encoding.catalogue import DEFAULT_MIN_SAVING, by_bytes_saved, encode_videos
    from viewcast.encoding.encoder import encode_video, is_folder
    from viewcast.encoding.updating import EncodeSettings

    is_catalogue = is_folder(source)
    if is_catalogue and video is not None:
        raise ViewcastError("--video goes with one video. In a folder, name each file by its id.")
    if min_saving is None:
        min_saving = DEFAULT_MIN_SAVING if is_catalogue else 0
    settings = EncodeSettings(
        rungs=tuple(rung or ()),
        segment_s=segment,
        codec=codec.value,
        preset=preset,
        versions=versions,
        keep_ordinary=keep_ordinary,
        projection=projection.value if projection else None,
        surface=surface.value if surface else None,
        ambisonics=ambisonics.value if ambisonics else None,
        workers=workers,
        scheduler=scheduler,
        min_saving=min_saving,
        dry_run=dry_run,
    )
    with _resuming_explained(), progress_shown("Checking" if dry_run else "Encoding") as show:
        if is_catalogue:
            outcomes = _told_as_they_end(
                encode_videos(source, output, audience, settings, show), dry_run
            )
        else:
            outcomes = [encode_video(source, output, audience, video, settings, show)]

    if dry_run:
        _print_dry_run(by_bytes_saved(outcomes))
    if is_catalogue:
        counts = Counter(outcome.status for outcome in outcomes)
        echo(", ".join(f"{count} {status}" for status, count in sorted(counts.items())))
        raise typer.Exit(1 if counts["failed"] else 0)
    if not dry_run and (result := outcomes[0].encode):
        outcome = outcomes[0]
        kept_because = outcome.message if outcome.status == "skipped" else None
        print_encode(result, outcome.output, kept_because)


@contextmanager
def _resuming_explained() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        echo("Stopped. Run the same command again to resume.", err=True)
        raise


def _told_as_they_end(
    ending: Iterable["EncodeOutcome"], only_failures: bool
) -> list["EncodeOutcome"]:
    outcomes = []
    for outcome in ending:
        outcomes.append(outcome)
        if outcome.status == "failed":
            echo(f"viewcast: {outcome.message}", err=True)
        elif outcome.encode and not only_failures:
            summary = f"{outcome.output}: {outcome.status} ({outcome.message})"
            echo(f"{summary}. It follows {_guide(outcome.encode)}.")
    return outcomes


def _print_dry_run(outcomes: list["EncodeOutcome"]) -> None:
    rows = []
    for outcome in outcomes:
        share, saved_bytes = outcome.expected_saving, outcome.expected_bytes_saved
        figures = ["", ""]
        if share is not None and saved_bytes is not None:
            figures = [f"{share:.1%}", decimal(max(saved_bytes, 0))]
        if outcome.status == "due" or share is not None:
            rows.append([outcome.video, *figures, outcome.status, outcome.message])
    if rows:
        header = ["video", "expected saving", "in bytes", "status", "reason"]
        print_table("Dry run: nothing was written", header, rows)
        if any(outcome.expected_saving is not None for outcome in outcomes):
            echo("The bytes are for as many viewings as the audience holds, at the top rung.")
    else:
        echo("Dry run: no video is due.")


def _guide(result: "Encode") -> str:
    viewers = result.audience_viewers
    return f"{viewers} earlier viewers" if viewers else "the habit of facing the horizon and front"


def print_encode(result: "Encode", output: str, kept_because: str | None = None) -> None:
    from viewcast.adaptation.encodes import DASH_MANIFEST, HLS_MANIFEST
    from viewcast.storage import is_remote

    header = ["rung", "frame", "mean kbit/s", "peak kbit/s"]
    rows = [
        [r.name, f"{r.frame_width}×{r.frame_height}", _kbps(r.mean_bps), _kbps(r.peak_bps)]
        for r in reversed(result.rungs)
    ]
    if result.rungs[0].ordinary_mean_bps:
        header.append("ordinary encode's mean")
        for row, rung in zip(rows, reversed(result.rungs), strict=True):
            row.append(_kbps(rung.ordinary_mean_bps or 0))
    print_table(f"{result.video}, encoded to follow {_guide(result)}", header, rows)
    echo("Sound: " + (", ".join(track.label for track in result.sound) or "none in the source"))
    if result.versions:
        echo(f"Each segment has {result.versions} more versions, for players that steer.")
    if kept_because:
        echo(f"{output} was not encoded again, as {kept_because}.")
    else:
        echo(f"Wrote {output}/{DASH_MANIFEST} and {output}/{HLS_MANIFEST}")
    if not is_remote(output):
        echo(f"To watch it: viewcast play {shlex.quote(output)}")


def _kbps(bits_per_s: int) -> str:
    return f"{bits_per_s / 1000:,.0f}"


def register(app: typer.Typer) -> None:
    app.command(epilog="Example: viewcast encode hall.mp4 --audience views.parquet -o hall")(encode)
