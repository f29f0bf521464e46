import codecs
import io
import tracemalloc

import openpyxl
import pytest

import spr_runtime as spr
from spr_runtime.tables import size_limits, workbook
from spr_runtime.tables.reader import read_table, stream_table
from spr_runtime.tables.writer import write_table

REQUIRED = ("id", "curve")


def list_cells(rows):
    return [(row.line, row.cells, row.parse_reason) for row in rows]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("delimiter", ",;\t")
def test_stream_table_equals_read_table(tmp_path, encoding, delimiter):
    data_lines = [f'{number},"{"1 2 3 " * 100}",none' for number in range(700)]
    lines = ["Shift 2", "ID,Curve,Note", '# a 5" comment', *data_lines, "", 'last,"4\n5",Tür größer', "Total,,"]
    path = tmp_path / "long.csv"
    path.write_bytes("\r\n".join(lines).replace(",", delimiter).encode(encoding))
    streamed = list(stream_table(path, REQUIRED))
    loaded = read_table(path, REQUIRED)
    assert list_cells(streamed) == list_cells(loaded)
    assert streamed[-1].cells == ("last", "4\n5", "Tür größer")
    assert streamed[0].header.skipped_lines == loaded[0].header.skipped_lines == (3, 707)


def test_stream_table_reads_shared_strings_and_merged_cells(tmp_path, monkeypatch):
    monkeypatch.setattr(workbook, "BLOCK_BYTES", 128)
    expected = [("ü", f"{number} " * 40) for number in range(300)]
    book = openpyxl.Workbook()
    for row in [REQUIRED, *expected]:
        book.active.append(row)
    for first in range(2, 302, 3):
        book.active.merge_cells(f"A{first}:A{first + 2}")
    book.save(tmp_path / "t.xlsx")
    assert [row.cells for row in stream_table(tmp_path / "t.xlsx", REQUIRED)] == expected


def test_stream_table_isolates_stray_quote(tmp_path):
    (tmp_path / "t.csv").write_text('id,curve\na,"1 2\nb,"3 4"\nc,5\nd,"6 7')
    rows = list(stream_table(tmp_path / "t.csv", REQUIRED))
    assert [(row.line, row.text("id"), bool(row.parse_reason)) for row in rows] == [
        (2, "a", True),
        (3, "b", False),
        (4, "c", False),
        (5, "d", True),
    ]


@pytest.mark.parametrize(("limit", "message"), [("ROWS", "10 rows"), ("BYTES", "too large")])
def test_stream_table_enforces_limits(tmp_path, monkeypatch, limit, message):
    monkeypatch.setattr(size_limits, f"MAX_STREAMED_{limit}", 10)
    (tmp_path / "t.csv").write_text("id,curve\n" + "a,1\n" * 11)
    with pytest.raises(spr.InputError, match=rf"t\.csv: .*{message}"):
        list(stream_table(tmp_path / "t.csv", REQUIRED))


@pytest.mark.parametrize(("limit", "read_rows"), [("MAX_ROWS", read_table), ("MAX_STREAMED_ROWS", stream_table)])
def test_workbook_past_row_limit_is_refused_before_rows_are_parsed(tmp_path, monkeypatch, limit, read_rows):
    monkeypatch.setattr(workbook, "BLOCK_BYTES", 512)
    book = openpyxl.Workbook()
    for row in [REQUIRED, *[("a", 1)] * 300]:
        book.active.append(row)
    book.active["A400"].number_format = "0.0"  # a formatted row without a value
    book.save(tmp_path / "t.xlsx")
    monkeypatch.setattr(size_limits, limit, 300)
    assert len(list(read_rows(tmp_path / "t.xlsx", REQUIRED))) == 300

    monkeypatch.setattr(size_limits, limit, 299)
    monkeypatch.setattr(workbook, "MAX_COLUMNS", 2)
    book.active["C200"] = "parsing this cell raises another error"
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(spr.InputError, match="limit is 299 rows"):
        list(read_rows(tmp_path / "t.xlsx", REQUIRED))


def test_shared_strings_are_read_in_any_order():
    items = "".join(f"<si><t>text {index}</t></si>" for index in range(5))
    strings = workbook._SharedStrings(io.BytesIO(f'<sst xmlns="{workbook.SHEET_MAIN_NS}">{items}</sst>'.encode()))
    assert [strings[index] for index in (2, 0, 4, 3, 2)] == [f"text {index}" for index in (2, 0, 4, 3, 2)]


@pytest.mark.slow
def test_streaming_uses_little_memory(tmp_path):
    (tmp_path / "in.csv").write_text("id,curve\n" + f"a,{'1234 ' * 400}\n" * 10_000 + "ü,1\n", encoding="utf-8")
    tracemalloc.start()
    write_table(tmp_path / "out.csv", (row.cells for row in stream_table(tmp_path / "in.csv", REQUIRED)))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    written = (tmp_path / "out.csv").read_bytes()
    assert written.startswith(codecs.BOM_UTF8) and written.count(b"\n") == 10_001
    assert peak < len(written) / 2


def test_write_table_keeps_old_file_on_error(tmp_path):
    def generate_rows():
        yield from [["a"]] * 1000
        raise spr.InputError("no more", "test_error")

    (tmp_path / "out.csv").write_text("old")
    with pytest.raises(spr.InputError, match="no more"):
        write_table(tmp_path / "out.csv", generate_rows())
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
