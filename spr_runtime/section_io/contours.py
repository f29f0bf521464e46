"""Extraction of the parts' contours from a mask, without specks and one-pixel seams."""

from typing import NamedTuple

import numpy as np

from spr_runtime.array_types import Indices
from spr_runtime.errors import SectionError
from spr_runtime.section.contours import compute_node_coordinates, trace_rings
from spr_runtime.section.curves import Curve, as_curve, compute_signed_area
from spr_runtime.section.outlines import BACKGROUND, PART_NAMES, RIVET, Mask
from spr_runtime.section_io.marks import MARK_OFFSET

# A rivet of this size is resolved to about 0.01 mm. A finer image is downsampled to between one and two times this.
TARGET_RIVET_PIXELS = 700
MIN_RIVET_PIXELS = 30
WINDOW_MARGIN = 0.9  # around the rivet, in rivet sizes: enough for the sheets at any rotation
MAX_SPECK_FRACTION = 0.001  # of the rivet's area
IMAGE_EDGE = -1


class Contour(NamedTuple):
    """A ring of points x + iy in the mask's pixels, with y up, anticlockwise around material."""

    ring: Curve
    occluded_points: Curve
    """The points of `ring` at which the part continues outside the image or under a mark."""
    occluders: Indices
    """For each occluded point, IMAGE_EDGE or the class index of the mark."""


class PartContours(NamedTuple):
    by_part: dict[int, list[Contour]]
    """The contours of each part, the largest first."""
    step: int
    """The factor by which the mask was downsampled."""


def extract_part_contours(mask: Mask, coarse_rivet: Curve) -> PartContours:
    """Return the contours of all parts in a window around `coarse_rivet`, the rivet's approximate outline."""
    size = round(max(np.ptp(coarse_rivet.real), np.ptp(coarse_rivet.imag)))
    if size < MIN_RIVET_PIXELS:
        text = f"the rivet is only {size} pixels across; at least {MIN_RIVET_PIXELS} are needed to measure it"
        raise SectionError(text, "rivet_too_few_pixels", size_pixels=size, min_pixels=MIN_RIVET_PIXELS)
    step = max(size // TARGET_RIVET_PIXELS, 1)
    margin = round(WINDOW_MARGIN * size)
    top = max(int(-coarse_rivet.imag.max()) - margin, 0)
    left = max(int(coarse_rivet.real.min()) - margin, 0)
    bottom = int(-coarse_rivet.imag.min()) + margin
    right = int(coarse_rivet.real.max()) + margin
    window = mask[top:bottom:step, left:right:step]

    rings_by_part = _trace_parts(window)
    if not rings_by_part[RIVET]:
        raise SectionError("the image has no rivet", "rivet_not_found")
    min_area = MAX_SPECK_FRACTION * max(map(compute_signed_area, rings_by_part[RIVET]))
    window_origin = complex(left, -top)
    by_part = {}
    for part, rings in rings_by_part.items():
        large_rings = sorted(
            (ring for ring in rings if abs(compute_signed_area(ring)) > min_area), key=compute_signed_area, reverse=True
        )
        by_part[part] = [_build_contour(ring, window, step, window_origin) for ring in large_rings]
    return PartContours(by_part, step)


def _trace_parts(window: Mask) -> dict[int, list[Curve]]:
    first, second = _close_seams(window)
    x, y = compute_node_coordinates(*window.shape)
    y = -y
    rings: dict[int, list[Curve]] = {part: [] for part in PART_NAMES}
    for part in PART_NAMES:
        votes = (first == part).view(np.uint8) + (second == part)
        if votes.any():
            # Just under 1 for a sheet, so that a ligament one pixel thick stays connected across pixel corners.
            level = np.float32(1 if part == RIVET else 0.999)
            rings[part] = [as_curve(ring) for ring in trace_rings(votes - level, x, y)]
    return rings


def _close_seams(mask: Mask) -> tuple[Mask, Mask]:
    """Return two copies of `mask`, with one-pixel seams of background filled from opposite sides."""
    first = mask.copy()
    second = mask.copy()
    for source, first_view, second_view in ((mask, first, second), (mask.T, first.T, second.T)):
        before = source[:-2]
        after = source[2:]
        is_seam = (source[1:-1] == BACKGROUND) & (before != BACKGROUND) & (after != BACKGROUND)
        np.copyto(first_view[1:-1], before, where=is_seam)
        np.copyto(second_view[1:-1], after, where=is_seam)
    return first, second


def _build_contour(ring: Curve, window: Mask, step: int, window_origin: complex) -> Contour:
    """Convert `ring` from window to mask coordinates, and find its occluded points."""
    height, width = window.shape
    x = ring.real
    y = -ring.imag
    max_neighbour = np.zeros(len(ring), np.intp)
    for dx, dy in ((0.6, 0), (-0.6, 0), (0, 0.6), (0, -0.6)):
        rows = (y + dy).astype(np.intp).clip(0, height - 1)
        columns = (x + dx).astype(np.intp).clip(0, width - 1)
        max_neighbour = np.maximum(max_neighbour, window[rows, columns])
    on_edge = np.min((x, width - x, y, height - y), axis=0) < 0.25
    # A mark in a hole lies entirely inside this part, and occludes none of its outline.
    is_occluded = (on_edge | (max_neighbour >= MARK_OFFSET)) & (compute_signed_area(ring) > 0)
    occluders = np.where(on_edge, IMAGE_EDGE, max_neighbour - MARK_OFFSET)
    mask_ring = window_origin + step * ring
    return Contour(mask_ring, mask_ring[is_occluded], occluders[is_occluded])
