"""A leaderboard's results table as tables of text and as a plot."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import matplotlib as mpl
import polars as pl

from viewcast.files import atomic_file
from viewcast.reports.page import PLOT_STYLE, new_figure
from viewcast.reports.scores import TextTable

Row = dict[str, Any]

_HEAD_ONLY, _READS_MORE = "#8a8f98", "#1f6fb2"


def _number(name: str, style: str, scale: float = 1) -> Callable[[Row], str]:
    return lambda row: "" if row[name] is None else f"{row[name] * scale:{style}}"


def _gap(name: str) -> Callable[[Row], str]:
    def text(row: Row) -> str:
        mean, low, high = (_number(name + end, "+z.3f")(row) for end in ("", "_low", "_high"))
        return f"{mean} ({low} to {high})" if low else mean

    return text


def _long_od(row: Row) -> str:
    spread = _number("long_od_seed_sd", ".3f")(row)
    return f"{row['long_od']:.3f}" + (spread and f" ± {spread}")


def _published(row: Row) -> str:
    od = _number("published_long_od", ".3f")(row)
    return od and f"{od} / {row['published_long_iou']:.2f}"


def _trained_on(row: Row) -> str:
    return (row["trained_on"] or "") if row["budget_cpu_s"] is None else "the scored dataset"


def _training(row: Row) -> str:
    if row["budget_cpu_s"] is not None:
        return f"{row['budget_cpu_s']:g} CPU s"
    return "" if row["training_wall_s"] is None else f"{row['training_wall_s']:.0f} s"


_SCORES: dict[str, Callable[[Row], str]] = {
    "long OD": _long_od,
    "long IoU %": _number("long_iou", ".2f"),
    "short OD": _number("short_od", ".3f"),
    "OD minus last-pose's": _gap("less_last_pose"),
    "OD minus crowd's": _gap("less_crowd"),
    "coverage area, 3 s": _number("coverage_area_3s", ".3f"),
    "steps": _number("steps", ",.0f"),
    "published OD / IoU": _published,
}
_COSTS: dict[str, Callable[[Row], str]] = {
    "inputs": lambda row: row["inputs"],
    "trained on": _trained_on,
    "preset": lambda row: row["preset"] or "",
    "training": _training,
    "parameters": _number("parameters", ","),
    "MFLOP a viewer": _number("viewer_flops", ",.2f", 1e-6),
    "MFLOP a moment": lambda row: (
        f"{row['moment_flops'] / 1e6:,.2f}" if row["moment_flops"] else ""
    ),
    "latency ms": _number("latency_ms", ".2f"),
}


def _table(title: str, rows: pl.DataFrame, columns: dict[str, Callable[[Row], str]]) -> TextTable:
    """Columns that would be empty are left out."""
    cells = {
        name: [text(row) for row in rows.iter_rows(named=True)] for name, text in columns.items()
    }
    kept = {name: texts for name, texts in cells.items() if any(texts)}
    lines = zip(rows["model"], *kept.values(), strict=True)
    return TextTable(title, ["model", *kept], [list(line) for line in lines])


def _looked_up(long_od: dict[str, float]) -> Callable[[Row], str]:
    return lambda row: f"{long_od[row['model']]:.3f}"


def _by_audience(title: str, rows: pl.DataFrame) -> TextTable:
    sizes = {
        f"long OD, audience of {size}": dict(part.select("model", "long_od").iter_rows())
        for (size,), part in rows.filter(pl.col("audience") != "all").group_by(
            "audience", maintain_order=True
        )
    }
    columns = {name: _looked_up(long_od) for name, long_od in sizes.items()}
    return _table(title, rows.filter(audience="all").sort("long_od"), columns | _SCORES)


def leaderboard_tables(results: pl.DataFrame) -> list[TextTable]:
    """Each dataset's scores, the best of five paths, and what the models cost."""
    tables = [
        _by_audience(f"{name}: {rows['windows'][0]:,} test windows", rows)
        for (name,), rows in results.group_by("dataset", maintain_order=True)
    ]
    drawn = results.select("dataset", "model", best="best_of_5")
    if "best_of_5_candidates" in results.columns:
        own = results.select(
            "dataset", pl.col("model") + ", candidates", best="best_of_5_candidates"
        )
        drawn = pl.concat([own, drawn], how="vertical_relaxed")
    if len(drawn := drawn.drop_nulls("best")):
        wide = drawn.pivot("dataset", index="model", values="best")
        columns = {name: _number(name, ".3f") for name in wide.columns[1:]}
        tables.append(_table("Long OD of the best of five paths", wide, columns))
    models = results.unique("model", keep="first", maintain_order=True)
    return [*tables, _table("Inputs and costs", models, _COSTS)]


def plot_leaderboard(results: pl.DataFrame, path: Path) -> None:
    """Each model's long OD minus `last-pose`'s, with its paired interval, by dataset."""
    boards = results.filter(audience="all").partition_by("dataset")
    across = min(len(boards), 3)
    down = -(-len(boards) // across)
    with mpl.rc_context(PLOT_STYLE):
        figure = new_figure(1.5 + 4.2 * across, down * (1.2 + 0.26 * max(map(len, boards))))
        for number, board in enumerate(boards, start=1):
            axes, rows = (
                figure.add_subplot(down, across, number),
                board.sort("long_od", descending=True),
            )
            for at, row in enumerate(rows.iter_rows(named=True)):
                colour = _HEAD_ONLY if row["inputs"] == "head" else _READS_MORE
                axes.plot(
                    [row["less_last_pose_low"], row["less_last_pose_high"]], [at, at], c=colour
                )
                axes.plot(row["less_last_pose"] or 0, at, "o", c=colour)
            axes.axvline(0, c="black", linewidth=0.6)
            axes.set_yticks(range(len(rows)), rows["model"].to_list())
            axes.set_ylim(-0.6, len(rows) - 0.4)
            axes.set_title(board["dataset"][0])
        figure.supxlabel(
            "Long OD minus last-pose's (rad; lower is better).\n"
            "95% paired intervals. Grey: head poses alone.",
            fontsize="medium",
        )
        with atomic_file(path) as staged:
            figure.savefig(staged)
