"""Reading and judging a table of set joints row by row. An invalid row does not affect the others."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from spr_runtime.checks import require_number
from spr_runtime.errors import InputError, Reason
from spr_runtime.limits import Verdict, override_limits
from spr_runtime.monitoring.analysis import describe_unknown_recipe
from spr_runtime.monitoring.force_curve import MAX_FORCE_KN
from spr_runtime.monitoring.judgement import Judgement
from spr_runtime.monitoring.monitor import Monitor
from spr_runtime.monitoring.set_joint import GAUGES, SetJoint
from spr_runtime.monitoring.travel import MAX_STEP_MM, MIN_STEP_MM
from spr_runtime.quantities import PEAK_FORCE
from spr_runtime.tables.limit_columns import parse_row_limits, resolve_limit_columns
from spr_runtime.tables.schema import ColumnMap
from spr_runtime.tables.set_joints import stream_set_joint_rows
from spr_runtime.tables.source import Source
from spr_runtime.tables.table import Row

FORCE_SCALE = "force_scale_kn"
MAX_FORCE_SCALE_KN = 1000
STROKE_STEP = "stroke_step_mm"


@dataclass(frozen=True, slots=True)
class SetJointRow:
    """A table row and its joint. An invalid reading is None in `joint`, which then has no curve and is never OK."""

    row: Row
    joint: SetJoint
    error_reasons: tuple[Reason, ...] = field(default=(), hash=False)
    limits: Mapping[str, float] = field(default_factory=dict, hash=False)
    """The row's own limits by name."""

    @property
    def error(self) -> str | None:
        """The text of `error_reasons`, or None if the row is valid."""
        return "; ".join(map(str, self.error_reasons)) or None


def read_set_joints(
    table: Source,
    *,
    force_scale_kn: float | None = None,
    stroke_step_mm: float | None = None,
    columns: ColumnMap | None = None,
    encoding: str | None = None,
    required_names: Collection[str] = (),
) -> Iterator[SetJointRow]:
    """Yield the rows of a CSV or XLSX table of set joints, which must have the columns in `required_names`.

    `force_scale_kn` applies to the rows that have none, and `stroke_step_mm` to those that give no travel. The
    `encoding` of a CSV file is detected by default.
    """
    if force_scale_kn is not None:
        require_number(FORCE_SCALE, force_scale_kn, 1e-9, MAX_FORCE_SCALE_KN)
    if stroke_step_mm is not None:
        require_number(STROKE_STEP, stroke_step_mm, MIN_STEP_MM, MAX_STEP_MM)
    rows = stream_set_joint_rows(table, columns, encoding=encoding, required_names=required_names)
    return _parse_rows(rows, force_scale_kn, stroke_step_mm)


def judge_rows(rows: Iterable[SetJointRow], monitor: Monitor) -> Iterator[tuple[SetJointRow, Judgement]]:
    """Yield each row with its judgement. A recipe that was not taught becomes an error of the row."""
    for row in rows:
        try:
            recipe_limits = monitor.resolve_limits(monitor.resolve_recipe_id(row.joint)) if row.limits else None
            judgement = monitor.judge(row.joint, override_limits(recipe_limits, row.limits))
        except InputError as error:
            if error.reason.code != "contradictory_limits":
                raise
            row = replace(row, error_reasons=(*row.error_reasons, error.reason))
            judgement = monitor.judge(replace(row.joint, force_curve=None))
        if row.error_reasons:
            errors = [reason.as_dict() for reason in row.error_reasons]
            unreadable = Reason("unreadable_row", f"the row cannot be read: {row.error}", {"errors": errors})
            others = judgement.findings if judgement.verdict == Verdict.NOT_OK else ()  # else they repeat the error
            yield row, replace(judgement, findings=(unreadable, *others))
        elif monitor.resolve_recipe_id(row.joint) not in monitor.recipes:
            yield replace(row, error_reasons=(describe_unknown_recipe(row.joint.joint),)), judgement
        else:
            yield row, judgement


def _parse_rows(
    rows: Iterable[Row], force_scale_kn: float | None, stroke_step_mm: float | None
) -> Iterator[SetJointRow]:
    limit_columns = None
    for row in rows:
        if limit_columns is None:
            limit_columns = resolve_limit_columns(row.header)
        yield _parse_row(row, limit_columns, force_scale_kn, stroke_step_mm)


def _parse_row(
    row: Row, limit_columns: Mapping[str, str], force_scale_kn: float | None, stroke_step_mm: float | None
) -> SetJointRow:
    build_joint = partial(SetJoint, id=row.text("id") or str(row.line), joint=row.text("joint"))
    if row.parse_reason:
        return SetJointRow(row, build_joint(force_curve=None), (row.parse_reason,))
    readings: dict[str, Any] = {"stroke_mm": row.text("stroke_mm") or None}
    limits = {}
    errors = []
    for name in (*GAUGES, STROKE_STEP, "values_per_mm", FORCE_SCALE, PEAK_FORCE):
        try:
            readings[name] = _parse_reading(row, name)
        except InputError as error:
            errors.append(error.reason)
    try:
        limits = parse_row_limits(row, limit_columns)
    except InputError as error:
        errors.append(error.reason)
    readings[FORCE_SCALE] = readings.get(FORCE_SCALE) or force_scale_kn
    if readings.get(STROKE_STEP) is None and readings.get("values_per_mm") is None:
        readings[STROKE_STEP] = stroke_step_mm
    curve = None if errors else row.text("force_curve")
    return SetJointRow(row, build_joint(force_curve=curve, **readings), tuple(errors), limits)


def _parse_reading(row: Row, name: str) -> float | None:
    value = None if row.text(name).casefold() == "nan" else row.number(name)
    if name == FORCE_SCALE and value is not None and not 0 < value <= MAX_FORCE_SCALE_KN:
        text = f"{name} must be above 0 and at most {MAX_FORCE_SCALE_KN}, not {value:g}"
        raise InputError(text, "invalid_force_scale", name=name, value=f"{value:g}")
    if name == PEAK_FORCE and value is not None and value > MAX_FORCE_KN:
        heading = row.header.headings[row.header.column_indices[name]]
        text = (
            f"{name} is {value:g}, above the plausible {MAX_FORCE_KN:g} kN: pass its column through if it is not in kN"
        )
        raise InputError(text, "peak_force_implausible", peak_force_kn=value, heading=heading)
    return value
