"""The input domain of a model that is trained from scratch on imported sections.

A few dozen sections hold most inputs constant. The model ignores those, and accepts them within their usual scatter.
"""

import math
from typing import NamedTuple

from spr_runtime.model.features import BEYOND_STACK, HEAD, STACK
from spr_runtime.model.input_domain import RANGE_TOLERANCE, Ranges

THICKNESS_MARGIN = 0.035
RELATIVE_MARGINS_BY_SUFFIX = {
    "thickness_mm": THICKNESS_MARGIN,
    STACK: THICKNESS_MARGIN,
    "uts_mpa": 0.04,
    "modulus_gpa": 0.07,  # handbooks differ this much for one metal
    "poisson": 0.1,
}
HEAD_MARGIN_MM = 0.1
# As in Kim et al. 2021, a material is its modulus, Poisson's ratio and tensile strength. Its other properties may have
# any value that a `Material` allows.
UNUSED_RANGES_BY_SUFFIX = {"yield_ratio": (0.001, 1.0), "fracture_strain": (0.01, 3.0)}


class SectionDomain(NamedTuple):
    ranges: dict[str, tuple[float, float]]
    ignored_inputs: tuple[str, ...]
    """The inputs that have no effect on a prediction."""


def _get_margin(name: str, ranges: Ranges) -> float:
    if name == HEAD:
        return HEAD_MARGIN_MM
    if name == BEYOND_STACK:
        return _get_margin(STACK, ranges)
    fraction = next((value for suffix, value in RELATIVE_MARGINS_BY_SUFFIX.items() if name.endswith(suffix)), 0.0)
    return fraction * ranges[name][1]


def derive_section_domain(ranges: Ranges) -> SectionDomain:
    """Widen the sections' `ranges` by their margins. An input is ignored if it varies by less than both margins."""
    widened = {}
    ignored = []
    for name, (low, high) in ranges.items():
        margin = _get_margin(name, ranges)
        unused = next((bounds for suffix, bounds in UNUSED_RANGES_BY_SUFFIX.items() if name.endswith(suffix)), None)
        widened[name] = unused or round_range(low - margin, high + margin)
        if unused or high - low <= 2 * margin:
            ignored.append(name)
    return SectionDomain(widened, tuple(ignored))


def round_range(low: float, high: float) -> tuple[float, float]:
    """Return the range widened to hundredths."""
    return math.floor(100 * (low + RANGE_TOLERANCE / 2)) / 100, math.ceil(100 * (high - RANGE_TOLERANCE / 2)) / 100
