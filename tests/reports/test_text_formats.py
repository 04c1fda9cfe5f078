"""Tables as LaTeX, against pdfLaTeX itself."""

import shutil
import subprocess

import pytest

from viewcast.reports.scores import TextTable
from viewcast.reports.text_formats import as_latex, latex_text


def test_latex_shows_commands_as_text_and_numbers_with_minus_signs():
    assert latex_text("\\input{x}\n~") == r"\textbackslash{}input\{x\} \textasciitilde{}"
    assert latex_text("vpt-360: -0.1 to +0.2") == "vpt-360: $-$0.1 to +0.2"
    assert latex_text("--set λ") == r"-{}-set $\lambda$"


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_pdflatex_fits_any_names_on_the_page(tmp_path):
    names = [
        "a_b & 50% #1 {x} ~^\\ <>| $",
        "[first]",
        "*starred",
        "\\undefined \\end{table}",
        "é ü ß ł — “quoted”",
        "αβγδεζηθικλμνξπρστυφχψω ΓΔΘΛΞΠΣΦΨΩ",
        "≤ ≥ ≠ ≈ ∞ → 5 µs × 2°",
        "long " * 40,
    ]
    tables = [TextTable(name, ["variant", "OD"], [["a", "-1"], [name, "1 ± 2"]]) for name in names]
    (tmp_path / "results.tex").write_text(as_latex(tables), encoding="utf-8")
    (tmp_path / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs,graphicx}"
        r"\begin{document}\input{results}\end{document}"
    )
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper"]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, errors="replace").stdout
    assert "Output written on paper.pdf" in log
    assert "Overfull" not in log
