"""The design view: the die, the rivet and the head height with the largest margin on the current sheets."""

from spr_runtime.optimization.result import Design, get_die_dimensions
from spr_runtime.output import formatting
from spr_runtime.output.design import describe_catalogue_best
from spr_runtime.output.die_drawing import format_die_dxf
from spr_runtime.output.labels import replace_identifiers, split_identifier
from spr_runtime.output.selection_text import describe_head_heights, describe_limits, describe_tolerances
from spr_runtime.quantities import STRENGTHS
from spr_runtime.service import bodies
from spr_runtime.service.arguments import require_limits
from spr_runtime.service.context import ServiceContext
from spr_runtime.service.handlers import Record
from spr_runtime.service.optimization_route import OptimizeBody, run_optimization
from spr_runtime.service.page.values import RecipeBody, get_joint_values, parse_limits, serialize_joint
from spr_runtime.service.page.view import define_view

STACK_ID = "stack"


class DesignBody(RecipeBody):
    tolerance: bodies.Tolerance
    keep_rivet: bool


@define_view
def build_design_view(context: ServiceContext, body: DesignBody) -> Record:
    stack = bodies.WrittenStack(id=STACK_ID, **serialize_joint(context.catalogue, body.recipe))
    limits = parse_limits(body.limits)
    require_limits(context, limits)
    rivets = [stack.rivet] if body.keep_rivet else None
    design = run_optimization(
        context, OptimizeBody(stacks=[stack], limits=limits, tolerance=body.tolerance, rivets=rivets)
    )
    selection = design.selection
    criteria = [describe_limits(selection), describe_tolerances(selection.tolerances), describe_head_heights(selection)]
    criteria += selection.provenance.describe_strengths(STRENGTHS)  # a reason or a caveat may state one
    if design.pair is None:
        notes = [f"Reason: {replace_identifiers(reason)}." for reason in selection.uncovered.values()]
        return {"summary": "No design was found that meets the limits.", "notes": notes, "criteria": criteria}
    return _describe_design(design) | {"criteria": criteria}


def _describe_design(design: Design) -> Record:
    choice = design.selection.choices[STACK_ID]
    joint = choice.result.joint
    dimensions = get_die_dimensions(joint.die)
    return {
        "summary": f"Margin {formatting.format_margin(design.margin_mm)}. {describe_catalogue_best(design)}",
        "notes": [
            *(caveat.removeprefix(f"{STACK_ID}: ") for caveat in design.selection.caveats),
            "Simulate the joint before you order the die.",
        ],
        "title": str(joint),
        "headings": [", ".join(split_identifier(f"die_{name}")) for name in dimensions],
        "dimensions": [f"{size:g}" for size in dimensions.values()],
        "values": get_joint_values(joint),
        "die_dxf": format_die_dxf(joint.die),
    }
