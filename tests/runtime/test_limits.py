"""Verdicts and intervals, tested on results with fixed values."""

import math
from dataclasses import replace

import pytest
from runtime.helpers import JOINT

import spr_runtime as spr
from spr_runtime.model.postprocessing import classify_defects
from spr_runtime.quantities import DEFECTS, QUANTITIES
from spr_runtime.section.measurement import EndPoints, Measurement, SideMeasurement

GEOMETRY = spr.Geometry(0.5, 1.5, 0.75, 0.375, 0.0, 1.0)


def build_risks(*risks):
    return dict(zip(DEFECTS, risks, strict=False))


@pytest.fixture
def result(predictor):
    fields = {"geometry": GEOMETRY, "defects": (), "half_widths": dict.fromkeys(QUANTITIES, 0.125), "defect_risks": {}}
    return replace(predictor.predict(JOINT), peak_force_kn=50.0, **fields)


@pytest.mark.parametrize(
    ("limits", "verdict", "margin_mm", "reasons"),
    [
        ({"min_interlock_mm": 0.25}, "OK", 0.125, ()),
        ({"min_interlock_mm": 0.375}, "OK", 0, ()),
        ({"min_interlock_mm": 0.4}, "NOT_DECIDABLE", -0.025, ("interlock_mm 0.375 to 0.625 straddles the minimum",)),
        ({"min_interlock_mm": 0.6}, "NOT_DECIDABLE", -0.225, ("straddles",)),
        ({"min_interlock_mm": 0.7}, "NOT_OK", -0.325, ("past the minimum 0.7",)),
        ({"min_bottom_thickness_mm": 0.5, "min_effective_length_mm": 1}, "OK", 0.125, ()),
        ({"min_interlock_mm": 0.5, "min_thickness_mm": 0.6}, "NOT_OK", -0.35, ("straddles", "min_thickness_mm")),
        ({"min_head_height_mm": -0.5, "max_head_height_mm": 0}, "NOT_DECIDABLE", -0.125, ("the maximum 0",)),
        ({"min_head_height_mm": -0.5, "max_head_height_mm": -0.2}, "NOT_OK", -0.325, ("past the maximum",)),
    ],
)
def test_check_compares_entire_interval_with_limit(result, limits, verdict, margin_mm, reasons):
    assessment = spr.Limits(**limits).check(result)
    assert (assessment.verdict, assessment.margin_mm) == (verdict, pytest.approx(margin_mm))
    assert all(part in reason for part, reason in zip(reasons, assessment.reasons, strict=True))


def test_check_fails_joint_with_defect(result):
    limits = spr.Limits(max_head_height_mm=1)
    failed = limits.check(replace(result, defects=("breakthrough",)))
    assert (failed.verdict, failed.reasons, failed.margin_mm) == ("NOT_OK", ("defect: breakthrough",), -math.inf)


def test_check_is_undecidable_for_high_defect_risk(result):
    risky = spr.Limits(max_head_height_mm=1).check(replace(result, defect_risks=build_risks(0.03, 0.04, 0.03)))
    assert risky.verdict == "NOT_DECIDABLE"
    assert risky.reasons == ("the risk of a defect is 10%, and the most likely defect is no_interlock",)


def test_check_is_undecidable_for_missing_measure(result):
    limits = spr.Limits(max_head_height_mm=1)
    assert limits.check(replace(result, geometry=replace(GEOMETRY, head_height_mm=None))).verdict == "NOT_DECIDABLE"


def test_check_judges_measured_section_by_worse_side():
    sides = [SideMeasurement(replace(GEOMETRY, interlock_mm=value), (), EndPoints()) for value in (0.3, 0.7)]
    measured = Measurement(GEOMETRY, (), tuple(sides))
    assert [spr.Limits(min_interlock_mm=value).check(measured).verdict for value in (0.3, 0.4)] == ["OK", "NOT_OK"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (spr.Limits, "no default limits"),
        (lambda: spr.Limits(min_interlock_mm=math.nan), "min_interlock_mm"),
        (lambda: spr.Limits(min_thickness_mm=-0.1), "min_thickness_mm"),
        (lambda: spr.Limits(min_thickness_mm="0.2"), "min_thickness_mm"),
        (lambda: spr.Limits(min_head_height_mm=0.2, max_head_height_mm=0.1), "cannot exceed"),
        (lambda: spr.Limits(min_interlock_mm=0.2).check(GEOMETRY), "not a Geometry"),
    ],
)
def test_limits_reject_invalid_input(call, message):
    with pytest.raises(spr.InputError, match=message):
        call()


def test_interval_extends_to_zero_if_defect_is_likely(result):
    risky = replace(result, defect_risks=build_risks(0.03, 0.03, 0.0))
    assert risky.interval("interlock_mm") == (0, 0.625)
    assert risky.interval("min_thickness_mm") == (0.25, 0.5)
    assert risky.interval("head_height_mm") == (-0.125, 0.125)


@pytest.mark.parametrize(
    ("risks", "defects", "changed_measures"),
    [
        ([0.1, 0.1, 0.0], (), {}),
        ([0.3, 0.1, 0.0], ("not_pierced",), {"interlock_mm": None, "effective_length_mm": None}),
        ([0.1, 0.2, 0.1], ("no_interlock",), {"interlock_mm": 0.0}),
        ([0.0, 0.0, 0.9], ("breakthrough",), {"bottom_thickness_mm": None, "min_thickness_mm": None}),
    ],
)
def test_classify_defects_reports_likeliest_defect_above_risk_threshold(risks, defects, changed_measures):
    assert classify_defects(GEOMETRY, (), build_risks(*risks), risk_threshold=0.3) == (
        replace(GEOMETRY, **changed_measures),
        defects,
    )


def test_check_judges_force_without_affecting_margin():
    joint = spr.Outcome(GEOMETRY, (), peak_force_kn=62.0)
    passed = spr.Limits(min_interlock_mm=0.2, max_force_kn=62.1).check(joint)
    assert (passed.verdict, passed.margin_mm) == ("OK", pytest.approx(0.3))
    failed = spr.Limits(max_force_kn=60).check(joint)
    assert (failed.verdict, failed.reasons) == ("NOT_OK", ("peak_force_kn 62.0 is past the maximum 60",))
    assert spr.Limits(max_force_kn=60).check(spr.Outcome(GEOMETRY, ())).verdict == "NOT_DECIDABLE"


@pytest.mark.parametrize(("head_height_mm", "verdict"), [(-0.2, "NOT_OK"), (0.0, "NOT_OK"), (0.1, "OK")])
def test_head_gap_limit_grows_with_head_protrusion(head_height_mm, verdict):
    joint = spr.Outcome(replace(GEOMETRY, head_height_mm=head_height_mm, head_gap_mm=0.29), ())
    assert spr.Limits(max_head_gap_mm=0.2).check(joint).verdict == verdict


def test_classify_defects_adds_likely_defect_to_buckling():
    geometry, defects = classify_defects(GEOMETRY, ("buckled",), build_risks(0.6), risk_threshold=0.3)
    assert (defects, geometry.interlock_mm) == (("not_pierced", "buckled"), None)


@pytest.mark.parametrize(
    ("changes", "verdict", "reason"),
    [
        ({"peak_force_kn": 79.0}, "OK", ""),
        ({"peak_force_kn": 79.9}, "NOT_DECIDABLE", "straddles the maximum 80"),
        ({"peak_force_kn": 81.0}, "NOT_OK", "past the maximum 80"),
        ({"geometry": replace(GEOMETRY, head_gap_mm=0.4)}, "NOT_OK", "past the maximum 0.2"),
        ({"defects": ("buckled",)}, "NOT_OK", "buckled"),
    ],
)
def test_check_applies_assumed_limits_and_rejects_buckling(result, changes, verdict, reason):
    assessment = spr.Limits(min_interlock_mm=0.2).check(replace(result, **changes))
    assert assessment.verdict == verdict and reason in "".join(assessment.reasons)


def test_explicit_limit_overrides_assumed_limit(result):
    high_force = replace(result, peak_force_kn=90.0, geometry=replace(GEOMETRY, head_gap_mm=0.07))
    assessment = spr.Limits(min_interlock_mm=0.2, max_force_kn=100).check(high_force)
    assert (assessment.verdict, assessment.margin_mm, assessment.unchecked) == ("OK", pytest.approx(0.175), ())
    assert spr.Limits(max_force_kn=100, max_head_gap_mm=0.2).check(high_force).margin_mm == pytest.approx(0.005)


def test_unknown_force_is_unchecked_unless_limit_is_explicit(result):
    result = replace(result, peak_force_kn=None)
    assumed = spr.Limits(min_interlock_mm=0.2).check(result)
    assert assumed.verdict == "OK" and "peak_force_kn" in assumed.unchecked
    assert spr.Limits(min_interlock_mm=0.2, max_force_kn=80).check(result).verdict == "NOT_DECIDABLE"


@pytest.mark.parametrize(
    ("setting", "limits", "verdict"),
    [
        ({"head_height_mm": 0.0}, {}, "NOT_OK"),
        ({"head_height_mm": 0.2}, {}, "NOT_OK"),
        ({"head_height_mm": 0.3}, {}, "OK"),
        ({"force_kn": 40}, {}, "NOT_OK"),
        ({"force_kn": 40}, {"max_head_height_mm": 0.5}, "OK"),
    ],
)
def test_head_gap_allowance_depends_on_requested_head_height(result, setting, limits, verdict):
    protruding = replace(GEOMETRY, head_height_mm=0.4, head_gap_mm=0.45)
    joint = replace(result, joint=replace(JOINT, **setting), geometry=protruding, half_widths={})
    assert spr.Limits(min_interlock_mm=0.2, **limits).check(joint).verdict == verdict
