"""`spr select`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from spr_runtime.cli import batch, common, tables
from spr_runtime.cli.advice import format_row_error
from spr_runtime.cli.groups import expand_option_groups
from spr_runtime.cli.options import ModelOptions, OptionalLimits, ToleranceOption, UserTablesOptions, list_limit_files
from spr_runtime.cli.printing import print_line
from spr_runtime.output.cae import require_strength, save_cae_table
from spr_runtime.output.plan import save_plan
from spr_runtime.output.report import check_report_size, save_report
from spr_runtime.output.selection_text import format_selection
from spr_runtime.selection import planner
from spr_runtime.selection.candidates import Pair, parse_pairs, read_tooling
from spr_runtime.selection.scoring import DEFAULT_ENOUGH_MARGIN_MM

JOINTS_PER_STACK = 30  # selecting for one stack takes about as long as this many predictions

ToolingFile = Annotated[Path | None, typer.Option(metavar="F.csv", help="The candidate pairs: columns rivet and die.")]
InstalledToolingFile = Annotated[
    Path | None, typer.Option(metavar="F.csv", help="Installed pairs, which need no new gun.")
]
EnoughMargin = Annotated[
    float, typer.Option(metavar="MM", help="Above this margin, strength, damage and force decide.")
]
SearchSeconds = Annotated[float, typer.Option(metavar="S", help="The time limit of the search for fewer pairs.")]
PlanFile = Annotated[Path | None, typer.Option(metavar="F.csv|F.xlsx", help="Write the plan as a table of joints.")]
CaeFile = Annotated[
    Path | None,
    typer.Option(metavar="F.csv|F.xlsx", help="Write each joint's sheets, rivet, strength and failure mode."),
]


@expand_option_groups
def select(
    stacks: Annotated[Path, typer.Argument(help="A CSV or XLSX table of stacks.")],
    *,
    limits: OptionalLimits,
    tolerance: ToleranceOption = None,
    tooling: ToolingFile = None,
    have: InstalledToolingFile = None,
    user_tables: UserTablesOptions,
    enough_margin: EnoughMargin = DEFAULT_ENOUGH_MARGIN_MM,
    search_seconds: SearchSeconds = planner.DEFAULT_SEARCH_SECONDS,
    model_choice: ModelOptions,
    out: PlanFile = None,
    cae: CaeFile = None,
    report: common.ReportFile = None,
    as_json: common.AsJson = False,
) -> None:
    """Choose the fewest pairs of rivet and die that join a table of stacks."""
    inputs = (stacks, tooling, have, *user_tables.files, *list_limit_files(limits), model_choice.calibration)
    rows = user_tables.read_joints(stacks, tooling=False)
    batch.check_outputs({"--out": out, "--cae": cae, "--report": report}, inputs, rows=rows, model=model_choice.model)
    if report:
        check_report_size(len(rows))
    candidate_pairs = _read_pairs(tooling, user_tables) if tooling else None
    installed_pairs = _read_pairs(have, user_tables) if have else []
    predictor = model_choice.create_predictor(JOINTS_PER_STACK * len(rows))
    if cae:
        require_strength(predictor.provenance)
    with batch.show_progress("Trying pairs", sum(row.joint is not None for row in rows)) as advance:
        selection = planner.select(
            rows,
            limits,
            candidate_pairs,
            have=installed_pairs,
            catalogue=user_tables.catalogue,
            tolerance=tolerance or (),
            enough_margin_mm=enough_margin,
            predictor=predictor,
            search_seconds=search_seconds,
            progress=advance,
        )
    for path, save_table in ((out, save_plan), (cae, save_cae_table)):
        if path:
            save_table(selection, path)
            if selection.rejections:
                print_line(f"{path} omits the stacks that have no pair: {len(selection.rejections):,}", err=True)
    if report:
        save_report(selection, report, stacks.name)
    print_line(json.dumps(selection.record()) if as_json else format_selection(selection))
    batch.exit_on_errors([format_row_error(row, row.reason) for row in selection.rows.values() if row.reason])


def _read_pairs(path: Path, user_tables: tables.UserTables) -> list[Pair]:
    rows = read_tooling(path, user_tables.columns, user_tables.encoding)
    tables.print_notes(rows)
    return parse_pairs(rows, user_tables.catalogue)
