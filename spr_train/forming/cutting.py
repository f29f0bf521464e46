"""Geometric separation: triangles are deleted where a sheet has thinned to a threshold.

A neck is a thin section between two parts of a sheet. A tail is a thin section with a free end. Lengths are in mm, at
the reference shank diameter.
"""

import numpy as np
from numpy.typing import NDArray

from spr_runtime.array_types import Bools, Floats
from spr_train.forming.mesh import FIRST_DEFORMABLE, MAX_BODIES, NO_INDEX, Records, compute_volume, get_vertices
from spr_train.forming.surfaces import build_bounding_boxes, is_in_box, list_segments
from spr_train.forming.topology import NODES, TRIANGLES, MeshEditor, link_boundary, remove_triangle
from spr_train.jit import inline_kernel, kernel
from spr_train.vectors import cross, norm, project_onto_segment, squared_norm

NECK_THICKNESS_MM = 0.05
TAIL_THICKNESS_MM = 0.04
MIN_TAIL_ASPECT_RATIO = 4.5  # boundary path length over thickness; below this, the feature is a corner
MIN_NECK_PATH_MM = 1.5  # a thin section whose boundary path is at least this long is a neck
MIN_FRAGMENT_AREA_MM2 = 0.02  # smaller fragments are deleted
MAX_CUTS = 8
# In units of the thickness. The cut line passes beside the node, so it crosses only one strip of triangles.
CUT_LINE_OFFSET = 1e-4
CUT_LINE_EXTENSION = 0.05


@inline_kernel
def _measure_boundary_path(nodes: Records, a: int, b: int) -> float:
    """Return the shorter boundary path's length between two nodes, or MIN_NECK_PATH_MM if the search exceeds it."""
    forward_mm = 0.0
    backward_mm = 0.0
    forward_node = a
    backward_node = a
    while min(forward_mm, backward_mm) < MIN_NECK_PATH_MM:
        if forward_mm <= backward_mm:
            if forward_node == b:
                return forward_mm
            forward_mm += norm(nodes[nodes[forward_node].next_node].position - nodes[forward_node].position)
            forward_node = nodes[forward_node].next_node
        else:
            if backward_node == b:
                return backward_mm
            backward_mm += norm(nodes[nodes[backward_node].previous_node].position - nodes[backward_node].position)
            backward_node = nodes[backward_node].previous_node
    return MIN_NECK_PATH_MM


@inline_kernel
def _is_neck_or_tail(nodes: Records, node: int, segment: int, thickness: float) -> bool:
    path_mm = min(
        _measure_boundary_path(nodes, node, segment), _measure_boundary_path(nodes, node, nodes[segment].next_node)
    )
    return path_mm >= MIN_NECK_PATH_MM or thickness < min(TAIL_THICKNESS_MM, path_mm / MIN_TAIL_ASPECT_RATIO)


@kernel
def _find_thinnest_section(nodes: Records, first_sheet: int) -> tuple[int, complex]:
    """Return the node at which a sheet is thinnest, and the vector from it to the opposite face.

    The node is NO_INDEX if no section is thin enough to cut.
    """
    segments = list_segments(nodes)
    starts, boxes = build_bounding_boxes(nodes, segments, np.full(MAX_BODIES, NECK_THICKNESS_MM))
    thinnest_node = NO_INDEX
    thickness_vector = complex(NECK_THICKNESS_MM)
    for index in segments:
        node = nodes[index]
        if node.body < first_sheet:
            continue
        tangent = nodes[node.next_node].position - nodes[node.previous_node].position
        for box in range(len(boxes)):
            if not is_in_box(boxes, box, node.position) or nodes[segments[starts[box]]].body != node.body:
                continue
            for segment_index in range(starts[box], starts[box + 1]):
                segment = segments[segment_index]
                start = nodes[segment].position
                end = nodes[nodes[segment].next_node].position
                _, offset = project_onto_segment(node.position, start, end)
                is_opposite_face = cross(end - start, offset) > 0 and cross(tangent, offset) < 0
                is_thinner = 0 < squared_norm(offset) < squared_norm(thickness_vector)
                if is_opposite_face and is_thinner and _is_neck_or_tail(nodes, index, segment, norm(offset)):
                    thinnest_node = index
                    thickness_vector = -offset
    return thinnest_node, thickness_vector


@inline_kernel
def _delete_triangle(editor: MeshEditor, triangle: int, metals: Records, removed_volumes: Floats) -> None:
    """Remove `triangle`, and add its unstressed volume to `removed_volumes`."""
    record = editor.triangles[triangle]
    a, b, c = get_vertices(editor.nodes, record)
    for corner in range(3):
        compression = editor.nodes[record.nodes[corner]].pressure / metals[record.body].bulk_modulus
        removed_volumes[record.body] += compute_volume(a, b, c) / 3 * (1 + compression)
    remove_triangle(editor, triangle)


@inline_kernel
def _is_right_of_line(a: complex, b: complex, start: complex, end: complex) -> bool:
    """Return whether the segment from `start` to `end` lies entirely to the right of the line from `a` to `b`."""
    return cross(b - a, start - a) < 0 and cross(b - a, end - a) < 0


@inline_kernel
def _is_intersecting(a: complex, b: complex, c: complex, start: complex, end: complex) -> bool:
    """Return whether the segment intersects the triangle, by the separating axis test."""
    if (
        _is_right_of_line(a, b, start, end)
        or _is_right_of_line(b, c, start, end)
        or _is_right_of_line(c, a, start, end)
    ):
        return False
    direction = end - start
    sides = (cross(direction, a - start), cross(direction, b - start), cross(direction, c - start))
    return min(sides) <= 0 <= max(sides)


@inline_kernel
def _cut_section(
    editor: MeshEditor, node: int, thickness_vector: complex, metals: Records, removed_volumes: Floats
) -> None:
    """Delete the triangles that the cut line crosses, and then those at non-manifold nodes."""
    body = editor.nodes[node].body
    start = editor.nodes[node].position + complex(-CUT_LINE_EXTENSION, CUT_LINE_OFFSET) * thickness_vector
    end = start + (1 + 2 * CUT_LINE_EXTENSION) * thickness_vector
    for triangle in range(editor.counts[TRIANGLES]):
        if editor.triangles[triangle].body == body:
            a, b, c = get_vertices(editor.nodes, editor.triangles[triangle])
            if _is_intersecting(a, b, c, start, end):
                _delete_triangle(editor, triangle, metals, removed_volumes)
    while True:
        non_manifold_node = link_boundary(editor, body)
        if non_manifold_node == NO_INDEX:
            return
        while editor.valence[non_manifold_node]:
            _delete_triangle(editor, editor.incident_triangles[non_manifold_node, 0], metals, removed_volumes)


@inline_kernel
def _collect_component(editor: MeshEditor, seed: int, visited: Bools, members: NDArray[np.int64]) -> tuple[int, float]:
    """List the triangles connected to `seed` in `members`, breadth first. Return their count and area in mm2."""
    members[0] = seed
    visited[seed] = True
    count = 1
    head = 0
    area = 0.0
    while head < count:
        triangle = editor.triangles[members[head]]
        head += 1
        a, b, c = get_vertices(editor.nodes, triangle)
        area += cross(b - a, c - a) / 2
        for corner in range(3):
            node = triangle.nodes[corner]
            for slot in range(editor.valence[node]):
                neighbour = editor.incident_triangles[node, slot]
                if not visited[neighbour]:
                    visited[neighbour] = True
                    members[count] = neighbour
                    count += 1
    return count, area


@kernel
def _delete_fragments(editor: MeshEditor, body: int, metals: Records, removed_volumes: Floats) -> None:
    visited = np.zeros(editor.counts[TRIANGLES], np.bool_)
    members = np.empty(editor.counts[TRIANGLES], np.int64)
    for seed in range(editor.counts[TRIANGLES]):
        if editor.triangles[seed].body == body and not visited[seed]:
            count, area = _collect_component(editor, seed, visited, members)
            if area < MIN_FRAGMENT_AREA_MM2:
                for triangle in members[:count]:
                    _delete_triangle(editor, triangle, metals, removed_volumes)
                link_boundary(editor, body)


@kernel
def cut_thin_sections(editor: MeshEditor, first_sheet: int, metals: Records) -> Floats:
    """Cut the necks and trim the tails of the bodies from index `first_sheet` on.

    Return the volume removed from each body in mm3 per radian, shape (bodies,).
    """
    removed_volumes = np.zeros(len(metals))
    for _ in range(MAX_CUTS):
        node, thickness_vector = _find_thinnest_section(editor.nodes[: editor.counts[NODES]], first_sheet)
        if node == NO_INDEX:
            break
        _cut_section(editor, node, thickness_vector, metals, removed_volumes)
        _delete_fragments(editor, editor.nodes[node].body, metals, removed_volumes)
    return removed_volumes


@inline_kernel
def _is_connected_to_axis(nodes: Records, node: int) -> bool:
    for _ in range(len(nodes)):
        if node == NO_INDEX:
            break
        if nodes[node].position.real == 0:
            return True
        node = nodes[node].next_node
    return False


@kernel
def find_separated_bodies(nodes: Records, body_count: int) -> Bools:
    """Return, for each body, whether no boundary connects its outer edge to the axis. Shape (bodies,)."""
    outermost = np.full(body_count, NO_INDEX)
    for index, node in enumerate(nodes):
        candidate = outermost[node.body]
        if node.next_node != NO_INDEX and (
            candidate == NO_INDEX or node.position.real > nodes[candidate].position.real
        ):
            outermost[node.body] = index
    is_separated = np.zeros(body_count, np.bool_)
    for body in range(FIRST_DEFORMABLE, body_count):
        is_separated[body] = not _is_connected_to_axis(nodes, outermost[body])
    return is_separated
