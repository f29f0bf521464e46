"""`spr optimize`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from spr_runtime.cli import batch, common
from spr_runtime.cli.groups import expand_option_groups
from spr_runtime.cli.options import (
    JointFields,
    ModelOptions,
    OptionalLimits,
    ToleranceOption,
    UserTablesOptions,
    build_joint,
    check_joint_source,
    list_limit_files,
)
from spr_runtime.cli.printing import print_line
from spr_runtime.cli.select import PlanFile
from spr_runtime.errors import InputError
from spr_runtime.optimization.optimizer import optimize_tooling
from spr_runtime.output import die_drawing
from spr_runtime.output.design import format_design
from spr_runtime.output.plan import save_plan

TYPICAL_JOINT_COUNT = 500

DrawingFile = Annotated[Path | None, typer.Option(metavar="F.dxf", help="Write the die's drawing.")]


@expand_option_groups
def optimize(
    table: Annotated[Path | None, typer.Argument(help="A table of stacks that share a gun, in place of --top.")] = None,
    *,
    fields: JointFields,
    limits: OptionalLimits,
    tolerance: ToleranceOption = None,
    user_tables: UserTablesOptions,
    model_choice: ModelOptions,
    dxf: DrawingFile = None,
    out: PlanFile = None,
    as_json: common.AsJson = False,
) -> None:
    """Design the die, and choose the rivet and the head height, for the largest margin. --rivet fixes the rivet."""
    if "die" in fields:
        raise InputError("--die cannot be given, since this command designs the die", "die_is_designed")
    rivet = fields.pop("rivet", None)
    check_joint_source(table, fields)
    rows = user_tables.read_joints(table, tooling=False) if table else []
    inputs = (table, *user_tables.files, *list_limit_files(limits), model_choice.calibration)
    batch.check_outputs(
        {"--dxf": dxf, "--out": out},
        inputs,
        rows=rows,
        model=model_choice.model,
        suffixes={"--dxf": die_drawing.SUFFIXES},
    )
    design = optimize_tooling(
        rows if table else build_joint(fields, user_tables.catalogue),
        limits,
        rivets=None if rivet is None else [rivet],
        keep_flush="head_height_mm" in fields,
        catalogue=user_tables.catalogue,
        tolerance=tolerance or (),
        predictor=model_choice.create_predictor(TYPICAL_JOINT_COUNT),
    )
    if design.pair and dxf:
        die_drawing.save_die(design.pair.die, dxf)
    if design.pair and out:
        save_plan(design.selection, out)
    print_line(json.dumps(design.record()) if as_json else format_design(design))
    if not design.pair and (dxf or out):
        print_line("error: no design meets the limits, so no file was written", err=True)
        raise typer.Exit(common.EXIT_FAILURE)
