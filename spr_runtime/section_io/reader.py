"""Reading one labelled section: decode the file, find the rivet, assign the parts, extract contours, and scale."""

import codecs
import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from spr_runtime.errors import SectionError
from spr_runtime.section.outlines import RIVET, Mask
from spr_runtime.section.section import Section, check_image_size
from spr_runtime.section_io.contours import extract_part_contours
from spr_runtime.section_io.files import escape_file_name
from spr_runtime.section_io.label_image import LabelImage
from spr_runtime.section_io.label_maps import Label, find_label_map, parse_label_map, read_label_map
from spr_runtime.section_io.layout import assign_parts
from spr_runtime.section_io.marks import build_part_mask, remove_marks, separate_border
from spr_runtime.section_io.rivet_detection import find_rivet, fit_frame, measure_head_width
from spr_runtime.section_io.scale import ScaleOptions, compute_stretch_factors, resolve_scale
from spr_runtime.section_io.sides import split_sides
from spr_runtime.storage import StrPath

# A straight edge that is rotated on the pixel grid, and possibly compressed, deviates by this many pixels.
ROUGHNESS_PIXELS = 1.5
JSON_PREFIXES = (b"{", codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def read_section(
    path: StrPath | bytes,
    pixel_mm: float | None = None,
    head_diameter_mm: float | None = None,
    classes: StrPath | bytes | None = None,
) -> Section:
    """Read a label image or a LabelMe file. Raise `SectionError`, with the cause, if it cannot be measured.

    The scale is `pixel_mm`, or is derived from `head_diameter_mm`, or else must be in the file. The parts are found by
    their layout; `classes` is a label map that names the image's colours or ids. Both files may be given as bytes.
    """
    scale_options = ScaleOptions(pixel_mm, head_diameter_mm)
    if isinstance(path, bytes):
        return _build_section(_load_label_image(path, None, classes), scale_options)
    file = Path(path)
    try:
        return _build_section(_load_label_image(_read_file(file), file, classes), scale_options)
    except SectionError as error:
        # Unlike `with_context`, this escapes the whole text, which may contain the path of a label map.
        code, text, values = error.reason
        values = {**values, "file": escape_file_name(file.name)}
        raise SectionError(escape_file_name(f"{file.name}: {text}"), code, advice=error.advice, **values) from error


def _read_file(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise SectionError(f"cannot read it: {error.strerror}", "section_unreadable", detail=error.strerror) from error


def _load_label_image(content: bytes, path: Path | None, label_map: StrPath | bytes | None) -> LabelImage:
    # These modules import Pillow, which is loaded on first use.
    from spr_runtime.section_io.images import read_image
    from spr_runtime.section_io.labelme import read_labelme

    has_json_suffix = path is not None and path.suffix.lower() == ".json"
    if has_json_suffix or content[:100].lstrip().startswith(JSON_PREFIXES):
        return read_labelme(content)
    return read_image(content, partial(_load_labels, path, label_map))


def _load_labels(image_path: Path | None, label_map: StrPath | bytes | None) -> Sequence[Label]:
    if isinstance(label_map, bytes):
        return parse_label_map(label_map)
    if label_map is not None:
        return read_label_map(Path(label_map))
    default_path = image_path and find_label_map(image_path)
    return read_label_map(default_path) if default_path else ()


def _build_section(image: LabelImage, scale_options: ScaleOptions) -> Section:
    x_factor, y_factor = compute_stretch_factors(image)
    image = image._replace(indices=_stretch_mask(image.indices, x_factor, y_factor))
    image = separate_border(image)
    coarse_rivet = find_rivet(image)
    parts = assign_parts(image, coarse_rivet)
    mask = build_part_mask(image, parts, coarse_rivet.head_width)

    contours = extract_part_contours(mask, coarse_rivet.ring)
    rivet_ring = contours.by_part[RIVET][0].ring
    frame = fit_frame(rivet_ring, coarse_rivet.frame)
    pixel_mm, scale_source = resolve_scale(image, scale_options, measure_head_width(frame.to_local(rivet_ring)))
    sides = split_sides(contours, frame, pixel_mm, image.classes)
    roughness_mm = ROUGHNESS_PIXELS * pixel_mm * max(contours.step, x_factor, y_factor)
    make_mask = partial(remove_marks, mask)
    return Section(
        sides,
        pixel_mm,
        image.origin,
        scale_source,
        make_mask,
        roughness_mm,
        pixel_aspect_ratio=x_factor,
        model_basis=image.model_basis,
    )


def _stretch_mask(mask: Mask, x_factor: float, y_factor: float) -> Mask:
    """Resample to square pixels by nearest neighbour, so that no class appears between two others."""
    if math.isclose(x_factor, y_factor, rel_tol=1e-4):
        return mask
    height = int(mask.shape[0] * y_factor)
    width = int(mask.shape[1] * x_factor)
    check_image_size(width, height)
    rows = ((np.arange(height) + 0.5) / y_factor).astype(np.intp)
    columns = ((np.arange(width) + 0.5) / x_factor).astype(np.intp)
    return mask.take(rows, axis=0).take(columns, axis=1)
