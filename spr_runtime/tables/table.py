"""A parsed table: its header, and rows whose cells are accessed by column name."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from spr_runtime.errors import InputError, Reason
from spr_runtime.tables.cells import (
    Cell,
    Line,
    format_cell,
    get_column_unit,
    is_missing,
    normalize_cell,
    parse_cell_number,
)
from spr_runtime.tables.columns import resolve_columns
from spr_runtime.tables.headings import parse_heading
from spr_runtime.tables.schema import check_unique_match

_FILE_SUFFIX = re.compile(r"\.[a-z]{3,4}\s*$", re.IGNORECASE)


@dataclass(eq=False)
class Header:
    """A table's headings as they were written, and how the table was interpreted."""

    source: str
    headings: tuple[str, ...]
    column_indices: dict[str, int]
    """The index of each column that the reader asked for and found, by name."""
    directory: Path | None = None
    """The base directory of the paths in the table. It is None for an upload."""
    ignored_indices: frozenset[int] = frozenset()
    """The indices of the columns that the user's column map passes through."""
    hidden_row_count: int = 0
    skipped_lines: tuple[int, ...] = ()
    """The line numbers of comments, totals and repeated headers."""
    encoding: str = ""
    """The encoding of a text file."""
    notes: tuple[Reason, ...] = ()
    """Assumptions that the user may need to correct."""
    preamble: tuple[Line, ...] = ()
    """The lines above the header."""
    _lookup_cache: dict[str, list[int]] = field(default_factory=dict, init=False, repr=False)

    @property
    def unused_indices(self) -> list[int]:
        """The indices of the unused columns that have a heading or are in the user's column map."""
        used_indices = set(self.column_indices.values())
        named_indices = (
            index for index, heading in enumerate(self.headings) if heading or index in self.ignored_indices
        )
        return [index for index in named_indices if index not in used_indices]

    def find_column(self, name: str) -> int | None:
        """Return the index of the column `name`, or None. A column that is in use never matches a second name."""
        if name in self.column_indices:
            return self.column_indices[name]
        if name not in self._lookup_cache:
            unused = {
                index: parse_heading(self.headings[index])
                for index in self.unused_indices
                if index not in self.ignored_indices
            }
            self._lookup_cache[name] = resolve_columns([name])[0].find_indices(unused)
        indices = self._lookup_cache[name]
        if len(indices) > 1:
            with add_source_to_errors(self.source):
                check_unique_match(name, [self.headings[index] for index in indices])
        return indices[0] if indices else None

    def has_column(self, name: str) -> bool:
        return self.find_column(name) is not None


@dataclass(frozen=True, slots=True)
class Row:
    """A data row. `cells` has one raw value for each heading."""

    header: Header = field(repr=False)
    line: int
    cells: tuple[Cell, ...]
    parse_reason: Reason | None
    """Why the cells may not line up with the headings."""

    @property
    def parse_error(self) -> str | None:
        """The text of `parse_reason`."""
        return self.parse_reason.text if self.parse_reason else None

    @property
    def location(self) -> str:
        return f"{self.header.source}, line {self.line}"

    def cell(self, name: str) -> Cell:
        """Return the raw value in the column `name`, or None if there is no such column."""
        index = self.header.find_column(name)
        return None if index is None else self.cells[index]

    def text(self, name: str) -> str:
        """Return the text in the column `name`, or "" if the cell is empty or there is no such column."""
        return format_cell(self.cell(name))

    def number(self, name: str) -> float | None:
        """Return the number in the column `name`, or None for an empty cell, a dash or an absent column."""
        cell = self.cell(name)
        if is_missing(cell):
            return None
        number = parse_cell_number(cell, get_column_unit(name))
        if number is None:
            message = f"{name} must be a number, not {_describe_cell(cell)}"
            raise InputError(message, "invalid_number", column=name, value=format_cell(cell))
        return number

    def require_text(self, name: str) -> str:
        if not (text := self.text(name)):
            raise InputError(f"{name} is empty", "empty_cell", column=name)
        return text

    def require_number(self, name: str) -> float:
        if (number := self.number(name)) is None:
            raise InputError(f"{name} is empty", "empty_cell", column=name)
        return number

    def get_path(self, name: str) -> Path | None:
        """Return the path in the column `name`, relative to the table's directory. It may use either kind of slash."""
        if is_missing(self.cell(name)):
            return None
        if self.header.directory is None:
            raise InputError(f"{name} names a file, which an uploaded table cannot", "path_in_upload", column=name)
        return _join_path(self.header.directory, self.text(name))

    def check_alignment(self) -> None:
        """Raise `InputError` if the cells may not line up with the headings."""
        if reason := self.parse_reason:
            raise InputError(reason.text, reason.code, **reason.values)

    @contextmanager
    def locate_errors(self) -> Iterator[None]:
        """Check the row's alignment, and add its file name and line number to any `InputError` in the block."""
        try:
            self.check_alignment()
            yield
        except InputError as error:
            raise error.with_context(self.location, source=self.header.source, line=self.line) from error


class NamedEntries[Entry](dict[str, Entry]):
    """The materials or tools of a table by name, with a record of how the table was read."""

    header: Header
    defaults: Mapping[str, int]
    """The number of rows that use a default, by column name."""
    files: tuple[Path, ...] = ()
    """The files that the table refers to."""


def index_by_name[Entry](
    rows: Sequence[Row], kind: str, key: Callable[[str], str], build_entry: Callable[[Row], Entry]
) -> NamedEntries[Entry]:
    """Build an entry from each row. No two names may have the same `key`. `kind` is the noun for messages.

    Any invalid row raises `InputError`, because a built-in entry of the same name would silently replace it.
    """
    entries: NamedEntries[Entry] = NamedEntries()
    entries.header = rows[0].header
    lines_by_key: dict[str, int] = {}
    for row in rows:
        with row.locate_errors():
            name = normalize_cell(row.require_text("name"))
            first_line = lines_by_key.setdefault(key(name), row.line)
            if first_line != row.line:
                message = f"the {kind} {name!r} is also on line {first_line}"
                raise InputError(message, "duplicate_name", kind=kind, name=name, first_line=first_line)
            entries[name] = build_entry(row)
    return entries


@contextmanager
def add_source_to_errors(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise error.with_context(name, source=name) from error


def count_missing_cells(rows: Sequence[Row], names: Sequence[str]) -> dict[str, int]:
    """Return the number of rows without a value, for each of the columns `names` that has any."""
    return Counter(name for row in rows for name in names if is_missing(row.cell(name)))


def list_referenced_paths(rows: Sequence[Row]) -> list[Path]:
    """Return a path for each cell, in any column, that looks like a file name. The files need not exist."""
    directory = rows[0].header.directory if rows else None
    if directory is None:
        return []
    texts = dict.fromkeys(cell for row in rows for cell in row.cells if isinstance(cell, str))
    return [_join_path(directory, text.strip()) for text in texts if _FILE_SUFFIX.search(text)]


def _join_path(directory: Path, name: str) -> Path:
    return directory / name.replace("\\", "/")


def _describe_cell(cell: Cell) -> str:
    text = format_cell(cell)
    if not isinstance(cell, str | int | float):
        return f"the date {text!r}"
    if text.startswith("="):
        return f"the formula {text!r}, which was never calculated; calculate and save the table in a spreadsheet"
    return repr(text)
