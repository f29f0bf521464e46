"""Random recipes of design version 2. Every range is at the reference shank, and scales with the recipe's shank.

These add raised pips, rounded bowls, soft rivets, thick webs and other head shapes to the recipes of version 1, and
have more stacks of three sheets and more blunt tips.
"""

import math
from contextlib import suppress
from dataclasses import replace
from typing import Any

from spr_runtime.errors import InputError
from spr_runtime.recipe import fitting
from spr_runtime.recipe.die import Die
from spr_runtime.recipe.joint import Joint
from spr_runtime.recipe.outline import MAX_PIP_RISE_MM
from spr_runtime.recipe.rivet import ROOF_DROP_MM, SOFT_HARDNESS_HV, Rivet
from spr_train.corpus import recipes
from spr_train.corpus.sampler import Range, Sampler

SHEET_COUNT_WEIGHTS = {2: 40, 3: 60}

# Beyond any of these limits, few recipes of version 1 give a sound joint.
MAX_PIERCING_LOAD = 4.5
MIN_BOTTOM_FRACTION = 0.33  # of the stack's thickness
MIN_PENETRATION_MM = 2.6  # the rivet's length less the upper sheets' thickness
IMPLAUSIBLE_PROBABILITY = 0.15  # that a recipe beyond these limits is kept

BLUNT_TIP_PROBABILITY = 0.45
BLUNT_TIP_WIDTH_MM = (0.3, 0.65)
USUAL_WALL_PROBABILITY = 0.5  # that a usual recipe's die has a non-typical wall angle, as plants' dies do
USUAL_WALL_DEG = (5.0, 30.0)

NEW_TOOLS_PROBABILITY = 0.68
SOFT_STACK_UTS_MPA = 450  # soft rivets are used on stacks whose sheets are all weaker than this
SOFT_RIVET_PROBABILITY = 0.65
SOFT_RIVET_ON_STRONG_STACK_PROBABILITY = 0.07
THICK_WEB_PROBABILITY = 0.35
THICK_WEB_MM = (2.0, 2.8)
HEAD_SHAPE_PROBABILITY = 0.45

LOW_PIERCING_LOAD = 1.6  # above this, a rivet that is set against a raised pip mostly buckles
LOW_LOAD_DIE_WEIGHTS = {"unchanged": 20, "raised_pip": 58, "bowl": 22}
HIGH_LOAD_DIE_WEIGHTS = {"unchanged": 44, "raised_pip": 9, "bowl": 47}
PIP_RISE_MM = (0.02, MAX_PIP_RISE_MM)
PIP_SHAPE_PROBABILITY = 0.6  # that a raised pip has other than the typical base and top
BOWL_DIAMETER_MM = (9.0, 12.4)
BOWL_DEPTH_MM = (1.1, 2.4)
BOWL_WALL_DEG = (20.0, fitting.EXTENDED_WALL_DEG[1])
BOWL_FLOOR_RADIUS_MM = (1.5, fitting.EXTENDED_FLOOR_RADIUS_MM[1])
BOWL_EDGE_RADIUS_MM = (0.2, fitting.EXTENDED_EDGE_RADIUS_MM[1])
BOWL_PIP_PROBABILITY = 0.65
BOWL_PIP_MM = (0.1, 1.0)


def draw_extended_recipe(sampler: Sampler, is_usual: bool, has_typical_tools: bool) -> Joint:
    """Return a random recipe, which in most cases is plausible by fixed rules that need no earlier runs."""
    sheet_count = sampler.draw_choice(SHEET_COUNT_WEIGHTS)
    stacks = {stack: weight for stack, weight in recipes.STACK_WEIGHTS.items() if len(stack) == sheet_count}
    while True:
        joint = (
            recipes.draw_usual_recipe(sampler)
            if is_usual
            else recipes.draw_general_recipe(sampler, has_typical_tools, stacks)
        )
        joint = _vary_tools(sampler, joint, is_usual)
        if _is_plausible(joint) or sampler.draw_bool(IMPLAUSIBLE_PROBABILITY):
            return joint


def _estimate_piercing_load(joint: Joint) -> float:
    """Return the sum of the upper sheets' thickness in mm times strength in MPa, over the rivet's hardness in HV."""
    upper_load = sum(sheet.thickness_mm * sheet.material.uts_mpa for sheet in joint.sheets[:-1])
    return upper_load / joint.rivet.scale / joint.rivet.hardness_hv


def _is_plausible(joint: Joint) -> bool:
    rivet = joint.rivet
    penetration_mm = rivet.length_mm - joint.stack_mm + joint.bottom.thickness_mm
    return (
        _estimate_piercing_load(joint) <= MAX_PIERCING_LOAD
        and joint.bottom.thickness_mm / joint.stack_mm >= MIN_BOTTOM_FRACTION
        and penetration_mm / rivet.scale >= MIN_PENETRATION_MM
    )


def _vary_tools(sampler: Sampler, joint: Joint, is_usual: bool) -> Joint:
    scale = joint.rivet.scale
    if sampler.draw_bool(BLUNT_TIP_PROBABILITY):
        joint = replace(
            joint, rivet=replace(joint.rivet, tip_width_mm=_draw_length(sampler, BLUNT_TIP_WIDTH_MM, scale))
        )
    if is_usual:
        if sampler.draw_bool(USUAL_WALL_PROBABILITY):
            joint = replace(joint, die=replace(joint.die, wall_deg=round(sampler.draw_uniform(USUAL_WALL_DEG))))
        return joint
    if not sampler.draw_bool(NEW_TOOLS_PROBABILITY):
        return joint
    while True:
        with suppress(InputError):  # independently drawn dimensions can contradict each other
            changed = replace(joint, rivet=_draw_rivet(sampler, joint), die=_draw_die(sampler, joint))
            if changed != joint:
                return changed


def _draw_length(sampler: Sampler, bounds_mm: Range, scale: float) -> float:
    return round(scale * sampler.draw_uniform(bounds_mm), 2)


def _draw_rivet(sampler: Sampler, joint: Joint) -> Rivet:
    rivet = joint.rivet
    scale = rivet.scale
    changes: dict[str, Any] = {}
    is_soft_stack = all(sheet.material.uts_mpa < SOFT_STACK_UTS_MPA for sheet in joint.sheets)
    if sampler.draw_bool(SOFT_RIVET_PROBABILITY if is_soft_stack else SOFT_RIVET_ON_STRONG_STACK_PROBABILITY):
        changes["hardness"] = sampler.draw_choice(dict.fromkeys(SOFT_HARDNESS_HV, 1))
    if sampler.draw_bool(THICK_WEB_PROBABILITY):
        web_mm = _draw_length(sampler, THICK_WEB_MM, scale)
        if web_mm + rivet.shape.tip_cone_mm + scale * (ROOF_DROP_MM + recipes.MIN_BORE_WALL_MM) < rivet.length_mm:
            changes["web_mm"] = web_mm
    if sampler.draw_bool(HEAD_SHAPE_PROBABILITY):
        changes["head_rim_mm"] = _draw_length(sampler, fitting.EXTENDED_HEAD_RIM_MM, scale)
        changes["head_cone_mm"] = _draw_length(sampler, fitting.EXTENDED_HEAD_CONE_MM, scale)
    return replace(rivet, **changes)


def _draw_die(sampler: Sampler, joint: Joint) -> Die:
    die = joint.die
    scale = joint.rivet.scale
    is_low_load = _estimate_piercing_load(joint) <= LOW_PIERCING_LOAD
    match sampler.draw_choice(LOW_LOAD_DIE_WEIGHTS if is_low_load else HIGH_LOAD_DIE_WEIGHTS):
        case "raised_pip":
            pip_mm = round(die.depth_mm + min(_draw_length(sampler, PIP_RISE_MM, scale), MAX_PIP_RISE_MM), 2)
            if sampler.draw_bool(PIP_SHAPE_PROBABILITY):
                return recipes.add_pip(sampler, die, pip_mm, scale)
            return replace(die, pip_mm=pip_mm)
        case "bowl":
            return _draw_bowl(sampler, scale)
        case _:
            return die


def _draw_bowl(sampler: Sampler, scale: float) -> Die:
    diameter_mm = _draw_length(sampler, BOWL_DIAMETER_MM, scale)
    depth_mm = _draw_length(sampler, BOWL_DEPTH_MM, scale)
    max_wall_deg = math.degrees(math.atan2((diameter_mm - scale * recipes.MIN_FLOOR_MM) / 2, depth_mm))
    bowl = Die(
        diameter_mm,
        depth_mm,
        wall_deg=round(sampler.draw_uniform((BOWL_WALL_DEG[0], min(BOWL_WALL_DEG[1], max_wall_deg)))),
        floor_radius_mm=_draw_length(sampler, BOWL_FLOOR_RADIUS_MM, scale),
        edge_radius_mm=_draw_length(sampler, BOWL_EDGE_RADIUS_MM, scale),
    )
    if sampler.draw_bool(BOWL_PIP_PROBABILITY):
        return recipes.add_pip(sampler, bowl, _draw_length(sampler, BOWL_PIP_MM, scale), scale)
    return bowl
