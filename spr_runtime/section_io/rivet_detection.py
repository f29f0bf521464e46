"""Detection of the rivet by its shape (symmetric, with a head, a neck and two legs), and of its coordinate frame.

Outlines are complex points x + iy, shape (n,), in pixels with y up. A *local* outline is in the rivet's frame.
"""

import cmath
import math
from typing import NamedTuple

import numpy as np

from spr_runtime.array_types import Floats
from spr_runtime.errors import SectionError
from spr_runtime.section.contours import compute_node_coordinates, trace_rings
from spr_runtime.section.curves import Curve, as_curve, compute_signed_area, find_extreme_crossings, find_ring_crossings
from spr_runtime.section.outlines import BACKGROUND, RIVET, Mask
from spr_runtime.section_io.label_image import LabelImage
from spr_runtime.section_io.marks import remove_thin_lines

WRONG_PARTS_HINT = "are the colours or labels on the wrong parts?"

# The image is downsampled to about the first pixel count, and to the second if that shows no rivet.
SEARCH_PIXEL_COUNTS = (120_000, 1_500_000)
MIN_REGION_PIXELS = 100
MAX_CANDIDATES = 12
MIN_SECOND_RIVET_AREA_FRACTION = 0.4
# Fractions of the rivet's width.
MIN_HEAD_WIDTH_FRACTION = 0.75
MAX_ASYMMETRY = 0.06
# Fractions of the head's width.
MAX_NECK_WIDTH_FRACTION = 0.93
MAX_CROWN_DROP_FRACTION = 0.08
MIN_HEIGHT_FRACTION = 0.22  # inside a border, the background over a protruding head is shaped like a very flat rivet
MIN_TILT_OUTLIER_FRACTION = 0.002
CROWN_OFFSETS = np.linspace(-0.35, 0.35, 15)
# Fractions of the rivet's height.
HEAD_HEIGHT_FRACTION = 0.35  # the legs flare unevenly, so only this top part determines the axis
MIN_BORE_DEPTH_FRACTION = 0.15
HEAD_DEPTHS = np.linspace(0.02, 0.25, 12)
NECK_DEPTHS = np.linspace(0.3, 0.8, 12)

SYMMETRY_POINT_COUNT = 100
SYMMETRY_STEP_DEGREES = 2
FRAME_ITERATIONS = 5


class RivetFrame(NamedTuple):
    """`origin` is the top of the head on the axis. `x_axis` is the unit vector to the right, with the head up."""

    origin: complex
    x_axis: complex

    def to_local(self, curve: Curve) -> Curve:
        """Return `curve` as x + iz, with x to the right of the axis and z up from the top of the head."""
        return (curve - self.origin) / self.x_axis

    def to_image(self, curve: Curve) -> Curve:
        """Invert `to_local`."""
        return self.origin + self.x_axis * curve


class DetectedRivet(NamedTuple):
    """The rivet's class, outline and frame, accurate to a few pixels."""

    class_index: int
    ring: Curve
    frame: RivetFrame

    @property
    def head_width(self) -> float:
        """The head diameter in pixels."""
        return measure_head_width(self.frame.to_local(self.ring))


class _Region(NamedTuple):
    """One connected region of a class."""

    class_index: int
    ring: Curve
    pixel_count: float
    touched_edge_count: int


def find_rivet(image: LabelImage) -> DetectedRivet:
    """Return the one rivet-shaped region among those labelled as rivet or, if there are none, the unlabelled ones."""
    rivet_classes = image.find_classes(RIVET)
    unlabelled = {index for index, label_class in enumerate(image.classes) if label_class.part is None}
    if rivet := _search_classes(image.indices, rivet_classes or unlabelled):
        return rivet
    if rivet_classes:
        return _find_atypical_rivet(image, rivet_classes)
    raise _build_missing_rivet_error()


def fit_frame(ring: Curve, initial: RivetFrame | None = None) -> RivetFrame:
    """Return the frame of a rivet's outline, in the outline's unit. With `initial`, skip the coarse search."""
    frame = initial or _estimate_frame(ring)
    for _ in range(FRAME_ITERATIONS):
        tilt = _estimate_tilt(frame.to_local(ring))
        frame = frame._replace(x_axis=frame.x_axis * cmath.exp(1j * tilt))
        local = frame.to_local(ring)
        head_top = complex(_estimate_axis_offset(local), local.imag.max())
        frame = frame._replace(origin=frame.origin + frame.x_axis * head_top)
    return frame


def measure_head_width(local: Curve) -> float:
    """Return the head diameter of a local outline, in the outline's unit."""
    return float(np.ptp(local.real[local.imag > HEAD_HEIGHT_FRACTION * local.imag.min()]))


def _search_classes(indices: Mask, class_indices: set[int]) -> DetectedRivet | None:
    for step in _list_downsampling_steps(indices):
        if rivet := _select_rivet(_find_regions(indices, class_indices, step)):
            return rivet
    return None


def _list_downsampling_steps(indices: Mask) -> list[int]:
    return sorted({math.ceil(math.sqrt(indices.size / count)) for count in SEARCH_PIXEL_COUNTS}, reverse=True)


def _find_regions(indices: Mask, class_indices: set[int], step: int) -> list[_Region]:
    """Return the regions of these classes in the image downsampled by `step`, the largest first."""
    coarse = remove_thin_lines(indices[step // 2 :: step, step // 2 :: step]) if min(indices.shape) > step else indices
    height, width = coarse.shape
    x, y = compute_node_coordinates(height, width)
    y = -y
    regions = []
    for class_index in class_indices:
        for ring in map(as_curve, trace_rings((coarse == class_index) - np.float32(0.5), x, y)):
            if (pixel_count := compute_signed_area(ring)) > MIN_REGION_PIXELS:
                margins = (ring.real.min(), width - ring.real.max(), -ring.imag.max(), height + ring.imag.min())
                touched_edge_count = sum(1 for margin in margins if margin < 0.25)
                regions.append(_Region(class_index, step * ring, pixel_count, touched_edge_count))
    return sorted(regions, key=lambda region: region.pixel_count, reverse=True)


def _select_rivet(regions: list[_Region]) -> DetectedRivet | None:
    """Return the widest rivet-shaped region. The content of the bore is narrower, but may have that shape too."""
    candidates = [region for region in regions if region.touched_edge_count < 2][:MAX_CANDIDATES]
    rivet = None
    for region in sorted(candidates, key=lambda region: _compute_bounding_radius(region.ring), reverse=True):
        if rivet and not _is_second_rivet_candidate(region.ring, rivet.ring):
            continue
        if frame := _match_rivet_shape(region.ring):
            if rivet:
                raise SectionError("the image has more than one joint: crop it to one", "multiple_joints")
            rivet = DetectedRivet(region.class_index, region.ring, frame)
    return rivet


def _find_atypical_rivet(image: LabelImage, rivet_classes: set[int]) -> DetectedRivet:
    """Accept the region labelled as rivet if it is merely symmetric, unless another class is rivet-shaped."""
    other_classes = set(range(len(image.classes))) - rivet_classes - image.find_classes(BACKGROUND)
    if other := _search_classes(image.indices, other_classes):
        description = image.classes[other.class_index].description
        text = f"{description} is on the rivet: {WRONG_PARTS_HINT}"
        raise SectionError(text, "label_on_wrong_part", label_class=description, part="rivet")
    regions = _find_regions(image.indices, rivet_classes, _list_downsampling_steps(image.indices)[-1])
    if not regions:
        raise _build_missing_rivet_error()
    largest = regions[0]
    if largest.touched_edge_count:
        text = f"the part labelled rivet touches the image's edge: is it cropped too close, or {WRONG_PARTS_HINT}"
        raise SectionError(text, "rivet_label_touches_edge")
    try:
        return DetectedRivet(largest.class_index, largest.ring, fit_frame(largest.ring))
    except SectionError as error:
        raise SectionError(f"{error.reason.text}: {WRONG_PARTS_HINT}", error.reason.code) from error


def _build_missing_rivet_error() -> SectionError:
    return SectionError(
        "the image has no rivet: no region has a head and two legs. "
        "Is it unlabelled or too small, or is the image cropped too close?",
        "rivet_not_found",
    )


def _build_shape_error() -> SectionError:
    return SectionError("the part labelled rivet is not shaped like a rivet", "invalid_rivet_shape")


def _compute_bounding_radius(ring: Curve) -> float:
    return float(np.abs(ring - ring.mean()).max())


def _is_second_rivet_candidate(ring: Curve, rivet: Curve) -> bool:
    distance = float(abs(ring.mean() - rivet.mean()))
    return distance > _compute_bounding_radius(rivet) and compute_signed_area(
        ring
    ) > MIN_SECOND_RIVET_AREA_FRACTION * compute_signed_area(rivet)


def _match_rivet_shape(ring: Curve) -> RivetFrame | None:
    """Return the frame of `ring` if it is rivet-shaped. Sheets and slugs have no neck under their closed end."""
    try:
        frame = fit_frame(ring)
    except SectionError:
        return None
    local = frame.to_local(ring)
    return frame if _has_head(local) and _has_legs(local) else None


def _has_head(local: Curve) -> bool:
    """Return whether the outline has a flat top, is nearly at its widest just below it, and then narrows to a neck."""
    height = -local.imag.min()
    head_width = 2 * np.minimum(*_measure_half_widths(local, -height * HEAD_DEPTHS)).max()
    neck_width = 2 * np.maximum(*_measure_half_widths(local, -height * NECK_DEPTHS)).min()
    _, top = find_extreme_crossings(local, head_width * CROWN_OFFSETS)
    is_flat = top.min() > -MAX_CROWN_DROP_FRACTION * head_width
    is_tall = height > MIN_HEIGHT_FRACTION * head_width
    is_widest = head_width > MIN_HEAD_WIDTH_FRACTION * np.ptp(local.real)
    return bool(is_flat and is_tall and is_widest and neck_width < MAX_NECK_WIDTH_FRACTION * head_width)


def _has_legs(local: Curve) -> bool:
    """Return whether the outline extends well below the roof of its bore on both sides."""
    roof = min(find_ring_crossings(local, 0.0), default=-np.inf)
    left_tip = local.imag[local.real < 0].min(initial=0)
    right_tip = local.imag[local.real > 0].min(initial=0)
    return bool(roof - max(left_tip, right_tip) > -MIN_BORE_DEPTH_FRACTION * min(left_tip, right_tip))


def _measure_half_widths(local: Curve, heights: Floats) -> tuple[Floats, Floats]:
    """Return the outline's extent to the left and to the right of the axis at `heights`, each of shape (n,)."""
    transposed = 1j * local.conj()
    leftmost, rightmost = find_extreme_crossings(transposed, heights)
    return -leftmost, rightmost


def _estimate_frame(ring: Curve) -> RivetFrame:
    """Return the frame on the best axis of symmetry, with the head at the rivet's closed end."""
    next_points = np.roll(ring, -1)
    cross_products = (ring.conj() * next_points).imag
    centroid = complex((cross_products * (ring + next_points)).sum() / (3 * cross_products.sum()))
    sample_indices = np.linspace(0, len(ring), SYMMETRY_POINT_COUNT, endpoint=False).astype(np.intp)
    x_axes = np.exp(1j * np.radians(np.arange(0, 180, SYMMETRY_STEP_DEGREES)))
    asymmetries = _compute_asymmetries(ring[sample_indices] - centroid, x_axes)
    x_axis = complex(x_axes[asymmetries.argmin()])

    local = RivetFrame(centroid, x_axis).to_local(ring)
    web = find_ring_crossings(local, 0.0)
    if asymmetries.min() > MAX_ASYMMETRY * np.ptp(local.real) or not web:
        raise _build_shape_error()
    height_above_web = local.imag.max() - max(web)
    height_below_web = min(web) - local.imag.min()
    if height_above_web > height_below_web:
        x_axis = -x_axis
        local = -local
    return RivetFrame(centroid + 1j * x_axis * local.imag.max(), x_axis)


def _compute_asymmetries(points: Curve, normals: Curve) -> Floats:
    """Return, for the mirror line normal to each of `normals`, the mean distance from a mirrored point to `points`."""
    mirrored = -(normals[:, None] ** 2) * points.conj()
    # |a - b|^2 = |a|^2 + (|b|^2 - 2 a.b), and the bracket for all pairs is one matrix product.
    left = np.stack((points.real, points.imag, np.abs(points) ** 2), axis=1, dtype=np.float32)
    right = np.stack((-2 * mirrored.real, -2 * mirrored.imag, np.ones(mirrored.shape)), dtype=np.float32)
    brackets = (left @ right.reshape(3, -1)).min(axis=0).reshape(mirrored.shape)
    distances: Floats = np.sqrt(np.maximum(np.abs(points) ** 2 + brackets, 0)).mean(axis=1)
    return distances


def _estimate_tilt(local: Curve) -> float:
    """Return the angle of the head's top surface in radians, from its heights at equal radii left and right."""
    width = measure_head_width(local)
    radii = np.linspace(0.1, 0.45, 40) * width
    _, left = find_extreme_crossings(local, -radii)
    _, right = find_extreme_crossings(local, radii)
    rises = right - left
    if np.isnan(rises).any():
        raise _build_shape_error()
    # Chips and specks are rejected as outliers; least squares then averages out the pixel steps.
    residuals = np.abs(rises - np.median(rises / radii) * radii)
    inliers = residuals <= max(3 * np.median(residuals), MIN_TILT_OUTLIER_FRACTION * width)
    return float(np.arctan(rises[inliers] @ radii[inliers] / (2 * radii[inliers] @ radii[inliers])))


def _estimate_axis_offset(local: Curve) -> float:
    """Return the x of the head's centre: the interquartile mean of its midpoints at 40 heights."""
    heights = local.imag.max() - np.linspace(0.02, HEAD_HEIGHT_FRACTION, 40) * np.ptp(local.imag)
    left, right = _measure_half_widths(local, heights)
    midpoints = np.sort((right - left) / 2)
    return float(midpoints[10:-10].mean())
