"""Calibrated intervals: narrow near the measured recipes, and at least the uncalibrated ones far from them.

Their parameters come from the errors on held-out stacks and from the scatter of repeats.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from spr_runtime.array_types import Bools, Floats
from spr_runtime.calibration.dataset import CalibrationDataset, Predictions
from spr_runtime.calibration.neighbours import LocalEstimate, compute_novelty
from spr_runtime.calibration.records import IntervalParameters
from spr_runtime.model.pipeline import Model
from spr_runtime.quantities import PEAK_FORCE, QUANTITIES

NORMAL_90 = 1.645
"""The half width of a normal distribution's central 90%, in standard deviations."""
MIN_STACKS = 4
"""Fewer stacks cannot estimate the error on a stack that was not measured."""
FAR_ERROR_FRACTION = 0.15
"""The fraction of the uncalibrated error that remains far from the measured stacks. Set on simulated plants."""
MIN_NEAR_VARIANCE_FRACTION = 0.5  # of the variance on held-out stacks, which is never attributed to their distance
AVERAGED_OUT_VARIANCE = 0.4
"""The variance that a mean of three repeats hides, in squared half widths. A row without repeats may be a mean."""
MIN_NEAR_FACTOR = 0.5  # on the model's half width: about its process scatter, which no fit removes
MAX_COMPARED_RECIPES = 100
ASSUMED_REPEAT_COUNT = 3  # the sample size of a standard deviation in a table of means


def approximate_t_quantile(z: float, degrees_of_freedom: float) -> float:
    """Return the t quantile that corresponds to the normal quantile `z`, by the Cornish-Fisher series."""
    return z + (z**3 + z) / (4 * degrees_of_freedom) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * degrees_of_freedom**2)


def approximate_t_90(degrees_of_freedom: float) -> float:
    """Return the half width of the t distribution's central 90%, to 1% from three degrees of freedom on."""
    return approximate_t_quantile(NORMAL_90, max(degrees_of_freedom, MIN_STACKS - 1))


def compute_half_width(
    parameters: IntervalParameters, estimate: LocalEstimate, known_width: Any, uncalibrated_width: Any, scale: Any
) -> Any:
    """Return the half width of one joint's interval, or an array for many.

    `known_width` is the model's half width with known frictions. The offsets and widths of `estimate`, and
    `parameters.least`, are multiples of `scale`.
    """
    near = np.maximum(parameters.near * known_width, parameters.least * scale)
    if parameters.stacks < MIN_STACKS:
        near = np.maximum(near, np.hypot(uncalibrated_width, parameters.least * scale))
    # With distance, the estimate of the model's own error is lost first. The fitted conditions stay valid farther.
    far_square = np.maximum(near, known_width) ** 2 + (parameters.far * known_width) ** 2
    square = near**2 + estimate.novelty * (far_square - near**2)
    square = estimate.confidence * square + (1 - estimate.confidence) * np.maximum(square, uncalibrated_width**2)
    width = np.maximum((square + (estimate.unapplied_offset * scale) ** 2) ** 0.5, estimate.min_half_width * scale)
    return width * (known_width > 0)  # a force that is set has no interval


class HeldOutErrors(NamedTuple):
    """Arrays of shape (joints, names), from a fit that excluded each joint's stack."""

    errors: Floats
    half_widths: Floats
    """The model's, with known frictions."""
    distances: Floats
    """In steps, to the nearest recipe in that fit."""


def fit_intervals(
    dataset: CalibrationDataset, used: Bools, uncorrected: Predictions, held_out: HeldOutErrors
) -> dict[str, IntervalParameters]:
    """Return the parameters of each quantity that has a held-out error where `used`, shape (joints, names), is true."""
    scored = used & np.isfinite(held_out.errors)
    columns = np.flatnonzero(scored.any(axis=0)).tolist()
    squares_before = dataset.compute_squared_errors(uncorrected)
    variances_before = {column: squares_before[used[:, column], column].mean() for column in columns}
    recipes = dataset.groups.recipes
    is_unrepeated = np.bincount(recipes)[recipes] == 1
    parameters = {}
    for column in columns:
        rows = scored[:, column]
        # A plant's deviation affects all quantities, so the median variance counts as much as this quantity's.
        variance_before = (variances_before[column] + np.median(list(variances_before.values()))) / 2
        far = NORMAL_90 * FAR_ERROR_FRACTION * math.sqrt(variance_before)
        stack_count = dataset.count_stacks(rows)
        column_errors = HeldOutErrors(*(field[rows, column] for field in held_out))
        parameters[dataset.names[column]] = IntervalParameters(
            near=_fit_near_factor(column_errors, far, is_unrepeated[rows].mean(), stack_count),
            far=far,
            least=_compute_repeat_half_width(dataset, column, used),
            stacks=stack_count,
        )
    return parameters


def fit_unmeasured_intervals(
    dataset: CalibrationDataset, model: Model, fitted_model: Model, near: float = 1.0
) -> dict[str, IntervalParameters]:
    """Return the parameters of the quantities that the lab did not measure.

    The fit shifts these too, and no measurement confirms the shift, so their intervals include it.
    """
    stride = 1 + len(dataset.typical_indices) // MAX_COMPARED_RECIPES
    joints = [dataset.joints[index] for index in dataset.typical_indices[::stride]]
    before, after = (
        variant.predict_unchecked(joints, [variant.nominal_noise] * len(joints)) for variant in (model, fitted_model)
    )
    pairs = [(old, new) for old, new in zip(before, after, strict=True) if not old.defects and not new.defects]
    parameters = {}
    for name in model.card.intervals:
        if name in QUANTITIES and name not in dataset.names and pairs:
            old, new = np.array([[result.value(name) for result in pair] for pair in pairs], float).T
            shifts = new / old - 1 if name == PEAK_FORCE else new - old
            rms_shift = math.sqrt(np.mean(np.nan_to_num(shifts) ** 2))
            parameters[name] = IntervalParameters(near=near, far=0, least=rms_shift, stacks=0)
    return parameters


def _fit_near_factor(held_out: HeldOutErrors, far: float, unrepeated_fraction: float, stack_count: int) -> float:
    total = approximate_t_90(stack_count - 1) ** 2 * float(np.mean((held_out.errors / held_out.half_widths) ** 2))
    due_to_distance = (1 + far**2) * float(compute_novelty(held_out.distances).mean())
    square = max(total - due_to_distance, MIN_NEAR_VARIANCE_FRACTION * total)
    square += AVERAGED_OUT_VARIANCE * unrepeated_fraction
    # A table without repeats shows no scatter, so the model's own interval is the lower bound.
    return math.sqrt(max(square, unrepeated_fraction, MIN_NEAR_FACTOR**2))


def _compute_repeat_half_width(dataset: CalibrationDataset, column: int, used: Bools) -> float:
    """Return the half width that contains 90% of the repeats about their recipe's mean, or 0 if there are none."""
    name = dataset.names[column]
    measured = dataset.measured[:, column]
    scales = dataset.compute_offset_scales(dataset.measured)[:, column]
    sum_of_squares = 0.0
    degrees_of_freedom = 0
    for repeats in dataset.repeats:
        indices = repeats[used[repeats, column]]
        if len(indices) > 1:
            sum_of_squares += len(indices) * measured[indices].var() / scales[indices].mean() ** 2
            degrees_of_freedom += len(indices) - 1
        for index in indices.tolist():
            if name in (deviations := dataset.rows[index].deviations):
                sum_of_squares += (ASSUMED_REPEAT_COUNT - 1) * (deviations[name] / scales[index]) ** 2
                degrees_of_freedom += ASSUMED_REPEAT_COUNT - 1
    if not degrees_of_freedom:
        return 0.0
    return approximate_t_90(degrees_of_freedom) * math.sqrt(sum_of_squares / degrees_of_freedom)
