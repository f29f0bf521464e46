"""Simulation of complete joints."""

import math
import pickle
from dataclasses import replace

import numpy as np
import pytest

from spr_runtime import Die, InputError, Joint, Rivet
from spr_runtime.recipe.joint import Sheet
from spr_runtime.recipe.materials.material import Material
from spr_runtime.recipe.profiles import build_die_outline, build_rivet_outline
from spr_train.forming.accuracy import ACCURACIES
from spr_train.forming.layout import build_layout
from spr_train.forming.riveting import Conditions, Riveting, SettingError, simulate
from spr_train.forming.solver import SimulationError
from spr_train.forming.stroke import Stroke

REFERENCE_JOINT = Joint(Sheet("SPFC590DP", 1.2), Sheet("Al5754", 2.0))
DRAFT = ACCURACIES["draft"]
COARSE = ACCURACIES["test"]
PRESS_HARDENED = Material(210, 0.3, uts_mpa=1470, yield_mpa=1100)
CASTING = Material(72, 0.33, uts_mpa=220, yield_mpa=140, fracture_strain=0.3)
COLLAPSING_JOINT = Joint(Sheet(PRESS_HARDENED, 2.0), Sheet("Al5754", 3.0), "C5.3x7.0H2")


@pytest.fixture(scope="module")
def reference_result():
    return simulate(REFERENCE_JOINT)


@pytest.fixture(scope="module")
def draft_result():
    return simulate(REFERENCE_JOINT, accuracy=DRAFT)


def compute_revolved_volume_mm3(rings):
    total = 0.0
    for ring in rings:
        r, z = ring.T
        next_r, next_z = np.roll(ring, -1, axis=0).T
        total += math.pi / 3 * np.sum((r + next_r) * (r * next_z - next_r * z))
    return total


@pytest.mark.slow
def test_reference_joint_has_no_defects(reference_result):
    assert reference_result.defects == ()


@pytest.mark.slow
def test_joint_without_fracture_matches_independent_solver():
    # Expected values are from a separate solver with global remeshing and no fracture, at a head height of 0.05 mm.
    tough = Sheet(replace(REFERENCE_JOINT.top.material, fracture_strain=3), REFERENCE_JOINT.top.thickness_mm)
    formed = simulate(replace(REFERENCE_JOINT, top=tough, head_height_mm=0.05))
    geometry = formed.geometry
    assert formed.defects == ()
    assert (geometry.interlock_mm, geometry.bottom_thickness_mm) == pytest.approx((0.58, 1.15), abs=0.06)
    assert (geometry.effective_length_mm, geometry.min_thickness_mm) == pytest.approx((1.62, 0.55), abs=0.08)
    assert formed.peak_force_kn == pytest.approx(60, rel=0.12)


@pytest.mark.slow
def test_simulate_conserves_volume_of_each_body(reference_result):
    assert reference_result.volume_drift_mm3 < 0.5
    assert compute_revolved_volume_mm3(reference_result.side.rivet) == pytest.approx(
        compute_revolved_volume_mm3([build_rivet_outline(REFERENCE_JOINT.rivet)]), abs=0.5
    )
    assert compute_revolved_volume_mm3(reference_result.side.top) + reference_result.cut_mm3 == pytest.approx(
        math.pi * 15**2 * 1.2, abs=0.5
    )
    assert compute_revolved_volume_mm3(reference_result.side.bottom) == pytest.approx(math.pi * 15**2 * 2.0, abs=0.5)


@pytest.mark.slow
def test_force_curve_covers_stroke_without_final_oscillation(reference_result):
    stroke, force = map(np.array, reference_result.force_curve)
    assert (np.diff(stroke) > 0).all()
    assert (stroke[0], force[0]) == (0, 0)
    assert stroke[-1] == reference_result.stroke_mm == pytest.approx(5, abs=0.2)
    end = force[stroke > stroke[-1] - 0.6]
    assert (end >= 0.98 * np.maximum.accumulate(end)).all()


@pytest.mark.slow
def test_peak_force_matches_run_at_quarter_speed(reference_result):
    slow = simulate(REFERENCE_JOINT, accuracy=ACCURACIES["production"].reduce_speed(4))
    assert reference_result.peak_force_kn == pytest.approx(slow.peak_force_kn, rel=0.03)


def test_land_reaches_each_head_height_without_changing_force_curve(draft_result):
    targets_mm = [0.4, 0.0, -0.3]
    formed = list(Riveting(REFERENCE_JOINT, Conditions(), DRAFT).land(targets_mm))
    assert [result.geometry.head_height_mm for result in formed] == pytest.approx(targets_mm, abs=0.02)
    assert formed[0].peak_force_kn < formed[1].peak_force_kn < formed[2].peak_force_kn
    strokes_mm, forces_kn = draft_result.force_curve
    assert np.interp(strokes_mm, *formed[2].force_curve) == pytest.approx(forces_kn, abs=0.3)


def test_result_is_identical_after_rerun_and_pickling():
    first = simulate(REFERENCE_JOINT, accuracy=COARSE)
    second = pickle.loads(pickle.dumps(simulate(REFERENCE_JOINT, accuracy=COARSE)))
    assert first.serialize_values() == second.serialize_values()


def test_force_control_reproduces_flush_head(draft_result):
    formed = simulate(replace(REFERENCE_JOINT, force_kn=draft_result.peak_force_kn), accuracy=DRAFT)
    assert formed.peak_force_kn == pytest.approx(draft_result.peak_force_kn, rel=0.005)
    assert formed.geometry.head_height_mm == pytest.approx(0, abs=0.02)


def test_low_force_does_not_pierce():
    formed = simulate(replace(REFERENCE_JOINT, force_kn=10), accuracy=COARSE)
    assert formed.defects == ("not_pierced",)
    assert formed.geometry.head_height_mm > 3


def test_simulate_rejects_force_that_sinks_head_too_far():
    soft = Joint(Sheet("Al5754", 2.0), Sheet("Al5754", 3.0), "C5.3x6.0H6", "11x2.2", force_kn=140)
    with pytest.raises(SettingError, match="140 kN was not reached: the head sank too far") as raised:
        simulate(soft, accuracy=COARSE)
    assert raised.value.reason.code == "head_too_deep"


def test_simulate_rejects_head_height_beyond_force_limit():
    full_die = Joint(Sheet("DP600", 1.2), Sheet("DP600", 1.5), "HD5.3x4.0H6", "8.5x0.8", head_height_mm=-1)
    with pytest.raises(SettingError, match=r"-1\.00 mm was not reached: the force exceeded") as raised:
        simulate(full_die, accuracy=COARSE)
    assert raised.value.reason.code == "force_limit_exceeded"


def test_land_ends_early_when_rivet_collapses():
    (formed,) = Riveting(COLLAPSING_JOINT, Conditions(), COARSE).land([0.4, 0.0, -0.4])
    assert formed.ended_early
    assert formed.defects == ("not_pierced", "buckled")
    assert formed.geometry.head_height_mm > 1


def test_simulate_reports_shortfall_of_collapsed_rivet():
    assert "+0.00 mm was not reached: the rivet collapsed" in simulate(COLLAPSING_JOINT, accuracy=COARSE).shortfall


def test_result_scales_with_joint_size():
    def build_joint(scale):
        rivet = Rivet(diameter_mm=5.3 * scale, length_mm=5 * scale)
        die = Die(9 * scale, 1.8 * scale, wall_deg=10, floor_radius_mm=0.6 * scale, edge_radius_mm=0.3 * scale)
        return Joint(Sheet("DC04", scale), Sheet("Al5754", 2 * scale), rivet, die, force_kn=45 * scale**2)

    scale = 3.35 / 5.3
    full = simulate(replace(build_joint(1), clamp_kn=4), accuracy=COARSE)
    small = simulate(replace(build_joint(scale), clamp_kn=4 * scale**2), accuracy=COARSE)
    assert small.side.collect_points() == pytest.approx(scale * full.side.collect_points(), abs=1e-6)
    assert small.geometry.interlock_mm == pytest.approx(scale * full.geometry.interlock_mm)
    assert small.stroke_mm == pytest.approx(scale * full.stroke_mm)
    assert small.cut_mm3 == pytest.approx(scale**3 * full.cut_mm3)


@pytest.mark.slow
def test_outline_tools_match_parametric_tools(draft_result):
    cavity = build_die_outline(REFERENCE_JOINT.die)
    cavity = cavity[(cavity[:, 0] > 0) & (cavity[:, 0] < 5)][::-1]
    die = Die(outline=((0.0, -0.8), *map(tuple, cavity.tolist())))
    rivet = Rivet(outline=tuple(map(tuple, build_rivet_outline(REFERENCE_JOINT.rivet).tolist())))
    outline_joint = replace(REFERENCE_JOINT, rivet=rivet, die=die)
    key_points = build_layout(outline_joint, Conditions()).key_points
    assert key_points.pip == pytest.approx(complex(0.45, -0.8), abs=0.1)
    assert (key_points.inner_tip.real, key_points.outer_tip.real) == pytest.approx((2.4, 2.65), abs=0.06)
    formed = simulate(outline_joint, accuracy=DRAFT)
    assert formed.geometry.interlock_mm == pytest.approx(draft_result.geometry.interlock_mm, abs=0.04)


@pytest.mark.slow
@pytest.mark.parametrize(
    "die",
    [
        Die(10, 1.5),
        Die(11, 1.8, 0.8, wall_deg=45, floor_radius_mm=1.5),
        Die(9, 1.8, 1.4, pip_base_mm=8, pip_top_mm=0.4),
    ],
    ids=["flat", "bowl", "cone"],
)
def test_button_does_not_penetrate_die(die):
    formed = simulate(replace(REFERENCE_JOINT, die=die), accuracy=DRAFT)
    r, z = build_die_outline(die)[:0:-1].T
    button = np.concatenate(formed.side.bottom)
    button = button[button[:, 0] < 8]
    assert (button[:, 1] > np.interp(button[:, 0] - 0.02, r, z) - 0.05).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("upper_sheets", "rivet", "die"),
    [
        ([Sheet(PRESS_HARDENED, 1.0)], "HD5.5x5.5H6", "11x1.8"),
        ([Sheet(PRESS_HARDENED, 1.4)], "HD5.5x6.0H6", "11x1.8"),
        ([Sheet("DC04", 0.7), Sheet(PRESS_HARDENED, 1.2)], "HD5.5x6.5H6", "11x2.0"),
    ],
)
@pytest.mark.parametrize(("clamp_kn", "head_mm"), [(4, 0.0), (8, 0.3)])
def test_thick_rivet_pierces_press_hardened_steel_below_80_kn(upper_sheets, rivet, die, clamp_kn, head_mm):
    sheets = [*upper_sheets, Sheet(CASTING, 3.0)]
    formed = simulate(Joint(sheets=sheets, rivet=rivet, die=die, head_height_mm=head_mm, clamp_kn=clamp_kn))
    assert formed.defects == ()
    assert formed.geometry.interlock_mm > 0.2
    assert formed.peak_force_kn < 80


@pytest.mark.slow
def test_steel_fracture_increases_interlock():
    joint = Joint(Sheet(PRESS_HARDENED, 1.4), Sheet(CASTING, 3.0), "HD5.5x6.0H6", "11x1.8")
    tough = replace(joint, top=Sheet(replace(PRESS_HARDENED, fracture_strain=3), 1.4))
    interlock_mm = simulate(joint, accuracy=DRAFT).geometry.interlock_mm
    assert interlock_mm > simulate(tough, accuracy=DRAFT).geometry.interlock_mm + 0.05


@pytest.mark.slow
def test_button_damage_increases_with_die_depth():
    joint = replace(REFERENCE_JOINT, bottom=Sheet(CASTING, 3.0))
    damage = [simulate(replace(joint, die=Die(10, depth)), accuracy=DRAFT).button_damage for depth in (0.8, 1.2, 2.0)]
    assert 0 < damage[0] < damage[1] < damage[2] < 5


@pytest.mark.slow
def test_interlock_decreases_with_rivet_friction():
    low_friction = simulate(REFERENCE_JOINT, Conditions(rivet_friction=0.08), DRAFT)
    high_friction = simulate(REFERENCE_JOINT, Conditions(rivet_friction=0.3), DRAFT)
    assert low_friction.geometry.interlock_mm > high_friction.geometry.interlock_mm + 0.1


def test_adhesive_equals_low_sheet_friction():
    bonded = simulate(replace(REFERENCE_JOINT, adhesive=True), accuracy=COARSE)
    assert bonded.geometry == simulate(REFERENCE_JOINT, Conditions(sheet_friction=0.05), COARSE).geometry


def test_peak_force_increases_with_clamp_force(draft_result):
    assert simulate(replace(REFERENCE_JOINT, clamp_kn=10), accuracy=DRAFT).peak_force_kn > draft_result.peak_force_kn


def test_four_sheet_stack_has_all_upper_sheets_pierced():
    sheets = [Sheet("Al5754", 0.9), Sheet("DC04", 0.7), Sheet("Al5754", 0.9), Sheet("Al5754", 2.5)]
    formed = simulate(Joint(sheets=sheets, rivet="C5.3x7.0H5", die="10x1.8"), accuracy=DRAFT)
    assert formed.defects == ()
    assert [len(rings) > 1 for rings in formed.side.sheets] == [True, True, True, False]


def test_conditions_reject_negative_friction():
    with pytest.raises(InputError, match="rivet_friction"):
        Conditions(rivet_friction=-0.1)


@pytest.mark.slow
def test_press_to_finds_force_that_was_passed_before_collapse(monkeypatch):
    riveting = Riveting(COLLAPSING_JOINT, Conditions(), COARSE)
    assert riveting.press_to(140).ended_early
    monkeypatch.setattr(Stroke, "estimate_current_force_kn", lambda stroke: 5.0)  # as if the force had fallen
    repeated = riveting.press_to(15)
    assert not repeated.ended_early
    assert repeated.peak_force_kn == pytest.approx(15, rel=0.03)


@pytest.mark.slow
def test_press_to_rejects_unloading_from_much_lower_force(monkeypatch):
    unload_near = Stroke.unload_near
    monkeypatch.setattr(Stroke, "unload_near", lambda stroke, stroke_mm: unload_near(stroke, stroke_mm - 0.1))
    with pytest.raises(SimulationError, match="unloading from 60 kN diverged"):
        Riveting(REFERENCE_JOINT, Conditions(), COARSE).press_to(60)
