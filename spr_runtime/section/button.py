"""Measurement of the button: the bulge that the die forms on the underside of the bottom sheet."""

from spr_runtime.section.anatomy import Piece
from spr_runtime.section.curves import find_crossings

# The sheet's level is taken this far from the axis, but within these head radii, so that it scales with other rivets.
BASE_RADIUS_MM = 6.7
BASE_HEAD_RADII = (1.5, 1.8)
DIAMETER_DEPTH_FRACTION = 0.25  # of the button's height; nearer to the sheet, the button blends into it
# A section may end before the base radius if the sheet is level there.
MIN_END_HEAD_RADII = 1.35
END_MARGIN_MM = 0.05
SLOPE_WINDOW_MM = 0.4
MAX_REMAINING_RISE_MM = 0.05
MIN_HEIGHT_MM = 0.05


def measure_button(sheet: Piece, head_radius_mm: float) -> dict[str, float]:
    """Return the button's height and diameter by name, or nothing if `sheet` is broken through or ends too early."""
    nearest, farthest = BASE_HEAD_RADII
    base_radius = min(max(BASE_RADIUS_MM, nearest * head_radius_mm), farthest * head_radius_mm)
    radius = min(base_radius, sheet.outer_radius - END_MARGIN_MM)
    underside = sheet.under
    if not len(underside) or radius < MIN_END_HEAD_RADII * head_radius_mm:
        return {}
    base_z = min(find_crossings(underside, radius))
    if radius < base_radius:
        slope = (base_z - min(find_crossings(underside, radius - SLOPE_WINDOW_MM))) / SLOPE_WINDOW_MM
        if slope * (base_radius - radius) > MAX_REMAINING_RISE_MM:
            return {}
    button = underside[: (underside.real > radius).argmax() + 1]
    height_mm = base_z - button.imag.min().item()
    if height_mm < MIN_HEIGHT_MM:
        return {"button_height_mm": max(height_mm, 0.0)}
    # The product with i turns the curve by a quarter, so that heights become radii.
    radii = find_crossings(1j * button, DIAMETER_DEPTH_FRACTION * height_mm - base_z)
    return {"button_height_mm": height_mm, "button_diameter_mm": 2 * max(radii)}
