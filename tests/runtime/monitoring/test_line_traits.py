"""Synthetic tables with the traits of measured curves: a start under load, a moving drop, a noisy length gauge."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from runtime.monitoring.simulated import GOOD_TABLE, JOINTS_TABLE, SHIFT_ROWS, SHIFT_TABLE

import spr_runtime as spr

DATA_DIRECTORY = Path(__file__).parent / "data"
RECIPE_TABLE = DATA_DIRECTORY / "joints.csv"
LIMITS = spr.Limits(max_force_kn=80, max_head_gap_mm=1, max_button_damage=10)


def read_case(name):
    return [row.joint for row in spr.read_set_joints(DATA_DIRECTORY / f"{name}.csv")]


@pytest.mark.parametrize(
    ("name", "fault", "phrase"),
    [
        ("proud_head", "wrong_head_height", "head_height_mm is 0.27"),
        ("no_piercing_drop", "buckled", "at piercing"),
        pytest.param("wrong_rivet_noisy_gauge", "wrong_rivet", "rivet_length_mm", marks=pytest.mark.slow),
        pytest.param("equal_last_values", None, "", marks=pytest.mark.slow),
        pytest.param("early_peak", None, "", marks=pytest.mark.slow),
    ],
)
def test_monitor_holds_only_faulty_rows(predictor, name, fault, phrase):
    monitor = spr.Monitor(spr.teach(read_case(f"{name}_good"), RECIPE_TABLE, predictor), LIMITS, predictor)
    good, *others = map(monitor.judge, read_case(name))
    assert good.fault is None and good.inferred.has_estimates
    for judgement in others:
        assert judgement.fault == fault and judgement.inferred.has_estimates == (fault is None)
        assert phrase in "".join(judgement.reasons)


def test_frozen_curve_is_not_decidable(monitor):
    first, second = map(monitor.judge, read_case("frozen_curve"))
    assert first.fault is None and second.verdict == "NOT_DECIDABLE" and "S104" in second.reasons[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("good", "joints", "phrase"),
    [
        (DATA_DIRECTORY / "scale_contradicts_peak_good.csv", RECIPE_TABLE, "1.25 times the peak"),
        (DATA_DIRECTORY / "scale_contradicts_peak_good.csv", None, "1.25 times the peak"),
        (GOOD_TABLE, DATA_DIRECTORY / "wrong_gauge_joints.csv", "the recipe's is 4.7 mm"),
        (SHIFT_TABLE, JOINTS_TABLE, "do not fit the rest"),
        (SHIFT_TABLE, None, "do not fit the rest"),
    ],
)
def test_teach_rejects_contradictory_input(predictor, good, joints, phrase):
    with pytest.raises(spr.InputError, match=phrase):
        spr.teach(good, joints, predictor)


@pytest.mark.slow
def test_teach_reads_values_per_mm(predictor):
    (recipe,) = spr.teach(DATA_DIRECTORY / "values_per_mm_good.csv", RECIPE_TABLE, predictor).recipes.values()
    assert [joint.stroke_step_mm for joint in recipe.taught] == pytest.approx([1 / 45] * 12)


@pytest.mark.slow
def test_interval_covers_small_tool_change(monitor):
    """Each recipe's mean error is removed, so that the test does not depend on the model's accuracy."""
    changed_rows = list(spr.read_set_joints(DATA_DIRECTORY / "simulated_tool_changes.csv"))
    good_rows = [row for row in SHIFT_ROWS if row.row.text("simulated_as") == "good"]
    excesses_mm = []
    for recipe_id in monitor.recipes:
        for name in ("interlock_mm", "min_thickness_mm"):
            good, changed = (
                [
                    (judgement, row.row.number(f"simulated_{name}"))
                    for row in rows
                    if row.joint.joint == recipe_id and (judgement := monitor.judge(row.joint)).interval(name)
                ]
                for rows in (good_rows, changed_rows)
            )
            error_mm = np.mean([judgement.value(name) - true_mm for judgement, true_mm in good])
            excesses_mm += [judgement.interval(name)[0] - error_mm - true_mm for judgement, true_mm in changed]
    assert excesses_mm and max(excesses_mm) < 0.03


@pytest.mark.parametrize("recipes", [None, pytest.param(RECIPE_TABLE, marks=pytest.mark.slow)])
def test_curves_alone_are_judged_without_measures(predictor, recipes):
    *taught, good = read_case("curves_only_good")
    reference = spr.teach(taught, recipes, predictor)
    assert "no measures are inferred" in reference.summary()
    monitor = spr.Monitor(spr.Reference.from_json(reference.to_json(), "line"), predictor=predictor)
    judgement = monitor.judge(good)
    assert judgement.verdict == "OK" and judgement.geometry.interlock_mm is None
    assert "no measures are inferred" in judgement.record()["caveats"][0]
    assert monitor.replay(judgement.to_json()).record() == judgement.record()
    assert monitor.judge(good, spr.Limits(min_interlock_mm=0.1)).verdict == "NOT_DECIDABLE"
    assert monitor.judge(good, spr.Limits(max_force_kn=40)).verdict == "NOT_OK"
    forces_kn = np.array(good.force_curve.split(","), float)
    for faulty_kn in (1.15 * forces_kn, 0.85 * forces_kn, forces_kn[:-30], np.repeat(forces_kn, 2)):
        assert monitor.judge(replace(good, force_curve=faulty_kn)).verdict != "OK"
