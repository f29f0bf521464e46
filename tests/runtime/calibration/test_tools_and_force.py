"""A plant with its own tip, die wall and load cell. The model predicts its ground truth from those values."""

import math
from dataclasses import replace

import numpy as np
import pytest
from runtime.lab.plant import (
    COLUMNS,
    LENGTHS,
    STACKS,
    UNCALIBRATED,
    build_stack_joint,
    calibrate_to_rows,
    predict_without_offsets,
)

import spr_runtime as spr
from spr_runtime.calibration.tools import PlantTools

TIP, WALL, FORCE = "rivet_tip_width_mm", "die_wall_deg", "peak_force_kn"
TRUE_TIP_MM, TRUE_EXTRA_WALL_DEG, TRUE_GAIN = 0.42, 14.0, 1.1
DIES = ("9.5x1.8p1.0", "10.5x1.5")
MEASURED_STACKS = [(*stack, "C5.3x5.5H4", die) for stack in STACKS for die in DIES]
NEAR_STACK = ("HC340LA", 1.0, "Al5754", 2.3, "C5.3x5.5H4", DIES[0])
THREE_SHEETS = build_stack_joint(("DC04", 0.8, "Al5754", 2.5, "C5.3x6.5H4", "10x1.8"), middle=spr.Sheet("Al5754", 1.2))


def predict_ground_truth(joint):
    rivet = replace(joint.rivet, tip_width_mm=TRUE_TIP_MM)
    die = replace(joint.die, wall_deg=joint.die.shape.wall_deg + TRUE_EXTRA_WALL_DEG)
    return UNCALIBRATED.predict(replace(joint, rivet=rivet, die=die))


def compute_error_mm(predictor, joint):
    result, true = predictor.predict(joint), predict_ground_truth(joint)
    return sum(abs(result.value(name) - true.value(name)) for name in LENGTHS)


def calibrate_to_true_tools(directory, rivet_suffix=""):
    rng = np.random.default_rng(0)
    rows = []
    for stack in MEASURED_STACKS:
        result = predict_ground_truth(build_stack_joint(stack))
        recipe = dict(zip((*COLUMNS, "rivet", "die"), stack, strict=True)) | {"rivet": stack[4] + rivet_suffix}
        for _ in range(2):
            lengths = {name: result.value(name) + rng.normal(0, 0.005) for name in LENGTHS}
            rows.append(recipe | lengths | {FORCE: TRUE_GAIN * result.peak_force_kn + rng.normal(0, 0.2)})
    return calibrate_to_rows(directory, rows)


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    return calibrate_to_true_tools(tmp_path_factory.mktemp("tools"))


def test_fit_recovers_tip_width_and_wall_angle(fitted):
    calibration, predictor = fitted
    assert calibration.tools["C rivets"][TIP] == pytest.approx(TRUE_TIP_MM - 0.25, rel=0.4)
    assert calibration.tools["dies"][WALL] == pytest.approx(TRUE_EXTRA_WALL_DEG, abs=4)
    errors = (calibration.errors_before, calibration.errors_after)
    before, after = (sum(means[name] for name in LENGTHS) for means in errors)
    assert after < before / 4
    assert "tip_width_mm +0.1" in calibration.summary()
    assert predictor.predict(build_stack_joint(NEAR_STACK)).joint == build_stack_joint(NEAR_STACK)
    assert (
        compute_error_mm(predictor, build_stack_joint(NEAR_STACK))
        < compute_error_mm(UNCALIBRATED, build_stack_joint(NEAR_STACK)) / 4
    )


def test_fitted_tools_generalize_to_three_sheets(fitted):
    assert compute_error_mm(fitted[1], THREE_SHEETS) < compute_error_mm(UNCALIBRATED, THREE_SHEETS) / 2


@pytest.mark.slow
def test_fit_skips_given_dimension(tmp_path):
    calibration, _ = calibrate_to_true_tools(tmp_path, f" tip_width_mm={TRUE_TIP_MM}")
    assert TIP not in calibration.tools["C rivets"]
    assert calibration.tools["dies"][WALL] == pytest.approx(TRUE_EXTRA_WALL_DEG, abs=4)


def test_plant_tools_respect_scale_range_and_given_dimensions():
    tools = PlantTools({"C rivets": {TIP: 0.1}, "dies": {WALL: 50.0}}, {TIP: (0.1, 0.6), WALL: (3.0, 40.0)})
    small = tools.adjust_joint(build_stack_joint(STACKS[0], "C3.35x3.5H2", "6x1"))
    assert (small.rivet.tip_width_mm, small.die.wall_deg) == (pytest.approx(0.35 * 3.35 / 5.3), 40)
    for rivet in (spr.Rivet(tip_width_mm=0.2), spr.Rivet(style="HD")):
        assert tools.adjust_joint(build_stack_joint(STACKS[0], rivet)).rivet == rivet
    deep = tools.adjust_joint(build_stack_joint(STACKS[0], die=spr.Die(8.5, 3.0, 1.0, pip_base_mm=4.4)))
    assert 4.4 <= deep.die.floor_mm < 8.5 - 6 * math.tan(math.radians(20))


def test_measured_force_scales_peak_and_curve(fitted):
    calibration, predictor = fitted
    assert calibration.errors_after[FORCE] < calibration.errors_before[FORCE] / 10
    result = predictor.predict(build_stack_joint(NEAR_STACK))
    assert result.peak_force_kn == pytest.approx(
        TRUE_GAIN * predict_ground_truth(build_stack_joint(NEAR_STACK)).peak_force_kn, rel=0.01
    )
    assert max(result.force_curve.force_kn) == pytest.approx(result.peak_force_kn)


def test_force_controlled_joint_reaches_true_head_height(fitted):
    true = predict_ground_truth(build_stack_joint(NEAR_STACK, head_height_mm=0.1))
    force_kn = TRUE_GAIN * true.peak_force_kn
    result = fitted[1].predict(build_stack_joint(NEAR_STACK, force_kn=force_kn))
    assert result.geometry.head_height_mm == pytest.approx(true.geometry.head_height_mm, abs=0.02)
    assert result.interval(FORCE) == (force_kn, force_kn)


@pytest.mark.slow
def test_fit_accepts_mixed_force_and_height_control(tmp_path):
    rows = []
    for number, stack in enumerate(MEASURED_STACKS):
        true = predict_ground_truth(build_stack_joint(stack, head_height_mm=0.1))
        setting = {"force_kn": true.peak_force_kn} if number % 3 else {"input_head_height_mm": 0.1}
        recipe = dict(zip((*COLUMNS, "rivet", "die"), stack, strict=True)) | setting
        rows.append(recipe | {name: true.value(name) for name in (*LENGTHS, "head_height_mm")})
    calibration, predictor = calibrate_to_rows(tmp_path, rows)
    assert sum(bool(row.joint["force_kn"]) for row in calibration.joints) == 8
    assert (
        compute_error_mm(predictor, build_stack_joint(NEAR_STACK))
        < compute_error_mm(UNCALIBRATED, build_stack_joint(NEAR_STACK)) / 3
    )


def test_interval_is_narrow_near_and_uncalibrated_far_from_measured_stacks(fitted):
    def compute_width_ratios(joint):
        own = fitted[1].predict(joint)
        plain = predict_without_offsets(fitted[0], joint)
        return np.array([own.half_widths[name] / plain.half_widths[name] for name in (*LENGTHS, FORCE)])

    assert compute_width_ratios(build_stack_joint(NEAR_STACK)).max() < 0.9
    assert compute_width_ratios(THREE_SHEETS).min() > 0.999
