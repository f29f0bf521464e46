from dataclasses import replace

import numpy as np
import pytest

from spr_runtime import Joint
from spr_runtime.recipe.joint import Sheet
from spr_train.corpus import simulation
from spr_train.corpus.design import Point
from spr_train.forming.solver import SimulationError

JOINT = Joint(Sheet("SPFC590DP", 1.2), Sheet("Al5754", 2.0))
POINT = Point("a", "a", "train", JOINT, (0.3, 0.0, -0.3), np.zeros(9), np.zeros(9), "draft", outline_indices=(1,))


@pytest.mark.slow
def test_simulate_point_stores_joints_forces_and_selected_outline():
    examples = simulation.simulate_point(POINT).examples
    assert [example.side is not None for example in examples] == [False, True, False]
    assert [example.joint.head_height_mm for example in examples] == pytest.approx(POINT.head_heights_mm, abs=0.1)
    for example in examples:
        assert example.is_sound and example.is_draft
        assert example.resample_force_curve_kn(41)[-1] == pytest.approx(example.get_fact("peak_force_kn"), rel=0.02)
    assert examples[1].measurement.geometry.interlock_mm == pytest.approx(
        examples[1].get_fact("interlock_mm"), abs=0.008
    )


@pytest.mark.slow
def test_simulate_point_marks_collapsed_rivet_buckled_at_each_height():
    joint = Joint(Sheet("22MnB5", 2.0), Sheet("Al6082-T6", 3.0), "C5.3x7.5H2")
    examples = simulation.simulate_point(replace(POINT, joint=joint)).examples
    assert [(example.get_fact("buckled"), np.isnan(example.get_fact("interlock_mm"))) for example in examples] == [
        (1, True)
    ] * 3


def test_simulate_point_records_solver_error(monkeypatch):
    def raise_divergence(*_):
        raise SimulationError("the solution diverged")

    monkeypatch.setattr(simulation, "Riveting", raise_divergence)
    run = simulation.simulate_point(replace(POINT, accuracy="test"))
    assert (run.examples, run.error) == ((), "the solution diverged")
