"""Design version 2, and the format that stores it."""

import json
import lzma
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import pytest

from spr_runtime import Joint
from spr_runtime.quantities import FailureMode
from spr_runtime.recipe.joint import Sheet
from spr_train.corpus import simulation
from spr_train.corpus.design import EXTENSION_ROUNDS, Point, build_points, generate_candidates
from spr_train.corpus.examples import Example, Run, pack_facts
from spr_train.corpus.parts import read_part, write_part
from spr_train.forming.pull_results import PullSummary
from spr_train.forming.solver import SimulationError

FORMAT_2_PART = Path(__file__).parents[3] / "data" / "part-016-s0-production1-01435.json.xz"
JOINT = Joint(Sheet("SPFC590DP", 1.2), Sheet("Al5754", 2.0))
NO_NOISE = np.zeros(9)
POINT = Point("a", "a", "train", JOINT, (0.3, 0.0, -0.3), NO_NOISE, NO_NOISE, "test", (), 2, 11.0, (1, 0, 2))
EXAMPLE = Example(JOINT, None, NO_NOISE, NO_NOISE, pack_facts({"buckled": 0}))
FEATURES = {
    "three_sheets": (lambda point: len(point.joint.sheets) == 3, 0.45),
    "raised_pip": (lambda point: point.joint.die.pip_rise_mm > 0, 0.1),
    "bowl": (lambda point: point.joint.die.shape.floor_radius_mm > 2.1 * point.joint.rivet.scale, 0.1),
    "soft_rivet": (lambda point: point.joint.rivet.hardness in ("H0", "H1"), 0.08),
    "thick_web": (lambda point: point.joint.rivet.shape.web_mm > 2.25 * point.joint.rivet.scale, 0.08),
    "head_shape": (lambda point: point.joint.rivet.head_rim_mm is not None, 0.15),
    "blunt_tip": (lambda point: point.joint.rivet.shape.tip_width_mm > 0.3 * point.joint.rivet.scale, 0.5),
    "high_friction": (lambda point: point.site[0] > 4, 0.15),
    "pull_test": (lambda point: point.grip_radius_mm == 11, 0.5),
}


@pytest.fixture(scope="module")
def training_points():
    round_ = next(round_ for round_ in EXTENSION_ROUNDS if round_.split == "train")
    return [build_points(round_, candidate)[0] for candidate in islice(generate_candidates(round_, 0), 300)]


@pytest.mark.parametrize(("has_feature", "min_fraction"), FEATURES.values(), ids=FEATURES)
def test_design_covers_feature(training_points, has_feature, min_fraction):
    assert np.mean(list(map(has_feature, training_points))) > min_fraction


def test_part_round_trips_pull_test(tmp_path):
    summary = PullSummary(4.3, 1.32, FailureMode.HEAD_PULL_THROUGH, 11.0)
    pulled = replace(EXAMPLE, pull_test=summary)
    write_part(tmp_path / "a.json.xz", [Run("a", "a", "train", "simulation", "a test", (pulled, EXAMPLE), "", 2)])
    (run,) = read_part(tmp_path / "a.json.xz")
    first, second = run.examples
    assert (run.design_version, first.pull_test.failure_mode) == (2, summary.failure_mode)
    assert (first.get_fact("tension_strength_kn"), first.pull_test.grip_radius_mm) == pytest.approx((4.3, 11))
    assert second.pull_test is None
    assert np.isnan(second.get_fact("tension_strength_kn"))


def test_format_2_part_opens_as_design_version_1():
    stored = json.loads(lzma.decompress(FORMAT_2_PART.read_bytes()))
    runs = read_part(FORMAT_2_PART)
    assert (stored["format_version"], [run.name for run in runs]) == (2, stored["runs"]["name"])
    assert {(run.design_version, run.pull_test_error) for run in runs} == {(1, "")}
    assert {example.pull_test for run in runs for example in run.examples} == {None}


def test_format_2_part_gets_button_from_outlines():
    examples = [example for run in read_part(FORMAT_2_PART) for example in run.examples]
    outlined = [example for example in examples if example.side and example.is_sound]
    excesses_mm = [example.get_fact("button_height_mm") - example.joint.die.depth_mm for example in outlined]
    assert 0 < np.median(excesses_mm) < 0.1  # a button reaches the die's floor, and the sheet springs back


@pytest.mark.slow
def test_simulate_point_pulls_one_sound_joint_and_measures_each_button():
    examples = simulation.simulate_point(POINT).examples
    assert [example.pull_test is not None for example in examples] == [False, True, False]
    for example in examples:
        assert example.get_fact("button_height_mm") == pytest.approx(JOINT.die.depth_mm, abs=0.15)


@pytest.mark.slow
def test_simulate_point_keeps_joints_when_pull_test_diverges(monkeypatch):
    def raise_divergence(*_):
        raise SimulationError("the solution diverged")

    monkeypatch.setattr(simulation.Riveting, "run_pull_test", raise_divergence)
    run = simulation.simulate_point(POINT)
    assert (len(run.examples), run.error, run.pull_test_error) == (3, "", "the solution diverged")
