from dataclasses import astuple, replace

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from runtime.section.synthetic_joint import (
    BUTTON_UNDERSIDE,
    EXACT_GEOMETRY,
    FOOT,
    LIP,
    SLUG,
    TIP,
    assert_geometry_close,
    build_side,
    build_unpierced_side,
    to_rings,
    to_shapely,
)

from spr_runtime.errors import SectionError
from spr_runtime.quantities import Geometry
from spr_runtime.section.geometry import measure_sides
from spr_runtime.section.outlines import CLASSES, Side


def build_square(r, z, size):
    return np.array([(r, z), (r + size, z), (r + size, z + size), (r, z + size)])


def test_measure_sides_returns_exact_measures_and_end_points():
    measurement = measure_sides([build_side()])
    assert measurement.defects == ()
    assert_geometry_close(measurement.geometry, EXACT_GEOMETRY, 1e-6)
    ends = measurement.sides[0].ends
    assert np.allclose(ends.interlock_mm, (LIP, TIP))
    assert np.allclose(ends.effective_length_mm, (LIP, FOOT), atol=0.005)
    assert np.allclose(ends.min_thickness_mm, (FOOT, (2.9, -5.2)))


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(st.floats(-10, 10), st.integers(0, 500), st.floats(0.03, 0.7))
def test_measure_sides_ignores_z_offset_first_vertex_and_spacing(z_offset, first_index, spacing):
    def resample_rings(rings):
        return tuple(
            np.roll(ring + np.array((0, z_offset)), first_index, axis=0)
            for ring in to_rings(to_shapely(rings).segmentize(spacing))
        )

    side = build_side()
    assert_geometry_close(
        measure_sides([Side(resample_rings(side.rivet), tuple(map(resample_rings, side.sheets)))]).geometry,
        EXACT_GEOMETRY,
        0.002,
    )


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(st.floats(-5.2, -3.2), st.floats(3.4, 4.4), st.floats(-5.4, -4.7))
def test_min_thickness_equals_distance_between_surfaces(pip_z, wall_r, floor_z):
    underside = ((0, pip_z), (1.7, floor_z), (wall_r, floor_z), (wall_r + 0.1, -3.3))
    side = build_side(underside=underside)
    expected = shapely.LineString([*underside, (8, -3.3)]).distance(shapely.LineString(side.bottom[0][5:]))
    assert measure_sides([side]).geometry.min_thickness_mm == pytest.approx(expected, abs=0.001)


def test_measure_sides_averages_sides_but_takes_smaller_min_thickness():
    measurement = measure_sides([build_side(), build_side(leg=((2.7, -4.8), (2.9, -4.6)))])
    assert astuple(measurement.geometry)[:7] == pytest.approx((0.4, 1.85, 0.55, 0.4, 0.1, 2.56, 0))
    assert [side.geometry.interlock_mm for side in measurement.sides] == pytest.approx([0.5, 0.3])


def test_measure_sides_tolerates_overlapping_parts():
    side = build_side()
    dilated = to_shapely(side.bottom).buffer(0.01, join_style="mitre") & shapely.box(0, -9, 8, 0)
    assert_geometry_close(
        measure_sides([replace(side, sheets=(side.top, to_rings(dilated)))]).geometry, EXACT_GEOMETRY, 0.03
    )


@pytest.mark.parametrize("leg", [((2.4, -4.5), (2.6, -4.5)), ((1.9, -4.5), (2.1, -4.4))], ids=["straight", "bent in"])
def test_measure_sides_reports_no_interlock_without_flare(leg):
    measurement = measure_sides([build_side(leg=leg)])
    assert measurement.defects == ("no_interlock",)
    assert measurement.geometry.interlock_mm == 0
    assert measurement.geometry.effective_length_mm == pytest.approx(1.7)


def test_interlock_is_measured_at_bulge_of_leg():
    measurement = measure_sides([build_side(leg=((2.2, -4.5), (2.5, -4.3), (2.4, -4.0), (3.0, -3.4)))])
    assert measurement.geometry.interlock_mm == pytest.approx(0.4)


def test_interlock_uses_tip_wider_than_head():
    assert measure_sides([build_side(leg=((3.8, -4.5), (4.0, -4.3)))]).geometry.interlock_mm == pytest.approx(1.4)


def test_bottom_thickness_ignores_noise_on_flat_foot():
    sloping = ((0, -4.6), (4.4, -5.7), (4.6, -3.3))
    legs = [((2.4, -4.5 - noise), (3.1, -4.5 + noise)) for noise in (-0.001, 0.001)]
    values = [measure_sides([build_side(leg, sloping)]).geometry.bottom_thickness_mm for leg in legs]
    assert values == pytest.approx([0.1 + 2.75 / 4] * 2, abs=0.005)


@pytest.mark.parametrize("gap", [None, shapely.box(3, -4.2, 3.5, -4.05)], ids=["continuous", "false gap"])
def test_measure_sides_reports_not_pierced_if_top_sheet_covers_leg(gap):
    measurement = measure_sides([build_unpierced_side(0.06, gap)])
    assert measurement.defects == ("not_pierced",)
    assert_geometry_close(measurement.geometry, Geometry(None, None, 0.7, 0.64, 0.1, 2.56, 0), 0.01)


@pytest.mark.parametrize("gap", [None, shapely.box(1.7, -5, 3.5, -4)], ids=["joined", "tail"])
def test_measure_sides_ignores_hairline_of_top_sheet(gap):
    measurement = measure_sides([build_unpierced_side(0.012, gap)])
    assert measurement.defects == ()
    assert_geometry_close(measurement.geometry, EXACT_GEOMETRY, 0.025)


def test_measure_sides_ignores_islands_and_holes():
    side = build_side()
    with_artifacts = Side(
        (build_square(5, -6, 0.1), *side.rivet),
        (
            (build_square(3.5, -4.6, 0.1), build_square(8.5, -1, 0.4), *side.top),
            (build_square(2, -2, 0.1), build_square(2.8, -5, 0.3)[::-1], *side.bottom),
        ),
    )
    measurement = measure_sides([with_artifacts])
    assert_geometry_close(measurement.geometry, EXACT_GEOMETRY, 1e-6)


def test_measure_sides_reports_breakthrough_for_split_bottom_sheet():
    side = build_side()
    split = replace(side, sheets=(side.top, to_rings(to_shapely(side.bottom) - shapely.box(2.88, -6, 2.92, -4.4))))
    measurement = measure_sides([side, split])
    assert measurement.defects == ("breakthrough",)
    assert astuple(measurement.geometry) == pytest.approx((0.5, 1.7, None, None, 0.1, 2.56, 0, None, None), abs=0.005)
    assert measurement.sides[0].geometry.min_thickness_mm == pytest.approx(0.7)


def test_measure_sides_reports_breakthrough_for_film_under_foot():
    assert measure_sides([build_side(leg=((2.9, -5.195), TIP))]).defects == ("breakthrough",)


def test_cavity_excludes_air_under_high_pip():
    side = build_side(underside=((0, -3.5), (2.5, -5.2), *BUTTON_UNDERSIDE[1:]))
    assert measure_sides([side]).geometry.cavity_mm2 == pytest.approx(2.56)


def test_cavity_includes_area_of_missing_slug():
    side = build_side(underside=((0, -3.5), (2.5, -5.2), *BUTTON_UNDERSIDE[1:]))
    without_slug = replace(side, sheets=(side.top[1:], side.bottom))
    assert measure_sides([without_slug]).geometry.cavity_mm2 == pytest.approx(2 * 1.6 * 1.8)


def test_measure_sides_reports_unpierced_middle_sheet():
    side, cover = build_unpierced_side(0.1), shapely.box(2, -0.9, 9, 0)
    sheets = to_shapely(side.top)
    three_sheets = replace(side, sheets=(to_rings(sheets & cover), to_rings(sheets - cover), side.bottom))
    assert measure_sides([three_sheets]).defects == ("not_pierced",)


@pytest.mark.parametrize(("part", "rings"), [("rivet", ()), ("top", (SLUG,)), ("bottom", ())])
def test_measure_sides_names_missing_part(part, rings):
    with pytest.raises(SectionError, match=f"no {part}"):
        measure_sides([Side.from_parts(build_side().get_parts() | {CLASSES.index(part): rings})])
