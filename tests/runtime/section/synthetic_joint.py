"""A synthetic polygonal joint whose measures follow exactly from its vertices, and helpers to compare with it."""

from dataclasses import astuple, replace
from pathlib import Path

import numpy as np
import pytest
import shapely

from spr_runtime.quantities import Geometry
from spr_runtime.section.outlines import Grid, Side

DATA_DIRECTORY = Path(__file__).parent / "data"
GRID = Grid(height=128, width=112, pixel_mm=0.0625, top_mm=1.0)

LIP, TIP, FOOT, BORE = (2.6, -2.8), (3.1, -4.3), (2.9, -4.5), (1.6, -3)
EXACT_GEOMETRY = Geometry(0.5, 1.7, 0.7, 0.7, 0.1, 2 * 1.6 * 0.8, 0.0)
SLUG = np.array([(0, -3), BORE, (1.6, -2), (0, -2)])
BUTTON_UNDERSIDE = ((0, -5.2), (4.4, -5.2), (4.6, -3.3))


def build_side(leg=(FOOT, TIP), underside=BUTTON_UNDERSIDE):
    """Return one side of the joint, with points (r, z) in mm.

    `leg` is the rivet's outline from the bore to the lip. `underside` is the bottom sheet's outline from the axis.
    """
    rivet = [(0, -1.2), (1.6, -1.2), BORE, *leg, LIP, (2.6, -1.2), (3.9, -0.3), (3.9, 0), (0, 0)]
    top = [LIP, (4.5, -1.3), (8, -1.3), (8, -0.1), (3.9, -0.1), (3.9, -0.3), (2.6, -1.2)]
    bottom = [*underside, (8, -3.3), (8, -1.3), (4.5, -1.3), LIP, *leg[::-1], BORE, (0, -3)]
    return Side((np.array(rivet),), ((SLUG, np.array(top)), (np.array(bottom),)))


def to_shapely(rings):
    return shapely.union_all([shapely.Polygon(ring) for ring in rings])


def to_rings(geometry):
    parts = [part for part in shapely.get_parts(shapely.orient_polygons(geometry)) if part.area > 1e-6]
    return tuple(np.array(part.exterior.coords[:-1]) for part in parts)


def build_unpierced_side(thickness_mm, cutout=None):
    """Return a side whose top sheet covers the leg with a layer of `thickness_mm`, minus the polygon `cutout`."""
    side = build_side()
    rivet, bottom = to_shapely(side.rivet), to_shapely(side.bottom)
    layer = rivet.buffer(thickness_mm)
    top = (to_shapely(side.top) | (layer & bottom)).buffer(1e-6, join_style="mitre") & shapely.box(0, -9, 8, 1)
    return replace(side, sheets=(to_rings(top - cutout if cutout else top), to_rings(bottom - layer)))


def compute_ideal_logits(side, grid=GRID):
    """Return each class's signed distance in half pixels, shape (4, height, width), as an ideal network would."""
    r, z = np.meshgrid(np.arange(grid.width) + 0.5, np.arange(grid.height) + 0.5)
    points = shapely.points(r * grid.pixel_mm, grid.top_mm - z * grid.pixel_mm)
    parts = [to_shapely([*rings, *(ring * (-1, 1) for ring in rings)]) for rings in (side.rivet, side.top, side.bottom)]
    air = shapely.box(-20, -20, 20, 20) - shapely.union_all(parts).buffer(1e-4)
    distances = [np.where(part.contains(points), 1, -1) * part.boundary.distance(points) for part in (air, *parts)]
    return (np.array(distances) / (grid.pixel_mm / 2)).astype(np.float32)


def assert_geometry_close(geometry, expected, tolerance_mm):
    assert astuple(geometry)[:5] == pytest.approx(astuple(expected)[:5], abs=tolerance_mm)
    assert geometry.cavity_mm2 == pytest.approx(expected.cavity_mm2, abs=5 * tolerance_mm)
