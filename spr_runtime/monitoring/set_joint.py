"""The readings that a controller records for one rivet."""

import numbers
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from spr_runtime.array_types import Floats
from spr_runtime.errors import InputError
from spr_runtime.text_values import parse_number_series

GAUGES = ("stack_mm", "rivet_length_mm", "head_height_mm")
MAX_CURVE_VALUES = 200_000
MAX_READING = 1e9
Series = Sequence[float | None] | Floats | str | None
"""Numbers, or the text of a table cell."""


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class SetJoint:
    """A rivet that was set. Omit a gauge that the gun does not have.

    A failed reading may be None or NaN. If the recipe was taught with that reading, the verdict is then not OK.
    """

    joint: str
    """The id of its recipe."""
    stack_mm: float | None = None
    rivet_length_mm: float | None = None
    head_height_mm: float | None = None
    """Positive if the head is above the top sheet."""
    force_curve: Series = field(repr=False)
    """The forces up to the end of the stroke."""
    stroke_step_mm: float | None = None
    """The travel between consecutive forces."""
    values_per_mm: float | None = None
    """The inverse of `stroke_step_mm`."""
    stroke_mm: Series = field(default=None, repr=False)
    """The punch's position at each force. It takes precedence over a step."""
    force_scale_kn: float | None = None
    """The force of one count, if the curve is not in kN."""
    peak_force_kn: float | None = None
    """The controller's peak, which may lie between two samples. The higher of this and the curve's peak is judged."""
    id: str = ""

    def __post_init__(self) -> None:
        for name in ("joint", "id"):
            object.__setattr__(self, name, _validate_identifier(name, getattr(self, name)))
        for name in (*GAUGES, "stroke_step_mm", "values_per_mm"):
            object.__setattr__(self, name, _validate_reading(name, getattr(self, name)))
        object.__setattr__(self, "peak_force_kn", _validate_peak_force(self.peak_force_kn))
        if self.force_scale_kn is not None:
            object.__setattr__(self, "force_scale_kn", _validate_force_scale(self.force_scale_kn))
        if not isinstance(self.force_curve, str):
            object.__setattr__(self, "force_curve", _copy_series("force_curve", self.force_curve))
        if not isinstance(self.stroke_mm, str | None):
            object.__setattr__(self, "stroke_mm", _copy_series("stroke_mm", self.stroke_mm))

    def as_dict(self) -> dict[str, Any]:
        """Return the fields in JSON types. `SetJoint(**result)` restores the joint."""
        values = {entry.name: getattr(self, entry.name) for entry in fields(self)}
        for name in ("force_curve", "stroke_mm"):
            if isinstance(values[name], np.ndarray):
                values[name] = _convert_to_list(values[name])
        for name in ("values_per_mm", "stroke_mm"):
            if values[name] is None:
                del values[name]
        return values


def read_series(series: Series, label: str) -> Floats:
    """Return the finite numbers of a field of `SetJoint`, or raise an `InputError` that names it `label`."""
    context = f"{label} cannot be read"
    try:
        values = parse_number_series(series) if isinstance(series, str) else np.asarray(series, np.float64)
    except InputError as error:
        raise error.with_context(context) from error
    if len(values) > MAX_CURVE_VALUES:
        text = f"{label} has {len(values):,} values; the maximum is {MAX_CURVE_VALUES:,}"
        raise InputError(text, "curve_too_long", value_count=len(values), maximum=MAX_CURVE_VALUES)
    is_finite = np.isfinite(values)
    if not is_finite.all():
        position = int(is_finite.argmin()) + 1
        raise InputError(f"{context}: value {position} is not a number", "curve_not_finite", position=position)
    return values


def get_gauge_readings(joint: SetJoint) -> Floats:
    """Return the readings in mm in the order of GAUGES, shape (3,). A failed reading is NaN."""
    return np.array([getattr(joint, name) for name in GAUGES], np.float64)


def _convert_to_list(values: Floats) -> list[float | None]:
    items: list[float | None] = values.tolist()
    for index in np.flatnonzero(~np.isfinite(values)):
        items[index] = None
    return items


def _build_field_error(name: str, value: object, expected: str, code: str) -> InputError:
    value_text = f"{value!r:.60}"
    return InputError(f"{name} must be {expected}, not {value_text}", code, name=name, value=value_text)


def _validate_identifier(name: str, value: object) -> str:
    """Accept integers too, because controllers often number their programs."""
    if isinstance(value, bool) or not isinstance(value, str | numbers.Integral):
        raise _build_field_error(name, value, "a string or an integer", "invalid_identifier")
    return str(value).strip()


def _validate_reading(name: str, value: object) -> float | None:
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise _build_field_error(name, value, "a number or None", "invalid_reading")
    return float(value) if -MAX_READING < value < MAX_READING else None  # type: ignore[operator]


def _validate_peak_force(value: float | None) -> float | None:
    """Clip an infinite peak, so that it stays an implausible reading and is not taken for an omitted one."""
    peak_kn = _validate_reading("peak_force_kn", value)
    if value is not None and abs(value) >= MAX_READING:
        return MAX_READING if value > 0 else -MAX_READING
    return peak_kn


def _validate_force_scale(value: object) -> float:
    scale_kn = _validate_reading("force_scale_kn", value)
    if scale_kn is None or scale_kn <= 0:
        raise _build_field_error("force_scale_kn", value, "a positive number of kN per count", "invalid_force_scale")
    return scale_kn


def _copy_series(name: str, series: object) -> Floats:
    """Return a copy, because a controller may reuse its buffer."""
    invalid = InputError(f"{name} must be a flat list of numbers, or a string of numbers", f"invalid_{name}")
    try:
        values = np.array(() if series is None else series, np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise invalid from error
    if values.ndim != 1:
        raise invalid
    return values
