"""Conversion of contours to a left and a right `Side` in mm, with each sheet trimmed to its reliable extent.

A sheet's label may end short of the image's edge, with a slanted or rounded end face. No measure may be taken there.
Rings are complex points r + iz in mm, shape (n,).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from spr_runtime.errors import SectionError
from spr_runtime.section.curves import Curve, as_points, clip_ring, compute_signed_area, find_extreme_crossings
from spr_runtime.section.geometry import OVERLAP_MM
from spr_runtime.section.outlines import BOTTOM, MIDDLE, MIDDLE2, PART_NAMES, RIVET, TOP, Rings, Side
from spr_runtime.section_io.contours import IMAGE_EDGE, Contour, PartContours
from spr_runtime.section_io.label_image import LabelClass
from spr_runtime.section_io.layout import build_one_sided_error
from spr_runtime.section_io.rivet_detection import WRONG_PARTS_HINT, RivetFrame, measure_head_width

MAX_CHIP_AREA_FRACTION = 0.1  # of the rivet's main piece

# In head radii.
FRAGMENT_MARGIN = 0.15  # around the rivet's bounding box, for slugs and chips
MIN_SQUARE_END_HEIGHT = 0.1
SHEET_START_RADIUS = 1.2  # every sheet begins inside this radius
HEAD_CLEARANCE_RADIUS = 0.5  # inside this radius, no sheet lies over the head
MAX_BUTTON_RADIUS = 1.35
TAPER_WINDOW = 0.08
TAPER_SAMPLE_SPACING = 0.004
SLOPE_WINDOW = 0.15
MAX_FLAW_WIDTH = 0.03
MAX_FLAW_DEPTH = 0.035
FLAW_SAMPLE_SPACING = 0.002

MIN_FLAW_PIXELS = 1.5
MAX_TAPER_SLOPE = 0.06  # a surface that approaches the opposite one more steeply belongs to the end face
MAX_LEVEL_SLOPE = 0.03
# Up to 45 degrees, a wedge's height exceeds the shortest distance through it by less than this factor.
WEDGE_THICKNESS_FACTOR = 1.5


def split_sides(
    contours: PartContours, frame: RivetFrame, pixel_mm: float, classes: Sequence[LabelClass]
) -> tuple[Side, Side]:
    """Return the left and the right side in mm, with z = 0 at the top of the head."""
    left = _SideBuilder(contours, frame, pixel_mm, classes, is_left=True)
    right = _SideBuilder(contours, frame, pixel_mm, classes, is_left=False)
    return left.build_side(), right.build_side()


@dataclass(frozen=True)
class _SideBuilder:
    contours: PartContours
    frame: RivetFrame
    pixel_mm: float
    classes: Sequence[LabelClass]
    is_left: bool

    @property
    def step_mm(self) -> float:
        """The pixel size after downsampling."""
        return self.contours.step * self.pixel_mm

    def build_side(self) -> Side:
        main, *chips = self.contours.by_part[RIVET]
        rivet = self._convert_to_mm(main.ring)
        head_radius_mm = measure_head_width(rivet) / 2
        self._find_visible_radius(RIVET, [main], np.inf)  # raises if any of the rivet is occluded
        chips = [chip for chip in chips if _is_near_rivet(self._convert_to_mm(chip.ring), rivet, allow_partial=True)]
        if chips and compute_signed_area(chips[0].ring) > MAX_CHIP_AREA_FRACTION * compute_signed_area(main.ring):
            raise SectionError(f"the rivet is in several large pieces: {WRONG_PARTS_HINT}", "fragmented_rivet")
        body = _smooth_surface_flaws(self._clip_to_side(main), 0, head_radius_mm, self.step_mm)
        parts = {RIVET: _build_rings([body, *map(self._clip_to_side, chips)], np.inf)}
        for part in (TOP, MIDDLE, MIDDLE2, BOTTOM):
            if self.contours.by_part[part]:
                parts[part] = self._build_sheet(part, rivet, head_radius_mm)
        return Side.from_parts(parts)

    def _build_sheet(self, part: int, rivet: Curve, head_radius_mm: float) -> Rings:
        """Return the sheet up to its first occlusion or its end face, without unrelated regions of its class."""
        main, *fragments = self._select_sheet_contours(part, rivet, head_radius_mm)
        max_radius_mm = self._find_visible_radius(part, [main, *fragments], head_radius_mm)
        sheet = self._clip_to_side(main)
        if (sheet.imag[sheet.real < HEAD_CLEARANCE_RADIUS * head_radius_mm] > 0).any():
            text = f"the {PART_NAMES[part]} extends over the rivet's head: does a frame or a line have its colour?"
            raise SectionError(text, "sheet_over_head", part=PART_NAMES[part])
        is_occluded = np.isfinite(max_radius_mm)
        if is_occluded:
            sheet = clip_ring(sheet, max_radius_mm - sheet.real)
        if part == TOP:
            sheet = _smooth_surface_flaws(sheet, SHEET_START_RADIUS * head_radius_mm, head_radius_mm, self.step_mm)
        # If the image's edge cuts a lower sheet square, any taper is the button's wall and not an end face.
        if part == TOP or not (is_occluded and _has_square_end(sheet, head_radius_mm, self.step_mm)):
            intact_mm = _find_intact_radius(sheet, head_radius_mm, self.step_mm, include_underside=part != TOP)
            if part == BOTTOM:
                intact_mm = _extend_over_button_wall(sheet, intact_mm, head_radius_mm)
            elif part == TOP and _has_sloping_end(sheet, intact_mm, head_radius_mm, self.step_mm):
                intact_mm = head_radius_mm
            # A sheet that ends this close to the head is measured, but gives no head height.
            min_radius_mm = head_radius_mm + 0.8 * OVERLAP_MM
            max_radius_mm = min(max_radius_mm, max(intact_mm, min_radius_mm))
        return _build_rings([sheet, *map(self._clip_to_side, fragments)], max_radius_mm)

    def _select_sheet_contours(self, part: int, rivet: Curve, head_radius_mm: float) -> list[Contour]:
        """Return the contour of the sheet beside the head, followed by those of its slug and chips."""
        contours = self.contours.by_part[part]
        halves = {index: half for index, half in enumerate(map(self._clip_to_side, contours)) if len(half) > 2}
        areas_beside_head = {
            index: compute_signed_area(half)
            for index, half in halves.items()
            if half.real.min() < SHEET_START_RADIUS * head_radius_mm and half.real.max() > head_radius_mm
        }
        if not areas_beside_head:
            raise build_one_sided_error(part)
        main = max(areas_beside_head, key=areas_beside_head.__getitem__)
        fragments = [index for index, half in halves.items() if index != main and _is_near_rivet(half, rivet)]
        return [contours[index] for index in (main, *fragments)]

    def _find_visible_radius(self, part: int, contours: Sequence[Contour], min_radius_mm: float) -> float:
        """Return the radius of the first occluded point, or inf. Raise `SectionError` if within `min_radius_mm`."""
        points = self.frame.to_local(np.concatenate([contour.occluded_points for contour in contours]))
        radii = self.pixel_mm * (-points.real if self.is_left else points.real)
        occluders = np.concatenate([contour.occluders for contour in contours])[radii >= 0]
        radii = radii[radii >= 0]
        if not len(radii):
            return np.inf
        if radii.min() > min_radius_mm:
            return float(radii.min())
        occluder = occluders[radii.argmin()]
        if occluder != IMAGE_EDGE:
            description = self.classes[occluder].description
            raise SectionError(
                f"{description} hides some of the {PART_NAMES[part]} in the joint, and is not a part: "
                "remove it, or name it rivet, top, middle, bottom or background",
                "part_occluded",
                label_class=description,
                part=PART_NAMES[part],
            )
        location = "" if part == RIVET else " in the joint"
        text = f"the image is cropped too close: its edge cuts the {PART_NAMES[part]}{location}"
        raise SectionError(text, "part_cropped", part=PART_NAMES[part])

    def _convert_to_mm(self, curve: Curve) -> Curve:
        """Return `curve` in the rivet's frame, with r positive on this side. A ring keeps its orientation."""
        local = self.pixel_mm * self.frame.to_local(curve)
        return -local[::-1].conj() if self.is_left else local

    def _clip_to_side(self, contour: Contour) -> Curve:
        ring = self._convert_to_mm(contour.ring)
        return clip_ring(ring, ring.real)


def _is_near_rivet(ring: Curve, rivet: Curve, allow_partial: bool = False) -> bool:
    """Return whether `ring` lies in the rivet's padded bounding box, as slugs and chips do and scale bars do not."""
    margin = FRAGMENT_MARGIN * rivet.real.max()
    is_under_head = (np.abs(ring.real) < rivet.real.max() + margin) & (ring.imag < 0)
    is_in_box = is_under_head & (ring.imag > rivet.imag.min() - margin)
    return bool(is_in_box.any() and (is_under_head.all() or allow_partial))


def _build_rings(halves: Sequence[Curve], max_radius_mm: float) -> Rings:
    if np.isfinite(max_radius_mm):
        halves = [clip_ring(half, max_radius_mm - half.real) for half in halves if len(half)]
    return tuple(as_points(half.real.clip(0) + 1j * half.imag) for half in halves if len(half) > 2)


def _smooth_surface_flaws(ring: Curve, min_radius_mm: float, head_radius_mm: float, pixel_mm: float) -> Curve:
    """Move narrow bumps and nicks of the upper surface beyond `min_radius_mm` onto its running median.

    Otherwise a single speck on the head or on the top sheet would determine the head height.
    """
    radii = np.arange(min_radius_mm + pixel_mm, ring.real.max() - pixel_mm, FLAW_SAMPLE_SPACING * head_radius_mm)
    if not len(radii):
        return ring
    _, upper = find_extreme_crossings(ring, radii)
    half_window = round(MAX_FLAW_WIDTH / FLAW_SAMPLE_SPACING)
    windows = sliding_window_view(np.pad(upper, half_window, mode="edge"), 2 * half_window + 1)
    median = np.sort(windows, axis=1)[:, half_window]
    is_flawed = np.abs(upper - median) > MIN_FLAW_PIXELS * pixel_mm
    if not is_flawed.any():
        return ring
    near_flaw = np.convolve(np.pad(is_flawed, 2), np.ones(5), mode="valid")
    surface = np.interp(ring.real, radii, median)
    in_flaw = np.interp(ring.real, radii, near_flaw, left=0, right=0) > 0
    in_flaw &= ring.imag > surface - MAX_FLAW_DEPTH * head_radius_mm
    return np.where(in_flaw, ring.real + 1j * surface, ring)


def _has_square_end(sheet: Curve, head_radius_mm: float, pixel_mm: float) -> bool:
    lower, upper = find_extreme_crossings(sheet, np.array([sheet.real.max() - pixel_mm]))
    return bool(upper[0] - lower[0] > MIN_SQUARE_END_HEIGHT * head_radius_mm)


def _find_intact_radius(sheet: Curve, head_radius_mm: float, pixel_mm: float, include_underside: bool) -> float:
    """Return the radius at which the end face begins: on the upper surface or, with `include_underside`, on either.

    Return `head_radius_mm` if the sheet tapers all the way from the head.
    """
    radii = np.arange(sheet.real.max() - pixel_mm, head_radius_mm, -TAPER_SAMPLE_SPACING * head_radius_mm)[::-1]
    lower, upper = find_extreme_crossings(sheet, radii)
    thickness = upper - lower
    lag = round(TAPER_WINDOW / TAPER_SAMPLE_SPACING)
    if len(radii) <= lag:
        return head_radius_mm
    tolerance = MAX_TAPER_SLOPE * TAPER_WINDOW * head_radius_mm + pixel_mm
    is_falling = upper[:-lag] - upper[lag:] > tolerance
    is_thinning = thickness[:-lag] - thickness[lag:] > tolerance
    # A sheet that is bent down keeps its thickness, and a top sheet that the rivet drew in thins without falling.
    is_tapering = is_thinning if include_underside else is_thinning & is_falling
    intact = (~is_tapering).nonzero()[0]
    if not len(intact):
        return head_radius_mm

    # The outermost intact window may contain the start of a rounded corner.
    window = np.s_[intact[-1] : intact[-1] + lag + 1]
    loss = np.maximum.accumulate(thickness[window]) - thickness[window]
    if not include_underside:
        loss = np.minimum(loss, np.maximum.accumulate(upper[window]) - upper[window])
    return float(radii[window][(loss < 0.75 * pixel_mm).nonzero()[0][-1]])


def _extend_over_button_wall(sheet: Curve, intact_mm: float, head_radius_mm: float) -> float:
    """Return the radius up to which to use a bottom sheet that is intact up to `intact_mm`.

    The button's wall tapers like an end face, and may contain the minimum thickness. So if the sheet ends just outside
    the wall, its taper is kept as long as it is too thick to be mistaken for that minimum.
    """
    if intact_mm > MAX_BUTTON_RADIUS * head_radius_mm:
        return intact_mm
    radii = np.arange(0, sheet.real.max(), TAPER_SAMPLE_SPACING * head_radius_mm)[1:]
    lower, upper = find_extreme_crossings(sheet, radii)
    thickness = np.nan_to_num(upper - lower, nan=np.inf)
    min_thickness = thickness[radii <= intact_mm].min()
    is_too_thin = (radii > intact_mm) & (thickness < WEDGE_THICKNESS_FACTOR * min_thickness)
    return float(radii[is_too_thin].min(initial=radii[-1]))


def _has_sloping_end(top_sheet: Curve, intact_mm: float, head_radius_mm: float, pixel_mm: float) -> bool:
    """Return whether a top sheet that is intact up to `intact_mm` ends on the slope where the rivet drew it in.

    A head height measured there would be too large by the rest of that slope.
    """
    inner_mm = max(intact_mm - SLOPE_WINDOW * head_radius_mm, head_radius_mm + pixel_mm)
    outer_mm = intact_mm - pixel_mm
    if intact_mm > MAX_BUTTON_RADIUS * head_radius_mm or outer_mm <= inner_mm:
        return False
    _, upper = find_extreme_crossings(top_sheet, np.array([inner_mm, outer_mm]))
    rise_mm = upper[1] - upper[0]
    return bool(rise_mm > max(MAX_LEVEL_SLOPE * (outer_mm - inner_mm), 1.5 * pixel_mm))
