"""Writes measured tables into this folder's pages, between `<!-- name -->` and `<!-- /name -->`."""

from functools import partial
from pathlib import Path

BENCHMARKS = Path(__file__).resolve().parent


def fill_page(page: str, name: str, tables) -> None:
    """Put a report's titled tables into a page."""
    # Imported late, since a process's peak memory counts that of the benchmark which started it.
    from viewcast.reports.text_formats import as_markdown

    fill_text(page, name, as_markdown(tables))


def fill_table(page: str, name: str, header, rows) -> None:
    """Put one table, whose cells are Markdown, into a page."""
    fill_text(page, name, markdown_table(header, rows))


fill_speed = partial(fill_table, "speed.md")


def markdown_table(header, rows) -> str:
    return "".join(f"| {' | '.join(cells)} |\n" for cells in (header, ["---"] * len(header), *rows))


def duration(seconds: float) -> str:
    """Two or three digits, in a unit that suits them."""
    scale, unit = (1, "s") if seconds >= 0.1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    value = seconds * scale
    return f"{value:.{2 if value < 10 and scale == 1 else 1 if value < 20 else 0}f} {unit}"


def fill_text(page: str, name: str, markdown: str) -> None:
    """`page` is a file of benchmarks/, or any page by its absolute path."""
    print(markdown, flush=True)
    path = BENCHMARKS / page
    before, opening, rest = path.read_text("utf-8").partition(f"<!-- {name} -->\n")
    _, closing, after = rest.partition(f"<!-- /{name} -->")
    if not closing:
        raise SystemExit(f"{path} has no place marked <!-- {name} -->.")
    path.write_text(f"{before}{opening}{markdown}\n{closing}{after}", "utf-8")
