"""A prediction's defects and intervals, from its section's measures and the network's risks."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from spr_runtime.array_types import Floats
from spr_runtime.quantities import BREAKTHROUGH, BUCKLED, DEFECTS, MEASURES, NO_INTERLOCK, QUANTITIES, Geometry
from spr_runtime.section.geometry import MIN_INTERLOCK_MM

Risks = Mapping[str, float]

TAIL_RISK = 0.05  # a defect more likely than this lies within a 90% interval, which then reaches down to 0
MIN_SOUND_THICKNESS_MM = 0.05  # the simulator separates a sheet here, so no sound training joint is thinner


def classify_defects(
    geometry: Geometry, visible: tuple[str, ...], risks: Risks, risk_threshold: float, scale: float = 1.0
) -> tuple[Geometry, tuple[str, ...]]:
    """Return the geometry and the defects: those `visible` in the section, and any that measures or risks imply.

    The joint loses the measures that an added defect destroys. `scale` is the rivet's.
    """
    if any(defect != BUCKLED for defect in visible):  # a buckled leg may hide another defect, as it destroys no measure
        return geometry, visible
    added = _infer_defect(geometry, risks, risk_threshold, scale)
    if added is None:
        return geometry, visible
    destroyed = {
        name: measure.destroyed_by[added] for name, measure in MEASURES.items() if added in measure.destroyed_by
    }
    return replace(geometry, **destroyed), tuple(defect for defect in DEFECTS if defect in (*visible, added))


def detect_defect_signs[Value: (float, Floats)](
    min_thickness_mm: Value, interlock_mm: Value, risk: Value, risk_threshold: float, scale: Value
) -> tuple[Any, Any, Any]:
    """Return whether the bottom sheet is too thin, whether there is no interlock, and whether the risk is too high."""
    return min_thickness_mm < scale * MIN_SOUND_THICKNESS_MM, interlock_mm <= MIN_INTERLOCK_MM, risk > risk_threshold


def _infer_defect(geometry: Geometry, risks: Risks, risk_threshold: float, scale: float) -> str | None:
    min_thickness_mm = math.nan if geometry.min_thickness_mm is None else geometry.min_thickness_mm
    interlock_mm = math.nan if geometry.interlock_mm is None else geometry.interlock_mm
    risk = sum(risks.values())
    is_too_thin, has_no_interlock, is_too_risky = detect_defect_signs(
        min_thickness_mm, interlock_mm, risk, risk_threshold, scale
    )
    if is_too_thin:
        return BREAKTHROUGH
    if has_no_interlock:
        return NO_INTERLOCK
    return find_likeliest_defect(risks) if is_too_risky else None


def find_likeliest_defect(risks: Risks) -> str:
    return max(risks, key=risks.__getitem__)


def compute_interval[Value: (float, Floats)](
    name: str, value: Value, half_width: Value, risks: Mapping[str, Value]
) -> tuple[Value, Value]:
    """Return the 90% interval of a quantity, for one joint or for arrays.

    It uses only operators, since numpy's functions are slow on scalars.
    """
    quantity = QUANTITIES[name]
    low = value - half_width
    high = value + half_width
    if quantity.is_signed:
        return low, high
    risk_of_loss = sum([risks.get(defect, 0.0) for defect in quantity.destroyed_by])
    is_positive = (low > 0) & (risk_of_loss <= TAIL_RISK)
    return abs(low) * is_positive, high
