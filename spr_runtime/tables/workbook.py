"""Streaming reader of the cells of an XLSX workbook."""

import io
import re
import tempfile
import warnings
import weakref
import zipfile
from array import array
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import IO, Any, NamedTuple

from openpyxl.cell.text import Text
from openpyxl.reader.excel import ExcelReader
from openpyxl.utils.cell import get_column_letter, range_boundaries
from openpyxl.utils.escape import unescape
from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS
from openpyxl.xml.functions import iterparse

from spr_runtime.errors import InputError
from spr_runtime.tables.cells import Cell, Line
from spr_runtime.tables.size_limits import MAX_COLUMNS, check_byte_count

BLOCK_BYTES = 2**22
STRICT_NAMESPACES = {
    b"purl.oclc.org/ooxml/%s/%s" % names: b"schemas.openxmlformats.org/%s/2006/%s" % names
    for names in ((b"spreadsheetml", b"main"), (b"officeDocument", b"relationships"))
}
_RECALCULATION_FLAG = re.compile(rb'(fullCalcOnLoad|forceFullCalc)="(1|true)"|calcMode="manual"')
_CELL_VALUE = re.compile(rb"[<:][vt](?: [^>]*)?>[^<]")
_MERGED_RANGE = re.compile(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')


@contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which no cell's value needs
            yield
    except InputError:
        raise
    except Exception as error:  # openpyxl has no exception class, and lets those of its parsers through
        raise InputError(
            f"not an XLSX workbook, or a corrupt one ({error}); save it as XLSX or CSV",
            "invalid_workbook",
            detail=str(error),
        ) from error


class _SheetParser(WorkSheetParser):  # type: ignore[misc]
    """openpyxl's internal streaming parser. The public API does not report hidden rows, and pads each row."""

    is_calculated = True

    def parse_cell(self, element: Any) -> dict[str, Any]:
        """Keep an uncalculated formula as its text, so that it is not read as 0 or as an empty cell."""
        cell: dict[str, Any] = super().parse_cell(element)
        value = cell["value"]
        formula = element.find(FORMULA_TAG)
        is_empty = value is None and cell["data_type"] == "n"
        is_placeholder = not value and not self.is_calculated
        if formula is not None and (is_empty or is_placeholder):
            cell["value"] = f"={formula.text or '...'}"
        elif isinstance(value, str):
            cell["value"] = unescape(value)  # a workbook stores a carriage return as _x000D_
        return cell


class _SharedStrings:
    """A workbook's shared string table. It is parsed as far as it is used, and spooled to disk past BLOCK_BYTES."""

    def __init__(self, xml: IO[bytes]) -> None:
        self._file = tempfile.SpooledTemporaryFile(BLOCK_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._end_offsets = array("Q", [0])
        self._nodes = (node for _, node in iterparse(xml) if node.tag == f"{{{SHEET_MAIN_NS}}}si")

    def __getitem__(self, index: int) -> str:
        for node in islice(self._nodes, max(index + 2 - len(self._end_offsets), 0)):
            text = Text.from_tree(node).content.replace("x005F_", "")
            self._file.seek(self._end_offsets[-1])
            self._end_offsets.append(self._end_offsets[-1] + self._file.write(text.encode()))
            node.clear()
        self._file.seek(self._end_offsets[index])
        return self._file.read(self._end_offsets[index + 1] - self._end_offsets[index]).decode()


class _WorkbookReader(ExcelReader):  # type: ignore[misc]
    """Reads no sheet. openpyxl would parse all of one that does not state its dimensions."""

    def read_strings(self) -> None:
        if (part := self.package.find(SHARED_STRINGS)) is not None:
            self.shared_strings = _SharedStrings(self.archive.open(part.PartName[1:]))

    def read_worksheets(self) -> None:
        self.visible_sheet_paths = {
            sheet.name: relation.target
            for sheet, relation in self.parser.find_sheets()
            if sheet.state == "visible" and relation.target in self.valid_files and "chartsheet" not in relation.Type
        }


class _SheetIndex(NamedTuple):
    merged_last_rows: dict[tuple[int, int], int]
    """The last row of each merged range, by its first (row, column)."""
    filled_row_count: int


class Workbook:
    """A workbook whose sheets are parsed while they are unpacked, so that none is held in memory."""

    def __init__(self, content: bytes | Path, max_unpacked_bytes: int) -> None:
        with _translate_errors():
            file: IO[bytes] = io.BytesIO(content) if isinstance(content, bytes) else content.open("rb")
            weakref.finalize(self, file.close)
            self._archive = zipfile.ZipFile(file)
            unpacked_bytes = sum(entry.file_size for entry in self._archive.infolist())
            check_byte_count(unpacked_bytes, max_unpacked_bytes, "MB unpacked")
            workbook_xml = b"".join(
                self._archive.read(name) for name in self._archive.namelist() if _is_workbook_part(name)
            )
            if any(namespace in workbook_xml for namespace in STRICT_NAMESPACES):
                file = io.BytesIO(_convert_to_transitional(self._archive))
            reader = _WorkbookReader(file, read_only=True, data_only=True, keep_links=False)
            reader.read()
            self._archive = reader.archive
            self._book = reader.wb
        # A program that cannot calculate stores 0 for each formula, and asks the spreadsheet to do it on opening.
        self._is_calculated = not _RECALCULATION_FLAG.search(workbook_xml)
        self._shared_strings = reader.shared_strings
        self._sheet_paths: dict[str, str] = reader.visible_sheet_paths
        self._sheet_indices: dict[str, _SheetIndex] = {}
        self.sheet_titles = list(self._sheet_paths)

    def count_filled_rows(self, title: str) -> int:
        return self._load_index(title).filled_row_count

    def read_lines(self, title: str) -> Iterator[Line]:
        """Yield the rows of a sheet. Vertically merged cells all get the value of their first cell."""
        last_rows = self._load_index(title).merged_last_rows
        with _translate_errors():
            parser = self._create_parser(self._archive.open(self._sheet_paths[title]))
            rows = parser.parse()
        merged: dict[int, tuple[int, Cell]] = {}
        while True:
            with _translate_errors():
                number, raw_cells = next(rows, (0, None))
            if raw_cells is None:
                return
            values = {cell["column"]: cell["value"] for cell in raw_cells if cell["value"] is not None}
            merged = {column: entry for column, entry in merged.items() if entry[0] >= number}
            for column, value in values.items():
                if (number, column) in last_rows:
                    merged[column] = (last_rows[number, column], value)
            values |= {column: value for column, (_, value) in merged.items()}
            hidden = parser.row_dimensions.pop(str(number), {}).get("hidden") in ("1", "true")
            yield Line(number, _list_cells(values, number), hidden)

    def _load_index(self, title: str) -> _SheetIndex:
        if title not in self._sheet_indices:
            with _translate_errors(), self._archive.open(self._sheet_paths[title]) as xml:
                self._sheet_indices[title] = _scan_sheet(xml)
        return self._sheet_indices[title]

    def _create_parser(self, xml: IO[bytes]) -> _SheetParser:
        parser = _SheetParser(
            xml,
            self._shared_strings,
            data_only=True,
            epoch=self._book.epoch,
            date_formats=self._book._date_formats,
            timedelta_formats=self._book._timedelta_formats,
        )
        parser.is_calculated = self._is_calculated
        return parser


def _is_workbook_part(name: str) -> bool:
    return name.endswith("workbook.xml")


def _convert_to_transitional(archive: zipfile.ZipFile) -> bytes:
    """Convert a Strict Open XML workbook to Transitional. For cell values, only the namespaces differ."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as copy:
        for name in archive.namelist():
            part = archive.read(name)
            for strict, transitional in STRICT_NAMESPACES.items():
                part = part.replace(strict, transitional)
            copy.writestr(name, part)
    return content.getvalue()


def _scan_sheet(xml: IO[bytes]) -> _SheetIndex:
    """Search the bytes, which is far faster than parsing them. The merged ranges follow the cells."""
    last_rows = {}
    filled_row_count = 0
    remainder = b""  # a row or a range may span two blocks
    while block := xml.read(BLOCK_BYTES):
        content = remainder + block
        *rows, remainder = content.split(b"row>")
        filled_row_count += sum(1 for row in rows if _CELL_VALUE.search(row))
        for cell_range in _MERGED_RANGE.findall(content):
            left, top, _, bottom = range_boundaries(cell_range.decode())
            last_rows[top, left] = bottom
        remainder = remainder[-BLOCK_BYTES:]
    return _SheetIndex(last_rows, filled_row_count)


def _list_cells(values: dict[int, Cell], number: int) -> list[Cell]:
    width = max(values, default=0)
    if width > MAX_COLUMNS:
        cell = f"{get_column_letter(width)}{number}"
        raise InputError(
            f"too wide: the cell {cell} is filled, and the limit is {MAX_COLUMNS:,} columns",
            "table_too_large",
            limit=MAX_COLUMNS,
            unit="columns",
        )
    return [values.get(column) for column in range(1, width + 1)]
