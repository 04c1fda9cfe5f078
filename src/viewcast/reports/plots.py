"""Plots for the reports. Matplotlib lays them out, and the browser draws all their text."""

import io
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import cycle, islice
from typing import Any, NamedTuple

import matplotlib as mpl
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

# At this width, 10 pt labels are still 11 px high on a phone's screen of 390 px.
_PANEL_WIDTH_IN = 4.4
# Pictures inside a plot keep about 900 pixels across, enough for the page's full width.
_PICTURE_DPI = 240
_SVG_STYLE = mpl.RcParams({"svg.fonttype": "none", "svg.hashsalt": "viewcast"})
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))

# Okabe and Ito's colours, which readers with colour blindness can tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_LINE_STYLES = ("-", "--", "-.", ":")
_SVG_DASHES = {"--": "6 3", "-.": "7 2 2 2", ":": "2 2"}


class LegendEntry(NamedTuple):
    label: str
    colour: str
    has_line: bool
    dashes: str
    has_marker: bool


@dataclass(frozen=True)
class Plot:
    """One panel of a report.

    Users' text, such as an id or a run's name, belongs in the title, caption or legend. Those are
    HTML, so they wrap, and any script shows in the reader's own fonts.
    """

    figure: Figure
    title: str
    caption: str = ""
    legend: Mapping[str, Line2D] = field(default_factory=dict)
    """Each label's line, as `Axes.plot` returned it."""
    wide: bool = False
    """Whether it takes the page's whole width, as a picture should, or half of it."""

    def svg(self) -> Markup:
        """The figure as an element to put into a page. Matplotlib escapes the text in it."""
        file = io.StringIO()
        with mpl.rc_context(_SVG_STYLE):
            self.figure.savefig(file, format="svg", dpi=_PICTURE_DPI, metadata=_NO_METADATA)
        document = file.getvalue()
        return Markup(document[document.index("<svg") :])

    def legend_entries(self) -> list[LegendEntry]:
        """What the page needs to draw the legend as HTML."""
        return [
            LegendEntry(
                label,
                colour=to_hex(line.get_color()),
                has_line=line.get_linestyle() != "None",
                dashes=_SVG_DASHES.get(str(line.get_linestyle()), "none"),
                has_marker=line.get_marker() != "None",
            )
            for label, line in self.legend.items()
        ]


def new_panel(x_label: str, y_label: str, height_in: float = 3.0) -> tuple[Figure, Axes]:
    """A figure with one pair of axes. Give each label its unit."""
    figure = Figure(figsize=(_PANEL_WIDTH_IN, height_in), layout="constrained")
    axes = figure.subplots()
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def new_sphere_panel() -> tuple[Figure, Axes]:
    """A panel for the whole equirectangular frame, in degrees of yaw and pitch."""
    figure, axes = new_panel("yaw (°)", "pitch (°)", height_in=2.4)
    axes.set(xlim=(-180, 180), xticks=range(-180, 181, 90))
    axes.set(ylim=(-90, 90), yticks=range(-90, 91, 45))
    return figure, axes


def line_styles(names: list[str]) -> dict[str, dict[str, Any]]:
    """Keywords for `Axes.plot` that keep each name's line apart, in colour and in grey print."""
    styles = islice(zip(cycle(_COLOURS), cycle(_LINE_STYLES)), len(names))
    return {
        name: {"color": colour, "linestyle": line_style}
        for name, (colour, line_style) in zip(names, styles, strict=True)
    }
