import json
from pathlib import Path
from typing import Annotated, Any

import typer

from viewcast.cli.log_options import with_log_options
from viewcast.cli.media_options import ProjectionOption
from viewcast.cli.options import JsonOption, TracesArgument
from viewcast.errors import ViewcastError


def inspect_log(
    source: TracesArgument,
    report: Annotated[
        Path | None,
        typer.Option("--report", "--output", "-o", help="Write the plots to this HTML page."),
    ] = None,
    video: Annotated[str | None, typer.Option("--video", help="Look at this video alone.")] = None,
    picture: Annotated[
        Path | None, typer.Option("--picture", help="The video's file, or a still, to draw over.")
    ] = None,
    time: Annotated[
        list[float] | None,
        typer.Option(
            "--time", metavar="SECONDS", min=0, help="The picture's media time. Repeatable."
        ),
    ] = None,
    projection: ProjectionOption = None,
    as_json: JsonOption = False,
    *,
    options: dict[str, Any],
) -> None:
    """Count a log's viewings, rates and gaps, and plot where and how fast its viewers look."""
    from viewcast.datasets.reading import read_with_findings
    from viewcast.files import check_page_path
    from viewcast.logs.summary import summarize

    if (picture and not report) or ((time or projection) and not picture):
        raise ViewcastError("--time and --projection need --picture, which needs --report FILE.")
    check_page_path(report)
    traces, findings = read_with_findings(source, **options)
    for message in findings.messages():
        typer.echo(f"{source}: {message}", err=True)
    summary = summarize(traces, findings, video)
    if report is not None:
        from viewcast.reports.inspection import write_inspection

        write_inspection(report, summary, picture, time or [], projection and projection.value)
    if as_json:
        typer.echo(json.dumps(summary.figures | {"warnings": summary.warnings}, indent=2))
        return
    for label, text in summary.lines():
        typer.echo(f"{label:<22}{text}")
    for warning in summary.warnings:
        typer.echo(f"Check: {warning}")
    typer.echo(
        f"Wrote {report}" if report else "For the heat map and plots, add --report FILE.html"
    )


def register(app: typer.Typer) -> None:
    app.command("inspect")(with_log_options(inspect_log))
