"""Detection of a curve at another force level, for a recipe without a model to supply signatures of wrong parts."""

import math
from collections.abc import Sequence

import numpy as np

from spr_runtime.array_types import Floats
from spr_runtime.monitoring.features import BIN_COUNT, CorrectedCurve, FeatureExtractor

MIN_THRESHOLD = 0.045  # of the RMS difference of the log forces
OTHER_PROGRAM_THRESHOLD = 0.06  # forces that differ by about 10%
MAX_ALARM_FACTOR = 3.0  # on the false alarm rate, to keep the threshold below OTHER_PROGRAM_THRESHOLD


class LevelTest:
    """Compares curves that are scaled to one length, with equal weight on each part."""

    def __init__(self, extractor: FeatureExtractor, curves: Sequence[CorrectedCurve], false_alarm_rate: float) -> None:
        self._extractor = extractor
        levels = np.array(list(map(self._compute_levels, curves)))
        self._mean = levels.mean(axis=0)
        strict, lenient = (_estimate_threshold(levels, factor * false_alarm_rate) for factor in (MAX_ALARM_FACTOR, 1))
        self._threshold = max(MIN_THRESHOLD, strict, min(lenient, OTHER_PROGRAM_THRESHOLD))

    def compute_departure(self, curve: CorrectedCurve) -> float:
        """Return the RMS difference from the taught mean curve, relative to its threshold."""
        return math.sqrt(np.square(self._compute_levels(curve) - self._mean).mean()) / self._threshold

    def _compute_levels(self, curve: CorrectedCurve) -> Floats:
        edges_mm = np.linspace(-self._extractor.measure_travel(curve), 0, BIN_COUNT + 1)
        return self._extractor.encode_forces(curve.compute_bin_means(edges_mm))


def _estimate_threshold(levels: Floats, false_alarm_rate: float) -> float:
    """Good curves vary in about two modes, so the mean square over its taught value is F(2, 2n - 2) distributed."""
    count = len(levels)
    mean_square = float(levels.var(axis=0, ddof=1).mean()) * (1 + 1 / count)
    return math.sqrt(mean_square * (count - 1) * (math.pow(false_alarm_rate, -1 / (count - 1)) - 1))
