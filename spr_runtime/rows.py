"""Prediction for a table of joints. An error in one row does not affect the others."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import batched
from typing import TYPE_CHECKING

from spr_runtime.errors import InputError, Reason, SprError
from spr_runtime.limits import Limits, override_limits
from spr_runtime.model.result import Result
from spr_runtime.outcome import Outcome
from spr_runtime.predictor import Predictor

if TYPE_CHECKING:
    from spr_runtime.tables.joints import JointRow

BATCH_SIZE = 1024


@dataclass(frozen=True, slots=True)
class RowOutcome[OutcomeT: Outcome]:
    """A row with either its outcome or its error. `error` is the text of `reason`."""

    row: "JointRow"
    outcome: OutcomeT | None
    error: str | None
    reason: Reason | None = None

    def merge_limits(self, limits: Limits | None) -> Limits | None:
        """Return `limits`, overridden by those of the row."""
        return override_limits(limits, self.row.limits)


def reject_contradictory_rows[OutcomeT: Outcome](
    outcomes: Sequence[RowOutcome[OutcomeT]], limits: Limits | None
) -> list[RowOutcome[OutcomeT]]:
    """Return `outcomes` with an error for each row whose merged limits contradict each other."""
    checked = []
    for row_outcome in outcomes:
        try:
            if row_outcome.outcome and (merged := row_outcome.merge_limits(limits)):
                merged.resolve_for(row_outcome.row.joint)
            checked.append(row_outcome)
        except InputError as error:
            checked.append(RowOutcome(row_outcome.row, None, error.reason.text, error.reason))
    return checked


def predict_rows(
    rows: Sequence["JointRow"],
    predictor: Predictor,
    progress: Callable[[], object] = lambda: None,
    *,
    keep_outlines: bool = False,
) -> list[RowOutcome[Result]]:
    """Return a prediction or an error for each row. `progress` is called once per row.

    With `keep_outlines`, a report does not need to run the network again. This costs about 15 kB per result, whose
    section then has no probabilities.
    """
    outcomes = []
    for batch in batched(rows, BATCH_SIZE):
        joints = [row.joint for row in batch if row.joint]
        results = iter(predictor.try_predict_many(joints, keep_outlines=keep_outlines))
        for row in batch:
            outcomes.append(_build_outcome(row, next(results) if row.joint else None))
            progress()
    return outcomes


def _build_outcome(row: "JointRow", result: Result | SprError | None) -> RowOutcome[Result]:
    if isinstance(result, SprError):
        return RowOutcome(row, None, result.reason.text, result.reason)
    return RowOutcome(row, result, row.error, row.reason)
