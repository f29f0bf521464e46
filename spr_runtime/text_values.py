"""Normalization of text that people or controllers typed, and parsing of the number series in it."""

import re
import unicodedata

import numpy as np

from spr_runtime.array_types import Floats
from spr_runtime.errors import InputError

MISSING_MARKERS = frozenset(("", "-", "--", "---", "/", "none", "n/a", "n.a.", "na"))
"""Texts that stand for a missing value."""

_DASHES = "\N{MINUS SIGN}\N{EN DASH}\N{EM DASH}\N{NON-BREAKING HYPHEN}\N{HYPHEN}"
_INVISIBLE_CHARACTERS = "\N{ZERO WIDTH SPACE}\N{ZERO WIDTH NO-BREAK SPACE}\N{SOFT HYPHEN}\u200e\u200f\u2060"
_TRANSLATION = str.maketrans(_DASHES, "-" * len(_DASHES), _INVISIBLE_CHARACTERS)
_BRACKETS = "[](){}\"' "
_SEPARATOR = re.compile(r"[;|]|,\s")


def normalize_text(text: str) -> str:
    """Strip `text`, and replace the special spaces, dashes and digits that word processors and keyboards insert."""
    text = text.strip()
    return text if text.isascii() else unicodedata.normalize("NFKC", text).translate(_TRANSLATION).strip()


def parse_number_series(text: str) -> Floats:
    """Return the numbers in `text`, shape (values,). Raise `InputError` for a missing or non-numeric value.

    Spaces, commas, semicolons or bars separate the values. A comma is a decimal comma if there is another separator.
    """
    text = normalize_text(text).strip(_BRACKETS).rstrip(",;| ")
    if normalize_text(text).casefold() in MISSING_MARKERS:
        return np.empty(0)
    tokens = _split_tokens(text)
    try:
        return np.array(tokens, np.float64)
    except ValueError:
        position, token = next((position, token) for position, token in enumerate(tokens, 1) if not _is_number(token))
        token = token.strip()[:20]
        message = f"value {position} is {token!r}, which is not a number"
        raise InputError(message, "invalid_series_value", position=position, value=token) from None


def _split_tokens(text: str) -> list[str]:
    if "." in text and "," in text:
        return text.split(",")
    if _SEPARATOR.search(text):
        return [token.replace(",", ".") for token in _SEPARATOR.split(text)]
    if len(text.split()) > 1:
        return text.replace(",", ".").split()
    return text.split(",")


def _is_number(token: str) -> bool:
    try:
        float(token)
    except ValueError:
        return False
    return True
