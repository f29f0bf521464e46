"""The intervals of a calibrated model."""

import numpy as np
import pytest
from runtime.lab.plant import (
    JOINTS,
    LENGTHS,
    STACKS,
    UNCALIBRATED,
    build_stack_joint,
    calibrate_to_rows,
    predict_half_width,
    predict_lengths,
    predict_without_offsets,
    simulate_lab_rows,
)

import spr_runtime as spr

FARTHER_JOINT = build_stack_joint(("DP800", 1.3, "Al5754", 3.0, "C5.3x6.5H5", "10x1.8"))
FARTHEST_JOINT = build_stack_joint(("DC04", 1.6, "Al6061-T6", 3.5, "C5.3x7.0H6", "11x2.2p2.2"))


@pytest.mark.slow
def test_interval_grows_with_residuals(calibration_path, tmp_path):
    _, noisy = calibrate_to_rows(tmp_path, simulate_lab_rows(offsets=(0.4, 0, 0, 0), scatter=0.08))
    assert predict_half_width(noisy, JOINTS[0]) > 2 * predict_half_width(
        spr.Predictor(calibration=calibration_path), JOINTS[0]
    )


@pytest.mark.slow
def test_interval_covers_scatter_of_repeats(tmp_path):
    rows = simulate_lab_rows(offsets=(0.2, 0, 0, 0), scatter=0.06, repeats=5)
    _, predictor = calibrate_to_rows(tmp_path, rows)
    repeats = np.array([[row[name] for name in LENGTHS] for row in rows]).reshape(len(STACKS), 5, -1)
    for name, deviation in zip(LENGTHS, np.sqrt(repeats.var(axis=1, ddof=1).mean(axis=0)), strict=True):
        assert min(predict_half_width(predictor, joint, name) for joint in JOINTS) >= 1.645 * deviation


@pytest.mark.slow
def test_interval_from_means_covers_single_joints(tmp_path):
    _, predictor = calibrate_to_rows(tmp_path, simulate_lab_rows(scatter=0))
    is_covered = []
    for joint in JOINTS:
        nominal = predictor.predict(joint)
        for repeat in predictor.sample(joint, 100):
            is_covered += [
                abs(repeat.value(name) - nominal.value(name)) < nominal.half_widths[name] for name in LENGTHS
            ]
    assert np.mean(is_covered) > 0.9


@pytest.mark.slow
def test_interval_uses_standard_deviation_column(tmp_path):
    _, predictor = calibrate_to_rows(
        tmp_path, [row | {"Interlock SD [mm]": 0.1} for row in simulate_lab_rows(scatter=0)]
    )
    assert predict_half_width(predictor, JOINTS[0]) > 0.164
    assert predict_half_width(predictor, JOINTS[0], "min_thickness_mm") < 0.1


def test_intervals_widen_and_offsets_decay_with_distance(tmp_path):
    calibration, predictor = calibrate_to_rows(tmp_path, simulate_lab_rows(offsets=(0.15, 0, 0, 0)))
    factors = []
    offsets = []
    for joint in (JOINTS[2], FARTHER_JOINT, FARTHEST_JOINT):
        result = predictor.predict(joint)
        at_site = predict_without_offsets(calibration, joint)
        factors.append(result.half_widths["interlock_mm"] / at_site.half_widths["interlock_mm"])
        offsets.append(result.geometry.interlock_mm - at_site.geometry.interlock_mm)
    assert factors == sorted(factors)
    assert offsets[0] > offsets[1] + 0.02 > offsets[2] + 0.04
    assert offsets[2] == pytest.approx(0, abs=0.01)
    low, high = predictor.predict(FARTHEST_JOINT).interval("interlock_mm")
    assert low < predict_lengths(FARTHEST_JOINT)[0] + 0.15 < high
    assert factors[2] >= 1


@pytest.mark.slow
def test_interval_of_unmeasured_length_includes_its_shift(tmp_path):
    rows = simulate_lab_rows(site={}, offsets=(-0.25, 0, 0, 0))
    calibration, predictor = calibrate_to_rows(tmp_path, [{key: row[key] for key in list(row)[:5]} for row in rows])
    for name in LENGTHS[1:]:
        shifts = [predictor.predict(joint).value(name) - UNCALIBRATED.predict(joint).value(name) for joint in JOINTS]
        own = predict_without_offsets(calibration, JOINTS[0]).half_widths[name]
        assert predict_half_width(predictor, JOINTS[0], name) >= np.hypot(own, np.abs(shifts).mean() - 0.004)
