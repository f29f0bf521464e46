"""Outlines in the rivet's coordinate frame, which all kinds of section share, and a network's pixel grid."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from spr_runtime.recipe.joint import get_sheet_positions
from spr_runtime.recipe.profiles import Points

CLASSES = ("background", "rivet", "top", "bottom", "middle", "middle2")
"""The names of a mask's values. A sheet is named by its position in the stack."""
BACKGROUND, RIVET, TOP, BOTTOM, MIDDLE, MIDDLE2 = range(len(CLASSES))
PART_NAMES = {
    RIVET: "rivet",
    TOP: "top sheet",
    BOTTOM: "bottom sheet",
    MIDDLE: "middle sheet",
    MIDDLE2: "second middle sheet",
}

Mask = NDArray[np.uint8]
Rings = tuple[Points, ...]


@dataclass(frozen=True, slots=True)
class Grid:
    """Row 0 is at the top, with its upper edge at z = `top_mm`. Column 0 has its inner edge on the axis."""

    height: int
    width: int
    pixel_mm: float
    top_mm: float

    def scale_by(self, factor: float) -> "Grid":
        """Return the same pixels for a joint that is `factor` times as large."""
        return self if factor == 1 else Grid(self.height, self.width, factor * self.pixel_mm, factor * self.top_mm)


def get_sheet_labels(sheet_count: int) -> tuple[int, ...]:
    """Return the class of each sheet of a stack, from the top down."""
    return tuple(map(CLASSES.index, get_sheet_positions(sheet_count)))


@dataclass(frozen=True, slots=True)
class Side:
    """One side of a section. Each part is a tuple of pieces, and each piece a ring of shape (n, 2).

    Points are (r, z) in mm: r >= 0 from the rivet's axis and z up towards the head, from any origin. A ring runs
    anticlockwise round material and clockwise round a hole, and does not repeat its first point.
    """

    rivet: Rings
    sheets: tuple[Rings, ...]
    """From the top down."""

    @staticmethod
    def from_parts(parts: Mapping[int, Rings]) -> "Side":
        """Return the side with the rings of each class. A middle sheet without rings is not in the stack."""
        middle_sheets = [parts[label] for label in (MIDDLE, MIDDLE2) if parts.get(label)]
        return Side(parts.get(RIVET, ()), (parts.get(TOP, ()), *middle_sheets, parts.get(BOTTOM, ())))

    @property
    def top(self) -> Rings:
        return self.sheets[0]

    @property
    def bottom(self) -> Rings:
        return self.sheets[-1]

    def get_parts(self) -> dict[int, Rings]:
        """Return the rings of each class in painting order: where bodies overlap, the harder one comes later."""
        sheets = zip(get_sheet_labels(len(self.sheets)), self.sheets, strict=True)
        return dict(reversed([(RIVET, self.rivet), *sheets]))

    def collect_points(self) -> Points:
        """Return the points of all rings, shape (n, 2)."""
        return np.concatenate([ring for rings in (self.rivet, *self.sheets) for ring in rings])

    def map_rings(self, transform: Callable[[Points], Iterable[Points]]) -> "Side":
        """Return the side with each ring replaced by those that `transform` returns for it."""
        rivet, *sheets = (
            tuple(new for ring in rings for new in transform(ring)) for rings in (self.rivet, *self.sheets)
        )
        return Side(rivet, tuple(sheets))

    def scale_by(self, factor: float) -> "Side":
        return self if factor == 1 else self.map_rings(lambda ring: [factor * ring])
