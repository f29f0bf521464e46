from dataclasses import replace

import numpy as np
import pytest
from runtime.monitoring.simulated import (
    RECIPES,
    get_wrong_die_joint,
    list_shift_joints,
    list_taught_joints,
    teach_monitor,
    transform_forces,
)

import spr_runtime as spr
from spr_runtime.monitoring import reference_builder

RAIL = RECIPES["rail"]
RAIL_JOINTS = list_taught_joints("rail")


def test_teach_accepts_ten_joints_and_skips_recipe_with_nine(predictor):
    monitor = teach_monitor(RAIL_JOINTS[:10] + list_taught_joints("seat")[:9], predictor)
    assert list(monitor.recipes) == ["rail"] and "'seat' is not taught: it has 9 usable" in monitor.reference.errors[0]
    assert sum(monitor.judge(joint).fault is not None for joint in list_shift_joints("rail")) <= 2
    assert "no recipe 'seat'" in monitor.judge(list_shift_joints("seat")[0]).reasons[0]


def test_teach_raises_if_no_recipe_has_ten_joints(predictor):
    with pytest.raises(spr.InputError, match="needs 10"):
        spr.teach(RAIL_JOINTS[:9], RECIPES, predictor)


def test_teach_excludes_and_lists_outliers(predictor, reference):
    outliers = [replace(get_wrong_die_joint(), id=f"wrong {index}") for index in range(3)]
    blank = replace(outliers[0], id="blank", force_curve="")
    actual = spr.teach([*outliers, *RAIL_JOINTS, blank], RECIPES, predictor)
    reasons = {joint.id: joint.reason for joint in actual.recipes["rail"].left_out}
    assert reasons.keys() == {"wrong 0", "wrong 1", "wrong 2", "blank"}
    assert "does not fit the rest" in reasons["wrong 0"] and "left out blank: " in actual.summary()
    assert actual.recipes["rail"].taught == reference.recipes["rail"].taught


@pytest.mark.slow
def test_teach_rejects_two_recipes_under_one_id(predictor):
    joints = RAIL_JOINTS[:10] + [replace(joint, joint="rail") for joint in list_taught_joints("seat")[:10]]
    with pytest.raises(spr.InputError, match="cannot be good ones"):
        spr.teach(joints, RECIPES, predictor)


@pytest.mark.parametrize(
    ("recipe", "phrase"),
    [
        (replace(RAIL, bottom=spr.Sheet("AlSi7MnMg-F", 2.2)), "their stack"),
        (replace(RAIL, rivet=spr.Rivet(length_mm=6.5)), "their rivet"),
        (RAIL.with_head_height(0.45), "their head"),
        (replace(RAIL, force_kn=35), "set to 35"),
        (replace(RAIL, top=spr.Sheet("22MnB5", 1.5)), "times the model's"),
        (replace(RAIL, top=spr.Sheet("Al5005-H32", 1.5), bottom=spr.Sheet("Al6060-T4", 3)), "times the model's"),
    ],
)
def test_teach_rejects_joints_of_another_recipe(predictor, recipe, phrase):
    with pytest.raises(spr.InputError, match=phrase):
        spr.teach(RAIL_JOINTS, {"rail": recipe}, predictor)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "value"),
    [("force_scale_kn", 2.5), ("force_scale_kn", 0.3), ("stroke_step_mm", 0.004), ("stroke_step_mm", 0.1)],
)
def test_teach_rejects_curves_in_wrong_units(predictor, name, value):
    with pytest.raises(spr.InputError, match=name):
        spr.teach([replace(joint, **{name: value}) for joint in RAIL_JOINTS], RECIPES, predictor)


@pytest.mark.slow
@pytest.mark.parametrize("recipe_id", RECIPES)
def test_teach_rejects_curves_with_partial_return(predictor, recipe_id):
    def append_half_return(forces):
        return np.r_[forces, np.linspace(forces[-1], forces[-1] / 2, 12)[1:]]

    joints = [transform_forces(joint, append_half_return) for joint in list_taught_joints(recipe_id)]
    with pytest.raises(spr.InputError, match="punch's return"):
        spr.teach(joints, RECIPES, predictor)


@pytest.mark.slow
def test_teach_accepts_forces_moderately_above_model(predictor):
    joints = [transform_forces(joint, lambda forces: 1.3 * forces + 6) for joint in RAIL_JOINTS]
    assert len(spr.teach(joints, RECIPES, predictor).recipes["rail"].taught) == len(joints)


@pytest.mark.slow
def test_identical_taught_joints_do_not_make_small_change_a_fault(predictor, typical_joint):
    monitor = teach_monitor([typical_joint] * 10, predictor)
    stronger = transform_forces(typical_joint, lambda forces: forces[0] + 1.03 * (forces - forces[0]))
    assert monitor.judge(stronger).verdict == "OK"
    assert monitor.judge(get_wrong_die_joint()).fault


@pytest.mark.slow
def test_teach_notes_duplicate_curves(predictor, reference):
    assert "of its 10 curves only 2 differ" in spr.teach(RAIL_JOINTS[:2] * 5, RECIPES, predictor).summary()
    assert "note" not in reference.summary()


@pytest.mark.slow
def test_teach_rejects_curves_that_a_full_buffer_truncated(predictor):
    joints = [transform_forces(joint, lambda forces: forces[:150]) for joint in RAIL_JOINTS]
    with pytest.raises(spr.InputError, match="a full buffer truncated them"):
        spr.teach(joints, RECIPES, predictor)


@pytest.mark.slow
def test_teach_accepts_equally_long_curves_that_reach_their_peak(predictor):
    joints = [transform_forces(joint, lambda forces: forces[-165:]) for joint in RAIL_JOINTS]
    assert "full buffer" in spr.teach(joints, RECIPES, predictor).summary()
    joints = [replace(joint, peak_force_kn=joint.force_curve.max()) for joint in joints]
    assert "full buffer" not in spr.teach(joints, RECIPES, predictor).summary()


@pytest.mark.slow
def test_teach_subsamples_many_joints_evenly(predictor, monkeypatch):
    monkeypatch.setattr(reference_builder, "MAX_TAUGHT_JOINTS", 20)
    joints = [replace(joint, id=index) for index, joint in enumerate(RAIL_JOINTS + list_shift_joints("rail"))]
    recipe = spr.teach(joints, RECIPES, predictor).recipes["rail"]
    assert {int(joint.id) for joint in (*recipe.taught, *recipe.left_out)} == set(range(0, len(joints), 4))
