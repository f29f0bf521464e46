"""Outlines of typical rivets and dies against exact geometry."""

import math

import numpy as np
import pytest

import spr_runtime as spr
from spr_runtime.recipe.profiles import ARC_STEP_RAD, Corner, build_die_outline, build_rivet_outline, fillet_corners
from spr_runtime.section.curves import as_curve, compute_signed_area


@pytest.mark.parametrize("side", [1, -1])
def test_fillet_is_tangent_circle(side):
    points = as_curve(fillet_corners([Corner(0, 0), Corner(2, 0, 0.5), Corner(2, 2 * side)]))
    np.testing.assert_allclose(np.abs(points[1:-1] - complex(1.5, 0.5 * side)), 0.5)
    np.testing.assert_allclose(points[[0, 1, -2, -1]], [0, 1.5, 2 + 0.5j * side, 2 + 2j * side], atol=1e-12)
    quarter_circle = 0.5**2 / 2 * math.sin(ARC_STEP_RAD) * (math.pi / 2) / ARC_STEP_RAD
    assert side * compute_signed_area(points) == pytest.approx(2 - 0.5**2 + quarter_circle)


def test_oversized_fillet_shrinks_to_fit():
    steps = np.diff(fillet_corners([Corner(0, 0), Corner(1, 0, 5), Corner(1, 1)]), axis=0)
    assert (steps > -1e-12).all()


@pytest.mark.parametrize(("diameter_mm", "length_mm"), [(5.3, 4), (5.3, 7), (3.35, 4)])
def test_rivet_outline_has_nominal_size(diameter_mm, length_mm):
    points = build_rivet_outline(spr.Rivet(diameter_mm=diameter_mm, length_mm=length_mm))
    (r, z), scale = points.T, diameter_mm / 5.3
    assert (r.min(), 2 * r.max(), z.min(), z.max()) == pytest.approx((0, 7.75 * scale, 0, length_mm), abs=1e-9)
    assert 2 * r[z < length_mm / 2].max() == pytest.approx(diameter_mm)
    assert (np.diff(r[:-1]) > -1e-12).all() and compute_signed_area(as_curve(points)) > 0


def test_rivet_length_changes_only_wall_area():
    short, long = (compute_signed_area(as_curve(build_rivet_outline(spr.Rivet(length_mm=mm)))) for mm in (5, 7))
    assert long - short == pytest.approx(2 * (5.3 - 3.3) / 2)


@pytest.mark.parametrize("name", ["9x1.8", "9x1.8p1", "8.5x2.2p2.2", "11x1.2p0.1"])
def test_die_outline_has_nominal_size(name):
    die = spr.Die.parse(name)
    r, z = build_die_outline(die)[:0:-1].T
    assert (np.diff(r) > 0).all()
    floor_pip_face = np.interp([3, 0, 7], r, z)
    assert floor_pip_face == pytest.approx([-die.depth_mm, die.pip_mm - die.depth_mm, 0], abs=2e-3)
    mid_depth_radius = np.interp(-die.depth_mm / 2, z[r > 3][:-15], r[r > 3][:-15])
    assert mid_depth_radius == pytest.approx(die.diameter_mm / 2 - 0.125, abs=2e-3)
