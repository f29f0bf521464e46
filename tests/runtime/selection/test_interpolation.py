"""Interpolation between head heights saves evaluations and changes no plan."""

import math
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from runtime.selection.fakes import STACK, FakePredictor

import spr_runtime as spr
from spr_runtime.quantities import QUANTITIES
from spr_runtime.selection import evaluation
from spr_runtime.selection.candidates import list_default_pairs
from spr_runtime.selection.interpolation import SAFETY_MARGINS, interpolate_bounds

LIMITS = spr.Limits(min_interlock_mm=0.3, min_thickness_mm=0.2, min_head_height_mm=-0.2, max_head_height_mm=0.4)
HEIGHTS_MM = np.array([-0.1, 0, 0.1, 0.2, 0.3])
PAIRS = list_default_pairs()[::11]
STACKS = {
    "steel": STACK,
    "aluminium": spr.Joint(spr.Sheet("Al5754", 2.0), spr.Sheet("Al6082-T6", 2.5)),
    "set to a force": replace(STACK, force_kn=55),
    "uncovered": spr.Joint(spr.Sheet("22MnB5", 1.8), spr.Sheet("Al5754", 1.2)),
}


def test_every_quantity_has_a_safety_margin():
    assert SAFETY_MARGINS.keys() == QUANTITIES.keys()


def test_interpolate_bounds_is_optimistic_for_low_risk_joints(predictor):
    screener = predictor.create_screener(PAIRS)
    stacks = screener.encoder.encode_stacks([STACK.with_head_height(height) for height in HEIGHTS_MM.tolist()])
    rows, columns = np.indices((len(HEIGHTS_MM), len(PAIRS)))
    screening = screener.screen_joints(stacks, rows.ravel(), columns.ravel())
    indices = np.arange(rows.size).reshape(rows.shape)
    bounds = interpolate_bounds(screening, indices[[0, -1]], HEIGHTS_MM[rows], QUANTITIES)
    low_risk = (screening.risk[indices[1:-1]] <= 0.05) & screening.in_range[indices].all(axis=0)
    inner = indices[1:-1][low_risk]
    assert len(inner) > 100
    assert (bounds.risk[low_risk] <= 0.05).all()
    for name in ("interlock_mm", "min_thickness_mm"):
        assert (bounds.low[name][low_risk] >= screening.low[name][inner]).all()
    for name in ("peak_force_kn", "head_gap_mm", "button_damage"):
        assert (bounds.high[name][low_risk] <= screening.high[name][inner]).all()


def test_select_gives_the_same_plan_without_interpolation(predictor, monkeypatch):
    pruned = spr.select(STACKS, LIMITS, PAIRS, predictor=predictor)
    monkeypatch.setattr(evaluation, "MIN_INTERPOLATED_HEIGHTS", math.inf)
    exhaustive = spr.select(STACKS, LIMITS, PAIRS, predictor=predictor)
    assert (pruned.tooling, pruned.uncovered) == (exhaustive.tooling, exhaustive.uncovered)
    assert pruned.choices and pruned.uncovered
    for stack, choice in pruned.choices.items():
        assert choice.result.joint == exhaustive.choices[stack].result.joint
        assert dict(choice.ranked) == pytest.approx(dict(exhaustive.choices[stack].ranked), abs=1e-5)


def test_select_screens_a_hopeless_pair_at_two_heights_only():
    pairs = list(product(["C5.3x5.0H4"], [spr.Die(10, 1 + step / 50) for step in range(50)]))
    predictor = FakePredictor(lambda joint: {"interlock_mm": 0.6 if joint.die.depth_mm == 1 else 0.1})
    assert spr.select({"A": STACK}, LIMITS, pairs, predictor=predictor).choices
    assert predictor.screened_count == 2 * len(pairs) + 3 + 4  # the passing pair's inner heights and corners
