"""Joining a drawing's polylines end to end, without its duplicate lines, centre lines and far edges."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from spr_runtime.errors import InputError
from spr_runtime.recipe.drawing import JOIN_TOLERANCE_MM, MAX_POINTS, format_point
from spr_runtime.recipe.polyline import Line, compute_edge_offsets

Polyline = list[complex]
"""Points x + iy along a line or a curve."""

# Caps the gap tolerance at a fraction of the drawing's extent, so that a drawing that is too small to be in mm is
# still joined, and is then rejected for its units.
MAX_GAP_FRACTION = 0.004
OVERLAP_FRACTION = 0.2  # of the gap tolerance: a vertex this near a curve lies on it
MAX_DISTANCE_COUNT = 1_000_000  # in one array


class JoinedOutline(NamedTuple):
    points: Polyline
    """A closed outline ends on its first point."""
    centre_lines: list[Polyline]
    """The solid centre lines that were removed."""


def compute_extent(polylines: Sequence[Polyline]) -> float:
    """Return the longer side of the bounding box."""
    xs = [point.real for points in polylines for point in points]
    ys = [point.imag for points in polylines for point in points]
    return max(max(xs) - min(xs), max(ys) - min(ys))


def join_polylines(polylines: Sequence[Polyline]) -> JoinedOutline:
    """Join `polylines`, given in any order and direction, into one.

    `ezdxf.edgeminer` does not merge vertices, so it takes edges shorter than the gap tolerance for branches.
    """
    tolerance = min(JOIN_TOLERANCE_MM, MAX_GAP_FRACTION * compute_extent(polylines))
    edges = _build_edges(polylines, tolerance)
    centre_lines = _find_centre_lines(edges)
    centre_ends = {edge.start for edge in centre_lines}
    edges = [edge for edge in edges if edge.start not in centre_ends]
    edges = _build_edges(list(_split_at_vertices(edges, OVERLAP_FRACTION * tolerance)), tolerance)
    chain = _select_only_chain(_find_chains(_remove_far_edges(edges, tolerance)))
    return JoinedOutline(chain, [edge.points for edge in centre_lines])


def _select_only_chain(chains: list[Polyline]) -> Polyline:
    if all(len(chain) <= 2 for chain in chains):
        raise InputError("the drawing has no outline, only single lines", "dxf_no_outline")
    if len(chains) == 1:
        return chains[0]
    largest = max(chains, key=lambda chain: compute_extent([chain]))
    open_chains = [chain for chain in chains if chain is not largest and chain[0] != chain[-1]]
    if open_chains and largest[0] != largest[-1]:
        open_ends = [end for chain in open_chains for end in (chain[0], chain[-1])]
        start, end = min(product((largest[0], largest[-1]), open_ends), key=lambda ends: abs(ends[0] - ends[1]))
        gap_mm = abs(start - end)
        text = f"the outline is open: it has a gap of {gap_mm:.3g} mm at {format_point(start)}"
        raise InputError(text, "dxf_outline_gap", gap_mm=gap_mm, point=[start.real, start.imag])
    text = f"the drawing has {len(chains)} separate shapes; put only the tool's outline on a layer named OUTLINE"
    raise InputError(text, "dxf_multiple_shapes", shape_count=len(chains))


class _Edge(NamedTuple):
    start: complex
    end: complex
    inner_points: Polyline

    @property
    def points(self) -> Polyline:
        return [self.start, *self.inner_points, self.end]


class _VertexGrid:
    """A spatial hash that merges end points within `tolerance` of each other into one vertex."""

    def __init__(self, tolerance: float) -> None:
        self.tolerance = tolerance
        self.cells: dict[tuple[int, int], list[complex]] = defaultdict(list)

    def snap_point(self, point: complex) -> complex:
        """Return the nearest vertex within `tolerance`. If there is none, add `point` as a vertex."""
        column = round(point.real / self.tolerance)
        row = round(point.imag / self.tolerance)
        cells = product(range(column - 1, column + 2), range(row - 1, row + 2))
        near = [
            vertex for cell in cells for vertex in self.cells.get(cell, ()) if abs(vertex - point) <= self.tolerance
        ]
        if near:
            return min(near, key=lambda vertex: abs(vertex - point))
        self.cells[column, row].append(point)
        return point


def _build_edges(polylines: Sequence[Polyline], tolerance: float) -> list[_Edge]:
    """Return the polylines as edges between merged vertices, without degenerate or duplicate edges."""
    grid = _VertexGrid(tolerance)
    midpoints = _VertexGrid(tolerance)
    vertices: dict[complex, complex] = {}
    edges: dict[tuple[frozenset[complex], complex], _Edge] = {}
    for points in polylines:
        for point in (points[0], points[-1]):
            if point not in vertices:
                vertices[point] = grid.snap_point(point)
        edge = _Edge(vertices[points[0]], vertices[points[-1]], points[1:-1])
        if edge.start != edge.end or compute_extent([points]) > 2 * tolerance:
            edges.setdefault((frozenset((edge.start, edge.end)), midpoints.snap_point(_find_midpoint(edge))), edge)
    return list(edges.values())


def _find_midpoint(edge: _Edge) -> complex:
    """Return the point at half the edge's length, which does not depend on how a curve was flattened."""
    if not edge.inner_points:
        return (edge.start + edge.end) / 2
    lengths = np.concatenate([[0], np.abs(np.diff(edge.points)).cumsum()])
    return complex(np.interp(lengths[-1] / 2, lengths, edge.points))


def _count_degrees(edges: Sequence[_Edge]) -> Counter[complex]:
    return Counter(vertex for edge in edges for vertex in (edge.start, edge.end))


def _find_centre_lines(edges: Sequence[_Edge]) -> list[_Edge]:
    """Return the solid centre lines: isolated segments that extend past the outline's bounding box at both ends."""
    degrees = _count_degrees(edges)
    is_isolated = [not edge.inner_points and degrees[edge.start] == degrees[edge.end] == 1 for edge in edges]
    points = [point for edge, isolated in zip(edges, is_isolated, strict=True) if not isolated for point in edge.points]
    if not points:
        return []
    xs, ys = np.real(points), np.imag(points)
    corners = [complex(x, y) for x in (xs.min(), xs.max()) for y in (ys.min(), ys.max())]
    return [
        edge
        for edge, isolated in zip(edges, is_isolated, strict=True)
        if isolated and all(0 < ((corner - edge.start) / (edge.end - edge.start)).real < 1 for corner in corners)
    ]


def _split_at_vertices(edges: Sequence[_Edge], tolerance: float) -> Iterator[Polyline]:
    """Split each edge where another one ends on it, so that the parts in which two edges overlap become duplicates."""
    vertices: Line = np.array(list(_count_degrees(edges)))
    cut_count = 0
    for edge in edges:
        line = np.array(edge.points)
        cuts = [
            (index, abs(vertex - line[index]), vertex)
            for index, vertex in _find_points_on_line(vertices, line, tolerance)
            if vertex not in (edge.start, edge.end)
        ]
        cut_count += len(cuts)
        if cut_count > MAX_POINTS:
            text = f"lines end on other lines more than {MAX_POINTS:,} times; keep only the outline of the section"
            raise InputError(text, "dxf_too_many_overlaps", max_overlaps=MAX_POINTS)
        cuts = [(0, 0.0, edge.start), *sorted(cuts, key=lambda cut: cut[:2]), (len(line) - 2, 0.0, edge.end)]
        for (first, _, start), (last, _, end) in pairwise(cuts):
            yield [start, *(point for point in edge.inner_points[first:last] if point not in (start, end)), end]


def _find_points_on_line(points: Line, line: Line, tolerance: float) -> Iterator[tuple[int, complex]]:
    """Yield the index of the nearest segment of `line` and the point, for each of `points` within `tolerance`."""
    candidates = points[np.abs(points - line[0]) <= np.abs(line - line[0]).max() + tolerance]
    chunk_size = MAX_DISTANCE_COUNT // len(line)
    for start in range(0, len(candidates), chunk_size):
        chunk = candidates[start : start + chunk_size]
        distances = np.abs(compute_edge_offsets(chunk, line))
        is_on_line = distances.min(axis=1) <= tolerance
        yield from zip(distances[is_on_line].argmin(axis=1).tolist(), chunk[is_on_line].tolist(), strict=True)


def _remove_far_edges(edges: Sequence[_Edge], tolerance: float) -> list[_Edge]:
    """Remove the circular edges behind a full section's plane, which show as lines across its bore or cavity.

    Such a line connects two branch points that are mirror images about the axis.
    """
    if not edges:
        return []
    degrees = _count_degrees(edges)
    points = np.concatenate([edge.points for edge in edges])
    centre = complex(points.real.min() + points.real.max(), points.imag.min() + points.imag.max()) / 2

    def is_far_edge(edge: _Edge) -> bool:
        is_symmetric = abs(abs(edge.start - centre) - abs(edge.end - centre)) <= tolerance
        return not edge.inner_points and min(degrees[edge.start], degrees[edge.end]) > 2 and is_symmetric

    return [edge for edge in edges if not is_far_edge(edge)]


def _find_chains(edges: list[_Edge]) -> list[Polyline]:
    adjacency: dict[complex, list[_Edge]] = defaultdict(list)
    for edge in edges:
        adjacency[edge.start].append(edge)
        adjacency[edge.end].append(edge)
    for vertex, incident in adjacency.items():
        if len(incident) > 2:
            text = f"{len(incident)} lines meet at {format_point(vertex)}; keep only the outline of the section"
            raise InputError(text, "dxf_outline_branches", line_count=len(incident), point=[vertex.real, vertex.imag])
    chains = []
    # Vertices of degree 1 come first, so that an open chain is traversed from one of its ends.
    for vertex in sorted(adjacency, key=lambda vertex: len(adjacency[vertex])):
        if adjacency[vertex]:
            chains.append(_pop_chain(adjacency, vertex))
    return chains


def _pop_chain(adjacency: dict[complex, list[_Edge]], start: complex) -> Polyline:
    """Return the chain that begins at `start`, and remove its edges from `adjacency`."""
    chain = [start]
    while adjacency[chain[-1]]:
        edge = adjacency[chain[-1]][0]
        adjacency[edge.start].remove(edge)
        adjacency[edge.end].remove(edge)
        is_forward = edge.start == chain[-1]
        chain += [*edge.inner_points, edge.end] if is_forward else [*reversed(edge.inner_points), edge.start]
    return chain
