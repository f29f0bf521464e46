"""Random warps and shears of the sections on which a decoder trains.

Without warps a decoder memorises each simulated section by its recipe, and ignores the landmarks of an unseen one.
After a warp, only the landmarks tell it where the outlines are.
"""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import shapely

from spr_runtime.array_types import Floats, Indices
from spr_runtime.errors import SectionError
from spr_runtime.recipe.profiles import Points
from spr_runtime.section.anatomy import find_leg, find_pieces
from spr_runtime.section.curves import Curve, as_curve
from spr_train.corpus.examples import Example
from spr_train.corpus.landmarks import get_formed_surfaces

MAX_SHEAR = 0.02  # mm of z for each mm of r
SHEET_CENTRE_COUNT = 3
CENTRE_COUNT = 2 + SHEET_CENTRE_COUNT  # with the rivet's foot and tip
# At the reference shank.
WIDTH_RANGE_MM = (0.4, 1.0)
BEYOND_TIP_MM = 0.5
MAX_EDGE_MM = 0.2  # so that bodies in contact deform alike
# Surfaces that the tools shape stay fixed: the displacement fades in between these two distances from them.
DIE_FADE_MM = (0.1, 0.6)
PUNCH_FADE_MM = (0.3, 1.3)
AXIS_FADE_MM = (0.0, 1.0)


class Warp(NamedTuple):
    """A sum of Gaussian displacements, at the reference shank."""

    sheet_indices: Indices
    """The points of the bottom sheet under the leg that are centres, besides the rivet's foot and tip."""
    displacements_mm: Curve
    widths_mm: Floats


class Sample(NamedTuple):
    """An example with its augmentation."""

    example: Example
    warp: Warp | None = None
    shear_slope: float = 0.0


class _WarpGeometry(NamedTuple):
    rivet_centres: list[complex]
    sheet_centres: Curve
    underside: Curve
    head_top_mm: float


def _find_warp_geometry(example: Example) -> _WarpGeometry:
    assert example.side is not None
    factor = 1 / example.joint.rivet.scale
    leg = find_leg([factor * ring for ring in example.side.rivet])
    sheet = find_pieces([factor * ring for ring in example.side.bottom], leg.head_radius)[0]
    upper, under = get_formed_surfaces(sheet, 1.0)
    return _WarpGeometry(
        [leg.foot, leg.tip], upper[upper.real < leg.tip.real + BEYOND_TIP_MM], under, leg.head_top.imag
    )


def count_warp_centres(example: Example) -> int:
    """Return how many points of the bottom sheet can be the centre of a warp: 0 for a failed joint."""
    return len(_find_warp_geometry(example).sheet_centres) if example.is_sound else 0


def sample_warp(centre_count: int, std_mm: float, rng: np.random.Generator) -> Warp | None:
    """Return a random warp for an example with `centre_count` from `count_warp_centres`, unless that is 0."""
    if not centre_count:
        return None
    sheet_indices = rng.integers(centre_count, size=SHEET_CENTRE_COUNT)
    displacements_mm = as_curve(rng.normal(0, std_mm, (CENTRE_COUNT, 2)))
    return Warp(sheet_indices, displacements_mm, rng.uniform(*WIDTH_RANGE_MM, CENTRE_COUNT))


def _subdivide_ring(points: Points) -> Curve:
    line = shapely.segmentize(shapely.linestrings(points), MAX_EDGE_MM)
    return np.asarray(shapely.get_coordinates(line) @ (1, 1j))


def _compute_fade_weights(distances_mm: Floats, fade_mm: tuple[float, float]) -> Floats:
    return np.asarray(np.interp(distances_mm, fade_mm, (0, 1)))


def warp_example(example: Example, warp: Warp) -> Example:
    """Return `example` with warped outlines and their measures, or unchanged if the warp would cause a defect."""
    assert example.side is not None
    scale = example.joint.rivet.scale
    geometry = _find_warp_geometry(example)
    underside = _subdivide_ring(np.column_stack([geometry.underside.real, geometry.underside.imag]))
    centres = np.array([*geometry.rivet_centres, *geometry.sheet_centres[warp.sheet_indices]])

    def warp_ring(ring: Points) -> list[Points]:
        points = _subdivide_ring(np.concatenate([ring, ring[:1]]))[:-1]
        moves = np.exp(-0.5 * (np.abs(points[:, None] - centres) / warp.widths_mm) ** 2) @ warp.displacements_mm
        moves *= _compute_fade_weights(np.abs(points[:, None] - underside).min(axis=1), DIE_FADE_MM)
        moves *= _compute_fade_weights(geometry.head_top_mm - points.imag, PUNCH_FADE_MM)
        r = points.real + moves.real * _compute_fade_weights(points.real, AXIS_FADE_MM)
        z = points.imag + moves.imag
        return [scale * np.column_stack([r, z])]

    warped = replace(example, side=example.side.scale_by(1 / scale).map_rings(warp_ring), stored_facts=None)
    with suppress(SectionError):
        if warped.is_sound:
            return warped
    return example


def sample_shear_slopes(count: int, shear_count: int, rng: np.random.Generator) -> list[float]:
    """Return `count` slopes, each one of `shear_count` shears or of their flips. With no shears they are 0."""
    if not shear_count:
        return [0.0] * count
    return list(rng.choice(np.linspace(-MAX_SHEAR, MAX_SHEAR, 2 * shear_count), count).tolist())


def augment_example(sample: Sample) -> Example:
    example = warp_example(sample.example, sample.warp) if sample.warp else sample.example
    return shear_example(example, sample.shear_slope) if sample.shear_slope else example


def shear_example(example: Example, slope: float) -> Example:
    """Return the side with z += `slope` r. Shearing a whole section and flipping it gives this with either sign."""
    assert example.side is not None
    return replace(
        example, side=example.side.map_rings(lambda ring: [ring + ring[:, :1] * (0, slope)]), stored_facts=None
    )
