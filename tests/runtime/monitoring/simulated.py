"""The simulated line of examples/line. Its columns `simulated_...` are ground truth that the monitor does not read."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

import spr_runtime as spr

TABLE_DIRECTORY = Path(__file__).parents[3] / "examples" / "line"
GOOD_TABLE = TABLE_DIRECTORY / "simulated_good.csv"
SHIFT_TABLE = TABLE_DIRECTORY / "simulated_shift.csv"
JOINTS_TABLE = TABLE_DIRECTORY / "joints.csv"
RECIPES = {row.id: row.joint for row in spr.read_joints(JOINTS_TABLE)}
GOOD_ROWS = list(spr.read_set_joints(GOOD_TABLE))
SHIFT_ROWS = list(spr.read_set_joints(SHIFT_TABLE))
WIDE_LIMITS = spr.Limits(min_interlock_mm=0.1, max_head_gap_mm=1)


def convert_to_kn(joint):
    forces = joint.force_scale_kn * np.array(joint.force_curve.split(), float)
    return replace(joint, force_curve=forces, force_scale_kn=None)


def list_taught_joints(recipe_id):
    return [convert_to_kn(row.joint) for row in GOOD_ROWS if row.joint.joint == recipe_id]


def list_shift_joints(recipe_id, simulated_as="good"):
    rows = (row for row in SHIFT_ROWS if (row.joint.joint, row.row.text("simulated_as")) == (recipe_id, simulated_as))
    return [convert_to_kn(row.joint) for row in rows]


def add_noise(joint, seed):
    """Return `joint` with 1 N of noise, so that its curve does not repeat an earlier joint's."""
    noise_kn = np.random.default_rng(seed).normal(0, 0.001, len(joint.force_curve))
    return replace(joint, force_curve=joint.force_curve + noise_kn)


def sample_good_joints(count):
    joints = list_shift_joints("rail")
    indices = np.random.default_rng(0).integers(len(joints), size=count)
    return [add_noise(replace(joints[index], id=number), number) for number, index in enumerate(indices)]


def get_wrong_die_joint(recipe_id="rail"):
    (joint,) = list_shift_joints(recipe_id, "die 1 mm narrower")
    return joint


def transform_forces(joint, transform):
    return replace(joint, force_curve=transform(joint.force_curve))


def teach_monitor(joints, predictor, recipes=RECIPES):
    return spr.Monitor(spr.teach(joints, recipes, predictor), WIDE_LIMITS, predictor)


@cache
def get_example_monitor(predictor):
    return teach_monitor(GOOD_TABLE, predictor, JOINTS_TABLE)


def reset_state(monitor):
    monitor.load_state(monitor.get_state() | {"recipes": {}})
    return monitor
