"""The fault classes, and matched filters for their signatures.

A signature is the change that a known fault causes in a feature vector, according to the model or to basic physics.
A matched filter detects a far smaller fault than a test for outliers in any direction does.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from spr_runtime.array_types import Floats
from spr_runtime.errors import InputError, Reason
from spr_runtime.monitoring.baseline import (
    BaselineDistribution,
    build_force_correlation,
    compute_upper_t_quantile,
    compute_whitening_matrix,
)
from spr_runtime.monitoring.features import FORCE_FEATURES, pad_force_features
from spr_runtime.monitoring.sensitivity import PROCESS_VARIABLES, compensate_end_force
from spr_runtime.quantities import BUCKLED
from spr_runtime.recipe.fitting import replace_with_fitted_tools
from spr_runtime.recipe.joint import Joint, Sheet
from spr_runtime.recipe.rivet import HARDNESS_HV, STYLES, Rivet

NO_RIVET = "no_rivet"
SHEET_MISSING = "sheet_missing"
SHEET_EXTRA = "sheet_extra"
WRONG_GRADE = "wrong_grade"
WRONG_RIVET = "wrong_rivet"
WRONG_DIE = "wrong_die"
WRONG_HEAD_HEIGHT = "wrong_head_height"
UNKNOWN = "unknown"
FAULT_DESCRIPTIONS = {
    NO_RIVET: "no rivet",
    SHEET_MISSING: "a sheet is missing",
    SHEET_EXTRA: "an extra sheet",
    WRONG_GRADE: "the wrong grade",
    WRONG_RIVET: "the wrong rivet",
    WRONG_DIE: "the wrong or a broken die",
    BUCKLED: "a buckled rivet",
    WRONG_HEAD_HEIGHT: "a proud or sunk head",
    UNKNOWN: "unknown",
}

# The faults that signatures are built for. Positions are fractions of the stroke.
WRONG_GRADE_STRENGTH_RATIO = 1.4
BUCKLING_POSITIONS = (0.3, 0.5)
BUCKLING_FORCE_LOSS = 0.3  # relative, at the end of the stroke
PIERCING_RANGE = (0.1, 0.7)  # the force drops within it, where a sheet separates
TRUNCATION_LENGTHS_MM = (0.1, 0.2)

# Detection.
AMPLITUDE_RANGE = (0.7, 2.0)  # the multiples of a signature that still count as its fault
FILTER_PRIOR_WEIGHT = 15  # of the covariance along a signature, as an equivalent number of taught joints
EFFECTIVE_TEST_COUNT = 6  # the correlated signatures raise as many false alarms as this many independent ones
FRICTION_VARIANCE_INFLATION = 0.3  # relative, per unit of the rivet friction's squared z-score above 1

# Classification.
SIGNATURE_CORRELATED_ERROR = 0.007  # relative error of the model's curve for a wrong part
SIGNATURE_WHITE_ERROR = 0.02
MIN_EXPLAINED_FRACTION = 0.33  # of the squared distance, for a signature to name the fault


class Anomaly(NamedTuple):
    """A reason not to treat a joint as one of the good ones."""

    fault: str | None
    """The fault class, or None if the problem is in the readings or the recipe id."""
    evidence: Reason

    @property
    def reason(self) -> Reason:
        """The evidence, with the fault class in its text and its values."""
        if self.fault is None:
            return self.evidence
        code, text, values = self.evidence
        qualifier = "cause" if self.fault == UNKNOWN else "most likely"
        return Reason(
            code, f"fault, {qualifier} {FAULT_DESCRIPTIONS[self.fault]}: {text}", {**values, "fault": self.fault}
        )


class Signature(NamedTuple):
    fault: str | None
    """None for a truncated recording."""
    description: str
    change: Floats
    """Of a feature vector, shape (FEATURE_COUNT,)."""


class MatchedFilterBank:
    """The matched filters for the fault signatures of one recipe."""

    def __init__(self, baseline: BaselineDistribution) -> None:
        self._signatures = [
            *_build_wrong_part_signatures(baseline),
            *_build_buckling_signatures(baseline),
            *_build_truncation_signatures(baseline),
        ]
        self._sample_count = baseline.sample_count
        self._degrees_of_freedom = baseline.degrees_of_freedom
        changes = np.array([signature.change for signature in self._signatures])

        filters = np.linalg.solve(baseline.regularized_covariance, changes.T).T
        prior_variances = np.einsum("sf,fg,sg->s", filters, baseline.covariance, filters)
        sums_of_squares = np.square(filters @ baseline.residuals.T * baseline.leave_one_out_factors).sum(axis=1)
        # If the taught joints scatter too little, a small change must still not count as a fault.
        deficits = np.einsum("sf,fg,sg->s", filters, baseline.components.deficit, filters)
        sums_of_squares += baseline.sample_count * deficits
        total_weight = FILTER_PRIOR_WEIGHT + baseline.sample_count
        output_stds = np.sqrt((FILTER_PRIOR_WEIGHT * prior_variances + sums_of_squares) / total_weight)
        self._filters = filters / np.maximum(output_stds, 1e-9)[:, None]
        self._signature_norms = np.maximum((self._filters * changes).sum(axis=1), 1e-9)

        friction_index = list(PROCESS_VARIABLES).index("rivet_friction")
        friction_std = math.sqrt(baseline.components.process_variances[friction_index])
        friction_change = baseline.jacobians.features[:, friction_index] * friction_std
        self._friction_filter = np.linalg.solve(baseline.regularized_covariance, friction_change)

        correlation = build_force_correlation(baseline.extractor)
        self._whitening = compute_whitening_matrix(
            baseline.covariance
            + SIGNATURE_CORRELATED_ERROR**2 * correlation
            + SIGNATURE_WHITE_ERROR**2 * np.diag(np.diag(correlation))
        )
        self._whitened_changes = changes @ self._whitening.T

    def compute_score(self, residual: Floats) -> float:
        """Return sqrt(2 log(likelihood ratio)) of the most likely fault against a good joint.

        An unusual rivet friction changes the curve nonlinearly, so the score of such a joint is reduced.
        """
        reduction = float(_compute_distance_reductions(self._filters @ residual, self._signature_norms).max())
        friction = float(self._friction_filter @ residual)
        inflation = 1 + FRICTION_VARIANCE_INFLATION * max(friction**2 - 1, 0.0)
        return math.sqrt(max(reduction, 0.0) / inflation)

    def compute_score_threshold(self, false_alarm_rate: float) -> float:
        """Return the score that `false_alarm_rate` of the good joints exceed."""
        quantile = compute_upper_t_quantile(false_alarm_rate / EFFECTIVE_TEST_COUNT, self._degrees_of_freedom)
        return quantile * math.sqrt(1 + 1 / self._sample_count)

    def find_best_signature(self, residual: Floats) -> Signature | None:
        """Return the signature that explains most of `residual`, or None if it explains too little."""
        whitened = self._whitening @ residual
        norms = np.maximum(np.linalg.norm(self._whitened_changes, axis=1), 1e-9)
        reductions = _compute_distance_reductions(self._whitened_changes @ whitened / norms, norms)
        is_explained = reductions.max() > MIN_EXPLAINED_FRACTION * (whitened @ whitened)
        return self._signatures[reductions.argmax()] if is_explained else None


def _compute_distance_reductions(projections: Floats, norms: Floats) -> Floats:
    """Return the squared distance that each signature explains. Arguments: shape (signatures,), in z-scores."""
    fitted = np.clip(projections, AMPLITUDE_RANGE[0] * norms, AMPLITUDE_RANGE[1] * norms)
    return np.asarray(projections**2 - (projections - fitted) ** 2)


def _build_wrong_part_signatures(baseline: BaselineDistribution) -> Iterator[Signature]:
    probe = baseline.probe
    if probe is None:
        return
    joint = replace_with_fitted_tools(probe.joint)
    nominal = probe.compute_response(joint).features
    for fault, vary_part in ((WRONG_GRADE, _vary_grades), (WRONG_RIVET, _vary_rivet), (WRONG_DIE, _vary_die)):
        for description, variant in vary_part(joint):
            change = probe.compute_response(variant).features - nominal
            if baseline.is_force_controlled:
                change = compensate_end_force(change, baseline.head_slope)
            yield Signature(fault, description, change * baseline.is_observed)


def _vary_grades(joint: Joint) -> Iterator[tuple[str, Joint]]:
    for index, (position, sheet) in enumerate(joint.sheets_by_position.items()):
        for adjective, factor in (("stronger", WRONG_GRADE_STRENGTH_RATIO), ("weaker", 1 / WRONG_GRADE_STRENGTH_RATIO)):
            uts_mpa = factor * sheet.material.uts_mpa
            yield_mpa = sheet.material.yield_ratio * uts_mpa
            grade = replace(sheet.material, uts_mpa=uts_mpa, yield_mpa=yield_mpa, fracture_strain=None)
            sheets = (*joint.sheets[:index], Sheet(grade, sheet.thickness_mm), *joint.sheets[index + 1 :])
            yield f"a {adjective} {position} sheet", replace(joint, sheets=sheets)


def _vary_rivet(joint: Joint) -> Iterator[tuple[str, Joint]]:
    rivet = joint.rivet
    softest, *_, hardest = HARDNESS_HV
    for adjective, hardness in (("softer", softest), ("harder", hardest)):
        if hardness != rivet.hardness:
            yield f"a {adjective} rivet", replace(joint, rivet=replace(rivet, hardness=hardness))
    for style in sorted(STYLES.keys() - {rivet.style}):
        with suppress(InputError):
            variant = Rivet(
                length_mm=rivet.length_mm, hardness=rivet.hardness, diameter_mm=rivet.diameter_mm, style=style
            )
            yield f"a rivet of the style {style}", replace(joint, rivet=variant)


def _vary_die(joint: Joint) -> Iterator[tuple[str, Joint]]:
    die = joint.die
    scale = joint.rivet.scale
    no_pip = {"pip_mm": 0.0, "pip_base_mm": None, "pip_top_mm": None}
    shallower_mm = die.depth_mm - 0.3 * scale
    changes: dict[str, dict[str, Any]] = {
        "a deeper die": {"depth_mm": die.depth_mm + 0.3 * scale},
        "a shallower die": {"depth_mm": shallower_mm, "pip_mm": min(die.pip_mm, shallower_mm)},
        "a wider or a burst die": {"diameter_mm": die.diameter_mm + scale},
        "a narrower die": {"diameter_mm": die.diameter_mm - scale},
    }
    changes |= {"a die that lost its pip": no_pip} if die.pip_mm else {"a die with a pip": {"pip_mm": die.depth_mm / 2}}
    for description, change in changes.items():
        with suppress(InputError):
            yield description, replace(joint, die=replace(die, **change))


def _build_buckling_signatures(baseline: BaselineDistribution) -> Iterator[Signature]:
    """Model a buckling leg: it stops driving the sheets into the die, or it never pierces the top sheet."""
    extractor = baseline.extractor
    progress = 1 + extractor.positions_mm / extractor.window_mm
    mean_kn = extractor.decode_forces(baseline.mean)

    def build_signature(description: str, forces_kn: Floats) -> Signature:
        change = pad_force_features(extractor.encode_forces(forces_kn) - baseline.mean[FORCE_FEATURES])
        return Signature(BUCKLED, description, change)

    for position in BUCKLING_POSITIONS:
        loss = BUCKLING_FORCE_LOSS * np.clip((progress - position) / (1 - position), 0, 1)
        yield build_signature("a leg that gives way", (1 - loss) * mean_kn)
    linear_kn = np.interp(progress, PIERCING_RANGE, np.interp(PIERCING_RANGE, progress, mean_kn))
    is_piercing = (progress > PIERCING_RANGE[0]) & (progress < PIERCING_RANGE[1])
    yield build_signature("a leg that does not pierce", np.where(is_piercing, linear_kn, mean_kn))


def _build_truncation_signatures(baseline: BaselineDistribution) -> Iterator[Signature]:
    for length_mm in TRUNCATION_LENGTHS_MM:
        change = baseline.compute_truncation_change(length_mm)
        yield Signature(None, "it follows the taught one, but lacks its start or its end", change)
