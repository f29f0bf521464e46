"""Feature extraction: a joint's curve and gauge readings as one vector of fixed length.

The frame's deflection is subtracted from the travel. Curves are aligned at the end of the stroke and, if they show it,
at the rivet's first contact. Forces enter by their logarithm, so that the sensor's gain cancels.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from spr_runtime.array_types import Floats
from spr_runtime.monitoring.force_curve import (
    Curve,
    has_typical_dwell,
    has_typical_final_sink,
    level_final_sink,
    remove_dwell,
)
from spr_runtime.monitoring.set_joint import GAUGES

# The layout of a feature vector: the log force of each bin from the start of the stroke, the log force at its end,
# the travel in mm, and the gauge readings in mm.
BIN_COUNT = 32
END_FORCE_INDEX = BIN_COUNT
TRAVEL_INDEX, STACK_INDEX, RIVET_INDEX, HEAD_INDEX = range(BIN_COUNT + 1, BIN_COUNT + 5)
FORCE_FEATURES = slice(0, TRAVEL_INDEX)
GAUGE_FEATURES = slice(STACK_INDEX, None)
FEATURE_COUNT = STACK_INDEX + len(GAUGES)

LOG_OFFSET_FRACTION = 0.2  # of the rise: added to each force, so that the logarithm does not amplify noise at low force
SKIPPED_TRAVEL_FRACTION = 0.05  # the initial steep rise is in no bin
MAX_COMPLIANCE_MM_PER_KN = 0.08

# Detection of the first contact. The penetration is the distance that the rivet's head travels.
PIERCING_POSITION = 0.75  # of the penetration: at this distance before the end, the rivet is piercing
CONTACT_FORCE_FRACTION = 0.35  # of the piercing force: the threshold of the contact
CONTACT_CONFIRMATION_FACTOR = 1.7  # a threshold crossing is the contact if the force goes on to this multiple
MIN_PIERCING_FORCE_FRACTION = 0.05  # of the rise
MAX_DOUBLING_FRACTION = 0.06  # of the penetration: at a first contact the force doubles within this distance
MIN_TRAVEL_FRACTION = 0.9  # of the penetration: a recording with less travel did not start at the contact
MIN_IDLE_DOUBLINGS = 4.0  # a contact further than this many doubling distances from the start follows idle travel
MAX_CONTACT_SPREAD_MM = (
    0.015  # from the start of the recording, unless aligning there reduces the scatter of the travel
)
MAX_TRAVEL_SPREAD_RATIO = 0.5  # to this fraction
CONTACT_MARGIN_MM = 0.15


class Sample(NamedTuple):
    """The readings of a joint, all of which are valid."""

    curve: Curve
    gauges: Floats
    """In mm, in the order of GAUGES. A gauge that the gun does not have is NaN."""


class CorrectedCurve(NamedTuple):
    """A curve without the frame's deflection and the sensor's offset. Its stroke ends at 0."""

    stroke_mm: Floats
    forces_kn: Floats

    def compute_bin_means(self, edges_mm: Floats) -> Floats:
        """Return the mean force between consecutive `edges_mm`. The first force extends to earlier positions."""
        stroke_mm, forces_kn = self
        work = np.append(0, np.cumsum(np.diff(stroke_mm) * (forces_kn[:-1] + forces_kn[1:]) / 2))
        unrecorded_work = forces_kn[0] * np.minimum(edges_mm - stroke_mm[0], 0)
        return np.asarray(np.diff(np.interp(edges_mm, stroke_mm, work) + unrecorded_work) / np.diff(edges_mm))

    def truncate(self, removed_mm: float) -> "CorrectedCurve":
        """Return the curve of a punch that stopped `removed_mm` earlier."""
        is_kept = self.stroke_mm < -removed_mm
        last_kn = np.interp(-removed_mm, self.stroke_mm, self.forces_kn)
        stroke_mm = np.append(self.stroke_mm[is_kept] + removed_mm, 0)
        return CorrectedCurve(stroke_mm, np.append(self.forces_kn[is_kept], last_kn))


@dataclass(frozen=True)
class FeatureExtractor:
    """Converts the curves of one gun and one recipe to feature vectors."""

    offset_kn: float
    """The force before the contact: the sensor's offset, and possibly the clamp force."""
    rise_kn: float
    contact_kn: float
    """The contact threshold above `offset_kn`, or -inf if the recordings start after the contact."""
    compliance_mm_per_kn: float = 0.0
    """Of the gun's frame."""
    window_mm: float = 0.0
    """The length of stroke before the end that the bins cover."""
    scales_bins: bool = False
    """Whether the bins are scaled to each curve's travel, which requires the contact."""
    has_dwell: bool = False
    """Whether the recordings include a dwell, which is then removed."""
    has_final_sink: bool = False
    """Whether the force typically sinks over its last values. The peak before them then counts as the end force."""

    @staticmethod
    def fit(curves: Sequence[Curve], penetration_mm: float | None, clamp_kn: float) -> "FeatureExtractor":
        """Fit to `curves`. Their travel beyond `penetration_mm`, that of the rivet's head, is frame deflection.

        Without `penetration_mm` the deflection stays in the curves.
        """
        first_kn = _compute_median([curve.forces_kn[0] for curve in curves])
        peak_kn = _compute_median([curve.peak_kn for curve in curves])
        extractor = FeatureExtractor(first_kn, peak_kn - first_kn, 0.0, has_dwell=has_typical_dwell(curves))
        if not extractor.has_dwell:
            extractor = replace(extractor, has_final_sink=has_typical_final_sink(curves))
        has_penetration = penetration_mm is not None
        if penetration_mm is None:
            loaded = replace(extractor, contact_kn=MIN_PIERCING_FORCE_FRACTION * extractor.rise_kn)
            penetration_mm = max(loaded._compute_median_travel(curves), curves[0].step_mm)
        contact_kn = extractor._find_contact_threshold(curves, penetration_mm, has_penetration)
        if contact_kn is not None:
            extractor = replace(extractor, contact_kn=contact_kn, scales_bins=True)
        else:
            offset_kn = min(first_kn, clamp_kn)
            extractor = replace(extractor, offset_kn=offset_kn, rise_kn=peak_kn - offset_kn, contact_kn=-np.inf)

        end_kn = _compute_median([curve.forces_kn[-1] for curve in curves]) - extractor.offset_kn
        load_kn = max(end_kn - max(extractor.contact_kn, 0), extractor.rise_kn / 2)
        compliance = (extractor._compute_median_travel(curves) - penetration_mm) / load_kn * has_penetration
        extractor = replace(extractor, compliance_mm_per_kn=min(max(compliance, 0.0), MAX_COMPLIANCE_MM_PER_KN))
        travel_mm = max(extractor._compute_median_travel(curves), penetration_mm / 10)
        return replace(extractor, window_mm=(1 - SKIPPED_TRAVEL_FRACTION) * travel_mm)

    @property
    def bin_edges_mm(self) -> Floats:
        """Shape (BIN_COUNT + 1,), up to 0 at the end of the stroke."""
        return np.linspace(-self.window_mm, 0, BIN_COUNT + 1)

    @property
    def positions_mm(self) -> Floats:
        """The stroke position of each force feature, shape (BIN_COUNT + 1,)."""
        edges_mm = self.bin_edges_mm
        return np.append((edges_mm[:-1] + edges_mm[1:]) / 2, 0)

    def correct_curve(self, curve: Curve) -> CorrectedCurve:
        if self.has_dwell:
            curve = remove_dwell(curve)
        elif self.has_final_sink:
            curve = level_final_sink(curve)
        forces_kn = curve.forces_kn - self.offset_kn
        stroke_mm = np.maximum.accumulate(curve.travel_mm - self.compliance_mm_per_kn * forces_kn)
        return CorrectedCurve(stroke_mm - stroke_mm[-1], forces_kn)

    def remove_idle_travel(self, curve: Curve) -> Curve:
        """Return `curve` from CONTACT_MARGIN_MM before the contact."""
        contact_index = _find_contact_index(curve.forces_kn - self.offset_kn, self.contact_kn)
        start = max(0, contact_index - math.ceil(CONTACT_MARGIN_MM / curve.step_mm))
        return curve._replace(forces_kn=curve.forces_kn[start:])

    def extract_features(self, curve: CorrectedCurve, gauges: Floats) -> Floats:
        """Return the feature vector, shape (FEATURE_COUNT,)."""
        travel_mm = _measure_travel(curve, self.contact_kn)
        edges_mm = self.bin_edges_mm
        if self.scales_bins:
            edges_mm = edges_mm * max(travel_mm * (1 - SKIPPED_TRAVEL_FRACTION) / self.window_mm, 0.01)
        forces_kn = np.append(curve.compute_bin_means(edges_mm), curve.forces_kn[-1])
        return np.concatenate([self.encode_forces(forces_kn), [travel_mm], gauges])

    def measure_travel(self, curve: CorrectedCurve) -> float:
        """Return the travel in mm from the contact, but at least a small positive one."""
        return max(_measure_travel(curve, self.contact_kn), self.window_mm / 100)

    def encode_forces(self, forces_kn: Floats) -> Floats:
        """Convert forces above `offset_kn` to force features."""
        return np.asarray(np.log(np.maximum(forces_kn, 0) + LOG_OFFSET_FRACTION * self.rise_kn))

    def decode_forces(self, features: Floats) -> Floats:
        """Return the forces of a feature vector in kN above `offset_kn`, shape (BIN_COUNT + 1,)."""
        return np.asarray(np.exp(features[FORCE_FEATURES]) - LOG_OFFSET_FRACTION * self.rise_kn)

    def _find_contact_threshold(self, curves: Sequence[Curve], penetration_mm: float, has_recipe: bool) -> float | None:
        """Return the contact threshold in kN, or None if `curves` do not show the first contact."""
        corrected = list(map(self.correct_curve, curves))
        piercing_kn = _compute_median([np.interp(-PIERCING_POSITION * penetration_mm, *curve) for curve in corrected])
        contact_kn = CONTACT_FORCE_FRACTION * piercing_kn
        travels_mm = np.array([_measure_travel(curve, contact_kn) for curve in corrected])
        doubling_mm = np.median([_measure_travel(curve, contact_kn / 2) for curve in corrected] - travels_mm)
        is_complete = np.median(travels_mm) > MIN_TRAVEL_FRACTION * penetration_mm
        is_significant = contact_kn > CONTACT_FORCE_FRACTION * MIN_PIERCING_FORCE_FRACTION * self.rise_kn
        is_steep = doubling_mm < MAX_DOUBLING_FRACTION * penetration_mm
        if not (is_complete and is_significant and is_steep):
            return None
        # A curve that starts under load crosses the threshold too, but at a position that is only noise.
        recorded_mm = np.array([-curve.stroke_mm[0] for curve in corrected])
        idle_mm = recorded_mm - travels_mm
        has_no_idle_travel = np.median(idle_mm) < MIN_IDLE_DOUBLINGS * doubling_mm
        is_noisy = _compute_spread(idle_mm) > max(MAX_CONTACT_SPREAD_MM, curves[0].step_mm / 2)
        is_useless = _compute_spread(travels_mm) > MAX_TRAVEL_SPREAD_RATIO * _compute_spread(recorded_mm)
        return None if has_no_idle_travel and is_useless and (is_noisy or not has_recipe) else contact_kn

    def _compute_median_travel(self, curves: Sequence[Curve]) -> float:
        return _compute_median([_measure_travel(self.correct_curve(curve), self.contact_kn) for curve in curves])


def pad_force_features(values: Floats) -> Floats:
    """Return a feature vector with `values` as its force features, and zeros for the rest."""
    return np.append(values, np.zeros(FEATURE_COUNT - len(values)))


def _compute_median(values: Sequence[float]) -> float:
    return float(np.median(values))


def _compute_spread(values: Floats) -> float:
    """Return the mean absolute deviation from the median."""
    return float(np.abs(values - np.median(values)).mean())


def _find_contact_index(forces_kn: Floats, contact_kn: float) -> int:
    """Return the index at which the force passes `contact_kn` on its first confirmed rise. Earlier noise is ignored."""
    is_confirmed = forces_kn > CONTACT_CONFIRMATION_FACTOR * contact_kn
    confirmed_index = int((is_confirmed if is_confirmed.any() else forces_kn > contact_kn).argmax())
    below = np.flatnonzero(forces_kn[:confirmed_index] <= contact_kn)
    return int(below[-1]) + 1 if len(below) else 0


def _measure_travel(curve: CorrectedCurve, contact_kn: float) -> float:
    """Return the travel in mm from the contact to the end of the stroke."""
    stroke_mm, forces_kn = curve
    contact_index = _find_contact_index(forces_kn, contact_kn)
    if contact_index == 0:
        return -float(stroke_mm[0])
    crossing = slice(contact_index - 1, contact_index + 1)
    return -float(np.interp(contact_kn, forces_kn[crossing], stroke_mm[crossing]))
