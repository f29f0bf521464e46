"""The image model's input: the right half of the parts before riveting, with the axis on the left."""

from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import accumulate

import numpy as np

from spr_runtime.array_types import Float32s, Floats
from spr_runtime.recipe.die import Die
from spr_runtime.recipe.joint import Joint
from spr_runtime.recipe.materials.material import Material
from spr_runtime.recipe.profiles import build_die_outline, build_rivet_outline
from spr_runtime.recipe.rivet import Rivet

COLOURS = ("modulus", "poisson", "uts", "yield_ratio")
SHAPES = ("top", "bottom", "rivet", "die", "head", "middle")
DEPARTURE = "departure"
CHANNELS = (*COLOURS, *SHAPES, DEPARTURE)
BASIC_CHANNEL_COUNT = CHANNELS.index("middle")
"""A picture has all CHANNELS, or at most this many of the first."""
SAMPLES_PER_COLUMN = 16  # of each column, for the departure
PAINTED_MPA_PER_HV = 3.2  # gives the rivet a colour; it is not used as a strength
HEAD_MARK_MM = 1.0


@dataclass(frozen=True, slots=True)
class Picture:
    """The channels and pixels of a picture, and its frame in mm from the axis and from the die's face."""

    channels: tuple[str, ...]
    height: int
    width: int
    radius_mm: float
    bottom_mm: float
    top_mm: float

    @property
    def row_mm(self) -> float:
        return (self.top_mm - self.bottom_mm) / self.height

    @property
    def column_centres_mm(self) -> Floats:
        return (np.arange(self.width) + 0.5) * self.radius_mm / self.width


def paint_joint(joint: Joint, picture: Picture) -> Float32s:
    """Return the image of `joint` at the reference shank, shape (channels, height, width).

    A shape's channel holds the fraction of each pixel's height that it covers. A colour's channel holds that colour of
    each sheet and of the rivet, times their fractions. The die's shape is its cavity. The head's is a band from
    HEAD_MARK_MM under the top surface to the target head height.
    """
    scale = joint.rivet.scale
    underside_mm, length_mm = _compute_rivet_profile(joint.rivet, picture)
    faces_mm = list(accumulate([sheet.thickness_mm / scale for sheet in reversed(joint.sheets)], initial=0.0))
    stack_mm = faces_mm[-1]
    head_mm = stack_mm + (joint.head_height_mm or 0.0) / scale
    # These surfaces are horizontal, so one column is enough.
    levels_mm = np.array([*faces_mm, stack_mm + length_mm, head_mm, stack_mm - HEAD_MARK_MM], np.float32)
    *below_faces, below_rivet_top, below_head, below_mark = _compute_fraction_below(levels_mm[:, None, None], picture)

    channel_count = max(len(picture.channels), BASIC_CHANNEL_COUNT)
    painted = np.empty((channel_count, picture.height, picture.width), np.float32)
    top, bottom, rivet, die, head, *extra_channels = painted[len(COLOURS) :]
    top[:] = below_faces[-1] - below_faces[-2]
    bottom[:] = below_faces[1] - below_faces[0]
    np.subtract(below_rivet_top, _compute_fraction_below(stack_mm + underside_mm, picture), out=rivet)
    die[:] = _paint_die_cavity(joint.die, scale, picture)
    head[:] = below_head - below_mark

    colours = [
        _get_material_colour(joint.top.material),
        _get_material_colour(joint.bottom.material),
        _get_rivet_colour(joint.rivet),
    ]
    pixels = painted.reshape(channel_count, -1)
    coloured_shapes = pixels[len(COLOURS) : len(COLOURS) + len(colours)]
    np.matmul(np.array(colours, np.float32).T, coloured_shapes, out=pixels[: len(COLOURS)])

    middle_fraction = below_faces[-2] - below_faces[1]
    if len(joint.sheets) > 2:
        painted[: len(COLOURS)] += (
            np.array(_get_material_colour(joint.sheets[1].material), np.float32)[:, None, None] * middle_fraction
        )
    if extra_channels:
        middle, departure = extra_channels
        middle[:] = middle_fraction
        departure[:] = (
            _paint_departure(joint.rivet, joint.die, picture) if joint.rivet.outline or joint.die.outline else 0
        )
    return painted[: len(picture.channels)]


def _get_material_colour(material: Material) -> tuple[float, ...]:
    return material.modulus_gpa / 200, material.poisson / 0.3, material.uts_mpa / 500, material.yield_ratio


def _get_rivet_colour(rivet: Rivet) -> tuple[float, ...]:
    return 210 / 200, 1.0, PAINTED_MPA_PER_HV * rivet.hardness_hv / 500, 0.9


def _compute_fraction_below(level_mm: float | Float32s, picture: Picture) -> Float32s:
    """Return each row's fraction below a level, shape (..., height, 1), or below a profile, shape (height, width)."""
    fractions: Float32s = level_mm - _get_lower_edges_mm(picture)
    fractions *= 1 / picture.row_mm
    np.maximum(fractions, 0, out=fractions)
    return np.minimum(fractions, 1, out=fractions)


@lru_cache(maxsize=4)
def _get_lower_edges_mm(picture: Picture) -> Float32s:
    return picture.top_mm - picture.row_mm * np.arange(1, picture.height + 1, dtype=np.float32)[:, None]


@lru_cache(maxsize=256)
def _compute_rivet_profile(rivet: Rivet, picture: Picture) -> tuple[Float32s, float]:
    """Return the heights above the rivet's tip of its underside, at each column's centre, and of its top."""
    r, z = (build_rivet_outline(rivet) / rivet.scale).T
    up_to_rim = slice(r.argmax() + 1)
    radii = np.maximum.accumulate(r[up_to_rim])
    underside = np.interp(picture.column_centres_mm, radii, z[up_to_rim], right=z.max())
    return underside.astype(np.float32), float(z.max())


@lru_cache(maxsize=64)
def _paint_die_cavity(die: Die, scale: float, picture: Picture) -> Float32s:
    r, z = (build_die_outline(die, scale) / scale)[::-1].T
    surface = np.interp(picture.column_centres_mm, np.maximum.accumulate(r), z).astype(np.float32)
    return _compute_fraction_below(0.0, picture) - _compute_fraction_below(surface, picture)


@lru_cache(maxsize=64)
def _paint_departure(rivet: Rivet, die: Die, picture: Picture) -> Float32s:
    """Return the fraction of each pixel that the drawn tools cover, minus that of their fitted dimensions.

    Here the rivet stands on the die's face, so that the channel is the same for every stack.
    """
    from spr_runtime.recipe.fitting import fit_tools

    supersampled = replace(picture, width=SAMPLES_PER_COLUMN * picture.width)

    def compute_coverage(rivet_variant: Rivet, die_variant: Die) -> Float32s:
        underside, top_mm = _compute_rivet_profile.__wrapped__(rivet_variant, supersampled)
        cavity = _paint_die_cavity.__wrapped__(die_variant, rivet.scale, supersampled)
        return _compute_fraction_below(top_mm, supersampled) - _compute_fraction_below(underside, supersampled) + cavity

    difference = compute_coverage(rivet, die) - compute_coverage(*fit_tools(rivet, die))
    return np.asarray(difference.reshape(picture.height, picture.width, SAMPLES_PER_COLUMN).mean(axis=2))
