"""Labels for the identifiers of inputs, limits, quantities and defects, for readers who do not type them."""

import re

from spr_runtime.model.features import FEATURE_NAMES
from spr_runtime.quantities import DEFECTS, LIMITS, QUANTITIES, UNITS, FailureMode
from spr_runtime.recipe import die, rivet

UNIT_SYMBOLS = {"deg": "\N{DEGREE SIGN}", "mpa": "MPa", "gpa": "GPa", "hv": "HV"} | {
    name: unit.symbol for name, unit in UNITS.items()
}
"""The symbol for the last word of an identifier such as die_wall_deg."""

_EXPANDED_WORDS = {"uts": "tensile strength", "middle2": "second middle", "poisson": "Poisson's ratio"}
_FIELD_NAMES = (
    *("diameter_mm", "length_mm", "depth_mm", "pip_mm", "thickness_mm", "force_kn", "hardness_hv"),
    *("modulus_gpa", "yield_mpa", "uts_mpa", "fracture_strain"),
    *rivet.DIMENSIONS,
    *die.DIMENSIONS,
)
# Quoted text is the user's, and a word before "=" is part of a tool's name. Both must stay as they are.
_TOKEN_PATTERN = re.compile(r"""(?<!\w)'[^']*'|"[^"]*"|\w+=?""")


def split_identifier(identifier: str) -> tuple[str, str]:
    """Return the label and the unit symbol, such as ("die depth", "mm") for die_depth_mm."""
    words = identifier.split("_")
    unit = UNIT_SYMBOLS[words.pop()] if words[-1] in UNIT_SYMBOLS else ""
    return " ".join(_EXPANDED_WORDS.get(word, word) for word in words), unit


def _format_label(identifier: str) -> str:
    label, unit = split_identifier(identifier)
    return f"{label} ({unit})" if unit else label


_LABELS = {name: _format_label(name) for name in (*FEATURE_NAMES, *LIMITS, *DEFECTS, *FailureMode, *_FIELD_NAMES)} | {
    name: quantity.label for name, quantity in QUANTITIES.items()
}
_LABELS["head_height="] = "head height="  # a scatter may be written in either form


def replace_identifiers(text: str) -> str:
    """Replace the identifiers of inputs, limits, quantities and defects in `text` with labels."""
    return _TOKEN_PATTERN.sub(lambda match: _LABELS.get(match[0], match[0]), text)
