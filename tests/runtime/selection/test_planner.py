"""Selection with a fake predictor whose outputs each test defines."""

import json
from dataclasses import replace

import pytest
from runtime.selection.fakes import STACK, FakePredictor

import spr_runtime as spr
from spr_runtime.output.plan import build_plan_table
from spr_runtime.output.report import selection_report
from spr_runtime.output.selection_text import format_selection
from spr_runtime.tables.writer import format_csv

LIMITS = spr.Limits(min_interlock_mm=0.3, min_thickness_mm=0.2)
RIVET = "C5.3x5.0H4"
DEPTHS = (1.2, 1.6, 2.0)
PAIRS = [(RIVET, spr.Die(10, depth)) for depth in DEPTHS]
THICK = replace(STACK, bottom=spr.Sheet("Al5754", 3.0))


def truth_by_depth(*changes):
    return lambda joint: changes[DEPTHS.index(joint.die.depth_mm)]


def get_depths(selection):
    return {stack: choice.pair.die.depth_mm for stack, choice in selection.choices.items()}


@pytest.fixture(params=[True, False], ids=["direct", "decoded"])
def select(request):
    def run(truth, stacks=None, limits=LIMITS, decoded=None, ranges=None, **options):
        predictor = FakePredictor(truth, decoded, request.param, ranges=ranges)
        return spr.select(stacks or {"A": STACK}, limits, PAIRS, predictor=predictor, **options)

    return run


@pytest.mark.parametrize(
    ("changes", "chosen"),
    [
        (({"interlock_mm": 0.35, "button_damage": 0.1}, {"interlock_mm": 0.38}, {"interlock_mm": 0.33}), 1.6),
        (({"interlock_mm": 0.41, "button_damage": 0.3}, {"peak_force_kn": 30.0}, {"interlock_mm": 0.9}), 1.2),
        (({"button_damage": 0.502}, {"interlock_mm": 0.9}, {"button_damage": 0.51, "peak_force_kn": 45.0}), 2.0),
        (({"button_damage": 0.1, "peak_force_kn": 81.0}, {"button_damage": 0.2, "head_gap_mm": 0.21}, {}), 2.0),
        (({"button_damage": 0.1, "defects": ("buckled",)}, {}, {"defect_risks": {"buckled": 0.06}}), 1.6),
    ],
    ids=["margin first", "then damage", "then force", "assumed limits", "defects"],
)
def test_select_ranks_by_margin_then_damage_then_force(select, changes, chosen):
    assert get_depths(select(truth_by_depth(*changes))) == {"A": chosen}


def test_select_honours_enough_margin_and_max_force(select):
    truth = truth_by_depth(
        {"interlock_mm": 0.41, "button_damage": 0.3, "peak_force_kn": 62.0}, {}, {"interlock_mm": 0.5}
    )
    assert get_depths(select(truth)) == {"A": 1.2}
    assert get_depths(select(truth, enough_margin_mm=0.3)) == {"A": 1.6}
    assert get_depths(select(truth, limits=replace(LIMITS, max_force_kn=60))) == {"A": 1.6}


def test_select_uses_worst_corner_margin(select):
    def truth(joint):
        slope = 4 if joint.die.depth_mm == 1.2 else 1
        thickness_mm = 0.5 + slope * (joint.bottom.thickness_mm - 2)
        return {"min_thickness_mm": thickness_mm, "button_damage": joint.die.depth_mm / 4}

    default = select(truth)
    assert (get_depths(default), default.choices["A"].margin_mm) == ({"A": 1.6}, pytest.approx(0.2))
    assert [other.pair.die.depth_mm for other in default.choices["A"].ranked] == [1.6, 2.0]
    assert (
        get_depths(select(truth, tolerance="0")) == get_depths(select(truth, tolerance=["bottom=0.04mm"])) == {"A": 1.2}
    )
    wide = select(truth, tolerance=["1%", "Al5754=20%"])
    assert list(wide.causes) == ["Limited at the tolerances by min thickness"]
    assert "with sheets of 1.188 + 1.6 mm" in wide.uncovered["A"]


def test_select_verifies_all_corners_of_three_sheets(select):
    def truth(joint):
        opposed = joint.top.thickness_mm > 1.2 and joint.middle.thickness_mm < 1
        return {
            "interlock_mm": 0.1 if opposed and joint.die.depth_mm == 1.2 else 0.6,
            "button_damage": joint.die.depth_mm / 4,
        }

    assert get_depths(select(truth, {"A": replace(STACK, middle=spr.Sheet("DC04", 1.0))})) == {"A": 1.6}


def test_select_excludes_pairs_that_fail_verification(select):
    def truth(joint):
        return {"button_damage": joint.die.depth_mm / 4}

    def decoded(joint):
        is_sound = joint.die.depth_mm == 2.0 or (joint.bottom.thickness_mm < 2.5 and joint.die.depth_mm == 1.2)
        return truth(joint) | {"defects": () if is_sound else ("buckled",)}

    selection = select(truth, {"A": STACK, "B": THICK}, decoded=decoded)
    assert (get_depths(selection), selection.proven_smallest) == ({"A": 2.0, "B": 2.0}, True)
    never = select(truth, decoded=lambda joint: {"defects": ("buckled",)})
    assert (never.tooling, list(never.causes)) == ({}, ["Limited by buckled"])


def test_select_admits_nearest_pair_that_passes_verification(select):
    screened = truth_by_depth({"interlock_mm": 0.2}, {"interlock_mm": 0.295}, {"interlock_mm": 0.25})
    selection = select(screened, decoded=lambda joint: {"interlock_mm": screened(joint)["interlock_mm"] + 0.01})
    assert (get_depths(selection), selection.choices["A"].margin_mm) == ({"A": 1.6}, pytest.approx(0.005))
    assert list(select(screened).causes) == ["Limited by interlock"]


def test_select_treats_owned_pairs_as_free(select):
    def truth(joint):
        is_suitable = joint.die.depth_mm == 2.0 or (joint.bottom.thickness_mm < 2.5) == (joint.die.depth_mm == 1.2)
        return {"interlock_mm": 0.6 if is_suitable else 0.1, "button_damage": joint.die.depth_mm / 4}

    stacks = {"A": STACK, "B": THICK}
    assert get_depths(select(truth, stacks)) == {"A": 2.0, "B": 2.0}
    equipped = select(truth, stacks, have=PAIRS[:2])
    assert (get_depths(equipped), equipped.new_pairs) == ({"A": 1.2, "B": 1.6}, [])
    assert "2 pairs of rivet and die, 0 of them new" in format_selection(equipped)
    assert len(select(truth, stacks, have=[("C5.3x6H2", "9x1.2")]).new_pairs) == 1


@pytest.mark.parametrize(
    ("damages", "chosen"),
    [((1.1, 1.7, 2.2), 1.2), ((1.6, 2.0, 2.2), 2.0), ((0.3, 0.6, 0.9), 2.0)],
    ids=["twice the damage", "slightly more damage", "far from fracture"],
)
def test_select_limits_button_damage_of_shared_tooling(select, damages, chosen):
    def truth(joint):
        if joint.bottom.thickness_mm > 2.5:
            return {"button_damage": damages[DEPTHS.index(joint.die.depth_mm)]}
        return {"interlock_mm": 0.6 if joint.die.depth_mm == 2.0 else 0.1}

    assert get_depths(select(truth, {"needs depth": STACK, "brittle": THICK})) == {
        "needs depth": 2.0,
        "brittle": chosen,
    }


def test_select_takes_damage_limit_from_verified_pair(select):
    truth = truth_by_depth({"button_damage": 1.1}, {"button_damage": 2.0}, {"button_damage": 2.2})
    decoded = truth_by_depth({"defects": ("buckled",)}, {"button_damage": 2.0}, {"button_damage": 2.2})
    assert get_depths(select(truth, decoded=decoded)) == {"A": 1.6}


def test_select_chooses_head_height_unless_stack_has_setting(select):
    def truth(joint):
        head_mm = joint.head_height_mm or 0
        return {"interlock_mm": 0.7 - head_mm, "peak_force_kn": 60 - 30 * head_mm}

    stacks = {"open": STACK, "sunk": replace(STACK, head_height_mm=-0.1), "force_set": replace(STACK, force_kn=50)}
    ranged = select(truth, stacks, replace(LIMITS, min_head_height_mm=-0.3, max_head_height_mm=0.3))
    settings = [str(choice.result.joint.setting) for choice in ranged.choices.values()]
    assert settings == ["head +0.20 mm", "head -0.10 mm", "set to 50 kN"]
    capped = select(truth, limits=replace(LIMITS, max_head_height_mm=0.3))
    assert capped.choices["A"].result.joint.head_height_mm == 0


def test_select_groups_rejections_by_cause(select):
    def truth(joint):
        top_mm = joint.top.thickness_mm
        return None if top_mm > 2 else {"peak_force_kn": 95.0} if top_mm < 1.5 else {}

    tops = {"A": 1.0, "B": 1.1, "edge": 2.0, "heavy": 2.5}
    selection = select(truth, {name: replace(STACK, top=spr.Sheet("DP600", mm)) for name, mm in tops.items()})
    assert selection.record()["causes"] == {
        "Limited by peak force": ["A", "B"],
        "Outside the model's range at the tolerances": ["edge"],
        "Outside the model's range": ["heavy"],
    }
    codes = [rejection.reason.code for rejection in selection.rejections.values()]
    assert codes == ["no_passing_pair", "no_passing_pair", "tolerances_out_of_range", "stack_out_of_range"]
    assert "Limited by peak force: 2 stacks" in selection_report(selection)


def render_outputs(selection):
    record = json.dumps(selection.record(), allow_nan=False)
    return format_selection(selection), selection_report(selection), record, format_csv(build_plan_table(selection))


def test_rejection_suggests_height_range_only_for_default_flush_head(select):
    stacks = {"open": STACK, "sunk": replace(STACK, head_height_mm=-0.1)}
    reasons = select(lambda joint: {"head_gap_mm": 0.5}, stacks).uncovered
    assert ["only a flush head" in reason for reason in reasons.values()] == [True, False]
    ranged = replace(LIMITS, min_head_height_mm=-0.2, max_head_height_mm=0.2)
    assert "flush" not in select(lambda joint: {"head_gap_mm": 0.5}, limits=ranged).uncovered["A"]


def test_select_reports_clipped_corners_in_every_output(select):
    def truth(joint):
        bottom_mm = joint.bottom.thickness_mm
        weak = bottom_mm > 3.04 and joint.die.depth_mm == 1.2
        return (
            None
            if bottom_mm > 3.05
            else {"interlock_mm": 0.1 if weak else 0.6, "button_damage": joint.die.depth_mm / 4}
        )

    selection = select(truth, {"A": STACK, "B": THICK}, ranges={"bottom_thickness_mm": (1.0, 3.05)})
    assert (get_depths(selection), selection.choices["A"].caveat) == ({"A": 1.6, "B": 1.6}, "")
    for output in render_outputs(selection):
        assert "sheets of 1.26 + 3.15 mm were not checked, only 1.26 + 3.05 mm" in output


def test_select_reports_force_or_its_absence_in_every_output(select):
    for output in render_outputs(select(lambda joint: {"peak_force_kn": 47.3}, limits=spr.Limits(max_force_kn=60))):
        assert "47.3" in output and "not checked" not in output
    for output in render_outputs(select(lambda joint: {"peak_force_kn": None})):
        assert "The model gives no peak force, so the limit of 80 kN was not checked." in output


def test_select_screens_corners_lazily_without_direct_measures():
    pairs = [(RIVET, spr.Die(10, 1 + step / 100)) for step in range(100)]
    predictor = FakePredictor(lambda joint: {"button_damage": joint.die.depth_mm / 4}, direct=False)
    spr.select({"A": STACK, "B": THICK}, LIMITS, pairs, predictor=predictor)
    assert predictor.screened_count < 1.25 * 2 * len(pairs)


def test_saved_plan_reads_back_as_same_joints(tmp_path):
    stacks = {
        "glued": replace(STACK, middle=[spr.Sheet("22MnB5", 1.0), spr.Sheet("DC04", 0.7)], adhesive=True),
        "force_set": replace(THICK, force_kn=55, clamp_kn=8),
    }
    tooling = [("HD5.5x6.0H6 bore_mm=2.9", "11x1.8p0.8 wall_deg=35")]
    selection = spr.select(stacks, LIMITS, tooling, predictor=FakePredictor(lambda joint: {}))
    spr.save_plan(selection, tmp_path / "plan.csv")
    saved = {row.id: row.joint for row in spr.read_joints(tmp_path / "plan.csv")}
    assert saved == {name: replace(stack, rivet=tooling[0][0], die=tooling[0][1]) for name, stack in stacks.items()}
