"""Simulation of one design point, and its conversion to a stored run."""

from dataclasses import replace

import numpy as np
from shapely.errors import ShapelyError

from spr_runtime.array_types import Floats
from spr_runtime.errors import SprError
from spr_runtime.quantities import BUCKLED, DEFECTS
from spr_train.corpus.design import Point, convert_noise_to_conditions
from spr_train.corpus.examples import CURVE_STEP_MM, Example, Run, extract_section_facts, pack_facts
from spr_train.corpus.outlines import trim_side
from spr_train.forming.accuracy import ACCURACIES
from spr_train.forming.riveting import HEAD_TOLERANCE_MM, Formed, Riveting, format_solver_name

# A run with several head heights needs no exact values, because it stores the heights that it reached.
COARSE_HEAD_TOLERANCE_MM = 0.1
# These are stored with the run. If they were raised, every resumed campaign would stop at the same point.
RUN_ERRORS = (SprError, ArithmeticError, ValueError, ShapelyError)


def simulate_point(point: Point) -> Run:
    """Simulate `point`. If the simulation fails, return a run with an error and no examples."""
    run = Run(point.name, point.stack, point.split, "simulation", format_solver_name(point.accuracy), ())
    run = replace(run, design_version=point.design_version)
    try:
        riveting, formed_joints, examples = _form_joints(point)
    except RUN_ERRORS as error:
        return replace(run, error=str(error) or repr(error))
    sound_indices = [index for index in point.pull_order if index < len(examples) and examples[index].is_sound]
    if point.grip_radius_mm is not None and sound_indices:
        index = sound_indices[0]
        try:
            examples[index] = replace(examples[index], pull_test=riveting.run_pull_test(formed_joints[index]).summary)
        except RUN_ERRORS as error:
            run = replace(run, pull_test_error=str(error) or repr(error))
    return replace(run, examples=tuple(examples))


def _form_joints(point: Point) -> tuple[Riveting, list[Formed], list[Example]]:
    """Return the run, its joints and its examples. A sound example has the same index as its joint."""
    scale = point.joint.rivet.scale
    conditions, offset_mm = convert_noise_to_conditions(point.site + point.repeat)
    offset_mm *= scale
    is_single_height = len(point.head_heights_mm) == 1
    tolerance_mm = HEAD_TOLERANCE_MM if is_single_height else scale * COARSE_HEAD_TOLERANCE_MM
    riveting = Riveting(point.joint, conditions, ACCURACIES[point.accuracy], point.grip_radius_mm)
    formed_joints = list(riveting.land([head_mm + offset_mm for head_mm in point.head_heights_mm], tolerance_mm))
    last = formed_joints[-1]
    template = Example(
        point.joint, None, point.site, point.repeat, None, _resample_force_curve(last), point.accuracy == "draft"
    )

    examples = []
    for index, target_mm in enumerate(point.head_heights_mm):
        if index < len(formed_joints) and not formed_joints[index].ended_early:
            formed = formed_joints[index]
            head_mm = target_mm if is_single_height else round(formed.head_mm - offset_mm, 3)
            facts = extract_section_facts(formed.side, formed, scale) | {"stroke_mm": formed.stroke_mm}
            side = trim_side(formed.side, scale) if index in point.outline_indices else None
        elif BUCKLED in last.defects:  # the rivet collapsed earlier, so only the defects are known at this height
            head_mm = target_mm
            facts = {defect: float(defect in last.defects) for defect in DEFECTS}
            side = None
        else:  # no gun reaches this height
            break
        joint = point.joint.with_head_height(head_mm)
        examples.append(replace(template, joint=joint, side=side, stored_facts=pack_facts(facts)))
    return riveting, formed_joints, examples


def _resample_force_curve(formed: Formed) -> Floats:
    """Return the force in kN at each CURVE_STEP_MM, shape (steps,). The last step is extrapolated linearly."""
    strokes_mm, forces_kn = map(np.array, formed.force_curve)
    step_mm = formed.joint.rivet.scale * CURVE_STEP_MM
    sample_strokes_mm = np.arange(0, strokes_mm[-1] + step_mm, step_mm)
    slope = (forces_kn[-1] - np.interp(strokes_mm[-1] - step_mm, strokes_mm, forces_kn)) / step_mm
    return np.asarray(
        np.interp(sample_strokes_mm, strokes_mm, forces_kn) + slope * (sample_strokes_mm - strokes_mm[-1]).clip(min=0)
    )
