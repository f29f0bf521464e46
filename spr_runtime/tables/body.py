"""Classification of the lines below a header: data, comments, totals, and rows whose cells are shifted."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from spr_runtime.errors import InputError, Reason
from spr_runtime.tables import size_limits
from spr_runtime.tables.cells import Line, format_cell, get_column_unit, is_missing, parse_cell_number
from spr_runtime.tables.headings import parse_heading
from spr_runtime.tables.layout import Layout
from spr_runtime.tables.schema import Schema
from spr_runtime.tables.unknown_columns import COMMENT_WORDS

_TOTAL_LABEL = re.compile(
    r"(?<![\w-])((sub|grand)?tota(l[es]?|al)|sum(m[ae])?|(gesamt|zwischen)(summe)?|ergebnis|average|mean)(?![\w-])"
    r"|合计|合計|总计|小计|小計|합계|итого",
    re.IGNORECASE,
)
_SPREADSHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]|#N/A|#NV")
_NUMBERED_ID = re.compile(r"#\d+")
_SHORT_ID = re.compile(r"#\S+|# \S*\d\S*")
_CODE_FENCE = "```"
_INTEGER_PART = re.compile(r"[+-]?\d+|\d[\d.]*[xp]\d+|[\d.]+x[\d.]+p\d+")  # of a number, or of the name of a die
_FRACTIONAL_PART = re.compile(r"\d{1,3}( ?(mm|kN)|p[\d.]+)?")


def read_data_lines(layout: Layout, schema: Schema) -> tuple[list[Line], list[int]]:
    """Return the data lines, and the line numbers of comments, totals and repeated headers."""
    skipped: list[int] = []
    lines = list(filter_data_lines(_enforce_size_limits(iter_body_lines(layout)), layout, schema, skipped))
    if len(lines) > 2 and _is_last_line_sum(lines, schema.find_required_indices(layout.headings)):
        skipped.append(lines.pop().number)
    return lines, sorted(skipped)


def filter_data_lines(lines: Iterable[Line], layout: Layout, schema: Schema, skipped: list[int]) -> Iterator[Line]:
    """Yield the data lines, and append the number of each other non-empty line to `skipped`."""
    required = schema.find_required_indices(layout.headings)
    numeric = [index for index, column in zip(required, schema.required, strict=True) if column.unit]
    header_texts = [line.list_filled_texts() for line in layout.header_lines]
    for line in lines:
        texts = line.list_filled_texts()
        if all(map(is_missing, texts)):
            continue
        if texts in header_texts or _is_comment(line, texts, required, numeric) or _is_total(line, texts, required):
            skipped.append(line.number)
        elif _is_header(texts, schema):
            message = f"another table with other headings starts on line {line.number}; put each table in its own file"
            raise InputError(message, "multiple_tables", line=line.number)
        else:
            yield line


def iter_body_lines(layout: Layout) -> Iterator[Line]:
    return (line for line in layout.reader.read_lines() if line.number > layout.header_lines[-1].number)


def _enforce_size_limits(lines: Iterable[Line]) -> Iterator[Line]:
    row_count = 0
    cell_count = 0
    for line in lines:
        row_count += any(line.cells)
        cell_count += len(line.cells)
        size_limits.check_count(row_count, size_limits.MAX_ROWS, "rows")
        size_limits.check_count(cell_count, size_limits.MAX_CELLS, "cells")
        yield line


def _is_header(texts: list[str], schema: Schema) -> bool:
    if any(parse_cell_number(text) is not None for text in texts) or len(texts) < max(2, len(schema.required)):
        return False
    return not schema.list_missing_columns(texts)


def _is_comment(line: Line, texts: list[str], required: Sequence[int], numeric: Sequence[int]) -> bool:
    """Return whether the line is a comment. A row with an id such as #12 is not, even if it is incomplete."""
    if texts == [_CODE_FENCE]:
        return True
    if not texts[0].startswith("#") or _SPREADSHEET_ERROR.fullmatch(texts[0]):
        return False
    has_size = any(parse_cell_number(line.get_cell(index), "mm") is not None for index in numeric)
    if _NUMBERED_ID.fullmatch(texts[0]) or (has_size and _SHORT_ID.fullmatch(texts[0])):
        return False
    if len(texts) == 1 or len(line.cells) <= max(required):
        return True
    if not texts[0].startswith("# "):
        return not any(character.isdigit() for text in texts[1:] for character in text)
    if numeric and not has_size:
        return True
    with_digits = [index for index in required if re.search(r"\d", format_cell(line.get_cell(index)))]
    return _has_empty_cell(line, required) or len(with_digits) < min(2, len(required))


def _count_labels(texts: list[str]) -> int:
    return sum(parse_cell_number(text) is None and not text.startswith("=") for text in texts)


def _has_empty_cell(line: Line, indices: Sequence[int]) -> bool:
    return not all(format_cell(line.get_cell(index)) for index in indices)


def _is_total(line: Line, texts: list[str], required: Sequence[int]) -> bool:
    """Return whether the first cell has a word such as "Total", and two of three further indicators hold."""
    if not _TOTAL_LABEL.search(texts[0]):
        return False
    is_word_alone = bool(_TOTAL_LABEL.fullmatch(texts[0].strip(":")))
    is_rest_numeric = _count_labels(texts) == 1
    return is_word_alone + is_rest_numeric + _has_empty_cell(line, required) >= 2


def _is_last_line_sum(lines: list[Line], required: Sequence[int]) -> bool:
    """Return whether the last line is a total, whatever its label: it is incomplete, and holds the column sums."""
    last = lines[-1]
    if not _has_empty_cell(last, required) or _count_labels(last.list_filled_texts()) > 1:
        return False
    totals = {index: total for index, cell in enumerate(last.cells) if (total := parse_cell_number(cell)) is not None}
    for index, total in totals.items():
        column_sum = sum(parse_cell_number(line.get_cell(index)) or 0 for line in lines[:-1])
        if not math.isclose(total, column_sum, rel_tol=1e-3):
            return False
    return any(totals.values())


def find_shifted_lines(lines: Sequence[Line], layout: Layout, column_indices: Mapping[str, int]) -> dict[int, Reason]:
    """Return, by line number, why a CSV row may not line up with the headings, as after an unquoted decimal comma."""
    delimiter = layout.reader.delimiter
    if not delimiter:
        return {}
    width = len(layout.headings)
    length_counts = Counter(len(line.cells) for line in lines)
    usual_length = min(width, min(length_counts, key=lambda length: (-length_counts[length], length)))
    numeric = [index for name, index in column_indices.items() if get_column_unit(name) or name == "die"]
    # A known column validates its own cells, and an alloy or a part number may consist of digits only.
    unchecked = {index + 1 for index in numeric} - set(column_indices.values())
    textual = {index for index in unchecked if _is_text_column(lines, layout, index)}
    reasons = {}
    for line in lines:
        counts = f"{len(line.cells)} cells under {width} headings"
        if number := _find_split_number(line, layout, numeric, usual_length, textual):
            prefix = f"{counts}: " if len(line.cells) > width else ""
            message = f"{prefix}is {number} one number? Write it with a decimal point, or in quotes"
            reasons[line.number] = Reason("split_number", message, {"value": number})
        elif any(map(format_cell, line.cells[width:])):
            message = f"{counts}; is a heading missing, or is there a {delimiter!r} in a cell?"
            values = {"cell_count": len(line.cells), "heading_count": width, "delimiter": delimiter}
            reasons[line.number] = Reason("too_many_cells", message, values)
    return reasons


def _is_text_column(lines: Sequence[Line], layout: Layout, index: int) -> bool:
    """Return whether the column is for comments, or at least half of its cells are words."""
    heading = layout.headings[index] if index < len(layout.headings) else ""
    if COMMENT_WORDS.intersection(parse_heading(heading).words):
        return True
    texts = [format_cell(line.get_cell(index)) for line in lines if not is_missing(line.get_cell(index))]
    return 2 * sum(not text[0].isdigit() and parse_cell_number(text) is None for text in texts) >= len(texts) > 0


def _find_split_number(
    line: Line, layout: Layout, numeric: Sequence[int], usual_length: int, textual: set[int]
) -> str | None:
    """Return an integer and the digits of the next cell, if the line is too long or that cell is in a text column."""
    if layout.reader.delimiter != ",":
        return None
    for index in numeric:
        integer_part = format_cell(line.get_cell(index))
        fractional_part = format_cell(line.get_cell(index + 1))
        if not (_INTEGER_PART.fullmatch(integer_part) and _FRACTIONAL_PART.fullmatch(fractional_part)):
            continue
        is_too_long = len(line.cells) > (len(layout.headings) if index + 1 in numeric else usual_length)
        if is_too_long or index + 1 in textual:
            return f"{integer_part},{fractional_part}"
    return None
