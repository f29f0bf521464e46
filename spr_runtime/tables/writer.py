"""Writing of CSV and XLSX tables. Text is escaped so that a spreadsheet never runs it as a formula."""

import codecs
import csv
import io
import math
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import batched, chain
from typing import IO

from spr_runtime.errors import InputError
from spr_runtime.storage import StrPath, escape_surrogates, require_suffix, write_atomically
from spr_runtime.tables.cells import FORMULA_PREFIXES, Cell, parse_cell_number

CellRows = Iterable[Sequence[Cell]]

SUFFIXES = (".csv", ".xlsx")
MIN_COLUMN_WIDTH = 12
MAX_COLUMN_WIDTH = 60
MAX_XLSX_TEXT_LENGTH = 32_767  # openpyxl truncates longer text
ROWS_PER_BLOCK = 256
BLOCK_BYTES = 2**20
# Characters that XML cannot hold or would change, and text that looks like their XLSX escape sequence.
_NEEDS_ESCAPE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


def write_table(path: StrPath, rows: CellRows) -> None:
    """Write `rows`, the first of which is the header, in the format of the path's suffix."""
    suffix = require_suffix(path, SUFFIXES)
    with tempfile.SpooledTemporaryFile(BLOCK_BYTES) as spool:  # so that a long table is never all in memory
        bom = b""
        if suffix == ".xlsx":
            _write_xlsx(rows, spool)
        else:
            for block in encode_csv_blocks(rows):
                spool.write(block)
                bom = bom if block.isascii() else codecs.BOM_UTF8  # Excel needs it to detect UTF-8
        spool.seek(0)
        write_atomically(path, chain([bom], iter(partial(spool.read, BLOCK_BYTES), b"")))


def encode_csv_blocks(rows: CellRows) -> Iterator[bytes]:
    """Yield UTF-8 CSV in blocks of ROWS_PER_BLOCK rows."""
    for block in batched(rows, ROWS_PER_BLOCK):
        yield format_csv(block).encode()


def format_csv(rows: CellRows) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(map(_escape_formula, row) for row in rows)
    return escape_surrogates(text.getvalue())


def _escape_formula(cell: Cell) -> Cell:
    if isinstance(cell, str) and cell.lstrip(" ").startswith(FORMULA_PREFIXES) and parse_cell_number(cell) is None:
        return f"'{cell}"
    return cell


def _escape_xlsx_text(cell: str) -> str:
    text = _NEEDS_ESCAPE.sub(lambda match: f"_x{ord(match[0]):04X}_", escape_surrogates(cell))
    if len(text) > MAX_XLSX_TEXT_LENGTH:
        raise InputError(
            f"the cell {cell[:20]!r}... has {len(text):,} characters, and XLSX holds {MAX_XLSX_TEXT_LENGTH:,}; "
            "write CSV",
            "cell_too_long",
            length=len(text),
            limit=MAX_XLSX_TEXT_LENGTH,
        )
    return text


def _write_xlsx(rows: CellRows, file: IO[bytes]) -> None:
    from openpyxl import Workbook
    from openpyxl.cell.cell import WriteOnlyCell
    from openpyxl.utils import get_column_letter

    book = Workbook(write_only=True)
    sheet = book.create_sheet("spr")
    sheet.freeze_panes = "B2"

    def convert_cell(cell: Cell) -> object:
        if isinstance(cell, float) and not math.isfinite(cell):
            cell = str(cell)
        if not isinstance(cell, str) or not cell:
            return None if cell == "" else cell
        text = WriteOnlyCell(sheet, _escape_xlsx_text(cell))
        text.data_type = "s"
        return text

    with closing(sheet):  # otherwise openpyxl prints a traceback if `rows` raises an exception
        for index, row in enumerate(rows):
            if index == 0:
                for column, heading in enumerate(row, 1):
                    width = min(max(MIN_COLUMN_WIDTH, len(str(heading)) + 2), MAX_COLUMN_WIDTH)
                    sheet.column_dimensions[get_column_letter(column)].width = width
            sheet.append(list(map(convert_cell, row)))
    book.save(file)
