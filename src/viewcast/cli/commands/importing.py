from typing import Annotated, Any

import typer

from viewcast.cli.log_options import VideosOption, with_log_options
from viewcast.cli.options import TracesArgument
from viewcast.cli.output import echo


def import_log(
    source: TracesArgument,
    output: Annotated[
        str, typer.Option("--output", "-o", help="A .parquet, .csv, .tsv, .jsonl or .json file.")
    ],
    dropped: Annotated[
        str | None, typer.Option("--dropped", help="List every dropped row in this table.")
    ] = None,
    videos: VideosOption = None,
    *,
    options: dict[str, Any],
) -> None:
    """Check a log, and convert it to the table that all commands read.

    The table has video, viewer, time, u and v, five times a second. Logs and outputs may be
    addresses such as s3://bucket/key.
    """
    from viewcast.datasets.reading import read_with_findings
    from viewcast.files import check_outputs
    from viewcast.logs.writing import check_table_path, write_table, write_traces
    from viewcast.storage import check_outside

    targets = [path for path in (output, dropped) if path is not None]
    for target in targets:
        check_table_path(target)
    check_outside(targets, source)
    traces, findings = read_with_findings(source, videos=videos, **options)
    check_outputs(targets, (table.place for table in findings.tables))
    for message in findings.messages():
        echo(f"{source}: {message}", err=True)
    write_traces(traces, output)
    if dropped is not None:
        write_table(findings.dropped_rows(), dropped)
    echo(f"Read {findings.rows_read:,} rows: {findings.read_as}.")
    echo(
        f"Wrote {len(traces):,} samples to {output} (videos: {len(traces.videos):,}, viewers: "
        f"{findings.viewers:,}, replays: {findings.replays:,}, pauses: {findings.pauses:,}, "
        f"gaps: {findings.gaps:,})."
    )


def register(app: typer.Typer) -> None:
    example = "Example: viewcast import views.csv --axes openxr --time-unit ms -o views.parquet"
    app.command("import", epilog=example)(with_log_options(import_log))
