import json
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from runtime.monitoring.simulated import WIDE_LIMITS, get_wrong_die_joint, sample_good_joints

import spr_runtime as spr
from spr_runtime.monitoring.judgement import Judgement


class MemoryJournal:
    """A journal that is also its own transaction. Its commit raises while `is_full` is set."""

    def __init__(self):
        self.values = {}
        self.is_full = False

    @contextmanager
    def begin_transaction(self):
        committed = dict(self.values)
        yield self
        if self.is_full:
            self.values = committed
            raise OSError("the disk is full")

    def find_retry(self, joint_id, get_readings):
        return self.values.get(joint_id)

    def add_record(self, joint_id, recipe_id, record):
        return self.values.setdefault(joint_id, SimpleNamespace(record=json.loads(json.dumps(record))))

    def load_state(self, key):
        return self.values.get(key)

    def save_state(self, key, state):
        self.values[key] = state


@pytest.fixture
def start_monitor(reference, predictor):
    return lambda journal=None: spr.Monitor(reference, WIDE_LIMITS, predictor, journal=journal)


@pytest.fixture
def thick_joints():
    return [replace(joint, stack_mm=joint.stack_mm + 0.08) for joint in sample_good_joints(30)]


@pytest.mark.parametrize("uses_journal", [False, True])
def test_restart_continues_drift_and_recent_curves(start_monitor, thick_joints, uses_journal):
    journal = MemoryJournal() if uses_journal else None
    first = start_monitor(journal)
    for joint in thick_joints[:-1]:
        first.judge(joint)
    restarted = start_monitor(journal)
    if not uses_journal:
        restarted.load_state(json.dumps(first.get_state()))
    assert restarted.get_state() == first.get_state()
    assert restarted.judge(replace(thick_joints[-2], id="frozen")).findings[0].code == "curve_repeated"
    assert "stack_mm" in [drift.subject for drift in restarted.judge(thick_joints[-1]).drift]
    assert len(json.dumps(first.get_state())) < 4000


def test_known_id_returns_stored_judgement_without_counting(start_monitor, thick_joints):
    monitor = start_monitor(MemoryJournal())
    judgements = [monitor.judge(joint, metadata={"body": 7}) for joint in thick_joints]
    state = monitor.get_state()
    retry = monitor.judge(thick_joints[-1])
    assert retry.record() == judgements[-1].record() and retry.drift and retry.metadata == {"body": 7}
    assert retry.drawn()[1].geometry.interlock_mm == retry.geometry.interlock_mm
    assert monitor.get_state() == state


def test_failed_write_raises_and_keeps_state(start_monitor, thick_joints):
    journal = MemoryJournal()
    monitor = start_monitor(journal)
    monitor.judge(thick_joints[0])
    state = monitor.get_state()
    journal.is_full = True
    with pytest.raises(OSError, match="full"):
        monitor.judge(thick_joints[1])
    journal.is_full = False
    assert monitor.get_state() == state
    assert monitor.judge(thick_joints[1]).verdict == "OK"


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"reference": "0" * 64}, "state_reference_mismatch"),
        ({"format_version": 2}, "newer_format_version"),
        ({"recipes": {"rail": {"drift": 1}}}, "invalid_monitor_state"),
    ],
)
def test_load_state_rejects_incompatible_state(monitor, change, code):
    with pytest.raises(spr.InputError) as error:
        monitor.load_state(monitor.get_state() | change)
    assert error.value.reason.code == code


@pytest.mark.parametrize("metadata", [[1], {"time": object()}, {"force": float("nan")}])
def test_judge_rejects_metadata_that_is_not_json(monitor, typical_joint, metadata):
    with pytest.raises(spr.InputError, match="metadata"):
        monitor.judge(typical_joint, metadata=metadata)


@pytest.mark.parametrize("change", [{"id": "next"}, {"head_height_mm": 0.011}, {"joint": "seat"}])
def test_repeated_curve_is_held_and_names_first_joint(monitor, typical_joint, change):
    assert monitor.judge(typical_joint).verdict == monitor.judge(typical_joint).verdict == "OK"
    judgement = monitor.judge(replace(typical_joint, **change))
    assert judgement.verdict != "OK" and f"repeats that of the joint {typical_joint.id}" in judgement.reasons[-1]
    assert monitor.replay(judgement.to_json()).reasons == judgement.reasons


def test_repeated_record_without_id_is_held_and_not_counted(monitor, typical_joint):
    joint = replace(typical_joint, id="")
    assert monitor.judge(joint).verdict == "OK"
    state = monitor.get_state()
    assert [finding.code for finding in monitor.judge(joint).findings] == ["curve_repeated"]
    assert monitor.get_state() == state


@pytest.mark.parametrize("flaw", [{"joint": "not taught"}, {"peak_force_kn": -1}])
def test_curve_of_undecidable_joint_counts_as_earlier_curve(monitor, typical_joint, flaw):
    assert monitor.judge(replace(typical_joint, **flaw)).verdict == "NOT_DECIDABLE"
    assert monitor.judge(replace(typical_joint, id="next")).findings[0].code == "curve_repeated"
    assert monitor.judge(typical_joint).verdict == "OK"


def test_from_record_restores_faults_and_format_1(monitor):
    judgement = monitor.judge(get_wrong_die_joint())
    assert Judgement.from_record(judgement.to_json()).record() == judgement.record()
    for line in (Path(__file__).parents[2] / "stored" / "judgements-1.jsonl").read_text().splitlines():
        stored = json.loads(line)
        restored = Judgement.from_record(line).record()
        assert all(restored[name] == stored[name] for name in ("verdict", "reasons", "set_joint"))
        assert restored["geometry"] == stored["geometry"] | {"button_diameter_mm": None, "button_height_mm": None}
