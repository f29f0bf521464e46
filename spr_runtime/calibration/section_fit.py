"""Fitting the conditions, tools and offsets to measured sections and forces, with cross-validation by stack."""

import math
from collections.abc import Sequence

import numpy as np

from spr_runtime.array_types import Bools, Floats
from spr_runtime.calibration.corrections import PlantCorrection
from spr_runtime.calibration.dataset import CalibrationDataset
from spr_runtime.calibration.intervals import MIN_STACKS, HeldOutErrors, fit_intervals, fit_unmeasured_intervals
from spr_runtime.calibration.neighbours import NeighbourRegression
from spr_runtime.calibration.offsets import OFFSET_QUANTITIES
from spr_runtime.calibration.outliers import find_outliers, select_plausible_values
from spr_runtime.calibration.plausibility import find_implausible_fit
from spr_runtime.calibration.records import HeldOutPrediction, MeasuredRecipe, TableInfo
from spr_runtime.calibration.schema import Calibration
from spr_runtime.calibration.solver import Linearization, ParameterSpace, Solution, linearize_at_optimum
from spr_runtime.errors import InputError
from spr_runtime.model.pipeline import Model

MIN_IMPROVEMENT = 0.05
TOO_FEW_STACKS = "too_few_stacks"


def fit_sections(
    dataset: CalibrationDataset, model: Model, table: TableInfo, accept_implausible: bool
) -> tuple[Calibration, bool]:
    """Return the fit of `model`, which has no calibration, and whether it reduces the error."""
    rows = dataset.rows
    before = dataset.predict_uncorrected(model)
    used = select_plausible_values(dataset, before.values)
    _require_stacks(dataset, used & np.isfinite(before.values))
    space = ParameterSpace(model.card, dataset.joints)
    linearization = linearize_at_optimum(dataset, space, model, used)
    residuals = linearization.compute_residuals(linearization.solve(used))
    is_rejected, outliers = find_outliers(dataset, residuals, linearization.half_widths)
    if (used & is_rejected).any():
        used &= ~is_rejected
        linearization = linearize_at_optimum(dataset, space, model, used)
    # The offsets are added to the model's predictions, so they are fitted to those and not to the linear estimate.
    linearization = linearization.move_origin(linearization.solve(used).values, model)
    used &= np.isfinite(linearization.predicted)
    scored = used & np.isfinite(before.values)
    _require_stacks(dataset, scored)

    solution = linearization.solve(used, only_offsets=True)
    neighbours = _fit_local_offsets(linearization, solution, used)
    if reason := find_implausible_fit(dataset, before.values, scored, neighbours.offsets):
        if not accept_implausible:
            advice = "if the table is correct, pass accept_implausible=True"
            raise InputError(reason.text, reason.code, advice=advice, **reason.values)
        table = table.model_copy(update={"notes": [*table.notes, f"Accepted on request, although {reason.text}"]})
    after, distances = _cross_validate(linearization, used, model)
    errors_before = np.abs(before.values - dataset.measured)
    errors_after = dataset.compute_errors(after, before.values)
    held_out = HeldOutErrors(after - dataset.measured, linearization.half_widths, distances)
    calibration = Calibration(
        model_sha256=model.card.sha256,
        site=space.decode_site(solution.values),
        tools=space.decode_tool_shifts(solution.values),
        offsets=dict(neighbours.offsets),
        spreads=fit_intervals(dataset, scored, before, held_out),
        recipes=build_recipe_records(dataset, neighbours),
        errors_before=compute_mean_errors(dataset.names, errors_before, scored),
        errors_after=compute_mean_errors(dataset.names, errors_after, scored),
        stacks=dataset.count_stacks(scored),
        table=table,
        joints=list(rows),
        checks=_build_prediction_records(dataset.names, before.values, after),
        doubts=outliers,
        lines_left_out=[row.line for row, cells in zip(rows, used, strict=True) if not cells.any()],
    )
    score_before, score_after = (
        float((errors / before.half_widths)[scored].mean()) for errors in (errors_before, errors_after)
    )
    if not score_after < (1 - MIN_IMPROVEMENT) * score_before:
        return calibration, False
    unmeasured = fit_unmeasured_intervals(dataset, model, space.build_model(solution.values, model))
    return calibration.model_copy(update={"spreads": calibration.spreads | unmeasured}), True


def _require_stacks(dataset: CalibrationDataset, used: Bools) -> None:
    if (stack_count := dataset.count_stacks(used)) < MIN_STACKS:
        raise build_too_few_stacks_error(stack_count)


def build_too_few_stacks_error(stack_count: int) -> InputError:
    return InputError(
        f"a calibration needs {MIN_STACKS} different stacks that were measured and are predicted to be sound, "
        f"and the table has {stack_count} (repeats with their own measured gauges are one stack)",
        TOO_FEW_STACKS,
        stack_count=stack_count,
        minimum=MIN_STACKS,
    )


def _fit_local_offsets(linearization: Linearization, solution: Solution, used: Bools) -> NeighbourRegression:
    dataset = linearization.dataset
    columns = zip(dataset.names, solution.offsets.tolist(), used.any(axis=0), strict=True)
    offsets = {name: offset for name, offset, is_measured in columns if is_measured and name in OFFSET_QUANTITIES}
    residuals = linearization.compute_residuals(solution) / dataset.compute_offset_scales(linearization.predicted)
    return dataset.build_neighbour_regression(dataset.names, residuals, used, offsets)


def _cross_validate(linearization: Linearization, used: Bools, model: Model) -> tuple[Floats, Floats]:
    """Predict each joint by a fit that excludes its stack.

    Return the values, and the distances in steps to the nearest recipe in that fit. Both have shape (joints, names).
    """
    dataset = linearization.dataset
    values, distances = np.empty(used.shape), np.empty(used.shape)
    for is_held_out in dataset.list_folds():
        training = used & ~is_held_out[:, None]
        solution = linearization.solve(training)
        conditions = linearization.space.build_conditions(solution.values, model)
        neighbours = _fit_local_offsets(linearization, solution, training)
        correction = PlantCorrection(conditions.name, conditions.site, conditions.tools, neighbours, spreads={})
        held_out = np.flatnonzero(is_held_out)
        values[held_out] = dataset.predict_joints(model.with_correction(correction), held_out).values
        distances[held_out] = neighbours.compute_nearest_distances(dataset.positions[held_out])
    return values, distances


def build_recipe_records(dataset: CalibrationDataset, neighbours: NeighbourRegression) -> list[MeasuredRecipe]:
    return [
        MeasuredRecipe(
            joints=repeats.tolist(),
            weights=_label_values(dataset.names, np.where(weights > 0, weights, np.nan)),
            remainders=_label_values(dataset.names, np.where(weights > 0, residuals, np.nan)),
        )
        for repeats, weights, residuals in zip(dataset.repeats, neighbours.weights, neighbours.residuals, strict=True)
    ]


def _build_prediction_records(names: Sequence[str], before: Floats, after: Floats) -> list[HeldOutPrediction]:
    pairs = zip(before.round(4), after.round(4), strict=True)
    return [HeldOutPrediction(before=_label_values(names, old), after=_label_values(names, new)) for old, new in pairs]


def _label_values(names: Sequence[str], values: Floats) -> dict[str, float]:
    return {name: value for name, value in zip(names, values.tolist(), strict=True) if not math.isnan(value)}


def compute_mean_errors(names: Sequence[str], errors: Floats, scored: Bools) -> dict[str, float]:
    """Return the mean of each column of `errors` where `scored` is true. Both have shape (joints, names)."""
    columns = zip(names, errors.T, scored.T, strict=True)
    return {name: float(column[rows].mean()) for name, column, rows in columns if rows.any()}
