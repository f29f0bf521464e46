"""The axes of a process window: the inputs of a joint that can vary, and their values."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from spr_runtime.checks import require_number
from spr_runtime.errors import InputError
from spr_runtime.recipe import die, rivet
from spr_runtime.recipe.joint import SHEET_POSITIONS, Joint, Sheet
from spr_runtime.recipe.notation import parse_decimal

MAX_VALUES = 50
DEFAULT_FACTORS = (0.7, 0.8, 0.9, 1.0, 1.1, 1.2, 1.3)  # times the joint's value, for an input without a default range

AXIS_INPUTS = (
    *(f"rivet_{name}" for name in ("length_mm", "diameter_mm", "hardness_hv", *rivet.DIMENSIONS)),
    *(f"die_{name}" for name in ("diameter_mm", "depth_mm", "pip_mm", *die.DIMENSIONS)),
    *(f"{position}_{name}" for position in SHEET_POSITIONS for name in ("thickness_mm", "uts_mpa")),
    *("head_height_mm", "force_kn", "clamp_kn"),
)
_HARDNESS_CLASSES = {hv: hardness for hardness, hv in rivet.ALL_HARDNESS_HV.items()}

AxisSpec = str | tuple[str, Iterable[float]]
"""An input's name, "NAME=FROM:TO:STEP", or a name and its values."""


class Axis(NamedTuple):
    name: str
    values: tuple[float, ...]
    """In ascending order."""
    is_default: bool = False
    """Whether `values` is the default range."""


def parse_axis(spec: AxisSpec, joint: Joint) -> Axis:
    match spec:
        case str() if "=" not in spec:
            name = _resolve_input_name(spec, joint)
            return Axis(name, _normalize_values(_list_default_values(name, joint)), is_default=True)
        case str():
            name, _, range_text = spec.partition("=")
            return Axis(_resolve_input_name(name, joint), _normalize_values(_parse_range(range_text)))
        case (str() as name, Iterable() as values):
            return Axis(_resolve_input_name(name, joint), _normalize_values(values))
    raise InputError(
        f'axis is {spec!r}; expected a name, "NAME=FROM:TO:STEP", or a name and its values',
        "invalid_axis",
        axis=repr(spec),
    )


def replace_input(joint: Joint, name: str, value: float) -> Joint:
    """Return the joint with one input changed. A changed tool loses its part number."""
    part, _, field = name.partition("_")
    changes: dict[str, Any] = {name: value}
    if name == "rivet_hardness_hv":
        if value not in _HARDNESS_CLASSES:
            allowed = ", ".join(f"{hv:g}" for hv in _HARDNESS_CLASSES)
            raise InputError(
                f"{name} is {value:g}; expected the hardness of a class: {allowed}",
                "invalid_hardness_hv",
                hardness_hv=value,
            )
        changes = {"rivet": replace(joint.rivet, hardness=_HARDNESS_CLASSES[value], name="")}
    elif part in ("rivet", "die"):
        changes = {part: replace(getattr(joint, part), name="", **{field: value})}
    elif part in SHEET_POSITIONS:
        sheets = joint.sheets_by_position | {part: _replace_sheet_field(joint.sheets_by_position[part], field, value)}
        changes = {"sheets": list(sheets.values())}
    return replace(joint, **changes)


def _replace_sheet_field(sheet: Sheet, field: str, value: float) -> Sheet:
    if field == "thickness_mm":
        return Sheet(sheet.material, value)
    return Sheet(sheet.material.with_strength(value), sheet.thickness_mm)


def _resolve_input_name(text: str, joint: Joint) -> str:
    """Return the full name of an input that can vary on `joint`. `text` may omit the unit."""
    key = text.strip().replace("-", "_")
    name = next((name for name in AXIS_INPUTS if key in (name, name.rpartition("_")[0])), None)
    if name is None:
        raise InputError(f"unknown axis {text!r}; the inputs are {', '.join(AXIS_INPUTS)}", "unknown_axis", axis=text)
    part = name.partition("_")[0]
    if part in SHEET_POSITIONS and part not in joint.sheets_by_position:
        raise InputError(f"{name}: this stack has no {part} sheet", "axis_without_sheet", axis=name)
    if part in ("rivet", "die") and getattr(joint, part).outline and name != "rivet_hardness_hv":
        raise InputError(
            f"{name} cannot vary, since the {part} {getattr(joint, part)} is given by its outline",
            "axis_of_outline",
            axis=name,
        )
    return name


def _parse_range(text: str) -> list[float]:
    try:
        first, last, step = map(parse_decimal, text.split(":"))
    except ValueError as error:
        raise InputError(
            f"axis range is {text!r}; expected FROM:TO:STEP, such as 1.2:2.2:0.1", "invalid_axis_range", range=text
        ) from error
    if not (step > 0 and 0 <= (last - first) / step < MAX_VALUES):
        raise InputError(
            f"axis range {text} must ascend from FROM to TO in at most {MAX_VALUES} values",
            "invalid_axis_range",
            range=text,
        )
    return _list_steps(first, last, step)


def _list_steps(first: float, last: float, step: float) -> list[float]:
    return list(np.arange(first, last + step / 1000, step).tolist())


def _list_multiples(low: float, high: float, step: float) -> list[float]:
    return _list_steps(step * np.ceil(low / step - 1e-9), high, step)


def _list_default_values(name: str, joint: Joint) -> list[float]:
    """Return a range that is as wide as any model's. The window later trims it to the range of its model."""
    scale = joint.rivet.scale
    default_ranges = {
        "rivet_length_mm": _list_multiples(joint.stack_mm - 0.5 * scale, joint.stack_mm + 3.5 * scale, 0.25),
        "rivet_hardness_hv": list(_HARDNESS_CLASSES),
        "die_diameter_mm": _list_multiples(8 * scale, 12.5 * scale, 0.25),
        "die_depth_mm": _list_multiples(0.8 * scale, 2.6 * scale, 0.1),
        "die_pip_mm": _list_multiples(0, 2.4 * scale, 0.2),
        "die_wall_deg": _list_multiples(0, 50, 5),
        "head_height_mm": _list_multiples(-0.5, 0.6, 0.1),
        "force_kn": _list_multiples(20 * scale**2, 100 * scale**2, 5 if scale > 0.8 else 2),
        "clamp_kn": _list_multiples(1, 12, 1),
    }
    if name in default_ranges:
        return default_ranges[name]
    part, _, field = name.partition("_")
    if part in SHEET_POSITIONS:
        current = getattr(
            joint.sheets_by_position[part] if field == "thickness_mm" else joint.sheets_by_position[part].material,
            field,
        )
    else:
        tool = getattr(joint, part)
        current = getattr(tool.shape if field in tool.shape._fields else tool, field)
    return [float(f"{factor * current:.3g}") for factor in DEFAULT_FACTORS]


def _normalize_values(values: Iterable[float]) -> tuple[float, ...]:
    """Return `values` validated, rounded, sorted and without duplicates."""
    checked = [require_number("axis value", value, -10, 5000) for value in islice(values, MAX_VALUES + 1)]
    if not 0 < len(checked) <= MAX_VALUES:
        raise InputError(f"an axis must have 1 to {MAX_VALUES} values", "invalid_axis_size", limit=MAX_VALUES)
    return tuple(sorted({round(value, 6) + 0.0 for value in checked}))
