from pathlib import Path
from typing import Annotated, Any

import typer

from viewcast.cli.log_options import with_log_options
from viewcast.cli.options import TracesArgument


def import_log(
    source: TracesArgument,
    output: Annotated[
        Path, typer.Option("--output", "-o", help="A .parquet, .csv, .tsv, .jsonl or .json file.")
    ],
    dropped: Annotated[
        Path | None, typer.Option("--dropped", help="List every dropped row in this table.")
    ] = None,
    *,
    options: dict[str, Any],
) -> None:
    """Convert a log or a dataset to a table of video, viewer, time, u, v at 5 Hz."""
    from viewcast.datasets.reading import read_with_findings
    from viewcast.files import check_outputs, check_outside
    from viewcast.logs.writing import check_table_path, write_table, write_traces

    targets = [path for path in (output, dropped) if path is not None]
    for target in targets:
        check_table_path(target)
    check_outside(targets, source)
    traces, findings = read_with_findings(source, **options)
    check_outputs(targets, (table.place for table in findings.tables))
    for message in findings.messages():
        typer.echo(f"{source}: {message}", err=True)
    write_traces(traces, output)
    if dropped is not None:
        write_table(findings.dropped_rows(), dropped)
    typer.echo(f"Read {findings.rows_read:,} rows: {findings.read_as}.")
    typer.echo(
        f"Wrote {len(traces):,} samples to {output} (videos: {len(traces.videos):,}, viewers: "
        f"{len(traces.viewers):,}, replays: {findings.replays:,}, pauses: {findings.pauses:,}, "
        f"gaps: {findings.gaps:,})."
    )


def register(app: typer.Typer) -> None:
    app.command("import")(with_log_options(import_log))
