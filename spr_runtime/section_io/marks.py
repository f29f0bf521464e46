"""Removal of marks: the classes that are neither a part nor background, such as borders, scale bars and lines."""

from collections.abc import Mapping

import numpy as np

from spr_runtime.section.outlines import BACKGROUND, CLASSES, Mask
from spr_runtime.section_io.label_image import IGNORED_LABEL, LabelClass, LabelImage

MARK_OFFSET = len(CLASSES)
"""In a mask from `build_part_mask`, a mark's value is this plus its class index."""

# A line up to twice this wide is filled from the parts on both sides. In head diameters, and in pixels.
LINE_FILL_RADIUS = 0.008
MIN_LINE_FILL_RADIUS_PIXELS = 3
MAX_BORDER_FRACTION = 0.2  # of the image's shorter side
# At most this fraction of the pixels just inside a border have the border's class.
MAX_BORDER_CLASS_INSIDE_FRACTION = 0.5
MIN_INTERIOR_FRACTION = 0.5  # of a class's pixels; a class with fewer interior pixels consists of lines


def separate_border(image: LabelImage) -> LabelImage:
    """Return `image` with a frame around it, if any, as a class of its own, even if it has the colour of a part."""
    indices = image.indices
    class_index = indices[0, 0]
    width = 0
    while width < MAX_BORDER_FRACTION * min(indices.shape) and (_get_perimeter(indices, width) == class_index).all():
        width += 1
    if not width or 2 * width >= min(indices.shape):
        return image
    # A margin of background is not a border: the same class continues around the joint.
    inside = np.s_[width:-width, width:-width]
    corners = indices[inside][np.ix_((0, -1), (0, -1))]
    inside_fraction = np.mean(_get_perimeter(indices, width) == class_index)
    if (corners == class_index).any() or inside_fraction > MAX_BORDER_CLASS_INSIDE_FRACTION:
        return image
    separated = np.full_like(indices, len(image.classes))
    separated[inside] = indices[inside]
    return image._replace(indices=separated, classes=(*image.classes, LabelClass("the image's frame", IGNORED_LABEL)))


def build_part_mask(image: LabelImage, parts: Mapping[int, int], head_pixels: float) -> Mask:
    """Return each pixel's part, shape (height, width). `parts` maps class indices to parts; other classes are marks.

    Thin marks are filled from both sides. Thick and named marks remain, with values from MARK_OFFSET up.
    """
    classes = image.classes
    named_marks = [index for index, label_class in enumerate(classes) if label_class.is_named and index not in parts]
    table = bytes(parts.get(index, MARK_OFFSET + index) for index in range(len(classes))).ljust(256)
    mask = _apply_lookup_table(image.indices, table)
    radius = max(round(LINE_FILL_RADIUS * head_pixels), MIN_LINE_FILL_RADIUS_PIXELS)
    mask = _fill_gaps(mask, MARK_OFFSET, radius)
    for index in named_marks:
        mask[image.indices == index] = MARK_OFFSET + index
    return mask


def remove_marks(mask: Mask) -> Mask:
    """Return `mask` with all marks set to background."""
    return _apply_lookup_table(mask, bytes(range(MARK_OFFSET)).ljust(256, bytes([BACKGROUND])))


def remove_thin_lines(mask: Mask) -> Mask:
    """Return `mask` with features narrower than three pixels filled from the adjacent areas.

    A value that mostly consists of such lines is removed entirely, including their intersections.
    """
    padded = np.pad(mask, 1, mode="edge")
    is_interior = np.ones(mask.shape, np.bool_)
    for neighbours in (padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:]):
        is_interior &= neighbours == mask
    interior_counts = np.bincount(mask[is_interior], minlength=256)
    is_line_value = interior_counts < MIN_INTERIOR_FRACTION * np.bincount(mask.ravel(), minlength=256)
    is_interior &= ~is_line_value[mask]
    return _fill_gaps(np.where(is_interior, mask, np.uint8(255)), 255, radius=3)


def _fill_gaps(mask: Mask, min_gap_value: int, radius: int) -> Mask:
    """Replace each value from `min_gap_value` up with the nearest lower value within `radius` pixels."""
    if mask.max() < min_gap_value:
        return mask
    # The padding is a gap that is never filled. It keeps all neighbour indices in bounds.
    padded = np.pad(mask, 1, constant_values=255)
    is_pending = np.pad(mask >= min_gap_value, 1).ravel()
    values = padded.ravel()
    width = padded.shape[1]
    orthogonal = (-1, 1, -width, width)
    diagonal = (-width - 1, width + 1, -width + 1, width - 1)
    frontier = np.flatnonzero(is_pending)
    for step in range(radius):
        # Alternating 4- and 8-connectivity approximates a circular dilation.
        new_values = values[frontier]
        for offset in orthogonal + diagonal if step % 2 else orthogonal:
            candidates = np.minimum(values[frontier + offset], new_values)
            new_values = np.where(new_values < min_gap_value, new_values, candidates)
        filled = frontier[new_values < min_gap_value]
        values[filled] = new_values[new_values < min_gap_value]
        is_pending[filled] = False
        neighbours = (filled[:, None] + (orthogonal + diagonal)).ravel()
        frontier = np.unique(neighbours[is_pending[neighbours]])
    return padded[1:-1, 1:-1].copy()


def _apply_lookup_table(mask: Mask, table: bytes) -> Mask:
    # Several times faster than `np.take`, which first widens every index to eight bytes.
    values = bytearray(np.ascontiguousarray(mask).data).translate(table)
    return np.frombuffer(values, np.uint8).reshape(mask.shape)


def _get_perimeter(indices: Mask, inset: int) -> Mask:
    """Return the pixels that lie `inset` pixels inside the image's edge, shape (n,)."""
    inner = indices[inset : indices.shape[0] - inset, inset : indices.shape[1] - inset]
    return np.concatenate((inner[0], inner[-1], inner[:, 0], inner[:, -1]))
