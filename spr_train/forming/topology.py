"""An editable mesh: triangles can be added, removed and looked up by node."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spr_train.forming.mesh import FIRST_DEFORMABLE, MAX_BODIES, NO_INDEX, NODE, TRIANGLE, Mesh, Records
from spr_train.jit import inline_kernel, kernel

MAX_VALENCE = 32
NODES, TRIANGLES = range(2)


class MeshEditor(NamedTuple):
    nodes: Records
    triangles: Records  # a removed triangle has the body NO_INDEX
    incident_triangles: NDArray[np.int32]  # shape (nodes, MAX_VALENCE)
    valence: NDArray[np.int32]  # the number of incident triangles of each node
    counts: NDArray[np.int64]  # the array entries in use, indexed by NODES and TRIANGLES


@inline_kernel
def _attach_triangle(editor: MeshEditor, triangle: int) -> None:
    for corner in range(3):
        node = editor.triangles[triangle].nodes[corner]
        if editor.valence[node] == MAX_VALENCE:
            raise OverflowError("a node has more than MAX_VALENCE incident triangles")
        editor.incident_triangles[node, editor.valence[node]] = triangle
        editor.valence[node] += 1


@inline_kernel
def _detach_triangle(editor: MeshEditor, triangle: int) -> None:
    for corner in range(3):
        node = editor.triangles[triangle].nodes[corner]
        editor.valence[node] -= 1
        last = editor.valence[node]
        for slot in range(last):
            if editor.incident_triangles[node, slot] == triangle:
                editor.incident_triangles[node, slot] = editor.incident_triangles[node, last]


@inline_kernel
def remove_triangle(editor: MeshEditor, triangle: int) -> None:
    _detach_triangle(editor, triangle)
    editor.triangles[triangle].body = NO_INDEX


@inline_kernel
def _set_corners(triangle: Any, a: int, b: int, c: int) -> None:
    triangle.nodes[0] = a
    triangle.nodes[1] = b
    triangle.nodes[2] = c


@inline_kernel
def reconnect_triangle(editor: MeshEditor, triangle: int, a: int, b: int, c: int) -> None:
    """Replace the corner nodes of `triangle`, and keep its state."""
    _detach_triangle(editor, triangle)
    _set_corners(editor.triangles[triangle], a, b, c)
    _attach_triangle(editor, triangle)


@inline_kernel
def add_triangle(editor: MeshEditor, parent: int, a: int, b: int, c: int) -> None:
    """Add a triangle with the state of `parent`."""
    triangle = editor.counts[TRIANGLES]
    editor.counts[TRIANGLES] += 1
    editor.triangles[triangle] = editor.triangles[parent]
    _set_corners(editor.triangles[triangle], a, b, c)
    _attach_triangle(editor, triangle)


@inline_kernel
def has_capacity(editor: MeshEditor) -> bool:
    """Return whether one more node and two more triangles fit in the arrays."""
    return bool(editor.counts[NODES] < len(editor.nodes) and editor.counts[TRIANGLES] + 2 <= len(editor.triangles))


@inline_kernel
def get_other_corners(editor: MeshEditor, triangle: int, node: int) -> tuple[int, int]:
    """Return the other two corners of `triangle`, anticlockwise from `node`."""
    corners = editor.triangles[triangle].nodes
    if corners[0] == node:
        return corners[1], corners[2]
    if corners[1] == node:
        return corners[2], corners[0]
    return corners[0], corners[1]


@inline_kernel
def find_left_triangle(editor: MeshEditor, a: int, b: int) -> tuple[int, int]:
    """Return the triangle left of the edge from `a` to `b` and its third corner, or NO_INDEX for both."""
    for slot in range(editor.valence[a]):
        second, third = get_other_corners(editor, editor.incident_triangles[a, slot], a)
        if second == b:
            return int(editor.incident_triangles[a, slot]), int(third)
    return NO_INDEX, NO_INDEX


@inline_kernel
def has_edge(editor: MeshEditor, a: int, b: int) -> bool:
    """Return whether a triangle has the directed edge from `a` to `b`."""
    triangle, _ = find_left_triangle(editor, a, b)
    return triangle != NO_INDEX


@inline_kernel
def is_adjacent(editor: MeshEditor, a: int, b: int) -> bool:
    return has_edge(editor, a, b) or has_edge(editor, b, a)


@inline_kernel
def link_nodes(editor: MeshEditor, a: int, b: int) -> None:
    editor.nodes[a].next_node = b
    editor.nodes[b].previous_node = a


@inline_kernel
def unlink_node(editor: MeshEditor, node: int) -> None:
    editor.nodes[node].next_node = NO_INDEX
    editor.nodes[node].previous_node = NO_INDEX


@inline_kernel
def link_boundary(editor: MeshEditor, body: int) -> int:
    """Link the edges of `body` that have only one triangle. Return a node where two boundaries touch, or NO_INDEX."""
    non_manifold_node = NO_INDEX
    for node in range(editor.counts[NODES]):
        if editor.nodes[node].body == body:
            unlink_node(editor, node)
    for node in range(editor.counts[NODES]):
        if editor.nodes[node].body != body:
            continue
        for slot in range(editor.valence[node]):
            second, _ = get_other_corners(editor, editor.incident_triangles[node, slot], node)
            if not has_edge(editor, second, node):
                if editor.nodes[node].next_node != NO_INDEX:
                    non_manifold_node = node
                link_nodes(editor, node, second)
    return non_manifold_node


@kernel
def create_editor(mesh: Mesh, spare_nodes: int) -> MeshEditor:
    """Return an editable copy of `mesh`, with capacity for `spare_nodes` more nodes and twice as many triangles."""
    node_count = len(mesh.nodes)
    triangle_count = len(mesh.triangles)
    editor = MeshEditor(
        nodes=np.empty(node_count + spare_nodes, NODE),
        triangles=np.empty(triangle_count + 2 * spare_nodes, TRIANGLE),
        incident_triangles=np.empty((node_count + spare_nodes, MAX_VALENCE), np.int32),
        valence=np.zeros(node_count + spare_nodes, np.int32),
        counts=np.array([node_count, triangle_count]),
    )
    for node in range(node_count):
        editor.nodes[node] = mesh.nodes[node]
    for triangle in range(triangle_count):
        editor.triangles[triangle] = mesh.triangles[triangle]
        _attach_triangle(editor, triangle)
    return editor


@kernel
def compact_mesh(editor: MeshEditor) -> Mesh:
    """Return the mesh without removed nodes and triangles. This reuses the arrays of `editor`, and invalidates it."""
    nodes = editor.nodes
    new_indices = np.full(editor.counts[NODES] + 1, NO_INDEX)  # the last entry maps NO_INDEX to itself
    node_count = 0
    for node in range(editor.counts[NODES]):
        if editor.valence[node] or nodes[node].body < FIRST_DEFORMABLE:
            new_indices[node] = node_count
            nodes[node_count] = nodes[node]
            node_count += 1
    for record in nodes[:node_count]:
        record.next_node = new_indices[record.next_node]
        record.previous_node = new_indices[record.previous_node]

    triangles = editor.triangles
    triangle_count = 0
    for triangle in triangles[: editor.counts[TRIANGLES]]:
        if triangle.body != NO_INDEX:
            for corner in range(3):
                triangle.nodes[corner] = new_indices[triangle.nodes[corner]]
            triangles[triangle_count] = triangle
            triangle_count += 1
    return Mesh(nodes[:node_count], triangles[:triangle_count])


@kernel
def link_all_boundaries(mesh: Mesh) -> Mesh:
    """Return a copy of `mesh` in which the boundary nodes of each deformable body are linked."""
    editor = create_editor(mesh, 0)
    for body in range(FIRST_DEFORMABLE, MAX_BODIES):
        link_boundary(editor, body)
    return compact_mesh(editor)
