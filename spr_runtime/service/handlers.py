"""Request handlers. Each makes the same library calls as its command, and returns the same record.

The docstring of a handler is its summary in the OpenAPI document.
"""

from typing import Any

from spr_runtime.output.makers import prediction_record
from spr_runtime.output.plan import build_plan_table
from spr_runtime.output.report import selection_report
from spr_runtime.selection.planner import select
from spr_runtime.selection.result import Selection
from spr_runtime.selection.window import Window, window
from spr_runtime.service import arguments
from spr_runtime.service.bodies import PredictBody, SelectBody, WindowBody
from spr_runtime.service.context import ServiceContext
from spr_runtime.service.errors import translate_model_errors
from spr_runtime.tables.writer import format_csv

Record = dict[str, Any]


def handle_health(context: ServiceContext) -> Record:
    """Identify the model, its calibration and the service's default limits."""
    provenance = context.predictor.provenance
    return {
        "status": "ok",
        **provenance.as_dict(),
        "device": provenance.device,
        "versions": dict(provenance.versions),
        "limits": context.limit_values,
        "standard": context.limits and context.limits.standard and context.limits.standard.source,
        "reference": context.monitor and context.monitor.settings.reference,
    }


def handle_predict(context: ServiceContext, body: PredictBody) -> Record:
    """Predict one joint."""
    joint = body.joint(context.catalogue)
    limits = arguments.merge_limits(context, body.limits)
    with translate_model_errors():
        return prediction_record(context.predictor.predict(joint), limits)


def handle_window(context: ServiceContext, body: WindowBody) -> Record:
    """Compute the process window of one stack over two inputs."""
    return run_window(context, body).record()


def handle_select(context: ServiceContext, body: SelectBody) -> Record:
    """Select the fewest pairs of rivet and die that join a set of stacks."""
    selection = run_selection(context, body)
    return selection.record() | render_requested_documents(selection, body)


def run_window(context: ServiceContext, body: WindowBody) -> Window:
    joint = body.joint(context.catalogue)
    limits = arguments.require_limits(context, body.limits)
    x = arguments.validate_axis("x", body.x, joint)
    y = arguments.validate_axis("y", body.y, joint)
    tolerance = arguments.validate_tolerance(context, body.tolerance)
    with translate_model_errors():
        return window(
            joint, limits, x, y, tolerance=tolerance, catalogue=context.catalogue, predictor=context.predictor
        )


def run_selection(context: ServiceContext, body: SelectBody) -> Selection:
    with translate_model_errors():
        stacks = arguments.resolve_stacks(context, body)
        has_own_limits = isinstance(stacks, dict) or any(row.limits for row in stacks)
        limits = (arguments.merge_limits if has_own_limits else arguments.require_limits)(context, body.limits)
        return select(
            stacks,
            limits,
            arguments.resolve_pairs(context, "tooling", body.tooling) if body.tooling else None,
            stack_limits=arguments.collect_stack_limits(limits, body),
            have=arguments.resolve_pairs(context, "have", body.have),
            catalogue=context.catalogue,
            tolerance=arguments.validate_tolerance(context, body.tolerance),
            enough_margin_mm=body.enough_margin_mm,
            predictor=context.predictor,
            search_seconds=body.search_seconds,
        )


def render_requested_documents(selection: Selection, body: SelectBody) -> Record:
    """Return `plan_csv` and `report_html`, each only if `body` requests it."""
    documents = {}
    if body.plan:
        documents["plan_csv"] = format_csv(build_plan_table(selection))
    if body.report:
        documents["report_html"] = selection_report(selection, body.table.name if body.table else "")
    return documents
