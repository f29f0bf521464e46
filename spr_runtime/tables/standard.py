"""Reading of a company standard: a table with a row for each rule."""

import math
from pathlib import Path

from spr_runtime.checks import require_number
from spr_runtime.errors import InputError
from spr_runtime.recipe.standard import SIZES, Rule, Standard
from spr_runtime.tables.cells import is_missing, normalize_cell
from spr_runtime.tables.columns import LIMIT_COLUMNS, Column
from spr_runtime.tables.headings import parse_heading
from spr_runtime.tables.limit_columns import parse_row_limits, resolve_limit_columns
from spr_runtime.tables.reader import read_table
from spr_runtime.tables.schema import ColumnMap
from spr_runtime.tables.source import Source, Upload
from spr_runtime.tables.table import Row
from spr_runtime.tables.unknown_columns import COMMENT_WORDS, UnknownColumn

MAX_RULES = 1000
MAX_SIZE_MM = 40
METAL_COLUMN = Column("bottom_metal", ("die side metal",))
SIZE_COLUMNS = (
    Column("rivet_diameter_mm", ("shank diameter",)),
    *(Column(f"{name}_{end}_mm", (f"{name} thickness {end}",)) for name in SIZES for end in ("from", "to")),
)
_IS_STEEL = {"steel": True, "aluminium": False, "aluminum": False, "any": None}


def read_standard(path: Source, *, columns: ColumnMap | None = None, encoding: str | None = None) -> Standard:
    """Return the standard in a CSV or XLSX table, for `Limits(standard=...)`. Any invalid row raises `InputError`."""
    optional = (*SIZE_COLUMNS, *LIMIT_COLUMNS)
    rows = read_table(path, [METAL_COLUMN], optional, columns=columns, encoding=encoding, check_column=_check_column)
    header = rows[0].header
    if len(rows) > MAX_RULES:
        text = f"{header.source} has {len(rows):,} rules; the maximum is {MAX_RULES:,}"
        raise InputError(text, "too_many_rules", source=header.source, rule_count=len(rows), maximum=MAX_RULES)
    limit_columns = resolve_limit_columns(header)
    rules = []
    for row in rows:
        with row.locate_errors():
            rules.append(Rule(parse_row_limits(row, limit_columns), _parse_metal(row), _parse_ranges(row)))
            if not rules[-1].limits:
                raise InputError("the row gives no limit, such as min_interlock_mm", "rule_without_limits")
    return Standard(header.source, tuple(rules), None if isinstance(path, Upload) else Path(path))


def _check_column(column: UnknownColumn) -> str | None:
    if (COMMENT_WORDS | {"source", "clause"}).intersection(parse_heading(column.heading).words):
        return None
    return "it may be a condition or a limit"


def _parse_metal(row: Row) -> bool | None:
    cell = row.cell(METAL_COLUMN.name)
    value = "any" if is_missing(cell) else normalize_cell(cell)
    if value.casefold() not in _IS_STEEL:
        raise InputError(f"bottom_metal must be steel, aluminium or any, not {value!r}", "invalid_metal", value=value)
    return _IS_STEEL[value.casefold()]


def _parse_ranges(row: Row) -> dict[str, tuple[float, float]]:
    sizes_mm = {
        column.name: require_number(column.name, value, 0, MAX_SIZE_MM)
        for column in SIZE_COLUMNS
        if (value := row.number(column.name)) is not None
    }
    ranges_mm = {}
    for name in SIZES:
        exact_mm = [sizes_mm[f"{name}_mm"]] if f"{name}_mm" in sizes_mm else []
        low = max([sizes_mm.get(f"{name}_from_mm", 0.0), *exact_mm])
        high = min([sizes_mm.get(f"{name}_to_mm", math.inf), *exact_mm])
        if low > high:
            text = f"the range of {name} is empty: from {low:g} to {high:g} mm"
            raise InputError(text, "empty_rule_range", name=name, low=low, high=high)
        if (low, high) != (0.0, math.inf):
            ranges_mm[name] = (low, high)
    return ranges_mm
