import json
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
from viewcast.cli.media_options import ProjectionOption, SurfaceOption
from viewcast.cli.options import (
    JsonOption,
    PartOption,
    ReportOption,
    ScoredPart,
    SplitOption,
    TracesArgument,
)
from viewcast.cli.output import echo, print_table
from viewcast.cli.progress import progress_shown
from viewcast.files import check_outputs, check_page_path

if TYPE_CHECKING:
    from viewcast.encoding.savings_figures import SavingsFigures


def savings(
    source: Annotated[
        str, typer.Argument(metavar="VIDEO", help="A 360° or VR180 video. It may be on s3://.")
    ],
    traces: TracesArgument,
    split: SplitOption = None,
    video: VideoIdOption = None,
    audience: Annotated[
        str | None,
        typer.Option(help="Use these earlier viewers, and not the split's training ones."),
    ] = None,
    part: PartOption = ScoredPart.TEST,
    rung: RungsOption = None,
    segment: SegmentLengthOption = 4.0,
    codec: CodecOption = Codec.H264,
    preset: PresetOption = "veryfast",
    versions: VersionsOption = 0,
    max_segments: Annotated[int, typer.Option(min=1, help="Sample a video that has more.")] = 15,
    projection: ProjectionOption = None,
    surface: SurfaceOption = None,
    workers: CoresOption = None,
    as_json: JsonOption = False,
    report: ReportOption = None,
) -> None:
    """Measure the bits that `encode` would save on a video."""
    from viewcast.encoding.savings import savings as measure

    check_page_path(report)
    check_outputs([report], [source, traces, split])
    with progress_shown("Measuring") as show:
        result = measure(
            source,
            traces,
            split,
            video=video,
            audience=audience,
            part=part.value,
            rungs=rung,
            segment_s=segment,
            codec=codec.value,
            preset=preset,
            versions=versions,
            max_segments=max_segments,
            projection=projection and projection.value,
            surface=surface and surface.value,
            workers=workers,
            on_progress=show,
        )
    if as_json:
        echo(json.dumps(result.figures.model_dump(), indent=1))
    else:
        print_savings(result.figures)
    if report:
        from viewcast.reports.savings import write_savings_report

        write_savings_report(result, report)
        echo(f"Wrote {report}", err=as_json)


def print_savings(figures: "SavingsFigures") -> None:
    from viewcast.reports import savings_words

    echo(savings_words.verdict(figures) + "\n")
    print_table("Bits against the ordinary encode", *savings_words.ratio_table(figures))
    for sentence in (savings_words.method(figures), *savings_words.notes(figures)):
        echo(sentence)


def register(app: typer.Typer) -> None:
    example = "Example: viewcast savings hall.mp4 views.parquet --report savings.html"
    app.command(epilog=example)(savings)
