"""Bounding-box search over boundary segments. A segment is identified by the index of its start node."""

import numpy as np
from numpy.typing import NDArray

from spr_runtime.array_types import Floats
from spr_train.forming.mesh import NO_INDEX, Records
from spr_train.jit import inline_kernel, kernel

SEGMENTS_PER_BOX = 12
MIN_R, MAX_R, MIN_Z, MAX_Z = range(4)


@inline_kernel
def is_segment_start(nodes: Records, node: int) -> bool:
    """Return whether a boundary segment starts at `node`. Segments on the axis are excluded."""
    if node == NO_INDEX or nodes[node].next_node == NO_INDEX:
        return False
    return bool(nodes[node].position.real != 0 or nodes[nodes[node].next_node].position.real != 0)


@kernel
def list_segments(nodes: Records) -> NDArray[np.int64]:
    """Return the segments in their order along each boundary, shape (segments,)."""
    order = np.empty(len(nodes), np.int64)
    visited = np.zeros(len(nodes), np.bool_)
    count = 0
    for first in range(len(nodes)):
        node = first
        while node != NO_INDEX and not visited[node]:
            visited[node] = True
            if is_segment_start(nodes, node):
                order[count] = node
                count += 1
            node = nodes[node].next_node
    return order[:count]


@inline_kernel
def _clear_box(boxes: Floats, box: int) -> None:
    boxes[box, MIN_R] = np.inf
    boxes[box, MAX_R] = -np.inf
    boxes[box, MIN_Z] = np.inf
    boxes[box, MAX_Z] = -np.inf


@inline_kernel
def _expand_box(boxes: Floats, box: int, point: complex, margin: float) -> None:
    boxes[box, MIN_R] = min(boxes[box, MIN_R], point.real - margin)
    boxes[box, MAX_R] = max(boxes[box, MAX_R], point.real + margin)
    boxes[box, MIN_Z] = min(boxes[box, MIN_Z], point.imag - margin)
    boxes[box, MAX_Z] = max(boxes[box, MAX_Z], point.imag + margin)


@kernel
def build_bounding_boxes(
    nodes: Records, segments: NDArray[np.int64], margin: Floats
) -> tuple[NDArray[np.int64], Floats]:
    """Group consecutive segments under bounding boxes.

    Return the index in `segments` at which each group starts, shape (boxes + 1,), and the boxes, shape (boxes, 4). Each
    box is enlarged by its body's `margin` in mm, shape (bodies,).
    """
    starts = np.empty(len(segments) + 1, np.int64)
    boxes = np.empty((len(segments), 4))
    count = 0
    for index, segment in enumerate(segments):
        if (
            count == 0
            or index - starts[count - 1] == SEGMENTS_PER_BOX
            or nodes[segments[index - 1]].next_node != segment
        ):
            starts[count] = index
            _clear_box(boxes, count)
            count += 1
        start = nodes[segment]
        _expand_box(boxes, count - 1, start.position, margin[start.body])
        _expand_box(boxes, count - 1, nodes[start.next_node].position, margin[start.body])
    starts[count] = len(segments)
    return starts[: count + 1], boxes[:count]


@inline_kernel
def is_in_box(boxes: Floats, box: int, point: complex) -> bool:
    inside_r = (boxes[box, MIN_R] < point.real) & (point.real < boxes[box, MAX_R])
    inside_z = (boxes[box, MIN_Z] < point.imag) & (point.imag < boxes[box, MAX_Z])
    return bool(inside_r & inside_z)
