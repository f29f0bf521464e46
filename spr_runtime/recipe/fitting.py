"""Least-squares fit of a parametric rivet or die to a custom outline.

The secondary dimensions are bounded to the ranges of common tools. Without bounds, a tapered bore would be fitted as a
cone as long as the rivet, and a concave wall as a fillet wider than the die: dimensions that no model was trained on.
Only a tool that fits badly within those bounds may become a rounded bowl, or get an untypical head.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from spr_runtime.array_types import Floats
from spr_runtime.errors import InputError
from spr_runtime.recipe import polyline
from spr_runtime.recipe.die import MIN_FLOOR_MM, Die, DieShape, compute_floor_mm
from spr_runtime.recipe.joint import Joint
from spr_runtime.recipe.least_squares import (
    bound_max_distance,
    fit_polyline,
    measure_max_distance,
    sum_squared_distances,
)
from spr_runtime.recipe.outline import MAX_PIP_RISE_MM, fit_cavity_wall, measure_vertical_radius
from spr_runtime.recipe.polyline import Line, as_line
from spr_runtime.recipe.profiles import DieSizes, RivetSizes, build_die_outline, build_rivet_outline
from spr_runtime.recipe.rivet import (
    REFERENCE_SHANK_MM,
    ROOF_DROP_MM,
    STYLES,
    TYPICAL_HEAD_CONE_MM,
    TYPICAL_HEAD_RIM_MM,
    Rivet,
    RivetShape,
)

EXACT_FIT_MM = 0.004  # simplification and the chords of arcs leave this much between a tool and its own outline
GOOD_FIT_MM = 0.05  # a model that reads only dimensions accepts this deviation
SAMPLE_STEP_MM = 0.25
DEVIATION_STEP_MM = 0.05
BOUND_STRIDE = 5  # every fifth sample gives a cheap lower bound of the deviation
FILLET_RESTART_FACTORS = (1.5, 0.7)
DECIMALS = 3
FLAT_TOLERANCE_MM = 0.002
TIP_HEIGHT_MM = 0.012  # points below this belong to the tip, whose flat may have been tilted by simplification
MIN_SIZE_MM = 0.01
FACE_RADIUS_MM = 12.0  # both dies of a comparison are extended to this radius
MARGIN_MM = 0.002  # keeps a rounded dimension within its limit

# At the reference shank.
COMMON_TIP_WIDTH_MM = (0.1, 0.65)
COMMON_TIP_CONE_MM = (0.5, 1.5)
COMMON_TIP_RADIUS_MM = (0.04, 0.15)
COMMON_WALL_DEG = (1.0, 45.0)
COMMON_PIP_BASE_MM = (3.0, 8.0)
COMMON_PIP_TOP_MM = (0.3, 2.8)
COMMON_FLOOR_RADIUS_MM = (0.2, 2.0)
COMMON_EDGE_RADIUS_MM = (0.1, 0.7)
# The corpus draws its extended tools from these bounds too, so a change also changes its recipes.
EXTENDED_HEAD_RIM_MM = (0.2, 0.7)
EXTENDED_HEAD_CONE_MM = (0.3, 1.2)
EXTENDED_WALL_DEG = (1.0, 55.0)
EXTENDED_FLOOR_RADIUS_MM = (0.2, 4.0)
EXTENDED_EDGE_RADIUS_MM = (0.1, 1.2)

Bounds = tuple[float, float]
Rounding = Callable[[float], float]
ToolFits = dict[Rivet | Die, dict[float, Any]]
"""For each tool with an outline, and each rivet scale, the fitted tool and its deviation in mm."""


class _ToolFamily[Tool: (Rivet, Die)](NamedTuple):
    """Parametric tools as a function of a bounded parameter vector."""

    build: Callable[[Sequence[float]], Tool]
    """Returns the tool with rounded dimensions."""
    build_line: Callable[[Floats], Line]
    """Returns the outline for unrounded dimensions, without the cost of validating a tool."""
    build_outline: Callable[[Tool], Line]
    bounds: tuple[Bounds, ...]
    fillet_index: int
    """The parameter of the fillet that is most often limited by the length of its edges."""


# A fit takes milliseconds, so it is cached for the lifetime of its tool: a corpus has thousands, and a service few.
_fit_cache: WeakKeyDictionary[Rivet | Die, dict[float, Any]] = WeakKeyDictionary()


def _get_cached_fit[Tool: (Rivet, Die)](
    fit: Callable[[Tool, float, bool], tuple[Tool, float]], tool: Tool, scale: float
) -> tuple[Tool, float]:
    if tool.outline is None:
        return tool, 0.0
    by_scale: dict[float, tuple[Tool, float]] = _fit_cache.setdefault(tool, {})
    if scale not in by_scale:
        best = fit(tool, scale, False)
        if best[1] > GOOD_FIT_MM:
            extended = fit(tool, scale, True)
            best = extended if extended[1] <= max(GOOD_FIT_MM, best[1] / 2) else best
        by_scale[scale] = best
    return by_scale[scale]


def collect_fits(joints: Iterable[Joint]) -> ToolFits:
    """Fit the outlines of the tools of `joints`, and return the results for `cache_fits` in another process."""
    fits: ToolFits = {}
    for joint in joints:
        fit_tools(joint.rivet, joint.die)
        fits |= {tool: _fit_cache[tool] for tool in (joint.rivet, joint.die) if tool.outline is not None}
    return fits


def cache_fits(fits: ToolFits) -> None:
    """Add `fits` to this process's cache. Pickle them together with their joints, whose tools keep them alive."""
    for tool, by_scale in fits.items():
        _fit_cache.setdefault(tool, {}).update(by_scale)


def fit_tools(rivet: Rivet, die: Die) -> tuple[Rivet, Die]:
    """Return the parametric rivet and die that are nearest to `rivet` and `die`."""
    return fitted_rivet(rivet)[0], fitted_die(die, rivet.scale)[0]


def replace_with_fitted_tools(joint: Joint) -> Joint:
    rivet, die = fit_tools(joint.rivet, joint.die)
    return replace(joint, rivet=rivet, die=die)


def fitted_rivet(rivet: Rivet) -> tuple[Rivet, float]:
    """Return the parametric rivet nearest to the outline of `rivet`, and their largest deviation in mm.

    The hardness and the name are kept. A rivet without an outline is returned unchanged.
    """
    return _get_cached_fit(_fit_rivet_outline, rivet, rivet.scale)


def fitted_die(die: Die, scale: float = 1.0) -> tuple[Die, float]:
    """Return the parametric die nearest to the outline of `die`, and their largest deviation in mm.

    `scale` is the rivet's. The name is kept. A die without an outline is returned unchanged.
    """
    return _get_cached_fit(_fit_die_outline, die, scale)


def _scale_bounds(bounds: Bounds, scale: float) -> Bounds:
    return scale * bounds[0], scale * bounds[1]


def _compute_rivet_sizes(parameters: Sequence[float], round_size: Rounding) -> RivetSizes:
    length_mm, diameter_mm, bore_ratio, tip_mm, cone_mm, tip_radius_mm, web_mm, head_ratio, *head = parameters
    length_mm = round_size(length_mm)
    diameter_mm = round_size(diameter_mm)
    scale = diameter_mm / REFERENCE_SHANK_MM
    rim_mm, head_cone_mm = (
        map(round_size, head) if head else (scale * TYPICAL_HEAD_RIM_MM, scale * TYPICAL_HEAD_CONE_MM)
    )
    bore_mm = round_size(bore_ratio * diameter_mm)
    wall_mm = (diameter_mm - bore_mm) / 2
    bore_depth_mm = length_mm - ROOF_DROP_MM * diameter_mm / REFERENCE_SHANK_MM - MARGIN_MM
    web_mm = round_size(min(web_mm, bore_depth_mm - 2 * MIN_SIZE_MM))
    shape = RivetShape(
        bore_mm=bore_mm,
        tip_width_mm=round_size(min(tip_mm, wall_mm - MARGIN_MM)),
        tip_cone_mm=round_size(min(cone_mm, bore_depth_mm - web_mm)),
        tip_radius_mm=round_size(tip_radius_mm),
        web_mm=web_mm,
        head_diameter_mm=round_size(head_ratio * diameter_mm),
        head_rim_mm=rim_mm,
        head_cone_mm=head_cone_mm,
    )
    return RivetSizes(length_mm, diameter_mm, shape)


def _fit_rivet_outline(rivet: Rivet, scale: float, is_extended: bool) -> tuple[Rivet, float]:
    assert rivet.outline is not None
    outline = as_line(rivet.outline)

    def build_rivet(parameters: Sequence[float]) -> Rivet:
        length_mm, diameter_mm, shape = _compute_rivet_sizes(parameters, _round_size)
        fitted: dict[str, Any] = shape._asdict() | ({} if is_extended else {"head_rim_mm": None, "head_cone_mm": None})
        return Rivet(length_mm=length_mm, diameter_mm=diameter_mm, hardness=rivet.hardness, name=rivet.name, **fitted)

    def build_line(parameters: Floats) -> Line:
        return _build_rivet_surface(_compute_rivet_sizes(parameters.tolist(), float))

    typical_rivets = (
        Rivet(
            length_mm=rivet.length_mm,
            diameter_mm=rivet.diameter_mm,
            style=style,
            hardness=rivet.hardness,
            name=rivet.name,
        )
        for style in STYLES
    )
    tip = (_scale_bounds(common, scale) for common in (COMMON_TIP_WIDTH_MM, COMMON_TIP_CONE_MM, COMMON_TIP_RADIUS_MM))
    bounds: tuple[Bounds, ...] = ((2.5, 12), (3, 7), (0.189, 0.8865), *tip, (0.01, 12), (1.1503, 1.9997))
    guess = _guess_rivet_parameters(rivet, outline)
    if is_extended:
        bounds += (_scale_bounds(EXTENDED_HEAD_RIM_MM, scale), _scale_bounds(EXTENDED_HEAD_CONE_MM, scale))
        rim = outline.imag[outline.real > outline.real.max() - FLAT_TOLERANCE_MM]
        guess += (rivet.length_mm - rim.min(), scale * TYPICAL_HEAD_CONE_MM)
    family = _ToolFamily(build_rivet, build_line, _build_rivet_surface, bounds, fillet_index=5)
    return _find_nearest_tool(outline, family, typical_rivets, [guess])


def _build_rivet_surface(rivet: Rivet | RivetSizes) -> Line:
    return build_rivet_outline(rivet).view(np.complex128).ravel()


def _guess_rivet_parameters(rivet: Rivet, outline: Line) -> tuple[float, ...]:
    shank = rivet.diameter_mm / 2
    tip = outline.real[outline.imag <= TIP_HEIGHT_MM]
    inside = outline[: int(np.argmin(outline.imag)) + 1]
    edges = np.diff(inside)
    bore = (
        measure_vertical_radius(inside[1:], inside[:-1])
        or inside[np.argmax(-edges.imag / np.abs(edges))].real
        or shank / 2
    )
    roof_mm = outline[0].imag
    tip_radius_mm = shank - tip.max()
    half_cone_mm = float(np.interp((bore + tip.min()) / 2, np.maximum.accumulate(inside.real), inside.imag))
    head = (rivet.length_mm - roof_mm, outline.real.max() / shank)
    tip_sizes = (shank - tip.min(), min(2 * half_cone_mm, 0.8 * roof_mm), tip_radius_mm)
    return (rivet.length_mm, rivet.diameter_mm, bore / shank, *tip_sizes, *head)


def _compute_die_sizes(parameters: Sequence[float], round_size: Rounding) -> DieSizes:
    """Return the sizes for `parameters`. Those of a flat die lack the pip, whose sizes are then 0."""
    diameter_mm, depth_mm, wall_slope, floor_radius_mm, edge_radius_mm, *pip = parameters
    diameter_mm = round_size(diameter_mm)
    depth_mm = round_size(depth_mm)
    wall_slope = min(wall_slope, (diameter_mm - MIN_FLOOR_MM - MARGIN_MM) / (2 * depth_mm))
    wall_deg = round_size(math.degrees(math.atan(wall_slope)))
    pip_mm = base_mm = top_mm = 0.0
    if pip:
        pip_ratio, base_mm, top_mm = pip
        pip_mm = round_size(min(pip_ratio * depth_mm, depth_mm + MAX_PIP_RISE_MM))
        base_mm = round_size(min(base_mm, compute_floor_mm(diameter_mm, depth_mm, wall_deg) - MARGIN_MM))
        top_mm = round_size(min(top_mm, base_mm - MARGIN_MM))
    shape = DieShape(wall_deg, base_mm, top_mm, round_size(floor_radius_mm), round_size(edge_radius_mm))
    return DieSizes(diameter_mm, depth_mm, pip_mm, shape)


def _fit_die_outline(die: Die, scale: float, is_extended: bool) -> tuple[Die, float]:
    assert die.outline is not None
    cavity = as_line(die.outline)

    def build_die(parameters: Sequence[float]) -> Die:
        diameter_mm, depth_mm, pip_mm, shape = _compute_die_sizes(parameters, _round_size)
        fitted = shape._asdict() | ({} if die.pip_mm else {"pip_base_mm": None, "pip_top_mm": None})
        return Die(diameter_mm, depth_mm, pip_mm, name=die.name, **fitted)

    def build_line(parameters: Floats) -> Line:
        return _build_die_surface(_compute_die_sizes(parameters.tolist(), float))

    typical_dies = (Die(die.diameter_mm, die.depth_mm, pip_mm, name=die.name) for pip_mm in [die.pip_mm])
    wall_deg, *radii_mm = (
        (EXTENDED_WALL_DEG, EXTENDED_FLOOR_RADIUS_MM, EXTENDED_EDGE_RADIUS_MM)
        if is_extended
        else (COMMON_WALL_DEG, COMMON_FLOOR_RADIUS_MM, COMMON_EDGE_RADIUS_MM)
    )
    min_slope, max_slope = (math.tan(math.radians(angle_deg)) for angle_deg in wall_deg)
    bounds = [(4.5, 16.0), (0.3, 4.0), (min_slope, max_slope)]
    bounds += [_scale_bounds(radius_mm, scale) for radius_mm in radii_mm]
    if die.pip_mm:
        bounds += [
            (0.003, max(1.0, die.pip_mm / die.depth_mm)),
            _scale_bounds(COMMON_PIP_BASE_MM, scale),
            _scale_bounds(COMMON_PIP_TOP_MM, scale),
        ]
    family = _ToolFamily(build_die, build_line, _build_die_surface, tuple(bounds), fillet_index=3)
    outline = np.append(cavity, FACE_RADIUS_MM)
    return _find_nearest_tool(outline, family, typical_dies, _guess_die_parameters(die, cavity))


def _build_die_surface(die: Die | DieSizes) -> Line:
    """Return the surface of a parametric die from the axis outwards, along its face to FACE_RADIUS_MM."""
    outwards = build_die_outline(die).view(np.complex128)[::-1, 0]
    first = int((outwards.real > 0).argmax())
    before, after = outwards[first - 1 : first + 1].tolist()
    outwards = outwards[first - 1 :]
    outwards[0] = complex(0, before.imag - before.real / (after.real - before.real) * (after.imag - before.imag))
    lowest = int(outwards.imag[: (outwards.real > die.diameter_mm / 2).argmax()].argmin())
    rim = lowest + int((outwards.imag[lowest:] > -1e-9).argmax())
    outwards[rim + 1] = FACE_RADIUS_MM
    return outwards[: rim + 2]


def _guess_die_parameters(die: Die, cavity: Line) -> Iterable[Sequence[float]]:
    wall_rad = math.radians(fit_cavity_wall(cavity).angle_deg)
    floor = max(die.diameter_mm / 2 - die.depth_mm * math.tan(wall_rad), MIN_FLOOR_MM / 2)
    flat = cavity.real[cavity.imag <= cavity.imag.min() + FLAT_TOLERANCE_MM]
    radius_per_setback = 1 / math.tan(math.pi / 4 - wall_rad / 2)
    floor_radius_mm = max(floor - flat.max(), 0.05) * radius_per_setback
    edge_radius_mm = max(cavity[-1].real - die.diameter_mm / 2, 0.05) * radius_per_setback
    pip = _guess_pip_parameters(die, cavity) if die.pip_mm else ()
    for factor in (0.9, 0.5):
        radii = (factor * floor_radius_mm, factor * edge_radius_mm)
        yield (die.diameter_mm, die.depth_mm, math.tan(wall_rad), *radii, *pip)


def _guess_pip_parameters(die: Die, cavity: Line) -> tuple[float, float, float]:
    """Return the parameters of the pip whose flank extends the steepest edge of the outline's pip."""
    flank = cavity[: int(np.argmin(cavity.imag)) + 1]
    edges = np.diff(flank)
    steepest = int(np.argmax(-edges.imag / (np.abs(edges) + 0.01)))
    slope = edges[steepest].real / -edges[steepest].imag
    base = max(flank[steepest].real + slope * (flank[steepest].imag + die.depth_mm), 0.05)
    return die.pip_mm / die.depth_mm, 2 * base, 2 * (base - slope * die.pip_mm)


def _find_nearest_tool[Tool: (Rivet, Die)](
    outline: Line, family: _ToolFamily[Tool], typical_tools: Iterable[Tool], guesses: Iterable[Sequence[float]]
) -> tuple[Tool, float]:
    """Return the first candidate that matches `outline`, or else the one with the smallest Hausdorff distance."""
    samples = polyline.subdivide_line(outline, DEVIATION_STEP_MM)
    lower_bounds: dict[Tool, float] = {}
    lines: dict[Tool, Line] = {}
    for tool in _generate_candidates(outline, family, typical_tools, guesses):
        if tool in lines:
            continue
        lines[tool] = family.build_outline(tool)
        lower_bounds[tool] = bound_max_distance(samples[::BOUND_STRIDE], lines[tool])
        if lower_bounds[tool] <= EXACT_FIT_MM:
            lower_bounds[tool] = _measure_deviation(outline, samples, lines[tool])
            if lower_bounds[tool] <= EXACT_FIT_MM:
                return tool, lower_bounds[tool]

    deviations: dict[Tool, float] = {}
    for tool in sorted(lines, key=lower_bounds.__getitem__):
        smallest_mm = min(deviations.values(), default=math.inf)
        if lower_bounds[tool] <= smallest_mm:
            deviations[tool] = _measure_deviation(outline, samples, lines[tool], smallest_mm)
    nearest = min(lines, key=lambda tool: deviations.get(tool, math.inf))
    return nearest, deviations[nearest]


def _measure_deviation(outline: Line, samples: Line, line: Line, limit_mm: float = math.inf) -> float:
    """Return the Hausdorff distance in mm between `line` and `outline`, whose subdivision is `samples`.

    If it exceeds `limit_mm`, the result is only a lower bound, which exceeds that too.
    """
    if (outward_mm := measure_max_distance(samples, line)) > limit_mm:
        return outward_mm
    return max(outward_mm, measure_max_distance(polyline.subdivide_line(line, DEVIATION_STEP_MM), outline))


def _generate_candidates[Tool: (Rivet, Die)](
    outline: Line, family: _ToolFamily[Tool], typical_tools: Iterable[Tool], guesses: Iterable[Sequence[float]]
) -> Iterable[Tool]:
    with suppress(InputError):  # the typical dimensions are not valid for every tool size
        yield from typical_tools
    samples = polyline.subdivide_line(outline, SAMPLE_STEP_MM)
    lower, upper = np.transpose(family.bounds)

    def fit_from(guess: Sequence[float] | Floats) -> Floats:
        return fit_polyline(family.build_line, samples, np.clip(guess, lower, upper), (lower, upper), EXACT_FIT_MM / 3)

    solutions = []
    for guess in guesses:
        solutions.append(fit_from(guess))
        with suppress(InputError):  # a high head leaves no shank on a short rivet
            yield family.build(solutions[-1].tolist())
    # A fillet reaches its size limit at one corner before the next, and the search stalls there.
    best = solutions[0]
    if len(solutions) > 1:
        best = min(solutions, key=lambda solution: sum_squared_distances(samples, family.build_line(solution)))
    for factor in FILLET_RESTART_FACTORS:
        parameters = fit_from(best * np.where(np.arange(len(best)) == family.fillet_index, factor, 1))
        with suppress(InputError):
            yield family.build(parameters.tolist())


def _round_size(size: float) -> float:
    return round(size, DECIMALS)
