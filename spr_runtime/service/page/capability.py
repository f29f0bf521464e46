"""The capability view: Cpk and the reject rate of the current joint against each limit."""

from spr_runtime.capability.indices import LimitCapability
from spr_runtime.output import formatting
from spr_runtime.output.capability import (
    UNCERTAINTY_NOTE,
    describe_scatter,
    format_contributions,
    format_indices,
    list_notes,
)
from spr_runtime.output.labels import replace_identifiers
from spr_runtime.quantities import QUANTITIES
from spr_runtime.selection.rejections import get_subject_label
from spr_runtime.service import bodies, capability_route
from spr_runtime.service.context import ServiceContext
from spr_runtime.service.handlers import Record
from spr_runtime.service.page.values import RecipeBody, serialize_request
from spr_runtime.service.page.view import define_view

HEADINGS = ("measure", "limit", "mean", "standard deviation", "Cpk", "reject rate", "sources of the variance")


class CapabilityBody(RecipeBody):
    scatter: capability_route.ScatterField
    tolerance: bodies.Tolerance


@define_view
def build_capability_view(context: ServiceContext, body: CapabilityBody) -> Record:
    fields = serialize_request(context.catalogue, body) | {"scatter": body.scatter, "tolerance": body.tolerance}
    result = capability_route.run_capability(context, capability_route.CapabilityBody.model_validate(fields))
    cpk, reject_rate = format_indices(result)
    return {
        "summary": f"Cpk {cpk}, limited by {get_subject_label(result.limited_by)}. Reject rate {reject_rate}.",
        "notes": list(map(replace_identifiers, list_notes(result))),
        "headings": HEADINGS,
        "rows": list(map(_format_row, result.by_quantity.values())),
        "criteria": [f"For {result.result.joint}.", describe_scatter(result.scatter), UNCERTAINTY_NOTE],
    }


def _format_row(entry: LimitCapability) -> list[str]:
    quantity = QUANTITIES[entry.quantity]
    return [
        f"{quantity.label}, {quantity.unit.symbol}".removesuffix(", "),
        formatting.format_bounds(round(entry.minimum, 3), round(entry.maximum, 3)) + ", assumed" * entry.is_assumed,
        quantity.format_value(entry.mean),
        quantity.format_value(entry.process_std),
        *format_indices(entry),
        format_contributions(entry.contributions),
    ]
