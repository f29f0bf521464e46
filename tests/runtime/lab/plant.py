"""Simulated plants with a known ground truth, which the model itself generates. Nothing here was measured."""

import csv
from pathlib import Path

import numpy as np

import spr_runtime as spr
from spr_runtime.calibration.tools import PlantTools
from spr_runtime.lab.calibrating import read_measured_joints
from spr_runtime.lab.columns import CALIBRATION_COLUMNS

DATA_DIRECTORY = Path(__file__).parent / "data"
LENGTHS = ("interlock_mm", "effective_length_mm", "bottom_thickness_mm", "min_thickness_mm")
COLUMNS = ("top_material", "top_mm", "bottom_material", "bottom_mm")
GAUGES = ((0.9, 2.0), (1.1, 2.6))
STACKS = [(steel, top, "Al5754", bottom) for steel in ("DC04", "HC420LA", "DP600") for top, bottom in GAUGES]
FIRST_STACK = dict(zip(COLUMNS, STACKS[0], strict=True))
SITE = {"rivet_friction": 6.0}
UNCALIBRATED = spr.Predictor(device="cpu")


def build_stack_joint(stack, *args, **kwargs):
    return spr.Joint(spr.Sheet(*stack[:2]), spr.Sheet(*stack[2:4]), *stack[4:], *args, **kwargs)


JOINTS = list(map(build_stack_joint, STACKS))


def predict_lengths(joint, site=SITE):
    result = UNCALIBRATED.predict_many([joint], [site])[0]
    return np.array([result.value(name) for name in LENGTHS])


def predict_without_offsets(calibration, joint):
    """Predict `joint` with the fitted conditions and tools only."""
    adjusted = PlantTools(calibration.tools, UNCALIBRATED.card.ranges).adjust_joint(joint)
    return UNCALIBRATED.predict_many([adjusted], [calibration.site])[0]


def simulate_lab_rows(stacks=STACKS, site=SITE, offsets=(0, 0, 0, 0), scatter=0.004, repeats=1):
    """Return a dict of cells for each cut joint."""
    rng = np.random.default_rng(0)
    rows = []
    for stack in stacks:
        for _ in range(repeats):
            values = predict_lengths(build_stack_joint(stack), site) + offsets + rng.normal(0, scatter, len(LENGTHS))
            rows.append(dict(zip(COLUMNS + LENGTHS, [*stack, *values.round(3).tolist()], strict=True)))
    return rows


def write_rows(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list({heading: None for row in rows for heading in row}))
        writer.writeheader()
        writer.writerows(rows)
    return path


def read_lab_table(path):
    return read_measured_joints(
        spr.read_joints(path, understood=CALIBRATION_COLUMNS, measured=True), UNCALIBRATED.model
    )


def read_lab_rows(directory, *rows):
    """Read a table that has the cells of FIRST_STACK and those of each of `rows`."""
    return read_lab_table(write_rows(directory / "lab.csv", [FIRST_STACK | row for row in rows]))


def calibrate_to_rows(directory, rows, **options):
    """Return the calibration to `rows`, and a predictor that uses it."""
    calibration = spr.calibrate(write_rows(directory / "lab.csv", rows), UNCALIBRATED, **options)
    calibration.save(directory / "site.json")
    return calibration, spr.Predictor(device="cpu", calibration=directory / "site.json")


def predict_half_width(predictor, joint, name="interlock_mm"):
    return predictor.predict(joint).half_widths[name]
