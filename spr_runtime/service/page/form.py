"""The form view: the controls, initial values and legends from which the page builds itself."""

from dataclasses import asdict

from spr_runtime.capability.scatter import Scatter
from spr_runtime.limits import LIMITS
from spr_runtime.output import formatting
from spr_runtime.output.drawing.cross_section import FILL_COLOURS
from spr_runtime.output.drawing.scene import OVERLAY_COLOUR
from spr_runtime.output.drawing.window import STATE_COLOURS
from spr_runtime.output.window_text import STATE_LABELS
from spr_runtime.recipe.die import Die
from spr_runtime.recipe.rivet import Rivet
from spr_runtime.section.outlines import CLASSES
from spr_runtime.selection.axes import AXIS_INPUTS
from spr_runtime.selection.window import DEFAULT_X, DEFAULT_Y
from spr_runtime.service.bodies import EXAMPLE_LIMITS, EXAMPLE_SHEETS
from spr_runtime.service.context import ServiceContext
from spr_runtime.service.handlers import Record
from spr_runtime.service.page.controls import DIMENSION_CONTROLS, ControlGroup, build_control_groups
from spr_runtime.service.page.ranges import compute_slider_ranges
from spr_runtime.service.page.values import get_joint_values, get_tool_values
from spr_runtime.written import WrittenJoint

HIDDEN_CONTROL_DEFAULTS = {"middle_thickness_mm": "1", "middle2_thickness_mm": "1", "force_kn": "50"}
# No axis of a process window depends on the joint's value of these inputs. Other axes are centred on that value.
FIXED_AXES = (
    *("rivet_length_mm", "rivet_hardness_hv", "die_diameter_mm", "die_depth_mm", "die_pip_mm"),
    *("head_height_mm", "force_kn", "clamp_kn"),
)
BASE64_EXPANSION = 4 / 3
OTHER_FIELDS_FRACTION = 0.1  # of a request's size limit, reserved for the fields besides the table


def build_form_view(context: ServiceContext, max_body_bytes: int) -> Record:
    """`max_body_bytes` is the size limit of a request that carries a table."""
    predictor = context.predictor
    joint = WrittenJoint.read(EXAMPLE_SHEETS).joint()
    limits = {
        name: f"{value:g}" for name, value in (context.limit_values if context.limits else EXAMPLE_LIMITS).items()
    }
    groups = list(build_control_groups(context))
    return {
        "basis": formatting.format_basis(predictor.provenance),
        "model": context.fingerprint,
        "groups": [group._asdict() | {"controls": list(map(asdict, group.controls))} for group in groups],
        "initial_state": HIDDEN_CONTROL_DEFAULTS | get_joint_values(joint) | limits | {"x": DEFAULT_X, "y": DEFAULT_Y},
        "ranges": compute_slider_ranges(predictor.model, joint),
        "limits": list(LIMITS),
        "example_limits": {} if context.limits else _describe_example_limits(),
        "default_scatter": "; ".join(Scatter.parse().to_strings()).replace("_", " "),
        "can_design_die": not DIMENSION_CONTROLS.isdisjoint(predictor.card.inputs),
        "has_force_curve": predictor.card.curve_points > 0,
        "parts": {
            "rivet": [_build_part_view(name, tool) for name, tool in context.catalogue.rivets.items()],
            "die": [_build_part_view(name, tool) for name, tool in context.catalogue.dies.items()],
        },
        "axis_labels": _build_axis_labels(groups),
        "fixed_axes": FIXED_AXES,
        "cell_states": {
            state: {"colour": STATE_COLOURS[state], "meaning": meaning} for state, meaning in STATE_LABELS.items()
        },
        "colours": {CLASSES[label]: fill for label, fill in FILL_COLOURS.items()} | {"pinned": OVERLAY_COLOUR},
        "max_table_bytes": round(max_body_bytes * (1 - OTHER_FIELDS_FRACTION) / BASE64_EXPANSION),
    }


def _describe_example_limits() -> dict[str, str]:
    return {name: formatting.list_limit_phrases({name: value})[0] for name, value in EXAMPLE_LIMITS.items()}


def _build_axis_labels(groups: list[ControlGroup]) -> dict[str, str]:
    """Return a label such as "die depth, mm" for each control that can be an axis of the process window."""
    labels = {}
    for group in groups:
        prefix = "" if group.name == "setting" else f"{group.title.lower()} "
        for control in group.controls:
            if control.name in AXIS_INPUTS:
                labels[control.name] = f"{prefix}{control.label}, {control.unit}"
    return labels


def _build_part_view(name: str, tool: Rivet | Die) -> Record:
    return {"name": name, "values": get_tool_values(tool), "has_outline": tool.outline is not None}
