"""The pixel size of a section: from the caller or from TIFF tags, and validated against the head diameter."""

import html
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from spr_runtime.errors import SectionError
from spr_runtime.section.section import ScaleSource, check_length
from spr_runtime.section_io.label_image import FileScale, LabelImage

TiffTags = Mapping[int, Any]

# Head diameters for shanks of 3.35 to 6.5 mm, with a margin for an off-axis cut.
TYPICAL_HEAD_RANGE_MM = (4.5, 10.5)
# A scale from the caller or from `save_mask` is only checked for a wrong unit.
PLAUSIBLE_HEAD_RANGE_MM = (2.0, 40.0)
SCALE_ADVICE = "pass the pixel size (`pixel_mm`) or the head diameter (`head_diameter_mm`)"

WIDTH_TAG = 256
HEIGHT_TAG = 257
DESCRIPTION_TAG = 270
X_RESOLUTION_TAG = 282
Y_RESOLUTION_TAG = 283
RESOLUTION_UNIT_TAG = 296
MM_PER_INCH = 25.4
MM_PER_TAG_UNIT = {2: MM_PER_INCH, 3: 10.0}
MM_PER_UNIT = {
    **dict.fromkeys(("nm", "nanometer", "nanometre"), 1e-6),
    **dict.fromkeys(("um", "micron", "micrometer", "micrometre", "\u00b5m", "\u03bcm", r"\u00b5m", r"\u03bcm"), 1e-3),
    # Pillow decodes the description as Latin-1, which turns a UTF-8 micro sign into two characters.
    **dict.fromkeys(("\u00e2\u00b5m", "\u00ee\u00bcm"), 1e-3),
    **dict.fromkeys(("mm", "millimeter", "millimetre"), 1.0),
    **dict.fromkeys(("cm", "centimeter", "centimetre"), 10.0),
    **dict.fromkeys(("m", "meter", "metre"), 1000.0),
}
PRINT_DPI = (72, 75, 96, 100, 120, 144, 150, 180, 200, 220, 240, 250, 300, 330, 350, 360, 400, 600, 720, 1200)
FINE_PRINT_DPI = (1440, 2400, 2880, 4800, 9600)
EDITOR_DEFAULT_DPI = (72, 96, 300)


@dataclass(frozen=True)
class ScaleOptions:
    """The caller's scale arguments. At most one is set."""

    pixel_mm: float | None
    head_diameter_mm: float | None

    def __post_init__(self) -> None:
        if self.pixel_mm is not None and self.head_diameter_mm is not None:
            raise SectionError("give the pixel size or the head diameter, not both", "conflicting_scales")
        if self.pixel_mm is not None:
            check_length("pixel_mm", self.pixel_mm)
        if self.head_diameter_mm is not None:
            check_length("head_diameter_mm", self.head_diameter_mm)


def compute_stretch_factors(image: LabelImage) -> tuple[float, float]:
    """Return the horizontal and vertical factors that make the pixels square. The smaller one is 1."""
    scale = image.scale
    if scale is None:
        return 1.0, 1.0
    finer_mm = min(scale.width_mm, scale.height_mm)
    return scale.width_mm / finer_mm, scale.height_mm / finer_mm


def resolve_scale(image: LabelImage, options: ScaleOptions, head_pixels: float) -> tuple[float, ScaleSource]:
    """Return the size of a square pixel in mm, and its source. `head_pixels` is the head diameter in such pixels."""
    x_factor, _ = compute_stretch_factors(image)
    min_mm, max_mm = PLAUSIBLE_HEAD_RANGE_MM
    source: ScaleSource
    if options.pixel_mm is not None:
        source = "option"
        pixel_mm = options.pixel_mm / x_factor
    elif options.head_diameter_mm is not None:
        source = "head_diameter"
        pixel_mm = options.head_diameter_mm / head_pixels
    elif image.scale is None:
        raise SectionError("the file has no calibrated scale", "missing_scale", advice=SCALE_ADVICE)
    elif detail := image.scale.rejection_reason:
        text = f"the file has no calibrated scale ({detail})"
        raise SectionError(text, "untrusted_file_scale", advice=SCALE_ADVICE, detail=detail)
    else:
        source = "file"
        pixel_mm = image.scale.width_mm / x_factor
        if image.origin == "measured":
            min_mm, max_mm = TYPICAL_HEAD_RANGE_MM

    head_mm = head_pixels * pixel_mm
    if min_mm <= head_mm <= max_mm:
        return pixel_mm, source
    is_from_file = source == "file"
    owner = "the file's " if is_from_file else ""
    raise SectionError(
        f"at {owner}{pixel_mm:.4g} mm per pixel the head diameter is {head_mm:.4g} mm; "
        f"expected {min_mm:g} to {max_mm:g} mm: check the scale",
        "implausible_file_scale" if is_from_file else "implausible_scale",
        advice=SCALE_ADVICE if is_from_file else None,
        pixel_mm=pixel_mm,
        head_diameter_mm=head_mm,
        min_mm=min_mm,
        max_mm=max_mm,
    )


def read_tiff_scale(tags: TiffTags) -> FileScale | None:
    """Return the pixel size from OME metadata, an ImageJ description or the resolution tags. None if there is none."""
    try:
        scale = _read_ome_scale(tags) or _read_imagej_scale(tags) or _read_resolution_scale(tags)
    except (KeyError, TypeError, ValueError, ZeroDivisionError):
        return None
    if not scale or not all(math.isfinite(length) and length > 0 for length in (scale.width_mm, scale.height_mm)):
        return None
    # Converters copy a print resolution into any of the three forms, as if it were a calibration.
    dpi = MM_PER_INCH / scale.width_mm
    if any(math.isclose(dpi, print_dpi, rel_tol=0.002) for print_dpi in PRINT_DPI + FINE_PRINT_DPI):
        return scale._replace(rejection_reason=_describe_print_resolution(dpi))
    return scale


def _describe_print_resolution(dpi: float) -> str:
    return f"{dpi:.0f} dpi is a print resolution"


def _get_mm_per_unit(unit: str) -> float:
    return MM_PER_UNIT[unit.strip().lower().removesuffix("s")]


def _get_resolution(tags: TiffTags) -> tuple[float, float]:
    """Return the horizontal and vertical resolution, in pixels per unit."""
    x_resolution = float(tags[X_RESOLUTION_TAG])
    return x_resolution, float(tags.get(Y_RESOLUTION_TAG, x_resolution))


def _read_ome_scale(tags: TiffTags) -> FileScale | None:
    element = re.search(r"<(?:\w+:)?Pixels\s[^>]*PhysicalSizeX[^>]*>", str(tags.get(DESCRIPTION_TAG, "")))
    if not element:
        return None
    attributes = {name: html.unescape(value) for name, value in re.findall(r"""(\w+)=["']([^"']*)["']""", element[0])}
    lengths_mm = {}
    reason = None
    for axis, tag, dimension in (("Y", HEIGHT_TAG, "height"), ("X", WIDTH_TAG, "width")):
        unit = attributes.get(f"PhysicalSize{axis}Unit", "um")
        lengths_mm[axis] = float(attributes[f"PhysicalSize{axis}"]) * _get_mm_per_unit(unit)
        size = attributes.get(f"Size{axis}")
        if size and tag in tags and int(size) != tags[tag]:
            reason = f"its OME Size{axis} is {size} but its {dimension} is {tags[tag]}, so it was resized or cropped"
    return FileScale(lengths_mm["X"], lengths_mm["Y"], reason)


def _read_imagej_scale(tags: TiffTags) -> FileScale | None:
    fields = dict(re.findall(r"^(\w+)=(.*)$", str(tags.get(DESCRIPTION_TAG, "")), re.MULTILINE))
    unit = fields.get("unit", "inch").strip()
    if "ImageJ" not in fields or unit == "inch":
        return None
    x_resolution, y_resolution = _get_resolution(tags)
    unit_mm = _get_mm_per_unit(unit)
    # An image editor that saves the file again keeps ImageJ's description, but overwrites the resolution tags.
    reason = None
    tag_unit_mm = MM_PER_TAG_UNIT.get(tags.get(RESOLUTION_UNIT_TAG, 1), unit_mm)
    if tag_unit_mm != unit_mm or x_resolution in EDITOR_DEFAULT_DPI:
        reason = f"its description says {unit}, but its tags have an editor's resolution of {x_resolution:g}"
    return FileScale(unit_mm / x_resolution, _get_mm_per_unit(fields.get("yunit", unit)) / y_resolution, reason)


def _read_resolution_scale(tags: TiffTags) -> FileScale | None:
    unit_mm = MM_PER_TAG_UNIT[tags[RESOLUTION_UNIT_TAG]]
    x_resolution, y_resolution = _get_resolution(tags)
    dpi = x_resolution * MM_PER_INCH / unit_mm
    min_dpi = PRINT_DPI[-1] if unit_mm == MM_PER_INCH else PRINT_DPI[0]
    reason = _describe_print_resolution(dpi) if dpi < min_dpi else None
    return FileScale(unit_mm / x_resolution, unit_mm / y_resolution, reason)
