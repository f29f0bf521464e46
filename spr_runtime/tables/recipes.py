"""Conversion of joints to table cells that `read_joints` reads back as the same joints."""

from collections.abc import Collection, Iterable

from spr_runtime.recipe.joint import DEFAULT_CLAMP_KN, Joint, get_sheet_positions
from spr_runtime.tables.cells import Cell, is_missing, normalize_heading
from spr_runtime.tables.columns import (
    ID_COLUMN,
    INPUT_HEAD_HEIGHT,
    LIMIT_NAMES_BY_COLUMN,
    MIDDLE_COLUMNS,
    MIN_THICKNESS,
    MIN_THICKNESS_LIMIT,
    SETTING_COLUMNS,
    STACK_COLUMNS,
    TOOLING_COLUMNS,
)
from spr_runtime.tables.headings import parse_heading
from spr_runtime.tables.joints import JointRow, get_head_height_column
from spr_runtime.tables.reader import deduplicate_headings
from spr_runtime.tables.schema import get_default_heading
from spr_runtime.tables.table import Header
from spr_runtime.tables.unknown_columns import UNUSED_PREFIX, is_tool_heading

RECIPE_COLUMNS = (*STACK_COLUMNS[:2], *MIDDLE_COLUMNS, *STACK_COLUMNS[2:], *TOOLING_COLUMNS, *SETTING_COLUMNS[1:])
"""Every column of a recipe, in the order in which they are written."""


def build_recipe_cells(joint: Joint) -> dict[str, Cell]:
    """Return the cells of a joint by column name. The head height is included under both of its names.

    A user-defined material or tool is written by name, so reading it back needs the table that defines it.
    """
    cells: dict[str, Cell] = {}
    for position, sheet in joint.sheets_by_position.items():
        cells[f"{position}_material"] = str(sheet.material)
        cells[f"{position}_mm"] = sheet.thickness_mm
    return cells | {
        "rivet": str(joint.rivet),
        "die": str(joint.die),
        "head_height_mm": joint.head_height_mm,
        INPUT_HEAD_HEIGHT: joint.head_height_mm,
        "force_kn": joint.force_kn,
        "clamp_kn": joint.clamp_kn,
        "adhesive": "yes" if joint.adhesive else "no",
    }


def list_recipe_columns(
    joints: Iterable[Joint], *, with_outcome: bool = False, header: Header | None = None
) -> list[str]:
    """Return the columns that `joints` need, and the recipe columns of the input table with `header`.

    `with_outcome` is for a table whose `head_height_mm` is an outcome: the recipe's is then `input_head_height_mm`.
    """
    required_names = {column.name for column in (*STACK_COLUMNS, *TOOLING_COLUMNS)} | {"head_height_mm"}
    required_names |= set(header.column_indices if header else ())
    for joint in joints:
        required_names |= {
            f"{position}_{suffix}"
            for position in get_sheet_positions(len(joint.sheets))
            for suffix in ("material", "mm")
        }
        differs_from_default = {
            "force_kn": joint.force_kn is not None,
            "clamp_kn": joint.clamp_kn != DEFAULT_CLAMP_KN,
            "adhesive": joint.adhesive,
        }
        required_names |= {name for name, differs in differs_from_default.items() if differs}
    names = [column.name for column in RECIPE_COLUMNS if column.name in required_names]
    return [INPUT_HEAD_HEIGHT if with_outcome and name == "head_height_mm" else name for name in names]


def build_row_cells(row: JointRow, joint: Joint | None = None) -> dict[str, Cell]:
    """Return the recipe's cells with the row's id, and the row's spelling of materials and adhesive.

    An invalid row keeps its raw cells. `joint` is the row's stack with other tooling or another setting.
    """
    joint = joint or row.joint
    cells: dict[str, Cell] = {"id": row.id}
    if joint is None:
        cells |= {
            column.name: row.cell(column.name) for column in RECIPE_COLUMNS if column.name in row.header.column_indices
        }
        head_height = row.cell(get_head_height_column(row.header))
        cells |= {"head_height_mm": head_height, INPUT_HEAD_HEIGHT: head_height}
        if row.parse_error:  # otherwise its shifted cells would read back as a valid row
            cells["top_material"] = f"{row.text('top_material')} (?)"
        return cells
    cells |= build_recipe_cells(joint)
    if row.joint and row.joint.sheets == joint.sheets:
        names = (f"{position}_material" for position in joint.sheets_by_position)
        cells |= {name: row.text(name) for name in names if not is_missing(row.cell(name))}
    if row.joint and row.joint.adhesive and joint.adhesive:
        cells["adhesive"] = row.text("adhesive")
    return cells


def list_extra_columns(header: Header, output_headings: Collection[str] = ()) -> dict[int, str]:
    """Return the output heading of each input column that is not part of the recipe, by column index.

    None equals one of `output_headings`. A column that resembles part of a recipe gets UNUSED_PREFIX, so that it is
    not mistaken for an input of the results.
    """
    names = [ID_COLUMN.name, *(column.name for column in RECIPE_COLUMNS if column.name != "head_height_mm")]
    recipe_indices = {header.column_indices.get(name) for name in (*names, get_head_height_column(header))}
    output_keys = set(map(normalize_heading, output_headings))
    limit_headings = _name_limit_columns(header)
    extra_headings = {}
    for index in sorted({*header.unused_indices, *header.column_indices.values()}):
        if index in recipe_indices:
            continue
        heading = limit_headings.get(index) or header.headings[index] or get_default_heading(index)
        if index in header.ignored_indices or (
            normalize_heading(heading) not in output_keys and _is_unread_tool_column(header, heading)
        ):
            heading = f"{UNUSED_PREFIX}_{heading}"
        extra_headings[index] = heading
    return deduplicate_headings(output_headings, extra_headings)


def _name_limit_columns(header: Header) -> dict[int, str]:
    """Return a heading for each column of limits that is read back as the same limit without a column map."""
    names = {index: name for name, index in header.column_indices.items() if name in LIMIT_NAMES_BY_COLUMN}
    return {index: MIN_THICKNESS_LIMIT if name == MIN_THICKNESS else name for index, name in names.items()}


def _is_unread_tool_column(header: Header, heading: str) -> bool:
    """Return whether `heading` describes the tooling of a table that was read without tooling."""
    return "rivet" not in header.column_indices and is_tool_heading(parse_heading(heading))
