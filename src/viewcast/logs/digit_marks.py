"""What the points and commas in a text table's numbers mean, judged from its first rows."""

import re
from collections.abc import Sequence
from itertools import zip_longest

GROUPED = {".": r"-?[1-9]\d{0,2}(\.\d{3})+(,\d+)?", ",": r"-?[1-9]\d{0,2}(,\d{3})+"}
_DECIMAL_COMMA = r"-?(0,\d+|\d+,(\d\d?|\d{4,}))"


def digit_marks(
    headers: Sequence[str], rows: Sequence[Sequence[str]]
) -> tuple[bool, dict[str, str]]:
    """Whether commas mark decimals, and the columns whose thousands are marked, with the mark.

    Beside decimal points, `1,500` could be fifteen hundred, so it is refused, not guessed.
    """
    columns = [[cell.strip() for cell in cells] for cells in zip_longest(*rows, fillvalue="")]
    cells = [cell for column in columns for cell in column]
    has_commas = any(re.fullmatch(_DECIMAL_COMMA, cell) for cell in cells)
    has_points = any(re.fullmatch(r"-?\d+\.\d+", cell) for cell in cells)
    thousands = {
        header: mark
        for header, column in zip(headers, columns, strict=False)
        for mark in ".,"
        if _groups_thousands(column, mark, is_free=has_commas and mark == ".")
    }
    return has_commas or not has_points, thousands


def _groups_thousands(column: list[str], mark: str, is_free: bool) -> bool:
    """A mark `is_free` if the other one marks decimals."""
    marked = [cell for cell in column if mark in cell]
    if not all(re.fullmatch(GROUPED[mark], cell) for cell in marked):
        return False
    # No way of writing decimals gives both 850 and 12.400.
    has_plain = any(re.fullmatch(r"-?[1-9]\d*", cell) for cell in column)
    return is_free or (has_plain and any(cell.endswith("0") for cell in marked))
