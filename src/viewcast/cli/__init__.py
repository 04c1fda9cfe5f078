"""The `viewcast` command. Each module in `commands` adds its own through `register(app)`."""

import logging
import pkgutil
import signal
import sys
import threading
from importlib import import_module
from typing import Annotated

import typer

from viewcast.cli import commands
from viewcast.cli.listing import CommandsByJob
from viewcast.cli.output import PrintableFormatter, echo
from viewcast.cli.wording import as_flag
from viewcast.errors import ViewcastError, worded_by


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        echo(version("viewcast"))
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Stream 360° video in fewer bits, by forecasting where viewers will look.

    Start with `viewcast demo`. For a command's options and an example, add --help to it.
    """


def build_app() -> typer.Typer:
    app = typer.Typer(
        callback=_root,
        cls=CommandsByJob,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"max_content_width": 120},
    )
    for module in pkgutil.iter_modules(commands.__path__):
        import_module(f"{commands.__name__}.{module.name}").register(app)
    return app


def main(arguments: list[str] | None = None) -> None:
    if threading.current_thread() is threading.main_thread():
        # A job that is told to stop then tidies up, as it does after Ctrl-C.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    if logging.lastResort:
        logging.lastResort.setFormatter(PrintableFormatter())
    try:
        with worded_by(as_flag):
            build_app()(arguments, prog_name="viewcast")
    except (ViewcastError, OSError) as error:
        echo(f"viewcast: {error}", err=True)
        sys.exit(1)
