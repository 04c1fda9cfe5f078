from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from viewcast.datasets.registry import Dataset


def _show(name: str, dataset: "Dataset") -> None:
    from viewcast.datasets.registry import VARIANTS, cache_path

    state = "downloaded" if cache_path(name).is_file() else "not downloaded"
    typer.echo(f"{name}: {dataset.size} ({state})")
    typer.echo(f"  cite:   {dataset.citation}")
    typer.echo(f"  terms:  {dataset.terms}")
    typer.echo(f"  source: {dataset.source}")
    if variants := [variant for variant, base in VARIANTS.items() if base == name]:
        typer.echo(f"  another split: {', '.join(variants)}")


def list_datasets() -> None:
    """Show the public datasets, with their sources, terms and citations."""
    from viewcast.datasets.registry import DATASETS, XU_PAMI_ADVICE

    for name, dataset in DATASETS.items():
        _show(name, dataset)
    typer.echo(XU_PAMI_ADVICE)


def get(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A name from `viewcast data list`.")],
    mirror: Annotated[
        str | None,
        typer.Option("--mirror", envvar="VIEWCAST_MIRROR", help="A URL in place of GitHub's."),
    ] = None,
    again: Annotated[bool, typer.Option("--again", help="Replace the cached copy.")] = False,
) -> None:
    """Download, check, convert and cache a dataset. Its name then works wherever a path does."""
    from viewcast.datasets.downloading import find_dataset, get_dataset

    _show(*find_dataset(name))
    typer.echo(f"{name} is ready, in {get_dataset(name, mirror, again)}")


def register(app: typer.Typer) -> None:
    data = typer.Typer(help="List and download public datasets.", no_args_is_help=True)
    data.command("list")(list_datasets)
    data.command("get")(get)
    app.add_typer(data, name="data")
