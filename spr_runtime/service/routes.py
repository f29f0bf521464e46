"""The stateless POST routes, and their OpenAPI descriptions. A new one needs a body, a handler and a row here."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from pydantic import BaseModel

from spr_runtime.service import bodies, handlers, replies
from spr_runtime.service.capability_route import CapabilityBody, CapabilityReply, handle_capability
from spr_runtime.service.optimization_route import DesignReply, OptimizeBody, handle_optimize
from spr_runtime.service.page import capability, design, joint, plan, window
from spr_runtime.service.responses import HTML_MEDIA_TYPE, Handler

MAX_BODY_BYTES = 65_536
MAX_TABLE_BYTES = 4_000_000
ACCESS_ERRORS = {
    400: "The Host header is missing, or is not one of the service's names.",
    401: "The service requires a token, and it is missing or wrong.",
    403: "The request comes from a page of another site.",
}


class Route(NamedTuple):
    path: str
    body_type: type[BaseModel]
    handler: Handler
    reply_type: type[BaseModel] | None
    """None for the page's routes, which are not part of the public API."""
    worker_name: str | None = None
    """The process that runs the handler. With None it blocks the event loop, so it must take only milliseconds."""
    max_body_bytes: int = MAX_BODY_BYTES

    def describe_operation(self) -> dict[str, Any]:
        """Return the arguments from which FastAPI builds the route's OpenAPI entry."""
        if self.reply_type is None:
            return {"include_in_schema": False}
        errors = describe_body_errors(self.max_body_bytes)
        if self.worker_name:
            errors[503] = "The queue is full, or the service is stopping."
        return describe_operation(self.path.removeprefix("/"), self.handler, self.reply_type, errors)


ROUTES = (
    Route("/predict", bodies.PredictBody, handlers.handle_predict, replies.Prediction),
    Route("/window", bodies.WindowBody, handlers.handle_window, replies.Window, "window"),
    Route("/select", bodies.SelectBody, handlers.handle_select, replies.Selection, "selection", MAX_TABLE_BYTES),
    Route("/capability", CapabilityBody, handle_capability, CapabilityReply, "window"),
    Route("/optimize", OptimizeBody, handle_optimize, DesignReply, "selection", MAX_TABLE_BYTES),
    Route("/page/joint", joint.JointBody, joint.build_joint_view, None),
    Route("/page/window", window.WindowBody, window.build_window_view, None, "window"),
    Route("/page/capability", capability.CapabilityBody, capability.build_capability_view, None, "window"),
    Route("/page/design", design.DesignBody, design.build_design_view, None, "selection"),
    Route("/page/plan", plan.PlanBody, plan.build_plan_view, None, "selection", MAX_TABLE_BYTES),
)


def describe_body_errors(max_body_bytes: int) -> dict[int, str]:
    return ACCESS_ERRORS | {
        408: "The body did not arrive in time.",
        413: f"The body has more than {max_body_bytes:,} bytes.",
        415: "The Content-Type is not application/json.",
        422: "Invalid input, or a joint outside the model's range.",
    }


def describe_operation(
    operation_id: str,
    handler: Callable[..., object],
    reply_type: type[BaseModel] | None,
    errors: Mapping[int, str] = ACCESS_ERRORS,
) -> dict[str, Any]:
    """Return FastAPI's arguments for one OpenAPI operation. `errors` has a description for each error status.

    Without a `reply_type`, the reply is an HTML page.
    """
    responses = {status: {"model": replies.ErrorReply, "description": text} for status, text in errors.items()}
    content: dict[str, Any] = {"model": reply_type} if reply_type else {"content": {HTML_MEDIA_TYPE: {}}}
    return {
        "operation_id": operation_id,
        "summary": handler.__doc__,
        "responses": {200: {**content, "description": "Completed, with any verdict."}} | responses,
    }
