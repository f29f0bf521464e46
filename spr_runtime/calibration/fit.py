"""Fitting a calibration to a lab's joints: first to their sections and forces, then to their strength tests."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from spr_runtime.calibration.building import build_plant_correction
from spr_runtime.calibration.dataset import CalibrationDataset
from spr_runtime.calibration.records import HeldOutPrediction, MeasuredJoint, MeasuredRecipe, TableInfo
from spr_runtime.calibration.schema import Calibration
from spr_runtime.calibration.section_fit import TOO_FEW_STACKS, build_too_few_stacks_error, fit_sections
from spr_runtime.calibration.strength_fit import StrengthResult, count_tested_stacks, fit_strengths
from spr_runtime.errors import InputError, SprError
from spr_runtime.model.pipeline import Model
from spr_runtime.quantities import STRENGTHS, TENSION_STRENGTH


class NoImprovementError(SprError):
    """The calibration does not reduce the model's error."""

    calibration: Calibration
    """The rejected fit."""


def fit_calibration(
    rows: Sequence[MeasuredJoint], model: Model, table: TableInfo | None = None, *, accept_implausible: bool = False
) -> Calibration:
    """Fit `model`, which has no calibration, to `rows`.

    If the fit of the sections does not reduce the error, return a calibration that has only the plant's failures and
    strengths. If there are none either, raise `NoImprovementError`. Unless `accept_implausible` is true, raise
    `InputError` for a fit that no plausible friction or tool explains.
    """
    dataset = CalibrationDataset(rows, model)
    table = table or TableInfo()
    try:
        fitted, is_improved = fit_sections(dataset, model, table, accept_implausible)
    except InputError as error:
        if error.reason.code != TOO_FEW_STACKS or not any(row.measured.keys() & STRENGTHS for row in rows):
            raise
        return _fit_strengths_alone(dataset, model, table)
    calibration = fitted if is_improved else fitted.model_copy(update={"site": {}, "tools": {}, "offsets": {}})
    strengths = fit_strengths(dataset, model, model.with_correction(build_plant_correction(calibration, model)))
    if is_improved or strengths or dataset.has_failures:
        return _add_strengths(calibration, strengths, dataset)
    rejection = NoImprovementError(
        f"the calibration does not reduce the model's error.\n{fitted.summary()}",
        "no_improvement",
        errors_before=fitted.errors_before,
        errors_after=fitted.errors_after,
    )
    rejection.calibration = fitted
    raise rejection


def _fit_strengths_alone(dataset: CalibrationDataset, model: Model, table: TableInfo) -> Calibration:
    strengths = fit_strengths(dataset, model, model)
    has_tension_tests = any(TENSION_STRENGTH in row.measured for row in dataset.rows)
    if not strengths and has_tension_tests and TENSION_STRENGTH not in model.card.measures:
        text = f"the model {model.card.name} gives no {TENSION_STRENGTH}, so it cannot be fitted to these tests"
        raise InputError(text, "quantity_not_predicted", quantity=TENSION_STRENGTH)
    if not strengths:
        raise build_too_few_stacks_error(count_tested_stacks(dataset, model))
    calibration = Calibration(
        model_sha256=model.card.sha256,
        site={},
        offsets={},
        recipes=[MeasuredRecipe(joints=indices.tolist(), weights={}, remainders={}) for indices in dataset.repeats],
        errors_before={},
        errors_after={},
        stacks=0,
        table=table,
        joints=list(dataset.rows),
        checks=[HeldOutPrediction(before={}, after={})] * len(dataset.rows),
        lines_left_out=[row.line for row in dataset.rows],
    )
    return _add_strengths(calibration, strengths, dataset)


def _add_strengths(
    calibration: Calibration, strengths: Mapping[str, StrengthResult], dataset: CalibrationDataset
) -> Calibration:
    """Return `calibration` with the fits, their errors, and their entries for each recipe and joint."""
    if not strengths:
        return calibration
    recipes = [recipe.model_copy(deep=True) for recipe in calibration.recipes]
    checks = [check.model_copy(deep=True) for check in calibration.checks]
    errors_before, errors_after = dict(calibration.errors_before), dict(calibration.errors_after)
    left_out = set(calibration.lines_left_out)
    is_used = np.array([row.line not in left_out for row in dataset.rows])
    outliers = list(calibration.doubts)
    for name, result in strengths.items():
        columns = (result.neighbours.weights[:, 0].tolist(), result.neighbours.residuals[:, 0].tolist())
        for recipe, weight, residual in zip(recipes, *columns, strict=True):
            if weight > 0:
                recipe.weights[name], recipe.remainders[name] = weight, residual
        for values, errors, records in (
            (result.before, errors_before, [check.before for check in checks]),
            (result.after, errors_after, [check.after for check in checks]),
        ):
            if (scored := result.used & np.isfinite(values)).any():
                errors[name] = float(np.abs(values - result.measured)[scored].mean())
            for record, value in zip(records, values.round(4).tolist(), strict=True):
                if math.isfinite(value):
                    record[name] = value
        is_used |= result.used
        outliers += result.outliers
    return calibration.model_copy(
        update={
            "strengths": {name: result.fit for name, result in strengths.items()},
            "recipes": recipes,
            "checks": checks,
            "errors_before": errors_before,
            "errors_after": errors_after,
            "stacks": dataset.count_stacks(is_used),
            "doubts": sorted(outliers, key=lambda outlier: outlier.line),
            "lines_left_out": [row.line for row, used in zip(dataset.rows, is_used, strict=True) if not used],
        }
    )
