"""The pull test, against plate theory, a design formula and similarity. No expected value is a measurement."""

import math

import numpy as np
import pytest

from spr_runtime import InputError, Joint
from spr_runtime.quantities import FailureMode
from spr_runtime.recipe.joint import Sheet
from spr_train.forming.accuracy import ACCURACIES
from spr_train.forming.layout import Conditions
from spr_train.forming.mesh import MAX_BODIES, TOP_SHEET
from spr_train.forming.metals import build_metal
from spr_train.forming.riveting import Riveting, simulate
from spr_train.forming.solver import Load, Solver, compute_mean_force_kn

pytestmark = pytest.mark.slow

DRAFT = ACCURACIES["draft"]
STEEL_TOP = Joint(Sheet("SPFC590DP", 1.2), Sheet("Al5754", 2.0))
THIN_ALUMINIUM_TOP = Joint(Sheet("AA5754-O", 1.0), Sheet("AA5754-O", 2.5), "C5.3x5.0H4", "10.0x1.8p1.0")


def pull_joint(joint, grip_radius_mm=11.0):
    return simulate(joint, accuracy=DRAFT, grip_radius_mm=grip_radius_mm).pull_test


@pytest.fixture(scope="module")
def steel_top():
    return simulate(STEEL_TOP, accuracy=DRAFT, grip_radius_mm=11.0)


def compute_plate_compliance(outer_mm, inner_mm, thickness_mm, modulus_mpa, poisson):
    """Return mm per N of an annular plate, clamped outside and loaded on its free inner edge (Roark, case 1e)."""
    ratio = inner_mm / outer_mm
    logarithm = -math.log(ratio)
    c1 = (1 + poisson) / 2 * ratio * logarithm + (1 - poisson) / 4 * (1 / ratio - ratio)
    c4 = ((1 + poisson) * ratio + (1 - poisson) / ratio) / 2
    l3 = ratio / 4 * ((ratio**2 + 1) * logarithm + ratio**2 - 1)
    l6 = ratio / 4 * (ratio**2 - 1 + 2 * logarithm)
    rigidity = modulus_mpa * thickness_mm**3 / (12 * (1 - poisson**2))
    return outer_mm**3 / rigidity * (c1 * l6 / c4 - l3) / (math.tau * inner_mm)


def test_grips_give_stiffness_of_clamped_annular_plates():
    inner_mm, grip_mm, thickness_mm, lip_mm = 2.0, 7.0, 0.8, 2.1
    plate = np.array([(inner_mm, 0), (grip_mm + 1, 0), (grip_mm + 1, thickness_mm), (inner_mm, thickness_mm)])
    upper_half = [(1.7, thickness_mm), (lip_mm, thickness_mm), (lip_mm, 1.8), (0, 1.8)]
    spool = np.array([*((radius, -height) for radius, height in reversed(upper_half)), *upper_half])
    elastic_sheet = build_metal(70, 0.3, 1e5, 0.005, 0.01)
    bodies = [(spool, build_metal(210, 0.3, 1e5, 0.005, 0.01)), (plate, elastic_sheet)]
    bodies.append((plate - (0, thickness_mm), elastic_sheet))

    def set_sizes(state, metals):
        state.mesh.nodes["size"] = 0.12
        return 0.12

    distant_tools = [np.array([(1.0, height), (0.0, height)]) for height in (-50, 50, 60)]
    solver = Solver(distant_tools, bodies, np.zeros((MAX_BODIES, MAX_BODIES)), set_sizes, TOP_SHEET)
    load = Load(0.0, 3e-3, 1000, grip_mm)
    states = [solver.initial_state]
    for _ in range(4):
        states.append(solver.run_steps(states[-1], np.full(5000, 5e-6), load))
    # The difference of two forces at one speed cancels the damping force.
    stiffness = (compute_mean_force_kn(*states[3:5]) - compute_mean_force_kn(*states[2:4])) / (states[4].stroke_mm / 4)
    expected = 1e-3 / (2 * compute_plate_compliance(grip_mm, inner_mm, thickness_mm, 70_000, 0.3))
    assert stiffness == pytest.approx(expected, rel=0.1)


def test_thin_top_sheet_fails_near_aisi_pull_over_strength():
    summary = pull_joint(THIN_ALUMINIUM_TOP).summary
    top = THIN_ALUMINIUM_TOP.top
    # AISI S100 gives 1.5 t dw Fu for a flat screw head. A countersunk head holds less.
    pull_over_kn = 1.5 * top.thickness_mm * THIN_ALUMINIUM_TOP.rivet.shape.head_diameter_mm * top.material.uts_mpa / 1e3
    assert summary.failure_mode == FailureMode.HEAD_PULL_THROUGH
    assert 0.75 * pull_over_kn < summary.tension_strength_kn < pull_over_kn


def test_steel_top_sheet_fails_by_leg_pull_out(steel_top):
    assert steel_top.pull_test.summary.failure_mode == FailureMode.LEG_PULL_OUT
    _, final_side = steel_top.pull_test.stages[-1]
    assert final_side.rivet[0][:, 1].min() - final_side.bottom[0][:, 1].min() > (
        steel_top.side.rivet[0][:, 1].min() - steel_top.side.bottom[0][:, 1].min()
    )


def test_curve_peaks_at_strength_and_falls_to_half(steel_top):
    summary, curve = steel_top.pull_test.summary, steel_top.pull_test.curve
    assert np.all(np.diff(curve.displacement_mm) > 0)
    assert max(curve.force_kn) == summary.tension_strength_kn >= 2 * curve.force_kn[-1]


def test_pull_test_does_not_change_formed_joint(steel_top):
    assert steel_top.geometry == simulate(STEEL_TOP, accuracy=DRAFT).geometry


def test_strength_scales_with_square_of_size(steel_top):
    scale = 1.2
    sheets = [Sheet(sheet.material, scale * sheet.thickness_mm) for sheet in STEEL_TOP.sheets]
    die = "10.8x2.16p1.2 pip_base_mm=5.28 pip_top_mm=1.08 floor_radius_mm=0.72 edge_radius_mm=0.36"
    joint = Joint(sheets=sheets, rivet="C6.36x6.0H4", die=die, clamp_kn=scale**2 * STEEL_TOP.clamp_kn)
    expected_kn = scale**2 * steel_top.pull_test.summary.tension_strength_kn
    assert pull_joint(joint, scale * 11).summary.tension_strength_kn == pytest.approx(expected_kn, rel=0.04)


def test_larger_grip_radius_lowers_strength(steel_top):
    assert pull_joint(STEEL_TOP, 25).summary.tension_strength_kn < 0.9 * steel_top.pull_test.summary.tension_strength_kn


def test_early_force_oscillation_does_not_stop_test():
    joint = Joint(Sheet("DC04", 0.7), Sheet("6060-T6", 2.5), "C5.3x5.5H4")
    assert pull_joint(joint, 25).summary.displacement_at_peak_mm > 3


@pytest.mark.parametrize("grip_radius_mm", [5, 26, math.nan])
def test_simulate_rejects_grip_radius_out_of_range(grip_radius_mm):
    with pytest.raises(InputError, match="grip_radius_mm"):
        pull_joint(STEEL_TOP, grip_radius_mm)


def test_run_pull_test_requires_grip_radius(steel_top):
    with pytest.raises(InputError, match="requires grip_radius_mm"):
        Riveting(STEEL_TOP, Conditions(), DRAFT).run_pull_test(steel_top)
