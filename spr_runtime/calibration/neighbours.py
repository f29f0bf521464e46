"""Local offsets, by kernel regression on the residuals of the measured recipes near a joint."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from spr_runtime.array_types import Floats
from spr_runtime.calibration.failures import SAME_RECIPE_STEPS, SIMILAR_RECIPE_STEPS
from spr_runtime.calibration.offsets import Offsets
from spr_runtime.calibration.recipe_distance import RecipeIndex
from spr_runtime.quantities import QUANTITIES

FULL_OFFSET_STEPS = 1.2
"""Up to this distance from a measured recipe, the offsets apply in full."""
ZERO_OFFSET_STEPS = 3.2
"""From this distance on, the offsets are 0 and an interval is at least the uncalibrated one."""
WIDENING_STEPS = 1.7
ZERO_RESIDUAL_WEIGHT = 0.3  # the weight of the prior, which is a residual of 0
POOR_RECIPE_FACTOR = 1.25  # so that the interval also contains the repeats beyond a poor recipe's mean


def compute_confidence(distances: Floats) -> Floats:
    """Return the factor on the offsets at `distances` in steps: 1 near a measured recipe, and 0 far from it."""
    fraction = np.minimum(np.maximum(distances - FULL_OFFSET_STEPS, 0) / (ZERO_OFFSET_STEPS - FULL_OFFSET_STEPS), 1)
    return np.asarray(1 - fraction * fraction * (3 - 2 * fraction))


def compute_novelty(distances: Floats) -> Floats:
    """Return the weight of the wider interval at `distances` in steps: 0 at a measured recipe, and 1 far from it.

    It rises before the confidence falls, because errors grow from the first step.
    """
    return np.asarray(1 - np.exp(-((distances / WIDENING_STEPS) ** 2)))


class LocalEstimate(NamedTuple):
    """The estimate for one quantity. Each field is a number for one joint, and an array for many."""

    confidence: Any
    novelty: Any
    offset: Any
    unapplied_offset: Any
    """The part of the common offset that does not apply at this distance."""
    min_half_width: Any
    """It reaches the mean of each similar measured recipe that is worse than the estimate. The regression averages
    such a recipe with its neighbours, so it could otherwise be OK at a limit that its measurements violate."""


class NeighbourRegression:
    """`weights` and `residuals` have shape (recipes, names). The weight of a missing value is 0.

    `offsets` has the common offset of each quantity whose estimate is applied.
    """

    def __init__(
        self, names: Sequence[str], recipe_index: RecipeIndex, weights: Floats, residuals: Floats, offsets: Offsets
    ) -> None:
        self.names = names
        self.recipe_index = recipe_index
        self.weights = weights
        self.residuals = residuals
        self.offsets = offsets
        self._common_offsets = np.array([offsets.get(name, 0.0) for name in names])
        self._weighted_residuals = weights * residuals
        self._has_value = weights.T > 0
        self._is_applied = np.array([name in offsets for name in names])
        self._has_minimum = (weights > 0) & np.array([QUANTITIES[name].min_limit_name for name in names], bool)
        self._has_maximum = (weights > 0) & np.array([QUANTITIES[name].max_limit_name for name in names], bool)

    def compute_nearest_distances(self, positions: Floats) -> Floats:
        """Return the distance in steps to the nearest recipe that has each quantity, shape (..., names)."""
        return self._reduce_distances(self.recipe_index.compute_distances(positions))

    def estimate_at(self, positions: Floats) -> dict[str, LocalEstimate]:
        """Return the estimate of each quantity at `positions`, shape (STEPS,) or (joints, STEPS)."""
        distances = self.recipe_index.compute_distances(positions)
        nearest = self._reduce_distances(distances)
        kernel, total_weights = self._evaluate_kernel(distances)
        residuals = kernel @ self._weighted_residuals / total_weights
        confidence = compute_confidence(nearest)
        common = self._common_offsets
        fields = [confidence, compute_novelty(nearest), confidence * (common + residuals), (1 - confidence) * common]
        fields.append(self._compute_min_half_widths(distances, residuals * self._is_applied))
        by_name = np.moveaxis(np.array(fields), -1, 0) if positions.ndim > 1 else np.transpose(fields).tolist()
        return {name: LocalEstimate(*values) for name, values in zip(self.names, by_name, strict=True)}

    def extract_offsets(self, estimates: Mapping[str, LocalEstimate]) -> dict[str, Any]:
        return {name: estimates[name].offset for name in self.offsets}

    def compute_local_support(self, name: str, position: Floats, radius_steps: float) -> tuple[float, float]:
        """Return the fraction of the residual that recipes within `radius_steps` determine, and their joint count."""
        column = self.names.index(name)
        distances = self.recipe_index.compute_distances(position)
        kernel, total_weights = self._evaluate_kernel(distances)
        is_near = distances <= radius_steps
        weights = self.weights[is_near, column]
        joint_counts = weights / (1 - weights)  # a weight is n / (n + 1)
        return float(kernel[is_near] @ weights / total_weights[column]), float(joint_counts.sum())

    def _compute_min_half_widths(self, distances: Floats, applied_residuals: Floats) -> Floats:
        """Return shape (..., names), like `applied_residuals`. `distances` has shape (..., recipes)."""
        distances, applied = np.atleast_2d(distances, applied_residuals)
        rows, recipes = np.nonzero(distances < SIMILAR_RECIPE_STEPS)
        errors = self.residuals[recipes] - applied[rows]
        adverse_errors = np.maximum(-errors * self._has_minimum[recipes], errors * self._has_maximum[recipes])
        factors = np.interp(
            distances[rows, recipes], (SAME_RECIPE_STEPS, SIMILAR_RECIPE_STEPS), (POOR_RECIPE_FACTOR, 0)
        )
        starts = np.flatnonzero(np.diff(rows, prepend=-1))
        half_widths = np.zeros(applied.shape)
        half_widths[rows[starts]] = np.maximum.reduceat(factors[:, None] * adverse_errors, starts)
        return half_widths.reshape(applied_residuals.shape)

    def _reduce_distances(self, distances: Floats) -> Floats:
        """Reduce shape (..., recipes) to the minimum over the recipes that have each quantity, shape (..., names)."""
        by_name = np.broadcast_to(distances[..., None, :], (*distances.shape[:-1], *self._has_value.shape))
        return np.asarray(by_name.min(axis=-1, where=self._has_value, initial=math.inf))

    def _evaluate_kernel(self, distances: Floats) -> tuple[Floats, Floats]:
        """Return the kernel, shape (..., recipes), and its weighted sum plus the prior, shape (..., names)."""
        kernel = np.exp(-(distances**2))
        return kernel, kernel @ self.weights + ZERO_RESIDUAL_WEIGHT
