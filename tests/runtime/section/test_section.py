import subprocess
import sys
from dataclasses import astuple

import numpy as np
import pytest
import shapely
from runtime.section.synthetic_joint import (
    EXACT_GEOMETRY,
    GRID,
    assert_geometry_close,
    build_side,
    build_unpierced_side,
    compute_ideal_logits,
    to_shapely,
)

from spr_runtime.errors import SectionError
from spr_runtime.output.pictures import save_mask
from spr_runtime.section.contours import trace_side
from spr_runtime.section.curves import as_curve, compute_signed_area
from spr_runtime.section.geometry import measure_sides
from spr_runtime.section.outlines import Grid
from spr_runtime.section.section import Section, measure
from spr_runtime.section_io.files import list_related_files
from spr_runtime.section_io.reader import read_section


@pytest.fixture(scope="module")
def logits():
    return compute_ideal_logits(build_side())


def test_trace_side_has_subpixel_accuracy_and_closes_rings_at_border():
    z = 1 - (np.arange(8)[:, None] + 0.5) * 0.25 + np.zeros(6)
    logits = np.array([z - 0.3, 0.3 - z, z * 0 - 9, z * 0 - 9], np.float32)
    side = trace_side(logits, Grid(8, 6, 0.25, 1.0))
    (ring,) = side.rivet
    assert (*ring.min(axis=0), ring[:, 0].max()) == (0, -1, 1.5)
    assert compute_signed_area(as_curve(ring)) == pytest.approx(1.5 * 1.3)
    assert side.top == side.bottom == ()


def test_ideal_logits_give_exact_measures(logits):
    measurement = measure(Section.from_logits(logits, GRID))
    assert measurement == measure_sides([trace_side(logits, GRID)])
    assert measurement.defects == ()
    assert_geometry_close(measurement.geometry, EXACT_GEOMETRY, 0.05)


@pytest.mark.parametrize(("thickness_mm", "defects"), [(0.012, ()), (0.05, ("not_pierced",)), (0.06, ("not_pierced",))])
def test_measure_detects_subpixel_ligament_but_ignores_hairline(thickness_mm, defects):
    assert (
        measure(Section.from_logits(compute_ideal_logits(build_unpierced_side(thickness_mm)), GRID)).defects == defects
    )


def test_noisy_logits_give_finite_measures_or_section_error(logits):
    rng = np.random.default_rng(0)
    for noise_scale in np.geomspace(1, 100, 40):
        noise = np.kron(rng.normal(0, noise_scale, (4, 16, 14)), np.ones((8, 8))).astype(np.float32)
        try:
            geometry = measure_sides([trace_side(logits + noise, GRID)]).geometry
        except SectionError:
            continue
        assert all(value is None or np.isfinite(value) for value in astuple(geometry))


def test_trace_side_rejects_non_finite_logits(logits):
    with pytest.raises(SectionError, match="finite"):
        trace_side(logits * np.nan, GRID)


def test_trace_side_rejects_wrong_shape(logits):
    with pytest.raises(SectionError, match="shape"):
        trace_side(logits[:, 1:], GRID)


def test_from_logits_mirrors_side_and_masks_by_argmax(logits):
    section = Section.from_logits(logits, GRID)
    assert (section.origin, section.basis, section.pixel_mm) == ("predicted", "simulation", 0.0625)
    assert section.probabilities.shape == (4, 128, 224)
    assert np.allclose(section.probabilities.sum(axis=0), 1)
    assert np.array_equal(section.mask, section.probabilities.argmax(axis=0))
    assert np.allclose(np.choose(section.mask[:, 111::-1], logits), logits.max(axis=0), atol=1e-5)


def test_from_sides_rasterizes_by_pixel_centre():
    left, right, pixel_mm = build_side(), build_side(leg=((2.7, -4.8), (2.9, -4.6))), 0.0371
    mask = Section.from_sides([left, right], pixel_mm).mask
    height, width = mask.shape
    x, z = np.meshgrid((np.arange(width) + 0.5 - width / 2) * pixel_mm, 0.5 - (np.arange(height) + 0.5) * pixel_mm)
    for label, part in enumerate(("rivet", "top", "bottom"), 1):
        inside = shapely.contains_xy(to_shapely(getattr(left, part)), -x, z)
        assert np.array_equal(mask == label, inside | shapely.contains_xy(to_shapely(getattr(right, part)), x, z))


@pytest.mark.parametrize("origin", ["simulated", "predicted"])
def test_save_mask_round_trips_scale_and_basis(tmp_path, origin):
    section = Section.from_sides([build_side()], 0.01, origin)
    save_mask(section, tmp_path / "mask.png")
    (tmp_path / "labelmap.txt").write_text("rivet:0,0,255::")
    reloaded = read_section(tmp_path / "mask.png")
    assert (reloaded.origin, reloaded.basis, reloaded.pixel_mm, reloaded.scale_source) == (
        origin,
        "simulation",
        0.01,
        "file",
    )
    assert np.array_equal(reloaded.mask, section.mask)
    assert_geometry_close(measure(reloaded).geometry, EXACT_GEOMETRY, 0.015)


def test_pillow_is_imported_lazily():
    modules = ", ".join(function.__module__ for function in (save_mask, read_section, list_related_files))
    code = f"import sys, {modules}; sys.exit('PIL' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
