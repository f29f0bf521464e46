from dataclasses import replace

import numpy as np
import pytest
from runtime.monitoring.simulated import (
    get_wrong_die_joint,
    list_shift_joints,
    list_taught_joints,
    teach_monitor,
    transform_forces,
)


def add_gain_and_offset(joint):
    return transform_forces(joint, lambda forces: 1.15 * forces + 6)


def pad_with_zeros(joint):
    return transform_forces(joint, lambda forces: np.r_[forces, np.zeros(256 - len(forces))])


def append_return(joint):
    return transform_forces(joint, lambda forces: np.r_[forces, np.linspace(forces[-1], 1, 20)[1:]])


def add_frame_compliance(joint):
    forces = joint.force_curve
    travel_mm = joint.stroke_step_mm * np.arange(len(forces)) + 0.015 * (forces - forces[0])
    grid_mm = np.arange(travel_mm[-1], 0, -joint.stroke_step_mm)[::-1]
    return replace(joint, force_curve=np.interp(grid_mm, travel_mm, forces))


def upsample_curve(joint):
    indices = np.arange(len(joint.force_curve))
    forces = np.interp(np.linspace(0, indices[-1], 30 * indices[-1] + 1), indices, joint.force_curve)
    return replace(joint, force_curve=forces, stroke_step_mm=joint.stroke_step_mm / 30)


def prepend_idle_travel(joint):
    return transform_forces(joint, lambda forces: np.r_[np.full(int(joint.id[1:]) % 40, forces[0]), forces])


@pytest.mark.parametrize(
    "transform",
    [
        add_gain_and_offset,
        *(
            pytest.param(transform, marks=pytest.mark.slow)
            for transform in (add_frame_compliance, pad_with_zeros, append_return, upsample_curve, prepend_idle_travel)
        ),
    ],
)
def test_estimates_are_invariant_to_gun(monitor, predictor, transform):
    other_monitor = teach_monitor(map(transform, list_taught_joints("rail")), predictor)
    pairs = [(monitor.judge(joint), other_monitor.judge(transform(joint))) for joint in list_shift_joints("rail")]
    values = np.array([[judgement.geometry.interlock_mm for judgement in pair] for pair in pairs], float)
    assert np.isnan(values).any(axis=1).sum() <= 2
    assert np.nanmean(np.abs(np.diff(values))) < 0.01


@pytest.mark.slow
def test_curves_that_start_after_contact_are_judged(predictor):
    def apply_trigger(joint):
        return transform_forces(joint, lambda forces: forces[(forces > 14).argmax() :])

    monitor = teach_monitor(map(apply_trigger, list_taught_joints("rail")), predictor)
    assert sum(monitor.judge(apply_trigger(joint)).verdict != "OK" for joint in list_shift_joints("rail")) <= 2
    assert monitor.judge(apply_trigger(get_wrong_die_joint())).fault
