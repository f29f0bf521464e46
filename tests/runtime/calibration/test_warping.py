"""The outlines of a calibrated prediction agree with its values."""

from dataclasses import replace

import numpy as np
import pytest
from runtime.helpers import build_varied_joints
from runtime.lab.plant import (
    COLUMNS,
    JOINTS,
    LENGTHS,
    UNCALIBRATED,
    build_stack_joint,
    calibrate_to_rows,
    predict_lengths,
    predict_without_offsets,
    simulate_lab_rows,
)

import spr_runtime as spr
from spr_runtime.calibration.corrections import UniformCorrection
from spr_runtime.calibration.warping import DISPLACEMENT_FIELDS, RESIDUAL_WEIGHTS, warp_drawing
from spr_runtime.model.correction import MeasuredSide
from spr_runtime.quantities import BUTTON_MEASURES


def get_lengths(outcome):
    return [outcome.value(name) for name in LENGTHS]


@pytest.mark.parametrize(
    "offsets",
    [(-0.15, 0.1, 0.12, -0.1), (0.25, -0.2, -0.1, 0.1), (0, 0, -0.3, 0.3)],
    ids=["less", "more", "impossible"],
)
@pytest.mark.slow
def test_outlines_and_masks_match_reported_geometry(tmp_path, offsets):
    _, predictor = calibrate_to_rows(tmp_path, simulate_lab_rows(offsets=offsets), accept_implausible=True)
    results = [result for result in predictor.predict_many(JOINTS + build_varied_joints(20)) if not result.defects]
    assert len(results) > 12
    for result in results:
        section = result.section
        assert spr.measure(section).geometry == result.geometry
        assert spr.measure(section).sides[0].ends == result.to_measurement(section).sides[0].ends
    for result in results[:3]:
        spr.save_mask(result.section, tmp_path / "mask.png")
        read = spr.measure(spr.read_section(tmp_path / "mask.png"))
        assert get_lengths(read) == pytest.approx(get_lengths(result), abs=0.02)


@pytest.mark.slow
def test_three_sheet_mask_matches_reported_geometry(tmp_path):
    stacks = [
        (steel, 0.8, "Al5754", bottom, "C5.3x6.5H4", "10x1.8") for steel in ("DC04", "HC420LA") for bottom in (2.2, 2.6)
    ]
    joints = [build_stack_joint(stack, middle=spr.Sheet("Al5754", 1.2)) for stack in stacks]
    rows = []
    for stack, joint in zip(stacks, joints, strict=True):
        recipe = dict(zip((*COLUMNS, "rivet", "die"), stack, strict=True)) | {
            "middle_material": "Al5754",
            "middle_mm": 1.2,
        }
        rows.append(recipe | dict(zip(LENGTHS, np.add(predict_lengths(joint), (-0.15, 0.1, 0.1, -0.1)), strict=True)))
    results = calibrate_to_rows(tmp_path, rows)[1].predict_many(joints)
    measured = [[row[name] for name in LENGTHS] for row in rows]
    assert np.mean(list(map(get_lengths, results)), axis=0) == pytest.approx(np.mean(measured, axis=0), abs=0.02)
    result = results[0]
    spr.save_mask(result.section, tmp_path / "mask.png")
    assert get_lengths(spr.measure(spr.read_section(tmp_path / "mask.png"))) == pytest.approx(
        get_lengths(result), abs=0.02
    )


@pytest.mark.slow
def test_warp_preserves_unmeasured_lengths(tmp_path):
    rows = simulate_lab_rows(offsets=(-0.2, 0, 0, 0))
    calibration, predictor = calibrate_to_rows(
        tmp_path, [{key: row[key] for key in list(row)[:5]} for row in rows], accept_implausible=True
    )
    result = predictor.predict(JOINTS[3])
    assert get_lengths(result)[1:] == pytest.approx(
        get_lengths(predict_without_offsets(calibration, JOINTS[3]))[1:], abs=0.004
    )


def test_uniform_correction_keeps_values_and_warps_outlines():
    correction = UniformCorrection("old", {}, {"interlock_mm": -0.09, "bottom_thickness_mm": 0.05}, {})
    model = UNCALIBRATED.model.with_correction(correction)
    for result in model.predict_unchecked(JOINTS, [model.nominal_noise] * len(JOINTS)):
        assert get_lengths(result) == list(np.add(predict_lengths(result.joint, {}), (-0.09, 0, 0.05, 0)))
        assert get_lengths(spr.measure(result.section)) == pytest.approx(get_lengths(result), abs=0.005)


@pytest.mark.parametrize("name", DISPLACEMENT_FIELDS)
@pytest.mark.parametrize("scale", [1.0, 0.65])
def test_warp_changes_only_target_length(name, scale):
    section = UNCALIBRATED.predict(JOINTS[5]).section
    section = replace(section, sides=(section.sides[0].scale_by(scale),))
    measurement = spr.measure(section)
    names = [other for other in DISPLACEMENT_FIELDS if other == name or other not in BUTTON_MEASURES]
    targets = {other: measurement.value(other) for other in names} | {name: measurement.value(name) + 0.1}
    side, warped = warp_drawing(
        MeasuredSide(section.sides[0], measurement), targets, spr.Rivet(diameter_mm=5.3 * scale, length_mm=5.0 * scale)
    )
    for other, target in targets.items():
        assert warped.value(other) == pytest.approx(target, abs=0.004 / RESIDUAL_WEIGHTS.get(other, 1))
    assert np.abs(side.collect_points() - section.sides[0].collect_points()).max() < 0.2
