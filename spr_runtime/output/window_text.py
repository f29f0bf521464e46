"""The text of a process window: its terminal output, and the labels that its picture and the service also use."""

from collections.abc import Iterator
from string import ascii_uppercase

from spr_runtime.output import formatting
from spr_runtime.output.selection_text import describe_tolerances
from spr_runtime.quantities import DEFECTS, QUANTITIES
from spr_runtime.selection.rejections import SUBJECT_LABELS, get_subject_label
from spr_runtime.selection.window import Cell, CellState, Window

MAX_LETTERS_PER_CELL = 2
_LETTERS = [letter for letter in ascii_uppercase if letter not in "IO"]  # these two resemble digits
CAUSE_LETTERS = dict(zip((*QUANTITIES, *DEFECTS, *SUBJECT_LABELS), _LETTERS, strict=False))
STATE_LABELS = {
    CellState.OK: "OK, also at the tolerances",
    CellState.NOMINAL_ONLY: "OK with nominal sheets only",
    CellState.NOT_DECIDABLE: "not decidable",
    CellState.NOT_OK: "not OK",
    CellState.OUT_OF_RANGE: "not predicted",
}
CELL_FORMATS = {
    CellState.OK: "OK",
    CellState.NOMINAL_ONLY: "~{}",
    CellState.NOT_DECIDABLE: "?{}",
    CellState.NOT_OK: "-{}",
    CellState.OUT_OF_RANGE: ".",
}
"""The field is replaced by the letters of the causes that limit the cell."""


def assign_cause_letters(window: Window) -> dict[str, str]:
    """Return the letter of each cause that limits the window. A cause has the same letter in every window."""
    limiting_subjects = window.limited_by
    return {subject: letter for subject, letter in CAUSE_LETTERS.items() if subject in limiting_subjects}


def format_cell_letters(cell: Cell, letters: dict[str, str]) -> str:
    if cell.state == CellState.OUT_OF_RANGE:
        return ""
    return "".join(sorted(letters[subject] for subject in cell.limited_by)[:MAX_LETTERS_PER_CELL])


def format_letter_legend(letters: dict[str, str]) -> str:
    entries = ", ".join(f"{letter} {get_subject_label(subject)}" for subject, letter in letters.items())
    return f"Limited by: {entries or 'nothing'}."


def summarize_window(window: Window) -> list[str]:
    """Return sentences on the number of OK cells, the limit in each direction, and the centre."""
    centre = window.centre
    if centre is None:
        return ["No cell is OK."]
    sentences = [f"OK in {formatting.format_count(len(window.ok), 'cell')}."]
    for direction, subjects in window.edges.items():
        causes = ", ".join(map(get_subject_label, subjects)) or "nothing before the end of the axis"
        sentences.append(f"With {direction} it is limited by: {causes}.")
    position = f"{window.x.name} {centre.x:g} and {window.y.name} {centre.y:g}"
    return [*sentences, f"Its centre is at {position}, with a margin of {formatting.format_margin(centre.margin_mm)}."]


def describe_limited_strengths(window: Window) -> list[str]:
    """Return the basis of each strength that has a limit."""
    return window.provenance.describe_strengths(window.limits.resolve_for(window.joint).get_bounds())


def format_window_title(window: Window) -> str:
    return f"Process window for {window.joint}"


def format_window(window: Window) -> str:
    """Return the terminal output: criteria, grid of cells, legend, summary and caveats."""
    letters = assign_cause_letters(window)
    legend = "; ".join(f"{CELL_FORMATS[state].format('')} = {label}" for state, label in STATE_LABELS.items())
    criteria = [formatting.format_limits(window.limits), describe_tolerances(window.tolerances), ""]
    summary = ["", f"{legend}.", format_letter_legend(letters), *summarize_window(window), *_format_corners(window)]
    footer = ["", *window.caveats, *describe_limited_strengths(window), formatting.format_basis(window.provenance)]
    return "\n".join([format_window_title(window), *criteria, *_format_grid(window, letters), *summary, *footer])


def _format_grid(window: Window, letters: dict[str, str]) -> Iterator[str]:
    table = [["", *(f"{value:g}" for value in window.x.values)]]
    for value, cells in zip(window.y.values, window.cells, strict=True):
        symbols = [CELL_FORMATS[cell.state].format(format_cell_letters(cell, letters)) for cell in cells]
        table.insert(0, [f"{value:g}", *symbols])
    width = 1 + max(len(text) for row in table for text in row)
    yield window.y.name
    for row in table:
        yield "".join(text.rjust(width) for text in row)
    yield window.x.name.rjust(width * len(table[0]))


def _format_corners(window: Window) -> Iterator[str]:
    """Yield the margin of the centre cell at each corner of the tolerances."""
    centre = window.centre
    if centre and centre.verification:
        for corner in centre.verification.corners:
            sheets = centre.verification.format_sheets(corner.joint, ".3f")
            yield f"  with sheets of {sheets}: margin {formatting.format_margin(corner.margin_mm)}"
