"""Reading outlines from DXF files in the forms that CAD programs write."""

import math
from itertools import pairwise

import ezdxf
import numpy as np
import pytest

from spr_runtime.errors import InputError
from spr_runtime.recipe.die import Die
from spr_runtime.recipe.dxf import read_dxf
from spr_runtime.recipe.rivet import Rivet

# The bore's roof is a quarter circle centred on (0, 3), from the last corner back to the axis.
CORNERS = [(0, 4.5), (0, 6), (3.9, 6), (3.9, 5.7), (2.65, 4.8), (2.65, 0), (2.3, 0), (1.5, 1), (1.5, 3)]
QUARTER_CIRCLE_BULGE = math.tan(math.pi / 8)


def draw_lines(space, skip_index=None):
    for index, (start, end) in enumerate(pairwise(CORNERS)):
        if index != skip_index:
            space.add_line(*((start, end) if index % 2 else (end, start)))


def draw_lines_and_arc(space):
    space.add_arc((0, 3), 1.5, 0, 90)
    draw_lines(space)


def draw_lwpolyline(space, **attributes):
    corners = [(*corner, QUARTER_CIRCLE_BULGE * (corner == CORNERS[-1])) for corner in CORNERS]
    space.add_lwpolyline(corners, "xyb", close=True, dxfattribs=attributes)


def draw_polyline2d(space):
    space.add_polyline2d(
        [(*corner, QUARTER_CIRCLE_BULGE * (corner == CORNERS[-1])) for corner in CORNERS], "xyb", close=True
    )


def draw_spline(space):
    space.add_rational_spline([(1.5, 3), (1.5, 4.5), (0, 4.5)], [1, math.sqrt(0.5), 1], degree=2)
    draw_lines(space)


def draw_in_block(space):
    draw_lines_and_arc(space.doc.blocks.new("RIVET"))
    space.add_blockref("RIVET", (120, 80), {"rotation": 90, "xscale": -1})


def draw_twice(space):
    draw_lines_and_arc(space)
    draw_lines_and_arc(space)


def draw_with_annotations(space):
    draw_lwpolyline(space)
    space.doc.layers.add("2", linetype="CENTER")
    space.doc.layers.add("old").off()
    space.add_line((0, 2), (0, 7), {"layer": "2"})
    space.add_line((0, -1), (0, 7))
    space.add_line((0, 0), (2.3, 0), {"linetype": "DASHED"})
    space.add_circle((9, 9), 1, {"layer": "old"})
    space.add_line((5, 0), (5, 6), {"layer": "Dimensions"})
    space.add_text("C5.3x6")
    space.add_linear_dim((0, 8), (0, 6), (3.9, 6)).render()
    space.add_hatch().paths.add_polyline_path(CORNERS)


def draw_with_frame(space):
    draw_lwpolyline(space, layer="Outline")
    space.add_lwpolyline([(-99, -99), (99, -99), (99, 99), (-99, 99)], close=True)


@pytest.fixture
def write_dxf(tmp_path):
    def write(draw, units=4):
        document = ezdxf.new(setup=["linetypes"], units=units)
        draw(document.modelspace())
        document.saveas(tmp_path / "tool.dxf")
        return tmp_path / "tool.dxf"

    return write


@pytest.mark.parametrize(
    "draw",
    [
        draw_lines_and_arc,
        draw_lwpolyline,
        draw_polyline2d,
        draw_spline,
        draw_in_block,
        draw_twice,
        draw_with_annotations,
        draw_with_frame,
    ],
)
def test_read_dxf_preserves_corners_and_arc(write_dxf, draw):
    rivet = Rivet(outline=read_dxf(write_dxf(draw)))
    assert (rivet.diameter_mm, rivet.length_mm) == (5.3, 6)
    roof = np.array(rivet.outline[:-7])
    assert list(rivet.outline[-7:]) == CORNERS[-2:0:-1]
    for points in (roof, (roof[1:] + roof[:-1]) / 2):
        assert np.hypot(*(points - (0, 3)).T) == pytest.approx(1.5, abs=0.003)


def test_read_dxf_joins_open_outline_across_small_gaps(write_dxf):
    def draw(space):
        space.add_line((4.5, -1.5), (0, -1.5))
        space.add_lwpolyline([(4.503, -1.5), (5, 0), (9, 0)])

    die = Die(outline=read_dxf(write_dxf(draw)))
    assert (die.diameter_mm, die.depth_mm, die.pip_mm) == (10, 1.5, 0)


def test_read_dxf_accepts_unitless_mm_and_default_metres(write_dxf):
    assert (
        read_dxf(write_dxf(draw_lwpolyline, 0))
        == read_dxf(write_dxf(draw_lwpolyline, 4))
        == read_dxf(write_dxf(draw_lwpolyline, 6))
    )


def test_read_dxf_rejects_other_units(write_dxf):
    with pytest.raises(InputError, match=r"is in inches \(\$INSUNITS is 1\)"):
        read_dxf(write_dxf(draw_lwpolyline, 1))
    with pytest.raises(InputError, match="is in metres"):
        read_dxf(write_dxf(lambda space: space.add_lwpolyline(np.divide(CORNERS, 1000).tolist()), 6))
    with pytest.raises(InputError, match="seems to be in inches"):
        Rivet(outline=read_dxf(write_dxf(lambda space: space.add_lwpolyline(np.divide(CORNERS, 25.4).tolist()), 0)))


def draw_recursive_block(space):
    space.doc.blocks.new("A").add_blockref("A", (1, 0))
    space.add_blockref("A", (0, 0))


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (draw_lines, "is open between"),
        (lambda space: draw_lines(space, skip_index=5), "is open: it has a gap of 0.35 mm"),
        (
            lambda space: (draw_lines_and_arc(space), space.add_line((2.3, 0), (0, 0))),
            r"3 lines meet at \(2.300, 0.000\)",
        ),
        (lambda space: (draw_lwpolyline(space), space.add_circle((20, 0), 3)), "2 separate shapes"),
        (lambda space: space.add_text("empty"), "no solid lines"),
        (lambda space: space.add_line((0, 0), (5, 0)), "only single lines"),
        (lambda space: space.add_lwpolyline([(n / 1000, n % 2) for n in range(10_050)]), "too many points"),
        (lambda space: space.add_blockref("MISSING", (0, 0)), "damaged"),
        (draw_recursive_block, "nested"),
    ],
)
def test_read_dxf_rejects_invalid_drawing(write_dxf, draw, message):
    with pytest.raises(InputError, match=message):
        Rivet(outline=read_dxf(write_dxf(draw)))


def test_read_dxf_rejects_corrupt_file(write_dxf):
    path = write_dxf(draw_lwpolyline)
    valid = path.read_bytes()
    for content in (b"", b"r,z\n0,1\n", bytes(range(256)), valid[: len(valid) // 2], valid[:40]):
        path.write_bytes(content)
        with pytest.raises(InputError, match=r"tool\.dxf: cannot read it as DXF"):
            read_dxf(path)


def test_read_dxf_rejects_oversized_file(tmp_path):
    path = tmp_path / "tool.dxf"
    path.write_bytes(b" " * 5_000_001)
    with pytest.raises(InputError, match="the limit is 5 MB"):
        read_dxf(path)


def test_read_dxf_error_keeps_code_and_names_missing_file(tmp_path):
    path = tmp_path / "absent.dxf"
    with pytest.raises(InputError, match="no such file") as raised:
        read_dxf(path)
    assert raised.value.reason.code == "dxf_not_found"
    assert raised.value.reason.values == {"drawing": str(path)}
