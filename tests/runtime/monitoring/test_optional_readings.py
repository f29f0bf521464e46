from dataclasses import replace

import numpy as np
import pytest
from runtime.monitoring.simulated import (
    add_noise,
    get_wrong_die_joint,
    list_shift_joints,
    list_taught_joints,
    sample_good_joints,
    teach_monitor,
    transform_forces,
)

import spr_runtime as spr
from spr_runtime.monitoring.set_joint import GAUGES


def convert_to_positions(joint, origin_mm=0.0, direction=1, return_count=0):
    """Return `joint` sampled at unequal steps, optionally followed by a part of the punch's return."""
    travel_mm = joint.stroke_step_mm * np.arange(len(joint.force_curve))
    positions_mm = travel_mm[-1] * np.linspace(0, 1, 600) ** 0.9
    forces_kn = np.interp(positions_mm, travel_mm, joint.force_curve)
    steps = np.arange(1, return_count + 1)
    positions_mm = origin_mm + direction * np.r_[positions_mm, positions_mm[-1] - 0.02 * steps]
    forces_kn = np.r_[forces_kn, forces_kn[-1] - steps]
    return replace(joint, force_curve=forces_kn, stroke_mm=positions_mm, stroke_step_mm=None)


@pytest.mark.parametrize(
    "convert",
    [
        lambda joint: replace(joint, stroke_step_mm=None, values_per_mm=25),
        lambda joint: replace(joint, stroke_mm="6.1"),
        convert_to_positions,
        lambda joint: convert_to_positions(joint, origin_mm=80, direction=-1, return_count=20),
    ],
)
def test_each_form_of_travel_gives_same_measures(monitor, typical_joint, convert):
    expected = monitor.judge(typical_joint)
    actual = monitor.replay(monitor.judge(convert(typical_joint)).to_json())
    assert actual.verdict == "OK" and actual.geometry.interlock_mm == pytest.approx(
        expected.geometry.interlock_mm, abs=0.01
    )


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"values_per_mm": 45}, "contradictory_travel"),
        ({"values_per_mm": 0}, "invalid_values_per_mm"),
        ({"stroke_mm": [0, 1, 2]}, "stroke_length_mismatch"),
        ({"stroke_mm": np.zeros(20), "force_curve": np.arange(20)}, "invalid_stroke_step"),
        ({"stroke_mm": np.r_[0:2:10j, 1:3:10j], "force_curve": np.arange(20)}, "stroke_reversed"),
        ({"stroke_mm": [0, None]}, "curve_not_finite"),
    ],
)
def test_invalid_travel_is_not_decidable(monitor, typical_joint, change, code):
    judgement = monitor.judge(replace(typical_joint, **change))
    assert (judgement.verdict, judgement.findings[0].code) == ("NOT_DECIDABLE", code)


@pytest.mark.slow
@pytest.mark.parametrize("recipe_id", ["rail", "seat"])
@pytest.mark.parametrize("absent", [("stack_mm",), ("head_height_mm",), GAUGES])
def test_absent_gauge_is_not_required(predictor, recipe_id, absent):
    def remove_gauges(joint):
        return replace(joint, **dict.fromkeys(absent))

    monitor = teach_monitor(map(remove_gauges, list_taught_joints(recipe_id)), predictor)
    assert f"no {absent[0]}" in monitor.reference.summary()
    joints = list(map(remove_gauges, list_shift_joints(recipe_id)))
    assert sum(not monitor.judge(joint).inferred.has_estimates for joint in joints) <= 2
    for faulty in (get_wrong_die_joint(recipe_id), *list_shift_joints(recipe_id, "top sheet missing")):
        assert monitor.judge(remove_gauges(faulty)).verdict != "OK"
    if "head_height_mm" in absent:
        assert monitor.judge(joints[0], spr.Limits(max_head_height_mm=1)).verdict != "OK"


@pytest.mark.slow
def test_teach_excludes_joint_whose_gauge_failed(predictor):
    first, *others = list_taught_joints("rail")
    monitor = teach_monitor([replace(first, stack_mm=None), *others], predictor)
    assert f"left out {first.id}: stack_mm is empty" in monitor.reference.summary()


@pytest.mark.slow
def test_curves_alone_report_drift(predictor):
    def keep_curve(joint):
        return spr.SetJoint(joint="rail", force_curve=joint.force_curve)

    monitor = spr.Monitor(spr.teach(map(keep_curve, list_taught_joints("rail")), None, predictor), None, predictor)
    joints = list(map(keep_curve, sample_good_joints(60)))
    assert not any(monitor.judge(joint).drift for joint in joints)
    assert monitor.judge(joints[-1]).findings[0].code == "curve_repeated"
    stronger = [monitor.judge(transform_forces(add_noise(joint, 0), lambda forces: 1.04 * forces)) for joint in joints]
    assert "peak_force_kn" in {drift.subject for judgement in stronger for drift in judgement.drift}
