"""Section outlines as a corpus stores them: trimmed and delta-encoded."""

import numpy as np
import shapely

from spr_runtime.recipe.profiles import Points
from spr_runtime.section.outlines import CLASSES, Side

EncodedSide = dict[str, list[list[int]]]

UNIT_MM = 0.002
# At the reference shank.
TRIM_RADIUS_MM = 7.4
SIMPLIFICATION_TOLERANCE_MM = 0.004

CLIP_BOUND_MM = 100.0  # a clipping bound that no section reaches


def trim_side(side: Side, scale: float = 1.0) -> Side:
    """Return `side` clipped at TRIM_RADIUS_MM and simplified. `scale` is the rivet's."""

    def trim_ring(ring: Points) -> list[Points]:
        if not shapely.LinearRing(ring).is_ccw:
            return [hole[::-1] for hole in trim_ring(ring[::-1])]
        inside = shapely.clip_by_rect(
            shapely.Polygon(ring), -CLIP_BOUND_MM, -CLIP_BOUND_MM, scale * TRIM_RADIUS_MM, CLIP_BOUND_MM
        )
        simplified = shapely.simplify(inside, scale * SIMPLIFICATION_TOLERANCE_MM)
        pieces = shapely.get_parts(shapely.orient_polygons(simplified))
        return [np.round(shapely.get_coordinates(piece.exterior)[:-1] / UNIT_MM) * UNIT_MM for piece in pieces]

    return side.map_rings(trim_ring)


def encode_side(side: Side) -> EncodedSide:
    """Return the rings of each part as flat lists of (r, z) differences between successive points, in UNIT_MM."""

    def encode_ring(ring: Points) -> list[int]:
        return list(np.diff(np.round(ring / UNIT_MM).astype(int), axis=0, prepend=0).ravel().tolist())

    return {CLASSES[label]: list(map(encode_ring, rings)) for label, rings in side.get_parts().items()}


def decode_side(parts: EncodedSide, unit_mm: float) -> Side:
    def decode_ring(deltas: list[int]) -> Points:
        return np.asarray(np.array(deltas).reshape(-1, 2).cumsum(axis=0) * unit_mm)

    return Side.from_parts({CLASSES.index(name): tuple(map(decode_ring, rings)) for name, rings in parts.items()})
