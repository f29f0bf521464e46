"""Raised pips, rounded bowls, soft rivets, thick webs and the head's rim and cone."""

import numpy as np
import pytest

import spr_runtime as spr
from spr_runtime.recipe.profiles import build_die_outline, build_rivet_outline

RAISED_PIP_OUTLINE = [(0, 0.25), (0.5, 0.25), (2.2, -1.7), (4.25, -1.7), (4.5, 0)]
UNTRAINED_TOOLS = {
    "hardness": (spr.Rivet(hardness="H1"), spr.Die()),
    "web": (spr.Rivet(web_mm=2.6), spr.Die()),
    "head_rim": (spr.Rivet(head_rim_mm=0.55), spr.Die()),
    "head_cone": (spr.Rivet(head_cone_mm=0.5), spr.Die()),
    "raised_pip": (spr.Rivet(), spr.Die(9, 1.7, pip_mm=1.72)),
    "drawn_raised_pip": (spr.Rivet(), spr.Die(outline=[(0, 0.03), (0.5, 0.03), *RAISED_PIP_OUTLINE[2:]])),
    "bowl": (spr.Rivet(), spr.Die(11.8, 2.0, 0.4, wall_deg=44, floor_radius_mm=2.8)),
}
SHEETS = (spr.Sheet("Al5754", 1.5), spr.Sheet("Al5754", 2.0))


def test_rivet_name_round_trips_soft_class_and_head_dimensions():
    rivet = spr.Rivet(length_mm=5, hardness="H0", web_mm=2.6, head_rim_mm=0.55, head_cone_mm=0.5)
    assert str(rivet) == "C5.3x5.0H0 web_mm=2.6 head_rim_mm=0.55 head_cone_mm=0.5"
    assert spr.Rivet.parse(str(rivet)) == spr.Rivet.from_dict(rivet.as_dict()) == rivet
    assert (rivet.hardness_hv, spr.Rivet.parse("C5.3x5.0H1").hardness_hv) == (280, 350)


def test_rivet_outline_has_given_rim_and_cone():
    *_, fillet_end, rim_bottom, rim_top, _ = build_rivet_outline(spr.Rivet(head_rim_mm=0.55, head_cone_mm=0.5))
    assert rim_top[1] - rim_bottom[1] == pytest.approx(0.55)
    run_mm, rise_mm = rim_bottom - fillet_end
    assert rise_mm / run_mm == pytest.approx(0.5 / ((7.75 - 5.3) / 2))


def test_rivet_rejects_head_that_leaves_no_shank():
    with pytest.raises(spr.InputError, match="leaves no shank"):
        spr.Rivet(length_mm=4, head_rim_mm=2, head_cone_mm=1.9)


def test_die_accepts_pip_at_maximum_rise():
    die = spr.Die.parse("9.0x1.7p2.1")
    assert (str(die), die.pip_rise_mm) == ("9.0x1.7p2.1", 0.4)
    assert build_die_outline(die)[:, 1].max() == pytest.approx(0.4)


def test_die_rejects_pip_above_maximum_rise():
    with pytest.raises(spr.InputError, match=r"more than 0\.4 mm"):
        spr.Die(9, 1.7, pip_mm=2.11)


@pytest.mark.parametrize("is_full_section", [False, True])
def test_drawn_die_keeps_raised_pip(is_full_section):
    half = np.array([*RAISED_PIP_OUTLINE, (7, 0)])
    die = spr.Die(outline=np.concatenate([half[:0:-1] * (-1, 1), half]) if is_full_section else half)
    assert (die.diameter_mm, die.depth_mm, die.pip_mm) == (9, 1.7, 1.95)
    assert spr.Die.from_dict(die.as_dict()) == die


@pytest.fixture(scope="module", params=["scalar", "image"])
def shipped_predictor(request):
    return spr.Predictor(request.param)


@pytest.mark.parametrize("tools", UNTRAINED_TOOLS.values(), ids=UNTRAINED_TOOLS)
def test_predict_rejects_untrained_tools(shipped_predictor, tools):
    with pytest.raises(spr.OutOfRangeError):
        shipped_predictor.predict(spr.Joint(*SHEETS, *tools))


def test_screen_marks_untrained_tools_out_of_range(shipped_predictor):
    pairs = [(spr.Rivet(), spr.Die(9, 1.7, pip_mm=1.7)), *UNTRAINED_TOOLS.values()]
    (in_range,) = shipped_predictor.screen([spr.Joint(*SHEETS)], pairs).in_range
    assert in_range.tolist() == [True] + [False] * len(UNTRAINED_TOOLS)
