"""The outcomes of a table of joints, as a result table and as JSON."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from spr_runtime.limits import Limits
from spr_runtime.outcome import STRENGTH_DETAILS, ForceCurve, Outcome
from spr_runtime.output.makers import Maker
from spr_runtime.quantities import QUANTITIES
from spr_runtime.rows import RowOutcome
from spr_runtime.tables.cells import Cell, round_for_table
from spr_runtime.tables.recipes import build_row_cells, list_extra_columns, list_recipe_columns

INTERVAL_SUFFIXES = ("low", "high")
CURVE_POINT_COUNT = 64


def joint_table[OutcomeT: Outcome](
    outcomes: Sequence[RowOutcome[OutcomeT]], maker: Maker[OutcomeT], limits: Limits | None = None
) -> Iterator[list[Cell]]:
    """Yield the header, then for each row its recipe, the user's remaining columns and its outcome."""
    header = outcomes[0].row.header
    joints = (row_outcome.row.joint for row_outcome in outcomes if row_outcome.row.joint)
    input_columns = ["id", *list_recipe_columns(joints, with_outcome=True, header=header)]
    has_row_limits = any(row_outcome.row.limits for row_outcome in outcomes)
    outcome_columns = _list_outcome_columns(with_verdict=limits is not None or has_row_limits)
    passthrough = list_extra_columns(header, [*input_columns, *outcome_columns])
    yield [*input_columns, *passthrough.values(), *outcome_columns]
    for row_outcome in outcomes:
        row, outcome = row_outcome.row, row_outcome.outcome
        input_cells = build_row_cells(row)
        outcome_cells: dict[str, Cell] = {"error": row_outcome.error}
        if outcome:
            outcome_cells = _build_outcome_cells(outcome, maker, row_outcome.merge_limits(limits))
        yield [
            *map(input_cells.get, input_columns),
            *(row.cells[index] for index in passthrough),
            *map(outcome_cells.get, outcome_columns),
        ]


def build_joint_records[OutcomeT: Outcome](
    outcomes: Sequence[RowOutcome[OutcomeT]], maker: Maker[OutcomeT], limits: Limits | None = None
) -> dict[str, Any]:
    """Return the JSON document of a table: under "joints", each row's id, line, error and record."""
    records = []
    for row_outcome in outcomes:
        outcome = row_outcome.outcome
        record = maker.build_record(outcome, row_outcome.merge_limits(limits)) if outcome else {}
        records.append({"id": row_outcome.row.id, "line": row_outcome.row.line, "error": row_outcome.error} | record)
    return {"joints": records}


def _list_outcome_columns(with_verdict: bool) -> list[str]:
    intervals = [f"{name}_{suffix}" for name in QUANTITIES for suffix in INTERVAL_SUFFIXES]
    verdict = ["verdict", "margin_mm", "reasons"] if with_verdict else []
    curve = ["force_curve", "stroke_step_mm"]
    provenance = ["basis", "model", "tuned_on", "calibration"]
    return [*QUANTITIES, *STRENGTH_DETAILS, "defects", *intervals, *verdict, "caveats", *curve, *provenance, "error"]


def _build_outcome_cells[OutcomeT: Outcome](
    outcome: OutcomeT, maker: Maker[OutcomeT], limits: Limits | None
) -> dict[str, Cell]:
    cells: dict[str, Cell] = {"defects": " ".join(outcome.defects), **maker.build_provenance_cells()}
    cells |= outcome.serialize_strength_details()
    for name in QUANTITIES:
        cells[name] = round_for_table(outcome.value(name))
        if interval := outcome.interval(name):
            cells |= {
                f"{name}_{suffix}": round_for_table(value)
                for suffix, value in zip(INTERVAL_SUFFIXES, interval, strict=True)
            }
    assessment = limits.check(outcome) if limits else None
    if assessment:
        cells["verdict"] = assessment.verdict.value
        cells["margin_mm"] = round_for_table(assessment.margin_mm)
        cells["reasons"] = "; ".join(assessment.reasons)
    cells["caveats"] = " ".join(maker.list_caveats(outcome, assessment))
    if outcome.force_curve:
        cells |= _build_curve_cells(outcome.force_curve)
    return cells


def _build_curve_cells(curve: ForceCurve) -> dict[str, Cell]:
    """Return the curve in a controller's export format: all forces in one cell, at equal stroke steps from 0."""
    strokes_mm = np.linspace(0, curve.stroke_mm[-1], CURVE_POINT_COUNT)
    forces_kn = np.interp(strokes_mm, curve.stroke_mm, curve.force_kn)
    text = " ".join([f"{force:z.1f}" for force in forces_kn.tolist()])
    return {"force_curve": text, "stroke_step_mm": round(strokes_mm.item(1), 6)}
