"""Scores of screened joints: whether they meet the limits, and which of two passing joints is better.

Passing joints are ordered by margin up to a cap, then by strength in coarse steps, then by lower button damage, then by
lower force. A *merit* is one number that sorts in this order. Its integer part counts steps of margin, and its
fractional part is the *tie-break*.
"""

from typing import NamedTuple

import numpy as np

from spr_runtime.array_types import Floats
from spr_runtime.model.postprocessing import TAIL_RISK
from spr_runtime.model.screening import Screening
from spr_runtime.quantities import BUTTON_DAMAGE, NO_UNIT, PEAK_FORCE, QUANTITIES, UNITS
from spr_runtime.selection.limit_arrays import LimitArrays

DEFAULT_ENOUGH_MARGIN_MM = 0.1
MARGIN_STEP_MM = 0.005
DAMAGE_STEP = 0.02  # joints within one step are ordered by force
MAX_DAMAGE = QUANTITIES[BUTTON_DAMAGE].plausible_range[1]
MAX_FORCE_KN = QUANTITIES[PEAK_FORCE].plausible_range[1]
TIE_BREAK_PER_MM = 1e-9  # far less than the weight of 0.1 kN
FRACTURE_DAMAGE = 1.0  # the button has reached its sheet's fracture strain
MAX_DAMAGE_RATIO = 1.5
STRENGTH_STEP_COUNT = 5  # from 0 to the strength of a stack's strongest joint

# A shortfall adds up all violations as lengths, so that failing joints can be compared.
MM_PER_UNIT = {UNITS["kn"]: 0.01, NO_UNIT: 0.1}
MM_PER_RISK = 1.0
FAILURE_PENALTY_MM = 10.0


class Scores(NamedTuple):
    """Both arrays have the shape of the screening."""

    margin_mm: Floats
    """-inf unless the verdict is OK."""
    shortfall_mm: Floats
    """The total violation of all limits. It is inf outside the model's range."""


def score_screening(screening: Screening, limits: LimitArrays) -> Scores:
    """Apply `Limits.check` to arrays. Those of `limits` broadcast to the screening's shape."""
    failure_count = screening.failed + limits.is_excluded
    shortfall_mm = MM_PER_RISK * np.maximum(screening.risk - TAIL_RISK, 0) + FAILURE_PENALTY_MM * failure_count
    margin_mm = np.full(shortfall_mm.shape, np.inf)
    for name, (minimum, maximum, is_required, is_ranking) in limits.bounds.items():
        quantity = QUANTITIES[name]
        low = high = screening.values[name]
        if not quantity.is_judged_by_value:  # a quantity without an interval is judged by its value too
            low, high = _fill_nan(screening.low[name], low), _fill_nan(screening.high[name], high)
        if quantity.allowance_measure:
            height_mm = _fill_nan(screening.values[quantity.allowance_measure], 0.0)
            high = high - height_mm.clip(limits.min_protrusion_mm, limits.max_protrusion_mm)
        clearance = np.minimum(low - minimum, maximum - high)
        violation_mm = np.maximum(-clearance, 0) * MM_PER_UNIT.get(quantity.unit, 1.0)
        shortfall_mm += _fill_nan(violation_mm, FAILURE_PENALTY_MM * is_required)
        if is_ranking.any():
            margin_mm = np.minimum(margin_mm, np.where(is_ranking, clearance, np.inf))
    shortfall_mm[~screening.in_range] = np.inf
    return Scores(np.where(shortfall_mm == 0, margin_mm, -np.inf), shortfall_mm)


def compute_tie_break(damage: Floats, force_kn: Floats, margin_mm: Floats) -> Floats:
    """Return values from 0 to under 1. If the model gives neither damage nor force (NaN), the margin decides."""
    damage_steps = np.floor(_fill_nan(damage, 0.0).clip(0, MAX_DAMAGE) / DAMAGE_STEP)
    force_fraction = _fill_nan(force_kn, 0.0).clip(0, MAX_FORCE_KN - 1) / MAX_FORCE_KN
    penalty = (1 + damage_steps + force_fraction) / (2 + MAX_DAMAGE / DAMAGE_STEP)
    return np.asarray(1 - penalty + TIE_BREAK_PER_MM * margin_mm.clip(0, 10))


def apply_strength(tie_break: Floats, relative_strength: Floats) -> Floats:
    """Return tie-breaks that sort by steps of `relative_strength` first. That is 1 for a stack's strongest joint."""
    steps = np.floor(STRENGTH_STEP_COUNT * relative_strength).clip(0, STRENGTH_STEP_COUNT - 1)
    return np.asarray((steps + tie_break) / STRENGTH_STEP_COUNT)


def compute_merit(margin_mm: Floats, tie_break: Floats, enough_margin_mm: float) -> Floats:
    """Return the merits, which are -inf where `margin_mm` is."""
    return np.asarray(np.floor(np.minimum(margin_mm, enough_margin_mm) / MARGIN_STEP_MM + 1e-9) + tie_break)


def compute_damage_limit(best_pair_damage: float) -> float:
    """Return the highest button damage that a stack accepts in order to share tooling with other stacks."""
    return max(FRACTURE_DAMAGE, MAX_DAMAGE_RATIO * best_pair_damage)


def _fill_nan(values: Floats, fallback: Floats | float) -> Floats:
    return np.where(np.isnan(values), fallback, values)
