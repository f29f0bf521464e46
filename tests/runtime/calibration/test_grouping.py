"""Clustering joints into stacks."""

import numpy as np
import pytest
from runtime.lab.plant import DATA_DIRECTORY, UNCALIBRATED, build_stack_joint

import spr_runtime as spr
from spr_runtime.calibration.grouping import group_joints


def test_repeats_with_measured_gauges_form_one_stack():
    with pytest.raises(spr.InputError, match="the table has 1 "):
        spr.calibrate(DATA_DIRECTORY / "lab_one_recipe.csv", UNCALIBRATED)


def test_adjacent_gauges_form_different_stacks():
    rng = np.random.default_rng(0)
    gauges = np.repeat([0.8, 0.9, 1.0, 1.2, 1.4], 6) * rng.uniform(0.975, 1.025, 30)
    groups = group_joints(
        [build_stack_joint(("DC04", mm, "Al5754", 2.0 * rng.uniform(0.97, 1.03))) for mm in gauges.tolist()]
    )
    assert [len(set(row)) for row in groups.stacks.reshape(5, 6).tolist()] == [1] * 5
    assert len(set(groups.stacks.tolist())) == 5
