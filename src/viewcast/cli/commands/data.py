import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from viewcast.cli.output import echo

if TYPE_CHECKING:
    from viewcast.datasets.downloading import Progress
    from viewcast.datasets.registry import PublicDataset


def _show(name: str, dataset: "PublicDataset") -> None:
    from viewcast.datasets.registry import VARIANTS, cache_path

    state = "downloaded" if cache_path(name).is_file() else "not downloaded"
    echo(f"{name}: {dataset.size} ({state})")
    echo(f"  cite:   {dataset.citation}")
    echo(f"  terms:  {dataset.terms}")
    echo(f"  source: {dataset.source}")
    if dataset.videos:
        echo(f"  videos: all {len(dataset.videos)}, with --videos; no licence for them was seen")
    if variants := [variant for variant, base in VARIANTS.items() if base == name]:
        echo(f"  another split: {', '.join(variants)}")


@contextmanager
def _progress_bars() -> Iterator["Progress"]:
    """A bar for each stage. Away from a terminal, only their last states are printed."""
    from rich import progress as rich

    columns = (rich.BarColumn(), rich.DownloadColumn(), rich.TransferSpeedColumn())
    bars = rich.Progress(rich.TextColumn("{task.description}"), *columns)
    stages: dict[str, rich.TaskID] = {}

    def show(stage: str, done: int, total: int | None) -> None:
        if stage not in stages:
            bars.start()
            stages[stage] = bars.add_task(stage, total=total)
        bars.update(stages[stage], completed=done, total=total)

    try:
        yield show
    finally:
        if stages:
            bars.stop()


def list_datasets() -> None:
    """Show the public datasets, with their sources, terms and citations."""
    from viewcast.datasets.registry import DATASETS, XU_PAMI_ADVICE

    for name, dataset in DATASETS.items():
        _show(name, dataset)
    echo(XU_PAMI_ADVICE)


def get(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A name from `viewcast data list`.")],
    mirror: Annotated[
        str | None,
        typer.Option("--mirror", envvar="VIEWCAST_MIRROR", help="A URL in place of GitHub's."),
    ] = None,
    again: Annotated[bool, typer.Option("--again", help="Replace the cached copy.")] = False,
    videos: Annotated[
        bool, typer.Option("--videos", help="Also keep the videos, where the copy has them.")
    ] = False,
) -> None:
    """Download a dataset, so that its name works wherever a path does."""
    from rich.filesize import decimal

    from viewcast.datasets.downloading import find_dataset, get_dataset
    from viewcast.datasets.registry import videos_path

    own_name, dataset = find_dataset(name)
    _show(own_name, dataset)
    with _progress_bars() as progress:
        table = get_dataset(name, mirror, again, videos, progress)
    echo(f"{name} is ready, in {table} ({decimal(table.stat().st_size)})")
    if videos:
        folder = videos_path(own_name)
        size = decimal(sum(file.stat().st_size for file in folder.glob("*.mp4")))
        echo(f"Its {len(dataset.videos)} videos are in {folder} ({size}). To train on them:")
        echo(f"  viewcast analyze {shlex.quote(str(folder))} -o content")
        echo(f"  viewcast train diffvp {name} --content content -o run")


def register(app: typer.Typer) -> None:
    example = "Example: viewcast data get david --videos"
    data = typer.Typer(
        help="List and download public datasets.", epilog=example, no_args_is_help=True
    )
    data.command("list", epilog="Example: viewcast data list")(list_datasets)
    data.command("get", epilog=example)(get)
    app.add_typer(data, name="data")
