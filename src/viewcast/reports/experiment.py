"""Writes an experiment's tables and figures."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import matplotlib as mpl

from viewcast.experiments.summary import ExperimentResults
from viewcast.files import StrPath, atomic_file
from viewcast.logs.writing import write_table
from viewcast.reports.experiment_figures import FIGURE_STYLE, FIGURES
from viewcast.reports.experiment_tables import experiment_tables, reading_note
from viewcast.reports.text_formats import as_latex, as_markdown, markdown_text

FigureFormat = Literal["pdf", "svg", "png"]

_NO_DATE = {"pdf": {"CreationDate": None}, "svg": {"Date": None}, "png": {}}
"""The same results then give the same bytes."""


def write_experiment(
    results: ExperimentResults, folder: StrPath, formats: Sequence[FigureFormat] = ("pdf", "svg")
) -> None:
    """Write what a paper needs of an experiment.

    The tables are `results.csv`, `.md` and `.tex`. Beside them are `runs.csv` (each seed and fold),
    `horizon.csv` (each step ahead), `curves.csv`, and a file for each figure and format.

    Args:
        results: From `run_experiment`, with at least one finished trial.
        folder: Files of these names in it are replaced.
        formats: Of the figures.
    """
    folder, experiment = Path(folder), results.experiment
    frames = {
        "results": results.summary,
        "runs": results.by_run(),
        "horizon": results.by_horizon(),
        "curves": results.curves(),
    }
    for name, frame in frames.items():
        if not frame.is_empty():
            write_table(frame, folder / f"{name}.csv")

    tables, note = experiment_tables(results), reading_note(results)
    heading = f"# {markdown_text(experiment.title)}\n\n{markdown_text(note)}\n\n"
    titled = [table._replace(title=f"{experiment.title}. {table.title}") for table in tables]
    texts = {"results.md": heading + as_markdown(tables), "results.tex": as_latex(titled, note)}
    for name, text in texts.items():
        with atomic_file(folder / name) as staged:
            staged.write_text(text, encoding="utf-8")

    with mpl.rc_context(FIGURE_STYLE):
        for name in experiment.figures if formats else ():
            if (figure := FIGURES[name](results)) is None:
                continue
            for kind in formats:
                with atomic_file(folder / f"{name}.{kind}") as staged:
                    figure.savefig(staged, metadata=_NO_DATE[kind])
