"""The stored reference of a line: its recipes and their taught joints.

It contains no model output, so it is valid with any model and calibration.
"""

import math
from collections import Counter
from collections.abc import Collection
from typing import Any

import numpy as np
from pydantic import Field, field_validator

from spr_runtime.model.card import StoredJoint
from spr_runtime.monitoring.features import Sample
from spr_runtime.monitoring.force_curve import MIN_CURVE_VALUES, Curve, shorten_dwell
from spr_runtime.monitoring.set_joint import GAUGES
from spr_runtime.recipe.joint import Joint
from spr_runtime.storage import StrictModel, VersionedDocument
from spr_runtime.text_values import normalize_text

MIN_INLIER_COUNT = 8
MAX_STORED_CURVE_VALUES = 512
MAX_LISTED_EXCLUSIONS = 20


class TaughtJoint(StrictModel):
    id: str
    stack_mm: float | None
    rivet_length_mm: float | None
    head_height_mm: float | None
    force_curve: str = Field(description="In kN, separated by spaces")
    stroke_step_mm: float = Field(gt=0)

    @staticmethod
    def from_sample(joint_id: str, sample: Sample) -> "TaughtJoint":
        curve = shorten_dwell(sample.curve).downsample(MAX_STORED_CURVE_VALUES)
        forces = " ".join([f"{force:z.3f}" for force in curve.forces_kn.tolist()])
        gauges = {
            name: None if math.isnan(value) else value
            for name, value in zip(GAUGES, sample.gauges.tolist(), strict=True)
        }
        return TaughtJoint(id=joint_id, force_curve=forces, stroke_step_mm=curve.step_mm, **gauges)

    def to_sample(self) -> Sample:
        curve = Curve(np.array(self.force_curve.split(), np.float64), self.stroke_step_mm)
        return Sample(curve, np.array([getattr(self, name) for name in GAUGES], np.float64))

    @field_validator("force_curve")
    @classmethod
    def _validate_force_curve(cls, text: str) -> str:
        forces_kn = np.array(text.split(), np.float64)
        if len(forces_kn) < MIN_CURVE_VALUES or not np.isfinite(forces_kn).all():
            raise ValueError(f"expected at least {MIN_CURVE_VALUES} forces, all finite")
        return text


class ExcludedJoint(StrictModel):
    id: str
    reason: str


class TaughtRecipe(StrictModel):
    joint: StoredJoint | None = Field(description="None for a recipe that is judged by its curves alone")
    taught: list[TaughtJoint] = Field(min_length=MIN_INLIER_COUNT)
    left_out: list[ExcludedJoint] = Field(description="The outliers, and the joints with invalid readings")
    notes: list[str]
    assumed_step_mm: float | None = Field(None, gt=0, description="Of each curve, if the controller gives no travel")
    limits: dict[str, float] = Field(default_factory=dict, description="From the recipe's row in the table of joints")

    def build_joint(self) -> Joint | None:
        return None if self.joint is None else Joint.from_dict(self.joint)


class Reference(VersionedDocument):
    FORMAT = "spr-reference"
    FORMAT_VERSION = 2

    source: str = Field(description="The name of the table of good joints")
    recipes: dict[str, TaughtRecipe] = Field(min_length=1)
    errors: list[str] = Field(description="The rows and the recipes that could not be taught")

    @classmethod
    def migrate_content(cls, content: dict[str, Any], version: int) -> dict[str, Any]:
        return content  # format 2 only adds optional values

    def list_common_gauges(self) -> list[str]:
        """Return the gauges that every recipe was taught with."""
        joints = [recipe.taught[0] for recipe in self.recipes.values()]
        return [name for name in GAUGES if all(getattr(joint, name) is not None for joint in joints)]

    def summary(self) -> str:
        """Return a text that lists each recipe's taught count, excluded joints and notes."""
        lines = []
        for name, recipe in self.recipes.items():
            lines.append(
                f"{name}: taught from {len(recipe.taught):,} joints ({recipe.build_joint() or 'curves alone'})"
            )
            lines += [f"  left out {joint.id}: {joint.reason}" for joint in recipe.left_out[:MAX_LISTED_EXCLUSIONS]]
            if len(recipe.left_out) > MAX_LISTED_EXCLUSIONS:
                lines.append(f"  left out {len(recipe.left_out) - MAX_LISTED_EXCLUSIONS:,} more")
            lines += [f"  note: {note}" for note in recipe.notes]
        return "\n".join(lines)


class RecipeIdResolver:
    """Matches a controller's recipe ids, ignoring letter case and special spaces unless that is ambiguous."""

    def __init__(self, recipe_ids: Collection[str]) -> None:
        self._exact_ids = frozenset(recipe_ids)
        key_counts = Counter(map(_normalize_id, recipe_ids))
        self._ids_by_key = {key: name for name in recipe_ids if key_counts[key := _normalize_id(name)] == 1}

    def resolve_id(self, recipe_id: str) -> str:
        """Return the known id that matches `recipe_id`, or `recipe_id` itself if there is none."""
        return recipe_id if recipe_id in self._exact_ids else self._ids_by_key.get(_normalize_id(recipe_id), recipe_id)


def _normalize_id(recipe_id: str) -> str:
    return normalize_text(recipe_id).casefold()
