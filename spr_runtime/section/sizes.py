"""The sizes of a section's parts. They are known before a joint is set, so they reveal a wrong scale or a wrong cut."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from spr_runtime.section.anatomy import find_leg, find_pieces
from spr_runtime.section.curves import find_extreme_crossings
from spr_runtime.section.outlines import Rings
from spr_runtime.section.section import Section

# In head radii. A thickness is sampled in a window that lies as far out as possible, between these two radii.
MIN_RADIUS = 1.25
MAX_RADIUS = 2.0
WINDOW_WIDTH = 0.1
END_MARGIN = 0.01
SAMPLE_COUNT = 15
# A sheet whose thickness changes by more than this fraction within the window is still being formed there.
MAX_RELATIVE_CHANGE = 0.06


@dataclass(frozen=True, slots=True)
class Sizes:
    head_diameter_mm: float
    """In the plane of the cut: one that misses the axis gives less than the true diameter."""
    sheets_mm: tuple[float | None, ...]
    """From the top down, the mean of both sides. None for a sheet that is not seen beyond the button."""


def measure_sizes(section: Section) -> Sizes:
    """Return the head's diameter and the sheets' thicknesses, to compare with the rivet and the specified gauges."""
    radii_mm = []
    thicknesses_by_side = []
    for side in section.sides:
        head_radius_mm = find_leg(side.rivet).head_radius
        radii_mm.append(head_radius_mm)
        thicknesses_by_side.append(
            [_measure_thickness(rings, head_radius_mm, section.roughness_mm) for rings in side.sheets]
        )
    sheets_mm = tuple(map(_average_known, zip(*thicknesses_by_side, strict=True)))
    return Sizes(2 * fmean(radii_mm), sheets_mm)


def _measure_thickness(rings: Rings, head_radius_mm: float, roughness_mm: float) -> float | None:
    pieces = find_pieces(rings, head_radius_mm)
    if not pieces:
        return None
    outer = min(pieces[0].outer_radius / head_radius_mm - END_MARGIN, MAX_RADIUS)
    if outer - WINDOW_WIDTH < MIN_RADIUS:
        return None
    radii = head_radius_mm * np.linspace(outer - WINDOW_WIDTH, outer, SAMPLE_COUNT)
    under, upper = find_extreme_crossings(pieces[0].loop, radii)
    heights = upper - under
    height = float(np.median(heights))
    if not np.ptp(heights) <= MAX_RELATIVE_CHANGE * height + roughness_mm:  # NaN fails this too
        return None
    slope = np.polyfit(radii, (upper + under) / 2, 1)[0]
    return float(height / np.hypot(1, slope))


def _average_known(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None
