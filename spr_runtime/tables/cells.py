"""Cell values as text and as numbers, and the units that they may carry."""

import datetime
import math
import re
from typing import NamedTuple

from spr_runtime.errors import Reason
from spr_runtime.text_values import MISSING_MARKERS, normalize_text

Cell = str | int | float | datetime.date | datetime.time | datetime.timedelta | None

FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")

COLUMN_UNITS = ("mm", "mm2", "mpa", "gpa", "kn", "deg")
"""The units that a column name may end in."""
LENGTH_UNITS = frozenset(("mm", "cm", "m", "um", "inch", "mil"))
FORCE_UNITS = frozenset(("kn", "n", "dan", "lbf", "kgf", "kip"))
STRESS_UNITS = frozenset(("mpa", "gpa", "pa", "ksi", "psi"))
UNRELATED_UNITS = frozenset(("kg", "g", "s", "percent", "eur", "usd", "gbp", "cny", "pcs"))
KNOWN_UNITS = LENGTH_UNITS | FORCE_UNITS | STRESS_UNITS | UNRELATED_UNITS | {"mm2", "deg", "rad", "hv", "hrc"}

_SQUARED = r"(?:\^?2|\?| ?[^\x00-\x7f])"  # under a wrong encoding, the superscript 2 may be any non-ASCII character
_UNIT_SPELLINGS = {
    "gpa": rf"kn ?/ ?mm{_SQUARED}",
    "mpa": rf"n ?/ ?mm{_SQUARED}|n[ _]?mm\^?-?2",
    "mm2": r"mm\^2",
    "mm": r"millimet(?:er|re)s?",
    "um": "\N{GREEK SMALL LETTER MU}m|microns?",
    "inch": r'inches|in(?=\W*$)|"(?=[)\]])',
    "deg": r"degrees?|°",
    "percent": "%",
    "eur": "€",
    "usd": r"\$",
}
_UNIT_PATTERN = re.compile(
    "|".join(rf"(?<![a-z])(?P<{unit}>{spellings})(?![a-z])" for unit, spellings in _UNIT_SPELLINGS.items())
)

_DECIMAL = re.compile(r"[+-]?(\d+(?:[.,]\d*)?|[.,]\d+)(e[+-]?\d{1,2})?", re.ASCII)
_THOUSANDS = re.compile(r"[1-9]([., '\N{RIGHT SINGLE QUOTATION MARK}])\d{3}(?!\1)([.,]\d+)?")


class Line(NamedTuple):
    """A raw row of a file. `number` starts at 1."""

    number: int
    cells: list[Cell]
    hidden: bool = False
    parse_reason: Reason | None = None
    """Why the line could not be split into cells reliably."""

    def get_cell(self, index: int) -> Cell:
        return self.cells[index] if index < len(self.cells) else None

    def list_filled_texts(self) -> list[str]:
        return [text for cell in self.cells if (text := format_cell(cell))]


def format_cell(cell: Cell) -> str:
    """Return the cell as stripped text, which is "" for an empty cell."""
    if isinstance(cell, float):
        return f"{cell:.15g}"  # the precision of a spreadsheet
    return "" if cell is None else str(cell).strip()


def normalize_cell(cell: Cell) -> str:
    """Return the cell as text, with typographic spaces, dashes and digits replaced by ASCII ones."""
    return normalize_text(format_cell(cell))


def is_missing(cell: Cell) -> bool:
    return normalize_cell(cell).casefold() in MISSING_MARKERS


def parse_cell_number(cell: Cell, unit: str = "") -> float | None:
    """Parse a number with a decimal point or comma, optionally followed by `unit`. Return None for anything else."""
    text = normalize_cell(cell).casefold().removeprefix("'")
    if unit and not _DECIMAL.fullmatch(text):
        text = normalize_units(text).removesuffix(unit).strip()
    # Nothing is as weak as 1.020 MPa or N, and no other quantity reaches 1,020, so the unit identifies a separator.
    if unit in ("mpa", "n") and (grouped := _THOUSANDS.fullmatch(text)):
        text = text.replace(grouped[1], "")
    return float(text.replace(",", ".")) if _DECIMAL.fullmatch(text) else None


def normalize_heading(heading: Cell) -> str:
    """Return the heading in lower case, without spaces and punctuation."""
    return re.sub(r"[\W_]", "", normalize_cell(heading).casefold())


def round_for_table(value: float | None) -> float | None:
    """Round to 4 decimals, which is 0.1 micrometres for a length. An infinite value becomes None."""
    return None if value is None or math.isinf(value) else round(value, 4) + 0.0


def normalize_units(text: str) -> str:
    """Replace each unit in lower-case `text` by its canonical spelling: n/mm2 becomes mpa."""
    return _UNIT_PATTERN.sub(lambda match: f" {match.lastgroup} ", text).strip()


def get_column_unit(name: str) -> str:
    """Return the unit that a column name ends in, or "" if it has none."""
    unit = name.rpartition("_")[2]
    return unit if unit in COLUMN_UNITS else ""
