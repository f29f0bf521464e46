"""Checks that the taught joints can be those of their recipe, and that their readings agree with each other."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from spr_runtime.array_types import Floats
from spr_runtime.monitoring.baseline import BaselineDistribution
from spr_runtime.monitoring.features import END_FORCE_INDEX, HEAD_INDEX, RIVET_INDEX, STACK_INDEX, TRAVEL_INDEX
from spr_runtime.recipe.joint import Joint

STACK_TOLERANCE_MM = 0.16  # less than the step between two sheet gauges
STACK_RELATIVE_TOLERANCE = 0.03  # applies if it is more
STACK_STANDARD_ERRORS = 2.0  # of the taught mean, in addition
ADHESIVE_ALLOWANCE_MM = 0.2  # adhesive may still lie between the sheets when they are gauged
RIVET_TOLERANCE_MM = 0.3
HEAD_TOLERANCE_MM = 0.35
PEAK_RELATIVE_TOLERANCE = 0.08

# These bounds are wide, because real curves differ from simulated ones.
TRAVEL_RATIO_RANGE = (0.6, 1.25)  # travel without the frame's deflection / the rivet's penetration
SET_FORCE_RELATIVE_TOLERANCE = 0.2
PIERCING_BIN_COUNT = 12
SEATING_BIN_COUNT = 5  # over these last bins the head seats, and the force of a good joint rises
MIN_END_FORCE_FRACTION = 0.95  # of the highest force in those bins
MAX_MODEL_FORCE_RATIO = 1.7  # above or below the model's force
MIN_SEATING_RATIO = 0.85  # end force / piercing force, relative to the model's, of curves that may be truncated

FINAL_DROP_TEXT = "their force falls at the end: end the curves at the peak, or record all of the punch's return"


class PeakReadings(NamedTuple):
    """The forces of one joint whose controller gives its peak, in kN."""

    controller_peak: float
    curve_peak: float
    curve_start: float
    last_increment: float
    """The controller's peak may lie this far above the last sample."""


def find_peak_mismatches(readings: Sequence[PeakReadings], joint: Joint | None) -> Iterator[str]:
    """Yield a description if the controller's peaks contradict the curves, as with a wrong force scale."""
    if not readings:
        return
    peak_kn, curve_kn, start_kn, increment_kn = np.median(readings, axis=0).tolist()
    tolerance_kn = PEAK_RELATIVE_TOLERANCE * curve_kn
    clamp_kn = joint.clamp_kn if joint and start_kn < joint.clamp_kn / 2 else 0.0  # if the curves lack it
    if not any(
        -tolerance_kn <= peak_kn - curve_kn - offset_kn <= tolerance_kn + increment_kn for offset_kn in (0, clamp_kn)
    ):
        peaks = f"their peak_force_kn is {peak_kn / curve_kn:.2f} times the peak of their curves"
        yield f"{peaks}: check force_scale_kn, or omit peak_force_kn if it is another force"


def find_recipe_mismatches(baseline: BaselineDistribution, joint: Joint) -> Iterator[str]:
    """Yield a description of each way in which the taught mean contradicts its recipe `joint`."""
    stack_mm, rivet_mm, head_mm, travel_mm = baseline.mean[[STACK_INDEX, RIVET_INDEX, HEAD_INDEX, TRAVEL_INDEX]]
    tolerance_mm = max(STACK_TOLERANCE_MM, STACK_RELATIVE_TOLERANCE * joint.stack_mm)
    tolerance_mm += STACK_STANDARD_ERRORS * baseline.features[:, STACK_INDEX].std() / math.sqrt(baseline.sample_count)
    if not -tolerance_mm <= stack_mm - joint.stack_mm <= tolerance_mm + ADHESIVE_ALLOWANCE_MM * joint.adhesive:
        yield f"their stack is {stack_mm:.2f} mm, but the recipe's is {joint.stack_mm:g} mm"
    if abs(rivet_mm - joint.rivet.length_mm) > RIVET_TOLERANCE_MM:
        yield f"their rivet length is {rivet_mm:.2f} mm, but the recipe's is {joint.rivet.length_mm:g} mm"
    if joint.head_height_mm is not None and abs(head_mm - joint.head_height_mm) > HEAD_TOLERANCE_MM:
        yield f"their head height is {head_mm:+.2f} mm, but the recipe's is {joint.head_height_mm:+.2f} mm"
    penetration_mm = rivet_mm - head_mm
    forces_kn = baseline.extractor.decode_forces(baseline.mean)
    if forces_kn[END_FORCE_INDEX] < MIN_END_FORCE_FRACTION * forces_kn[-SEATING_BIN_COUNT:].max():
        yield FINAL_DROP_TEXT
    elif not TRAVEL_RATIO_RANGE[0] * penetration_mm <= travel_mm <= TRAVEL_RATIO_RANGE[1] * penetration_mm:
        travels = f"their travel is {travel_mm:.2f} mm, but the rivet moves {penetration_mm:.2f} mm"
        yield f"{travels}: check stroke_step_mm or values_per_mm"
    else:
        yield from _find_force_mismatches(baseline, joint)


def find_truncation(baseline: BaselineDistribution) -> Iterator[str]:
    """For curves of equal length, yield a description if they lack the rise of the force while the head seats."""
    if not baseline.probe:
        return
    forces_kn, expected_kn = baseline.extractor.decode_forces(baseline.mean), _compute_model_forces(baseline)
    piercing_ratio = forces_kn[:PIERCING_BIN_COUNT].mean() / expected_kn[:PIERCING_BIN_COUNT].mean()
    end_kn, expected_end_kn = forces_kn[END_FORCE_INDEX], piercing_ratio * expected_kn[END_FORCE_INDEX]
    if end_kn < MIN_SEATING_RATIO * expected_end_kn:
        yield (
            f"their curves are all equally long, and their end force is {1 - end_kn / expected_end_kn:.0%} lower than "
            "expected, as if a full buffer truncated them: record the whole stroke, or add the gun's peak_force_kn"
        )


def _compute_model_forces(baseline: BaselineDistribution) -> Floats:
    """Return the model's force in kN at the position of each force feature."""
    assert baseline.probe
    curve = baseline.probe.curve
    return np.interp(baseline.extractor.positions_mm, curve.travel_mm - curve.travel_mm[-1], curve.forces_kn)


def _find_force_mismatches(baseline: BaselineDistribution, joint: Joint) -> Iterator[str]:
    extractor = baseline.extractor
    forces_kn = extractor.decode_forces(baseline.mean)
    if set_kn := joint.force_kn:  # which may or may not include the clamp force
        net_kn = forces_kn[END_FORCE_INDEX]
        recorded_kn = net_kn + extractor.offset_kn
        if all(abs(force_kn / set_kn - 1) > SET_FORCE_RELATIVE_TOLERANCE for force_kn in (net_kn, recorded_kn)):
            yield f"their curves end at {recorded_kn:.1f} kN, but the recipe is set to {set_kn:g} kN"
    if baseline.probe:
        expected_kn = _compute_model_forces(baseline)
        for phase, bins in (("piercing", slice(PIERCING_BIN_COUNT)), ("flaring", slice(PIERCING_BIN_COUNT, None))):
            ratio = forces_kn[bins].mean() / expected_kn[bins].mean()
            # A curve's initial force may be the clamp's, or the punch's if the recording starts late.
            highest_ratio = ratio + max(extractor.offset_kn - joint.clamp_kn, 0) / expected_kn[bins].mean()
            if ratio > MAX_MODEL_FORCE_RATIO or highest_ratio < 1 / MAX_MODEL_FORCE_RATIO:
                yield f"their force in {phase} is {ratio:.2g} times the model's: check the grades and force_scale_kn"
                return
