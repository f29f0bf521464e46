"""The lab's joints as arrays, and a model's predictions for them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from spr_runtime.array_types import Bools, Floats, Indices
from spr_runtime.calibration.failures import list_failures
from spr_runtime.calibration.grouping import group_joints, list_members
from spr_runtime.calibration.neighbours import NeighbourRegression
from spr_runtime.calibration.offsets import Offsets
from spr_runtime.calibration.recipe_distance import RecipeIndex, compute_positions
from spr_runtime.calibration.records import MeasuredJoint
from spr_runtime.model.batch_prediction import DIRECT_BATCH_SIZE, predict_batch
from spr_runtime.model.correction import Correction
from spr_runtime.model.features import build_condition
from spr_runtime.model.pipeline import Model
from spr_runtime.quantities import BUCKLED, DEFECTS, PEAK_FORCE, STRENGTHS
from spr_runtime.recipe.joint import Joint

MAX_FOLDS = 60


class Predictions(NamedTuple):
    """Arrays of shape (joints, names), in each quantity's unit."""

    values: Floats
    """NaN for a joint that is predicted to fail. A joint whose only defect is `buckled` has values."""
    half_widths: Floats
    """NaN for a force that is set."""


class CalibrationDataset:
    """`measured` has shape (joints, names). It is NaN for a missing value, and for a joint with a defect.

    `names` omits the strengths, which have their own fit.
    """

    def __init__(self, rows: Sequence[MeasuredJoint], model: Model) -> None:
        self.rows = rows
        self.joints = [Joint.from_dict(row.joint) for row in rows]
        for joint in dict.fromkeys(self.joints):
            model.check(joint)
        measured_names = {name for row in rows for name in row.measured}.difference(STRENGTHS)
        self.names = [name for name in model.card.intervals if name in measured_names]
        self.measured = np.array([[row.measured.get(name) for name in self.names] for row in rows], float)
        self.has_failures = any(map(list_failures, rows))
        self.measured[[not set(list_failures(row)).isdisjoint(DEFECTS) for row in rows]] = np.nan
        self.groups = group_joints(self.joints)
        self.positions = compute_positions(self.joints)
        self.repeats = [_sort_by_centrality(indices, self.positions) for indices in list_members(self.groups.recipes)]
        """The joint indices of each recipe, most typical first."""
        self.typical_indices = np.array([indices[0] for indices in self.repeats])
        self.recipe_index = RecipeIndex(self.positions[self.typical_indices])

    def predict_joints(self, model: Model, indices: Indices | None = None, names: Sequence[str] = ()) -> Predictions:
        """Predict the joints at `indices`, or all, for `names` or `self.names`. Equal joints are predicted once."""
        names = names or self.names
        joints = self.joints if indices is None else [self.joints[index] for index in indices]
        distinct = list(dict.fromkeys(joints))
        results = dict(
            zip(distinct, model.predict_unchecked(distinct, [model.nominal_noise] * len(distinct)), strict=True)
        )
        rows = [results[joint] for joint in joints]
        values = [[None if set(row.defects) - {BUCKLED} else row.value(name) for name in names] for row in rows]
        half_widths = [[row.half_widths.get(name) or None for name in names] for row in rows]
        return Predictions(np.array(values, float), np.array(half_widths, float))

    def predict_uncorrected(self, model: Model) -> Predictions:
        """Predict all joints without a correction, with the model's half widths for known frictions."""
        return self.predict_joints(model.with_correction(Correction(None, {})))

    def predict_recipes(self, model: Model) -> Floats:
        """Return the values of each recipe, shape (recipes, names).

        It uses the model's direct outputs if there are any, because they lack the noise of extracted contours.
        """
        if not model.card.measures:
            return self.predict_joints(model, self.typical_indices).values
        joints = [model.adjust_joint(self.joints[index]) for index in self.typical_indices]
        conditions = np.array([build_condition(joint, model.card.inputs) for joint in joints], np.float32)
        forces_kn = np.array([joint.force_kn for joint in joints], float)
        noise = model.add_site_noise([model.nominal_noise])
        values = np.empty((len(joints), len(self.names)))
        for by_force in (False, True):
            rows = np.flatnonzero(np.isfinite(forces_kn) == by_force)
            for start in range(0, len(rows), DIRECT_BATCH_SIZE):
                batch = rows[start : start + DIRECT_BATCH_SIZE]
                outputs = predict_batch(model.network, conditions[batch], noise, forces_kn[batch] if by_force else None)
                values[batch] = np.column_stack([outputs.values[name] for name in self.names])
        return values

    def compute_errors(self, values: Floats, uncorrected: Floats) -> Floats:
        """Return the absolute errors of `values`, shape (joints, names).

        A measured joint that is predicted to fail gets twice its `uncorrected` error, so that it is no improvement.
        """
        errors: Floats = np.abs(values - self.measured)
        return np.where(np.isnan(errors), 2 * np.abs(uncorrected - self.measured), errors)

    def compute_squared_errors(self, predictions: Predictions) -> Floats:
        """Return the squared errors in units of the predicted half widths, shape (joints, names)."""
        return np.asarray(((predictions.values - self.measured) / predictions.half_widths) ** 2)

    def compute_offset_scales(self, values: Floats) -> Floats:
        """Return what an offset of 1 adds to `values`, shape (joints, names). The offset of a force is relative."""
        return np.where([name == PEAK_FORCE for name in self.names], values, 1.0)

    def build_neighbour_regression(
        self, names: Sequence[str], residuals: Floats, used: Bools, offsets: Offsets
    ) -> NeighbourRegression:
        """Average by recipe the `residuals`, shape (joints, names), that remain after the common `offsets`."""
        counts = np.zeros((len(self.repeats), len(names)))
        sums = np.zeros_like(counts)
        np.add.at(counts, self.groups.recipes, used)
        np.add.at(sums, self.groups.recipes, np.where(used, residuals, 0))
        # The residual of one joint is about half scatter and half the error of its recipe.
        weights = counts / (counts + 1)
        return NeighbourRegression(names, self.recipe_index, weights, sums / np.maximum(counts, 1), offsets)

    def list_folds(self) -> list[Bools]:
        """Return a mask of the joints in each fold of a cross-validation. A fold has whole stacks."""
        folds = self.groups.stacks % MAX_FOLDS
        return [folds == fold for fold in np.unique(folds)]

    def count_stacks(self, mask: Bools) -> int:
        """Count the stacks of the joints that have a true value in their row of `mask`."""
        return len(set(self.groups.stacks[mask.nonzero()[0]].tolist()))


def _sort_by_centrality(indices: Indices, positions: Floats) -> Indices:
    distances = RecipeIndex(positions[indices]).compute_distances(np.median(positions[indices], axis=0))
    return indices[np.argsort(distances.round(4), kind="stable")]
