import json
from typing import Annotated

import typer

from viewcast.cli.options import ContentOption, JsonOption, ModelsOption


def bench(
    models: ModelsOption = None,
    batch: Annotated[int, typer.Option(min=2, max=10_000, help="Viewers in a batch.")] = 256,
    seconds: Annotated[float, typer.Option(min=0.01, max=60, help="Time for each job.")] = 0.5,
    content: ContentOption = None,
    as_json: JsonOption = False,
) -> None:
    """Time forecasts on this machine, with generated viewers.

    The default model is crowd.
    """
    from viewcast.cli.output import echo, print_table
    from viewcast.forecasting.loading import load
    from viewcast.forecasting.timing import Workload, median_seconds
    from viewcast.media.content import ContentLibrary

    kinds = {
        "single_us": (1, False),
        "single_with_tiles_us": (1, True),
        "batched_us": (batch, False),
        "batched_with_tiles_us": (batch, True),
    }
    library = ContentLibrary(content) if content else None
    maps = library.get(next(iter(library.videos), "any")) if library else None
    results = {}
    for model in models or ["crowd"]:
        workload = Workload(load(model), content=maps)
        timed = median_seconds({name: workload.job(*kind) for name, kind in kinds.items()}, seconds)
        results[model] = {name: 1e6 * timed[name] / kind[0] for name, kind in kinds.items()}
    if as_json:
        echo(json.dumps(results, indent=2))
    else:
        print_table(
            "Microseconds a viewer, for observe and forecast (median)",
            ["model", "alone", "with 9 × 16 tiles", f"in a batch of {batch}", "with tiles"],
            [[model, *(f"{us:.0f}" for us in row.values())] for model, row in results.items()],
        )


def register(app: typer.Typer) -> None:
    app.command(epilog="Example: viewcast bench --model crowd --batch 128")(bench)
