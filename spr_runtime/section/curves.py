"""Plane geometry on curves: arrays of shape (n,) whose points are the complex numbers r + iz, in mm.

One complex array in place of two real ones halves the number of numpy calls, which is most of what measuring costs.
"""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from spr_runtime.array_types import Floats
from spr_runtime.recipe.profiles import Points

Curve = NDArray[np.complex128]

MAX_EDGE_MM = 0.1
SUBDIVIDED_EDGE_MM = 0.025


def as_curve(points: Points) -> Curve:
    """Return points of shape (n, 2) as a curve, without a copy where that is possible."""
    return np.ascontiguousarray(points, np.float64).view(np.complex128)[:, 0]


def as_points(curve: Curve) -> Points:
    """Return a curve as points of shape (n, 2)."""
    return np.ascontiguousarray(curve).view(np.float64).reshape(-1, 2)


def compute_signed_area(ring: Curve) -> float:
    """Return the area inside a ring: positive if it runs anticlockwise."""
    closing: complex = ring.item(-1).conjugate() * ring.item(0)
    return 0.5 * (complex(np.vdot(ring[:-1], ring[1:])) + closing).imag


def close_ring_at(ring: Curve, start: int | np.intp) -> Curve:
    """Return `ring` as a closed curve from the index `start`. If an edge exceeds MAX_EDGE_MM, all are subdivided."""
    loop = np.concatenate((ring[start:], ring[: start + 1]))
    lengths = np.abs(loop[1:] - loop[:-1])
    if lengths[lengths.argmax()] <= MAX_EDGE_MM:
        return loop
    vertex_indices = np.concatenate(([0], (lengths // SUBDIVIDED_EDGE_MM + 1).cumsum()))
    return np.interp(np.arange(vertex_indices[-1] + 1), vertex_indices, loop)


def find_crossings(curve: Curve, radius: float) -> list[float]:
    """Return each z at which `curve` crosses r = `radius`."""
    is_beyond = curve.real > radius
    heights = []
    for index in (is_beyond[1:] != is_beyond[:-1]).nonzero()[0].tolist():
        start = curve.item(index)
        edge_vector = curve.item(index + 1) - start
        heights.append(start.imag + edge_vector.imag * (radius - start.real) / edge_vector.real)
    return heights


def find_ring_crossings(ring: Curve, radius: float) -> list[float]:
    """As `find_crossings`, with the edge that closes the ring."""
    return find_crossings(np.append(ring, ring[0]), radius)


def find_sorted_crossings(rings: Iterable[Points], radius: float) -> list[float]:
    """Return each z at which the closed `rings` cross r = `radius`, in ascending order."""
    return sorted(z for ring in map(as_curve, rings) for z in find_ring_crossings(ring, radius))


def find_extreme_crossings(ring: Curve, radii: Floats) -> tuple[Floats, Floats]:
    """Return the lowest and the highest z at which `ring` crosses each of `radii`, shape (n,), or NaN."""
    order = np.argsort(radii)
    next_points = np.roll(ring, -1)
    indices = np.searchsorted(radii[order], ring.real)
    next_indices = np.roll(indices, -1)
    # One entry for each time that an edge crosses a radius.
    edge = np.repeat(np.arange(len(ring)), np.abs(next_indices - indices))
    count_along_edge = np.arange(len(edge)) - np.searchsorted(edge, edge)
    crossed = order[np.minimum(indices, next_indices)[edge] + count_along_edge]
    start = ring[edge]
    edge_vector = next_points[edge] - start
    heights = start.imag + edge_vector.imag * (radii[crossed] - start.real) / edge_vector.real
    lowest = np.full(len(radii), np.nan)
    highest = lowest.copy()
    np.fmin.at(lowest, crossed, heights)
    np.fmax.at(highest, crossed, heights)
    return lowest, highest


def clip_ring(ring: Curve, depth: Floats) -> Curve:
    """Return the part of a ring in a half plane. `depth`, shape (n,), is each point's signed distance into it."""
    inside = depth >= 0
    before = np.nonzero(inside != np.roll(inside, -1))[0]
    after = (before + 1) % len(ring)
    crossings = ring[before] + (ring[after] - ring[before]) * depth[before] / (depth[before] - depth[after])
    return np.insert(ring, before + 1, crossings)[np.insert(inside, before + 1, True)]


def find_closest_points(first: Curve, second: Curve) -> tuple[complex, complex]:
    """Return the closest point on each of two curves, found among the vertices and refined along the edges."""
    i, j = _find_closest_vertices(first, second)
    a = first.item(i)
    b = second.item(j)
    pairs = [(a, b)]
    pairs += [(a, _project_onto_edge(a, b, end)) for end in second[max(j - 1, 0) : j + 2].tolist()]
    pairs += [(_project_onto_edge(b, a, end), b) for end in first[max(i - 1, 0) : i + 2].tolist()]
    return min(pairs, key=lambda pair: abs(pair[0] - pair[1]))


def _find_closest_vertices(first: Curve, second: Curve) -> tuple[int, int]:
    """Return the indices of the closest two vertices.

    For all pairs, |a - b|^2 = -2 a.b + |b|^2 + |a|^2 is one product of matrices, whose rows are (a.r, a.z, 1, |a|^2)
    and (-2 b.r, -2 b.z, |b|^2, 1). Centring the points keeps float32 exact enough.
    """
    centre = first[len(first) // 2]
    left_factor = np.ones((len(first), 2), np.complex64)
    left_factor[:, 0] = first - centre
    left_factor.imag[:, 1] = np.abs(left_factor[:, 0]) ** 2
    right_factor = np.full((len(second), 2), 1j, np.complex64)
    right_factor[:, 0] = 2 * (centre - second)
    right_factor.real[:, 1] = np.abs(right_factor[:, 0]) ** 2 / 4
    squared_distances = left_factor.view(np.float32) @ right_factor.view(np.float32).T
    return divmod(int(squared_distances.argmin()), len(second))


def measure_curve_distance(first: Curve, second: Curve) -> float:
    """Return the smallest distance between two curves."""
    a, b = find_closest_points(first, second)
    return abs(a - b)


def _project_onto_edge(point: complex, start: complex, end: complex) -> complex:
    """Return the point of an edge that is closest to `point`."""
    if start == end:
        return start
    fraction = ((point - start) / (end - start)).real
    return start + (end - start) * min(max(fraction, 0.0), 1.0)
