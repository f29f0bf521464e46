"""The notation of tool names: the main sizes, then optional dimensions, as in `11.0x1.8 wall_deg=35.0`."""

import re
from collections.abc import Collection, Mapping

from spr_runtime.errors import InputError

NUMBER_PATTERN = r"(\d+(?:[.,]\d+)?)"
TIMES_PATTERN = "[x*\N{MULTIPLICATION SIGN}]"
_DIMENSION_PATTERN = re.compile(rf"\s([a-z_]+)\s?=\s?{NUMBER_PATTERN}", re.IGNORECASE)
_REDUNDANT_SPACE_PATTERN = re.compile(r"(?<!\d) | (?!\d)")  # a space between digits separates numbers: HD2 5.5x6
MAX_TOOL_NAME_LENGTH = 400


def format_decimal(value: float) -> str:
    """Format `value` with one to nine decimals. A tool name cannot contain an exponent."""
    digits = f"{value:.9f}".rstrip("0")
    return f"{digits}0" if digits.endswith(".") else digits


def parse_decimal(text: str) -> float:
    """Parse a number with a decimal point or a decimal comma."""
    return float(text.replace(",", "."))


def append_dimensions(sizes: str, dimensions: Mapping[str, float]) -> str:
    return " ".join([sizes, *(f"{name}={format_decimal(value)}" for name, value in dimensions.items())])


def split_dimensions(name: str, valid_keys: Collection[str]) -> tuple[str, dict[str, float]]:
    """Return the main sizes in `name` without redundant spaces, and the dimensions that follow them."""
    if len(name) > MAX_TOOL_NAME_LENGTH:
        raise InputError(
            f"the tool name has {len(name)} characters; expected at most {MAX_TOOL_NAME_LENGTH}",
            "tool_name_too_long",
            length=len(name),
            max_length=MAX_TOOL_NAME_LENGTH,
        )
    dimensions = {}
    for key, value in _DIMENSION_PATTERN.findall(name):
        if key.lower() not in valid_keys:
            raise InputError(
                f"{name!r} has the unknown dimension {key}; the dimensions are {', '.join(valid_keys)}",
                "unknown_dimension",
                value=name,
                dimension=key,
                expected=list(valid_keys),
            )
        if key.lower() in dimensions:
            raise InputError(f"{name!r} gives {key} twice", "duplicate_dimension", value=name, dimension=key)
        dimensions[key.lower()] = parse_decimal(value)
    sizes = " ".join(_DIMENSION_PATTERN.sub("", name).split())
    return _REDUNDANT_SPACE_PATTERN.sub("", sizes), dimensions
