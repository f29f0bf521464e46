"""The initial triangulation of the bodies' outlines, which remeshing then refines."""

from collections.abc import Sequence

import numpy as np
import shapely

from spr_runtime.array_types import Floats
from spr_train.forming.mesh import FIRST_DEFORMABLE, NO_INDEX, NODE, TRIANGLE, Mesh, Records
from spr_train.forming.topology import link_all_boundaries

MAX_EDGE_MM = 0.8


def build_coarse_mesh(tools: Sequence[Floats], outlines: Sequence[Floats]) -> Mesh:
    """Return a mesh with the tools as polylines, and each outline triangulated without interior nodes.

    All inputs have shape (n, 2) as (r, z) in mm.
    """
    nodes: list[Records] = []
    triangles: list[Records] = []
    for body, points in enumerate(tools):
        nodes.append(_build_polyline(points, body, first_index=sum(map(len, nodes))))
    for body, outline in enumerate(outlines, start=FIRST_DEFORMABLE):
        polygon = shapely.segmentize(shapely.Polygon(outline), MAX_EDGE_MM)
        points = shapely.get_coordinates(polygon)[:-1]
        triangles.append(_triangulate_outline(points, body, first_index=sum(map(len, nodes))))
        nodes.append(_build_nodes(points, body))
    return link_all_boundaries(Mesh(np.concatenate(nodes, dtype=NODE), np.concatenate(triangles, dtype=TRIANGLE)))


def _build_nodes(points: Floats, body: int) -> Records:
    nodes = np.zeros(len(points), NODE)
    nodes["position"] = points[:, 0] + 1j * points[:, 1]
    nodes["initial_position"] = nodes["position"]
    nodes["body"] = body
    nodes["next_node"] = NO_INDEX
    nodes["previous_node"] = NO_INDEX
    return nodes


def _build_polyline(points: Floats, body: int, first_index: int) -> Records:
    nodes = _build_nodes(points, body)
    indices = first_index + np.arange(len(points))
    nodes["next_node"][:-1] = indices[1:]
    nodes["previous_node"][1:] = indices[:-1]
    return nodes


def _triangulate_outline(points: Floats, body: int, first_index: int) -> Records:
    pieces = shapely.orient_polygons(shapely.constrained_delaunay_triangles(shapely.Polygon(points)))
    closed_rings = shapely.get_coordinates(pieces).reshape(-1, 4, 2)
    index_by_point = {(r, z): index for index, (r, z) in enumerate(points.tolist(), start=first_index)}
    triangles = np.zeros(len(closed_rings), TRIANGLE)
    triangles["nodes"] = [[index_by_point[r, z] for r, z in ring[:3]] for ring in closed_rings.tolist()]
    triangles["body"] = body
    return triangles
