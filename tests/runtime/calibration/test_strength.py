"""Calibration to tension and lap shear tests. The plants' true strengths are formulas that the fit does not contain."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from runtime.lab.plant import COLUMNS, LENGTHS, build_stack_joint, write_rows

import spr_runtime as spr
from spr_runtime.calibration.schema import Calibration
from spr_runtime.calibration.strength import compute_lap_shear_baseline
from spr_runtime.lab.reports import render_calibration_report
from spr_runtime.model.features import compute_features
from spr_runtime.outcome import SIMULATED_STRENGTH
from spr_runtime.output.cae import require_strength
from spr_runtime.output.formatting import describe_strength
from spr_runtime.quantities import LAP_SHEAR_STRENGTH, STRENGTHS, TENSION_STRENGTH
from spr_runtime.service.context import ServiceContext
from spr_runtime.service.page.controls import build_control_groups
from spr_runtime.service.page.joint import JointBody, build_joint_view
from spr_runtime.service.page.plan import PlanBody, build_plan_view
from spr_runtime.service.page.values import get_joint_values

UPPER_SHEETS = (("DC04", 0.9), ("HC420LA", 1.1), ("DP600", 1.3))
BOTTOM_SHEETS = (("Al5754", 2.0), ("Al5754", 2.6), ("Al6111-T4", 2.2), ("Al5083", 2.0))
STACKS = [(*upper, *bottom) for upper, bottom in product(UPPER_SHEETS, BOTTOM_SHEETS)]
UNSEEN = build_stack_joint(("HC340LA", 1.0, "Al5052", 2.3))
DISTANT = build_stack_joint(
    ("DP1000", 1.4, spr.Material(70, 0.33, 140), 2.7, "C5.3x5.0H6", "11.0x1.0"), head_height_mm=0.45, clamp_kn=8
)
SPECIMEN_GAIN = 0.7
SCATTER = 0.03


def compute_true_strengths(predictor, joint):
    result = predictor.predict(joint)
    top, bottom = joint.top, joint.bottom
    lap_shear_kn = 0.01 * bottom.thickness_mm * bottom.material.uts_mpa**0.8 * top.material.uts_mpa**0.17
    return {
        TENSION_STRENGTH: SPECIMEN_GAIN * result.tension_strength_kn * (bottom.thickness_mm / 2) ** -0.1,
        LAP_SHEAR_STRENGTH: lap_shear_kn * top.thickness_mm**0.4,
    }


def simulate_test_rows(predictor, stacks=STACKS, repeats=3, names=STRENGTHS):
    rng = np.random.default_rng(0)
    rows = []
    for stack in stacks:
        true = compute_true_strengths(predictor, build_stack_joint(stack))
        for _ in range(repeats):
            tested = {name: round(true[name] * rng.normal(1, SCATTER), 2) for name in names}
            rows.append(dict(zip(COLUMNS, stack, strict=True)) | tested)
    return rows


def simulate_section_rows(predictor, stacks, **offsets):
    rows = []
    for stack in stacks:
        result = predictor.predict(build_stack_joint(stack))
        lengths = {name: round(result.value(name) + offsets.get(name, 0), 3) for name in {*LENGTHS, *offsets}}
        rows.append(dict(zip(COLUMNS, stack, strict=True)) | lengths)
    return rows


def calibrate(directory, predictor, rows):
    calibration = spr.calibrate(write_rows(directory / "lab.csv", rows), predictor)
    calibration.save(directory / "site.json")
    return calibration, spr.Predictor(predictor.directory, "cpu", calibration=directory / "site.json")


def screen_joint(predictor, joint):
    return predictor.screen([joint], [(joint.rivet, joint.die)])


@pytest.fixture(scope="module")
def plant(tmp_path_factory, extended_predictor):
    return calibrate(tmp_path_factory.mktemp("plant"), extended_predictor, simulate_test_rows(extended_predictor))


def test_lap_shear_baseline_approaches_weakest_mode():
    joint = spr.Joint(spr.Sheet(spr.Material(210, 0.3, 300), 0.5), spr.Sheet(spr.Material(70, 0.33, 400), 3.0))
    assert compute_lap_shear_baseline(compute_features(joint)) == pytest.approx(2.7 * 5.3 * 0.5 * 0.3, rel=0.001)


@pytest.mark.parametrize("name", STRENGTHS)
def test_fit_predicts_unseen_stack_within_interval(plant, extended_predictor, name):
    calibration, predictor = plant
    true_kn = compute_true_strengths(extended_predictor, UNSEEN)[name]
    result = predictor.predict(UNSEEN)
    low, high = result.interval(name)
    assert result.value(name) == pytest.approx(true_kn, rel=0.06)
    assert 0.8 * true_kn < low < (1 - 1.645 * SCATTER) * true_kn < true_kn < high
    assert 0.5 * SCATTER < calibration.errors_after[name] / true_kn < 0.06
    screening = screen_joint(predictor, UNSEEN)
    assert (screening.low[name].item(), screening.high[name].item()) == pytest.approx((low, high), rel=0.05)


def test_calibrated_strength_names_tests_and_no_grip_radius(plant, extended_predictor):
    before, after = extended_predictor.predict(UNSEEN), plant[1].predict(UNSEEN)
    assert (before.strength_basis, before.grip_radius_mm, before.lap_shear_strength_kn) == (
        SIMULATED_STRENGTH,
        11,
        None,
    )
    assert (after.strength_basis, after.grip_radius_mm) == ("calibrated to the plant's tests of 12 stacks", None)
    assert after.geometry == before.geometry
    assert "at an unspecified grip radius is calibrated" in describe_strength(after)[0]
    assert "grip radius is 11 mm, and that of the tension tests is not given" in plant[0].summary()
    require_strength(after.provenance)
    assert plant[1].replay(after.to_json()) == after


@pytest.mark.parametrize("joint", [DISTANT, replace(UNSEEN, setting=replace(UNSEEN.setting, adhesive=True))])
def test_untested_kind_of_joint_has_no_lap_shear_and_wider_tension(plant, joint):
    predictor = plant[1]
    far, near = predictor.predict(joint), predictor.predict(UNSEEN)
    assert (far.defects, far.lap_shear_strength_kn) == ((), None)
    assert spr.Limits(min_lap_shear_strength_kn=0.1, max_head_gap_mm=5).check(far).verdict != "OK"
    assert np.isnan(screen_joint(predictor, joint).low[LAP_SHEAR_STRENGTH]).all()
    far_width, near_width = (each.half_widths[TENSION_STRENGTH] / each.tension_strength_kn for each in (far, near))
    assert far_width > 1.2 * near_width


def test_summary_and_report_give_held_out_errors(plant, extended_predictor):
    calibration = plant[0]
    assert f"lap_shear_strength_kn none    {calibration.errors_after[LAP_SHEAR_STRENGTH]:.3f}" in calibration.summary()
    assert "does not reduce" not in calibration.summary()
    assert "lap shear strength, kN" in render_calibration_report(calibration, extended_predictor.provenance)


def test_page_shows_lap_shear_or_why_it_is_withheld(plant, extended_predictor):
    def get_placeholder(predictor):
        *_, limits = build_control_groups(ServiceContext(predictor))
        return next(control.placeholder for control in limits.controls if LAP_SHEAR_STRENGTH in control.name)

    def get_value_and_notes(joint):
        view = build_joint_view(ServiceContext(plant[1]), JointBody(recipe=get_joint_values(joint), limits={}))
        return next(row["value"] for row in view["measures"] if row["name"] == LAP_SHEAR_STRENGTH), str(view["notes"])

    assert (get_placeholder(extended_predictor), get_placeholder(plant[1])) == ("not predicted", "none")
    value, notes = get_value_and_notes(UNSEEN)
    assert value == f"{plant[1].predict(UNSEEN).lap_shear_strength_kn:.2f}" and "lap shear" not in notes
    value, notes = get_value_and_notes(replace(UNSEEN, setting=replace(UNSEEN.setting, adhesive=True)))
    assert value == "none" and "no lap shear strength" in notes


@pytest.mark.slow
def test_page_plan_shows_lap_shear_with_basis(plant):
    body = PlanBody(
        table={"text": f"{','.join(COLUMNS)}\nHC340LA,1.0,Al5052,2.3\n"},
        limit_values={"max_head_gap_mm": "5", "max_force_kn": "200"},
        tooling=[{"rivet": str(UNSEEN.rivet), "die": str(UNSEEN.die)}],
    )
    view = build_plan_view(ServiceContext(plant[1]), body)
    shown_kn = float(view["pairs"][0]["stacks"][0]["lap_shear"].removesuffix(" kN"))
    assert shown_kn == pytest.approx(plant[1].predict(UNSEEN).lap_shear_strength_kn, rel=0.1)
    assert "The lap shear strength is calibrated to the plant's tests of 12 stacks." in view["caveats"]


def test_screening_allocates_no_array_for_missing_quantity(plant, extended_predictor):
    for predictor, expected in ((extended_predictor, False), (plant[1], True)):
        screening = screen_joint(predictor, UNSEEN)
        for arrays in (screening.values, screening.low, screening.high):
            assert arrays[LAP_SHEAR_STRENGTH].flags.owndata == np.isfinite(arrays[LAP_SHEAR_STRENGTH]).all() == expected


@pytest.mark.slow
def test_selection_applies_calibrated_limits(plant, extended_predictor):
    true = compute_true_strengths(extended_predictor, UNSEEN)
    for name, factor in product(STRENGTHS, (0.7, 1.1)):
        limits = spr.Limits(**{f"min_{name}": factor * true[name]}, max_head_gap_mm=5, max_force_kn=200)
        selection = spr.select({"a": UNSEEN}, limits, [(UNSEEN.rivet, UNSEEN.die)], predictor=plant[1])
        assert bool(selection.choices) == (factor < 1)


@pytest.mark.slow
def test_weak_recipe_stays_within_its_interval(tmp_path, extended_predictor):
    rows = simulate_test_rows(extended_predictor)
    for row in rows[:3]:
        row[TENSION_STRENGTH] *= 0.6
    result = calibrate(tmp_path, extended_predictor, rows)[1].predict(build_stack_joint(STACKS[0]))
    assert result.interval(TENSION_STRENGTH)[0] < min(row[TENSION_STRENGTH] for row in rows[:3])


@pytest.mark.slow
@pytest.mark.parametrize(("name", "factor"), [(TENSION_STRENGTH, 0.6), (TENSION_STRENGTH, 0.1), ("interlock_mm", 0.4)])
def test_poor_recipe_among_good_neighbours_is_not_ok(tmp_path, extended_predictor, name, factor):
    dies = [f"{diameter}x{depth}" for diameter, depth in product((9, 9.5, 10), (1.2, 1.4, 1.6))]
    recipes = [(*stack, "C5.3x5.0H4", die) for stack, die in product(STACKS[::3], dies)]
    poor, good = recipes[4], recipes[-1]
    values = {recipe: 0.9 * extended_predictor.predict(build_stack_joint(recipe)).value(name) for recipe in recipes}
    values[poor] *= factor
    rows = [
        dict(zip((*COLUMNS, "rivet", "die"), recipe, strict=True)) | {name: round(values[recipe] * scatter, 3)}
        for recipe, scatter in product(recipes, (0.98, 1, 1.02))
    ]
    predictor = calibrate(tmp_path, extended_predictor, rows)[1]
    joint = build_stack_joint(poor)
    assert predictor.predict(joint).interval(name)[0] < 0.98 * values[poor]
    assert screen_joint(predictor, joint).low[name].item() < values[poor]
    if factor > 0.1:
        assert predictor.predict(build_stack_joint(good)).interval(name)[0] > 0.65 * values[good]


@pytest.mark.slow
def test_bonded_tests_do_not_raise_dry_strength(tmp_path, extended_predictor):
    rows = simulate_test_rows(extended_predictor, repeats=1, names=[TENSION_STRENGTH])
    rows = [row | {"adhesive": "yes", TENSION_STRENGTH: 4 * row[TENSION_STRENGTH]} for row in rows]
    dry = calibrate(tmp_path, extended_predictor, rows)[1].predict(UNSEEN)
    assert dry.tension_strength_kn == pytest.approx(extended_predictor.predict(UNSEEN).tension_strength_kn, rel=0.15)


def test_strength_with_brittle_sheet_is_ok_only_after_such_tests(tmp_path, plant, extended_predictor):
    stack = ("DC04", 1.0, "AlSi10MnMg-F", 2.5)
    limits = spr.Limits(min_tension_strength_kn=1, max_button_damage=50, max_head_gap_mm=5, max_force_kn=200)
    rows = simulate_test_rows(extended_predictor, [stack], names=[TENSION_STRENGTH])
    predictors = (extended_predictor, plant[1], calibrate(tmp_path, extended_predictor, rows)[1])
    assessments = [limits.check(predictor.predict(build_stack_joint(stack))) for predictor in predictors]
    assert [assessment.verdict for assessment in assessments] == ["NOT_DECIDABLE", "NOT_DECIDABLE", "OK"]
    assert [finding.code for finding in assessments[0].findings] == ["brittle_sheet_strength"]


def test_tension_needs_one_stack_and_lap_shear_four(tmp_path, extended_predictor):
    rows = simulate_test_rows(extended_predictor, STACKS[:1], names=[TENSION_STRENGTH])
    joint = build_stack_joint(STACKS[0])
    result = calibrate(tmp_path, extended_predictor, rows)[1].predict(joint)
    true_kn = compute_true_strengths(extended_predictor, joint)[TENSION_STRENGTH]
    assert result.tension_strength_kn == pytest.approx(true_kn, rel=0.05)
    assert 0.25 <= result.half_widths[TENSION_STRENGTH] / result.tension_strength_kn < 0.35
    rows = simulate_test_rows(extended_predictor, STACKS[:3], names=[LAP_SHEAR_STRENGTH])
    with pytest.raises(spr.InputError, match=r"needs 4 different stacks .* the table has 3"):
        calibrate(tmp_path, extended_predictor, rows)


@pytest.mark.slow
def test_means_with_deviations_widen_interval(tmp_path, extended_predictor):
    rows = simulate_test_rows(extended_predictor, repeats=1, names=[TENSION_STRENGTH])
    rows = [row | {"sd_tension_strength_kn": 0.15 * row[TENSION_STRENGTH]} for row in rows]
    assert calibrate(tmp_path, extended_predictor, rows)[0].strengths[TENSION_STRENGTH].half_width > 1.645 * 0.15


@pytest.mark.slow
def test_decimal_error_is_excluded_and_zero_is_failure(tmp_path, extended_predictor):
    rows = simulate_test_rows(extended_predictor, names=[TENSION_STRENGTH])
    rows[0][TENSION_STRENGTH] *= 10
    rows[-1][TENSION_STRENGTH] = 0
    calibration, predictor = calibrate(tmp_path, extended_predictor, rows)
    assert [(outlier.line, outlier.kept) for outlier in calibration.doubts] == [(2, False)]
    assert calibration.strengths[TENSION_STRENGTH].half_width < 0.1
    assert predictor.predict(build_stack_joint(STACKS[-1])).plant_failure.conclusive


@pytest.mark.slow
def test_newtons_without_unit_are_rejected(tmp_path, extended_predictor):
    rows = simulate_test_rows(extended_predictor, repeats=1, names=[TENSION_STRENGTH])
    rows = [row | {"Cross tension": 1000 * row.pop(TENSION_STRENGTH)} | {TENSION_STRENGTH: None} for row in rows]
    rows = [{heading: cell for heading, cell in row.items() if cell is not None} for row in rows]
    with pytest.raises(spr.InputError, match=r"in kN or with \(N\) in its heading"):
        calibrate(tmp_path, extended_predictor, rows)


@pytest.mark.slow
def test_model_without_strength_fits_only_lap_shear(tmp_path, extended_predictor, release_predictor):
    calibration, predictor = calibrate(tmp_path, release_predictor, simulate_test_rows(extended_predictor, repeats=1))
    result = predictor.predict(UNSEEN)
    true_kn = compute_true_strengths(extended_predictor, UNSEEN)[LAP_SHEAR_STRENGTH]
    assert (result.tension_strength_kn, result.lap_shear_strength_kn) == (None, pytest.approx(true_kn, rel=0.06))
    assert "Not fitted" in calibration.summary()
    refitted = spr.Predictor(extended_predictor.directory, "cpu", calibration=tmp_path / "site.json")
    assert refitted.predict(UNSEEN).strength_basis.startswith("calibrated")
    with pytest.raises(spr.InputError, match="gives no tension_strength_kn"):
        calibrate(tmp_path, release_predictor, simulate_test_rows(extended_predictor, names=[TENSION_STRENGTH]))


@pytest.mark.slow
def test_lower_interlock_lowers_simulated_strength(calibrated_sections, extended_predictor):
    calibration, predictor = calibrated_sections
    lowered = calibration.model_copy(update={"site": {}, "tools": {}, "offsets": {"interlock_mm": -0.3}})
    path = predictor.directory.parent / "lowered.json"
    lowered.save(path)
    predictor = spr.Predictor(predictor.directory, "cpu", calibration=path)
    before, after = extended_predictor.predict(UNSEEN), predictor.predict(UNSEEN)
    ratio = after.geometry.interlock_mm / before.geometry.interlock_mm
    assert ratio < 0.75
    assert after.tension_strength_kn == pytest.approx(before.tension_strength_kn * ratio**0.38)
    assert screen_joint(predictor, UNSEEN).values[TENSION_STRENGTH] == pytest.approx(
        after.tension_strength_kn, rel=0.05
    )
    assert (after.strength_basis, after.grip_radius_mm) == (SIMULATED_STRENGTH, 11)


@pytest.fixture(scope="module")
def calibrated_sections(tmp_path_factory, extended_predictor):
    """The calibration to a lab that reads the interlock smaller and the button larger."""
    offsets = {"interlock_mm": -0.15, "button_diameter_mm": 0.4, "button_height_mm": 0.2}
    rows = simulate_section_rows(extended_predictor, STACKS[::2], **offsets)
    return calibrate(tmp_path_factory.mktemp("sections"), extended_predictor, rows)


@pytest.mark.slow
def test_button_offsets_apply_to_values_and_section(calibrated_sections, extended_predictor):
    joint = build_stack_joint(STACKS[4])
    before, after = extended_predictor.predict(joint), calibrated_sections[1].predict(joint)
    measured = spr.measure(after.section)
    for name, offset in (("button_diameter_mm", 0.4), ("button_height_mm", 0.2), ("min_thickness_mm", 0)):
        assert after.value(name) == pytest.approx(before.value(name) + offset, abs=0.05)
        assert measured.value(name) == pytest.approx(after.value(name), abs=0.005)


@pytest.mark.slow
def test_sections_and_tests_in_separate_rows(tmp_path, extended_predictor):
    """The lab's button height includes the sheets, and only two stacks were pulled."""
    rows = simulate_section_rows(extended_predictor, STACKS[::3], interlock_mm=-0.15, button_height_mm=3.2)
    rows += simulate_test_rows(extended_predictor, STACKS[:2], names=STRENGTHS)
    calibration, predictor = calibrate(tmp_path, extended_predictor, rows)
    assert list(calibration.strengths) == [TENSION_STRENGTH]
    assert calibration.lines_left_out == []
    assert "other end points: button_height_mm, lap_shear_strength_kn" in calibration.summary()
    assert Calibration.load(tmp_path / "site.json") == calibration
    result = predictor.predict(UNSEEN)
    assert result.geometry.button_height_mm < 2
    limits = spr.Limits(max_button_height_mm=2.5, max_head_gap_mm=5, max_force_kn=200)
    assert [limits.check(each).verdict for each in (extended_predictor.predict(UNSEEN), result)] == [
        "OK",
        "NOT_DECIDABLE",
    ]
    assert not spr.select({"a": UNSEEN}, limits, [(UNSEEN.rivet, UNSEEN.die)], predictor=predictor).choices
    assert result.half_widths[TENSION_STRENGTH] >= 0.25 * result.tension_strength_kn
    assert result.interval(TENSION_STRENGTH)[0] < compute_true_strengths(extended_predictor, UNSEEN)[TENSION_STRENGTH]
