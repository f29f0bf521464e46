"""Joints that failed at the plant, and their effect on the verdict on similar recipes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from spr_runtime.array_types import Floats
from spr_runtime.calibration.recipe_distance import RecipeIndex, index_recipes
from spr_runtime.calibration.records import MeasuredJoint
from spr_runtime.model.correction import PlantFailure
from spr_runtime.model.postprocessing import TAIL_RISK
from spr_runtime.quantities import BREAKTHROUGH, DEFECTS, NO_INTERLOCK, STRENGTHS
from spr_runtime.recipe.joint import Joint
from spr_runtime.section.geometry import MIN_INTERLOCK_MM, MIN_THICKNESS_MM

DISTANCE_EPSILON_STEPS = 1e-4  # above the rounding error of a distance of 0
SAME_RECIPE_STEPS = 0.35  # the distance that manufacturing tolerances cause
SIMILAR_RECIPE_STEPS = 1.0
CONCLUSIVE_FAILURE_RATE = 0.1
MIN_OVERRIDING_JOINTS = 3
"""This many sound joints, at less than half the distance, override the failure of another recipe."""
MAX_LISTED_JOINTS = 20
NO_STRENGTH = "a strength of 0"

_DEFECT_THRESHOLDS = {
    "interlock_mm": (MIN_INTERLOCK_MM, NO_INTERLOCK),
    "bottom_thickness_mm": (MIN_THICKNESS_MM, BREAKTHROUGH),
    "min_thickness_mm": (MIN_THICKNESS_MM, BREAKTHROUGH),
}


def list_failures(row: MeasuredJoint) -> list[str]:
    """Return the failures that the lab reported, and those that a strength or a length of 0 on either side implies."""
    failures = list(row.failures)
    for name, (threshold_mm, defect) in _DEFECT_THRESHOLDS.items():
        if name in row.measured and min([row.measured[name], *row.sides.get(name, ())]) <= threshold_mm:
            failures.append(defect)
    failures += [NO_STRENGTH for name in STRENGTHS if row.measured.get(name) == 0]
    return list(dict.fromkeys(failures))


def format_line_numbers(lines: Sequence[int]) -> str:
    return f"line{'s' * (len(lines) > 1)} {_join_truncated(sorted(lines))}"


def _join_truncated(items: Sequence[object]) -> str:
    text = ", ".join(map(str, items[:MAX_LISTED_JOINTS]))
    omitted_count = len(items) - MAX_LISTED_JOINTS
    return f"{text} and {omitted_count:,} more" if omitted_count > 0 else text


class FailedRecipe(NamedTuple):
    recipe_index: int
    failure_rate: float
    risks: tuple[tuple[str, float], ...]
    """For each defect, the fraction of the repeats that had it."""
    description: str

    @property
    def is_suspected(self) -> bool:
        """Whether the only evidence is a value that may be a typing error."""
        return self.failure_rate == 0

    @property
    def is_conclusive(self) -> bool:
        return self.failure_rate >= CONCLUSIVE_FAILURE_RATE


def find_failed_recipes(recipes: Sequence[Sequence[MeasuredJoint]]) -> list[FailedRecipe]:
    """Return the recipes with at least one failed joint. `recipes` has the repeats of each."""
    failed_recipes = []
    for index, repeats in enumerate(recipes):
        failed = [row for row in repeats if list_failures(row)]
        if not failed:
            continue
        counts = Counter(failure for row in failed for failure in list_failures(row))
        risks = tuple((defect, counts[defect] / len(repeats)) for defect in DEFECTS if defect in counts)
        description = (
            f"{len(failed)} of {len(repeats)} cut joints of {Joint.from_dict(repeats[0].joint)} "
            f"({', '.join(counts)}; {_format_sources(failed)})"
        )
        failed_recipes.append(FailedRecipe(index, len(failed) / len(repeats), risks, description))
    return failed_recipes


def _format_sources(rows: Sequence[MeasuredJoint]) -> str:
    if all(row.line for row in rows):
        return format_line_numbers([row.line for row in rows])
    return _join_truncated(sorted(row.id for row in rows))


class FailureIndex:
    """Finds the most severe failure that applies to a joint. `recipes` has the repeats of each, most typical first.

    `suspected` has, by recipe index, the description of a low value that no repeat confirms or contradicts.
    """

    def __init__(self, recipes: Sequence[Sequence[MeasuredJoint]], suspected: Mapping[int, str]) -> None:
        failed = {index: FailedRecipe(index, 0, (), text) for index, text in suspected.items()}
        failed |= {one.recipe_index: one for one in find_failed_recipes(recipes) if one.failure_rate > TAIL_RISK}
        confirmed = [one for one in failed.values() if not one.is_suspected]
        conclusive = [one for one in confirmed if one.is_conclusive]
        self._severity_levels = [
            (list(failed.values()), SIMILAR_RECIPE_STEPS),
            (confirmed, SAME_RECIPE_STEPS),
            (conclusive, SAME_RECIPE_STEPS),
        ]
        self._sound_counts = np.array([0 if index in failed else len(each) for index, each in enumerate(recipes)])
        self._recipe_index: RecipeIndex | None = index_recipes(recipes) if failed else None

    def find_failures(self, positions: Floats) -> dict[int, PlantFailure]:
        """Return the failure that affects each row of `positions`, shape (joints, STEPS), by row index."""
        if self._recipe_index is None:
            return {}
        distances = self._recipe_index.compute_distances(positions)
        failures: dict[int, PlantFailure] = {}
        for failed, max_steps in self._severity_levels:  # a higher level replaces a lower one, even if that is nearer
            if failed:
                failures |= self._find_nearest_failures(distances, failed, max_steps)
        return failures

    def _find_nearest_failures(
        self, distances: Floats, failed: Sequence[FailedRecipe], max_steps: float
    ) -> dict[int, PlantFailure]:
        failed_distances = distances[:, [recipe.recipe_index for recipe in failed]]
        nearest, steps = failed_distances.argmin(axis=1), failed_distances.min(axis=1)
        sound_counts = (distances < steps[:, None] / 2 - DISTANCE_EPSILON_STEPS) @ self._sound_counts
        rows = np.flatnonzero((steps <= max_steps) & (sound_counts < MIN_OVERRIDING_JOINTS))
        return {row: _build_plant_failure(failed[nearest[row]], steps[row]) for row in rows.tolist()}


def _build_plant_failure(recipe: FailedRecipe, distance_steps: float) -> PlantFailure:
    if recipe.is_suspected:
        return PlantFailure(f"a recipe like this one may have failed at the plant: {recipe.description}", False, ())
    if distance_steps > SAME_RECIPE_STEPS:
        return PlantFailure(f"a recipe like this one failed at the plant: {recipe.description}", False, ())
    reason = f"this recipe failed at the plant: {recipe.description}"
    return PlantFailure(reason, recipe.is_conclusive, recipe.risks)
