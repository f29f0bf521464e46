"""Conversion of request fields to library arguments. An invalid value raises a `RequestError` that names its field."""

import base64
from collections.abc import Mapping, Sequence

from spr_runtime.errors import InputError, Reason
from spr_runtime.limits import LIMITS, Limits, override_limits
from spr_runtime.quantities import QUANTITIES
from spr_runtime.recipe.die import DEFAULT_DIE
from spr_runtime.recipe.joint import Joint
from spr_runtime.recipe.rivet import DEFAULT_RIVET
from spr_runtime.selection.axes import parse_axis
from spr_runtime.selection.candidates import Pair
from spr_runtime.selection.tolerances import Tolerances, ToleranceSpec
from spr_runtime.service.bodies import MAX_STACKS, SelectBody, WrittenLimits, WrittenPair, WrittenStack, WrittenTable
from spr_runtime.service.context import ServiceContext
from spr_runtime.service.errors import RequestError, translate_input_errors
from spr_runtime.tables.joints import JointRow, read_joints
from spr_runtime.tables.source import Upload


def merge_limits(context: ServiceContext, overrides: WrittenLimits | None) -> Limits | None:
    """Return the service's limits with the request's `overrides` applied, or None if there is no limit."""
    if overrides is None:
        return context.limits
    return apply_overrides(context.limits, overrides.model_dump(exclude_none=True))


def apply_overrides(limits: Limits | None, values: Mapping[str, float]) -> Limits | None:
    try:
        return override_limits(limits, values)
    except InputError as error:
        raise RequestError.from_error(error, _find_limit_field(error.reason)) from error


def _find_limit_field(reason: Reason) -> str:
    if reason.code == "contradictory_limits":
        return f"limits.{QUANTITIES[reason.values['quantity']].min_limit_name}"
    name = reason.values.get("name")
    return f"limits.{name}" if name in LIMITS else "limits"


def require_limits(context: ServiceContext, overrides: WrittenLimits | None) -> Limits:
    limits = merge_limits(context, overrides)
    if limits is None:
        raise RequestError("at least one limit is required", "no_limits", field="limits")
    return limits


def collect_stack_limits(limits: Limits | None, body: SelectBody) -> dict[str, dict[str, float]]:
    """Return the own limits of each of `body.stacks` by id, after validating them together with the shared `limits`."""
    stack_limits = {}
    for index, stack in enumerate(body.stacks or ()):
        values = stack.limits.model_dump(exclude_none=True) if stack.limits else {}
        try:
            merged = override_limits(limits, values)
        except InputError as error:
            raise RequestError.from_error(error, f"stacks.{index}.{_find_limit_field(error.reason)}") from error
        if merged is None:
            raise RequestError(f"the stack {stack.id!r} has no limit", "no_limits", field="limits")
        stack_limits[stack.id] = values
    return stack_limits


def validate_tolerance(context: ServiceContext, tolerance: ToleranceSpec) -> ToleranceSpec:
    with translate_input_errors("tolerance"):
        Tolerances.parse(tolerance, context.catalogue)
    return tolerance


def validate_axis(field: str, axis: str, joint: Joint) -> str:
    with translate_input_errors(field):
        parse_axis(axis, joint)
    return axis


def resolve_pairs(context: ServiceContext, field: str, written_pairs: Sequence[WrittenPair]) -> list[Pair]:
    pairs = []
    for index, pair in enumerate(written_pairs):
        with translate_input_errors(f"{field}.{index}.rivet"):
            rivet = context.catalogue.get_rivet(pair.rivet)
        with translate_input_errors(f"{field}.{index}.die"):
            die = context.catalogue.get_die(pair.die)
        pairs.append(Pair(rivet, die))
    return pairs


def resolve_stacks(context: ServiceContext, body: SelectBody) -> dict[str, Joint] | list[JointRow]:
    if body.stacks and not body.table:
        return _resolve_stack_list(context, body.stacks)
    if body.table and not body.stacks:
        return _read_stack_table(context, body.table)
    raise RequestError("give either stacks or a table of stacks", "invalid_stack_source", field="stacks")


def _resolve_stack_list(context: ServiceContext, stacks: Sequence[WrittenStack]) -> dict[str, Joint]:
    joints = {}
    for index, stack in enumerate(stacks):
        if stack.id in joints:
            text = f"an earlier stack has the id {stack.id!r}"
            raise RequestError(text, "duplicate_stack_id", field=f"stacks.{index}.id", id=stack.id)
        with translate_input_errors(f"stacks.{index}"):
            with_default_tools = stack.model_copy(update={"rivet": DEFAULT_RIVET, "die": DEFAULT_DIE})
            joints[stack.id] = with_default_tools.joint(context.catalogue)
    return joints


def _read_stack_table(context: ServiceContext, table: WrittenTable) -> list[JointRow]:
    upload = Upload(table.name, _decode_table_content(table))
    with translate_input_errors("table"):
        rows = read_joints(upload, context.catalogue, tooling=False, columns={**context.columns, **table.columns})
    if len(rows) > MAX_STACKS:
        text = f"the table has {len(rows):,} stacks; the limit for one request is {MAX_STACKS:,}"
        raise RequestError(text, "too_many_stacks", field="table", stack_count=len(rows), max_stacks=MAX_STACKS)
    return rows


def _decode_table_content(table: WrittenTable) -> bytes:
    if table.text is not None and table.base64 is None:
        return table.text.encode(errors="replace")
    if table.base64 is None or table.text is not None:
        raise RequestError("give the table's content as either text or base64", "invalid_table_content", field="table")
    try:
        return base64.b64decode("".join(table.base64.split()), validate=True)
    except ValueError as error:
        raise RequestError(f"the value is not base64: {error}", "invalid_base64", field="table.base64") from error
