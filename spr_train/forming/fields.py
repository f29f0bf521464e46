"""What explains a formed joint besides its outlines: the plastic strain, the damage, and how full the die is."""

from typing import NamedTuple

import numpy as np

from spr_runtime.array_types import Floats
from spr_runtime.recipe.joint import Joint
from spr_runtime.recipe.profiles import build_die_outline
from spr_runtime.section.curves import as_curve, find_extreme_crossings
from spr_runtime.section.outlines import Side
from spr_train.forming.mesh import DAMAGE, PLASTIC_STRAIN, RIVET, Mesh

FILL_RADIUS_COUNT = 400


class Fields(NamedTuple):
    """The values of each triangle of the rivet and the sheets, in the joint's real size."""

    triangles: Floats
    """The corners, anticlockwise: shape (triangles, 3, 2) as (r, z) in mm."""
    plastic_strain: Floats
    """Equivalent plastic strain, shape (triangles,)."""
    damage: Floats
    """On the scale of the button damage, shape (triangles,). It is NaN in the rivet, which has no fracture strain."""


def extract_fields(mesh: Mesh, joint: Joint) -> Fields:
    corners = joint.rivet.scale * mesh.nodes["position"][mesh.triangles["nodes"]]
    state = mesh.triangles["state"].astype(np.float64)
    ductilities = np.array([np.nan, *(sheet.material.ductility for sheet in joint.sheets)])
    return Fields(
        np.stack([corners.real, corners.imag], axis=-1),
        state[:, PLASTIC_STRAIN],
        state[:, DAMAGE] / ductilities[mesh.triangles["body"] - RIVET],
    )


def compute_die_fill(side: Side, joint: Joint) -> float:
    """Return the fraction of the volume of the die's cavity that lies above the underside of the button."""
    die = as_curve(build_die_outline(joint.die, joint.rivet.scale))
    cavity = die[int(np.argmax(die.imag >= 0)) :][::-1]  # from the axis outwards, without the outer wall
    radii = (np.arange(FILL_RADIUS_COUNT) + 0.5) * cavity.real.max() / FILL_RADIUS_COUNT
    die_z = np.minimum(np.interp(radii, cavity.real, cavity.imag), 0)
    rings = [ring for rings in side.get_parts().values() for ring in rings]
    underside_z = np.fmin.reduce([find_extreme_crossings(as_curve(ring), radii)[0] for ring in rings])
    return float(radii @ np.clip(np.nan_to_num(underside_z), die_z, 0) / (radii @ die_z))
