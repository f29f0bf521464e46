"""Two forming problems with analytical solutions, which verify the solver."""

import math
from collections.abc import Callable

import numpy as np

from spr_runtime.array_types import Floats
from spr_train.forming.mesh import MAX_BODIES, Records
from spr_train.forming.metals import Metal, build_metal
from spr_train.forming.solver import Load, Solver, State, compute_mean_force_kn

MODULUS_GPA = 210.0
POISSON = 0.3
DISTANT_HOLDER = np.array([(0, 1e3), (1, 1e3)])
LOAD = Load(holder_kn=0, damping=1e-3, steps_per_remesh=100)
RAMP_FRACTION = 0.25  # of the steps
MEASURED_STEPS = 500  # the force is averaged over this many final steps


def _simulate_final_force(
    block: Floats, punch: Floats, metal: Metal, compute_sizes: Callable[[Floats], Floats], stroke_mm: float, steps: int
) -> tuple[float, float]:
    """Return the final stroke (mm) and force (N) of a frictionless punch on a block that lies on a flat die."""

    def set_sizes(state: State, metals: Records) -> float:
        sizes = compute_sizes(state.mesh.nodes["position"])
        state.mesh.nodes["size"] = sizes
        return float(sizes.min())

    die = np.array([(2 * block[:, 0].max(), 0), (-1, 0)])
    no_friction = np.zeros((MAX_BODIES, MAX_BODIES))
    solver = Solver([die, DISTANT_HOLDER, punch], [(block, metal)], no_friction, set_sizes, first_sheet=MAX_BODIES)
    ramp = np.minimum(1, np.arange(1, steps + 1) / (RAMP_FRACTION * steps))
    speeds = stroke_mm * ramp / ramp.sum()
    before = solver.run_steps(solver.initial_state, speeds[:-MEASURED_STEPS], LOAD)
    after = solver.run_steps(before, speeds[-MEASURED_STEPS:], LOAD)
    return (before.stroke_mm + after.stroke_mm) / 2, 1000 * compute_mean_force_kn(before, after)


def verify_upsetting() -> float:
    """Return simulated / exact force for frictionless upsetting of a hardening cylinder to 70% of its height."""
    size_mm, steps = 0.2, 20_000
    radius = 2.0
    height = 3.0
    metal = build_metal(MODULUS_GPA, POISSON, strength_coefficient=800, prestrain=0.005, exponent=0.2)
    block = np.array([(0, 0), (radius, 0), (radius, height), (0, height)])
    punch = np.array([(-1, height), (2 * radius, height)])
    stroke, force = _simulate_final_force(
        block, punch, metal, lambda positions: np.full(len(positions), size_mm), 0.3 * height, steps
    )

    strain = math.log(height / (height - stroke))
    stress = 0.0
    for _ in range(5):  # fixed-point iteration of plastic strain = total strain - elastic strain
        plastic_strain = strain - stress / (1000 * MODULUS_GPA)
        stress = metal.strength_coefficient * (metal.prestrain + plastic_strain) ** metal.exponent
    area = math.pi * radius**2 * math.exp(strain - stress / (3 * metal.bulk_modulus))
    return float(force / (stress * area))


def verify_flat_punch() -> float:
    """Return the simulated pressure under a flat punch over Prandtl's (2 + pi) k, for a perfectly plastic metal.

    The punch is a ring 1 mm wide, with a radius large enough for plane strain. The block is 8 mm deep.
    """
    size_mm, steps = 0.015, 12_000
    ring_radius = 200.0
    depth = 8.0
    metal = build_metal(MODULUS_GPA, POISSON, strength_coefficient=20, prestrain=1, exponent=0)
    block = np.array(
        [(ring_radius - 12, 0), (ring_radius + 12, 0), (ring_radius + 12, depth), (ring_radius - 12, depth)]
    )
    left = ring_radius - 0.5
    right = ring_radius + 0.5
    punch = np.array([(left, depth + 1), (left, depth), (right, depth), (right, depth + 1)])

    def compute_sizes(positions: Floats) -> Floats:
        edge_distance = np.minimum(abs(positions - complex(left, depth)), abs(positions - complex(right, depth)))
        return np.asarray(np.minimum(1.0, size_mm + 0.12 * edge_distance))

    _, force = _simulate_final_force(block, punch, metal, compute_sizes, stroke_mm=0.005, steps=steps)
    pressure = force / (math.tau * ring_radius * (right - left))
    shear_strength = metal.strength_coefficient / math.sqrt(3)
    return pressure / ((2 + math.pi) * shear_strength)
