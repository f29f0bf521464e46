"""Tables of a user's own materials, rivets and dies."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from spr_runtime.errors import InputError, Reason
from spr_runtime.recipe.catalogue import Parts, normalize_part_number
from spr_runtime.recipe.die import Die
from spr_runtime.recipe.drawing import AnnotatedOutline
from spr_runtime.recipe.materials.grades import normalize_grade_name
from spr_runtime.recipe.materials.material import Material
from spr_runtime.recipe.outline import MAX_DIAMETER_MISMATCH_MM
from spr_runtime.recipe.rivet import ALL_HARDNESS_HV, Rivet
from spr_runtime.tables.cells import is_missing, normalize_cell, parse_cell_number
from spr_runtime.tables.columns import (
    DIE_DIMENSIONS,
    DIE_NAME_COLUMN,
    DIE_SIZES,
    OPTIONAL_MATERIAL_COLUMNS,
    OUTLINE_COLUMN,
    REQUIRED_MATERIAL_COLUMNS,
    RIVET_CLASSES,
    RIVET_DIMENSIONS,
    RIVET_NAME_COLUMN,
    RIVET_SIZES,
    Column,
)
from spr_runtime.tables.points import read_points
from spr_runtime.tables.reader import read_table
from spr_runtime.tables.schema import ColumnMap
from spr_runtime.tables.source import Source
from spr_runtime.tables.table import NamedEntries, Row, count_missing_cells, index_by_name
from spr_runtime.tables.unknown_columns import check_material_column, check_tool_column

MAX_MISMATCH_MM = 0.15


class ToolTable[Tool](NamedEntries[Tool], Parts[Tool]):
    """The tools of a table. The header's notes give the sizes of each outline, and the rows that were skipped."""


def read_rivets(path: Source, *, columns: ColumnMap | None = None, encoding: str | None = None) -> ToolTable[Rivet]:
    """Return the rivets of a CSV or XLSX table, as a dict by part number. Its `errors` has the invalid ones.

    A row has a hardness, and either its length and diameter or an `outline`: a file beside the table.
    """
    hardness, style = RIVET_CLASSES
    optional = (*RIVET_SIZES, style, *RIVET_DIMENSIONS, OUTLINE_COLUMN)
    rows = read_table(
        path,
        (RIVET_NAME_COLUMN, hardness),
        optional,
        columns=columns,
        encoding=encoding,
        check_column=check_tool_column,
    )
    return _index_tools(rows, "rivet", _build_rivet, (style, *RIVET_DIMENSIONS))


def read_dies(path: Source, *, columns: ColumnMap | None = None, encoding: str | None = None) -> ToolTable[Die]:
    """Return the dies of a CSV or XLSX table, as a dict by part number. Its `errors` has the invalid ones.

    A row has either its diameter and depth or an `outline`: a file beside the table.
    """
    rows = read_table(
        path,
        (DIE_NAME_COLUMN,),
        (*DIE_SIZES, *DIE_DIMENSIONS, OUTLINE_COLUMN),
        columns=columns,
        encoding=encoding,
        check_column=check_tool_column,
    )
    return _index_tools(rows, "die", _build_die, DIE_DIMENSIONS)


def _index_tools[Tool: (Rivet, Die)](
    rows: Sequence[Row], kind: str, build_tool: Callable[[Row], Tool], dimensions: Sequence[Column]
) -> ToolTable[Tool]:
    """Build a tool from each row. Raise `InputError` if a name is ambiguous or missing, or if no tool is valid."""
    tools: ToolTable[Tool] = ToolTable()
    tools.header = rows[0].header
    errors = {}
    valid_rows = []
    for name, row in index_by_name(rows, kind, normalize_part_number, lambda row: row).items():
        try:
            with row.locate_errors():
                tools[name] = build_tool(row)
        except InputError as error:
            errors[name] = error
            values = {"kind": kind, "name": name, "cause": error.reason.as_dict()}
            tools.header.notes += (Reason("tool_skipped", f"skipped the {kind} {name!r}: {error.reason}", values),)
        else:
            valid_rows.append(row)
            if row.get_path("outline"):
                tools.header.notes += (_describe_outline(tools[name], row.text("outline")),)
    if not tools:
        raise next(iter(errors.values()))
    tools.errors = errors
    tools.defaults = _count_defaults(valid_rows, dimensions)
    tools.files = _list_outline_files(rows) if tools.header.directory else ()
    return tools


def _describe_outline(tool: Rivet | Die, file_name: str) -> Reason:
    names = ("diameter_mm", "length_mm") if isinstance(tool, Rivet) else ("diameter_mm", "depth_mm", "pip_mm")
    sizes = {name: getattr(tool, name) for name in names}
    listed = ", ".join(f"{name.removesuffix('_mm')} {size_mm:.2f} mm" for name, size_mm in sizes.items())
    text = f"{tool.name}, from {file_name}: {listed}"
    return Reason("outline_sizes", text, {"name": tool.name, "file": file_name, **sizes})


def _build_rivet(row: Row) -> Rivet:
    arguments = _read_tool_arguments(row, RIVET_SIZES, RIVET_DIMENSIONS)
    if not is_missing(row.cell("style")):
        arguments["style"] = normalize_cell(row.cell("style")).upper()
    rivet = Rivet(hardness=_parse_hardness(row), **arguments)
    for name in ("length_mm", "diameter_mm"):
        _check_against_outline(row, name, getattr(rivet, name), MAX_MISMATCH_MM)
    return rivet


def _build_die(row: Row) -> Die:
    die = Die(**_read_tool_arguments(row, DIE_SIZES, DIE_DIMENSIONS))
    _check_against_outline(row, "diameter_mm", die.diameter_mm, MAX_DIAMETER_MISMATCH_MM)
    for name in ("depth_mm", "pip_mm"):
        _check_against_outline(row, name, getattr(die, name), MAX_MISMATCH_MM)
    return die


def _read_tool_arguments(row: Row, sizes: Sequence[Column], dimensions: Sequence[Column]) -> dict[str, Any]:
    numbers = {column.name: row.number(column.name) for column in (*sizes, *dimensions)}
    arguments: dict[str, Any] = {name: number for name, number in numbers.items() if number is not None}
    arguments["name"] = row.text("name")
    if file := row.get_path("outline"):
        has_size = any(arguments.get(column.name) for column in sizes)  # it is checked against the outline
        outline = _read_outline(file, has_size)
        outline.diameter_mm = numbers["diameter_mm"]
        return arguments | {"outline": outline}
    if missing := [column.name for column in sizes if column.name not in arguments]:
        raise InputError(
            f"give {' and '.join(missing)}, or an outline: a part number does not define a size",
            "missing_tool_size",
            columns=missing,
        )
    return arguments


def _read_outline(file: Path, is_full_size: bool) -> AnnotatedOutline:
    if file.suffix.lower() != ".dxf":
        return AnnotatedOutline(read_points(file))
    from spr_runtime.recipe.dxf import read_dxf

    return read_dxf(file, is_full_size=is_full_size)


def _parse_hardness(row: Row) -> str:
    """Return the hardness class. The cell holds its name or its nominal Vickers hardness."""
    text = normalize_cell(row.require_text("hardness")).upper().replace(" ", "")
    nominal = parse_cell_number(text.replace("HV", "").partition("±")[0])
    for name, vickers in ALL_HARDNESS_HV.items():
        if text == name or nominal == vickers:
            return name
    classes = ", ".join(f"{name} ({vickers:g} HV)" for name, vickers in ALL_HARDNESS_HV.items())
    value = row.text("hardness")
    raise InputError(f"hardness must be one of {classes}, not {value!r}", "invalid_hardness", value=value)


def _check_against_outline(row: Row, name: str, outline_mm: float, tolerance_mm: float) -> None:
    """Check that the outline, which overrides the row's sizes, agrees with the column `name`."""
    cell_mm = row.number(name)
    if cell_mm is not None and abs(cell_mm - outline_mm) > tolerance_mm:
        raise InputError(
            f"{name} is {cell_mm:g}, but {outline_mm:.2f} in the outline {row.text('outline')}",
            "outline_mismatch",
            column=name,
            value=cell_mm,
            outline_value=outline_mm,
        )


def _count_defaults(rows: Sequence[Row], dimensions: Sequence[Column]) -> dict[str, int]:
    rows_without_outline = [row for row in rows if not row.get_path("outline")]
    return count_missing_cells(rows_without_outline, [column.name for column in dimensions])


def _list_outline_files(rows: Sequence[Row]) -> tuple[Path, ...]:
    return tuple(dict.fromkeys(file for row in rows if (file := row.get_path("outline"))))


def read_materials(
    path: Source, *, columns: ColumnMap | None = None, encoding: str | None = None
) -> NamedEntries[Material]:
    """Return the materials of a CSV or XLSX table, as a dict by name. Any invalid row raises `InputError`."""
    rows = read_table(
        path,
        REQUIRED_MATERIAL_COLUMNS,
        OPTIONAL_MATERIAL_COLUMNS,
        columns=columns,
        encoding=encoding,
        check_column=check_material_column,
    )
    materials = index_by_name(rows, "material", normalize_grade_name, _build_material)
    materials.defaults = count_missing_cells(rows, ("yield_mpa", "fracture_strain"))
    return materials


def _build_material(row: Row) -> Material:
    material = Material(
        modulus_gpa=row.require_number("modulus_gpa"),
        poisson=row.require_number("poisson"),
        uts_mpa=row.require_number("uts_mpa"),
        yield_mpa=row.number("yield_mpa"),
        fracture_strain=row.number("fracture_strain"),
        name=row.text("name"),
        source=row.text("source") or row.header.source,
    )
    if material.is_casting and material.fracture_strain is None:
        raise InputError(
            f"{material} is a casting, so give its fracture_strain (typically 0.05 to 0.35): "
            "its strength does not show when the button cracks",
            "missing_fracture_strain",
            material=material.name,
        )
    return material
