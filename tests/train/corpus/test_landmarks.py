import pytest
from runtime.section.synthetic_joint import build_side as synthetic_side

from spr_runtime.section.geometry import measure_sides
from spr_train.corpus.landmarks import measure_landmarks


@pytest.mark.parametrize("scale", [1, 0.63])
def test_landmarks_match_synthetic_section(scale):
    side = synthetic_side().scale_by(scale)
    actual = measure_landmarks(side, measure_sides([side]).sides[0].ends, scale)
    expected = {
        "foot_z_mm": -4.5,
        "tip_above_foot_mm": 0.2,
        "lip_above_tip_mm": 1.5,
        "slug_top_z_mm": -2.0,
        "underside_at_1.1_mm": -5.2,
        "thickness_at_1.1_mm": 2.2,
        "thinnest_centre_mm": 2.2,
        "thinnest_leg_mm": 0.7,
        "button_beside_tip_mm": 4.4 + 0.2 * 0.9 / 1.9 - 3.1,
    }
    assert {name: actual[name] / scale for name in expected} == pytest.approx(expected, abs=0.005)
