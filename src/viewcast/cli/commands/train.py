from pathlib import Path
from typing import Annotated

import typer

from viewcast.cli.options import (
    ContentOption,
    Direction,
    DirectionOption,
    EpochsOption,
    MinutesOption,
    SeedOption,
    SettingsOption,
    SplitsOption,
    StepsOption,
    TablesArgument,
    parse_settings,
)
from viewcast.cli.output import echo


def train(
    model: Annotated[
        str,
        typer.Argument(
            metavar="MODEL",
            help="A name, a run's folder or file.py:Class. Existing weights are fine-tuned.",
        ),
    ],
    sources: TablesArgument,
    output: Annotated[Path, typer.Option("--output", "-o", help="The run's folder.")],
    split: SplitsOption = None,
    preset: Annotated[
        str | None, typer.Option(help="Start this preset from random weights.")
    ] = None,
    minutes: MinutesOption = None,
    steps: StepsOption = None,
    epochs: EpochsOption = None,
    init: Annotated[str | None, typer.Option(help="Start from this run's weights.")] = None,
    teacher: Annotated[
        list[str] | None, typer.Option(help="For crowd: a run to learn from. Repeatable.")
    ] = None,
    content: ContentOption = None,
    maps: Annotated[
        str | None, typer.Option(help="Without --content: 'audience' (default) or 'none'.")
    ] = None,
    settings: SettingsOption = None,
    direction: DirectionOption = Direction.HEAD,
    seed: SeedOption = 0,
) -> None:
    """Train or fine-tune a model. Repeat the command to resume it."""
    from viewcast.files import check_outside
    from viewcast.training import api

    check_outside([output], *sources)
    api.train(
        model,
        sources,
        output,
        splits=split or (),
        content=content,
        maps=maps,
        direction=direction.value,
        preset=preset,
        init=init,
        teachers=teacher or (),
        settings=parse_settings(settings),
        steps=steps,
        epochs=epochs,
        minutes=minutes,
        seed=seed,
    )
    echo(f"The run is in {output}. Use it with --model {output}")


def register(app: typer.Typer) -> None:
    app.command(epilog="Example: viewcast train crowd views.csv --minutes 5 -o my-run")(train)
