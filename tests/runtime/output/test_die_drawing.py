import numpy as np
import pytest

import spr_runtime as spr
from spr_runtime.optimization.result import get_die_dimensions
from spr_runtime.recipe.dxf import read_dxf
from spr_runtime.recipe.fitting import fitted_die
from spr_runtime.recipe.profiles import build_die_outline

RADII_MM = np.linspace(0, 7, 701)


def compute_heights_mm(die):
    points = build_die_outline(die)[::-1]
    points = points[points[:, 0] < 7.5]
    return np.interp(RADII_MM, *points.T, right=0)


@pytest.mark.parametrize(
    "die",
    [
        spr.Die.parse("9.65x1.8p0.55 wall_deg=17 pip_base_mm=3.8 pip_top_mm=1.35 floor_radius_mm=0.85"),
        spr.Die.parse("11.65x2.35 wall_deg=24 floor_radius_mm=2 edge_radius_mm=0.5"),
        spr.Die.parse("9.0x1.7p1.9 wall_deg=20 floor_radius_mm=0 edge_radius_mm=0"),
        spr.Die.parse("5.8x1.05p0.4 wall_deg=20 pip_base_mm=3.05 pip_top_mm=0.25"),
        spr.Die.parse("10x2p2 pip_base_mm=3.5 pip_top_mm=0.3"),
        spr.Die(outline=[(0, -1), (0.5, -1), (2, -1.8), (4.5, -1.8), (5, 0)]),
    ],
    ids=["pip", "large and flat", "raised pip and sharp corners", "small", "fillet that crosses the axis", "drawn"],
)
def test_saved_die_reads_back_with_same_surface(tmp_path, die):
    spr.save_die(die, tmp_path / "die.dxf")
    loaded = spr.Die(outline=read_dxf(tmp_path / "die.dxf"))
    assert compute_heights_mm(loaded) == pytest.approx(compute_heights_mm(die), abs=0.015)
    assert (loaded.depth_mm, loaded.pip_mm) == pytest.approx((die.depth_mm, die.pip_mm), abs=0.02)


@pytest.mark.parametrize(
    "text",
    [
        "8.6x1.9p0.65 wall_deg=2 pip_base_mm=6.4 pip_top_mm=0.35 floor_radius_mm=0.25 edge_radius_mm=0.7",
        "9.05x2.2 wall_deg=2 floor_radius_mm=1.0 edge_radius_mm=0.65",
        "12.35x2.35p2.75 wall_deg=28 pip_base_mm=3.3 pip_top_mm=0.35 floor_radius_mm=1.5 edge_radius_mm=0.5",
    ],
    ids=["round edge and pip", "round edge and flat", "narrow raised pip"],
)
def test_saved_die_is_fitted_with_same_dimensions(tmp_path, text):
    die = spr.Die.parse(text)
    spr.save_die(die, tmp_path / "die.dxf")
    fitted, _ = fitted_die(spr.Die(outline=read_dxf(tmp_path / "die.dxf")))
    for name, size in get_die_dimensions(die).items():
        assert get_die_dimensions(fitted)[name] == pytest.approx(size, abs=1 if name == "wall_deg" else 0.1), name


def test_drawn_die_has_no_typical_dimensions():
    die = spr.Die(outline=[(0, -1), (0.5, -1), (2, -1.8), (4.5, -1.8), (5, 0)])
    assert get_die_dimensions(die) == {"diameter_mm": 10, "depth_mm": 1.8, "pip_mm": 0.8}
