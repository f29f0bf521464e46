"""A capability as terminal text and as a table."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence

from spr_runtime.capability.indices import LimitCapability
from spr_runtime.capability.result import Capability, PlanCapability
from spr_runtime.capability.scatter import Scatter
from spr_runtime.limits import Verdict
from spr_runtime.outcome import Interval
from spr_runtime.output import formatting
from spr_runtime.quantities import QUANTITIES
from spr_runtime.selection.rejections import get_subject_label
from spr_runtime.tables.cells import Cell, round_for_table

MIN_SHOWN_CONTRIBUTION = 0.01
UNCERTAINTY_NOTE = (
    "Cpk and the reject rate come from the process's scatter about the predicted mean. "
    "Their ranges in brackets come from the model's uncertainty about that mean (90%)."
)
_INDEX_COLUMNS = ("cpk", "cpk_low", "cpk_high", "reject_ppm", "reject_ppm_low", "reject_ppm_high")
_QUANTITY_COLUMNS = ("mean", "process_std", "model_half_width", "cpk", "reject_ppm")


def format_rate(rate: float) -> str:
    """Return a fraction of joints in percent or, if it is small, in parts per million."""
    if rate >= 0.001:
        return f"{rate:.1%}"
    return f"{rate * 1e6:.0f} ppm" if rate >= 1e-6 else "<1 ppm"


def format_cpk(cpk: float) -> str:
    return f"{cpk:z.2f}" if math.isfinite(cpk) else "no scatter"


def describe_scatter(scatter: Scatter) -> str:
    phrases = [
        f"{target} {name.replace('_', ' ')} {amount:.3g}{unit}".strip()
        for name, by_target in scatter.deviations.items()
        for target, (amount, unit) in by_target.items()
    ]
    return f"Scatter, as standard deviations: {', '.join(phrases)}."


def format_contributions(contributions: Mapping[str, float], count: int | None = None) -> str:
    """Return the `count` largest sources of variance, by default all that matter."""
    shown = [(name, fraction) for name, fraction in contributions.items() if fraction >= MIN_SHOWN_CONTRIBUTION]
    return ", ".join(f"{name.replace('_', ' ')} {fraction:.0%}" for name, fraction in shown[:count])


def format_indices(capability: Capability | LimitCapability) -> tuple[str, str]:
    """Return Cpk and the reject rate, each with its range."""
    return (
        _format_with_range(format_cpk, capability.cpk, capability.cpk_interval),
        _format_with_range(format_rate, capability.reject_rate, capability.reject_rate_interval),
    )


def _format_with_range(format_value: Callable[[float], str], value: float, interval: Interval) -> str:
    low, high = map(format_value, interval)
    return format_value(value) if low == high else f"{format_value(value)} ({low} to {high})"


def _align_columns(table: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]


def list_notes(capability: Capability) -> list[str]:
    """Return sentences on a nominal joint that is not OK, on defects, and the caveats."""
    assessment = capability.assessment
    notes = []
    if assessment.verdict != Verdict.OK:
        notes.append(f"The nominal joint is {assessment.verdict.value}: {formatting.explain_verdict(assessment)}.")
    if 0 < capability.defect_rate < 1:
        notes.append(f"A defect is predicted for {format_rate(capability.defect_rate)} of the joints.")
    return [*notes, *(caveat.text for caveat in capability.caveats)]


def format_capability(capability: Capability) -> str:
    """Return the terminal output for one joint."""
    table = [["", "limit", "mean", "process std", "model", "Cpk", "reject rate"]]
    causes = []
    for entry in capability.by_quantity.values():
        quantity = QUANTITIES[entry.quantity]
        mean, std, half_width = map(quantity.format_value, (entry.mean, entry.process_std, entry.model_half_width))
        bounds = formatting.format_bounds(entry.minimum, entry.maximum) + " (assumed)" * entry.is_assumed
        table.append([quantity.name, bounds, mean, std, f"+-{half_width}", *format_indices(entry)])
        if entry.contributions:
            causes.append(f"  {quantity.label}: {format_contributions(entry.contributions)}")
    cpk, rate = format_indices(capability)
    lines = [str(capability.result.joint), describe_scatter(capability.scatter), "", *_align_columns(table), ""]
    lines.append(f"Cpk {cpk}, limited by {get_subject_label(capability.limited_by)}. Reject rate {rate}.")
    lines += [*list_notes(capability), *(["", "Sources of the variance:", *causes] if causes else [])]
    return "\n".join([*lines, "", UNCERTAINTY_NOTE, formatting.format_basis(capability.result.provenance)])


def format_plan_capability(plan: PlanCapability) -> str:
    """Return the terminal output for several joints, the lowest Cpk first."""
    table = [["id", "Cpk", "reject rate", "limited by", "main sources of its variance"]]
    ids_by_note: dict[str, list[str]] = {}
    for key in plan.ranked_ids:
        capability = plan.joints[key]
        sources = format_contributions(capability.contributions, 2)
        table.append([str(key), *format_indices(capability), get_subject_label(capability.limited_by), sources])
        for note in list_notes(capability):
            ids_by_note.setdefault(note, []).append(str(key))
    notes = [f"{', '.join(ids)}: {note}" for note, ids in ids_by_note.items()]
    notes += [caveat.text for caveat in plan.caveats]
    lines = [describe_scatter(plan.scatter), "", *_align_columns(table), "", *notes]
    return "\n".join([*lines, UNCERTAINTY_NOTE, formatting.format_basis(plan.provenance)])


def build_capability_table(plan: PlanCapability) -> Iterator[list[Cell]]:
    """Yield the header, then a row for each joint in the order of the input."""
    names = [name for name in QUANTITIES if any(name in each.by_quantity for each in plan.joints.values())]
    header = ["id", "joint", "verdict", *_INDEX_COLUMNS, "limited_by", "variance_sources"]
    header += [*(f"{name}_{column}" for name in names for column in _QUANTITY_COLUMNS), "notes", "basis", "error"]
    yield list(header)
    for key in plan.rows or [*plan.joints, *plan.errors]:
        cells = _build_cells(plan.joints[key]) if key in plan.joints else {"error": plan.errors[key].text}
        yield [key, *map(cells.get, header[1:])]


def _build_cells(capability: Capability) -> dict[str, Cell]:
    rates: tuple[float, *Interval] = (capability.reject_rate, *capability.reject_rate_interval)
    indices = [capability.cpk, *capability.cpk_interval, *(1e6 * rate for rate in rates)]
    cells: dict[str, Cell] = dict(zip(_INDEX_COLUMNS, map(round_for_table, indices), strict=True))
    for name, entry in capability.by_quantity.items():
        values = (entry.mean, entry.process_std, entry.model_half_width, entry.cpk, 1e6 * entry.reject_rate)
        for column, value in zip(_QUANTITY_COLUMNS, values, strict=True):
            cells[f"{name}_{column}"] = round_for_table(value)
    return cells | {
        "joint": str(capability.result.joint),
        "verdict": capability.assessment.verdict.value,
        "limited_by": capability.limited_by,
        "variance_sources": format_contributions(capability.contributions),
        "notes": " ".join(list_notes(capability)),
        "basis": capability.result.basis,
    }
