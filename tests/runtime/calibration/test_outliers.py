"""Outlier detection and rejection."""

import pytest
from runtime.lab.plant import (
    DATA_DIRECTORY,
    JOINTS,
    UNCALIBRATED,
    calibrate_to_rows,
    predict_half_width,
    simulate_lab_rows,
)

import spr_runtime as spr


@pytest.mark.slow
def test_typing_error_and_failed_joint_do_not_widen_intervals(tmp_path):
    lines = (DATA_DIRECTORY / "lab_typing_error.csv").read_text().splitlines()
    (tmp_path / "tidy.csv").write_text("\n".join([*lines[:2], *lines[3:]]).replace(",3.3,", ",,"))
    mistyped, clean = (
        spr.calibrate(path, UNCALIBRATED) for path in (DATA_DIRECTORY / "lab_typing_error.csv", tmp_path / "tidy.csv")
    )
    assert [(outlier.line, outlier.quantity) for outlier in mistyped.doubts] == [(15, "interlock_mm")]
    assert "is 3.3 a typing error for 0.33?" in mistyped.summary()
    assert "(crack, breakthrough; line 3)" in mistyped.summary()
    for name in clean.errors_after:
        assert mistyped.spreads[name].model_dump() == pytest.approx(clean.spreads[name].model_dump(), rel=0.07)


@pytest.mark.parametrize("repeats", [1, 2, 3])
@pytest.mark.slow
def test_decimal_shift_is_detected_in_both_directions(tmp_path, repeats):
    rows = simulate_lab_rows(scatter=0.015, repeats=repeats)
    _, clean = calibrate_to_rows(tmp_path, rows)
    typos = {0: ("interlock_mm", 0.1), 2 * repeats: ("effective_length_mm", 10), 4 * repeats: ("min_thickness_mm", 100)}
    blanked_rows = [row | {typos[index][0]: ""} if index in typos else row for index, row in enumerate(rows)]
    _, blanked = calibrate_to_rows(tmp_path, blanked_rows)
    for index, (name, factor) in typos.items():
        rows[index][name] *= factor
    calibration, mistyped = calibrate_to_rows(tmp_path, rows)
    assert [outlier.line - 2 for outlier in calibration.doubts] == list(typos)
    assert all("a typing error for" in outlier.reason for outlier in calibration.doubts)
    assert predict_half_width(mistyped, JOINTS[5]) == pytest.approx(predict_half_width(clean, JOINTS[5]), rel=0.2)
    assert predict_half_width(mistyped, JOINTS[5]) == pytest.approx(predict_half_width(blanked, JOINTS[5]), rel=0.05)
    assert mistyped.predict(JOINTS[0]).value("interlock_mm") == pytest.approx(
        clean.predict(JOINTS[0]).value("interlock_mm"), abs=0.02
    )
    # Without a repeat, the low interlock may be real.
    verdict = spr.Limits(min_interlock_mm=0.1).check(mistyped.predict(JOINTS[0])).verdict
    assert verdict == (spr.Verdict.NOT_DECIDABLE if repeats == 1 else spr.Verdict.OK)
    assert mistyped.predict(JOINTS[4]).plant_failure is None


def test_decimal_shift_is_detected_on_one_side(tmp_path):
    rows = simulate_lab_rows(repeats=3)
    for row in rows:
        row["Interlock L"] = row["Interlock R"] = row.pop("interlock_mm")
    rows[4]["Interlock R"] = 0.05
    calibration, _ = calibrate_to_rows(tmp_path, rows)
    assert [outlier.line for outlier in calibration.doubts] == [6]
    assert "is 0.05 a typing error for 0.5?" in calibration.summary()


@pytest.mark.parametrize(("factor", "count"), [(10, 2), (10, 3), (0.1, 2)])
@pytest.mark.slow
def test_decimal_shift_is_detected_in_several_repeats(tmp_path, factor, count):
    rows = simulate_lab_rows(scatter=0.015, repeats=3)
    for row in rows[3 : 3 + count]:
        row["interlock_mm"] *= factor
    calibration, _ = calibrate_to_rows(tmp_path, rows)
    assert [outlier.line for outlier in calibration.doubts if not outlier.kept] == [5, 6, 7][:count]


@pytest.mark.slow
def test_extreme_value_is_rejected_only_if_optimistic(tmp_path):
    rows = simulate_lab_rows(scatter=0.015, repeats=3)
    rows[1]["interlock_mm"] -= 0.25
    rows[7]["min_thickness_mm"] += 0.4
    calibration, predictor = calibrate_to_rows(tmp_path, rows)
    assert [(outlier.line, outlier.kept) for outlier in calibration.doubts] == [(3, True), (9, False)]
    assert "a poor joint may be real:\n  line 3" in calibration.summary()
    assert predict_half_width(predictor, JOINTS[0]) > 0.1


@pytest.mark.slow
def test_consistent_poor_repeats_are_not_outliers(tmp_path):
    rows = simulate_lab_rows(offsets=(-0.1, 0, 0, 0), repeats=3)
    for row, interlock_mm in zip(rows, (0.05, 0.04, 0.06), strict=False):
        row["interlock_mm"] = interlock_mm
    calibration, predictor = calibrate_to_rows(tmp_path, rows)
    assert calibration.doubts == []
    assert spr.Limits(min_interlock_mm=0.2).check(predictor.predict(JOINTS[0])).verdict != "OK"
