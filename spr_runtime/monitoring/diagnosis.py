"""Fault classification: the most likely cause of an outlier, and the evidence for it."""

import numpy as np

from spr_runtime.array_types import Floats
from spr_runtime.errors import Reason
from spr_runtime.monitoring.baseline import BaselineDistribution, compute_prediction_factor
from spr_runtime.monitoring.faults import (
    NO_RIVET,
    SHEET_EXTRA,
    SHEET_MISSING,
    UNKNOWN,
    WRONG_HEAD_HEIGHT,
    WRONG_RIVET,
    Anomaly,
    MatchedFilterBank,
)
from spr_runtime.monitoring.features import (
    END_FORCE_INDEX,
    GAUGE_FEATURES,
    HEAD_INDEX,
    RIVET_INDEX,
    STACK_INDEX,
    TRAVEL_INDEX,
    CorrectedCurve,
)
from spr_runtime.monitoring.force_curve import MIN_RISE_KN
from spr_runtime.monitoring.set_joint import GAUGES
from spr_runtime.quantities import BUCKLED

CONCLUSIVE_Z_SCORE = 6.0  # the stack or the travel beyond this is evidence by itself
SUPPORTING_Z_SCORE = 3.0  # a rivet length beyond this names the fault of an outlier
MIN_REPORTED_Z_SCORE = 4.0  # a gauge below this is not reported as evidence
NO_RIVET_FRACTION = 0.4  # of the rivet's length, or of the travel
MIN_SHEET_FRACTION = 0.6  # of the thinnest sheet or of THIN_SHEET_MM, whichever is less
THIN_SHEET_MM = 0.8
MIN_LENGTH_DIFFERENCE_MM = 0.2
MIN_HEAD_DIFFERENCE_MM = 0.12
MIN_TRAVEL_STD_MM = 0.05
MIN_MISSING_TRAVEL_MM = 0.25
MIN_PROUD_HEAD_MM = 0.5
COMPARISON_POINT_COUNT = 12
FORCE_MATCH_TOLERANCE = 0.08  # relative to the taught force at the same stroke from the contact
BLOCKED_FORCE_RATIO = 1.5  # to that force
MIN_BUCKLING_DROP = 0.2  # of the log end force
PEAK_FRACTION = 0.99  # the peak of a noisy curve starts at this fraction of its maximum
MIN_OVERRUN_MM = 0.1
PROUD_BUCKLING = "force_deviation_with_proud_head"


class FaultClassifier:
    """Classifies the outliers of one recipe, by rules first and then by fault signatures."""

    def __init__(
        self,
        baseline: BaselineDistribution,
        filter_bank: MatchedFilterBank,
        gauge_alarm_rate: float,
        assumed_step_mm: float | None,
    ) -> None:
        self._baseline = baseline
        self._scale = baseline.scale
        self._filter_bank = filter_bank
        self._assumed_step_mm = assumed_step_mm
        # These thresholds use the taught scatter alone. A prior would override a gun that is more precise than it.
        travel_std_mm, _, self._rivet_std_mm, head_std_mm = (
            baseline.features[:, TRAVEL_INDEX:].std(axis=0, ddof=1).tolist()
        )
        factor = compute_prediction_factor(gauge_alarm_rate / 2, baseline.sample_count)
        self._rivet_threshold_mm = max(MIN_LENGTH_DIFFERENCE_MM, factor * self._rivet_std_mm)
        self._head_threshold_mm: float = max(MIN_HEAD_DIFFERENCE_MM, factor * head_std_mm)
        self._travel_threshold_mm: float = factor * max(MIN_TRAVEL_STD_MM, travel_std_mm)

    def classify_gauges(self, gauges: Floats) -> Anomaly | None:
        """Return the fault that the stack or the rivet length shows without a curve. NaN readings are ignored."""
        baseline = self._baseline
        features = np.append(np.zeros(STACK_INDEX), np.where(baseline.has_gauge, gauges, np.nan))
        sheets = baseline.joint.sheets if baseline.joint else ()
        thinnest_mm = min([THIN_SHEET_MM, *(sheet.thickness_mm for sheet in sheets)])
        if features[RIVET_INDEX] < NO_RIVET_FRACTION * baseline.mean[RIVET_INDEX]:
            return Anomaly(NO_RIVET, self._describe_gauge(features, RIVET_INDEX))
        if sign := self._compare_to_mean(features, STACK_INDEX, MIN_SHEET_FRACTION * thinnest_mm):
            return Anomaly(SHEET_EXTRA if sign > 0 else SHEET_MISSING, self._describe_gauge(features, STACK_INDEX))
        return self._classify_rivet_length(features, self._rivet_threshold_mm)

    def _compute_head_departure(self, residual: Floats) -> float:
        return abs(float(residual[HEAD_INDEX])) / self._head_threshold_mm

    def compute_stop_departure(self, residual: Floats) -> float:
        """Return the deviation of the head height, or without that gauge of the travel, relative to its threshold."""
        if self._baseline.is_observed[HEAD_INDEX]:
            return self._compute_head_departure(residual)
        return abs(float(residual[TRAVEL_INDEX])) / self._travel_threshold_mm

    def classify_outlier(self, features: Floats, curve: CorrectedCurve) -> Anomaly:
        """Classify an outlier for which `classify_gauges` returns None."""
        supporting_mm = max(MIN_LENGTH_DIFFERENCE_MM, SUPPORTING_Z_SCORE * self._rivet_std_mm)
        anomaly = self._classify_rivet_length(features, supporting_mm) or self._classify_curve(features, curve)
        is_head_normal = self._compute_head_departure(features - self._baseline.mean) <= 1
        if is_head_normal or anomaly.fault == NO_RIVET or anomaly.evidence.code == PROUD_BUCKLING:
            return anomaly
        head = self._describe_gauge(features, HEAD_INDEX)
        if anomaly.fault in (None, UNKNOWN) or not self._baseline.is_force_controlled:
            return Anomaly(WRONG_HEAD_HEIGHT, head)
        if head.text in anomaly.evidence.text:
            return anomaly
        # A gun that stops at a force turns a wrong part into a wrong head height.
        return anomaly._replace(evidence=anomaly.evidence._replace(text=f"{anomaly.evidence}, and {head}"))

    def _classify_rivet_length(self, features: Floats, threshold_mm: float) -> Anomaly | None:
        if abs(features[RIVET_INDEX] - self._baseline.mean[RIVET_INDEX]) > threshold_mm:
            return Anomaly(WRONG_RIVET, self._describe_gauge(features, RIVET_INDEX))
        return None

    def _classify_curve(self, features: Floats, curve: CorrectedCurve) -> Anomaly:
        is_short = self._compare_to_mean(features, TRAVEL_INDEX, MIN_MISSING_TRAVEL_MM * self._scale) < 0
        if is_short and (anomaly := self._classify_short_stroke(features, curve)):
            return anomaly
        if anomaly := self._detect_overrun(features, curve):
            return anomaly
        signature = self._filter_bank.find_best_signature(features - self._baseline.mean)
        if signature is None:
            return Anomaly(UNKNOWN, self._describe_largest_deviation(features))
        if signature.fault is None:
            return Anomaly(None, Reason("curve_truncated", f"the force curve is cut short: {signature.description}"))
        code, text, values = self._describe_largest_deviation(features)
        evidence = Reason(
            code, f"{text}, as with {signature.description}", {**values, "signature": signature.description}
        )
        return Anomaly(signature.fault, evidence)

    def _classify_short_stroke(self, features: Floats, curve: CorrectedCurve) -> Anomaly | None:
        """Distinguish a missing rivet, a truncated recording, an early stop and a buckled rivet."""
        mean = self._baseline.mean
        extractor = self._baseline.extractor
        travel = self._describe_travel(features)
        missing_mm = mean[TRAVEL_INDEX] - features[TRAVEL_INDEX]
        proud_mm = features[HEAD_INDEX] - mean[HEAD_INDEX]
        second_half_mm = np.linspace(-features[TRAVEL_INDEX] / 2, 0, COMPARISON_POINT_COUNT)
        expected_kn = np.interp(second_half_mm - missing_mm, extractor.positions_mm, extractor.decode_forces(mean))
        ratios = np.interp(second_half_mm, *curve) / np.maximum(expected_kn, MIN_RISE_KN)
        if features[TRAVEL_INDEX] < NO_RIVET_FRACTION * mean[TRAVEL_INDEX] and ratios[-1] > BLOCKED_FORCE_RATIO:
            text = f"the force rises immediately, and {travel}"
            return Anomaly(NO_RIVET, Reason("immediate_force_rise", text, travel.values))
        if proud_mm < missing_mm / 2:
            has_head_gauge = self._baseline.is_observed[HEAD_INDEX]
            detail = "which the head height does not explain" if has_head_gauge else "or the punch stopped early"
            text = f"the force curve is cut short: {travel}, {detail}"
            return Anomaly(None, Reason("travel_missing", text, travel.values))
        if proud_mm < MIN_PROUD_HEAD_MM * self._scale:
            return None
        head = self._describe_gauge(features, HEAD_INDEX)
        if np.abs(ratios - 1).max() < FORCE_MATCH_TOLERANCE:
            text = f"the punch stopped early on a normal curve, and {head}"
            return Anomaly(UNKNOWN, Reason("punch_stopped_early", text, head.values))
        has_dropped = features[END_FORCE_INDEX] < mean[END_FORCE_INDEX] - MIN_BUCKLING_DROP
        if not self._baseline.is_force_controlled or has_dropped:
            text = f"the force deviates from the taught curve, and {head}"
            return Anomaly(BUCKLED, Reason(PROUD_BUCKLING, text, head.values))
        return None

    def _detect_overrun(self, features: Floats, curve: CorrectedCurve) -> Anomaly | None:
        """Detect a recording that continues past its peak although the head is no lower."""
        residual = features - self._baseline.mean
        peak_index = int(np.argmax(curve.forces_kn >= PEAK_FRACTION * curve.forces_kn.max()))
        overrun_mm = -float(curve.stroke_mm[peak_index])
        unexplained_mm = residual[TRAVEL_INDEX] + residual[HEAD_INDEX]
        if overrun_mm > MIN_OVERRUN_MM and unexplained_mm > overrun_mm / 2:
            causes = "it includes a dwell or a part of the punch's return, or something gave way at the end"
            text = f"the force curve continues past its peak: {causes}"
            return Anomaly(None, Reason("curve_overrun", text, {"overrun_mm": overrun_mm}))
        return None

    def _compare_to_mean(self, features: Floats, index: int, min_difference_mm: float) -> int:
        """Return 1 or -1 if the feature at `index` is conclusively above or below the taught mean, else 0."""
        difference_mm = float(features[index] - self._baseline.mean[index])
        threshold_mm = max(min_difference_mm, CONCLUSIVE_Z_SCORE * float(self._baseline.feature_stds[index]))
        return (difference_mm > threshold_mm) - (difference_mm < -threshold_mm)

    def _describe_gauge(self, features: Floats, index: int) -> Reason:
        name = GAUGES[index - STACK_INDEX]
        value_mm, taught_mm = float(features[index]), float(self._baseline.mean[index])
        text = f"{name} is {value_mm:z.2f} where {taught_mm:z.2f} was taught"
        return Reason("gauge_deviation", text, {"name": name, "value_mm": value_mm, "taught_mm": taught_mm})

    def _describe_travel(self, features: Floats) -> Reason:
        travel_mm, taught_mm = float(max(features[TRAVEL_INDEX], 0)), float(self._baseline.mean[TRAVEL_INDEX])
        text = f"the travel is {self._format_travel(travel_mm)} where {self._format_travel(taught_mm)} was taught"
        return Reason("travel_deviation", text, {"travel_mm": travel_mm, "taught_mm": taught_mm})

    def _format_travel(self, travel_mm: float) -> str:
        return f"{travel_mm / self._assumed_step_mm:.0f} samples" if self._assumed_step_mm else f"{travel_mm:.2f} mm"

    def _describe_largest_deviation(self, features: Floats) -> Reason:
        baseline = self._baseline
        z_scores = np.abs(features - baseline.mean) / baseline.feature_stds
        gauge_scores = z_scores[GAUGE_FEATURES]
        z_scores[GAUGE_FEATURES] = np.where(gauge_scores > MIN_REPORTED_Z_SCORE, gauge_scores, 0)
        index = int(z_scores.argmax())
        if index >= STACK_INDEX:
            return self._describe_gauge(features, index)
        if index == TRAVEL_INDEX:
            return self._describe_travel(features)
        extractor = baseline.extractor
        difference_kn = float(extractor.decode_forces(features)[index] - extractor.decode_forces(baseline.mean)[index])
        before_end_mm = round(-float(extractor.positions_mm[index]), 1) + 0.0
        direction = "above" if difference_kn > 0 else "below"
        location = f"{self._format_travel(before_end_mm)} before the end" if before_end_mm else "at the end"
        text = f"the force is {abs(difference_kn):.1f} kN {direction} the taught curve {location}"
        return Reason("force_deviation", text, {"difference_kn": difference_kn, "before_end_mm": before_end_mm})
