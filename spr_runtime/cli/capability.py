"""`spr capability`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from spr_runtime.capability.analysis import compute_capability, compute_plan_capability
from spr_runtime.capability.scatter import DEFAULT_DEVIATIONS
from spr_runtime.cli import batch, common
from spr_runtime.cli.advice import format_row_error
from spr_runtime.cli.groups import expand_option_groups
from spr_runtime.cli.options import (
    JointFields,
    ModelOptions,
    OptionalLimits,
    UserTablesOptions,
    build_joint,
    check_joint_source,
    list_limit_files,
)
from spr_runtime.cli.printing import print_line
from spr_runtime.errors import InputError
from spr_runtime.limits import build_no_limits_error
from spr_runtime.output.capability import build_capability_table, format_capability, format_plan_capability
from spr_runtime.tables.writer import write_table

_DEFAULTS = ", ".join(f"{name}={deviation}" for name, deviation in DEFAULT_DEVIATIONS.items())
ScatterOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME=DEVIATION",
        help=f"One standard deviation; by default {_DEFAULTS}. For one sheet write bottom.thickness=0.05mm or "
        "DP600.strength=20MPa. May be repeated.",
    ),
]
ToleranceOption = Annotated[
    list[str] | None,
    typer.Option(metavar="[SHEET=]5%|0.1mm", help="As for spr select. It counts as three standard deviations."),
]


@expand_option_groups
def capability(
    table: Annotated[Path | None, typer.Argument(help="A plan or another table of joints, in place of --top.")] = None,
    *,
    fields: JointFields,
    limits: OptionalLimits,
    scatter: ScatterOption = None,
    tolerance: ToleranceOption = None,
    user_tables: UserTablesOptions,
    model_choice: ModelOptions,
    out: common.TableFile = None,
    as_json: common.AsJson = False,
) -> None:
    """Predict Cpk and the reject rate of a joint or a plan, and rank the causes of scatter."""
    check_joint_source(table, fields)
    catalogue = user_tables.catalogue
    if table is None:
        if out:
            raise InputError("--out needs a table of joints; for one joint use --json", "option_needs_table")
        if limits is None:
            raise build_no_limits_error()
        single = compute_capability(
            build_joint(fields, catalogue),
            limits,
            scatter=scatter or (),
            tolerance=tolerance or (),
            catalogue=catalogue,
            predictor=model_choice.create_predictor(),
        )
        print_line(json.dumps(single.record()) if as_json else format_capability(single))
        return
    rows = user_tables.read_joints(table)
    inputs = (table, *user_tables.files, *list_limit_files(limits), model_choice.calibration)
    batch.check_outputs({"--out": out}, inputs, rows=rows, model=model_choice.model)
    plan = compute_plan_capability(
        rows,
        limits,
        scatter=scatter or (),
        tolerance=tolerance or (),
        catalogue=catalogue,
        predictor=model_choice.create_predictor(len(rows)),
    )
    if out:
        write_table(out, build_capability_table(plan))
    print_line(json.dumps(plan.record()) if as_json else format_plan_capability(plan))
    batch.exit_on_errors([format_row_error(plan.rows[key], reason) for key, reason in plan.errors.items()])
