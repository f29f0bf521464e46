"""Conversion of a ResultDataType structure to a `SetJoint` and its metadata.

asyncua generates the structures' classes from the server's type definitions, so they have no static types. Fields that
the specification makes optional are read with `getattr`, because earlier versions of it lack some of them.
"""

from collections.abc import Sequence
from datetime import datetime
from enum import Enum, IntEnum
from typing import Any, NamedTuple

import numpy as np

from spr_runtime.array_types import Floats
from spr_runtime.errors import InputError
from spr_runtime.monitoring.set_joint import SetJoint
from spr_runtime.monitoring.verdict import CONTROLLER_VERDICT
from spr_runtime.opcua.config import RecipeMap, Signal, SourceConfig, TraceMap, ValueMap

NO_RESULT_ID = "NA"  # the ResultId of a system that has none
SINGLE_CLASSIFICATIONS = (None, 0, 1)
SUMMARY_CLASSIFICATIONS = (3, 4)  # a batch and a job, whose joints also have single results
METADATA_FIELDS = {
    "PartId": "part_id",
    "ProductId": "product_id",
    "JobId": "job_id",
    "CreationTime": "creation_time",
    "SequenceNumber": "sequence_number",
    "IsSimulated": "is_simulated",
    "ResultEvaluation": CONTROLLER_VERDICT,
}


class ResultState(IntEnum):
    PROCESSING = 2
    ABORTED = 3
    FAILED = 4


class Dimension(NamedTuple):
    name: str
    physical_quantity: int
    factors: dict[str, float]
    """The size of each unit in mm or kN, by its symbol. The first is the unit of a `SetJoint`."""


LENGTH = Dimension("length", 5, {"mm": 1.0, "um": 1e-3, "\N{MICRO SIGN}m": 1e-3, "m": 1e3, "in": 25.4})
FORCE = Dimension("force", 8, {"kN": 1.0, "daN": 1e-2, "N": 1e-3, "lbf": 4.4482216152605e-3})
UNECE_SYMBOLS = {b"MMT": "mm", b"4H": "um", b"MTR": "m", b"INH": "in", b"B47": "kN", b"NEW": "N", b"C78": "lbf"}
SYMBOLS_BY_UNIT_ID = {int.from_bytes(code): symbol for code, symbol in UNECE_SYMBOLS.items()}


class ResultHeader(NamedTuple):
    id: str
    sequence_number: int | None
    is_summary: bool
    is_complete_joint: bool


def read_header(result: Any) -> ResultHeader:
    """Raise `InputError` if `result` or its metadata has not been decoded."""
    metadata: Any = getattr(result, "ResultMetaData", None)
    if not hasattr(metadata, "ResultId"):
        raise InputError("the event has no result with a known type of metadata", "opcua_result_undecodable")
    result_id = (metadata.ResultId or "").strip()
    classification = getattr(metadata, "Classification", None)
    is_partial = getattr(metadata, "IsPartial", False) or _get_state(metadata) == ResultState.PROCESSING
    return ResultHeader(
        id="" if result_id == NO_RESULT_ID else result_id,
        sequence_number=getattr(metadata, "SequenceNumber", None),
        is_summary=classification in SUMMARY_CLASSIFICATIONS,
        is_complete_joint=classification in SINGLE_CLASSIFICATIONS and not is_partial,
    )


def read_metadata(result: Any) -> dict[str, Any]:
    """Return the result's context and the ids of its associated entities, such as a VIN, in JSON types."""
    fields = {key: getattr(result.ResultMetaData, name, None) for name, key in METADATA_FIELDS.items()}
    entities = _read_entities(result.ResultMetaData)
    return entities | {key: _convert_to_json(value) for key, value in fields.items() if value is not None}


def read_recipe_id(result: Any, mapping: RecipeMap) -> str:
    """Return the id of the result's recipe, or an empty string."""
    metadata = result.ResultMetaData
    names = [mapping.field] if mapping.field else ["ExternalRecipeId", "InternalRecipeId"]
    candidates = (getattr(metadata, name, None) or _read_entities(metadata).get(name) for name in names)
    return mapping.id or str(next(filter(None, candidates), ""))


def read_set_joint(result: Any, config: SourceConfig) -> SetJoint:
    """Return the readings in mm and kN. Raise `InputError` if one is missing, ambiguous or in an unknown unit."""
    if (state := _get_state(result.ResultMetaData)) in (ResultState.ABORTED, ResultState.FAILED):
        state_name = ResultState(state).name.lower()
        raise InputError(f"the ResultState is {state_name}", "opcua_result_incomplete", state=state_name)
    if not (recipe_id := read_recipe_id(result, config.recipe)):
        field = config.recipe.field or "ExternalRecipeId"
        raise InputError(f"the result has no {field} to identify its recipe", "opcua_recipe_missing", field=field)
    contents = [variant.Value for variant in result.ResultContent or () if hasattr(variant.Value, "Trace")]
    if len(contents) != 1:
        text = f"the result contains {len(contents)} joining results; expected 1"
        raise InputError(text, "opcua_content_count", content_count=len(contents))
    readings = _read_values(contents[0], config.values) | _read_trace(contents[0].Trace, config.trace)
    return SetJoint(id=read_header(result).id, joint=recipe_id, **readings)


def _get_state(metadata: Any) -> int:
    return getattr(metadata, "ResultState", None) or 0


def _read_entities(metadata: Any) -> dict[str, Any]:
    entities = getattr(metadata, "AssociatedEntities", None) or ()
    return {entity.Name: entity.EntityId for entity in entities if entity.Name and entity.EntityId}


def _convert_to_json(value: Any) -> Any:
    if isinstance(value, Enum):
        return value.name
    return value.isoformat() if isinstance(value, datetime) else value


def _read_values(content: Any, mapping: ValueMap) -> dict[str, Any]:
    """Read each mapped value, and each unmapped one that has the reading's own name. Overall values take precedence."""
    overall_values = content.OverallResultValues or []
    steps = getattr(content, "StepResults", None) or ()
    step_values = [value for step in steps for value in step.StepResultValues or ()]
    readings = {}
    for reading, mapped in mapping:
        dimension = FORCE if reading.endswith("_kn") else LENGTH
        name = (mapped and mapped.name) or reading
        matches = _filter_by_name(overall_values, name) or _filter_by_name(step_values, name)
        if matches or mapped:
            value = _require_one(matches, f"values named {name!r}", [*overall_values, *step_values])
            implied_unit = next(iter(dimension.factors)) if name == reading else None
            unit = (mapped and mapped.unit) or implied_unit
            readings[reading] = value.MeasuredValue * _get_unit_factor(value, dimension, unit)
    return readings


def _read_trace(trace: Any, mapping: TraceMap) -> dict[str, Any]:
    steps = getattr(trace, "StepTraces", None)
    if not steps:
        raise InputError("the result has no trace", "opcua_trace_missing")
    if all(getattr(step, "StartTimeOffset", None) is not None for step in steps):
        steps = sorted(steps, key=lambda step: step.StartTimeOffset)
    forces_kn = np.concatenate([_read_channel(step, mapping.force, FORCE) for step in steps])
    if mapping.stroke_step_mm:
        return {"force_curve": forces_kn, "stroke_step_mm": mapping.stroke_step_mm}
    strokes_mm = np.concatenate([_read_channel(step, mapping.stroke, LENGTH) for step in steps])
    return {"force_curve": forces_kn, "stroke_mm": strokes_mm}


def _read_channel(step: Any, signal: Signal, dimension: Dimension) -> Floats:
    """Return one channel of a step's trace in mm or kN, shape (points,)."""
    channels = step.StepTraceContent or []
    if signal.name:
        channel = _require_one(_filter_by_name(channels, signal.name), f"channels named {signal.name!r}", channels)
    else:
        matches = [channel for channel in channels if _has_dimension(channel, dimension)]
        channel = _require_one(matches, f"{dimension.name} channels", channels)
    values = np.array(channel.Values or (), np.float64)
    if len(values) != (expected := step.NumberOfTracePoints):
        text = f"the {dimension.name} channel has {len(values)} values, but NumberOfTracePoints is {expected}"
        raise InputError(text, "opcua_trace_length_mismatch", value_count=len(values), expected=expected)
    return values * _get_unit_factor(channel, dimension, signal.unit)


def _has_dimension(channel: Any, dimension: Dimension) -> bool:
    if channel.PhysicalQuantity:
        return bool(channel.PhysicalQuantity == dimension.physical_quantity)
    return _get_unit_symbol(channel) in dimension.factors


def _filter_by_name(items: Sequence[Any], name: str) -> list[Any]:
    return [item for item in items if (item.Name or "").strip().casefold() == name.strip().casefold()]


def _require_one(matches: Sequence[Any], description: str, candidates: Sequence[Any]) -> Any:
    if len(matches) != 1:
        names = [candidate.Name for candidate in candidates if candidate.Name]
        text = f"the result has {len(matches)} {description}; expected 1 among {names}"
        raise InputError(text, "opcua_signal_ambiguous" if matches else "opcua_signal_missing", names=names)
    return matches[0]


def _get_unit_symbol(item: Any) -> str | None:
    units = item.EngineeringUnits
    if units is None:
        return None
    symbol = SYMBOLS_BY_UNIT_ID.get(units.UnitId) or (units.DisplayName.Text or "").strip()
    return symbol or (f"UnitId {units.UnitId}" if units.UnitId > 0 else None)


def _get_unit_factor(item: Any, dimension: Dimension, default_unit: str | None) -> float:
    symbol = _get_unit_symbol(item) or default_unit
    if symbol not in dimension.factors:
        subject = repr(item.Name) if item.Name else f"the {dimension.name} channel"
        problem = (
            f"the unit {symbol}, which is not a known {dimension.name}" if symbol else "no unit, and none is mapped"
        )
        raise InputError(f"{subject} has {problem}", "opcua_unit_unknown", name=item.Name, unit=symbol)
    return dimension.factors[symbol]
