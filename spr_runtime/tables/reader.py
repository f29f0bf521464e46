"""Reading of CSV and XLSX tables into rows, at once or as a stream."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice, takewhile
from pathlib import Path

from spr_runtime.errors import InputError, Reason
from spr_runtime.tables import size_limits
from spr_runtime.tables.body import filter_data_lines, find_shifted_lines, iter_body_lines, read_data_lines
from spr_runtime.tables.cells import Line, format_cell, normalize_cell, normalize_heading
from spr_runtime.tables.columns import Column, resolve_columns
from spr_runtime.tables.layout import Layout, find_layout
from spr_runtime.tables.schema import ColumnMap, Schema, get_default_heading
from spr_runtime.tables.source import Source, Upload, create_readers, create_streaming_readers, load_source
from spr_runtime.tables.table import Header, Row, add_source_to_errors
from spr_runtime.tables.unknown_columns import UNUSED_PREFIX, ColumnCheck, UnknownColumn, check_limit_column
from spr_runtime.text_values import MISSING_MARKERS

INPUT_PREFIX = "input"
"""Output tables add it to a user's heading that equals one of their own."""
MAX_COLUMNS_REPORTED = 5
STREAM_CHUNK_LINES = 200
_PLACEHOLDER_HEADING = re.compile(r"(Unnamed: |Column)\d+|")  # what pandas and Excel write for a missing heading


def read_table(
    source: Source,
    required: Iterable[Column | str],
    optional: Iterable[Column | str] = (),
    *,
    columns: ColumnMap | None = None,
    encoding: str | None = None,
    check_column: ColumnCheck | None = None,
) -> list[Row]:
    """Return the rows below the first header that has the `required` columns. There is at least one.

    Columns that are neither required nor `optional` are passed through. One that has no heading, or that
    `check_column` rejects, raises `InputError` unless `columns` maps it. `encoding` is detected if it is None.
    """
    schema = Schema(resolve_columns(required), resolve_columns(optional), columns)
    name, content = load_source(source)
    with add_source_to_errors(name):
        layout = find_layout(create_readers(content, encoding), schema)
        _check_sheet_row_count(layout, size_limits.MAX_ROWS)
        lines, skipped = read_data_lines(layout, schema)
        header = _build_header(name, layout, schema, lines, encoding)
        header.directory = None if isinstance(source, Upload) else Path(source).parent
        header.skipped_lines = tuple(skipped)
        rows = _build_rows(header, layout, lines)
        _check_unknown_columns(rows, schema, check_column)
    return rows


def stream_table(
    source: Source,
    required: Iterable[Column | str],
    optional: Iterable[Column | str] = (),
    *,
    columns: ColumnMap | None = None,
    encoding: str | None = None,
) -> Iterator[Row]:
    """Like `read_table`, for a table that does not fit in memory. The first chunk of rows determines the columns.

    A stray quotation mark invalidates only its own row. The header's counts are complete after the last row.
    """
    schema = Schema(resolve_columns(required), resolve_columns(optional), columns)
    name, readers = create_streaming_readers(source, encoding)
    with add_source_to_errors(name):
        layout = find_layout(readers, schema)
        _check_sheet_row_count(layout, size_limits.MAX_STREAMED_ROWS)
        skipped: list[int] = []
        remaining = filter_data_lines(iter_body_lines(layout), layout, schema, skipped)
        lines = list(islice(remaining, STREAM_CHUNK_LINES))
        header = _build_header(name, layout, schema, lines, encoding)
        rows = _build_rows(header, layout, lines)
        _check_unknown_columns(rows, schema, check_limit_column)
        while rows:
            row_count = rows[-1].line - layout.header_lines[-1].number
            size_limits.check_count(row_count, size_limits.MAX_STREAMED_ROWS, "rows")
            yield from rows
            lines = list(islice(remaining, STREAM_CHUNK_LINES))
            rows = _build_rows(header, layout, lines) if lines else []
        header.skipped_lines = tuple(skipped)


def deduplicate_headings(output_headings: Iterable[str], headings: Mapping[int, str]) -> dict[int, str]:
    """Add INPUT_PREFIX to each of the user's `headings` until it differs from `output_headings` and from the others."""
    reserved_keys = set(map(normalize_heading, output_headings))
    unique_headings = {}
    for index, original in headings.items():
        heading = original
        while normalize_heading(heading) in reserved_keys:
            heading = f"{INPUT_PREFIX}_{heading}"
        if key := normalize_heading(heading):
            reserved_keys.add(key)
        unique_headings[index] = heading
    return unique_headings


def _check_sheet_row_count(layout: Layout, max_rows: int) -> None:
    """Refuse a sheet that has too many rows before they are parsed."""
    if count_rows := layout.reader.count_filled_rows:
        size_limits.check_count(count_rows() - layout.header_lines[-1].number, max_rows, "rows")


def _build_header(
    name: str, layout: Layout, schema: Schema, lines: Sequence[Line], stated_encoding: str | None
) -> Header:
    if not lines:
        raise InputError("there are no rows under the header", "no_rows")
    width = _count_columns(layout, lines)
    headings = (*layout.headings, *[""] * width)[:width]
    matches = schema.match_headings(headings)
    encoding = layout.reader.encoding
    notes = []
    if stated_encoding is None and encoding not in ("", "ascii", "utf_8", "utf_16"):
        notes.append(Reason("guessed_encoding", f"the encoding was guessed as {encoding}", {"encoding": encoding}))
    first_line = layout.header_lines[0].number
    return Header(
        source=name,
        headings=headings,
        column_indices={column: indices[0] for column, indices in matches.indices.items()},
        ignored_indices=frozenset(matches.ignored_indices),
        encoding=encoding,
        notes=tuple(notes),
        preamble=tuple(takewhile(lambda line: line.number < first_line, layout.reader.preview_lines())),
    )


def _build_rows(header: Header, layout: Layout, lines: Sequence[Line]) -> list[Row]:
    header.hidden_row_count += sum(line.hidden for line in lines)
    # A column beyond the last heading belongs to the table if the user's column map names it.
    named_width = max(*header.column_indices.values(), *header.ignored_indices, len(layout.headings) - 1) + 1
    headings = [*layout.headings, *[""] * named_width][:named_width]
    shift_reasons = find_shifted_lines(lines, layout._replace(headings=headings), header.column_indices)
    width = len(header.headings)
    rows = []
    for line in lines:
        cells = (*line.cells, *[None] * width)[:width]
        rows.append(Row(header, line.number, cells, line.parse_reason or shift_reasons.get(line.number)))
    return rows


def _count_columns(layout: Layout, lines: Sequence[Line]) -> int:
    """Return the number of columns up to the last that has a heading or a value."""
    width = max(position for position, heading in enumerate(layout.headings, 1) if heading)
    for line in lines:
        filled = [position for position, cell in enumerate(line.cells[width:], width + 1) if format_cell(cell)]
        width = max(filled, default=width)
    size_limits.check_count(width, size_limits.MAX_COLUMNS, "columns")
    size_limits.check_count(width * len(lines), size_limits.MAX_CELLS, "cells")
    return width


def _check_unknown_columns(rows: Sequence[Row], schema: Schema, check_column: ColumnCheck | None) -> None:
    header = rows[0].header
    resolved_indices = {*header.column_indices.values(), *header.ignored_indices}
    aligned_rows = [row for row in rows if not row.parse_reason]
    keys = set(map(normalize_heading, header.headings))
    causes = {}
    for index, heading in enumerate(header.headings):
        if index in resolved_indices or _has_output_prefix(heading, keys):
            continue
        distinct = dict.fromkeys(normalize_cell(row.cells[index]) for row in aligned_rows)
        texts = [text for text in distinct if text.casefold() not in MISSING_MARKERS]
        if not texts:
            continue
        if _PLACEHOLDER_HEADING.fullmatch(heading):
            if not _is_row_index(index, texts, len(aligned_rows)):
                cause = f"it has no heading, and cells such as {texts[0][:40]!r}"
                causes[heading or get_default_heading(index)] = cause
        elif check_column and (rejection := check_column(UnknownColumn(heading, texts, header.column_indices))):
            causes[heading] = rejection
    if causes:
        candidates = [
            name for name in schema.columns if name not in header.column_indices and not name.startswith(INPUT_PREFIX)
        ]
        raise _build_unknown_column_error(causes, candidates)


def _has_output_prefix(heading: str, keys: set[str]) -> bool:
    """Return whether this package wrote the heading, for a column that it passed through."""
    prefix, _, rest = heading.partition("_")
    return prefix == UNUSED_PREFIX or (prefix == INPUT_PREFIX and normalize_heading(rest) in keys)


def _is_row_index(index: int, texts: list[str], row_count: int) -> bool:
    """Return whether the column is the index that pandas and R write first."""
    return index == 0 and len(texts) == row_count and all(text.isdecimal() for text in texts)


def _build_unknown_column_error(causes: dict[str, str], candidates: list[str]) -> InputError:
    clauses = [f"the column {heading!r} would be ignored, but {cause}" for heading, cause in causes.items()]
    if len(clauses) > MAX_COLUMNS_REPORTED:
        clauses[MAX_COLUMNS_REPORTED:] = [f"so would {len(clauses) - MAX_COLUMNS_REPORTED} more"]
    message = f"{'; '.join(clauses)}. A column can be passed through unused"
    if candidates:
        message += f", or mapped to one of {', '.join(candidates)}"
    first = " ".join(next(iter(causes)).split())
    return InputError(
        message,
        "unknown_column",
        advice=f'use columns={{"{first}": None}} to pass it through, or columns={{"{first}": "NAME"}} to map it',
        heading=first,
        headings=list(causes),
        candidates=candidates,
    )
