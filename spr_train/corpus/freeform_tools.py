"""Random tool outlines that dimensions cannot express, as in suppliers' drawings. Sizes are at the reference shank."""

from dataclasses import replace

import shapely

from spr_runtime.errors import InputError
from spr_runtime.recipe import profiles
from spr_runtime.recipe.die import Die
from spr_runtime.recipe.joint import Joint
from spr_runtime.recipe.outline import Outline
from spr_runtime.recipe.profiles import Corner, Points, fillet_corners
from spr_runtime.recipe.rivet import ROOF_DROP_MM, Rivet
from spr_train.corpus.sampler import Sampler

BORE_TAPER_MM = (0.0, 0.45)  # the reduction of the bore's radius at its roof
CONE_BULGE_FRACTION = (-0.2, 0.25)  # the offset of the tip cone's midpoint into the bore, over the cone's width
CHAMFER_WIDTH_MM = (0.05, 0.3)  # on the outside of the tip
CHAMFER_HEIGHT_MM = (0.2, 0.9)
COUNTERSINK_MM = (0.5, 1.2)
WALL_BULGE_MM = (-0.1, 0.5)  # the outward offset of the midpoint of the die's wall
FLOOR_RISE_FRACTION = (0.0, 0.35)  # the rise of the floor towards the wall, over the depth
PIP_BULGE_FRACTION = (-0.25, 0.3)  # the upward offset of the midpoint of the pip's flank, over its height
SIMPLIFICATION_TOLERANCE_MM = 0.003


def draw_freeform_tools(joint: Joint, sampler: Sampler) -> Joint:
    """Return `joint` with a random free-form outline for its rivet, its die or both."""
    target = sampler.draw_choice({"rivet": 2, "die": 1, "both": 1})
    try:
        rivet = joint.rivet if target == "die" else _draw_rivet(joint.rivet, sampler)
        die = joint.die if target == "rivet" else _draw_die(joint.die, joint.rivet.scale, sampler)
    except InputError:  # one outline in thousands is invalid, which must not abort a campaign
        return joint
    return replace(joint, rivet=rivet, die=die)


def _draw_rivet(rivet: Rivet, sampler: Sampler) -> Rivet:
    """Return `rivet` with a tapered bore, a curved cone, a random countersink and an optional outer tip chamfer."""
    shape, scale, top = rivet.shape, rivet.scale, rivet.length_mm
    bore = shape.bore_mm / 2
    shank = rivet.diameter_mm / 2
    head = shape.head_diameter_mm / 2
    roof = top - shape.web_mm
    rim = top - shape.head_rim_mm

    available_mm = shank - bore - shape.tip_width_mm
    chamfer_mm = (
        min(scale * sampler.draw_uniform(CHAMFER_WIDTH_MM), available_mm / 2) if sampler.draw_bool(0.6) else 0.0
    )
    chamfer = [Corner(shank, scale * sampler.draw_uniform(CHAMFER_HEIGHT_MM), scale * 0.5)] if chamfer_mm else []
    tip_inside = shank - chamfer_mm - shape.tip_width_mm
    cone_middle = (bore + tip_inside) / 2 - sampler.draw_uniform(CONE_BULGE_FRACTION) * (tip_inside - bore)
    corners = [
        Corner(0, roof),
        Corner(
            bore - scale * sampler.draw_uniform(BORE_TAPER_MM),
            roof - scale * ROOF_DROP_MM,
            scale * profiles.ROOF_RADIUS_MM,
        ),
        Corner(bore, shape.tip_cone_mm, scale * profiles.CONE_RADIUS_MM),
        Corner(cone_middle, shape.tip_cone_mm / 2, scale * profiles.CONE_RADIUS_MM),
        Corner(tip_inside, 0, shape.tip_radius_mm),
        Corner(shank - chamfer_mm, 0, shape.tip_radius_mm),
        *chamfer,
        Corner(
            shank,
            rim - (rivet.head_cone_mm or scale * sampler.draw_uniform(COUNTERSINK_MM)),
            scale * profiles.NECK_RADIUS_MM,
        ),
        Corner(head, rim),
        Corner(head, top),
        Corner(0, top),
    ]
    return Rivet(outline=_simplify_to_outline(fillet_corners(corners)), hardness=rivet.hardness)


def _draw_die(die: Die, scale: float, sampler: Sampler) -> Die:
    """Return `die` with a curved wall, a floor that rises towards the wall, and a convex or concave pip."""
    shape, floor = die.shape, -die.depth_mm
    mouth = die.diameter_mm / 2
    foot = die.floor_mm / 2
    foot_z = floor * (1 - sampler.draw_uniform(FLOOR_RISE_FRACTION))
    wall_middle = (mouth + foot) / 2 + scale * sampler.draw_uniform(WALL_BULGE_MM)
    wall_middle = min(max(wall_middle, foot + 0.1 * (mouth - foot)), mouth - 0.1 * (mouth - foot))  # no undercut
    lowest_radius = min(shape.pip_base_mm / 2, 0.8 * foot)
    centre = [Corner(0, floor + die.pip_mm)]
    if die.pip_mm:
        pip_top = min(shape.pip_top_mm / 2, 0.8 * lowest_radius)
        flank_z = floor + die.pip_mm * (0.5 + sampler.draw_uniform(PIP_BULGE_FRACTION))
        centre += [
            Corner(pip_top, floor + die.pip_mm, scale * 0.5),
            Corner((pip_top + lowest_radius) / 2, flank_z, scale),
        ]
    corners = [
        *centre,
        Corner(lowest_radius, floor, scale * profiles.PIP_BASE_RADIUS_MM),
        Corner(foot, foot_z, shape.floor_radius_mm),
        Corner(wall_middle, foot_z / 2, scale),
        Corner(mouth, 0, shape.edge_radius_mm),
        Corner(mouth + scale, 0),
    ]
    return Die(outline=_simplify_to_outline(fillet_corners(corners)[:-1]))


def _simplify_to_outline(points: Points) -> Outline:
    line = shapely.simplify(shapely.LineString(points), SIMPLIFICATION_TOLERANCE_MM)
    return tuple((r, z) for r, z in shapely.get_coordinates(line).round(3).tolist())
