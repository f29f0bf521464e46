"""The strength tests in a lab's table: the headings of their columns, and their values in kN."""

import re
from collections.abc import Sequence

from spr_runtime.checks import require_number
from spr_runtime.errors import InputError
from spr_runtime.quantities import LAP_SHEAR_STRENGTH, QUANTITIES, STRENGTHS, TENSION_STRENGTH
from spr_runtime.tables.cells import format_cell, is_missing, parse_cell_number
from spr_runtime.tables.headings import Heading, parse_heading
from spr_runtime.tables.table import Row

NEWTONS = "n"
GRIP_RADIUS = "grip_radius_mm"
GRIP_RADIUS_RANGE_MM = (1.0, 200.0)

# "Tensile strength" is a property of a sheet, or the result of any of these tests. KS2 specimens are also sheared.
_TEST_NAMES = {
    TENSION_STRENGTH: ("cross tension", "cross tensile", "ks2 tension", "ks2 cross tension", "u tension"),
    LAP_SHEAR_STRENGTH: ("lap shear", "tensile shear"),
}
_FORCE_WORDS = (
    *("", "strength", "force", "load", "test", "result", "f max"),
    *("max force", "max load", "peak force", "peak load", "failure load", "breaking load"),
)
_OTHER_SPELLINGS = {
    TENSION_STRENGTH: ("cts", "kopfzug", "kopfzugkraft", "kopfzugfestigkeit"),
    LAP_SHEAR_STRENGTH: ("tss", "scherzug", "scherzugkraft", "scherzugfestigkeit"),
}
_HEADING_PREFIXES = {
    TENSION_STRENGTH: re.compile("(cross|ks2|ks2cross|u)?tension|crosstensile|kopfzug|cts"),
    LAP_SHEAR_STRENGTH: re.compile("(lap|tensile|ks2)?shear|scherzug|tss"),
}
_PLUS_MINUS = re.compile(r"±|\+/?-")


def list_strength_spellings(name: str) -> list[str]:
    """Return the other headings of the quantity `name`, without a unit. There are none unless it is a strength."""
    spellings = [f"{test} {words}".strip() for test in _TEST_NAMES.get(name, ()) for words in _FORCE_WORDS]
    return [*spellings, *_OTHER_SPELLINGS.get(name, ())]


def find_resembled_strength(heading: Heading) -> str | None:
    """Return the strength whose test `heading` starts with, such as "Cross tension (daN)"."""
    return next((name for name, prefix in _HEADING_PREFIXES.items() if prefix.match(heading.key)), None)


def read_strength(row: Row, name: str) -> tuple[float, float | None] | None:
    """Return the row's strength and any standard deviation in kN, or None. A cell may hold both, as in "4.3 ± 0.2"."""
    if is_missing(row.cell(name)):
        return None
    deviation_column = f"sd_{name}"
    unit = _get_heading_unit(row, name) or "kn"
    mean_text, *deviation_texts = _PLUS_MINUS.split(format_cell(row.cell(name)), maxsplit=1)
    mean_kn = _parse_force_kn(mean_text, unit, name)
    if not is_missing(row.cell(deviation_column)):
        deviation_unit = _get_heading_unit(row, deviation_column) or unit
        deviation_kn = _parse_force_kn(row.text(deviation_column), deviation_unit, deviation_column)
    elif deviation_texts:
        deviation_kn = _parse_force_kn(deviation_texts[0], unit, name)
    else:
        return mean_kn, None
    return mean_kn, require_number(deviation_column, deviation_kn, 0, mean_kn)


def has_computed_strength(row: Row, name: str) -> bool:
    """Return whether the strength was passed through from a prediction, or from a simulation beside real sections."""
    if row.header.headings[row.header.column_indices[name]] != name:
        return False
    return _has_value(row, f"{name}_low") or (name == TENSION_STRENGTH and _has_computed_details(row))


def _has_computed_details(row: Row) -> bool:
    """Return whether the grip radius and the failure mode were passed through from a prediction or a simulation."""
    return _has_value(row, "strength_basis") and row.text("basis") != "simulation"


def _has_value(row: Row, heading: str) -> bool:
    return heading in row.header.headings and not is_missing(row.cells[row.header.headings.index(heading)])


def read_tested_strengths(row: Row) -> dict[str, float]:
    """Return the strengths in kN that come from tests of real joints."""
    names = () if row.text("basis") == "simulation" else STRENGTHS
    strengths = {name: read_strength(row, name) for name in names}
    return {
        name: require_number(name, strength[0], *QUANTITIES[name].plausible_range)
        for name, strength in strengths.items()
        if strength and not has_computed_strength(row, name)
    }


def _get_heading_unit(row: Row, column: str) -> str:
    index = row.header.find_column(column)
    return "" if index is None else parse_heading(row.header.headings[index]).unit


def _parse_force_kn(text: str, unit: str, column: str) -> float:
    force = parse_cell_number(text.strip(), unit)
    if force is None or force < 0:
        message = f"{column} must be a force in {'N' if unit == NEWTONS else 'kN'}, not {text!r:.60}"
        raise InputError(message, "invalid_number", column=column, value=text)
    return force / 1000 if unit == NEWTONS else force


def read_grip_radius(row: Row) -> float | None:
    """Return the grip radius of the row's tension test, if it gives one."""
    if is_missing(row.cell(TENSION_STRENGTH)) or _has_computed_details(row):
        return None
    radius_mm = row.number(GRIP_RADIUS)
    return None if radius_mm is None else require_number(GRIP_RADIUS, radius_mm, *GRIP_RADIUS_RANGE_MM)


def read_common_grip_radius(rows: Sequence[Row]) -> float | None:
    """Return the grip radius of the tension tests, if the table gives it. Raise if they have several."""
    radii_mm = set()
    for row in rows:
        with row.locate_errors():
            if radius_mm := read_grip_radius(row):
                radii_mm.add(radius_mm)
            if len(radii_mm) > 1:
                text = f"{GRIP_RADIUS} is both {min(radii_mm):g} and {max(radii_mm):g}; calibrate to one specimen"
                raise InputError(text, "several_grip_radii", radii_mm=sorted(radii_mm))
    return min(radii_mm, default=None)
