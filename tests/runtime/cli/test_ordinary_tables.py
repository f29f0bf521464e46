"""The commands on tables as users save them."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import openpyxl
import pytest

ROOT = Path(__file__).parents[3]
DATA = ROOT / "tests" / "runtime" / "tables" / "data"
HEADER = "id,top_material,top_mm,bottom_material,bottom_mm"
ROW = "A,DP600,1.2,Al5754,2.0"


def test_column_option_maps_heading_and_notes_report_it(command):
    rejected = command("predict", DATA / "head_heading_other.csv")
    assert (rejected.status, rejected.out) == (2, "")
    assert '--column "Head flushness (mm)=NAME"' in rejected.err
    assert '--keep "Head flushness (mm)"' in rejected.err and "columns=" not in rejected.err
    result = command("predict", DATA / "head_heading_other.csv", "--column", "Head flushness (mm)=head_height_mm")
    assert (result.status, result.rows[0]["input_head_height_mm"]) == (0, "0.25")
    assert result.err.splitlines() == [
        "head_heading_other.csv: read 1 row",
        "  used: id, top_material, top_mm, bottom_material, bottom_mm, Head flushness (mm) as head_height_mm",
        "  defaults: rivet C5.3x5.0H4, die 9.0x1.8p1.0, clamp_kn 4, adhesive no",
    ]


def test_encoding_option_overrides_guess(command):
    Path("t.csv").write_bytes(f"{HEADER}\nPodłoga{ROW[1:]}".encode("cp1250"))
    assert "--encoding" in command("predict t.csv").err
    result = command("predict t.csv --encoding cp1250")
    assert (result.status, result.rows[0]["id"]) == (0, "Podłoga")
    assert "encoding" not in result.err


def test_notes_list_hidden_rows_unused_columns_and_totals(command):
    book = openpyxl.Workbook()
    for text in (f"{HEADER},Count", f"{ROW},4", f"{ROW},6", "Total,,,,,10"):
        book.active.append(text.split(","))
    book.active.row_dimensions[3].hidden = True
    book.save("t.xlsx")
    result = command("predict t.xlsx")
    assert (result.status, len(result.rows)) == (0, 2)
    assert all(note in result.err for note in ("2 rows, 1 of them hidden", "passed through: Count", "headers: line 4"))


@pytest.mark.parametrize("out", ["out.csv", "out.xlsx"])
def test_output_with_kept_column_round_trips(command, out):
    Path("t.csv").write_text(f"{HEADER},gap_mm,interlock_mm,head_height_mm\n{ROW},0.1,0.5,0.2")
    first = command("predict t.csv --keep gap_mm")
    assert first.rows[0]["unused_gap_mm"] == "0.1"
    command(f"predict t.csv --keep gap_mm --out {out}")
    second = command(f"predict {out}")
    assert second.status == 0
    assert all(second.rows[0][name] == first.rows[0][name] for name in ("interlock_mm", "input_head_height_mm"))


def test_predict_outputs_part_numbers(command):
    Path("rivets.csv").write_text("name,length_mm,diameter_mm,hardness\nK50742A,5,5.3,H4")
    Path("dies.csv").write_text("name,diameter_mm,depth_mm,pip_mm\nDZ0902000,9,1.8,1")
    assert command("predict", DATA / "part_numbers.csv").status == 2
    result = command("predict --rivets rivets.csv --dies dies.csv", DATA / "part_numbers.csv")
    assert (result.status, result.rows[0]["rivet"], result.rows[0]["die"]) == (0, "K50742A", "DZ0902000")
    assert "typical bore_mm" in result.err


def test_predict_does_not_overwrite_outline(command):
    points = "0,-1.5\n4.25,-1.5\n4.5,0\n8,0"
    Path("cavity.csv").write_text(points)
    Path("dies.csv").write_text("name,outline\nD1,cavity.csv")
    Path("t.csv").write_text(f"{HEADER}\n{ROW}")
    result = command("predict t.csv --dies dies.csv --out cavity.csv")
    assert (result.status, Path("cavity.csv").read_text()) == (2, points)
    assert "would overwrite an input" in result.err


def test_commands_escape_control_characters(command):
    Path("t.csv").write_text(f"{HEADER},\x1b[5m\n\x1b[2J{ROW},x\nB,\x1b[31m,1,Al5754,2,")
    for result in (
        command("predict t.csv"),
        command("select t.csv --min-interlock 0.2 --tooling", DATA / "tooling.csv"),
    ):
        assert "\x1b" not in result.out + result.err
        assert r"\x1b[2JA" in result.out


@pytest.mark.skipif(sys.platform != "linux", reason="needs a file name that is not UTF-8")
def test_predict_accepts_non_utf8_file_name(command):
    name = os.fsdecode(b"T\xfcr.csv")
    shutil.copy(DATA / "empty_rivet_cell.csv", name)
    result = command("predict --out out.xlsx --report out.html", name)
    assert r"T\udcfcr.csv, line 3: rivet is empty" in result.err
    assert openpyxl.load_workbook("out.xlsx").active.max_row == 3
    assert Path("out.html").read_text(encoding="utf-8")


def run_python(code, *arguments, **environment):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, cwd=ROOT, env=os.environ | environment)


@pytest.mark.slow
def test_select_escapes_characters_outside_console_encoding():
    arguments = ("select", DATA / "code_page_output.csv", "--tooling", DATA / "tooling.csv", "--min-interlock", 0.2)
    result = run_python("from spr_runtime.cli import main; main()", *arguments, PYTHONIOENCODING="cp1252")
    assert result.returncode == 0
    assert rb"Pod\u0142oga-1" in result.stdout


@pytest.mark.slow
def test_predict_single_joint_imports_no_table_library():
    loaded = "print({'openpyxl', 'charset_normalizer', 'ezdxf'} & set(sys.modules))"
    code = f"import atexit, sys; atexit.register(lambda: {loaded}); from spr_runtime.cli import main; main()"
    result = run_python(code, "predict", "--top", "DP600:1.2", "--bottom", "Al5754:2")
    assert (result.returncode, result.stdout.splitlines()[-1]) == (0, b"set()")


@pytest.mark.parametrize("line", ["predict", "select --min-interlock 0.2", "inspect", "calibrate"])
def test_commands_do_not_overwrite_file_named_in_cell(command, tmp_path, line):
    referenced_path = tmp_path / ("cut.json" if line == "calibrate" else "body.csv")
    referenced_path.write_text("kept")
    header = "top_material,top_mm,bottom_material,bottom_mm,Quelle"
    (tmp_path / "t.csv").write_text(f"{header}\nDP600,1.2,Al5754,2,{referenced_path.name}")
    result = command(f"{line} t.csv --out {referenced_path.name}")
    assert (result.status, referenced_path.read_text()) == (2, "kept")
    assert "would overwrite an input" in result.err


def test_materials_command_accepts_column_option(command, tmp_path):
    (tmp_path / "m.csv").write_text("name,modulus_gpa,poisson,uts_mpa,Streckgrenze\nA\x1b]0;,210,0.3,800,560")
    result = command("materials --materials m.csv --column Streckgrenze=yield_mpa")
    assert "Streckgrenze as yield_mpa" in result.err
    assert "A\\x1b]0;" in result.out
