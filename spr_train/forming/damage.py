"""Cockcroft-Latham ductile damage: the integral of tensile stress / flow stress over the plastic strain.

Beyond its damage limit, metal loses most of its flow stress. Strain then localises in a band, which thins until it is
cut.
"""

import math
from typing import Any

import numpy as np

from spr_train.forming.mesh import DAMAGE, NO_INDEX, PLASTIC_STRAIN, STRESS_RR, STRESS_RZ, STRESS_ZZ, Mesh, Records
from spr_train.forming.metals import compute_flow_stress
from spr_train.jit import inline_kernel, kernel

SOFTENING_RANGE = 0.5  # the damage from the start to the end of softening, relative to the damage limit
RESIDUAL_STRENGTH_FRACTION = 0.3  # of the flow stress, after softening
MAX_STRESS_RATIO = 2.0  # tensile stress over flow stress; higher values are numerical spikes in nodal pressure
MAX_BUTTON_Z_MM = -0.2  # below the die face
SMOOTHING_SIGMA_MM = 0.25  # of the Gaussian kernel that averages damage along the button
MAX_UNDERSIDE_Z_MM = 0.02  # above the sheet's initial underside, which rests on a raised pip


@inline_kernel
def _compute_max_principal_deviator(triangle: Any) -> float:
    rr = triangle.state[STRESS_RR]
    zz = triangle.state[STRESS_ZZ]
    rz = triangle.state[STRESS_RZ]
    in_plane = (rr + zz) / 2 + math.sqrt((rr - zz) ** 2 / 4 + rz * rz)
    hoop = -(rr + zz)
    return float(max(in_plane, hoop))


@inline_kernel
def accumulate_damage(previous_triangles: Records, mesh: Mesh, metals: Records) -> None:
    """Add the damage due to the plastic strain since `previous_triangles`, evaluated at the current stress."""
    for index in range(len(previous_triangles)):
        triangle = mesh.triangles[index]
        strain = triangle.state[PLASTIC_STRAIN]
        increment = strain - previous_triangles[index].state[PLASTIC_STRAIN]
        if increment <= 0:
            continue
        tensile_stress = _compute_max_principal_deviator(triangle)
        for corner in range(3):
            tensile_stress -= mesh.nodes[triangle.nodes[corner]].pressure / 3
        if tensile_stress > 0:
            stress_ratio = tensile_stress / compute_flow_stress(metals[triangle.body], strain)
            triangle.state[DAMAGE] += increment * min(stress_ratio, MAX_STRESS_RATIO)


@inline_kernel
def compute_damage_ratio(triangle: Any, metal: Any) -> float:
    """Return the damage divided by the metal's damage limit."""
    return float(triangle.state[DAMAGE] / metal.damage_limit)


@inline_kernel
def compute_strength_fraction(triangle: Any, metal: Any) -> float:
    """Return the fraction of its flow stress that a damaged triangle retains."""
    softening = min(1.0, max(0.0, (compute_damage_ratio(triangle, metal) - 1) / SOFTENING_RANGE))
    return 1 - softening * (1 - RESIDUAL_STRENGTH_FRACTION)


@kernel
def _compute_nodal_damage(mesh: Mesh) -> Any:
    """Return the mean damage of each node's incident triangles, shape (nodes,)."""
    total = np.zeros(len(mesh.nodes))
    count = np.zeros(len(mesh.nodes))
    for triangle in mesh.triangles:
        for node in triangle.nodes:
            total[node] += triangle.state[DAMAGE]
            count[node] += 1
    return total / np.maximum(count, 1)


def compute_button_damage(mesh: Mesh, bottom_sheet: int) -> float:
    """Return the maximum damage on the button's outer surface, smoothed so that no single triangle determines it."""
    nodes = mesh.nodes
    is_boundary = (nodes["body"] == bottom_sheet) & (nodes["next_node"] != NO_INDEX)
    initial_z_mm = nodes["initial_position"].imag
    is_underside = is_boundary & (initial_z_mm < initial_z_mm[is_boundary].min() + MAX_UNDERSIDE_Z_MM)
    button = np.flatnonzero(is_underside & (nodes["position"].imag < MAX_BUTTON_Z_MM))
    if not len(button):
        return 0.0
    points = nodes["position"][button]
    edge_mm = np.abs(nodes["position"][nodes["next_node"][button]] - points)
    distances_mm = np.abs(points[:, None] - points)
    weights = edge_mm * np.exp(-0.5 * (distances_mm / SMOOTHING_SIGMA_MM) ** 2)
    smoothed_damage = weights @ _compute_nodal_damage(mesh)[button] / weights.sum(axis=1)
    return float(smoothed_damage.max())
