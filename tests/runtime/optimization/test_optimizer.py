"""Designs with the shipped model, checked by separate predictions."""

import json
from dataclasses import replace

import pytest

import spr_runtime as spr
from spr_runtime.optimization.objective import Objective
from spr_runtime.selection.candidates import Pair, Stack, list_default_pairs
from spr_runtime.selection.tolerances import Tolerances
from spr_runtime.selection.verification import Verifier

STACK = spr.Joint(spr.Sheet("DP800", 1.3), spr.Sheet("Al5182-O", 1.4))
LIMITS = spr.Limits(min_interlock_mm=0.2, min_thickness_mm=0.15)


@pytest.mark.slow
def test_design_has_larger_margin_than_catalogue(predictor):
    design = spr.optimize_tooling(STACK, LIMITS, predictor=predictor)
    catalogue_mm = spr.select({"A": STACK}, LIMITS, enough_margin_mm=10, predictor=predictor).choices["A"].margin_mm
    assert design.catalogue_best.margin_mm == pytest.approx(catalogue_mm, abs=0.02)
    assert design.margin_mm > catalogue_mm


@pytest.mark.slow
def test_shared_design_meets_each_stacks_limits_at_every_corner(predictor):
    stacks = {"thin": STACK, "thick": replace(STACK, bottom=spr.Sheet("Al5754", 2.0), head_height_mm=0.1)}
    limits = replace(LIMITS, max_force_kn=55, max_button_damage=1.0, min_head_height_mm=-0.2, max_head_height_mm=0.3)
    stack_limits = {"thick": {"min_interlock_mm": 0.3}}
    rivets = ["C5.3x5.0H4", "C5.3x5.5H4"]
    design = spr.optimize_tooling(stacks, limits, stack_limits=stack_limits, rivets=rivets, predictor=predictor)
    assert str(design.pair.rivet) in rivets and design.joints["thick"].head_height_mm == 0.1
    margins_mm = []
    for key, joint in design.joints.items():
        own_limits = spr.override_limits(limits, stack_limits.get(key, {}))
        for result in predictor.predict_many([joint, *Tolerances().list_corners(joint)]):
            assert own_limits.check(result).verdict == "OK"
            margins_mm.append(result.interval("interlock_mm")[0] - own_limits.min_interlock_mm)
            margins_mm.append(result.interval("min_thickness_mm")[0] - own_limits.min_thickness_mm)
    assert design.margin_mm == pytest.approx(min(margins_mm))
    assert json.loads(json.dumps(design.record(), allow_nan=False))["die"] == str(design.pair.die)


@pytest.mark.slow
def test_design_keeps_interlock_that_has_no_limit(predictor):
    stack = replace(STACK, bottom=spr.Sheet("Al5754", 2.0))
    design = spr.optimize_tooling(stack, spr.Limits(min_thickness_mm=0.2), rivets="C5.3x4.5H6", predictor=predictor)
    assert design.selection.choices["stack"].result.interval("interlock_mm")[0] > 0.14


@pytest.mark.slow
def test_beam_search_finds_best_pair_of_many_stacks(predictor):
    joints = [replace(STACK, bottom=spr.Sheet("Al5754", 1.6 + 0.1 * index)) for index in range(8)]
    limits = replace(LIMITS, min_head_height_mm=-0.15, max_head_height_mm=0.15)
    pairs = list_default_pairs([spr.Rivet(length_mm=length_mm) for length_mm in (5, 5.5)])
    stacks = [Stack(joint, True, limits) for joint in joints]
    objective = Objective(stacks, pairs[0].rivet, Verifier(Tolerances(), predictor))
    scores = {pair: objective.evaluate_pair(pair).case_scores.min() for pair in pairs}
    assert scores[objective.rank_pairs(pairs)[0].pair] == pytest.approx(max(scores.values()), abs=0.005)


def test_fitted_objective_does_not_exceed_margin_on_sections(predictor):
    pair = Pair(spr.Rivet(), spr.Die.parse("9.0x1.8p1.0"))
    stack = spr.Joint(spr.Sheet("DP600", 1.2), spr.Sheet("Al5754", 2.0))
    verifier = Verifier(Tolerances(), predictor)
    objective = Objective([Stack(stack, False, LIMITS)], pair.rivet, verifier)
    (verification,) = verifier.verify_joints([pair.build_joint(stack)], [LIMITS])
    score, fitted_score = (
        each.evaluate_pair(pair).case_scores for each in (objective, objective.fit_to_sections(pair))
    )
    assert (fitted_score <= score).all() and (fitted_score < score).any()
    assert 0 < fitted_score.min() <= verification.worst_check.margin_mm


@pytest.mark.parametrize(
    ("stacks", "options", "cause"),
    [
        (replace(STACK, top=spr.Sheet("DP600", 7)), {}, "top_thickness_mm is 7"),
        (STACK, {"rivets": "C5.3x11.0H4"}, "rivet_length_mm is 11"),
        (STACK, {"rivets": []}, "one or more rivets"),
        ({}, {}, "1 to 20"),
        ({str(index): replace(STACK, clamp_kn=3 + index / 10) for index in range(21)}, {}, "1 to 20"),
        (
            {"A": STACK, "B": spr.Joint(spr.Sheet("Al5754", 3.5), spr.Sheet("Al5754", 3.5))},
            {"rivets": ["C5.3x5.0H4", "C5.3x9.0H4"]},
            "no rivet on offer",
        ),
        (spr.Upload("a.csv", b"top_material,top_mm,bottom_material,bottom_mm\nDP60,1,Al5754,2\n"), {}, "line 2"),
    ],
)
def test_invalid_problem_is_rejected_with_its_cause(predictor, stacks, options, cause):
    with pytest.raises(spr.InputError, match=cause):
        spr.optimize_tooling(stacks, LIMITS, predictor=predictor, **{"rivets": ["C5.3x5.0H4"]} | options)
