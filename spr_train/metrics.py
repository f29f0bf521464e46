"""Outcomes as arrays, and the error metrics between predicted and true ones."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np

from spr_runtime.array_types import Bools, Floats
from spr_runtime.outcome import Outcome
from spr_runtime.quantities import DEFECTS, SIMULATED_QUANTITIES
from spr_train.corpus.examples import Example, tabulate_facts

SCORED_LENGTHS = ("interlock_mm", "effective_length_mm", "bottom_thickness_mm", "min_thickness_mm")
"""The quantities whose errors drive early stopping and the hyperparameter search."""
QUANTITY_NAMES = tuple(SIMULATED_QUANTITIES)
CLEAR_INTERLOCK_MM = 0.2


class OutcomeTable(NamedTuple):
    values: Floats  # shape (joints, SIMULATED_QUANTITIES); NaN where a joint has no such value
    defects: Bools  # shape (joints, DEFECTS)

    @property
    def is_sound(self) -> Bools:
        """Whether each joint is free of defects."""
        return np.asarray(~self.defects.any(axis=1))

    def select_columns(self, names: Sequence[str]) -> Floats:
        return self.values[:, list(map(QUANTITY_NAMES.index, names))]

    def restrict_defects(self, defects: Sequence[str]) -> Self:
        """Return this table with all defects cleared that are not in `defects`."""
        return self._replace(defects=self.defects & np.isin(DEFECTS, defects))


def tabulate_outcomes(outcomes: Iterable[Outcome | None]) -> OutcomeTable:
    """Return one row per outcome. None, for a section that could not be measured, gives NaN and no defects."""
    rows = list(outcomes)
    values = [[row.value(name) if row else None for name in QUANTITY_NAMES] for row in rows]
    defects = [[row is not None and defect in row.defects for defect in DEFECTS] for row in rows]
    return OutcomeTable(
        np.array(values, float).reshape(-1, len(QUANTITY_NAMES)), np.array(defects, bool).reshape(-1, len(DEFECTS))
    )


def tabulate_ground_truth(examples: Sequence[Example]) -> OutcomeTable:
    return OutcomeTable(tabulate_facts(examples, QUANTITY_NAMES), tabulate_facts(examples, DEFECTS) > 0)


def compute_mean_errors(predicted: Floats, true: Floats) -> dict[str, float]:
    """Return each quantity's mean absolute error over the rows where neither is NaN. Omit one with no such row."""
    errors = zip(QUANTITY_NAMES, np.abs(predicted - true).T, strict=True)
    return {name: float(np.nanmean(error)) for name, error in errors if np.isfinite(error).any()}


def compute_rate(events: Bools, among: Bools) -> float:
    """Return the fraction of the rows in `among` for which `events` is true, or 0 if `among` is empty."""
    return int((events & among).sum()) / max(1, int(among.sum()))
