import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from runtime.monitoring.simulated import RECIPES, SHIFT_ROWS, WIDE_LIMITS, get_wrong_die_joint, list_taught_joints

import spr_runtime as spr

READINGS = st.one_of(st.none(), st.floats(), st.floats(-1, 8))


@pytest.mark.parametrize("name", ["stack_mm", "rivet_length_mm", "head_height_mm", "stroke_step_mm"])
@pytest.mark.parametrize("value", [None, float("nan")])
def test_judge_missing_reading_is_not_decidable(monitor, typical_joint, name, value):
    judgement = monitor.judge(replace(typical_joint, **{name: value}))
    assert judgement.verdict == "NOT_DECIDABLE" and name in judgement.reasons[0]
    assert (judgement.findings[0].code, judgement.findings[0].values) == ("missing_reading", {"name": name})


@pytest.mark.parametrize("change", [{}, {"force_curve": ""}, {"joint": "untaught"}])
def test_judge_gauge_past_limit_is_always_not_ok(monitor, typical_joint, change):
    joint = replace(typical_joint, **change)
    within = monitor.judge(joint, spr.Limits(max_head_height_mm=joint.head_height_mm + 0.01, max_head_gap_mm=1))
    past = monitor.judge(joint, spr.Limits(max_head_height_mm=joint.head_height_mm - 0.01))
    assert within.verdict == ("NOT_DECIDABLE" if change else "OK")
    assert past.verdict == "NOT_OK" and any("head_height_mm" in reason for reason in past.reasons)


def test_judge_checks_curve_peak_against_limit(monitor, typical_joint):
    judgement = monitor.judge(typical_joint, spr.Limits(max_force_kn=typical_joint.force_curve.max() - 1))
    assert judgement.verdict == "NOT_OK" and "peak_force_kn" in judgement.reasons[0]


@pytest.mark.parametrize("change", [{}, {"force_curve": ""}])
def test_judge_uses_controller_peak_only_if_higher(monitor, typical_joint, change):
    curve_kn = typical_joint.force_curve.max()
    limits = spr.Limits(max_force_kn=curve_kn + 1, max_head_gap_mm=1)
    past = monitor.judge(replace(typical_joint, peak_force_kn=curve_kn + 2, **change), limits)
    assert past.verdict == monitor.replay(past.record()).verdict == "NOT_OK" and "peak_force_kn" in past.reasons[-1]
    assert monitor.judge(replace(typical_joint, peak_force_kn=curve_kn - 5), limits).peak_force_kn == curve_kn


def test_judge_curve_far_below_controller_peak_is_not_decidable(monitor, typical_joint):
    joint = replace(typical_joint, peak_force_kn=1.5 * typical_joint.force_curve.max())
    judgement = monitor.judge(joint, spr.Limits(max_force_kn=120, max_head_gap_mm=1))
    assert judgement.verdict == "NOT_DECIDABLE" and "peak_force_kn is" in judgement.reasons[0]


@pytest.mark.parametrize("peak_kn", [-55, 0, float("inf"), -float("inf"), 10])
def test_judge_invalid_peak_force_is_not_decidable(monitor, typical_joint, peak_kn):
    judgement = monitor.judge(replace(typical_joint, peak_force_kn=peak_kn))
    assert judgement.verdict == "NOT_DECIDABLE" and "peak_force_kn" in judgement.reasons[0]
    assert monitor.replay(json.dumps(judgement.record(), allow_nan=False)).verdict == "NOT_DECIDABLE"


def test_judge_checks_button_damage_of_recipe(monitor, typical_joint):
    damage = monitor.judge(typical_joint).value("button_damage")
    limits = [spr.Limits(max_button_damage=factor * damage, max_head_gap_mm=1) for factor in (1.1, 0.9)]
    assert [monitor.judge(typical_joint, limit).verdict for limit in limits] == ["OK", "NOT_OK"]


@pytest.mark.parametrize(("requested_mm", "expected_mm"), [(None, 0.2), (0.1, 0.2), (0.3, 0.3)])
def test_recipe_limit_replaces_monitor_limit_and_is_never_loosened(reference, predictor, requested_mm, expected_mm):
    recipe = reference.recipes["rail"].model_copy(update={"limits": {"min_interlock_mm": 0.2}})
    own = reference.model_copy(update={"recipes": {"rail": recipe}})
    monitor = spr.Monitor(own, spr.Limits(min_interlock_mm=0.3), predictor)
    limits = requested_mm and spr.Limits(min_interlock_mm=requested_mm)
    assert monitor.resolve_limits("rail", limits).min_interlock_mm == expected_mm


def test_monitor_requires_limits_for_recipe(reference, predictor):
    with pytest.raises(spr.InputError, match="at least one limit"):
        spr.Monitor(reference, None, predictor)


def test_judge_checks_entire_interval_of_inferred_measure(monitor, typical_joint):
    low, high = monitor.judge(typical_joint).interval("interlock_mm")
    verdicts = [
        monitor.judge(typical_joint, spr.Limits(min_interlock_mm=minimum, max_head_gap_mm=1)).verdict
        for minimum in (low - 0.01, low + 0.01, high + 0.01)
    ]
    assert verdicts == ["OK", "NOT_DECIDABLE", "NOT_OK"]


def test_judge_recipe_out_of_range_detects_faults_but_is_never_ok(predictor, typical_joint):
    recipe = replace(RECIPES["rail"], top=spr.Sheet("34MnB5", 1.5))
    reference = spr.teach(list_taught_joints("rail"), {"rail": recipe}, predictor)
    assert "the model cannot predict this recipe" in reference.summary()
    monitor = spr.Monitor(reference, spr.Limits(max_head_height_mm=0.3), predictor)
    judgement = monitor.judge(typical_joint)
    assert judgement.verdict == "NOT_DECIDABLE" and "top_uts_mpa" in judgement.reasons[0]
    assert monitor.judge(get_wrong_die_joint()).verdict == "NOT_OK"


@pytest.mark.slow
@settings(max_examples=150, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(READINGS, READINGS, READINGS, st.floats(0, 0.6), st.lists(st.floats(-20, 90), max_size=60), st.booleans())
@pytest.mark.filterwarnings("error")
def test_judge_holds_arbitrary_readings_without_error(monitor, stack_mm, rivet_mm, head_mm, step_mm, forces, is_sorted):
    gauges = {"stack_mm": stack_mm, "rivet_length_mm": rivet_mm, "head_height_mm": head_mm}
    curve = sorted(forces) if is_sorted else forces
    judgement = monitor.judge(spr.SetJoint(joint="seat", force_curve=curve, stroke_step_mm=step_mm, **gauges))
    assert judgement.verdict != "OK" and judgement.reasons
    json.dumps([judgement.record(), *(finding.as_dict() for finding in judgement.findings)], allow_nan=False)


@pytest.mark.parametrize("change", [{"stack_mm": "4.5"}, {"force_curve": [[1, 2]]}, {"force_scale_kn": 0}, {"id": 1.5}])
def test_set_joint_rejects_invalid_field(typical_joint, change):
    with pytest.raises(spr.InputError, match=next(iter(change))):
        replace(typical_joint, **change)


def test_replay_reproduces_record_from_stored_reference(monitor, reference, predictor, tmp_path):
    reference.save(tmp_path / "line.json")
    restarted = spr.Monitor(tmp_path / "line.json", spr.Limits(min_interlock_mm=3), predictor)
    for joint in (*(row.joint for row in SHIFT_ROWS[:12]), replace(SHIFT_ROWS[0].joint, force_curve=[1, np.nan])):
        judgement = monitor.judge(joint)
        assert restarted.replay(judgement.to_json()).record() == judgement.record() | {"drift": [], "drifts": []}
        assert judgement.record()["origin"] == "inferred" and "not measured" in judgement.record()["caveats"][0]


@pytest.mark.parametrize(
    ("change", "phrase"),
    [
        ({"reference": "0" * 64}, "reference"),
        ({"calibration": "other"}, "calibration"),
        ({"model": {"sha256": "0"}}, "made by the model"),
        ({"format_version": 3}, "upgrade"),
        ({"set_joint": {}}, "not the record"),
    ],
)
def test_replay_rejects_incompatible_record(monitor, typical_joint, change, phrase):
    with pytest.raises(spr.InputError, match=phrase):
        monitor.replay(monitor.judge(typical_joint).record() | change)


@pytest.mark.slow
def test_judge_is_thread_safe(monitor):
    def judge_row(row):
        judgement = monitor.judge(row.joint)
        return judgement.verdict, judgement.geometry

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(judge_row, SHIFT_ROWS)) == list(map(judge_row, SHIFT_ROWS))


def test_monitor_and_teach_reject_model_without_force_curve(reference):
    predictor = spr.Predictor(Path(__file__).parents[2] / "stored" / "scalar-1")
    with pytest.raises(spr.ModelError, match="gives no force curve"):
        spr.Monitor(reference, WIDE_LIMITS, predictor)
    with pytest.raises(spr.ModelError, match="gives no force curve"):
        spr.teach(list_taught_joints("rail"), RECIPES, predictor)


def test_joint_that_its_controller_rejects_is_held(monitor, typical_joint):
    joint = replace(typical_joint, id="A")
    assert monitor.judge(joint, metadata={"controller_verdict": "OK"}).verdict == "OK"
    held = monitor.judge(joint, metadata={"controller_verdict": "NotOK"})
    assert (held.verdict, held.reasons) == ("NOT_DECIDABLE", ("the controller's own verdict is NotOK",))
    assert monitor.replay(held.record()).findings == held.findings
