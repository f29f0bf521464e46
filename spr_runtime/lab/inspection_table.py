"""Inspected sections as a table that `spr calibrate` reads, and as JSON."""

from collections.abc import Iterator, Sequence
from typing import Any

from spr_runtime.lab.columns import EXCLUDED_KEY, is_excluded
from spr_runtime.lab.inspecting import Inspection, MeasuredSection
from spr_runtime.outcome import STRENGTH_DETAILS
from spr_runtime.output.measurements import (
    SIDE_INDICES,
    SIZE_COLUMNS,
    build_measurement_cells,
    serialize_sides_and_sizes,
)
from spr_runtime.quantities import MEASURES, PEAK_FORCE, QUANTITIES
from spr_runtime.tables.cells import Cell, round_for_table
from spr_runtime.tables.columns import INPUT_HEAD_HEIGHT
from spr_runtime.tables.recipes import build_row_cells, list_extra_columns, list_recipe_columns


def build_inspection_table(inspections: Sequence[Inspection]) -> Iterator[list[Cell]]:
    """Yield the header, then for each row its recipe, the user's other columns, the measurement and the prediction."""
    header = inspections[0].row.header
    joints = (inspection.row.joint for inspection in inspections if inspection.row.joint)
    recipe = ["id", "file", *list_recipe_columns(joints, with_outcome=True, header=header)]
    result_columns = _list_result_columns(inspections)
    rewritten = {header.column_indices.get(name) for name in ("file", "pixel_mm", PEAK_FORCE, EXCLUDED_KEY)}
    user_columns = {
        index: heading
        for index, heading in list_extra_columns(header, [*recipe, *result_columns]).items()
        if index not in rewritten
    }
    yield [*recipe, *user_columns.values(), *result_columns]
    for inspection in inspections:
        input_cells = build_row_cells(inspection.row) | {"file": inspection.row.text("file")}
        if "head_height_mm" in inspection.row.defaults:
            input_cells[INPUT_HEAD_HEIGHT] = None
        cells = _build_result_cells(inspection)
        yield [
            *map(input_cells.get, recipe),
            *(inspection.row.cells[index] for index in user_columns),
            *map(cells.get, result_columns),
        ]


def build_inspection_records(inspections: Sequence[Inspection]) -> dict[str, Any]:
    records = []
    for inspection in inspections:
        record = {
            "id": inspection.row.id,
            "line": inspection.row.line,
            "file": inspection.row.text("file"),
            "error": inspection.error,
        }
        record["failures"] = list(inspection.failures)
        record["fault"] = inspection.fault
        if inspection.cut:
            record |= _build_section_record(inspection.cut) | (
                inspection.assessment.as_dict() if inspection.assessment else {}
            )
            record["predicted"] = inspection.predicted and inspection.predicted.record()
            record["why_not_predicted"] = inspection.why_not_predicted
        records.append(record)
    return {"sections": records}


def _build_section_record(cut: MeasuredSection) -> dict[str, Any]:
    return {
        **cut.serialize_values(),
        **serialize_sides_and_sizes(cut, cut.sizes),
        "contradictions": list(cut.contradictions),
        "pixel_mm": cut.pixel_mm,
        "origin": cut.origin,
        "basis": cut.basis,
    }


def _list_result_columns(inspections: Sequence[Inspection]) -> list[str]:
    filled = {
        name for inspection in inspections for name, cell in _build_result_cells(inspection).items() if cell is not None
    }
    by_side = [f"{side}_{name}" for name in MEASURES for side in SIDE_INDICES]
    optional = [PEAK_FORCE, *SIZE_COLUMNS.values(), "verdict", "margin_mm", "reasons"]
    predicted = [f"predicted_{name}" for name in (*QUANTITIES, *STRENGTH_DETAILS, "defects", "by")]
    return [
        *MEASURES,
        "defects",
        *(name for name in optional if name in filled),
        "contradictions",
        *by_side,
        *(name for name in predicted if name in filled),
        *("pixel_mm", "origin", "basis", EXCLUDED_KEY, "error"),
    ]


def _get_exclusion_reason(inspection: Inspection) -> str | None:
    """Return why a calibration must skip the row. A failure counts at any scale, and also without a section."""
    if is_excluded(inspection.row):
        return inspection.row.text(EXCLUDED_KEY)
    has_failed = inspection.row.joint and (inspection.failures or (inspection.cut and inspection.cut.defects))
    return inspection.why_not_predicted if has_failed else inspection.fault or inspection.why_not_predicted


def _build_result_cells(inspection: Inspection) -> dict[str, Cell]:
    cells: dict[str, Cell] = {"error": inspection.error, EXCLUDED_KEY: _get_exclusion_reason(inspection)}
    if cut := inspection.cut:
        cells |= build_measurement_cells(_build_section_record(cut))
        cells[PEAK_FORCE] = round_for_table(cut.peak_force_kn)
        cells["contradictions"] = "; ".join(cut.contradictions)
        cells |= {"pixel_mm": float(f"{cut.pixel_mm:.6g}"), "origin": cut.origin, "basis": cut.basis}
    if assessment := inspection.assessment:
        cells["verdict"] = assessment.verdict.value
        cells["margin_mm"] = round_for_table(assessment.margin_mm)
        cells["reasons"] = "; ".join(assessment.reasons)
    if predicted := inspection.predicted:
        provenance = predicted.provenance
        cells |= {f"predicted_{name}": round_for_table(predicted.value(name)) for name in QUANTITIES}
        cells |= {f"predicted_{name}": cell for name, cell in predicted.serialize_strength_details().items()}
        cells["predicted_defects"] = " ".join(predicted.defects)
        cells["predicted_by"] = provenance.model + (
            f", calibrated with {provenance.calibration}" if provenance.calibration else ""
        )
    return cells
