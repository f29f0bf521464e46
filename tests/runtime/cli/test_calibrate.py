import shutil
from pathlib import Path

import pytest

import spr_runtime as spr
from spr_runtime.model.loader import resolve_model_directory

DATA_DIRECTORY = Path(__file__).parents[1] / "lab" / "data"

STACKS = [(steel, top, "Al5754", 2.2) for steel in ("DC04", "HC340LA", "DP600") for top in (0.9, 1.2)]
JOINT = "--top DP600:1.0 --bottom Al5754:2.2 --json"


def write_lab_table(interlock_offset_mm):
    """Write a table in German number format, with the model's interlocks plus the offset and a little scatter."""
    lines = ["Schliffbilder KW 12", "", "Top material;Top mm;Bottom material;Bottom mm;Interlock mm;Prüfer"]
    for number, stack in enumerate(STACKS):
        predicted = spr.Predictor().predict(spr.Joint(spr.Sheet(*stack[:2]), spr.Sheet(*stack[2:]))).geometry
        cells = (*stack, round(predicted.interlock_mm + interlock_offset_mm + 0.01 * (-1) ** (number // 2 + number), 3))
        lines.append(";".join(map(str, cells)).replace(".", ",") + ";x")
    Path("lab.csv").write_text("\n".join(lines), encoding="utf-8")


@pytest.mark.slow
def test_calibrate_shifts_later_predictions(command):
    write_lab_table(-0.12)
    ran = command("calibrate lab.csv --out site.json")
    assert ran.status == 0
    assert "6 joints" in ran.out
    assert "gives no effective_length_mm" in ran.out
    shifts_mm = []
    for steel, top_mm, alloy, bottom_mm in STACKS:
        predict = f"predict --top {steel}:{top_mm} --bottom {alloy}:{bottom_mm} --json"
        before, after = (command(f"{predict} {more}").json for more in ("", "--calibration site.json"))
        shifts_mm.append(after["geometry"]["interlock_mm"] - before["geometry"]["interlock_mm"])
    assert sum(shifts_mm) / len(shifts_mm) == pytest.approx(-0.12, abs=0.01)
    assert (before["calibration"], after["calibration"][:8], after["basis"]) == (None, "6 joints", "simulation")


def test_calibrate_writes_nothing_without_improvement(command):
    write_lab_table(0)
    ran = command("calibrate lab.csv --out site.json")
    assert (ran.status, "does not reduce" in ran.err, Path("site.json").exists()) == (1, True, False)


@pytest.mark.slow
def test_report_is_written_without_improvement(command):
    write_lab_table(0)
    assert command("calibrate lab.csv --out site.json --report fit.html").status == 1
    assert "No calibration was written" in Path("fit.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_report_lists_columns_outliers_and_predictions(command):
    table = (DATA_DIRECTORY / "lab_typing_error.csv").read_text()
    Path("lab.csv").write_text(table.replace("S03-1", "<script>alert(1)</script>"))
    assert command("calibrate lab.csv --out site.json --report fit.html").status == 0
    page = Path("fit.html").read_text(encoding="utf-8")
    for text in (
        "is 3.3 a typing error for 0.33?",
        "crack, breakthrough; line 3",
        "Columns not used: L, R.",
        "&lt;script&gt;",
    ):
        assert text in page
    assert "<script" not in page
    assert (
        page.count('class="before"') == page.count('class="after"') == 4 * 34 - 1
    )  # four quantities of the sound joints, minus the outlier
    assert page.count('class="outlier"') == 1


@pytest.mark.slow
def test_predict_reports_plant_failure(command):
    assert command("calibrate --out site.json", DATA_DIRECTORY / "lab_failed_joints.csv").status == 0
    failed = "predict --top DP600:1.2 --bottom Al5754:2.0 --calibration site.json"
    assert "NOT_OK: this recipe failed at the plant: 3 of 3" in command(f"{failed} --min-interlock 0.2").out
    assert "this recipe failed at the plant" in command(failed).out


@pytest.mark.slow
def test_calibrated_mask_matches_printed_geometry(command):
    write_lab_table(-0.2)
    command("calibrate lab.csv --out site.json")
    printed = command(f"predict {JOINT} --calibration site.json --mask mask.png").json["geometry"]
    measured = command("measure mask.png --json").json["geometry"]
    for name in printed.keys() - {"cavity_mm2"}:
        assert measured[name] == pytest.approx(printed[name], abs=0.02)


@pytest.mark.parametrize("target", ["own/card.json", "other/card.json", "cut.json", "link.json"])
def test_calibrate_refuses_to_overwrite_card_or_input(command, target):
    for name in ("own", "other"):
        shutil.copytree(resolve_model_directory("scalar"), name)
    Path("cut.json").write_text("{}")
    Path("lab.csv").write_text(
        "top_material,top_mm,bottom_material,bottom_mm,interlock_mm,file\nDC04,1,Al5754,2,0.5,cut.json\n"
    )
    Path("link.json").hardlink_to("lab.csv")
    before = Path(target).read_bytes()
    ran = command(f"calibrate lab.csv --model own --out {target}")
    assert (ran.status, "would overwrite" in ran.err, Path(target).read_bytes()) == (2, True, before)


@pytest.mark.parametrize(
    ("line", "notes"),
    [
        ("calibrate lab.csv --out site.json", "  read for failures: Result, Note\n  passed through: Operator\n"),
        ("inspect lab.csv --keep Result", "  read for failures: Note\n  passed through: Result, Operator\n"),
        ("predict lab.csv", "  passed through: Result, Note, Operator\n"),
    ],
)
def test_notes_separate_result_columns_from_passed_columns(command, line, notes):
    Path("lab.csv").write_text(
        "top_material,top_mm,bottom_material,bottom_mm,Result,Note,Operator\nDP600,1,Al5754,2,NOK,cracked button,AB"
    )
    assert notes in command(line).err


def test_calibrate_stops_at_unknown_result_until_it_is_mapped(command):
    write_lab_table(-0.12)
    table = Path("lab.csv").read_text(encoding="utf-8").replace("Prüfer", "Result")
    Path("lab.csv").write_text(table.replace(";x", ";KO", 1).replace(";x", ";OK"), encoding="utf-8")
    ran = command("calibrate lab.csv --out site.json")
    assert (ran.status, '--result "KO=NOK"' in ran.err, "line 4" in ran.err) == (2, True, True)
    assert "(rejected by the lab; line 4)" in command("calibrate lab.csv --out site.json --result KO=NOK").out


@pytest.mark.slow
def test_calibrate_writes_implausible_fit_only_on_request(command):
    shutil.copy(DATA_DIRECTORY / "doubled_interlock.csv", "lab.csv")
    ran = command("calibrate lab.csv --out site.json")
    assert (ran.status, Path("site.json").exists()) == (2, False)
    assert "side summed?); if the table is correct, use --accept-implausible" in ran.err
    assert command("calibrate lab.csv --out site.json --accept-implausible").status == 0
    assert Path("site.json").exists()
