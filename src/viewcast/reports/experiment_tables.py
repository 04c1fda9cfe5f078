"""An experiment's summary as tables of text, for the terminal, Markdown and LaTeX."""

from collections.abc import Callable
from typing import Any, NamedTuple

from viewcast.experiments.definition import Experiment, Measure
from viewcast.experiments.summary import ExperimentResults
from viewcast.reports.scores import TextTable

Line = dict[str, Any]
Cell = Callable[[Line], str]


class _Column(NamedTuple):
    heading: str
    style: str
    scale: float = 1


_COLUMNS: dict[Measure, _Column] = {
    "long_od": _Column("long OD", ".3f"),
    "long_iou": _Column("long IoU %", ".2f"),
    "short_od": _Column("short OD", ".3f"),
    "short_iou": _Column("short IoU %", ".2f"),
    "coverage_area_3s": _Column("coverage area, 3 s", ".3f"),
    "calibration_error": _Column("calibration error", ".3f"),
    "best_of": _Column("best sample's OD", ".3f"),
    "best_of_candidates": _Column("best candidate's OD", ".3f"),
    "one_sample_od": _Column("one sample's OD", ".3f"),
    "energy_score": _Column("energy score", ".3f"),
    "speed_deg_s": _Column("samples' speed, °/s", ".0f"),
    "true_speed_deg_s": _Column("real speed, °/s", ".0f"),
    "val_long_od": _Column("long OD on val", ".3f"),
    "steps": _Column("steps", ",.0f"),
    "kept_step": _Column("step kept", ",.0f"),
    "training_s": _Column("training, s", ",.0f"),
    "parameters": _Column("parameters", ",.0f"),
    "viewer_flops": _Column("MFLOP a viewer", ",.2f", 1e-6),
    "moment_flops": _Column("MFLOP a moment", ",.2f", 1e-6),
    "latency_ms": _Column("latency, ms", ",.2f"),
}
_INTERVAL_COLUMNS = {"viewers": "long_od_difference", "videos": "long_od_difference_videos"}


def experiment_tables(results: ExperimentResults) -> list[TextTable]:
    """One table for each dataset and size of audience. Empty columns are left out."""
    tables = []
    boards = results.summary.group_by("dataset", "audience", maintain_order=True)
    for (dataset, audience), board in boards:
        lines = list(board.iter_rows(named=True))
        cells = _cells(results.experiment, lines)
        columns = {heading: list(map(cell, lines)) for heading, cell in cells.items()}
        kept = {heading: texts for heading, texts in columns.items() if any(texts)}
        title = board_title(dataset, audience)
        if board["windows"].n_unique() == 1:
            title += f": {lines[0]['windows']:,} windows"
        rows = [list(row) for row in zip(*kept.values(), strict=True)]
        tables.append(TextTable(title, list(kept), rows))
    return tables


def board_title(dataset: str, audience: str) -> str:
    """The audience is named unless it is every training viewer."""
    return dataset if audience == "all" else f"{dataset}, audience of {audience}"


def reading_note(results: ExperimentResults) -> str:
    """What a reader must know to understand the tables, after the experiment's own note."""
    experiment = results.experiment
    if "long_od" not in experiment.columns:
        return experiment.note
    sentences = [
        experiment.note,
        "OD is the great-circle error in radians, 2.2 to 5 s ahead (long) or up to 1 s (short).",
        "A difference is this row's long OD minus that of the row it is against, window by window.",
        "Its 95% interval leaves out the luck of the seed.",
    ]
    if experiment.seeds > 1:
        sentences.append("A figure after ± is the standard deviation over seeds.")
    on_val = {t.row.variant for t in results.trials if t.score.facts.get("part") == "val"}
    if on_val:
        sentences.append(
            f"Scored on the val viewers, and not on test: {'; '.join(sorted(on_val))}."
        )
    return " ".join(sentences).strip()


def _cells(experiment: Experiment, lines: list[Line]) -> dict[str, Cell]:
    cells: dict[str, Cell] = {"variant": lambda line: line["variant"]}
    for measure in experiment.columns:
        cells[_COLUMNS[measure].heading] = _with_deviation(measure, _COLUMNS[measure])
    if "long_od" in experiment.columns:
        cells["against"] = lambda line: line["against"] or ""
        cells["difference"] = _with_deviation("long_od_difference", _Column("", "+z.3f"))
        for group in experiment.intervals_over:
            cells[f"95% over {group}"] = _interval(_INTERVAL_COLUMNS[group])
        cells["published OD / IoU"] = _published
    trained = [line for line in lines if experiment.variants[line["variant"]].model]
    if any(line["seeds"] != experiment.seeds for line in trained):
        cells["seeds"] = lambda line: str(line["seeds"])
    if len({line["windows"] for line in lines}) > 1:
        cells["windows"] = lambda line: f"{line['windows']:,}"
    return cells


def _with_deviation(name: str, column: _Column) -> Cell:
    def cell(line: Line) -> str:
        if line[name] is None:
            return ""
        mean, deviation = f"{line[name] * column.scale:{column.style}}", line.get(f"{name}_seed_sd")
        return mean if deviation is None else f"{mean} ± {deviation:{column.style.lstrip('+')}}"

    return cell


def _interval(name: str) -> Cell:
    def cell(line: Line) -> str:
        low, high = line[f"{name}_low"], line[f"{name}_high"]
        return "" if low is None else f"{low:+z.3f} to {high:+z.3f}"

    return cell


def _published(line: Line) -> str:
    if line["published_long_od"] is None:
        return ""
    return f"{line['published_long_od']:.3f} / {line['published_long_iou']:.2f}"
