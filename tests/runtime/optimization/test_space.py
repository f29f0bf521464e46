from types import SimpleNamespace

import numpy as np
import pytest

import spr_runtime as spr
from spr_runtime.optimization.space import DIE_VARIABLES, DieSpace, list_typical_rivets
from spr_runtime.recipe.profiles import list_cavity_fillets

RANDOM_POINTS = np.random.default_rng(0).uniform(-0.5, 1.5, (150, len(DIE_VARIABLES))).clip(0, 1).tolist()


def measure_radius_mm(points):
    """Return the radius of the circle through the first, a middle and the last of `points`."""
    first, middle, last = points[0], points[len(points) // 2], points[-1]
    return abs(last - first) / (2 * abs(np.sin(np.angle((first - middle) / (last - middle)))))


@pytest.mark.parametrize("rivet", ["C3.35x4.0H4", "C5.3x5.0H4", "C6.5x6.0H4"])
def test_every_die_is_in_model_range_and_has_its_stated_fillets(predictor, rivet):
    joint = spr.Joint(spr.Sheet("DP600", 1.0), spr.Sheet("Al5754", 2.0), rivet)
    space = DieSpace.from_card(predictor.card, joint.rivet.scale)
    for die in map(space.build_die, RANDOM_POINTS):
        predictor.check(spr.Joint(sheets=joint.sheets, rivet=rivet, die=die))
        assert space.build_die(space.find_point(die)) == die
        assert spr.Die.parse(str(die)) == die
        radii_mm = [measure_radius_mm(points) for points in list_cavity_fillets(die)[:2]]
        assert radii_mm == pytest.approx([die.edge_radius_mm, die.floor_radius_mm], abs=0.002), die


@pytest.mark.parametrize(("min_hv", "max_rise_mm", "classes"), [(410, None, "23456"), (280, 0.4, "0123456")])
def test_search_space_follows_card(predictor, min_hv, max_rise_mm, classes):
    ranges = {name: bounds for name, bounds in predictor.card.ranges.items() if name != "die_pip_rise_mm"}
    ranges |= {"rivet_hardness_hv": (min_hv, 555), "die_pip_mm": (0, 2.8)}
    card = SimpleNamespace(ranges=ranges | ({"die_pip_rise_mm": (0, max_rise_mm)} if max_rise_mm else {}))
    assert {rivet.hardness[1] for rivet in list_typical_rivets(card)} == set(classes)
    dies = list(map(DieSpace.from_card(card, 1.0).build_die, RANDOM_POINTS))
    assert max(die.pip_rise_mm for die in dies) == pytest.approx(max_rise_mm or 0, abs=0.051)
    assert not all(die.pip_mm for die in dies)


@pytest.mark.parametrize(("max_web_mm", "webs_mm"), [(1.5, {None}), (2.23, {None, 2.2}), (2.8, {None, 2.5})])
def test_thick_web_follows_card(predictor, max_web_mm, webs_mm):
    card = SimpleNamespace(ranges=predictor.card.ranges | {"rivet_web_mm": (1.0, max_web_mm)})
    assert {rivet.web_mm for rivet in list_typical_rivets(card) if rivet.diameter_mm == 5.3} == webs_mm


def test_floor_of_widest_die_stays_in_range(predictor):
    card = SimpleNamespace(ranges=predictor.card.ranges | {"die_diameter_mm": (8, 12.4), "die_floor_mm": (4.5, 11.5)})
    floors_mm = [die.floor_mm for die in map(DieSpace.from_card(card, 1.0).build_die, RANDOM_POINTS)]
    assert 4.5 < min(floors_mm) < 5 and 11 < max(floors_mm) < 11.5
