"""What commands print. Users' text is never read as markup, nor obeyed by the terminal."""

import logging
import re
from collections.abc import Sequence

import typer

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
"""Control characters but for tab and newline, changes of writing direction, and the stand-ins for
a file name's undecodable bytes."""
_PIPE_WIDTH = 200


def printable(text: object) -> str:
    r"""The text with what a terminal would obey spelled out, such as `\x1b` for an escape."""
    return _CONTROLS.sub(lambda found: ascii(found[0]).strip("'"), str(text))


def echo(text: object = "", err: bool = False, nl: bool = True) -> None:
    """`typer.echo` for any text that may hold an id, a path or a file's contents."""
    typer.echo(printable(text), err=err, nl=nl)


class PrintableFormatter(logging.Formatter):
    """For the library's warnings, which name ids and paths too."""

    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


def print_table(title: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Print a table whose first column is names, and whose others are figures."""
    # Imported here, since Rich would add to the start of every command.
    from rich import box
    from rich.console import Console
    from rich.table import Table

    title = printable(title)
    table = Table(box=box.SIMPLE_HEAD, title=title, title_justify="left", min_width=len(title))
    for number, name in enumerate(header):
        table.add_column(printable(name), justify="right" if number else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(printable, row))
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = _PIPE_WIDTH
    console.print(table)
