"""The range of each slider for one joint, and the part of that range that the model accepts."""

import math
from collections.abc import Sequence

import numpy as np

from spr_runtime.model.features import (
    BEYOND_STACK,
    LENGTH,
    SCALE_EXPONENTS,
    STACK,
    build_condition,
    compute_features,
    get_metal_name,
)
from spr_runtime.model.force_control import solve_head_heights
from spr_runtime.model.pipeline import Model
from spr_runtime.outcome import Interval
from spr_runtime.recipe.joint import Joint
from spr_runtime.recipe.outline import MAX_PIP_RISE_MM
from spr_runtime.selection.axes import AXIS_INPUTS
from spr_runtime.service.handlers import Record
from spr_runtime.service.page.values import FORCE_CONTROL

DECIMALS = 4


def compute_slider_ranges(model: Model, joint: Joint) -> dict[str, Record]:
    """Return for each input the joint's `value`, the `trained` range, and the range `accepted` if only it changes."""
    trained = {}
    for name, (low, high) in model.card.ranges.items():
        factor = joint.rivet.scale ** SCALE_EXPONENTS[name]
        trained[name] = (low * factor, high * factor)
    if joint.force_kn is not None and model.input_domain.gives_force:
        trained[FORCE_CONTROL] = compute_force_range(model, joint)
    dependent_bounds = _compute_dependent_bounds(trained, joint)
    values = compute_features(joint)
    ranges = {}
    for name in trained.keys() & AXIS_INPUTS:
        accepted = _intersect_intervals([trained[name], *dependent_bounds.get(name, ())])
        ranges[name] = {"value": values.get(name), "trained": _round_interval(trained[name]), "accepted": accepted}
    return ranges


def _compute_dependent_bounds(trained: dict[str, Interval], joint: Joint) -> dict[str, list[Interval]]:
    """Return for each input the bounds that follow from the joint's other inputs."""
    min_beyond_mm, max_beyond_mm = trained[BEYOND_STACK]
    max_rise_mm = min(trained.get("die_pip_rise_mm", (0.0, 0.0))[1], MAX_PIP_RISE_MM)
    bounds = {
        LENGTH: [_shift_interval(trained[BEYOND_STACK], joint.stack_mm)],
        "die_pip_mm": [(0.0, joint.die.depth_mm + max_rise_mm)],
        "die_depth_mm": [(joint.die.pip_mm - max_rise_mm, math.inf)],
    }
    stack_ranges = [
        trained.get(STACK, (0.0, math.inf)),
        _shift_interval((-max_beyond_mm, -min_beyond_mm), joint.rivet.length_mm),
    ]
    for position, sheet in joint.sheets_by_position.items():
        sheet_bounds = [_shift_interval(interval, sheet.thickness_mm - joint.stack_mm) for interval in stack_ranges]
        if metal_range := trained.get(f"{position}_{get_metal_name(sheet.material)}_thickness_mm"):
            sheet_bounds.append(metal_range)
        bounds[f"{position}_thickness_mm"] = sheet_bounds
    return bounds


def compute_force_range(model: Model, joint: Joint) -> Interval:
    """Return the range of setting forces, in kN, for which the head height is within the model's range."""
    corrected_joint = model.correction.adjust_joint(joint) if model.correction else joint
    conditions = np.array([build_condition(corrected_joint, model.card.inputs)], np.float32)
    forces_kn = np.ones(1, np.float32)  # the range does not depend on the force that is solved for
    solutions = solve_head_heights(model.network, conditions, model.add_site_noise([model.nominal_noise]), forces_kn)
    return solutions.min_force_kn.item(), solutions.max_force_kn.item()


def _shift_interval(interval: Interval, offset: float) -> Interval:
    return interval[0] + offset, interval[1] + offset


def _intersect_intervals(intervals: Sequence[Interval]) -> Interval | None:
    low = max(low for low, _ in intervals)
    high = min(high for _, high in intervals)
    return _round_interval((low, high)) if low <= high else None


def _round_interval(interval: Interval) -> Interval:
    return round(interval[0], DECIMALS), round(interval[1], DECIMALS)
