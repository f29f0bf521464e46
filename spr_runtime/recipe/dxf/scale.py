"""Checks that a drawing is in mm and at full size."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple, NoReturn

import numpy as np
from ezdxf.document import Drawing
from ezdxf.entities.dimension import Dimension
from ezdxf.entities.mtext import MText
from ezdxf.entities.text import Text
from ezdxf.lldxf import const
from ezdxf.tools.text import fast_plain_mtext

from spr_runtime.array_types import Floats
from spr_runtime.errors import InputError
from spr_runtime.recipe.drawing import MM_PER_UNIT
from spr_runtime.recipe.dxf.entities import Instance

# Values of the header variable $INSUNITS.
UNITLESS = 0
MILLIMETRES = 4
METRES = 6
UNIT_NAMES = {1: "inches", 2: "feet", 5: "centimetres", METRES: "metres", 9: "mils", 13: "micrometres"}

FULL_SIZE_SCALES = (1.0, MM_PER_UNIT["inches"])  # a drawing in mm may show its dimensions in inches
SCALE_TOLERANCE = 0.06  # a typed dimension is rounded
MIN_DIMENSION_MM = 0.5  # a shorter dimension is no evidence of the scale
# No tool is drawn this small. A smaller ratio converts units, like the factor 100 of ezdxf's default dimension style.
MIN_SCALE = 0.1
ANCHOR_MARGIN = 0.1  # around the outline, as a fraction of its extent
# The definition point that lies on the measured geometry, by dimension type.
ANCHOR_ATTRIBUTES = {
    const.DIM_LINEAR: "defpoint2",
    const.DIM_ALIGNED: "defpoint2",
    const.DIM_DIAMETER: "defpoint4",
    const.DIM_RADIUS: "defpoint4",
}
DIAMETER_SIGN = re.compile(r"%%c|\\U\+2205|[ø⌀∅]", re.IGNORECASE)
TYPED_DIMENSION = re.compile(
    rf"(?:{DIAMETER_SIGN.pattern}|R)?\s*(\d+(?:[.,]\d+)?)\s*(?:mm|[hj]\d+|(?:±|%%p|[-+]).*)?", re.IGNORECASE
)
SCALE_NOTE = re.compile(r"(?<![\d:.,])(\d{1,2}(?:[.,]\d+)?)\s*:\s*1(?![\d:]|[.,]\d)")


class _DimensionText(NamedTuple):
    drawn_mm: float
    shown: float
    is_diameter: bool

    def has_scale(self, scale: float) -> bool:
        return math.isclose(self.drawn_mm, scale * self.shown, rel_tol=SCALE_TOLERANCE)

    @property
    def is_full_size(self) -> bool:
        return any(map(self.has_scale, FULL_SIZE_SCALES))


def check_units(document: Drawing, extent: float) -> None:
    unit_code = document.header.get("$INSUNITS", UNITLESS)
    # Libraries write metres by default, and no tool is over 1 m wide.
    if unit_code in (UNITLESS, MILLIMETRES) or (unit_code == METRES and extent > 1):
        return
    unit = UNIT_NAMES.get(unit_code, "other units")
    text = f"the drawing is in {unit} ($INSUNITS is {unit_code}); export it in mm"
    raise InputError(text, "dxf_wrong_units", unit=unit, unit_code=unit_code)


def check_scale(document: Drawing, instances: Sequence[Instance], outline_points: Floats) -> bool:
    """Return whether the drawing states that the outline, shape (points, 3), is at 1:1. Raise for another scale.

    The outline's dimensions take precedence over the header and the notes, which may describe another view. The
    outline is not rescaled, because the same factor also makes a radius show as a diameter.
    """
    dimensions = list(_iterate_dimension_texts(instances, outline_points))
    is_confirmed = any(dimension.is_full_size for dimension in dimensions)
    for dimension in dimensions:
        is_half_diameter = dimension.has_scale(0.5) and (is_confirmed or dimension.is_diameter)
        if not (dimension.is_full_size or is_half_diameter):
            evidence = f"a dimension of {dimension.shown:.4g} is drawn {dimension.drawn_mm:.4g} long"
            _raise_scale_error(dimension.drawn_mm / dimension.shown, evidence)
    if is_confirmed:
        return True
    factor = document.header.get("$DIMLFAC", 1.0)
    if not dimensions and 0 < factor < 1 / MIN_SCALE and not _DimensionText(1.0, factor, False).is_full_size:
        _raise_scale_error(1 / factor, f"$DIMLFAC is {factor:.4g}")
    for entity, *_ in instances:
        note = str(entity.plain_text()) if isinstance(entity, Text | MText) else ""
        for match in SCALE_NOTE.finditer(note):
            if (scale := _parse_number(match[1])) > 1:
                _raise_scale_error(scale, f"it has the note {note.strip()[:40]!r}")
            is_confirmed |= scale == 1
    return is_confirmed or bool(dimensions)


def _raise_scale_error(scale: float, evidence: str) -> NoReturn:
    ratio = f"{scale:.3g}:1" if scale > 1 else f"1:{1 / scale:.3g}"
    text = f"the drawing has a scale of {ratio} ({evidence}); export the outline alone, at 1:1"
    raise InputError(text, "dxf_wrong_scale", scale=scale, evidence=evidence)


def _parse_number(text: str) -> float:
    return float(text.replace(",", "."))


def _iterate_dimension_texts(instances: Sequence[Instance], outline_points: Floats) -> Iterator[_DimensionText]:
    """Yield the dimensions of lengths that are attached to the outline and show a number."""
    margin = ANCHOR_MARGIN * np.ptp(outline_points, axis=0).max()
    low, high = outline_points.min(axis=0) - margin, outline_points.max(axis=0) + margin
    for instance in instances:
        dimension = instance.entity
        if not isinstance(dimension, Dimension) or dimension.dimtype not in ANCHOR_ATTRIBUTES:
            continue
        anchor = instance.matrix.transform(getattr(dimension.dxf, ANCHOR_ATTRIBUTES[dimension.dimtype])).xyz
        length = float(dimension.get_measurement())
        if not ((low <= anchor) & (anchor <= high)).all() or length * instance.scale < MIN_DIMENSION_MM:
            continue
        text = str(fast_plain_mtext(dimension.dxf.text)).strip() or "<>"
        if "<>" in text:
            factor = dimension.override().get("dimlfac", 1.0)
            shown = length * (factor if factor > 0 else 1.0)  # a negative factor applies only to the paper space
        else:
            match = TYPED_DIMENSION.fullmatch(text)
            shown = _parse_number(match[1]) if match else 0.0
        if shown and length * instance.scale > MIN_SCALE * shown:
            yield _DimensionText(length * instance.scale, shown, bool(DIAMETER_SIGN.match(text)))
