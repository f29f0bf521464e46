import datetime

import openpyxl
import pytest

import spr_runtime as spr
from spr_runtime.recipe.catalogue import Catalogue
from spr_runtime.selection.candidates import parse_pairs, read_tooling
from spr_runtime.tables import size_limits

HEADER = "id,top_material,top_mm,bottom_material,bottom_mm"
ROW = "A,DP600,1.2,Al5754,2.0"
JOINT = spr.Joint(spr.Sheet("DP600", 1.2), spr.Sheet("Al5754", 2.0))


@pytest.fixture
def write_csv(tmp_path):
    def write(content):
        path = tmp_path / "table.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


def write_workbook(path, *sheets, merge=None):
    book = openpyxl.Workbook()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    if merge:
        sheet.merge_cells(merge)
    book.save(path)
    return path


@pytest.mark.parametrize(
    "text",
    [
        f"{HEADER}\n{ROW}",
        f"\ufeff{HEADER}\r\n{ROW}\r\n,,,,\r\n",
        f'Body "X", rev. 3\n\n{HEADER}\n,,mm,,[mm]\n# floor\n{ROW}\n{HEADER}\n',
        "sep=;\nID;Top material;Top mm;Bottom Material;Bottom (mm)\nA;dp 600;1,2;EN AW-5754;2",
        "Upper sheet thickness [mm]\tLower grade\tStack\tTop grade\tbottom thickness\n1.2 mm\tAA5754\tA\tDP600\t2.",
        f'{HEADER}\n"A", "DP600", "1,2", Al5754 , 2.0,,',
    ],
)
def test_read_joints_reads_csv_variants(write_csv, text):
    assert [(row.id, row.joint) for row in spr.read_joints(write_csv(text))] == [("A", JOINT)]


def test_read_joints_allows_empty_last_numbered_sheet(write_csv):
    rows = "A,DP600,1.2,Al5754,2.0,,\nB,DP600,1.2,DC04,0.8,Al5754,2.0\nC,DP600,1.2,,,,\nD,DP600,1.2,DC04,0.8,,2.0"
    names = [f"{position}_{suffix}" for position in ("top", "middle", "bottom") for suffix in ("material", "mm")]
    headings = [f"Sheet {number} {suffix}" for number in "123" for suffix in ("material", "gauge")]
    columns = dict(zip(headings, names, strict=True))
    two, three, one, incomplete = spr.read_joints(write_csv(f"id,{','.join(headings)}\n{rows}"), columns=columns)
    assert two.joint == JOINT
    assert three.joint == spr.Joint(JOINT.top, JOINT.bottom, middle=spr.Sheet("DC04", 0.8))
    assert (one.error, incomplete.error) == ("the row gives only one sheet", "bottom_material is empty")
    assert spr.read_joints(write_csv(f"id,{','.join(names)}\n{rows}"))[0].error == "bottom_material is empty"


@pytest.mark.parametrize("heading", ["No.", "Nr."])
def test_read_joints_prefers_numbering_column_to_line_number(write_csv, heading):
    (row,) = spr.read_joints(write_csv(f"{HEADER.replace('id', heading)}\n1,DP600,1.2,Al5754,2.0"))
    assert row.id == "1"


def test_row_finds_extra_columns_by_name(write_csv):
    (row,) = spr.read_joints(write_csv(f'title\n{HEADER},Interlock (mm),File,Rivet type\n{ROW},"0,41",a.png,5.3x6 h2'))
    assert (row.line, row.cells[5:7]) == (3, ("0,41", "a.png"))
    assert (row.number("interlock_mm"), row.text("file"), row.number("cavity_mm2")) == (0.41, "a.png", None)
    assert row.joint.rivet == spr.Rivet(length_mm=6, hardness="H2")


@pytest.mark.parametrize(
    ("invalid_row", "message"),
    [
        ("B,DP60,1.2,Al5754,2", "top sheet: unknown material 'DP60'"),
        ("B,DP600,,Al5754,2", "top_mm is empty"),
        ("B,DP600,1.2,Al5754,nan", "bottom_mm must be a number, not 'nan'"),
        ("B,DP600,1.2 in,Al5754,2", "top_mm must be a number"),
        ("B,DP600,1.2,Al5754,2,5", "6 cells under 5 headings"),
    ],
)
def test_read_joints_isolates_invalid_row(write_csv, invalid_row, message):
    first, second = spr.read_joints(write_csv(f"{HEADER}\n{invalid_row}\n{ROW}"))
    assert first.joint is None and message in first.error
    assert first.reason.text == first.error and first.reason.code != "unspecified"
    assert second.joint == JOINT


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no header"),
        (HEADER, "no rows"),
        ("x\nid,top_material,top_mm,bottom_mm\n", "line 2 has no column bottom_material"),
        (f"{HEADER},Top mm\n{ROW},1", "'top_mm' and 'Top mm'"),
        (f"{HEADER},Rivet length\n{ROW},6", "'Rivet length' would be ignored"),
        (f"{HEADER},Matrize\n{ROW},10x1.6", "'Matrize' would be ignored, but its cells look like dies"),
        (f"{HEADER},Head height (in)\n{ROW},0.01", "would be ignored"),
        (f'{HEADER}\n"{ROW}\n{ROW}\n', "line 2 has a stray or unclosed quotation mark"),
        (b"PK\x03\x04 cut short", "not an XLSX workbook"),
        (b"\xd0\xcf\x11\xe0", "old or password-protected"),
    ],
)
def test_read_joints_rejects_invalid_table(write_csv, content, message):
    with pytest.raises(spr.InputError, match=message):
        spr.read_joints(write_csv(content))


def test_read_joints_enforces_row_limit(write_csv, monkeypatch):
    monkeypatch.setattr(size_limits, "MAX_ROWS", 2)
    with pytest.raises(spr.InputError, match="limit is 2 rows"):
        spr.read_joints(write_csv("\n".join([HEADER, ROW, ROW, ROW])))


def test_read_joints_reads_middle_sheet(write_csv):
    (row,) = spr.read_joints(write_csv(f"{HEADER},middle_material,middle_mm\n{ROW},DC04,0.8"))
    assert row.joint.middle == spr.Sheet("DC04", 0.8)


def test_read_joints_reads_workbook_with_merged_cells_dates_and_formulas(tmp_path):
    rows = [
        ["Stacks"],
        [*HEADER.split(","), "rivet", "head_height_mm"],
        [1, "DP600", 1.2, "Al5754", 2, "C5.3x6H2"],
        [2, "DP600", "1,2", "Al5754", 2],
        [3, "DP600", 1.2, "Al5754", 2, "C5.3x5H4"],
        [4, "DP600", datetime.date(2024, 2, 1), "Al5754", 2],
        [5, "DP600", 1.2, "Al5754", 2, "C5.3x5H4", "=0.1*2"],
    ]
    joint_rows = spr.read_joints(write_workbook(tmp_path / "t.xlsx", [["Read me"]], rows, merge="F3:F4"))
    assert [(row.id, row.line) for row in joint_rows[:2]] == [("1", 3), ("2", 4)]
    assert [row.joint.rivet.length_mm for row in joint_rows[:3]] == [6, 6, 5]
    assert "the date" in joint_rows[3].error and "=0.1*2" in joint_rows[4].error


def test_read_joints_rejects_two_matching_sheets(tmp_path):
    rows = [HEADER.split(","), ROW.split(",")]
    with pytest.raises(spr.InputError, match="each have the required columns"):
        spr.read_joints(write_workbook(tmp_path / "t.xlsx", rows, rows))


@pytest.mark.parametrize("strength", ["1020", "1.020", "1,020", "1 020,0", "1,020.0 MPa"])
def test_read_joints_prefers_user_materials(write_csv, strength):
    materials = spr.read_materials(
        write_csv(f"Material;E (GPa);Poisson's ratio;Rm [MPa];Yield\nDP-600;205;0,3;{strength};")
    )
    (row,) = spr.read_joints(write_csv(f"{HEADER}\n{ROW}"), materials)
    assert row.joint.top.material == spr.Material(205, 0.3, 1020, None, "DP-600", "table.csv")


def test_read_materials_rejects_duplicate_name(write_csv):
    with pytest.raises(spr.InputError, match="line 3: the material 'A' is also on line 2"):
        spr.read_materials(write_csv("name,modulus_gpa,poisson,uts_mpa\na,70,0.3,200\nA,70,0.3,250"))


def test_tooling_rejects_invalid_row(write_csv):
    with pytest.raises(spr.InputError, match="line 3: cannot read the die 'FM'"):
        parse_pairs(read_tooling(write_csv("rivet,die\nC5.3x5H4,9x1.8\nC5.3x5H4,FM")), Catalogue())
