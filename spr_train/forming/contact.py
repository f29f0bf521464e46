"""Node-to-segment penalty contact with Coulomb friction, between each boundary node and each other body.

Remeshing shifts boundaries slightly, and can move a node into another body. This initial penetration is stored as a gap
offset and removed gradually, because the full penalty force would eject the node.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from spr_runtime.array_types import Float32s, Floats
from spr_train.forming.elements import Vectors, f32
from spr_train.forming.mesh import FIRST_DEFORMABLE, MAX_BODIES, NO_INDEX, Records
from spr_train.forming.surfaces import build_bounding_boxes, is_in_box, is_segment_start, list_segments
from spr_train.jit import inline_kernel, kernel
from spr_train.vectors import cross, dot, norm, project_onto_segment, scale_vector, squared_norm

Positions = NDArray[np.complex128]

SEARCH_RADIUS_MM = 0.08
TOOL_SEARCH_RADIUS_MM = 0.25  # a node that penetrated beyond the search radius would pass through the tool
GAP_OFFSET_DECAY_MM = 6e-4  # per contact update
STIFFNESS_PER_MASS = 0.3
NORMAL_DAMPING = 0.2
MIN_GAP_MM = -0.02  # the penalty force saturates at this gap
MAX_TRAVEL_FACTOR = 4  # between two contact updates, a gap can decrease by this multiple of `max_travel`
INACTIVE_GAP_MM = 1.0  # assigned to a pair that is ignored
PAIRS_PER_SEGMENT = 3
UNSET_GAP_OFFSET = -1.0  # marks a pair that has not been projected yet
EPSILON = 1e-9

PAIR = np.dtype(
    [
        ("node", "u4"),
        ("start", "u4"),  # of the segment
        ("end", "u4"),
        ("body", "u4"),  # of the segment
        ("normal", "c8"),  # outward from that body
        ("segment_fraction", "f4"),  # of the node's projection, 0 to 1
        ("gap", "f4"),  # includes gap_offset
        ("gap_offset", "f4"),
        ("stiffness", "f4"),
        ("friction_coefficient", "f4"),
        ("friction_force", "f4"),  # tangential
        ("clearance", "f4"),  # the approach that is possible before the pair needs an update
    ]
)


@inline_kernel
def _is_surface_node(nodes: Records, node: int) -> bool:
    return is_segment_start(nodes, node) or is_segment_start(nodes, nodes[node].previous_node)


@inline_kernel
def _initialize_pair(pair: Any, nodes: Records, node: int, segment: int, coefficients: Floats) -> None:
    body = nodes[segment].body
    pair.node = node
    pair.start = segment
    pair.end = nodes[segment].next_node
    pair.body = body
    pair.gap = -nodes[node].penetration[body]
    pair.gap_offset = UNSET_GAP_OFFSET
    pair.friction_coefficient = coefficients[nodes[node].body, body]
    pair.friction_force = nodes[node].friction_force[body]


@kernel
def find_contact_pairs(nodes: Records, coefficients: Floats) -> Records:
    """Pair each boundary node with the nearest segment of each other body within the search radius.

    `coefficients` are the friction coefficients, shape (MAX_BODIES, MAX_BODIES). Return PAIR records, shape (pairs,).
    """
    segments = list_segments(nodes)
    search_radii = np.full(MAX_BODIES, SEARCH_RADIUS_MM)
    search_radii[:FIRST_DEFORMABLE] = TOOL_SEARCH_RADIUS_MM
    starts, boxes = build_bounding_boxes(nodes, segments, search_radii)
    pairs: Records = np.zeros(PAIRS_PER_SEGMENT * len(segments), PAIR)
    nearest_segments = np.empty(MAX_BODIES, np.int64)
    min_squared_distances = np.empty(MAX_BODIES)
    count = 0
    for index in range(len(nodes)):
        node = nodes[index]
        if node.body < FIRST_DEFORMABLE or not _is_surface_node(nodes, index):
            continue
        for body in range(MAX_BODIES):
            min_squared_distances[body] = search_radii[body] ** 2
        for box in range(len(boxes)):
            if not is_in_box(boxes, box, node.position) or nodes[segments[starts[box]]].body == node.body:
                continue
            for segment_index in range(starts[box], starts[box + 1]):
                start = nodes[segments[segment_index]]
                _, offset = project_onto_segment(node.position, start.position, nodes[start.next_node].position)
                if squared_norm(offset) < min_squared_distances[start.body]:
                    min_squared_distances[start.body] = squared_norm(offset)
                    nearest_segments[start.body] = segments[segment_index]
        for body in range(MAX_BODIES):
            if min_squared_distances[body] < search_radii[body] ** 2:
                if count == len(pairs):
                    raise OverflowError("there are more than PAIRS_PER_SEGMENT contact pairs for each segment")
                _initialize_pair(pairs[count], nodes, index, nearest_segments[body], coefficients)
                count += 1
    return pairs[:count]


@inline_kernel
def _compute_outward_normal(start: complex, end: complex) -> complex:
    segment = end - start
    return scale_vector(complex(segment.imag, -segment.real), 1 / norm(segment))


@inline_kernel
def _project_node(pair: Any, nodes: Records, position: Positions) -> None:
    """Search along the boundary for the nearest segment, and set the pair's segment, fraction, normal and gap."""
    point = position[pair.node]
    start = np.int64(pair.start)
    end = np.int64(pair.end)
    fraction, offset = project_onto_segment(point, position[start], position[end])
    adjacent_segment = np.int64(NO_INDEX)  # the other segment, if the nearest point is a vertex
    while fraction == 0 or fraction == 1:
        neighbour = np.int64(nodes[start].previous_node) if fraction == 0 else end
        if not is_segment_start(nodes, int(neighbour)):
            break
        neighbour_end = np.int64(nodes[neighbour].next_node)
        next_fraction, next_offset = project_onto_segment(point, position[neighbour], position[neighbour_end])
        if not squared_norm(next_offset) < squared_norm(offset) * (1 - EPSILON):
            adjacent_segment = neighbour
            break
        start = neighbour
        end = neighbour_end
        fraction = next_fraction
        offset = next_offset
    normal = _compute_outward_normal(position[start], position[end])
    if adjacent_segment != NO_INDEX and norm(offset) > EPSILON:  # the sign needs both segments' normals
        other_normal = _compute_outward_normal(position[adjacent_segment], position[nodes[adjacent_segment].next_node])
        is_outside = dot(offset, normal + other_normal) > 0
        normal = scale_vector(offset, (1 if is_outside else -1) / norm(offset))
    pair.start = start
    pair.end = end
    pair.segment_fraction = fraction
    pair.normal = normal
    pair.gap = dot(offset, normal)


@inline_kernel
def _update_gap(pair: Any, nodes: Records, position: Positions, max_travel: float) -> None:
    is_new = pair.gap_offset == UNSET_GAP_OFFSET
    expected_gap = min(pair.gap, 0)
    min_plausible_gap = (MIN_GAP_MM if is_new else expected_gap - pair.gap_offset) - MAX_TRAVEL_FACTOR * max_travel
    _project_node(pair, nodes, position)
    # No node moves this fast: the search ended on the far side of a hook or a sliver. Tools have neither.
    if pair.gap < min_plausible_gap and pair.body >= FIRST_DEFORMABLE:
        pair.gap = INACTIVE_GAP_MM
    excess_penetration = expected_gap - pair.gap
    pair.gap_offset = max(0, excess_penetration if is_new else min(pair.gap_offset - GAP_OFFSET_DECAY_MM, -pair.gap))
    pair.gap += pair.gap_offset


@inline_kernel
def update_contact_pairs(
    pairs: Records,
    nodes: Records,
    position: Positions,
    inverse_mass: Float32s,
    max_travel: float,
    active_pairs: NDArray[np.uint32],
) -> int:
    """Update each pair that can close within `max_travel` mm, list those in `active_pairs`, and return their count."""
    count = 0
    for index in range(len(pairs)):
        pair = pairs[index]
        pair.clearance -= max_travel
        if pair.clearance > 0:
            continue
        _update_gap(pair, nodes, position, max_travel)
        pair.clearance = pair.gap
        if pair.clearance > max_travel:
            pair.friction_force = 0
            continue
        max_inverse_mass = max(inverse_mass[pair.start], inverse_mass[pair.end])
        pair.stiffness = f32(STIFFNESS_PER_MASS) / (inverse_mass[pair.node] + max_inverse_mass)
        active_pairs[count] = index
        count += 1
    return count


@inline_kernel
def _clamp_min(value: Any, bound: Any) -> Any:
    """Return max(value, bound). Unlike `max`, this compiles to one instruction."""
    return value if value > bound else bound


@inline_kernel
def _clamp_max(value: Any, bound: Any) -> Any:
    return value if value < bound else bound


@inline_kernel
def add_contact_forces(
    pairs: Records, active_pairs: NDArray[np.uint32], active_count: int, velocity: Vectors, force: Vectors
) -> None:
    """Advance the gap of each active pair by one step, and add its normal and friction forces to `force`.

    `velocity` (mm per step) and `force` (N per radian) have shape (nodes + 1,).
    """
    for index in range(active_count):
        pair = pairs[active_pairs[index]]
        start_velocity = velocity[pair.start]
        end_velocity = velocity[pair.end]
        relative_velocity = (
            velocity[pair.node] - start_velocity - scale_vector(end_velocity - start_velocity, pair.segment_fraction)
        )
        normal_velocity = dot(relative_velocity, pair.normal)
        sliding_velocity = cross(pair.normal, relative_velocity)
        pair.gap += normal_velocity

        penetration = -(_clamp_min(pair.gap, f32(MIN_GAP_MM)) + f32(NORMAL_DAMPING) * normal_velocity)
        normal_force = pair.stiffness * _clamp_min(penetration, f32(0)) * f32(pair.gap < f32(0))
        friction_limit = pair.friction_coefficient * normal_force
        trial_friction = pair.friction_force - pair.stiffness * sliding_velocity
        pair.friction_force = _clamp_max(_clamp_min(trial_friction, -friction_limit), friction_limit)

        contact_force = pair.normal * complex(normal_force, pair.friction_force)
        end_force = scale_vector(contact_force, pair.segment_fraction)
        force[pair.node] += contact_force
        force[pair.start] -= contact_force - end_force
        force[pair.end] -= end_force
