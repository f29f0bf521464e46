"""Errors in the page's terms: labels instead of identifiers, and advice that refers to its controls."""

from collections.abc import Iterator

from spr_runtime.model.features import BEYOND_STACK, LENGTH, STACK
from spr_runtime.output.labels import replace_identifiers
from spr_runtime.service.errors import RequestError, append_advice
from spr_runtime.service.handlers import Record

_MAP_HEADING = 'if a column has another heading, enter "HEADING=NAME" under Column mapping'
_COLUMN_ADVICE = {
    "unknown_column": 'under Column mapping, enter "{heading}" to pass it through, or "{heading}=NAME" to read it',
    "missing_columns": _MAP_HEADING,
    "header_not_found": _MAP_HEADING,
    "duplicate_columns": 'or select one with "HEADING={column}" under Column mapping',
    "mapped_heading_not_found": "correct the Column mapping",
    "unknown_mapped_column": "correct the Column mapping",
}
PAGE_ADVICE = _COLUMN_ADVICE | {
    "no_limits": "enter one under Limits",
    "guessed_encoding": "if letters are wrong, save the table as CSV UTF-8",
    "unknown_material": "check the name, or ask the service's operator to add the material",
}
"""Advice templates for users of the page, by reason code."""

_CONTROL_BY_DERIVED_INPUT = {
    STACK: "bottom_thickness_mm",
    BEYOND_STACK: LENGTH,
    "die_floor_mm": "die_diameter_mm",
    "die_pip_rise_mm": "die_pip_mm",
}


def build_error_view(error: RequestError) -> Record:
    """Return the error's record, worded for the page. `controls` names the controls that may be at fault."""
    cause = append_advice(error.reason, PAGE_ADVICE)
    if error.field != "table":  # a table's error starts with its file name, and has column names that the user types
        cause = replace_identifiers(cause)
        cause = f"{cause[0].upper()}{cause[1:]}{'' if cause.endswith(('.', '?')) else '.'}"
    return error.to_record() | {"cause": cause, "controls": list(list_candidate_controls(error))}


def list_candidate_controls(error: RequestError) -> Iterator[str]:
    """Yield control names, the most likely first. One request field, such as die, can have several controls."""
    field = error.field or ""
    if error.reason.code in _COLUMN_ADVICE:
        yield "columns"
    if error.subject:
        yield _CONTROL_BY_DERIVED_INPUT.get(error.subject, error.subject)
    yield field.removeprefix("limits.")
    values = error.reason.values
    if error.reason.code == "number_out_of_bounds":  # its name is such as "die depth_mm" or "thickness_mm"
        yield f"{field}_{values['name'].removeprefix(f'{field} ')}"
    yield from (f"{field}_{name}" for name in values)
