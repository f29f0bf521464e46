"""Detection of a curve that lacks the force drop at piercing.

The drop moves from joint to joint, so the mean curve hardly shows it. It is therefore located in each curve, and the
curves are compared at their own drops.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from spr_runtime.array_types import Floats
from spr_runtime.errors import Reason
from spr_runtime.monitoring.baseline import compute_prediction_factor
from spr_runtime.monitoring.features import CorrectedCurve, FeatureExtractor

GRID_POINT_COUNT = 256
SEARCH_RANGE = (0.05, 0.9)  # fractions of the stroke
WINDOW_MARGIN = 0.08  # of the stroke, on each side of the taught drops
WINDOW_MARGIN_STDS = 3.0  # of their position, if that is more
MAD_TO_STD = 1.4826
MIN_DEPTH_FRACTION = 0.03  # of the rise: a smaller typical drop is not tested
DEPTH_OFFSET_FRACTION = 0.002  # of the rise: keeps the logarithm of a depth finite
THRESHOLD_FRACTION_RANGE = (0.15, 0.45)  # of the typical depth


class DropWindow(NamedTuple):
    points: slice
    """Of the grid."""
    taught_depth_kn: float
    min_depth_kn: float


class PiercingDropTest:
    """Tests for each drop that all the taught curves show."""

    def __init__(self, extractor: FeatureExtractor, curves: Sequence[CorrectedCurve], false_alarm_rate: float) -> None:
        self._rise_kn = extractor.rise_kn
        self._grid_mm = np.linspace(-extractor.window_mm, 0, GRID_POINT_COUNT + 1)
        self._std_factor = compute_prediction_factor(false_alarm_rate, len(curves))
        forces_kn = np.array([curve.compute_bin_means(self._grid_mm) for curve in curves])
        start, stop = (round(GRID_POINT_COUNT * fraction) for fraction in SEARCH_RANGE)
        self._windows = list(self._find_windows(forces_kn, start, stop))

    def detect_missing_drop(self, curve: CorrectedCurve) -> Reason | None:
        if not self._windows:
            return None
        forces_kn = curve.compute_bin_means(self._grid_mm)
        for points, taught_kn, min_kn in self._windows:
            if (depth_kn := float(_compute_drawdowns(forces_kn[points]).max())) < min_kn:
                text = f"the force drops by {depth_kn:.1f} kN at piercing, where {taught_kn:.1f} kN was taught"
                return Reason("piercing_drop_missing", text, {"depth_kn": depth_kn, "taught_kn": taught_kn})
        return None

    def _find_windows(self, forces_kn: Floats, start: int, stop: int) -> Iterator[DropWindow]:
        """Yield the window of the deepest drop from `start` to `stop`, then those on each side of it."""
        if stop - start < WINDOW_MARGIN * GRID_POINT_COUNT:
            return
        drawdowns_kn = _compute_drawdowns(forces_kn[:, start:stop])
        if np.median(drawdowns_kn.max(axis=1)) < MIN_DEPTH_FRACTION * self._rise_kn:
            return
        troughs = start + drawdowns_kn.argmax(axis=1)
        peaks = [start + row[start : trough + 1].argmax() for row, trough in zip(forces_kn, troughs, strict=True)]
        spread = MAD_TO_STD * float(np.median(np.abs(troughs - np.median(troughs))))
        margin = max(WINDOW_MARGIN * GRID_POINT_COUNT, WINDOW_MARGIN_STDS * spread)
        first, last = max(start, int(np.median(peaks) - margin)), min(stop, int(np.median(troughs) + margin))

        offset_kn = DEPTH_OFFSET_FRACTION * self._rise_kn
        depths_kn = _compute_drawdowns(forces_kn[:, first:last]).max(axis=1)
        logarithms = np.log(depths_kn + offset_kn)
        bound_kn = math.exp(logarithms.mean() - self._std_factor * logarithms.std(ddof=1)) - offset_kn
        taught_kn = float(np.median(depths_kn))
        normal_bound_kn = taught_kn - self._std_factor * depths_kn.std(ddof=1)  # shallow drops are not log-normal
        threshold_kn = float(np.clip(normal_bound_kn, *np.multiply(THRESHOLD_FRACTION_RANGE, taught_kn)))
        yield DropWindow(slice(first, last), taught_kn, min(bound_kn, threshold_kn))
        yield from self._find_windows(forces_kn, start, first)
        yield from self._find_windows(forces_kn, last, stop)


def _compute_drawdowns(forces_kn: Floats) -> Floats:
    """Return how far each force is below the highest earlier one along the last axis."""
    return np.asarray(np.maximum.accumulate(forces_kn, axis=-1) - forces_kn)
