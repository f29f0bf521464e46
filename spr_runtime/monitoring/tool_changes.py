"""Small changes of the rivet or the die. They can look like a change of friction, but affect the joint otherwise."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from spr_runtime.array_types import Floats
from spr_runtime.errors import InputError
from spr_runtime.monitoring.baseline import BaselineDistribution
from spr_runtime.monitoring.sensitivity import ModelResponse
from spr_runtime.recipe.fitting import replace_with_fitted_tools
from spr_runtime.recipe.joint import Joint

# At the reference shank, in both directions.
DIE_DEPTH_CHANGE_MM = 0.15
TIP_WIDTH_CHANGE_MM = 0.2
BORE_CHANGE_MM = 0.2

PRIOR_ODDS = 0.02  # of each change to unchanged tools
MAX_LOG_LIKELIHOOD_RATIO = 50.0
AMPLITUDE_STD = 0.35  # of a change, relative to those sizes
MIN_LOG_LIKELIHOOD_RATIO = -0.7  # to unchanged tools: a change that is half as likely is still a possible cause


class Biases(NamedTuple):
    """The true minus the estimated measures over the possible causes, each of shape (measures,)."""

    expected: Floats
    lowest: Floats
    highest: Floats


class ToolChangeTest:
    """Finds the tool changes that explain a joint's readings about as well as the process variables alone."""

    def __init__(
        self, baseline: BaselineDistribution, covariance: Floats, measure_indices: list[int], weights: Floats
    ) -> None:
        """`weights`, shape (measures, FEATURE_COUNT), map a residual to the estimated changes of the measures."""
        responses = list(_compute_responses(baseline))
        changes = np.array([response.features for response in responses])
        self._filters = np.linalg.solve(covariance, changes.T).T
        self._squared_norms = (self._filters * changes).sum(axis=1)
        self._biases = np.array([response.measures[measure_indices] for response in responses]) - changes @ weights.T

    def estimate_biases(self, residual: Floats) -> Biases:
        projections = self._filters @ residual
        prior_precision = AMPLITUDE_STD**-2
        precisions = prior_precision + self._squared_norms
        amplitudes = (prior_precision + projections) / precisions
        log_ratios = (precisions * amplitudes**2 - prior_precision - np.log(precisions / prior_precision)) / 2
        biases = amplitudes[:, None] * self._biases
        is_possible = log_ratios > MIN_LOG_LIKELIHOOD_RATIO
        odds = PRIOR_ODDS * np.exp(np.minimum(log_ratios, MAX_LOG_LIKELIHOOD_RATIO)) * is_possible
        # The model can overstate a change's effect on the curve, so the range covers at least its full size.
        possible = (np.maximum(amplitudes, 1)[:, None] * self._biases)[is_possible]
        return Biases(
            odds @ biases / (1 + odds.sum()), possible.min(axis=0, initial=0), possible.max(axis=0, initial=0)
        )


def _compute_responses(baseline: BaselineDistribution) -> Iterator[ModelResponse]:
    assert baseline.probe
    joint = replace_with_fitted_tools(baseline.probe.joint)
    nominal = baseline.probe.compute_response(joint)
    for variant in _vary_tools(joint):
        features, measures = baseline.probe.compute_response(variant)
        change = ModelResponse(features - nominal.features, measures - nominal.measures)
        yield baseline.transfer_change(change, nominal.features)


def _vary_tools(joint: Joint) -> Iterator[Joint]:
    rivet, die = joint.rivet, joint.die
    for scale in (rivet.scale, -rivet.scale):
        tip_width_mm = max(rivet.shape.tip_width_mm + TIP_WIDTH_CHANGE_MM * scale, rivet.shape.tip_width_mm / 2)
        with suppress(InputError):
            yield replace(joint, die=replace(die, depth_mm=die.depth_mm + DIE_DEPTH_CHANGE_MM * scale))
        with suppress(InputError):
            yield replace(joint, rivet=replace(rivet, tip_width_mm=tip_width_mm))
        with suppress(InputError):
            yield replace(joint, rivet=replace(rivet, bore_mm=rivet.shape.bore_mm + BORE_CHANGE_MM * scale))
