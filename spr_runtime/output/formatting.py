"""Text formatting that the commands, the reports and the service have in common."""

import math
from collections.abc import Iterable, Mapping

from spr_runtime.limits import ASSUMED_LIMITS, Assessment, Limits, compute_bounds
from spr_runtime.model.result import Provenance
from spr_runtime.outcome import SIMULATED_STRENGTH, Interval, Outcome, describe_strength_basis
from spr_runtime.quantities import QUANTITIES, STRENGTHS

ORIGIN_CAPTIONS = {
    "simulated": "Simulated by finite elements. Not a measurement.",
    "predicted": "Predicted by a model. Not a measurement.",
    "inferred": "Inferred from gauges and a force curve by a model. Not a measurement.",
    "measured": "Measured on a labelled section.",
}
"""The statement of basis for each value of `Section.origin`."""


def format_count(count: int, noun: str) -> str:
    """Return the count with the singular or plural of `noun`, such as "1,200 joints"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def format_basis(provenance: Provenance) -> str:
    basis: list[str] = [provenance.basis]
    if provenance.tuned_on:
        basis.append(f"tuned on {provenance.tuned_on}")
    if provenance.calibration:
        basis.append(f"calibrated with {provenance.calibration}")
    return (
        f"Predicted by the {provenance.model} model on {provenance.device}. "
        f"Its basis is {', '.join(basis)}: not a measurement."
    )


def describe_strength(outcome: Outcome) -> list[str]:
    """Return the sentence that must accompany each strength of `outcome`."""
    bases = {name: basis for name in STRENGTHS if (basis := outcome.get_strength_basis(name))}
    sentences = [describe_strength_basis(name, basis, outcome.grip_radius_mm) for name, basis in bases.items()]
    is_calibrated = outcome.failure_mode and outcome.strength_basis != SIMULATED_STRENGTH
    return [*sentences, "The failure mode is simulated."] if is_calibrated else sentences


def describe_strengths(outcomes: Iterable[Outcome]) -> list[str]:
    """Return each distinct sentence of `describe_strength` once."""
    return list(dict.fromkeys(sentence for outcome in outcomes for sentence in describe_strength(outcome)))


def format_bounds(minimum: float, maximum: float) -> str:
    """Return "at least ...", "at most ..." or "... to ...". An infinite bound is omitted."""
    if math.isinf(maximum):
        return f"at least {minimum:g}"
    return f"at most {maximum:g}" if math.isinf(minimum) else f"{minimum:g} to {maximum:g}"


def format_interval(name: str, interval: Interval) -> str:
    """Return `interval` with the precision of the quantity `name`."""
    return " to ".join(map(QUANTITIES[name].format_value, interval))


def format_limits(limits: Limits | None, has_intervals: bool = True, has_stack_limits: bool = False) -> str:
    """Return sentences on the limits that all joints share. `has_stack_limits`: some joints have their own."""
    standard = limits.standard if limits else None
    phrases = [f"those of the standard {standard.source}"] if standard else []
    explicit_values = limits.explicit_values if limits else {}
    covered_names = {*explicit_values, *(standard.limit_names if standard else ())}
    assumed_values = {name: value for name, value in ASSUMED_LIMITS.items() if name not in covered_names}
    phrases += list_limit_phrases(explicit_values)
    phrases += [f"{phrase} (assumed)" for phrase in list_limit_phrases(assumed_values)]
    sentence = f"Limits{', for the whole 90% interval' if has_intervals else ''}: {'; '.join(phrases)}."
    if has_intervals:
        sentence += " The button damage is judged by its value."
    return f"{sentence} Some stacks have their own limits." if has_stack_limits and not standard else sentence


def list_limit_phrases(values: Mapping[str, float]) -> list[str]:
    """Return a phrase such as "interlock at least 0.2 mm" for each quantity that has a limit in `values`."""
    phrases = []
    for name, bounds in compute_bounds(values).items():
        quantity = QUANTITIES[name]
        allowance = " plus the requested protrusion of the head" if quantity.allowance_measure else ""
        phrases.append(f"{quantity.label} {format_bounds(*bounds)} {quantity.unit.symbol}{allowance}".rstrip())
    return phrases


def format_margin(margin_mm: float) -> str:
    """Return the margin with its unit. It is infinite if no length has a limit, as when only the force has one."""
    return f"{margin_mm:.3f} mm" if math.isfinite(margin_mm) else "unlimited"


def explain_verdict(assessment: Assessment) -> str:
    """Return the reasons for the verdict, or the margin if there are none."""
    if assessment.reasons:
        return "; ".join(assessment.reasons)
    return f"margin {assessment.margin_mm:.3f} mm" if math.isfinite(assessment.margin_mm) else "within the limits"
