"""The route for a joint's capability: its body, its handler and the schema of its reply."""

from typing import Annotated

from pydantic import BaseModel, Field

from spr_runtime.capability.analysis import compute_capability
from spr_runtime.capability.result import Capability
from spr_runtime.capability.scatter import Scatter
from spr_runtime.limits import Verdict
from spr_runtime.service import arguments, replies
from spr_runtime.service.bodies import MAX_TOLERANCES, Name, PredictBody, Tolerance
from spr_runtime.service.context import ServiceContext
from spr_runtime.service.errors import translate_input_errors, translate_model_errors
from spr_runtime.service.handlers import Record

ScatterField = Annotated[list[Name], Field(max_length=MAX_TOLERANCES)]
CpkInterval = Annotated[list[float | None], Field(min_length=2, max_length=2)]


class CapabilityBody(PredictBody):
    """A joint, and the scatter of its process."""

    scatter: Name | ScatterField = Field([], description="Standard deviations, such as thickness=2% or friction=10%.")
    tolerance: Tolerance = Field([], description="As for a selection. It counts as three standard deviations.")


class _Indices(BaseModel):
    cpk: float | None = Field(description="Null if it is infinite.")
    cpk_interval: CpkInterval = Field(description="Its range over the model's uncertainty.")
    reject_rate: float = Field(description="A fraction of the joints.")
    reject_rate_interval: replies.Interval
    contributions: dict[str, float] = Field(description="Each source's fraction of the variance.")


class QuantityCapability(_Indices):
    quantity: str
    minimum: float | None
    maximum: float | None
    assumed: bool
    mean: float
    process_std: float
    model_half_width: float


class CapabilityReply(replies.WithProvenance, _Indices):
    """The output of `spr capability --json` for one joint."""

    limited_by: str
    quantities: dict[str, QuantityCapability]
    defect_rate: float
    verdict: Verdict = Field(description="That of the nominal joint.")
    reasons: list[str]
    caveats: list[str]
    limits: dict[str, float]
    scatter: list[str]
    joint: replies.Recipe


def handle_capability(context: ServiceContext, body: CapabilityBody) -> Record:
    """Predict Cpk and the reject rate of one joint, and rank the sources of its scatter."""
    return run_capability(context, body).record()


def run_capability(context: ServiceContext, body: CapabilityBody) -> Capability:
    joint = body.joint(context.catalogue)
    limits = arguments.require_limits(context, body.limits)
    tolerance = arguments.validate_tolerance(context, body.tolerance)
    with translate_input_errors("scatter"):
        Scatter.parse(body.scatter, tolerance, context.catalogue).list_sources(joint)
    with translate_model_errors():
        return compute_capability(
            joint,
            limits,
            scatter=body.scatter,
            tolerance=tolerance,
            catalogue=context.catalogue,
            predictor=context.predictor,
        )
