"""A joint as named features and as input tensors.

A card specifies which features its model takes, and their ranges.
Training uses these same functions, so that it cannot differ from inference.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from spr_runtime.array_types import Float32s
from spr_runtime.model.painting import Picture, paint_joint
from spr_runtime.quantities import get_unit
from spr_runtime.recipe.die import Die
from spr_runtime.recipe.joint import Joint, Sheet, get_sheet_positions
from spr_runtime.recipe.materials.material import Material
from spr_runtime.recipe.rivet import Rivet

Features = dict[str, float]
Feeds = dict[str, Float32s]

SHANK = "rivet_diameter_mm"
LENGTH = "rivet_length_mm"
STACK = "stack_mm"
BEYOND_STACK = "rivet_beyond_stack_mm"
HEAD = "head_height_mm"


def compute_features(joint: Joint) -> Features:
    """Return the joint's features. Those of an absent part, such as a middle sheet or a pip, are omitted."""
    values = compute_stack_features(joint)
    values |= compute_tool_features(joint.rivet, joint.die)
    values[BEYOND_STACK] = values[LENGTH] - values[STACK]
    return values


def build_condition(joint: Joint, names: Sequence[str]) -> list[float]:
    """Return a row of the input `condition`: the features in `names`."""
    return select_features(compute_features(joint), names)


def select_features(values: Features, names: Sequence[str]) -> list[float]:
    """Return the features in `names`, with 0 for those that the joint does not have."""
    return [values.get(name, 0.0) for name in names]


def compute_stack_features(joint: Joint) -> Features:
    """Return the features of sheets and setting. A sheet's are repeated by metal, since each metal has its ranges."""
    setting = joint.setting
    values = {
        "sheet_count": float(len(joint.sheets)),
        STACK: joint.stack_mm,
        "clamp_kn": setting.clamp_kn,
        "adhesive": float(setting.adhesive),
    }
    if setting.head_height_mm is not None:
        values[HEAD] = setting.head_height_mm
    for position, sheet in zip(get_sheet_positions(len(joint.sheets)), joint.sheets, strict=True):
        material_features, thickness_names = _compute_material_features(position, sheet.material)
        values |= material_features
        for name in thickness_names:
            values[name] = sheet.thickness_mm
    return values


def get_metal_name(material: Material) -> str:
    return "steel" if material.is_steel else "aluminium"


@lru_cache(maxsize=256)
def _compute_material_features(position: str, material: Material) -> tuple[Features, tuple[str, str]]:
    """Return the material's features at `position` in the stack, and the names of the thickness features there."""
    properties = {
        "modulus_gpa": material.modulus_gpa,
        "uts_mpa": material.uts_mpa,
        "yield_ratio": material.yield_ratio,
        "poisson": material.poisson,
        "fracture_strain": material.ductility,
    }
    values = {f"{position}_yield_assumed": float(material.yield_mpa is None)}
    for name, value in properties.items():
        values[f"{position}_{name}"] = value
        values[f"{position}_{get_metal_name(material)}_{name}"] = value
    return values, (f"{position}_thickness_mm", f"{position}_{get_metal_name(material)}_thickness_mm")


def compute_tool_features(rivet: Rivet, die: Die) -> Features:
    return _compute_rivet_features(rivet) | _compute_die_features(die, rivet.scale)


@lru_cache(maxsize=256)
def _compute_rivet_features(rivet: Rivet) -> Features:
    """Return a rivet's features. A drawn rivet has its fitted dimensions."""
    shape = rivet.shape
    if rivet.outline is not None:
        from spr_runtime.recipe.fitting import fitted_rivet

        shape = fitted_rivet(rivet)[0].shape
    sizes = {"diameter_mm": rivet.diameter_mm, "length_mm": rivet.length_mm, "hardness_hv": rivet.hardness_hv}
    return {f"rivet_{name}": value for name, value in (sizes | shape._asdict()).items()}


@lru_cache(maxsize=256)
def _compute_die_features(die: Die, scale: float) -> Features:
    """Return a die's features. A drawn die has its fitted dimensions. `scale` is the rivet's."""
    pip_rise_mm = die.pip_rise_mm
    if die.outline is not None:
        from spr_runtime.recipe.fitting import fitted_die

        die = fitted_die(die, scale)[0]
    sizes = {"diameter_mm": die.diameter_mm, "depth_mm": die.depth_mm, "pip_mm": die.pip_mm} | die.shape._asdict()
    sizes["floor_mm"] = die.floor_mm
    sizes["pip_rise_mm"] = pip_rise_mm
    if not die.pip_mm:
        del sizes["pip_base_mm"], sizes["pip_top_mm"]
    return {f"die_{name}": value for name, value in sizes.items()}


def _list_feature_names() -> frozenset[str]:
    sheets = [Sheet(Material(modulus_gpa, 0.3, 300), 1.0) for modulus_gpa in (70, 210)]
    return frozenset(name for sheet in sheets for name in compute_features(Joint(sheets=[sheet] * 4)))


FEATURE_NAMES = _list_feature_names()
SCALE_EXPONENTS = {name: 0 if name == SHANK else get_unit(name).power for name in FEATURE_NAMES}
"""A joint whose shank is k times as thick is similar if each feature is multiplied by k to this power."""


def scale_to_reference_shank(values: Features, scale: float) -> Features:
    """Return the features of the similar joint with the reference shank, apart from the shank itself."""
    return values if scale == 1 else {name: value / scale ** SCALE_EXPONENTS[name] for name, value in values.items()}


def encode_inputs(joints: Sequence[Joint], noise: ArrayLike, inputs: Sequence[str], picture: Picture | None) -> Feeds:
    """Return the input tensors by their names in the ONNX file. `noise` has a row for each joint."""
    return build_feeds(joints, [build_condition(joint, inputs) for joint in joints], noise, picture)


def build_feeds(joints: Sequence[Joint], conditions: ArrayLike, noise: ArrayLike, picture: Picture | None) -> Feeds:
    """As `encode`, from the rows of the input `condition`."""
    feeds = {"condition": np.array(conditions, np.float32), "noise": np.array(noise, np.float32)}
    if picture:
        pictures = [paint_joint(joint, picture) for joint in joints]
        feeds["picture"] = pictures[0][None] if len(pictures) == 1 else np.array(pictures)  # one needs no copy
    return feeds
