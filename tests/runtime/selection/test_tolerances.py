import pytest
from runtime.selection.fakes import STACK, FakePredictor

import spr_runtime as spr
from spr_runtime.selection.tolerances import Tolerances, clip_corner


@pytest.mark.parametrize(
    ("tolerance_grade", "sheet_grade", "thinnest_mm"),
    [
        ("AlSi10MnMg-T7", "EN AC-43500 T7", 2.7),
        ("DP600", "DP600+Z100", 2.7),
        ("HX340LAD+Z100", "HC340LA", 2.7),
        ("AlSi10MnMg-F", "AlSi10MnMg-T7", 2.85),
    ],
)
def test_material_tolerance_matches_any_spelling_of_grade(tolerance_grade, sheet_grade, thinnest_mm):
    corners = Tolerances.parse(f"{tolerance_grade}=0.3mm").list_corners(
        spr.Joint(spr.Sheet("DC04", 1.0), spr.Sheet(sheet_grade, 3.0))
    )
    assert min(corner.bottom.thickness_mm for corner in corners) == thinnest_mm


@pytest.mark.parametrize(
    ("shank_mm", "nominal_mm", "corner_mm", "checked_mm"),
    [
        (5.3, (2.0, 3.0), (2.1, 3.15), (2.1, 3.15)),
        (5.3, (1.0, 4.0), (0.95, 4.2), (1.0, 4.0)),
        (5.3, (2.5, 2.5, 3.0), (2.625, 2.625, 3.15), (2.5, 2.5, 3.0)),
        (5.3, (2.5, 2.5, 3.0), (2.625, 2.625, 2.85), (2.575, 2.575, 2.85)),
        (6.5, (2.5, 2.5, 3.0), (2.625, 2.625, 3.15), (2.625, 2.625, 3.15)),
        (3.35, (1.0, 2.5), (1.05, 2.625), (1.05, 2.625)),
    ],
    ids=["inside", "sheets", "stack", "only the thick ones", "a large shank reaches", "a small shank is refused"],
)
def test_clip_corner_moves_thicknesses_into_range(shank_mm, nominal_mm, corner_mm, checked_mm):
    def joint(thicknesses_mm):
        return spr.Joint(sheets=[spr.Sheet("Al5754", mm) for mm in thicknesses_mm], rivet=f"C{shank_mm}x6H4")

    ranges = {"stack_mm": (2, 8), "top_thickness_mm": (1, 4), "bottom_aluminium_thickness_mm": (1, 4)}
    assert clip_corner(joint(corner_mm), joint(nominal_mm), ranges) == joint(checked_mm)


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("5", "with its unit"),
        (0.05, "expected text"),
        ({"top": "5%"}, "expected text"),
        ("-5%", "with its unit"),
        ("50%", "at most 30%"),
        ("upper=5%", "top, middle"),
        (["5%", "0.1mm"], "given twice"),
        (["strength=5%", "20MPa"], "given twice"),
        ("strength=0.1mm", "strength=10%"),
        ("thickness=20MPa", "0.1mm"),
        ("10HV", "with its unit"),
    ],
)
def test_tolerances_parse_rejects_invalid_input(spec, cause):
    with pytest.raises(spr.InputError, match=cause):
        Tolerances.parse(spec)


@pytest.mark.parametrize("text", ["top.strength=60MPa", "top strength=10%", "top_strength=10 %", "DP600=60 mpa"])
def test_strength_tolerance_combines_with_thickness_and_keeps_yield_ratio(text):
    stack = spr.Joint(spr.Sheet(spr.MATERIALS["DP600"], 1.2), spr.Sheet("Al5754", 2.0))
    nominal = stack.top.material
    tolerances = Tolerances.parse([text, "bottom=0"])
    corners = tolerances.list_corners(stack)
    offset_mpa = 60 if "pa" in text.lower() else nominal.uts_mpa / 10
    expected = {(mm, nominal.uts_mpa + sign * offset_mpa) for mm in (1.14, 1.26) for sign in (-1, 1)}
    assert {(corner.top.thickness_mm, corner.top.material.uts_mpa) for corner in corners} == expected
    assert all(corner.bottom == stack.bottom for corner in corners)
    assert [corner.top.material.yield_ratio for corner in corners] == pytest.approx([nominal.yield_ratio] * 4)
    assert Tolerances.parse(tolerances.to_strings()) == tolerances


def select_with_strength_tolerance(truth, stack=STACK, **predictor_options):
    pairs = [("C5.3x5.0H4", "10x1.2"), ("C5.3x5.0H4", "10x1.6")]
    predictor = FakePredictor(truth, **predictor_options)
    limits = spr.Limits(min_interlock_mm=0.3)
    return spr.select({"A": stack}, limits, pairs, tolerance="strength=10%", predictor=predictor)


def test_select_rejects_pair_that_fails_with_strong_top_and_weak_bottom():
    def truth(joint):
        is_critical = joint.top.material.uts_mpa > STACK.top.material.uts_mpa
        is_critical &= joint.bottom.material.uts_mpa < STACK.bottom.material.uts_mpa
        return {"interlock_mm": 0.35} if joint.die.depth_mm == 1.6 else {"interlock_mm": 0.2 if is_critical else 0.6}

    assert select_with_strength_tolerance(truth).choices["A"].pair.die.depth_mm == 1.6


def test_strength_tolerance_keeps_damage_limit_of_nominal_grade():
    stack = spr.Joint(STACK.top, spr.Sheet(spr.Material(210, 0.3, 950), 1.5))
    assert not select_with_strength_tolerance(lambda joint: {}, stack).uncovered


def test_strength_beyond_model_range_is_reported_as_unchecked():
    max_mpa = STACK.top.material.uts_mpa + 10
    selection = select_with_strength_tolerance(lambda joint: {}, ranges={"top_uts_mpa": (200, max_mpa)})
    assert f"mm and {max_mpa:.0f} + " in selection.choices["A"].tolerance_caveat.partition("only")[2]


@pytest.mark.parametrize(
    ("tolerance", "ranges", "slope", "expected_margin_mm"),
    [
        ("bottom=0.3mm", {"bottom_thickness_mm": (1, 2.05)}, -0.5, 0.15),
        ("bottom=0.3mm", {"bottom_thickness_mm": (1, 2.05)}, -1.2, None),
        ("bottom=0.3mm", {"bottom_thickness_mm": (2, 4)}, 1.2, None),
        ("bottom=0.3mm", {"stack_mm": (1, 3.3)}, -1.2, None),
        ("bottom.strength=15%", {"bottom_uts_mpa": (100, STACK.bottom.material.uts_mpa)}, -2.4, None),
    ],
)
def test_margin_is_extrapolated_to_corner_outside_model_range(tolerance, ranges, slope, expected_margin_mm):
    def truth(joint):
        change = joint.bottom.material.uts_mpa / STACK.bottom.material.uts_mpa - 1 if "%" in tolerance else 0
        return {"interlock_mm": 0.6 + slope * (change or joint.bottom.thickness_mm - 2)}

    predictor = FakePredictor(truth, ranges=ranges)
    limits = spr.Limits(min_interlock_mm=0.3)
    pairs = [(STACK.rivet, STACK.die)]
    selection = spr.select({"A": STACK}, limits, pairs, tolerance=["0", tolerance], predictor=predictor)
    if expected_margin_mm is None:
        assert "extrapolated margin is -0.060 mm" in selection.uncovered["A"]
    else:
        assert selection.choices["A"].margin_mm == pytest.approx(expected_margin_mm)
