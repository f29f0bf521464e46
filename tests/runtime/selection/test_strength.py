"""Strength in selection, with a fake predictor whose outputs each test defines."""

from dataclasses import replace

import pytest
from runtime.selection.fakes import SCREENED_NAMES, STACK, FakePredictor

import spr_runtime as spr
from spr_runtime.output.cae import build_cae_table
from spr_runtime.output.plan import build_plan_table
from spr_runtime.output.report import selection_report
from spr_runtime.output.selection_text import format_selection
from spr_runtime.quantities import QUANTITIES, FailureMode

LIMITS = spr.Limits(min_interlock_mm=0.3)
SMALL, LARGE = "C3.35x4.0H4", "C5.3x5.0H4"
PAIRS = [(SMALL, "6.0x1.1"), (LARGE, "9.0x1.6")]
THIN = replace(STACK, bottom=spr.Sheet("Al5754", 1.0))


def build_predictor(small=None, large=None, measures=tuple(QUANTITIES)):
    """The small rivet is weak, and has less damage. Only it passes on THIN."""

    def truth(joint):
        if str(joint.rivet) == SMALL:
            return {"tension_strength_kn": 1.5, "button_damage": 0.3} | (small or {})
        interlock_mm = 0.6 if joint.bottom.thickness_mm > 1.5 else 0.1
        values = {"tension_strength_kn": 4.0, "failure_mode": FailureMode.LEG_PULL_OUT, "interlock_mm": interlock_mm}
        return values | (large or {})

    return FakePredictor(truth, half_width=0.01, measures=measures)


def select(stacks=None, limits=LIMITS, stack_limits=None, **changes):
    predictor = build_predictor(**changes)
    return spr.select(stacks or {"A": STACK}, limits, PAIRS, stack_limits=stack_limits, predictor=predictor)


@pytest.mark.parametrize("limits", [LIMITS, replace(LIMITS, min_head_height_mm=-0.3, max_head_height_mm=0.3)])
@pytest.mark.parametrize(
    ("changes", "rivet", "names_stronger"),
    [
        ({}, LARGE, False),
        ({"small": {"tension_strength_kn": 3.7}}, SMALL, False),
        ({"large": {"interlock_mm": 0.35}}, SMALL, True),
        ({"large": {"button_damage": 1.1}}, SMALL, True),
        ({"large": {"interlock_mm": 0.2}}, SMALL, False),
    ],
    ids=["stronger wins", "similar strength", "margin first", "damage limit stays", "stronger fails"],
)
def test_strength_breaks_ties_and_weak_choice_has_caveat(limits, changes, rivet, names_stronger):
    choice = select(limits=limits, **changes).choices["A"]
    assert (str(choice.pair.rivet), "also passes" in choice.strength_caveat) == (rivet, names_stronger)
    assert bool(choice.strength_caveat) == (rivet == SMALL)


def test_small_rivet_has_caveat_if_model_gives_no_strength():
    selection = spr.select({"A": STACK}, LIMITS, PAIRS[:1], predictor=FakePredictor(lambda joint: {}))
    assert "3.35 mm" in selection.choices["A"].caveat and "test its strength" in format_selection(selection)


def test_weak_shared_rivet_is_named_in_every_output():
    selection = select({"A": STACK, "thin": THIN})
    caveat = selection.choices["A"].strength_caveat
    assert len(selection.tooling) == 1 and "also passes" not in selection.choices["thin"].caveat
    assert all(part in caveat for part in ("1.50 kN", f"{LARGE} with 9.0x1.6", "4.00 kN"))
    tables = [list(build(selection)) for build in (build_plan_table, build_cae_table)]
    for output in (format_selection(selection), selection_report(selection), selection.record(), *tables):
        assert caveat in str(output)
    assert "tension strength 1.50 kN" in format_selection(selection)


def test_strength_limit_of_one_stack_adds_a_gun():
    selection = select({"A": STACK, "thin": THIN}, stack_limits={"A": {"min_tension_strength_kn": 3}})
    assert [str(choice.pair.rivet) for choice in selection.choices.values()] == [LARGE, SMALL]


def test_strength_limit_replaces_caveat():
    assert not select({"A": STACK, "thin": THIN}, replace(LIMITS, min_tension_strength_kn=1)).caveats


def test_window_is_limited_by_strength():
    limits = replace(LIMITS, min_tension_strength_kn=3)
    predictor = FakePredictor(lambda joint: {"tension_strength_kn": joint.rivet.length_mm - 1.5})
    window = spr.window(STACK, limits, "rivet_length=4:5:1", "die_depth=1.6:1.8:0.2", predictor=predictor)
    assert ({cell.x for cell in window.ok}, window.limited_by) == ({5}, ["tension_strength_kn"])


def test_cae_table_has_sheets_rivet_strength_and_basis():
    table = spr.Upload("a.csv", b"id,top_material,top_mm,bottom_material,bottom_mm,zone\nA,DP600,1.2,Al5754,2,sill\n")
    header, row = build_cae_table(select(table, large={"lap_shear_strength_kn": 6.0}))
    expected = {
        "top_material": "DP600",
        "bottom_mm": 2,
        "rivet": LARGE,
        "rivet_diameter_mm": 5.3,
        "tension_strength_kn": 4,
        "tension_strength_kn_low": 3.99,
        "lap_shear_strength_kn": 6,
        "failure_mode": "leg_pull_out",
        "grip_radius_mm": 11,
        "strength_basis": "simulated, not validated against measurement",
        "zone": "sill",
    }
    assert dict(zip(header, row, strict=True)).items() >= expected.items()


def test_model_without_strength_has_no_cae_table_and_passes_no_strength_limit(tmp_path):
    predictor = FakePredictor(lambda joint: {})
    with pytest.raises(spr.ModelError, match="no strength"):
        spr.save_cae_table(spr.select({"A": STACK}, LIMITS, PAIRS, predictor=predictor), tmp_path / "cae.csv")
    selection = spr.select({"A": STACK}, replace(LIMITS, min_tension_strength_kn=1), PAIRS, predictor=predictor)
    assert "tension_strength_kn is not known" in selection.uncovered["A"] and not list(tmp_path.iterdir())


def test_limit_on_unscreened_measure_is_checked_on_decoded_section():
    def decode(joint):
        return {"button_height_mm": 3 if str(joint.rivet) == SMALL else 2}

    measures = [name for name in SCREENED_NAMES if name != "button_height_mm"]
    predictor = FakePredictor(lambda joint: {}, decode, measures=measures)
    selection = spr.select({"A": STACK}, replace(LIMITS, max_button_height_mm=2.2), PAIRS, predictor=predictor)
    assert str(selection.choices["A"].pair.rivet) == LARGE
