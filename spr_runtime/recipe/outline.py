"""Validation and normalization of a tool's outline. Points are (r, z) in mm: r from the axis, z upwards.

Normalization is idempotent, and all sizes are derived from the normalized outline. A stored tool is therefore identical
when it is loaded again.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from spr_runtime.array_types import Floats
from spr_runtime.errors import InputError, Reason
from spr_runtime.recipe import drawing
from spr_runtime.recipe.drawing import AnnotatedOutline, Drawing, HalfSection
from spr_runtime.recipe.polyline import Line, as_line

Outline = tuple[tuple[float, float], ...]

DECIMALS = 4
NOMINAL_TOLERANCE_MM = 0.0025
RIVET_EXTENT_RANGE_MM = (2.4, 16.0)
DIE_EXTENT_RANGE_MM = (2.2, 80.0)  # from half the smallest cavity to a full die with its stem

SHANK_RANGE_MM = (2.5, 8.0)  # wider than the bounds of `Rivet`, whose error names the size that is out of range
MIN_BORE_DEPTH_MM = 0.1
MIN_HEAD_TO_SHANK_RATIO = 1.1
MIN_TYPICAL_WEB_MM = 0.5
SHANK_TILTS_DEG = (1, 15)

CAVITY_RANGE_MM = (4.0, 17.0)
DEPTH_RANGE_MM = (0.2, 5.0)
MIN_DIE_HEIGHT_MM = 2.5
FACE_TOLERANCE_MM = 0.002  # a point this near the face is on it
MIN_PIP_MM = 0.01
MAX_PIP_RISE_MM = 0.4  # above the die's face
MAX_UNDERCUT_MM = 0.02
MAX_SHOULDER_MM = 0.5  # an open surface may end this far below the face, on the die's outer edge
MAX_TYPICAL_PIP_TOP_MM = 3.0
WALL_LEVEL_COUNT = 40
WALL_CHORD_LEVELS = 4
MAX_DIAMETER_MISMATCH_MM = 1.0  # from the nominal diameter: a rounded edge leaves it open where the cavity ends

# Twice the smallest usual shank. A doubled die needs no such limit: it is a usual size, and too wide for its own rivet.
MIN_DOUBLED_SHANK_MM = 6.0
LARGE_SHANK_RANGE_MM = (6.45, 6.55)  # this size is usual, and half of it is not


class NormalizedOutline(tuple[Sequence[float], ...]):
    """Points that this module has normalized before, as a corpus stores them. They are not validated again."""


class ParsedRivet(NamedTuple):
    outline: Outline
    """The right half, standing on z = 0: anticlockwise from the bore's roof to the head's top, both on the axis."""
    length_mm: float
    diameter_mm: float


class ParsedDie(NamedTuple):
    outline: Outline
    """The cavity's surface from the axis out to the die's face, which is z = 0."""
    diameter_mm: float
    """Measured where the extension of the wall's steepest part meets the face."""
    depth_mm: float
    pip_mm: float


def parse_rivet_outline(points: Drawing) -> ParsedRivet:
    """Return the normalized outline and sizes of a half or full rivet section in any position and orientation."""
    if isinstance(points, NormalizedOutline):
        half = as_line(points)
    else:
        line = drawing.validate_drawing(points, "rivet", RIVET_EXTENT_RANGE_MM)
        half = _normalize_line(_extract_rivet(line), _align_to_tip, "rivet")
    length_mm = _round_to_nominal(float(half.imag.max()))
    diameter_mm = round(_measure_shank_diameter(half), 2)
    is_large_shank = LARGE_SHANK_RANGE_MM[0] <= diameter_mm <= LARGE_SHANK_RANGE_MM[1]
    has_scale = not isinstance(points, AnnotatedOutline) or points.has_scale
    if not has_scale and diameter_mm >= MIN_DOUBLED_SHANK_MM and not is_large_shank:
        raise _build_scale_error(diameter_mm, length_mm)
    return ParsedRivet(_convert_to_pairs(half), length_mm, diameter_mm)


def parse_die_outline(points: Drawing) -> ParsedDie:
    """Return the normalized outline and sizes of a half or full die section: an open surface or a closed solid."""
    if isinstance(points, NormalizedOutline):
        surface = as_line(points)
    else:
        line = drawing.validate_drawing(points, "die", DIE_EXTENT_RANGE_MM)
        surface = _extract_cavity(line, points if isinstance(points, AnnotatedOutline) else AnnotatedOutline())
    depth_mm = float(-surface.imag.min())
    pip_mm = (_measure_pip_top(surface) if _has_raised_pip(surface) else min(_measure_pip_top(surface), 0.0)) + depth_mm
    pip_mm = pip_mm if pip_mm >= MIN_PIP_MM else 0.0
    depth_mm = _round_to_nominal(depth_mm)
    diameter_mm = round(fit_cavity_wall(surface).diameter_mm, 2)
    return ParsedDie(_convert_to_pairs(surface), diameter_mm, depth_mm, _round_to_nominal(pip_mm))


def _build_scale_error(diameter_mm: float, height_mm: float) -> InputError:
    return InputError(
        f"the drawing states no scale: the rivet is {diameter_mm:g} x {height_mm:g} mm at 1:1, or "
        f"{diameter_mm / 2:g} x {height_mm / 2:g} mm at 2:1. Draw it at 1:1, and add a dimension or the text '1:1'",
        "ambiguous_outline_scale",
        advice="if it is at 1:1, you may instead pass is_full_size=True to read_dxf",
        diameter_mm=diameter_mm,
    )


def _normalize_line(line: Line, align: Callable[[Line], Line], tool_kind: str) -> Line:
    """Align, round and simplify `line` to a fixed point. Each iteration but the last removes points, so this ends."""
    while True:
        normalized = drawing.simplify_drawing(np.round(align(line), DECIMALS), tool_kind)
        if np.array_equal(normalized, line):
            return line
        line = normalized


def _build_error(context: str, reason: Reason) -> InputError:
    return InputError(reason.text, reason.code, **reason.values).with_context(context)


def _round_to_nominal(size_mm: float) -> float:
    """Round to 0.01 mm if simplification alone can explain the difference, and otherwise to 0.001 mm."""
    return round(size_mm, 2 if abs(size_mm - round(size_mm, 2)) <= NOMINAL_TOLERANCE_MM else 3)


def _convert_to_pairs(line: Line) -> Outline:
    return tuple((point.real + 0.0, point.imag + 0.0) for point in line.tolist())  # + 0.0 turns -0.0 into 0.0


# Rivets


def _measure_shank_diameter(half: Line) -> float:
    """Return the diameter in mm of the vertical outer surface below an aligned rivet's head, or 0 if it has none."""
    outside = half[int(np.argmin(half.imag)) : int(np.argmax(half.real)) + 1]
    is_lower_half = outside[:-1].imag < half.imag.max() / 2
    return 2 * measure_vertical_radius(outside[:-1][is_lower_half], outside[1:][is_lower_half])


def measure_vertical_radius(starts: Line, ends: Line) -> float:
    """Return the height-weighted median radius in mm of the most nearly vertical rising edges, or 0 if none rises.

    `starts` and `ends` are the end points of the edges, shape (edges,).
    """
    edges = ends - starts
    radii = (starts.real + ends.real) / 2
    for tilt_deg in SHANK_TILTS_DEG:
        is_vertical = np.abs(edges.real) < math.tan(math.radians(tilt_deg)) * edges.imag
        if is_vertical.any():
            order = np.argsort(radii[is_vertical])
            heights = np.cumsum(edges.imag[is_vertical][order])
            return float(radii[is_vertical][order][np.searchsorted(heights, heights[-1] / 2)])
    return 0.0


def _align_to_tip(half: Line) -> Line:
    return np.asarray(half - 1j * half.imag.min())


def _extract_rivet(line: Line) -> Line:
    solids = [half for half in drawing.list_half_sections(line, "rivet") if half.is_solid]
    candidates = [(half, _align_to_tip(half.line[::-1])) for half in solids]
    violations = [_find_rivet_violation(aligned) for _, aligned in candidates]
    rivets = [candidate for candidate, violation in zip(candidates, violations, strict=True) if violation is None]
    if rivets:
        return max(rivets, key=lambda candidate: _score_rivet_candidate(*candidate))[1]
    if line[0] != line[-1] and all(half.is_sideways for half in solids):
        raise InputError(
            f"the rivet's outline is open between {drawing.format_point(line[-1])} "
            f"and {drawing.format_point(line[0])}; "
            "end it on its first point, or begin and end it on the axis",
            "open_rivet_outline",
            gap_mm=[list(point) for point in _convert_to_pairs(line[[-1, 0]])],
        )
    reason = next(filter(None, violations), Reason("outline_without_axis", "it has no axis"))
    raise _build_error("the outline is not a rivet", reason)


def _score_rivet_candidate(half: HalfSection, aligned: Line) -> tuple[bool, bool, float]:
    """Return a sort key. A closed half also resembles a rivet about its head's rim, but with a web as thin as that."""
    web_mm = float(aligned[-1].imag - aligned[0].imag)
    return web_mm >= MIN_TYPICAL_WEB_MM, half.is_axis_certain, web_mm


def _find_rivet_violation(half: Line) -> Reason | None:
    half = drawing.simplify_drawing(half, "rivet")
    widest = half[np.argmax(half.real)]
    diameter_mm = _measure_shank_diameter(half)
    if half[0].imag < MIN_BORE_DEPTH_MM:
        return Reason("rivet_without_bore", "it has no bore that opens away from its head")
    if half[-1].imag - half[0].imag <= drawing.JOIN_TOLERANCE_MM:
        return Reason("rivet_without_web", "it has no web above its bore")
    if widest.imag <= half.imag.max() / 2 or 2 * widest.real < MIN_HEAD_TO_SHANK_RATIO * diameter_mm:
        return Reason("rivet_without_head", "it has no head that is wider than its shank")
    if not diameter_mm:
        return Reason("rivet_without_shank", "it has no straight shank")
    if not SHANK_RANGE_MM[0] <= diameter_mm <= SHANK_RANGE_MM[1]:
        text = f"its shank diameter would be {diameter_mm:.2f} mm"
        return Reason("implausible_shank_diameter", text, {"diameter_mm": diameter_mm})
    return None


# Dies


class Wall(NamedTuple):
    diameter_mm: float
    """Measured at the die's face."""
    angle_deg: float
    """Measured from the axis."""


def fit_cavity_wall(surface: Line) -> Wall:
    """Return the line through the steepest tenth of a cavity's wall, which is its straight part if it has one."""
    wall = surface[int(np.argmin(surface.imag)) :]
    levels = np.linspace(wall[0].imag, 0, WALL_LEVEL_COUNT + 1)
    radii: Floats = np.interp(levels, np.maximum.accumulate(wall.imag), wall.real)
    slopes = (radii[WALL_CHORD_LEVELS:] - radii[:-WALL_CHORD_LEVELS]) / (levels[WALL_CHORD_LEVELS] - levels[0])
    steepest = int(np.argmin(slopes))
    slope = max(float(slopes[steepest]), 0.0)
    radius = min(radii[steepest] - slope * levels[steepest], wall.real.max())
    return Wall(2 * float(radius), math.degrees(math.atan(slope)))


def _measure_pip_top(surface: Line) -> float:
    return float(surface.imag[: int(np.argmin(surface.imag)) + 1].max())


def _has_raised_pip(surface: Line) -> bool:
    return _measure_pip_top(surface) > drawing.JOIN_TOLERANCE_MM


def _trim_to_face(line: Line) -> Line:
    """Return `line` from the axis to the top of its largest rise, shifted so that this point has z = 0."""
    if line[-1].real == 0:  # a solid, whose underside may also rise
        line = line[: int(np.argmax(line.real)) + 1]
    rise_mm = line.imag - np.minimum.accumulate(line.imag)
    rim_index = int(np.argmax(rise_mm >= rise_mm.max() - FACE_TOLERANCE_MM))
    surface = line[: rim_index + 1] - 1j * line.imag[np.argmax(rise_mm)]
    surface[-1] = surface[-1].real
    return np.asarray(surface)


def _extract_cavity(line: Line, annotations: AnnotatedOutline) -> Line:
    """Return the normalized surface of the only die that `line` can show.

    Half a flat die that is turned by 180 degrees is half of another flat die, with floor and face exchanged. So no
    interpretation is preferred for its shape. Only the standard position, a centre line or a nominal diameter selects.
    """
    if _is_rivet(line):
        raise InputError("the outline is not a die: it is a rivet", "rivet_outline_as_die")
    halves = sorted(drawing.list_half_sections(line, "die"), key=_rank_half_section, reverse=True)
    if annotations.has_centre_line:
        halves = [half for half in halves if half.is_axis_certain and not half.is_sideways] or halves
    violations = [_find_cavity_violation(half) for half in halves]
    cavities = [half for half, violation in zip(halves, violations, strict=True) if violation is None]
    if not cavities:
        no_axis = Reason("outline_without_axis", "it does not reach an axis")
        raise _build_error("the outline is not a die", next(filter(None, violations), no_axis))
    if not any(half.is_axis_certain for half in cavities):
        cavities += [half for half in drawing.list_overshooting_halves(line) if not _find_cavity_violation(half)]
    half = next(filter(_is_in_standard_position, cavities), None) or _select_cavity(cavities, annotations.diameter_mm)
    surface = _normalize_line(half.line, _trim_to_face, "die")
    if reason := _find_unsupported_feature(surface):
        raise _build_error("the die cannot be modelled", reason)
    return surface


def _rank_half_section(half: HalfSection) -> tuple[bool, int]:
    """Return a sort key for error messages, which describe the drawing's own axis and orientation first."""
    return not half.is_sideways, half.is_upright + half.is_axis_certain


def _is_in_standard_position(half: HalfSection) -> bool:
    """Return whether the die opens upwards, with a certain axis and its face at z = 0."""
    face_z = half.line[len(_trim_to_face(half.line)) - 1].imag
    return bool(half.is_upright and half.is_axis_certain and abs(face_z) <= drawing.JOIN_TOLERANCE_MM)


def _select_cavity(cavities: list[HalfSection], nominal_diameter_mm: float | None) -> HalfSection:
    """Return the only plausible one of `cavities`, or the only one with `nominal_diameter_mm`. Otherwise raise."""
    surfaces = [_trim_to_face(half.line) for half in cavities]
    diameters_mm = [round(fit_cavity_wall(surface).diameter_mm, 2) for surface in surfaces]
    indices = [
        index
        for index, (half, surface) in enumerate(zip(cavities, surfaces, strict=True))
        if not _find_unsupported_feature(surface) or (half.is_upright and not _starts_on_outer_side(surface))
    ] or [0]
    if nominal_diameter_mm is not None:
        matches = [i for i in indices if abs(diameters_mm[i] - nominal_diameter_mm) <= MAX_DIAMETER_MISMATCH_MM]
        if len(matches) == 1:
            return cavities[matches[0]]
    half, surface = cavities[indices[0]], surfaces[indices[0]]
    is_axis_doubtful = _starts_on_outer_side(surface) or _has_ridge(surface)
    if len(indices) == 1 and (half.is_axis_certain or not is_axis_doubtful or _find_unsupported_feature(surface)):
        return half
    candidates_mm = sorted({diameters_mm[index] for index in indices})
    raise InputError(
        "the die's outline can be read in two ways, because it does not show its axis or which way it opens; "
        f"its diameter may be {' or '.join(f'{size_mm:g}' for size_mm in candidates_mm)} mm. "
        "Draw it opening upwards with the centre of its face at (0, 0), or add a centre line or the other half",
        "ambiguous_die_outline",
        diameters_mm=candidates_mm,
    )


def _is_rivet(line: Line) -> bool:
    try:
        _extract_rivet(line)
    except InputError:
        return False
    return True


def _find_cavity_violation(half: HalfSection) -> Reason | None:
    line = half.line
    surface = _trim_to_face(line)
    depth_mm = -surface.imag.min()
    if not DEPTH_RANGE_MM[0] <= depth_mm <= DEPTH_RANGE_MM[1]:
        text = f"its cavity would be {abs(depth_mm):.2f} mm deep"
        return Reason("implausible_cavity_depth", text, {"depth_mm": float(abs(depth_mm))})
    if (diameter_mm := fit_cavity_wall(surface).diameter_mm) < CAVITY_RANGE_MM[0]:
        text = f"its cavity diameter would be {diameter_mm:.2f} mm"
        return Reason("implausible_cavity_diameter", text, {"diameter_mm": diameter_mm})
    if depth_mm > diameter_mm / 2:  # this is a usual die that lies on its side
        text = f"its cavity would be {depth_mm:.2f} mm deep, which exceeds its radius"
        return Reason("implausible_cavity_depth", text, {"depth_mm": float(depth_mm)})
    if half.is_solid and np.ptp(line.imag) < MIN_DIE_HEIGHT_MM:
        text = f"a closed outline represents the solid die, which must be at least {MIN_DIE_HEIGHT_MM} mm high"
        return Reason("die_solid_too_low", text, {"min_height_mm": MIN_DIE_HEIGHT_MM})
    drop_mm = float(line[len(surface) - 1].imag - line[-1].imag)
    last_edge = line[-1] - line[-2]
    ends_on_outer_wall = drop_mm >= MIN_DIE_HEIGHT_MM and last_edge.real < abs(last_edge.imag)
    if not half.is_solid and drop_mm > MAX_SHOULDER_MM and not ends_on_outer_wall:
        text = f"it is open, and ends {drop_mm:.2f} mm below the face: neither on the face nor far down the outer wall"
        return Reason("invalid_die_outline_end", text, {"drop_mm": drop_mm})
    return None


def _find_unsupported_feature(surface: Line) -> Reason | None:
    if (diameter_mm := fit_cavity_wall(surface).diameter_mm) > CAVITY_RANGE_MM[1]:
        text = f"its cavity diameter would be {diameter_mm:.2f} mm. Give the outline in mm, at full size"
        return Reason("enlarged_die_outline", text, {"diameter_mm": diameter_mm, "max_diameter_mm": CAVITY_RANGE_MM[1]})
    if (np.maximum.accumulate(surface.real) - surface.real).max() > MAX_UNDERCUT_MM:
        return Reason("die_undercut", "its cavity has an undercut")
    if (rise_mm := _measure_pip_top(surface)) > MAX_PIP_RISE_MM:
        text = f"its pip rises {rise_mm:.2f} mm above its face; the maximum is {MAX_PIP_RISE_MM:g} mm"
        return Reason("outline_pip_too_high", text, {"rise_mm": rise_mm, "max_rise_mm": MAX_PIP_RISE_MM})
    return None


def _starts_on_outer_side(surface: Line) -> bool:
    """Return whether the pip resembles a die's face and wall: it is high, and has a wide top or the steeper flank."""
    floor = surface.imag.min()
    if surface[0].imag < floor / 2:
        return False
    flat_mm = 2 * surface.real[np.argmax(np.abs(surface.imag - surface[0].imag) > MAX_UNDERCUT_MM) - 1]
    flank = fit_cavity_wall(surface[-1].real - surface[::-1].conj() - 1j * surface[0].imag)
    return bool(flat_mm > MAX_TYPICAL_PIP_TOP_MM or flank.angle_deg < fit_cavity_wall(surface).angle_deg)


def _has_ridge(surface: Line) -> bool:
    """Return whether the surface rises and falls again, as a truncated full section does at its pip."""
    ridges = surface.imag[:-1][np.diff(surface.imag) < -MAX_UNDERCUT_MM]
    return bool((ridges > surface[0].imag + DEPTH_RANGE_MM[0]).any())
