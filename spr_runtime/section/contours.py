"""Sub-pixel contours of scalar fields on a grid."""

import math
from functools import lru_cache
from itertools import accumulate
from typing import Any, cast

import numpy as np
from contourpy import Mpl2005ContourGenerator
from numpy.typing import NDArray

from spr_runtime.array_types import Float32s, Floats
from spr_runtime.errors import SectionError
from spr_runtime.recipe.profiles import Points
from spr_runtime.section.outlines import BOTTOM, CLASSES, RIVET, Grid, Side

OUTSIDE_VALUE = -1.0


def trace_side(logits: Float32s, grid: Grid) -> Side:
    """Return the contours on which each class's logit equals the largest of the others.

    `logits` has shape (classes, height, width): the first four or more of CLASSES, on the pixels of `grid`.
    """
    if logits.shape[1:] != (grid.height, grid.width) or not BOTTOM < len(logits) <= len(CLASSES):
        text = f"logits of shape {logits.shape} do not fit a grid of {grid.height} x {grid.width} pixels"
        raise SectionError(text, "logits_shape_mismatch", shape=list(logits.shape))
    if not math.isfinite(np.vdot(logits, logits)):  # a third of the time of np.isfinite
        raise SectionError("the logits are not all finite", "non_finite_logits")
    maps = list(logits)
    prefix_maxima = list(accumulate(maps[:-1], np.maximum))
    suffix_maxima = list(accumulate(maps[:RIVET:-1], np.maximum))[::-1]
    other_maxima = [*map(np.maximum, prefix_maxima, suffix_maxima), prefix_maxima[-1]]
    r, z = _get_node_positions(grid)
    return Side.from_parts(
        {label: trace_rings(maps[label] - other, r, z) for label, other in enumerate(other_maxima, RIVET)}
    )


def trace_rings(field: NDArray[np.floating[Any]], x: Floats, y: Floats) -> tuple[Points, ...]:
    """Return the rings round the regions where `field`, shape (height, width), is positive, closed along its borders.

    `x` and `y` come from `compute_node_coordinates`. If y falls with the row, the positive side is left of each ring.
    """
    height, width = field.shape
    is_inside = field > 0
    flags = is_inside.tobytes()  # a search in bytes is faster than any reduction in numpy
    first, last = flags.find(1), flags.rfind(1)
    if first < 0:
        return ()
    top = max(first // width - 1, 0)
    bottom = min(last // width + 2, height)
    left, right = 0, width
    if 1 not in flags[::width] or 1 not in flags[width - 1 :: width]:  # a sheet usually spans the whole width
        column_flags = np.logical_or.reduce(is_inside[top:bottom]).tobytes()
        left = max(column_flags.find(1) - 1, 0)
        right = min(column_flags.rfind(1) + 2, width)
    # Where a region touches the border, the field is continued to it. A second node at the same position is outside,
    # and closes the ring.
    row_padding = 2 if first < width or last >= (height - 1) * width else 0
    nodes = np.empty((bottom - top + 2 * row_padding, right - left + 4))
    nodes[row_padding : len(nodes) - row_padding, 2:-2] = field[top:bottom, left:right]
    if row_padding:
        nodes[1] = nodes[2]
        nodes[-2] = nodes[-3]
        nodes[0] = nodes[-1] = OUTSIDE_VALUE
    nodes[:, 1] = nodes[:, 2]
    nodes[:, -2] = nodes[:, -3]
    nodes[:, :: right - left + 3] = OUTSIDE_VALUE
    rows = slice(top + 2 - row_padding, bottom + 2 + row_padding)
    columns = slice(left, right + 4)
    # This algorithm finds the same edges as contourpy's default in half the time, and `contour_generator` would spend
    # as long again on validating its arguments.
    generator = Mpl2005ContourGenerator(x[rows, columns], y[rows, columns], nodes, None)  # type: ignore[arg-type]
    return tuple([line[:0:-1] for line in cast(list[Points], generator.lines(0.0)[0])])


def compute_node_coordinates(height: int, width: int) -> tuple[Floats, Floats]:
    """Return x and y for `trace_rings`, in pixels from the upper left corner, shape (height + 4, width + 4)."""
    columns, rows = (np.clip(np.arange(size + 4) - 1.5, 0, size) for size in (width, height))
    x, y = np.meshgrid(columns, rows, copy=False)
    return x, y


@lru_cache(maxsize=8)
def _get_node_positions(grid: Grid) -> tuple[Floats, Floats]:
    x, y = compute_node_coordinates(grid.height, grid.width)
    # Whole rows of a contiguous array reach contourpy without a copy.
    return np.ascontiguousarray(x * grid.pixel_mm), np.ascontiguousarray(grid.top_mm - y * grid.pixel_mm)
