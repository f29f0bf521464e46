"""Drawing of a section into a scene: the rivet, the sheets and the dimension lines of the measures.

`line_scale` multiplies the line widths, and the size of the dimension labels.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple, overload

import numpy as np

from spr_runtime.output.drawing.scene import FOREGROUND_COLOUR, MUTED_COLOUR, Area, Dot, Scene
from spr_runtime.quantities import MEASURES, Quantity
from spr_runtime.section.anatomy import ON_AXIS_MM
from spr_runtime.section.curves import Curve, as_curve, clip_ring
from spr_runtime.section.measurement import SideMeasurement
from spr_runtime.section.outlines import BOTTOM, CLASSES, MIDDLE, MIDDLE2, RIVET, TOP, Rings, Side

FILL_COLOURS = {RIVET: "#aab2bd", TOP: "#f6dfae", MIDDLE: "#d3e8c4", MIDDLE2: "#e8d3e4", BOTTOM: "#c6def2"}
VIEW_RADIUS_IN_HEAD_RADII = 1.8  # 7 mm for a 5.3 mm rivet, which is the extent of the models' sections
AXIS_DASH_LENGTH = 18
AXIS_DASH_PITCH = 32
AXIS_OVERHANG = 16
LABEL_FONT_SIZE = 17
LEG_CLEARANCE = 0.085  # between the leg and a dimension line, as a fraction of the view's radius
UP = -1j
DOWN = 1j


@dataclass(frozen=True, slots=True)
class View:
    """The visible region of one side of a section, and its mapping to the pixels of a scene."""

    origin: complex
    """The pixel position of the axis at the height `top_mm`."""
    pixels_per_mm: float
    radius_mm: float
    top_mm: float
    bottom_mm: float
    outward: int = 1
    """The x direction of increasing radius: 1 for the right side, -1 for the left."""

    @staticmethod
    def from_sides(sides: Sequence[Side], origin: complex, half_width: float) -> "View":
        """Return the right-hand view that contains all `sides` and extends `half_width` pixels from the axis."""
        head_radius_mm = max(ring[:, 0].max() for side in sides for ring in side.rivet)
        radius_mm = float(VIEW_RADIUS_IN_HEAD_RADII * head_radius_mm)
        points = np.concatenate([side.collect_points() for side in sides])
        heights_mm = points[points[:, 0] <= radius_mm, 1]
        return View(origin, half_width / radius_mm, radius_mm, float(heights_mm.max()), float(heights_mm.min()))

    @property
    def mirrored(self) -> "View":
        return replace(self, outward=-self.outward)

    @property
    def bottom_y(self) -> int:
        """The pixel row of the section's lowest point."""
        return round(self.to_pixels(1j * self.bottom_mm).imag)

    @overload
    def to_pixels(self, point: complex) -> complex: ...
    @overload
    def to_pixels(self, point: Curve) -> Curve: ...
    def to_pixels(self, point: Any) -> Any:
        """Convert r + iz in mm to x + iy in pixels."""
        offset_mm = self.outward * point.real + 1j * (self.top_mm - point.imag)
        return self.origin + self.pixels_per_mm * offset_mm


class _VisiblePart(NamedTuple):
    """A rivet or sheet, clipped to a view. Coordinates are r + iz in mm."""

    label: int
    rings: list[Curve]
    edges: list[Curve]


class _DimensionLine(NamedTuple):
    """Coordinates are x + iy in pixels."""

    start: complex
    end: complex
    label_point: complex
    label_direction: complex


def draw_halves(scene: Scene, view: View, sides: Sequence[Side], line_scale: float = 1.0) -> None:
    """Draw the dashed axis between two sides, or between one side and its mirror image."""
    left = _clip_parts(sides[0], view)
    right = left if len(sides) == 1 else _clip_parts(sides[-1], view)
    _draw_parts(scene, view.mirrored, left, line_scale)
    _draw_parts(scene, view, right, line_scale)
    for y in range(round(view.origin.imag) - AXIS_OVERHANG, view.bottom_y + AXIS_OVERHANG, AXIS_DASH_PITCH):
        start = complex(view.origin.real, y)
        scene.add_line([start, start + DOWN * AXIS_DASH_LENGTH], MUTED_COLOUR, 0.7 * line_scale)


def draw_side(scene: Scene, view: View, side: Side, line_scale: float = 1.0) -> None:
    _draw_parts(scene, view, _clip_parts(side, view), line_scale)


def draw_outline(scene: Scene, view: View, side: Side, colour: str, line_width: float) -> None:
    """Draw the edges of the parts without fill, as an overlay on another section."""
    for part in _clip_parts(side, view):
        for edge in part.edges:
            scene.add_line(view.to_pixels(edge), colour, line_width, "outline")


def draw_dimensions(scene: Scene, view: View, sides: Sequence[SideMeasurement], line_scale: float = 1.0) -> None:
    """Draw all measures on each of two sides. On a mirrored section, the measures alternate between its halves."""
    measures = [measure for measure in MEASURES.values() if measure.direction]
    is_mirrored = len(sides) == 1
    for measure in measures[1::2] if is_mirrored else measures:
        _draw_dimension(scene, view.mirrored, sides[0], measure, line_scale)
    for measure in measures[::2] if is_mirrored else measures:
        _draw_dimension(scene, view, sides[-1], measure, line_scale)


def _draw_parts(scene: Scene, view: View, parts: Sequence[_VisiblePart], line_scale: float) -> None:
    for label, rings, edges in parts:
        scene.add(Area([view.to_pixels(ring) for ring in rings], FILL_COLOURS[label], CLASSES[label]))
        for edge in edges:
            scene.add_line(view.to_pixels(edge), FOREGROUND_COLOUR, line_scale)


def _clip_parts(side: Side, view: View) -> list[_VisiblePart]:
    clipped = {label: _clip_rings(rings, view) for label, rings in side.get_parts().items()}
    return [_VisiblePart(label, rings, list(_split_at_axis(rings))) for label, rings in clipped.items() if rings]


def _clip_rings(rings: Rings, view: View) -> list[Curve]:
    depths_mm = [view.radius_mm - ring[:, 0] for ring in rings]
    curves = zip(map(as_curve, rings), depths_mm, strict=True)
    clipped = [curve if depth.min(initial=0) >= 0 else clip_ring(curve, depth) for curve, depth in curves]
    return [ring for ring in clipped if len(ring) > 2]


def _split_at_axis(rings: Sequence[Curve]) -> Iterator[Curve]:
    """Yield the rings as polylines without the segments on the axis, which are not boundaries of a part."""
    for ring in rings:
        closed = np.append(ring, ring[0])
        on_axis = closed.real < ON_AXIS_MM
        split_indices = np.nonzero(on_axis[:-1] & on_axis[1:])[0] + 1
        for start, end in pairwise([0, *split_indices.tolist(), len(closed)]):
            if end - start > 1:
                yield closed[start:end]


def _draw_dimension(scene: Scene, view: View, side: SideMeasurement, measure: Quantity, line_scale: float) -> None:
    value = getattr(side.geometry, measure.name)
    if value is None or measure.name not in side.ends:
        return
    first, second = (view.to_pixels(complex(*point)) for point in side.ends[measure.name])
    line = _lay_out_dimension(measure, first, second, view)
    scene.add_line([first, line.start, line.end, second], measure.colour, line_scale)
    scene.add_line([line.start, line.end], measure.colour, 3 * line_scale, measure.name)
    for point in (first, second):
        scene.add(Dot(point, measure.colour, 4.5 * line_scale, measure.name))
    font_size = LABEL_FONT_SIZE * line_scale
    scene.add_label(line.label_point, line.label_direction, f"{value:z.2f}", measure.colour, font_size)


def _lay_out_dimension(measure: Quantity, first: complex, second: complex, view: View) -> _DimensionLine:
    """Return the dimension line between the end points `first` and `second`, in the measure's direction."""
    outward = complex(view.outward)
    if measure.direction == "radial":
        start = complex(first.real, second.imag)
        return _DimensionLine(start, second, start, -outward)
    if measure.direction == "axial" and measure.is_signed:  # a height starts on its reference surface
        end = complex(first.real, second.imag)
        return _DimensionLine(first, end, complex(first.real, min(first.imag, end.imag)), UP)
    if measure.direction == "axial" and abs(first.real - second.real) > 1e-6:
        outermost = max(view.outward * first.real, view.outward * second.real)
        x = view.outward * (outermost + LEG_CLEARANCE * view.radius_mm * view.pixels_per_mm)
        midpoint = complex(x, (first.imag + second.imag) / 2)
        return _DimensionLine(complex(x, first.imag), complex(x, second.imag), midpoint, outward)
    vector = second - first
    return _DimensionLine(first, second, second, vector / abs(vector) if vector else DOWN)
