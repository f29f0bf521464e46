import pickle
from itertools import combinations, product
from pathlib import Path

import pytest

import spr_runtime as spr
from spr_runtime.model.screening import has_direct_measures

EXAMPLES = Path(__file__).parents[3] / "examples"
LIMITS = spr.Limits(min_interlock_mm=0.1, min_thickness_mm=0.1)
PAIRS = list(product(["C5.3x4.0H4", "C5.3x5.0H4", "C5.3x6.5H4"], ["9.0x1.2", "10.0x1.6", "9.0x1.8p1.0"]))
STACKS = {
    "thin": spr.Joint(spr.Sheet("DC04", 0.8), spr.Sheet("Al5754", 1.6)),
    "middle": spr.Joint(spr.Sheet("DP600", 1.2), spr.Sheet("Al5754", 2.2), head_height_mm=-0.1),
    "thick": spr.Joint(spr.Sheet("Al5754", 2.5), spr.Sheet("Al5754", 3.0)),
}


@pytest.fixture(scope="module")
def predictor():
    return spr.Predictor()


def compute_passing_margins(predictor, stack):
    """Return the minimum margin over the tolerances of each pair that passes at all of them."""
    margins = {}
    for rivet, die in PAIRS:
        joints = []
        for upper, lower in [(1, 1), *product((0.95, 1.05), repeat=2)]:
            top = spr.Sheet(stack.top.material, upper * stack.top.thickness_mm)
            bottom = spr.Sheet(stack.bottom.material, lower * stack.bottom.thickness_mm)
            joints.append(spr.Joint(top, bottom, rivet, die, stack.head_height_mm))
        try:
            assessments = list(map(LIMITS.check, predictor.predict_many(joints)))
        except spr.OutOfRangeError:
            continue
        if all(assessment.verdict == spr.Verdict.OK for assessment in assessments):
            margins[f"{rivet} with {die}"] = min(assessment.margin_mm for assessment in assessments)
    return margins


@pytest.mark.parametrize("direct", [True, False], ids=["direct", "decoded"])
def test_select_matches_single_predictions_and_brute_force(predictor, monkeypatch, direct):
    if not direct:  # as with a model of format 1
        for module in ("spr_runtime.predictor", "spr_runtime.model.screening"):
            monkeypatch.setattr(f"{module}.{has_direct_measures.__name__}", lambda model: False)
    assert predictor.has_direct_measures == direct
    margins = {name: compute_passing_margins(predictor, stack) for name, stack in STACKS.items()}
    selection = spr.select(STACKS, LIMITS, PAIRS, predictor=predictor)
    assert selection.choices.keys() == STACKS.keys()
    for name, choice in selection.choices.items():
        assert choice.margin_mm == pytest.approx(margins[name][str(choice.pair)])
        assert choice.result.joint.head_height_mm == STACKS[name].head_height_mm
        assert name in selection.tooling[choice.pair]
        assert choice.runners_up == [other for other in choice.ranked if other.pair != choice.pair][:3]
        if not direct:
            assert {str(pair): margin for pair, margin in choice.ranked} == pytest.approx(margins[name])

    def is_cover(pairs):
        return all(stack_margins.keys() & pairs for stack_margins in margins.values())

    size = len(selection.tooling)
    assert selection.proven_smallest and size > 1  # no rivet suits both the thin stack and the thick assessment
    assert not any(map(is_cover, combinations(set().union(*margins.values()), size - 1)))
    assert pickle.loads(pickle.dumps(selection)).choices == selection.choices


def test_select_filters_but_does_not_rank_by_head_limit(predictor):
    plain = spr.select(STACKS, spr.Limits(min_interlock_mm=0), PAIRS, predictor=predictor)
    loose = spr.select(STACKS, spr.Limits(min_interlock_mm=0, max_head_height_mm=0.2), PAIRS, predictor=predictor)
    tight = spr.select(STACKS, spr.Limits(min_interlock_mm=0, max_head_height_mm=-0.5), PAIRS, predictor=predictor)
    assert loose.choices == plain.choices
    assert tight.uncovered.keys() == STACKS.keys()


def test_select_explains_uncovered_stacks(predictor):
    stacks = {"hard": STACKS["thin"], "heavy": spr.Joint(spr.Sheet("DP600", 3), spr.Sheet("Al5754", 2))}
    selection = spr.select(stacks, spr.Limits(min_interlock_mm=5), PAIRS, predictor=predictor)
    assert not selection.tooling and not selection.coupons
    assert "is past the minimum 5" in selection.uncovered["hard"]
    assert "top_thickness_mm is 3" in selection.uncovered["heavy"]


def test_select_keeps_rows_with_duplicate_ids(predictor, tmp_path):
    path = tmp_path / "s.csv"
    path.write_text("id,top_material,top_mm,bottom_material,bottom_mm,rivet\nA,DC04,1,Al5754,2,tbd\nA,x,1,Al5754,2,")
    selection = spr.select(path, LIMITS, PAIRS, predictor=predictor)
    assert (list(selection.choices), list(selection.uncovered)) == (["A (line 2)"], ["A (line 3)"])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((list(STACKS.values()), LIMITS), "dict from ids"),
        ((STACKS, 0.2), "must be a Limits"),
        ((STACKS, LIMITS, []), "no pair"),
        ((STACKS, LIMITS, ["C5.3x5H4"]), "a rivet and a die"),
        ((dict.fromkeys(map(str, range(6000)), STACKS["thin"]), LIMITS), "too many"),
    ],
)
def test_select_rejects_invalid_arguments(arguments, cause):
    with pytest.raises(spr.InputError, match=cause):
        spr.select(*arguments)


@pytest.mark.slow
def test_select_covers_most_of_example_body(predictor):
    selection = spr.select(EXAMPLES / "stacks.csv", LIMITS, predictor=predictor, search_seconds=0.2)
    joints = [choice.result.joint for choice in selection.choices.values()]
    assert len(joints) >= 0.9 * 60 and not any(choice.tolerance_caveat for choice in selection.choices.values())
    assert all(cause.startswith(("Limited", "On the edge")) for cause in selection.causes)
    assert {len(joint.sheets) for joint in joints} == {2, 3}
    assert len({(joint.top.material.is_steel, joint.bottom.material.is_steel) for joint in joints}) == 3
    assert {"22MnB5", "AlSi10MnMg-T7"} <= {sheet.material.name for joint in joints for sheet in joint.sheets}
    assert max(choice.result.interval("peak_force_kn")[1] for choice in selection.choices.values()) <= 80


def test_select_plans_sheet_at_end_of_range_with_caveat(predictor):
    thickest_mm = predictor.card.ranges["bottom_aluminium_thickness_mm"][1]
    edge = spr.Joint(spr.Sheet("DP600", 1.2), spr.Sheet("Al5754", thickest_mm))
    selection = spr.select({"edge": edge}, LIMITS, [("C5.3x6.0H4", "10x1.6")], predictor=predictor)
    (caveat,) = selection.caveats
    assert f"1.26 + {1.05 * thickest_mm:.4g} mm were not checked, only 1.26 + {thickest_mm:.4g} mm" in caveat
