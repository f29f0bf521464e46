"""Encoding of a scene as self-contained SVG, for a file or for inclusion in HTML."""

import operator
from functools import lru_cache
from html import escape

import numpy as np

from spr_runtime.output.drawing.scene import WHITE, Area, Box, Dot, Line, Scene, Shape, Text
from spr_runtime.section.curves import Curve, as_points

BASELINE_OFFSET = 0.35  # below the vertical centre of the text, relative to the font size
SIMPLIFY_TOLERANCE_PIXELS = 0.25
SIMPLIFY_PASSES = 4
MIN_POINTS_TO_SIMPLIFY = 8  # for shorter paths, the saving does not justify numpy's overhead


def render_svg(scene: Scene) -> str:
    start_tag = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {scene.width} {scene.height}" role="img" '
        f'aria-label="{_escape_xml(scene.description)}" font-family="Helvetica, Arial, sans-serif" '
        'fill="none" fill-rule="evenodd" stroke-linejoin="round">'
    )
    background = Box(0j, complex(scene.width, scene.height), WHITE)
    return "".join([start_tag, *map(_render_shape, [background, *scene.shapes]), "</svg>"])


def _render_shape(shape: Shape) -> str:
    match shape:
        case Area(rings, colour, name):
            path = "".join(f"{_format_path(ring)}z" for ring in rings)
            return f'<path{_format_class(name)} fill="{colour}" d="{path}"/>'
        case Line(points, colour, width, name):
            path = _format_path(points)
            return f'<path{_format_class(name)} stroke="{colour}" stroke-width="{width:.3g}" d="{path}"/>'
        case Dot(centre, colour, radius, name):
            geometry = f'cx="{centre.real:.1f}" cy="{centre.imag:.1f}" r="{radius:.3g}"'
            return f'<circle{_format_class(name)} {geometry} fill="{colour}" stroke="{WHITE}"/>'
        case Box(corner, size, colour, corner_radius):
            geometry = f'x="{corner.real:.1f}" y="{corner.imag:.1f}" width="{size.real:.1f}" height="{size.imag:.1f}"'
            return f'<rect {geometry} rx="{corner_radius:.3g}" fill="{colour}"/>'
        case Text(position, content, colour, font_size, anchor):
            baseline_y = position.imag + BASELINE_OFFSET * font_size
            geometry = f'x="{position.real:.0f}" y="{baseline_y:.0f}" text-anchor="{anchor}"'
            return f'<text {geometry} font-size="{font_size:.3g}" fill="{colour}">{_escape_xml(content)}</text>'


def _format_class(name: str) -> str:
    return f' class="{_escape_xml(name)}"' if name else ""


@lru_cache(maxsize=1024)
def _escape_xml(text: str) -> str:
    """Escape markup, and replace control characters with spaces, because XML cannot represent them."""
    return escape("".join(character if character.isprintable() else " " for character in text))


def _format_path(points: Curve) -> str:
    """Return path data in steps of 0.1 pixel: the absolute first point, then relative line segments."""
    if len(points) < MIN_POINTS_TO_SIMPLIFY:
        tenths = [round(10 * value) for point in points.tolist() for value in (point.real, point.imag)]
    else:
        tenths = np.rint(10 * as_points(_simplify_path(points))).astype(int).ravel().tolist()
    deltas = map(operator.sub, tenths[2:], tenths)
    return f"M{_format_tenths(tenths[0])} {_format_tenths(tenths[1])}l{' '.join(map(_format_tenths, deltas))}"


@lru_cache(maxsize=8192)
def _format_tenths(tenths: int) -> str:
    return f"{tenths / 10:g}"


def _simplify_path(points: Curve) -> Curve:
    """Remove the points that lie on the chord between their neighbours. They would be most of a report's bytes."""
    for _ in range(SIMPLIFY_PASSES):
        if len(points) < MIN_POINTS_TO_SIMPLIFY:
            break
        chord_starts = points[:-2:2]
        chords = points[2::2] - chord_starts
        # The real part is the distance along the chord and the imaginary part across it, both times its length.
        projections = (points[1:-1:2] - chord_starts) * chords.conjugate()
        lengths = np.abs(chords)
        is_between = (projections.real >= 0) & (projections.real <= lengths**2)
        keep = np.ones(len(points), bool)
        keep[1:-1:2] = ~is_between | (np.abs(projections.imag) >= SIMPLIFY_TOLERANCE_PIXELS * lengths)
        points = points[keep]
    return points
