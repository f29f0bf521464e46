"""`spr-train simulate`."""

from pathlib import Path
from typing import Annotated

import typer

from spr_runtime.checks import require_number
from spr_runtime.cli import batch
from spr_runtime.cli.groups import expand_option_groups
from spr_runtime.cli.options import JointFields, OptionalLimits, UserTablesOptions, build_joint, list_limit_files
from spr_runtime.cli.outputs import JointsTable, OutputOptions
from spr_runtime.errors import InputError
from spr_train.cli.options import AccuracyName, AccuracyOption
from spr_train.forming.pull_results import DEFAULT_GRIP_RADIUS_MM, MAX_GRIP_RADIUS_MM

Workers = Annotated[
    int | None,
    typer.Option(min=1, max=256, metavar="N", help="Number of worker processes for a table. Default: all cores."),
]
PullTest = Annotated[
    bool,
    typer.Option(
        "--pull-test", help="Pull each defect-free joint apart. Strength is not validated against measurement."
    ),
]
GripRadius = Annotated[
    float | None,
    typer.Option(
        metavar="MM", help=f"Radius at which the pull test clamps the sheets. Default: {DEFAULT_GRIP_RADIUS_MM:g}."
    ),
]
PullPicture = Annotated[
    Path | None, typer.Option(metavar="F.png|F.svg", help="Draw the pull test's stages and its force curve.")
]


def _resolve_grip_radius(pull_test: bool, grip_radius_mm: float | None, pull_picture: Path | None) -> float | None:
    """Return the grip radius in mm, or None without a pull test."""
    if pull_test:
        grip_radius_mm = DEFAULT_GRIP_RADIUS_MM if grip_radius_mm is None else grip_radius_mm
        return require_number("grip_radius_mm", grip_radius_mm, 0, MAX_GRIP_RADIUS_MM)
    for option, value in (("--grip-radius", grip_radius_mm), ("--pull-picture", pull_picture)):
        if value is not None:
            raise InputError(f"{option} requires --pull-test", "option_requires_pull_test", option=option)
    return None


@expand_option_groups
def simulate(
    table: JointsTable = None,
    *,
    fields: JointFields,
    own: UserTablesOptions,
    limits: OptionalLimits,
    accuracy: AccuracyOption = AccuracyName.production,
    workers: Workers = None,
    pull_test: PullTest = False,
    grip_radius: GripRadius = None,
    pull_picture: PullPicture = None,
    outputs: OutputOptions,
) -> None:
    """Simulate a joint, or a table of joints, by finite elements."""
    outputs.check(table, fields, [*own.files, *list_limit_files(limits)])
    grip_radius_mm = _resolve_grip_radius(pull_test, grip_radius, pull_picture)
    if table and pull_picture:
        text = f"--pull-picture is for one joint, and cannot be combined with the table {table}"
        raise InputError(text, "pull_picture_with_table", table=str(table))
    pictures = {"--picture": outputs.picture, "--mask": outputs.mask, "--pull-picture": pull_picture}
    batch.check_outputs(pictures, own.files, suffixes={"--pull-picture": (".png", ".svg")})
    from spr_train import simulating
    from spr_train.forming import riveting
    from spr_train.forming.accuracy import ACCURACIES

    maker = simulating.SolverMaker(accuracy.value, grip_radius_mm)
    if table is None:
        joint = build_joint(fields, own.catalogue)
        formed = riveting.simulate(joint, accuracy=ACCURACIES[accuracy], grip_radius_mm=grip_radius_mm)
        if pull_picture and formed.pull_test:
            from spr_train.forming.pull_picture import save_pull_picture

            save_pull_picture(formed.pull_test, str(joint), pull_picture)
        outputs.show_joint(joint, formed, maker, limits, formed.stages)
        return
    rows = own.read_joints(table)
    outputs.check_rows(rows)
    with batch.show_progress("Simulating", len(simulating.list_distinct_joints(rows))) as advance:
        outcomes = simulating.simulate_rows(rows, accuracy.value, workers, advance, grip_radius_mm)
    outputs.show_rows(outcomes, maker, limits)
