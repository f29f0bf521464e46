"""The behaviour that all of the page's request handlers share."""

from collections.abc import Callable
from dataclasses import replace
from functools import wraps

from spr_runtime.limits import override_limits
from spr_runtime.service.context import ServiceContext
from spr_runtime.service.errors import RequestError, translate_input_errors
from spr_runtime.service.handlers import Record
from spr_runtime.service.page.correction import build_recipe_error_view, find_recipe_error
from spr_runtime.service.page.messages import build_error_view
from spr_runtime.service.page.values import RecipeBody

_RANGE_ERROR_CODES = frozenset({"number_out_of_bounds", "out_of_range", "force_out_of_range", "window_out_of_range"})


def define_view[BodyT](
    build_view: Callable[[ServiceContext, BodyT], Record],
) -> Callable[[ServiceContext, BodyT], Record]:
    """Decorate a handler of the page: add the model's fingerprint, and return an error as the view's `error`.

    The page's controls hold the service's limits, and the user may clear one. So the handler gets only the standard.
    """

    @wraps(build_view)
    def handle_request(context: ServiceContext, body: BodyT) -> Record:
        limits = override_limits(context.limits, dict.fromkeys(context.limit_values))
        try:
            with translate_input_errors():
                view = build_view(replace(context, limits=limits), body)
        except RequestError as error:
            view = {"error": _describe_error(context, body, error)}
        return {"model": context.fingerprint} | view

    return handle_request


def _describe_error(context: ServiceContext, body: object, error: RequestError) -> Record:
    """Every view states the same range for a value of the recipe as the message beside its control."""
    is_range_error = error.reason.code in _RANGE_ERROR_CODES and not (error.field or "").startswith("limits")
    if is_range_error and isinstance(body, RecipeBody) and (recipe_error := find_recipe_error(context, body.recipe)):
        return build_recipe_error_view(context, body.recipe, recipe_error)
    return build_error_view(error)
