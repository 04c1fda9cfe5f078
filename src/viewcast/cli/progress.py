"""Showing how far a long job has come, in a terminal or in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from viewcast.cli.output import echo

_LOG_EVERY_S = 10


@contextmanager
def progress_shown(label: str) -> Iterator[Callable[[float], None]]:
    """Yield a function that takes the share done. Without a terminal, it prints a line at times."""
    from rich.console import Console
    from rich.progress import Progress

    console, logged_at = Console(stderr=True), time.monotonic()
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(label, total=1)

        def show(share: float) -> None:
            nonlocal logged_at
            bar.update(task, completed=share)
            if not console.is_terminal and time.monotonic() - logged_at > _LOG_EVERY_S:
                logged_at = time.monotonic()
                echo(f"{label}: {share:.0%}", err=True)

        yield show
