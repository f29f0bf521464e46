from dataclasses import replace
from pathlib import Path

import pytest
from runtime.monitoring.simulated import RECIPES, WIDE_LIMITS, get_wrong_die_joint, list_taught_joints, teach_monitor

import spr_runtime as spr


@pytest.mark.slow
def test_recipe_id_is_case_insensitive(predictor, typical_joint):
    monitor = teach_monitor(list_taught_joints("rail"), predictor, {"Rail": RECIPES["rail"]})
    assert list(monitor.reference.recipes) == ["Rail"]
    assert monitor.judge(replace(typical_joint, joint="RAIL")).verdict == "OK"


def test_edited_reference_is_rejected(reference, predictor, tmp_path):
    (tmp_path / "line.json").write_text(reference.to_json().replace("G001", "G999"))
    with pytest.raises(spr.InputError, match="checksum"):
        spr.Monitor(tmp_path / "line.json", WIDE_LIMITS, predictor)


def test_format_1_reference_works_with_current_model(predictor, typical_joint):
    monitor = spr.Monitor(Path(__file__).parents[2] / "stored" / "reference-1.json", WIDE_LIMITS, predictor)
    assert monitor.recipes["rail"].joint == RECIPES["rail"]
    assert monitor.judge(typical_joint).verdict == "OK"
    assert monitor.judge(get_wrong_die_joint()).fault
