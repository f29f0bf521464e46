"""The options and notes of commands that read tables. The readers are imported lazily: one joint does not need them."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from spr_runtime.cli.advice import format_reason
from spr_runtime.cli.printing import print_line
from spr_runtime.errors import InputError
from spr_runtime.recipe.catalogue import Catalogue
from spr_runtime.tables.columns import Column
from spr_runtime.tables.headings import parse_heading
from spr_runtime.tables.schema import ColumnMap, get_default_heading
from spr_runtime.tables.table import Header, NamedEntries, Row

if TYPE_CHECKING:
    from spr_runtime.tables.joints import JointRow

MAX_ITEMS_LISTED = 20

MaterialsFile = Annotated[Path | None, typer.Option(metavar="F.csv", help="A table of your own materials.")]
RivetsFile = Annotated[Path | None, typer.Option(metavar="F.csv", help="A table of your rivets by part number.")]
DiesFile = Annotated[Path | None, typer.Option(metavar="F.csv", help="A table of your dies by part number.")]
MappedColumns = Annotated[
    list[str] | None,
    typer.Option("--column", metavar="HEADING=NAME", help="Read your column HEADING as NAME. May be repeated."),
]
IgnoredColumns = Annotated[
    list[str] | None,
    typer.Option("--keep", metavar="HEADING", help="Pass your column HEADING through unused. May be repeated."),
]
Encoding = Annotated[
    str | None, typer.Option(metavar="NAME", help="The encoding of CSV tables, such as cp1250. By default detected.")
]


@dataclass(frozen=True)
class UserTables:
    """The user's materials and tools, and the settings for reading a command's tables."""

    catalogue: Catalogue
    columns: ColumnMap
    files: tuple[Path, ...]
    """The files that `catalogue` was read from, including outlines. They are inputs for `batch.check_outputs`."""
    encoding: str | None = None

    def read_joints(
        self, path: Path, *, tooling: bool = True, understood: Iterable[Column | str] = (), measured: bool = False
    ) -> list["JointRow"]:
        """Read a table of joints, and print the notes on it."""
        from spr_runtime.tables.joints import read_joints

        rows = read_joints(
            path,
            self.catalogue,
            tooling=tooling,
            columns=self.columns,
            encoding=self.encoding,
            understood=understood,
            measured=measured,
        )
        print_notes(rows, _find_failure_headings(rows) if measured else ())
        return rows


def _find_failure_headings(rows: Sequence[Row]) -> Collection[str]:
    """Return the headings of the columns in which a lab's table reports failed joints."""
    from spr_runtime.lab.results import LabResultReader

    findings = LabResultReader(rows[0].header)
    for row in rows:
        findings.read_failures(row)
    return findings.headings


def read_user_tables(
    materials: MaterialsFile = None,
    rivets: RivetsFile = None,
    dies: DiesFile = None,
    column: MappedColumns = None,
    keep: IgnoredColumns = None,
    encoding: Encoding = None,
) -> UserTables:
    """Read the tables of --materials, --rivets and --dies, and print the notes on each."""
    columns = parse_column_map(column, keep)
    if not (materials or rivets or dies):
        return UserTables(Catalogue(), columns, (), encoding)
    from spr_runtime.tables.tools import read_dies, read_materials, read_rivets

    user_materials = read_materials(materials, columns=columns, encoding=encoding) if materials else None
    user_rivets = read_rivets(rivets, columns=columns, encoding=encoding) if rivets else None
    user_dies = read_dies(dies, columns=columns, encoding=encoding) if dies else None
    files = [path for path in (materials, rivets, dies) if path]
    for table in (user_materials, user_rivets, user_dies):
        if table:
            print_notes(table)
            files += table.files
    return UserTables(Catalogue(user_materials, user_rivets, user_dies), columns, tuple(files), encoding)


def parse_column_map(column: Sequence[str] | None, keep: Sequence[str] | None) -> ColumnMap:
    """Combine the values of --column and --keep into the `columns` argument of the readers."""
    columns: dict[str, str | None] = dict.fromkeys(heading.strip() for heading in keep or ())
    for pair in column or ():
        heading, _, name = (part.strip() for part in pair.rpartition("="))
        if not heading or not name:
            message = f'--column needs HEADING=NAME, such as "Flushness=head_height_mm", not {pair!r}'
            raise InputError(message, "invalid_column_option", value=pair)
        if columns.setdefault(heading, name) != name:
            message = f"--column and --keep name the heading {heading!r} twice"
            raise InputError(message, "conflicting_column_options", heading=heading)
    return columns


def print_notes(table: Sequence[Row] | NamedEntries[Any], failure_headings: Collection[str] = ()) -> None:
    """Print on standard error how a table was interpreted. `table` is what a reader returned."""
    from spr_runtime.tables.joints import DEFAULTS, JointRow

    if isinstance(table, NamedEntries):
        header = table.header
        defaults = {_describe_default(name): count for name, count in table.defaults.items()}
    else:
        header = table[0].header
        names = (name for row in table if isinstance(row, JointRow) for name in row.defaults)
        defaults = Counter(f"{name} {DEFAULTS[name]}" for name in names)
    print_line(_format_notes(header, len(table), defaults, failure_headings), err=True)


def print_header_notes(header: Header, row_count: int) -> None:
    """Like `print_notes`, for a streamed table."""
    print_line(_format_notes(header, row_count, {}, ()), err=True)


def _describe_default(name: str) -> str:
    return {"pip_mm": "pip_mm 0", "style": "style C"}.get(name, f"typical {name}")


def _format_notes(
    header: Header, row_count: int, defaults: Mapping[str, int], failure_headings: Collection[str]
) -> str:
    hidden = f", {header.hidden_row_count:,} of them hidden" if header.hidden_row_count else ""
    used_columns = sorted(header.column_indices.items(), key=lambda item: item[1])
    failure_indices = [index for index in header.unused_indices if header.headings[index] in failure_headings]
    sections = {
        "used": [_describe_match(_format_heading(header, index), name) for name, index in used_columns],
        "read for failures": [_format_heading(header, index) for index in failure_indices],
        "passed through": [
            _format_heading(header, index) for index in header.unused_indices if index not in failure_indices
        ],
        "defaults": [
            default if count == row_count else f"{default} ({_format_row_count(count)})"
            for default, count in defaults.items()
        ],
        "skipped as comments, totals or headers": [f"line {number}" for number in header.skipped_lines],
    }
    lines = [f"{header.source}: read {_format_row_count(row_count)}{hidden}"]
    lines += [f"  {format_reason(note)}" for note in header.notes]
    for title, items in sections.items():
        omitted = f" and {len(items) - MAX_ITEMS_LISTED:,} more" if len(items) > MAX_ITEMS_LISTED else ""
        if items:
            lines.append(f"  {title}: {', '.join(items[:MAX_ITEMS_LISTED])}{omitted}")
    return "\n".join(lines)


def _format_row_count(count: int) -> str:
    return "1 row" if count == 1 else f"{count:,} rows"


def _format_heading(header: Header, index: int) -> str:
    return " ".join(header.headings[index].split()) or get_default_heading(index)


def _describe_match(heading: str, name: str) -> str:
    return heading if parse_heading(heading).key == parse_heading(name).key else f"{heading} as {name}"
