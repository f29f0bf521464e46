"""The distance between recipes, in steps. One step is a change that an engineer would call a different joint."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from spr_runtime.array_types import Bools, Floats
from spr_runtime.calibration.records import MeasuredJoint
from spr_runtime.model.correction import FORCE_KEY, RecipeColumns
from spr_runtime.model.features import BEYOND_STACK, HEAD, SCALE_EXPONENTS, SHANK, compute_features
from spr_runtime.quantities import get_unit
from spr_runtime.recipe.joint import SHEET_POSITIONS, Joint
from spr_runtime.recipe.rivet import REFERENCE_SHANK_MM


class StepSize(NamedTuple):
    size: float
    """At the reference shank diameter."""
    is_logarithmic: bool = False


def _build_sheet_steps(layer: str) -> dict[str, StepSize]:
    is_bottom = layer == SHEET_POSITIONS[-1]
    return {
        f"{layer}_thickness_mm": StepSize(0.3, is_logarithmic=True),
        f"{layer}_uts_mpa": StepSize(0.35 if is_bottom else 0.45, is_logarithmic=True),
        f"{layer}_yield_ratio": StepSize(0.6 if is_bottom else 1.0),
        f"{layer}_modulus_gpa": StepSize(0.5, is_logarithmic=True),
        f"{layer}_fracture_strain": StepSize(2.0, is_logarithmic=True),
    }


STEP_SIZES = {
    SHANK: StepSize(0.15, is_logarithmic=True),
    "sheet_count": StepSize(0.3),
    **{name: step for layer in SHEET_POSITIONS for name, step in _build_sheet_steps(layer).items()},
    "rivet_hardness_hv": StepSize(0.22, is_logarithmic=True),
    BEYOND_STACK: StepSize(0.8),
    "rivet_bore_mm": StepSize(0.4),
    "rivet_tip_width_mm": StepSize(0.2),
    "die_diameter_mm": StepSize(1.4),
    "die_depth_mm": StepSize(0.5),
    "die_pip_mm": StepSize(1.0),
    "die_wall_deg": StepSize(20.0),
    HEAD: StepSize(0.4),
    FORCE_KEY: StepSize(0.25, is_logarithmic=True),
    "clamp_kn": StepSize(1.0, is_logarithmic=True),
    "adhesive": StepSize(0.7),
}
_SIZES = np.array([step.size for step in STEP_SIZES.values()])
_IS_LOGARITHMIC = np.array([step.is_logarithmic for step in STEP_SIZES.values()])
_SCALE_POWERS = np.array(
    [get_unit(FORCE_KEY).power if name == FORCE_KEY else SCALE_EXPONENTS[name] for name in STEP_SIZES]
)


def compute_position(joint: Joint) -> Floats:
    """Return the recipe's coordinates in steps, shape (STEPS,). An absent input, such as a middle sheet, is NaN."""
    values = compute_features(joint) | {FORCE_KEY: joint.force_kn or math.nan}
    return _convert_to_steps(np.array([values.get(name, math.nan) for name in STEP_SIZES]))


def compute_positions(joints: Iterable[Joint]) -> Floats:
    """Return coordinates in steps, shape (joints, STEPS)."""
    return np.array([compute_position(joint) for joint in joints])


def compute_batch_positions(recipes: RecipeColumns) -> Floats:
    """Return coordinates in steps, shape (joints, STEPS), from an array for each input."""
    return _convert_to_steps(np.column_stack([recipes[name] for name in STEP_SIZES]))


def _convert_to_steps(values: Floats) -> Floats:
    scales = values[..., :1] / REFERENCE_SHANK_MM
    normalized = values / scales**_SCALE_POWERS
    np.log(normalized, out=normalized, where=_IS_LOGARITHMIC)
    return np.asarray(normalized / _SIZES)


class RecipeIndex:
    """Computes distances to a fixed set of `positions`, shape (recipes, STEPS)."""

    def __init__(self, positions: Floats) -> None:
        is_present, steps = _mask_missing(positions)
        # (a - b)^2 = a^2 - 2 a b + b^2, so one matrix product sums over the coordinates that both positions have.
        self._terms = np.hstack([is_present, -2 * steps, steps**2]).T

    def compute_distances(self, positions: Floats) -> Floats:
        """Return distances in steps, shape (..., recipes), from `positions` of shape (..., STEPS).

        A coordinate that is NaN in either position is ignored.
        """
        is_present, steps = _mask_missing(positions)
        squares = np.concatenate([steps**2, steps, is_present], axis=-1) @ self._terms
        return np.asarray(np.sqrt(np.maximum(squares, 0)))


def index_recipes(recipes: Sequence[Sequence[MeasuredJoint]]) -> RecipeIndex:
    """Index each recipe by the first of its repeats."""
    return RecipeIndex(compute_positions(Joint.from_dict(repeats[0].joint) for repeats in recipes))


def _mask_missing(positions: Floats) -> tuple[Bools, Floats]:
    is_present = np.isfinite(positions)
    return is_present, np.where(is_present, positions, 0.0)
