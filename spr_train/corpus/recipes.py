"""Random recipes of design version 1. Every range is at the reference shank, and scales with the recipe's shank.

The stored corpus was sampled from these ranges. Changing a range changes the points of its rounds.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from spr_runtime.recipe.die import Die
from spr_runtime.recipe.joint import DEFAULT_CLAMP_KN, Joint, Sheet
from spr_runtime.recipe.materials.material import Material
from spr_runtime.recipe.rivet import HARDNESS_HV, REFERENCE_SHANK_MM, ROOF_DROP_MM, Rivet
from spr_train.corpus.sampler import Range, Sampler


class MetalRanges(NamedTuple):
    thickness_mm: Range
    uts_mpa: Range
    yield_ratio: Range
    modulus_gpa: Range
    poisson: Range
    skew: float = 1.0
    """Biases thickness and strength to the low end."""


STEEL = MetalRanges((0.55, 2.2), (270, 1200), (0.45, 0.95), (190, 220), (0.27, 0.31), skew=1.25)
HARD_STEEL = STEEL._replace(uts_mpa=(1200, 1600), yield_ratio=(0.6, 0.95))
BOTTOM_STEEL = STEEL._replace(uts_mpa=(270, 1600), skew=1.0)
ALUMINIUM = MetalRanges((0.75, 4.0), (130, 580), (0.35, 0.95), (66, 78), (0.31, 0.35), skew=1.15)
UPPER_ALUMINIUM = ALUMINIUM._replace(skew=1.4)
USUAL_STEEL = MetalRanges((0.7, 1.6), (280, 1100), (0.5, 0.9), (190, 220), (0.27, 0.31))
USUAL_ALUMINIUM = MetalRanges((1.2, 3.5), (180, 350), (0.42, 0.92), (66, 74), (0.31, 0.35))

USUAL_STACK = (USUAL_STEEL, USUAL_ALUMINIUM)
USUAL_RIVET_LENGTH_MM = (4.0, 7.0)
USUAL_BEYOND_STACK_MM = (0.8, 3.0)
USUAL_DIE_DIAMETER_MM = (8.5, 11.0)
USUAL_DIE_DEPTH_MM = (1.2, 2.2)

STACK_WEIGHTS: dict[tuple[MetalRanges, ...], float] = {
    (STEEL, ALUMINIUM): 15,
    (HARD_STEEL, ALUMINIUM): 12,
    (UPPER_ALUMINIUM, ALUMINIUM): 16,
    (UPPER_ALUMINIUM, BOTTOM_STEEL): 6,
    (STEEL, BOTTOM_STEEL): 4,
    (HARD_STEEL, BOTTOM_STEEL): 1,
    (STEEL, STEEL, ALUMINIUM): 7,
    (HARD_STEEL, STEEL, ALUMINIUM): 5,
    (STEEL, HARD_STEEL, ALUMINIUM): 5,
    (HARD_STEEL, HARD_STEEL, ALUMINIUM): 1,
    (UPPER_ALUMINIUM, UPPER_ALUMINIUM, ALUMINIUM): 7,
    (STEEL, UPPER_ALUMINIUM, ALUMINIUM): 3,
    (HARD_STEEL, UPPER_ALUMINIUM, ALUMINIUM): 1.5,
    (UPPER_ALUMINIUM, STEEL, ALUMINIUM): 3,
    (UPPER_ALUMINIUM, HARD_STEEL, ALUMINIUM): 2.5,
    (UPPER_ALUMINIUM, UPPER_ALUMINIUM, BOTTOM_STEEL): 1,
    (UPPER_ALUMINIUM, STEEL, BOTTOM_STEEL): 1,
    (STEEL, UPPER_ALUMINIUM, BOTTOM_STEEL): 0.7,
    (STEEL, STEEL, BOTTOM_STEEL): 1,
    (HARD_STEEL, STEEL, BOTTOM_STEEL): 0.3,
}
"""The relative frequency of each stack type. Sheets are listed from the top down."""
STACK_MM = (1.5, 8.0)
CUSTOM_DUCTILITY_PROBABILITY = 0.5
STEEL_DUCTILITY_FACTOR = (0.6, 1.6)
ALUMINIUM_FRACTURE_STRAIN = (0.05, 1.5)

SHANK_WEIGHTS = {5.3: 50, 5.5: 28, 3.35: 14, 6.5: 3, None: 5}  # by diameter in mm; None samples SHANK_MM
SHANK_MM = (3.35, 6.5)
RIVET_LENGTH_MM = (3.3, 11.0)
RIVET_BEYOND_STACK_MM = (-0.4, 3.1)
RIVET_DIMENSIONS_MM = {
    "bore_mm": (2.6, 3.6),
    "tip_width_mm": (0.1, 0.65),
    "tip_cone_mm": (0.5, 1.5),
    "tip_radius_mm": (0.04, 0.15),
    "web_mm": (1.0, 2.2),
    "head_diameter_mm": (7.3, 8.8),
}
MIN_BORE_WALL_MM = 0.1  # the straight part of the bore
STRONG_SHEET_UTS_MPA = 900  # a stack with a stronger upper sheet usually gets a hard, thick rivet

DIE_DIAMETER_MM = (8.0, 12.0)
DIE_DEPTH_MM = (0.9, 2.4)
FLAT_DIE_PROBABILITY = 0.45
MIN_FLOOR_MM = 5.0
WALL_DEG = (1.0, 45.0)
PIP_BASE_MM = (3.0, 8.0)
PIP_TOP_MM = (0.3, 2.8)
FLOOR_RADIUS_MM = (0.2, 2.0)
EDGE_RADIUS_MM = (0.1, 0.7)

CLAMP_WEIGHTS = {DEFAULT_CLAMP_KN: 55, 8.0: 10, None: 35}  # by force in kN, which does not scale; None samples CLAMP_KN
CLAMP_KN = (2.0, 10.0)
ADHESIVE_PROBABILITY = 0.4
HEAD_HEIGHT_MM = (-0.5, 0.5)


def draw_general_recipe(
    sampler: Sampler, has_typical_tools: bool, stacks: Mapping[tuple[MetalRanges, ...], float] = STACK_WEIGHTS
) -> Joint:
    """Return a recipe with two or three sheets of any metals, and typical or randomly dimensioned tools."""
    shank_mm = sampler.draw_choice(SHANK_WEIGHTS) or round(sampler.draw_uniform(SHANK_MM), 2)
    scale = shank_mm / REFERENCE_SHANK_MM
    sheets = _draw_sheets(sampler, sampler.draw_choice(stacks), scale)
    return Joint(
        sheets=sheets,
        rivet=_draw_rivet(sampler, sheets, shank_mm, has_typical_tools),
        die=_draw_die(sampler, scale, has_typical_tools),
        clamp_kn=sampler.draw_choice(CLAMP_WEIGHTS) or round(sampler.draw_log_uniform(CLAMP_KN), 1),
        adhesive=sampler.draw_bool(ADHESIVE_PROBABILITY),
    )


def draw_usual_recipe(sampler: Sampler) -> Joint:
    """Return a recipe of ordinary steel on aluminium without adhesive, with a typical 5.3 mm C rivet and die."""
    sheets = _draw_sheets(sampler, USUAL_STACK, 1.0)
    stack_mm = sum(sheet.thickness_mm for sheet in sheets)
    length_mm = sampler.draw_uniform(
        _compute_rivet_length_range(stack_mm, USUAL_RIVET_LENGTH_MM, USUAL_BEYOND_STACK_MM)
    )
    rivet = Rivet(length_mm=round(length_mm, 2), hardness=sampler.draw_choice(dict.fromkeys(HARDNESS_HV, 1)))
    depth_mm = round(sampler.draw_uniform(USUAL_DIE_DEPTH_MM), 2)
    die = Die(round(sampler.draw_uniform(USUAL_DIE_DIAMETER_MM), 2), depth_mm, _draw_pip_height(sampler, depth_mm))
    return Joint(sheets=sheets, rivet=rivet, die=die)


def _draw_sheets(sampler: Sampler, metals: tuple[MetalRanges, ...], scale: float) -> list[Sheet]:
    min_stack_mm, max_stack_mm = STACK_MM
    while True:
        thicknesses = [sampler.draw_uniform(metal.thickness_mm, metal.skew) for metal in metals]
        if min_stack_mm <= sum(thicknesses) <= max_stack_mm:
            break
    sheets = zip(metals, thicknesses, strict=True)
    return [Sheet(_draw_material(sampler, metal), round(scale * thickness_mm, 2)) for metal, thickness_mm in sheets]


def _draw_material(sampler: Sampler, metal: MetalRanges) -> Material:
    skew = 2.5 if metal is BOTTOM_STEEL else metal.skew  # few plants use strong steel as the bottom sheet
    uts_mpa = round(sampler.draw_log_uniform(metal.uts_mpa, skew))
    material = Material(
        modulus_gpa=round(sampler.draw_uniform(metal.modulus_gpa)),
        poisson=round(sampler.draw_uniform(metal.poisson), 2),
        uts_mpa=uts_mpa,
        yield_mpa=round(uts_mpa * sampler.draw_uniform(metal.yield_ratio)),
    )
    if not sampler.draw_bool(CUSTOM_DUCTILITY_PROBABILITY):
        return material
    if material.is_steel:
        strain = material.ductility * sampler.draw_log_uniform(STEEL_DUCTILITY_FACTOR)
    else:
        strain = sampler.draw_log_uniform(ALUMINIUM_FRACTURE_STRAIN)
    return replace(material, fracture_strain=round(strain, 2))


def _compute_rivet_length_range(stack_mm: float, lengths_mm: Range, beyond_stack_mm: Range) -> Range:
    return max(lengths_mm[0], stack_mm + beyond_stack_mm[0]), min(lengths_mm[1], stack_mm + beyond_stack_mm[1])


def _draw_rivet(sampler: Sampler, sheets: list[Sheet], shank_mm: float, is_typical: bool) -> Rivet:
    scale = shank_mm / REFERENCE_SHANK_MM
    stack_mm = sum(sheet.thickness_mm for sheet in sheets) / scale
    is_strong_stack = max(sheet.material.uts_mpa for sheet in sheets[:-1]) > STRONG_SHEET_UTS_MPA
    hardness_weights = (1, 1, 3, 5, 10) if is_strong_stack else (3, 2, 5, 2, 3)
    hardness = sampler.draw_choice(dict(zip(HARDNESS_HV, hardness_weights, strict=True)))
    min_length_mm, max_length_mm = _compute_rivet_length_range(stack_mm, RIVET_LENGTH_MM, RIVET_BEYOND_STACK_MM)
    skew = 1.0 if is_strong_stack else 1.35  # the subtraction reverses it, to favour long rivets
    length_mm = max_length_mm + min_length_mm - sampler.draw_uniform((min_length_mm, max_length_mm), skew)
    style = "HD" if sampler.draw_bool(0.75 if is_strong_stack else 0.2) else "C"
    rivet = Rivet(length_mm=round(scale * length_mm, 2), hardness=hardness, diameter_mm=shank_mm, style=style)
    if is_typical:
        return rivet
    while True:
        sizes = {name: sampler.draw_uniform(bounds) for name, bounds in RIVET_DIMENSIONS_MM.items()}
        if sizes["web_mm"] + ROOF_DROP_MM + sizes["tip_cone_mm"] + MIN_BORE_WALL_MM < length_mm:
            dimensions = {name: round(scale * size, 2) for name, size in sizes.items()}
            return Rivet.from_dict(rivet.as_dict() | {"style": "C"} | dimensions)


def _draw_pip_height(sampler: Sampler, depth_mm: float) -> float:
    if sampler.draw_bool(FLAT_DIE_PROBABILITY):
        return 0.0
    return round(sampler.draw_uniform((0.05, depth_mm), skew=1.2), 2)


def _draw_die(sampler: Sampler, scale: float, is_typical: bool) -> Die:
    diameter_mm = round(scale * sampler.draw_uniform(DIE_DIAMETER_MM), 2)
    depth_mm = round(scale * sampler.draw_uniform(DIE_DEPTH_MM), 2)
    pip_mm = _draw_pip_height(sampler, depth_mm)
    if is_typical:
        return Die(diameter_mm, depth_mm, pip_mm)
    max_wall_deg = math.degrees(math.atan2((diameter_mm - scale * MIN_FLOOR_MM) / 2, depth_mm))
    flat_die = Die(
        diameter_mm,
        depth_mm,
        wall_deg=round(sampler.draw_uniform((WALL_DEG[0], min(WALL_DEG[1], max_wall_deg)), skew=1.4)),
        floor_radius_mm=round(scale * sampler.draw_log_uniform(FLOOR_RADIUS_MM), 2),
        edge_radius_mm=round(scale * sampler.draw_uniform(EDGE_RADIUS_MM), 2),
    )
    return add_pip(sampler, flat_die, pip_mm, scale) if pip_mm else flat_die


def add_pip(sampler: Sampler, die: Die, pip_mm: float, scale: float) -> Die:
    """Return `die` with a pip of height `pip_mm`, and a random base and top. `scale` is the rivet's."""
    max_base_mm = math.floor(100 * die.floor_mm) / 100
    base_mm = min(round(scale * sampler.draw_uniform(PIP_BASE_MM), 2), max_base_mm)
    top_mm = round(scale * sampler.draw_uniform(PIP_TOP_MM), 2)
    return replace(die, pip_mm=pip_mm, pip_base_mm=base_mm, pip_top_mm=top_mm)
