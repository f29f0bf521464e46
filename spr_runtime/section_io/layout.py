"""Assignment of classes to parts by position: the background lies over the head, and the sheets in order beside it.

The image is sampled along *columns*, which are lines parallel to the rivet's axis. Lengths are in head radii.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spr_runtime.array_types import Bools
from spr_runtime.errors import SectionError
from spr_runtime.section.curves import Curve
from spr_runtime.section.outlines import (
    BACKGROUND,
    BOTTOM,
    MIDDLE,
    MIDDLE2,
    PART_NAMES,
    RIVET,
    TOP,
    Mask,
    get_sheet_labels,
)
from spr_runtime.section_io.label_image import IGNORED_LABEL, LabelClass, LabelImage
from spr_runtime.section_io.rivet_detection import WRONG_PARTS_HINT, DetectedRivet, RivetFrame

MAX_SHEETS = 4
SAMPLES_PER_RADIUS = 200
# Heights above the top of the head.
COLUMN_TOP = 1.0
COLUMN_BOTTOM = -5.0
MAX_SHEET_UNDERSIDE = 0.08
MIN_LAYER_THICKNESS = 0.025  # a thinner layer is a line or a seam
MIN_SHEET_THICKNESS = 0.07  # a thinner unlabelled layer is a line along an edge, or adhesive
MAX_SHEET_GAP = 0.15
# Offsets of columns from the axis.
JOINT_OFFSETS = np.linspace(-1.2, 1.2, 25)
BEYOND_BUTTON_OFFSETS = (-1.7, -1.5, -1.3, 1.3, 1.5, 1.7)
BESIDE_HEAD_OFFSETS = np.linspace(1.03, 1.19, 5)
OVER_HEAD_POINTS = np.add.outer(np.linspace(-0.8, 0.8, 33), 1j * np.linspace(0.01, 0.15, 15)).astype(np.complex128)


class Layer(NamedTuple):
    """A run of one class along a column. `top` is its height above the top of the head."""

    class_index: int
    top: float
    thickness: float


Column = list[Layer]
"""Layers from the top down."""
Stack = tuple[int, ...]
"""The class indices of the sheets, from the top down."""


def assign_parts(image: LabelImage, rivet: DetectedRivet) -> dict[int, int]:
    """Return the part of each class index that is not a mark. Raise `SectionError` if labels contradict the layout."""
    classes = image.classes
    head_radius = rivet.head_width / 2
    sample_columns = partial(_sample_columns, image.indices, rivet.frame, head_radius)
    joint_columns = sample_columns(JOINT_OFFSETS)
    outer_columns = sample_columns(BEYOND_BUTTON_OFFSETS)

    backgrounds = _find_backgrounds(image, rivet, head_radius, [*joint_columns, *outer_columns])
    connected = _find_connected_classes(
        rivet.class_index, joint_columns, backgrounds | image.find_classes(IGNORED_LABEL)
    )
    detached = _find_detached_classes(outer_columns, backgrounds)
    labelled_sheets = {index for index, label_class in enumerate(classes) if label_class.part in (TOP, MIDDLE, BOTTOM)}
    sheets = (connected - detached | labelled_sheets) - {rivet.class_index}
    left = _select_stack(sample_columns(-BESIDE_HEAD_OFFSETS), sheets, labelled_sheets)
    right = _select_stack(sample_columns(BESIDE_HEAD_OFFSETS), sheets, labelled_sheets)

    parts = {rivet.class_index: RIVET} | dict.fromkeys(backgrounds, BACKGROUND)
    for stack in _align_stacks(left, right, classes):
        _check_stack(stack, classes)
        parts |= dict(zip(stack, get_sheet_labels(len(stack)), strict=True))
    parts |= _assign_bore_classes(sample_columns([0.0])[0], parts, connected)
    for index, label_class in enumerate(classes):
        if label_class.part is not None and label_class.part in parts.values():
            parts.setdefault(index, label_class.part)
    return parts


def build_one_sided_error(part: int) -> SectionError:
    """Return the error for a sheet that is present on only one side of the rivet."""
    text = f"there is no {PART_NAMES[part]} on one side of the rivet: {WRONG_PARTS_HINT}"
    return SectionError(text, "sheet_missing_on_one_side", part=PART_NAMES[part])


def _sample_columns(indices: Mask, frame: RivetFrame, head_radius: float, offsets: Iterable[float]) -> list[Column]:
    """Return the column at each of `offsets` to the right of the axis. `head_radius` is in pixels."""
    heights = np.arange(COLUMN_TOP, COLUMN_BOTTOM, -1 / SAMPLES_PER_RADIUS)
    min_thickness = max(MIN_LAYER_THICKNESS, 1.5 / head_radius)
    columns = []
    for offset in offsets:
        points = frame.to_image(head_radius * (offset + 1j * heights.astype(np.complex128)))
        samples, in_bounds = _sample_points(indices, points)
        columns.append(_group_layers(samples, heights[in_bounds], min_thickness))
    return columns


def _sample_points(indices: Mask, points: Curve) -> tuple[Mask, Bools]:
    """Return the class indices at those `points` (x + iy in pixels) that are in bounds, and which points are."""
    rows = np.floor(-points.imag).astype(np.intp)
    columns = np.floor(points.real).astype(np.intp)
    in_bounds = (rows >= 0) & (rows < indices.shape[0]) & (columns >= 0) & (columns < indices.shape[1])
    return indices[rows[in_bounds], columns[in_bounds]], in_bounds


def _group_layers(samples: Mask, heights: NDArray[np.floating], min_thickness: float) -> Column:
    """Run-length encode `samples`, dropping runs thinner than `min_thickness`."""
    if not len(samples):
        return []
    starts = np.concatenate(([0], np.flatnonzero(samples[1:] != samples[:-1]) + 1))
    thicknesses = np.diff(starts, append=len(samples)) / SAMPLES_PER_RADIUS
    layers: Column = []
    for class_index, top, thickness in zip(samples[starts].tolist(), heights[starts], thicknesses, strict=True):
        if thickness < min_thickness:
            continue
        if layers and layers[-1].class_index == class_index:
            layers[-1] = layers[-1]._replace(thickness=layers[-1].thickness + thickness)
        else:
            layers.append(Layer(class_index, top, thickness))
    return layers


def _find_backgrounds(
    image: LabelImage, rivet: DetectedRivet, head_radius: float, columns: Sequence[Column]
) -> set[int]:
    """Return the classes that are labelled as background, lie over the head, or fill the area under the joint."""
    backgrounds = image.find_classes(BACKGROUND)
    over_head, _ = _sample_points(image.indices, rivet.frame.to_image(head_radius * OVER_HEAD_POINTS.ravel()))
    over_head = over_head[over_head != rivet.class_index]
    if len(over_head):
        backgrounds.add(int(np.bincount(over_head).argmax()))
    backgrounds |= _find_lower_background(columns, backgrounds | {rivet.class_index})
    return {index for index in backgrounds if image.classes[index].part in (None, BACKGROUND)}


def _find_lower_background(columns: Sequence[Column], non_sheets: set[int]) -> set[int]:
    """Return the class in which every column ends, directly below a sheet.

    A caption that covers the button does not qualify, as it also lies directly below background.
    """
    columns = [column for column in columns if len(column) > 1]
    last = {column[-1].class_index for column in columns}
    second_last = {column[-2].class_index for column in columns}
    earlier = {layer.class_index for column in columns for layer in column[:-1]}
    return last - earlier if len(last) == 1 and not second_last & non_sheets else set()


def _find_connected_classes(rivet_index: int, columns: Sequence[Column], excluded: set[int]) -> set[int]:
    """Return the classes that touch the rivet, directly or through other classes. A scale bar or caption does not."""
    contacts = [{upper.class_index, lower.class_index} for column in columns for upper, lower in pairwise(column)]
    connected = {rivet_index}
    for _ in range(MAX_SHEETS + 2):
        connected = connected.union(*(pair for pair in contacts if pair & connected and not pair & excluded))
    return connected


def _find_detached_classes(outer_columns: Sequence[Column], backgrounds: set[int]) -> set[int]:
    """Return the classes that occur only far below the sheets, like a caption that touches only the button."""
    near: set[int] = set()
    far: set[int] = set()
    for column in outer_columns:
        current = near
        for above, layer in pairwise(column):
            if above.top < 0 and above.class_index in backgrounds and above.thickness > MAX_SHEET_GAP:
                current = far
            current.add(layer.class_index)
    return far - near


def _select_stack(columns: Sequence[Column], sheets: set[int], labelled_sheets: set[int]) -> Stack:
    """Return the most frequent stack. Stacks of two or more sheets take priority: outer columns may miss the sheets."""
    votes = Counter(_extract_stack(column, sheets, labelled_sheets) for column in columns)
    return max(votes, key=lambda stack: (min(len(stack), 2), votes[stack]))


def _extract_stack(column: Column, sheets: set[int], labelled_sheets: set[int]) -> Stack:
    """Skip a scale bar in a sheet's colour: it lies above the head, or repeats that colour after a gap."""
    stack: list[int] = []
    is_after_gap = False
    for class_index, top, thickness in column:
        is_sheet = class_index in sheets and (thickness > MIN_SHEET_THICKNESS or class_index in labelled_sheets)
        is_scale_bar = top - thickness > MAX_SHEET_UNDERSIDE or (is_after_gap and class_index in stack)
        if is_sheet and not is_scale_bar:
            stack.append(class_index)
        is_after_gap = class_index not in sheets
    return _merge_repeats(stack)


def _merge_repeats(class_indices: Sequence[int]) -> Stack:
    return tuple(class_index for class_index, _ in groupby(class_indices))


def _align_stacks(left: Stack, right: Stack, classes: Sequence[LabelClass]) -> list[Stack]:
    """Return both stacks without the layers that only one side has. The sides may use different classes for a sheet."""
    common = set(left) & set(right)
    if len(left) == len(right) and all(a == b or not {a, b} & common for a, b in zip(left, right, strict=True)):
        return [left, right]
    for index in set(left) ^ set(right):
        if (part := classes[index].part) is not None and len(common) < 2:
            raise build_one_sided_error(part)
    stacks = [_merge_repeats([index for index in stack if index in common]) for stack in (left, right)]
    if stacks[0] != stacks[1] or len(common) < 2:
        raise SectionError(
            f"the sheets differ from side to side: {len(left)} left of the rivet's head and {len(right)} right of it. "
            "Is one unlabelled, or is the image cropped too close?",
            "sheets_differ_between_sides",
            left_count=len(left),
            right_count=len(right),
        )
    return stacks


def _check_stack(stack: Stack, classes: Sequence[LabelClass]) -> None:
    if len(stack) < 2:
        position = "top" if not stack or classes[stack[0]].part == BOTTOM else "bottom"
        raise SectionError(
            f"the image has no {position} sheet: {len(stack)} found beside the rivet's head. "
            "Each sheet needs its own colour or label, and the image must not be cropped too close",
            "sheet_not_found",
            position=position,
            sheet_count=len(stack),
        )
    for index, count in Counter(stack).items():
        if count > 1:
            description = classes[index].description
            text = f"two sheets have {description}: each needs its own colour or label"
            raise SectionError(text, "duplicate_sheet_label", label_class=description)
    if len(stack) > MAX_SHEETS:
        text = f"{len(stack)} layers lie beside the rivet's head; a joint has at most {MAX_SHEETS} sheets"
        raise SectionError(text, "too_many_layers", layer_count=len(stack), max_sheets=MAX_SHEETS)
    for index, part in zip(stack, get_sheet_labels(len(stack)), strict=True):
        label_class = classes[index]
        if label_class.part not in (None, MIDDLE if part == MIDDLE2 else part):
            text = f"{label_class.description} is on the {PART_NAMES[part]}: {WRONG_PARTS_HINT}"
            raise SectionError(text, "label_on_wrong_part", label_class=label_class.description, part=PART_NAMES[part])


def _assign_bore_classes(axis: Column, parts: dict[int, int], connected: set[int]) -> dict[int, int]:
    """Return the parts of the classes that occur only in the bore: slugs, and the cavity above them."""
    axis_parts = [parts.get(layer.class_index) for layer in axis]
    if RIVET not in axis_parts:
        return {}
    start = axis_parts.index(RIVET) + 1
    end = axis_parts.index(BOTTOM) if BOTTOM in axis_parts else len(axis)
    bore = axis[start:end]
    unassigned = [layer.class_index for layer in bore if layer.class_index in connected - set(parts)]
    unassigned = [index for index in unassigned if _sum_thickness(bore, index) > MIN_SHEET_THICKNESS]
    missing_slugs = [part for part in (TOP, MIDDLE, MIDDLE2) if part in parts.values() and part not in axis_parts]
    bore_parts = dict(zip(reversed(unassigned), reversed(missing_slugs), strict=False))
    if unassigned and unassigned[0] == bore[0].class_index:
        bore_parts.setdefault(unassigned[0], BACKGROUND)
    return bore_parts


def _sum_thickness(column: Column, class_index: int) -> float:
    return sum(layer.thickness for layer in column if layer.class_index == class_index)
