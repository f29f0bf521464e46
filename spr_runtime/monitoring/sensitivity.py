"""Sensitivity analysis: how small changes of the process variables move a joint's features and measures."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from spr_runtime.array_types import Floats
from spr_runtime.errors import ModelError
from spr_runtime.model.features import HEAD
from spr_runtime.model.noises import NOISES
from spr_runtime.model.pipeline import Model
from spr_runtime.monitoring.features import (
    END_FORCE_INDEX,
    FEATURE_COUNT,
    FORCE_FEATURES,
    HEAD_INDEX,
    STACK_INDEX,
    FeatureExtractor,
)
from spr_runtime.monitoring.force_curve import Curve
from spr_runtime.monitoring.set_joint import GAUGES
from spr_runtime.predictor import Predictor
from spr_runtime.recipe.joint import Joint

PRIOR_STD_FACTOR = 1.5  # a line scatters more than the repeats that a model's noise describes
STOP_VARIABLE = "head_height_mm"


class ProcessVariable(NamedTuple):
    """A quantity that varies from one good joint to the next."""

    group: str
    """The variables of one group share one variance factor."""
    prior_std: float
    """The standard deviation before any joint is taught: of a logarithm, or in mm."""


_GROUPS = {
    **dict.fromkeys(("rivet_friction", "sheet_friction", "tool_friction"), "friction"),
    **dict.fromkeys(("upper_strength", "bottom_strength", "rivet_hardness"), "strength"),
    **dict.fromkeys(("upper_thickness", "bottom_thickness"), "thickness"),
    STOP_VARIABLE: "stop",
}
PROCESS_VARIABLES = {
    name: ProcessVariable(group, PRIOR_STD_FACTOR * NOISES[name].deviation) for name, group in _GROUPS.items()
}
"""The model's noise inputs. The last is where the gun stops, as a change of the head height."""

UNKNOWN_RECIPE_STOP_STD_MM = 0.07  # the gun may stop at a force, or sample by time
STOP_FORCE_STD = 0.01  # relative, for a force-controlled gun
DIFFERENCE_STEP_STDS = 5.0  # of the central differences: a network's slope is more accurate over a long step
HEAD_STEP_MM = 0.1

# A change of a curve is modelled as the sum of two Gaussian processes: a change of level and a shift along the stroke.
# Length scales and shifts are fractions of the stroke, and amplitudes are relative to that of the level.
LEVEL_LENGTH_SCALE = 0.5
SHIFT_LENGTH_SCALE = 0.1
SHIFT_AMPLITUDE = 0.5
RESIDUAL_AMPLITUDE = 0.1


class ModelResponse(NamedTuple):
    features: Floats
    """Shape (FEATURE_COUNT,). The gauge features are 0."""
    measures: Floats
    """In the order of the card's measures."""


class Jacobians(NamedTuple):
    """The change per `prior_std` of each of PROCESS_VARIABLES."""

    features: Floats
    """Shape (FEATURE_COUNT, variables)."""
    measures: Floats
    """Shape (the card's measures, variables). It has no rows if the recipe is outside the model's range."""


class ModelProbe:
    """Evaluates the model around one joint at a given head height, with the plant's calibrated conditions and tools."""

    def __init__(self, model: Model, joint: Joint, plant_extractor: FeatureExtractor) -> None:
        self._model = model
        self.joint = model.correction.adjust_joint(joint) if model.correction else joint
        self.noise_names = model.card.noise
        self.measure_names = model.card.measures
        self.curve, _ = self._run_network(self.joint, {})
        penetration_mm = joint.rivet.length_mm - (joint.head_height_mm or 0.0)
        self._extractor = replace(
            FeatureExtractor.fit([self.curve], penetration_mm, clamp_kn=0.0),
            window_mm=plant_extractor.window_mm,
            scales_bins=plant_extractor.scales_bins,
            has_dwell=False,
            has_final_sink=False,
        )

    def compute_response(self, joint: Joint | None = None, noise: Mapping[str, float] | None = None) -> ModelResponse:
        """Run the model without a range check: a wrong part may be just outside, and its response is only a hint."""
        curve, measures = self._run_network(joint or self.joint, noise or {})
        features = self._extractor.extract_features(self._extractor.correct_curve(curve), np.zeros(len(GAUGES)))
        return ModelResponse(features, measures)

    def compute_head_slope(self) -> Floats:
        """Return the change of the measures per mm of head height."""
        head_mm = self.joint.head_height_mm or 0.0
        joints = (self.joint.with_head_height(head_mm + sign * HEAD_STEP_MM) for sign in (1, -1))
        upper, lower = map(self.compute_response, joints)
        return (upper.measures - lower.measures) / (2 * HEAD_STEP_MM)

    def _run_network(self, joint: Joint, noise: Mapping[str, float]) -> tuple[Curve, Floats]:
        noise_row = tuple(noise.get(name, 0.0) for name in self.noise_names)
        outputs = self._model.network.run([joint], self._model.add_site_noise([noise_row]))
        strokes_mm, forces_kn = outputs["force_curve"][0].astype(np.float64)
        return Curve(forces_kn, float(strokes_mm[1])), outputs["measures"][0].astype(np.float64)


def require_force_curve_output(predictor: Predictor) -> None:
    if not predictor.card.curve_points:
        text = (
            f"the model {predictor.card.name} gives no force curve, so it cannot judge set joints: "
            "use a model of this release, or train a new one"
        )
        raise ModelError(text, "model_without_force_curve", model=predictor.card.name)


def clip_head_height(head_mm: float, joint: Joint, model: Model) -> float:
    """Return the head height in the model's training range that is nearest to `head_mm`."""
    lowest, highest = model.card.ranges[HEAD]
    return min(max(head_mm, joint.rivet.scale * lowest), joint.rivet.scale * highest)


def compute_jacobians(
    joint: Joint | None, extractor: FeatureExtractor, mean: Floats, head_slope: Floats, probe: ModelProbe | None
) -> Jacobians:
    """Linearize around `mean`, the plant's mean feature vector. `head_slope` is its change per mm of head height."""
    features = np.zeros((FEATURE_COUNT, len(PROCESS_VARIABLES)))
    measures = np.zeros((len(probe.measure_names) if probe else 0, len(PROCESS_VARIABLES)))
    if joint is None:
        features[:, -1] = UNKNOWN_RECIPE_STOP_STD_MM * head_slope
        return Jacobians(features, measures)
    thicknesses_mm = {"bottom_thickness": joint.bottom.thickness_mm}
    thicknesses_mm["upper_thickness"] = joint.stack_mm - joint.bottom.thickness_mm
    for column, (name, variable) in enumerate(PROCESS_VARIABLES.items()):
        if probe and name in probe.noise_names and name != STOP_VARIABLE:
            step = DIFFERENCE_STEP_STDS * PRIOR_STD_FACTOR
            upper, lower = probe.compute_response(noise={name: step}), probe.compute_response(noise={name: -step})
            features[:, column] = (upper.features - lower.features) / (2 * DIFFERENCE_STEP_STDS)
            measures[:, column] = (upper.measures - lower.measures) / (2 * DIFFERENCE_STEP_STDS)
        features[STACK_INDEX, column] = variable.prior_std * thicknesses_mm.get(name, 0.0)

    stop_std_mm = PROCESS_VARIABLES[STOP_VARIABLE].prior_std * joint.rivet.scale
    features[:, -1] = stop_std_mm * head_slope
    if probe:
        model_mean = probe.compute_response().features
        features[FORCE_FEATURES, :-1] = transfer_changes(features[FORCE_FEATURES, :-1], extractor, model_mean, mean)
        measures[:, -1] = stop_std_mm * probe.compute_head_slope()
    jacobians = Jacobians(features, measures)
    return jacobians if joint.force_kn is None else _convert_to_force_control(jacobians, head_slope, stop_std_mm)


def compensate_end_force(change: Floats, head_slope: Floats) -> Floats:
    """Return the feature `change` under force control, where the head moves until the end force is unchanged."""
    return np.asarray(change - np.multiply.outer(head_slope, change[END_FORCE_INDEX]) / head_slope[END_FORCE_INDEX])


def transfer_changes(changes: Floats, extractor: FeatureExtractor, model_mean: Floats, plant_mean: Floats) -> Floats:
    """Transfer `changes`, shape (force features, variables), from the model's curve to the plant's.

    A model smooths the drop where a sheet separates, and may predict it slightly early or late. So each change is split
    into a smooth change of level and a shift along the stroke, and the shift is applied to the plant's curve.
    """
    positions = extractor.positions_mm / extractor.window_mm
    distances = positions[:, None] - positions
    model_slope, plant_slope = (np.gradient(mean[FORCE_FEATURES], positions) for mean in (model_mean, plant_mean))
    level_kernel = np.exp(-0.5 * (distances / LEVEL_LENGTH_SCALE) ** 2) + RESIDUAL_AMPLITUDE**2 * np.eye(len(positions))
    shift_kernel = SHIFT_AMPLITUDE**2 * np.exp(-0.5 * (distances / SHIFT_LENGTH_SCALE) ** 2) * model_slope
    shifts = shift_kernel @ np.linalg.solve(level_kernel + model_slope[:, None] * shift_kernel, changes)
    return np.asarray(changes + (plant_slope - model_slope)[:, None] * shifts)


def _convert_to_force_control(jacobians: Jacobians, head_slope: Floats, stop_std_mm: float) -> Jacobians:
    features = compensate_end_force(jacobians.features, head_slope)
    features[:, -1] = STOP_FORCE_STD * head_slope / abs(head_slope[END_FORCE_INDEX])
    measures = jacobians.measures.copy()
    measures[:, -1] = 0
    return Jacobians(features, measures + np.outer(jacobians.measures[:, -1] / stop_std_mm, features[HEAD_INDEX]))
