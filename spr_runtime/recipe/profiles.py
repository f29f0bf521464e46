"""Undeformed outlines of rivets and dies. Points are (r, z) in mm: r from the axis, z up."""

import cmath
import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from spr_runtime.array_types import Floats
from spr_runtime.recipe.die import Die, DieShape, compute_die_scale, compute_floor_mm
from spr_runtime.recipe.polyline import clip_right_of
from spr_runtime.recipe.rivet import REFERENCE_SHANK_MM, ROOF_DROP_MM, Rivet, RivetShape

Points = Floats
"""Shape (n, 2): r and z in mm."""

ARC_STEP_RAD = math.radians(9)
FILLET_SHARE = 0.6  # of an edge that a fillet may take if another fillet follows
MAX_SETBACK_FRACTION = 0.98  # of the length that is available to a fillet
# Fixed sizes, at the reference shank.
ROOF_RADIUS_MM = 0.8
CONE_RADIUS_MM = 1.5
NECK_RADIUS_MM = 1.2
PIP_BASE_RADIUS_MM = 1.5
PIP_TOP_RADIUS_MM = 0.5
DIE_OUTER_RADIUS_MM = 9.0
DIE_HEIGHT_MM = 5.0
DIE_SHOULDER_RADIUS_MM = 0.3
MIN_FACE_MM = 2.0
AXIS_OVERSHOOT_MM = 0.5
MIN_FLAT_MM = 0.02  # between the wall and the pip of a cone die


class Corner(NamedTuple):
    r: float
    z: float
    radius: float = 0.0
    """The fillet's radius."""


class RivetSizes(NamedTuple):
    """The dimensions of a `Rivet`, without its validation."""

    length_mm: float
    diameter_mm: float
    shape: RivetShape


class DieSizes(NamedTuple):
    """The dimensions of a `Die`, without its validation."""

    diameter_mm: float
    depth_mm: float
    pip_mm: float
    shape: DieShape


@lru_cache(maxsize=64)  # a fit moves few corners from one outline to the next
def _fillet_corner(previous: Corner, corner: Corner, following: Corner, last_point: complex) -> tuple[complex, ...]:
    """Return the points that replace `corner`. `last_point` is the end of the fillet of `previous`."""
    vertex = complex(corner.r, corner.z)
    incoming = vertex - complex(previous.r, previous.z)
    outgoing = complex(following.r, following.z) - vertex
    turn_rad = cmath.phase(outgoing / incoming)
    if corner.radius == 0 or abs(turn_rad) < 1e-3:
        return (vertex,)
    outgoing_limit = abs(outgoing) * (FILLET_SHARE if following.radius else 1)
    max_setback = MAX_SETBACK_FRACTION * min(abs(vertex - last_point), outgoing_limit)
    setback = min(corner.radius * math.tan(abs(turn_rad) / 2), max_setback)
    direction = incoming / abs(incoming)
    to_centre = 1j * direction * setback / math.tan(turn_rad / 2)
    centre = vertex - direction * setback + to_centre
    count = math.ceil(abs(turn_rad) / ARC_STEP_RAD)
    return tuple([centre - cmath.rect(1.0, turn_rad * index / count) * to_centre for index in range(count + 1)])


def fillet_corners(corners: Sequence[Corner]) -> Points:
    """Return the polyline through `corners` with filleted corners, shape (n, 2). An oversized fillet shrinks to fit."""
    points = [complex(corners[0].r, corners[0].z)]
    for previous, corner, following in zip(corners, corners[1:], corners[2:], strict=False):
        points += _fillet_corner(previous, corner, following, points[-1])
    points.append(complex(corners[-1].r, corners[-1].z))
    return np.fromiter(points, np.complex128, len(points)).view(np.float64).reshape(-1, 2)


def build_rivet_outline(rivet: Rivet | RivetSizes) -> Points:
    """Return the rivet's right half with its tip at z = 0, shape (n, 2).

    The points run anticlockwise from the bore's roof on the axis to the top of the head.
    """
    if isinstance(rivet, Rivet) and rivet.outline is not None:
        return np.array(rivet.outline)
    shape = rivet.shape
    scale = rivet.diameter_mm / REFERENCE_SHANK_MM
    top = rivet.length_mm
    bore = shape.bore_mm / 2
    shank = rivet.diameter_mm / 2
    head = shape.head_diameter_mm / 2
    roof = top - shape.web_mm
    rim = top - shape.head_rim_mm
    return fillet_corners(
        [
            Corner(0, roof),
            Corner(bore, roof - scale * ROOF_DROP_MM, scale * ROOF_RADIUS_MM),
            Corner(bore, shape.tip_cone_mm, scale * CONE_RADIUS_MM),
            Corner(shank - shape.tip_width_mm, 0, shape.tip_radius_mm),
            Corner(shank, 0, shape.tip_radius_mm),
            Corner(shank, rim - shape.head_cone_mm, scale * NECK_RADIUS_MM),
            Corner(head, rim),
            Corner(head, top),
            Corner(0, top),
        ]
    )


def build_die_outline(die: Die | DieSizes, scale: float = 1.0) -> Points:
    """Return the die's surface with its face at z = 0, shape (n, 2).

    The points run from the outer edge to past the axis, with the steel on their left. The die's outer size is
    multiplied by `scale`, which is the rivet's.
    """
    outline = die.outline if isinstance(die, Die) else None
    rim = die.diameter_mm / 2 if outline is None else outline[-1][0]
    outer = max(scale * DIE_OUTER_RADIUS_MM, rim + scale * MIN_FACE_MM)
    shoulder = [Corner(outer, -scale * DIE_HEIGHT_MM), Corner(outer, 0, scale * DIE_SHOULDER_RADIUS_MM)]
    cavity = _list_cavity_corners(die) if outline is None else [Corner(r, z) for r, z in reversed(outline[1:])]
    centre_z = die.pip_mm - die.depth_mm if outline is None else outline[0][1]
    on_axis = [] if outline is None else [Corner(0, centre_z)]
    return fillet_corners([*shoulder, *cavity, *on_axis, Corner(-scale * AXIS_OVERSHOOT_MM, centre_z)])


def list_cavity_fillets(die: Die) -> list[tuple[complex, ...]]:
    """Return the points r + iz of each fillet or sharp corner of a dimensioned die, from the face inwards."""
    corners = [Corner(die.diameter_mm / 2 + MIN_FACE_MM, 0), *_list_cavity_corners(die)]
    corners.append(Corner(-die.scale * AXIS_OVERSHOOT_MM, die.pip_mm - die.depth_mm))
    fillets: list[tuple[complex, ...]] = [(complex(corners[0].r, 0),)]
    for previous, corner, following in zip(corners, corners[1:], corners[2:], strict=False):
        fillets.append(_fillet_corner(previous, corner, following, fillets[-1][-1]))
    if fillets[-1][-1].real < 0:  # the fillet of a narrow pip reaches past the axis
        fillets[-1] = tuple(clip_right_of(np.array(fillets[-1]), 0.0)[0].tolist())
    return fillets[1:]


def _list_cavity_corners(die: Die | DieSizes) -> list[Corner]:
    """Return the cavity's corners from the face inwards."""
    shape = die.shape
    floor = -die.depth_mm
    floor_mm = compute_floor_mm(die.diameter_mm, die.depth_mm, shape.wall_deg)
    wall = [
        Corner(die.diameter_mm / 2, 0, shape.edge_radius_mm),
        Corner(floor_mm / 2, floor, shape.floor_radius_mm),
    ]
    if not die.pip_mm:
        return wall
    scale = compute_die_scale(die.diameter_mm)
    base = min(shape.pip_base_mm / 2, floor_mm / 2 - MIN_FLAT_MM)
    return [
        *wall,
        Corner(base, floor, scale * PIP_BASE_RADIUS_MM),
        Corner(min(shape.pip_top_mm / 2, base - MIN_FLAT_MM), floor + die.pip_mm, scale * PIP_TOP_RADIUS_MM),
    ]
