"""The page's controls. The model card determines them, and each is named after its model input."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from spr_runtime.limits import ASSUMED_LIMITS, LIMITS
from spr_runtime.model.card import Card
from spr_runtime.model.features import HEAD, LENGTH, SHANK, compute_stack_features, get_metal_name
from spr_runtime.model.input_domain import RANGE_TOLERANCE
from spr_runtime.output.labels import split_identifier
from spr_runtime.predictor import Predictor
from spr_runtime.quantities import PROCESS_QUANTITIES
from spr_runtime.recipe import die, rivet
from spr_runtime.recipe.joint import DEFAULT_CLAMP_KN, SHEET_POSITIONS, Joint, Sheet
from spr_runtime.recipe.materials.grades import MATERIALS
from spr_runtime.recipe.materials.material import Material
from spr_runtime.recipe.standard import Standard
from spr_runtime.selection.tolerances import DEFAULT_TOLERANCE
from spr_runtime.service.context import ServiceContext
from spr_runtime.service.page.values import FORCE_CONTROL, HARDNESS_CONTROL

STEP_BY_UNIT = {"mm": 0.05, "kn": 0.5, "deg": 1.0}
FINE_STEP_MM = 0.01
DIMENSION_CONTROLS = {*(f"rivet_{name}" for name in rivet.DIMENSIONS), *(f"die_{name}" for name in die.DIMENSIONS)}
SHEET_TITLES = {
    "top": "Top sheet",
    "middle": "Middle sheet",
    "middle2": "Second middle sheet",
    "bottom": "Bottom sheet",
}
OUT_OF_RANGE_HEADING = "Outside the model's range"


class Option(NamedTuple):
    value: str
    label: str
    heading: str = ""


@dataclass(frozen=True)
class Control:
    name: str
    label: str
    kind: Literal["slider", "number", "text", "name", "choice", "switch"]
    """A name is free text with `options` as suggestions: a list would select a similar name as the user types."""
    unit: str = ""
    step: float = FINE_STEP_MM
    options: list[Option] = field(default_factory=list)
    optional: bool = False
    """An optional control is collapsed by default, and may be empty."""
    placeholder: str = ""


class ControlGroup(NamedTuple):
    name: str
    title: str
    controls: list[Control]
    note: str = ""
    """Names the inputs that the model lacks."""


def build_control_groups(context: ServiceContext) -> Iterator[ControlGroup]:
    card = context.predictor.card
    for position in SHEET_POSITIONS:
        if f"{position}_thickness_mm" in card.inputs:
            yield _build_sheet_group(card, position, context.catalogue.materials)
    yield _build_rivet_group(card, context.catalogue.rivets)
    yield _build_die_group(card, context.catalogue.dies)
    yield _build_setting_group(card)
    yield _build_limits_group(context.predictor, context.limits.standard if context.limits else None)


def get_slider_step(name: str) -> float:
    unit = name.rpartition("_")[2]
    return FINE_STEP_MM if name in DIMENSION_CONTROLS and unit == "mm" else STEP_BY_UNIT[unit]


def describe_material(material: Material) -> str:
    return f"{get_metal_name(material)}, {material.uts_mpa:.0f} MPa"


def _build_slider(name: str, label: str = "") -> Control:
    words, unit = split_identifier(name.partition("_")[2])
    return Control(name, label or words, "slider", unit, get_slider_step(name), optional=name in DIMENSION_CONTROLS)


def _build_sheet_group(card: Card, position: str, user_materials: Mapping[str, Material]) -> ControlGroup:
    options = [
        Option(name, describe_material(material))
        for name, material in {**MATERIALS, **user_materials}.items()
        if _is_material_in_range(card, position, material)
    ]
    options.sort(key=lambda option: option.value not in user_materials)
    placeholder = "" if position in ("top", "bottom") else "no sheet"
    controls = [
        Control(f"{position}_material", "material", "name", options=options, placeholder=placeholder),
        _build_slider(f"{position}_thickness_mm"),
    ]
    needs_note = position == "bottom" and "middle_thickness_mm" not in card.inputs
    note = "This model supports only two sheets." if needs_note else ""
    return ControlGroup(position, SHEET_TITLES[position], controls, note)


def _is_material_in_range(card: Card, position: str, material: Material) -> bool:
    values = compute_stack_features(Joint(sheets=[Sheet(material, 1.0)] * len(SHEET_POSITIONS)))
    return all(
        low - RANGE_TOLERANCE <= values[name] <= high + RANGE_TOLERANCE
        for name, (low, high) in card.ranges.items()
        if name in values and name.startswith(f"{position}_") and "thickness" not in name
    )


def _build_part_selector(tool: str, parts: Mapping[str, object]) -> list[Control]:
    """Return a list with the control for a part number, or an empty list if the catalogue has no parts."""
    options = [Option(name, name) for name in parts]
    return [Control(f"{tool}_part", "part", "name", options=options, placeholder="custom size")] if parts else []


def _build_dimension_sliders(card: Card, tool: str, dimensions: tuple[str, ...]) -> list[Control]:
    names = [f"{tool}_{dimension}" for dimension in dimensions]
    return [_build_slider(name) for name in names if name in card.inputs]


def _build_rivet_group(card: Card, parts: Mapping[str, object]) -> ControlGroup:
    controls = _build_part_selector("rivet", parts)
    dimensions = _build_dimension_sliders(card, "rivet", rivet.DIMENSIONS)
    min_shank_mm, max_shank_mm = card.ranges[SHANK]
    restrictions = []
    if dimensions:
        styles = [Option(style, style) for style in rivet.STYLES]
        controls.append(Control("rivet_style", "style", "choice", options=styles))
    else:
        restrictions.append("the typical C outline")
    if min_shank_mm < max_shank_mm:
        controls.append(_build_slider(SHANK, "shank"))
    else:
        restrictions.append(f"a shank of {min_shank_mm:g} mm")
    min_hv, max_hv = card.ranges[HARDNESS_CONTROL]
    classes = [
        Option(f"{hv:g}", f"{name} ({hv:g} HV)", "" if min_hv <= hv <= max_hv else OUT_OF_RANGE_HEADING)
        for name, hv in rivet.ALL_HARDNESS_HV.items()
    ]
    classes.sort(key=lambda option: option.heading)
    controls += [_build_slider(LENGTH), Control(HARDNESS_CONTROL, "hardness", "choice", "HV", options=classes)]
    return ControlGroup("rivet", "Rivet", controls + dimensions, _format_restrictions(restrictions))


def _build_die_group(card: Card, parts: Mapping[str, object]) -> ControlGroup:
    sizes = [_build_slider(f"die_{name}") for name in ("diameter_mm", "depth_mm", "pip_mm")]
    dimensions = _build_dimension_sliders(card, "die", die.DIMENSIONS)
    note = _format_restrictions([] if dimensions else ["the typical wall and radii"])
    return ControlGroup("die", "Die", _build_part_selector("die", parts) + sizes + dimensions, note)


def _build_setting_group(card: Card) -> ControlGroup:
    controls = [_build_slider(HEAD, "head height")]
    restrictions = []
    if card.input_domain.gives_force:
        modes = [Option(HEAD, "a head height"), Option(FORCE_CONTROL, "a force")]
        controls.insert(0, Control("set_to", "set to", "choice", options=modes))
        controls.append(_build_slider(FORCE_CONTROL, "force"))
    else:
        restrictions.append("setting to a head height")
    if "clamp_kn" in card.inputs:
        controls.append(_build_slider("clamp_kn", "clamp"))
    else:
        restrictions.append(f"a clamp of {DEFAULT_CLAMP_KN:g} kN")
    if "adhesive" in card.inputs:
        controls.append(Control("adhesive", "adhesive", "switch"))
    else:
        restrictions.append("sheets without adhesive")
    return ControlGroup("setting", "Setting", controls, _format_restrictions(restrictions))


def _build_limits_group(predictor: Predictor, standard: Standard | None) -> ControlGroup:
    predicted_names = {*predictor.card.measures, *predictor.provenance.strength_bases}
    controls = []
    for name, quantity in LIMITS.items():
        sign = "\N{GREATER-THAN OR EQUAL TO}" if name == quantity.min_limit_name else "\N{LESS-THAN OR EQUAL TO}"
        placeholder = f"{ASSUMED_LIMITS[name]:g} assumed" if name in ASSUMED_LIMITS else "none"
        if standard and name in standard.limit_names:
            placeholder = "standard"
        if quantity.name in PROCESS_QUANTITIES and quantity.name not in predicted_names:
            placeholder = "not predicted"
        label = f"{quantity.label} {sign}"
        controls.append(Control(name, label, "number", quantity.unit.symbol, placeholder=placeholder))
    controls.append(Control("tolerance", "sheet tolerance", "text", placeholder=str(DEFAULT_TOLERANCE)))
    return ControlGroup("limits", "Limits", controls)


def _format_restrictions(restrictions: list[str]) -> str:
    if not restrictions:
        return ""
    *others, last = restrictions
    return f"This model supports only {', '.join(others)}{' and ' if others else ''}{last}."
