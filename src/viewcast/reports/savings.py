"""The report of `savings`, for a reader who decides and need not know how an encoder works."""

import base64
import io
from collections.abc import Callable

import numpy as np
from PIL import Image

from viewcast.encoding.example_views import ExampleView, typical_and_worst_views
from viewcast.encoding.quality_maps import MAX_OFFSET
from viewcast.encoding.savings import Savings
from viewcast.encoding.savings_figures import RungSavings, SavingsFigures
from viewcast.files import StrPath
from viewcast.reports import savings_words
from viewcast.reports.page import write_page
from viewcast.reports.plots import Plot, line_styles, new_panel, new_sphere_panel

_ORDINARY, _OURS = "ordinary encode", "encoded for where people look"
_PICTURE_ROWS = 480
_CONTOURS = (0, 6, 12)
_DARKEST_SHADE = 0.8


def write_savings_report(savings: Savings, path: StrPath, note: str = "") -> None:
    """Write one HTML file that needs no other.

    Args:
        savings: What `savings` returned. Two of its segments are encoded again, for pictures.
        path: The file to write.
        note: A caution to put at the top, such as that the viewers are generated.
    """
    figures = savings.figures
    typical, worst = typical_and_worst_views(savings)
    header, rows = savings_words.ratio_table(figures)
    write_page(
        path,
        "savings.html",
        video=figures.video,
        verdict=savings_words.verdict(figures),
        method=savings_words.method(figures),
        notes=[*filter(None, [note]), *savings_words.notes(figures)],
        header=header,
        rows=rows,
        curves=[
            _curves(figures, "All views", "mean", lambda r: (r.ordinary_psnr_db, r.psnr_db)),
            _curves(
                figures,
                "The worst 5% of views",
                "5th percentile of",
                lambda r: (r.ordinary_worst_5_psnr_db, r.worst_5_psnr_db),
            ),
        ],
        quality_map=[_quality_map(savings, typical)],
        examples=[("A typical view", typical), ("The view that loses most", worst)],
        picture_url=_picture_url,
    )


def _curves(
    figures: SavingsFigures,
    title: str,
    summary: str,
    qualities: Callable[[RungSavings], tuple[float, float]],
) -> Plot:
    figure, axes = new_panel("bit rate (Mbit/s)", f"{summary} PSNR (dB)")
    rates = np.array([(rung.ordinary_kbps, rung.kbps) for rung in figures.rungs]) / 1000
    quality = np.array([qualities(rung) for rung in figures.rungs])
    legend = {}
    for column, (name, style) in enumerate(line_styles([_ORDINARY, _OURS]).items()):
        legend[name] = axes.plot(rates[:, column], quality[:, column], marker="o", **style)[0]
    axes.set_xlim(left=0)
    return Plot(figure, title, legend=legend)


def _quality_map(savings: Savings, view: ExampleView) -> Plot:
    figure, axes = new_sphere_panel()
    sphere = (-180, 180, -90, 90)
    offsets = savings.maps[view.segment].astype(float)
    axes.imshow(savings.trial.ladder.video.picture_at(view.time_s, _PICTURE_ROWS), extent=sphere)
    shade = np.zeros((*offsets.shape, 4))
    shade[..., 3] = _DARKEST_SHADE * np.clip(offsets / MAX_OFFSET, 0, 1)
    axes.imshow(shade, extent=sphere, interpolation="bilinear")
    # Offsets are whole numbers, so a contour between two of them is a clean line.
    levels = [level + 0.5 for level in _CONTOURS]
    axes.contour(offsets, levels, colors="#ffd84d", linewidths=0.6, extent=sphere, origin="upper")
    caption = (
        "The darker a part is drawn, the fewer bits it gets. Inside the first yellow line, the "
        "picture is at least as sharp as the ordinary encode's at the same setting, and each "
        "further line halves the precision."
    )
    return Plot(figure, f"At {view.time_s:.0f} s.", caption, wide=True)


def _picture_url(rgb: np.ndarray) -> str:
    """PNG, since a second lossy coding would hide what the reader is to compare."""
    file = io.BytesIO()
    Image.fromarray(rgb).save(file, "png", compress_level=3)
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()
