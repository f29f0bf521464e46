"""Tables as users save them give the right joints, or an error that names the cause."""

import io
import time
import zipfile
from pathlib import Path

import openpyxl
import pytest

import spr_runtime as spr

DATA = Path(__file__).parent / "data"
HEADER = "id,top_material,top_mm,bottom_material,bottom_mm"
ROW = "A,DP600,1.2,Al5754,2.0"


def build_joint(bottom_mm=2.0, **fields):
    return spr.Joint(spr.Sheet("DP600", 1.2), spr.Sheet("Al5754", bottom_mm), **fields)


def read_content(content, **options):
    return spr.read_joints(spr.Upload("t", content.encode() if isinstance(content, str) else content), **options)


def save_workbook(book):
    content = io.BytesIO()
    book.save(content)
    return content.getvalue()


def build_workbook(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return book


THREE_SHEETS = spr.Joint(spr.Sheet("DP600", 1), spr.Sheet("Al5754", 2), middle=spr.Sheet("DC04", 0.8))
TWO_JOINTS = [
    build_joint(2.5, rivet="C5.3x5.5H4", die="10.0x1.6", head_height_mm=0.2),
    spr.Joint(spr.Sheet("HC340LA", 1), spr.Sheet("Al5182-O", 2), "C5.3x4.5H2", "9.0x1.6p1.0", -0.1),
]


@pytest.mark.parametrize(
    ("name", "joints"),
    [
        ("middle_heading.csv", [THREE_SHEETS]),
        ("heading_line_break.xlsx", [build_joint(head_height_mm=0.25)]),
        ("header_split.csv", [build_joint(2.5, head_height_mm=0.2)]),
        ("two_row_header.xlsx", [build_joint(2.5)]),
        ("comment_with_comma.csv", [build_joint()]),
        ("strict.xlsx", TWO_JOINTS),
        ("excel_ansi.csv", TWO_JOINTS),
        ("total_row.xlsx", TWO_JOINTS),
    ],
)
def test_read_joints_reads_saved_file(name, joints):
    assert [row.joint for row in spr.read_joints(DATA / name)] == joints


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("formula_cached_zero.xlsx", "'=0.1+0.15', which was never calculated"),
        ("comma_slips_into_blank.csv", "7 cells under 6 headings: is 2,5 one number?"),
        ("empty_rivet_cell.csv", "rivet is empty"),
        ("part_numbers.csv", "cannot read the rivet 'K50742A'"),
    ],
)
def test_read_joints_reports_invalid_last_row(name, message):
    *valid_rows, last = spr.read_joints(DATA / name)
    assert last.joint is None and message in last.error
    assert all(row.joint for row in valid_rows)


@pytest.mark.parametrize(
    ("name", "heading"),
    [
        ("rivet_heading_first_blank.csv", "Niet"),
        ("rivet_heading_other.csv", "Rivet L"),
        ("head_heading_other.csv", "Head flushness"),
        ("gap_and_adhesive.csv", "gap_mm"),
    ],
)
def test_read_joints_rejects_unknown_column(name, heading):
    with pytest.raises(spr.InputError, match=f"{name}: the column '{heading}.*would be ignored.*columns=") as raised:
        spr.read_joints(DATA / name)
    reason = raised.value.reason
    assert (reason.code, reason.values["source"]) == ("unknown_column", name)
    assert reason.values["heading"].startswith(heading)
    assert "--keep" not in str(raised.value) and "columns=" not in reason.text


@pytest.mark.parametrize(("name", "yield_mpa"), [("yield_heading.csv", 560), ("units_n_mm2.csv", None)])
def test_read_materials_matches_aliases(name, yield_mpa):
    (row,) = spr.read_joints(DATA / "own_joint.csv", spr.read_materials(DATA / name))
    assert row.joint.top.material == spr.Material(208, 0.3, 648, yield_mpa, "Ours", name)


def test_read_joints_reads_body_list():
    rows = spr.read_joints(DATA / "body.csv", tooling=False)
    assert [row.error for row in rows] == [None] * 20
    assert sum(len(row.joint.sheets) == 3 for row in rows) == 4
    assert sum(row.joint.adhesive for row in rows) == 16
    header = rows[0].header
    assert [header.headings[index] for index in header.unused_indices] == ["Location", "Rivet", "Die", "Count"]


@pytest.mark.parametrize(
    "text",
    [
        ",Material,,Thickness (mm),\nid,Top,Bottom,Top,Bottom\nA,DP600,Al5754,1.2,2",
        "ID,Top,,Bottom,,Location\n,Grade,t,Grade,t,\n,,mm,,mm,\nA,DP600,1.2,Al5754,2,Roof",
        f"Project:,X1\n{HEADER},note\n,,-,,-,\n{ROW},new",
        f",{HEADER}\n0,{ROW}",
        f"{HEADER}\n# rev 2, 2024, left, right, rear\n#floor, left\n{ROW}\nTotal: 1 joint,,1.2,,2",
        f"{HEADER},Middle material,Middle mm,Total thickness,Layers\n{ROW},-,-,3.2,2T",
        f"{HEADER},gap_mm,Rivet length\n{ROW},0,",
    ],
)
def test_read_joints_ignores_decoration_around_rows(text):
    assert [(row.id, row.joint) for row in read_content(text)] == [("A", build_joint())]


def test_read_joints_detects_total_by_column_sums():
    rows = read_content(f"{HEADER}\n{ROW}\n#2{ROW[1:]}\nYhteensä,,2.4,,4")
    assert [row.id for row in rows] == ["A", "#2"]
    assert rows[0].header.skipped_lines == (4,)
    assert read_content(f"{HEADER}\n{ROW}\n{ROW}\nB,,1.2,,2")[-1].error == "top_material is empty"


def test_read_joints_qualifies_heading_by_group():
    (row,) = read_content(f"Stack,,,,,Clamp\n{HEADER},Force (kN)\n{ROW},8")
    assert row.joint == build_joint(clamp_kn=8)
    with pytest.raises(spr.InputError, match="'Limits Force"):
        read_content(f"Stack,,,,,Limits\n{HEADER},Force (kN)\n{ROW},60")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{HEADER},,note\n{ROW},0.2,x", "'column 6' would be ignored, but it has no heading"),
        (f"{HEADER}\n,,in,,in\n{ROW}", "gives top_mm another unit"),
        (f"{HEADER},force\n,,mm,,mm,N\n{ROW},55", r"'force \(N\)' would be ignored"),
        (f"{HEADER}\n{ROW}\nid,bottom_material,bottom_mm,top_material,top_mm\n{ROW}", "another table .* on line 3"),
    ],
)
def test_read_joints_rejects_ambiguous_table(text, message):
    with pytest.raises(spr.InputError, match=message):
        read_content(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{HEADER},note\nA,DP600,1.2,Al5754,2,5", "is 2,5 one number"),
        (f"{HEADER},zone\nA,DP600,1.2,Al5754,2,5\n{ROW}", "is 2,5 one number"),
        (f"{HEADER},head_height_mm,zone\n{ROW},0,2,", "is 0,2 one number"),
        (f"{HEADER},Total thickness\n{ROW},4.4", "the sheets add up to 3.2 mm"),
        (f"{HEADER},Number of sheets\n{ROW},3", "sheet_count is 3"),
        (f"{HEADER},mid_material\n{ROW},DC04", "middle_mm is empty"),
        (f"{HEADER},head_height_mm,force_kn\n{ROW},0,55", "not both"),
    ],
)
def test_read_joints_reports_ambiguous_row(text, message):
    assert message in read_content(text)[0].error


def test_read_joints_accepts_count_after_integer_thickness():
    assert read_content(f"{HEADER},count\nA,DP600,1.2,Al5754,2,5")[0].joint == build_joint()


def test_read_joints_counts_hidden_rows():
    book = build_workbook(HEADER.split(","), *[ROW.split(",")] * 3)
    book.active.row_dimensions[3].hidden = True
    rows = read_content(save_workbook(book))
    assert (len(rows), rows[0].header.hidden_row_count) == (3, 1)


def test_read_joints_accepts_formula_calculated_to_zero():
    content = io.BytesIO()
    with zipfile.ZipFile(DATA / "formula_cached_zero.xlsx") as old, zipfile.ZipFile(content, "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b' fullCalcOnLoad="1"', b"").replace(b"0.1+0.15", b"1-1"))
    assert read_content(content.getvalue())[0].joint == build_joint()


def test_read_joints_rejects_cells_beside_table():
    book = build_workbook(HEADER.split(","), ROW.split(","))
    book.active["G2"] = 0.2
    with pytest.raises(spr.InputError, match="'column 7' would be ignored"):
        read_content(save_workbook(book))
    assert read_content(save_workbook(book), columns={"column 7": "head_height_mm"})[0].joint == build_joint(
        head_height_mm=0.2
    )


def test_read_joints_rejects_workbook_with_too_many_columns():
    book = build_workbook(HEADER.split(","), ROW.split(","))
    book.active["XFD1"] = "x"
    with pytest.raises(spr.InputError, match="too wide: the cell XFD1"):
        read_content(save_workbook(book))


@pytest.mark.slow
def test_read_joints_time_is_linear_in_rows_and_materials():
    count = 3000
    materials = {f"M{number}": spr.Material(200, 0.3, 600) for number in range(count)}
    names = (f"{kind}{number}" for number in range(count) for kind in ("M", "Unknown"))
    text = "\n".join([HEADER, *(f"A,{name},1,Al5754,2" for name in names)])
    start = time.process_time()
    rows = read_content(text, materials=materials)
    assert time.process_time() - start < 4
    assert sum(row.joint is not None for row in rows) == count


def test_read_materials_reads_squared_sign_in_cp1252():
    table = "Material;E [GPa];Poisson;Rm [N/mm²];Rp0,2 [N/mm²]\r\nOurs;210;0,3;800;560\r\n"
    assert spr.read_materials(spr.Upload("t", table.encode("cp1252")))["Ours"].yield_mpa == 560


@pytest.mark.parametrize(
    "line", ['# the 5" gun, "new', '# sizes, "old" ones', "# of 2024, rev 2, by AB, gun 3, line 4", "Total,2 joints,,,"]
)
def test_read_joints_skips_comments_and_totals(line):
    assert [row.joint for row in read_content(f"{HEADER}\n{ROW}\n{line}\n{ROW}")] == [build_joint()] * 2


@pytest.mark.parametrize(
    ("headings", "shifted", "valid"),
    [
        ("zone", "2,5", "2.5,roof"),
        ("die,zone", "2.0,10x1,6", "2.0,10x1.6,roof"),
        ("die,note", "2.0,10x1,6p1", "2.0,10x1.6,"),
        ("die,note", "2.0,10x1.6p0,5,", "2.0,10x1.6,"),
    ],
)
def test_read_joints_detects_unquoted_decimal_comma(headings, shifted, valid):
    first, second = read_content(f"{HEADER},{headings}\nA,DP600,1.2,Al5754,{shifted}\nB,DP600,1.2,Al5754,{valid}")
    assert "one number?" in first.error
    assert second.joint
