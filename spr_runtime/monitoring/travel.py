"""The travel of a recorded curve, which a controller gives as a step, as values per mm or as a list of positions."""

import numpy as np

from spr_runtime.array_types import Floats
from spr_runtime.errors import InputError
from spr_runtime.monitoring.set_joint import SetJoint, read_series

MIN_STEP_MM = 1e-6
MAX_STEP_MM = 0.5
STEP_RELATIVE_TOLERANCE = 0.03  # between two statements of the step, which may be rounded
MAX_REVERSAL_FRACTION = 0.05  # of the travel: the positions may go back this far before the end of the stroke


def resolve_travel(joint: SetJoint, forces_kn: Floats) -> tuple[Floats, float | None]:
    """Return the forces at equal steps of travel, and that step in mm, or None if `joint` gives no travel."""
    step_mm = _read_step(joint)
    positions_mm = np.empty(0) if joint.stroke_mm is None else read_series(joint.stroke_mm, "stroke_mm")
    is_total_stroke = len(positions_mm) == 1 and step_mm is not None  # another meaning of that heading
    if not len(positions_mm) or is_total_stroke:
        return forces_kn, step_mm
    if len(positions_mm) != len(forces_kn):
        text = f"stroke_mm has {len(positions_mm):,} positions, but the force curve has {len(forces_kn):,} values"
        raise InputError(text, "stroke_length_mismatch", position_count=len(positions_mm), value_count=len(forces_kn))
    return _resample_forces(positions_mm, forces_kn)


def _read_step(joint: SetJoint) -> float | None:
    step_mm, values_per_mm = joint.stroke_step_mm, joint.values_per_mm
    if step_mm is not None and not MIN_STEP_MM <= step_mm <= MAX_STEP_MM:
        text = f"stroke_step_mm must be above 0 and at most {MAX_STEP_MM:g}, not {step_mm:g}"
        raise InputError(text, "invalid_stroke_step", stroke_step_mm=step_mm, maximum=MAX_STEP_MM)
    if values_per_mm is None:
        return step_mm
    if not 1 / MAX_STEP_MM <= values_per_mm <= 1 / MIN_STEP_MM:
        text = f"values_per_mm must be from {1 / MAX_STEP_MM:g} to {1 / MIN_STEP_MM:,.0f}, not {values_per_mm:g}"
        raise InputError(text, "invalid_values_per_mm", values_per_mm=values_per_mm)
    if step_mm is not None and abs(step_mm * values_per_mm - 1) > STEP_RELATIVE_TOLERANCE:
        text = f"stroke_step_mm is {step_mm:g}, which contradicts values_per_mm of {values_per_mm:g}"
        raise InputError(text, "contradictory_travel", stroke_step_mm=step_mm, values_per_mm=values_per_mm)
    return step_mm or 1 / values_per_mm


def _resample_forces(positions_mm: Floats, forces_kn: Floats) -> tuple[Floats, float]:
    """Interpolate up to the furthest position. The positions may have any origin, and may rise or fall."""
    travel_mm = positions_mm - positions_mm[0]
    travel_mm *= -1 if travel_mm[forces_kn.argmax()] < 0 else 1
    value_count = int(travel_mm.argmax()) + 1
    furthest_mm = np.maximum.accumulate(travel_mm[:value_count])
    stroke_mm = float(furthest_mm[-1])
    step_mm = stroke_mm / max(value_count - 1, 1)
    if not MIN_STEP_MM <= step_mm <= MAX_STEP_MM:
        text = f"the mean step of stroke_mm must be above 0 and at most {MAX_STEP_MM:g} mm, not {step_mm:g}"
        raise InputError(text, "invalid_stroke_step", stroke_step_mm=step_mm, maximum=MAX_STEP_MM)
    if (reversal_mm := float((furthest_mm - travel_mm[:value_count]).max())) > MAX_REVERSAL_FRACTION * stroke_mm:
        text = f"stroke_mm goes back by {reversal_mm:.2f} mm before the end of the stroke"
        raise InputError(text, "stroke_reversed", reversal_mm=reversal_mm)
    resampled_kn = np.interp(np.linspace(0, stroke_mm, value_count), furthest_mm, forces_kn[:value_count])
    resampled_kn[-1] = forces_kn[np.flatnonzero(travel_mm == stroke_mm)].max()  # the force may rise during a dwell
    return resampled_kn, step_mm
