"""Head gap, buckling and part sizes, measured on exact outlines and on label images of them."""

from dataclasses import replace

import numpy as np
import pytest
import shapely
from runtime.section.label_images import encode_image, render_mask
from runtime.section.synthetic_joint import FOOT, TIP, build_side, to_rings, to_shapely

from spr_runtime.errors import SectionError
from spr_runtime.section.section import Section, measure
from spr_runtime.section.sizes import measure_sizes
from spr_runtime.section_io.reader import read_section

PIXEL_MM = 0.0125
REPRESENTATIONS = ("outlines", 0, 3, 127)
"""The exact outlines, or a label image that is rotated by this angle in degrees."""

FLARED_LEG = (FOOT, TIP)
STRAIGHT_LEG = ((2.4, -4.5), (2.6, -4.5))
BULGED_LEG = ((2.2, -4.5), (2.5, -4.3), (2.5, -3.7), (2.9, -3.3))
CURLED_LEG = ((1.9, -3.5), (1.2, -4.5), (1.5, -4.4), (2.6, -3.6))


def build_section(representation, *sides):
    """Return the section of `sides` in one of the `REPRESENTATIONS`."""
    section = Section.from_sides(sides, PIXEL_MM * sides[0].rivet[0][:, 0].max() / 3.9)
    if representation == "outlines":
        return section
    return read_section(encode_image(render_mask(section.mask).rotate(representation, expand=True)), section.pixel_mm)


def build_side_with_head_gap(gap_mm):
    """Return a side whose top sheet lies `gap_mm` below the countersink of the head."""
    side = build_side()
    air = shapely.Polygon([(3.0, -0.9), (3.0, -0.923 - gap_mm), (3.9, -0.3 - gap_mm), (4.4, -0.1), (3.9, 0), (3, 0)])
    return replace(side, sheets=(to_rings(to_shapely(side.top) - air), side.bottom))


@pytest.mark.parametrize("representation", REPRESENTATIONS)
@pytest.mark.parametrize("gap_mm", [0, 0.05, 0.3])
def test_head_gap_is_largest_gap_under_rim(representation, gap_mm):
    measurement = measure(build_section(representation, build_side(), build_side_with_head_gap(gap_mm)))
    tolerance_mm = 0.001 if representation == "outlines" else 0.02
    assert [side.geometry.head_gap_mm for side in measurement.sides] == pytest.approx([0, gap_mm], abs=tolerance_mm)
    assert measurement.geometry.head_gap_mm == pytest.approx(gap_mm, abs=tolerance_mm)


@pytest.mark.parametrize("representation", REPRESENTATIONS)
def test_head_gap_ignores_sheet_above_head(representation):
    side = build_side()
    lip = shapely.box(3.7, 0, 4.2, 0.15) | shapely.box(3.9, -0.2, 4.2, 0.15)
    covered = replace(side, sheets=(to_rings(to_shapely(side.top) | lip), side.bottom))
    assert measure(build_section(representation, covered)).geometry.head_gap_mm == pytest.approx(0, abs=0.02)


@pytest.mark.parametrize("representation", REPRESENTATIONS)
@pytest.mark.parametrize(
    ("leg", "buckled"),
    [(FLARED_LEG, False), (STRAIGHT_LEG, False), (BULGED_LEG, True), (CURLED_LEG, True)],
    ids=["flared", "straight", "bulged", "curled"],
)
def test_measure_reports_bulged_or_curled_leg_as_buckled(representation, leg, buckled):
    measurement = measure(build_section(representation, build_side(), build_side(leg)))
    assert ["buckled" in side.defects for side in measurement.sides] == [False, buckled]
    assert ("buckled" in measurement.defects) == buckled


@pytest.mark.parametrize("representation", REPRESENTATIONS)
@pytest.mark.parametrize(("length_mm", "defects"), [(None, ()), (7.4, ()), (7.6, ("buckled",))])
def test_measure_reports_rivet_shortened_by_40_percent_as_buckled(representation, length_mm, defects):
    assert measure(build_section(representation, build_side()), length_mm).defects == defects


def test_measure_rejects_negative_rivet_length():
    with pytest.raises(SectionError, match="rivet_length_mm"):
        measure(build_section("outlines", build_side()), -5)


@pytest.mark.parametrize("representation", REPRESENTATIONS)
@pytest.mark.parametrize("scale", [3.35 / 5.3, 1])
def test_measure_sizes_returns_head_diameter_and_sheet_thicknesses(representation, scale):
    sizes = measure_sizes(build_section(representation, build_side().scale_by(scale)))
    assert (sizes.head_diameter_mm, *sizes.sheets_mm) == pytest.approx(scale * np.array([7.8, 1.2, 2.0]), abs=0.02)


def test_measure_sizes_returns_none_for_sheets_cropped_at_button():
    mask = Section.from_sides([build_side()], PIXEL_MM, radius_mm=4.7).mask
    assert measure_sizes(read_section(encode_image(mask), PIXEL_MM)).sheets_mm == (None, None)
