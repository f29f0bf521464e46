"""The columns of a lab's table, and which of its rows are single joints."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from spr_runtime.errors import InputError
from spr_runtime.lab.strength_tests import GRIP_RADIUS, NEWTONS, find_resembled_strength, list_strength_spellings
from spr_runtime.output.measurements import SIZE_COLUMNS
from spr_runtime.quantities import MEASURES, QUANTITIES, STRENGTHS
from spr_runtime.recipe.joint import Joint
from spr_runtime.tables.cells import STRESS_UNITS, normalize_cell
from spr_runtime.tables.columns import KNOWN_COLUMNS, Column
from spr_runtime.tables.headings import Heading, parse_heading
from spr_runtime.tables.joints import JointRow
from spr_runtime.tables.table import Header
from spr_runtime.text_values import MISSING_MARKERS

EXCLUDED_KEY = "left_out"
"""A row is excluded from calibration unless its cell in this column is one of NEGATIVE_VALUES."""
NEGATIVE_VALUES = MISSING_MARKERS | {"no", "n", "0", "false", "nein", "keine", "nil"}

_SYNONYMS = {"interlock_mm": ("undercut", "hinterschnitt"), "peak_force_kn": ("maximum force", "max force", "f max")}
_MEAN_WORDS = ("mean", "avg", "average", "mittelwert")
_DEVIATION_WORDS = ("sd", "std", "stdev", "std dev", "sigma", "standard deviation", "standardabweichung")
_LEFT_WORDS = ("left", "l", "lh", "left side", "links", "li", "1", "a", "side 1", "side a")
_RIGHT_WORDS = ("right", "r", "rh", "right side", "rechts", "re", "2", "b", "side 2", "side b")
_THIRD_VALUE_SUFFIX = re.compile("[3-9c]")
_MEAN_LABEL = re.compile(rf"(.* )?({'|'.join(_MEAN_WORDS)}|median)")
_DEVIATION_LABEL = re.compile(rf"(.* )?({'|'.join(_DEVIATION_WORDS)})")


class QuantityColumns(NamedTuple):
    """The column names of one quantity."""

    combined: str
    left: str
    right: str
    deviation: str
    """The standard deviation of the repeats, in a table of means."""


QUANTITY_COLUMNS = {name: QuantityColumns(name, f"left_{name}", f"right_{name}", f"sd_{name}") for name in QUANTITIES}


def _build_columns(name: str) -> list[Column]:
    spellings = (
        QUANTITIES[name].label,
        *KNOWN_COLUMNS[name].aliases,
        *_SYNONYMS.get(name, ()),
        *list_strength_spellings(name),
    )

    def add_suffixes(suffixes: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(f"{spelling} {suffix}" for spelling in spellings for suffix in suffixes)

    names = QUANTITY_COLUMNS[name]
    combined = Column(name, (*spellings, *add_suffixes((*_MEAN_WORDS, "measured", "actual"))))
    columns = [combined, Column(names.deviation, add_suffixes(_DEVIATION_WORDS))]
    if name in STRENGTHS:
        return [replace(column, optional_unit=NEWTONS) for column in columns]
    if name in MEASURES:
        columns += [Column(names.left, add_suffixes(_LEFT_WORDS)), Column(names.right, add_suffixes(_RIGHT_WORDS))]
    return columns


MEASURED_COLUMNS = tuple(column for name in QUANTITIES if name != "button_damage" for column in _build_columns(name))
STRENGTH_COLUMNS = tuple(column for column in MEASURED_COLUMNS if column.name in STRENGTHS)
STRENGTH_TEST_COLUMNS: tuple[Column | str, ...] = (
    *(column for name in STRENGTHS for column in _build_columns(name)),
    GRIP_RADIUS,
)
"""The strengths, their standard deviations and the grip radius."""
EXCLUDED_COLUMN = Column(EXCLUDED_KEY, ("exclude", "excluded"))
FILE_COLUMN = Column("file", ("file name", "filename", "section file", "mask", "picture", "image", "path"), ranked=True)
SAMPLE_COLUMN = Column(
    "sample",
    tuple(
        f"{word} {suffix}" for word in ("sample", "specimen", "coupon", "probe") for suffix in ("", "id", "no", "nr")
    ),
    ranked=True,
)
CALIBRATION_COLUMNS: tuple[Column | str, ...] = (
    *MEASURED_COLUMNS,
    *SIZE_COLUMNS.values(),
    GRIP_RADIUS,
    EXCLUDED_COLUMN,
    FILE_COLUMN,
    SAMPLE_COLUMN,
)
"""The columns that a calibration reads besides the recipe."""


def reject_unread_measures(header: Header) -> None:
    """Raise for a measure in another unit, a third value of one, or a strength test under an unknown heading."""
    for index in set(header.unused_indices) - header.ignored_indices:
        text = header.headings[index]
        heading = parse_heading(text)
        if heading.unit in STRESS_UNITS:  # a strength in MPa is that of a sheet or an adhesive
            continue
        if name := _find_numbered_strength(heading):
            raise _build_repeats_error(header, text, name, "is one of several tests of a recipe")
        for name, names in QUANTITY_COLUMNS.items():
            columns = [column for column in MEASURED_COLUMNS if column.name in names]
            is_read = not header.column_indices.keys().isdisjoint(names)
            if heading.unit and not is_read and any(column.matches(heading._replace(unit="")) for column in columns):
                unit = QUANTITIES[name].unit.symbol
                raise InputError(
                    f"the column {text!r} is in {heading.unit}. Convert it to {unit}",
                    "wrong_measure_unit",
                    advice=f"to ignore the column, pass columns={{{text!r}: None}}",
                    heading=text,
                    unit=heading.unit,
                    expected=unit,
                ).with_context(header.source, source=header.source)
            if names.right in header.column_indices and _is_third_value(
                heading.words, header.headings[header.column_indices[names.right]]
            ):
                raise _build_repeats_error(header, text, name, f"is a third value of {name}, and a joint has two sides")
        if (resembled := find_resembled_strength(heading)) and resembled not in header.column_indices:
            raise InputError(
                f"the column {text!r} may have tests of {resembled}. If it does, give it that heading and values in kN",
                "unread_strength_tests",
                advice=f"to ignore the column, pass columns={{{text!r}: None}}",
                heading=text,
                quantity=resembled,
            ).with_context(header.source, source=header.source)


def _build_repeats_error(header: Header, heading: str, name: str, problem: str) -> InputError:
    text = f"the column {heading!r} {problem}. Give each joint its own row"
    error = InputError(text, "repeats_in_columns", heading=heading, quantity=name)
    return error.with_context(header.source, source=header.source)


def _find_numbered_strength(heading: Heading) -> str | None:
    """Return the strength that a heading such as "Cross tension 2" numbers."""
    words = heading.words[:-1]
    if not words or not heading.words[-1].isdigit():
        return None
    unnumbered = Heading(words, heading.unit, "".join(words))
    return next((column.name for column in STRENGTH_COLUMNS if column.matches(unnumbered)), None)


def _is_third_value(words: tuple[str, ...], second_heading: str) -> bool:
    """Return whether `words` continue the numbering of a heading such as "Interlock 2"."""
    second_words = parse_heading(second_heading).words
    new_words = set(words) - set(second_words)
    differs_in_one_word = len(words) == len(second_words) and len(new_words) == 1
    return differs_in_one_word and bool(_THIRD_VALUE_SUFFIX.fullmatch(new_words.pop()))


def require_joint(row: JointRow) -> Joint:
    """Return the row's recipe, or raise the error that prevented reading it."""
    if row.joint is None:
        assert row.reason
        raise InputError(row.reason.text, row.reason.code, **row.reason.values)
    return row.joint


def is_excluded(row: JointRow) -> bool:
    return row.text(EXCLUDED_KEY).casefold() not in NEGATIVE_VALUES


def get_sample_name(row: JointRow) -> str:
    """Return the lab's name for the row's coupon, or "" if it has none."""
    return row.text("sample") or row.text("id")


def find_statistics_lines(rows: Sequence[JointRow]) -> list[int]:
    """Return the line numbers of the rows that are statistics of other rows.

    In a table without single joints, the means count as the joints.
    """
    deviations = [row.line for row in rows if _has_label(row, _DEVIATION_LABEL)]
    means = [row.line for row in rows if _has_label(row, _MEAN_LABEL)]
    has_single_joints = len(deviations) + len(means) < len(rows)
    return deviations + means if has_single_joints else deviations


def _has_label(row: JointRow, label: re.Pattern[str]) -> bool:
    cells = (row.cells[0], row.cell("sample"), row.cell("id"))
    return any(label.fullmatch(re.sub(r"[\W_]+", " ", normalize_cell(cell).casefold()).strip()) for cell in cells)
