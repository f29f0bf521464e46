"""The terminal text of one joint's outcome."""

from collections.abc import Mapping

from spr_runtime.limits import Limits
from spr_runtime.model.postprocessing import TAIL_RISK
from spr_runtime.outcome import Outcome
from spr_runtime.output import formatting
from spr_runtime.output.makers import Maker
from spr_runtime.quantities import MEASURES, QUANTITIES, Quantity
from spr_runtime.recipe.joint import Joint

LABEL_WIDTH = 1 + max(len(quantity.label) for quantity in QUANTITIES.values())


def format_joint_outcome[OutcomeT: Outcome](
    joint: Joint, outcome: OutcomeT, maker: Maker[OutcomeT], limits: Limits | None = None
) -> str:
    """Return the recipe, values, defect risks, verdict, caveats and basis, on separate lines."""
    values = {name: value for name in QUANTITIES if (value := outcome.value(name)) is not None or name in MEASURES}
    notes = {
        name: f"90%: {formatting.format_interval(name, interval)}"
        for name in values
        if (interval := outcome.interval(name))
    }
    lines = [str(joint), format_value_lines(values, outcome.defects, notes)]
    lines += [f"  {'failure mode':{LABEL_WIDTH}}   {outcome.failure_mode}"] if outcome.failure_mode else []
    lines += [f"  risk of {defect}: {risk:.0%}" for defect, risk in outcome.risks.items() if risk > TAIL_RISK]
    assessment = limits.check(outcome) if limits else None
    if assessment:
        lines.append(f"  {assessment.verdict}: {formatting.explain_verdict(assessment)}")
    lines += [*maker.list_caveats(outcome, assessment), *formatting.describe_strength(outcome)]
    return "\n".join([*lines, maker.describe_basis()])


def format_value_lines(values: Mapping[str, float | None], defects: tuple[str, ...], notes: Mapping[str, str]) -> str:
    """Return a line for each quantity, followed by its entry in `notes`, and a last line for the defects."""
    lines = [_format_value_line(QUANTITIES[name], value, notes.get(name, "")) for name, value in values.items()]
    return "\n".join([*lines, f"  {'defects':{LABEL_WIDTH}}   {', '.join(defects) or 'none'}"])


def _format_value_line(quantity: Quantity, value: float | None, note: str) -> str:
    unit = "" if value is None else quantity.unit.symbol
    return f"  {quantity.label:{LABEL_WIDTH}}{quantity.format_value(value):>7} {unit:3}  {note}".rstrip()
