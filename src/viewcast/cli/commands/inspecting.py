import json
from pathlib import Path
from typing import Annotated, Any

import typer

from viewcast.cli.given_options import given_options
from viewcast.cli.log_options import with_log_options
from viewcast.cli.media_options import ProjectionOption
from viewcast.cli.options import JsonOption, TracesArgument
from viewcast.cli.output import echo
from viewcast.errors import ViewcastError


def inspect_log(
    context: typer.Context,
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
    """Count a log's viewings and gaps, and plot where its viewers look."""
    from viewcast.datasets.reading import read_with_findings
    from viewcast.files import check_page_path
    from viewcast.logs.summary import summarize

    if (picture and not report) or ((time or projection) and not picture):
        raise ViewcastError("--time and --projection need --picture, which needs --report FILE.")
    check_page_path(report)
    traces, findings = read_with_findings(source, **options)
    for message in findings.messages():
        echo(f"{source}: {message}", err=True)
    summary = summarize(traces, findings, video)
    if report is not None:
        from viewcast.reports.inspection import write_inspection

        layout = projection and projection.value
        write_inspection(report, summary, picture, time or [], layout, given_options(context))
    if as_json:
        echo(json.dumps(summary.figures | {"warnings": summary.warnings}, indent=2))
        return
    for label, text in summary.lines():
        echo(f"{label:<22}{text}")
    for warning in summary.warnings:
        echo(f"Check: {warning}")
    echo(f"Wrote {report}" if report else "For the heat map and plots, add --report FILE.html")


def register(app: typer.Typer) -> None:
    example = "Example: viewcast inspect views.csv --report views.html"
    app.command("inspect", epilog=example)(with_log_options(inspect_log))
