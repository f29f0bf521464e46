"""The mesh size function of a joint. Lengths are in mm, at the reference shank diameter."""

import numpy as np

from spr_runtime.array_types import Bools
from spr_train.forming.accuracy import Accuracy
from spr_train.forming.damage import compute_damage_ratio
from spr_train.forming.layout import Layout
from spr_train.forming.mesh import NO_INDEX, RIVET, TOP_SHEET, Records
from spr_train.forming.solver import State
from spr_train.jit import inline_kernel, kernel
from spr_train.vectors import compute_segment_distance, norm, squared_norm

MAX_SIZE_MM = 1.2
HEAD_SIZE_GRADIENT = 0.25  # increase in the rivet's edge length per mm above the leg
MIN_REFINED_DAMAGE_RATIO = 0.5  # damage over damage limit
CRACK_SIZE_SLOPE_MM = 0.25  # increase in edge length per unit of damage ratio below 1

# A structured array, because numba unboxes it much faster than a named tuple.
SIZE_PARAMETERS = np.dtype(
    [(name, "c16") for name in ("inner_tip", "outer_tip", "rim", "pip", "die_edge")]
    + [(name, "f8") for name in ("leg_top_mm", "forming_radius_mm", "tip_zone_mm", "size_gradient")]
    + [(name, "f8") for name in ("sheet_mm", "leg_mm", "head_mm", "tip_mm", "rivet_tip_mm", "pip_mm", "crack_mm")]
    + [(name, "f8") for name in ("die_edge_mm", "outer_size_gradient")]
)


class SizeFunction:
    """Sets each node's target `size` by its distance from where sheets thin: the tip, the rim, the pip and cracks."""

    def __init__(self, layout: Layout, accuracy: Accuracy) -> None:
        self._piercing_parameters = _build_parameters(layout, accuracy, coarsening=1.0)
        self._pierced_parameters = _build_parameters(layout, accuracy, accuracy.pierced_size_factor)

    def __call__(self, state: State, metals: Records) -> float:
        """Set the sizes in place, and return the minimum size."""
        parameter_records = self._pierced_parameters if is_pierced(state) else self._piercing_parameters
        return _set_sizes(state.mesh.nodes, state.mesh.triangles, metals, state.is_separated, parameter_records)


def is_pierced(state: State) -> bool:
    return bool(state.is_separated[TOP_SHEET:-1].all())


def _build_parameters(layout: Layout, accuracy: Accuracy, coarsening: float) -> Records:
    parameter_records = np.zeros(1, SIZE_PARAMETERS)
    for name in SIZE_PARAMETERS.names or ():
        parameter_records[name] = getattr(layout.key_points if name in layout.key_points._fields else accuracy, name)
    parameter_records["tip_mm"] *= coarsening
    parameter_records["rivet_tip_mm"] = np.maximum(parameter_records["rivet_tip_mm"], parameter_records["tip_mm"])
    return parameter_records


@inline_kernel
def _track_material_point(nodes: Records, initial_position: complex) -> complex:
    """Return the current position of the point on the rivet's boundary that started at `initial_position`."""
    position = initial_position
    min_squared_distance = np.inf
    for index in range(len(nodes)):
        node = nodes[index]
        if (
            node.body == RIVET
            and node.next_node != NO_INDEX
            and squared_norm(node.initial_position - initial_position) < min_squared_distance
        ):
            min_squared_distance = squared_norm(node.initial_position - initial_position)
            position = node.position + initial_position - node.initial_position
    return position


@inline_kernel
def _compute_rivet_size(node: Records, parameters: Records, beyond_tip_mm: float) -> float:
    tip_size = parameters.rivet_tip_mm + parameters.size_gradient * beyond_tip_mm
    height_size = parameters.leg_mm + HEAD_SIZE_GRADIENT * max(0.0, node.initial_position.imag - parameters.leg_top_mm)
    return float(min(tip_size, height_size, parameters.head_mm))


@inline_kernel
def _compute_sheet_size(node: Records, parameters: Records, beyond_tip_mm: float, rim: complex) -> float:
    tip_size = parameters.tip_mm + parameters.size_gradient * beyond_tip_mm
    pip_size = parameters.pip_mm + parameters.size_gradient * norm(node.position - parameters.pip)
    rim_size = parameters.pip_mm + parameters.outer_size_gradient * norm(node.position - rim)
    die_edge_size = parameters.die_edge_mm + parameters.outer_size_gradient * norm(node.position - parameters.die_edge)
    outside_mm = max(0.0, node.position.real - parameters.forming_radius_mm)
    forming_zone_size = min(tip_size, pip_size, parameters.sheet_mm)
    return float(
        min(forming_zone_size + parameters.outer_size_gradient * outside_mm, rim_size, die_edge_size, MAX_SIZE_MM)
    )


@inline_kernel
def _refine_cracks(nodes: Records, triangles: Records, metals: Records, is_separated: Bools, crack_mm: float) -> None:
    for index in range(len(triangles)):
        triangle = triangles[index]
        damage_ratio = compute_damage_ratio(triangle, metals[triangle.body])
        if damage_ratio > MIN_REFINED_DAMAGE_RATIO and not is_separated[triangle.body]:
            size = crack_mm + CRACK_SIZE_SLOPE_MM * max(0.0, 1 - damage_ratio)
            for corner in range(3):
                node = nodes[triangle.nodes[corner]]
                node.size = min(node.size, size)


@kernel
def _set_sizes(
    nodes: Records, triangles: Records, metals: Records, is_separated: Bools, parameter_records: Records
) -> float:
    parameters = parameter_records[0]
    inner_tip = _track_material_point(nodes, parameters.inner_tip)
    outer_tip = _track_material_point(nodes, parameters.outer_tip)
    rim = _track_material_point(nodes, parameters.rim)
    for node in nodes:
        beyond_tip_mm = max(0.0, compute_segment_distance(node.position, inner_tip, outer_tip) - parameters.tip_zone_mm)
        if node.body == RIVET:
            node.size = _compute_rivet_size(node, parameters, beyond_tip_mm)
        else:
            node.size = _compute_sheet_size(node, parameters, beyond_tip_mm, rim)
    _refine_cracks(nodes, triangles, metals, is_separated, parameters.crack_mm)
    return float(min(parameters.tip_mm, parameters.crack_mm))
