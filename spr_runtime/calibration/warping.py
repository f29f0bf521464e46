"""Warping a predicted section until it has the calibrated lengths.

Each length has one smooth displacement field: the leg flares for the interlock, the foot sinks for the bottom
thickness, and so on. Parts in contact are displaced together. Each field also changes other lengths, so all amplitudes
are solved for at once. Points and displacements are complex numbers r + iz, in mm.
"""

import math
from collections.abc import Callable, Mapping

import numpy as np

from spr_runtime.array_types import Floats
from spr_runtime.errors import SectionError
from spr_runtime.model.correction import MeasuredSide
from spr_runtime.quantities import BUTTON_MEASURES, MEASURES, NO_INTERLOCK, Geometry
from spr_runtime.recipe.rivet import Rivet
from spr_runtime.section.anatomy import ON_AXIS_MM
from spr_runtime.section.button import BASE_RADIUS_MM, DIAMETER_DEPTH_FRACTION
from spr_runtime.section.curves import Curve, as_curve, as_points, compute_signed_area
from spr_runtime.section.geometry import MIN_INTERLOCK_MM, measure_predicted_side
from spr_runtime.section.measurement import Measurement, Span
from spr_runtime.section.outlines import Side

Lengths = Mapping[str, float]

TOLERANCE_MM = 0.003
MAX_ITERATIONS = 8
MAX_STEP_MM = 0.25  # a longer step could fold an outline over
RIDGE_PENALTY = 0.02  # keeps two lengths with nearly the same end points from tearing the outlines
SHEET_END_MM = 0.1  # the face where the image border cuts a sheet is not part of its upper surface
BULGE_WEIGHT = 0.15  # small, so that the solver prefers the other fields
RESIDUAL_WEIGHTS = {"button_diameter_mm": 0.2, "button_height_mm": 0.5}
"""The other lengths have the weight 1, so they take precedence if the targets conflict."""
OUTWARDS = 1
UPWARDS = 1j


class _PointCloud:
    """The points of all rings of a side in one array, so that a displacement field takes few numpy calls."""

    def __init__(self, side: Side, scale: float) -> None:
        self.side = side
        self.scale = scale
        self.points = as_curve(side.collect_points())
        self.rivet_point_count = sum(map(len, side.rivet))
        sheet = max(side.bottom, key=lambda ring: compute_signed_area(as_curve(ring)))
        start = len(self.points) - sum(map(len, side.bottom))
        for ring in side.bottom:
            if ring is sheet:
                break
            start += len(ring)
        # From its outermost point the ring follows the upper surface inwards, then the axis, then the underside.
        loop = start + np.roll(np.arange(len(sheet)), -int(sheet[:, 0].argmax()))
        on_axis = np.flatnonzero(self.points.real[loop] < ON_AXIS_MM)
        self.upper_indices = loop[: on_axis[0] + 1] if len(on_axis) else loop[:0]
        self.underside_indices = loop[on_axis[-1] :] if len(on_axis) else loop[:0]

    def compute_gaussian(self, centre: complex, width_mm: float) -> Floats:
        """Return Gaussian weights about `centre`, shape (points,). They are 0 on the underside, which the die forms."""
        weights: Floats = np.exp(-0.5 * (np.abs(self.points - centre) / (self.scale * width_mm)) ** 2)
        weights[self.underside_indices] = 0
        return weights

    def find_nearest_index(self, point: complex) -> int:
        return int(np.abs(self.points - point).argmin())

    def displace_points(self, shifts: Curve) -> Side:
        on_axis = self.points.real < ON_AXIS_MM
        points = as_points(self.points + np.where(on_axis, 1j * shifts.imag, shifts))
        point_count = 0

        def take_ring(ring: Floats) -> list[Floats]:
            nonlocal point_count
            point_count += len(ring)
            return [points[point_count - len(ring) : point_count]]

        return self.side.map_rings(take_ring)


def _smoothstep(values: Floats, start: float, end: float) -> Floats:
    """Return 0 up to `start` and 1 from `end`, with a continuous slope."""
    fraction = np.clip((values - start) / (end - start), 0, 1)
    return fraction * fraction * (3 - 2 * fraction)


def _flare_leg(cloud: _PointCloud, lip: complex, tip: complex) -> Curve:
    """Displace the leg outwards below the lip, most at its tip."""
    below_lip = _smoothstep(
        cloud.points.imag, lip.imag + 0.2 * cloud.scale, min(tip.imag, lip.imag - 0.3 * cloud.scale)
    )
    return np.asarray(OUTWARDS * below_lip * cloud.compute_gaussian(tip, 0.9), np.complex128)


def _raise_cut_edge(cloud: _PointCloud, edge: complex, foot: complex) -> Curve:
    return np.asarray(UPWARDS * cloud.compute_gaussian(edge, 0.6))


def _raise_foot(cloud: _PointCloud, foot: complex, underside: complex) -> Curve:
    return np.asarray(UPWARDS * cloud.compute_gaussian(foot, 0.9))


def _swell_button(cloud: _PointCloud, inner: complex, outer: complex) -> Curve:
    """Displace the underside outwards in every region where the sheet is near its minimum thickness."""
    underside = cloud.points[cloud.underside_indices]
    upper = cloud.points[cloud.upper_indices[::2]]
    upper = upper[upper.real < upper.real[0] - SHEET_END_MM]
    vectors = underside[:, None] - upper
    shortest = vectors[np.arange(len(underside)), (vectors.real**2 + vectors.imag**2).argmin(axis=1)]
    thickness = np.abs(shortest) + 1e-9
    excess = np.maximum(thickness - abs(outer - inner), 0)
    shifts = np.zeros_like(cloud.points)
    shifts[cloud.underside_indices] = np.exp(-((excess / (0.35 * cloud.scale)) ** 2)) * shortest / thickness
    return shifts


def _bulge_under_foot(cloud: _PointCloud, foot: complex, underside: complex) -> Curve:
    """Thicken the sheet just under the foot, for a bottom thickness that must exceed an adjacent minimum thickness."""
    shifts = np.zeros_like(cloud.points)
    beside_foot = (cloud.points.real[cloud.underside_indices] - foot.real) / (0.15 * cloud.scale)
    shifts[cloud.underside_indices] = -UPWARDS * BULGE_WEIGHT * np.exp(-0.5 * beside_foot**2)
    return shifts


def _raise_head(cloud: _PointCloud, surface: complex, top: complex) -> Curve:
    head_radius = float(cloud.points.real[: cloud.rivet_point_count].max())
    at_head = _smoothstep(cloud.points.imag, top.imag - 2.2 * cloud.scale, top.imag - cloud.scale)
    beside_head = _smoothstep(cloud.points.real, head_radius, surface.real)
    shifts = UPWARDS * at_head * (1 - beside_head)
    shifts[cloud.underside_indices] = 0
    return shifts


def _sink_under_rim(cloud: _PointCloud, rim: complex, sheet: complex) -> Curve:
    shifts: Curve = np.asarray(-UPWARDS * cloud.compute_gaussian(sheet, 0.5))
    shifts[: cloud.rivet_point_count] = 0
    return shifts


def _deepen_button(cloud: _PointCloud, base: complex, lowest: complex) -> Curve:
    """Lower all that lies in the button, so that the sheet under the foot keeps its thickness."""
    return np.asarray(-UPWARDS * _smoothstep(cloud.points.imag, base.imag, (base.imag + lowest.imag) / 2 - 0.01))


def _widen_button(cloud: _PointCloud, centre: complex, wall: complex) -> Curve:
    """Displace the underside outwards around the button's wall, by half the change of the diameter."""
    shifts = np.zeros_like(cloud.points)
    distances = np.abs(cloud.points[cloud.underside_indices] - wall) / (0.7 * cloud.scale)
    shifts[cloud.underside_indices] = OUTWARDS * np.exp(-0.5 * distances**2) / 2
    return shifts


DISPLACEMENT_FIELDS: dict[str, Callable[[_PointCloud, complex, complex], Curve]] = {
    "interlock_mm": _flare_leg,
    "effective_length_mm": _raise_cut_edge,
    "bottom_thickness_mm": _raise_foot,
    "min_thickness_mm": _swell_button,
    "head_height_mm": _raise_head,
    "head_gap_mm": _sink_under_rim,
    "button_diameter_mm": _widen_button,
    "button_height_mm": _deepen_button,
}
"""For each length: from its two end points to the displacements, shape (points,), that change it by about 1 mm."""


def warp_drawing(drawing: MeasuredSide, targets: Lengths, rivet: Rivet) -> MeasuredSide:
    """Return the drawing that is nearest to the lengths in `targets`, in mm, and has the same defects.

    It does not reach targets that contradict each other, such as a minimum thickness above the bottom thickness.
    """
    best = drawing
    defects = set(drawing.measurement.defects)
    allowed_new_defects = {NO_INTERLOCK} if targets.get("interlock_mm", math.inf) <= MIN_INTERLOCK_MM else set()
    min_error = _compute_max_error(drawing.measurement, targets)
    for _ in range(MAX_ITERATIONS):
        if min_error <= TOLERANCE_MM:
            break
        side = _apply_warp_step(drawing, targets, rivet.scale)
        try:
            drawing = MeasuredSide(side, measure_predicted_side(side, rivet))
        except SectionError:
            break
        error = _compute_max_error(drawing.measurement, targets)
        if error < min_error and defects.symmetric_difference(drawing.measurement.defects) <= allowed_new_defects:
            best = drawing
            min_error = error
    return best


def _compute_max_error(measurement: Measurement, targets: Lengths) -> float:
    actual = {name: getattr(measurement.geometry, name) for name in targets}
    errors = (
        math.inf if value is None else RESIDUAL_WEIGHTS.get(name, 1.0) * abs(targets[name] - value)
        for name, value in actual.items()
    )
    return max(errors, default=0)


def _locate_button_ends(cloud: _PointCloud, geometry: Geometry) -> dict[str, Span]:
    """Return approximate end points of the button's measures, which a measurement does not have."""
    underside = cloud.points[cloud.underside_indices]
    if geometry.button_diameter_mm is None or geometry.button_height_mm is None or not len(underside):
        return {}
    base = underside[np.abs(underside.real - BASE_RADIUS_MM * cloud.scale).argmin()]
    lowest = underside[underside.imag.argmin()]
    wall_z = base.imag - DIAMETER_DEPTH_FRACTION * geometry.button_height_mm
    return {
        "button_diameter_mm": ((0.0, wall_z), (geometry.button_diameter_mm / 2, wall_z)),
        "button_height_mm": ((base.real, base.imag), (lowest.real, lowest.imag)),
    }


def _apply_warp_step(drawing: MeasuredSide, targets: Lengths, scale: float) -> Side:
    cloud = _PointCloud(drawing.side, scale)
    measured = drawing.measurement.sides[0]
    button_ends = _locate_button_ends(cloud, measured.geometry) if targets.keys() & BUTTON_MEASURES else {}
    ends = {name: span for name, span in {**measured.ends, **button_ends}.items() if name in targets}
    if not ends:
        return drawing.side
    residuals = {name: targets[name] - getattr(measured.geometry, name) for name in ends}
    needs_bulge = residuals.get("bottom_thickness_mm", -math.inf) > residuals.get("min_thickness_mm", math.inf)
    selected = [(DISPLACEMENT_FIELDS[name], span) for name, span in ends.items()]
    if needs_bulge:
        selected.append((_bulge_under_foot, ends["bottom_thickness_mm"]))
    fields = np.array([field(cloud, complex(*first), complex(*second)) for field, (first, second) in selected])
    sensitivities = np.eye(len(ends), len(fields))
    for row, (name, span) in enumerate(ends.items()):
        if name != "head_gap_mm":  # a closed gap has both ends in one point, and only its own field opens it
            sensitivities[row] = _compute_sensitivities(cloud, fields, name, span)
    if needs_bulge:  # the bulge is too narrow to change the minimum thickness beside it
        sensitivities[list(ends).index("min_thickness_mm"), -1] = 0
    weighted = sensitivities.T * [RESIDUAL_WEIGHTS.get(name, 1.0) ** 2 for name in ends]
    amplitudes = np.linalg.solve(
        weighted @ sensitivities + RIDGE_PENALTY**2 * np.eye(len(fields)), weighted @ list(residuals.values())
    )
    limited = amplitudes / max(1.0, np.abs(amplitudes).max() / (scale * MAX_STEP_MM))
    return cloud.displace_points(limited @ fields)


def _compute_sensitivities(cloud: _PointCloud, fields: Curve, name: str, span: Span) -> Floats:
    """Return the change of the length `name` by each of `fields`, shape (fields, points), in mm."""
    first, second = (complex(*point) for point in span)
    measure = MEASURES[name]
    start = fields[:, cloud.find_nearest_index(first)]
    index = cloud.find_nearest_index(second)
    if name == "button_diameter_mm":
        return np.asarray(2 * fields[:, index].real)
    stretch = fields[:, index] - start
    if measure.direction == "direct":
        return np.asarray((stretch / (second - first)).real * abs(second - first))
    if measure.direction == "radial":
        return stretch.real
    if name == "bottom_thickness_mm":  # its lower end slides tangent the underside, which may slope
        tangent = cloud.points[min(index + 1, len(cloud.points) - 1)] - cloud.points[index - 1]
        slope = np.clip(tangent.imag / max(tangent.real, 1e-6), -2, 2)
        return np.asarray(slope * stretch.real - stretch.imag)
    return stretch.imag if measure.is_signed else -stretch.imag
