"""The maximum a posteriori estimate of the process conditions, tool dimensions and offsets, by Gauss-Newton steps."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from spr_runtime.array_types import Bools, Floats
from spr_runtime.calibration.corrections import FittedConditions
from spr_runtime.calibration.dataset import CalibrationDataset
from spr_runtime.calibration.intervals import NORMAL_90
from spr_runtime.calibration.offsets import OFFSET_QUANTITIES
from spr_runtime.calibration.tools import PlantTools, get_tool_family, list_free_dimensions
from spr_runtime.model.card import Card
from spr_runtime.model.noises import INPUT_NOISES
from spr_runtime.model.pipeline import Model
from spr_runtime.quantities import BUTTON_MEASURES
from spr_runtime.recipe.joint import Joint

# Standard deviations of the priors.
CONDITION_PRIOR = 0.45  # as a fraction of the condition's bound
DIMENSION_PRIOR = 0.3  # as a fraction of the model's range
NARROW_DIMENSION_PRIORS = {"rivet_head_diameter_mm": 0.04}
"""The head is visible and sets the scale of images, so it must not absorb the effects of hidden parameters."""
OFFSET_PRIOR = 2.0  # in half widths of the model's interval
BUTTON_PRIOR_MM = 1.0
"""Of a button's offsets. Labs use different end points for the button, which must not change the fitted tools."""

HUBER_THRESHOLD = 1.5  # in standard deviations; a larger residual counts linearly
DIFFERENCE_STEP = 0.6  # in prior deviations: long enough to average over the network's kinks
CONVERGENCE_TOLERANCE = 0.2  # in prior deviations, within which the model is nearly linear
MAX_ITERATIONS = 5
REWEIGHTING_COUNT = 15


class Parameter(NamedTuple):
    name: str
    tool_family: str | None
    """None for a process condition."""
    prior: float
    """The standard deviation that is expected among plants."""
    low: float
    high: float


class ParameterSpace:
    """The parameters that the fit may change: the process conditions and tool dimensions in the model's card.

    A vector of `values` has shape (parameters,), and counts prior deviations from the nominal values.
    """

    def __init__(self, card: Card, joints: Iterable[Joint]) -> None:
        self.parameters = [*_list_conditions(card), *_list_dimensions(card, joints)]
        self.low = np.array([parameter.low / parameter.prior for parameter in self.parameters])
        self.high = np.array([parameter.high / parameter.prior for parameter in self.parameters])

    def __len__(self) -> int:
        return len(self.parameters)

    def decode_site(self, values: Floats) -> dict[str, float]:
        pairs = zip(self.parameters, values.tolist(), strict=True)
        return {parameter.name: parameter.prior * value for parameter, value in pairs if parameter.tool_family is None}

    def decode_tool_shifts(self, values: Floats) -> dict[str, dict[str, float]]:
        shifts: dict[str, dict[str, float]] = {}
        for parameter, value in zip(self.parameters, values.tolist(), strict=True):
            if parameter.tool_family is not None:
                shifts.setdefault(parameter.tool_family, {})[parameter.name] = parameter.prior * value
        return shifts

    def build_conditions(self, values: Floats, model: Model) -> FittedConditions:
        tools = PlantTools(self.decode_tool_shifts(values), model.card.ranges)
        return FittedConditions(None, self.decode_site(values), tools)

    def build_model(self, values: Floats, model: Model) -> Model:
        return model.with_correction(self.build_conditions(values, model))


def _list_conditions(card: Card) -> list[Parameter]:
    bounds = {name: INPUT_NOISES[name].max_fitted_deviations for name in card.noise}
    return [Parameter(name, None, CONDITION_PRIOR * bound, -bound, bound) for name, bound in bounds.items() if bound]


def _list_dimensions(card: Card, joints: Iterable[Joint]) -> list[Parameter]:
    typical_values: dict[tuple[str, str], list[float]] = {}
    tools = dict.fromkeys((tool, joint.rivet.scale) for joint in joints for tool in (joint.rivet, joint.die))
    for tool, scale in tools:
        for dimension, name in list_free_dimensions(tool, card.inputs):
            normalized = getattr(tool.shape, dimension) / (scale if name.endswith("_mm") else 1.0)
            typical_values.setdefault((name, get_tool_family(tool)), []).append(normalized)
    parameters = []
    for (name, family), values in sorted(typical_values.items()):
        low, high = card.ranges[name]
        if low < high:
            prior = NARROW_DIMENSION_PRIORS.get(name, DIMENSION_PRIOR) * (high - low)
            parameters.append(Parameter(name, family, prior, min(0, low - max(values)), max(0, high - min(values))))
    return parameters


class Solution(NamedTuple):
    values: Floats
    """Shape (parameters,)."""
    offsets: Floats
    """Shape (names,)."""


@dataclass(frozen=True)
class Linearization:
    """The model's predictions for the dataset, as linear functions of the parameters around `origin`."""

    dataset: CalibrationDataset
    space: ParameterSpace
    origin: Floats
    predicted: Floats
    """At `origin`. This and `half_widths` have shape (joints, names)."""
    half_widths: Floats
    jacobian: Floats
    """Shape (joints, names, parameters)."""

    def compute_residuals(self, solution: Solution) -> Floats:
        """Return the measured minus the fitted values, shape (joints, names)."""
        fitted = self.predicted + self.jacobian @ (solution.values - self.origin)
        offsets = solution.offsets * self.dataset.compute_offset_scales(self.predicted)
        return np.asarray(self.dataset.measured - fitted - offsets)

    def move_origin(self, values: Floats, model: Model) -> Self:
        """Return the linearization with the same Jacobian through the model's predictions at `values`."""
        predicted, half_widths = self.dataset.predict_joints(self.space.build_model(values, model))
        return replace(self, origin=values, predicted=predicted, half_widths=half_widths)

    def solve(self, used: Bools, only_offsets: bool = False) -> Solution:
        """Fit the values where `used`, shape (joints, names), is true, by iteratively reweighted least squares."""
        dataset = self.dataset
        name_count = len(dataset.names)
        rows, columns = np.nonzero(used & np.isfinite(dataset.measured - self.predicted))
        scales = dataset.compute_offset_scales(self.predicted)
        offset_priors = self._compute_offset_priors(scales)
        offset_jacobian = np.eye(name_count)[columns] * scales[rows, columns, None]
        design = np.hstack([self.jacobian[rows, columns], offset_jacobian * offset_priors])
        targets = (dataset.measured - self.predicted + self.jacobian @ self.origin)[rows, columns]
        sigmas = self.half_widths[rows, columns] / NORMAL_90
        # Joints of one stack and tooling share the model's error, so together they have the weight of one.
        group_labels = dataset.groups.toolings[rows] * name_count + columns
        group_sizes = np.bincount(group_labels)[group_labels]

        unbounded = np.full(name_count, np.inf)
        low = np.concatenate([self.origin if only_offsets else self.space.low, -unbounded])
        high = np.concatenate([self.origin if only_offsets else self.space.high, unbounded])
        estimate = np.concatenate([self.origin, np.zeros(name_count)])
        for _ in range(REWEIGHTING_COUNT):
            residuals = targets - design @ estimate
            weights = 1 / (group_sizes * sigmas * np.maximum(sigmas, np.abs(residuals) / HUBER_THRESHOLD))
            descent = design.T @ (weights * residuals) - estimate
            is_free = ~((estimate <= low) & (descent < 0) | (estimate >= high) & (descent > 0))
            hessian = (design.T * weights) @ design + np.eye(len(estimate))
            estimate[is_free] += np.linalg.solve(hessian[np.ix_(is_free, is_free)], descent[is_free])
            estimate = estimate.clip(low, high)
        return Solution(estimate[: len(self.space)], estimate[len(self.space) :] * offset_priors)

    def _compute_offset_priors(self, scales: Floats) -> Floats:
        columns = (column[np.isfinite(column)] for column in (self.half_widths / scales).T)
        widths = np.array([np.median(column) if len(column) else 0.0 for column in columns])
        priors = np.where(
            [name in BUTTON_MEASURES for name in self.dataset.names], BUTTON_PRIOR_MM, OFFSET_PRIOR * widths
        )
        return np.where([name in OFFSET_QUANTITIES for name in self.dataset.names], priors, 0.0)


def linearize_at_optimum(
    dataset: CalibrationDataset, space: ParameterSpace, model: Model, used: Bools
) -> Linearization:
    """Take Gauss-Newton steps until they converge, and return the last linearization."""
    values = np.zeros(len(space))
    for _ in range(MAX_ITERATIONS):
        linearization = _linearize_at(values, dataset, space, model)
        values = linearization.solve(used).values
        if np.abs(values - linearization.origin).max(initial=0) < CONVERGENCE_TOLERANCE:
            break
    return linearization


def _linearize_at(origin: Floats, dataset: CalibrationDataset, space: ParameterSpace, model: Model) -> Linearization:
    def predict_at(values: Floats) -> Floats:
        return dataset.predict_recipes(space.build_model(values, model))

    predicted, half_widths = dataset.predict_joints(space.build_model(origin, model))
    at_origin = predict_at(origin)
    jacobian = np.zeros((*at_origin.shape, len(space)))
    for index, direction in enumerate(np.eye(len(space))):
        steps = np.clip([space.low[index], space.high[index]] - origin[index], -DIFFERENCE_STEP, DIFFERENCE_STEP)
        changes = np.array([predict_at(origin + step * direction) - at_origin for step in steps])
        # A central difference, or a one-sided one where the joint fails on the other side.
        spans = np.tensordot(np.abs(steps), np.isfinite(changes), 1)
        np.divide(np.tensordot(np.sign(steps), np.nan_to_num(changes), 1), spans, jacobian[..., index], where=spans > 0)
    return Linearization(dataset, space, origin, predicted, half_widths, jacobian[dataset.groups.recipes])
