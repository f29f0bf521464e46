"""Parsing of a heading into words and a unit, ignoring word order, case and punctuation."""

import re
from functools import lru_cache
from typing import NamedTuple

from spr_runtime.tables.cells import KNOWN_UNITS, normalize_cell, normalize_units

MAX_HEADING_LENGTH = 200
_SYNONYMS = {
    "top": "upper",
    "middle": "mid centre center intermediate",
    "bottom": "lower bot btm",
    "material": "grade alloy mat matl",
    "thickness": "gauge gage thick thk",
    "diameter": "dia diam ø \N{DIAMETER SIGN}",
    "number": "no nr num",
    "minimum": "min",
    "maximum": "max",
    "strength": "stress",
}
_CANONICAL_WORDS = {word: canonical for canonical, words in _SYNONYMS.items() for word in words.split()}
_STOP_WORDS = frozenset(
    ("sheet", "layer", "of", "in", "s", "type", "name", "code", "number", "part", "nominal", "target", "set", "setting")
)
_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z]{2})(?=[A-Z])")
_YES_OR_NO = re.compile(r"\b(y ?/ ?n|yes ?/ ?no)\b")
_WORD = re.compile(r"mm2|[^\W\d_]+|\d+|\N{DIAMETER SIGN}")


class Heading(NamedTuple):
    words: tuple[str, ...]
    """In lower case, with synonyms replaced by their canonical word, and without the unit."""
    unit: str
    key: str
    """The words as they were written, concatenated."""

    @property
    def significant_words(self) -> frozenset[str]:
        """The words that distinguish one column from another."""
        return frozenset(self.words) - _STOP_WORDS or frozenset(self.words)


@lru_cache(maxsize=4096)
def parse_heading(text: str) -> Heading:
    spaced = _CAMEL_CASE_BOUNDARY.sub(" ", normalize_cell(text[:MAX_HEADING_LENGTH])).replace("_", " ")
    words = _WORD.findall(normalize_units(_YES_OR_NO.sub("", spaced.casefold())))
    # A single letter is a unit only at the end: "N" is not one in "N sheets".
    units = [word for word in words[:-1] if word in KNOWN_UNITS and len(word) > 1]
    units += [word for word in words[-1:] if word in KNOWN_UNITS]
    unit = units[-1] if units else ""
    words = [word for word in words if word != unit]
    return Heading(tuple(_CANONICAL_WORDS.get(word, word) for word in words), unit, "".join(words))
