"""`spr inspect`, on label images that the model predicts for a plant with more friction."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from runtime.lab.plant import (
    COLUMNS,
    JOINTS,
    LENGTHS,
    SITE,
    STACKS,
    UNCALIBRATED,
    build_stack_joint,
    predict_lengths,
    write_rows,
)

import spr_runtime as spr

PIXEL_MM = 0.02
UNTRAINED_CLAMP_KN = 0.6
INSPECT = f"inspect sections.csv --pixel-mm {PIXEL_MM} --min-interlock 0.2"


def build_mask(joint):
    return spr.Section.from_sides(UNCALIBRATED.predict_many([joint], [SITE])[0].section.sides, PIXEL_MM).mask


@pytest.fixture(scope="module")
def masks(tmp_path_factory):
    """Images of class ids without metadata on their origin, like a lab's."""
    directory = tmp_path_factory.mktemp("masks")
    for number, joint in enumerate(JOINTS):
        Image.fromarray(build_mask(joint)).save(directory / f"{number}.png")
    return directory


@pytest.fixture
def rows(masks, tmp_path):
    shutil.copytree(masks, tmp_path / "cuts")
    stacks = enumerate(dict(zip(COLUMNS, stack, strict=True)) for stack in STACKS)
    return [{"id": f"S{number}", "file": f"cuts\\{number}.png"} | stack for number, stack in stacks]


def run_inspect(command, rows, options=""):
    write_rows(Path("sections.csv"), rows)
    return command(f"{INSPECT} {options}")


def resize_image(path, x_factor, y_factor):
    picture = Image.open(path)
    picture.resize((round(x_factor * picture.width), round(y_factor * picture.height)), Image.Resampling.NEAREST).save(
        path
    )


def test_inspect_measures_judges_and_predicts_each_section(command, rows):
    ran = run_inspect(command, rows, "--min-thickness 0.5")
    assert ran.status == 0
    for joint, row in zip(JOINTS, ran.rows, strict=True):
        assert [float(row[name]) for name in LENGTHS] == pytest.approx(predict_lengths(joint), abs=0.03)
        assert float(row["predicted_interlock_mm"]) == pytest.approx(predict_lengths(joint, {})[0], abs=0.02)
        assert row["verdict"] == ("OK" if float(row["min_thickness_mm"]) >= 0.5 else "NOT_OK")
        assert (row["contradictions"], row["left_out"]) == ("", "")
    assert {row["verdict"] for row in ran.rows} == {"OK", "NOT_OK"}


@pytest.mark.parametrize("table", ["measured.csv", "measured.xlsx"])
@pytest.mark.slow
def test_calibrate_skips_bad_rows_of_output_table(command, rows, table):
    shutil.copy("cuts/0.png", "cuts/other.png")
    shutil.copy("cuts/0.png", "cuts/clamped.png")
    rows += [
        rows[1] | {"file": "cuts/other.png"},
        rows[0] | {"file": "cuts/clamped.png", "clamp_kn": UNTRAINED_CLAMP_KN},
        rows[0] | {"file": "missing.png"},
        rows[0] | {"top_mm": "?"},
        rows[0],
    ]
    ran = run_inspect(command, rows, f"--min-thickness 0.5 --out {table}")
    assert ran.status == 2
    for cause in ("line 8: the top sheet is", "line 10: missing.png", "line 11: top_mm", "section of line 2 too"):
        assert cause in ran.err
    ran = command(f"calibrate {table} --out site.json")
    assert "Mean error on 6 joints" in ran.out
    assert "left_out: lines 8, 9, 10, 11, 12." in ran.out
    assert "Failed" not in ran.out
    for row in run_inspect(command, rows[:6], "--calibration site.json").rows:
        assert float(row["predicted_interlock_mm"]) == pytest.approx(float(row["interlock_mm"]), abs=0.03)


def test_inspect_reproduces_measures_from_output_table(command, rows):
    first = run_inspect(command, rows[:2]).rows
    repeated = run_inspect(command, first)
    assert repeated.status == 0
    assert [row["interlock_mm"] for row in repeated.rows] == [row["interlock_mm"] for row in first]


@pytest.mark.slow
def test_section_defect_becomes_calibration_failure(command, rows):
    mask = np.array(Image.open("cuts/2.png"))
    foot_row, foot_column = np.argwhere(mask == 1)[-1]
    mask[foot_row + 1 :, foot_column - 15 : foot_column + 15] = 0
    Image.fromarray(mask).save("cuts/2.png")
    run_inspect(command, rows, "--out measured.csv")
    assert "(breakthrough; line 4)" in command("calibrate measured.csv --out site.json").out


@pytest.mark.slow
def test_lab_failure_is_not_ok_and_reaches_calibration(command, rows):
    shutil.copy("cuts/0.png", "cuts/stretched.png")
    resize_image("cuts/stretched.png", 1, 1.2)
    rows += [
        rows[1] | {"file": "", "Result": "NOK"},
        rows[0] | {"file": "cuts/stretched.png", "Result": "NOK"},
        rows[1] | {"file": "", "Result": "NOK", "clamp_kn": UNTRAINED_CLAMP_KN},
    ]
    rows[2]["Defects"] = "crack"
    cracked = run_inspect(command, rows).rows[2]
    assert (cracked["verdict"], cracked["reasons"]) == ("NOT_OK", "the table says: crack")
    run_inspect(command, rows, "--out measured.csv")
    output = command("calibrate measured.csv --out site.json").out
    for part in ("(crack; line 4)", "by the lab; line 8)", "by the lab; line 9)", "left_out: line 10.", "on 6 joints"):
        assert part in output


@pytest.mark.parametrize(
    ("x_factor", "y_factor", "size", "cause"),
    [
        (0.95, 1, "the head is 7.3", "cut off the axis"),
        (1.08, 1.08, "across, not 7.75", "is the scale wrong? All sizes are 1.08 times"),
        (1, 1.08, "thick together", "is the picture stretched? Its height is 1.0"),
        (1, 0.8, "thick, not 2", "is the picture stretched?"),
    ],
)
def test_size_contradiction_is_reported_and_not_decidable(command, rows, x_factor, y_factor, size, cause):
    resize_image("cuts/0.png", x_factor, y_factor)
    ran = run_inspect(command, rows[:1])
    [row] = ran.rows
    assert (ran.status, row["verdict"]) == (2, "NOT_DECIDABLE")
    assert size in row["contradictions"]
    assert cause in ran.err


def test_off_axis_cut_is_detected_with_scale_from_head(command, rows):
    resize_image("cuts/0.png", 0.9, 1)
    write_rows(Path("sections.csv"), rows[:1])
    assert (
        "cut off the axis, which invalidates a scale from the head"
        in command("inspect sections.csv --head-diameter 7.75").err
    )


def test_each_of_three_sheets_is_compared_with_row(command, rows):
    tools = {"rivet": "C5.3x6.5H4", "die": "10x1.8"}
    joint = build_stack_joint((*STACKS[1], *tools.values()), middle=spr.Sheet("Al5754", 1.0))
    for name in ("right", "wrong"):
        Image.fromarray(build_mask(joint)).save(f"{name}.png")
    row = rows[1] | tools | {"middle_material": "Al5754"}
    right, wrong = run_inspect(
        command, [row | {"file": "right.png", "middle_mm": 1}, row | {"file": "wrong.png", "middle_mm": 1.3}]
    ).rows
    assert (right["verdict"], wrong["verdict"]) == ("OK", "NOT_DECIDABLE")
    assert [float(right[name]) for name in LENGTHS] == pytest.approx(predict_lengths(joint), abs=0.03)
    assert wrong["contradictions"].startswith("the middle sheet is")


def test_missing_sheet_is_a_contradiction(command, rows):
    ran = run_inspect(command, [rows[0] | {"middle_material": "DC04", "middle_mm": 1}], "--json")
    [record] = ran.json["sections"]
    assert record["contradictions"] == ["the section has 2 sheets, and the row 3"]


def test_inspect_uses_scale_and_force_of_row(command, rows):
    resize_image("cuts/0.png", 2, 2)
    [row] = run_inspect(command, [rows[0] | {"pixel_mm": PIXEL_MM / 2, "Peak force": 61}], "--max-force 60").rows
    assert row["reasons"] == "peak_force_kn 61.0 is past the maximum 60"


def test_report_overlays_outlines_and_escapes_text(command, rows):
    rows[0]["Sample"] = "<img src=x onerror=alert(1)>"
    rows[1]["clamp_kn"] = UNTRAINED_CLAMP_KN
    run_inspect(command, rows, "--report sections.html")
    page = Path("sections.html").read_text(encoding="utf-8")
    assert page.count('aria-label="measured outline over the predicted section"') == 5
    assert page.count('aria-label="measured outline"') == page.count("Not predicted: ") == 1
    assert "&lt;img src=x" in page
    assert "<img" not in page


@pytest.mark.parametrize(
    ("origin", "output"), [("simulated", "6 simulated joints"), ("predicted", "not measured ones")]
)
@pytest.mark.slow
def test_computed_section_is_not_reported_as_measured(command, rows, origin, output):
    for number, result in enumerate(UNCALIBRATED.predict_many(JOINTS, [SITE] * len(JOINTS))):
        spr.save_mask(spr.Section.from_sides(result.section.sides, PIXEL_MM, origin), f"cuts/{number}.png")
    run_inspect(command, rows, "--out measured.csv --report sections.html")
    assert f"these sections are {origin}" in Path("sections.html").read_text(encoding="utf-8")
    ran = command("calibrate measured.csv --out site.json")
    assert output in ran.out + ran.err


def test_inspect_refuses_to_overwrite_inputs(command, rows):
    Path("notes.html").write_text("mine")
    for option in ("--out sections.csv", "--report notes.html"):
        ran = run_inspect(command, [rows[0] | {"file": "notes.html"}], option)
        assert (ran.status, "would overwrite an input" in ran.err) == (2, True)
    assert Path("notes.html").read_text() == "mine"


def test_inspect_sections_matches_command(rows, tmp_path):
    table = write_rows(tmp_path / "sections.csv", rows[:1])
    [inspection] = spr.inspect_sections(table, spr.Limits(min_interlock_mm=0.2), UNCALIBRATED, pixel_mm=PIXEL_MM)
    assert (inspection.assessment.verdict, inspection.fault) == ("OK", None)
    assert inspection.cut.geometry.interlock_mm < inspection.predicted.geometry.interlock_mm
    with pytest.raises(spr.InputError, match="needs a column `file`"):
        spr.inspect_sections(write_rows(table, [dict(zip(COLUMNS, STACKS[0], strict=True))]))


def test_unknown_result_is_a_bad_row_until_it_is_mapped(command, rows):
    rows = [row | {"Result": value} for row, value in zip(rows, ("defective", "KO", "pass"), strict=False)]
    ran = run_inspect(command, rows)
    assert (ran.status, [row["verdict"] for row in ran.rows]) == (2, ["", "", "OK"])
    assert "line 3: the result 'KO' in the column 'Result' is neither OK nor NOK" in ran.err
    assert '--result "KO=NOK"' in ran.err
    ran = run_inspect(command, rows, "--result defective=NOK --result KO=NOK")
    assert (ran.status, [row["verdict"] for row in ran.rows]) == (0, ["NOT_OK", "NOT_OK", "OK"])


def test_remark_without_result_is_not_ok_until_it_is_passed_through(command, rows):
    rows = [rows[0] | {"Remarks": "button split"}, rows[1]]
    ran = run_inspect(command, rows)
    assert (ran.status, [row["verdict"] for row in ran.rows]) == (2, ["NOT_DECIDABLE", "OK"])
    assert "button split" in ran.rows[0]["left_out"]
    assert '--keep "Remarks"' in ran.err
    ran = run_inspect(command, rows, "--keep Remarks")
    assert (ran.status, [row["verdict"] for row in ran.rows]) == (0, ["OK", "OK"])


@pytest.mark.parametrize("options", ["--result KO", "--result KO=bad", "--result KO=OK --result KO=NOK"])
def test_invalid_result_option_is_rejected(command, rows, options):
    ran = run_inspect(command, rows[:1], options)
    assert (ran.status, "--result" in ran.err) == (2, True)
