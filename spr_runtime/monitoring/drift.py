"""Drift detection: an exponentially weighted moving average (EWMA) of a recipe's joints against the taught mean."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from pydantic import Field

from spr_runtime.array_types import Floats
from spr_runtime.outcome import Interval
from spr_runtime.quantities import get_unit
from spr_runtime.storage import StrictModel

EWMA_WEIGHT = 0.05  # of the newest joint
CONTROL_LIMIT_STDS = 4.0  # standard deviations of the EWMA about the taught mean
SHAPE_LIMIT_FACTOR = 5.0  # times the expected squared distance of the EWMA of good joints' feature vectors
HYSTERESIS_FRACTION = 0.7  # of the control limit: a reported drift clears when the EWMA is back within it
RATE_DECAY = 0.99  # per joint, of the weights in the fit of the drift rate
MIN_RATE_Z_SCORE = 1.5  # by the formula for equal weights, which gives twice the true standard error
MAX_FORECAST_JOINTS = 100_000
CURVE_SHAPE = "force_curve"


class QuantityStatistics(NamedTuple):
    """The distribution of a quantity among the taught joints."""

    mean: float
    std: float


class Drift(NamedTuple):
    subject: str
    """The name of a quantity, or CURVE_SHAPE."""
    change: float | None = None
    """The EWMA minus the taught mean."""
    joints_left: int | None = None
    """The number of joints until a typical one reaches a limit at the current rate, if the drift is towards one."""

    def __str__(self) -> str:
        if self.change is None:
            return "the force curve has drifted from its taught shape"
        unit = get_unit(self.subject)
        text = f"{self.subject} has drifted by {self.change:+.{unit.decimals}f} {unit.symbol}"
        if self.joints_left is None:
            return text
        if self.joints_left == 0:
            return f"{text}, and has reached its limit"
        return f"{text}, and reaches its limit in about {self.joints_left:,} joints"


class QuantityTrend(NamedTuple):
    """The chart of one quantity's change from its taught mean.

    The sums are those of a weighted linear regression of the change on the age, which is counted in joints.
    """

    ewma: float = 0.0
    is_drifting: bool = False
    weight_sum: float = 0.0
    age_sum: float = 0.0
    age_square_sum: float = 0.0
    change_sum: float = 0.0
    change_square_sum: float = 0.0
    product_sum: float = 0.0

    def add_change(self, change: float, control_limit: float) -> "QuantityTrend":
        ewma = self.ewma + EWMA_WEIGHT * (change - self.ewma)
        return QuantityTrend(
            ewma,
            _exceeds_control_limit(abs(ewma), control_limit, self.is_drifting),
            RATE_DECAY * self.weight_sum + 1,
            RATE_DECAY * (self.age_sum + self.weight_sum),
            RATE_DECAY * (self.age_square_sum + 2 * self.age_sum + self.weight_sum),
            RATE_DECAY * self.change_sum + change,
            RATE_DECAY * self.change_square_sum + change**2,
            RATE_DECAY * (self.product_sum + self.change_sum),
        )

    def estimate_rate(self) -> float:
        """Return the change per joint, or 0 if it is not significant."""
        age_variation = max(self.age_square_sum - self.age_sum**2 / self.weight_sum, 1.0)
        rate = (self.age_sum * self.change_sum / self.weight_sum - self.product_sum) / age_variation
        variance = self.change_square_sum / self.weight_sum - (self.change_sum / self.weight_sum) ** 2
        return rate if rate**2 * age_variation > MIN_RATE_Z_SCORE**2 * variance else 0.0


class DriftState(StrictModel):
    trends: dict[str, QuantityTrend] = Field(default_factory=dict)
    """By the quantity's name."""
    shape_ewma: tuple[float, ...] = ()
    """Of the feature residuals."""
    is_shape_drifting: bool = False


class EwmaDriftDetector:
    """EWMA control charts for one recipe: one for each quantity, and one for the curve's shape."""

    def __init__(
        self,
        statistics: Mapping[str, QuantityStatistics],
        whitening: Floats,
        mean_squared_distance: float,
        taught_count: int,
    ) -> None:
        self.statistics = statistics
        self._whitening = whitening
        # The variance of the EWMA plus that of the taught mean, relative to the variance of one joint.
        variance_ratio = EWMA_WEIGHT / (2 - EWMA_WEIGHT) + 1 / taught_count
        self._control_limit_stds = CONTROL_LIMIT_STDS * math.sqrt(variance_ratio)
        self._shape_control_limit = SHAPE_LIMIT_FACTOR * mean_squared_distance * variance_ratio

    def add_joint(self, state: DriftState, values: Mapping[str, float | None], residual: Floats) -> DriftState:
        """Return the state after a joint with the quantities `values` and the feature `residual`."""
        trends = {}
        for name, (mean, std) in self.statistics.items():
            trend = state.trends.get(name, QuantityTrend())
            change = trend.ewma if (value := values[name]) is None else value - mean
            trends[name] = trend.add_change(change, self._control_limit_stds * std)
        previous = np.array(state.shape_ewma) if len(state.shape_ewma) == len(residual) else 0.0
        shape_ewma = previous + EWMA_WEIGHT * (residual - previous)
        distance = float(np.square(self._whitening @ shape_ewma).sum())
        is_drifting = _exceeds_control_limit(distance, self._shape_control_limit, state.is_shape_drifting)
        return DriftState.model_construct(
            trends=trends, shape_ewma=tuple(shape_ewma.tolist()), is_shape_drifting=is_drifting
        )

    def compute_running_means(self, state: DriftState) -> dict[str, float]:
        return {name: mean + state.trends[name].ewma for name, (mean, _) in self.statistics.items()}

    def list_drifts(self, state: DriftState, bounds: Mapping[str, Interval]) -> list[Drift]:
        """Return the current drifts. `bounds` are the limits of the quantities."""
        drifts = []
        for name, (mean, _) in self.statistics.items():
            if (trend := state.trends.get(name)) and trend.is_drifting:
                rate = trend.estimate_rate()
                current = mean + trend.ewma + rate / EWMA_WEIGHT  # the last term is the lag
                drifts.append(Drift(name, trend.ewma, _forecast_joints_to_limit(current, rate, bounds.get(name))))
        return drifts or [Drift(CURVE_SHAPE)] * state.is_shape_drifting


def _exceeds_control_limit(magnitude: float, control_limit: float, is_drifting: bool) -> bool:
    return magnitude > (HYSTERESIS_FRACTION if is_drifting else 1) * control_limit


def _forecast_joints_to_limit(current: float, rate: float, bounds: Interval | None) -> int | None:
    if bounds is None:
        return None
    lower, upper = bounds
    if not lower <= current <= upper:
        return 0
    joint_count = ((upper if rate > 0 else lower) - current) / rate if rate else math.inf
    return math.ceil(float(f"{joint_count:.2g}")) if joint_count < MAX_FORECAST_JOINTS else None
