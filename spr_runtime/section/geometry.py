"""Measurement of simulated, predicted and real sections. docs/measures.md defines the measures and defects."""

from collections.abc import Sequence

import numpy as np

from spr_runtime.errors import SectionError
from spr_runtime.quantities import BREAKTHROUGH, BUCKLED, DEFECTS, MEASURES, NO_INTERLOCK, NOT_PIERCED, Geometry
from spr_runtime.recipe.profiles import Points
from spr_runtime.recipe.rivet import Rivet
from spr_runtime.section.anatomy import Leg, Piece, find_islands, find_leg, find_pieces
from spr_runtime.section.button import measure_button
from spr_runtime.section.curves import (
    Curve,
    compute_signed_area,
    find_closest_points,
    find_crossings,
    find_extreme_crossings,
    measure_curve_distance,
)
from spr_runtime.section.measurement import EndPoints, Measurement, SideMeasurement
from spr_runtime.section.outlines import Side

Segment = tuple[complex, complex]

MIN_INTERLOCK_MM = 0.01
MIN_THICKNESS_MM = 0.01
# Head height is taken this far from the axis, but within these head radii, so that it scales with other rivets.
SHEET_SURFACE_RADIUS_MM = 6.0
SHEET_SURFACE_HEAD_RADII = (1.45, 1.6)
SLOPE_WINDOW_HEAD_RADII = 0.15
SLOPE_SAMPLE_COUNT = 30
LEVEL_RADIUS_FACTOR = 1.04
UNDER_RIM_FRACTION = 0.975  # of the head's radius: clear of the corner, which pixels round off
# Bodies that touch may overlap by this much, radially, on a sloping flank.
OVERLAP_MM = 0.05
# An upper sheet thinner than this is an artefact of tracing or meshing, and holds nothing.
HAIRLINE_MM = 0.025
MAX_WEDGE_MM = 0.2
# Tracing a ligament that is thinner than a pixel leaves a gap in it, or only beads along the leg.
FALSE_GAP_MM = 0.4
BEAD_MM = 0.1
# The sheet's own end is not one of its surfaces, and this far out (in head radii) the sheet is no longer formed.
SHEET_END_FRACTION = 0.95
FORMED_HEAD_RADII = 1.7
MAX_SHORTENING = 0.4  # of the rivet's length
FOOT_HEAD_RADII = 0.18  # a sound leg's foot and tip, which are round, lie within this height of its lowest point
MAX_BULGE_HEAD_RADII = 0.015


def measure_predicted_side(side: Side, rivet: Rivet) -> Measurement:
    """Measure a network's section. A crushed rivet's head may have any size there, so the recipe's radius is used."""
    head_radius_mm = None if rivet.outline else rivet.shape.head_diameter_mm / 2
    return measure_sides([side], rivet_length_mm=rivet.length_mm, head_radius_mm=head_radius_mm)


def measure_sides(
    sides: Sequence[Side],
    roughness_mm: float = 0.0,
    rivet_length_mm: float | None = None,
    head_radius_mm: float | None = None,
) -> Measurement:
    """Measure a joint from its left and right side, or from one side if it is axisymmetric.

    `roughness_mm` is the height of the steps that pixels left in the outlines. An interlock within it is no interlock.
    `rivet_length_mm` and `head_radius_mm` are the rivet's before it was set, where those are known.
    """
    if len(sides) not in (1, 2):
        raise SectionError(f"a section has one side or two, not {len(sides)}", "invalid_side_count", count=len(sides))
    measured = tuple([_measure_side(side, roughness_mm, rivet_length_mm, head_radius_mm) for side in sides])
    left = measured[0]
    right = measured[-1]
    values = {}
    for name, measure in MEASURES.items():
        left_value = getattr(left.geometry, name)
        right_value = getattr(right.geometry, name)
        if left_value is not None and right_value is not None:
            values[name] = measure.combine_sides(left_value, right_value)
    defects = {*left.defects, *right.defects}
    if NOT_PIERCED in defects:
        defects.discard(NO_INTERLOCK)
    return Measurement(Geometry(**values), tuple([defect for defect in DEFECTS if defect in defects]), measured)


def _measure_side(
    side: Side, roughness_mm: float, rivet_length_mm: float | None, head_radius_mm: float | None
) -> SideMeasurement:
    leg = find_leg(side.rivet)
    sheets = [find_pieces(rings, leg.head_radius) for rings in side.sheets]
    top = sheets[0]
    bottom = sheets[-1]
    _require_sheet_beside_head("top", top, leg)
    _require_sheet_beside_head("bottom", bottom, leg)
    present_uppers = [(pieces, rings) for pieces, rings in zip(sheets[:-1], side.sheets, strict=False) if pieces]
    uppers = [pieces for pieces, _ in present_uppers]

    pierced = not any(_is_unbroken(pieces, rings, leg, bottom) for pieces, rings in present_uppers)
    interlock = _find_interlock(leg, bottom[0], max(MIN_INTERLOCK_MM, roughness_mm)) if pierced else None
    thinnest = _find_min_thickness(leg, bottom[0])
    lengths = {
        "interlock_mm": interlock,
        "effective_length_mm": (_find_cut_edge(leg, uppers), leg.foot) if pierced else None,
        "bottom_thickness_mm": _find_bottom_thickness(leg, bottom[0]) if thinnest else None,
        "min_thickness_mm": thinnest,
        "head_height_mm": _find_head_height(leg, top[0], head_radius_mm or leg.head_radius),
        "head_gap_mm": _find_head_gap(leg, sheets),
    }
    has_defect = {
        NOT_PIERCED: not pierced,
        NO_INTERLOCK: pierced and not interlock,
        BREAKTHROUGH: not thinnest,
        BUCKLED: _is_buckled(leg, rivet_length_mm, roughness_mm),
    }
    values = {"cavity_mm2": _measure_cavity(leg, uppers, bottom), "interlock_mm": 0.0 if pierced else None}
    if thinnest:
        values |= measure_button(bottom[0], head_radius_mm or leg.head_radius)
    ends = EndPoints()
    for name, segment in lengths.items():
        if segment:
            first, second = segment
            values[name] = _measure_length(name, first, second)
            ends[name] = ((first.real, first.imag), (second.real, second.imag))
    return SideMeasurement(Geometry(**values), tuple([defect for defect in DEFECTS if has_defect[defect]]), ends)


def _require_sheet_beside_head(position: str, sheet: list[Piece], leg: Leg) -> None:
    if not sheet or sheet[0].outer_radius <= leg.head_radius:
        text = f"the section has no {position} sheet beside the rivet's head"
        raise SectionError(text, "sheet_missing", position=position)


def _measure_length(name: str, first: complex, second: complex) -> float:
    """Return a radial length as positive outwards, an axial one downwards, and a signed height upwards."""
    measure = MEASURES[name]
    vector = second - first
    if measure.direction == "direct":
        return abs(vector)
    if measure.direction == "radial":
        return vector.real
    return vector.imag if measure.is_signed else max(-vector.imag, 0.0)


def _is_unbroken(sheet: list[Piece], rings: Sequence[Points], leg: Leg, bottom: list[Piece]) -> bool:
    """Return whether an upper sheet continues under the leg, and separates the rivet from the bottom sheet."""
    if not len(sheet[0].upper) and not _is_near_slug(sheet, leg) and not _has_beads(sheet, rings, leg):
        return False
    rivet = np.concatenate((leg.bore, leg.shank))
    return all(measure_curve_distance(rivet, piece.loop) > HAIRLINE_MM for piece in bottom)


def _is_near_slug(sheet: list[Piece], leg: Leg) -> bool:
    """Return whether a sheet reaches the tip, and only a false gap separates it from its piece on the axis."""
    outer, *others = sheet
    low = outer.loop[outer.loop.imag < leg.tip.imag + FALSE_GAP_MM]
    if not len(low):
        return False
    return any(measure_curve_distance(low, piece.loop) < FALSE_GAP_MM for piece in others if len(piece.upper))


def _has_beads(sheet: list[Piece], rings: Sequence[Points], leg: Leg) -> bool:
    """Return whether a sheet continues below its end as small islands along the leg."""
    beads = find_islands(rings, below=_find_lowest_point(sheet[0].loop).imag) if len(rings) > len(sheet) else []
    if not beads:
        return False
    rivet = np.concatenate((leg.bore, leg.shank))
    return bool(np.abs(np.array(beads)[:, None] - rivet).min() < BEAD_MM)


def _find_interlock(leg: Leg, sheet: Piece, min_mm: float) -> Segment | None:
    """Return the sheet's lip and the rivet's tip, if the lip is nearer to the axis by more than `min_mm`."""
    above = sheet.loop[sheet.loop.imag > leg.tip.imag]
    outside = above[leg.measure_clearance(above) > -OVERLAP_MM]
    if not len(outside):
        return None
    lip = outside.item(outside.real.argmin())
    return (lip, leg.tip) if leg.tip.real - lip.real > min_mm else None


def _find_cut_edge(leg: Leg, uppers: list[list[Piece]]) -> complex:
    """Return the lowest point of the upper sheets outside the leg, ignoring a hairline along the shank."""
    edges = []
    for outer, *others in uppers:
        inwards = outer.loop[::-1]
        is_thin = leg.measure_clearance(inwards) < HAIRLINE_MM
        first_thin = is_thin.argmax()
        lowest = _find_lowest_point(inwards)
        lowest_solid = _find_lowest_point(inwards[: first_thin + 1]) if is_thin[first_thin] else lowest
        has_hairline = len(outer.upper) or lowest_solid.imag - lowest.imag > MAX_WEDGE_MM
        edges.append(lowest_solid if has_hairline else lowest)
        edges += [_find_lowest_point(piece.loop) for piece in others if _is_outside(piece, leg)]
    return min(edges, key=lambda point: point.imag)


def _find_lowest_point(curve: Curve) -> complex:
    point: complex = curve.item(curve.imag.argmin())
    return point


def _is_outside(piece: Piece, leg: Leg) -> bool:
    """Return whether a loose piece of sheet lies beside the shank, and not in the bore or under the foot."""
    if len(piece.upper) or _find_lowest_point(piece.loop).imag < leg.foot.imag:
        return False
    return bool(leg.measure_clearance(piece.loop).min() > -OVERLAP_MM)


def _find_min_thickness(leg: Leg, sheet: Piece) -> Segment | None:
    """Return the ends of the shortest segment through the bottom sheet, or None if the sheet is broken through."""
    if not len(sheet.upper):
        return None
    limit = min(SHEET_END_FRACTION * sheet.outer_radius, FORMED_HEAD_RADII * leg.head_radius)
    upper = sheet.upper[(sheet.upper.real <= limit).argmax() :]
    under = sheet.under[: (sheet.under.real > limit).argmax()]
    start, end = find_closest_points(upper, under)
    return (start, end) if abs(start - end) > MIN_THICKNESS_MM else None


def _find_bottom_thickness(leg: Leg, sheet: Piece) -> Segment | None:
    below = [z for z in find_crossings(sheet.under, leg.foot.real) if z < leg.foot.imag]
    return (leg.foot, complex(leg.foot.real, max(below))) if below else None


def _find_head_height(leg: Leg, sheet: Piece, head_radius_mm: float) -> Segment | None:
    """Return a point of the top sheet's surface and the top of the head, if the sheet is visible beside the head."""
    nearest, farthest = SHEET_SURFACE_HEAD_RADII
    reference_radius = min(max(SHEET_SURFACE_RADIUS_MM, nearest * head_radius_mm), farthest * head_radius_mm)
    radius = min(reference_radius, sheet.outer_radius - OVERLAP_MM)
    heights = find_crossings(sheet.loop, radius)
    if not heights or radius <= leg.head_radius:
        return None
    rise_mm = _estimate_remaining_rise(sheet, radius, reference_radius, leg.head_radius)
    return complex(radius, max(heights) + rise_mm), leg.head_top


def _estimate_remaining_rise(sheet: Piece, end_radius: float, reference_radius: float, head_radius: float) -> float:
    """Return how far in mm a top sheet that the rivet drew in would still rise from `end_radius` to `reference_radius`.

    Its slope is taken to fall linearly, and to reach 0 just beyond `reference_radius`, as in simulated sections.
    """
    start_radius = end_radius - SLOPE_WINDOW_HEAD_RADII * head_radius
    if end_radius >= reference_radius or start_radius <= head_radius + OVERLAP_MM:
        return 0.0
    radii = np.linspace(start_radius, end_radius, SLOPE_SAMPLE_COUNT)
    _, surface = find_extreme_crossings(sheet.loop, radii)
    if not np.isfinite(surface).all():
        return 0.0
    slope = max(float(np.polyfit(radii, surface, 1)[0]), 0.0)
    level_radius = LEVEL_RADIUS_FACTOR * reference_radius
    curvature = slope / (level_radius - float(radii.mean()))
    return curvature / 2 * ((level_radius - end_radius) ** 2 - (level_radius - reference_radius) ** 2)


def _find_head_gap(leg: Leg, sheets: list[list[Piece]]) -> Segment | None:
    """Return a point of the underside of the head's rim, and the highest sheet surface below it."""
    radius = UNDER_RIM_FRACTION * leg.head_radius
    head = sorted(find_crossings(leg.outside, radius))
    if len(head) < 2:
        return None
    underside, top = head[-2:]
    for pieces in sheets:
        # A sheet that has closed over a sunken head is not a surface under it.
        if pieces and (below := [z for z in find_crossings(pieces[0].loop, radius) if z < (underside + top) / 2]):
            return complex(radius, underside), complex(radius, min(max(below), underside))
    return None


def _measure_cavity(leg: Leg, uppers: list[list[Piece]], bottom: list[Piece]) -> float | None:
    """Return the bore's area above the foot and above the first sheet that runs under the leg, less the slugs in it."""
    slugs: list[Curve] = []
    floors = bottom
    for sheet in uppers:
        slugs += [piece.loop for piece in sheet[1:] if not _is_outside(piece, leg)]
        if len(sheet[0].upper):
            floors = sheet
            break
    floor = next((piece.upper for piece in floors if len(piece.upper)), None)
    if floor is None:
        return None
    # The bore, down to the foot and back along the floor, is a clockwise ring.
    bore = np.concatenate((leg.bore, floor[np.abs(floor - leg.foot).argmin() :]))
    void_area = 0.0
    for ring in (bore, *(slug.copy() for slug in slugs)):
        np.maximum(ring.imag, leg.foot.imag, out=ring.imag)
        void_area -= compute_signed_area(ring)
    return max(void_area, 0.0)


def _is_buckled(leg: Leg, rivet_length_mm: float | None, roughness_mm: float) -> bool:
    """Return whether the rivet is crushed, bulges or curls inward. Crushing is detected only with its length."""
    height_mm = leg.head_top.imag - leg.foot.imag
    if rivet_length_mm is not None and height_mm < (1 - MAX_SHORTENING) * rivet_length_mm:
        return True
    foot_top_z = leg.foot.imag + FOOT_HEAD_RADII * leg.head_radius
    if _measure_bulge(leg, foot_top_z) > MAX_BULGE_HEAD_RADII * leg.head_radius + roughness_mm:
        return True
    # A leg that curls inward has its foot inside the wall of the bore.
    return bool(leg.bore.real[leg.bore.imag > foot_top_z].max(initial=0) > leg.foot.real)


def _measure_bulge(leg: Leg, foot_top_z: float) -> float:
    """Return how far the flank above `foot_top_z` protrudes from both its lower and its upper part, in mm."""
    r = leg.shank.real[leg.shank.imag > foot_top_z]
    narrowest_below = np.minimum.accumulate(r)
    narrowest_above = np.minimum.accumulate(r[::-1])[::-1]
    return float((r - np.maximum(narrowest_below, narrowest_above)).max(initial=0))
