"""The effect of a plant's failed joints on later verdicts."""

import pytest
from runtime.lab.plant import (
    COLUMNS,
    DATA_DIRECTORY,
    JOINTS,
    STACKS,
    UNCALIBRATED,
    build_stack_joint,
    calibrate_to_rows,
    simulate_lab_rows,
)

import spr_runtime as spr
from spr_runtime.calibration.failures import FailureIndex
from spr_runtime.calibration.recipe_distance import compute_positions
from spr_runtime.calibration.records import MeasuredJoint

LIMITS = spr.Limits(min_interlock_mm=0.1, min_thickness_mm=0.1)
FAILED_STACK = ("DP600", 1.2, "Al5754", 2.0)


@pytest.fixture(scope="module")
def failures_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("failed") / "site.json"
    spr.calibrate(DATA_DIRECTORY / "lab_failed_joints.csv", UNCALIBRATED).save(path)
    return path


def build_failed_rows(stack, count, **cells):
    return [dict(zip(COLUMNS, stack, strict=True)) | cells] * count


@pytest.mark.parametrize("model", ["scalar", "image"])
def test_failed_recipe_is_not_ok_with_reason(failures_path, model):
    assert LIMITS.check(UNCALIBRATED.predict(build_stack_joint(FAILED_STACK))).verdict == "OK"
    result = spr.Predictor(model, calibration=failures_path).predict(build_stack_joint(FAILED_STACK))
    assessment = LIMITS.check(result)
    assert assessment.verdict == "NOT_OK"
    assert "this recipe failed at the plant: 3 of 3" in assessment.reasons[0]
    assert "(breakthrough; lines 14, 15, 16)" in result.record()["plant_failure"]
    assert result.risks["breakthrough"] == 1
    assert result.interval("min_thickness_mm")[0] == 0


@pytest.mark.parametrize(
    "stack",
    [("DP800", 1.2, "Al5754", 2.0), ("DP600", 1.35, "Al5754", 1.9), (*FAILED_STACK, "C5.3x5.5H4")],
)
def test_recipe_similar_to_failed_one_is_not_ok(failures_path, stack):
    assessment = LIMITS.check(spr.Predictor(calibration=failures_path).predict(build_stack_joint(stack)))
    assert assessment.verdict != "OK"
    assert any("like this one failed at the plant" in reason for reason in assessment.reasons)


@pytest.mark.parametrize("stack", [("DC04", 1.0, "Al5754", 2.0), (*FAILED_STACK, "C5.3x5.5H4", "10x1.6")])
def test_distant_recipe_stays_ok(failures_path, stack):
    assert LIMITS.check(spr.Predictor(calibration=failures_path).predict(build_stack_joint(stack))).verdict == "OK"


def test_screening_rejects_recipe_similar_to_failed_one(failures_path):
    rivet = spr.Rivet.parse("C5.3x5.5H4")
    pairs = [(rivet, spr.Die(9, 1.8, 1)), (rivet, spr.Die(10, 1.6))]
    screening = spr.Predictor(calibration=failures_path).screen([build_stack_joint(FAILED_STACK)], pairs)
    assert screening.failed.tolist() == [[True, False]]


@pytest.mark.slow
def test_sound_repeats_override_neighbouring_failure(tmp_path):
    neighbour = ("DP600", 1.05, "Al5754", 2.0)
    _, predictor = calibrate_to_rows(
        tmp_path, simulate_lab_rows(repeats=3) + build_failed_rows(neighbour, 2, min_thickness_mm=0)
    )
    assert predictor.predict(JOINTS[4]).plant_failure is None
    assert predictor.predict(build_stack_joint(neighbour)).plant_failure.conclusive


@pytest.mark.slow
def test_failure_rate_below_tail_risk_is_ignored(tmp_path):
    rows = (
        simulate_lab_rows() + simulate_lab_rows(STACKS[:1], repeats=24) + build_failed_rows(STACKS[0], 1, result="NOK")
    )
    calibration, predictor = calibrate_to_rows(tmp_path, rows)
    assert "1 of 26 cut joints" in calibration.summary()
    assert predictor.predict(JOINTS[0]).plant_failure is None


@pytest.mark.slow
def test_failures_are_stored_without_improvement(tmp_path):
    rows = simulate_lab_rows(site={}, scatter=0.02) + build_failed_rows(FAILED_STACK, 3, defects="crack")
    calibration, predictor = calibrate_to_rows(tmp_path, rows)
    assert "stores only the failures" in calibration.summary()
    assert predictor.predict(JOINTS[0]).geometry == UNCALIBRATED.predict(JOINTS[0]).geometry
    assert LIMITS.check(predictor.predict(build_stack_joint(FAILED_STACK))).verdict == "NOT_OK"


def build_coupons(joint, failed_count, sound_count):
    sound = MeasuredJoint(line=2, joint=joint.as_dict(), measured={"interlock_mm": 0.4})
    return [sound.model_copy(update={"failures": ["breakthrough"]})] * failed_count + [sound] * sound_count


@pytest.mark.parametrize(("failed_count", "suspected"), [(0, {0: "a low value"}), (1, {})])
def test_nearer_inconclusive_failure_does_not_hide_conclusive_one(failed_count, suspected):
    joint = build_stack_joint(("DP600", 1.22, "Al5754", 2.0))
    recipes = [build_coupons(joint, failed_count, 14), build_coupons(build_stack_joint(FAILED_STACK), 3, 0)]
    assert FailureIndex(recipes, suspected).find_failures(compute_positions([joint]))[0].conclusive
