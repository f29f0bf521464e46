"""Template rendering for all reports. A report is one HTML file that needs no other file, network or script."""

import datetime
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from spr_runtime.limits import Assessment, Limits, describe_unchecked_limits
from spr_runtime.model.postprocessing import TAIL_RISK
from spr_runtime.outcome import Outcome
from spr_runtime.output import formatting
from spr_runtime.output.drawing.cross_section import FILL_COLOURS
from spr_runtime.output.drawing.figures import build_curve_scene, build_section_scene
from spr_runtime.output.drawing.svg import render_svg
from spr_runtime.output.gauge import Gauge
from spr_runtime.output.labels import replace_identifiers
from spr_runtime.output.makers import Maker
from spr_runtime.quantities import LIMITS, MEASURES, PROCESS_QUANTITIES, QUANTITIES
from spr_runtime.recipe.die import Die
from spr_runtime.recipe.joint import Joint
from spr_runtime.recipe.rivet import Rivet
from spr_runtime.section.outlines import PART_NAMES, RIVET, get_sheet_labels
from spr_runtime.tables.cells import format_cell
from spr_runtime.tables.columns import LIMIT_NAMES_BY_COLUMN
from spr_runtime.tables.joints import JointRow
from spr_runtime.tables.recipes import list_extra_columns

SUMMARY_QUANTITIES = ("interlock_mm", "min_thickness_mm", *PROCESS_QUANTITIES)
"""The summary table shows these quantities, and any other for which the user has set a limit."""
UNIT_LABELS = {"mm": "mm", "deg": "degrees", "hv": "HV"}
OUTLINE_PLACEHOLDER = "as drawn"
"""Replaces the shape dimensions of a tool that is defined by an outline."""


@dataclass(frozen=True, slots=True)
class JointEntry[OutcomeT: Outcome]:
    """A joint whose section is shown in the report."""

    id: str
    joint: Joint
    outcome: OutcomeT
    limits: Limits | None
    assessment: Assessment | None
    passthrough_cells: Mapping[int, str]
    """The cells that are copied from the user's table, by column index."""


class ToolTable(NamedTuple):
    """The dimensions of rivets or of dies."""

    headings: list[str]
    rows: list[tuple[str, list[str]]]
    """Each tool's name and cells."""


def get_passthrough_headings(rows: Iterable[JointRow]) -> dict[int, str]:
    """Return the headings of the columns that are copied from the user's table, by column index."""
    row = next(iter(rows), None)
    if row is None:
        return {}
    limit_indices = {row.header.column_indices.get(name) for name in LIMIT_NAMES_BY_COLUMN}
    indices = [index for index in list_extra_columns(row.header) if index not in limit_indices]
    return {index: row.header.headings[index] for index in indices}


def format_passthrough_cells(row: JointRow | None, indices: Iterable[int]) -> dict[int, str]:
    return {index: format_cell(row.cells[index]) for index in indices} if row else {}


def render_page[OutcomeT: Outcome](
    template: str,
    entries: Sequence[JointEntry[OutcomeT]],
    maker: Maker[OutcomeT],
    limits: Limits | None,
    **context: Any,
) -> str:
    """Render a template that extends page.html. `context` holds `title`, `headings` and the template's variables."""
    labels = {RIVET}.union(*(get_sheet_labels(len(entry.joint.sheets)) for entry in entries))
    unchecked = {name for entry in entries if entry.assessment for name in entry.assessment.unchecked}
    entry_limits = {entry.limits.resolve_for(entry.joint) for entry in entries if entry.limits}
    gauges = _build_gauges(entries, entry_limits)
    limited_names = {LIMITS[name].name for each in entry_limits for name in each.explicit_values}
    summary_names = {*SUMMARY_QUANTITIES, *limited_names}
    base_context = {
        "entries": entries,
        "maker": maker,
        "limits": limits,
        "has_limits": bool(limits or entry_limits),
        "has_stack_limits": any(entry.limits != limits for entry in entries),
        "date": datetime.date.today().isoformat(),
        "caveats": describe_unchecked_limits(unchecked),
        "strength_notes": formatting.describe_strengths(entry.outcome for entry in entries),
        "gauges": gauges,
        "summary": [QUANTITIES[name] for name in gauges if name in summary_names],
        "fills": {PART_NAMES[label]: fill for label, fill in FILL_COLOURS.items() if label in labels},
        "rivets": _build_tool_table(entry.joint.rivet for entry in entries),
        "dies": _build_tool_table(entry.joint.die for entry in entries),
        "render_figures": partial(_render_figures, maker),
    }
    return get_template_environment().get_template(template).render(base_context | context)


@cache
def get_template_environment() -> Environment:
    loader = PackageLoader("spr_runtime.output")
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"margin": formatting.format_margin, "labels": replace_identifiers}
    environment.globals |= {"formatting": formatting, "quantities": QUANTITIES, "tail_risk": TAIL_RISK}
    return environment


def _build_gauges[OutcomeT: Outcome](
    entries: Sequence[JointEntry[OutcomeT]], entry_limits: Iterable[Limits]
) -> dict[str, Gauge]:
    """Return a gauge for each measure, and for each other quantity that at least one joint has."""
    bounds = [each.get_bounds() for each in entry_limits]
    gauges = {}
    for name in QUANTITIES:
        values = [value for entry in entries for value in _get_plotted_values(entry.outcome, name)]
        if values or name in MEASURES:
            gauges[name] = Gauge.from_values([*values, *(end for each in bounds for end in each.get(name, ()))])
    return gauges


def _get_plotted_values(outcome: Outcome, name: str) -> tuple[float, ...]:
    value = outcome.value(name)
    return () if value is None else outcome.interval(name) or (value,)


def _render_figures[OutcomeT: Outcome](maker: Maker[OutcomeT], outcome: OutcomeT) -> list[str]:
    """Return the SVG of the section, followed by that of the force curve if there is one."""
    scenes = [build_section_scene(*maker.build_measured_section(outcome))]
    if outcome.force_curve:
        scenes.append(build_curve_scene(outcome.force_curve, maker.origin, maker.get_force_band(outcome)))
    return list(map(render_svg, scenes))


def _build_tool_table(tools: Iterable[Rivet] | Iterable[Die]) -> ToolTable:
    table = ToolTable([], [])
    unique_tools: dict[Rivet | Die, None] = dict.fromkeys(tools)
    for tool in unique_tools:
        cells = _format_tool_dimensions(tool)
        table.headings[:] = map(_format_dimension_heading, cells)
        table.rows.append((str(tool), list(cells.values())))
    return table


def _format_tool_dimensions(tool: Rivet | Die) -> dict[str, str]:
    """Return the tool's cells by dimension name. The pip's cells are empty for a die without a pip."""
    if isinstance(tool, Rivet):
        nominal = {"diameter_mm": tool.diameter_mm, "length_mm": tool.length_mm, "hardness_hv": tool.hardness_hv}
    else:
        nominal = {"diameter_mm": tool.diameter_mm, "depth_mm": tool.depth_mm, "pip_mm": tool.pip_mm}
    shape = tool.shape._asdict()
    cells = {name: f"{round(value, 2):g}" for name, value in (nominal | shape).items()}
    if tool.outline is not None:
        cells |= dict.fromkeys(shape, OUTLINE_PLACEHOLDER)
    if isinstance(tool, Die) and not tool.pip_mm:
        cells |= {name: "" for name in cells if name.startswith("pip")}
    return cells


def _format_dimension_heading(name: str) -> str:
    *label, unit = name.split("_")
    return f"{' '.join(label)}, {UNIT_LABELS[unit]}"
