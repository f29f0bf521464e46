"""Capability with the shipped model, against its decoded sections and against invariants."""

import json
from dataclasses import replace

import numpy as np
import pytest

import spr_runtime as spr
from spr_runtime.capability import analysis
from spr_runtime.capability.scatter import Scatter
from spr_runtime.output.capability import format_plan_capability
from spr_runtime.output.selection_text import format_selection

JOINT = spr.Joint(spr.Sheet("DP600", 1.2), spr.Sheet("Al5754", 2.0))
LIMITS = spr.Limits(min_interlock_mm=0.3, min_thickness_mm=0.2)
NO_SCATTER = {"thickness": 0, "strength": 0, "hardness": 0, "friction": 0, "head_height": 0}


@pytest.fixture
def compute(predictor):
    return lambda joint=JOINT, limits=LIMITS, **options: spr.compute_capability(
        joint, limits, predictor=predictor, **options
    )


@pytest.mark.slow
@pytest.mark.parametrize("joint", [JOINT, replace(JOINT, force_kn=52)], ids=["head height", "force"])
def test_default_scatter_matches_decoded_repeats(compute, predictor, joint):
    limits = replace(LIMITS, max_head_height_mm=1)
    repeats = predictor.sample(joint, 100)
    for name, entry in compute(joint, limits).by_quantity.items():
        values = np.array([repeat.value(name) for repeat in repeats])
        assert entry.mean == pytest.approx(values.mean(), abs=0.015), name
        assert entry.process_std == pytest.approx(values.std(), rel=0.3), name


def test_head_height_has_cpk_of_its_own_scatter(compute):
    limits = replace(LIMITS, min_head_height_mm=-0.1, max_head_height_mm=0.1)
    capability = compute(limits=limits, scatter="head_height=0.1mm")
    assert capability.limited_by == "head_height_mm"
    assert (capability.cpk, capability.reject_rate) == pytest.approx((1 / 3, 0.317), abs=0.06)
    assert capability.contributions["head_height"] > 0.95


@pytest.mark.parametrize(
    ("entry", "source"),
    [
        ("top.thickness=8%", "top_thickness"),
        ("DP600 strength=60MPa", "top_strength"),
        ("hardness=48HV", "rivet_hardness"),
        ("friction=20%", "friction"),
    ],
)
def test_only_source_with_scatter_ranks_first(compute, entry, source):
    scatter = [*(f"{name}=0" for name in NO_SCATTER if not entry.startswith(name)), entry]
    contributions = compute(scatter=scatter).by_quantity["interlock_mm"].contributions
    assert [name for name, fraction in contributions.items() if fraction > 0.01 and name != "unexplained"] == [source]


def test_scatter_does_not_change_model_uncertainty(compute):
    narrow, wide = (compute(scatter=scatter).by_quantity["interlock_mm"] for scatter in ((), "friction=24%"))
    assert wide.process_std > 1.5 * narrow.process_std
    assert wide.model_half_width == pytest.approx(narrow.model_half_width, rel=0.03)


def test_tolerance_counts_as_three_deviations():
    scatter = Scatter.parse(["thickness=2%", "top.strength=10MPa"])
    assert Scatter.parse(tolerance=["6%", "top.strength=30MPa"]) == scatter == Scatter.parse(scatter.to_strings())


@pytest.mark.parametrize(
    "joint",
    [
        spr.Joint(spr.Sheet("DP1000", 2.0), spr.Sheet("Al5754", 1.5), "C5.3x4.0H2"),
        spr.Joint(spr.Sheet("DP600", 1.2), spr.Sheet("AlSi9Cu3", 2.5), "C5.3x5.5H4"),
        spr.Joint(spr.Sheet("Al5754", 2.0), spr.Sheet("22MnB5", 1.2)),
    ],
    ids=["defect", "brittle casting", "hard steel on the die side"],
)
def test_bad_joint_is_not_capable_with_loose_limits(compute, joint):
    capability = compute(joint, spr.Limits(min_thickness_mm=0.01))
    assert capability.cpk <= 0 and capability.reject_rate > 0.5
    assert json.loads(json.dumps(capability.record(), allow_nan=False))["verdict"] == "NOT_OK"


def test_set_force_above_limit_has_numeric_cpk(compute):
    record = compute(replace(JOINT, force_kn=55), replace(LIMITS, max_force_kn=50)).record()
    assert (record["cpk"], record["reject_rate"], record["limited_by"]) == (0, 1, "peak_force_kn")


@pytest.mark.parametrize(("bottom", "min_reject_rate"), [("22MnB5", 1), ("AlSi9Cu3", 0)])
def test_crack_risk_lowers_cpk_if_model_gives_no_damage(compute, monkeypatch, bottom, min_reject_rate):
    analyse_joint = analysis._analyse_joint

    def analyse_without_damage(model, encoded, result, *arguments):
        return analyse_joint(model, encoded, replace(result, button_damage=None, defects=()), *arguments)

    monkeypatch.setattr(analysis, "_analyse_joint", analyse_without_damage)
    capability = compute(replace(JOINT, bottom=spr.Sheet(bottom, 2.0)), spr.Limits(min_thickness_mm=0.01))
    assert capability.defect_rate >= min_reject_rate and capability.cpk_interval[0] <= 0
    assert "unchecked_limit" in [caveat.code for caveat in capability.caveats]


def test_amount_that_matches_no_sheet_has_caveat(compute, predictor):
    entries = ["DP800.strength=3%", "DP600.strength=3%", "middle.thickness=2%", "bottom.thickness=2%"]
    assert [caveat.values["target"] for caveat in compute(scatter=entries).caveats] == ["middle", "DP800"]
    joints = {"A": JOINT, "B": replace(JOINT, top=spr.Sheet("DP800", 1.0))}
    plan = spr.compute_plan_capability(joints, LIMITS, scatter=entries, predictor=predictor)
    selection = spr.select(joints, LIMITS, [(JOINT.rivet, JOINT.die)], tolerance=entries, predictor=predictor)
    for record in (plan.record(), selection.record()):
        assert [text.split()[3] for text in record["caveats"] if "not applied" in text] == ["middle"]


def test_strength_limit_has_its_basis_once_in_plan(extended_predictor):
    limits = replace(LIMITS, min_tension_strength_kn=1)
    plan = spr.compute_plan_capability({"A": JOINT, "B": JOINT}, limits, predictor=extended_predictor)
    text = format_plan_capability(plan)
    assert "A, B: The tension strength at a grip radius of 11 mm is simulated" in text and text.count("grip") == 1
    limits = replace(LIMITS, min_tension_strength_kn=40)
    selection = spr.select({"A": JOINT}, limits, [(JOINT.rivet, JOINT.die)], predictor=extended_predictor)
    assert selection.uncovered and "grip radius" in format_selection(selection)


def test_scatter_beyond_model_range_has_caveat(compute, predictor):
    thickest = spr.Sheet("Al5754", predictor.card.ranges["bottom_aluminium_thickness_mm"][1] - 0.01)
    joint = replace(JOINT, bottom=thickest, rivet="C5.3x6.5H4")
    assert not compute(joint).caveats
    assert compute(joint, scatter="bottom.thickness=5%").caveats[0].values == {"sources": ["bottom_thickness"]}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"scatter": "2%"}, "expected a name"),
        ({"scatter": "friction=0.1"}, "with its unit"),
        ({"scatter": "top.friction=5%"}, "expected a name"),
        ({"scatter": "head_height=5%"}, "in mm"),
        ({"scatter": "thickness=0.2mm"}, "top thickness is 0.2mm; expected at most 0.12mm"),
        ({"scatter": "friction=30%"}, "at most 25%"),
        ({"scatter": "thickness=2%", "tolerance": "5%"}, "given twice"),
        ({"scatter": {"friction": 0.1}}, "expected text"),
    ],
)
def test_invalid_scatter_is_rejected(compute, options, cause):
    with pytest.raises(spr.InputError, match=cause):
        compute(**options)


def test_plan_isolates_errors_and_keeps_limits_of_each_stack(predictor):
    stacks = {"A": JOINT, "B": JOINT}
    options = {"stack_limits": {"B": {"min_interlock_mm": 0.25}}, "predictor": predictor, "tolerance": "0"}
    selection = spr.select(stacks, replace(LIMITS, min_interlock_mm=0.1), [(JOINT.rivet, JOINT.die)], **options)
    plan = spr.compute_plan_capability(selection, predictor=predictor)
    assert [each.by_quantity["interlock_mm"].minimum for each in plan.joints.values()] == [0.1, 0.25]
    plan = spr.compute_plan_capability(
        stacks | {"B": replace(JOINT, top=spr.Sheet("DP600", 7))}, LIMITS, predictor=predictor
    )
    assert (list(plan.joints), plan.errors["B"].code, plan.cpk) == (["A"], "out_of_range", None)
