"""Opening of a table's file, with a line reader for each sheet of a workbook or each candidate delimiter of a text."""

import codecs
import csv
import io
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from spr_runtime.errors import InputError, Reason
from spr_runtime.storage import StrPath
from spr_runtime.tables import size_limits
from spr_runtime.tables.cells import FORMULA_PREFIXES, Cell, Line
from spr_runtime.tables.table import add_source_to_errors
from spr_runtime.text import decode_text

ENCODING_SAMPLE_BYTES = 2**20
DELIMITERS = ",;\t|"
ZIP_SIGNATURE = b"PK\x03\x04"
OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"
STRAY_QUOTE = Reason("stray_quote", "the row has a stray or unclosed quotation mark")


class Upload(NamedTuple):
    """A table in memory, such as the body of a request. `name` is used only in messages."""

    name: str
    content: bytes


Source = StrPath | Upload


class LineReader(NamedTuple):
    """One candidate way to read a file. It has either a `sheet` or a `delimiter`."""

    read_lines: Callable[[], Iterator[Line]]
    preview_lines: Callable[[], Iterator[Line]]
    """For the header search. It tolerates CSV syntax errors, since the delimiter may be the wrong one."""
    sheet: str = ""
    delimiter: str = ""
    encoding: str = ""
    count_filled_rows: Callable[[], int] | None = None
    """For a sheet. It is far faster than `read_lines`."""


def load_source(source: Source) -> Upload:
    """Read a file into memory, up to one byte more than the size limit."""
    if isinstance(source, Upload):
        return source
    if not isinstance(source, str | os.PathLike):
        type_name = type(source).__name__
        raise InputError(
            f"a table cannot be read from {type_name}",
            "invalid_table_source",
            advice="give a path or an Upload",
            type=type_name,
        )
    return Upload(Path(source).name, _read_bytes(source, size_limits.MAX_BYTES + 1))


def create_readers(content: bytes, encoding: str | None = None) -> list[LineReader]:
    size_limits.check_byte_count(len(content), size_limits.MAX_BYTES)
    if content.startswith(OLE_SIGNATURE):
        message = "an old or password-protected Excel file; save it as XLSX without a password, or as CSV"
        raise InputError(message, "legacy_workbook")
    if content.startswith(ZIP_SIGNATURE):
        return _create_sheet_readers(content, size_limits.MAX_BYTES)
    return _create_text_readers(content, encoding)


def create_streaming_readers(source: Source, encoding: str | None = None) -> tuple[str, list[LineReader]]:
    """Return the table's name, and readers that do not load a regular file into memory.

    Unless it is given, the encoding is detected from the first ENCODING_SAMPLE_BYTES.
    """
    if not isinstance(source, str | os.PathLike) or not os.path.isfile(source):  # noqa: PTH113
        name, content = load_source(source)  # a pipe can be read only once
        return name, create_readers(content, encoding)
    path = Path(source)
    sample = _read_bytes(source, ENCODING_SAMPLE_BYTES)
    with add_source_to_errors(path.name):
        is_workbook = sample.startswith(ZIP_SIGNATURE)
        max_bytes = size_limits.MAX_STREAMED_WORKBOOK_BYTES if is_workbook else size_limits.MAX_STREAMED_BYTES
        size_limits.check_byte_count(path.stat().st_size, max_bytes)
        if is_workbook:
            return path.name, _create_sheet_readers(path, max_bytes)
        if len(sample) == ENCODING_SAMPLE_BYTES:
            sample = sample.rpartition(b"\n")[0] or sample  # the last character may be incomplete
        encoding = create_readers(sample, encoding)[0].encoding
    readers = []
    for delimiter in DELIMITERS:
        read_lines = partial(_stream_csv_lines, path, encoding, delimiter)
        readers.append(LineReader(read_lines, read_lines, delimiter=delimiter, encoding=encoding))
    return path.name, readers


def _read_bytes(path: StrPath, max_bytes: int) -> bytes:
    try:
        with Path(path).open("rb") as file:
            return file.read(max_bytes)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}", "unreadable_file", path=str(path)) from error
    except ValueError as error:
        raise InputError(f"cannot read {path!r}: {error}", "unreadable_file", path=str(path)) from error


def _stream_csv_lines(path: Path, encoding: str, delimiter: str) -> Iterator[Line]:
    csv.field_size_limit(max(csv.field_size_limit(), size_limits.MAX_LINE_CHARACTERS))
    # utf-8-sig skips a byte order mark, and also reads ASCII that is followed by UTF-8 beyond the sample.
    codec = "utf-8-sig" if codecs.lookup(encoding).name in ("ascii", "utf-8") else encoding
    with path.open(encoding=codec, errors="backslashreplace", newline="") as file:
        texts = iter(partial(file.readline, size_limits.MAX_LINE_CHARACTERS), "")
        yield from _parse_csv_with_recovery(texts, delimiter)


def _parse_csv_with_recovery(texts: Iterator[str], delimiter: str) -> Iterator[Line]:
    """Yield the rows. One with a stray quotation mark is flagged, and the lines that it consumed are parsed again."""
    line_number = 1
    pending: deque[str] = deque()
    consumed: list[str] = []

    def feed_lines() -> Iterator[str]:
        while text := pending.popleft() if pending else next(texts, ""):
            if len(text) == size_limits.MAX_LINE_CHARACTERS:
                message = f"line {line_number} is too long: the limit is {len(text):,} characters"
                raise InputError(message, "line_too_long", line=line_number, limit=len(text))
            consumed.append(text)
            yield _strip_comment_quotes(text, delimiter) if len(consumed) == 1 else text

    while True:
        try:
            for cells in _create_csv_reader(feed_lines(), delimiter, strict=True):
                yield Line(line_number, list(map(_unescape_formula, cells)))
                line_number += len(consumed)
                consumed.clear()
            return
        except csv.Error:
            cells = next(_create_csv_reader(consumed[:1], delimiter, strict=False))
            yield Line(line_number, list(cells), parse_reason=STRAY_QUOTE)
            line_number += 1
            pending.extendleft(reversed(consumed[1:]))
            consumed.clear()


def _create_sheet_readers(content: bytes | Path, max_file_bytes: int) -> list[LineReader]:
    from spr_runtime.tables.workbook import Workbook

    workbook = Workbook(content, size_limits.MAX_UNPACKED_RATIO * max_file_bytes)
    readers = []
    for title in workbook.sheet_titles:
        read_lines = partial(workbook.read_lines, title)
        count_rows = partial(workbook.count_filled_rows, title)
        readers.append(LineReader(read_lines, read_lines, sheet=title, count_filled_rows=count_rows))
    return readers


def _create_text_readers(content: bytes, encoding: str | None) -> list[LineReader]:
    result = decode_text(content, encoding)
    if result is None:
        message = 'neither text nor a workbook; save the table as "CSV UTF-8" or as XLSX'
        raise InputError(message, "not_text")
    readers = []
    for delimiter in DELIMITERS:
        read_lines = partial(_parse_csv, result.text, delimiter, strict=True)
        preview_lines = partial(_parse_csv, result.text, delimiter, strict=False)
        readers.append(LineReader(read_lines, preview_lines, delimiter=delimiter, encoding=result.encoding))
    return readers


def _parse_csv(text: str, delimiter: str, strict: bool) -> Iterator[Line]:
    row_start = 1  # the number of the line on which the next row starts

    def feed_lines() -> Iterator[str]:
        for line_number, line in enumerate(io.StringIO(text, newline=""), 1):
            yield _strip_comment_quotes(line, delimiter) if line_number == row_start else line

    reader = _create_csv_reader(feed_lines(), delimiter, strict)
    try:
        for cells in reader:
            yield Line(row_start, list(map(_unescape_formula, cells)))
            row_start = reader.line_num + 1
    except csv.Error as error:
        if strict:
            message = f"line {row_start} has a stray or unclosed quotation mark, or an oversized cell ({error})"
            raise InputError(message, STRAY_QUOTE.code, line=row_start) from error


def _create_csv_reader(lines: Iterable[str], delimiter: str, strict: bool) -> Any:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _strip_comment_quotes(line: str, delimiter: str) -> str:
    """Remove the quotation marks from a comment, in which they must not open a quoted cell."""
    is_comment = line.startswith("# ") and not _is_valid_row(line, delimiter)
    return line.replace('"', "") if is_comment else line


def _is_valid_row(line: str, delimiter: str) -> bool:
    try:
        next(_create_csv_reader([line], delimiter, strict=True))
    except csv.Error:
        return False
    return True


def _unescape_formula(cell: str) -> Cell:
    """Remove the apostrophe that CSV writers add so that text is not run as a formula."""
    return cell[1:] if cell[:1] == "'" and cell[1:].lstrip(" ").startswith(FORMULA_PREFIXES) else cell
