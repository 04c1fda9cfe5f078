"""The public datasets' own layouts: a reader for each, and recognising them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from viewcast.datasets.layouts import david, nasrabadi, netllm, rondon, wu, xu_cvpr, xu_pami
from viewcast.errors import ViewcastError
from viewcast.logs.gathering import Part


@dataclass(frozen=True)
class Format:
    """`fits` judges a file by its name, and `confirms` by its first line."""

    name: str
    fits: Callable[[Path], object]
    confirms: Callable[[str], object]
    read: Callable[[list[Path], str | None, list[str]], Iterator[Part]]

    def parts(
        self, source: str, files: list[Path], time_unit: str | None, notes: list[str]
    ) -> Iterator[Part]:
        if time_unit and not (self.name.startswith("xu_") and time_unit.endswith("fps")):
            raise ViewcastError(f"{source}: --time-unit {time_unit} does not suit {self.name}.")
        if not (own := [file for file in files if self.fits(file.absolute())]):
            raise ViewcastError(
                f"{source} holds no file named as the {self.name} layout names them."
            )
        return self.read(own, time_unit, notes)


FORMATS = {
    (name := module.__name__.rpartition(".")[2]): Format(
        name, module.fits, module.confirms, module.read
    )
    for module in (netllm, wu, xu_cvpr, xu_pami, nasrabadi, rondon, david)
}


def _first_line(path: Path) -> str:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.readline(1000).strip()


def recognise(files: list[Path]) -> Format | None:
    """The layout that these files are in, by both a name and its content; None for a plain log."""
    found = []
    for layout in FORMATS.values():
        named = [file for file in files if layout.fits(file.absolute())]
        if any(layout.confirms(_first_line(file)) for file in named[:20]):
            found.append(layout)
    if len(found) > 1:
        names = " and ".join(layout.name for layout in found)
        raise ViewcastError(
            f"These files are in several layouts ({names}). Name one folder, or pass --format."
        )
    return found[0] if found else None
