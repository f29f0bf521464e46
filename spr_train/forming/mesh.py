"""The mesh data structure that all kernels share.

Units are mm, N and MPa, and the time step is 1. A point or vector is the complex number r + iz, with r measured from
the axis and z upwards. Volumes, masses and forces are per radian. Triangles are ordered anticlockwise, so the material
is on the left of a boundary. A rigid tool is a polyline of nodes without triangles. Bodies are indexed as the die, the
holder, the punch, the rivet, and the sheets from the top down.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from spr_runtime.array_types import Floats
from spr_train.forming.metals import Metal
from spr_train.jit import inline_kernel, kernel
from spr_train.vectors import cross, squared_norm

Records = Any  # a structured array; compiled code reads its fields as attributes, which no numpy type describes

DIE, HOLDER, PUNCH, FIRST_DEFORMABLE = range(4)
RIVET = FIRST_DEFORMABLE
TOP_SHEET = RIVET + 1
MAX_BODIES = 8  # three tools, the rivet and four sheets
NO_INDEX = -1

# Indices into a triangle's state vector. Packing and remeshing transfer the entire vector, so a new variable needs only
# an index here and the code that updates it. The stress is deviatoric, in MPa; its hoop component is -(rr + zz).
STRESS_RR, STRESS_ZZ, STRESS_RZ, PLASTIC_STRAIN, DAMAGE, STATE_SIZE = range(6)

NODE = np.dtype(
    [
        ("position", "c16"),
        ("initial_position", "c16"),  # of this material point
        ("velocity", "c16"),
        ("pressure", "f8"),
        ("size", "f8"),  # the target edge length
        ("friction_force", "f4", (MAX_BODIES,)),  # tangential force from each other body
        ("penetration", "f4", (MAX_BODIES,)),  # into each other body
        ("body", "i4"),
        ("next_node", "i4"),  # along the boundary; NO_INDEX for an interior node
        ("previous_node", "i4"),
    ],
    align=True,
)
TRIANGLE = np.dtype([("nodes", "i4", (3,)), ("body", "i4"), ("state", "f4", (STATE_SIZE,))], align=True)
METAL = np.dtype([(name, "f8") for name in Metal._fields])


class Mesh(NamedTuple):
    nodes: Records
    triangles: Records


@inline_kernel
def compute_quality(a: complex, b: complex, c: complex) -> float:
    """Return the shape quality: 1 for an equilateral triangle, 0 for a degenerate one, negative for an inverted one."""
    return 2 * math.sqrt(3) * cross(b - a, c - a) / (squared_norm(b - a) + squared_norm(c - b) + squared_norm(a - c))


@inline_kernel
def get_vertices(nodes: Records, triangle: Any) -> tuple[complex, complex, complex]:
    return nodes[triangle.nodes[0]].position, nodes[triangle.nodes[1]].position, nodes[triangle.nodes[2]].position


@inline_kernel
def compute_volume(a: complex, b: complex, c: complex) -> float:
    """Return the volume of revolution of a triangle, in mm3 per radian."""
    return cross(b - a, c - a) * (a.real + b.real + c.real) / 6


@kernel
def compute_nodal_volumes(mesh: Mesh) -> Floats:
    """Return a third of the volume of each node's incident triangles, in mm3 per radian, shape (nodes,)."""
    volumes = np.zeros(len(mesh.nodes))
    for triangle in mesh.triangles:
        a, b, c = get_vertices(mesh.nodes, triangle)
        third = compute_volume(a, b, c) / 3
        for corner in range(3):
            volumes[triangle.nodes[corner]] += third
    return volumes


@kernel
def compute_unstressed_volumes(mesh: Mesh, metals: Records) -> Floats:
    """Return each node's volume at zero pressure, in mm3 per radian, shape (nodes,)."""
    volumes = compute_nodal_volumes(mesh)
    for index, node in enumerate(mesh.nodes):
        if node.body >= FIRST_DEFORMABLE:
            volumes[index] *= 1 + node.pressure / metals[node.body].bulk_modulus
    return volumes


def extract_rings(mesh: Mesh, body: int) -> tuple[Floats, ...]:
    """Return the closed boundary of each piece of `body`, shape (n, 2) as (r, z) in mm."""
    next_nodes = mesh.nodes["next_node"].tolist()
    unvisited = set(np.flatnonzero((mesh.nodes["body"] == body) & (mesh.nodes["next_node"] != NO_INDEX)).tolist())
    boundaries = []
    while unvisited:
        ring = []
        node = min(unvisited)
        while node in unvisited:
            unvisited.remove(node)
            ring.append(node)
            node = next_nodes[node]
        boundaries.append(mesh.nodes["position"][ring].view(np.float64).reshape(-1, 2))
    return tuple(boundaries)
