"""Estimation of a set joint's measures, intervals and section from its feature residual.

The model, with any calibration, predicts the recipe's mean joint. A Bayesian linear inversion finds the changes of the
process variables that best explain the residual, and the model's Jacobian maps those to changes of the measures.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from spr_runtime.array_types import Floats
from spr_runtime.calibration.corrections import PlantCorrection
from spr_runtime.calibration.failures import SAME_RECIPE_STEPS
from spr_runtime.calibration.intervals import NORMAL_90
from spr_runtime.calibration.offsets import MAIN_LENGTHS, constrain_geometry, warp_to_geometry
from spr_runtime.calibration.recipe_distance import compute_position
from spr_runtime.calibration.strength import compute_interlock_factor
from spr_runtime.errors import OutOfRangeError, SectionError
from spr_runtime.model.correction import MeasuredSide, PlantFailure
from spr_runtime.model.features import HEAD, build_condition
from spr_runtime.model.noises import INPUT_NOISES, MAX_REPEAT_DEVIATIONS
from spr_runtime.model.pipeline import Model
from spr_runtime.model.postprocessing import classify_defects, compute_interval
from spr_runtime.model.result import NoiseRow, Provenance, Result
from spr_runtime.monitoring.baseline import BaselineDistribution, build_force_correlation
from spr_runtime.monitoring.features import HEAD_INDEX
from spr_runtime.monitoring.sensitivity import PRIOR_STD_FACTOR, PROCESS_VARIABLES, STOP_VARIABLE, clip_head_height
from spr_runtime.monitoring.tool_changes import ToolChangeTest
from spr_runtime.outcome import Interval, Outcome
from spr_runtime.predictor import Predictor
from spr_runtime.quantities import BUTTON_MEASURES, MEASURES, STRENGTHS, Geometry
from spr_runtime.recipe.joint import Joint
from spr_runtime.recipe.materials.cracking import CrackEvidence
from spr_runtime.section.geometry import measure_predicted_side
from spr_runtime.section.measurement import Measurement, SideMeasurement
from spr_runtime.section.section import Section

INFERRED_MEASURES = (*MAIN_LENGTHS, "head_gap_mm")
RECIPE_QUANTITIES = (*BUTTON_MEASURES, *STRENGTHS)
"""These come from the prediction for the recipe's mean joint, with its intervals, and not from the force curve."""
PRESERVED_LENGTHS = {"bottom_thickness_mm": 0.0}  # if the two thicknesses conflict, the minimum thickness is adjusted
CHANGE_RELATIVE_ERROR = 0.3  # of an inferred change
MODEL_NOISE_FRACTION = 0.1  # of the variance of the taught force features
MIN_MODEL_ERROR_FRACTION = 0.6  # of a calibrated half width, which is never due to the scatter of repeats alone
HEAD_HEIGHT_RANGE_MM = (-1.0, 2.0)  # that a recipe can be set to
SECTION_TOLERANCE_MM = 0.02

MeasuredSection = tuple[Section, Measurement]


@dataclass(frozen=True, slots=True, kw_only=True)
class InferredOutcome(Outcome):
    """The measures of a set joint. Its head height and peak force are controller readings, and have no interval."""

    joint: Joint | None
    intervals: Mapping[str, Interval] = field(default_factory=dict, repr=False, hash=False)
    defect_risks: Mapping[str, float] = field(default_factory=dict, repr=False, hash=False)
    plant_failure: PlantFailure | None = None
    crack_evidence: tuple[CrackEvidence, ...] = ()
    build_section: Callable[[], MeasuredSection] | None = field(default=None, repr=False, compare=False)
    has_estimates: bool = False
    """False if the outcome consists of the readings alone."""
    provenance: Provenance | None = field(default=None, repr=False, compare=False)

    @property
    def grip_radius_mm(self) -> float | None:
        return self.provenance.grip_radius_mm if self.provenance and self.tension_strength_kn is not None else None

    def get_strength_basis(self, name: str) -> str | None:
        return self.provenance.strength_bases.get(name) if self.provenance and self.value(name) is not None else None

    @property
    def risks(self) -> dict[str, float]:
        return dict(self.defect_risks)

    def interval(self, measure: str) -> Interval | None:
        return self.intervals.get(measure) or Outcome.interval(self, measure)

    def get_range(self, name: str) -> Interval | None:
        return self.interval(name) or Outcome.get_range(self, name)


def build_readings_outcome(head_mm: float | None, peak_kn: float | None, joint: Joint | None = None) -> InferredOutcome:
    return InferredOutcome(Geometry(head_height_mm=head_mm), (), peak_force_kn=peak_kn, joint=joint)


class MeasureVariances(NamedTuple):
    """The variances of one measure among a recipe's joints, in mm²."""

    prior: float
    posterior: float
    """The part of `prior` that a joint's readings do not explain."""


class JointConditions(NamedTuple):
    """The most probable state of the process for one joint."""

    residual: Floats
    variables: Floats
    """The change of each of PROCESS_VARIABLES, in prior standard deviations."""
    noise: NoiseRow
    head_mm: float
    """Gauged or estimated, and clipped to the model's range."""
    network_input: list[float]


class MeasureEstimator:
    """Estimates the measures of one recipe's joints. Raises `OutOfRangeError` outside the model's range."""

    def __init__(self, baseline: BaselineDistribution, predictor: Predictor) -> None:
        assert baseline.probe and baseline.joint
        self._model = predictor.model
        self._joint = baseline.joint
        self._sample_count = baseline.sample_count
        self.mean_prediction = _predict_mean_joint(baseline.joint, float(baseline.mean[HEAD_INDEX]), predictor)
        """The model's prediction for the mean of the taught joints."""
        card = predictor.card
        self._names = [
            name for name in INFERRED_MEASURES if name in card.measures and _is_intact(self.mean_prediction, name)
        ]
        measure_indices = [card.measures.index(name) for name in self._names]
        self._jacobian = baseline.jacobians.measures[measure_indices]
        self._mean_head_mm = float(baseline.mean[HEAD_INDEX])
        self._head_jacobian = baseline.jacobians.features[HEAD_INDEX]
        self._mean_values = np.array([self.mean_prediction.value(name) for name in self._names], np.float64)

        process_variances = baseline.components.process_variances
        cross_covariance = baseline.jacobians.features * process_variances * baseline.is_observed[:, None]
        feature_covariance = baseline.components.covariance + _build_model_noise_covariance(baseline)
        self._gain = np.linalg.solve(feature_covariance, cross_covariance).T
        prior = np.diag(process_variances)
        posterior = prior - self._gain @ cross_covariance
        self.variances = {
            name: MeasureVariances(float(slopes @ prior @ slopes), float(slopes @ posterior @ slopes))
            for name, slopes in zip(self._names, self._jacobian, strict=True)
        }
        self.update_intervals(average_prior_variances([self]))
        weights = self._jacobian @ self._gain
        stds = np.sqrt(np.einsum("mf,fg,mg->m", weights, baseline.covariance, weights))
        self.estimate_stds: dict[str, float] = dict(zip(self._names, stds.tolist(), strict=True))
        """The standard deviation of each estimated measure among good joints."""
        self._tool_change_test = ToolChangeTest(baseline, baseline.regularized_covariance, measure_indices, weights)
        biases = [self._tool_change_test.estimate_biases(residual).expected for residual in baseline.residuals]
        means = self._mean_values + np.mean(biases, axis=0)
        self.estimate_means: dict[str, float] = dict(zip(self._names, means.tolist(), strict=True))
        """The mean of each estimated measure among the taught joints."""

        # The stop position is not passed as noise, because the head height is gauged.
        is_match = [[name == variable != STOP_VARIABLE for variable in PROCESS_VARIABLES] for name in card.noise]
        self._variables_to_noise = PRIOR_STD_FACTOR * np.array(is_match)
        self._noise_bounds = np.array(
            [MAX_REPEAT_DEVIATIONS + INPUT_NOISES[name].max_site_deviations for name in card.noise]
        )
        self._network_input = build_condition(baseline.probe.joint, card.inputs)
        self._head_column = card.inputs.index(HEAD)

    def update_intervals(self, line_variances: Mapping[str, float]) -> None:
        """Recompute the half widths. Calibrated ones depend on `average_prior_variances` of all the line's recipes."""
        squares = [self._compute_squared_half_width(name, line_variances[name]) for name in self._names]
        self._squared_half_widths = np.array(squares)

    def estimate_conditions(self, residual: Floats, head_mm: float | None) -> JointConditions:
        """`head_mm` is None for a gun without that gauge."""
        variables = self._gain @ residual
        noise = tuple(np.clip(self._variables_to_noise @ variables, -self._noise_bounds, self._noise_bounds).tolist())
        if head_mm is None:
            head_mm = self._mean_head_mm + float(self._head_jacobian @ variables)
        network_input = self._network_input.copy()
        network_input[self._head_column] = head_mm = clip_head_height(head_mm, self._joint, self._model)
        return JointConditions(residual, variables, noise, head_mm, network_input)

    def estimate_outcome(self, residual: Floats, head_mm: float | None, peak_kn: float | None) -> InferredOutcome:
        conditions = self.estimate_conditions(residual, head_mm)
        return self.build_outcome(conditions, predict_risks(self._model, [conditions])[0], head_mm, peak_kn)

    def build_outcome(
        self, conditions: JointConditions, risks: dict[str, float], head_mm: float | None, peak_kn: float | None
    ) -> InferredOutcome:
        """`risks` is the result of `predict_risks` for `conditions`."""
        changes = self._jacobian @ conditions.variables
        biases = self._tool_change_test.estimate_biases(conditions.residual)
        values = dict(
            zip(self._names, np.maximum(self._mean_values + changes + biases.expected, 0).tolist(), strict=True)
        )
        half_widths = np.sqrt(self._squared_half_widths + np.square(NORMAL_90 * CHANGE_RELATIVE_ERROR * changes))
        mean = self.mean_prediction
        geometry = constrain_geometry(Geometry(**values, head_height_mm=head_mm), mean.geometry, PRESERVED_LENGTHS)

        if mean.plant_failure:
            risks = risks | {defect: max(risk, risks.get(defect, 0.0)) for defect, risk in mean.plant_failure.risks}
        risk_threshold = self._model.card.defect_above_risk
        geometry, defects = classify_defects(geometry, mean.defects, risks, risk_threshold, self._joint.rivet.scale)
        bias_factor = 1 + NORMAL_90 * CHANGE_RELATIVE_ERROR
        lower_widths = (half_widths + biases.expected - bias_factor * biases.lowest).tolist()
        upper_widths = (half_widths + bias_factor * biases.highest - biases.expected).tolist()
        intervals = {
            name: (compute_interval(name, value, lower_width, risks)[0], value + upper_width)
            for name, lower_width, upper_width in zip(self._names, lower_widths, upper_widths, strict=True)
            if (value := getattr(geometry, name)) is not None
        }
        target = Outcome(geometry, defects, peak_force_kn=peak_kn)
        predicted, predicted_intervals = ({}, {}) if defects else _adapt_recipe_values(mean, geometry, risks)
        button = {name: predicted.pop(name, None) for name in BUTTON_MEASURES}
        return InferredOutcome(
            replace(geometry, **button),
            defects,
            peak_force_kn=peak_kn,
            **predicted,
            failure_mode=None if defects else mean.failure_mode,
            provenance=mean.provenance,
            joint=self._joint,
            intervals=intervals | predicted_intervals,
            defect_risks=risks,
            plant_failure=mean.plant_failure,
            button_damage=mean.button_damage,
            crack_evidence=mean.crack_evidence,
            build_section=partial(self._build_section, target, conditions.noise, conditions.head_mm),
            has_estimates=True,
        )

    def _compute_squared_half_width(self, name: str, line_variance: float) -> float:
        """Add the uncertainty of the recipe's mean to the scatter that the readings do not explain.

        Unless the lab has measured `name`, the first is the prediction's entire interval. `line_variance` is the mean
        prior variance over the line's recipes. All terms are squared 90% half widths.
        """
        correction = self._model.correction
        recipe_term = self.mean_prediction.half_widths[name] ** 2
        scatter_term = NORMAL_90**2 * self.variances[name].prior
        joint_term = NORMAL_90**2 * self.variances[name].posterior + scatter_term / self._sample_count
        if not isinstance(correction, PlantCorrection) or name not in correction.spreads:
            return recipe_term + joint_term

        # The calibrated interval includes the scatter of the lab's repeats, which is one value for all recipes.
        # The part of it that the line's curves do not explain stays in the interval.
        unexplained_term = max(correction.spreads[name].least ** 2 - NORMAL_90**2 * line_variance, 0.0)
        repeat_term = scatter_term + unexplained_term
        model_term = max(recipe_term - repeat_term, MIN_MODEL_ERROR_FRACTION**2 * recipe_term)
        weight, coupon_count = correction.neighbours.compute_local_support(
            name, compute_position(self.mean_prediction.joint), SAME_RECIPE_STEPS
        )
        mean_term = (1 - weight) ** 2 * model_term + weight**2 * repeat_term / max(coupon_count, 1)
        return mean_term + joint_term + unexplained_term

    def _build_section(self, target: Outcome, noise: NoiseRow, head_mm: float) -> MeasuredSection:
        return _fit_section(target, self._model, self._joint.with_head_height(head_mm), noise)


def _adapt_recipe_values(
    mean: Result, geometry: Geometry, risks: Mapping[str, float]
) -> tuple[dict[str, Any], dict[str, Interval]]:
    """Return the values and intervals of RECIPE_QUANTITIES. A strength falls with the joint's inferred interlock."""
    values, intervals = {}, {}
    for name in RECIPE_QUANTITIES:
        if name in mean.half_widths and (value := mean.value(name)) is not None:
            if name in STRENGTHS:
                value *= float(
                    compute_interlock_factor(geometry.interlock_mm or 0.0, mean.geometry.interlock_mm or 0.0)
                )
            values[name] = value
            intervals[name] = compute_interval(name, value, mean.half_widths[name], risks)
    return values, intervals


def predict_risks(model: Model, conditions: Sequence[JointConditions]) -> list[dict[str, float]]:
    """Return each joint's risk of each defect. The joints may be of several recipes, and share one network call."""
    if not conditions:
        return []
    network_inputs = np.array([entry.network_input for entry in conditions], np.float32)
    outputs = model.network.run_measures(network_inputs, model.add_site_noise([entry.noise for entry in conditions]))
    return [dict(zip(model.card.defects, row, strict=True)) for row in outputs["risk"].tolist()]


def average_prior_variances(estimators: Iterable[MeasureEstimator]) -> dict[str, float]:
    """Return each measure's mean prior variance over the `estimators` that have that measure."""
    variances_by_name = defaultdict(list)
    for estimator in estimators:
        for name, variances in estimator.variances.items():
            variances_by_name[name].append(variances.prior)
    return {name: fmean(variances) for name, variances in variances_by_name.items()}


def _predict_mean_joint(joint: Joint, head_mm: float, predictor: Predictor) -> Result:
    """Predict `joint` at `head_mm`, the line's mean head height. Raise `OutOfRangeError` outside the model's range."""
    lowest_mm, highest_mm = HEAD_HEIGHT_RANGE_MM
    at_head_height = predictor.predict(joint.with_head_height(min(max(head_mm, lowest_mm), highest_mm)))
    if predictor.model.correction is None:
        return at_head_height

    # A calibration may already include this gun's head height offset, which must not be applied twice.
    offset_mm = (at_head_height.value("head_height_mm") or head_mm) - head_mm
    with suppress(OutOfRangeError):
        at_head_height = predictor.predict(joint.with_head_height(head_mm - offset_mm))
    try:
        nominal = predictor.predict(joint)
    except OutOfRangeError:
        return at_head_height
    mean = nominal if joint.force_kn is not None and _is_head_in_interval(nominal, head_mm) else at_head_height
    return replace(mean, plant_failure=nominal.plant_failure or at_head_height.plant_failure)


def _is_head_in_interval(result: Result, head_mm: float) -> bool:
    interval = result.interval("head_height_mm")
    return interval is not None and interval[0] <= head_mm <= interval[1]


def _is_intact(result: Result, measure: str) -> bool:
    """Return whether `result` has a value for `measure`, and no defect that destroys it."""
    return result.value(measure) is not None and MEASURES[measure].destroyed_by.keys().isdisjoint(result.defects)


def _build_model_noise_covariance(baseline: BaselineDistribution) -> Floats:
    """Return a noise covariance for the errors in the model's Jacobian that the taught joints cannot reveal.

    A process variable with a wrong Jacobian column can look like a mix of the other variables, and leave no residual.
    So a fraction of the forces' scatter always counts as noise, and no variable is identified by a fine difference.
    """
    sample_covariance = np.cov(baseline.features, rowvar=False)
    return np.asarray(MODEL_NOISE_FRACTION * build_force_correlation(baseline.extractor) * sample_covariance)


def _fit_section(target: Outcome, model: Model, joint: Joint, noise: NoiseRow) -> MeasuredSection:
    """Warp the model's section to the lengths of `target`, starting from `noise` or, failing that, nominal noise."""
    lengths = _get_known_lengths(target.geometry)
    for start_noise in (noise, model.nominal_noise):
        with suppress(SectionError):
            side = model.decode_section(joint, start_noise).sides[0]
            start = MeasuredSide(side, measure_predicted_side(side, joint.rivet))
            side, warped = warp_to_geometry(replace(start.measurement.geometry, **lengths), start, joint)
            actual = _get_known_lengths(warped.geometry)
            if all(abs(actual.get(name, math.inf) - value) <= SECTION_TOLERANCE_MM for name, value in lengths.items()):
                geometry = replace(target.geometry, cavity_mm2=warped.geometry.cavity_mm2)
                sides = (SideMeasurement(geometry, target.defects, warped.sides[0].ends),)
                measurement = Measurement(geometry, target.defects, sides, peak_force_kn=target.peak_force_kn)
                section = Section.from_sides([side], origin="inferred")
                return replace(section, model_basis=model.card.basis), measurement
    text = f"no section matches this joint's inferred lengths within {SECTION_TOLERANCE_MM:g} mm"
    raise SectionError(text, "section_fit_failed", tolerance_mm=SECTION_TOLERANCE_MM)


def _get_known_lengths(geometry: Geometry) -> dict[str, Any]:
    return {name: value for name, value in asdict(geometry).items() if value is not None}
