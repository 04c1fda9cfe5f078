"""Tables of text as Markdown and as LaTeX. Users' text is escaped, and never read as markup."""

import re
from collections.abc import Iterable, Sequence

from viewcast.reports.scores import TextTable

# pdfLaTeX stops at a Greek letter or a sign of mathematics, which variants' names often hold.
_MATHEMATICS = {
    "αβγδεζηθικλμ": "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu",
    "νξπρστυφχψω": "nu xi pi rho sigma tau upsilon varphi chi psi omega",
    "ΓΔΘΛΞΠΣΦΨΩ": "Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega",
    "±×≤≥≠≈∞": "pm times leq geq neq approx infty",
}
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {
        character: f"$\\{command}$"
        for characters, commands in _MATHEMATICS.items()
        for character, command in zip(characters, commands.split(), strict=True)
    }
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        # After a line break, these would be read as its arguments.
        "[": "{[}",
        "*": "{*}",
        "−": "$-$",
        "°": r"$^\circ$",
    }
)


def _one_line(text: str) -> str:
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())


def markdown_text(text: str) -> str:
    """One line that Markdown shows as it is."""
    return re.sub(r"[\\|*`\[\]<>&]|\b_|_\b", r"\\\g<0>", _one_line(text))


def latex_text(text: str) -> str:
    """One line that LaTeX shows as it is, with true minus signs."""
    escaped = re.sub(r"(?<![\w-])-(?=\d)", "−", _one_line(text)).translate(_LATEX)
    return re.sub(r"-(?=-)", "-{}", escaped)  # Two hyphens would be joined into a dash.


def as_markdown(tables: Iterable[TextTable]) -> str:
    """Each table under its title."""

    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(map(markdown_text, cells)) + " |\n"

    return "\n".join(
        f"### {markdown_text(table.title)}\n\n"
        + "".join(map(line, [table.header, ["---"] * len(table.header), *table.rows]))
        for table in tables
    )


def as_latex(tables: Iterable[TextTable], note: str = "") -> str:
    """Floats for `\\input`, each with its title and `note` as the caption, shrunk to the page."""

    def line(cells: Sequence[str]) -> str:
        return "    " + " & ".join(map(latex_text, cells)) + r" \\"

    lines = [r"% Needs \usepackage{booktabs} and \usepackage{graphicx}."]
    for table in tables:
        lines += [
            r"\begin{table}",
            r"  \centering",
            rf"  \caption{{{latex_text(f'{table.title}. {note}')}}}",
            r"  \resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"  \begin{{tabular}}{{l{'r' * (len(table.header) - 1)}}}",
            r"    \toprule",
            line(table.header),
            r"    \midrule",
            *map(line, table.rows),
            r"    \bottomrule",
            r"  \end{tabular}}",
            r"\end{table}",
            "",
        ]
    return "\n".join(lines)
