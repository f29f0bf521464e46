"""Local remeshing: edge splits, collapses and flips, Laplacian smoothing, and the closing of folds.

A triangle that no operation modifies keeps its exact state, which limits numerical diffusion of stress and strain.
"""

import math
from typing import Any

from spr_train.forming.mesh import (
    FIRST_DEFORMABLE,
    MAX_BODIES,
    NO_INDEX,
    STATE_SIZE,
    compute_quality,
    compute_volume,
    get_vertices,
)
from spr_train.forming.topology import (
    NODES,
    TRIANGLES,
    MeshEditor,
    add_triangle,
    find_left_triangle,
    get_other_corners,
    has_capacity,
    has_edge,
    is_adjacent,
    link_nodes,
    reconnect_triangle,
    remove_triangle,
    unlink_node,
)
from spr_train.jit import inline_kernel, kernel
from spr_train.vectors import compute_segment_distance, cross, dot, norm, scale_vector, squared_norm

MAX_EDGE_RATIO = 1.45  # edge length over target size
MIN_EDGE_RATIO = 0.55
FLIP_THRESHOLD = 0.72  # triangle quality
SMOOTHING_THRESHOLD = 0.5
MIN_FLIP_GAIN = 1.08
MIN_COLLAPSE_QUALITY = 0.25
IMPROVEMENT_SWEEPS = 2
FOLD_COSINE = math.cos(math.radians(163))
MAX_BOUNDARY_SHIFT = 0.015  # caused by a collapse, relative to the target size
TINY_EDGE_RATIO = 0.2  # a boundary edge shorter than this, relative to the target size, may collapse across a corner
TINY_EDGE_MIN_SIZE_RATIO = 0.35  # the same, relative to the minimum size
MIN_BEND = 1e-4


@inline_kernel
def _interpolate_node(target: Any, a: Any, b: Any, fraction: float) -> None:
    """Set the fields of `target` by linear interpolation from `a` (`fraction` 0) to `b` (`fraction` 1)."""
    target.position = a.position + scale_vector(b.position - a.position, fraction)
    target.initial_position = a.initial_position + scale_vector(b.initial_position - a.initial_position, fraction)
    target.velocity = a.velocity + scale_vector(b.velocity - a.velocity, fraction)
    target.pressure = a.pressure + (b.pressure - a.pressure) * fraction
    target.size = a.size + (b.size - a.size) * fraction
    for body in range(MAX_BODIES):
        target.friction_force[body] = (
            a.friction_force[body] + (b.friction_force[body] - a.friction_force[body]) * fraction
        )
        target.penetration[body] = a.penetration[body] + (b.penetration[body] - a.penetration[body]) * fraction


@inline_kernel
def _split_edge(editor: MeshEditor, a: int, b: int) -> None:
    nodes = editor.nodes
    midpoint = editor.counts[NODES]
    editor.counts[NODES] += 1
    _interpolate_node(nodes[midpoint], nodes[a], nodes[b], 0.5)
    nodes[midpoint].body = nodes[a].body
    unlink_node(editor, midpoint)
    for start, end in ((a, b), (b, a)):
        triangle, apex = find_left_triangle(editor, start, end)
        if triangle == NO_INDEX:
            link_nodes(editor, end, midpoint)
            link_nodes(editor, midpoint, start)
        else:
            reconnect_triangle(editor, triangle, start, midpoint, apex)
            add_triangle(editor, triangle, midpoint, end, apex)


@inline_kernel
def _compute_min_quality(editor: MeshEditor, node: int, position: complex, excluded_node: int) -> float:
    """Return the minimum quality around `node` moved to `position`, ignoring triangles that have `excluded_node`."""
    min_quality = 1.0
    for slot in range(editor.valence[node]):
        b, c = get_other_corners(editor, editor.incident_triangles[node, slot], node)
        if b != excluded_node and c != excluded_node:
            quality = compute_quality(position, editor.nodes[b].position, editor.nodes[c].position)
            min_quality = min(min_quality, quality)
    return min_quality


@inline_kernel
def _count_shared_neighbours(editor: MeshEditor, a: int, b: int) -> int:
    count = 0
    for slot in range(editor.valence[a]):
        second, third = get_other_corners(editor, editor.incident_triangles[a, slot], a)
        count += is_adjacent(editor, b, second)
        if third == editor.nodes[a].previous_node:
            count += is_adjacent(editor, b, third)
    return count


@inline_kernel
def _compute_bend(before: complex, point: complex, after: complex) -> float:
    """Return 1 - cos(turning angle) at `point`: 0 on a straight boundary, 2 where it reverses."""
    return 1 - dot(point - before, after - point) / (norm(point - before) * norm(after - point))


@inline_kernel
def _find_boundary_collapse_point(editor: MeshEditor, first: int, second: int) -> tuple[float, complex, float]:
    """Find the point to which the boundary edge from `first` to `second` collapses.

    The point preserves corners, the axis and the area. Return its fraction along the edge, the point, and the
    boundary's shift in mm.
    """
    nodes = editor.nodes
    before = nodes[nodes[first].previous_node].position
    a = nodes[first].position
    b = nodes[second].position
    after = nodes[nodes[second].next_node].position
    if a.real == 0 or b.real == 0:
        keeps_a = a.real == 0 and (b.real != 0 or before.real != 0)
        fraction = 0.0 if keeps_a else 1.0
        point = a if keeps_a else b
    else:
        bend_at_a = _compute_bend(before, a, b) + MIN_BEND
        bend_at_b = _compute_bend(a, b, after) + MIN_BEND
        fraction = bend_at_b / (bend_at_a + bend_at_b)
        point = a + scale_vector(b - a, fraction)
        chord = after - before
        double_area_lost = cross(a - before, b - before) + cross(b - before, chord) - cross(point - before, chord)
        point += scale_vector(-1j * chord, double_area_lost / squared_norm(chord))
    shift = max(
        compute_segment_distance(a, before, point),
        compute_segment_distance(b, point, after),
        compute_segment_distance(point, a, b),
    )
    return fraction, point, shift


@inline_kernel
def _compute_max_shift(a: Any, b: Any, min_size: float) -> float:
    """Return the boundary shift in mm that is allowed when the boundary nodes `a` and `b` merge."""
    is_tiny_edge = norm(b.position - a.position) < max(TINY_EDGE_RATIO * a.size, TINY_EDGE_MIN_SIZE_RATIO * min_size)
    return float(MIN_EDGE_RATIO * min_size if is_tiny_edge else MAX_BOUNDARY_SHIFT * a.size)


@inline_kernel
def _is_collapse_quality_acceptable(editor: MeshEditor, a: int, b: int, point: complex) -> bool:
    old_quality_a = _compute_min_quality(editor, a, editor.nodes[a].position, NO_INDEX)
    old_quality_b = _compute_min_quality(editor, b, editor.nodes[b].position, NO_INDEX)
    new_quality = min(_compute_min_quality(editor, a, point, b), _compute_min_quality(editor, b, point, a))
    return new_quality > min(old_quality_a, old_quality_b, MIN_COLLAPSE_QUALITY)


@inline_kernel
def _transfer_triangles(editor: MeshEditor, a: int, b: int) -> None:
    """Reconnect the triangles of `b` to `a`, and remove those that have both nodes."""
    while editor.valence[b]:
        triangle = editor.incident_triangles[b, 0]
        second, third = get_other_corners(editor, triangle, b)
        if second == a or third == a:
            remove_triangle(editor, triangle)
        else:
            reconnect_triangle(editor, triangle, a, second, third)


@inline_kernel
def _collapse_edge(editor: MeshEditor, a: int, b: int, min_size: float) -> bool:
    """Merge `a` and `b`, unless that degrades the boundary or the adjacent triangles. Return whether they merged."""
    nodes = editor.nodes
    if nodes[b].next_node == a or (nodes[a].next_node == NO_INDEX and nodes[b].next_node != NO_INDEX):
        a, b = b, a
    is_boundary = nodes[a].next_node == b
    if is_boundary:
        if nodes[nodes[b].next_node].next_node == a:
            return False
        fraction, point, shift = _find_boundary_collapse_point(editor, a, b)
        if point.real < 0 or not shift < _compute_max_shift(nodes[a], nodes[b], min_size):
            return False
    elif nodes[b].next_node != NO_INDEX:
        return False  # the collapse would create a non-manifold node
    else:
        fraction = 0.5 if nodes[a].next_node == NO_INDEX else 0.0
        point = nodes[a].position + scale_vector(nodes[b].position - nodes[a].position, fraction)
    if not _is_collapse_quality_acceptable(editor, a, b, point):
        return False
    # The link condition: the only shared neighbours may be the apexes of the edge's triangles.
    if _count_shared_neighbours(editor, a, b) != (1 if is_boundary else 2):
        return False
    _interpolate_node(nodes[a], nodes[a], nodes[b], fraction)
    nodes[a].position = point
    _transfer_triangles(editor, a, b)
    if is_boundary:
        link_nodes(editor, a, nodes[b].next_node)
        unlink_node(editor, b)
    return True


@inline_kernel
def _flip_edge(editor: MeshEditor, a: int, b: int) -> bool:
    """Flip the edge from `a` to `b` if that improves its two triangles, and return whether it was flipped.

    Both new triangles get the volume-weighted mean state.
    """
    left, c = find_left_triangle(editor, a, b)
    right, d = find_left_triangle(editor, b, a)
    if right == NO_INDEX:
        return False
    point_a = editor.nodes[a].position
    point_b = editor.nodes[b].position
    point_c = editor.nodes[c].position
    point_d = editor.nodes[d].position
    old_quality = min(compute_quality(point_a, point_b, point_c), compute_quality(point_b, point_a, point_d))
    new_quality = min(compute_quality(point_a, point_d, point_c), compute_quality(point_b, point_c, point_d))
    if not new_quality > max(0.0, MIN_FLIP_GAIN * old_quality) or is_adjacent(editor, c, d):
        return False
    left_record = editor.triangles[left]
    right_record = editor.triangles[right]
    right_volume = compute_volume(point_b, point_a, point_d)
    fraction = right_volume / (compute_volume(point_a, point_b, point_c) + right_volume)
    for field in range(STATE_SIZE):
        left_record.state[field] += fraction * (right_record.state[field] - left_record.state[field])
        right_record.state[field] = left_record.state[field]
    reconnect_triangle(editor, left, a, d, c)
    reconnect_triangle(editor, right, b, c, d)
    return True


@inline_kernel
def _smooth_node(editor: MeshEditor, node: int) -> None:
    """Move an interior node halfway to the centroid of its neighbours, if that raises its minimum triangle quality."""
    if editor.nodes[node].next_node != NO_INDEX or editor.valence[node] == 0:
        return
    old_position = editor.nodes[node].position
    total = 0j
    for slot in range(editor.valence[node]):
        neighbour, _ = get_other_corners(editor, editor.incident_triangles[node, slot], node)
        total += editor.nodes[neighbour].position
    new_position = scale_vector(old_position + scale_vector(total, 1 / editor.valence[node]), 0.5)
    old_quality = _compute_min_quality(editor, node, old_position, NO_INDEX)
    if _compute_min_quality(editor, node, new_position, NO_INDEX) > old_quality:
        editor.nodes[node].position = new_position


@inline_kernel
def _close_fold(editor: MeshEditor, node: int) -> None:
    """Fill a fold of the boundary at `node` with a triangle, before its two faces intersect."""
    before = editor.nodes[node].previous_node
    after = editor.nodes[node].next_node
    a = editor.nodes[before].position
    b = editor.nodes[node].position
    c = editor.nodes[after].position
    is_fold = cross(b - a, c - b) < 0 and _compute_bend(a, b, c) > 1 - FOLD_COSINE
    if is_fold and not has_edge(editor, after, before):
        add_triangle(editor, editor.incident_triangles[node, 0], before, after, node)
        link_nodes(editor, before, after)
        unlink_node(editor, node)


@inline_kernel
def _get_edge(triangle: Any, corner: int) -> tuple[int, int]:
    return triangle.nodes[corner], triangle.nodes[(corner + 1) % 3]


@inline_kernel
def _adapt_triangle(editor: MeshEditor, triangle: int, min_size: float) -> None:
    """Collapse the triangle's shortest edge or split its longest. Lengths are relative to the local target size."""
    record = editor.triangles[triangle]
    longest = 0
    shortest = 0
    max_squared_ratio = 0.0
    min_squared_ratio = math.inf
    for corner in range(3):
        a, b = _get_edge(record, corner)
        size = (editor.nodes[a].size + editor.nodes[b].size) / 2
        squared_ratio = squared_norm(editor.nodes[b].position - editor.nodes[a].position) / size**2
        if squared_ratio > max_squared_ratio:
            max_squared_ratio = squared_ratio
            longest = corner
        if squared_ratio < min_squared_ratio:
            min_squared_ratio = squared_ratio
            shortest = corner
    if min_squared_ratio < MIN_EDGE_RATIO**2:
        a, b = _get_edge(record, shortest)
        if _collapse_edge(editor, int(a), int(b), min_size):
            return
    if max_squared_ratio > MAX_EDGE_RATIO**2 and has_capacity(editor):
        a, b = _get_edge(record, longest)
        _split_edge(editor, int(a), int(b))


@inline_kernel
def _improve_triangle(editor: MeshEditor, triangle: int, smoothing_threshold: float) -> None:
    record = editor.triangles[triangle]
    a, b, c = get_vertices(editor.nodes, record)
    shape_quality = compute_quality(a, b, c)
    if shape_quality < FLIP_THRESHOLD:
        for corner in range(3):
            start, end = _get_edge(record, corner)
            if _flip_edge(editor, start, end):
                return
    if shape_quality < smoothing_threshold:
        for corner in range(3):
            _smooth_node(editor, record.nodes[corner])


@kernel
def run_remeshing_sweep(editor: MeshEditor, min_size: float, smoothing_threshold: float) -> None:
    """Adapt the edges towards the nodes' target sizes in one sweep. `min_size` is the smallest target size in mm."""
    for node in range(editor.counts[NODES]):
        is_boundary = editor.nodes[node].body >= FIRST_DEFORMABLE and editor.nodes[node].next_node != NO_INDEX
        if is_boundary and editor.valence[node] and has_capacity(editor):
            _close_fold(editor, node)
    for triangle in range(editor.counts[TRIANGLES]):
        if editor.triangles[triangle].body != NO_INDEX:
            _adapt_triangle(editor, triangle, min_size)
    for _ in range(IMPROVEMENT_SWEEPS):
        for triangle in range(editor.counts[TRIANGLES]):
            if editor.triangles[triangle].body != NO_INDEX:
                _improve_triangle(editor, triangle, smoothing_threshold)
