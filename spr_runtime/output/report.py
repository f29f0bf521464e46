"""The HTML reports of a table of joints and of a selection. Jinja is imported only when a report is rendered."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from spr_runtime.errors import InputError
from spr_runtime.limits import Limits
from spr_runtime.outcome import Outcome
from spr_runtime.output.makers import Maker, ModelMaker
from spr_runtime.rows import RowOutcome
from spr_runtime.storage import StrPath, require_suffix, write_atomically

if TYPE_CHECKING:
    from spr_runtime.selection.candidates import Pair
    from spr_runtime.selection.result import Selection

SUFFIXES = (".html", ".htm")
MAX_SECTIONS = 5_000


def check_report_size(joint_count: int) -> None:
    if joint_count > MAX_SECTIONS:
        raise InputError(
            f"a report of {joint_count:,} joints is too long: the limit is {MAX_SECTIONS:,}",
            "report_too_large",
            joint_count=joint_count,
            max_joint_count=MAX_SECTIONS,
        )


def joints_report[OutcomeT: Outcome](
    outcomes: Sequence[RowOutcome[OutcomeT]], maker: Maker[OutcomeT], limits: Limits | None = None
) -> str:
    """Return the HTML report of a table of joints."""
    from spr_runtime.output import page

    check_report_size(len(outcomes))
    headings = page.get_passthrough_headings(row_outcome.row for row_outcome in outcomes)
    entries = []
    for row_outcome in outcomes:
        row, outcome = row_outcome.row, row_outcome.outcome
        if outcome and row.joint:
            row_limits = row_outcome.merge_limits(limits)
            assessment = row_limits.check(outcome) if row_limits else None
            cells = page.format_passthrough_cells(row, headings)
            entries.append(page.JointEntry(row.id, row.joint, outcome, row_limits, assessment, cells))
    failures = [row_outcome for row_outcome in outcomes if row_outcome.error]
    title = outcomes[0].row.header.source
    return page.render_page("joints.html", entries, maker, limits, title=title, headings=headings, failures=failures)


def selection_report(selection: "Selection", title: str = "") -> str:
    """Return the HTML report of a selection."""
    from spr_runtime.output import page
    from spr_runtime.output.selection_text import describe_coverage, describe_criteria

    check_report_size(len(selection.choices))
    headings = page.get_passthrough_headings(selection.rows.values())
    entries = []
    max_forces_kn: dict[Pair, float] = {}
    for stack, choice in selection.choices.items():
        result = choice.result
        assessment = replace(choice.limits.check(result), margin_mm=choice.margin_mm)
        cells = page.format_passthrough_cells(selection.rows.get(stack), headings)
        entries.append(page.JointEntry(stack, result.joint, result, choice.limits, assessment, cells))
        max_forces_kn[choice.pair] = max(max_forces_kn.get(choice.pair, 0.0), result.peak_force_kn or 0.0)
    context = {
        "title": title,
        "headings": headings,
        "selection": selection,
        "caveats": selection.caveats,
        "criteria": describe_criteria(selection),
        "coverage": describe_coverage(selection),
        "pair_numbers": {pair: number for number, pair in enumerate(selection.tooling, 1)},
        "max_forces_kn": max_forces_kn,
    }
    return page.render_page("selection.html", entries, ModelMaker(selection.provenance), selection.limits, **context)


def save_report(selection: "Selection", path: StrPath, title: str = "") -> None:
    """Write the HTML report of `selection` to `path`."""
    require_suffix(path, SUFFIXES)
    write_atomically(path, selection_report(selection, title))
