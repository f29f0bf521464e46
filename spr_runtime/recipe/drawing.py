"""Validation of a tool's drawing, and its possible interpretations as a half section about an axis."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from spr_runtime.array_types import Floats
from spr_runtime.errors import InputError
from spr_runtime.recipe import polyline
from spr_runtime.recipe.polyline import Line

Drawing = Iterable[Sequence[float]]

MAX_POINTS = 10_000
MAX_SIMPLIFIED_POINTS = 200
"""The limit for a half section after simplification."""
SIMPLIFICATION_TOLERANCES_MM = (0.001, 0.002, 0.005, 0.01)  # the first that meets the point limit is used
MIN_EDGE_MM = 0.01
JOIN_TOLERANCE_MM = 0.01  # ends within this distance are joined, and a point this near the axis lies on it
SYMMETRY_TOLERANCE_MM = 0.03
NEAR_SYMMETRY_FRACTION = 0.03  # of the drawing's extent
MAX_COORDINATE_MM = 1e7
MM_PER_UNIT = {"inches": 25.4, "centimetres": 10.0, "metres": 1000.0, "micrometres": 0.001}


class AnnotatedOutline(list[tuple[float, float]]):
    """Points in mm, with what their file or their table's row states about them."""

    has_scale = True
    """If False, a rivet is rejected where 2:1 is as plausible as 1:1."""
    has_centre_line = False
    """Whether r = 0 is marked as the axis."""
    diameter_mm: float | None = None
    """A die's nominal diameter, which selects among the interpretations of its half section."""


class HalfSection(NamedTuple):
    """One interpretation of a drawing."""

    line: Line
    """Starts on the axis, r = 0. If it also ends there, it starts at the higher of the two ends."""
    is_upright: bool
    is_sideways: bool
    is_axis_certain: bool
    """Whether the axis is a full section's axis of symmetry, or passes through the drawing's origin."""

    @property
    def is_solid(self) -> bool:
        """Whether the line returns to the axis, and so encloses a solid."""
        return bool(self.line[-1].real == 0)


def validate_drawing(points: Drawing, tool_kind: str, extent_range_mm: tuple[float, float]) -> Line:
    """Validate the format, extent and topology of `points`, and return them. A closed ring ends on its first point."""
    line = _convert_points(points, tool_kind)
    _validate_extent(_measure_extent(line), tool_kind, extent_range_mm)
    if abs(line[-1] - line[0]) <= JOIN_TOLERANCE_MM:
        line[-1] = line[0]
    if (intersection := polyline.find_self_intersection(_simplify_coarsely(line, tool_kind))) is not None:
        raise InputError(
            f"the {tool_kind}'s outline crosses itself at {format_point(intersection)}",
            "outline_self_intersection",
            tool_kind=tool_kind,
            point_mm=[intersection.real, intersection.imag],
        )
    return line


def format_point(point: complex) -> str:
    return f"({point.real:.3f}, {point.imag:.3f})"


def simplify_drawing(line: Line, tool_kind: str, max_points: int = MAX_SIMPLIFIED_POINTS) -> Line:
    """Return `line` with at most `max_points` points, and no edge shorter than MIN_EDGE_MM."""
    for tolerance_mm in SIMPLIFICATION_TOLERANCES_MM:
        if (reduced := polyline.simplify_line(line, tolerance_mm, max_points)) is not None:
            return polyline.remove_short_edges(reduced, MIN_EDGE_MM)
    raise InputError(
        f"the {tool_kind}'s outline is too rough: {max_points} points cannot approximate it "
        f"within {SIMPLIFICATION_TOLERANCES_MM[-1]} mm; smooth it",
        "outline_too_rough",
        tool_kind=tool_kind,
        max_points=max_points,
        tolerance_mm=SIMPLIFICATION_TOLERANCES_MM[-1],
    )


def list_half_sections(line: Line, tool_kind: str) -> Iterator[HalfSection]:
    """Yield each interpretation of a half or full section: upright, inverted or sideways, and from either side."""
    coarse = _simplify_coarsely(line, tool_kind)
    upright_axis = _find_symmetry_axis(coarse, tool_kind)
    sideways_axis = None if upright_axis is not None else _find_symmetry_axis(_transpose_line(coarse), tool_kind)
    is_full_section = upright_axis is not None or sideways_axis is not None
    for is_sideways, oriented, symmetry_axis in (
        (False, line, upright_axis),
        (True, _transpose_line(line), sideways_axis),
    ):
        if not is_full_section:
            sides = [
                (oriented, float(oriented.real.min())),
                (polyline.mirror_line(oriented), -float(oriented.real.max())),
            ]
        else:
            sides = [] if symmetry_axis is None else [(oriented, symmetry_axis)]
        for side, axis in sides:
            half = _extract_right_half(side - axis)
            if half is not None:
                is_certain = is_full_section or bool(abs(axis) <= JOIN_TOLERANCE_MM)
                yield HalfSection(_orient_from_top(half), not is_sideways, is_sideways, is_certain)
                yield HalfSection(_orient_from_top(half.conj()), False, is_sideways, is_certain)


def list_overshooting_halves(line: Line) -> Iterator[HalfSection]:
    """Yield the wider side of `line` if it crosses r = 0: it may be a half section that was drawn past its axis."""
    side = line if line.real.max() > -line.real.min() else polyline.mirror_line(line)
    if side.real.min() < -JOIN_TOLERANCE_MM and (half := _extract_right_half(side)) is not None:
        yield HalfSection(_orient_from_top(half), is_upright=True, is_sideways=False, is_axis_certain=False)


def _convert_points(points: Drawing, tool_kind: str) -> Line:
    format_error = InputError(
        f"the {tool_kind}'s outline must be pairs of numbers, (r, z) in mm",
        "invalid_outline_format",
        tool_kind=tool_kind,
    )
    try:
        pairs = np.array(list(islice(points, MAX_POINTS + 1)))
    except (TypeError, ValueError):
        raise format_error from None
    if len(pairs) > MAX_POINTS:
        raise InputError(
            f"the {tool_kind}'s outline has too many points; the limit is {MAX_POINTS:,}",
            "too_many_outline_points",
            tool_kind=tool_kind,
            max_points=MAX_POINTS,
        )
    if len(pairs) and (pairs.dtype.kind not in "iuf" or pairs.shape[1:] != (2,)):
        raise format_error
    if len(pairs) < 2:
        raise InputError(
            f"the {tool_kind}'s outline needs at least 2 points, not {len(pairs)}",
            "too_few_outline_points",
            tool_kind=tool_kind,
            point_count=len(pairs),
        )
    if not (np.abs(pairs) < MAX_COORDINATE_MM).all():
        raise InputError(
            f"the {tool_kind}'s outline has a coordinate that is not finite or exceeds {MAX_COORDINATE_MM:g} mm",
            "invalid_outline_coordinate",
            tool_kind=tool_kind,
            max_mm=MAX_COORDINATE_MM,
        )
    return polyline.as_line(pairs)


def _measure_extent(line: Line) -> float:
    return float(max(np.ptp(line.real), np.ptp(line.imag)))


def _validate_extent(extent: float, tool_kind: str, extent_range_mm: tuple[float, float]) -> None:
    min_mm, max_mm = extent_range_mm
    if min_mm <= extent <= max_mm:
        return
    likely_units = [unit for unit, unit_mm in MM_PER_UNIT.items() if min_mm <= extent * unit_mm <= max_mm]
    hint = f"it seems to be in {' or '.join(likely_units)}" if likely_units else "check its units and its scale"
    raise InputError(
        f"the {tool_kind}'s outline has an extent of {extent:.4g}; expected {min_mm:g} to {max_mm:g} mm; {hint}. "
        "Give it in mm, at full size",
        "invalid_outline_extent",
        tool_kind=tool_kind,
        extent=extent,
        min_mm=min_mm,
        max_mm=max_mm,
        likely_units=likely_units,
    )


def _simplify_coarsely(line: Line, tool_kind: str) -> Line:
    """Return `line` with few enough points for checks whose cost is quadratic."""
    return simplify_drawing(line, tool_kind, 3 * MAX_SIMPLIFIED_POINTS)


def _transpose_line(line: Line) -> Line:
    """Return `line` with r and z exchanged."""
    return 1j * line.conj()


def _find_symmetry_axis(coarse: Line, tool_kind: str) -> float | None:
    """Return r of a full section's vertical axis of symmetry, or None.

    The face of an open surface may extend further on one side than on the other.
    """
    axis = float(coarse.real.min() + coarse.real.max()) / 2
    compared = coarse
    if coarse[0] != coarse[-1] and abs(coarse[0].imag - coarse[-1].imag) <= SYMMETRY_TOLERANCE_MM:
        depths_mm = np.abs(coarse.imag - coarse[0].imag)
        off_face = np.flatnonzero(depths_mm > SYMMETRY_TOLERANCE_MM)
        if len(off_face):
            compared = coarse[off_face[0] - 1 : off_face[-1] + 2]  # from rim to rim
            # The rims are rounded and simplified differently, so the walls locate the axis.
            axis = sum(_find_half_depth(coarse.real[::step], depths_mm[::step]) for step in (1, -1)) / 2
    asymmetry_mm = np.abs(polyline.compute_signed_distances(polyline.mirror_line(compared, axis), coarse)).max()
    if asymmetry_mm <= SYMMETRY_TOLERANCE_MM:
        return axis
    if (
        asymmetry_mm <= NEAR_SYMMETRY_FRACTION * _measure_extent(coarse)
        and coarse[0] == coarse[-1]
        and np.ptp(coarse.real) > 5
    ):
        raise InputError(
            f"the two sides of the {tool_kind}'s outline differ by {asymmetry_mm:.2f} mm; give only one side",
            "asymmetric_outline",
            tool_kind=tool_kind,
            asymmetry_mm=float(asymmetry_mm),
        )
    return None


def _find_half_depth(radii_mm: Floats, depths_mm: Floats) -> float:
    """Return r where a line first reaches half of its greatest depth."""
    level_mm = depths_mm.max() / 2
    index = max(1, int(np.argmax(depths_mm >= level_mm)))
    return float(np.interp(level_mm, depths_mm[index - 1 : index + 1], radii_mm[index - 1 : index + 1]))


def _extract_right_half(line: Line) -> Line | None:
    """Return the part of `line` right of r = 0, starting on the axis. Return None unless it is one such piece."""
    line = np.where(np.abs(line.real) <= JOIN_TOLERANCE_MM, 1j * line.imag, line)
    if line[0] == line[-1]:
        start = int(np.argmin(line.real))
        line = np.concatenate([line[start:-1], line[: start + 1]])
    pieces = polyline.clip_right_of(line, 0.0)
    if len(pieces) != 1:
        return None
    piece = pieces[0] if pieces[0][0].real == 0 else pieces[0][::-1]
    return piece if piece[0].real == 0 else None


def _orient_from_top(half: Line) -> Line:
    is_solid = half[-1].real == 0
    return half[::-1] if is_solid and half[-1].imag > half[0].imag else half
