"""The fields of a formed joint, and the fill of its die."""

import numpy as np
import pytest
import shapely

import spr_runtime as spr
from spr_runtime.section.curves import as_curve, find_extreme_crossings
from spr_runtime.section.outlines import Side
from spr_train.forming.accuracy import ACCURACIES
from spr_train.forming.fields import compute_die_fill
from spr_train.forming.riveting import simulate

SHEETS = (spr.Sheet("DC04", 1.0), spr.Sheet("Al5754", 2.0))


@pytest.mark.parametrize(
    ("underside", "expected"),
    [
        ([(0, 0)], 0),
        ([(0, -2), (5, -2), (5, 0)], 1),
        ([(0, -0.5), (5, -0.5), (5, 0)], 1 / 4),
        ([(0, -2), (5, 0)], 1 / 3),
    ],
    ids=["flat_sheet", "full", "cylinder", "cone"],
)
def test_die_fill_is_ratio_of_volumes(underside, expected):
    die = spr.Die(10, 2, wall_deg=0, floor_radius_mm=0, edge_radius_mm=0)
    sheet = np.array([*underside, (15, 0), (15, 2), (0, 2)], float)
    fill = compute_die_fill(Side((), ((), (sheet,))), spr.Joint(*SHEETS, die=die))
    assert fill == pytest.approx(expected, abs=0.01)


@pytest.mark.slow
def test_fields_and_section_agree_with_measures():
    joint = spr.Joint(*SHEETS, "C6.5x6H4", "12x2.2")
    formed = simulate(joint, accuracy=ACCURACIES["test"])
    assert spr.measure(formed.section).geometry == formed.geometry
    assert formed.section.origin == "simulated"
    triangles, strain, damage = formed.fields
    areas = shapely.area(shapely.polygons(triangles))
    assert areas[np.isnan(damage)].sum() == pytest.approx(shapely.Polygon(formed.side.rivet[0]).area)
    assert strain[triangles[:, 0, 0] > 12].max() < 0.01 < 1 < strain.max()
    r, z = triangles.reshape(-1, 2).T
    underside_z, _ = find_extreme_crossings(as_curve(formed.side.bottom[0]), r)
    is_button_surface = ((z < -0.5) & (z < underside_z + 1e-6)).reshape(-1, 3).any(axis=1)
    # The button damage is the maximum after smoothing along that surface.
    assert np.quantile(damage[is_button_surface], 0.75) < formed.button_damage < damage[is_button_surface].max()
