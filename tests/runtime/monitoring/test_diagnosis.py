from dataclasses import replace

import numpy as np
import pytest
from runtime.monitoring.simulated import SHIFT_ROWS, list_shift_joints, transform_forces

from spr_runtime.monitoring.faults import FAULT_DESCRIPTIONS

GOOD_SHIFT_ROWS = [row for row in SHIFT_ROWS if not row.row.text("simulated_fault")]
FAULTY_SHIFT_ROWS = [row for row in SHIFT_ROWS if row.row.text("simulated_fault")]
GAUGED_FAULTS = ("no rivet", "top sheet missing", "top sheet doubled", "rivet 0.5 mm longer", "rivet 0.5 mm shorter")


def test_good_joints_are_released(monitor):
    judgements = [monitor.judge(row.joint) for row in GOOD_SHIFT_ROWS]
    assert sum(judgement.fault is not None for judgement in judgements) <= 2
    assert np.mean([judgement.verdict == "OK" for judgement in judgements]) > 0.85


def test_faults_are_detected(monitor):
    assert np.mean([monitor.judge(row.joint).fault is not None for row in FAULTY_SHIFT_ROWS]) > 0.85


def test_joint_with_fault_is_not_ok_and_has_no_measures(monitor):
    judgements = [judgement for row in SHIFT_ROWS if (judgement := monitor.judge(row.joint)).fault]
    assert judgements
    for judgement in judgements:
        assert judgement.verdict == "NOT_OK" and judgement.fault in FAULT_DESCRIPTIONS
        assert judgement.reasons[0].startswith("fault") and judgement.findings[0].values["fault"] == judgement.fault
        assert judgement.geometry.interlock_mm is judgement.interval("interlock_mm") is None


def test_fault_class_mostly_matches_simulated_fault(monitor):
    is_correct = {row: monitor.judge(row.joint).fault == row.row.text("simulated_fault") for row in FAULTY_SHIFT_ROWS}
    assert all(is_correct[row] for row in FAULTY_SHIFT_ROWS if row.row.text("simulated_as") in GAUGED_FAULTS)
    assert np.mean(list(is_correct.values())) > 0.55


def test_gauge_fault_carries_code_and_values(monitor, typical_joint):
    (finding,) = monitor.judge(replace(typical_joint, stack_mm=3)).findings
    taught_mm = pytest.approx(4.5, abs=0.05)
    assert finding.code == "gauge_deviation"
    assert finding.values == {"fault": "sheet_missing", "name": "stack_mm", "value_mm": 3, "taught_mm": taught_mm}


def test_missing_rivet_is_detected_from_curve_alone(monitor):
    assert monitor.judge(replace(list_shift_joints("rail", "no rivet")[0], rivet_length_mm=6.0)).fault == "no_rivet"


def test_force_spike_is_unknown_fault(monitor, typical_joint):
    joint = transform_forces(typical_joint, lambda forces: forces + 12 * (np.abs(np.arange(len(forces)) - 70) < 4))
    assert monitor.judge(joint).fault == "unknown"


def test_late_curve_start_is_not_attributed_to_gauge(monitor):
    judgements = [
        monitor.judge(transform_forces(joint, lambda forces: forces[5:])) for joint in list_shift_joints("rail")
    ]
    reasons = [reason for judgement in judgements for reason in judgement.reasons]
    assert reasons and not any("rivet_length_mm" in reason or "stack_mm" in reason for reason in reasons)
