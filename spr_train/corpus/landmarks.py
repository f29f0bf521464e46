"""The landmarks of a section, which a model locates before it decodes. A run without outlines stores only these.

The necks are the thinnest spans of the bottom sheet. They are computed from outlines, and no corpus stores them.
"""

import math

import numpy as np

from spr_runtime.section.anatomy import Leg, Piece, find_leg, find_pieces
from spr_runtime.section.curves import Curve, find_closest_points, find_crossings, find_sorted_crossings
from spr_runtime.section.measurement import EndPoints
from spr_runtime.section.outlines import Side

# At the reference shank.
PROFILE_RADII_MM = (0.4, 1.1, 1.8, 2.4)
CENTRE_RADIUS_MM, FORMED_RADIUS_MM = 1.5, 6.5
ABOVE_TIP_MM = 0.15
NEAR_AXIS_MM = 0.1
INSIDE_FOOT_MM = 0.25  # the boundary between the zones of the slug's neck and the foot's

# The bottom sheet's minimum thickness jumps from one zone or neck to another, and is smooth within each.
ZONES = ("centre", "leg", "wall")
NECKS = ("centre", "slug", "foot")

LANDMARKS = (
    "foot_r_mm",
    "foot_z_mm",
    "tip_beyond_foot_mm",
    "tip_above_foot_mm",
    "lip_above_tip_mm",
    "cut_edge_beyond_foot_mm",
    "rim_r_mm",
    "rim_sheet_z_mm",
    "slug_top_z_mm",
    "button_beside_tip_mm",
    *(f"{quantity}_at_{radius}_mm" for radius in PROFILE_RADII_MM for quantity in ("underside", "thickness")),
    *(f"thinnest_{zone}_mm" for zone in ZONES),
)
NECK_FIELDS = ("r_mm", "z_mm", "excess_mm", "outward", "upward")
NECK_LANDMARKS = tuple(f"{neck}_neck_{field}" for neck in NECKS for field in NECK_FIELDS)
NECK_EXCESSES = tuple(f"{neck}_neck_excess_mm" for neck in NECKS)


def measure_landmarks(side: Side, ends: EndPoints, scale: float) -> dict[str, float]:
    """Return those LANDMARKS that the joint has, in mm with z = 0 at the die's face. `scale` is the rivet's."""
    leg = find_leg(side.rivet)
    landmarks = {
        "foot_r_mm": leg.foot.real,
        "foot_z_mm": leg.foot.imag,
        "tip_beyond_foot_mm": (leg.tip - leg.foot).real,
        "tip_above_foot_mm": (leg.tip - leg.foot).imag,
    }
    if span := ends.interlock_mm:
        lip = complex(*span[0])
        landmarks["lip_above_tip_mm"] = (lip - leg.tip).imag
    if span := ends.effective_length_mm:
        cut_edge = complex(*span[0])
        landmarks["cut_edge_beyond_foot_mm"] = (cut_edge - leg.foot).real
    if span := ends.head_gap_mm:
        landmarks["rim_r_mm"], landmarks["rim_sheet_z_mm"] = span[1]
    if on_axis := find_sorted_crossings([ring for rings in side.sheets for ring in rings], scale * NEAR_AXIS_MM):
        landmarks["slug_top_z_mm"] = on_axis[-1]
    bottom_sheet = find_pieces(side.bottom, leg.head_radius)[0]
    return landmarks | _measure_profile(side, scale) | _measure_zones(bottom_sheet, leg, scale)


def _measure_profile(side: Side, scale: float) -> dict[str, float]:
    """Return the height of the bottom sheet's underside, and its thickness, at PROFILE_RADII_MM."""
    profile = {}
    for radius in PROFILE_RADII_MM:
        heights = find_sorted_crossings(side.bottom, scale * radius)
        profile[f"underside_at_{radius}_mm"] = heights[0] if heights else math.nan
        profile[f"thickness_at_{radius}_mm"] = heights[1] - heights[0] if heights else 0.0
    return profile


def get_formed_surfaces(sheet: Piece, scale: float) -> tuple[Curve, Curve]:
    """Return the upper and the lower surface of `sheet` within the radius that riveting deforms."""
    radius_mm = scale * FORMED_RADIUS_MM
    return sheet.upper[sheet.upper.real < radius_mm], sheet.under[sheet.under.real < radius_mm]


def _measure_zones(sheet: Piece, leg: Leg, scale: float) -> dict[str, float]:
    """Return the thicknesses of the bottom sheet around the leg, unless the rivet has broken through it."""
    if not len(sheet.upper):
        return {}
    upper, lower = get_formed_surfaces(sheet, scale)
    in_centre = upper.real < scale * CENTRE_RADIUS_MM
    on_wall = (upper.real > leg.foot.real) & (upper.imag > leg.tip.imag + scale * ABOVE_TIP_MM)
    thicknesses = {}
    for zone, in_zone in zip(ZONES, (in_centre, ~in_centre & ~on_wall, on_wall), strict=True):
        if in_zone.any():
            start, end = find_closest_points(upper[in_zone], lower)
            thicknesses[f"thinnest_{zone}_mm"] = abs(end - start)
    transposed = np.asarray(lower.imag + 1j * lower.real)
    if radii := [r for r in find_crossings(transposed, leg.tip.imag) if r > leg.tip.real]:
        thicknesses["button_beside_tip_mm"] = min(radii) - leg.tip.real
    return thicknesses


def measure_necks(side: Side, scale: float) -> dict[str, float]:
    """Return for each neck its start, its thickness above the thinnest neck's, and the direction to its other end.

    The foot's neck starts on the rivet, relative to the foot. The others start on the sheet's underside.
    """
    leg = find_leg(side.rivet)
    sheet = find_pieces(side.bottom, leg.head_radius)[0]
    if not len(sheet.upper):
        return {}
    upper, lower = get_formed_surfaces(sheet, scale)
    in_centre = upper.real < scale * CENTRE_RADIUS_MM
    at_foot = upper.real > leg.foot.real - scale * INSIDE_FOOT_MM
    zones = dict(zip(NECKS, (in_centre, ~in_centre & ~at_foot, at_foot), strict=True))
    spans = {neck: find_closest_points(upper[in_zone], lower) for neck, in_zone in zones.items() if in_zone.any()}
    thinnest_mm = min(abs(bottom - top) for top, bottom in spans.values())

    landmarks: dict[str, float] = {}
    for neck, (top, bottom) in spans.items():
        start, across = (top - leg.foot, bottom - top) if neck == "foot" else (bottom, top - bottom)
        if across:
            direction = across / abs(across)
            values = (start.real, start.imag, abs(across) - thinnest_mm, direction.real, direction.imag)
            landmarks |= {f"{neck}_neck_{field}": value for field, value in zip(NECK_FIELDS, values, strict=True)}
    return landmarks
