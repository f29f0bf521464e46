"""The plan view: the selected pairs of rivet and die for a table of stacks."""

from collections import Counter
from collections.abc import Iterable

from spr_runtime.model.result import Result
from spr_runtime.output import formatting
from spr_runtime.output.labels import replace_identifiers
from spr_runtime.output.selection_text import (
    describe_coverage,
    describe_criteria,
    describe_limits,
    describe_stack_limits,
)
from spr_runtime.quantities import LAP_SHEAR_STRENGTH, PEAK_FORCE, QUANTITIES, STRENGTHS, TENSION_STRENGTH
from spr_runtime.selection.result import Selection
from spr_runtime.service.bodies import SelectBody, WrittenTable
from spr_runtime.service.context import ServiceContext
from spr_runtime.service.errors import append_advice
from spr_runtime.service.handlers import Record, render_requested_documents, run_selection
from spr_runtime.service.page.messages import PAGE_ADVICE
from spr_runtime.service.page.values import ControlValues, get_joint_values, parse_limits
from spr_runtime.service.page.view import define_view
from spr_runtime.tables.joints import DEFAULTS, JointRow
from spr_runtime.tables.table import Header


class PlanBody(SelectBody):
    table: WrittenTable
    limit_values: ControlValues


@define_view
def build_plan_view(context: ServiceContext, body: PlanBody) -> Record:
    selection = run_selection(context, body.model_copy(update={"limits": parse_limits(body.limit_values)}))
    pairs = [
        {"title": str(pair), "stacks": [_build_stack_view(selection, stack_id) for stack_id in ids]}
        for pair, ids in selection.tooling.items()
    ]
    uncovered = [
        {
            "cause": cause,
            "reasons": [{"reason": replace_identifiers(reason), "stacks": ids} for reason, ids in reasons.items()],
        }
        for cause, reasons in selection.causes.items()
    ]
    criteria = [describe_limits(selection), *describe_criteria(selection)]
    notes = []
    if header := next((row.header for row in selection.rows.values()), None):
        notes = [append_advice(note, PAGE_ADVICE) for note in header.notes]
        notes += _describe_special_rows(header)
        criteria += _describe_columns(header, selection.rows.values())
    return {
        "summary": f"{body.table.name}: {describe_coverage(selection)}",
        "criteria": criteria,
        "caveats": [
            *(
                f"Not planned: {stack_id}, {replace_identifiers(reason)}"
                for stack_id, reason in selection.bad_rows.items()
            ),
            *notes,
            *selection.caveats,
            *selection.provenance.describe_strengths(STRENGTHS),
        ],
        "pairs": pairs,
        "uncovered": uncovered,
    } | render_requested_documents(selection, body)


def _describe_special_rows(header: Header) -> list[str]:
    notes = []
    if header.hidden_row_count:
        notes.append(f"The plan includes {formatting.format_count(header.hidden_row_count, 'hidden row')}.")
    if header.skipped_lines:
        notes.append(f"Lines skipped as comments, totals or headers: {', '.join(map(str, header.skipped_lines))}.")
    return notes


def _describe_columns(header: Header, rows: Iterable[JointRow]) -> list[str]:
    """Return sentences on the headings that were matched to another name or not used, and on the defaults."""
    headings = {name: header.headings[index] for name, index in header.column_indices.items()}
    default_counts = Counter(name for row in rows for name in row.defaults)
    entries_by_title = {
        "Columns that were read under another name": [
            f"{heading} as {name}" for name, heading in headings.items() if heading != name
        ],
        "Columns that were passed through unused": [header.headings[index] for index in header.unused_indices],
        "Defaults": [
            f"{replace_identifiers(name)} {DEFAULTS[name]} in {formatting.format_count(count, 'row')}"
            for name, count in default_counts.items()
        ],
    }
    return [f"{title}: {', '.join(entries)}." for title, entries in entries_by_title.items() if entries]


def _build_stack_view(selection: Selection, stack_id: str) -> Record:
    choice = selection.choices[stack_id]
    row = selection.rows.get(stack_id)
    result = choice.result
    return {
        "id": stack_id,
        "sheets": " on ".join(map(str, result.joint.sheets)),
        "setting": str(result.joint.setting),
        "margin": formatting.format_margin(choice.margin_mm),
        "force": _format_value(result, PEAK_FORCE),
        "strength": _format_value(result, TENSION_STRENGTH),
        "lap_shear": _format_value(result, LAP_SHEAR_STRENGTH),
        "limits": describe_stack_limits(selection, choice),
        "row_limits": dict(row.limits) if row else {},
        "values": get_joint_values(result.joint),
    }


def _format_value(result: Result, name: str) -> str:
    value = result.value(name)
    return "" if value is None else f"{QUANTITIES[name].format_value(value)} {QUANTITIES[name].unit.symbol}"
