"""Explanations of why a stack has no pair."""

from collections import Counter
from typing import NamedTuple

from spr_runtime.errors import Reason
from spr_runtime.limits import CRACK_RISK, DEFECT_RISK, PLANT_FAILURE, STANDARD_GAP
from spr_runtime.quantities import PEAK_FORCE, QUANTITIES
from spr_runtime.recipe.joint import Joint
from spr_runtime.selection.candidates import Pair
from spr_runtime.selection.evaluation import Evaluator
from spr_runtime.selection.verification import NO_SUCH_JOINT, OUT_OF_RANGE

BAD_ROW_CAUSE = "The row cannot be read"
OUT_OF_RANGE_CAUSE = "Outside the model's range"
CRACK_CAUSE = "Risk of a cracked button"
BORDERLINE_CAUSE = "On the edge of the limits"

SAMPLED_PAIR_COUNT = 60
HEIGHT_DEPENDENT_QUANTITIES = frozenset(("head_gap_mm", PEAK_FORCE))
FLUSH_ONLY_HINT = "; only a flush head was tried, so give a minimum and a maximum head height"
SUBJECT_LABELS = {
    PLANT_FAILURE: "joints that failed at your plant",
    DEFECT_RISK: "risk of a defect",
    STANDARD_GAP: "a gap in the standard",
    OUT_OF_RANGE: "the model's range",
    NO_SUCH_JOINT: "a tool that cannot be made",
}


class Rejection(NamedTuple):
    cause: str
    """A heading under which stacks with the same problem are grouped."""
    reason: Reason


def get_subject_label(subject: str) -> str:
    """Return the display text for an entry of `Assessment.failed_subjects`."""
    if subject in QUANTITIES:
        return QUANTITIES[subject].label
    return SUBJECT_LABELS.get(subject, subject.replace("_", " "))


def explain_rejection(evaluator: Evaluator, stack: int, joint: Joint, defaulted_to_flush: bool) -> Rejection:
    """Return why the stack with the index `stack` and the sheets of `joint` has no pair."""
    pair_count = int(evaluator.in_range[stack].sum())
    if not pair_count:
        text = f"the model cannot predict it with any pair: {_describe_range_error(evaluator, joint)}"
        return Rejection(OUT_OF_RANGE_CAUSE, Reason("stack_out_of_range", text))
    nearest = evaluator.verify_nearest(stack)
    if nearest.passed:
        nearest = next(evaluator.iter_failed_verifications(stack), nearest)
    pair = Pair(nearest.nominal.joint.rivet, nearest.nominal.joint.die)
    summary = f"no pair of {pair_count:,} meets the limits; the nearest is {pair}"
    if len(evaluator.pairs) == 1:
        summary = f"{pair} does not meet the limits"
    values = {"pair_count": pair_count, **pair.as_dict()}
    if nearest.passed:
        text = f"{summary}, which passes on its predicted section but not in the screening"
        return Rejection(BORDERLINE_CAUSE, Reason("borderline_stack", text, values))
    worst = nearest.worst_check
    if worst.range_error:
        reason = Reason("tolerances_out_of_range", nearest.failure_text, values)
        return Rejection(f"{OUT_OF_RANGE_CAUSE} at the tolerances", reason)
    findings = worst.assessment.findings if worst.assessment else ()
    if crack_risk := next((finding for finding in findings if finding.code == CRACK_RISK), None):
        if crack_risk.values["source"] == "hard_steel":  # no pair can help, so none is named
            return Rejection(CRACK_CAUSE, crack_risk)
        text = f"{summary}: {nearest.failure_text}"
        return Rejection(CRACK_CAUSE, Reason(CRACK_RISK, text, {**values, **crack_risk.values}))
    location = "" if worst is nearest.nominal else " at the tolerances"
    cause = f"Limited{location} by {', '.join(map(get_subject_label, worst.failed_subjects))}"
    hint = (
        FLUSH_ONLY_HINT
        if defaulted_to_flush and not HEIGHT_DEPENDENT_QUANTITIES.isdisjoint(worst.failed_subjects)
        else ""
    )
    text = f"{summary}: {nearest.failure_text}{hint}"
    return Rejection(cause, Reason("no_passing_pair", text, values | {"missed": list(worst.failed_subjects)}))


def _describe_range_error(evaluator: Evaluator, stack: Joint) -> str:
    """Return the most common error of a sample of pairs. Errors about the stack come before those about tools."""
    sample = evaluator.pairs[:: 1 + len(evaluator.pairs) // SAMPLED_PAIR_COUNT]
    errors = [error for pair in sample if (error := evaluator.verifier.find_range_error(pair.build_joint(stack)))]
    stack_errors = [error for error in errors if not (error.subject or "").startswith(("rivet_", "die_"))]
    most_common = Counter(error.reason.text for error in stack_errors or errors).most_common(1)
    return most_common[0][0] if most_common else "no head height within its range gives this force"
