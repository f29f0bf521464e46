import pytest
from runtime.monitoring.simulated import GOOD_TABLE, JOINTS_TABLE, get_example_monitor

import spr_runtime as spr

TEACH = "teach --out new.json --device cpu"


def test_teach_writes_same_reference_as_library(command, predictor):
    result = command(TEACH, GOOD_TABLE, "--joints", JOINTS_TABLE)
    assert result.status == 0 and "rail: taught from 20 joints" in result.out
    assert spr.Reference.load("new.json") == get_example_monitor(predictor).reference


@pytest.mark.slow
def test_teach_accepts_mapped_heading_and_force_scale(command, predictor, tmp_path):
    text = GOOD_TABLE.read_text().replace("head_height_mm", "Endlage").replace("force_scale_kn", "other")
    (tmp_path / "good.csv").write_text(text)
    options = ("good.csv", "--joints", JOINTS_TABLE, "--column", "Endlage=head_height_mm")
    unscaled = command(TEACH, *options)
    assert unscaled.status == 2 and "force_scale_kn" in unscaled.err and not (tmp_path / "new.json").exists()
    assert command(TEACH, *options, "--force-scale", 0.03).status == 0
    assert spr.Reference.load("new.json").recipes == get_example_monitor(predictor).reference.recipes


@pytest.mark.slow
def test_teach_reports_unknown_recipe_and_keeps_others(command, tmp_path):
    (tmp_path / "joints.csv").write_text(JOINTS_TABLE.read_text().replace("seat", "other"))
    result = command(TEACH, GOOD_TABLE, "--joints", "joints.csv")
    assert result.status == 2 and "'seat' is not taught: it is not in the table of joints" in result.err
    assert list(spr.Reference.load("new.json").recipes) == ["rail"]
