import math
from pathlib import Path
from typing import Annotated

import typer

from viewcast.cli.commands.encode import print_encode
from viewcast.cli.commands.savings import print_savings
from viewcast.cli.options import SeedOption
from viewcast.cli.output import echo
from viewcast.cli.progress import progress_shown

_NOTE = (
    "This 360° scene and its viewers are generated, not real people: they follow moving objects "
    "after a delay. The figures show how viewcast works, not what it achieves on real video."
)
_VIDEOS, _VIEWERS, _SECONDS = 3, 30, 60
_VIDEO_ID = "scene-000"
_ROWS, _FRAME_RATE = 256, 10
_MEASURED_SEGMENTS = 3


def demo(
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to write.")] = Path(
        "viewcast-demo"
    ),
    seed: SeedOption = 0,
) -> None:
    """Try it all on a generated scene: logs, forecast, encode, saving."""
    from viewcast.encoding.encoder import encode
    from viewcast.encoding.savings import savings
    from viewcast.evaluation.dataset import Dataset
    from viewcast.evaluation.scoring import evaluate
    from viewcast.evaluation.splits import Split
    from viewcast.logs.writing import write_traces
    from viewcast.reports.evaluation import write_report
    from viewcast.reports.savings import write_savings_report
    from viewcast.synthetic.scene import generate_scenes
    from viewcast.synthetic.viewers import generate_traces
    from viewcast.synthetic.writing import write_scene

    log, video, stream = (
        output / n for n in ("generated-viewers.csv", f"{_VIDEO_ID}.mp4", "stream")
    )
    forecast_report, savings_report = output / "report.html", output / "savings.html"
    echo(_NOTE)

    traces = generate_traces(_VIDEOS, _VIEWERS, _SECONDS, seed)
    write_traces(traces, log)
    echo(f"\n1. Logs: where {_VIEWERS} viewers looked in {_VIDEOS} scenes is in {log}")

    echo("\n2. Forecast: where will a new viewer look in the next five seconds?")
    dataset = Dataset(traces, Split.by_viewer(traces.viewers))
    evaluation = evaluate(dataset, ["crowd", "audience", "last-pose", "linear"], seed=seed)
    write_report(evaluation, forecast_report, _NOTE)
    scores = evaluation.summary()
    ours, still = (math.degrees(scores[name]["long_od"]) for name in ("crowd", "last-pose"))
    echo(f"From 2 to 5 s ahead, the model `crowd` misses by {ours:.0f}° on average.")
    echo(f"Assuming that the viewer keeps still misses by {still:.0f}°.")

    echo(f"\n3. Encode: {video}, with more bits where its viewers looked.")
    scene = generate_scenes(1, _SECONDS, seed)[_VIDEO_ID]
    write_scene(scene, video, _ROWS, _FRAME_RATE, textured=True)
    with progress_shown("Encoding") as show:
        encoded = encode(
            video, stream, dataset.audience(_VIDEO_ID), keep_ordinary=True, on_progress=show
        )
    print_encode(encoded, str(stream))

    echo("\n4. Saving: how many bits does that need, for the quality of an ordinary encode?")
    with progress_shown("Measuring") as show:
        saved = savings(video, dataset, max_segments=_MEASURED_SEGMENTS, on_progress=show)
    write_savings_report(saved, savings_report, _NOTE)
    print_savings(saved.figures)
    echo(f"\nOpen {savings_report} and {forecast_report} in a browser.")


def register(app: typer.Typer) -> None:
    app.command(epilog="Example: viewcast demo -o viewcast-demo")(demo)
