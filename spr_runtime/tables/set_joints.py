"""The columns of a table of set joints, which has a row for each rivet that a line has set."""

import os
from collections.abc import Collection, Iterator
from functools import partial
from pathlib import Path

from spr_runtime.tables import size_limits
from spr_runtime.tables.columns import LIMIT_COLUMNS, Column
from spr_runtime.tables.reader import stream_table
from spr_runtime.tables.schema import ColumnMap
from spr_runtime.tables.source import DELIMITERS, Source
from spr_runtime.tables.table import Row, add_source_to_errors

ALWAYS_REQUIRED = ("joint", "force_curve")
COLUMNS = (
    Column("joint", ("recipe", "program", "programme", "program no", "joint id", "joint no"), ranked=True),
    Column("stack_mm", ("stack", "stack thickness", "stack height", "total thickness", "gauged stack")),
    Column("rivet_length_mm", ("gauged rivet length",)),
    Column("head_height_mm", ("head mm", "rivet head height", "gauged head height", "head position")),
    Column("force_curve", ("curve", "force curve counts", "force values"), optional_unit="kn"),
    Column("stroke_step_mm", ("step mm", "travel step")),
    Column("values_per_mm", ("samples per mm", "points per mm")),
    Column("stroke_mm", ("stroke curve", "stroke values", "travel curve", "travel values")),
    Column("id", ("rivet id", "serial", "serial no", "cycle", "no"), ranked=True),
    Column("force_scale_kn", ("scale", "curve scale", "kn per count", "force scale kn per count", "scale per count")),
    Column("peak_force_kn", ("max force kn", "maximum force kn", "fmax kn")),
    *LIMIT_COLUMNS,
)


def stream_set_joint_rows(
    source: Source,
    columns: ColumnMap | None = None,
    *,
    encoding: str | None = None,
    required_names: Collection[str] = (),
) -> Iterator[Row]:
    """Yield the rows. The table must have the columns in `required_names` besides ALWAYS_REQUIRED."""
    required = [column for column in COLUMNS if column.name in (*ALWAYS_REQUIRED, *required_names)]
    optional = [column for column in COLUMNS if column not in required]
    rows = stream_table(source, required, optional, columns=columns, encoding=encoding)
    first_row = next(rows)
    if first_row.header.encoding and isinstance(source, str | os.PathLike) and Path(source).is_file():
        with add_source_to_errors(first_row.header.source):
            _check_line_count(Path(source), first_row)
    yield first_row
    yield from rows


def _check_line_count(path: Path, first_row: Row) -> None:
    """Refuse a text table that has too many rows before any is used. Empty lines at its end do not count."""
    if path.stat().st_size <= size_limits.MAX_STREAMED_ROWS:
        return
    with path.open(encoding=first_row.header.encoding, errors="replace") as file:
        lines = iter(partial(file.readline, size_limits.MAX_LINE_CHARACTERS), "")
        for row_count, line in enumerate(lines, 2 - first_row.line):
            if row_count > size_limits.MAX_STREAMED_ROWS and line.strip(f"{DELIMITERS} \n"):
                size_limits.check_count(row_count, size_limits.MAX_STREAMED_ROWS, "rows")
