"""The button and the strengths in each output, and limits on them with a model that lacks them."""

import json

import pytest
from runtime.helpers import JOINT, ROOT
from runtime.lab.plant import FIRST_STACK, write_rows
from runtime.monitoring.simulated import GOOD_ROWS

import spr_runtime as spr
from spr_runtime.monitoring.judgement import Judgement
from spr_runtime.output.drawing.figures import build_picture_scene
from spr_runtime.output.drawing.svg import render_svg
from spr_runtime.output.joint_table import joint_table
from spr_runtime.output.judgement_table import build_judgement_table
from spr_runtime.output.makers import ModelMaker
from spr_runtime.output.window_text import format_window
from spr_runtime.rows import RowOutcome
from spr_runtime.tables.writer import write_table

BASIS_SENTENCE = "The tension strength at a grip radius of 11 mm is simulated, not validated against measurement."
WIDE_LIMITS = {"max_head_gap_mm": 5, "max_force_kn": 200}


@pytest.mark.parametrize("name", ["max_button_height_mm", "max_button_diameter_mm", "min_tension_strength_kn"])
def test_limit_is_met_only_by_model_with_interval(extended_predictor, release_predictor, name):
    limits = spr.Limits(**{name: 15 if "diameter" in name else 2.5}, **WIDE_LIMITS)
    assert limits.check(extended_predictor.predict(JOINT)).verdict == "OK"
    assert limits.check(release_predictor.predict(JOINT)).verdict == "NOT_DECIDABLE"
    pairs = [(JOINT.rivet, JOINT.die)]
    assert spr.select({"a": JOINT}, limits, pairs, predictor=extended_predictor).choices
    assert name[4:] in spr.select({"a": JOINT}, limits, pairs, predictor=release_predictor).uncovered["a"]


def test_picture_shows_interval_limit_and_basis(extended_predictor):
    result = extended_predictor.predict(JOINT)
    bounds = spr.Limits(min_tension_strength_kn=3).get_bounds_for(result)
    svg = render_svg(
        build_picture_scene(result.section, result.to_measurement(result.section), outcome=result, bounds=bounds)
    )
    low, high = result.interval("tension_strength_kn")
    for text in (f"90%: {low:.2f} to {high:.2f}", "limit: at least 3", "leg pull out", BASIS_SENTENCE):
        assert text in svg


@pytest.mark.slow
def test_window_names_basis_of_limited_strength(extended_predictor):
    window = spr.window(JOINT, spr.Limits(min_tension_strength_kn=3, **WIDE_LIMITS), predictor=extended_predictor)
    assert BASIS_SENTENCE in format_window(window)
    centre = window.record()["centre"]
    assert centre["grip_radius_mm"] == 11
    assert centre["intervals"]["tension_strength_kn"][0] >= 3


@pytest.mark.slow
def test_monitor_judges_strength_and_button_by_recipe(extended_predictor):
    stored = ROOT / "tests" / "stored"
    reference = spr.Reference.load(stored / "reference-of-scalar-2.json")
    records = map(json.loads, (stored / "judgements-1.jsonl").read_text().splitlines())
    set_joint = spr.SetJoint(**next(record for record in records if record["verdict"] == "OK")["set_joint"])
    recipe_kn = extended_predictor.predict(reference.recipes[set_joint.joint].build_joint()).tension_strength_kn

    def judge_joint(factor, **limits):
        limits = spr.Limits(min_tension_strength_kn=factor * recipe_kn, **limits, **WIDE_LIMITS)
        return spr.Monitor(reference, limits, extended_predictor).judge(set_joint)

    judgement = judge_joint(0.7, max_button_height_mm=3)
    assert (judgement.verdict, judge_joint(1.3).verdict) == ("OK", "NOT_OK")
    assert judge_joint(0.7, max_button_height_mm=1).verdict == "NOT_OK"
    assert judge_joint(0.7, min_lap_shear_strength_kn=1).verdict == "NOT_DECIDABLE"
    assert BASIS_SENTENCE in judgement.caveats[0]
    assert Judgement.from_record(judgement.to_json()).record() == judgement.record()
    cells = dict(zip(*build_judgement_table([(GOOD_ROWS[0], judgement)]), strict=True))
    assert cells["tension_strength_kn_low"] < cells["tension_strength_kn"] == pytest.approx(recipe_kn, rel=0.1)
    assert cells["grip_radius_mm"] == 11


def test_table_with_strength_is_read_back(extended_predictor, tmp_path):
    (row,) = spr.read_joints(write_rows(tmp_path / "joints.csv", [FIRST_STACK]))
    outcome = RowOutcome(row, extended_predictor.predict(row.joint), None)
    write_table(tmp_path / "result.csv", joint_table([outcome], ModelMaker(extended_predictor.provenance)))
    (copy,) = spr.read_joints(tmp_path / "result.csv")
    assert (copy.joint, copy.number("grip_radius_mm")) == (row.joint, 11)
