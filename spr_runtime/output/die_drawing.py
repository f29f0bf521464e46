"""A die's surface as a DXF drawing of lines and arcs, which `read_dxf` reads back."""

import cmath
import io
import math

from spr_runtime.optimization.result import get_die_dimensions
from spr_runtime.recipe.die import Die
from spr_runtime.recipe.profiles import MIN_FACE_MM, list_cavity_fillets
from spr_runtime.storage import StrPath, require_suffix, write_atomically

SUFFIXES = (".dxf",)
TEXT_HEIGHT_MM = 0.3

Vertex = tuple[float, float, float]
"""x and y in mm, and the bulge of the segment that starts there: the tangent of a quarter of its arc's angle."""


def _list_right_half(die: Die) -> list[Vertex]:
    """Return the surface from the face inwards. The face is at y = 0, and the axis at x = 0."""
    if die.outline is not None:
        return [(r, z, 0.0) for r, z in reversed(die.outline)]
    vertices = [(die.diameter_mm / 2 + MIN_FACE_MM, 0.0, 0.0)]
    for points in list_cavity_fillets(die):
        start, end = points[0], points[-1]
        if len(points) > 1:
            direction = start - complex(*vertices[-1][:2])
            vertices.append((start.real, start.imag, math.tan(_measure_arc_rad(start, end, direction) / 4)))
        vertices.append((end.real, end.imag, 0.0))
    return vertices


def _measure_arc_rad(start: complex, end: complex, direction: complex) -> float:
    """Return the signed angle of the arc that leaves `start` in `direction`."""
    return 2 * cmath.phase((end - start) / direction)


def format_die_dxf(die: Die) -> str:
    """Return the whole section of the die's surface in mm, on the layer OUTLINE, with its axis and its dimensions."""
    import ezdxf.filemanagement
    import ezdxf.units

    right = _list_right_half(die)
    # The left half runs outwards, so each of its segments takes the bulge from the vertex at its other end.
    bulges = [bulge for _, _, bulge in reversed(right[:-1])]
    left = [(-x, y, bulge) for (x, y, _), bulge in zip(reversed(right), [*bulges, 0.0], strict=True)]
    if not right[-1][0]:  # the halves share their vertex on the axis
        right.pop()
    document = ezdxf.filemanagement.new(setup=["linetypes"], units=ezdxf.units.MM)
    for name, linetype in (("OUTLINE", "Continuous"), ("AXIS", "CENTER"), ("NOTES", "Continuous")):
        document.layers.add(name, linetype=linetype)
    space = document.modelspace()
    space.add_lwpolyline([*right, *left], format="xyb", dxfattribs={"layer": "OUTLINE"})
    space.add_line((0, 1), (0, -die.depth_mm - 0.5), dxfattribs={"layer": "AXIS"})
    dimensions = [f"{name} = {size:g}" for name, size in get_die_dimensions(die).items()]
    for index, note in enumerate(["SCALE 1:1", *dimensions]):
        position = (-right[0][0], -die.depth_mm - 1 - 1.6 * TEXT_HEIGHT_MM * index)
        space.add_text(note, height=TEXT_HEIGHT_MM, dxfattribs={"layer": "NOTES", "insert": position})
    stream = io.StringIO()
    document.write(stream)
    return stream.getvalue()


def save_die(die: Die, path: StrPath) -> None:
    """Write the drawing of `die` as DXF."""
    require_suffix(path, SUFFIXES)
    write_atomically(path, format_die_dxf(die))
