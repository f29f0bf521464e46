"""Rasterization of outlines into masks. A pixel belongs to a shape when its centre does."""

import math
from collections.abc import Sequence

import numpy as np

from spr_runtime.recipe.profiles import Points
from spr_runtime.section.outlines import Grid, Mask, Side

MARGIN_MM = 0.5


def fill_rings(mask: Mask, rings: Sequence[Points], label: int) -> None:
    """Paint the inside of `rings` on `mask`. Points are (x, y) in pixels from the mask's upper left corner."""
    if not rings:
        return
    height, width = mask.shape
    start = np.concatenate(rings)
    end = np.concatenate([np.roll(ring, -1, axis=0) for ring in rings])
    end_rows = np.ceil([start[:, 1] - 0.5, end[:, 1] - 0.5]).clip(0, height)
    low, high = np.sort(end_rows.astype(np.intp), axis=0)
    # One entry for each time that an edge crosses the centre line of a row.
    edge = np.repeat(np.arange(len(start)), high - low)
    if not len(edge):
        return
    rows = low[edge] + np.arange(len(edge)) - np.searchsorted(edge, edge)
    x, y = start[edge].T
    dx, dy = (end - start)[edge].T
    crossings = x + dx * (rows + 0.5 - y) / dy
    columns = np.ceil(crossings - 0.5).clip(0, width).astype(np.intp)
    # Along a row, each crossing changes between outside and inside.
    top = rows.min()
    left = columns.min()
    toggles = np.zeros((rows.max() + 1 - top, columns.max() + 1 - left), np.bool_)
    np.logical_xor.at(toggles, (rows - top, columns - left), True)
    inside = np.logical_xor.accumulate(toggles, axis=1)[:, :-1]
    box = mask[top : top + inside.shape[0], left : left + inside.shape[1]]
    box[inside] = label


def build_enclosing_grid(sides: Sequence[Side], pixel_mm: float, radius_mm: float) -> Grid:
    """Return a grid for half a section, out to `radius_mm` or the sheets' end, with a margin above and below."""
    r, z = np.concatenate([side.collect_points() for side in sides]).T
    radius_mm = min(radius_mm, r.max())
    top = z.max() + MARGIN_MM
    bottom = z.min() - MARGIN_MM
    height = math.ceil((top - bottom) / pixel_mm)
    width = int(radius_mm / pixel_mm + 1e-6)
    return Grid(height, width, pixel_mm, float(top))


def rasterize_sides(sides: Sequence[Side], grid: Grid) -> Mask:
    """Return the mask, shape (height, 2 x width), of a left and a right side or of one side that is mirrored."""
    halves = [np.zeros((grid.height, grid.width), np.uint8) for _ in sides]
    for half, side in zip(halves, sides, strict=True):
        for label, rings in side.get_parts().items():
            in_pixels = [(ring - (0, grid.top_mm)) / (grid.pixel_mm, -grid.pixel_mm) for ring in rings]
            fill_rings(half, in_pixels, label)
    return np.hstack((halves[0][:, ::-1], halves[-1]))
