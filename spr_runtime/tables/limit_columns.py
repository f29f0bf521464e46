"""The columns in which a table gives limits for each of its rows."""

from collections.abc import Collection, Mapping

from spr_runtime.checks import require_number
from spr_runtime.errors import InputError
from spr_runtime.quantities import LIMITS
from spr_runtime.tables.columns import (
    INPUT_HEAD_HEIGHT,
    LIMIT_NAMES_BY_COLUMN,
    MIN_THICKNESS,
    MIN_THICKNESS_LIMIT,
    OUTCOME_COLUMNS,
)
from spr_runtime.tables.headings import parse_heading
from spr_runtime.tables.table import Header, Row

_MEASURED_COLUMNS = [column for column in OUTCOME_COLUMNS if column.name not in (MIN_THICKNESS, "head_height_mm")]
_SIDE_WORDS = frozenset(("left", "right", "l", "r", "measured", "actual", "mean", "avg", "average"))


def resolve_limit_columns(
    header: Header,
    outcome_names: Collection[str] = (),
    is_lab_table: bool = False,
    mapped_names: Collection[str | None] = (),
) -> dict[str, str]:
    """Return the column of each limit that the table gives, by limit name.

    `outcome_names` are the measures that the caller reads. MIN_THICKNESS becomes an unused column of `header` if it is
    a measure, and not one of those. `mapped_names` are the columns that the user's column map selects.
    """
    indices = header.column_indices
    columns = {name: column for column, name in LIMIT_NAMES_BY_COLUMN.items() if column in indices}
    for column in columns.values():
        # "Interlock min" may be the lower of two measured sides, which as a limit would make every joint pass.
        is_explicit = column in mapped_names or header.headings[indices[column]].casefold() == column
        is_uncertain = not is_explicit and column not in (MIN_THICKNESS, MIN_THICKNESS_LIMIT)
        if is_uncertain and (is_lab_table or _has_measured_column(header)):
            raise _build_ambiguity_error(header, column, f"{column} or measured_{LIMITS[column].name}")
    if MIN_THICKNESS not in indices:
        return columns
    is_read = MIN_THICKNESS in outcome_names
    if MIN_THICKNESS_LIMIT not in indices:
        if _is_min_thickness_limit(header, is_read, is_lab_table, has_other_limits=len(columns) > 1):
            return columns
        del columns[MIN_THICKNESS]
    if not is_read:
        del indices[MIN_THICKNESS]
    return columns


def _is_min_thickness_limit(header: Header, is_read: bool, is_lab_table: bool, has_other_limits: bool) -> bool:
    """Decide by the other columns whether MIN_THICKNESS is the limit or the measure. Raise if they leave it open."""
    if INPUT_HEAD_HEIGHT in header.column_indices and header.has_column("basis"):  # a table that a command wrote
        return False
    has_measures = is_read or _has_measured_column(header)
    if has_measures == has_other_limits and (has_measures or is_lab_table):
        raise _build_ambiguity_error(header, MIN_THICKNESS, f"{MIN_THICKNESS_LIMIT} or measured_{MIN_THICKNESS}")
    return not has_measures


def _has_measured_column(header: Header) -> bool:
    for index in header.unused_indices:
        heading = parse_heading(header.headings[index])
        words = tuple(word for word in heading.words if word not in _SIDE_WORDS)
        unqualified = heading._replace(words=words, key="".join(words))
        if index not in header.ignored_indices and any(column.matches(unqualified) for column in _MEASURED_COLUMNS):
            return True
    return False


def _build_ambiguity_error(header: Header, column: str, suggested_names: str) -> InputError:
    heading = header.headings[header.column_indices[column]]
    return InputError(
        f"{header.source}: the column {heading!r} may be a limit or a measured value; name it {suggested_names}",
        "ambiguous_limit_column",
        source=header.source,
        heading=heading,
    )


def parse_row_limits(row: Row, columns: Mapping[str, str]) -> dict[str, float]:
    """Return the row's limits by name, without those whose cell is empty. `columns` is from `resolve_limit_columns`."""
    values = {name: row.number(column) for name, column in columns.items()}
    return {
        name: require_number(name, value, *LIMITS[name].limit_range)
        for name, value in values.items()
        if value is not None
    }
