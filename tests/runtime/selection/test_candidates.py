from itertools import product

import pytest

import spr_runtime as spr
from spr_runtime.selection.candidates import list_default_pairs, list_head_heights


@pytest.mark.parametrize(
    ("lowest", "highest", "heights"),
    [(-0.3, 0.3, [-0.2, -0.1, 0, 0.1, 0.2]), (0, 0.15, [0.075]), (-0.1, 0.15, [0, 0.05]), (0.2, 2, [0.3, 0.35, 0.4])],
)
def test_list_head_heights_respects_limits_and_trained_range(lowest, highest, heights):
    limits = spr.Limits(min_head_height_mm=lowest, max_head_height_mm=highest)
    assert list_head_heights([limits], (-0.3, 0.4), 5) == heights


def test_list_default_pairs_scales_dies_with_rivets():
    pairs = list_default_pairs()
    assert len(set(pairs)) == 2316
    assert {(rivet.style, rivet.diameter_mm) for rivet, _ in pairs} == {
        ("C", 5.3),
        ("HD", 5.5),
        ("C", 3.35),
        ("C", 6.5),
    }
    for rivet, die in pairs:
        assert 8.5 < die.diameter_mm / rivet.scale < 12 and 1.0 < die.depth_mm / rivet.scale < 2.4


def test_list_default_pairs_combines_custom_and_typical_tools():
    rivets = [spr.Rivet(name="large"), spr.Rivet(diameter_mm=3.35, length_mm=3.5, name="small")]
    dies = [spr.Die(name="flat"), spr.Die(pip_mm=1, name="pip")]
    assert list_default_pairs(rivets, dies) == list(product(rivets, dies))
    assert {die.diameter_mm for rivet, die in list_default_pairs(rivets) if rivet.name == "small"} == {5.5, 6, 7}
    assert {die.diameter_mm for _, die in list_default_pairs([spr.Rivet(diameter_mm=6.5)])} == {12, 13, 14}
