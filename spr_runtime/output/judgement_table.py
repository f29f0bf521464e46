"""The result table and the text summary of a shift's judgements."""

from collections.abc import Iterable, Iterator

from spr_runtime.limits import Verdict
from spr_runtime.line_tables.rows import SetJointRow
from spr_runtime.monitoring.estimation import INFERRED_MEASURES, RECIPE_QUANTITIES
from spr_runtime.monitoring.judgement import Judgement
from spr_runtime.monitoring.summary import ShiftSummary
from spr_runtime.outcome import STRENGTH_DETAILS
from spr_runtime.output.formatting import format_count
from spr_runtime.output.joint_table import INTERVAL_SUFFIXES
from spr_runtime.output.makers import ModelMaker
from spr_runtime.quantities import PEAK_FORCE
from spr_runtime.tables.cells import Cell, round_for_table
from spr_runtime.tables.reader import deduplicate_headings
from spr_runtime.tables.schema import get_default_heading
from spr_runtime.tables.table import Header

TABLE_QUANTITIES = (*INFERRED_MEASURES, *RECIPE_QUANTITIES)
VERDICT_COLUMNS = ("verdict", "reasons", "fault", "drift")
DETAIL_COLUMNS = (
    *TABLE_QUANTITIES,
    *(f"{name}_{end}" for name in TABLE_QUANTITIES for end in INTERVAL_SUFFIXES),
    *STRENGTH_DETAILS,
    *("defects", "margin_mm", "departure", "stack_mm", "rivet_length_mm", "head_height_mm", PEAK_FORCE),
    *("origin", "basis", "model", "tuned_on", "calibration", "error"),
)
RESULT_COLUMNS = ("id", "joint", *VERDICT_COLUMNS, *DETAIL_COLUMNS)


def build_judgement_table(judged_rows: Iterable[tuple[SetJointRow, Judgement]]) -> Iterator[list[Cell]]:
    """Yield the header, then a row for each joint. The user's remaining columns come last; the curve is omitted."""
    passthrough = None
    for row, judgement in judged_rows:
        if passthrough is None:
            passthrough = _name_passthrough_columns(row.row.header)
            yield [*RESULT_COLUMNS, *passthrough.values()]
        cells = _build_cells(judgement) | {"error": row.error}
        yield [*map(cells.get, RESULT_COLUMNS), *(row.row.cells[index] for index in passthrough)]


def format_shift_summary(shift: ShiftSummary) -> str:
    verdicts = shift.verdict_counts
    counts = ", ".join(f"{verdicts[verdict]:,} {verdict}" for verdict in Verdict)
    lines = [f"Judged {format_count(verdicts.total(), 'joint')}: {counts}."]
    for name, recipe in shift.recipes.items():
        if faults := ", ".join(f"{count:,} {fault}" for fault, count in recipe.fault_counts.most_common()):
            lines.append(f"  {name}: {faults}")
        lines += [f"  {name}: drift: {sentence}" for sentence in recipe.describe_drifts()]
    return "\n".join([*lines, *shift.caveats])


def _name_passthrough_columns(header: Header) -> dict[int, str]:
    return deduplicate_headings(
        RESULT_COLUMNS, {index: header.headings[index] or get_default_heading(index) for index in header.unused_indices}
    )


def _build_cells(judgement: Judgement) -> dict[str, Cell]:
    joint = judgement.set_joint
    cells: dict[str, Cell] = {
        "id": joint.id,
        "joint": joint.joint,
        "verdict": judgement.verdict.value,
        "reasons": "; ".join(judgement.reasons),
        "fault": judgement.fault,
        "drift": "; ".join(map(str, judgement.drift)),
        "defects": " ".join(judgement.defects),
        "margin_mm": round_for_table(judgement.margin_mm),
        "departure": round_for_table(judgement.departure),
        "stack_mm": joint.stack_mm,
        "rivet_length_mm": joint.rivet_length_mm,
        "head_height_mm": joint.head_height_mm,
        PEAK_FORCE: round_for_table(judgement.peak_force_kn),
        "origin": judgement.origin,
        **judgement.inferred.serialize_strength_details(),
        **ModelMaker(judgement.settings.provenance).build_provenance_cells(),
    }
    for name in TABLE_QUANTITIES:
        cells[name] = round_for_table(judgement.value(name))
        if interval := judgement.interval(name):
            cells |= {
                f"{name}_{end}": round_for_table(value) for end, value in zip(INTERVAL_SUFFIXES, interval, strict=True)
            }
    return cells
