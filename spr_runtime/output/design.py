"""A design as terminal text."""

from collections.abc import Iterator

from spr_runtime.optimization.result import Design, get_die_dimensions
from spr_runtime.output import formatting
from spr_runtime.output.selection_text import (
    describe_head_heights,
    describe_limits,
    describe_tolerances,
    format_footer,
    format_stack_lines,
)


def describe_catalogue_best(design: Design) -> str:
    """Return how the design compares with the dies of the catalogue."""
    best = design.catalogue_best
    if best is None:
        return "No die of the catalogue was found that passes."
    if best.pair == design.pair:
        return "This die is from the catalogue: no designed die has a larger margin."
    return f"The best die of the catalogue has a margin of {formatting.format_margin(best.margin_mm)}: {best.pair}."


def format_design(design: Design) -> str:
    """Return the terminal output: criteria, tools, each stack's joint, and caveats."""
    selection = design.selection
    header = [
        describe_limits(selection),
        describe_tolerances(selection.tolerances),
        describe_head_heights(selection),
        "",
    ]
    return "\n".join([*header, *_format_outcome(design), *format_footer(selection)])


def _format_outcome(design: Design) -> Iterator[str]:
    selection = design.selection
    if design.pair is None:
        yield "No design was found that meets the limits on every stack."
        yield from (f"  {stack}: {reason}" for stack, reason in selection.uncovered.items())
        return
    rivet, die = design.pair
    yield f"Rivet: {rivet}"
    yield f"Die:   {die}"
    yield from (f"  {name:16}{size:g}" for name, size in get_die_dimensions(die).items())
    yield f"\nMargin: {formatting.format_margin(design.margin_mm)}. {describe_catalogue_best(design)}"
    yield from format_stack_lines(selection, list(selection.choices), with_setting=True)
    yield "Simulate the joints before you order the die."
