"""Inspecting sections, and reading the output table repeated."""

import shutil

import pytest
from PIL import Image
from runtime.lab.plant import FIRST_STACK, JOINTS, UNCALIBRATED, read_lab_table, write_rows

import spr_runtime as spr
from spr_runtime.lab.inspection_table import build_inspection_records, build_inspection_table
from spr_runtime.lab.reports import render_inspection_report
from spr_runtime.tables.writer import write_table


def write_inspection_table(directory, name, min_interlock_mm, **options):
    """Inspect the table `name`, write the output table, and return its name."""
    inspections = spr.inspect_sections(
        directory / name, spr.Limits(min_interlock_mm=min_interlock_mm), UNCALIBRATED, **options
    )
    write_table(directory / f"inspected_{name}", build_inspection_table(inspections))
    return f"inspected_{name}"


def read_failures(path):
    return [joint.failures for joint in read_lab_table(path)[0]]


@pytest.fixture
def section_row(tmp_path):
    spr.save_mask(spr.Section.from_sides(UNCALIBRATED.predict(JOINTS[0]).section.sides, 0.02), tmp_path / "cut.png")
    return FIRST_STACK | {"file": "cut.png"}


def build_rows(directory, row, column, cells):
    """Return a row for each of `cells`, with its own copy of the section's file."""
    files = [shutil.copy(directory / row["file"], directory / f"copy{index}.png") for index in range(len(cells))]
    return [row | {"file": file.name, column: cell} for file, cell in zip(files, cells, strict=True)]


def test_violated_limit_is_not_a_failure_after_reinspection(tmp_path, section_row):
    name = write_rows(tmp_path / "lab.csv", [section_row | {"predicted_defects": "buckled"}]).name
    for min_interlock_mm in (2.0, 2.0, 0.1):
        name = write_inspection_table(tmp_path, name, min_interlock_mm)
        assert read_failures(tmp_path / name) == [[]]


def test_non_square_pixels_survive_reinspection(tmp_path):
    mask = spr.Section.from_sides(UNCALIBRATED.predict(JOINTS[0]).section.sides, 0.01).mask[:, ::2]
    Image.fromarray(mask).save(tmp_path / "cut.tif", resolution_unit=3, x_resolution=500, y_resolution=1000)
    write_rows(tmp_path / "lab.csv", [FIRST_STACK | {"file": "cut.tif"}])
    [repeated] = spr.inspect_sections(
        tmp_path / write_inspection_table(tmp_path, "lab.csv", 0.1), predictor=UNCALIBRATED
    )
    assert repeated.fault is None
    assert repeated.cut.sizes.head_diameter_mm == pytest.approx(7.75, abs=0.05)


def test_lab_verdict_survives_inspection(tmp_path, section_row):
    write_rows(tmp_path / "lab.csv", [section_row | {"Verdict": "NOK", "Reasons": "button cracked"}])
    assert read_failures(tmp_path / write_inspection_table(tmp_path, "lab.csv", 0.1)) == [["rejected by the lab"]]


def test_passed_through_column_is_ignored_by_calibration(tmp_path, section_row):
    write_rows(tmp_path / "lab.csv", [section_row | {"Notes": "crack study"}])
    assert read_failures(tmp_path / write_inspection_table(tmp_path, "lab.csv", 0.1, columns={"Notes": None})) == [[]]


def test_record_lists_failures_without_limits(tmp_path, section_row):
    table = write_rows(tmp_path / "lab.csv", [section_row | {"Defects": "crack"}, section_row | {"Defects": ""}])
    records = build_inspection_records(spr.inspect_sections(table, predictor=UNCALIBRATED))["sections"]
    assert [record["failures"] for record in records] == [["crack"], []]


@pytest.mark.parametrize(("min_interlock_mm", "verdict"), [(0.1, "NOT_DECIDABLE"), (2.0, "NOT_OK")])
def test_remark_without_result_is_measured_but_not_ok(tmp_path, section_row, min_interlock_mm, verdict):
    table = write_rows(tmp_path / "lab.csv", [section_row | {"Remarks": "button split"}])
    [inspection] = spr.inspect_sections(table, spr.Limits(min_interlock_mm=min_interlock_mm), UNCALIBRATED)
    assert inspection.cut.geometry.interlock_mm > 0.1
    assert inspection.assessment.verdict == verdict
    assert inspection.assessment.findings[-1].code == "remark_without_result"
    assert "button split" in inspection.fault


def test_result_resolves_remark_in_output_table_too(tmp_path, section_row):
    write_rows(tmp_path / "lab.csv", [section_row | {"Result": "OK", "Remarks": "zero cracks"}])
    assert read_failures(tmp_path / write_inspection_table(tmp_path, "lab.csv", 0.1)) == [[]]


def test_results_argument_extends_result_values(tmp_path, section_row):
    table = write_rows(tmp_path / "lab.csv", [section_row | {"Result": "KO"}])
    [inspection] = spr.inspect_sections(table, predictor=UNCALIBRATED, results={"KO": "NOK"})
    assert (inspection.failures, inspection.fault) == (("rejected by the lab",), None)


@pytest.mark.parametrize(
    ("limits", "verdict"), [(None, None), (spr.Limits(min_interlock_mm=0.1), "OK")], ids=["alone", "with_command"]
)
def test_row_limit_decides_verdict_and_survives_reinspection(tmp_path, section_row, limits, verdict):
    rows = build_rows(tmp_path, section_row, "min_interlock_mm", (1.9, ""))
    inspections = spr.inspect_sections(write_rows(tmp_path / "lab.csv", rows), limits, UNCALIBRATED)
    assert [entry.assessment and entry.assessment.verdict for entry in inspections] == ["NOT_OK", verdict]
    assert "<td>at least 1.9</td>" in render_inspection_report(inspections, limits, UNCALIBRATED.provenance)
    write_table(tmp_path / "measured.csv", build_inspection_table(inspections))
    repeated = spr.inspect_sections(tmp_path / "measured.csv", limits, UNCALIBRATED)
    assert [entry.assessment and entry.assessment.verdict for entry in repeated] == ["NOT_OK", verdict]


def test_contradictory_row_limit_is_error_of_that_row(tmp_path, section_row):
    table = write_rows(tmp_path / "lab.csv", build_rows(tmp_path, section_row, "min_head_height_mm", (0.5, -0.5)))
    first, second = spr.inspect_sections(table, spr.Limits(max_head_height_mm=0.3), UNCALIBRATED)
    assert (first.error_reason.code, second.assessment.verdict) == ("contradictory_limits", "OK")


def test_hard_steel_on_die_side_needs_ok_from_lab(tmp_path, section_row):
    rows = build_rows(tmp_path, section_row | {"bottom_material": "DP1180"}, "Result", ("", "OK", "NOK"))
    inspections = spr.inspect_sections(write_rows(tmp_path / "lab.csv", rows), spr.Limits(min_interlock_mm=0.1))
    assert [entry.assessment.verdict for entry in inspections] == ["NOT_OK", "OK", "NOT_OK"]


@pytest.mark.parametrize(
    ("bottom", "maximum", "expected"),
    [("AlSi9Cu3", None, "NOT_DECIDABLE"), ("AlSi9Cu3", 50, "OK"), ("Al5754", 0.1, "NOT_DECIDABLE")],
)
def test_predicted_crack_risk_needs_ok_from_lab(tmp_path, section_row, bottom, maximum, expected):
    rows = build_rows(tmp_path, section_row | {"bottom_material": bottom}, "Result", ("", "OK", "NOK"))
    limits = spr.Limits(min_interlock_mm=0.1, max_button_damage=maximum)
    inspections = spr.inspect_sections(write_rows(tmp_path / "lab.csv", rows), limits, UNCALIBRATED)
    assert [entry.assessment.verdict for entry in inspections] == [expected, "OK", "NOT_OK"]
    assert ("risk of a cracked button" in "".join(inspections[0].assessment.reasons)) == (expected != "OK")


@pytest.mark.parametrize(
    ("bottom", "maximum", "expected"),
    [("AlSi9Cu3", None, "NOT_DECIDABLE"), ("AlSi9Cu3", 50, "OK"), ("Al5754", None, "OK")],
)
def test_brittle_bottom_without_prediction_needs_ok_from_lab(tmp_path, section_row, bottom, maximum, expected):
    rows = build_rows(tmp_path, section_row | {"bottom_material": bottom, "die": "16x4"}, "Result", ("", "OK"))
    limits = spr.Limits(min_interlock_mm=0.1, max_button_damage=maximum)
    inspections = spr.inspect_sections(write_rows(tmp_path / "lab.csv", rows), limits, UNCALIBRATED)
    assert all(entry.why_not_predicted for entry in inspections)
    assert [entry.assessment.verdict for entry in inspections] == [expected, "OK"]


def test_strength_tests_are_judged_and_passed_on(tmp_path, section_row):
    row = section_row | {"Grip radius (mm)": 25, "Failure mode": "pull-out", "Result": "OK"}
    rows = build_rows(tmp_path, row, "Cross tension (N)", (4300, 2100, 0, ""))
    limits = spr.Limits(min_tension_strength_kn=3)
    inspections = spr.inspect_sections(write_rows(tmp_path / "lab.csv", rows), limits, UNCALIBRATED)
    assert [entry.assessment.verdict for entry in inspections] == ["OK", "NOT_OK", "NOT_OK", "NOT_DECIDABLE"]
    assert inspections[2].failures == ("a strength of 0",)
    report = render_inspection_report(inspections[:1], limits, UNCALIBRATED.provenance)
    assert "<b>4.30</b>" in report and "at a grip radius of 25 mm is a result of the lab" in report
    write_table(tmp_path / "measured.csv", build_inspection_table(inspections))
    joints, table = read_lab_table(tmp_path / "measured.csv")
    assert [joint.measured.get("tension_strength_kn") for joint in joints] == [4.3, 2.1, 0, None]
    assert table.grip_radius_mm == 25


@pytest.mark.parametrize(
    "cells", [{"tension_strength_kn_low": 4}, {"strength_basis": "simulated", "basis": "simulation"}]
)
def test_computed_strength_does_not_meet_limit_on_section(tmp_path, section_row, cells):
    table = write_rows(tmp_path / "lab.csv", [section_row | {"tension_strength_kn": 4.3} | cells])
    (inspection,) = spr.inspect_sections(table, spr.Limits(min_tension_strength_kn=3), UNCALIBRATED)
    assert (inspection.assessment.verdict, inspection.cut.tension_strength_kn) == ("NOT_DECIDABLE", None)
