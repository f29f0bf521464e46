"""Forming on a die whose pip rises above its face."""

import numpy as np
import pytest

from spr_runtime import Die, Joint
from spr_runtime.recipe.joint import Sheet
from spr_runtime.section.curves import find_sorted_crossings
from spr_train.forming import stroke
from spr_train.forming.accuracy import ACCURACIES
from spr_train.forming.layout import Conditions, build_layout
from spr_train.forming.riveting import simulate
from spr_train.forming.solver import SimulationError


def build_joint(pip_mm):
    return Joint(Sheet("Al5754", 1.5), Sheet("Al5754", 2.0), "C5.3x5.0H1", Die(10, 1.7, pip_mm))


def test_sheets_rest_on_raised_pip_before_clamping():
    bottom_sheet = build_layout(build_joint(2.0), Conditions()).bodies[-1]
    assert bottom_sheet.outline[:, 1].min() == pytest.approx(0.3)


@pytest.mark.slow
def test_stroke_starts_with_stack_clamped_and_rivet_in_contact():
    formed = simulate(build_joint(2.1), accuracy=ACCURACIES["draft"])
    stroke_mm, clamped = formed.stages[0]
    tip_radius_mm, tip_z_mm = clamped.rivet[0][np.argmin(clamped.rivet[0][:, 1])]
    assert stroke_mm == 0
    assert find_sorted_crossings(clamped.bottom, 7.0)[0] == pytest.approx(0, abs=0.03)
    assert find_sorted_crossings(clamped.top, tip_radius_mm)[-1] == pytest.approx(tip_z_mm, abs=0.01)
    assert formed.button_damage > 0.2
    assert find_sorted_crossings(formed.side.bottom, 0.1)[0] == pytest.approx(0.4, abs=0.02)


@pytest.mark.slow
def test_results_are_continuous_where_pip_passes_face():
    level, raised = (simulate(build_joint(pip_mm), accuracy=ACCURACIES["draft"]) for pip_mm in (1.7, 1.71))
    assert raised.geometry.interlock_mm == pytest.approx(level.geometry.interlock_mm, abs=0.03)
    assert raised.peak_force_kn == pytest.approx(level.peak_force_kn, rel=0.03)


@pytest.mark.slow
def test_holder_that_is_still_moving_is_an_error(monkeypatch):
    monkeypatch.setattr(stroke, "MAX_BENDING_READINGS", 1)
    with pytest.raises(SimulationError, match="holder did not come to rest"):
        simulate(build_joint(2.1), accuracy=ACCURACIES["test"])
