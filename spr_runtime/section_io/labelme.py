"""Reading a LabelMe JSON file as a `LabelImage`."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
from pydantic import Base64Bytes, BaseModel, Field, PositiveInt, ValidationError

from spr_runtime.array_types import Floats
from spr_runtime.errors import SectionError
from spr_runtime.section.curves import as_curve, as_points
from spr_runtime.section.outlines import BACKGROUND, MIDDLE, PART_NAMES, RIVET, Mask
from spr_runtime.section.rasterization import fill_rings
from spr_runtime.section.section import check_image_size
from spr_runtime.section_io.decoding import decode_image
from spr_runtime.section_io.label_image import (
    IGNORED_LABEL,
    MAX_CLASSES,
    LabelClass,
    LabelImage,
    create_named_class,
    parse_part_name,
)
from spr_runtime.section_io.label_maps import decode_label_file
from spr_runtime.section_io.rivet_detection import find_rivet

MAX_SHAPES = 1000
MAX_POINTS = 50_000
CIRCLE_POINTS = 360
# A line strip is closed if the missing edge is no longer than its longest edge, nor than this fraction of its length.
MAX_OPENING_FRACTION = 0.25
# In image heights. Rasterization time is proportional to the outlines' total vertical length, about 10 for a joint.
MAX_VERTICAL_LENGTH = 300
# Two hand-drawn outlines of one edge differ by up to this fraction of the rivet's size, or this many pixels.
OVERLAP_TOLERANCE_FRACTION = 0.012
MIN_OVERLAP_TOLERANCE_PIXELS = 2
PROBE_DIRECTIONS = np.exp(2j * np.pi * np.arange(8) / 8)

Coordinate = Annotated[float, Field(ge=-1e9, le=1e9)]


class Shape(BaseModel):
    label: str
    points: list[tuple[Coordinate, Coordinate]] = Field(max_length=MAX_POINTS)
    shape_type: str | None = None
    mask: Base64Bytes | None = None

    @property
    def kind(self) -> str:
        return self.shape_type or "polygon"

    @property
    def is_line(self) -> bool:
        """Whether it has no area, like the line of a scale bar or a dimension."""
        return self.kind in ("point", "points", "line") or (self.kind == "linestrip" and not self._is_closed())

    def build_ring(self) -> Floats:
        """Return the outline as (x, y) in pixels, shape (n, 2). For a mask, return its bounding box."""
        match self.kind, self.points:
            case "polygon" | "linestrip" | "rectangle" | "oriented_rectangle", [_, _, _, *_]:
                return np.array(self.points)
            case "rectangle" | "mask", [(left, top), (right, bottom)]:
                return np.array([(left, top), (right, top), (right, bottom), (left, bottom)])
            case "circle", [centre, edge]:
                rotations = np.exp(2j * np.pi * np.arange(CIRCLE_POINTS) / CIRCLE_POINTS)
                return as_points(complex(*centre) + (complex(*edge) - complex(*centre)) * rotations)
        text = f"the shape {self.label!r}, a {self.kind} of {len(self.points)} points, cannot be filled"
        raise SectionError(text, "invalid_shape", label=self.label, shape_type=self.kind, point_count=len(self.points))

    def draw_into(self, image: Mask, value: int) -> None:
        """Set the pixels of `image` whose centres lie inside the shape to `value`."""
        if self.kind != "mask":
            fill_rings(image, [self.build_ring()], value)
            return
        left, top = self.build_ring()[0].astype(np.intp)
        rows, columns = np.nonzero(np.asarray(decode_image(self.mask or b"").image.convert("L")))
        rows += top
        columns += left
        in_bounds = (rows >= 0) & (rows < image.shape[0]) & (columns >= 0) & (columns < image.shape[1])
        image[rows[in_bounds], columns[in_bounds]] = value

    def _is_closed(self) -> bool:
        if len(self.points) < 4:
            return False
        strip = as_curve(np.array(self.points))
        edge_lengths = np.abs(np.diff(strip))
        return bool(abs(strip[-1] - strip[0]) <= min(edge_lengths.max(), MAX_OPENING_FRACTION * edge_lengths.sum()))


class Document(BaseModel):
    shapes: list[Shape] = Field(max_length=MAX_SHAPES)
    height: PositiveInt = Field(alias="imageHeight")
    width: PositiveInt = Field(alias="imageWidth")


def read_labelme(content: bytes) -> LabelImage:
    """Rasterize the shapes by pixel centre, later ones over earlier ones. The photograph is not needed."""
    document = _parse_document(content)
    check_image_size(document.width, document.height)
    shapes = [shape for shape in document.shapes if parse_part_name(shape.label) != IGNORED_LABEL]
    areas = [shape for shape in shapes if not shape.is_line]
    _check_open_lines([shape for shape in shapes if shape.is_line], areas)
    _check_rasterization_cost(areas, document.height)

    classes = {_get_class_key("background"): LabelClass("the area outside all shapes", BACKGROUND)}
    for shape in areas:
        classes.setdefault(_get_class_key(shape.label), create_named_class(shape.label))
    if len(classes) == 1:
        raise SectionError("the mask is empty: it has only background", "empty_mask")
    if len(classes) > MAX_CLASSES:
        text = f"it has {len(classes)} labels; the limit is {MAX_CLASSES}"
        raise SectionError(text, "invalid_label_count", label_count=len(classes), max_labels=MAX_CLASSES)
    indexed_shapes = [(shape, list(classes).index(_get_class_key(shape.label))) for shape in areas]
    image = LabelImage(np.zeros((document.height, document.width), np.uint8), tuple(classes.values()))
    for shape, class_index in indexed_shapes:
        shape.draw_into(image.indices, class_index)
    _restore_covered_rivet(image, indexed_shapes)
    return image


def _parse_document(content: bytes) -> Document:
    try:
        return Document.model_validate_json(decode_label_file(content))
    except ValidationError as error:
        first_error = error.errors(include_input=False)[0]
        location = ".".join(map(str, first_error["loc"]))
        if first_error["type"] == "too_long" and location.endswith("points"):
            text = f"a shape has more than {MAX_POINTS:,} points: simplify its outline"
            raise SectionError(text, "shape_too_many_points", max_points=MAX_POINTS) from error
        text = f"it is not a LabelMe file: {location}{': ' if location else ''}{first_error['msg']}"
        raise SectionError(text, "invalid_labelme_file", location=location, detail=first_error["msg"]) from error


def _get_class_key(label: str) -> int | str:
    """Return one key for all labels of a part. Middle sheets are keyed by name, as a joint may have two."""
    part = parse_part_name(label)
    return label.casefold().strip() if part in (None, MIDDLE) else part


def _check_open_lines(lines: Sequence[Shape], areas: Sequence[Shape]) -> None:
    """Raise `SectionError` if a part was outlined with an open line, which has no area."""
    area_keys = {_get_class_key(shape.label) for shape in areas}
    for shape in lines:
        if len(shape.points) > 2 and (
            parse_part_name(shape.label) in (BACKGROUND, *PART_NAMES) or _get_class_key(shape.label) in area_keys
        ):
            text = f"the shape {shape.label!r} is an open {shape.kind}, which has no area: draw a polygon"
            raise SectionError(text, "open_shape", label=shape.label, shape_type=shape.kind)


def _check_rasterization_cost(areas: Sequence[Shape], height: int) -> None:
    vertical_length = 0.0
    for shape in areas:
        y = shape.build_ring()[:, 1].clip(0, height)
        vertical_length += np.abs(y - np.roll(y, 1)).sum()
    if vertical_length > MAX_VERTICAL_LENGTH * height:
        point_count = sum(len(shape.points) for shape in areas)
        text = f"its {point_count:,} points zigzag too much to be the outlines of a joint"
        raise SectionError(text, "shapes_too_complex", point_count=point_count)


def _restore_covered_rivet(image: LabelImage, indexed_shapes: Sequence[tuple[Shape, int]]) -> None:
    """Restore, in place, the rivet pixels that later sheets cover. `indexed_shapes` is in drawing order.

    A sheet that only crosses the rivet or slightly overlaps its edge does not define its outline. A sheet with a vertex
    deep inside the rivet may be meant to trim it, which is ambiguous and raises `SectionError`. If the rivet's own
    shapes have no legs, the drawing order is kept.
    """
    rivet_index = min(image.find_classes(RIVET), default=None)
    if rivet_index is None:
        rivet_index = find_rivet(image).class_index
    rivet_mask = np.zeros_like(image.indices)
    later_sheets = []
    class_indices = [class_index for _, class_index in indexed_shapes]
    first = class_indices.index(rivet_index) if rivet_index in class_indices else len(class_indices)
    for shape, class_index in indexed_shapes[first:]:
        if class_index == rivet_index:
            shape.draw_into(rivet_mask, 1)
        elif image.classes[class_index].part == BACKGROUND:
            shape.draw_into(rivet_mask, 0)
        else:
            later_sheets.append(shape)
    covered = rivet_mask.view(np.bool_) & (image.indices != rivet_index)
    if not covered.any():
        return
    try:
        ring = find_rivet(LabelImage(rivet_mask, (LabelClass("", BACKGROUND), LabelClass("")))).ring
    except SectionError:
        return
    rivet_size = max(np.ptp(ring.real), np.ptp(ring.imag))
    tolerance = max(OVERLAP_TOLERANCE_FRACTION * rivet_size, MIN_OVERLAP_TOLERANCE_PIXELS)
    for sheet in later_sheets:
        if _has_vertex_inside(sheet, rivet_mask, tolerance):
            raise SectionError(
                f"the shape {sheet.label!r} covers some of the rivet, so the rivet's outline is ambiguous: "
                "draw the rivet last, or move the shape off it",
                "shape_covers_rivet",
                label=sheet.label,
            )
    image.indices[covered] = rivet_index


def _has_vertex_inside(shape: Shape, rivet_mask: Mask, depth: float) -> bool:
    """Return whether a vertex of `shape` lies at least `depth` pixels inside `rivet_mask`."""
    if shape.kind == "mask":
        shape_mask = np.zeros_like(rivet_mask)
        shape.draw_into(shape_mask, 1)
        y, x = np.nonzero(shape_mask & rivet_mask)
    else:
        x, y = shape.build_ring().T
    is_inside = np.ones(len(x), np.bool_)
    for offset in (0, *(depth * PROBE_DIRECTIONS)):
        rows = (y + offset.imag).clip(0, rivet_mask.shape[0] - 1).astype(np.intp)
        columns = (x + offset.real).clip(0, rivet_mask.shape[1] - 1).astype(np.intp)
        is_inside &= rivet_mask[rows, columns] > 0
    return bool(is_inside.any())
