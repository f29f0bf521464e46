"""Matching of a table's headings to columns. Each heading matches at most one column."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from spr_runtime.errors import InputError
from spr_runtime.quantities import LIMITS
from spr_runtime.tables.cells import normalize_heading
from spr_runtime.tables.columns import KNOWN_COLUMNS, OUTCOME_COLUMNS, Column
from spr_runtime.tables.headings import Heading, parse_heading

ColumnMap = Mapping[str, str | None]
"""Maps a user's heading to a column name, or to None if the column is to be passed through unused."""
_OUTCOME_NAMES = frozenset(column.name for column in OUTCOME_COLUMNS)


def get_default_heading(index: int) -> str:
    """Return the name of a column that has no heading."""
    return f"column {index + 1}"


def check_unique_match(name: str, headings: Sequence[str]) -> None:
    """Raise `InputError` if `headings`, which all match the column `name`, are more than one."""
    if len(headings) > 1:
        raise InputError(
            f"the columns {' and '.join(map(repr, headings))} all match {name}; remove all but one",
            "duplicate_columns",
            advice=f'or select one with columns={{"HEADING": "{name}"}}',
            column=name,
            headings=list(headings),
        )


class HeadingMatches(NamedTuple):
    indices: dict[str, list[int]]
    """The indices of the matching headings, by column name."""
    ignored_indices: set[int]
    """The indices of the headings that the user maps to None."""


class Schema:
    """The required and optional columns of a table, and the user's column map.

    One column map may serve all the tables of a command, so its entries for other kinds of table are ignored.
    """

    def __init__(self, required: Sequence[Column], optional: Sequence[Column], column_map: ColumnMap | None) -> None:
        self.required = tuple(required)
        self.columns: dict[str, Column] = {}
        for column in (*required, *optional):
            self.columns.setdefault(column.name, column)
        self._column_map = _validate_column_map(column_map)
        self._names_by_key = {normalize_heading(heading) or heading: name for heading, name in self._column_map.items()}

    def is_known_heading(self, heading: str) -> bool:
        parsed = parse_heading(heading)
        is_mapped = normalize_heading(heading) in self._names_by_key
        return is_mapped or any(column.matches(parsed) for column in self.columns.values())

    def list_missing_columns(self, headings: Sequence[str]) -> list[str]:
        """Return the names of the required columns that no heading matches."""
        indices = self._match_columns(headings, self.required).indices
        return [column.name for column in self.required if column.name not in indices]

    def find_required_indices(self, headings: Sequence[str]) -> list[int]:
        indices = self._match_columns(headings, self.required).indices
        return [indices[column.name][0] for column in self.required]

    def match_headings(self, headings: Sequence[str]) -> HeadingMatches:
        """Match all columns. Raise `InputError` for a duplicate match or an invalid entry of the column map."""
        matches = self._match_columns(headings, tuple(self.columns.values()))
        for name, indices in matches.indices.items():
            check_unique_match(name, [headings[index] for index in indices])
        self._check_column_map(headings, matches)
        return matches

    def _match_columns(self, headings: Sequence[str], columns: Sequence[Column]) -> HeadingMatches:
        matches = HeadingMatches({}, set())
        unmatched: dict[int, Heading] = {}
        for index, heading in enumerate(headings):
            # The name of a limit is never an alias: "Max force" may be a measured force, but max_force_kn is not.
            limit_name = heading if heading in LIMITS and heading in self.columns else ""
            name = self._names_by_key.get(_get_heading_key(heading, index), limit_name)
            if name is None:
                matches.ignored_indices.add(index)
            elif name in self.columns or (name and name not in KNOWN_COLUMNS) or name in _OUTCOME_NAMES:
                matches.indices.setdefault(name, []).append(index)
            elif heading:
                unmatched[index] = parse_heading(heading)
        for column in columns:
            if column.name not in matches.indices and (indices := _find_indices(column, unmatched)):
                matches.indices[column.name] = indices
                unmatched = {index: heading for index, heading in unmatched.items() if index not in indices}
        return matches

    def _check_column_map(self, headings: Sequence[str], matches: HeadingMatches) -> None:
        indices_by_key = {_get_heading_key(heading, index): index for index, heading in enumerate(headings)}
        for heading, name in self._column_map.items():
            index = indices_by_key.get(normalize_heading(heading) or heading)
            if name is None:
                continue
            if index is None:
                if name in self.columns and name not in matches.indices:
                    message = f"there is no heading {heading!r} to read as {name}"
                    raise InputError(message, "mapped_heading_not_found", heading=heading, column=name)
            elif name in self.columns:
                _check_unit(headings[index], self.columns[name])
            elif name not in KNOWN_COLUMNS:
                raise InputError(
                    f"{heading!r} cannot be read as {name!r}; the columns are {', '.join(self.columns)}",
                    "unknown_mapped_column",
                    heading=heading,
                    column=name,
                    candidates=list(self.columns),
                )


def _get_heading_key(heading: str, index: int) -> str:
    return normalize_heading(heading or get_default_heading(index)) or heading


def _validate_column_map(column_map: ColumnMap | None) -> ColumnMap:
    if column_map is None:
        return {}
    if not isinstance(column_map, Mapping) or not all(
        isinstance(heading, str) and isinstance(name, str | None) for heading, name in column_map.items()
    ):
        raise InputError(
            f"the column map {column_map!r:.100} is invalid",
            "invalid_column_map",
            advice="columns must be a dict from headings to column names or None",
        )
    return column_map


def _find_indices(column: Column, headings: Mapping[int, Heading]) -> list[int]:
    indices = column.find_indices(headings)
    if len(indices) < 2:
        return indices
    # If another heading gives the sheet's thickness, bottom_thickness_mm is the measured outcome of that name.
    return [
        index for index in indices if not any(outcome.is_exact_name(headings[index]) for outcome in OUTCOME_COLUMNS)
    ] or indices


def _check_unit(heading: str, column: Column) -> None:
    unit = parse_heading(heading).unit
    if column.unit and unit not in ("", column.unit, column.optional_unit):
        raise InputError(
            f"the column {heading!r} is in {unit}, and cannot be read as {column.name}; convert it",
            "wrong_column_unit",
            heading=heading,
            unit=unit,
            column=column.name,
        )
