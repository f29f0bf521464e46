"""Variants of DXF files that CAD programs write, compared with analytic outlines."""

import codecs
import math
from itertools import pairwise
from pathlib import Path

import ezdxf
import numpy as np
import pytest
from ezdxf.math import Matrix44
from scipy.interpolate import BSpline

from spr_runtime.errors import InputError
from spr_runtime.recipe.die import Die
from spr_runtime.recipe.dxf import read_dxf
from spr_runtime.recipe.polyline import as_line, compute_signed_distances, subdivide_line
from spr_runtime.recipe.profiles import build_rivet_outline
from spr_runtime.recipe.rivet import Rivet

DATA_DIRECTORY = Path(__file__).parent / "data"

# A die of 10 x 1.8 mm with a pip of 1 mm. A quarter circle with its centre at (4, -0.8) joins floor and wall.
FLOOR = [(0, -0.8), (0.5, -0.8), (2, -1.8), (4, -1.8)]
WALL = [(5, -0.8), (5, 0), (8, 0)]
FILLET = 4 - 0.8j + np.exp(1j * np.linspace(-math.pi / 2, 0, 200))
PIP_DIE = np.concatenate([as_line(FLOOR[:-1]), FILLET, as_line(WALL[1:])])
FLAT_DIE = [(0, -1.8), (4.7, -1.8), (5, 0), (8, 0)]


def draw_die(space):
    for start, end in (*pairwise(FLOOR), *pairwise(WALL)):
        space.add_line(start, end)
    space.add_arc((4, -0.8), 1, 270, 0)


def transform_entities(space, matrix):
    for entity in space:
        entity.transform(matrix)


def assert_follows(points, expected, tolerance_mm=0.001):
    line = as_line(points)
    assert np.abs(compute_signed_distances(subdivide_line(line, 0.05), expected)).max() < tolerance_mm
    assert np.abs(compute_signed_distances(expected, line)).max() < tolerance_mm


def get_die_sizes(points):
    die = Die(outline=points)
    return die.diameter_mm, die.depth_mm, die.pip_mm


@pytest.fixture
def document():
    return ezdxf.new("R2000", units=4)


@pytest.fixture
def space(document):
    return document.modelspace()


@pytest.fixture
def save(document, tmp_path):
    def save_document(**options):
        document.saveas(tmp_path / "die.dxf", **options)
        return tmp_path / "die.dxf"

    return save_document


@pytest.mark.parametrize("name", ["librecad_block", "no_eof", "overlapping_line", "splined_polyline", "xz_plane"])
def test_stored_die_has_nominal_sizes(name):
    assert get_die_sizes(read_dxf(DATA_DIRECTORY / f"{name}.dxf")) == (10, 1.8, 1)


@pytest.mark.parametrize("name", ["section_view", "spline_degree1", "spline_rational"])
def test_stored_rivet_follows_typical_outline(name):
    rivet = Rivet(outline=read_dxf(DATA_DIRECTORY / f"{name}.dxf"))
    assert (rivet.diameter_mm, rivet.length_mm) == (5.3, 5)
    assert (3.875, 4.7) in rivet.outline


@pytest.mark.parametrize(("name", "message"), [("decimal_comma", "decimal commas"), ("sheet_scale", "scale of 2:1")])
def test_stored_file_is_rejected_with_cause(name, message):
    with pytest.raises(InputError, match=message):
        read_dxf(DATA_DIRECTORY / f"{name}.dxf")


@pytest.mark.parametrize(
    ("degree", "knots", "weights"),
    [
        (1, [0, 0, 1, 2, 3, 4, 5, 6, 6], None),
        (2, [0, 0, 0, 1, 1, 2, 2, 3, 3, 3], [1, 0.7, 1, 3, 1, 0.2, 1]),
        (3, [5, 5, 5, 5, 5.0001, 6, 9, 10, 10, 10, 10], None),
        (3, list(range(11)), None),
        (3, list(range(-3, 8)), [1, 2, 1, 0.5, 1, 2, 1]),
        (5, [0] * 6 + [0.3] + [1] * 6, None),
    ],
    ids=["linear", "rational", "uneven", "unclamped", "unclamped_rational", "quintic"],
)
def test_spline_follows_independent_evaluation(space, save, degree, knots, weights):
    controls = [*FLOOR, (5, -1.8), *WALL[1:]]
    spline = space.add_spline(degree=degree)
    spline.control_points, spline.knots, spline.weights = controls, knots, weights or []
    breaks = np.unique(knots[degree : len(controls) + 1])
    parameters = np.unique([np.linspace(start, end, 300) for start, end in pairwise(breaks)])
    factors = np.array(weights or [1.0] * len(controls))
    numerator = BSpline(knots, factors * as_line(controls), degree)(parameters)
    assert_follows(read_dxf(save()), numerator / BSpline(knots, factors, degree)(parameters))


def test_spline_with_central_inflection_is_not_flattened_to_chord(space, save):
    space.add_open_spline([(0, 0), (2, 2), (4, -2), (6, 0)])
    t = np.linspace(0, 1, 500)
    assert_follows(read_dxf(save()), 6 * t + 6j * t * (1 - t) * (1 - 2 * t))


def test_large_arc_stays_on_its_circle(space, save):
    space.add_arc((0, 0), 7, 180, 360)
    assert_follows(read_dxf(save()), 7 * np.exp(1j * np.linspace(math.pi, 2 * math.pi, 500)))


@pytest.mark.parametrize(
    "matrix",
    [
        Matrix44.x_rotate(math.pi / 2) @ Matrix44.translate(0, 30, 0),
        Matrix44.x_rotate(math.pi / 2) @ Matrix44.z_rotate(math.pi / 2),
        Matrix44.x_rotate(math.pi / 2) @ Matrix44.z_rotate(0.5),
        Matrix44.y_rotate(0.5),
        Matrix44.translate(0, 0, 12),
    ],
    ids=["xz", "yz", "around_z", "around_y", "elevated"],
)
def test_sketch_on_other_plane_is_read(space, save, matrix):
    draw_die(space)
    transform_entities(space, matrix)
    assert_follows(read_dxf(save()), PIP_DIE)


def test_sketch_that_is_not_planar_is_rejected(space, save):
    draw_die(space)
    space.add_line((8, 0, 0), (8, -5, 3))
    with pytest.raises(InputError, match="does not lie in the XY, XZ or YZ plane"):
        read_dxf(save())


@pytest.mark.parametrize("z_scale", [b"0.0", b"7.0"])
def test_nested_blocks_are_transformed(document, space, save, z_scale):
    draw_die(document.blocks.new("INNER", base_point=(1, 2)))
    document.blocks.new("OUTER").add_blockref("INNER", (3, 0), {"rotation": 90, "xscale": -2, "zscale": 7.125})
    space.add_blockref("OUTER", (10, 20), {"xscale": 0.5, "yscale": 3, "rotation": 30, "zscale": 7.125})
    path = save()
    path.write_bytes(path.read_bytes().replace(b"7.125", z_scale))
    inner = PIP_DIE - (1 + 2j)
    outer = 3 + 1j * (-2 * inner.real + 1j * inner.imag)
    assert_follows(read_dxf(path), 10 + 20j + np.exp(1j * math.pi / 6) * (0.5 * outer.real + 3j * outer.imag))


@pytest.mark.parametrize(
    "draw_overlap",
    [
        lambda space: space.add_line((2, -1.8), (3, -1.8)),
        lambda space: space.add_line((2.5, -1.8), (3.5, -1.8)),
        lambda space: [space.add_line((5, 0), (6, 0)), space.add_line((6, 0), (8, 0))],
        lambda space: space.add_arc((4, -0.8), 1, 290, 333),
        lambda space: space.add_lwpolyline([(3, -1.8, 0), (4, -1.8, math.tan(math.pi / 8)), (5, -0.8, 0)], "xyb"),
        lambda space: space.add_rational_spline([(4, -1.8), (5, -1.8), (5, -0.8)], [1, math.sqrt(0.5), 1], degree=2),
    ],
    ids=["from_corner", "inside", "in_pieces", "arc", "polyline", "spline"],
)
def test_overlapping_curve_is_merged(space, save, draw_overlap):
    draw_die(space)
    draw_overlap(space)
    points = read_dxf(save())
    assert_follows(points, PIP_DIE)
    assert get_die_sizes(points) == (10, 1.8, 1)


def test_far_edge_across_cavity_is_ignored(space, save):
    half = [*FLAT_DIE, (8, -9), (0, -9)]
    space.add_lwpolyline(half + [(-r, z) for r, z in half[-2:0:-1]], close=True)
    space.add_line((-8, 0), (8, 0))
    assert get_die_sizes(read_dxf(save())) == (10, 1.8, 0)


def add_depth_dimension(space, scale, offset=0, **options):
    start, end = (offset + 4 * scale, -1.8 * scale), (offset + 8 * scale, 0)
    space.add_linear_dim((offset + 9 * scale, 0), start, end, angle=90, dimstyle="Standard", **options).render()


SCALE_STATEMENTS = {
    "header": lambda space, scale: space.doc.header.__setitem__("$DIMLFAC", 1 / scale),
    "override": lambda space, scale: add_depth_dimension(space, scale, override={"dimlfac": 1 / scale}),
    "style": lambda space, scale: [
        space.doc.dimstyles.get("Standard").dxf.set("dimlfac", 1 / scale),
        add_depth_dimension(space, scale),
    ],
    "typed": lambda space, scale: add_depth_dimension(space, scale, text="1,8 %%p0,05"),
    "text": lambda space, scale: space.add_text(f"SCALE {scale}:1"),
    "mtext": lambda space, scale: space.add_mtext(f"{{\\H2x;A-A ( {scale} : 1 )}}"),
}


@pytest.mark.parametrize("scale", [1, 2, 2.5, 10])
@pytest.mark.slow
@pytest.mark.parametrize("statement", SCALE_STATEMENTS)
def test_only_full_size_is_accepted(space, save, statement, scale):
    draw_die(space)
    transform_entities(space, Matrix44.scale(scale))
    SCALE_STATEMENTS[statement](space, scale)
    if scale == 1:
        assert_follows(read_dxf(save()), PIP_DIE)
    else:
        with pytest.raises(InputError, match=f"has a scale of {scale}:1"):
            read_dxf(save())


def test_wide_die_without_scale_is_read_at_full_size(space, save):
    space.add_lwpolyline([(0, -1.8), (5.7, -1.8), (6, 0), (9, 0)])
    assert get_die_sizes(read_dxf(save())) == (12, 1.8, 0)


def test_rivet_of_twice_a_usual_size_needs_stated_scale(space, save):
    polyline = space.add_lwpolyline(2 * build_rivet_outline(Rivet.parse("C3.35x4H4")), close=True)
    with pytest.raises(InputError, match=r"6\.7 x 8 mm at 1:1, or 3\.35 x 4 mm at 2:1"):
        Rivet(outline=read_dxf(save()))
    polyline.set_points(build_rivet_outline(Rivet.parse("C6.5x10H4")), "xy")
    assert Rivet(outline=read_dxf(save())).diameter_mm == 6.5


def test_dimension_factor_of_ezdxf_defaults_is_not_a_scale(document, space, save):
    draw_die(space)
    document.header["$DIMLFAC"] = 100
    add_depth_dimension(space, 1, override={"dimlfac": 100})
    assert_follows(read_dxf(save()), PIP_DIE)


def test_subclass_markers_in_version_12_are_ignored(space, save):
    draw_die(space)
    path = save()
    path.write_bytes(path.read_bytes().replace(b"AC1015", b"AC1009"))
    assert_follows(read_dxf(path), PIP_DIE)


def test_dimension_in_enlarged_block_reveals_scale(document, space, save):
    view = document.blocks.new("VIEW")
    draw_die(view)
    add_depth_dimension(view, 1)
    space.add_blockref("VIEW", (50, 50)).set_scale(2)
    with pytest.raises(InputError, match="has a scale of 2:1"):
        read_dxf(save())


def test_dimensions_of_outline_take_precedence_over_other_views(document, space, save):
    draw_die(space)
    add_depth_dimension(space, 1)
    add_depth_dimension(space, 1, override={"dimlfac": 1 / 25.4})
    space.add_linear_dim((0, 3), (0, -0.8), (5, 0), text="%%c10", dimstyle="Standard").render()
    add_depth_dimension(space, 5, offset=100, override={"dimlfac": 0.2})
    space.add_text("DETAIL X (5:1)")
    document.header["$DIMLFAC"] = 0.2
    assert_follows(read_dxf(save()), PIP_DIE)


@pytest.mark.parametrize("attributes", [{}, {"linetype": "CENTER"}, {"layer": "Axis"}])
@pytest.mark.parametrize("z_sign", [1, -1])
def test_centre_line_determines_axis_of_half_die(space, save, attributes, z_sign):
    space.add_lwpolyline([(40 - r, z_sign * z) for r, z in FLAT_DIE])
    space.add_line((40, -4), (40, 4), attributes)
    assert get_die_sizes(read_dxf(save())) == (10, 1.8, 0)


@pytest.mark.parametrize(
    "modify",
    [
        lambda content: codecs.BOM_UTF8 + content,
        lambda content: content.decode().encode("utf-16"),
        lambda content: content.replace(b"\n", b"\r\n") + b"\r\n\x1a",
        lambda content: content.replace(b"e+20", b"E 20"),
        lambda content: content.replace(b"NOTE\n", b"NOTE\n\n"),
        lambda content: content.replace(b"NOTE\n", b"NOTE\nR 0.5 all over\n"),
        lambda content: content.replace(b"  0\nEOF\n", b""),
        lambda content: content.replace(b"  0\nENDTAB\n", b""),
        lambda content: content.replace(b" 62\n7\n", b" 62\n7.0\n"),
    ],
    ids=["bom", "utf16", "crlf", "exponent", "blank", "second_line", "no_eof", "no_endtab", "float_for_integer"],
)
def test_irregular_file_gives_same_outline(space, save, modify):
    space.add_text("NOTE")
    draw_die(space)
    path = save()
    content = path.read_bytes().replace(b"\r\n", b"\n")
    assert modify(content) != content
    path.write_bytes(modify(content))
    assert_follows(read_dxf(path), PIP_DIE)


def test_binary_file_is_read(space, save):
    draw_die(space)
    assert_follows(read_dxf(save(fmt="bin")), PIP_DIE)


@pytest.mark.parametrize(("number", "message"), [(b"-1,8", "decimal commas"), (b"-1 8", "is not a number")])
def test_invalid_number_is_not_recovered(space, save, number, message):
    draw_die(space)
    path = save()
    path.write_bytes(path.read_bytes().replace(b"-1.8", number, 1))
    with pytest.raises(InputError, match=message):
        read_dxf(path)


def test_file_truncated_between_entities_is_rejected(space, save):
    draw_die(space)
    path = save()
    path.write_bytes(path.read_bytes().replace(b"\r\n", b"\n").rpartition(b"  0\nARC\n")[0])
    with pytest.raises(InputError, match="ends within the section ENTITIES"):
        read_dxf(path)


def test_too_many_overlaps_are_rejected(space, save):
    for index in range(200):
        space.add_line((index / 50, 0), (index / 50 + 3, 0))
    with pytest.raises(InputError, match="more than 10,000 times"):
        read_dxf(save())
