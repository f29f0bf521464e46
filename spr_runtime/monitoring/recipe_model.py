"""Outlier detection for one taught recipe, from its baseline distribution and its fault signatures."""

import math
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from spr_runtime.array_types import Floats
from spr_runtime.errors import OutOfRangeError, Reason
from spr_runtime.limits import Limits
from spr_runtime.monitoring.baseline import BaselineDistribution
from spr_runtime.monitoring.diagnosis import FaultClassifier
from spr_runtime.monitoring.drift import Drift, DriftState, EwmaDriftDetector, QuantityStatistics
from spr_runtime.monitoring.estimation import InferredOutcome, MeasureEstimator, build_readings_outcome
from spr_runtime.monitoring.faults import UNKNOWN, Anomaly, MatchedFilterBank
from spr_runtime.monitoring.features import HEAD_INDEX, STACK_INDEX, Sample
from spr_runtime.monitoring.force_curve import Recording, describe_missing_reading
from spr_runtime.monitoring.level import LevelTest
from spr_runtime.monitoring.piercing import PiercingDropTest
from spr_runtime.monitoring.set_joint import GAUGES, SetJoint, get_gauge_readings
from spr_runtime.outcome import Interval
from spr_runtime.predictor import Predictor
from spr_runtime.quantities import BUCKLED, PEAK_FORCE
from spr_runtime.recipe.joint import Joint

DRIFT_MEASURES = ("interlock_mm", "min_thickness_mm", "bottom_thickness_mm")
RECIPE_DRIFTED = "recipe_drifted"
DISTANCE_ALARM_FRACTION = 0.15  # of the false alarm rate goes to the distance test, for faults without a signature
RULE_ALARM_FRACTION = 0.1  # the same for each of the rivet length, the head height and the drop at piercing
MIN_PEAK_FORCE_RELATIVE_STD = 0.01


class Comparison(NamedTuple):
    """The result of comparing a joint with the taught ones."""

    anomalies: list[Anomaly]
    residual: Floats | None = None
    """The joint's feature vector minus the taught mean, if its readings are valid."""
    departure: float | None = None
    """The largest of the test statistics, each relative to its threshold."""


class RecipeModel:
    """The statistical models that are fitted to the taught `samples` of one recipe.

    Without a `joint`, it detects faults and drift from the curves alone. `assumed_step_mm` is the step of the samples
    if their travel is unknown.
    """

    def __init__(
        self,
        joint: Joint | None,
        samples: Sequence[Sample],
        predictor: Predictor,
        false_alarm_rate: float,
        assumed_step_mm: float | None = None,
    ) -> None:
        self.joint = joint
        self.samples = samples
        self.assumed_step_mm = assumed_step_mm
        self.range_violation = _find_range_violation(joint, predictor) if joint else None
        """Why the model cannot predict this recipe. The recipe then has no `estimator`."""
        self.baseline = BaselineDistribution(joint, samples, None if self.range_violation else predictor.model)
        self._filter_bank = MatchedFilterBank(self.baseline)
        signature_alarm_rate = (1 - DISTANCE_ALARM_FRACTION) * false_alarm_rate
        self._distance_threshold = self.baseline.compute_distance_threshold(DISTANCE_ALARM_FRACTION * false_alarm_rate)
        self._level_test = (
            None
            if self.baseline.probe
            else LevelTest(self.baseline.extractor, self.baseline.curves, signature_alarm_rate)
        )
        self._score_threshold = self._filter_bank.compute_score_threshold(signature_alarm_rate)
        rule_alarm_rate = RULE_ALARM_FRACTION * false_alarm_rate
        self._classifier = FaultClassifier(self.baseline, self._filter_bank, rule_alarm_rate, assumed_step_mm)
        self._drop_test = PiercingDropTest(self.baseline.extractor, self.baseline.curves, rule_alarm_rate)
        self.estimator: MeasureEstimator | None = None
        try:
            self.estimator = MeasureEstimator(self.baseline, predictor) if self.baseline.probe else None
        except OutOfRangeError as error:
            self.range_violation = _describe_range_violation(error)
        mean_distance = float(self.baseline.leave_one_out_distances.mean())
        self.drift_detector = EwmaDriftDetector(
            self.compute_drift_statistics(), self.baseline.whitening, mean_distance, len(samples)
        )

    def compare_joint(self, joint: SetJoint, recording: Recording) -> Comparison:
        """Compare a joint whose readings may be invalid."""
        curve = recording.curve
        gauges = get_gauge_readings(joint)
        missing = list(compress(GAUGES, np.isnan(gauges) & self.baseline.has_gauge))
        if not recording.has_travel and self.assumed_step_mm is None:
            missing.append("stroke_step_mm")
        errors = [*filter(None, [recording.error]), *map(describe_missing_reading, missing)]
        if errors or curve is None:
            anomalies = [Anomaly(None, error) for error in errors]
            gauge_fault = self._classifier.classify_gauges(gauges)
            return Comparison([gauge_fault, *anomalies] if gauge_fault else anomalies)
        return self.compare_sample(Sample(curve, gauges))

    def compare_sample(self, sample: Sample) -> Comparison:
        """Test whether `sample` is an outlier, and classify it if so."""
        baseline = self.baseline
        curve = baseline.extractor.correct_curve(sample.curve)
        features = baseline.extract_features(curve, sample.gauges)
        residual = features - baseline.mean
        relative_distance = math.sqrt(baseline.compute_squared_distance(residual) / self._distance_threshold)
        departure = max(relative_distance, self._filter_bank.compute_score(residual) / self._score_threshold)
        anomaly = self._classifier.classify_gauges(sample.gauges)
        if self._level_test:
            departure = max(departure, self._level_test.compute_departure(curve))
        if (stop_departure := self._classifier.compute_stop_departure(residual)) > 1:
            departure = max(departure, stop_departure)
        if anomaly is None and not departure <= 1:  # NaN is an outlier too
            anomaly = self._classifier.classify_outlier(features, curve)
        is_unexplained = anomaly is None or anomaly.fault == UNKNOWN
        if is_unexplained and (missing_drop := self._drop_test.detect_missing_drop(curve)):
            anomaly = Anomaly(BUCKLED, missing_drop)
        return Comparison([anomaly] if anomaly else [], residual, departure)

    def assess_drift(self, state: DriftState, limits: Limits | None) -> tuple[list[Drift], list[Reason]]:
        """Return the current drifts, and a finding if the recipe's running mean joint is no longer within `limits`."""
        detector = self.drift_detector
        drifts = detector.list_drifts(state, {})
        if not drifts or limits is None:
            return drifts, []
        means = detector.compute_running_means(state)
        readings = (means.get("head_height_mm"), means[PEAK_FORCE])
        if self.estimator:
            mean_joint = self.estimator.estimate_outcome(np.array(state.shape_ewma), *readings)
        else:
            mean_joint = build_readings_outcome(*readings, self.joint)
        bounds = {
            name: _apply_guard_band(ends, mean_joint, name) for name, ends in limits.get_bounds_for(mean_joint).items()
        }
        drifts = detector.list_drifts(state, bounds)
        causes = [str(drift) for drift in drifts if drift.joints_left == 0]
        causes += [
            f"its mean {finding}"
            for finding in limits.check(mean_joint).findings
            if finding.code in ("past_limit", "straddles_limit")
        ]
        if not causes:
            return drifts, []
        return drifts, [Reason(RECIPE_DRIFTED, f"the recipe has drifted to a limit: {causes[-1]}", {"causes": causes})]

    def compute_drift_statistics(self) -> dict[str, QuantityStatistics]:
        """Return the taught mean and standard deviation of each quantity whose drift is reported."""
        statistics = {}
        if estimator := self.estimator:
            for name in DRIFT_MEASURES:
                if std := estimator.estimate_stds.get(name):
                    statistics[name] = QuantityStatistics(estimator.estimate_means[name], std)
        baseline = self.baseline
        for name, index in (("head_height_mm", HEAD_INDEX), ("stack_mm", STACK_INDEX)):
            if baseline.is_observed[index]:
                statistics[name] = QuantityStatistics(float(baseline.mean[index]), float(baseline.feature_stds[index]))
        peaks_kn = np.array([sample.curve.peak_kn for sample in self.samples])
        std_kn = max(peaks_kn.std(ddof=1), MIN_PEAK_FORCE_RELATIVE_STD * peaks_kn.mean())
        return statistics | {PEAK_FORCE: QuantityStatistics(float(peaks_kn.mean()), float(std_kn))}


def _apply_guard_band(bounds: Interval, outcome: InferredOutcome, name: str) -> Interval:
    """Narrow `bounds` by the extent of the interval of `name`: a joint is held once that reaches a limit."""
    value = outcome.value(name) or 0.0
    low, high = outcome.interval(name) or (value, value)
    return bounds[0] + value - low, bounds[1] + value - high


def _find_range_violation(joint: Joint, predictor: Predictor) -> Reason | None:
    """Check `joint` against the model's range. A set force is ignored, because the line's head height is known."""
    try:
        predictor.check(joint.with_head_height(0.0))
    except OutOfRangeError as error:
        return _describe_range_violation(error)
    return None


def _describe_range_violation(error: OutOfRangeError) -> Reason:
    return error.with_context("the model cannot predict this recipe").reason
