from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from viewcast.cli.options import (
    ContentOption,
    Direction,
    DirectionOption,
    MinutesOption,
    SeedOption,
    SplitsOption,
    StepsOption,
    TablesArgument,
)
from viewcast.cli.output import echo
from viewcast.errors import require_extra
from viewcast.files import check_outside


class SamplingMethod(StrEnum):
    DDIM = "ddim"
    DDPM = "ddpm"
    DISTILLED = "distilled"


RunArgument = Annotated[
    str, typer.Argument(metavar="RUN", help="A diffvp run's folder, or diffvp for the bundled one.")
]
OutputOption = Annotated[Path, typer.Option("--output", "-o", help="The new run's folder.")]
SamplesOption = Annotated[int | None, typer.Option(help="Paths a forecast. Default: the run's.")]


def distill(
    run: RunArgument,
    sources: TablesArgument,
    output: OutputOption,
    split: SplitsOption = None,
    sample_steps: Annotated[int, typer.Option(min=1, max=4, help="The student's steps.")] = 1,
    samples: SamplesOption = None,
    minutes: MinutesOption = None,
    steps: StepsOption = None,
    content: ContentOption = None,
    direction: DirectionOption = Direction.HEAD,
    seed: SeedOption = 0,
) -> None:
    """Teach a diffvp run to sample in a few steps.

    Repeat the command to resume it.
    """
    require_extra("train", "Distilling")
    from viewcast.evaluation.dataset import Dataset
    from viewcast.training import distillation

    check_outside([output], *sources)
    distillation.distill(
        run,
        Dataset.open_many(sources, split or (), content, direction.value),
        output,
        sample_steps=sample_steps,
        samples=samples,
        steps=steps,
        minutes=minutes,
        seed=seed,
    )
    echo(f"The run is in {output}. Use it with --model {output}")


def sampler(
    run: RunArgument,
    sources: TablesArgument,
    output: OutputOption,
    split: SplitsOption = None,
    method: Annotated[SamplingMethod, typer.Option(help="How to sample.")] = SamplingMethod.DDIM,
    sample_steps: Annotated[
        int | None, typer.Option(help="Default: 50 for DDIM and 500 for DDPM.")
    ] = None,
    samples: SamplesOption = None,
    content: ContentOption = None,
    direction: DirectionOption = Direction.HEAD,
) -> None:
    """Copy a diffvp run with another sampler.

    The traces only calibrate its tile probabilities.
    """
    require_extra("train", "Changing the sampler")
    from viewcast.evaluation.dataset import Dataset
    from viewcast.training.distillation import save_with_sampler

    check_outside([output], *sources)
    datasets = Dataset.open_many(sources, split or (), content, direction.value)
    save_with_sampler(run, datasets, output, method.value, sample_steps, samples)
    echo(f"The run is in {output}. Use it with --model {output}")


def register(app: typer.Typer) -> None:
    app.command(epilog="Example: viewcast distill my-run views.csv -o fast")(distill)
    app.command(epilog="Example: viewcast sampler diffvp david --method ddim -o slow")(sampler)
