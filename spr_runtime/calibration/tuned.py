"""The calibration in a tuned model's card. It changes no value, and provides the plant's intervals and failures."""

import math
from collections.abc import Sequence

import numpy as np
from pydantic import ValidationError

from spr_runtime.array_types import Bools
from spr_runtime.calibration.dataset import CalibrationDataset, Predictions
from spr_runtime.calibration.intervals import NORMAL_90, HeldOutErrors, fit_intervals, fit_unmeasured_intervals
from spr_runtime.calibration.offsets import MAIN_LENGTHS
from spr_runtime.calibration.outliers import select_plausible_values
from spr_runtime.calibration.records import MeasuredJoint
from spr_runtime.calibration.schema import Calibration
from spr_runtime.calibration.section_fit import build_recipe_records, compute_mean_errors
from spr_runtime.calibration.solver import ParameterSpace, linearize_at_optimum
from spr_runtime.errors import ModelError
from spr_runtime.model.loader import CARD_FILE
from spr_runtime.model.pipeline import Model
from spr_runtime.storage import describe_validation_error

UNMEASURED_ERROR_FRACTION = 0.6
"""The fraction of the error before tuning that remains in quantities that no section shows. Set on simulated plants."""


def read_tuned_calibration(model: Model) -> Calibration | None:
    """Return the calibration in the card of `model`, or None if the model was not tuned."""
    if model.card.plant is None:
        return None
    try:
        return Calibration.model_validate(model.card.plant)
    except ValidationError as error:
        path = model.network.directory / CARD_FILE
        text = f"{path} is not valid: plant.{describe_validation_error(error)}"
        raise ModelError(text, "invalid_content", source=str(path)) from error


def fit_site_conditions(rows: Sequence[MeasuredJoint], model: Model) -> dict[str, float]:
    """Return the process conditions that fit `rows` best, with the tool dimensions fixed."""
    dataset = CalibrationDataset(rows, model)
    used = select_plausible_values(dataset, dataset.predict_uncorrected(model).values)
    space = ParameterSpace(model.card, joints=[])
    return space.decode_site(linearize_at_optimum(dataset, space, model, used).solve(used).values)


def build_tuned_calibration(
    training: Sequence[MeasuredJoint], held_out: Sequence[MeasuredJoint], tuned: Model, base: Model
) -> Calibration | None:
    """Build the calibration of a model that was `tuned` from `base` on the joints `training`.

    Its errors are those on the joints `held_out`. It inherits the failures that `base` was tuned on.
    """
    base_calibration = read_tuned_calibration(base)
    base_rows = base_calibration.joints if base_calibration else []
    rows = [*training, *held_out, *(row.model_copy(update={"measured": {}}) for row in base_rows)]
    if not rows:
        return None
    dataset = CalibrationDataset(rows, tuned)
    is_training = (np.arange(len(rows)) < len(training))[:, None]
    before = dataset.predict_uncorrected(base)
    after = dataset.predict_uncorrected(tuned)
    used = np.isfinite(dataset.measured - before.values)
    scored = used & ~is_training
    neighbours = dataset.build_neighbour_regression(dataset.names, np.zeros(used.shape), used & is_training, offsets={})
    held_out_errors = HeldOutErrors(
        np.where(is_training, np.nan, after.values - dataset.measured),
        after.half_widths,
        neighbours.compute_nearest_distances(dataset.positions),
    )
    unmeasured = fit_unmeasured_intervals(dataset, base, tuned, _compute_unmeasured_factor(dataset, used, before))
    return Calibration(
        model_sha256=tuned.card.sha256,
        site={},
        offsets={},
        spreads=fit_intervals(dataset, used, before, held_out_errors) | unmeasured,
        recipes=build_recipe_records(dataset, neighbours),
        errors_before=compute_mean_errors(dataset.names, np.abs(before.values - dataset.measured), scored),
        errors_after=compute_mean_errors(dataset.names, dataset.compute_errors(after.values, before.values), scored),
        stacks=dataset.count_stacks(scored),
        joints=rows,
        lines_left_out=[],
    )


def _compute_unmeasured_factor(dataset: CalibrationDataset, used: Bools, before: Predictions) -> float:
    """Return the factor on the force's half width. No section shows the force, so it follows the lengths' errors."""
    squares = dataset.compute_squared_errors(before)[used & np.isin(dataset.names, MAIN_LENGTHS)]
    return max(1.0, UNMEASURED_ERROR_FRACTION * NORMAL_90 * math.sqrt(squares.mean())) if len(squares) else 1.0
