"""The steps from a DXF file to one outline in its own plane."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from ezdxf.document import Drawing
from ezdxf.lldxf.const import DXFError

from spr_runtime.array_types import Floats
from spr_runtime.errors import InputError
from spr_runtime.recipe.drawing import JOIN_TOLERANCE_MM, AnnotatedOutline
from spr_runtime.recipe.dxf.entities import list_instances, select_outline_curves
from spr_runtime.recipe.dxf.flattening import flatten_curves
from spr_runtime.recipe.dxf.joining import Polyline, compute_extent, join_polylines
from spr_runtime.recipe.dxf.loading import load_document
from spr_runtime.recipe.dxf.scale import check_scale, check_units
from spr_runtime.recipe.polyline import Line

FLATNESS_TOLERANCE = 1e-3  # as a fraction of the extent


def read_outline(path: Path) -> AnnotatedOutline:
    document = load_document(path)
    try:
        polylines, centre_lines, has_scale = _extract_polylines(document)
    except InputError:
        raise
    except (DXFError, ArithmeticError, ValueError, TypeError, IndexError) as error:
        raise InputError(f"the drawing is damaged ({error})", "dxf_corrupt", detail=str(error)) from error
    outline = join_polylines(polylines)
    axis_x = _find_axis(outline.points, [*centre_lines, *outline.centre_lines])
    points = AnnotatedOutline((point.real - (axis_x or 0.0), point.imag) for point in outline.points)
    points.has_scale = has_scale
    points.has_centre_line = axis_x is not None
    return points


def _extract_polylines(document: Drawing) -> tuple[list[Polyline], list[Polyline], bool]:
    """Return the outline's curves and the dashed centre lines in the outline's plane, and whether it has a scale."""
    instances = list_instances(document)
    curves = flatten_curves(select_outline_curves(instances))
    if not curves:
        raise InputError("the model space has no solid lines, arcs, polylines or splines", "dxf_no_curves")
    basis = _find_plane_basis(curves)
    polylines = [(points @ basis).tolist() for points in curves]
    check_units(document, compute_extent(polylines))
    has_scale = check_scale(document, instances, np.concatenate(curves))
    centre_lines = flatten_curves(instance for instance in instances if instance.is_centre_line)
    return polylines, [(points @ basis).tolist() for points in centre_lines], has_scale


def _find_plane_basis(curves: Sequence[Floats]) -> Line:
    """Return the plane's unit vectors as horizontal + 1j * vertical, shape (3,). The vertical is Z, or else Y."""
    points = np.concatenate(curves)
    tolerance = FLATNESS_TOLERANCE * np.ptp(points, axis=0).max()
    x_axis, y_axis, z_axis = np.eye(3)
    if np.ptp(points @ z_axis) <= tolerance or all(np.ptp(curve @ z_axis) <= tolerance for curve in curves):
        return np.asarray(x_axis + 1j * y_axis)  # the curves' elevations may differ
    normal = np.linalg.eigh(np.cov(points.T)).eigenvectors[:, 0]
    for vertical in (z_axis, y_axis):
        if abs(normal @ vertical) <= FLATNESS_TOLERANCE and np.ptp(points @ normal) <= tolerance:
            horizontal = np.cross(vertical, normal).round(12)
            return np.asarray(horizontal * np.sign(max(horizontal, key=abs)) + 1j * vertical)
    raise InputError("the outline does not lie in the XY, XZ or YZ plane", "dxf_not_planar")


def _find_axis(outline: Polyline, centre_lines: Sequence[Polyline]) -> float | None:
    """Return x of the vertical centre line at one side of a half section, if exactly one side has one."""
    xs, ys = np.real(outline), np.imag(outline)
    sides = {
        float(side)
        for side in (xs.min(), xs.max())
        for line in map(np.array, centre_lines)
        if np.abs(line.real - side).max() <= JOIN_TOLERANCE_MM
        and line.imag.min() <= ys.max()
        and line.imag.max() >= ys.min()
    }
    return sides.pop() if len(sides) == 1 else None
