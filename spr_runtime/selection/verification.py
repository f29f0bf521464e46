"""Verification of joints on their decoded sections, as `spr predict` does it, nominally and at the tolerances."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any

from spr_runtime.errors import InputError, ModelError, OutOfRangeError
from spr_runtime.limits import Assessment, Limits, Verdict, get_judged_range
from spr_runtime.model.card import Card
from spr_runtime.model.input_domain import SIMULATOR_ADVICE
from spr_runtime.model.result import Result
from spr_runtime.predictor import Predictor
from spr_runtime.quantities import MEASURES, TENSION_STRENGTH
from spr_runtime.recipe.catalogue import Catalogue
from spr_runtime.recipe.joint import Joint, Sheet
from spr_runtime.recipe.materials.material import Material
from spr_runtime.selection.limit_arrays import list_ranking_measures
from spr_runtime.selection.tolerances import Tolerances, ToleranceSpec, clip_corner, reflect_corner
from spr_runtime.threads import count_cpu_threads

# Subjects of failure, in addition to those of `Assessment.failed_subjects`.
OUT_OF_RANGE = "out_of_range"
NO_SUCH_JOINT = "no_such_joint"


@dataclass(frozen=True, slots=True)
class JointCheck:
    """The check of one joint. It has either a result and its assessment, or a range error."""

    joint: Joint
    result: Result | None = None
    assessment: Assessment | None = None
    range_error: OutOfRangeError | None = None
    margin_mm: float = -math.inf
    """The smallest margin of the ranking measures, or -inf unless the joint is OK."""

    @property
    def verdict(self) -> Verdict | None:
        return self.assessment.verdict if self.assessment else None

    @property
    def is_ok(self) -> bool:
        return self.verdict == Verdict.OK

    @property
    def failed_subjects(self) -> tuple[str, ...]:
        return self.assessment.failed_subjects if self.assessment else (OUT_OF_RANGE,)

    @property
    def reasons(self) -> tuple[str, ...]:
        if self.range_error:
            return (self.range_error.reason.text,)
        return self.assessment.reasons if self.assessment else ()

    def as_dict(self) -> dict[str, Any]:
        return {
            "thicknesses_mm": [sheet.thickness_mm for sheet in self.joint.sheets],
            "strengths_mpa": [sheet.material.uts_mpa for sheet in self.joint.sheets],
            "verdict": self.verdict and self.verdict.value,
            "reasons": list(self.reasons),
            "margin_mm": replace_infinity(self.margin_mm),
        }


@dataclass(frozen=True, slots=True)
class Verification:
    """The checks of one joint with nominal sheets and at each corner of the tolerances."""

    limits: Limits
    """Those of the nominal joint, which also apply at its corners."""
    nominal: JointCheck
    corners: tuple[JointCheck, ...]
    """Empty unless the nominal joint is OK."""
    clipped_corners: tuple[tuple[Joint, Joint], ...] = ()
    """Each corner that is outside the model's range, with the joint that was checked instead."""

    @property
    def worst_check(self) -> JointCheck:
        return min((self.nominal, *self.corners), key=lambda check: check.margin_mm)

    @property
    def passed(self) -> bool:
        return self.worst_check.is_ok

    @property
    def failure_text(self) -> str:
        worst = self.worst_check
        prefix = "" if worst is self.nominal else f"with sheets of {self.format_sheets(worst.joint)}, "
        return prefix + "; ".join(worst.reasons)

    @property
    def crack_caveat(self) -> str:
        """Empty, unless the nominal joint has a button damage at which buttons may crack."""
        assessment = self.nominal.assessment
        return " ".join(caveat.text for caveat in assessment.caveats) if assessment else ""

    @property
    def caveat(self) -> str:
        return f"{self.tolerance_caveat} {self.crack_caveat}".strip()

    @property
    def tolerance_caveat(self) -> str:
        """The part of the tolerances that was not checked, or an empty string."""
        if not self.clipped_corners:
            return ""
        requested, checked = max(self.clipped_corners, key=lambda corner: _rank_clipping(*corner))
        return (
            f"The tolerances exceed the model's range, so sheets of {self.format_sheets(requested)} were not checked, "
            f"only {self.format_sheets(checked)}: simulate them."
        )

    def format_sheets(self, corner: Joint, thickness_format: str = ".4g") -> str:
        """Return the thicknesses of `corner`, and its strengths unless they are the nominal ones."""
        text = " + ".join(f"{sheet.thickness_mm:{thickness_format}}" for sheet in corner.sheets) + " mm"
        if _list_materials(corner) == _list_materials(self.nominal.joint):
            return text
        return f"{text} and {' + '.join(f'{sheet.material.uts_mpa:.0f}' for sheet in corner.sheets)} MPa"


def _rank_clipping(requested: Joint, checked: Joint) -> tuple[float, ...]:
    """Return a sort key: the distance by which a corner was moved in thickness and in strength, then its thickness."""
    sheets = list(zip(requested.sheets, checked.sheets, strict=True))
    distance_mpa = sum(abs(before.material.uts_mpa - after.material.uts_mpa) for before, after in sheets)
    distance_mm = sum(abs(before.thickness_mm - after.thickness_mm) for before, after in sheets)
    return round(distance_mm, 6), distance_mpa, requested.stack_mm


def _list_materials(joint: Joint) -> list[Material]:
    return [sheet.material for sheet in joint.sheets]


@dataclass(frozen=True)
class Verifier:
    """The tolerances at which a joint must pass, and the predictor that checks it."""

    tolerances: Tolerances
    predictor: Predictor

    @staticmethod
    def from_arguments(
        tolerance: ToleranceSpec, predictor: Predictor | None, catalogue: Catalogue | None
    ) -> "Verifier":
        """Validate the arguments that `select` and `window` share."""
        if not isinstance(catalogue, Catalogue | None):
            type_name = type(catalogue).__name__
            raise InputError(f"catalogue must be a Catalogue, not a {type_name}", "invalid_catalogue", type=type_name)
        return Verifier(Tolerances.parse(tolerance, catalogue), predictor or _create_default_predictor())

    def verify_joints(self, joints: Sequence[Joint], limits: Sequence[Limits]) -> list[Verification]:
        """`limits` has the resolved limits of each joint."""
        nominal_checks = self.check_joints(joints, limits)
        requested = [self.tolerances.list_corners(check.joint) if check.is_ok else [] for check in nominal_checks]
        clipped = list(map(self.clip_corners, requested, joints))
        owners = [index for index, corners in enumerate(clipped) for _ in corners]
        checks = self.check_joints(
            [corner for corners in clipped for corner in corners],
            [limits[index] for index in owners],
            [joints[index] for index in owners],
        )
        corner_checks = (
            self._extrapolate_check(check, corner, limits[index], joints[index])
            for check, corner, index in zip(checks, chain.from_iterable(requested), owners, strict=True)
        )
        verifications = []
        for joint_limits, nominal, originals, corners in zip(limits, nominal_checks, requested, clipped, strict=True):
            changed = tuple((old, new) for old, new in zip(originals, corners, strict=True) if old is not new)
            verifications.append(
                Verification(joint_limits, nominal, tuple(islice(corner_checks, len(corners))), changed)
            )
        return verifications

    def _extrapolate_check(self, check: JointCheck, corner: Joint, limits: Limits, nominal: Joint) -> JointCheck:
        """Return `check` with its margin extrapolated linearly to `corner`, if that was clipped."""
        if not check.is_ok or check.joint.sheets == corner.sheets:
            return check
        (inner,) = self.check_joints([reflect_corner(corner, check.joint)], [limits], [nominal])
        if inner.margin_mm <= check.margin_mm:
            return check
        margin_mm = 2 * check.margin_mm - inner.margin_mm
        if margin_mm >= 0:
            return replace(check, margin_mm=margin_mm)
        text = f"the joint is outside the model's range, and its extrapolated margin is {margin_mm:.3f} mm"
        error = OutOfRangeError(text, "extrapolated_margin", advice=SIMULATOR_ADVICE, margin_mm=margin_mm)
        return JointCheck(corner, range_error=error)

    def clip_corners(self, corners: Sequence[Joint], nominal: Joint) -> list[Joint]:
        return [clip_corner(corner, nominal, self.predictor.card.ranges) for corner in corners]

    def check_joints(
        self, joints: Sequence[Joint], limits: Sequence[Limits], nominal_joints: Sequence[Joint] = ()
    ) -> list[JointCheck]:
        """If `joints` are corners, `nominal_joints` has the joint of each."""
        checks = []
        results = self.predictor.try_predict_many(joints)
        for joint, joint_limits, nominal, result in zip(joints, limits, nominal_joints or joints, results, strict=True):
            if isinstance(result, ModelError):
                raise result
            checks.append(
                _assess_result(result, joint_limits, nominal)
                if isinstance(result, Result)
                else JointCheck(joint, range_error=result)
            )
        return checks

    def find_range_error(self, joint: Joint) -> OutOfRangeError | None:
        try:
            self.predictor.check(joint)
        except OutOfRangeError as error:
            return error.with_traceback(None)
        return None


def _assess_result(result: Result, limits: Limits, nominal: Joint) -> JointCheck:
    graded = result
    if (grades := _list_materials(nominal)) != _list_materials(result.joint):
        # The limit on the button damage, and a plant's coupons, belong to the grade and not to one batch of it.
        sheets = [Sheet(grade, sheet.thickness_mm) for grade, sheet in zip(grades, result.joint.sheets, strict=True)]
        graded = replace(result, joint=replace(result.joint, sheets=tuple(sheets)))
    assessment = limits.check(graded)
    if assessment.verdict != Verdict.OK:
        return JointCheck(result.joint, result, assessment)
    bounds = limits.get_bounds_for(result)
    margin_mm = math.inf
    for name in list_ranking_measures(limits):
        minimum, maximum = bounds[name]
        if span := get_judged_range(result, name):
            margin_mm = min(margin_mm, span[0] - minimum, maximum - span[1])
    return JointCheck(result.joint, result, assessment, margin_mm=margin_mm)


def _create_default_predictor() -> Predictor:
    return Predictor(device="cpu", threads=count_cpu_threads())


def require_direct_predictor(predictor: Predictor | None) -> Predictor:
    """Return `predictor` or the default one. Raise `ModelError` if it would have to decode every joint's section."""
    predictor = predictor or _create_default_predictor()
    if not predictor.has_direct_measures:
        text = f"the model {predictor.card.name} gives its measures only by decoding sections, which is too slow here"
        raise ModelError(f"{text}: use a shipped model, or one that was tuned from it", "no_direct_measures")
    return predictor


def list_unscreened_measures(predictor: Predictor) -> list[str]:
    """Return the measures that only a decoded section gives, so that only verification can check their limits."""
    return [name for name in MEASURES if predictor.has_direct_measures and name not in predictor.card.measures]


def require_screened_limits(limits: Limits, card: Card) -> None:
    """Raise `ModelError` if the model's screening lacks a measure or the strength, and the user has a limit on it."""
    lacking = {*MEASURES, TENSION_STRENGTH} - {*card.measures, *limits.assumed_quantities}
    for name in sorted(lacking & limits.get_bounds().keys()):
        text = f"the model {card.name} does not screen {name}, so it cannot work with a limit on it"
        raise ModelError(text, "quantity_not_screened", quantity=name)


def require_limits_type(limits: object) -> None:
    if not isinstance(limits, Limits):
        raise InputError(f"limits must be a Limits, not {limits!r}", "invalid_limits", limits=repr(limits))


def replace_infinity(value: float) -> float | None:
    """Return None for an infinite value, which JSON cannot represent."""
    return value if math.isfinite(value) else None
