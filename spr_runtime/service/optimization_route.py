"""The route that designs a die: its body, its handler and the schema of its reply."""

from pydantic import ConfigDict, Field

from spr_runtime.optimization.result import Design
from spr_runtime.output.die_drawing import format_die_dxf
from spr_runtime.service import arguments, replies
from spr_runtime.service.bodies import (
    MAX_PAIRS,
    MAX_STACKS,
    Body,
    Name,
    SelectBody,
    Tolerance,
    WrittenLimits,
    WrittenStack,
    WrittenTable,
)
from spr_runtime.service.context import ServiceContext
from spr_runtime.service.errors import translate_input_errors, translate_model_errors
from spr_runtime.service.handlers import Record


class OptimizeBody(Body):
    """The stacks that share a gun. Give either `stacks` or `table`."""

    model_config = ConfigDict(json_schema_extra=SelectBody.model_config["json_schema_extra"])

    stacks: list[WrittenStack] | None = Field(None, min_length=1, max_length=MAX_STACKS)
    table: WrittenTable | None = None
    limits: WrittenLimits | None = None
    tolerance: Tolerance = Field([])
    rivets: list[Name] | None = Field(
        None, min_length=1, max_length=MAX_PAIRS, description="The candidates. By default the service's catalogue."
    )
    dxf: bool = Field(default=False, description="Add `die_dxf`, the die's drawing.")


class DesignReply(replies.Evaluation):
    """The output of `spr optimize --json`. Without a design that passes, `rivet` and `die` are null."""

    rivet: str | None
    die: str | None
    die_dimensions: dict[str, float] | None
    head_height_mm: float | None = Field(description="Null unless all stacks have the same.")
    margin_mm: float | None
    nearest: replies.Pair | None = Field(description="The best pair that was found, if none passes.")
    catalogue_best: replies.RunnerUp | None
    stacks: list[replies.Choice]
    why_uncovered: dict[str, str]
    die_dxf: str | None = None


def handle_optimize(context: ServiceContext, body: OptimizeBody) -> Record:
    """Design one die, and choose one rivet and the head heights, for the largest margin on a set of stacks."""
    design = run_optimization(context, body)
    drawing = {"die_dxf": design.pair and format_die_dxf(design.pair.die)} if body.dxf else {}
    return design.record() | drawing


def run_optimization(context: ServiceContext, body: OptimizeBody) -> Design:
    # Only the worker needs it, and its import would add half to the start-up time of the service.
    from spr_runtime.optimization.optimizer import optimize_tooling

    source = SelectBody.model_validate({"stacks": body.stacks, "table": body.table})
    limits = arguments.merge_limits(context, body.limits)
    with translate_input_errors("rivets"):
        rivets = list(map(context.catalogue.get_rivet, body.rivets)) if body.rivets else None
    with translate_model_errors():
        return optimize_tooling(
            arguments.resolve_stacks(context, source),
            limits,
            stack_limits=arguments.collect_stack_limits(limits, source),
            rivets=rivets,
            catalogue=context.catalogue,
            tolerance=arguments.validate_tolerance(context, body.tolerance),
            predictor=context.predictor,
        )
