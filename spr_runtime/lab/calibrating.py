"""Calibrating a model to a lab's table: from its rows to the measured joints, and from those to the fit."""

from collections.abc import Mapping, Sequence
from typing import get_args

from spr_runtime.calibration.failures import format_line_numbers
from spr_runtime.calibration.fit import fit_calibration
from spr_runtime.calibration.loading import compute_crack_evidence
from spr_runtime.calibration.outliers import THICKNESS_MEASURES, is_gauge_column
from spr_runtime.calibration.records import MeasuredJoint, TableInfo
from spr_runtime.calibration.schema import Calibration
from spr_runtime.errors import InputError
from spr_runtime.lab.columns import (
    CALIBRATION_COLUMNS,
    EXCLUDED_KEY,
    QUANTITY_COLUMNS,
    find_statistics_lines,
    get_sample_name,
    is_excluded,
    reject_unread_measures,
    require_joint,
)
from spr_runtime.lab.results import LabResultReader, ResultMap
from spr_runtime.lab.strength_tests import GRIP_RADIUS, has_computed_strength, read_common_grip_radius, read_strength
from spr_runtime.model.card import ModelBasis
from spr_runtime.model.features import HEAD
from spr_runtime.model.pipeline import Model
from spr_runtime.predictor import Predictor
from spr_runtime.quantities import MEASURES, PEAK_FORCE, QUANTITIES, STRENGTHS, TENSION_STRENGTH
from spr_runtime.recipe.die import Die
from spr_runtime.recipe.materials.cracking import CrackEvidence, choose_damage_limit, strip_name
from spr_runtime.recipe.materials.material import Material
from spr_runtime.recipe.rivet import Rivet
from spr_runtime.tables.cells import parse_cell_number
from spr_runtime.tables.headings import parse_heading
from spr_runtime.tables.joints import JointRow, get_head_height_column, read_joints
from spr_runtime.tables.schema import ColumnMap
from spr_runtime.tables.source import Source
from spr_runtime.tables.table import Header

MAX_ROWS = 20_000
_TARGET_WORDS = frozenset(("target", "nominal"))

ColumnsByQuantity = dict[str, list[str]]


def calibrate(
    table: Source,
    predictor: Predictor | None = None,
    materials: Mapping[str, Material] | None = None,
    *,
    rivets: Mapping[str, Rivet] | None = None,
    dies: Mapping[str, Die] | None = None,
    columns: ColumnMap | None = None,
    encoding: str | None = None,
    results: ResultMap | None = None,
    accept_implausible: bool = False,
) -> Calibration:
    """Calibrate to a table of joints that has a column for at least one measure. Store the result with its `save`.

    `results` maps the lab's own result values to "OK" or "NOK". `accept_implausible` keeps a fit that no plausible
    friction or tool explains. The other arguments are those of `read_joints`.
    """
    rows = read_joints(
        table,
        materials,
        rivets=rivets,
        dies=dies,
        columns=columns,
        encoding=encoding,
        understood=CALIBRATION_COLUMNS,
        measured=True,
    )
    return calibrate_rows(rows, predictor or Predictor(device="cpu"), results, accept_implausible=accept_implausible)


def calibrate_rows(
    rows: Sequence[JointRow],
    predictor: Predictor,
    results: ResultMap | None = None,
    *,
    accept_implausible: bool = False,
) -> Calibration:
    """Calibrate to `rows`, which were read with CALIBRATION_COLUMNS."""
    source = rows[0].header.source
    if name := predictor.provenance.calibration:
        text = f"the predictor has the calibration {name!r}; calibrate one that has no calibration yet"
        raise InputError(text, "already_calibrated", calibration=name)
    if len(rows) > MAX_ROWS:
        text = f"{source} has {len(rows)} rows, and a calibration takes at most {MAX_ROWS}"
        raise InputError(text, "too_many_calibration_rows", source=source, row_count=len(rows), maximum=MAX_ROWS)
    joints, table = read_measured_joints(rows, predictor.model, results)
    try:
        calibration = fit_calibration(joints, predictor.model, table, accept_implausible=accept_implausible)
    except InputError as error:
        raise error.with_context(source, source=source) from error
    materials = [row.joint.bottom.material for row in rows if row.joint]
    limit_notes = _describe_damage_limits(materials, compute_crack_evidence(calibration, predictor.model))
    notes = [*calibration.table.notes, *limit_notes, *_describe_grip_radii(calibration, predictor.model)]
    return calibration.model_copy(update={"table": calibration.table.model_copy(update={"notes": notes})})


def _describe_grip_radii(calibration: Calibration, model: Model) -> list[str]:
    """Return a sentence on the two specimens that a fit of the tension strength compares, if there is such a fit."""
    if TENSION_STRENGTH not in calibration.strengths:
        return []
    radius_mm = calibration.table.grip_radius_mm
    tested = f"not given: add the column {GRIP_RADIUS}" if radius_mm is None else f"{radius_mm:g} mm"
    return [
        f"The simulated grip radius is {model.card.grip_radius_mm:g} mm, and that of the tension tests is {tested}."
    ]


def _describe_damage_limits(materials: Sequence[Material], evidence: Sequence[CrackEvidence]) -> list[str]:
    """Return a sentence for each of the bottom `materials` whose limit on the button damage is set by `evidence`."""
    notes = []
    for material in {strip_name(material): material for material in reversed(materials)}.values():
        default, limit = choose_damage_limit(material, None), choose_damage_limit(material, None, evidence)
        if limit.maximum != default.maximum:
            change = "raise" if limit.maximum > default.maximum else "lower"
            notes.append(
                f"With {material} on the die side, the coupons {change} the maximum button damage "
                f"from {default.maximum:g} to {limit.maximum:.3g}."
            )
    return sorted(notes)


def read_measured_joints(
    rows: Sequence[JointRow], model: Model, results: ResultMap | None = None
) -> tuple[list[MeasuredJoint], TableInfo]:
    """Convert `rows` to measured joints. Raise for an unusable row, because skipping it would bias the fit."""
    header = rows[0].header
    reject_unread_measures(header)
    rows, row_notes = _select_joint_rows(rows)
    columns, column_notes = _select_measured_columns(rows)
    notes = [*row_notes, *column_notes]

    reader = LabResultReader(header, results)
    joints = []
    for row in rows:
        with row.locate_errors():
            reader.require_result(row)
            joints.append(_build_measured_joint(row, columns, reader, model))
    if reader.headings:
        notes.append(f"Any failures were read from {', '.join(map(repr, reader.headings))}.")
    passed_headings = (header.headings[index] for index in header.unused_indices)
    table = TableInfo(
        source=header.source,
        columns={name: [_get_heading(header, column) for column in names] for name, names in columns.items()},
        unused=[heading for heading in passed_headings if heading not in reader.headings],
        notes=notes,
        simulated=any(row.text("basis") == "simulation" for row in rows),
        grip_radius_mm=read_common_grip_radius(rows),
    )
    return joints, table


def _select_joint_rows(rows: Sequence[JointRow]) -> tuple[list[JointRow], list[str]]:
    """Return the rows to calibrate on, and notes on the others."""
    skipped = {
        f"Left out by the column {EXCLUDED_KEY}": [row.line for row in rows if is_excluded(row)],
        "Left out as means or deviations of other rows": find_statistics_lines(rows),
    }
    notes = [f"{reason}: {format_line_numbers(lines)}." for reason, lines in skipped.items() if lines]
    skipped_lines = set().union(*skipped.values())
    selected = [row for row in rows if row.line not in skipped_lines]
    if not selected:
        source = rows[0].header.source
        raise InputError(f"{source} has no row to calibrate on. {' '.join(notes)}", "all_rows_left_out", source=source)
    return selected, notes


def _select_measured_columns(rows: Sequence[JointRow]) -> tuple[ColumnsByQuantity, list[str]]:
    """Return the columns that measure each quantity, and notes on those that only have a similar heading."""
    header = rows[0].header
    columns: ColumnsByQuantity = {}
    notes = []
    for name, candidates in _find_candidate_columns(header).items():
        for column in candidates:
            heading = _get_heading(header, column)
            if column in THICKNESS_MEASURES and _has_gauges(rows, column):
                notes.append(f"The column {heading!r} is the bottom sheet's gauge, not a measure.")
            elif _TARGET_WORDS.intersection(parse_heading(heading).words):
                notes.append(f"The column {heading!r} is a target, not a measure.")
            elif name in STRENGTHS and any(has_computed_strength(row, name) for row in rows):
                notes.append(f"The column {heading!r} is a copy of computed values, not of tests.")
            else:
                columns.setdefault(name, []).append(column)
    if not columns:
        names = [*MEASURES, *STRENGTHS]
        text = f"{header.source} has no measured column; give any of {', '.join(names)}"
        raise InputError(text, "no_measured_column", source=header.source, columns=names)
    return columns, notes


def _get_heading(header: Header, column: str) -> str:
    return " ".join(header.headings[header.column_indices[column]].split())


def _find_candidate_columns(header: Header) -> ColumnsByQuantity:
    """Return the table's columns for each quantity, except those that are part of the recipe."""
    candidates = {name: [names.combined, names.left, names.right] for name, names in QUANTITY_COLUMNS.items()}
    if get_head_height_column(header) == HEAD:
        candidates[HEAD].remove(HEAD)
    if PEAK_FORCE not in header.column_indices and get_head_height_column(header) in header.column_indices:
        candidates[PEAK_FORCE] = ["force_kn"]
    return {
        name: [column for column in columns if column in header.column_indices] for name, columns in candidates.items()
    }


def _has_gauges(rows: Sequence[JointRow], column: str) -> bool:
    cells = ((row.joint, parse_cell_number(row.cell(column), "mm")) for row in rows)
    return is_gauge_column([(joint, value) for joint, value in cells if joint and value])


def _build_measured_joint(
    row: JointRow, columns: ColumnsByQuantity, reader: LabResultReader, model: Model
) -> MeasuredJoint:
    joint = require_joint(row)
    failures = reader.read_failures(row)
    if (basis := row.text("basis")) in get_args(ModelBasis) and row.text("origin") != "simulated":
        raise InputError(f"its basis is {basis}: these are predicted values, not measured ones", "predicted_values")
    measured, sides = _read_measures(row, columns)
    if failures and row.text("contradictions"):  # the inspection found that these lengths do not belong to the row
        measured.clear()
        sides.clear()
    if joint.force_kn is not None:
        measured.pop(PEAK_FORCE, None)
    elif HEAD in row.defaults and HEAD in measured:  # without a target head height, the measured one is the target
        head_height_mm = measured.pop(HEAD)
        sides.pop(HEAD, None)
        joint = joint if failures else joint.with_head_height(head_height_mm)
    model.check(joint)
    deviations = {name: row.number(QUANTITY_COLUMNS[name].deviation) for name in measured}
    for name in STRENGTHS:
        if name in columns and (strength := read_strength(row, name)):
            measured[name], deviations[name] = strength
    return MeasuredJoint(
        joint=joint.as_dict(),
        measured=measured,
        line=row.line,
        id=get_sample_name(row),
        sides=sides,
        deviations={name: value for name, value in deviations.items() if value is not None},
        failures=failures,
        has_ok_result=reader.has_ok_result(row),
    )


def _read_measures(
    row: JointRow, columns: ColumnsByQuantity
) -> tuple[dict[str, float], dict[str, tuple[float, float]]]:
    """Return the joint's value of each quantity but the strengths, and the two sides of those that have both."""
    measured = {}
    sides = {}
    for name, names in columns.items():
        if name in STRENGTHS:
            continue
        values = {column: value for column in names if (value := row.number(column)) is not None}
        left = values.pop(QUANTITY_COLUMNS[name].left, None)
        right = values.pop(QUANTITY_COLUMNS[name].right, None)
        if left is not None and right is not None:
            sides[name] = (left, right)
            measured[name] = round(QUANTITIES[name].combine_sides(left, right), 6)
        elif values:
            (measured[name],) = values.values()
        elif (side := right if left is None else left) is not None:
            measured[name] = QUANTITIES[name].combine_sides(side, side)
    return measured, sides
