"""Every table that is written reads back."""

import gc

import openpyxl
import pytest

import spr_runtime as spr
from spr_runtime.tables.reader import read_table
from spr_runtime.tables.recipes import build_recipe_cells, build_row_cells, list_extra_columns, list_recipe_columns
from spr_runtime.tables.writer import write_table

HEADER = "id,top_material,top_mm,bottom_material,bottom_mm"
TOP = spr.Sheet("HX340LAD+Z100", 1.25)
BOTTOM = spr.Sheet("AA5754-O", 2)
USER_RIVET = spr.Rivet(length_mm=6, bore_mm=3.1, name="K 506")
JOINTS = [
    spr.Joint(TOP, BOTTOM, head_height_mm=-0.1),
    spr.Joint(TOP, BOTTOM, USER_RIVET, spr.Die(11, 1.8, 0.8, wall_deg=35), force_kn=55, adhesive=True),
    spr.Joint(TOP, BOTTOM, spr.Rivet(tip_width_mm=0.4), middle=[spr.Sheet("DC04", 0.7), TOP], clamp_kn=8),
]


def test_list_recipe_columns_omits_unneeded_columns():
    assert list_recipe_columns(JOINTS[:1]) == [*HEADER.split(",")[1:], "rivet", "die", "head_height_mm"]
    assert list_recipe_columns(JOINTS[1:2], with_outcome=True)[6:] == ["input_head_height_mm", "force_kn", "adhesive"]


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx"])
@pytest.mark.parametrize("beside_outcome", [False, True])
def test_written_joints_round_trip(tmp_path, name, beside_outcome):
    columns = list_recipe_columns(JOINTS, with_outcome=beside_outcome)
    outcome = {"head_height_mm": 0.3, "peak_force_kn": 50, "head_height_mm_low": 0.2} if beside_outcome else {}
    rows = [[*map(build_recipe_cells(joint).get, columns), *outcome.values()] for joint in JOINTS]
    write_table(tmp_path / name, [[*columns, *outcome], *rows])
    assert [row.joint for row in spr.read_joints(tmp_path / name, rivets={USER_RIVET.name: USER_RIVET})] == JOINTS


def test_extra_columns_and_invalid_rows_round_trip(tmp_path):
    text = (
        f"{HEADER},Rivet,Rivet length,Rivet count,gap,Adhesive\n"
        "A,dp 600,1,Al5754,2.0,K507,7,4,0.5,Betamate 1496\n"
        "B,DP600,1.0,Al5754,2,5,,,,,"
    )
    rows = spr.read_joints(spr.Upload("t", text.encode()), tooling=False, columns={"gap": None})
    output_headings = ["id", *list_recipe_columns([rows[0].joint])]
    extra_columns = list_extra_columns(rows[0].header, output_headings)
    assert list(extra_columns.values()) == ["input_Rivet", "unused_Rivet length", "Rivet count", "unused_gap"]
    cells = [
        [*map(build_row_cells(row).get, output_headings), *(row.cells[index] for index in extra_columns)]
        for row in rows
    ]
    write_table(tmp_path / "t.csv", [[*output_headings, *extra_columns.values()], *cells])
    valid, invalid = spr.read_joints(tmp_path / "t.csv", tooling=False)
    assert (valid.joint, valid.text("top_material"), valid.text("adhesive")) == (
        rows[0].joint,
        "dp 600",
        "Betamate 1496",
    )
    assert invalid.joint is None


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx"])
def test_write_table_escapes_special_characters(tmp_path, name):
    texts = ["a\uffffb", "a\x1b[31m\r\nb", "_x000D_", " =1"]
    write_table(tmp_path / name, [["id", "n"], *([text, 1] for text in texts), ["T\udcfcr.png", float("nan")]])
    assert [row.cell("id") for row in read_table(tmp_path / name, ["id"])] == [*texts, "T\\udcfcr.png"]
    if name.endswith("xlsx"):
        assert openpyxl.load_workbook(tmp_path / name).active.max_row == 6


@pytest.mark.filterwarnings("error")
def test_write_table_rejects_cell_too_long_for_xlsx(tmp_path):
    longest = "1" * 32_767
    write_table(tmp_path / "t.xlsx", [["curve"], [longest]])
    with pytest.raises(spr.InputError, match=r"32,768 characters.*write CSV"):
        write_table(tmp_path / "t.xlsx", [["curve"], [f"{longest}1"]])
    gc.collect()
    assert read_table(tmp_path / "t.xlsx", ["curve"])[0].cell("curve") == longest
