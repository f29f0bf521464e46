"""The joints of a plan as a table for the connection elements of a crash or stiffness model."""

from collections.abc import Iterator

from spr_runtime.errors import ModelError
from spr_runtime.model.result import Provenance, Result
from spr_runtime.outcome import STRENGTH_DETAILS
from spr_runtime.quantities import STRENGTHS
from spr_runtime.selection.result import Selection
from spr_runtime.storage import StrPath
from spr_runtime.tables.cells import Cell, round_for_table
from spr_runtime.tables.recipes import build_recipe_cells, build_row_cells, list_extra_columns, list_recipe_columns
from spr_runtime.tables.writer import write_table

_STRENGTH_SUFFIXES = ("", "_low", "_high")
RESULT_COLUMNS = (
    *("rivet_diameter_mm", "rivet_length_mm", "rivet_head_diameter_mm"),
    *(name + suffix for name in STRENGTHS for suffix in _STRENGTH_SUFFIXES),
    *STRENGTH_DETAILS,
    "caveats",
)


def require_strength(provenance: Provenance) -> None:
    if not provenance.strength_bases:
        raise ModelError(f"the model {provenance.model} gives no strength to export", "no_strength")


def build_cae_table(selection: Selection) -> Iterator[list[Cell]]:
    """Yield the header, then a row for each stack that has a pair. The user's remaining columns are copied."""
    require_strength(selection.provenance)
    header = next((row.header for row in selection.rows.values()), None)
    joints = (choice.result.joint for choice in selection.choices.values())
    columns = ["id", *list_recipe_columns(joints, header=header), *RESULT_COLUMNS]
    passthrough = list_extra_columns(header, columns) if header else {}
    yield [*columns, *passthrough.values()]
    for stack, choice in selection.choices.items():
        row = selection.rows.get(stack)
        joint = choice.result.joint
        cells = build_row_cells(row, joint) if row else {"id": stack} | build_recipe_cells(joint)
        cells |= _build_result_cells(choice.result) | {"caveats": choice.caveat}
        yield [*map(cells.get, columns), *(row.cells[index] for index in passthrough if row)]


def _build_result_cells(result: Result) -> dict[str, Cell]:
    rivet = result.joint.rivet
    numbers: dict[str, float | None] = {
        "rivet_diameter_mm": rivet.diameter_mm,
        "rivet_length_mm": rivet.length_mm,
        "rivet_head_diameter_mm": rivet.shape.head_diameter_mm if rivet.outline is None else 2 * max(rivet.outline)[0],
    }
    for name in STRENGTHS:
        values_kn = (result.value(name), *(result.interval(name) or (None, None)))
        numbers |= {name + suffix: value for suffix, value in zip(_STRENGTH_SUFFIXES, values_kn, strict=True)}
    return {name: round_for_table(value) for name, value in numbers.items()} | result.serialize_strength_details()


def save_cae_table(selection: Selection, path: StrPath) -> None:
    """Write the sheets, rivet, strengths and failure mode of each planned joint as CSV or XLSX."""
    write_table(path, build_cae_table(selection))
