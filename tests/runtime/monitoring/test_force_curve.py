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
from spr_runtime.monitoring.force_curve import preprocess_curve


def build_dwell_transform(sample_count=40, noise_kn=0.05, relaxation=0.0):
    """Return a function that appends a dwell of about `sample_count` forces to a joint's curve."""
    rng = np.random.default_rng(0)

    def append_dwell(forces):
        times = np.linspace(0, 5, rng.integers(sample_count - 10, sample_count + 10))
        return np.r_[forces, rng.normal(forces[-1] * (1 - relaxation * (1 - np.exp(-times))), noise_kn)]

    return lambda joint: transform_forces(joint, append_dwell)


@pytest.mark.parametrize(
    ("corrupt", "code", "phrase"),
    [
        (lambda forces: [], "curve_empty", "empty"),
        (lambda forces: None, "curve_empty", "empty"),
        (lambda forces: "", "curve_empty", "empty"),
        (lambda forces: 0 * forces, "curve_constant", "empty"),
        (lambda forces: np.minimum(forces, 0.9 * forces.max()), "curve_clipped", "clipped"),
        (lambda forces: np.minimum(forces, forces[-3] - 0.1), "curve_clipped", "clipped"),
        (lambda forces: -forces, "curve_negative", "negative"),
        (lambda forces: forces[:5], "curve_too_short", "cut short"),
        (lambda forces: forces[: len(forces) // 3], "travel_missing", "cut short"),
        (lambda forces: forces[: -len(forces) // 8], "travel_missing", "cut short"),
        (lambda forces: forces[len(forces) // 3 :], "travel_missing", "cut short"),
        (lambda forces: np.r_[forces, np.linspace(1, 0.5, 12)[1:] * forces[-1]], "curve_overrun", "punch's return"),
        (lambda forces: np.r_[forces, 0.95 * forces[-1], 0.9 * forces[-1]], "curve_overrun", "punch's return"),
        (lambda forces: np.r_[forces, forces[-1] + 0.05 * np.sin(np.arange(1, 15))], "curve_overrun", "dwell"),
        (lambda forces: np.r_[forces[:50], np.nan, forces[51:]], "curve_not_finite", "value 51 is not a number"),
        (lambda forces: np.r_[forces[:-1], np.inf], "curve_not_finite", "not a number"),
        (lambda forces: "4 5 ERR 7", "invalid_series_value", "'ERR', which is not a number"),
        (lambda forces: 1000 * forces, "curve_force_implausible", "force_scale_kn"),
        (lambda forces: ",".join(f"{force:.1f}".replace(".", ",") for force in forces), "curve_erratic", "commas"),
    ],
)
def test_invalid_curve_is_not_decidable_with_reason(monitor, typical_joint, corrupt, code, phrase):
    judgement = monitor.judge(transform_forces(typical_joint, corrupt))
    assert (judgement.verdict, judgement.fault, judgement.geometry.interlock_mm) == ("NOT_DECIDABLE", None, None)
    assert judgement.findings[0].code == code and phrase in judgement.reasons[0]


def test_force_drop_with_recovery_is_not_removed_as_return(monitor, typical_joint):
    fractions = np.r_[np.linspace(0.6, 0.8, 20), np.linspace(0.8, 0, 20)]
    judgement = monitor.judge(transform_forces(typical_joint, lambda forces: np.r_[forces, fractions * forces[-1]]))
    assert judgement.verdict == "NOT_DECIDABLE" and "gave way" in judgement.reasons[0]


@pytest.mark.slow
def test_repeated_last_value_is_not_clipping_if_taught(predictor, typical_joint):
    def repeat_last_value(joint):
        return transform_forces(joint, lambda forces: np.r_[forces, forces[-1]])

    monitor = teach_monitor(map(repeat_last_value, list_taught_joints("rail")), predictor)
    assert monitor.judge(repeat_last_value(typical_joint)).verdict == "OK"


@pytest.mark.parametrize("recipe_id", RECIPES)
@pytest.mark.parametrize(
    "options",
    [
        pytest.param({}, id="short"),
        pytest.param({"sample_count": 1500}, id="long", marks=pytest.mark.slow),
        pytest.param({"relaxation": 0.03}, id="relaxing", marks=pytest.mark.slow),
    ],
)
def test_taught_dwell_changes_no_measure(predictor, monitor, recipe_id, options):
    add_dwell = build_dwell_transform(**options)
    dwell_monitor = teach_monitor(map(add_dwell, list_taught_joints(recipe_id)), predictor)
    for joint in list_shift_joints(recipe_id)[:10]:
        expected_mm = monitor.judge(joint).geometry.interlock_mm
        assert dwell_monitor.judge(add_dwell(joint)).geometry.interlock_mm == pytest.approx(expected_mm, abs=0.015)
    assert dwell_monitor.judge(add_dwell(get_wrong_die_joint(recipe_id))).fault


@pytest.mark.slow
def test_noisy_dwell_is_removed(predictor):
    rng = np.random.default_rng(0)

    def add_noisy_dwell(joint):
        return transform_forces(build_dwell_transform(noise_kn=0)(joint), lambda forces: rng.normal(forces, 0.4))

    monitor = teach_monitor(map(add_noisy_dwell, list_taught_joints("rail")), predictor)
    extractor = monitor.recipes["rail"].baseline.extractor
    for joint in list_shift_joints("rail"):
        curve = extractor.correct_curve(preprocess_curve(add_noisy_dwell(joint)).curve)
        assert len(curve.forces_kn) == pytest.approx(len(joint.force_curve), abs=2)


@pytest.mark.slow
@pytest.mark.parametrize("final_fraction", [0.6, 0.9, 1.0])
def test_force_drop_is_not_removed_with_dwell(predictor, typical_joint, final_fraction):
    def append_drop(forces):
        return np.r_[forces, forces[-1] * np.linspace(0.6, final_fraction, 20)]

    add_dwell = build_dwell_transform()
    monitor = teach_monitor(map(add_dwell, list_taught_joints("rail")), predictor)
    judgement = monitor.judge(add_dwell(transform_forces(typical_joint, append_drop)))
    assert judgement.verdict == "NOT_DECIDABLE" and "gave way" in judgement.reasons[0]


@pytest.mark.parametrize("recipe_id", RECIPES)
def test_teach_rejects_dwell_that_relaxes_too_far(predictor, recipe_id):
    with pytest.raises(spr.InputError, match="falls at the end"):
        spr.teach(map(build_dwell_transform(relaxation=0.07), list_taught_joints(recipe_id)), RECIPES, predictor)
