"""The solver, against problems with analytical solutions."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spr_runtime.recipe.materials.material import Material
from spr_train.forming.mesh import DAMAGE, FIRST_DEFORMABLE, MAX_BODIES, PLASTIC_STRAIN, compute_quality, extract_rings
from spr_train.forming.metals import build_metal, build_sheet_metal
from spr_train.forming.solver import Load, SimulationError, Solver, compute_mean_force_kn
from spr_train.forming.verification_cases import verify_flat_punch, verify_upsetting

STEEL = build_metal(210, 0.3, 800, 0.005, 0.2)
NO_HOLDER_LOAD = Load(holder_kn=0, damping=1e-3, steps_per_remesh=200)
DISTANT_TOOLS = [np.array([(1.0, z), (0.0, z)]) for z in (-50, 50, 60)]


def build_solver(outline, size_mm, tools=DISTANT_TOOLS, friction=0.0):
    def set_sizes(state, metals):
        state.mesh.nodes["size"] = size_mm
        return size_mm

    coefficients = np.full((MAX_BODIES, MAX_BODIES), friction)
    return Solver(tools, [(np.array(outline, float), STEEL)], coefficients, set_sizes, FIRST_DEFORMABLE)


def test_upsetting_force_matches_theory():
    assert verify_upsetting() == pytest.approx(1, abs=0.005)


def test_flat_punch_pressure_matches_prandtl():
    assert verify_flat_punch() == pytest.approx(1, abs=0.05)


def test_disc_friction_force_matches_slab_method():
    radius, height, friction = 3.0, 1.0, 0.05
    disc = [(0, 0), (radius, 0), (radius, height), (0, height)]
    tools = [np.array([(9.0, 0), (-1, 0)]), DISTANT_TOOLS[1], np.array([(-1, height), (9, height)])]
    forces = []
    for coefficient in (0.0, friction):
        solver = build_solver(disc, 0.1, tools, coefficient)
        before = solver.run_steps(solver.initial_state, np.full(9_800, 5e-6), NO_HOLDER_LOAD)
        forces.append(compute_mean_force_kn(before, solver.run_steps(before, np.full(200, 5e-6), NO_HOLDER_LOAD)))
    x = 2 * friction * radius / height / 0.95**1.5
    assert forces[1] / forces[0] == pytest.approx(2 * (math.exp(x) - x - 1) / x**2, rel=0.02)


def test_upsetting_gives_uniform_strain_without_damage():
    tools = [np.array([(9.0, 0), (-1, 0)]), DISTANT_TOOLS[1], np.array([(-1, 2.0), (9, 2)])]
    solver = build_solver([(0, 0), (2, 0), (2, 2), (0, 2)], 0.2, tools)
    state = solver.run_steps(solver.initial_state, np.full(10_000, 4e-5), NO_HOLDER_LOAD).mesh.triangles["state"]
    assert state[:, PLASTIC_STRAIN].mean() == pytest.approx(math.log(2 / 1.6), abs=0.01)
    assert state[:, DAMAGE].mean() < 0.01


def test_damage_equals_strain_in_hoop_tension():
    cone = np.array([(-1, -10.0), (4, -10), (6, 10)])
    wedge = [(5, 0), (5.3, 0), (5.33, 0.3), (5.03, 0.3)]
    support = np.array([(9.0, 0), (-1, 0)])
    solver = build_solver(wedge, 0.1, [support, DISTANT_TOOLS[1], cone])
    ramp = np.minimum(1, np.arange(1, 12_001) / 2000)
    state = solver.run_steps(solver.initial_state, 5 * ramp / ramp.sum(), NO_HOLDER_LOAD).mesh.triangles["state"]
    hoop_strain = math.log(5.66 / 5.16)
    assert state[:, PLASTIC_STRAIN].mean() == pytest.approx(hoop_strain, abs=0.01)
    assert state[:, DAMAGE].mean() == pytest.approx(hoop_strain, abs=0.01)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(uts=st.floats(150, 1500), ratio=st.floats(0.35, 0.95))
def test_sheet_flow_curve_reproduces_yield_and_tensile_strength(uts, ratio):
    metal = build_sheet_metal(Material(200, 0.3, uts, ratio * uts))
    strain = np.linspace(0, 0.8, 4001)
    engineering = metal.strength_coefficient * (metal.prestrain + strain) ** metal.exponent / np.exp(strain)
    assert (engineering[0], engineering.max()) == pytest.approx((ratio * uts, uts), rel=1e-4)


def test_initial_mesh_has_good_quality_and_exact_volume():
    solver = build_solver([(0, 0), (4, 0), (4, 1), (1, 1), (1, 3), (0, 3)], 0.15)
    mesh = solver.initial_state.mesh
    assert min(compute_quality(*corners) for corners in mesh.nodes["position"][mesh.triangles["nodes"]]) > 0.5
    assert solver.compute_volumes_mm3(solver.initial_state) == pytest.approx([math.pi * (16 + 2)], rel=1e-6)


@pytest.mark.parametrize(("neck_mm", "piece_count"), [(0.04, 2), (0.07, 1)])
def test_cutting_separates_only_thin_neck_and_records_volume(neck_mm, piece_count):
    solver = build_solver([(0, 0), (4, 0), (4, 1), (3, 1), (2, neck_mm), (1, 1), (0, 1)], 0.04)
    assert len(extract_rings(solver.initial_state.mesh, FIRST_DEFORMABLE)) == piece_count
    assert solver.initial_state.is_separated[FIRST_DEFORMABLE] == (piece_count == 2)
    notch = math.tau * 2 * (1 - neck_mm)  # Pappus
    assert solver.compute_volumes_mm3(solver.initial_state) == pytest.approx([math.pi * 16 - notch], abs=0.02)


def test_solver_raises_on_divergence():
    tools = [np.array([(9.0, 0), (-1, 0)]), DISTANT_TOOLS[1], np.array([(-1, 1.0), (9, 1)])]
    solver = build_solver([(0, 0), (2, 0), (2, 1), (0, 1)], 0.2, tools)
    solver.initial_state.mesh.nodes["velocity"][-20:] = -5j
    with pytest.raises(SimulationError, match="diverged"):
        solver.run_steps(solver.initial_state, np.zeros(50), NO_HOLDER_LOAD)
