"""Optimistic bounds on a joint at the head heights between two that were screened.

The outputs are nearly linear in the head height. A joint that misses the limits even with these bounds need not be
screened. The safety margins are empirical: `benchmarks/selection.py --check-pruning` measures how much of them is used.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from spr_runtime.array_types import Floats, Indices
from spr_runtime.model.screening import Screening
from spr_runtime.quantities import QUANTITIES


class SafetyMargin(NamedTuple):
    """The allowance for the error of linear interpolation. It is the sum of two terms."""

    curvature: float
    """Times the squared distance between the two heights, so in the quantity's unit per square mm."""
    change_fraction: float = 0.0
    """Times the quantity's change between the two heights. It covers a kink, as where the head meets the top sheet."""


SAFETY_MARGINS = {
    "interlock_mm": SafetyMargin(0.45),
    "effective_length_mm": SafetyMargin(1.2),
    "bottom_thickness_mm": SafetyMargin(0.55),
    "min_thickness_mm": SafetyMargin(0.45),
    "head_height_mm": SafetyMargin(0.05),
    "cavity_mm2": SafetyMargin(2.5, 0.6),
    "head_gap_mm": SafetyMargin(0.2, 0.6),
    "button_diameter_mm": SafetyMargin(1.5, 0.3),
    "button_height_mm": SafetyMargin(0.5, 0.3),
    "tension_strength_kn": SafetyMargin(3.0, 0.3),
    "lap_shear_strength_kn": SafetyMargin(3.0, 0.3),
    "peak_force_kn": SafetyMargin(10.0, 0.6),
    "button_damage": SafetyMargin(0.25),
}
RISK_REDUCTION = 5.0  # the risk is taken to be at least the lower of the two risks, divided by this


def interpolate_bounds(
    screening: Screening, indices: Indices, heights_mm: Floats, names: Iterable[str], safety: float = 1.0
) -> Screening:
    """Return a screening of the quantities `names` that is at least as favourable as the model's.

    `heights_mm` has the shape (heights, joints), and the result omits its first and last row. `indices` has the shape
    (2, joints), and locates the joints at those two heights in the one-dimensional `screening`. In the result, `low` is
    an upper bound on the interval's lower end, and `high` and `values` are lower bounds. `safety` scales the margins.
    """
    spans_mm = heights_mm[-1] - heights_mm[0]
    fractions = (heights_mm[1:-1] - heights_mm[0]) / spans_mm
    values, low, high = {}, {}, {}
    for name in names:
        start, end = ends = screening.values[name][indices]
        start_width, end_width = screening.high[name][indices] - ends
        value = start + fractions * (end - start)
        half_width = start_width + fractions * (end_width - start_width)
        curvature, change_fraction = SAFETY_MARGINS[name]
        margin = safety * (curvature * spans_mm**2 + change_fraction * abs(end - start))
        values[name] = value - margin
        high[name] = value + half_width - margin
        low[name] = np.maximum(value - half_width + margin, -np.inf if QUANTITIES[name].is_signed else 0)
    risk = np.broadcast_to(screening.risk[indices].min(axis=0) / RISK_REDUCTION**safety, fractions.shape)
    return Screening(np.ones(risk.shape, np.bool_), np.zeros(risk.shape, np.bool_), risk, values, low, high)
