"""A plant's limits, and the verdict on a joint. The verdicts are those of the OPC UA joining specification."""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, make_dataclass
from enum import StrEnum
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from spr_runtime.checks import require_number
from spr_runtime.errors import InputError, Reason
from spr_runtime.model.postprocessing import TAIL_RISK, find_likeliest_defect
from spr_runtime.model.result import Provenance
from spr_runtime.outcome import SIMULATED_STRENGTH, Interval, Outcome
from spr_runtime.quantities import BUTTON_DAMAGE, QUANTITIES, TENSION_STRENGTH, UNITS, Quantity
from spr_runtime.quantities import LIMITS as LIMITS
from spr_runtime.recipe.joint import Joint
from spr_runtime.recipe.materials.cracking import (
    ASSUMED_MAX_DAMAGE,
    HARD_STEEL_MPA,
    USUAL_BUTTON_STRAIN,
    DamageLimit,
    choose_damage_limit,
    describe_brittleness,
    is_brittle,
)
from spr_runtime.recipe.standard import Standard
from spr_runtime.section.measurement import Measurement

ASSUMED_LIMITS = {"max_force_kn": 80.0, "max_head_gap_mm": 0.2, "max_button_damage": ASSUMED_MAX_DAMAGE}
"""The limits that apply unless the plant gives its own. The force is that of a strong gun."""

CRACK_RISK = "crack_risk"
STANDARD_GAP = "standard_gap"
DEFECT_RISK = "defect_risk"
PLANT_FAILURE = "plant_failure"


class Verdict(StrEnum):
    OK = "OK"
    NOT_OK = "NOT_OK"
    NOT_DECIDABLE = "NOT_DECIDABLE"


@dataclass(frozen=True, slots=True)
class Assessment:
    """The verdict on one joint."""

    verdict: Verdict
    reasons: tuple[str, ...]
    margin_mm: float
    """The smallest distance from a length's interval to its limit: negative past the limit, -inf with a defect."""
    failed_subjects: tuple[str, ...] = ()
    """The subject of each reason: a quantity, a defect, DEFECT_RISK, PLANT_FAILURE or STANDARD_GAP."""
    unchecked: tuple[str, ...] = ()
    """The quantities that are unknown for this joint, so that their assumed limits were not applied."""
    findings: tuple[Reason, ...] = field(default=(), hash=False)
    """The code and the values of each reason."""
    caveats: tuple[Reason, ...] = field(default=(), hash=False)
    """Risks that do not change the verdict."""

    def as_dict(self) -> dict[str, Any]:
        margin_mm = self.margin_mm if math.isfinite(self.margin_mm) else None
        return {
            "verdict": self.verdict.value,
            "reasons": list(self.reasons),
            "margin_mm": margin_mm,
            "unchecked": list(self.unchecked),
        }


class _Check(NamedTuple):
    """The result of one check. `reason` is None if it passed."""

    subject: str
    verdict: Verdict
    margin_mm: float
    reason: Reason | None = None


if TYPE_CHECKING:

    @dataclass(frozen=True, init=False)
    class _LimitFields:
        standard: Standard | None

        def __init__(self, *, standard: Standard | None = None, **limits: float | None) -> None: ...
        def __getattr__(self, name: str) -> float | None: ...

else:
    _LimitFields = make_dataclass(
        "Limits",
        [*((name, float | None, None) for name in LIMITS), ("standard", Standard | None, None)],
        namespace={"__post_init__": lambda self: None},  # so that __init__ calls the subclass's
        frozen=True,
        kw_only=True,
    )


class Limits(_LimitFields):
    """What a plant accepts, by the names in LIMITS, such as `min_interlock_mm`. Give at least one, or a `standard`.

    A limit that is not given comes from the `standard`, which `read_standard` returns, or else from ASSUMED_LIMITS.
    """

    def __post_init__(self) -> None:
        for name, quantity in LIMITS.items():
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, require_number(name, value, *quantity.limit_range))
        if not isinstance(self.standard, Standard | None):
            text = f"standard must be a Standard, not {self.standard!r:.60}"
            raise InputError(
                text, "wrong_type", advice="read_standard returns one", actual=type(self.standard).__name__
            )
        if not self.explicit_values and not self.standard:
            raise build_no_limits_error()
        for name, (minimum, maximum) in self.get_bounds().items():
            if minimum > maximum:
                quantity = QUANTITIES[name]
                text = f"{quantity.min_limit_name} cannot exceed {quantity.max_limit_name} ({minimum:g} > {maximum:g})"
                raise InputError(text, "contradictory_limits", quantity=name, minimum=minimum, maximum=maximum)

    @cached_property
    def explicit_values(self) -> dict[str, float]:
        """The limits that were given, by name."""
        return {name: value for name in LIMITS if (value := getattr(self, name)) is not None}

    @cached_property
    def assumed_quantities(self) -> tuple[str, ...]:
        """The quantities whose limit is an assumed one."""
        return tuple(LIMITS[name].name for name in ASSUMED_LIMITS if name not in self.explicit_values)

    @cached_property
    def unresolved_names(self) -> list[str]:
        """The limits of the standard that have no value here. After `resolve_for`, they are its gaps for that joint."""
        names = self.standard.limit_names if self.standard else []
        return [name for name in names if name not in self.explicit_values and name not in ASSUMED_LIMITS]

    def as_dict(self) -> dict[str, float | None]:
        return {name: getattr(self, name) for name in LIMITS}

    def resolve_for(self, joint: Joint | None) -> "Limits":
        """Return the limits with the standard's values for `joint`. They keep the standard only if it has a gap."""
        return _resolve_limits(self, joint) if self.standard and joint else self

    def require_complete_for(self, joint: Joint) -> None:
        """Raise `InputError` if the standard lacks one of its limits for `joint`."""
        for gap in self.resolve_for(joint)._check_standard_gaps():
            assert gap.reason
            raise InputError(gap.reason.text, gap.reason.code, **gap.reason.values).with_context(str(joint))

    def get_bounds(self) -> dict[str, Interval]:
        """Return the minimum and the maximum of each limited quantity, with the assumed limits last."""
        assumed = {name: value for name, value in ASSUMED_LIMITS.items() if name not in self.explicit_values}
        return compute_bounds(self.explicit_values | assumed)

    def get_protrusion_range(self, joint: Joint | None) -> Interval:
        """Return the range to which the head height is clipped to give the intended protrusion of the head.

        For a rivet that is set to a force, any protrusion within these limits is intended. For a section without a
        recipe, the measured one is.
        """
        if joint is None:
            return 0.0, math.inf
        if joint.head_height_mm is None:
            return 0.0, max(0.0, self.max_head_height_mm or 0.0)
        target_mm = max(0.0, joint.head_height_mm)
        return target_mm, target_mm

    def get_bounds_for(self, outcome: Outcome) -> dict[str, Interval]:
        """Return the bounds on one joint, with its allowance for a protruding head and its limit on the damage."""
        joint = getattr(outcome, "joint", None)
        limits = self.resolve_for(joint)
        bounds = limits.get_bounds()
        if isinstance(outcome, Measurement) and outcome.button_damage is None:  # no section shows the damage
            del bounds[BUTTON_DAMAGE]
        else:
            bounds[BUTTON_DAMAGE] = (-math.inf, _get_damage_limit(outcome, limits.max_button_damage).maximum)
        lowest, highest = limits.get_protrusion_range(joint)
        for name, (minimum, maximum) in bounds.items():
            if height_name := QUANTITIES[name].allowance_measure:
                protrusion_mm = min(max(outcome.value(height_name) or 0.0, lowest), highest)
                bounds[name] = (minimum, maximum + protrusion_mm)
        return bounds

    def check(self, result: Outcome) -> Assessment:
        """Judge a prediction by its 90% intervals, and a measured or simulated joint by its worse side."""
        if not isinstance(result, Outcome):
            actual = type(result).__name__
            raise InputError(f"expected a prediction or a measurement, not a {actual}", "wrong_type", actual=actual)
        joint: Joint | None = getattr(result, "joint", None)
        limits = self.resolve_for(joint)
        bounds = limits.get_bounds_for(result)
        unchecked = tuple(name for name in limits.assumed_quantities if name in bounds and result.value(name) is None)
        checks = [*_check_failures(result), *limits._check_standard_gaps()]
        if not result.defects:
            checks += limits._check_quantities(result, {name: bounds[name] for name in bounds if name not in unchecked})
        damage_limit = _get_damage_limit(result, limits.max_button_damage)
        is_predicted = result.geometry.interlock_mm is not None  # the monitor predicts nothing for a held joint
        if crack_risk := _describe_excessive_damage(result, damage_limit):
            checks.append(_Check(BUTTON_DAMAGE, Verdict.NOT_OK, -math.inf, crack_risk))
        elif (
            joint
            and is_predicted
            and BUTTON_DAMAGE in unchecked
            and (brittleness := describe_brittleness(joint.bottom.material, damage_limit, USUAL_BUTTON_STRAIN))
        ):
            checks.append(_Check(BUTTON_DAMAGE, Verdict.NOT_DECIDABLE, -math.inf, brittleness))
        caveat = None if crack_risk else _describe_elevated_damage(result, damage_limit)
        checks.append(_Check("", Verdict.OK, math.inf))  # the result if no limit applies to this outcome
        verdicts = {check.verdict for check in checks}
        findings = tuple(check.reason for check in checks if check.reason)
        return Assessment(
            next(verdict for verdict in (Verdict.NOT_OK, Verdict.NOT_DECIDABLE, Verdict.OK) if verdict in verdicts),
            tuple(finding.text for finding in findings),
            min(check.margin_mm for check in checks),
            tuple(check.subject for check in checks if check.reason),
            unchecked,
            findings,
            (caveat,) if caveat else (),
        )

    def _check_standard_gaps(self) -> Iterator[_Check]:
        if self.standard and (names := self.unresolved_names):
            text = f"the standard {self.standard.source} gives no {' or '.join(names)} for this joint"
            reason = Reason(STANDARD_GAP, text, {"source": self.standard.source, "limits": names})
            yield _Check(STANDARD_GAP, Verdict.NOT_DECIDABLE, -math.inf, reason)

    def _check_quantities(self, result: Outcome, bounds_by_name: Mapping[str, Interval]) -> Iterator[_Check]:
        risks = result.risks
        if (risk := min(sum(risks.values()), 1.0)) > TAIL_RISK:
            defect = find_likeliest_defect(risks)
            text = f"the risk of a defect is {risk:.0%}, and the most likely defect is {defect}"
            yield _Check(
                DEFECT_RISK, Verdict.NOT_DECIDABLE, 0.0, Reason(DEFECT_RISK, text, {"risk": risk, "defect": defect})
            )
        for name, bounds in bounds_by_name.items():
            if name == BUTTON_DAMAGE and result.button_damage is not None:
                continue  # it has its own reasons
            check = _check_quantity(result, QUANTITIES[name], *bounds)
            if check.reason or name not in self.assumed_quantities:  # the margin refers to the plant's own limits
                yield check


def compute_bounds(values: Mapping[str, float]) -> dict[str, Interval]:
    """Return the minimum and the maximum of each quantity that has a limit in `values`."""
    bounds: dict[str, Interval] = {}
    for name, value in values.items():
        quantity = LIMITS[name]
        minimum, maximum = bounds.get(quantity.name, (-math.inf, math.inf))
        bounds[quantity.name] = (value, maximum) if name == quantity.min_limit_name else (minimum, value)
    return bounds


def build_no_limits_error() -> InputError:
    return InputError(
        "give at least one limit, such as min_interlock_mm; the lengths have no default limits", "no_limits"
    )


def override_limits(limits: Limits | None, values: Mapping[str, float | None]) -> Limits | None:
    """Return `limits` with `values` in place of its own, or None if no limit is left. A value of None removes one."""
    if not values:
        return limits
    standard = limits.standard if limits else None
    merged = {**(limits.explicit_values if limits else {}), **values}
    return Limits(standard=standard, **merged) if standard or set(merged.values()) != {None} else None


@lru_cache(maxsize=1024)
def _resolve_limits(limits: Limits, joint: Joint) -> Limits:
    assert limits.standard
    values = limits.standard.find_limits(joint) | limits.explicit_values
    resolved = Limits(standard=limits.standard, **values)
    return resolved if resolved.unresolved_names or not values else Limits(standard=None, **values)


def _get_damage_limit(outcome: Outcome, explicit_maximum: float | None, position: int = -1) -> DamageLimit:
    """Return the limit that applies if the sheet at the index `position` is on the die side."""
    joint: Joint | None = getattr(outcome, "joint", None)
    material = joint.sheets[position].material if joint else None
    return choose_damage_limit(material, explicit_maximum, getattr(outcome, "crack_evidence", ()))


def describe_crack_risk(outcome: Outcome) -> Reason | None:
    """Return the risk of a cracked button by the assumed limits, for an outcome that gets no verdict."""
    limit = _get_damage_limit(outcome, None)
    return _describe_excessive_damage(outcome, limit) or _describe_elevated_damage(outcome, limit)


def _describe_excessive_damage(outcome: Outcome, limit: DamageLimit) -> Reason | None:
    damage = outcome.button_damage
    joint: Joint | None = getattr(outcome, "joint", None)
    if joint and limit.source == "hard_steel":
        cause = f"{joint.bottom.material} is on the die side, and is a steel of {HARD_STEEL_MPA:,g} MPa or more"
    elif damage is not None and damage > limit.maximum:
        origin = {"assumed": " (assumed)", "coupons": " (from the plant's coupons)"}.get(limit.source, "")
        cause = f"{BUTTON_DAMAGE} {damage:.2f} is past the maximum {limit.maximum:.3g}{origin}"
    else:
        return None
    reverse = _is_reversal_useful(outcome, limit)
    advice = f"; reverse the stack, so that {joint.top.material} is on the die side" if joint and reverse else ""
    values = {"damage": damage, "limit": limit.maximum, "source": limit.source, "reverse": reverse}
    return Reason(CRACK_RISK, f"risk of a cracked button: {cause}{advice}", values)


def _is_reversal_useful(outcome: Outcome, limit: DamageLimit) -> bool:
    """Return whether the top sheet would tolerate the bottom sheet's strain. Damage is strain divided by ductility."""
    joint: Joint | None = getattr(outcome, "joint", None)
    if joint is None:
        return False
    damage = (outcome.button_damage or 0.0) * joint.bottom.material.ductility / joint.top.material.ductility
    explicit_maximum = limit.maximum if limit.source == "explicit" else None
    is_hard_steel = _get_damage_limit(outcome, None, 0).source == "hard_steel"
    return not is_hard_steel and damage <= _get_damage_limit(outcome, explicit_maximum, 0).maximum


def _describe_elevated_damage(outcome: Outcome, limit: DamageLimit) -> Reason | None:
    damage = outcome.button_damage
    if damage is None or damage <= limit.caveat_above:
        return None
    text = f"The button damage is above {limit.caveat_above:.3g}, so the button may crack: inspect a coupon."
    return Reason("elevated_button_damage", text, {"damage": damage, "threshold": limit.caveat_above})


def _describe_unmodelled_fracture(outcome: Outcome) -> Reason | None:
    """Return a reason if a sheet is brittle, and no test includes that. Nothing fractures in a simulated pull test."""
    joint: Joint | None = getattr(outcome, "joint", None)
    provenance: Provenance | None = getattr(outcome, "provenance", None)
    is_tested = provenance.has_brittle_tension_tests if provenance else outcome.strength_basis != SIMULATED_STRENGTH
    brittle_materials = [sheet.material for sheet in joint.sheets if is_brittle(sheet.material)] if joint else []
    if is_tested or not brittle_materials:
        return None
    material = brittle_materials[0]
    text = (
        f"{TENSION_STRENGTH} may be too high, because {material} is brittle and the simulation has no fracture; "
        "calibrate to tension tests that include such a sheet"
    )
    return Reason("brittle_sheet_strength", text, {"quantity": TENSION_STRENGTH, "fracture_strain": material.ductility})


def _check_failures(result: Outcome) -> Iterator[_Check]:
    for defect in result.defects:
        yield _Check(defect, Verdict.NOT_OK, -math.inf, Reason("defect", f"defect: {defect}", {"defect": defect}))
    if failure := getattr(result, "plant_failure", None):
        reason = Reason(PLANT_FAILURE, failure.reason, {"conclusive": failure.conclusive})
        if failure.conclusive:
            yield _Check(PLANT_FAILURE, Verdict.NOT_OK, -math.inf, reason)
        else:
            yield _Check(PLANT_FAILURE, Verdict.NOT_DECIDABLE, 0.0, reason)


def describe_unchecked_limits(unchecked: Collection[str]) -> list[str]:
    """Return a sentence for each assumed limit that could not be applied to the quantities in `unchecked`."""
    limits = {LIMITS[name]: value for name, value in ASSUMED_LIMITS.items()}
    return [
        f"The model gives no {quantity.label}, so the limit of {quantity.format_with_unit(value)} was not checked."
        for quantity, value in limits.items()
        if quantity.name in unchecked
    ]


def get_judged_range(outcome: Outcome, name: str) -> Interval | None:
    """Return the range that must lie within a quantity's limits: its value alone if it needs no interval."""
    value = outcome.value(name)
    if value is None:
        return None
    quantity = QUANTITIES[name]
    if quantity.is_judged_by_value:
        return value, value
    return outcome.get_range(name) or (None if quantity.requires_interval else (value, value))


def judge_quantity(outcome: Outcome, name: str, bounds: Interval) -> Verdict:
    """Return the verdict on one quantity. `Limits.check` gives the verdict on the joint."""
    return _check_quantity(outcome, QUANTITIES[name], *bounds).verdict


def _check_quantity(result: Outcome, quantity: Quantity, minimum: float, maximum: float) -> _Check:
    name = quantity.name
    span = get_judged_range(result, name)
    if span is None:
        problem = (
            "is not known for this joint"
            if result.value(name) is None
            else "has no interval in this model or calibration"
        )
        reason = Reason("quantity_unknown", f"{name} {problem}", {"quantity": name})
        return _Check(name, Verdict.NOT_DECIDABLE, -math.inf, reason)
    low, high = span
    margin = min(low - minimum, maximum - high)
    margin_mm = margin if quantity.unit == UNITS["mm"] else math.copysign(math.inf, margin)
    if margin >= 0:
        if name == TENSION_STRENGTH and (fracture_risk := _describe_unmodelled_fracture(result)):
            return _Check(name, Verdict.NOT_DECIDABLE, -math.inf, fracture_risk)
        return _Check(name, Verdict.OK, margin_mm)

    bound, limit = ("minimum", minimum) if low - minimum == margin else ("maximum", maximum)
    limit_text = f"the {bound} {limit:{'g' if bound == 'minimum' else '.4g'}}"
    span_text = (
        quantity.format_value(low) if low == high else f"{quantity.format_value(low)} to {quantity.format_value(high)}"
    )
    values = {"quantity": name, "low": low, "high": high, "bound": bound, "limit": limit}
    if high < minimum or low > maximum or result.interval(name) is None:
        reason = Reason("past_limit", f"{name} {span_text} is past {limit_text}", values)
        return _Check(name, Verdict.NOT_OK, margin_mm, reason)
    reason = Reason("straddles_limit", f"{name} {span_text} straddles {limit_text}", values)
    return _Check(name, Verdict.NOT_DECIDABLE, margin_mm, reason)
