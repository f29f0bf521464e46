"""Fits of outlines, checked against the tools that generated them and against deviations known from geometry."""

import math

import numpy as np
import pytest
from hypothesis import HealthCheck, given, reject, settings
from hypothesis import strategies as st

from spr_runtime.errors import InputError
from spr_runtime.recipe import fitting
from spr_runtime.recipe.die import Die
from spr_runtime.recipe.fitting import fitted_die, fitted_rivet
from spr_runtime.recipe.least_squares import _Projection
from spr_runtime.recipe.polyline import as_line, compute_signed_distances, subdivide_line
from spr_runtime.recipe.profiles import build_die_outline, build_rivet_outline
from spr_runtime.recipe.rivet import Rivet

PROPERTY_SETTINGS = settings(derandomize=True, max_examples=40, deadline=None, suppress_health_check=list(HealthCheck))


def build_surface(die):
    """Return the points from the die's outside to the axis."""
    points = build_die_outline(die)
    centre = np.interp(0, *points[points[:, 0] < die.floor_mm / 2][::-1].T)
    return [*points[points[:, 0] > 0].tolist(), [0, centre]]


@pytest.mark.parametrize("name", ["C5.3x5.0H4", "HD5.5x5.0H6", "C3.35x3.5H2", "C6.5x9.0H3"])
def test_fit_recovers_typical_rivet(name):
    rivet = Rivet.parse(name)
    outlined = Rivet(outline=build_rivet_outline(rivet), hardness=rivet.hardness)
    assert (outlined.diameter_mm, outlined.length_mm) == (rivet.diameter_mm, rivet.length_mm)
    assert fitted_rivet(outlined) == (rivet, pytest.approx(0, abs=0.004))
    assert fitted_rivet(rivet) == (rivet, 0)


@pytest.mark.parametrize("name", ["9.0x1.8p1.0", "10x1.2", "6x1.0", "9x2.0p2.0", "12x0.8p0.3"])
def test_fit_recovers_typical_die(name):
    die = Die.parse(name)
    outlined = Die(outline=build_surface(die))
    assert (outlined.diameter_mm, outlined.depth_mm, outlined.pip_mm) == (die.diameter_mm, die.depth_mm, die.pip_mm)
    assert fitted_die(outlined) == (die, pytest.approx(0, abs=0.004))


def test_fit_recovers_dimensions():
    rivet = Rivet(length_mm=6, bore_mm=3.1, tip_width_mm=0.4, tip_cone_mm=1.3, tip_radius_mm=0.12, web_mm=1.6)
    fit, _ = fitted_rivet(Rivet(outline=build_rivet_outline(rivet), name="R-17"))
    assert fit.shape == pytest.approx(rivet.shape, abs=0.01) and fit.name == "R-17"
    die = Die(11, 1.8, 0.8, wall_deg=35, pip_base_mm=5, pip_top_mm=2)
    assert fitted_die(Die(outline=build_surface(die)))[0].shape == pytest.approx(die.shape, rel=0.02)


def sizes_between(low, high):
    return st.integers(round(100 * low), round(100 * high)).map(lambda hundredths: hundredths / 100)


def build_or_reject(kind, **fields):
    try:
        return kind(**fields)
    except InputError:
        reject()


@st.composite
def rivets(draw):
    diameter_mm = draw(sizes_between(3.05, 6.95))
    scale = diameter_mm / 5.3
    return build_or_reject(
        Rivet,
        length_mm=draw(sizes_between(2.5, 12)),
        diameter_mm=diameter_mm,
        bore_mm=diameter_mm * draw(sizes_between(0.2, 0.88)),
        tip_width_mm=scale * draw(sizes_between(*fitting.COMMON_TIP_WIDTH_MM)),
        tip_cone_mm=scale * draw(sizes_between(*fitting.COMMON_TIP_CONE_MM)),
        tip_radius_mm=scale * draw(sizes_between(*fitting.COMMON_TIP_RADIUS_MM)),
        web_mm=draw(sizes_between(0.3, 4)),
        head_diameter_mm=diameter_mm * draw(sizes_between(1.16, 2)),
    )


@st.composite
def dies(draw):
    depth_mm = draw(sizes_between(0.3, 4))
    return build_or_reject(
        Die,
        diameter_mm=draw(sizes_between(4.6, 15.8)),
        depth_mm=depth_mm,
        pip_mm=depth_mm * draw(st.just(0) | sizes_between(0.05, 1)),
        wall_deg=draw(sizes_between(*fitting.COMMON_WALL_DEG)),
        pip_base_mm=draw(sizes_between(*fitting.COMMON_PIP_BASE_MM)),
        pip_top_mm=draw(sizes_between(*fitting.COMMON_PIP_TOP_MM)),
        floor_radius_mm=draw(sizes_between(*fitting.COMMON_FLOOR_RADIUS_MM)),
        edge_radius_mm=draw(sizes_between(*fitting.COMMON_EDGE_RADIUS_MM)),
    )


@PROPERTY_SETTINGS
@given(rivets())
def test_fit_recovers_any_rivet_with_common_details(rivet):
    assert fitted_rivet(Rivet(outline=build_rivet_outline(rivet)))[1] <= 0.01


@PROPERTY_SETTINGS
@given(dies())
def test_fit_recovers_any_die_with_common_details(die):
    assert fitted_die(Die(outline=build_surface(die)))[1] <= 0.01


def test_fit_clips_uncommon_detail_and_reports_deviation():
    fit, deviation_mm = fitted_die(Die(outline=build_surface(Die(12, 2.4, wall_deg=45, floor_radius_mm=2.8))))
    assert fit.shape.floor_radius_mm == 2
    # Two fillets in a corner of 45 degrees lie this far apart, and the other dimensions compensate for a part of that.
    assert 0.01 < deviation_mm < (2.8 - 2) * (1 / math.cos(math.pi / 8) - 1)


def test_die_bounds_scale_with_rivet():
    die = Die(6, 1.2, 0.5, pip_base_mm=2.2, pip_top_mm=0.4, floor_radius_mm=0.4, edge_radius_mm=0.2, wall_deg=10)
    outlined = Die(outline=build_surface(die))
    assert fitted_die(outlined, 3.35 / 5.3)[1] <= 0.01 < fitted_die(outlined)[1]


def test_deviation_equals_depth_of_groove():
    points = build_rivet_outline(Rivet()).tolist()
    grooved = [*points[:-1], (2.05, 5), (2, 4.8), (1.95, 5), points[-1]]
    assert fitted_rivet(Rivet(outline=grooved))[1] == pytest.approx(0.2, abs=0.02)
    grooved = [(0, -1.5), (1.95, -1.5), (2, -1.7), (2.05, -1.5), (4.5, -1.5), (5, 0)]
    assert 0.15 <= fitted_die(Die(outline=grooved))[1] <= 0.21


def test_fit_recovers_die_with_true_arcs():
    arc = [(3 + 2 * math.sin(angle), 0.2 - 2 * math.cos(angle)) for angle in np.linspace(0, math.pi / 4, 50)]
    fit, deviation_mm = fitted_die(Die(outline=[(0, -1.8), *arc, (arc[-1][0] - arc[-1][1], 0)]))
    assert deviation_mm < 0.01
    assert (fit.shape.wall_deg, fit.shape.floor_radius_mm, fit.pip_mm) == pytest.approx((45, 2, 0), rel=0.03)


@pytest.mark.parametrize("length_mm", [5.0, 5.0001, 5.3])
def test_pruned_distances_equal_exhaustive_search(length_mm):
    points = subdivide_line(as_line(build_rivet_outline(Rivet(style="HD", length_mm=5.2))), 0.05)
    line = as_line(build_rivet_outline(Rivet()))
    perturbed = [as_line(build_rivet_outline(Rivet(length_mm=length_mm))), line[::2]]
    projection = _Projection(points, line)
    actual = np.vstack(projection.compute_perturbed_residuals(perturbed))
    np.testing.assert_array_equal(actual, [compute_signed_distances(points, one) for one in (line, *perturbed)])


@pytest.mark.parametrize(
    "name",
    [
        "9.0x1.7p1.9",
        "9.0x1.4p1.8",
        "11.5x1.8 wall_deg=48 floor_radius_mm=3.5 edge_radius_mm=1.1",
        "12x1.9p0.5 wall_deg=52 floor_radius_mm=3 edge_radius_mm=1",
    ],
)
def test_fit_recovers_raised_pip_and_bowl(name):
    die = Die.parse(name)
    fitted, deviation_mm = fitted_die(Die(outline=build_surface(die)))
    assert deviation_mm < 0.02
    assert fitted.pip_rise_mm == pytest.approx(die.pip_rise_mm, abs=0.02)


@pytest.mark.parametrize(("rim_mm", "cone_mm"), [(0.55, 0.5), (0.7, 1.2), (0.2, 0.3)])
def test_fit_recovers_untypical_head(rim_mm, cone_mm):
    outline = build_rivet_outline(Rivet(head_rim_mm=rim_mm, head_cone_mm=cone_mm))
    fitted, _ = fitted_rivet(Rivet(outline=outline.tolist()))
    assert (fitted.head_rim_mm, fitted.head_cone_mm) == pytest.approx((rim_mm, cone_mm), abs=0.01)
