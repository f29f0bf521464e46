"""Reading a PNG, TIFF, JPEG or BMP file as a `LabelImage`, with the class names of its label map."""

from collections.abc import Callable, Sequence

import numpy as np
from PIL import Image
from pydantic import ValidationError

from spr_runtime.errors import SectionError
from spr_runtime.section.mask_format import COLOURS, METADATA_KEY, MaskMetadata
from spr_runtime.section.outlines import BACKGROUND, CLASSES
from spr_runtime.section_io.decoding import Colours, Raster, build_raster, compute_colour_distances, decode_image
from spr_runtime.section_io.denoising import MAX_LABEL_COLOUR_DISTANCE, remove_colour_noise
from spr_runtime.section_io.label_image import IGNORED_LABEL, FileScale, LabelClass, LabelImage, create_named_class
from spr_runtime.section_io.label_maps import Label
from spr_runtime.section_io.palette import MIN_COLOURS, find_palette, quantize_image

UNMATCHED_CLASS = LabelClass("an area without a flat colour", IGNORED_LABEL)


def read_image(content: bytes, load_labels: Callable[[], Sequence[Label]]) -> LabelImage:
    """Read an image file. `load_labels` returns its label map, and is not called for a mask from `save_mask`."""
    image, scale, is_lossy = decode_image(content)
    metadata = None
    if METADATA_KEY in image.info:
        scale, metadata = _read_mask_metadata(image)
        labels: Sequence[Label] = [Label(CLASSES[part], part, colour) for part, colour in enumerate(COLOURS)]
    else:
        labels = load_labels()
    raster = remove_colour_noise(build_raster(image), _list_colours(labels))
    palette = find_palette(raster, is_lossy)
    classes = _build_classes(palette.colours, labels, raster)
    label_image = LabelImage(quantize_image(raster, palette), (*classes, UNMATCHED_CLASS), scale)
    return label_image._replace(origin=metadata.origin, model_basis=metadata.model_basis) if metadata else label_image


def _read_mask_metadata(image: Image.Image) -> tuple[FileScale, MaskMetadata]:
    try:
        metadata = MaskMetadata.model_validate_json(image.info[METADATA_KEY])
    except ValidationError as error:
        raise SectionError("the metadata with its scale and origin is damaged", "corrupt_mask_metadata") from error
    is_resized = sorted(metadata.size) != sorted(image.size)
    rejection_reason = "it has been resized since it was written" if is_resized else None
    return FileScale(metadata.pixel_mm, metadata.pixel_mm, rejection_reason), metadata


def _list_colours(labels: Sequence[Label]) -> Colours:
    return np.array([label.colour for label in labels if label.colour], np.float32).reshape(-1, 3)


def _build_classes(colours: Colours, labels: Sequence[Label], raster: Raster) -> list[LabelClass]:
    classes = []
    for colour, label in zip(colours, _match_labels(colours, labels, raster), strict=True):
        if raster.transparent_colour is not None and np.array_equal(colour, raster.transparent_colour):
            classes.append(LabelClass("the transparent area", BACKGROUND))
        elif label:
            classes.append(create_named_class(label.name))
        elif np.ptp(colour) == 0:
            classes.append(LabelClass(f"the value {colour[0]:g}"))
        else:
            classes.append(LabelClass("the colour " + ",".join(f"{level:g}" for level in colour)))
    return classes


def _match_labels(colours: Colours, labels: Sequence[Label], raster: Raster) -> list[Label | None]:
    """Return the label of each colour: matched by colour, or by id if that matches more of the main colours."""
    id_colours = raster.get_id_colours(np.array([label.id for label in labels], np.intp))
    by_id = _match_mutually_nearest(colours, labels, id_colours, 0.5)
    coloured_labels = [label for label in labels if label.colour]
    by_colour = _match_mutually_nearest(colours, coloured_labels, _list_colours(labels), MAX_LABEL_COLOUR_DISTANCE)
    return max(by_colour, by_id, key=lambda matches: len(set(matches[:MIN_COLOURS]) - {None}))


def _match_mutually_nearest(
    colours: Colours, labels: Sequence[Label], label_colours: Colours, max_distance: float
) -> list[Label | None]:
    """Return, for each colour, the label that is its mutual nearest neighbour within `max_distance`, or None."""
    matches: list[Label | None] = [None] * len(colours)
    distances = compute_colour_distances(colours, label_colours)
    for column, label in enumerate(labels):
        row = int(distances[:, column].argmin())
        if distances[row, column] < max_distance and distances[row].argmin() == column:
            matches[row] = label
    return matches
