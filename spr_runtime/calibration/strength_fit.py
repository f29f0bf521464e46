"""Fitting the strengths to a plant's tests, by Bayesian linear regression with cross-validation by stack."""

import math
from typing import NamedTuple

import numpy as np

from spr_runtime.array_types import Bools, Floats
from spr_runtime.calibration.dataset import CalibrationDataset
from spr_runtime.calibration.failures import list_failures
from spr_runtime.calibration.intervals import MIN_STACKS, approximate_t_90
from spr_runtime.calibration.neighbours import NeighbourRegression
from spr_runtime.calibration.outliers import classify_value
from spr_runtime.calibration.records import Outlier, StrengthFit
from spr_runtime.calibration.strength import (
    FEATURES,
    INTERLOCK,
    compute_lap_shear_baseline,
    compute_strength_features,
)
from spr_runtime.errors import InputError
from spr_runtime.model.features import FEATURE_NAMES, compute_features
from spr_runtime.model.pipeline import Model
from spr_runtime.quantities import DEFECTS, LAP_SHEAR_STRENGTH, QUANTITIES, STRENGTHS, TENSION_STRENGTH

# Standard deviations of a strength's logarithm.
RECIPE_DEVIATION = 0.08  # of a recipe about the regression; it sets the weight of the tests against the priors
OUTLIER_DEVIATION = 0.1
ASSUMED_REPEAT_DEVIATION = 0.04  # added for a row without repeats, which may be a mean

MIN_HALF_WIDTH = 0.05
FEW_STACKS_HALF_WIDTH = 0.25  # the minimum with fewer than MIN_STACKS, which cannot estimate the error
MAX_MEDIAN_RATIO = 3.0  # between the tests and the baseline, in either direction
MAX_BONDED_RATIO = 8.0


class StrengthResult(NamedTuple):
    """The fit of one strength. The arrays have shape (joints,), and those of strengths are in kN."""

    fit: StrengthFit
    measured: Floats
    used: Bools
    before: Floats
    """The uncalibrated model's value, or NaN."""
    after: Floats
    """From a fit that excluded the tests of the joint's stack."""
    neighbours: NeighbourRegression
    outliers: list[Outlier]


def fit_strengths(dataset: CalibrationDataset, model: Model, calibrated: Model) -> dict[str, StrengthResult]:
    """Fit each strength for which `dataset` has usable tests. `calibrated` is `model` after the fit of the sections.

    The tension strength needs one stack, so that no test of it is ignored. The lap shear strength needs MIN_STACKS.
    """
    names = [name for name in STRENGTHS if any(name in row.measured for row in dataset.rows)]
    if not names:
        return {}
    rows = list(map(compute_features, dataset.joints))
    recipes = {name: np.array([row.get(name, math.nan) for row in rows]) for name in FEATURE_NAMES}
    interlocks_mm, tensions_kn = dataset.predict_joints(calibrated, names=[INTERLOCK, TENSION_STRENGTH]).values.T
    features = compute_strength_features(recipes, interlocks_mm)
    baselines_kn = {TENSION_STRENGTH: tensions_kn, LAP_SHEAR_STRENGTH: compute_lap_shear_baseline(recipes)}
    is_sound = _find_sound_joints(dataset, interlocks_mm)
    results = {}
    for name, before in zip(names, dataset.predict_joints(model, names=names).values.T, strict=True):
        measured = np.array([row.measured.get(name) for row in dataset.rows], float)
        used = is_sound & (measured > 0) & (baselines_kn[name] > 0)
        used, outliers = _reject_outliers(dataset, name, measured, baselines_kn[name], used)
        if dataset.count_stacks(used) >= (1 if name == TENSION_STRENGTH else MIN_STACKS):
            log_ratios = np.log(measured / baselines_kn[name], out=np.zeros(len(used)), where=used)
            regression = _Regression(dataset, name, features, log_ratios)
            held_out = regression.cross_validate(used)
            coefficients, covariance, neighbours = regression.solve(used)
            stack_count = dataset.count_stacks(used)
            # A fit without the only stack is the prior, whose error is that of the specimen and not of this fit.
            log_errors = (held_out if stack_count > 1 else features @ coefficients) - log_ratios
            fit = StrengthFit(
                coefficients=dict(zip(FEATURES, coefficients.tolist(), strict=True)),
                covariance=covariance.tolist(),
                half_width=_compute_half_width(dataset, name, log_errors, used),
                median_ratio=math.exp(np.median(log_ratios[used])),
                stacks=stack_count,
            )
            after = baselines_kn[name] * np.exp(held_out)
            results[name] = StrengthResult(fit, measured, used, before, after, neighbours, outliers)
    return results


def count_tested_stacks(dataset: CalibrationDataset, model: Model) -> int:
    """Count the stacks that have a strength test of a sound joint."""
    is_tested = [any(row.measured.get(name, 0) > 0 for name in STRENGTHS) for row in dataset.rows]
    interlocks_mm = dataset.predict_joints(model, names=[INTERLOCK]).values[:, 0]
    return dataset.count_stacks(_find_sound_joints(dataset, interlocks_mm) & is_tested)


def _find_sound_joints(dataset: CalibrationDataset, interlocks_mm: Floats) -> Bools:
    """Return which joints have neither a reported defect nor a predicted one, for which `interlocks_mm` is NaN."""
    has_no_reported_defect = [set(list_failures(row)).isdisjoint(DEFECTS) for row in dataset.rows]
    return np.asarray(np.isfinite(interlocks_mm) & has_no_reported_defect)


def _reject_outliers(
    dataset: CalibrationDataset, name: str, measured: Floats, baselines_kn: Floats, used: Bools
) -> tuple[Bools, list[Outlier]]:
    """Return `used` without the rejected values, and all outliers. Dry and bonded joints are compared separately."""
    # Repeats can agree on a weak joint, and then their values are no typing errors.
    max_expected_kn = np.full(len(used), math.inf)
    for repeats in dataset.repeats:
        if used[repeats].sum() > 1:
            max_expected_kn[repeats] = measured[repeats[used[repeats]]].max()
    kept = used.copy()
    outliers = []
    for is_bonded in (False, True):
        indices = np.flatnonzero(used & [joint.adhesive == is_bonded for joint in dataset.joints])
        if not len(indices):
            continue
        ratio = float(np.median(measured[indices] / baselines_kn[indices]))
        _check_median_ratio(name, ratio, MAX_BONDED_RATIO if is_bonded else MAX_MEDIAN_RATIO)
        for index in indices.tolist():
            expected_kn = min(ratio * baselines_kn[index], max_expected_kn[index])
            error_kn, sigma_kn = measured[index] - expected_kn, OUTLIER_DEVIATION * expected_kn
            if outlier := classify_value(dataset.rows[index], QUANTITIES[name], error_kn, sigma_kn):
                kept[index] = outlier.kept
                outliers.append(outlier)
    return kept, outliers


def _check_median_ratio(name: str, ratio: float, max_ratio: float) -> None:
    if not 1 / MAX_MEDIAN_RATIO < ratio < max_ratio:
        raise InputError(
            f"{name} is {ratio:.3g} times what is expected of these joints. It must be the peak force of one rivet, in "
            "kN or with (N) in its heading, and a bonded joint needs the column adhesive",
            "suspected_wrong_unit",
            quantity=name,
            ratio=ratio,
        )


class _Regression:
    """Regresses `log_ratios`, shape (joints,), on `features`, shape (joints, FEATURES)."""

    def __init__(self, dataset: CalibrationDataset, name: str, features: Floats, log_ratios: Floats) -> None:
        self._dataset = dataset
        self._name = name
        self._features = features
        self._log_ratios = log_ratios
        self._prior_means, self._prior_deviations = np.array([priors[name] for priors in FEATURES.values()]).T

    def solve(self, used: Bools) -> tuple[Floats, Floats, NeighbourRegression]:
        """Return the posterior mean and covariance of the coefficients, and the recipes' residuals."""
        design = self._features[used]
        weighted_design = design.T * _compute_weights(self._dataset, used) / RECIPE_DEVIATION**2
        covariance = np.linalg.inv(weighted_design @ design + np.diag(self._prior_deviations**-2))
        prior_residuals = self._log_ratios[used] - design @ self._prior_means
        coefficients = self._prior_means + covariance @ weighted_design @ prior_residuals
        residuals = self._log_ratios - self._features @ coefficients
        neighbours = self._dataset.build_neighbour_regression([self._name], residuals[:, None], used[:, None], {})
        return coefficients, covariance, neighbours

    def cross_validate(self, used: Bools) -> Floats:
        """Return each joint's log ratio from a fit that excludes its stack."""
        predicted = np.empty(len(used))
        for held_out in self._dataset.list_folds():
            coefficients, _, neighbours = self.solve(used & ~held_out)
            local = neighbours.estimate_at(self._dataset.positions[held_out])[self._name]
            predicted[held_out] = self._features[held_out] @ coefficients + local.offset
        return predicted


def _compute_weights(dataset: CalibrationDataset, used: Bools) -> Floats:
    """Return the weight of each used joint. The joints of one stack and tooling together have the weight 1."""
    toolings = dataset.groups.toolings[used]
    return 1 / np.bincount(toolings)[toolings]


def _compute_half_width(dataset: CalibrationDataset, name: str, log_errors: Floats, used: Bools) -> float:
    """Return the relative half width for a single joint, from the held-out errors and the scatter that means hide."""
    recipes = dataset.groups.recipes[used]
    assumed = ASSUMED_REPEAT_DEVIATION * (np.bincount(recipes)[recipes] == 1)
    rows = [row for row, is_used in zip(dataset.rows, used, strict=True) if is_used]
    reported = np.array([row.deviations.get(name, math.nan) / row.measured[name] for row in rows])
    squares = log_errors[used] ** 2 + np.where(np.isnan(reported), assumed, reported) ** 2
    stack_count = dataset.count_stacks(used)
    width = approximate_t_90(stack_count - 1) * math.sqrt(np.average(squares, weights=_compute_weights(dataset, used)))
    return max(width, MIN_HALF_WIDTH if stack_count >= MIN_STACKS else FEW_STACKS_HALF_WIDTH)
