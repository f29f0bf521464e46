"""The capability of one quantity against its limits, from samples of the process and the model's uncertainty."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from spr_runtime.array_types import Floats
from spr_runtime.outcome import Interval
from spr_runtime.selection.verification import replace_infinity

UNEXPLAINED = "unexplained"
NORMAL = NormalDist()
NORMAL_90 = NORMAL.inv_cdf(0.95)
MIN_MODEL_FRACTION = 0.3  # of a prediction's half width: the least that is attributed to the model


class Index(NamedTuple):
    cpk: float
    reject_rate: float


@dataclass(frozen=True, slots=True, kw_only=True)
class LimitCapability:
    """The capability against the limits on one quantity. All lengths and forces are in that quantity's unit."""

    quantity: str
    minimum: float
    maximum: float
    is_assumed: bool
    mean: float
    process_std: float
    """The standard deviation between repeats."""
    model_half_width: float
    """The model's uncertainty: the true mean is within this distance of `mean` with a probability of 90%."""
    cpk: float
    reject_rate: float
    """The fraction of joints outside the limits, if the true mean is `mean`."""
    cpk_interval: Interval
    """The range of `cpk` over the model's uncertainty."""
    reject_rate_interval: Interval
    contributions: dict[str, float]
    """The fraction of the process's variance that each source causes, the largest first."""

    def as_dict(self) -> dict[str, Any]:
        return {
            "quantity": self.quantity,
            "minimum": replace_infinity(self.minimum),
            "maximum": replace_infinity(self.maximum),
            "assumed": self.is_assumed,
            "mean": self.mean,
            "process_std": self.process_std,
            "model_half_width": self.model_half_width,
            "cpk": replace_infinity(self.cpk),
            "cpk_interval": list(map(replace_infinity, self.cpk_interval)),
            "reject_rate": self.reject_rate,
            "reject_rate_interval": list(self.reject_rate_interval),
            "contributions": self.contributions,
        }


def compute_index(samples: Floats, bounds: Interval) -> Index:
    """Return Cpk and the reject rate of a normal distribution, or the samples' own rate if skew makes that higher."""
    minimum, maximum = bounds
    mean, std = float(samples.mean()), float(samples.std())
    observed_rate = float(((samples < minimum) | (samples > maximum)).mean())
    if not np.ptp(samples):
        return Index(convert_rate_to_cpk(observed_rate), observed_rate)
    distances = ((mean - minimum) / std, (maximum - mean) / std)
    return Index(min(distances) / 3, max(sum(NORMAL.cdf(-distance) for distance in distances), observed_rate))


def convert_rate_to_cpk(reject_rate: float) -> float:
    """Return the Cpk of a normal process with `reject_rate` at one limit, and 0 for a rate of 50% or more."""
    return abs(NORMAL.inv_cdf(min(reject_rate, 0.5))) / 3 if reject_rate else math.inf


def compute_model_half_width(half_width: float, reference_std: float) -> float:
    """Return a prediction's `half_width` without the assumed scatter that it includes, which has `reference_std`."""
    return math.sqrt(max(half_width**2 - (NORMAL_90 * reference_std) ** 2, (MIN_MODEL_FRACTION * half_width) ** 2))


def compute_contributions(samples: Floats, draws: Floats, source_names: Sequence[str]) -> dict[str, float]:
    """Return each source's fraction of the variance of `samples`. `draws` is as in `Repeats`."""
    if not np.ptp(samples):
        return {}
    correlations = draws.T @ (samples - samples.mean()) / (len(samples) * samples.std())
    fractions: dict[str, float] = defaultdict(float)
    for name, correlation in zip(source_names, correlations.tolist(), strict=True):
        fractions[name] += correlation**2
    fractions[UNEXPLAINED] = max(0.0, 1 - sum(fractions.values()))
    return dict(sorted(fractions.items(), key=lambda item: -item[1]))


def assess_samples(
    quantity: str,
    samples: Floats,
    bounds: Interval,
    model_half_width: float,
    contributions: dict[str, float],
    is_assumed: bool = False,
) -> LimitCapability:
    mean = float(samples.mean())
    index = compute_index(samples, bounds)
    offset_to_centre = min(max(sum(bounds) / 2 - mean, -model_half_width), model_half_width)
    shifted = [compute_index(samples + offset, bounds) for offset in (-model_half_width, model_half_width)]
    cpks, rates = zip(index, *shifted, compute_index(samples + offset_to_centre, bounds), strict=True)
    return LimitCapability(
        quantity=quantity,
        minimum=bounds[0],
        maximum=bounds[1],
        is_assumed=is_assumed,
        mean=mean,
        process_std=float(samples.std()) if np.ptp(samples) else 0.0,
        model_half_width=model_half_width,
        cpk=index.cpk,
        reject_rate=index.reject_rate,
        cpk_interval=(min(cpks), max(cpks)),
        reject_rate_interval=(min(rates), max(rates)),
        contributions=contributions,
    )
