import numpy as np
import pytest

from spr_runtime.monitoring.features import CorrectedCurve, FeatureExtractor
from spr_runtime.monitoring.level import LevelTest

EXTRACTOR = FeatureExtractor(offset_kn=0.0, rise_kn=50.0, contact_kn=-np.inf, window_mm=4.75)


def create_curve(gain):
    stroke_mm = np.linspace(-5, 0, 200)
    return CorrectedCurve(stroke_mm, gain * np.interp(stroke_mm, [-5, -1, 0], [10, 20, 50]))


@pytest.mark.parametrize(("gain_spread", "is_held"), [(0.036, True), (0.07, False)])
def test_force_10_percent_higher_is_held_unless_taught_curves_scatter_widely(gain_spread, is_held):
    curves = [create_curve(1 + sign * gain_spread) for sign in (1, -1) * 5]
    level_test = LevelTest(EXTRACTOR, curves, 0.005)
    assert max(map(level_test.compute_departure, curves)) < 0.5
    assert (level_test.compute_departure(create_curve(1.105)) > 1) == is_held
