"""Robust selection of the good joints among those that are given for teaching."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from spr_runtime.errors import Reason
from spr_runtime.monitoring.baseline import BaselineDistribution
from spr_runtime.monitoring.features import Sample
from spr_runtime.monitoring.recipe_model import RecipeModel
from spr_runtime.monitoring.reference import MIN_INLIER_COUNT

CORE_FRACTION = 0.55  # the most typical joints, against which the others are first tested
STRICT_FALSE_ALARM_RATE = 0.005
LENIENT_FALSE_ALARM_RATE = 1e-5  # rejecting the rarest good joints would permanently raise the monitor's false alarms
MAX_ISOLATED_FRACTION = 0.15  # if more joints fail even the lenient test, the doubtful ones are left out too

ModelFit = Callable[[Sequence[Sample], float], RecipeModel]
"""Fits a recipe's model to samples, for a false alarm rate."""


def reject_outliers(samples: Sequence[Sample], fit_model: ModelFit) -> tuple[RecipeModel, dict[int, Reason]]:
    """Return the model of the inliers, and the reason for each outlier by its index in `samples`.

    Faults in the fit would mask each other. So it starts from a core, and readmits only the joints that it would pass.
    """
    features = BaselineDistribution(None, samples, None).features
    deviations = np.abs(features - np.median(features, axis=0))
    robust_distances = np.square(deviations / np.maximum(np.median(deviations, axis=0), 1e-3)).sum(axis=1)
    core_count = max(MIN_INLIER_COUNT - 1, math.floor(CORE_FRACTION * len(samples)))
    candidates = sorted(np.argsort(robust_distances)[core_count:].tolist())
    recipe, outliers = _readmit_samples(samples, candidates, fit_model, STRICT_FALSE_ALARM_RATE)
    if not outliers:
        return recipe, outliers
    lenient = fit_model(recipe.samples, LENIENT_FALSE_ALARM_RATE)
    fault_count = sum(bool(lenient.compare_sample(samples[index]).anomalies) for index in outliers)
    if fault_count > MAX_ISOLATED_FRACTION * len(samples):
        return recipe, outliers
    return _readmit_samples(samples, list(outliers), fit_model, LENIENT_FALSE_ALARM_RATE)


def _readmit_samples(
    samples: Sequence[Sample], candidates: list[int], fit_model: ModelFit, false_alarm_rate: float
) -> tuple[RecipeModel, dict[int, Reason]]:
    """Fit to all but the indices in `candidates`, and add those that pass, until none does."""
    while True:
        recipe = fit_model(
            [sample for index, sample in enumerate(samples) if index not in candidates], false_alarm_rate
        )
        outliers = {
            index: anomalies[0].reason
            for index in candidates
            if (anomalies := recipe.compare_sample(samples[index]).anomalies)
        }
        if len(outliers) == len(candidates):
            return recipe, outliers
        candidates = list(outliers)
