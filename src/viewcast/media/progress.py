"""A progress bar for long work on video."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress


@contextmanager
def progress_bar(label: str, shown: bool = True) -> Iterator[Callable[[float], None]]:
    """Yield a function that takes the share done, from 0 to 1. Only a terminal shows the bar."""
    console = Console(stderr=True)
    with Progress(
        console=console, transient=True, disable=not (shown and console.is_terminal)
    ) as bar:
        task = bar.add_task(label, total=1)
        yield lambda share: bar.update(task, completed=share)
