from dataclasses import replace

import numpy as np
import pytest
from runtime.monitoring.simulated import add_noise, list_shift_joints, sample_good_joints, transform_forces

import spr_runtime as spr
from spr_runtime.monitoring.summary import ShiftSummary

LIMITS = spr.Limits(min_interlock_mm=0.1, max_force_kn=72, max_head_gap_mm=1)


@pytest.fixture
def new_monitor(reference, predictor):
    return spr.Monitor(reference, LIMITS, predictor)


@pytest.mark.slow
def test_stable_line_reports_no_drift(new_monitor):
    assert not any(new_monitor.judge(joint).drift for joint in sample_good_joints(600))


@pytest.mark.slow
def test_drift_ignores_higher_controller_peak(new_monitor):
    joints = (replace(joint, peak_force_kn=joint.force_curve.max() + 5) for joint in sample_good_joints(100))
    assert not any(new_monitor.judge(joint).drift for joint in joints)


@pytest.mark.slow
def test_drift_is_reported_early_and_forecasts_limit(new_monitor):
    rate = 1e-4  # relative force change per joint
    joints = sample_good_joints(1500)
    judgements = [
        new_monitor.judge(replace(joint, force_curve=(1 + rate * index) * joint.force_curve))
        for index, joint in enumerate(joints)
    ]
    reports = [
        (index, drift)
        for index, judgement in enumerate(judgements)
        for drift in judgement.drift
        if drift.subject == "peak_force_kn"
    ]
    first_violation = next(index for index, judgement in enumerate(judgements) if "maximum" in str(judgement.reasons))
    assert reports[0][0] < first_violation - 200 and reports[0][1].change > 0
    expected_index = (72 / np.mean([joint.force_curve.max() for joint in joints]) - 1) / rate
    forecasts = [index + drift.joints_left for index, drift in reports if drift.joints_left]
    assert np.median(forecasts) == pytest.approx(expected_index, rel=0.3)


@pytest.mark.slow
def test_shape_change_alone_is_reported_as_drift(new_monitor):
    def add_dip(forces):
        return forces - 0.6 * (np.abs(np.arange(len(forces)) - 110) < 4)

    judgements = [new_monitor.judge(transform_forces(joint, add_dip)) for joint in sample_good_joints(150)]
    assert np.mean([judgement.verdict == "OK" for judgement in judgements]) > 0.8
    first_drifts = next(judgement.drift for judgement in judgements if judgement.drift)
    assert "drifted from its taught shape" in str(first_drifts[0])


def test_shift_summary_records_first_and_last_drift_report(new_monitor):
    shift = ShiftSummary(new_monitor)
    for index, joint in enumerate(sample_good_joints(300)):
        shift.add_judgement(new_monitor.judge(replace(joint, id=index, stack_mm=joint.stack_mm + 0.08 * (index < 100))))
    _, first_id, last_id = shift.recipes["rail"].drifts["stack_mm"]
    assert 0 < int(first_id) < 100 < int(last_id) < 200
    assert f"(first reported at {first_id}, last at {last_id})" in " ".join(shift.recipes["rail"].describe_drifts())


@pytest.mark.parametrize(
    ("name", "limit_name"), [("head_height_mm", "max_head_height_mm"), ("force_curve", "max_force_kn")]
)
def test_joint_within_limit_is_held_after_recipe_drifted_past_it(reference, predictor, typical_joint, name, limit_name):
    is_head = name == "head_height_mm"
    limit = typical_joint.head_height_mm + 0.04 if is_head else 1.02 * typical_joint.force_curve.max()
    monitor = spr.Monitor(reference, spr.Limits(**{limit_name: limit}, max_head_gap_mm=1), predictor)
    assert monitor.judge(add_noise(typical_joint, 100)).verdict == "OK"
    value = typical_joint.head_height_mm + 0.08 if is_head else 1.05 * typical_joint.force_curve
    for index in range(60):
        monitor.judge(add_noise(replace(typical_joint, **{name: value}), index))
    judgement = monitor.judge(typical_joint)
    assert (judgement.verdict, judgement.findings[0].code) == ("NOT_DECIDABLE", "recipe_drifted")
    assert monitor.replay(judgement.record()).findings == judgement.findings


@pytest.mark.slow
def test_drift_ignores_faults_and_replays(new_monitor, typical_joint):
    record = new_monitor.judge(replace(typical_joint, stack_mm=typical_joint.stack_mm + 0.1)).record()
    faulty_joint = list_shift_joints("rail", "top sheet missing")[0]
    for _ in range(100):
        new_monitor.judge(faulty_joint)
        new_monitor.replay(record)
    assert not new_monitor.judge(typical_joint).drift
