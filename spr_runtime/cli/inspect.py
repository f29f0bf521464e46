"""`spr inspect`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from spr_runtime.cli import batch, common
from spr_runtime.cli.advice import format_reason
from spr_runtime.cli.groups import expand_option_groups
from spr_runtime.cli.lab_results import LabResults
from spr_runtime.cli.measure import Classes, HeadDiameter, PixelSize
from spr_runtime.cli.options import ModelOptions, OptionalLimits, UserTablesOptions, list_limit_files
from spr_runtime.cli.printing import print_line
from spr_runtime.lab.inspecting import Inspection, inspect_rows
from spr_runtime.lab.inspection_table import build_inspection_records, build_inspection_table
from spr_runtime.lab.section_files import SECTION_COLUMNS, SectionReadOptions
from spr_runtime.output.report import check_report_size
from spr_runtime.storage import write_atomically
from spr_runtime.tables.writer import write_table


@expand_option_groups
def inspect(
    table: Annotated[Path, typer.Argument(help="A table of joints with a column `file` for each labelled section.")],
    *,
    pixel_mm: PixelSize = None,
    head_diameter: HeadDiameter = None,
    classes: Classes = None,
    user_tables: UserTablesOptions,
    results: LabResults,
    limits: OptionalLimits,
    model_options: ModelOptions,
    out: common.TableFile = None,
    report: common.ReportFile = None,
    as_json: common.AsJson = False,
) -> None:
    """Measure the sections in a table of joints, and compare them with your limits and their predictions."""
    options = SectionReadOptions(pixel_mm, head_diameter, classes)
    rows = user_tables.read_joints(table, understood=SECTION_COLUMNS, measured=True)
    inputs = [table, classes, model_options.calibration, *user_tables.files, *list_limit_files(limits)]
    batch.check_outputs({"--out": out, "--report": report}, inputs, rows=rows, model=model_options.model)
    if report:
        check_report_size(len(rows))
    predictor = model_options.create_predictor()
    with batch.show_progress("Measuring", len(rows)) as advance:
        inspections = inspect_rows(rows, options, limits, predictor, results, advance)
    if out:
        write_table(out, build_inspection_table(inspections))
    if report:
        from spr_runtime.lab.reports import render_inspection_report

        write_atomically(report, render_inspection_report(inspections, limits, predictor.provenance))
    if as_json:
        print_line(json.dumps(build_inspection_records(inspections)))
    elif not out:
        batch.print_table(build_inspection_table(inspections))
    batch.exit_on_errors([_format_fault(inspection) for inspection in inspections if inspection.fault])


def _format_fault(inspection: Inspection) -> str:
    return f"{inspection.row.location}: {'; '.join(map(format_reason, inspection.fault_reasons))}"
