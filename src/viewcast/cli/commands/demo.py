from pathlib import Path
from typing import Annotated

import typer

from viewcast.cli.commands.evaluate import print_evaluation
from viewcast.cli.options import SeedOption

_NOTE = (
    "These viewers are generated, not real people: they follow moving objects after a delay. "
    "The figures show how viewcast works, not how accurate it is."
)


def demo(
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The folder for report.html.")
    ] = Path("viewcast-demo"),
    seed: SeedOption = 0,
) -> None:
    """Forecast for generated viewers, and write a report."""
    from viewcast.evaluation.scoring import evaluate
    from viewcast.evaluation.splits import Dataset, Split
    from viewcast.logs.writing import write_traces
    from viewcast.reports.evaluation import write_report
    from viewcast.synthetic.viewers import generate_traces

    traces = generate_traces(videos=3, viewers=30, seconds=60, seed=seed)
    dataset = Dataset(traces, Split.by_viewer(traces.viewers))
    evaluation = evaluate(dataset, ["crowd", "audience", "last-pose", "linear"], seed=seed)
    report, sample = output / "report.html", output / "generated-viewers.csv"
    write_report(evaluation, report, _NOTE)
    write_traces(traces, sample)
    typer.echo(_NOTE + "\n")
    print_evaluation(evaluation)
    typer.echo(f"Open {report} in a browser. To try other commands, use {sample}")


def register(app: typer.Typer) -> None:
    app.command()(demo)
