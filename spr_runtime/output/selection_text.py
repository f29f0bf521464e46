"""The text of a selection: its terminal output, and the sentences that the report and the service also use."""

from collections.abc import Iterator, Sequence

from spr_runtime.output import formatting
from spr_runtime.quantities import PROCESS_QUANTITIES
from spr_runtime.selection.result import Choice, Selection
from spr_runtime.selection.scoring import FRACTURE_DAMAGE, MAX_DAMAGE_RATIO
from spr_runtime.selection.tolerances import SheetAmounts, Tolerances


def describe_tolerances(tolerances: Tolerances) -> str:
    thickness, strength = map(_format_amounts, (tolerances.thickness, tolerances.strength))
    sentences = [
        f"A joint must also pass with each sheet thinner or thicker by its tolerance: {thickness}."
        if tolerances.varies_thickness
        else "The sheets are evaluated at their nominal thicknesses only."
    ]
    if tolerances.varies_strength:
        sentences.append(f"A joint must also pass with each sheet weaker or stronger by its tolerance: {strength}.")
    return " ".join(sentences)


def _format_amounts(amounts: SheetAmounts) -> str:
    return "; ".join(f"{target} {amount}".strip() for target, amount in amounts.items())


def describe_limits(selection: Selection) -> str:
    return formatting.format_limits(selection.limits, has_stack_limits=selection.has_stack_limits)


def describe_stack_limits(selection: Selection, choice: Choice) -> str:
    """Return those of a stack's limits that differ from the shared ones, or an empty string."""
    shared = selection.limits.explicit_values if selection.limits else {}
    values = {name: value for name, value in choice.limits.explicit_values.items() if shared.get(name) != value}
    return "; ".join(formatting.list_limit_phrases(values))


def describe_head_heights(selection: Selection) -> str:
    if selection.head_heights_mm:
        heights = ", ".join(f"{height_mm:+.2f}" for height_mm in selection.head_heights_mm)
        return f"If a stack specifies no setting, its head height is chosen from {heights} mm."
    return "The limits give no range of head heights, so a stack that specifies no setting is set flush."


def describe_criteria(selection: Selection) -> list[str]:
    """Return sentences on what a pair had to pass besides the limits, and on how pairs were ranked."""
    sentences = [describe_tolerances(selection.tolerances)]
    if selection.head_heights_mm:
        sentences.append(describe_head_heights(selection))
    has_strength = any(choice.result.tension_strength_kn is not None for choice in selection.choices.values())
    if any(choice.result.peak_force_kn is not None for choice in selection.choices.values()):
        sentences.append(
            f"Pairs are ranked by margin up to {selection.enough_margin_mm:g} mm, "
            f"{'then by strength, ' * has_strength}then by lower button damage, then by lower force."
        )
        sentences.append(
            f"A stack is not assigned shared tooling if that raises its button damage above {FRACTURE_DAMAGE:g} "
            f"and above {MAX_DAMAGE_RATIO:g} times the value with its best pair."
        )
    return sentences


def describe_coverage(selection: Selection) -> str:
    """Return how many pairs cover how many stacks, and whether that number of pairs is proven minimal."""
    stacks = formatting.format_count(len(selection.choices) + len(selection.rejections), "stack")
    available = formatting.format_count(selection.pairs_offered, "available pair")
    scope = f"The model's range includes {selection.pairs_tried:,} of the {available}."
    if not selection.tooling:
        return f"No pair was found for the {stacks}. {scope}"
    optimality = (
        "proven smallest" if selection.proven_smallest else "the smallest found in the time limit, not proven smallest"
    )
    pairs = f"{formatting.format_count(len(selection.tooling), 'pair')} of rivet and die"
    new_pairs = f", {len(selection.new_pairs):,} of them new," if selection.have else ""
    return f"{pairs}{new_pairs} for {len(selection.choices):,} of {stacks}: {optimality}. {scope}"


def format_selection(selection: Selection) -> str:
    """Return the terminal output: criteria, plan, rejected stacks, coupons and caveats."""
    header = [describe_limits(selection), *describe_criteria(selection), describe_coverage(selection)]
    body = [*_format_plan(selection), *_format_rejections(selection), *_format_coupons(selection)]
    return "\n".join([*header, *body, *format_footer(selection)])


def format_footer(selection: Selection) -> list[str]:
    """Return the caveats and the basis, after an empty line."""
    strengths = formatting.describe_strengths(choice.result for choice in selection.choices.values())
    for rejection in selection.rejections.values():
        strengths += selection.provenance.describe_strengths(rejection.reason.values.get("missed", ()))
    return ["", *selection.caveats, *dict.fromkeys(strengths), formatting.format_basis(selection.provenance)]


def _format_plan(selection: Selection) -> Iterator[str]:
    for pair, stacks in selection.tooling.items():
        ownership = ", which you have" if pair in selection.have else ""
        yield f"\n{pair}{ownership}, for {formatting.format_count(len(stacks), 'stack')}:"
        yield from format_stack_lines(selection, stacks, with_setting=bool(selection.head_heights_mm))


def format_stack_lines(selection: Selection, stacks: Sequence[str], with_setting: bool) -> Iterator[str]:
    """Yield the margin and the predicted values of each of `stacks`, and any limits of its own."""
    width = max((len(str(stack)) for stack in selection.choices), default=0)
    for stack in stacks:
        choice = selection.choices[stack]
        yield f"  {stack!s:{width}}  {'  '.join(_format_choice_fields(choice, with_setting))}"
        if stack_limits := describe_stack_limits(selection, choice):
            yield f"  {'':{width}}  its limits: {stack_limits}"


def _format_choice_fields(choice: Choice, with_setting: bool) -> Iterator[str]:
    yield f"margin {formatting.format_margin(choice.margin_mm)}"
    if with_setting:
        yield str(choice.result.joint.setting)
    for name, quantity in PROCESS_QUANTITIES.items():
        if (value := choice.result.value(name)) is not None:
            yield f"{quantity.label} {quantity.format_value(value)} {quantity.unit.symbol}".rstrip()
    for pair, margin_mm in choice.runners_up[:1]:
        yield f"runner-up {pair} ({formatting.format_margin(margin_mm)})"


def _format_rejections(selection: Selection) -> Iterator[str]:
    for cause, reasons in selection.causes.items():
        yield f"\nNot covered. {cause}:"
        for reason, stacks in reasons.items():
            yield f"  {', '.join(map(str, stacks))}: {reason}"


def _format_coupons(selection: Selection) -> Iterator[str]:
    if selection.coupons:
        yield "\nCoupons to cut first, by risk of a cracked button and by margin:"
    for stack in selection.coupons:
        choice = selection.choices[stack]
        yield f"  {stack}: {choice.result.joint}{' (may crack)' if choice.crack_caveat else ''}"
