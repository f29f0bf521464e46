"""The button's measures on analytic sheets."""

import numpy as np
import pytest

from spr_runtime.section.anatomy import find_pieces
from spr_runtime.section.button import measure_button

HEAD_RADIUS_MM = 3.875


def measure_underside(points, scale=1.0):
    outer_radius = points[-1][0]
    ring = scale * np.array([*points, (outer_radius, 2), (0, 2)], float)
    return measure_button(find_pieces([ring], scale * HEAD_RADIUS_MM)[0], scale * HEAD_RADIUS_MM)


@pytest.mark.parametrize("scale", [1, 3.35 / 5.3, 1.25])
@pytest.mark.parametrize("outer_radius_mm", [5.8, 7, 15])
def test_truncated_cone_has_its_height_and_its_diameter_at_a_quarter_of_it(scale, outer_radius_mm):
    button = measure_underside([(0, -2), (4, -2), (5, 0), (outer_radius_mm, 0)], scale)
    assert button == pytest.approx({"button_height_mm": scale * 2, "button_diameter_mm": scale * 9.5})


def test_imprint_of_high_pip_does_not_change_button():
    button = measure_underside([(0, 0.3), (1, 0.3), (2, -2), (4, -2), (5, 0), (15, 0)])
    assert button == pytest.approx({"button_height_mm": 2, "button_diameter_mm": 9.5})


@pytest.mark.parametrize("points", [[(0, -2), (4, -2), (5.8, -0.5)], [(0, -2), (4.8, -2)]], ids=["wall", "floor"])
def test_section_that_ends_inside_button_has_no_button(points):
    assert measure_underside(points) == {}


def test_flat_sheet_has_no_diameter():
    assert measure_underside([(0, 0), (15, 0)]) == {"button_height_mm": 0}
