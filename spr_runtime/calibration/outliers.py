"""Outlier detection and rejection: implausible columns, misplaced decimal points, and values far from their repeats."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from spr_runtime.array_types import Bools, Floats
from spr_runtime.calibration.dataset import CalibrationDataset
from spr_runtime.calibration.intervals import NORMAL_90
from spr_runtime.calibration.records import MeasuredJoint, Outlier
from spr_runtime.errors import InputError
from spr_runtime.quantities import BUTTON_MEASURES, MEASURES, QUANTITIES, Quantity
from spr_runtime.recipe.joint import Joint

MAD_TO_STANDARD_DEVIATION = 1.483
DECIMAL_SHIFT_FACTORS = (0.1, 10.0, 0.01, 100.0, 0.001)
DECIMAL_SHIFT_THRESHOLD = 3.5  # in standard deviations, for an error that a misplaced decimal point explains
EXTREME_THRESHOLD = 7.0  # in standard deviations, for any other error
MAX_UNEXPLAINED_FRACTION = 0.4  # of the error, after the decimal point is corrected
MIN_SCATTER_FRACTION = 0.6  # of the standard deviation that the model predicts
MAX_RATIO = 5.0
SUMMED_SIDES_RATIOS = (1.4, 2.6)  # of measured to predicted lengths: twice those of a usual plant
MAX_EXCESS_MM = 0.8  # of a column's median over its prediction, if summed sides cannot explain it
RATIO_QUANTITIES = ("interlock_mm", "effective_length_mm", "bottom_thickness_mm", "min_thickness_mm", "peak_force_kn")
"""The quantities that are rarely near 0, so that their ratio to the prediction is meaningful."""
MAX_BUTTON_DIFFERENCES = {"button_diameter_mm": 0.15, "button_height_mm": 0.35}  # as fractions of the prediction

THICKNESS_MEASURES = ("bottom_thickness_mm", "min_thickness_mm")
GAUGE_TOLERANCE = 0.08
MIN_GAUGE_ROW_FRACTION = 0.8


def is_gauge_column(thicknesses: Sequence[tuple[Joint, float]]) -> bool:
    """Return whether nearly all values, in mm, equal the thickness of their joint's bottom sheet before riveting."""
    match_count = sum(abs(value / joint.bottom.thickness_mm - 1) < GAUGE_TOLERANCE for joint, value in thicknesses)
    return match_count > MIN_GAUGE_ROW_FRACTION * len(thicknesses)


def remove_gauge_columns(rows: Sequence[MeasuredJoint]) -> list[MeasuredJoint]:
    """Remove the sheet gauges that a calibration of format 1 may have stored as a measure."""
    gauge_names = {
        name
        for name in THICKNESS_MEASURES
        if is_gauge_column([(Joint.from_dict(row.joint), row.measured[name]) for row in rows if name in row.measured])
    }
    cleaned = []
    for row in rows:
        measured = {name: value for name, value in row.measured.items() if name not in gauge_names}
        cleaned.append(row.model_copy(update={"measured": measured}))
    return cleaned


def select_plausible_values(dataset: CalibrationDataset, predicted: Floats) -> Bools:
    """Return which measured values are physically possible, shape (joints, names).

    Raise `InputError` for a column that is mostly implausible, such as one in another unit. A column about the button
    is only deselected: the die sets the button's size, so a very different value has other end points.
    """
    low, high = np.array([QUANTITIES[name].plausible_range for name in dataset.names]).reshape(-1, 2).T
    is_plausible = (low <= dataset.measured) & (dataset.measured <= high)
    for column, name in enumerate(dataset.names):
        has_value = np.isfinite(dataset.measured[:, column])
        if name in BUTTON_MEASURES:
            ratios = (dataset.measured[:, column] / np.maximum(predicted[:, column], 0.01))[has_value]
            ratios = ratios[np.isfinite(ratios)]
            is_plausible[:, column] &= bool(len(ratios)) and abs(np.median(ratios) - 1) < MAX_BUTTON_DIFFERENCES[name]
            continue
        if 2 * is_plausible[:, column].sum() < has_value.sum():
            row = dataset.rows[int((has_value & ~is_plausible[:, column]).argmax())]
            value, minimum, maximum = row.measured[name], float(low[column]), float(high[column])
            text = f"{name} must be a number from {minimum:g} to {maximum:g}, not {value:g}"
            error = InputError(text, "implausible_value", quantity=name, value=value, minimum=minimum, maximum=maximum)
            raise error.with_context(f"line {row.line}", line=row.line)
        compared = has_value & (predicted[:, column] > 0)
        if name in RATIO_QUANTITIES and compared.any():
            _check_median_ratio(name, dataset.measured[compared, column], predicted[compared, column])
    return np.asarray(is_plausible)


def _check_median_ratio(name: str, measured: Floats, predicted: Floats) -> None:
    ratio = float(np.median(measured / predicted))
    text = f"{name} is {ratio:.2g} times what the model predicts"
    if not 1 / MAX_RATIO < ratio < MAX_RATIO:
        raise InputError(f"{text}: is it in another unit?", "suspected_wrong_unit", quantity=name, ratio=ratio)
    max_ratio = SUMMED_SIDES_RATIOS[1] if name == "interlock_mm" else 2
    if name in MEASURES and ratio > max_ratio and np.median(measured - predicted) > MAX_EXCESS_MM:
        text += ": does its column contain another measure?"
        raise InputError(text, "suspected_wrong_measure", quantity=name, ratio=ratio)


class _Deviation(NamedTuple):
    joint_index: int
    error: float
    """The measured value minus the expected one."""
    standard_deviation: float


class _DecimalShift(NamedTuple):
    written: float
    """A number in the row: the joint's value, or that of one side."""
    corrected: float
    joint_value: float
    """The joint's value after the correction."""


def find_outliers(dataset: CalibrationDataset, residuals: Floats, half_widths: Floats) -> tuple[Bools, list[Outlier]]:
    """Return the mask of the values to reject, and all outliers, including those that are kept.

    `residuals` come from a robust fit. They, `half_widths` and the mask have shape (joints, names).
    """
    is_rejected = np.zeros(residuals.shape, bool)
    outliers = []
    for column, name in enumerate(dataset.names):
        for deviation in _compute_deviations(dataset, column, residuals[:, column], half_widths[:, column] / NORMAL_90):
            index, error, sigma = deviation
            if outlier := classify_value(dataset.rows[index], QUANTITIES[name], error, sigma):
                is_rejected[index, column] = not outlier.kept
                outliers.append(outlier)
    return is_rejected, sorted(outliers, key=lambda outlier: outlier.line)


def _compute_deviations(
    dataset: CalibrationDataset, column: int, residuals: Floats, model_sigmas: Floats
) -> Iterator[_Deviation]:
    """Compare each value with its repeats, which describe the plant best, or with the fit if it has none."""
    has_value = np.isfinite(residuals)
    if not has_value.any():
        return
    fit_factor = MAD_TO_STANDARD_DEVIATION * float(np.median(np.abs(residuals / model_sigmas)[has_value]))
    fit_sigmas = model_sigmas * max(1.0, fit_factor)
    groups = [repeats[has_value[repeats]] for repeats in dataset.repeats]
    differences = np.concatenate([np.abs(np.diff(residuals[np.sort(repeats)])) for repeats in groups])
    scatter = MAD_TO_STANDARD_DEVIATION * float(np.median(differences)) / np.sqrt(2) if len(differences) else 0.0
    repeat_sigmas = np.maximum(scatter, MIN_SCATTER_FRACTION * model_sigmas)
    measured = dataset.measured[:, column]
    # Repeats can agree on a poor joint. If they agree on ten times the fitted value, all have a typing error.
    is_too_large = (dataset.names[column] in RATIO_QUANTITIES) & (measured > MAX_RATIO * (measured - residuals))

    for repeats in filter(len, groups):
        centre = float(np.median(residuals[repeats]))
        best = repeats[np.abs(residuals[repeats]).argmin()]
        if len(repeats) == 2 or abs(residuals[best]) < DECIMAL_SHIFT_THRESHOLD * fit_sigmas[best] < abs(centre):
            centre = residuals[best]
        for index in repeats.tolist():
            if len(repeats) == 1 or is_too_large[index]:
                yield _Deviation(index, residuals[index], fit_sigmas[index])
            else:
                yield _Deviation(index, residuals[index] - centre, repeat_sigmas[index])


def classify_value(row: MeasuredJoint, quantity: Quantity, error: float, sigma: float) -> Outlier | None:
    """Return the outlier, if the row's value is one. `error` is that value minus the expected one."""
    if abs(error) < DECIMAL_SHIFT_THRESHOLD * sigma:
        return None
    value = row.measured[quantity.name]
    expected = value - error
    reason = f"{quantity.name} is {value:g} where about {expected:z.2f} is expected"
    shift = min(_list_decimal_shifts(row, quantity), key=lambda shift: abs(shift.joint_value - expected))
    tolerance = min(MAX_UNEXPLAINED_FRACTION * abs(error), EXTREME_THRESHOLD * sigma)
    is_extreme = abs(error) >= EXTREME_THRESHOLD * sigma
    # A quantity that is often near 0, such as the cavity, can be ten times its repeats without a typing error.
    if abs(shift.joint_value - expected) < tolerance and (is_extreme or quantity.name in RATIO_QUANTITIES):
        reason += f": is {shift.written:g} a typing error for {shift.corrected:g}?"
        return Outlier(line=row.line, quantity=quantity.name, reason=reason)
    if not is_extreme:
        return None
    # Rejecting a poor joint that is no typing error would make the plant look better than it is.
    is_optimistic = error > 0 and quantity.max_limit_name is None
    low, high = quantity.plausible_range
    return Outlier(
        line=row.line, quantity=quantity.name, reason=reason, kept=low <= value <= high and not is_optimistic
    )


def _list_decimal_shifts(row: MeasuredJoint, quantity: Quantity) -> Iterator[_DecimalShift]:
    value = row.measured[quantity.name]
    sides = row.sides.get(quantity.name)
    for factor in DECIMAL_SHIFT_FACTORS:
        yield _DecimalShift(value, factor * value, factor * value)
        if sides:
            for side, other_side in (sides, sides[::-1]):
                if abs(factor * side - other_side) < abs(side - other_side):
                    yield _DecimalShift(side, factor * side, quantity.combine_sides(factor * side, other_side))
