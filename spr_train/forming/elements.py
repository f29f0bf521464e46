"""Three-node axisymmetric triangles with average nodal pressure.

Triangles are packed in single-precision blocks with one array per field. The fields have fixed offsets, so the compiler
can prove that they do not alias and can vectorise over triangles. Gathers from nodes and scatters to nodes are in
separate loops, because they would prevent vectorisation.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spr_runtime.array_types import Bools, Float32s
from spr_train.forming.damage import compute_strength_fraction
from spr_train.forming.mesh import (
    PLASTIC_STRAIN,
    STATE_SIZE,
    STRESS_RR,
    STRESS_RZ,
    STRESS_ZZ,
    Mesh,
    Records,
    get_vertices,
)
from spr_train.forming.metals import SATURATION_STRAIN, compute_flow_stress
from spr_train.forming.simd import add_vector, allocate_aligned
from spr_train.jit import inline_kernel, kernel
from spr_train.vectors import cross, squared_norm

Vectors = NDArray[np.complex64]

LANES = 64
MIN_AREA_FRACTION = 0.7  # a triangle that shrinks below this fraction of its area triggers remeshing
# All corners of a sliver oscillate across it, which makes it up to twice as stiff as an equilateral triangle.
SLIVER_STIFFNESS_MARGIN = 1.0
f32: Any = np.float32

BLOCK = np.dtype(
    [(corner, "u4", (LANES,)) for corner in "abc"]
    + [(name, "f4", (LANES,)) for name in ("ab_r", "ab_z", "ac_r", "ac_z", "radius", "min_area")]
    + [(name, "f4", (LANES,)) for name in ("flow_stress", "shear_modulus", "p_wave_modulus", "prestrain", "exponent")]
    + [("state", "f4", (STATE_SIZE, LANES))]
)
SCRATCH = np.dtype([(name, "c8", (LANES,)) for name in "abc"] + [("scalar", "f4", (LANES,))])
BLOCK_BYTES = BLOCK.itemsize
SCRATCH_BYTES = SCRATCH.itemsize


@kernel
def allocate_scratch() -> Records:
    """Return a work buffer for the corner values of one block, shape (1,)."""
    return allocate_aligned(SCRATCH_BYTES).view(SCRATCH)


@inline_kernel
def _pack_geometry(block: Any, lane: int, a: complex, b: complex, c: complex) -> None:
    block.ab_r[lane] = (b - a).real
    block.ab_z[lane] = (b - a).imag
    block.ac_r[lane] = (c - a).real
    block.ac_z[lane] = (c - a).imag
    block.radius[lane] = (a + b + c).real / 3
    block.min_area[lane] = MIN_AREA_FRACTION * cross(b - a, c - a) / 2


@inline_kernel
def _pack_metal(block: Any, lane: int, triangle: Any, metal: Any, is_separated: bool) -> None:
    for field in range(STATE_SIZE):
        block.state[field, lane] = triangle.state[field]
    block.flow_stress[lane] = compute_flow_stress(metal, triangle.state[PLASTIC_STRAIN])
    if not is_separated:
        block.flow_stress[lane] *= compute_strength_fraction(triangle, metal)
    block.shear_modulus[lane] = metal.shear_modulus
    block.p_wave_modulus[lane] = metal.bulk_modulus + 4 / 3 * metal.shear_modulus
    block.prestrain[lane] = metal.prestrain
    block.exponent[lane] = metal.exponent


@kernel
def pack_blocks(mesh: Mesh, metals: Records, is_separated: Bools) -> Records:
    """Return the triangles as BLOCK records. Unused lanes hold a dummy triangle on a spare node after the last.

    Consecutive triangles go to different blocks, because scatters to a shared node would stall on each other.
    """
    triangle_count = len(mesh.triangles)
    spare_node = len(mesh.nodes)
    block_count = (triangle_count + LANES - 1) // LANES
    blocks: Records = allocate_aligned(block_count * BLOCK_BYTES).view(BLOCK)
    for block_index in range(len(blocks)):
        block = blocks[block_index]
        for lane in range(LANES):
            index = lane * len(blocks) + block_index
            triangle = mesh.triangles[min(index, triangle_count - 1)]
            block.a[lane] = triangle.nodes[0] if index < triangle_count else spare_node
            block.b[lane] = triangle.nodes[1] if index < triangle_count else spare_node
            block.c[lane] = triangle.nodes[2] if index < triangle_count else spare_node
            a, b, c = get_vertices(mesh.nodes, triangle)
            _pack_geometry(block, lane, a, b, c)
            _pack_metal(block, lane, triangle, metals[triangle.body], is_separated[triangle.body])
    return blocks


@inline_kernel
def _compute_area(block: Any, lane: int) -> Any:
    return f32(0.5) * (block.ab_r[lane] * block.ac_z[lane] - block.ab_z[lane] * block.ac_r[lane])


@inline_kernel
def unpack_blocks(blocks: Records, triangles: Records) -> bool:
    """Copy the state back to `triangles`, and return whether all of them have a positive area."""
    is_valid = True
    for block_index in range(len(blocks)):
        block = blocks[block_index]
        for lane, index in enumerate(range(block_index, len(triangles), len(blocks))):
            for field in range(STATE_SIZE):
                triangles[index].state[field] = block.state[field, lane]
            is_valid &= _compute_area(block, lane) > 0
    return is_valid


@inline_kernel
def _apply_radial_return(block: Any, lane: int, s_rr: float, s_zz: float, s_rz: float) -> None:
    """Map the trial deviatoric stress to the yield surface, linearising the Swift curve at the current strain."""
    von_mises = np.sqrt(f32(3) * (s_rr * s_rr + s_zz * s_zz + s_rr * s_zz + s_rz * s_rz))
    strain = block.state[PLASTIC_STRAIN, lane]
    flow_stress = block.flow_stress[lane]
    exponent = block.exponent[lane] * f32(strain < f32(SATURATION_STRAIN))
    hardening_modulus = exponent * flow_stress / (block.prestrain[lane] + strain)
    overstress = von_mises - flow_stress
    increment = (overstress if overstress > f32(0) else f32(0)) / (
        f32(3) * block.shear_modulus[lane] + hardening_modulus
    )
    flow_stress += hardening_modulus * increment
    return_factor = flow_stress / (von_mises if von_mises > flow_stress else flow_stress)
    block.flow_stress[lane] = flow_stress
    block.state[PLASTIC_STRAIN, lane] = strain + increment
    block.state[STRESS_RR, lane] = s_rr * return_factor
    block.state[STRESS_ZZ, lane] = s_zz * return_factor
    block.state[STRESS_RZ, lane] = s_rz * return_factor


@inline_kernel
def _update_stress(block: Any, lane: int, velocity_ab: complex, velocity_ac: complex, radial_velocity: float) -> None:
    """Update the deviatoric stress from the velocity differences along two edges and the centroid's radial velocity."""
    inverse_double_area = f32(0.5) / _compute_area(block, lane)
    d_rr = (velocity_ab.real * block.ac_z[lane] - velocity_ac.real * block.ab_z[lane]) * inverse_double_area
    d_zz = (velocity_ac.imag * block.ab_r[lane] - velocity_ab.imag * block.ac_r[lane]) * inverse_double_area
    dvr_dz = (velocity_ac.real * block.ab_r[lane] - velocity_ab.real * block.ac_r[lane]) * inverse_double_area
    dvz_dr = (velocity_ab.imag * block.ac_z[lane] - velocity_ac.imag * block.ab_z[lane]) * inverse_double_area
    d_mean = (d_rr + d_zz + radial_velocity / block.radius[lane]) * f32(1 / 3)
    spin = dvr_dz - dvz_dr

    shear_modulus = block.shear_modulus[lane]
    s_rr = block.state[STRESS_RR, lane]
    s_zz = block.state[STRESS_ZZ, lane]
    s_rz = block.state[STRESS_RZ, lane]
    # Elastic trial stress, with the Jaumann rate.
    trial_rr = s_rr + f32(2) * shear_modulus * (d_rr - d_mean) + spin * s_rz
    trial_zz = s_zz + f32(2) * shear_modulus * (d_zz - d_mean) - spin * s_rz
    trial_rz = s_rz + shear_modulus * (dvr_dz + dvz_dr) + f32(0.5) * spin * (s_zz - s_rr)
    _apply_radial_return(block, lane, trial_rr, trial_zz, trial_rz)


@inline_kernel
def update_elements(blocks: Records, scratch_buffer: Records, velocity: Vectors, volume: Float32s) -> bool:
    """Advance the triangles by one step, update their deviatoric stress, and add their volumes to `volume`.

    `velocity` (mm per step) and `volume` (mm3 per radian) have shape (nodes + 1,). Return whether a triangle has shrunk
    below MIN_AREA_FRACTION of its area.
    """
    scratch = scratch_buffer[0]
    needs_remeshing = False
    for block_index in range(len(blocks)):
        block = blocks[block_index]
        for lane in range(LANES):
            scratch.a[lane] = velocity[block.a[lane]]
            scratch.b[lane] = velocity[block.b[lane]]
            scratch.c[lane] = velocity[block.c[lane]]
        for lane in range(LANES):
            velocity_ab = scratch.b[lane] - scratch.a[lane]
            velocity_ac = scratch.c[lane] - scratch.a[lane]
            radial_velocity = scratch.a[lane].real + (velocity_ab.real + velocity_ac.real) * f32(1 / 3)
            block.ab_r[lane] += velocity_ab.real
            block.ab_z[lane] += velocity_ab.imag
            block.ac_r[lane] += velocity_ac.real
            block.ac_z[lane] += velocity_ac.imag
            block.radius[lane] += radial_velocity
            area = _compute_area(block, lane)
            needs_remeshing |= area < block.min_area[lane]
            scratch.scalar[lane] = area * block.radius[lane] * f32(1 / 3)
            _update_stress(block, lane, velocity_ab, velocity_ac, radial_velocity)
        for lane in range(LANES):
            nodal_volume = scratch.scalar[lane]
            volume[block.a[lane]] += nodal_volume
            volume[block.b[lane]] += nodal_volume
            volume[block.c[lane]] += nodal_volume
    return needs_remeshing


@inline_kernel
def add_internal_forces(blocks: Records, scratch_buffer: Records, pressure: Float32s, force: Vectors) -> None:
    """Add -volume * stress . grad N, and the hoop term, to each node's force.

    `pressure` (MPa) and `force` (N per radian) have shape (nodes + 1,).
    """
    scratch = scratch_buffer[0]
    for block_index in range(len(blocks)):
        block = blocks[block_index]
        for lane in range(LANES):
            scratch.scalar[lane] = pressure[block.a[lane]] + pressure[block.b[lane]] + pressure[block.c[lane]]
        for lane in range(LANES):
            mean_pressure = scratch.scalar[lane] * f32(1 / 3)
            half_radius = f32(0.5) * block.radius[lane]
            s_rr = block.state[STRESS_RR, lane]
            s_zz = block.state[STRESS_ZZ, lane]
            rr = (s_rr - mean_pressure) * half_radius
            zz = (s_zz - mean_pressure) * half_radius
            rz = block.state[STRESS_RZ, lane] * half_radius
            hoop = (s_rr + s_zz + mean_pressure) * _compute_area(block, lane) * f32(1 / 3)
            b_r = rz * block.ac_r[lane] - rr * block.ac_z[lane]
            b_z = zz * block.ac_r[lane] - rz * block.ac_z[lane]
            c_r = rr * block.ab_z[lane] - rz * block.ab_r[lane]
            c_z = rz * block.ab_z[lane] - zz * block.ab_r[lane]
            scratch.a[lane] = complex(hoop - b_r - c_r, -b_z - c_z)
            scratch.b[lane] = complex(hoop + b_r, b_z)
            scratch.c[lane] = complex(hoop + c_r, c_z)
        for lane in range(LANES):
            add_vector(force, block.a[lane], scratch.a, lane)
            add_vector(force, block.b[lane], scratch.b, lane)
            add_vector(force, block.c[lane], scratch.c, lane)


@inline_kernel
def add_stiffness(blocks: Records, scratch_buffer: Records, stiffness: Float32s) -> None:
    """Add a bound on each node's stiffness, (K + 4G/3) volume (|grad N|^2 + 1 / (3r)^2), shape (nodes + 1,)."""
    scratch = scratch_buffer[0]
    for block_index in range(len(blocks)):
        block = blocks[block_index]
        for lane in range(LANES):
            area = _compute_area(block, lane)
            ab = complex(block.ab_r[lane], block.ab_z[lane])
            ac = complex(block.ac_r[lane], block.ac_z[lane])
            slenderness = f32(1) - f32(4 * math.sqrt(3)) * area / (
                squared_norm(ab) + squared_norm(ac) + squared_norm(ac - ab)
            )
            margin = f32(1) + f32(SLIVER_STIFFNESS_MARGIN) * slenderness
            weight = margin * block.p_wave_modulus[lane] * block.radius[lane] / (f32(4) * area)
            hoop = block.p_wave_modulus[lane] * area / (f32(9) * block.radius[lane])
            scratch.a[lane] = weight * squared_norm(ac - ab) + hoop
            scratch.b[lane] = weight * squared_norm(ac) + hoop
            scratch.c[lane] = weight * squared_norm(ab) + hoop
        for lane in range(LANES):
            stiffness[block.a[lane]] += scratch.a[lane].real
            stiffness[block.b[lane]] += scratch.b[lane].real
            stiffness[block.c[lane]] += scratch.c[lane].real
