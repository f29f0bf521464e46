"""Approximation of DXF curves by polylines."""

from collections.abc import Iterable, Iterator
from itertools import accumulate, chain, pairwise

import numpy as np
from ezdxf.entities.line import Line
from ezdxf.entities.polyline import Polyline
from ezdxf.entities.spline import Spline
from ezdxf.lldxf.const import VTX_SPLINE_FRAME_CONTROL_POINT
from ezdxf.math import BSpline, Vec3
from ezdxf.path import make_path

from spr_runtime.array_types import Floats
from spr_runtime.errors import InputError
from spr_runtime.recipe.drawing import MAX_POINTS
from spr_runtime.recipe.dxf.entities import Instance

CHORD_TOLERANCE_MM = 0.0005  # maximum distance between a curve and its chords
RELATIVE_CHORD_TOLERANCE = 1e-5  # of a curve's extent: it bounds the point count of a drawing in micrometres
MAX_COORDINATE = 1e9
BEZIERS_PER_ARC = 4  # one cubic Bezier curve deviates from a quarter circle by 0.03% of the radius
CHORD_TEST_FRACTIONS = (0.25, 0.5, 0.75)  # the midpoint alone would miss an inflection
MAX_BISECTIONS = 16


def flatten_curves(curves: Iterable[Instance]) -> list[Floats]:
    """Return the points of each curve that has a length, shape (points, 3), in the model space."""
    polylines: list[list[Vec3]] = []
    point_count = 0
    for curve in curves:
        points: list[Vec3] = []
        for point in _iterate_points(curve):
            point_count += bool(points)
            points.append(point)
            if point_count >= MAX_POINTS:
                text = f"the outline has too many points; the limit is {MAX_POINTS:,}"
                raise InputError(text, "dxf_too_many_points", max_points=MAX_POINTS)
        transformed = list(curve.matrix.transform_vertices(points))
        if any(point != transformed[0] for point in transformed):
            polylines.append(transformed)
    coordinates = _validate_coordinates(chain.from_iterable(polylines))
    return [coordinates[start:end] for start, end in pairwise(accumulate(map(len, polylines), initial=0))]


def _validate_coordinates(points: Iterable[Vec3]) -> Floats:
    coordinates = np.array([Vec3(point).xyz for point in points])
    if not (np.abs(coordinates) < MAX_COORDINATE).all():
        text = "the drawing has a coordinate that is not finite, or whose magnitude is 1e9 or more"
        raise InputError(text, "dxf_invalid_coordinate")
    return coordinates


def _scale_tolerance(tolerance: float, control_points: Iterable[Vec3]) -> float:
    extent = float(np.ptp(_validate_coordinates(control_points), axis=0).max())
    return max(tolerance, RELATIVE_CHORD_TOLERANCE * extent)


def _iterate_points(curve: Instance) -> Iterable[Vec3]:
    """Return the points of `curve` in the coordinates of its block."""
    entity = curve.entity
    if isinstance(entity, Line):
        return entity.dxf.start, entity.dxf.end
    tolerance = CHORD_TOLERANCE_MM / curve.scale
    if isinstance(entity, Spline):
        if entity.dxf.degree == 1 and not entity.control_point_count():
            return map(Vec3, entity.fit_points)
        return _iterate_spline_points(entity.construction_tool(), tolerance)
    if isinstance(entity, Polyline):  # a spline-fit polyline also stores its control points as vertices
        entity.vertices[:] = [item for item in entity.vertices if not item.dxf.flags & VTX_SPLINE_FRAME_CONTROL_POINT]
    path = make_path(entity, segments=BEZIERS_PER_ARC)
    return path.flattening(_scale_tolerance(tolerance, path.control_vertices()), segments=1) if len(path) else ()


def _iterate_spline_points(spline: BSpline, tolerance: float) -> Iterator[Vec3]:
    """Yield points that include each knot, where a spline can have a corner.

    `BSpline.flattening` evaluates an unclamped spline outside its domain, and `make_path` only approximates a spline.
    """
    tolerance = _scale_tolerance(tolerance, spline.control_points)

    def bisect_span(start: float, end: float, depth: int) -> Iterator[Vec3]:
        parameters = [start + fraction * (end - start) for fraction in CHORD_TEST_FRACTIONS]
        first, *inner, last = spline.points([start, *parameters, end])
        chord = last - first
        offsets = [point - first for point in inner]
        deviation = max((offset if chord.is_null else offset - chord.project(offset)).magnitude for offset in offsets)
        if deviation > tolerance and depth < MAX_BISECTIONS:
            yield from bisect_span(start, (start + end) / 2, depth + 1)
            yield from bisect_span((start + end) / 2, end, depth + 1)
        else:
            yield last

    knots = sorted(set(spline.knots()[spline.degree : spline.count + 1]))
    yield spline.point(knots[0])
    for start, end in pairwise(knots):
        yield from bisect_span(start, end, 0)
