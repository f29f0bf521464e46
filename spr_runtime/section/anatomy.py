"""The anatomy of one side: the rivet's leg, and the pieces and surfaces of the sheets."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from spr_runtime.array_types import Floats
from spr_runtime.errors import SectionError
from spr_runtime.recipe.profiles import Points
from spr_runtime.section.curves import Curve, as_curve, close_ring_at, compute_signed_area

ON_AXIS_MM = 1e-3
MAX_ISLAND_MM2 = 0.05
MIN_FLARE_MM = 0.01
FLAT_FOOT_MM = 0.02
FLAT_HEAD_MM = 0.04
# Fractions of the rivet's height: a neck is never in the rim at its top, and the head is never in its lowest third.
RIM_FRACTION = 0.15
LOWER_LEG_FRACTION = 1 / 3


class Piece(NamedTuple):
    """A piece of sheet. `loop` runs anticlockwise from its outermost point: inwards along its upper surface first."""

    loop: Curve
    area: float
    outer_radius: float
    upper: Curve
    """From the outermost point in to the axis. Empty, as `under` is, for a piece that does not touch the axis."""
    under: Curve
    """From the axis out to the outermost point."""


class Leg(NamedTuple):
    """The landmarks and surfaces of the rivet."""

    foot: complex
    tip: complex
    head_top: complex
    head_radius: float
    bore: Curve
    """Down the axis and the bore to the foot."""
    shank: Curve
    """From the foot up the outside to the rim of the head."""
    outside: Curve
    """From the foot up the outside and over the head to the axis."""
    flank_r: Floats
    flank_z: Floats
    """The shank as a function r(z), as far up as the neck."""

    def measure_clearance(self, curve: Curve) -> Floats:
        """Return each point's radial distance outside the leg's flank, shape (n,): negative in the leg and bore."""
        return curve.real - np.interp(curve.imag, self.flank_z, self.flank_r)


def find_pieces(rings: Sequence[Points], head_radius: float) -> list[Piece]:
    """Return a sheet's pieces without its holes and islands. The one with most area beyond the head is first."""
    pieces = []
    for ring in map(as_curve, rings):
        size = compute_signed_area(ring)
        if size < MAX_ISLAND_MM2:
            continue
        loop = close_ring_at(ring, ring.real.argmax())
        on_axis = (loop.real < ON_AXIS_MM).nonzero()[0]
        upper = under = loop[:0]
        if len(on_axis):
            upper = loop[: on_axis[0] + 1]
            under = loop[on_axis[-1] :]
        pieces.append(Piece(loop, size, loop.item(0).real, upper, under))
    return sorted(pieces, key=lambda piece: piece.area * (head_radius - piece.outer_radius))


def find_islands(rings: Sequence[Points], below: float) -> list[complex]:
    """Return a point of each ring that is too small to be a piece and is lower than z = `below`."""
    return [
        ring.item(0)
        for ring in map(as_curve, rings)
        if ring.item(0).imag < below and 0 < compute_signed_area(ring) < MAX_ISLAND_MM2
    ]


def find_leg(rings: Sequence[Points]) -> Leg:
    """Return the leg of the largest piece of rivet."""
    if not rings:
        raise SectionError("the section has no rivet", "rivet_missing")
    ring = as_curve(rings[0]) if len(rings) == 1 else max(map(as_curve, rings), key=compute_signed_area)
    # From the foot up the outside, over the head, down the axis and down the bore.
    loop = close_ring_at(ring, ring.imag.argmin())
    r = loop.real
    z = loop.imag
    highest = loop.item(z.argmax())
    height = highest.imag - z.item(0)
    rim = int((z > highest.imag - RIM_FRACTION * height).argmax())
    axis = int((r < ON_AXIS_MM).argmax())
    if not 0 < rim < axis:
        raise SectionError("the rivet has no head on its axis with a leg beside it", "rivet_unrecognizable")

    tip = r[: _find_leg_end(loop[:rim], height)].argmax()
    neck = tip + r[tip:rim].argmin() + 1
    return Leg(
        foot=_find_foot(loop),
        tip=loop.item(tip),
        head_top=_find_head_top(z, highest),
        head_radius=r.item(rim + r[rim:axis].argmax()),
        bore=loop[axis:],
        shank=loop[:rim],
        outside=loop[: axis + 1],
        flank_r=r[:neck],
        flank_z=np.maximum.accumulate(z[:neck]),
    )


def _find_leg_end(shank: Curve, height: float) -> int:
    """Return the index of the neck, where the shank is narrower than below, or else of its lower third."""
    overhang = np.maximum.accumulate(shank.real) - shank.real
    flare = overhang[overhang.argmax()]
    if flare > MIN_FLARE_MM:
        return len(shank) - int((overhang[::-1] > flare / 2).argmax())
    is_above_lower_leg = shank.imag > shank.item(0).imag + LOWER_LEG_FRACTION * height
    return int(is_above_lower_leg.argmax()) or len(shank)


def _find_foot(loop: Curve) -> complex:
    """Return the middle of a flat foot, since noise decides which of its points is the lowest."""
    lowest = loop.item(0).imag
    weights = np.maximum(lowest + FLAT_FOOT_MM - loop.imag[1:], 0)
    return complex(weights @ loop.real[1:] / weights.sum(), lowest)


def _find_head_top(z: Floats, highest: complex) -> complex:
    """Return the upper quartile of the head's top, which is robust to specks and pixel steps."""
    top_heights = np.sort(z[z > highest.imag - FLAT_HEAD_MM])
    return complex(highest.real, top_heights[3 * len(top_heights) // 4])
