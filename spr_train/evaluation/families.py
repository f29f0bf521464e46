"""The families of joints and kinds of tools for which errors are reported separately."""

from collections.abc import Callable

from spr_runtime.recipe.joint import DEFAULT_CLAMP_KN, Joint
from spr_runtime.recipe.rivet import REFERENCE_SHANK_MM, SOFT_HARDNESS_HV
from spr_train.corpus import recipes
from spr_train.corpus.sampler import Range

ROUNDING_MM = 0.02


def has_drawn_tools(joint: Joint) -> bool:
    return bool(joint.rivet.outline or joint.die.outline)


def _has_dimensioned_tools(joint: Joint) -> bool:
    return bool(joint.rivet.explicit_dimensions or joint.die.explicit_dimensions) and not has_drawn_tools(joint)


def _has_typical_tools(joint: Joint) -> bool:
    return not (has_drawn_tools(joint) or _has_dimensioned_tools(joint))


def _is_steel_on_aluminium(joint: Joint) -> bool:
    return [sheet.material.is_steel for sheet in joint.sheets] == [True, False]


def _has_press_hardened_steel(joint: Joint) -> bool:
    return any(sheet.material.uts_mpa > recipes.HARD_STEEL.uts_mpa[0] for sheet in joint.sheets[:-1])


def _is_in_usual_ranges(joint: Joint) -> bool:
    """Return whether `recipes.draw_usual_recipe` could have sampled `joint`."""
    rivet = joint.rivet
    has_defaults = (rivet.style, rivet.diameter_mm, joint.clamp_kn) == ("C", REFERENCE_SHANK_MM, DEFAULT_CLAMP_KN)
    if not (has_defaults and _is_steel_on_aluminium(joint) and _has_typical_tools(joint)) or joint.adhesive:
        return False
    checks: list[tuple[float, Range]] = [
        (rivet.length_mm, recipes.USUAL_RIVET_LENGTH_MM),
        (rivet.length_mm - joint.stack_mm, recipes.USUAL_BEYOND_STACK_MM),
        (joint.die.diameter_mm, recipes.USUAL_DIE_DIAMETER_MM),
        (joint.die.depth_mm, recipes.USUAL_DIE_DEPTH_MM),
    ]
    for sheet, metal in zip(joint.sheets, recipes.USUAL_STACK, strict=True):
        checks += [(sheet.thickness_mm, metal.thickness_mm), (sheet.material.uts_mpa, metal.uts_mpa)]
    return all(low - 1e-6 <= value <= high + 1e-6 for value, (low, high) in checks)


def _has_extended_tools(joint: Joint) -> bool:
    """Return whether `joint` has a raised pip, a bowl, a soft rivet, a thick web or an untypical head."""
    rivet, die = joint.rivet, joint.die
    return (
        die.pip_rise_mm > 0
        or die.shape.floor_radius_mm > (recipes.FLOOR_RADIUS_MM[1] + ROUNDING_MM) * rivet.scale
        or rivet.hardness in SOFT_HARDNESS_HV
        or rivet.shape.web_mm > (recipes.RIVET_DIMENSIONS_MM["web_mm"][1] + ROUNDING_MM) * rivet.scale
        or rivet.head_rim_mm is not None
    )


TOOL_KINDS: dict[str, Callable[[Joint], bool]] = {
    "typical tools": _has_typical_tools,
    "any dimensions": _has_dimensioned_tools,
    "drawn tools": has_drawn_tools,
    "extended tools": lambda joint: _has_extended_tools(joint) and not has_drawn_tools(joint),
}
FAMILIES: dict[str, Callable[[Joint], bool]] = {
    "all": lambda joint: True,
    "steel on aluminium": _is_steel_on_aluminium,
    "aluminium on top": lambda joint: not joint.top.material.is_steel,
    "three sheets": lambda joint: len(joint.sheets) == 3,
    "press-hardened steel": _has_press_hardened_steel,
    "the usual ranges": _is_in_usual_ranges,
}
