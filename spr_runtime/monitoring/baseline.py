"""The distribution of the feature vectors of one recipe's good joints, and the threshold for outliers.

Ten joints cannot determine a full covariance. It is therefore modelled as a sum of variance components of known shape:
the process variables, the sensor errors and the model errors. The taught joints determine the scale of each.
"""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from spr_runtime.array_types import Floats
from spr_runtime.calibration.intervals import approximate_t_quantile
from spr_runtime.model.pipeline import Model
from spr_runtime.monitoring.features import (
    END_FORCE_INDEX,
    FEATURE_COUNT,
    FORCE_FEATURES,
    GAUGE_FEATURES,
    HEAD_INDEX,
    RIVET_INDEX,
    TRAVEL_INDEX,
    CorrectedCurve,
    FeatureExtractor,
    Sample,
    pad_force_features,
)
from spr_runtime.monitoring.sensitivity import (
    PROCESS_VARIABLES,
    ModelProbe,
    ModelResponse,
    clip_head_height,
    compensate_end_force,
    compute_jacobians,
    transfer_changes,
)
from spr_runtime.monitoring.set_joint import GAUGES
from spr_runtime.recipe.joint import Joint

HEAD_SLOPE_STEP_MM = 0.04  # of the finite difference at the end of a curve
SINK_HEAD_SLOPE_STEP_MM = 0.3  # the same, if the end is level
MIN_END_SLOPE = 0.1  # of the log end force, per mm

# Prior standard deviations of the variance components. Those of forces are relative.
GAIN_STD = 0.015
OFFSET_STD = 0.003  # of the rise
GAUGE_STD_MM = 0.02
TRAVEL_STD_MM = 0.01
LAST_SAMPLE_STD_MM = 0.005  # the last sample is not taken exactly at the end of the stroke
WHITE_NOISE_STD = 0.003  # independent for each bin
CORRELATED_NOISE_STD = 0.004  # shared by neighbouring bins
CORRELATION_LENGTH = 0.05  # of the stroke
WARP_STD_MM = 0.03  # a part of the curve, such as where a sheet separates, comes earlier or later
LEVEL_STD = 0.03  # without a model, smooth changes of level and of position replace the process variables
SHIFT_STD_MM = 0.08
SMOOTH_CORRELATION_LENGTH = 0.25  # of the stroke
MIN_GAUGED_TRAVEL_CORRELATION = 0.8  # with the rivet length gauge: the controller then derives the travel from it
JACOBIAN_ERROR_STD = 0.3  # relative error of the model's sensitivities
FIXED_POINT_ITERATIONS = 15

# The weights of priors, as equivalent numbers of taught joints.
COMPONENT_PRIOR_WEIGHT = 8  # of the standard deviations above
COVARIANCE_PRIOR_WEIGHT = 20  # of the covariance that the components make up
LOG_DISTANCE_PRIOR_WEIGHT = 20  # of LOG_DISTANCE_STD

RIDGE_STD = 0.008
RIDGE_VARIANCE_FRACTION = 0.2  # of each force feature's variance
LOG_DISTANCE_STD = 0.65  # prior, of the logarithm of good joints' squared distances
MIN_DISTANCE_THRESHOLD = 40.0  # squared: four process variables at three standard deviations each stay below it


class VarianceComponents(NamedTuple):
    covariance: Floats
    """Their sum, shape (FEATURE_COUNT, FEATURE_COUNT)."""
    process_variances: Floats
    """Of each of PROCESS_VARIABLES, relative to its prior variance."""
    deficit: Floats
    """The covariance to add so that no process variable has less than its prior variance."""


class BaselineDistribution:
    """A Gaussian model of the taught joints' feature vectors. A residual is a feature vector minus their `mean`.

    Without a `model` it uses only basic physics and the taught joints, which suffices to detect most faults.
    """

    def __init__(self, joint: Joint | None, samples: Sequence[Sample], model: Model | None) -> None:
        self.joint = joint
        self.scale = joint.rivet.scale if joint else 1.0
        self.is_force_controlled = joint is not None and joint.force_kn is not None
        self.sample_count = len(samples)
        self.has_gauge = ~np.isnan(samples[0].gauges)
        """For each of GAUGES. The feature of an absent gauge is a constant."""
        self._nominal_gauges = _get_nominal_gauges(joint)
        gauges = np.array([self._fill_gauges(sample.gauges) for sample in samples])
        curves = [sample.curve for sample in samples]
        penetration_mm = None
        if joint:
            _, rivet_mm, head_mm = np.median(gauges, axis=0).tolist()
            penetration_mm = max(rivet_mm - head_mm, joint.rivet.length_mm / 10)
        self.extractor = extractor = FeatureExtractor.fit(curves, penetration_mm, joint.clamp_kn if joint else 0.0)
        self.curves = list(map(extractor.correct_curve, curves))
        self.features = np.array(list(map(extractor.extract_features, self.curves, gauges)))
        """Shape (samples, FEATURE_COUNT)."""
        self.mean: Floats = self.features.mean(axis=0)
        self.is_observed = np.append(np.ones(GAUGE_FEATURES.start, np.bool_), self.has_gauge)
        """For each feature."""
        self.probe = self._build_probe(joint, model) if joint and model else None
        self.head_slope = self._estimate_head_slope()
        """The change of a feature vector per mm of head height."""
        self.jacobians = compute_jacobians(joint, extractor, self.mean, self.head_slope, self.probe)

        self.residuals: Floats = self.features - self.mean
        self.components = self._fit_variance_components()
        scatter_matrix = COVARIANCE_PRIOR_WEIGHT * self.components.covariance + self.residuals.T @ self.residuals
        self.degrees_of_freedom = COVARIANCE_PRIOR_WEIGHT + self.sample_count - 1
        self.covariance: Floats = scatter_matrix / self.degrees_of_freedom + self.components.deficit
        self.feature_stds: Floats = np.sqrt(np.diag(self.covariance))
        self.regularized_covariance = _regularize_covariance(self.covariance)
        """The metric of all distances."""
        self.whitening = compute_whitening_matrix(self.regularized_covariance)

        # A taught joint contributed to the mean and the covariance, which shortens its distance.
        # The Sherman-Morrison formula removes that contribution.
        distances = np.square(self.residuals @ self.whitening.T).sum(axis=1)
        inflation = self.sample_count / (self.sample_count - 1)
        leverages = inflation * distances / self.degrees_of_freedom
        self.leave_one_out_factors: Floats = inflation / np.maximum(1 - leverages, 0.01)
        """The factor on each taught joint's whitened residual if that joint is left out."""
        self.leave_one_out_distances: Floats = inflation * self.leave_one_out_factors * distances
        """The squared distance of each taught joint from the others."""

    def extract_features(self, curve: CorrectedCurve, gauges: Floats) -> Floats:
        return self.extractor.extract_features(curve, self._fill_gauges(gauges))

    def compute_truncation_change(self, removed_mm: float) -> Floats:
        """Return the change of the mean feature vector if each curve lacks its last `removed_mm`."""
        gauges = self.mean[GAUGE_FEATURES]
        features = [self.extractor.extract_features(curve.truncate(removed_mm), gauges) for curve in self.curves]
        return np.asarray(np.mean(features, axis=0) - self.mean)

    def transfer_change(self, change: ModelResponse, model_mean: Floats) -> ModelResponse:
        """Convert a `change` of the model's response at a fixed head height to the plant's curve and control mode."""
        assert self.probe
        features, measures = change.features.copy(), change.measures
        column = features[FORCE_FEATURES, None]
        features[FORCE_FEATURES] = transfer_changes(column, self.extractor, model_mean, self.mean)[:, 0]
        if self.is_force_controlled:
            features = compensate_end_force(features, self.head_slope)
            measures = measures + features[HEAD_INDEX] * self.probe.compute_head_slope()
        return ModelResponse(features * self.is_observed, measures)

    def compute_squared_distance(self, residual: Floats) -> float:
        """Return the squared Mahalanobis distance of `residual`."""
        whitened = self.whitening @ residual
        return float(whitened @ whitened)

    def compute_distance_threshold(self, false_alarm_rate: float) -> float:
        """Return the squared distance, taken as log-normal, that `false_alarm_rate` of the good joints exceed."""
        logarithms = np.log(np.maximum(self.leave_one_out_distances, 1e-6))
        sample_weight = self.sample_count - 1
        degrees_of_freedom = LOG_DISTANCE_PRIOR_WEIGHT + sample_weight
        sum_of_squares = LOG_DISTANCE_PRIOR_WEIGHT * LOG_DISTANCE_STD**2 + sample_weight * float(logarithms.var(ddof=1))
        predictive_std = math.sqrt(sum_of_squares / degrees_of_freedom * (1 + 1 / self.sample_count))
        quantile = compute_upper_t_quantile(false_alarm_rate, degrees_of_freedom)
        return max(MIN_DISTANCE_THRESHOLD, math.exp(float(logarithms.mean()) + quantile * predictive_std))

    def _fill_gauges(self, gauges: Floats) -> Floats:
        return np.where(self.has_gauge, gauges, self._nominal_gauges)

    def _build_probe(self, joint: Joint, model: Model) -> ModelProbe:
        head_mm = clip_head_height(float(self.mean[HEAD_INDEX]), joint, model)
        return ModelProbe(model, joint.with_head_height(head_mm), self.extractor)

    def _estimate_head_slope(self) -> Floats:
        """Truncate the plant's curves: a punch that stops earlier has followed the same curve until then."""
        step_mm = (SINK_HEAD_SLOPE_STEP_MM if self.extractor.has_final_sink else HEAD_SLOPE_STEP_MM) * self.scale
        slope = self.compute_truncation_change(step_mm) / step_mm
        slope[[TRAVEL_INDEX, RIVET_INDEX, HEAD_INDEX]] = -1, 0, 1
        slope[END_FORCE_INDEX] = min(slope[END_FORCE_INDEX], -MIN_END_SLOPE)
        return slope

    def _fit_variance_components(self) -> VarianceComponents:
        jacobian = self.jacobians.features * self.is_observed[:, None]
        variable_groups = [variable.group for variable in PROCESS_VARIABLES.values()]
        groups = list(dict.fromkeys(variable_groups))
        membership = np.array([[variable_group == group for variable_group in variable_groups] for group in groups])
        process = [jacobian[:, is_member] @ jacobian[:, is_member].T for is_member in membership]
        correlation = build_force_correlation(self.extractor)
        components = np.array([*process, *self._build_sensor_components(), *self._build_model_components(correlation)])
        scales = _estimate_component_scales(components, self.residuals)
        process_variances = scales[: len(groups)] @ membership

        deficit_jacobian = jacobian * np.sqrt(np.maximum(1 - process_variances, 0))
        deficit = deficit_jacobian @ deficit_jacobian.T + _build_jacobian_error_covariance(
            deficit_jacobian, correlation
        )
        return VarianceComponents(np.tensordot(scales, components, 1), process_variances, deficit)

    def _build_sensor_components(self) -> list[Floats]:
        slope_per_kn = np.exp(-self.mean[FORCE_FEATURES])
        identity = np.eye(FEATURE_COUNT)
        curve_slope = np.append(self.head_slope[: GAUGE_FEATURES.start], np.zeros_like(self.head_slope[GAUGE_FEATURES]))
        errors = [
            pad_force_features(GAIN_STD * self.extractor.decode_forces(self.mean) * slope_per_kn),
            pad_force_features(OFFSET_STD * self.extractor.rise_kn * slope_per_kn),
            LAST_SAMPLE_STD_MM * curve_slope,
            TRAVEL_STD_MM * identity[TRAVEL_INDEX],
            *GAUGE_STD_MM * identity[GAUGE_FEATURES],
        ]
        if self._has_gauged_travel():
            stretch = -self._compute_force_slopes() * self.extractor.positions_mm / self.mean[TRAVEL_INDEX]
            change = pad_force_features(stretch * (not self.extractor.scales_bins))
            errors.append(
                self.features[:, RIVET_INDEX].std() * (change + identity[TRAVEL_INDEX] + identity[RIVET_INDEX])
            )
        return [np.outer(error, error) for error in errors]

    def _build_model_components(self, correlation: Floats) -> list[Floats]:
        """Return the covariances of the variation that the model's sensitivities do not explain."""
        slopes = pad_force_features(self._compute_force_slopes())
        components = [
            WHITE_NOISE_STD**2 * np.diag(np.diag(correlation)),
            CORRELATED_NOISE_STD**2 * correlation,
            WARP_STD_MM**2 * correlation * np.outer(slopes, slopes),
            _build_jacobian_error_covariance(self.jacobians.features, correlation),
        ]
        if self.probe is None:
            smooth = np.zeros_like(correlation)
            positions = self.extractor.positions_mm / self.extractor.window_mm / SMOOTH_CORRELATION_LENGTH
            smooth[FORCE_FEATURES, FORCE_FEATURES] = np.exp(-0.5 * (positions[:, None] - positions) ** 2)
            components += [LEVEL_STD**2 * smooth, SHIFT_STD_MM**2 * smooth * np.outer(slopes, slopes)]
        return components

    def _compute_force_slopes(self) -> Floats:
        return np.asarray(np.gradient(self.mean[FORCE_FEATURES], self.extractor.positions_mm))

    def _has_gauged_travel(self) -> bool:
        travel, rivet, head = self.residuals[:, [TRAVEL_INDEX, RIVET_INDEX, HEAD_INDEX]].T
        lengths = travel + head
        norm = np.linalg.norm(lengths) * np.linalg.norm(rivet)
        return bool(lengths @ rivet > MIN_GAUGED_TRAVEL_CORRELATION * norm > 0)


def _get_nominal_gauges(joint: Joint | None) -> Floats:
    if joint is None:
        return np.zeros(len(GAUGES))
    return np.array([joint.stack_mm, joint.rivet.length_mm, joint.head_height_mm or 0.0])


def build_force_correlation(extractor: FeatureExtractor) -> Floats:
    """Return an exponential kernel between the force features, shape (FEATURE_COUNT, FEATURE_COUNT), 0 elsewhere."""
    positions = extractor.positions_mm / extractor.window_mm
    correlation = np.zeros((FEATURE_COUNT, FEATURE_COUNT))
    correlation[FORCE_FEATURES, FORCE_FEATURES] = np.exp(-np.abs(positions[:, None] - positions) / CORRELATION_LENGTH)
    return correlation


def compute_whitening_matrix(covariance: Floats) -> Floats:
    """Return the matrix that maps vectors with `covariance` to independent components of unit variance."""
    return np.linalg.inv(np.linalg.cholesky(covariance)).astype(np.float64)


def compute_upper_t_quantile(probability: float, degrees_of_freedom: float) -> float:
    """Return the t quantile for upper-tail `probability`."""
    return approximate_t_quantile(NormalDist().inv_cdf(1 - probability), degrees_of_freedom)


def compute_prediction_factor(probability: float, sample_count: int) -> float:
    """Return how many sample standard deviations above the sample mean a new value is with `probability`."""
    return compute_upper_t_quantile(probability, sample_count - 1) * math.sqrt(1 + 1 / sample_count)


def _regularize_covariance(covariance: Floats) -> Floats:
    """Add a ridge. Where a sheet separates or slips, single forces of good joints can be far off; faults are wider."""
    variances = np.diag(covariance)[FORCE_FEATURES]
    return covariance + np.diag(pad_force_features(RIDGE_STD**2 + RIDGE_VARIANCE_FRACTION * variances))


def _build_jacobian_error_covariance(jacobian: Floats, correlation: Floats) -> Floats:
    errors = JACOBIAN_ERROR_STD * np.abs(jacobian[:, :-1])
    return np.asarray(correlation * (errors @ errors.T))


def _estimate_component_scales(components: Floats, residuals: Floats) -> Floats:
    """Return the most probable scale of each covariance in `components`, by MacKay's fixed point with a prior at 1."""
    degrees_of_freedom = len(residuals) - 1
    scatter_matrix = residuals.T @ residuals
    flattened = components.reshape(len(components), -1)
    scales = np.ones(len(components))
    for _ in range(FIXED_POINT_ITERATIONS):
        precision = np.linalg.inv(np.tensordot(scales, components, 1))
        sums_of_squares = scales**2 * (flattened @ (precision @ scatter_matrix @ precision).ravel())
        effective_counts = scales * degrees_of_freedom * (flattened @ precision.ravel())
        scales = (sums_of_squares + COMPONENT_PRIOR_WEIGHT) / (effective_counts + COMPONENT_PRIOR_WEIGHT)
    return scales
