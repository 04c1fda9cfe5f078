"""Self-contained HTML pages, with escaped text and inline plots."""

from typing import Any

import matplotlib as mpl
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from viewcast.files import StrPath, atomic_file

# Ids reach the titles of picture files, where two dollar signs would otherwise be read as TeX.
PLOT_STYLE = mpl.RcParams(
    {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}
)


def new_figure(width_in: float, height_in: float) -> Figure:
    """A figure to save as a picture file. Draw on it inside `mpl.rc_context(PLOT_STYLE)`."""
    return Figure(figsize=(width_in, height_in), dpi=110, layout="constrained")


def write_page(path: StrPath, template: str, **values: Any) -> None:
    """Fill a file of `templates`, which extends `base.html` and uses the macros of `parts.html`."""
    environment = Environment(
        loader=PackageLoader("viewcast.reports"), autoescape=True, undefined=StrictUndefined
    )
    page = environment.get_template(template).render(values)
    with atomic_file(path) as staged:
        staged.write_text(page, encoding="utf-8")
