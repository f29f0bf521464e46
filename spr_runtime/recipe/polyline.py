"""Geometry of polylines. A `Line` is an array of complex points r + iz of shape (n,), in mm."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from spr_runtime.array_types import Floats

Line = NDArray[np.complex128]

CONTACT_TOLERANCE_MM = 1e-6


def as_line(points: ArrayLike) -> Line:
    """Convert (r, z) pairs of shape (n, 2) to a `Line`."""
    return np.array(points, dtype=np.float64, order="C").view(np.complex128).ravel()


def mirror_line(line: Line, axis: float = 0.0) -> Line:
    """Return `line` reflected about r = `axis`."""
    return 2 * axis - line.conj()


def compute_edge_offsets(points: Line, line: Line) -> Line:
    """Return the vector to each point from its nearest point on each edge of `line`, shape (points, edges)."""
    return _compute_segment_offsets(points[:, None], line[:-1], line[1:])


def _compute_segment_offsets(points: Line, starts: Line, ends: Line) -> Line:
    """Return the vector to each point from the nearest point of its segment. The arguments broadcast."""
    edges = ends - starts
    offsets = points - starts
    inverse = edges.conj() / np.maximum(np.abs(edges) ** 2, 1e-30)
    fractions = np.minimum(np.maximum((offsets * inverse).real, 0), 1)
    return np.asarray(offsets - fractions * edges)


def compute_signed_distances(points: Line, line: Line) -> Floats:
    """Return the distance in mm from `line` to each point, shape (points,). It is positive left of `line`."""
    offsets = compute_edge_offsets(points, line)
    nearest = np.argmin(offsets.real**2 + offsets.imag**2, axis=1)
    offset = offsets[np.arange(len(points)), nearest]
    edge = line[nearest + 1] - line[nearest]
    return np.asarray(np.copysign(np.abs(offset), (offset * edge.conj()).imag))


def subdivide_line(line: Line, max_edge_mm: float) -> Line:
    """Return `line` with points inserted so that no edge is longer than `max_edge_mm`."""
    segment_counts = np.maximum(np.ceil(np.abs(np.diff(line)) / max_edge_mm), 1)
    vertex_indices = np.concatenate([[0], np.cumsum(segment_counts)])
    return np.asarray(np.interp(np.arange(vertex_indices[-1] + 1), vertex_indices, line))


def simplify_line(line: Line, tolerance_mm: float, max_points: int) -> Line | None:
    """Return the Douglas-Peucker simplification of `line`, or None if it needs more than `max_points` points."""
    is_kept = np.zeros(len(line), np.bool_)
    is_kept[0] = is_kept[-1] = True
    negated_indices = -1j * np.arange(len(line) - 1)
    while len(kept_indices := is_kept.nonzero()[0]) <= max_points:  # each iteration splits all spans
        corners = line[kept_indices]
        if len(corners) == len(line):
            return corners
        span_ends = is_kept[:-1].cumsum()
        distances_mm = np.abs(_compute_segment_offsets(line[:-1], corners[span_ends - 1], corners[span_ends]))
        # Complex numbers are ordered by their real part first, so this is the first argmax of each span.
        farthest = np.maximum.reduceat(distances_mm + negated_indices, kept_indices[:-1])
        split_indices = -farthest.imag[farthest.real > tolerance_mm].astype(np.intp)
        if not len(split_indices):
            return corners
        is_kept[split_indices] = True
    return None


def remove_short_edges(line: Line, min_edge_mm: float) -> Line:
    """Return `line` without the inner points that form an edge shorter than `min_edge_mm`."""
    first, *inner, last = line.tolist()
    kept = [first]
    for point in inner:
        if abs(point - kept[-1]) >= min_edge_mm:
            kept.append(point)
    while len(kept) > 1 and abs(last - kept[-1]) < min_edge_mm:
        kept.pop()
    return np.array([*kept, last])


def find_self_intersection(line: Line) -> complex | None:
    """Return a point where `line` crosses or touches itself, or None. A closed ring may end on its first point."""
    starts = line[:-1]
    edges = np.diff(line)
    left_mm = ((line[:, None] - starts) * (edges / np.abs(edges)).conj()).imag  # shape (points, edges)
    side = np.sign(left_mm) * (np.abs(left_mm) > CONTACT_TOLERANCE_MM)
    straddles = side[:-1] * side[1:] < 0
    for edge, other in np.argwhere(straddles & straddles.T):
        fraction = left_mm[edge, other] / (left_mm[edge, other] - left_mm[edge + 1, other])
        return complex(starts[edge] + fraction * edges[edge])
    touches = np.abs(compute_edge_offsets(line, line)) < CONTACT_TOLERANCE_MM
    edge_indices = np.arange(len(edges))
    touches[edge_indices, edge_indices] = False
    touches[edge_indices + 1, edge_indices] = False
    if line[0] == line[-1]:
        touches[0, -1] = False
        touches[-1, 0] = False
    for point, _ in np.argwhere(touches):
        return complex(line[point])
    return None


def clip_right_of(line: Line, axis: float) -> list[Line]:
    """Clip an open `line` at r = `axis`, and return the pieces to the right of it."""
    is_right = line.real > axis
    pieces = []
    for indices in np.split(np.arange(len(line)), np.flatnonzero(np.diff(is_right)) + 1):
        first = indices[0]
        last = indices[-1]
        if is_right[first]:
            before = [_intersect_axis(line[first - 1], line[first], axis)] if first > 0 else []
            after = [_intersect_axis(line[last + 1], line[last], axis)] if last + 1 < len(line) else []
            pieces.append(np.array([*before, *line[indices], *after]))
    return pieces


def _intersect_axis(left: complex, right: complex, axis: float) -> complex:
    fraction = (axis - left.real) / (right.real - left.real)
    return complex(axis, left.imag + fraction * (right.imag - left.imag))
