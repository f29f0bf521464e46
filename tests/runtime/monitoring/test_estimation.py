from dataclasses import replace

import numpy as np
import pytest
from runtime.monitoring.simulated import RECIPES, SHIFT_ROWS, WIDE_LIMITS, list_shift_joints

import spr_runtime as spr
from spr_runtime.calibration.offsets import MAIN_LENGTHS
from spr_runtime.tables.recipes import build_recipe_cells, list_recipe_columns
from spr_runtime.tables.writer import write_table

PLANT_DEFICIT_MM = 0.12  # the calibrated plant's lab measures this much less interlock than the model predicts


def build_calibrated_monitor(measure_coupons, predictor, reference, directory):
    """Calibrate to the interlocks that `measure_coupons(joint, mean_mm)` returns for each recipe."""
    rail = RECIPES["rail"]
    variants = [replace(rail, top=spr.Sheet(*top)) for top in (("DC04", 1.2), ("DP600", 1.0), ("HC420LA", 1.7))]
    joints = [*RECIPES.values(), *variants]
    columns = list_recipe_columns(joints)
    rows = [[*columns, "interlock_mm"]]
    for joint in joints:
        mean_mm = predictor.predict(joint).geometry.interlock_mm - PLANT_DEFICIT_MM
        rows += [[*map(build_recipe_cells(joint).get, columns), value] for value in measure_coupons(joint, mean_mm)]
    write_table(directory / "cut.csv", rows)
    spr.calibrate(directory / "cut.csv", predictor).save(directory / "site.json")
    return spr.Monitor(reference, WIDE_LIMITS, spr.Predictor(device="cpu", calibration=directory / "site.json"))


@pytest.fixture(scope="module")
def calibrated_monitor(predictor, reference, tmp_path_factory):
    """One of the three coupons of the recipe `seat` has no interlock."""

    def measure_coupons(joint, mean_mm):
        return [mean_mm - 0.01, mean_mm + 0.01, 0.0 if joint == RECIPES["seat"] else mean_mm]

    return build_calibrated_monitor(measure_coupons, predictor, reference, tmp_path_factory.mktemp("lab"))


@pytest.mark.parametrize("recipe_id", RECIPES)
def test_inferred_interlock_correlates_with_simulated(monitor, recipe_id):
    rows = [row for row in SHIFT_ROWS if row.joint.joint == recipe_id and not row.row.text("simulated_fault")]
    pairs = [(row.row.number("simulated_interlock_mm"), monitor.judge(row.joint).geometry.interlock_mm) for row in rows]
    simulated, inferred = np.array([pair for pair in pairs if pair[1] is not None]).T
    assert np.corrcoef(simulated, inferred)[0, 1] > 0.5
    assert (inferred - simulated).std() < 0.9 * simulated.std()


@pytest.mark.parametrize("recipe_id", RECIPES)
def test_section_matches_inferred_lengths(monitor, recipe_id):
    for judgement in map(monitor.judge, list_shift_joints(recipe_id)[:6]):
        section = judgement.section
        assert (section.origin, section.basis) == ("inferred", "simulation")
        measured = spr.measure(section)
        for name in (*MAIN_LENGTHS, "head_height_mm", "head_gap_mm"):
            assert measured.value(name) == pytest.approx(judgement.value(name), abs=0.02)


def test_section_of_faulty_joint_raises(monitor):
    with pytest.raises(spr.SectionError, match="sheet is missing"):
        monitor.judge(list_shift_joints("rail", "top sheet missing")[0]).drawn()


@pytest.mark.slow
def test_calibration_shifts_estimates_of_same_reference(monitor, calibrated_monitor):
    pairs = [
        [variant.judge(joint).geometry.interlock_mm for variant in (calibrated_monitor, monitor)]
        for joint in list_shift_joints("rail")
    ]
    assert np.nanmean(np.diff(np.array(pairs, float))) == pytest.approx(PLANT_DEFICIT_MM, abs=0.04)


@pytest.mark.slow
def test_calibrated_section_matches_calibrated_lengths(calibrated_monitor, typical_joint):
    judgement = calibrated_monitor.judge(typical_joint)
    measured_mm = spr.measure(judgement.section).geometry.interlock_mm
    assert measured_mm == pytest.approx(judgement.geometry.interlock_mm, abs=0.02)
    assert judgement.record()["calibration"]


@pytest.mark.slow
def test_recipe_with_plant_failure_is_not_ok(calibrated_monitor):
    for judgement in map(calibrated_monitor.judge, list_shift_joints("seat")[:5]):
        assert judgement.verdict == "NOT_OK" and "failed at the plant" in " ".join(judgement.reasons)


@pytest.mark.slow
def test_interval_includes_lab_scatter_that_curves_do_not_explain(predictor, reference, typical_joint, tmp_path):
    offsets_mm = 0.1 * np.array([-1.4, -0.7, 0, 0.7, 1.4])
    monitor = build_calibrated_monitor(lambda joint, mean_mm: mean_mm + offsets_mm, predictor, reference, tmp_path)
    low_mm, high_mm = monitor.judge(typical_joint).interval("interlock_mm")
    assert (high_mm - low_mm) / 2 > offsets_mm.max()


@pytest.mark.parametrize("recipe_id", RECIPES)
def test_drift_is_measured_from_mean_estimate_of_taught_joints(monitor, recipe_id):
    recipe = monitor.recipes[recipe_id]
    outcomes = [recipe.estimator.estimate_outcome(residual, None, None) for residual in recipe.baseline.residuals]
    expected_mm = np.mean([outcome.geometry.interlock_mm for outcome in outcomes])
    assert recipe.drift_detector.statistics["interlock_mm"].mean == pytest.approx(expected_mm, abs=1e-6)


def test_bias_range_covers_full_tool_change_if_curve_shows_part_of_it(monitor):
    recipe = monitor.recipes["rail"]
    change_test = recipe.estimator._tool_change_test
    for matched_filter, full_bias in zip(change_test._filters, change_test._biases, strict=True):
        biases = change_test.estimate_biases(0.8 * recipe.baseline.regularized_covariance @ matched_filter)
        assert (biases.lowest <= full_bias).all() and (full_bias <= biases.highest).all()
