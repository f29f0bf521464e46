"""Detection of a table's header, which may have a row of groups above it and a row of units below it."""

from collections import Counter
from collections.abc import Sequence
from itertools import islice, zip_longest
from typing import NamedTuple

from spr_runtime.errors import InputError
from spr_runtime.tables.cells import Line, format_cell, is_missing, parse_cell_number
from spr_runtime.tables.headings import parse_heading
from spr_runtime.tables.schema import Schema
from spr_runtime.tables.size_limits import MAX_COLUMNS, MAX_HEADER_SEARCH_ROWS
from spr_runtime.tables.source import LineReader
from spr_runtime.tables.unknown_columns import is_recipe_heading

_LIMIT_WORDS = frozenset(("max", "maximum", "minimum", "limit", "limits", "tolerance", "tolerances"))
_MAPPING_ADVICE = 'if a column has another heading, map it with columns={"HEADING": "NAME"}'


class NoHeaderError(InputError):
    """No line of the file has the required columns."""


class Layout(NamedTuple):
    reader: LineReader
    headings: list[str]
    header_lines: list[Line]


def find_layout(readers: Sequence[LineReader], schema: Schema) -> Layout:
    """Return the first header that has the required columns, and the reader that found it."""
    layouts = []
    closest: tuple[list[str], Line] | None = None
    for reader in readers:
        lines = list(islice(reader.preview_lines(), MAX_HEADER_SEARCH_ROWS))
        for index, line in enumerate(lines):
            missing = schema.list_missing_columns(_list_texts(line))
            if layout := _parse_header(reader, lines, index, schema, is_complete=not missing):
                layouts.append(layout)
                break
            if len(missing) < len(closest[0] if closest else schema.required):
                closest = (missing, line)
        if layouts and reader.delimiter:
            break
    if len(layouts) > 1:
        sheets = [layout.reader.sheet for layout in layouts]
        message = f"the sheets {' and '.join(map(repr, sheets))} each have the required columns; hide all but one"
        raise InputError(message, "ambiguous_sheet", sheets=sheets)
    if layouts:
        return layouts[0]
    if closest:
        missing, line = closest
        message = f"the header on line {line.number} has no column {' or '.join(missing)}"
        raise NoHeaderError(message, "missing_columns", advice=_MAPPING_ADVICE, line=line.number, columns=missing)
    names = [column.name for column in schema.required]
    message = f"found no header with the columns {', '.join(names)}"
    raise NoHeaderError(message, "header_not_found", advice=_MAPPING_ADVICE, columns=names)


def _parse_header(
    reader: LineReader, lines: list[Line], index: int, schema: Schema, is_complete: bool
) -> Layout | None:
    """Return the header whose names are on `lines[index]`. `is_complete`: that line alone has the required columns."""
    line = lines[index]
    header_lines = [line]
    headings = names = _list_texts(line)
    below = _list_texts(lines[index + 1]) if index + 1 < len(lines) else None
    if is_complete and below is not None and below != names and not schema.list_missing_columns(below):
        return None  # the names are merged over two rows, and the lower row has them all
    if not any(names):
        return None
    if index and lines[index - 1].number == line.number - 1 and _is_group_row(lines[index - 1], is_complete):
        headings = _join_groups(_list_texts(lines[index - 1]), names, schema)
    if below is not None and _is_unit_row(below, names):
        headings = _join_units(headings, below)
        header_lines.append(lines[index + 1])
    elif not is_complete and headings == names:
        return None
    missing = schema.list_missing_columns(headings)
    if missing and is_complete:
        message = f"the header on line {line.number} gives {missing[0]} another unit"
        raise InputError(message, "wrong_column_unit", line=line.number, column=missing[0])
    return None if missing else Layout(reader, headings, header_lines)


def _list_texts(line: Line) -> list[str]:
    return [format_cell(cell) for cell in line.cells[: MAX_COLUMNS + 1]]


def _is_group_row(line: Line, is_header_complete: bool) -> bool:
    """Return False for a comment, a data row, or a title, which has one cell."""
    texts = [text for text in _list_texts(line) if text]
    if not texts or texts[0].startswith("# ") or any(parse_cell_number(text) is not None for text in texts):
        return False
    return len(texts) > 1 or not is_header_complete or not format_cell(line.get_cell(0))


def _join_groups(groups: list[str], names: list[str], schema: Schema) -> list[str]:
    """Prefix each name that is ambiguous by itself with its group. A group extends right, to the next group."""
    name_counts = Counter(names)
    headings = []
    group = ""
    for above, name in zip_longest(groups, names, fillvalue=""):
        group = above or group
        joined = f"{group} {name}".strip()
        if not name or name == above:
            headings.append(above)
        elif name_counts[name] > 1 or schema.is_known_heading(joined) or _is_qualified_by_group(group, name, schema):
            headings.append(joined)
        else:
            headings.append(name)
    return headings


def _is_qualified_by_group(group: str, name: str, schema: Schema) -> bool:
    """Return whether the group changes the meaning: "Force" under "Limits" is no setting, "L" under "Rivet" a size."""
    heading = parse_heading(name)
    if _LIMIT_WORDS.intersection(parse_heading(group).words):
        return bool({"head", "force"}.intersection(heading.words))
    return is_recipe_heading(group) and len(heading.key) <= 2 and not schema.is_known_heading(name)


def _is_unit(text: str) -> bool:
    heading = parse_heading(text)
    return bool(heading.unit) and heading.key in ("", "in")


def _is_unit_row(texts: list[str], names: list[str]) -> bool:
    """Return whether a row holds units, and otherwise only a label or names merged down from the row above."""
    added = [text for text, name in zip_longest(texts, names, fillvalue="") if text != name and not is_missing(text)]
    labels = [text for text in added if not _is_unit(text) and text.strip("[]()-1 ")]
    return any(map(_is_unit, added)) and all(parse_heading(text).key in ("unit", "units") for text in labels)


def _join_units(headings: list[str], units: list[str]) -> list[str]:
    joined = []
    for heading, unit in zip_longest(headings, units, fillvalue=""):
        is_new = heading and _is_unit(unit) and parse_heading(unit).unit != parse_heading(heading).unit
        joined.append(f"{heading} ({unit.strip('[]()')})" if is_new else heading)
    return joined
