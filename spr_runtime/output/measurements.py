"""The measurements of section files, as JSON records and as a table."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from spr_runtime.quantities import MEASURES
from spr_runtime.recipe.joint import SHEET_POSITIONS, get_sheet_positions
from spr_runtime.section.measurement import Measurement, SideMeasurement
from spr_runtime.section.section import Section
from spr_runtime.section.sizes import Sizes, measure_sizes
from spr_runtime.tables.cells import Cell, round_for_table

Record = dict[str, Any]

SIDE_INDICES = {"left": 0, "right": -1}
"""Indices into `Section.sides`. An axisymmetric section has one side, to which both refer."""
METADATA_FIELDS = ("pixel_mm", "scale_source", "origin", "basis")
# The prefix distinguishes these from recipe columns such as "top_mm", with which they are compared.
SIZE_COLUMNS = {part: f"measured_{part}_mm" for part in ("head_diameter", *SHEET_POSITIONS)}


def build_measurement_record(section: Section, measurement: Measurement) -> Record:
    """Return the measures of the joint and of each side, the part sizes, the scale and the basis, in JSON types."""
    metadata = {name: getattr(section, name) for name in METADATA_FIELDS}
    return _serialize_measures(measurement) | serialize_sides_and_sizes(measurement, measure_sizes(section)) | metadata


def serialize_sides_and_sizes(measurement: Measurement, sizes: Sizes) -> Record:
    return {
        "sides": {side: _serialize_measures(measurement.sides[index]) for side, index in SIDE_INDICES.items()},
        "sizes": {"head_diameter_mm": sizes.head_diameter_mm, "sheets_mm": list(sizes.sheets_mm)},
    }


def build_measurement_table(records: Sequence[Record]) -> Iterator[list[Cell]]:
    """Yield the header, then a row for each record. The record of a failed file has only "file" and "error"."""
    measure_columns = (*MEASURES, "defects")
    side_columns = [f"{side}_{name}" for side in SIDE_INDICES for name in measure_columns]
    header = ["file", *measure_columns, *side_columns, *SIZE_COLUMNS.values(), *METADATA_FIELDS, "error"]
    yield list(header)
    for record in records:
        cells = record if record["error"] else record | build_measurement_cells(record)
        yield list(map(cells.get, header))


def get_sizes_by_part(record: Record) -> dict[str, float | None]:
    """Return the record's sizes in mm, keyed by "head_diameter" and by sheet position."""
    sheets_mm = record["sizes"]["sheets_mm"]
    by_position = dict(zip(get_sheet_positions(len(sheets_mm)), sheets_mm, strict=True))
    return {"head_diameter": record["sizes"]["head_diameter_mm"], **by_position}


def build_measurement_cells(record: Record) -> dict[str, Cell]:
    """Return the record's measures, sides and sizes by column name."""
    cells: dict[str, Cell] = {
        SIZE_COLUMNS[part]: round_for_table(size) for part, size in get_sizes_by_part(record).items()
    }
    by_prefix = {"": record} | {f"{side}_": record["sides"][side] for side in SIDE_INDICES}
    for prefix, measures in by_prefix.items():
        cells |= {prefix + name: round_for_table(value) for name, value in measures["geometry"].items()}
        cells[f"{prefix}defects"] = " ".join(measures["defects"])
    return cells


def _serialize_measures(measurement: Measurement | SideMeasurement) -> Record:
    return {"geometry": asdict(measurement.geometry), "defects": list(measurement.defects)}
