"""Reading of a tool's outline from a table of points."""

from collections.abc import Sequence
from itertools import islice, pairwise

from spr_runtime.errors import InputError
from spr_runtime.recipe.outline import Outline
from spr_runtime.tables.cells import Line, parse_cell_number
from spr_runtime.tables.columns import Column
from spr_runtime.tables.layout import NoHeaderError
from spr_runtime.tables.reader import read_table
from spr_runtime.tables.size_limits import MAX_ROWS, check_count
from spr_runtime.tables.source import LineReader, Source, create_readers, load_source
from spr_runtime.tables.table import Row

_RADIUS_COLUMN = Column("r_mm", ("x", "radius"))
_HEIGHT_COLUMNS = (Column("z_mm", ("height",)), Column("y_mm"))


def read_points(source: Source) -> Outline:
    """Return the points (r, z) in mm. The table has the columns r and z, or x and y, or two columns and no header."""
    try:
        rows = read_table(source, (_RADIUS_COLUMN,), _HEIGHT_COLUMNS)
    except NoHeaderError:
        return _read_headerless_points(source)
    height = _find_height_column(rows)
    _check_unused_columns(rows)
    points = []
    for row in rows:
        with row.locate_errors():
            points.append((row.require_number(_RADIUS_COLUMN.name), row.require_number(height)))
    return tuple(points)


def _find_height_column(rows: Sequence[Row]) -> str:
    """Return the name of the height column. CAD programs write x, y and z, one of which is constant."""
    header = rows[0].header
    names = [column.name for column in _HEIGHT_COLUMNS if column.name in header.column_indices]
    if len(names) > 1:
        names = [name for name in names if len({parse_cell_number(row.cell(name), "mm") for row in rows}) > 1]
    if len(names) != 1:
        raise InputError(
            f"{header.source}: an outline needs one column of heights in mm, called z or y",
            "ambiguous_height_column",
            source=header.source,
        )
    return names[0]


def _check_unused_columns(rows: Sequence[Row]) -> None:
    """Reject further numeric columns, which may be corner radii. A column that numbers the points is accepted."""
    header = rows[0].header
    for index in header.unused_indices:
        numbers = [number for row in rows if (number := parse_cell_number(row.cells[index], "mm")) is not None]
        is_numbering = len(numbers) == len(rows) and all(after - before == 1 for before, after in pairwise(numbers))
        if any(numbers) and not is_numbering:
            raise InputError(
                f"{header.source}: the column {header.headings[index]!r} would be ignored; "
                "an outline is only its points, so give an arc as points along it",
                "unknown_outline_column",
                source=header.source,
                heading=header.headings[index],
            )


def _read_headerless_points(source: Source) -> Outline:
    name, content = load_source(source)
    # 1,5;2 has two numbers between semicolons, and 1,5 with a comma, so the comma is tried last.
    for reader in sorted(create_readers(content), key=lambda reader: reader.delimiter == ","):
        lines = _drop_zero_axis(_list_data_lines(reader))
        if lines and _parse_point(lines[0]):
            return tuple(_require_point(name, line) for line in lines)
    raise InputError(
        f"{name}: an outline needs the columns r and z or x and y, in mm, or two columns and no header",
        "outline_columns_not_found",
        source=name,
    )


def _list_data_lines(reader: LineReader) -> list[Line]:
    lines = []
    for line in islice(reader.preview_lines(), MAX_ROWS + 1):
        texts = line.list_filled_texts()
        if texts and not texts[0].startswith("# "):
            lines.append(Line(line.number, list(texts[0].split() if len(texts) == 1 else texts)))
    check_count(len(lines), MAX_ROWS, "points")
    return lines


def _drop_zero_axis(lines: list[Line]) -> list[Line]:
    """Drop the third coordinate that CAD programs write, if it is 0 for all points."""
    if not all(len(line.cells) == 3 for line in lines):
        return lines
    for axis in (2, 1, 0):
        if all(parse_cell_number(line.cells[axis], "mm") == 0 for line in lines):
            return [line._replace(cells=line.cells[:axis] + line.cells[axis + 1 :]) for line in lines]
    return lines


def _parse_point(line: Line) -> tuple[float, float] | None:
    if len(line.cells) != 2:
        return None
    r = parse_cell_number(line.cells[0], "mm")
    z = parse_cell_number(line.cells[1], "mm")
    return None if r is None or z is None else (r, z)


def _require_point(name: str, line: Line) -> tuple[float, float]:
    point = _parse_point(line)
    if point is None:
        raise InputError(
            f"{name}, line {line.number}: a point is two numbers, not {line.cells[:5]}",
            "invalid_point",
            source=name,
            line=line.number,
        )
    return point
