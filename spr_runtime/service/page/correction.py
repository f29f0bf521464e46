"""For a rejected recipe: the slider at fault, the values that the model accepts for it, and the nearest of them."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from spr_runtime.errors import InputError
from spr_runtime.model.features import HEAD, LENGTH, SCALE_EXPONENTS, SHANK, get_metal_name
from spr_runtime.model.input_domain import RANGE_TOLERANCE
from spr_runtime.outcome import Interval
from spr_runtime.output.labels import split_identifier
from spr_runtime.recipe.joint import SHEET_POSITIONS
from spr_runtime.recipe.rivet import REFERENCE_SHANK_MM
from spr_runtime.selection.axes import AXIS_INPUTS
from spr_runtime.service.context import ServiceContext
from spr_runtime.service.errors import RequestError, translate_model_errors
from spr_runtime.service.handlers import Record
from spr_runtime.service.page.controls import get_slider_step
from spr_runtime.service.page.messages import build_error_view, list_candidate_controls
from spr_runtime.service.page.ranges import compute_force_range
from spr_runtime.service.page.values import (
    FORCE_CONTROL,
    ControlValues,
    build_joint,
    get_setting_name,
    list_sheet_positions,
    parse_number,
)

MAX_TRIAL_COUNT = 160  # the search runs in the server's event loop
CONDITIONS = {
    LENGTH: "With this stack",
    "die_pip_mm": "With this die",
    FORCE_CONTROL: "With these sheets and tools",
}
DEFAULT_CONDITION = "If the other values stay the same"


def build_recipe_error_view(context: ServiceContext, values: ControlValues, error: RequestError) -> Record:
    """Return the view of `error`. If one slider can resolve it, add its accepted range and a `correction`."""
    view = build_error_view(error)
    trained = _get_trained_ranges(context, values)
    # A value outside its own range is the cause of any violation that involves several values.
    outside_names = [name for name in trained if _is_outside(parse_number(values.get(name, "")), trained[name])]
    name = next(iter(outside_names), None) or _find_slider(error, [*trained, FORCE_CONTROL])
    if name is None:
        return view
    label, unit = split_identifier(name)
    find_range = partial(_find_accepted_range, context, values, name, trained)
    if accepted := find_range(lambda other_error: other_error is None):
        advice = f"{CONDITIONS.get(name, DEFAULT_CONDITION)}, the model accepts {_format_range(accepted, unit)}."
    elif accepted := find_range(lambda other_error: not _find_slider(other_error, [name])):
        advice = f"The model accepts {_format_range(accepted, unit)}. Another value must also change."
    else:
        return view
    value = parse_number(values.get(name, ""))
    if value is not None and (outside_names or name == error.subject or name == FORCE_CONTROL):
        view["cause"] = f"The {label} is {value:g} {unit}."
    view |= {"cause": f"{view['cause']} {advice}", "controls": [name]}
    if value is not None and _is_outside(value, accepted):
        nearest = min(max(value, accepted[0]), accepted[1])
        confirmation = f"The {label} changed from {value:g} to {nearest:g} {unit}. No other value changed."
        view["correction"] = {"values": {name: f"{nearest:g}"}, "confirmation": confirmation}
    return view


def _format_range(interval: Interval, unit: str) -> str:
    low, high = interval
    return f"only {low:g} {unit}" if low == high else f"{low:g} to {high:g} {unit}"


def _is_outside(value: float | None, interval: Interval) -> bool:
    return value is not None and not interval[0] - RANGE_TOLERANCE <= value <= interval[1] + RANGE_TOLERANCE


def _find_slider(error: RequestError | None, names: Sequence[str]) -> str | None:
    return next((name for name in list_candidate_controls(error) if name in names), None) if error else None


def _get_trained_ranges(context: ServiceContext, values: ControlValues) -> dict[str, Interval]:
    """Return the range of each enabled slider but the force's, for this shank and these metals. The shank is first."""
    ranges = context.predictor.card.ranges
    scale = (parse_number(values.get(SHANK, "")) or REFERENCE_SHANK_MM) / REFERENCE_SHANK_MM
    trained = {}
    for name in dict.fromkeys([SHANK, *AXIS_INPUTS]):
        if name in ranges and _is_slider_enabled(context, values, name):
            low, high = ranges.get(_add_metal_name(context, values, name), ranges[name])
            factor = scale ** SCALE_EXPONENTS[name]
            trained[name] = (low * factor, high * factor)
    return trained


def _is_slider_enabled(context: ServiceContext, values: ControlValues, name: str) -> bool:
    group = name.partition("_")[0]
    if name.endswith(("_mpa", "_hv")):
        return False
    if group in SHEET_POSITIONS:
        return group in list_sheet_positions(values)
    if part_number := values.get(f"{group}_part"):
        part = (context.catalogue.rivets if group == "rivet" else context.catalogue.dies).get(part_number)
        return part is not None and part.outline is None
    if name in ("die_pip_base_mm", "die_pip_top_mm"):
        return parse_number(values.get("die_pip_mm", "")) != 0
    return name != HEAD or get_setting_name(values) == HEAD


def _add_metal_name(context: ServiceContext, values: ControlValues, name: str) -> str:
    """Return top_steel_thickness_mm for top_thickness_mm and a steel, and `name` if the metal is unknown."""
    position, _, quantity = name.partition("_")
    if material_name := values.get(f"{position}_material", "").strip():
        with suppress(InputError):
            return f"{position}_{get_metal_name(context.catalogue.get_material(material_name))}_{quantity}"
    return name


def _find_accepted_range(
    context: ServiceContext,
    values: ControlValues,
    name: str,
    trained: dict[str, Interval],
    is_accepted: Callable[[RequestError | None], bool],
) -> Interval | None:
    """Return the first and the last step of the slider `name` at which the recipe's error, or None, is accepted."""

    def is_step_accepted(value: float) -> bool:
        # A changed size makes the tool a custom one.
        changes = {name: f"{value:g}", f"{name.partition('_')[0]}_part": ""}
        return is_accepted(find_recipe_error(context, values | changes))

    bounds = _find_force_range(context, values) if name == FORCE_CONTROL else trained[name]
    steps = _list_steps(bounds, get_slider_step(name)) if bounds else []
    low = next(filter(is_step_accepted, steps), None)
    return None if low is None else (low, next(filter(is_step_accepted, reversed(steps))))


def _find_force_range(context: ServiceContext, values: ControlValues) -> Interval | None:
    flush_values = values | {"set_to": HEAD, HEAD: "0"}
    if not context.predictor.model.input_domain.gives_force or find_recipe_error(context, flush_values):
        return None
    return compute_force_range(context.predictor.model, build_joint(context.catalogue, flush_values))


def find_recipe_error(context: ServiceContext, values: ControlValues) -> RequestError | None:
    try:
        with translate_model_errors():
            context.predictor.check(build_joint(context.catalogue, values))
    except RequestError as error:
        return error
    return None


def _list_steps(bounds: Interval, step: float) -> list[float]:
    """Return multiples of `step` within `bounds`, or the lower bound if there is none."""
    indices = range(math.ceil(bounds[0] / step - RANGE_TOLERANCE), math.floor(bounds[1] / step + RANGE_TOLERANCE) + 1)
    stride = 1 + len(indices) // MAX_TRIAL_COUNT
    return [round(index * step, 2) for index in indices[::stride]] or [bounds[0]]
