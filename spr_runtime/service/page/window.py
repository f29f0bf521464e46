"""The window view: the cells of a process window, and a summary of them."""

from spr_runtime.output import formatting, window_text
from spr_runtime.output.labels import replace_identifiers
from spr_runtime.output.selection_text import describe_tolerances
from spr_runtime.selection.window import DEFAULT_X, DEFAULT_Y, Cell, CellState, Window
from spr_runtime.service import bodies
from spr_runtime.service.context import ServiceContext
from spr_runtime.service.errors import RequestError
from spr_runtime.service.handlers import Record, run_window
from spr_runtime.service.page.values import RecipeBody, serialize_request
from spr_runtime.service.page.view import define_view


class WindowBody(RecipeBody):
    x: bodies.Name = DEFAULT_X
    y: bodies.Name = DEFAULT_Y
    tolerance: bodies.Tolerance


@define_view
def build_window_view(context: ServiceContext, body: WindowBody) -> Record:
    fields = serialize_request(context.catalogue, body)
    window = run_window(context, bodies.WindowBody(**fields, x=body.x, y=body.y, tolerance=body.tolerance))
    _check_cells_selectable(window)
    letters = window_text.assign_cause_letters(window)
    centre = window.centre
    ok_count = f"OK in {formatting.format_count(len(window.ok), 'cell')}." if centre else "No cell is OK."
    summary = [
        ok_count,
        window_text.format_letter_legend(letters),
        describe_tolerances(window.tolerances),
        *window.caveats,
        *window_text.describe_limited_strengths(window),
    ]
    return {
        "x": window.x._asdict(),
        "y": window.y._asdict(),
        "rows": [[_build_cell_view(cell, letters, cell is centre) for cell in row] for row in window.cells],
        "summary": summary,
    }


def _check_cells_selectable(window: Window) -> None:
    """A request cannot express an outline with another hardness, so a click on a cell would select a typical rivet."""
    rivet = window.joint.rivet
    if rivet.outline and "rivet_hardness_hv" in (window.x.name, window.y.name):
        text = f"the page cannot vary the hardness of the rivet {rivet}, which is defined by its outline"
        raise RequestError(text, "outline_hardness_axis", rivet=str(rivet))


def _build_cell_view(cell: Cell, letters: dict[str, str], is_centre: bool) -> Record:
    is_ok = cell.state == CellState.OK
    return {
        "state": cell.state,
        "letters": window_text.format_cell_letters(cell, letters),
        "detail": f"margin {formatting.format_margin(cell.margin_mm)}" if is_ok else replace_identifiers(cell.why_not),
        "is_centre": is_centre,
    }
