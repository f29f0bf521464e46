"""Conversion between the values of the page's controls, which are text as typed, and joints and limits."""

import re
from collections.abc import Mapping
from typing import Any

from spr_runtime.limits import LIMITS
from spr_runtime.model.features import HEAD
from spr_runtime.output.labels import split_identifier
from spr_runtime.recipe import die, notation, rivet
from spr_runtime.recipe.catalogue import Catalogue
from spr_runtime.recipe.die import Die
from spr_runtime.recipe.joint import SHEET_POSITIONS, Joint
from spr_runtime.recipe.rivet import Rivet
from spr_runtime.service.bodies import Body, WrittenLimits
from spr_runtime.service.errors import RequestError, translate_input_errors
from spr_runtime.written import WrittenJoint

ControlValues = dict[str, str]
"""The value of each control, by name. An empty control may be omitted."""

FORCE_CONTROL = "force_kn"
HARDNESS_CONTROL = "rivet_hardness_hv"
_HARDNESS_CLASSES = {f"{hv:g}": name for name, hv in rivet.ALL_HARDNESS_HV.items()}
_NUMBER_PATTERN = re.compile(r"[+-]?(\d{1,9}([.,]\d*)?|[.,]\d+)")


class RecipeBody(Body):
    """The controls of one joint."""

    recipe: ControlValues
    limits: ControlValues


def parse_number(text: str) -> float | None:
    """Return the number in `text`, which has a decimal point or a decimal comma, or None for any other text."""
    return notation.parse_decimal(text) if _NUMBER_PATTERN.fullmatch(text.strip()) else None


def require_number(values: ControlValues, name: str) -> float:
    number = parse_number(values.get(name, ""))
    if number is None:
        raise RequestError(f"the {split_identifier(name)[0]} must be a number", "not_a_number", field=name)
    return number


def parse_limits(values: ControlValues) -> WrittenLimits:
    limits = {name: require_number(values, name) for name in LIMITS if values.get(name, "").strip()}
    return WrittenLimits.model_validate(limits)


def get_setting_name(values: ControlValues) -> str:
    return FORCE_CONTROL if values.get("set_to") == FORCE_CONTROL else HEAD


def list_sheet_positions(values: ControlValues) -> list[str]:
    """Return the positions of the sheets. A middle sheet without a material is absent."""
    return [name for name in SHEET_POSITIONS if name in ("top", "bottom") or values.get(f"{name}_material", "").strip()]


def build_joint(catalogue: Catalogue, values: ControlValues) -> Joint:
    with translate_input_errors():
        return WrittenJoint(**serialize_joint(catalogue, values)).joint(catalogue)


def serialize_request(catalogue: Catalogue, body: RecipeBody) -> dict[str, Any]:
    """Return the fields of a `PredictBody`."""
    return serialize_joint(catalogue, body.recipe) | {"limits": parse_limits(body.limits)}


def serialize_joint(catalogue: Catalogue, values: ControlValues) -> dict[str, Any]:
    """Return the fields of a `WrittenJoint`, so that the page reads each name as the commands do."""
    top, *middle, bottom = (_format_sheet(values, position) for position in list_sheet_positions(values))
    setting_names = [get_setting_name(values), *(["clamp_kn"] if "clamp_kn" in values else [])]
    return {
        "top": top,
        "middle": middle,
        "bottom": bottom,
        "rivet": _get_part_number(values, "rivet", catalogue.rivets) or _format_rivet(values),
        "die": _get_part_number(values, "die", catalogue.dies) or _format_die(values),
        "adhesive": bool(values.get("adhesive")),
    } | {name: require_number(values, name) for name in setting_names}


def _format_sheet(values: ControlValues, position: str) -> str:
    material = values.get(f"{position}_material", "").strip()
    if not material:
        raise RequestError("enter a material, such as DP600", "missing_field", field=f"{position}_material")
    return f"{material}:{notation.format_decimal(require_number(values, f'{position}_thickness_mm'))}"


def _get_part_number(values: ControlValues, tool: str, parts: Mapping[str, object]) -> str:
    name = values.get(f"{tool}_part", "")
    if name and name not in parts:
        text = f"there is no {tool} {name!r}; select one of the suggestions, or clear the field to enter sizes"
        raise RequestError(text, "unknown_part", field=f"{tool}_part")
    return name


def _format_rivet(values: ControlValues) -> str:
    hardness = _HARDNESS_CLASSES.get(values.get(HARDNESS_CONTROL, ""))
    if hardness is None:
        raise RequestError("select a hardness class", "invalid_rivet_hardness", field=HARDNESS_CONTROL)
    diameter, length = (_format_size(values, f"rivet_{name}") for name in ("diameter_mm", "length_mm"))
    sizes = f"{values.get('rivet_style', '')}{diameter}x{length}{hardness}"
    return " ".join([sizes, *_format_dimensions(values, "rivet", rivet.DIMENSIONS)])


def _format_die(values: ControlValues) -> str:
    diameter, depth, pip = (_format_size(values, f"die_{name}") for name in ("diameter_mm", "depth_mm", "pip_mm"))
    return " ".join([f"{diameter}x{depth}p{pip}", *_format_dimensions(values, "die", die.DIMENSIONS)])


def _format_dimensions(values: ControlValues, tool: str, dimensions: tuple[str, ...]) -> list[str]:
    names = [name for name in dimensions if values.get(f"{tool}_{name}", "").strip()]
    return [f"{name}={_format_size(values, f'{tool}_{name}')}" for name in names]


def _format_size(values: ControlValues, name: str) -> str:
    size = require_number(values, name)
    if size < 0:
        raise RequestError(f"the {split_identifier(name)[0]} cannot be negative", "negative_size", field=name)
    return notation.format_decimal(abs(size))  # a tool's name has no sign, not even that of -0


def get_joint_values(joint: Joint) -> ControlValues:
    """Return the control values that describe `joint`."""
    values = {"set_to": HEAD if joint.force_kn is None else FORCE_CONTROL}
    for position, sheet in joint.sheets_by_position.items():
        values[f"{position}_material"] = str(sheet.material)
        values[f"{position}_thickness_mm"] = f"{sheet.thickness_mm:g}"
    setting = {HEAD: joint.head_height_mm, FORCE_CONTROL: joint.force_kn, "clamp_kn": joint.clamp_kn}
    values |= {name: f"{value:g}" for name, value in setting.items() if value is not None}
    if joint.adhesive:
        values["adhesive"] = "yes"
    return values | get_tool_values(joint.rivet) | get_tool_values(joint.die)


def get_tool_values(tool: Rivet | Die) -> ControlValues:
    """Return the control values that describe `tool`. Dimensions that have their typical value are omitted."""
    if isinstance(tool, Rivet):
        prefix = "rivet"
        values = {"style": tool.style}
        sizes = {"diameter_mm": tool.diameter_mm, "length_mm": tool.length_mm, "hardness_hv": tool.hardness_hv}
    else:
        prefix = "die"
        values = {}
        sizes = {"diameter_mm": tool.diameter_mm, "depth_mm": tool.depth_mm, "pip_mm": tool.pip_mm}
    values |= {name: f"{size:g}" for name, size in (sizes | tool.explicit_dimensions).items()}
    return {f"{prefix}_{name}": value for name, value in (values | {"part": tool.name}).items()}
