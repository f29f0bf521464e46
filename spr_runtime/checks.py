"""Validation of numeric arguments."""

import numbers

import numpy as np

from spr_runtime.errors import InputError


def require_number(name: str, value: object, low: float, high: float) -> float:
    """Return `value` as a float. Raise `InputError` unless it is a real number from `low` to `high`."""
    if type(value) is not float and (isinstance(value, bool) or not isinstance(value, numbers.Real)):
        raise InputError(f"{name} must be a number, not {value!r}", "not_a_number", name=name, value=repr(value))
    if value < low or not value <= high:  # NaN fails this too
        text = f"{name} must be a number from {low:g} to {high:g}, not {value}"
        raise InputError(text, "number_out_of_bounds", name=name, value=str(value), low=low, high=high)
    return float(value)


def require_integer(name: str, value: object, low: int, high: int) -> int:
    """Return `value` as an int. Raise `InputError` unless it is an integer from `low` to `high`."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or not low <= int(value) <= high:
        text = f"{name} must be a whole number from {low} to {high}, not {value!r}"
        raise InputError(text, "invalid_integer", name=name, value=repr(value), low=low, high=high)
    return int(value)
