"""The public datasets' own layouts: a reader for each, and recognising them.

Each module has the three functions that `DatasetLayout` describes.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice

from viewcast.datasets.layouts import (
    aggregated,
    david,
    nasrabadi,
    netllm,
    rondon,
    wu,
    xu_cvpr,
    xu_pami,
)
from viewcast.errors import ViewcastError, option
from viewcast.logs.conventions import ambiguous
from viewcast.logs.gathering import LogPart
from viewcast.logs.options import LogOptions
from viewcast.storage import Location, read_start

_FILES_TO_CONFIRM = 20
_FIRST_LINE_BYTES = 1000


@dataclass(frozen=True)
class DatasetLayout:
    """One way in which a dataset's files are laid out.

    Attributes:
        name: What the `format` option calls it.
        fits: Whether a file has a name that the layout uses.
        confirms: Whether a file's first line is the layout's.
        read: The parts of such files, given the user's time unit and a list for notes.
        counts_frames: Its times are frame numbers, whose rate the user may give.
        has_free_units: Copies of it differ in their units and axes, which the user may give.
        published_name: How a file's name must start for the layout to be recognised unasked.
    """

    name: str
    fits: Callable[[Location], object]
    confirms: Callable[[str], object]
    read: Callable[[list[Location], str | None, list[str]], Iterator[LogPart]]
    counts_frames: bool = False
    has_free_units: bool = False
    published_name: str = ""

    def options_for_parts(self, source: str, options: LogOptions) -> LogOptions:
        """Refuse the options that cannot apply, and give those with which to gather the parts."""
        convention, unit = options.convention, options.convention.time_unit
        states_units = (convention.angles or convention.axes) and not self.has_free_units
        if options.columns or options.ids or convention.form or states_units:
            raise ambiguous(
                f"{source} is read as {self.name}, whose columns and axes are fixed.",
                f"{option('format', 'log')} to describe them yourself",
            )
        if self.has_free_units:
            return options
        if unit and not (self.counts_frames and unit.endswith("fps")):
            raise ViewcastError(f"{source}: {option('time_unit', unit)} does not suit {self.name}.")
        return replace(options, convention=replace(convention, time_unit="s"))

    def parts(
        self, source: str, files: list[Location], time_unit: str | None, notes: list[str]
    ) -> Iterator[LogPart]:
        """Read those of a source's files that the layout names."""
        if not (own := [file for file in files if self.fits(file.absolute())]):
            raise ViewcastError(
                f"{source} holds no file named as the {self.name} layout names them."
            )
        return self.read(own, time_unit, notes)


_LAYOUTS = (
    DatasetLayout("netllm", netllm.fits, netllm.confirms, netllm.read),
    DatasetLayout("wu", wu.fits, wu.confirms, wu.read),
    DatasetLayout("xu_cvpr", xu_cvpr.fits, xu_cvpr.confirms, xu_cvpr.read, counts_frames=True),
    DatasetLayout(
        "xu_pami",
        xu_pami.fits,
        xu_pami.confirms,
        xu_pami.read,
        counts_frames=True,
        published_name=xu_pami.PUBLISHED_NAME,
    ),
    DatasetLayout("nasrabadi", nasrabadi.fits, nasrabadi.confirms, nasrabadi.read),
    DatasetLayout("rondon", rondon.fits, rondon.confirms, rondon.read),
    DatasetLayout("david", david.fits, david.confirms, david.read),
    DatasetLayout(
        "aggregated", aggregated.fits, aggregated.confirms, aggregated.read, has_free_units=True
    ),
)
FORMATS = {layout.name: layout for layout in _LAYOUTS}


def _first_line(file: Location) -> str:
    lines = read_start(file, _FIRST_LINE_BYTES).decode("utf-8-sig", "replace").splitlines()
    return lines[0].strip() if lines else ""


def recognise(files: list[Location]) -> DatasetLayout | None:
    """The layout that these files are in, by both a name and its content; None for a plain log."""
    files = [file.absolute() for file in files]
    found = []
    for layout in _LAYOUTS:
        named = (f for f in files if layout.fits(f) and f.name.startswith(layout.published_name))
        if any(layout.confirms(_first_line(file)) for file in islice(named, _FILES_TO_CONFIRM)):
            found.append(layout)
    if len(found) > 1:
        names = " and ".join(layout.name for layout in found)
        raise ViewcastError(
            f"These files are in several layouts ({names}). Name one folder, "
            f"or pass {option('format')}."
        )
    return found[0] if found else None
