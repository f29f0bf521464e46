"""The HTML reports on inspected sections and on a calibration."""

import datetime
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from spr_runtime.calibration.failures import find_failed_recipes, list_failures
from spr_runtime.calibration.schema import OUTLIER_TITLES, Calibration
from spr_runtime.lab import figures
from spr_runtime.lab.columns import get_sample_name
from spr_runtime.lab.contradictions import get_head_diameter_mm
from spr_runtime.lab.inspecting import Inspection
from spr_runtime.limits import Limits
from spr_runtime.model.noises import NOISES
from spr_runtime.model.result import Provenance
from spr_runtime.output import page
from spr_runtime.output.drawing.cross_section import FILL_COLOURS
from spr_runtime.output.drawing.scene import ALARM_COLOUR, OVERLAY_COLOUR
from spr_runtime.output.formatting import describe_strengths
from spr_runtime.output.makers import ModelMaker
from spr_runtime.output.report import check_report_size
from spr_runtime.quantities import MEASURES, PROCESS_QUANTITIES, QUANTITIES
from spr_runtime.recipe.joint import Joint
from spr_runtime.section.outlines import PART_NAMES, RIVET, get_sheet_labels

SUMMARY_QUANTITIES = ("interlock_mm", "min_thickness_mm", "head_height_mm")
MAX_LISTED_JOINTS = 2000


class _JointEntry(NamedTuple):
    """A joint in the report on a calibration."""

    line: int
    id: str
    joint: Joint
    measured: dict[str, float]
    before: dict[str, float]
    after: dict[str, float]
    remark: str


def render_inspection_report(inspections: Sequence[Inspection], limits: Limits | None, provenance: Provenance) -> str:
    """Return HTML that shows each section's measures and outline beside its prediction."""
    check_report_size(len(inspections))
    cuts = [inspection.cut for inspection in inspections if inspection.cut]
    origins = sorted({cut.origin for cut in cuts}) or ["measured"]
    labels = {RIVET}.union(*(get_sheet_labels(len(cut.joint.sheets)) for cut in cuts))
    read_names = [name for name in PROCESS_QUANTITIES if any(cut.value(name) is not None for cut in cuts)]
    strength_notes = [
        *describe_strengths(cuts),
        *(f"Prediction: {sentence}" for sentence in provenance.describe_strengths(read_names)),
    ]
    return _render_page(
        "inspection.html",
        provenance,
        facts=ModelMaker(provenance).describe_provenance(),
        title=inspections[0].row.header.source,
        entries=[inspection for inspection in inspections if inspection.cut],
        faults=[inspection for inspection in inspections if inspection.fault],
        limits=limits,
        has_row_limits=any(inspection.row.limits for inspection in inspections),
        origins=origins,
        value_label=origins[0] if len(origins) == 1 and origins != ["predicted"] else "section's",
        quantities=[QUANTITIES[name] for name in (*MEASURES, *read_names)],
        strength_notes=strength_notes,
        summary=[QUANTITIES[name] for name in SUMMARY_QUANTITIES],
        fills={PART_NAMES[label]: fill for label, fill in FILL_COLOURS.items() if label in labels},
        overlay=OVERLAY_COLOUR,
        render_overlay=figures.render_overlay,
        get_head_diameter_mm=get_head_diameter_mm,
        get_row_name=lambda row: get_sample_name(row) or row.id,
    )


def render_calibration_report(calibration: Calibration, provenance: Provenance, *, written: bool = True) -> str:
    """Return HTML that compares measured and predicted values. `provenance` is that of the uncalibrated model."""
    rejected = {(outlier.line, outlier.quantity) for outlier in calibration.doubts if not outlier.kept}
    entries = _build_entries(calibration)
    value_label = "simulated" if calibration.table.simulated else "measured"
    return _render_page(
        "calibration.html",
        provenance,
        facts={
            fact: text for fact, text in ModelMaker(provenance).describe_provenance().items() if fact != "Calibration"
        },
        conditions=", ".join(_format_condition(name, deviations) for name, deviations in calibration.site.items()),
        title=calibration.table.source,
        calibration=calibration,
        written=written,
        value_label=value_label,
        fitted=[QUANTITIES[name] for name in calibration.errors_after],
        plots=[_render_plot(name, entries, calibration, rejected, value_label) for name in calibration.errors_after],
        colours={"before": figures.BEFORE_COLOUR, "after": figures.AFTER_COLOUR, "outlier": ALARM_COLOUR},
        errors_title=calibration.format_errors_title(),
        notes=calibration.list_notes(),
        failed=find_failed_recipes(calibration.repeats),
        tools=calibration.format_tool_shifts(),
        rejected=rejected,
        outlier_titles=OUTLIER_TITLES,
        entries=entries[:MAX_LISTED_JOINTS],
    )


def _format_condition(name: str, deviations: float) -> str:
    return f"{name.replace('_', ' ')} {math.expm1(NOISES[name].deviation * deviations):+z.0%}"


def _build_entries(calibration: Calibration) -> list[_JointEntry]:
    left_out = set(calibration.lines_left_out)
    entries = []
    for row, prediction in zip(calibration.joints, calibration.checks, strict=True):
        remark = ", ".join(list_failures(row)) or ("left out" if row.line in left_out else "")
        joint = Joint.from_dict(row.joint)
        entries.append(_JointEntry(row.line, row.id, joint, row.measured, prediction.before, prediction.after, remark))
    return entries


def _render_plot(
    name: str, entries: list[_JointEntry], calibration: Calibration, rejected: set[tuple[int, str]], value_label: str
) -> str:
    left_out = set(calibration.lines_left_out)
    measured_entries = [entry for entry in entries if name in entry.measured]
    used = [entry for entry in measured_entries if entry.line not in left_out and (entry.line, name) not in rejected]
    outliers = [entry for entry in measured_entries if (entry.line, name) in rejected]
    return figures.render_parity_plot(
        QUANTITIES[name],
        before=[(entry.measured[name], entry.before[name]) for entry in used if name in entry.before],
        after=[(entry.measured[name], entry.after[name]) for entry in used if name in entry.after],
        outliers=[(entry.measured[name], entry.after[name]) for entry in outliers if name in entry.after],
        value_label=value_label,
    )


def _render_page(template: str, provenance: Provenance, **context: Any) -> str:
    shared = {"maker": ModelMaker(provenance), "date": datetime.date.today().isoformat()}
    return page.get_template_environment().get_template(template).render(shared | context)
